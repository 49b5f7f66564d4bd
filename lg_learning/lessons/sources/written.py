"""Lessons that the learner or the agent wrote.

A model hands these over, and they are matched by likeness instead of a key, so this is no `LessonSource`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from heapq import nlargest
from itertools import islice

from lg_learning.lessons import sharing
from lg_learning.lessons.sharing import BLOCKED, LessonStore, current_lesson, private_lessons
from lg_learning.lessons.sources import SOURCES
from lg_learning.lessons.sources.base import RunView
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime import clock
from lg_learning.storage import locks
from lg_learning.storage.database import Database, Session
from lg_learning.storage.lessons import Observation
from lg_learning.storage.records import RecordFilter
from lg_learning.stores.definitions import Data, LearningMode
from lg_learning.stores.upsert import Applied, Confirm, Revise
from lg_learning.text import values
from lg_learning.text.tokens import describe, term_hash, terms
from lg_learning.types import (
    EXPERIENCE_KEYS,
    USER_PREFIX,
    Origin,
    Record,
    Scope,
    Trace,
    confidence_of,
)

SAME = 0.75
REWORDED = 0.7
"""Enough to keep out a lesson that is like a rejected one."""
DOUBTFUL = 0.6
"""From here up to `REWORDED`, paraphrases and lessons on a nearby subject cannot be told apart."""
_SWAP_PENALTY = 0.18
_CANDIDATES = 24
_LIVE = ("active", "pending", *BLOCKED)
_NEAR, _NEAREST = 0.3, 8
_PLAYBOOK = 20
"""The most lessons from reflection that one user has, and the most that votes share with a tenant."""
_NEGATION = re.compile(r"\b(?:not|never|no|avoid|stop|skip|cannot)\b|n['’]t\b", re.I)
_CONDITION = re.compile(r"\b(?:without|until|unless)\b", re.I)
_SPECIFIC = re.compile(r"\d+(?:[.,]\d+)*|\b\w+_\w+\b|\b[A-Z]{3,}\b")
_OPPOSITES = (
    ("before", "after"),
    ("upper", "lower"),
    ("above", "below"),
    ("ascending", "descending"),
    ("include", "exclude"),
    ("enable", "disable"),
)


def conflict(one: str, other: str) -> bool:
    """Embeddings barely tell "always" from "never", or 30 days from 60."""
    # "Never refund without checking" is the same as "always check".
    forbids = [
        bool(_NEGATION.search(_main_clause(text))) and not _CONDITION.search(text) for text in (one, other)
    ]
    ours, theirs = ({each.casefold() for each in _SPECIFIC.findall(text)} for text in (one, other))
    one, other = one.casefold(), other.casefold()
    return (
        forbids[0] != forbids[1]
        or (any(each not in other for each in ours) and any(each not in one for each in theirs))
        or any(
            first in one and second not in one and second in other and first not in other
            for pair in _OPPOSITES
            for first, second in (pair, pair[::-1])
        )
    )


def _main_clause(text: str) -> str:
    return re.split(r", not\b|\b(?:so|because|since|otherwise|to avoid)\b|[.;] ", text)[0]


def similarities(text: str, others: Sequence[str], recall_service: RecallService | None) -> list[float]:
    """How like each of the others the text is, from 0 to 1. With no service, only words count."""
    dense = recall_service.similarity(text, others) if recall_service and others else None
    scores = dense or [0.0] * len(others)
    return [_similarity(text, other, score) for other, score in zip(others, scores, strict=True)]


def _similarity(one: str, other: str, vector_score: float) -> float:
    if one == other or conflict(one, other):
        return float(one == other)
    ours, theirs = terms(one), terms(other)
    score = max(vector_score, len({*ours} & {*theirs}) / (len({*ours, *theirs}) or 1))
    if score >= DOUBTFUL and _swaps_a_word(ours, theirs):
        return score - _SWAP_PENALTY if score - _SWAP_PENALTY >= REWORDED else 0.0
    return score


def differ_in_one_place(one: str, other: str) -> bool:
    """Whether the texts are one sentence with a small change, which an embedding cannot weigh."""
    ours, theirs = (re.findall(r"\w+", text.casefold()) for text in (one, other))
    return sum(tag != "equal" for tag, *_ in SequenceMatcher(None, ours, theirs).get_opcodes()) == 1


def _swaps_a_word(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether the texts are one sentence about two things. A rewording changes the sentence too."""
    if len(one) == len(other) and sum(map(str.__ne__, one, other)) == 1:
        return True
    edits = [edit for edit in SequenceMatcher(None, one, other).get_opcodes() if edit[0] != "equal"]
    if len(edits) != 1 or edits[0][0] != "replace":
        return False
    _, start, end, other_start, other_end = edits[0]
    return min(end - start, other_end - other_start) <= 2


