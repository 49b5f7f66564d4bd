"""`machine.learnings`: the common verbs, the review queue, and what is known about each lesson."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from typing import Any, TypeVar, cast

from sqlalchemy import select

from lg_learning import clock
from lg_learning.errors import InvalidInputError
from lg_learning.identity import Id, Identity, normal_id
from lg_learning.learning.lessons.evidence import confidence, ledger
from lg_learning.learning.lessons.evidence.statistics import PRIOR, Lift
from lg_learning.learning.lessons.sharing import publishing, removal
from lg_learning.learning.lessons.sharing.shelf import BLOCKED, with_confidence
from lg_learning.manage import arguments
from lg_learning.manage.arguments import OMITTED, Omitted, RecordId
from lg_learning.manage.async_twin import async_twin
from lg_learning.manage.listing import Listing
from lg_learning.manage.overview.report import LessonReport, lesson_reports
from lg_learning.manage.records.collection import TO_REVIEW, Collection, User
from lg_learning.records import Record
from lg_learning.storage import record_rows, trace_rows
from lg_learning.storage.lesson_schema import confidences, evidence, sightings
from lg_learning.storage.schema import traces
from lg_learning.storage.session import Session
from lg_learning.stores.changes import Applied, Decide, Revise
from lg_learning.stores.declaration import Data
from lg_learning.trace import Trace

_Read = TypeVar("_Read", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class EvidenceRow:
    """How one run went that a lesson applied to."""

    trace_id: str
    at: datetime
    shown: bool
    outcome: float
    source: str
    """"error" if it was judged by the tool's error, or else whose reward it was."""


@dataclass(frozen=True, slots=True)
class ConfidencePoint:
    at: datetime
    confidence: float
    runs: int
    event: str


def _weighed(read: _Read) -> _Read:
    @wraps(read)
    def with_evidence(self: "Lessons", *args: Any, **kwargs: Any) -> Any:
        found = read(self, *args, **kwargs)
        if found:
            self.weigh([found] if isinstance(found, Record) else found)
        return found

    return cast(_Read, with_evidence)


