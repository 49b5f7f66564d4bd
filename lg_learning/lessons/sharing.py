"""Who is served a lesson, and what of it they see."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from lg_learning.config import Settings
from lg_learning.redaction.details import DetailFinder
from lg_learning.storage import partitions
from lg_learning.storage.database import Session
from lg_learning.storage.lessons import SUFFIX, Observation
from lg_learning.stores import upsert
from lg_learning.stores.definitions import USER_PROFILE, Data, Store
from lg_learning.stores.upsert import Applied, Decide, Put, Revise
from lg_learning.stores.writer import StoreWriter
from lg_learning.text.tokens import describe, sentences, terms
from lg_learning.text.values import digest
from lg_learning.types import (
    ALL_TENANTS,
    LESSONS,
    PRIOR,
    Origin,
    Record,
    Scope,
    Trace,
    Visibility,
    scope_of,
    tenant_mark,
)

Material = Literal[
    "app", "form", "name", "app_words", "error_words", "example", "learner", "saved", "override"
]
"""What a lesson, or a part of one, is made of.

- `app`: text from the app, an operator or a reviewer.
- `form`: a change of case, layout, type or argument name, in our own words.
- `name`: a name or keyword that the agent wrote in a call that worked, or a sequence of tools. Never a value.
- `app_words`: an error's words that are provably the app's.
- `error_words`: any other words of an error.
- `example`: a request with the calls that served it, or anything else that holds a user's words or values.
- `learner`: a lesson that the learner wrote.
- `saved`: a lesson that the agent saved in a run.
- `override`: a retry that got past a refusal.
"""
_USERS_NEEDED: dict[Material, int] = {"form": 2, "name": 3, "app_words": 2, "learner": 3}
"""How many users must teach a material before others are told it. The rest wait for a reviewer."""
_MATERIAL_BY_ORIGIN: dict[Origin, Material] = {
    "app": "app",
    "reflection": "learner",
    "mined": "learner",
    "extraction": "learner",
}
_SECOND_PERSON = re.compile(
    r"\b(?:you|yours?|du|dein\w*|Sie|Ihr\w*|vous|votre|vos|ton|ta|tes|usted|tus?|sus?|tu[oa]|su[oa]|seu|você"
    r"|uw|jouw|je|din|ditt|twój|twoj\w+|вы|вас|вам|ваш\w*)\b|[你您]|あなた|お客様|ご利用|귀하|고객님",
    re.I,
)
BLOCKED = ("rejected", "retired")
_SWITCH = re.compile(r"\b(?:true|false)\b|(?<![\w-])--[a-z]", re.I)
_MIN_SUPPORT = 1 / 3
_SOURCE_RUNS = 5


class SharingPolicy:
    """Decides who is told what, from what it is made of and how many users have taught it."""

    def __init__(self, share_after: int | None) -> None:
        self._share_after = share_after

    def users_needed(self, material: Material) -> int | None:
        """How many users must teach this before the others are told it. `None`: only a reviewer can."""
        if material == "override":
            return None
        if material == "app" or self._share_after == 1:
            return 1
        return (self._share_after or _USERS_NEEDED[material]) if material in _USERS_NEEDED else None

    def counts(self, scope: Scope) -> bool:
        """Whether a run is a vote towards other users. One with no user could be anyone, many times over."""
        return scope.user_id is not None or self._share_after == 1

    def tells_the_crowd(self, material: Material) -> bool:
        """Whether runs with no user are told this as soon as one of them has taught it."""
        return material == "form"


def written_material(origin: Origin) -> Material:
    """What a lesson with this origin is made of, if it did not come from a source."""
    return _MATERIAL_BY_ORIGIN.get(origin, "saved")


def is_shared_by_votes(material: Material) -> bool:
    """Whether enough users' votes share this material, even if they do not trust each other."""
    return material in _USERS_NEEDED


def is_approved(lesson: Record) -> bool:
    """Whether a reviewer approved the words that the lesson has now."""
    return lesson.meta.get("approved") == digest(lesson.text)


def is_managed(lesson: Record) -> bool:
    """Whether a synced file holds the lesson. Runs then never change its words."""
    return bool(lesson.meta.get("files"))


def addresses_the_reader(words: str) -> bool:
    """Whether an error speaks of "you". Told to another user, it would be a claim about that user."""
    return bool(_SECOND_PERSON.search(words))


def sets_a_switch(text: str) -> bool:
    """Whether a written lesson names a boolean value or a command's option, as an override would."""
    return bool(_SWITCH.search(text))


def is_override(lesson: Record) -> bool:
    return bool(lesson.meta.get("override")) or "override" in lesson.meta.get("told", {}).values()


def told_by(*lessons: Record) -> set[str]:
    """The ids of the parts that these lessons were written from."""
    return {part for lesson in lessons for part in lesson.meta.get("told", ())}