@dataclass(frozen=True)
class LessonDraft:
    """A lesson that is ready to be taught."""

    data: Data
    scope: Scope
    alike: dict[int, float] = field(default_factory=dict)
    """How like it the nearest lessons are, by lineage."""
    newest: int = 0
    """The last record that it was compared with."""
    near: list[tuple[float, Record]] = field(default_factory=list)
    """The candidates for a model to compare it with, each with its embedding's similarity."""
    contradicts_shared: bool = False

    def judged(self, same: Sequence[Record], *, contradicts_shared: bool = False) -> "LessonDraft":
        """The draft with a verdict in place of likeness. No verdict lets a rejected lesson back in."""
        overruled = {
            each.lineage
            for _, each in self.near
            if each.status != "rejected" and each.data["text"] != self.data["text"]
        }
        alike = {lineage: score for lineage, score in self.alike.items() if lineage not in overruled}
        alike |= {each.lineage: 1.0 for each in same}
        return replace(self, alike=alike, contradicts_shared=contradicts_shared)


def _candidates(session: Session, lesson_store: LessonStore, text: str, scope: Scope) -> list[Record]:
    """The lessons that share the most words with the text. Those in use cannot crowd out the blocked."""
    wanted = {term_hash(term) for term in terms(text)}

    ranked: dict[bool, list[tuple[float, int]]] = {False: [], True: []}
    for id, status, held in session.lessons.terms_for_agent(lesson_store.in_namespace(scope), _LIVE):
        ranked[status in BLOCKED].append((len(wanted.intersection(held)) / (len(wanted) + len(held) + 1), id))
    ids = [id for group in ranked.values() for _, id in nlargest(_CANDIDATES, group)]
    return [each for each in session.records.find(id=ids) if not each.key.startswith(EXPERIENCE_KEYS)]


def _compare(data: Data, others: Sequence[Record], recall_service: RecallService | None) -> dict[int, float]:
    tool = data.get("tool")
    others = [each for each in others if not each.key.startswith(EXPERIENCE_KEYS)]
    others = [each for each in others if not tool or each.data.get("tool") in (None, tool)]
    scores = similarities(data["text"], [each.data["text"] for each in others], recall_service)
    return {each.lineage: score for each, score in zip(others, scores, strict=True) if score >= DOUBTFUL}


def _nearest(
    text: str, others: Sequence[Record], recall_service: RecallService
) -> list[tuple[float, Record]]:
    scores = recall_service.similarity(text, [each.data["text"] for each in others]) or [_NEAR] * len(others)
    near = [pair for pair in zip(scores, others, strict=True) if pair[0] >= _NEAR]
    return nlargest(_NEAREST, near, key=lambda pair: pair[0])


def _is_impersonal(session: Session, lesson: Record) -> bool:
    """Whether a learner's lesson holds no personal detail, link or override."""
    if sharing.is_override(lesson) or sharing.sets_a_switch(describe(list(lesson.data.values()))):
        return False
    return not sharing.personal_details(session, lesson)


