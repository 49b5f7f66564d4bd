"""Counts the votes for each part of a lesson, and keeps every audience's lesson in step with them.

One lesson key has up to four kinds of record. Each holds only the parts that the ones above it lack:
those that a reviewer approved, the shared one, the one for runs with no user, and each user's own. The
first and third add a suffix to the key.
A record lists its parts in `meta["told"]`, as ids with their materials. For those that exclude others,
`meta["rules"]` has digests of the part's key and of the keys that it excludes. `meta["source"]` has what
its key is made from: the source's name, and the proposal's topic and key.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import dropwhile
from typing import Any, NamedTuple

import orjson

from lg_learning.lessons import sharing
from lg_learning.lessons.sharing import BLOCKED, LessonStore, id_under, source_key, told_by, unit_of
from lg_learning.lessons.sources.base import LessonProposal, LessonSource, Part, RunView, Withdrawal
from lg_learning.storage import locks
from lg_learning.storage.database import Session
from lg_learning.storage.lessons import SUFFIX, Observation
from lg_learning.storage.votes import MAX_PARTS, Vote
from lg_learning.stores import upsert
from lg_learning.stores.definitions import Data, LearningMode
from lg_learning.text.tokens import terms
from lg_learning.text.values import digest
from lg_learning.types import ALL_TENANTS, EXAMPLES, WORKFLOWS, Record, Scope, Trace, Visibility, scope_of

_OWN_TOOLS = ("link_entities", "search_entities", "search_learnings", "search_memory", "forget_memory")
_ERROR_WORDS = {"app_words", "error_words"}
_CROWD = f"{SUFFIX}crowd"
_FORMAT_1 = f"{SUFFIX}format1"

# The work of a step is counted in votes.
_STEP_SIZE, _TRANSACTION_SIZE = 4, 64


class _Step(NamedTuple):
    """A write that leaves the lessons consistent, and changes nothing more if it is repeated."""

    apply: Callable[[Session], None]
    size: int = _STEP_SIZE


@dataclass(frozen=True)
class RunProposals:
    """The writes that one run calls for, in order, and the kinds of the lessons that it proposes."""

    steps: Sequence[_Step] = ()
    kinds: Collection[str] = ()

    @property
    def size(self) -> int:
        """0 if the run itself teaches nothing."""
        return sum(step.size for step in self.steps)

    def apply(self, tx: Session) -> None:
        for step in self.steps:
            step.apply(tx)

    def in_parts(self) -> list["RunProposals"]:
        """The steps in one or more groups, each small enough for a transaction."""
        groups: list[list[_Step]] = [[]]
        for step in self.steps:
            size = sum(each.size for each in groups[-1])
            if size and step.size and size + step.size > _TRANSACTION_SIZE:
                groups.append([])
            groups[-1].append(step)
        return [replace(self, steps=group) for group in groups]


@dataclass(frozen=True)
class _Lesson:
    """What the records of one lesson key have in common."""

    source: LessonSource
    topic: str
    key: str

    @property
    def kind(self) -> str:
        return self.key.partition(":")[2]


class VoteCounter:
    """Stores the sources' proposals as votes, and writes the lessons that the sharing policy allows."""

    def __init__(self, store: LessonStore, sources: Iterable[LessonSource]) -> None:
        self._store = store
        self._policy = store.policy
        self._sources = {source.name: source for source in sources}
        stores = store.writer.stores.values()
        self._own_tools = {*_OWN_TOOLS, *(each.tool_name for each in stores if each.tool_name)}
        self._own_tools |= {f"search_{each.name}" for each in stores if each.subject == "agent"}

    def propose(self, session: Session, trace: Trace) -> RunProposals:
        """Ask every source what a run teaches. This only reads. The writes need the lessons' lock."""
        run = self._view(session, trace)
        steps, kinds, waits = [_Step(partial(self._revisit_earlier_runs, trace=trace), 0)], set[str](), False
        for source in self._sources.values():
            found = list(source.propose(run))
            waits |= any(isinstance(each, LessonProposal) and each.awaits_retry for each in found)
            planned = self._plan(source, run, found)
            steps += planned.steps
            kinds.update(planned.kinds)
        if waits and trace.thread_id is not None:
            seen = {each.id for each in run.thread}
            steps.append(_Step(partial(self._revisit_if_overtaken, trace=trace, seen=seen), 0))
        return RunProposals(steps, kinds)

    def withdraw_runs(self, tx: Session, trace_ids: Collection[str]) -> None:
        """Take back the examples and workflows of runs that turned out not to have served their request."""
        for each in tx.observations.of_runs(trace_ids, (EXAMPLES, WORKFLOWS)):
            self.withdraw(tx, erasing=False, lesson_key=f"{each.origin}:{each.kind}", owner=each.owner)

    def restore_run(self, tx: Session, trace: Trace) -> None:
        """Undo `withdraw_runs`, but not for what has been erased, or what a later run has corrected."""

        def plan(session: Session) -> dict[str, RunProposals]:
            run = self._view(session, trace)
            later = dropwhile(lambda each: each is not trace, run.thread)
            views = (self._view(session, each) for each in later if each is not trace and each.tool_calls)
            if any(Withdrawal(trace_id=trace.id) in self._sources[EXAMPLES].propose(each) for each in views):
                return {}
            sources = (self._sources[name] for name in (EXAMPLES, WORKFLOWS))
            return {each.name: self._plan(each, run, list(each.propose(run))) for each in sources}

        plans = tx.precomputed(("restore", trace.id, tx.traces.ids_around(trace)), plan)
        for each in tx.observations.of_runs([trace.id], plans):
            # The run will point to a new lesson, so a later erasure would miss the old one.
            _erase_if_withdrawn(tx, each)
            plans[each.origin].apply(tx)

    def erase_examples(self, tx: Session, observations: Iterable[Observation]) -> None:
        """Erase the examples that these observations gave, including those that were withdrawn."""
        for each in observations:
            self.withdraw(tx, lesson_key=f"{EXAMPLES}:{each.kind}", trace_id=each.trace_id)
            _erase_if_withdrawn(tx, each)

    def withdraw(
        self, tx: Session, *, until: float | None = None, erasing: bool = True, **filters: Any
    ) -> None:
        """Drop the votes with these column values, and take what has none left out of every lesson.

        Without `erasing`, earlier versions stay, so a thread that was told one is told of the change.
        """
        owners: dict[_Lesson, set[str]] = defaultdict(set)
        removed = tx.votes.remove(until=until, **filters)
        erased = {vote.part for vote in removed if erasing}
        for vote in removed:
            name, _, _ = vote.topic.partition(":")
            if source := self._sources.get(name):
                owners[_Lesson(source, vote.topic, vote.lesson_key)].add(vote.owner)
        for lesson, theirs in owners.items():
            told: list[Part] = []
            for record in self._wider_lessons(tx, lesson, anonymous=True):
                parts = self._parts_of(tx, lesson, record)
                lost = told_by(record) - {part.id for part in parts}
                if lost & erased if _is_fixed(record) else lost:
                    in_place = erasing or not self._is_rewritable(lesson, record)
                    self._rewrite(tx, lesson, record, parts, told, None, erasing=in_place)
                told += parts
            for record in tx.lessons.private(lesson.key, theirs):
                self._write_own(tx, lesson, record, erasing=erasing)

    def rewrite_private(self, tx: Session, shared: Record, parts: Collection[str]) -> None:
        """Take parts that a reviewer has just shared out of the private lessons that held them."""
        key = source_key(shared)
        found = (vote for part in parts for vote in self._newest_votes(tx, key, part))
        if (vote := next(found, None)) and (source := self._sources.get(vote.topic.partition(":")[0])):
            self._hand_over(tx, _Lesson(source, vote.topic, key), shared, parts)

    def give_way_to(self, tx: Session, synced: Record) -> None:
        """Take the parts that a lesson from a file tells out of the lessons that were learned here."""
        parts = told_by(synced)
        topics = tx.votes.topics(source_key(synced), in_any_tenant=synced.tenant_id == ALL_TENANTS)
        for key, topic in topics.items():
            lesson = _Lesson(self._sources[topic.partition(":")[0]], topic, key)
            told: list[Part] = []
            for record in self._wider_lessons(tx, lesson, anonymous=False):
                own = self._parts_of(tx, lesson, record)
                if record.key == key and told_by(record) & parts:
                    self._rewrite(tx, lesson, record, own, told, synced)
                told += own
            self._hand_over(tx, lesson, synced, parts)

    def written_from(self, session: Session, record: Record, parts: Collection[str]) -> Data | None:
        """What a source's lesson would say with only these of its parts."""
        lesson = _Lesson(self._sources[record.meta["source"][0]], "", source_key(record))
        kept = [part for part in self._parts_of(session, lesson, record) if part.id in parts]
        return lesson.source.write(kept, []) if kept else None

    def key_of(self, scope: Scope, source: str, topic: str, key: str, *, is_override: bool = False) -> str:
        """The key of the records that a source's proposal leads to in a scope."""
        kind = id_under(self._topic_id(self._sources[source], scope, topic).partition(":")[2], key)
        return f"override:{id_under(kind, 'override')}" if is_override else _key(self._sources[source], kind)

    def _view(self, session: Session, trace: Trace) -> RunView:
        return RunView(session, trace, self._own_tools, self._store.store.namespace)

    def _topic_id(self, source: LessonSource, scope: Scope, topic: str) -> str:
        """A source's name, and a digest of its topic among the agents that share lessons with this run's."""
        # The stored ids of tool failures do not include their source's name.
        name = () if source.name == "tool_failure" else (source.name,)
        return f"{source.name}:{sharing.topic_digest(scope, self._store.store.namespace, topic, *name)}"

    def _revisit_earlier_runs(self, tx: Session, trace: Trace) -> None:
        """Settle the failures of the thread that awaited this run's calls."""
        worked = {call.name for call in trace.tool_calls if call.error is None}
        waiting = tx.observations.waiting_in(unit_of(trace)) if worked and trace.thread_id is not None else []
        for source in self._sources.values() if waiting else ():
            topics = {self._topic_id(source, trace.scope, tool).partition(":")[2] for tool in worked}
            retried = [each for each in waiting if each.source in topics and each.trace_id != trace.id]
            self._revisit(tx, source, trace, retried)

    def _revisit_if_overtaken(self, tx: Session, trace: Trace, seen: set[str]) -> None:
        """The retry may have been stored, and learned from by another worker, since the sources looked."""
        if not tx.traces.ids_around(trace) <= seen:
            own = [each for each in tx.observations.waiting_in(unit_of(trace)) if each.trace_id == trace.id]
            for source in self._sources.values():
                self._revisit(tx, source, trace, [each for each in own if each.origin == source.name])

    def _revisit(self, tx: Session, source: LessonSource, trace: Trace, waiting: list[Observation]) -> None:
        """Ask a source again about those runs near `trace` that made these observations."""
        nearby = tx.traces.ids_around(trace) if waiting else frozenset()
        if not (ids := nearby.intersection(each.trace_id for each in waiting)):
            return

        def plan(session: Session) -> dict[str, RunProposals]:
            runs = (self._view(session, each) for each in session.traces.around(trace) if each.id in ids)
            return {run.trace.id: self._plan(source, run, list(source.propose(run))) for run in runs}

        tx.require(locks.of_lessons(trace.scope))
        for id, planned in tx.precomputed(("revisit", source.name, ids, nearby), plan).items():
            planned.apply(tx)
            for gone in (each for each in waiting if each.trace_id == id and each.kind not in planned.kinds):
                tx.observations.remove(kind=gone.kind, trace_id=id)
                self.withdraw(tx, trace_id=id, lesson_key=_key(source, gone.kind))

    def _plan(
        self, source: LessonSource, run: RunView, found: Sequence[LessonProposal | Withdrawal]
    ) -> RunProposals:
        """The writes for what one source found in a run."""
        trace = run.trace
        merged: dict[_Lesson, LessonProposal] = {}
        for proposal in (each for each in found if isinstance(each, LessonProposal)):
            topic = self._topic_id(source, trace.scope, proposal.topic)
            about = [source.name, proposal.topic, proposal.key]
            proposal = replace(proposal, meta={**proposal.meta, "source": about})
            parts = _classified(proposal.parts)
            groups = {
                self.key_of(trace.scope, *about): [each for each in parts if each.material != "override"]
            }
            if overrides := [each for each in parts if each.material == "override"]:
                groups[self.key_of(trace.scope, *about, is_override=True)] = overrides
            for key, group in groups.items():
                lesson = _Lesson(source, topic, key)
                earlier = merged.get(lesson, replace(proposal, parts=[], awaits_retry=False))
                waits = (earlier.awaits_retry or proposal.awaits_retry) and group is not overrides
                merged[lesson] = replace(earlier, parts=[*earlier.parts, *group], awaits_retry=waits)
        proposed = {part.id for proposal in merged.values() for part in proposal.parts}
        steps = [
            _Step(
                partial(self._apply_withdrawal, source=source, trace=trace, withdrawal=each, spared=proposed)
            )
            for each in dict.fromkeys(each for each in found if isinstance(each, Withdrawal))
        ]
        for lesson, proposal in merged.items():
            count = partial(self._count, lesson=lesson, run=run, proposal=proposal)
            steps.append(_Step(count, _STEP_SIZE + len({part.id for part in proposal.parts})))
        if topics := {lesson.topic for lesson in merged}:
            steps.append(
                _Step(partial(self._keep_to_limits, source=source, scope=trace.scope, topics=topics))
            )
        return RunProposals(steps, {lesson.kind for lesson in merged})

    def _keep_to_limits(self, tx: Session, source: LessonSource, scope: Scope, topics: Iterable[str]) -> None:
        owner = scope.owner or ""
        for topic in topics:
            self._evict(tx, owner, tx.votes.lesson_keys(owner, topic)[source.max_lessons :])
        if source.max_in_tenant:
            for old in tx.lessons.beyond(self._store.in_namespace(scope), source.name, source.max_in_tenant):
                if old.status == "active":
                    tx.votes.remove(lesson_key=old.key, part=told_by(old))
                tx.lessons.erase([old.lineage])

    def _apply_withdrawal(
        self, tx: Session, source: LessonSource, trace: Trace, withdrawal: Withdrawal, spared: set[str]
    ) -> None:
        if withdrawal.trace_id:
            self.withdraw_runs(tx, [withdrawal.trace_id])
            return
        subject = id_under(self._topic_id(source, trace.scope, withdrawal.topic), withdrawal.key)
        if parts := [each for each in tx.votes.parts_about(subject) if each not in spared]:
            whose = {} if self._policy.counts(trace.scope) else {"anonymous": 1}
            self.withdraw(
                tx, until=trace.started_at.timestamp(), erasing=False, subject=subject, part=parts, **whose
            )

    def _evict(self, tx: Session, owner: str, keys: Sequence[str]) -> None:
        """Drop an owner's private lessons. What they helped to share is not touched."""
        for key in keys:
            shared = tx.lessons.wider_than_one_owner(key)
            own = [each for each in tx.lessons.private(key, [owner]) if each.status not in BLOCKED]
            if not shared:
                tx.votes.remove(lesson_key=key, owner=owner)
            if own:
                tx.lessons.erase([each.lineage for each in own])

    def _count(self, tx: Session, lesson: _Lesson, run: RunView, proposal: LessonProposal) -> None:
        """Store a run's votes in one lesson, and bring the records that they bear on up to date."""
        if any(part.material == "example" for part in proposal.parts) and tx.turns.any_deleted(run.thread):
            return  # What it quotes was deleted after the source looked.
        trace = run.trace
        scope, at = trace.scope, trace.started_at.timestamp()
        owner = scope.owner or ""
        parts = list({part.id: replace(part, at=at) for part in proposal.parts}.values())[:MAX_PARTS]
        wider = self._wider_lessons(tx, lesson, anonymous=scope.user_id is None)
        own = next(iter(tx.lessons.private(lesson.key, [owner])), None)
        if lesson.source.keeps_first and (wider or own):
            parts = []
        rejected = [set(each.meta.get("told", {}).values()) for each in tx.lessons.rejected(lesson.key)]
        if parts and not (wider or own) and self._blocked_in_format_1(tx, lesson, scope, parts):
            parts = []
        elif rejected:  # To reject an error's words is not to reject a fix that is found later.
            only_words = all(materials and materials <= _ERROR_WORDS for materials in rejected)
            parts = [part for part in parts if only_words and part.material not in _ERROR_WORDS]
        for part in parts:
            tx.votes.save(
                Vote(
                    lesson_key=lesson.key,
                    part=part.id,
                    owner=owner,
                    project=trace.project,
                    topic=lesson.topic,
                    subject=id_under(lesson.topic, part.key),
                    material=part.material,
                    body=part.json,
                    trace_id=trace.id,
                    anonymous=int(scope.user_id is None),
                    at=at,
                )
            )
        blocked = any(
            each.status in BLOCKED and each.key in (lesson.key, lesson.key + _CROWD) for each in wider
        )
        new = [part for part in parts if part.id not in told_by(*wider)]
        if new and not blocked:
            if earned := [part for part in new if self._has_enough_votes(tx, lesson, part, scope)]:
                self._widen(tx, lesson, scope, earned, proposal.meta, for_crowd=False)
            if scope.user_id is None and not self._policy.counts(scope):
                forms = [part for part in new if self._policy.tells_the_crowd(part.material)]
                self._widen(tx, lesson, scope, forms, proposal.meta, for_crowd=True)
            wider = self._wider_lessons(tx, lesson, anonymous=scope.user_id is None)
            own = next(iter(tx.lessons.private(lesson.key, [owner])), None)
            own = self._write_own(tx, lesson, own, scope=scope, meta=proposal.meta)
        taught = next((each for each in wider if not new or told_by(each) & {p.id for p in parts}), own)
        tx.observations.save(
            Observation(
                kind=lesson.kind,
                trace_id=trace.id,
                lesson=taught.lineage if taught else 0,
                project=trace.project,
                owner=owner,
                origin=lesson.source.name,
                voter=sharing.voter_id(scope),
                at=at,
                source=lesson.topic.partition(":")[2],
                waiting=unit_of(trace) if proposal.awaits_retry and trace.thread_id is not None else None,
            )
        )

    def _blocked_in_format_1(self, tx: Session, lesson: _Lesson, scope: Scope, parts: Sequence[Part]) -> bool:
        """Whether these words were rejected or retired in format 1, which told errors apart by other keys."""
        if not lesson.key.startswith("failure:"):
            return False
        blocked = tx.lessons.for_agent(self._store.in_namespace(scope), status=BLOCKED, limit=MAX_PARTS)
        old = [
            set(terms(each.text))
            for each in blocked
            if sharing.failure_kind(each)
            and "told" not in each.meta
            and (each.status == "rejected" or each.owner in (None, scope.owner))
        ]
        data = lesson.source.write(parts, []) if old else None
        return data is not None and any(set(terms(data["text"])) <= each for each in old)

    def _has_enough_votes(self, tx: Session, lesson: _Lesson, part: Part, scope: Scope) -> bool:
        needed = self._policy.users_needed(part.material)
        if needed is None or not self._policy.counts(scope):
            return False
        return (
            needed == 1 or len(tx.votes.of_part(lesson.key, part.id, anonymous=False, limit=needed)) == needed
        )

    def _widen(
        self,
        tx: Session,
        lesson: _Lesson,
        scope: Scope,
        earned: Sequence[Part],
        meta: dict[str, Any],
        *,
        for_crowd: bool,
    ) -> None:
        """Add parts to the shared lesson, or to the one for runs with no user."""
        if not earned:
            return
        above = self._wider_lessons(tx, lesson, anonymous=False)
        if for_crowd:
            record = self._crowd_lesson(tx, lesson)
        else:
            record = next((each for each in above if each.key == lesson.key), None)
            above = [each for each in above if each is not record]
        if record and "told" not in record.meta:
            # Format 1 did not list a lesson's parts, so that lesson stays as it is beside the new one.
            tx.records.change(record, key=record.key + _FORMAT_1)
            record = None
        if record and not self._is_rewritable(lesson, record):
            return
        parts = [*earned, *self._parts_of(tx, lesson, record)][:MAX_PARTS]
        told = [part for each in above for part in self._parts_of(tx, lesson, each)]
        audience = scope.crowd if for_crowd else None
        written = self._write(tx, lesson, record, parts, told, scope, audience, sharing.public_meta(meta))
        if written:
            self._hand_over(tx, lesson, written, told_by(written) - (told_by(record) if record else set()))

    def _hand_over(self, tx: Session, lesson: _Lesson, wider: Record, parts: Collection[str]) -> None:
        """Rewrite the narrower lessons that held parts which `wider` now tells."""
        owners = tx.votes.owners(lesson.key, parts)
        if wider.shared:
            tx.observations.credit(lesson.kind, owners, wider.lineage)
            if (crowd := self._crowd_lesson(tx, lesson)) and not told_by(crowd).isdisjoint(parts):
                shared = self._wider_lessons(tx, lesson, anonymous=False)
                told = [part for each in shared for part in self._parts_of(tx, lesson, each)]
                self._rewrite(tx, lesson, crowd, self._parts_of(tx, lesson, crowd), told, wider)
        for record in tx.lessons.private(lesson.key, owners):
            if wider.shared or record.user_id is None:
                self._write_own(tx, lesson, record)

    def _write_own(
        self,
        tx: Session,
        lesson: _Lesson,
        record: Record | None,
        *,
        scope: Scope | None = None,
        meta: dict[str, Any] | None = None,
        erasing: bool = False,
    ) -> Record | None:
        """Write an owner's lesson from their parts that no wider lesson tells. A new one needs `scope`."""
        scope = scope or (scope_of(record) if record else None)
        assert scope is not None
        owner = (record.owner if record else scope.owner) or ""
        wider = self._wider_lessons(tx, lesson, anonymous=scope.user_id is None)
        parts = [_part(vote) for vote in tx.votes.of_owner(owner, lesson.topic, lesson.key)]
        told = [part for each in wider for part in self._parts_of(tx, lesson, each)]
        if record:
            return self._rewrite(tx, lesson, record, parts, told, next(iter(wider), None), erasing=erasing)
        return self._write(tx, lesson, None, parts, told, scope, scope, meta or {})

    def _rewrite(
        self,
        tx: Session,
        lesson: _Lesson,
        record: Record,
        parts: Sequence[Part],
        told: Sequence[Part],
        successor: Record | None,
        *,
        erasing: bool = False,
    ) -> Record | None:
        """Give a record these parts. With nothing left to say, it gives way to `successor` or is erased."""
        if record.origin != lesson.source.name or not (erasing or self._is_rewritable(lesson, record)):
            return record
        written = self._write(tx, lesson, record, parts, told, scope_of(record), None, {})
        if written is None and successor and not erasing:
            upsert.supersede(tx, self._store.store, record, successor)
            tx.observations.move([record.lineage], successor.lineage)
        elif written is None and not erasing:
            tx.records.change(record, status="superseded")
        elif written is None:
            tx.lessons.erase([record.lineage])
        elif erasing:
            tx.lessons.overwrite_history(written)
        approved = record.shared and record.key != lesson.key
        if written and approved and not set(terms(written.text)) <= set(terms(record.text)):
            tx.records.change(written, status="pending")  # No reviewer has seen these words.
        return written

    def _write(
        self,
        tx: Session,
        lesson: _Lesson,
        record: Record | None,
        parts: Sequence[Part],
        told: Sequence[Part],
        scope: Scope,
        audience: Scope | None,
        meta: dict[str, Any],
    ) -> Record | None:
        """Have the source write the parts that are not `told`. A new record is `audience`'s, or shared."""
        known = {part.id for part in told}
        parts = sorted((part for part in parts if part.id not in known), key=lambda part: -part.at)
        data: Data | None = lesson.source.write(parts, told) if parts else None
        if data is None:
            return None
        listed = {part.id: part.material for part in parts}
        listing: dict[str, Any] = {"told": listed}
        rules = {
            part.id: [digest(key) for key in (part.key, *excluded)]
            for part in parts
            if (excluded := lesson.source.excludes(part))
        }
        if rules or (record and "rules" in record.meta):
            listing["rules"] = rules
        name = lesson.source.name
        if record is None:
            reach: Visibility | None = "owner" if audience else None
            meta = meta | listing
            key = lesson.key + _CROWD if audience == scope.crowd else lesson.key
            record = self._store.put(tx, audience or scope, data, name, reach, key, meta).record
            return tx.records.change(record, status="pending") if "override" in listed.values() else record
        if data["text"] != record.data["text"]:
            # New words always get a new id, so that a reviewer cannot approve words that they have not seen.
            store, old = self._store.store, record
            data = {**old.data, **self._store.writer.checked(store, data, required=[])}
            record = tx.records.add(upsert.fill(store, upsert.next_version(old), data))
            upsert.supersede(tx, store, old, record)
        if record.meta.get("told") != listed:
            record = tx.records.change(replace(record), meta=record.meta | listing)
        return record

    def _is_rewritable(self, lesson: _Lesson, record: Record) -> bool:
        """Whether new votes may change a record: it is in the source's words, and nobody has ruled on it."""
        if _is_fixed(record):
            return False
        approved = record.status == "active" and self._store.store.mode == LearningMode.PROPOSE
        return record.origin == lesson.source.name and record.status not in BLOCKED and not approved

    def _wider_lessons(self, tx: Session, lesson: _Lesson, *, anonymous: bool) -> list[Record]:
        """The records of a lesson that serve a run besides its owner's own."""
        found = tx.lessons.wider_than_one_owner(lesson.key)
        plain, in_a_tenant, _ = lesson.key.partition("@")
        if in_a_tenant:
            found = [*tx.lessons.synced_for_all_tenants(plain), *found]
        return sorted((each for each in found if each.shared or anonymous), key=lambda each: not each.shared)

    def _crowd_lesson(self, tx: Session, lesson: _Lesson) -> Record | None:
        return next((each for each in tx.lessons.wider_than_one_owner(lesson.key) if not each.shared), None)

    def _parts_of(self, tx: Session, lesson: _Lesson, record: Record | None) -> list[Part]:
        """The parts that a record tells and that still have a vote."""
        newest = (
            self._newest_votes(tx, lesson.key, part)
            for part in (record.meta.get("told", ()) if record else ())
        )
        return [_part(max(votes, key=lambda vote: vote.at)) for votes in newest if votes]

    def _newest_votes(self, tx: Session, key: str, part: str) -> list[Vote]:
        return [
            vote for each in (False, True) for vote in tx.votes.of_part(key, part, anonymous=each, limit=1)
        ]


def _erase_if_withdrawn(tx: Session, observation: Observation) -> None:
    past = tx.lessons.best_version(observation.lesson)
    if past and past.status == "superseded":
        tx.lessons.erase([past.lineage])


def _is_fixed(record: Record) -> bool:
    """Runs do not change what a reviewer has put before all tenants, or a file holds. Only erasure does."""
    return record.tenant_id == ALL_TENANTS or sharing.is_managed(record)


def _key(source: LessonSource, kind: str) -> str:
    """The key of a lesson's records."""
    return f"{source.name.removeprefix('tool_')}:{kind}"


def _part(vote: Vote) -> Part:
    material, key, data = orjson.loads(vote.body)
    return Part(material, key, data, vote.at)


def _classified(parts: Sequence[Part]) -> list[Part]:
    """The parts, with an app's error words counted as any others if they are about the person who called."""
    if any(part.material == "form" for part in parts):
        return list(parts)
    return [
        replace(part, material="error_words")
        if part.material == "app_words" and sharing.addresses_the_reader(part.json)
        else part
        for part in parts
    ]
