"""A window of stored traces as a source of jobs, and the summary of mining it."""

from collections import deque
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass, field, replace
from functools import partial
from itertools import islice
from time import sleep
from typing import TYPE_CHECKING

from lg_learning.display.notebook import Listing
from lg_learning.errors import ConfigurationError, DeferredError, StorageError
from lg_learning.extraction.call import ContentError, ServerError, SetupError, UnavailableError
from lg_learning.extraction.extractor import Extractor
from lg_learning.lessons.service import LessonService
from lg_learning.redaction.masker import Masker
from lg_learning.runtime import clock
from lg_learning.runtime.concurrency import ThreadPool
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage.database import Database, Session
from lg_learning.storage.locks import EVERYTHING, AdvisoryLock
from lg_learning.storage.mining import MiningWindow, Stage
from lg_learning.storage.queue import Job
from lg_learning.stores import upsert
from lg_learning.types import Record, Trace
from lg_learning.worker.jobs import (
    MAX_FAILURE_CHARS,
    ApplyAnswer,
    Backoff,
    Claim,
    JobRunner,
    JobSource,
    LearnRules,
)

if TYPE_CHECKING:
    from lg_learning.extraction.batch import Proposal

Progress = Callable[[int, int], None]
"""Called with the number of traces done and the total."""

_RULES_BATCH = 50
_MAX_FAILURES_IN_A_ROW = 8
# A model that has not answered yet is more likely to be wrongly set up than to come back.
_TRIES_BEFORE_AN_ANSWER = 3
# A Ctrl-C that comes just as a wait begins, or to another thread, is noticed only when the wait ends.
_WAKE_SECONDS = 0.2
_NEW_OUTCOMES = ("added", "updated", "pending")


@dataclass
class MiningSummary:
    """What one call of `machine.learn` did.

    Attributes:
        scope: "agent", "user" or "project".
        scope_id: The agent, user or project that the results are stored under, if one was named.
        dry_run: Whether nothing was written.
        used_model: False if there was no model, so that only tool lessons were mined.
        traces: How many traces were mined this time.
        already_mined: How many in the window were skipped, because an earlier run mined them.
        remaining: How many in the window were not reached. Run it again for them.
        new: How many records were added or changed.
        known: How many of the model's items were stored already.
        tool_lessons: How many of the new records needed no model.
        awaiting_review: How many lessons from the window are not shared yet.
        approved: How many lessons `approve=True` shared.
        calls: How many model calls were made.
        input_tokens: The tokens sent in those calls.
        output_tokens: The tokens received.
        failed: Why each trace failed, by its id. They are tried again next time.
        corrupt: The ids of traces that could not be read.
        stopped: Why the run ended early, if it did.
        facts: The new records. After a dry run they are not stored.

    Example:
        ```python
        summary = machine.learn()
        for record in summary.facts:
            print(record.text)
        ```
    """

    scope: str
    scope_id: str | None
    dry_run: bool = False
    used_model: bool = False
    traces: int = 0
    already_mined: int = 0
    remaining: int = 0
    new: int = 0
    known: int = 0
    tool_lessons: int = 0
    awaiting_review: int = 0
    approved: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    corrupt: list[str] = field(default_factory=list)
    stopped: str | None = None
    facts: Listing[Record] = field(default_factory=Listing)


class _RollBackError(Exception):
    """Ends a dry run's transaction."""