class Lessons(Collection):
    def add(
        self,
        text: str | None = None,
        *,
        user_id: Id | None = None,
        thread_id: Id | None = None,
        **fields: Any,
    ) -> Record:
        """Add a lesson for everyone, at once. With `tool=`, it is recalled whenever that tool is on offer."""
        options = {name: fields.pop(name) for name in ("agent", "sources", "at", "until") if name in fields}
        who = self._parts.settings.identity(user_id, thread_id, options.get("agent"))
        with self._parts.db.read() as session:
            data = self._public(session, who, self._data(text, fields), self.store.required)
        added = super().add(**options, **data)
        if added.confidence is None:
            with self._parts.db.write() as tx:
                added = with_confidence(tx, Applied(self._require(tx, added.id), "added")).record
        return added

    def update(
        self,
        id: RecordId | None = None,
        text: str | None = None,
        *,
        user_id: User = OMITTED,
        thread_id: Id | None = None,
        until: clock.When | Omitted | None = OMITTED,
        **fields: Any,
    ) -> Record:
        """Make a new version, for those whom the lesson already serves. `approve` also shares it."""
        data = self._data(text, fields)
        with self._parts.db.read() as session:
            lesson = self._found(self._find(session, id, user_id, thread_id, {}), id)
            if lesson.shared:
                data = self._public(session, self._parts.settings.identity(), data, [])
        return super().update(id, user_id=user_id, until=until, **data)

    def delete(
        self, id: RecordId | None = None, *, user_id: User = OMITTED, thread_id: Id | None = None, **key: Any
    ) -> None:
        """Wipe a lesson and its evidence. Unlike a rejected lesson, it can be learned again."""
        lesson = self.get(id, user_id=user_id, thread_id=thread_id, **key)
        super().delete(id, user_id=user_id, thread_id=thread_id, **key)
        if lesson and lesson.status != "superseded":
            with self._parts.db.write() as tx:
                removal.drop_bookkeeping(tx, [lesson.lineage])

    @_weighed
    def review(
        self, *, agent: str | None = None, limit: int | None = None, offset: int = 0
    ) -> Listing[Record]:
        """The review queue, newest first: pending lessons, and those that serve one owner."""
        where = [*self._matching(OMITTED, None, agent, None), TO_REVIEW]
        page = arguments.page(limit, offset)
        with self._parts.db.read() as session:
            return Listing(record_rows.find(session, *where, **page))

    def approve(
        self, id: RecordId, text: str | None = None, *, user_id: User = OMITTED, **fields: Any
    ) -> Record:
        """Share a lesson with everyone, perhaps in other words, and return it as they will see it.

        It keeps its id unless its words change, by an edit or because something personal is taken out.
        """
        engine, teacher = self._parts.engine, self._parts.teacher
        edits = self._data(text, fields)
        edits = engine.checked(
            self.store, edits, required=[name for name in self.store.required if name in edits]
        )
        with self._parts.db.write() as tx:
            lesson = self._require(tx, id, user_id)
            if lesson.status not in ("active", "pending"):
                advice = f"see {lesson.superseded_by}" if lesson.superseded_by else "restore it first"
                raise InvalidInputError(
                    f"Cannot approve lesson {lesson.id}, which is {lesson.status}: {advice}."
                )
            edits = {name: value for name, value in edits.items() if value != lesson.data.get(name)}
            data = publishing.public_data(tx, lesson, edits)
            if not lesson.shared:
                peers = teacher.written.peers(tx, lesson)
                return teacher.shelf.share(
                    tx, lesson, data, others=peers, origin="app" if edits else None, approved=True
                ).record
            lesson = engine.apply(tx, Decide(lesson.id, "approve")).record
            return engine.apply(tx, Revise(id=lesson.id, data=data)).record if edits else lesson

    def retire(self, id: RecordId, *, user_id: User = OMITTED) -> Record:
        """Take a lesson out of use. It is not learned again, and `restore` brings it back."""
        return self._decide(id, user_id, "retire")

    def restore(self, id: RecordId, *, user_id: User = OMITTED) -> Record:
        """Undo a replacement, a rejection or a retirement. The last two put the lesson on trial afresh."""
        with self._parts.db.write() as tx:
            lesson = self._require(tx, id, user_id)
            restored = self._parts.engine.apply(tx, Decide(lesson.id, "restore")).record
            return confidence.put_on_trial(tx, restored, "restored") if lesson.status in BLOCKED else restored

    def evidence(
        self, id: RecordId, *, user_id: User = OMITTED, limit: int | None = None, offset: int = 0
    ) -> Listing[EvidenceRow]:
        """The runs that count for or against a lesson, newest first. With a `user_id`, only that user's."""
        query = select(*evidence.c["trace_id", "at", "arm", "outcome", "source"]).order_by(
            evidence.c.at.desc()
        )
        query = query.where(evidence.c.arm.in_((ledger.SHOWN, ledger.WITHHELD)), *_owned(evidence, user_id))
        with self._parts.db.read() as session:
            lineage = self._require(session, id, user_id).lineage
            rows = session.run(
                query.where(evidence.c.lesson == lineage)
                .limit(arguments.count(limit))
                .offset(arguments.count(offset, "offset"))
            )
            return Listing(
                EvidenceRow(trace, clock.from_seconds(at), arm == ledger.SHOWN, outcome, source)
                for trace, at, arm, outcome, source in rows
            )

    def confidence_history(self, id: RecordId, *, user_id: User = OMITTED) -> Listing[ConfidencePoint]:
        """Each notable change of a lesson's confidence, oldest first."""
        query = select(*confidences.c["at", "confidence", "runs", "event"]).order_by(confidences.c.step)
        with self._parts.db.read() as session:
            lesson = self._require(session, id, user_id)
            first = record_rows.get(session, lesson.lineage) or lesson
            rows = session.run(query.where(confidences.c.lesson == lesson.lineage))
            later = [ConfidencePoint(clock.from_seconds(at), *rest) for at, *rest in rows]
        return Listing([ConfidencePoint(first.created_at, PRIOR, 0, "learned"), *later])

    def source_traces(
        self, id: RecordId, *, user_id: User = OMITTED, limit: int | None = 20, offset: int = 0
    ) -> Listing[Trace]:
        """The runs that taught a lesson, newest first. With a `user_id`, only that user's."""
        with self._parts.db.read() as session:
            lesson = self._require(session, id, user_id)
            taught = select(sightings.c.trace_id).where(sightings.c.lesson == lesson.lineage)
            ids = traces.c.id.in_(taught) | traces.c.id.in_(lesson.traces)
            page = arguments.page(limit, offset)
            return Listing(trace_rows.find(session, ids, *_owned(traces, user_id), **page))

    def lift(self, id: RecordId, *, user_id: User = OMITTED) -> Lift | None:
        """What the lesson changes, with a 95% interval. `None` until a holdout has withheld it."""
        with self._parts.db.read() as session:
            return confidence.comparison(session, self._require(session, id, user_id)).lift

    def weigh(self, lessons: Iterable[Record]) -> Listing[LessonReport]:
        """Set each lesson's `evidence` to its row of the report, and return the rows."""
        ours = [each for each in lessons if each.store == self.name]
        with self._parts.db.read() as session:
            reports = Listing(lesson_reports(session, self._parts.settings.project, ours))
        for lesson, figures in zip(ours, reports, strict=True):
            lesson.evidence = figures
        return reports

    get = _weighed(Collection.get)
    list = _weighed(Collection.list)
    search = _weighed(Collection.search)
    aretire = async_twin(retire)
    areview = async_twin(review)

    def _public(self, session: Session, who: Identity, given: Data, required: Sequence[str]) -> Data:
        """The app's own words, less what is surely personal."""
        data = self._parts.engine.checked(self.store, given, required=[*required])
        return publishing.scrubbed(publishing.scrubber_for(session, who), data, only_sure=True)


def _owned(table: Any, user_id: User) -> list[Any]:
    if user_id is OMITTED:
        return []
    return [table.c.owner == Identity("", "", normal_id(user_id, "user_id")).owner]