class WrittenLessons:
    """Stores a written lesson, or counts it as a vote for one that says the same."""

    def __init__(self, lesson_store: LessonStore, db: Database, recall_service: RecallService) -> None:
        self._lesson_store, self._db, self._recall_service = lesson_store, db, recall_service

    def prepare(self, given: Data, scope: Scope) -> LessonDraft:
        """Check a lesson and find those like it. This may embed, so call it outside a transaction."""
        store = self._lesson_store.store
        data = self._lesson_store.writer.checked(store, given, required=store.required)
        if scope.owner is None:
            return LessonDraft(data, scope)
        with self._db.read() as session:
            # Not the database's last id: on Postgres, a lesson with a lower one may be yet to commit.
            last = session.lessons.for_agent(self._lesson_store.in_namespace(scope), status=_LIVE, limit=1)
            newest = last[0].id if last else 0
            others = _candidates(session, self._lesson_store, data["text"], scope)
        alike = _compare(data, others, self._recall_service)
        return LessonDraft(data, scope, alike, newest, _nearest(data["text"], others, self._recall_service))

    def teach(
        self,
        tx: Session,
        draft: LessonDraft,
        *,
        origin: Origin,
        trace: Trace | None = None,
        same_as: int | None = None,
        refines: int | None = None,
    ) -> Applied | None:
        """Store a lesson. Returns `None` if nobody could own it, or another owner's like it was rejected."""
        if trace:
            draft = replace(draft, scope=replace(draft.scope, trace_id=trace.id))
        scope = draft.scope
        tx.require(locks.of_lessons(scope))
        if origin == "app" or (scope.owner is None and self._users_needed(origin) == 1):
            return self._lesson_store.put(tx, scope, draft.data, origin, reach=None)
        if scope.owner is None:
            return None
        named, refined = (self._visible(tx, scope, each) for each in (same_as, refines))
        alike = self._alike(tx, draft)
        if blocked := self._blocked(scope, alike, named or refined):
            return Applied(blocked, "refused") if blocked.shared or blocked.owner == scope.owner else None
        is_learners = sharing.written_material(origin) == "learner"
        overridden = self.overridden_tools(tx, trace) if trace and is_learners else ()
        if any(draft.data.get("tool") in (None, tool) for tool in overridden):
            held = self._lesson_store.put(tx, scope, draft.data, origin, "owner", meta={"override": True})
            if held.outcome == "added":
                held = Applied(tx.records.change(held.record, status="pending"), "pending")
            return held
        same = [lesson for score, lesson in alike if score >= SAME and lesson.status not in BLOCKED]
        if refined and refined.data["text"] != draft.data["text"]:
            if not refined.shared:
                change = Revise(id=refined.id, data=draft.data, origin=origin, scope=scope)
                return self._observe(
                    tx, self._lesson_store.writer.apply(tx, change), draft, origin, trace, ()
                )
            # One run never changes what everyone is told: a refinement earns its place like any lesson.
            same = [lesson for lesson in same if lesson.meta.get("refines") == refined.key]
            named = None
        else:
            named, refined = named or refined, None
        known = named or next((each for each in same if each.shared), None)
        known = known or next((each for each in same if each.owner == scope.owner), None)
        if known:
            if not known.shared:
                known = self._lesson_store.writer.apply(
                    tx, Confirm(id=known.id, origin=origin, scope=scope)
                ).record
            applied = Applied(known, "pending" if known.status == "pending" else "known")
        else:
            data = {**draft.data, "tool": draft.data.get("tool") or (refined and refined.data.get("tool"))}
            meta = {"refines": refined.key} if refined and refined.key else {}
            applied = self._lesson_store.put(tx, scope, data, origin, "owner", meta=meta)
            doubtful = draft.contradicts_shared or any(lesson.status == "rejected" for _, lesson in alike)
            if applied.outcome == "added" and doubtful:
                # It opposes a shared lesson, or may be a rejected one reworded, so it waits for a reviewer.
                applied = Applied(tx.records.change(applied.record, status="pending"), "pending")
        if applied.outcome in ("refused", "outdated"):
            return applied
        applied = self._observe(tx, applied, draft, origin, trace, [each for each in same if not each.shared])
        if origin == "reflection":
            self._trim(tx, scope, applied.record)
        return applied

    def overridden_tools(self, session: Session, trace: Trace) -> set[str]:
        """The tools at which a retry got past a refusal in the run's conversation."""
        namespace = self._lesson_store.store.namespace
        return session.precomputed(
            ("overrides", trace.id),
            lambda read: {call.name for call in RunView(read, trace, (), namespace).overrides},
        )

    def _trim(self, tx: Session, scope: Scope, newest: Record) -> None:
        """Keep a playbook short: the least trusted and oldest go. What a person wrote or approved stays."""
        agents = self._lesson_store.in_namespace(scope)
        whose: RecordFilter = {"status": "active"}
        if not newest.shared:
            whose["owner"] = scope.owner or ""
        found = [each for each in tx.lessons.for_agent(agents, **whose) if each.origin == "reflection"]
        found = [each for each in found if not sharing.is_managed(each)]
        proposed = self._lesson_store.store.mode == LearningMode.PROPOSE
        playbook = [] if proposed else [e for e in found if not newest.shared or e.meta.get("by_votes")]
        playbook.sort(key=lambda each: (each.id == newest.id, confidence_of(each), len(each.traces), each.id))
        for lesson in playbook[:-_PLAYBOOK]:
            tx.records.change(lesson, status="superseded")

    def _users_needed(self, origin: Origin) -> int | None:
        return self._lesson_store.policy.users_needed(sharing.written_material(origin))

    def _visible(self, tx: Session, scope: Scope, record_id: int | None) -> Record | None:
        """A lesson that a model named, if its owner could have been shown it."""
        if record_id is None or not 0 < record_id < 2**63:
            return None
        named = tx.lessons.for_agent(self._lesson_store.in_namespace(scope), id=record_id)
        lesson = current_lesson(tx, named[0].lineage) if named else None
        return lesson if lesson and (lesson.shared or lesson.owner == scope.owner) else None

    def _alike(self, tx: Session, draft: LessonDraft) -> list[tuple[float, Record]]:
        """The lessons like the draft as they stand now, with any that were stored since it was prepared."""
        scope = self._lesson_store.in_namespace(draft.scope)
        since = tx.lessons.for_agent(scope, after=draft.newest, status=_LIVE, limit=200)
        scores = {**_compare(draft.data, since, None), **draft.alike}
        found = [
            (score, lesson) for lineage, score in scores.items() if (lesson := current_lesson(tx, lineage))
        ]
        return sorted(
            (each for each in found if each[1].status in _LIVE), key=lambda each: (-each[0], each[1].id)
        )

    @staticmethod
    def _blocked(scope: Scope, alike: Sequence[tuple[float, Record]], named: Record | None) -> Record | None:
        if named and named.status in BLOCKED:
            return named
        for score, lesson in alike:
            serves = lesson.shared or lesson.owner == scope.owner
            if (lesson.status == "rejected" and score >= REWORDED) or (
                lesson.status == "retired" and serves and score >= SAME
            ):
                return lesson
            if lesson.shared and lesson.status == "active" and score >= SAME:
                break  # It is nearer to one that is in use.
        return None

    def _observe(
        self,
        tx: Session,
        applied: Applied,
        draft: LessonDraft,
        origin: Origin,
        trace: Trace | None,
        peers: Sequence[Record],
    ) -> Applied:
        """Note who was taught the lesson, and share it if that makes enough of them."""
        lesson, scope = applied.record, draft.scope
        kinds = list(dict.fromkeys(filter(None, (self._kind(tx, each) for each in (lesson, *peers)))))
        kind = kinds[0] if kinds else values.digest(self._lesson_store.shared_partition(scope), lesson.key)
        sample = tx.observations.sample_of_kind(kind)
        new = Observation(
            kind,
            scope.trace_id or values.digest(scope.owner),
            lesson.lineage,
            scope.project,
            scope.owner or "",
            origin,
            sharing.voter_id(scope),
            trace.started_at.timestamp() if trace else clock.seconds(),
        )
        # One observation for each owner and origin is enough to count them.
        counted = any(
            (each.owner, each.origin) == (new.owner, new.origin) and each.trace_id != new.trace_id
            for each in sample
        )
        is_vote = self._lesson_store.policy.counts(scope) and not (counted or lesson.shared)
        new.detail = {"user": True} if is_vote else None
        tx.observations.save(new)
        held_back = lesson.status == "pending" and self._lesson_store.store.mode != LearningMode.PROPOSE
        if lesson.shared or held_back:
            return applied
        votes = [each for one in {kind, *kinds} for each in tx.observations.sample_of_kind(one)]
        return self._corroborate(tx, applied, votes, origin, peers)

    def _kind(self, tx: Session, lesson: Record) -> str | None:
        sources = [source.name for source in SOURCES]
        found = tx.observations.of_lesson(lesson.lineage, limit=1, except_origins=sources)
        return found[0].kind if found else None

    def peers(self, tx: Session, lesson: Record) -> list[Record]:
        """Other owners' private lessons that say the same."""
        found = tx.observations.of_lesson(lesson.lineage, limit=1)
        return [each for each in private_lessons(tx, found[0].kind) if each.id != lesson.id] if found else []

    def _corroborate(
        self,
        tx: Session,
        applied: Applied,
        sample: Sequence[Observation],
        origin: str,
        peers: Sequence[Record],
    ) -> Applied:
        needed = self._users_needed(origin)
        # Format 1 also counted runs with no user.
        counting = [
            each
            for each in sample
            if self._users_needed(each.origin) and (needed == 1 or each.owner.startswith(USER_PREFIX))
        ]
        if needed is None or sharing.count_voters(counting) < needed:
            return applied
        lessons = {each.lesson: current_lesson(tx, each.lesson) for each in sample}
        if any(each and each.status == "rejected" for each in lessons.values()):
            return applied
        private = {
            lineage: each
            for lineage, each in lessons.items()
            if each and not each.shared and each.status in ("active", "pending")
        }
        # A lesson that was refined after it was matched counts only if it has just been matched again.
        matched = {each.id for each in (applied.record, *peers)}
        by_voter = {
            each.voter: lesson
            for each in counting
            if (lesson := private.get(each.lesson)) and (lesson.first_id is None or lesson.id in matched)
        }
        versions = sorted(by_voter.values(), key=lambda each: each.id)
        if len(versions) < needed:
            return applied
        if needed > 1:
            # A version with a personal detail is a vote, but never the text that is shared.
            newest = islice(reversed(versions), 2 * needed)
            versions = [*islice((each for each in newest if _is_impersonal(tx, each)), needed)][::-1]
            if 2 * len(versions) <= needed:
                return applied
        lead, data = sharing.agreed([each.data for each in versions])
        shared = self._lesson_store.share(tx, versions[lead], data, others=list(private.values()))
        if shared.record.shared and shared.record.first_id is None:
            tx.records.change(shared.record, meta={**shared.record.meta, "by_votes": True})
        return Applied(shared.record, applied.outcome if applied.outcome == "added" else shared.outcome)
