"""`machine.learnings`: the calls of every store, the review queue, and the evidence for each lesson."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from lg_learning.api import arguments
from lg_learning.api.arguments import OMITTED, RecordId, Tenant, User, async_twin
from lg_learning.api.stores import Collection, changeable
from lg_learning.config import Settings
from lg_learning.display.notebook import Listing
from lg_learning.errors import InvalidInputError
from lg_learning.lessons import evaluation, sharing
from lg_learning.lessons.service import LessonService
from lg_learning.lessons.sharing import BLOCKED, is_override, with_confidence
from lg_learning.redaction.details import DetailFinder
from lg_learning.redaction.masker import Masker
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime import clock
from lg_learning.runtime.concurrency import ThreadPool
from lg_learning.runtime.reporting import logger
from lg_learning.storage.database import Database, Session
from lg_learning.storage.evidence import SHOWN
from lg_learning.stores.upsert import Change, Decide, Delete, Put, Revise
from lg_learning.stores.writer import StoreWriter
from lg_learning.types import ALL_TENANTS, LESSONS, PRIOR, LessonReport, Lift, Record, Trace

if TYPE_CHECKING:
    from lg_learning.io.lesson_sync import LessonDiff, LessonDump, LessonSync


@dataclass(frozen=True, slots=True)
class EvidenceRow:
    """How one run went that a lesson applied to.

    Attributes:
        trace_id: The run.
        at: When it began.
        shown: Whether the lesson was shown in it, or withheld.
        outcome: How well it went, from 0 to 1.
        source: "error" if the outcome is whether the tool's error stayed away, or else whose reward it is.
        reward: The run's reward, if it has one. It outranks the outcome.

    Example:
        >>> outcomes = [row.outcome for row in machine.learnings.evidence(lesson.id) if row.shown]
    """

    trace_id: str
    at: datetime
    shown: bool
    outcome: float
    source: str
    reward: float | None


@dataclass(frozen=True, slots=True)
class ConfidencePoint:
    """One change of a lesson's confidence.

    Attributes:
        at: When it changed.
        confidence: The new confidence, from 0 to 1.
        runs: The number of runs that it rested on.
        event: What happened, such as "learned" or "restored".

    Example:
        >>> machine.learnings.confidence_history(lesson.id)[0].event
        'learned'
    """

    at: datetime
    confidence: float
    runs: int
    event: str


class Lessons(Collection):
    """The lessons of a machine's agent.

    A lesson from `add` serves everyone at once, or with `tenant_id=` everyone in that tenant. With `tool=`,
    it is recalled whenever that tool is on offer.
    After an `update`, a lesson serves those whom it served before. A deleted lesson can be learned again,
    and a rejected one cannot.

    Example:
        >>> machine.learnings.add("Order ids are upper case.", tool="find_order").shared
        True
    """

    def __init__(
        self,
        lesson_service: LessonService,
        *,
        settings: Settings,
        db: Database,
        writer: StoreWriter,
        recall_service: RecallService,
        masker: Masker,
        threads: ThreadPool,
        handle: object,
    ) -> None:
        super().__init__(
            LESSONS,
            settings=settings,
            db=db,
            writer=writer,
            recall_service=recall_service,
            masker=masker,
            threads=threads,
            handle=handle,
        )
        self._lesson_service = lesson_service

    def review(
        self,
        *,
        tenant_id: Tenant = OMITTED,
        agent: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> Listing[Record]:
        """List the review queue: pending lessons, and those that serve only the user who taught them.

        Args:
            tenant_id: The tenant to keep to. By default, all.
            agent: The agent whose lessons to list, if not the machine's.
            limit: The most lessons to return. By default, all.
            offset: How many to skip.

        Returns:
            The lessons, each with its `review`. Those that most users and runs have met come first. Users'
            copies of one tool lesson are listed once.

        Example:
            >>> for waiting in machine.learnings.review():
            ...     print(waiting.id, waiting.text, waiting.review.reason)
        """
        view, page = self._view(OMITTED, tenant_id, agent=agent), arguments.page(limit, offset)
        with self._db.read() as session:
            queue = session.visible.to_review(view, **page)
            return self._listing(session, self._lesson_service.reviewer.explained(session, queue))

    def approve(
        self,
        id: RecordId,
        text: str | None = None,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        all_tenants: bool = False,
        **fields: Any,
    ) -> Record:
        """Share a lesson with everyone in its tenant, exactly as it is written or in other words.

        Nothing is taken out of it, so read its `review.details` first. An id names one wording: if a later
        run has reworded the lesson, the old id is refused.

        Args:
            id: The lesson, or its id.
            text: New words for it.
            user_id: The user who asks.
            tenant_id: The tenant to keep to.
            all_tenants: Whether to share it with every tenant.
            **fields: New values of its other fields, such as `title`.

        Returns:
            The lesson as everyone will see it.

        Raises:
            NotFoundError: If there is no such lesson that the user may see.
            InvalidInputError: If the lesson has changed, is not active or pending, or an edit does not fit
                the schema.

        Example:
            >>> machine.learnings.approve(lesson.id, "Quote prices in euros.").text
            'Quote prices in euros.'
        """
        edits = self._data(text, fields)
        required = [name for name in self.store.required if name in edits]
        edits = self._writer.checked(self.store, edits, required=required)
        if all_tenants and tenant_id is not OMITTED:
            raise InvalidInputError("Give tenant_id or all_tenants, not both.")
        with self._db.write() as tx:
            lesson = changeable(self._require(tx, id, user_id, tenant_id), tenant_id)
            shared = self._lesson_service.reviewer.approve(tx, lesson, edits, all_tenants=all_tenants)
        return _pointing_out_details(shared) if edits else shared

    def duplicates(
        self, text: str, *, tool: str | None = None, tenant_id: Tenant = OMITTED, agent: str | None = None
    ) -> Listing[Record]:
        """List the shared lessons that already say this, to check before `add`.

        Args:
            text: The words. Letter case, spacing and a final full stop do not count.
            tool: The tool that they are about. A lesson about another tool is no duplicate.
            tenant_id: The tenant that they are for. By default, all tenants.
            agent: The agent that they are for, if not the machine's.

        Returns:
            The lessons, whether active, pending, retired or rejected, newest first.

        Example:
            >>> machine.learnings.duplicates("quote prices with their currency") == [lesson]
            True
        """
        scope = replace(self._scope(None, tenant_id, None, agent), namespace=self.store.namespace)
        if tenant_id is OMITTED:
            scope = replace(scope, tenant_id=ALL_TENANTS)
        wanted = _wording(self._masker.text(arguments.query(text)))
        with self._db.read() as session:
            shared = session.lessons.for_agent(
                scope, reach=("agent", "namespace", "project"), status=("active", "pending", *BLOCKED)
            )
        same = (each for each in shared if _wording(each.data["text"]) == wanted)
        return Listing(each for each in same if not tool or each.data.get("tool") in (None, tool))

    def retire(self, id: RecordId, *, user_id: User = OMITTED, tenant_id: Tenant = OMITTED) -> Record:
        """Take a lesson out of use. It is not learned again, and `restore` gives it a new trial.

        Args:
            id: The lesson, or its id.
            user_id: The user who asks.
            tenant_id: The tenant to keep to.

        Returns:
            The lesson, now retired.

        Raises:
            NotFoundError: If there is no such lesson that the user may see.

        Example:
            >>> machine.learnings.retire(lesson.id).status
            'retired'
        """
        return self._decide(id, user_id, tenant_id, "retire")

    def evidence(
        self,
        id: RecordId,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        limit: int | None = None,
        offset: int = 0,
    ) -> Listing[EvidenceRow]:
        """List the runs that count for or against a lesson.

        Args:
            id: The lesson, or its id.
            user_id: Keep to this user's runs.
            tenant_id: The tenant to keep to.
            limit: The most rows to return. By default, all.
            offset: How many to skip.

        Returns:
            One row for each run, newest first.

        Raises:
            NotFoundError: If there is no such lesson that the user may see.

        Example:
            >>> for row in machine.learnings.evidence(lesson.id):
            ...     print(row.trace_id, row.outcome)
        """
        page = arguments.page(limit, offset)
        with self._db.read() as session:
            lesson = self._require(session, id, user_id, tenant_id)
            rows = session.listings.evidence(lesson, self._view(user_id, tenant_id), **page)
        found: Listing[EvidenceRow] = Listing()
        for trace_id, at, arm, outcome, source, reward, scorer in rows:
            result = (outcome, source) if reward is None or sharing.failure_kind(lesson) else (reward, scorer)
            found.append(EvidenceRow(trace_id, clock.from_seconds(at), arm == SHOWN, *result, reward))
        return found

    def confidence_history(
        self, id: RecordId, *, user_id: User = OMITTED, tenant_id: Tenant = OMITTED
    ) -> Listing[ConfidencePoint]:
        """List the notable changes of a lesson's confidence.

        Args:
            id: The lesson, or its id.
            user_id: The user who asks.
            tenant_id: The tenant to keep to.

        Returns:
            The changes, oldest first. The first is the moment when it was learned.

        Raises:
            NotFoundError: If there is no such lesson that the user may see.

        Example:
            >>> [point.confidence for point in machine.learnings.confidence_history(lesson.id)]
            [0.5]
        """
        with self._db.read() as session:
            lesson = self._require(session, id, user_id, tenant_id)
            first = session.records.get(lesson.lineage) or lesson
            rows = session.evidence.confidence_history(lesson.lineage)
        later = [
            ConfidencePoint(clock.from_seconds(at), confidence, runs, event)
            for at, confidence, runs, event in rows
        ]
        return Listing([ConfidencePoint(first.created_at, PRIOR, 0, "learned"), *later])

    def source_traces(
        self,
        id: RecordId,
        *,
        user_id: User = OMITTED,
        tenant_id: Tenant = OMITTED,
        limit: int | None = 20,
        offset: int = 0,
    ) -> Listing[Trace]:
        """List the runs that taught a lesson.

        Args:
            id: The lesson, or its id.
            user_id: Keep to this user's runs.
            tenant_id: The tenant to keep to.
            limit: The most traces to return. `None` is all.
            offset: How many to skip.

        Returns:
            The traces, newest first. A lesson that the app added has none.

        Raises:
            NotFoundError: If there is no such lesson that the user may see.

        Example:
            >>> machine.learnings.source_traces(lesson.id)
            []
        """
        page = arguments.page(limit, offset)
        with self._db.read() as session:
            lesson = self._require(session, id, user_id, tenant_id)
            return Listing(session.listings.source_traces(lesson, self._view(user_id, tenant_id), **page))

    def lift(self, id: RecordId, *, user_id: User = OMITTED, tenant_id: Tenant = OMITTED) -> Lift | None:
        """Measure how much better threads do with a lesson than without it.

        Args:
            id: The lesson, or its id.
            user_id: The user who asks.
            tenant_id: The tenant to keep to.

        Returns:
            The difference with its 95% interval, or `None` until a `holdout` has withheld the lesson.

        Raises:
            NotFoundError: If there is no such lesson that the user may see.

        Example:
            >>> if lift := machine.learnings.lift(lesson.id):
            ...     print(lift.estimate, lift.low, lift.high)
        """
        with self._db.read() as session:
            lesson = self._require(session, id, user_id, tenant_id)
            return evaluation.Judge(session, lesson.project).verdict(lesson).comparison.lift

    def weigh(self, lessons: Iterable[Record]) -> Listing[LessonReport]:
        """Set the `evidence` of lessons that came from elsewhere, such as `machine.records`.

        Args:
            lessons: The lessons. Records of other stores are passed over.

        Returns:
            Each lesson's row of the report, in the same order.

        Example:
            >>> [row.shown for row in machine.learnings.weigh(machine.records.list())]
            [0]
        """
        with self._db.read() as session:
            return self._weigh(session, [each for each in lessons if each.store == self.name])

    def dump(
        self, path: str | os.PathLike[str], *, tenant_id: Tenant = OMITTED, agent: str | None = None
    ) -> "LessonDump":
        """Write the shared lessons that are in use to a YAML file, with nothing of any user.

        The same lessons always give the same bytes. The store is only read.

        Args:
            path: The file, which is replaced all at once.
            tenant_id: Write only this tenant's own lessons. By default, every tenant's and those for all.
            agent: The agent whose lessons to write, if not the machine's.

        Returns:
            How many were written, and those that were left out until someone approves them.

        Raises:
            InvalidInputError: If the file cannot be written, or holds edits that were never synced to this
                store. It then stays as it was.

        Example:
            >>> machine.learnings.dump("lessons.yaml").lessons
            1
        """
        return self._files().dump(path, self._settings.scope(agent=agent).agent, self._tenant(tenant_id))

    def diff(self, path: str | os.PathLike[str], *, tenant_id: Tenant = OMITTED) -> "LessonDiff":
        """Compare the store with a file of lessons, and change nothing.

        Args:
            path: A file as `dump` writes it.
            tenant_id: Refuse a file that is not for this tenant alone.

        Returns:
            What `sync` would do. It is false only if nothing differs.

        Raises:
            InvalidInputError: If the file is not valid. The message gives the line.

        Example:
            >>> _ = machine.learnings.dump("lessons.yaml")
            >>> machine.learnings.diff("lessons.yaml")
            Lessons of default: no differences; 1 unchanged.
        """
        return self._files().compare(path, self._tenant(tenant_id), apply=False)

    def sync(self, path: str | os.PathLike[str], *, tenant_id: Tenant = OMITTED) -> "LessonDiff":
        """Add, update and retire the lessons that a file manages, in one transaction.

        The file says which agent and tenants it is for. Other lessons are left alone, and history and
        evidence are kept. A lesson that was rejected, or retired for doing harm, stays out of use.

        Args:
            path: A file as `dump` writes it. An older version of it rolls back.
            tenant_id: Refuse a file that is not for this tenant alone.

        Returns:
            What differed before the call.

        Raises:
            InvalidInputError: If the file is not valid. The message gives the line.

        Example:
            >>> _ = machine.learnings.dump("lessons.yaml")
            >>> _ = machine.learnings.update(lesson.id, "Quote prices in euros.")
            >>> [change.text for change in machine.learnings.sync("lessons.yaml").changes]
            ['Quote prices with their currency.']
        """
        return self._files().compare(path, self._tenant(tenant_id), apply=True)

    aapprove = async_twin(approve)  # type: ignore[arg-type]  # mypy expects the base class signature.
    aretire = async_twin(retire)
    areview = async_twin(review)

    def _files(self) -> "LessonSync":
        from lg_learning.io.lesson_sync import LessonSync  # Loaded on first use, with PyYAML.

        return LessonSync(self._db, self._lesson_service)

    def _tenant(self, tenant_id: Tenant) -> str | None:
        return ALL_TENANTS if tenant_id is OMITTED else self._scope(None, tenant_id, None).tenant_id

    def _weigh(self, session: Session, lessons: Sequence[Record]) -> Listing[LessonReport]:
        from lg_learning.api.report import lesson_reports  # Not at start-up, since no run needs it.

        reports = Listing(lesson_reports(session, self._settings.project, lessons))
        for lesson, figures in zip(lessons, reports, strict=True):
            lesson.evidence = figures
        return reports

    def _listing(self, session: Session, found: Iterable[Record]) -> Listing[Record]:
        if lessons := Listing(found):
            self._weigh(session, lessons)
        return lessons

    def _apply(self, tx: Session, change: Change, record: Record | None = None) -> Record:
        writer = self._writer
        if isinstance(change, Put):
            everyone = replace(change, scope=replace(change.scope, user_id=None, thread_id=None))
            return _pointing_out_details(with_confidence(tx, writer.apply(tx, everyone)).record)
        assert record is not None
        if isinstance(change, Delete):
            self._lesson_service.drop_votes(tx, record)
        changed = writer.apply(tx, change).record
        if isinstance(change, Delete) and not tx.records.of_lineage(record.lineage):
            tx.lessons.drop_bookkeeping([record.lineage])
        if change == Decide(record.id, "reject"):
            self._lesson_service.reviewer.reject_copies(tx, record)
        if change == Decide(record.id, "restore") and record.status in BLOCKED:
            self._lesson_service.reviewer.restore_copies(tx, record)
            changed = evaluation.put_on_trial(tx, changed, "restored")
        if changed.status == "active" and not changed.shared and is_override(changed):
            return tx.records.change(changed, status="pending")  # Only an approval puts it to use.
        return _pointing_out_details(changed) if isinstance(change, Revise) and changed.shared else changed


def _wording(text: str) -> list[str]:
    return text.casefold().strip().removesuffix(".").split()


def _pointing_out_details(lesson: Record) -> Record:
    """Log what may be personal in the app's own words, which are shared as they are."""
    if details := DetailFinder().find(lesson.data):
        logger.warning(
            "Lesson %s is shared as written, and may hold personal details: %s", lesson.id, details
        )
    return lesson
