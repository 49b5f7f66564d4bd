"""Turns waiting traces into checked changes, with the learner's model: facts first, then reflection.

`batch` and `provider` are slow to import, so they are imported on first use: a machine that only manages
data needs neither.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from lg_learning.config import Settings
from lg_learning.errors import DeferredError, ExtractionError
from lg_learning.extraction.call import LearnerModel, RequestError, Spent, UnreadableAnswerError
from lg_learning.lessons.service import LessonService
from lg_learning.redaction.masker import Masker
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage import locks
from lg_learning.storage.database import Database, Session
from lg_learning.storage.mining import Target
from lg_learning.storage.queue import Job
from lg_learning.stores.upsert import Applied
from lg_learning.stores.writer import StoreWriter
from lg_learning.types import Scope

if TYPE_CHECKING:
    from lg_learning.extraction.batch import Proposal
    from lg_learning.extraction.prompt import LearnerPrompt
    from lg_learning.extraction.provider import Cut
    from lg_learning.extraction.schema import Item, SchemaSection

_LIVE = Target()
_CUT = "The learner's answer was cut short."


class Extractor:
    """Asks the learner's model about traces, and stores what it finds."""

    def __init__(
        self,
        settings: Settings,
        db: Database,
        writer: StoreWriter,
        recall_service: RecallService,
        lesson_service: LessonService,
        reporter: ErrorReporter,
        masker: Masker,
        *,
        keep_usage: bool = True,
    ) -> None:
        self._settings = settings
        self._db = db
        self._writer = writer
        self._recall_service = recall_service
        self._lesson_service = lesson_service
        self._reporter = reporter
        self._masker = masker
        self._learner = LearnerModel(settings, db, masker, reporter, keep_usage=keep_usage)

    @property
    def ready(self) -> bool:
        """Whether there is a model to call."""
        return self._learner.ready

    @property
    def spent(self) -> Spent:
        return self._learner.spent

    @property
    def timeout(self) -> float:
        """The seconds that one call may take."""
        return self._settings.extraction.timeout

    def use_agent_model(self, model: Any) -> None:
        """Learn with this model, if the machine was made with `model="agent"`."""
        self._learner.use_agent_model(model)

    def for_mining(self, model: Any, *, keep_usage: bool) -> "Extractor":
        """Another extractor on the same stores, with its own `spent` and, if given, another model."""
        settings = replace(self._settings, model=model or self._learner.model())
        other = Extractor(
            settings,
            self._db,
            self._writer,
            self._recall_service,
            self._lesson_service,
            self._reporter,
            self._masker,
            keep_usage=keep_usage,
        )
        other._learner.model()  # A model that cannot be set up fails now, before any work.
        return other

    def fit(self, jobs: Sequence[Job]) -> int:
        """How many of these consecutive jobs one call can take. At least one."""
        from lg_learning.extraction.transcript import MAX_CHARS, size_of

        size = 0
        for count, job in enumerate(jobs):
            size += 0 if job.extracted else size_of(job.trace)
            if count and (size > MAX_CHARS or job.extracted != jobs[0].extracted):
                return count
        return max(1, len(jobs))

    def propose(self, jobs: Sequence[Job], target: Target = _LIVE) -> "Proposal":
        """Ask about the jobs, outside any transaction. Raises `ExtractionError` or `DeferredError`."""
        from lg_learning.extraction.batch import Batch
        from lg_learning.extraction.provider import overflowed

        if jobs[0].extracted and not target.mining:
            return self._reflect(jobs)
        batch = Batch(
            jobs,
            target,
            self._settings,
            self._db,
            self._writer,
            self._recall_service,
            self._lesson_service,
            self._reporter,
            self._masker,
        )
        request = batch.request()
        scope = jobs[0].trace.scope
        items, cut = self._ask(request, scope, len(jobs)) if request else ([], None)
        last_try = len(jobs) == 1 and jobs[0].attempts > 0
        if cut == "context_exceeded" and last_try:
            raise overflowed("the answer filled it.")
        proposal = batch.proposal(items)
        proposal.review.runs = [job.trace for job in jobs]
        proposal.from_model = request is not None
        if cut and items and last_try:  # A small model may never stop by itself.
            self._reporter.report("answers_cut_short", ExtractionError(f"{_CUT} Its whole items are kept."))
        elif cut:
            proposal.unfinished = _CUT if cut == "length" else f"{_CUT} It filled the model's context window."
        self._compare(proposal, scope)
        return proposal

    def _reflect(self, jobs: Sequence[Job]) -> "Proposal":
        from lg_learning.extraction.reflection import Reflection

        reflection = Reflection(
            jobs, self._db, self._writer, self._recall_service, self._lesson_service, self._reporter
        )
        scope = jobs[0].trace.scope
        asks = reflection.wanted and self._has_reflections_left()
        items, cut = self._ask(reflection.request(), scope, len(jobs)) if asks else ([], None)
        if asks:
            self._reporter.count("reflections")
            project = self._settings.project
            self._db.transact(lambda tx: tx.usage.count_reflection(project), [locks.named("usage", project)])
        proposal = reflection.proposal(items)
        proposal.from_model = asks
        proposal.reflected = proposal.review.runs = [job.trace for job in jobs]
        if cut and not proposal.review.drafts:
            proposal.unfinished = _CUT
        self._compare(proposal, scope)
        return proposal

    def _has_reflections_left(self) -> bool:
        with self._db.read() as session:
            used = session.usage.reflections_today(self._settings.project)
        if used >= self._settings.extraction.daily_reflections:
            self._reporter.count("reflections_skipped")
            return False
        return True

    def _compare(self, proposal: "Proposal", scope: Scope) -> None:
        """Have the model say how the new lessons relate to those near them."""
        from lg_learning.extraction.comparison import LessonComparison

        comparison = LessonComparison(proposal.review.drafts, self._db)
        if request := comparison.request():
            try:
                proposal.review.drafts = comparison.decided(self._ask(request, scope, 0)[0])
            except (ExtractionError, DeferredError) as error:  # The lessons are paid for, so they are kept.
                self._reporter.report("comparison_failed", error)

    def _ask(
        self, request: "LearnerPrompt", scope: Scope, traces: int
    ) -> "tuple[list[tuple[SchemaSection, Item]], Cut]":
        request.output.unasked = [*self._writer.stores, "scores", "diagnosis", "matches"]
        return self._learner.ask(request, scope, traces)

    def propose_with_fallback(self, jobs: Sequence[Job], target: Target) -> "Proposal":
        """As `propose`, but whenever a method of structured output fails, try the next one at once."""
        tried = set()
        while True:
            tried.add(method := self._learner.method)
            try:
                return self.propose(jobs, target)
            except (RequestError, UnreadableAnswerError):
                if method == "prompt" or self._learner.method in tried:
                    raise

    def apply(self, tx: Session, proposal: "Proposal") -> list[Applied]:
        return proposal.apply(tx, self._writer, self._reporter, self._masker)

    def warm_up(self) -> None:
        """Do the imports now: the first call may come during exit, when importing can fail."""
        from lg_learning.extraction import comparison, reflection  # noqa: F401

        self._learner.warm_up()

    def close(self) -> None:
        self._learner.close()