def public_meta(meta: dict[str, Any]) -> dict[str, Any]:
    """What a shared lesson keeps of a private one's bookkeeping."""
    return {
        name: value for name, value in meta.items() if name in ("unknown_tool", "told", "rules", "source")
    }


def unit_of(trace: Trace) -> str:
    """What counts once as evidence: a thread, or a run that has none."""
    owner, thread = replace(trace.scope, tenant_id=None).owner, trace.thread_id or f"run {trace.id}"
    return digest(trace.project, trace.agent, owner, thread) + tenant_mark(trace.tenant_id)


def voter_id(scope: Scope) -> str:
    return digest(scope.project, replace(scope, tenant_id=None).owner) + tenant_mark(scope.tenant_id)


def id_under(parent: str, name: str) -> str:
    """An id made from another and a name. The tenant's mark stays last, so that `move_users` can add one."""
    plain, at, mark = parent.partition("@")
    return digest(plain, name) + at + mark


def count_voters(found: Sequence[Observation]) -> int:
    return len({each.voter for each in found})


def current_lesson(session: Session, lineage: int) -> Record | None:
    """A lineage's current version, or the lesson that replaced it. `None` if it was deleted."""
    version = session.lessons.best_version(lineage)
    record = upsert.latest(session, version) if version else None
    return None if record is None or record.status == "deleted" else record


def private_lessons(session: Session, kind: str) -> list[Record]:
    """The lessons of a kind that are in use and not shared, oldest first."""
    found = (current_lesson(session, lineage) for lineage in sorted(session.observations.lessons(kind=kind)))
    return [each for each in found if each and not each.shared and each.status not in BLOCKED]


def from_source(lesson: Record) -> bool:
    """Whether a source proposed the lesson. Its key is then a prefix, a colon and its kind."""
    return ":" in lesson.key


def source_key(lesson: Record) -> str:
    """The key that a source's lesson is voted for under, without any suffix."""
    return ":".join(lesson.key.split(":")[:2])


def topic_digest(scope: Scope, namespace: str | None, *topic: str) -> str:
    """Stands for a topic, such as a tool, among the agents that share lessons with the scope's."""
    return digest(scope.project, namespace or f"agent {scope.agent}", *topic) + tenant_mark(scope.tenant_id)


def failure_kind(lesson: Record) -> str | None:
    """The kind of tool failure that a lesson is about, if any."""
    return lesson.key.split(":")[1] if lesson.key.startswith("failure:") else None


def failure_kind_in(lesson: Record, tenant_id: str | None) -> str | None:
    """As `failure_kind`, but as a tenant's runs know it. A lesson for all tenants may be from another."""
    kind = failure_kind(lesson)
    return kind and kind.partition("@")[0] + tenant_mark(tenant_id)


def with_confidence(tx: Session, applied: Applied) -> Applied:
    """Give a newly stored lesson the prior confidence."""
    if applied.record.confidence is None:
        tx.records.change(applied.record, confidence=PRIOR)
    return applied