class MiningRun(JobSource):
    """Mines one window, and fills in `summary` as it goes.

    A dry run collects its writes, and `finish` makes them in one transaction that is rolled back.
    """

    fatal_errors = (StorageError, ConfigurationError)

    def __init__(
        self,
        window: MiningWindow,
        summary: MiningSummary,
        progress: Progress | None,
        db: Database,
        lesson_service: LessonService,
        extractor: Extractor,
        reporter: ErrorReporter,
        masker: Masker,
    ) -> None:
        self.backoff = Backoff()
        self._window = window
        self._summary = summary
        self._db = db
        self._extractor = extractor
        self._reporter = reporter
        self._masker = masker
        self._target = window.target
        self._progress = progress or (lambda _done, _total: None)
        self._runner = JobRunner(self, lesson_service, extractor)
        self._jobs: deque[Job] = deque()
        self._due = 0
        self._dry_writes: list[Callable[[Session], None]] = []
        self._answers_at_outage: int | None = None
        self._outage_seconds = self._paused_until = 0.0

    def mine(self, limit: int, concurrency: int, *, reprocess: bool) -> None:
        """Mine up to `limit` traces: first by the rules, then with the model if the run uses one."""
        summary = self._summary
        stage: Stage = "model" if summary.used_model else "rules"
        with self._db.read() as session:
            chosen = session.mining.choose(self._window, stage, limit, reprocess=reprocess)
        summary.already_mined, summary.corrupt, self._due = chosen.already_mined, chosen.corrupt, chosen.due
        self._run_rules([job for job in reversed(chosen.jobs) if job.trace.id not in chosen.rules_done])
        if summary.used_model and self._target.scope == "user":
            # One person's facts correct each other, so each call must see what the earlier ones found.
            self._run_model(chosen.jobs[::-1], concurrency=1)
        elif summary.used_model:
            self._run_model(chosen.jobs, concurrency)
        self.finish()

    def finish(self) -> None:
        """Bring the summary up to date with the stores."""
        summary, db = self._summary, self._db
        with suppress(_RollBackError), db.write() if self._dry_writes else db.read() as session:
            for write in self._dry_writes:
                write(session)
            self._count_results(session)
            raise _RollBackError
        summary.remaining = self._due - summary.traces - len(summary.failed) - len(summary.corrupt)

    # The rules stage

    def _run_rules(self, jobs: list[Job]) -> None:
        self._jobs = deque(jobs)
        while self._runner.run_rules():
            if not self._summary.used_model:
                done = len(jobs) - len(self._jobs)
                self._summary.traces = done - len(self._summary.failed)
                self._progress(done, len(jobs))

    @contextmanager
    def claim_for_rules(self, *, alone: bool) -> Iterator[Claim]:
        yield Claim(list(islice(self._jobs, 1 if alone else _RULES_BATCH)))

    def commit_rules(
        self, claim: Claim, learn: LearnRules, needed: Collection[AdvisoryLock], *, finish: bool = True
    ) -> None:
        def write(tx: Session) -> None:
            last_id = tx.records.last_id()
            held = tx.traces.rescored(claim.traces)
            learn(tx, held)
            if finish:
                tx.mining.mark(self._target, "rules", held)
            # Lessons only: on Postgres, live runs go on adding their turns meanwhile.
            self._summary.facts += tx.mining.lessons_after(last_id)

        self._write(write)
        for _ in claim.jobs if finish else ():
            self._jobs.popleft()

    def fail_rules(self, claim: Claim, error: Exception) -> None:
        self._fail(claim, "rules", error)
        self._jobs.popleft()

    def retarget(self, trace: Trace) -> Trace:
        target = self._target
        if target.scope != "agent":
            return trace
        trace = replace(trace, project=target.project or trace.project)
        if target.agent in (None, self._window.agent):
            return trace
        calls = [replace(call, agent=None) for call in trace.tool_calls]
        return replace(trace, agent=target.agent or trace.agent, tool_calls=calls)

    # The model stage

    def _run_model(self, jobs: list[Job], concurrency: int) -> None:
        """Make the calls on other threads, one trace to a call, and apply their answers on this one."""
        summary, backoff = self._summary, self.backoff
        waiting = self._jobs = deque(jobs)
        running: dict[Future[Proposal], Claim] = {}
        threads = ThreadPool("mining", concurrency)
        try:
            while running or (waiting and not summary.stopped):
                if not running and (pause := backoff.seconds_left):
                    sleep(min(pause, _WAKE_SECONDS))
                    continue
                room = 1 if backoff.failures else concurrency  # One call shows whether an outage is over.
                while waiting and len(running) < room and not (summary.stopped or backoff.seconds_left):
                    claim = Claim([waiting.popleft()])
                    call = partial(self._extractor.propose_with_fallback, claim.jobs, self._target)
                    running[threads.submit(call)] = claim
                for future in wait(running, _WAKE_SECONDS, FIRST_COMPLETED).done:
                    self._runner.run_model(running[future], future.result)
                    del running[future]
                    self._progress(len(jobs) - len(waiting) - len(running), len(jobs))
        except KeyboardInterrupt:
            for future, claim in running.items():
                if future.done():
                    self._runner.run_model(claim, future.result)
            raise
        finally:
            threads.close()
            summary.calls, summary.input_tokens, summary.output_tokens = astuple(self._extractor.spent)

    def commit_answer(self, claim: Claim, proposal: "Proposal", apply: ApplyAnswer) -> None:
        summary, [trace] = self._summary, claim.traces

        def write(tx: Session) -> None:
            if not tx.traces.exists(trace.id):  # Its user was erased during the call.
                return
            results = apply(tx)
            tx.mining.mark(self._target, "model", [trace], proposal.unfinished)
            for applied in results:
                if applied.outcome in _NEW_OUTCOMES:
                    summary.facts.append(applied.record)
                else:
                    summary.known += 1

        self._write(write)
        if proposal.unfinished:
            summary.failed[trace.id] = proposal.unfinished
        elif trace.id not in summary.failed:
            summary.traces += 1

    def defer(self, claim: Claim, deferral: DeferredError) -> None:
        self._summary.stopped = str(deferral)

    def reject(self, claim: Claim, error: ContentError) -> None:
        self._fail(claim, "model", error)

    def postpone(self, claim: Claim, error: UnavailableError) -> None:
        """Put the trace back in line. Stop if the outage's pauses would pass the learner's timeout."""
        backoff, now = self.backoff, clock.seconds()
        self._reporter.report("extraction_failed", error)
        ongoing, self._answers_at_outage = self._answers_at_outage == backoff.answers, backoff.answers
        if ongoing and isinstance(error, ServerError):
            self._jobs.extend(claim.jobs)  # Another trace goes first, in case this one is the cause.
        else:
            self._jobs.extendleft(claim.jobs)
        if not ongoing:
            self._outage_seconds = self._paused_until = 0.0
        # Calls that fail side by side share one pause, which counts once.
        self._outage_seconds += backoff.seconds_left - max(0.0, self._paused_until - now)
        self._paused_until = now + backoff.seconds_left
        if (
            isinstance(error, SetupError)
            or (not backoff.answers and backoff.failures >= _TRIES_BEFORE_AN_ANSWER)
            or self._outage_seconds > self._extractor.timeout
        ):
            self._summary.stopped = str(error)
            if error.retry_after:
                self._summary.stopped += f" The provider asks for a wait of {error.retry_after:,.0f} s."

    def fail_call(self, claim: Claim, error: Exception, in_a_row: int) -> None:
        self._fail(claim, "model", error)
        if in_a_row >= _MAX_FAILURES_IN_A_ROW:
            self._summary.stopped = f"{_MAX_FAILURES_IN_A_ROW} calls in a row failed."

    def recovered(self, failures: int) -> None:
        """Nothing to do: the next run retries the failed traces."""

    # Results

    def _write(self, write: Callable[[Session], None]) -> None:
        if self._summary.dry_run:
            self._dry_writes.append(write)
        else:
            self._db.transact(write, [EVERYTHING])  # Mining crosses owners, and may cross projects.

    def _fail(self, claim: Claim, stage: Stage, error: Exception) -> None:
        [trace] = claim.traces
        reason = self._masker.text(str(error) or repr(error))[:MAX_FAILURE_CHARS]
        self._summary.failed[trace.id] = reason

        def write(tx: Session) -> None:
            if tx.traces.exists(trace.id):
                tx.mining.mark(self._target, stage, [trace], reason)

        self._write(write)

    def _count_results(self, session: Session) -> None:
        summary = self._summary
        stored = (session.records.get(record.id) for record in summary.facts)
        latest = {each.id: each for each in (upsert.latest(session, record) for record in stored if record)}
        summary.facts = Listing(each for each in latest.values() if each.status in ("active", "pending"))
        summary.new = len(summary.facts)
        summary.tool_lessons = sum(record.origin == "tool_failure" for record in summary.facts)
        if self._target.scope == "agent":
            summary.awaiting_review = len(session.mining.awaiting_review(self._window))
