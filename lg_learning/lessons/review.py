"""What a reviewer is told about a waiting lesson, and what approving or rejecting it does."""

from collections.abc import Iterable

from lg_learning.errors import ConflictError, InvalidInputError
from lg_learning.lessons import sharing
from lg_learning.lessons.sharing import LessonStore, Material, from_source, source_key, told_by
from lg_learning.lessons.sources.written import WrittenLessons
from lg_learning.lessons.voting import VoteCounter
from lg_learning.storage.database import Session
from lg_learning.storage.format_1 import FORMS
from lg_learning.storage.review import Waiting
from lg_learning.stores import upsert
from lg_learning.stores.definitions import Data, LearningMode
from lg_learning.stores.upsert import Decide, Revise
from lg_learning.text.values import digest
from lg_learning.types import ALL_TENANTS, LESSONS, Record, ReviewNotes, scope_of

_REASONS: dict[Material, str] = {
    "override": "It gets past a refusal, so nobody is told it until it is approved.",
    "error_words": "It quotes an error whose words may be about one user, or not the app's own.",
    "example": "It holds one user's request or values.",
    "saved": "The agent saved it in a run, where a user can talk it into anything.",
}


class Reviewer:
    """Explains the items of the review queue, and carries out decisions on lessons."""

    def __init__(self, store: LessonStore, votes: VoteCounter, written: WrittenLessons) -> None:
        self._store = store
        self._votes = votes
        self._written = written

    def explained(self, session: Session, queue: Iterable[Waiting]) -> list[Record]:
        """The queue's records, each with its `review` set."""
        found = []
        for record, users, runs in queue:
            if record.store == LESSONS:
                details = sharing.personal_details(session, record)
                reason = self._reason(record, details)
            else:
                details, reason = [], "Its store keeps new records until they are approved."
            refusal, said = record.meta.get("refusal"), record.meta.get("user_said")
            record.review = ReviewNotes(
                reason, users, runs, tuple(details), sharing.is_override(record), refusal, said
            )
            found.append(record)
        return found

    def approve(self, tx: Session, lesson: Record, edits: Data, *, all_tenants: bool) -> Record:
        """Share a lesson exactly as it stands, with the edits, in its tenant or in all."""
        if lesson.status == "superseded":
            current = upsert.latest(tx, lesson).id
            raise ConflictError(
                f"Cannot approve lesson {lesson.id}, which has changed since it was loaded: see {current}.",
                current,
            )
        if lesson.status not in ("active", "pending"):
            raise InvalidInputError(
                f"Cannot approve lesson {lesson.id}, which is {lesson.status}: restore it first."
            )
        edits = {name: value for name, value in edits.items() if value != lesson.data.get(name)}
        if "text" in edits and from_source(lesson):
            edits.setdefault("title", None)  # A source's title repeats the words that were just replaced.
        if lesson.shared and (lesson.tenant_id == ALL_TENANTS or not all_tenants):
            return _note_approval(tx, self._activate(tx, lesson, edits))
        shared = self._store.share(
            tx,
            lesson,
            {**lesson.data, **edits},
            others=self._copies(tx, lesson),
            origin="app" if edits else None,
            approved=True,
            all_tenants=all_tenants,
        ).record
        self._votes.rewrite_private(tx, shared, told_by(shared))
        return _note_approval(tx, shared)

    def reject_copies(self, tx: Session, lesson: Record) -> None:
        """Reject the other users' copies of a lesson that has just been rejected."""
        for copy in self._copies(tx, lesson):
            meta = {**copy.meta, "rejected_with": [lesson.key, copy.status]}
            tx.records.change(copy, status="rejected", meta=meta)

    def restore_copies(self, tx: Session, lesson: Record) -> None:
        """Undo `reject_copies`."""
        scope = self._store.in_namespace(scope_of(lesson))
        for copy in tx.lessons.for_agent(scope, status="rejected"):
            meta = dict(copy.meta)
            key, status = meta.pop("rejected_with", (None, None))
            if key == lesson.key and copy.id != lesson.id:
                tx.records.change(copy, status=status, meta=meta)

    def _activate(self, tx: Session, lesson: Record, edits: Data) -> Record:
        """Approve a lesson that is already addressed to everyone."""
        lesson = self._store.writer.apply(tx, Decide(lesson.id, "approve")).record
        for other in tx.lessons.wider_than_one_owner(source_key(lesson)) if from_source(lesson) else ():
            if other.key.endswith(FORMS) and other.id != lesson.id and other.text in lesson.text:
                upsert.supersede(tx, self._store.store, other, lesson)
        return self._store.writer.apply(tx, Revise(id=lesson.id, data=edits)).record if edits else lesson

    def _copies(self, tx: Session, lesson: Record) -> list[Record]:
        """Other users' private lessons that say the same, in the lesson's tenant."""
        if not from_source(lesson):
            return self._written.peers(tx, lesson)
        found = tx.lessons.private_with_text(lesson.key, lesson.text)
        return [each for each in found if each.id != lesson.id]

    def _reason(self, lesson: Record, details: list[str]) -> str:
        materials = [*lesson.meta.get("told", {}).values()] or [sharing.written_material(lesson.origin)]
        if sharing.is_override(lesson):
            return _REASONS["override"]
        if lesson.meta.get("held") == "format 1":
            return "An earlier release shared it under looser rules."
        if lesson.status == "pending":
            proposed = self._store.store.mode == LearningMode.PROPOSE
            return "Every lesson waits in PROPOSE mode." if proposed else "It is like a rejected lesson."
        if from_source(lesson) and "told" not in lesson.meta:
            return _REASONS["error_words"]
        needed = [self._store.policy.users_needed(each) for each in materials]
        if None in needed:
            return _REASONS[materials[needed.index(None)]]
        if "learner" in materials and (details or sharing.sets_a_switch(lesson.text)):
            return "It may hold a personal detail, a link or an override."
        if lesson.user_id is None:
            return "Only runs with no user_id have taught it."
        return f"Fewer than {max(filter(None, needed))} users have taught it."


def _note_approval(tx: Session, lesson: Record) -> Record:
    if lesson.origin == "app" or sharing.is_approved(lesson):
        return lesson
    return tx.records.change(lesson, meta={**lesson.meta, "approved": digest(lesson.text)})