class LessonStore:
    """Writes lessons to their store, and applies the sharing policy, whatever taught them."""

    def __init__(self, settings: Settings, writer: StoreWriter) -> None:
        self.settings = settings
        self.writer = writer
        self.policy = SharingPolicy(settings.share_after)

    @property
    def store(self) -> Store:
        return self.writer.store(LESSONS)

    def shared_partition(self, scope: Scope) -> str:
        """The partition that this scope's lessons are shared into."""
        return self.writer.partition(self.store, scope)

    def in_namespace(self, scope: Scope) -> Scope:
        """The scope with the lesson store's namespace, if it has one."""
        return replace(scope, namespace=self.store.namespace)

    def put(
        self,
        tx: Session,
        scope: Scope,
        data: Data,
        origin: Origin,
        reach: Visibility | None,
        key: str | None = None,
        meta: dict[str, Any] | None = None,
    ) -> Applied:
        """Store a lesson. A shared one names no user and no run: its observations hold those."""
        if reach != "owner":
            scope = replace(scope, user_id=None, thread_id=None, trace_id=None)
        put = Put(store=LESSONS, scope=scope, data=data, origin=origin, reach=reach, key=key, meta=meta or {})
        return with_confidence(tx, self.writer.apply(tx, put))

    def share(
        self,
        tx: Session,
        lead: Record,
        data: Data,
        *,
        others: Sequence[Record] = (),
        origin: Origin | None = None,
        approved: bool = False,
        all_tenants: bool = False,
    ) -> Applied:
        """Replace lessons with one for everyone in the lead's tenant, or in all."""
        tenant_id = ALL_TENANTS if all_tenants else lead.tenant_id
        scope = replace(scope_of(lead), agent=lead.agent or self.settings.agent, tenant_id=tenant_id)
        reach: Visibility = lead.reach if lead.shared else "namespace" if lead.namespace else "agent"
        partition = partitions.partition_for(scope, reach)
        origin = origin or lead.origin
        meta = public_meta(lead.meta)
        if origin == "app":
            meta["from_review"] = True
        refined = tx.records.by_key(partition, LESSONS, lead.meta.get("refines") or "")
        # A source's lesson gets a key of its own, so that no later vote can change these words.
        key = f"{source_key(lead)}{SUFFIX}{digest(data['text'])}" if from_source(lead) else None
        if refined and is_managed(refined[0]) and not approved:
            return Applied(lead, "known")
        if refined:
            given = {name: value for name, value in data.items() if value}
            applied = self.writer.apply(tx, Revise(id=refined[0].id, data=given, origin=origin))
        elif self._can_move(tx, lead, data, partition, key or lead.key):
            nobody: dict[str, Any] = {
                "owner": None,
                "user_id": None,
                "sources": [],
                "threads": [],
                "traces": [],
            }
            moved = tx.records.change(
                lead, reach=reach, meta=meta, key=key or lead.key, tenant_id=tenant_id, **nobody
            )
            applied = Applied(moved, "pending" if moved.status == "pending" else "updated")
        else:
            applied = self.put(tx, scope, data, origin, reach, key, meta)
        if applied.outcome == "refused" and approved:
            applied = self.writer.apply(tx, Decide(applied.record.id, "restore"))
        elif applied.outcome in ("refused", "outdated"):
            return Applied(lead, "known")
        if approved and applied.record.status == "pending":
            applied = self.writer.apply(tx, Decide(applied.record.id, "approve"))
        shared = applied.record
        for private in {each.id: each for each in (lead, *others) if each.id != shared.id}.values():
            upsert.supersede(tx, self.store, private, shared)
        tx.observations.move([each.lineage for each in (lead, *others)], shared.lineage)
        return applied

    def _can_move(self, tx: Session, lead: Record, data: Data, partition: str, key: str) -> bool:
        """A lesson keeps its id when it is shared as it stands, with no private past."""
        return (
            lead.first_id is None
            and self.store.complete(data) == lead.data
            and not tx.records.find(scope=partition, store=LESSONS, key=key, limit=1)
        )


def _detail_finder(
    session: Session, scope: Scope, trace_ids: Sequence[str], profile: list[Data]
) -> DetailFinder:
    """A finder that knows the user's profile and what was said in the threads of the newest of these runs."""
    sources = session.traces.by_ids(trace_ids, limit=_SOURCE_RUNS)
    runs = [*{each.id: each for source in sources for each in session.traces.around(source)}.values()]
    if not runs and scope.thread_id is not None:
        runs = session.traces.in_thread(scope, limit=20)
    definition = session.traces.definition_of(runs[0]) if runs else None
    # The system prompt is not public: it may be built for one user.
    public = describe(
        [definition.tools if definition else "", *(call.name for run in runs for call in run.tool_calls)]
    )
    return DetailFinder(runs, profile=profile, public=public)


def profile_of(session: Session, scope: Scope) -> list[Data]:
    """The latest versions of the user's profile."""
    if scope.user_id is None:
        return []
    partition = partitions.partition_for(scope, "user")
    return [each.data for each in session.records.newest(partition, USER_PROFILE.name, limit=5)]


def personal_details(session: Session, lesson: Record) -> list[str]:
    """What may be a personal detail or a link in any field of a lesson."""
    taught_by = [each.trace_id for each in session.observations.of_lesson(lesson.lineage, limit=_SOURCE_RUNS)]
    scope = replace(scope_of(lesson), thread_id=next(iter(lesson.threads), None))
    ids, profile = (*taught_by, *lesson.traces), profile_of(session, scope)
    finder = session.precomputed(
        ("details", scope, ids, describe(profile)), lambda read: _detail_finder(read, scope, ids, profile)
    )
    return finder.find(lesson.data)


def agreed(versions: Sequence[Data]) -> tuple[int, Data]:
    """Of several owners' versions, the one that adds least of its own. Its text is kept whole.

    Its other fields lose what no other version supports, so that one user cannot slip anything in there.
    """
    if len(versions) == 1:
        return 0, versions[0]
    words = [set(terms(describe(list(each.values())))) for each in versions]
    rest = [set().union(*words[:index], *words[index + 1 :]) for index in range(len(versions))]
    best = min(range(len(versions)), key=lambda index: len(set(terms(versions[index]["text"])) - rest[index]))

    def supported(text: str) -> bool:
        own = set(terms(text))
        return len(own & rest[best]) >= _MIN_SUPPORT * len(own)

    data: Data = {}
    for name, value in versions[best].items():
        if name in ("text", "tool"):
            data[name] = value
        elif isinstance(value, str):
            data[name] = " ".join(filter(supported, sentences(value) or [value])) or None
        elif isinstance(value, list):
            data[name] = [item for item in value if supported(describe(item))]
        else:
            data[name] = value if supported(describe(value)) else None
    data["basis"] = data.get("basis") or "Taught by the runs of several users."
    return best, data
