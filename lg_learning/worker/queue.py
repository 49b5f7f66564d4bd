"""The live queue as a source of jobs: leases, batch sizes, and when a failed trace is tried again."""

import os
import socket
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, TypeVar
from uuid import uuid4

from lg_learning.config import Settings
from lg_learning.errors import DeferredError, ExtractionError
from lg_learning.extraction.call import CallTimeoutError, ContentError, UnavailableError
from lg_learning.lessons.service import LessonService, has_poor_reward
from lg_learning.redaction.masker import Masker
from lg_learning.runtime import clock
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage import locks
from lg_learning.storage.database import Database, OutageError, Session
from lg_learning.storage.locks import AdvisoryLock
from lg_learning.storage.queue import (
    REFLECTED,
    REFLECTED_UNSCORED,
    Backlog,
    Job,
    QueueHead,
    QueueRepository,
    parse_jobs,
)
from lg_learning.types import Trace
from lg_learning.worker.jobs import MAX_FAILURE_CHARS, ApplyAnswer, Backoff, Claim, JobSource, LearnRules

if TYPE_CHECKING:
    from lg_learning.extraction.batch import Proposal

_BATCH = 10
_LEASE_SECONDS = 30
# An evaluator may be a model call of the app's own.
_EVALUATED_BATCH, _EVALUATED_LEASE_SECONDS = 8, 300
_RECOUNT_SECONDS = 5.0
_BUDGET_RECHECK_SECONDS = 30.0
_MAX_RETRY_SECONDS = 4096
_FAILURES_BEFORE_PAUSE = 3
# After one of these a trace gets a call to itself. A stored failure starts with the name of its error.
_ALONE_AFTER = (ContentError.__name__, CallTimeoutError.__name__)

_open_leases: set[str] = set()
T = TypeVar("T")


class LiveQueue(JobSource):
    """One project's queue, which workers in any number of processes share."""

    fatal_errors = (OutageError,)

    def __init__(
        self,
        settings: Settings,
        db: Database,
        lesson_service: LessonService,
        reporter: ErrorReporter,
        masker: Masker,
    ) -> None:
        self.backoff = Backoff()
        self._project = settings.project
        self._config = settings.extraction
        self._has_model = settings.model is not None
        self._has_evaluators = bool(settings.evaluators)
        self._db = db
        self._lesson_service = lesson_service
        self._reporter = reporter
        self._masker = masker
        self._clock_offset = float("inf")
        self._room = 0
        self._recount_at = 0.0

    # The queue as a whole

    def admit(self, tx: Session, *, exactly: bool = False) -> bool:
        """Take a place in the queue for the model, and return whether there was one.

        Counting is slow, so the count is reused for a while. With `exactly`, a refusal rests on a fresh one.
        """
        if monotonic() >= self._recount_at or (exactly and self._room <= 0):
            self._room = self._config.max_queue - tx.queue.size(self._project)
            self._recount_at = monotonic() + _RECOUNT_SECONDS
            self._announce_model(tx)
        self._room -= 1
        return self._room >= 0

    def backlog(self) -> Backlog:
        with self._db.read() as session:
            return session.queue.backlog(self._project, with_model=self._has_model)

    def last_position(self) -> int:
        with self._db.read() as session:
            return session.queue.last_position()

    def has_work(self, up_to: int, *, model_by: float) -> bool:
        with self._db.read() as session:
            return session.queue.has_work(self._project, up_to, model_by=model_by)

    def retry_failed(self) -> int:
        return self._change(lambda queue: queue.retry_failed(self._project, with_model=self._has_model))

    def hurry(self) -> None:
        """Make waiting traces due now. A trace's last two calls keep their waits, in case of an outage."""
        self._change(lambda queue: queue.end_waits(self._project, max_attempts=self._config.max_calls - 2))

    def follow_clock(self) -> None:
        """Make the traces due that were queued before the clock was set back."""
        with self._db.read() as session:
            ahead = session.queue.is_ahead_of_clock(self._project)
        if ahead:
            self._change(lambda queue: queue.follow_clock(self._project))

    def _change(self, change: Callable[[QueueRepository], T]) -> T:
        """Change the queue alone. Claims take turns, so that two workers never get the same owner."""
        return self._db.transact(lambda tx: change(tx.queue), [locks.named("queue", self._project)])

    # The rules stage

    @contextmanager
    def claim_for_rules(self, *, alone: bool) -> Iterator[Claim]:
        offset = clock.seconds() - monotonic()
        if offset < self._clock_offset - 1:  # The clock was set back, or may have been before we started.
            self.follow_clock()
        self._clock_offset = offset
        self._release_abandoned()
        self._db.tidy_trace_cache()
        with _lease() as token:
            yield Claim(self._next_batch(token, 1 if alone else _BATCH), token)

    def retarget(self, trace: Trace) -> Trace:
        return trace

    def commit_rules(
        self, claim: Claim, learn: LearnRules, needed: Collection[AdvisoryLock], *, finish: bool = True
    ) -> None:
        def write(tx: Session) -> None:
            held = tx.queue.still_held(claim.token, claim.jobs)
            learn(tx, [job.trace for job in held])
            if finish:
                done, for_model = [job.trace.id for job in held], self._for_model(tx, held)
                tx.queue.finish_rules(self._project, claim.token, done, for_model, self._config.max_calls)
                tx.queue.schedule(self._project, claim.traces, self._config.turns)
                self._announce_model(tx)

        self._db.transact(write, needed, prepare=lambda session: self._for_model(session, claim.jobs))

    def fail_rules(self, claim: Claim, error: Exception) -> None:
        failure = self._report("learning_failed", error)
        self._change(
            lambda queue: queue.give_up(
                {job.trace.id: failure for job in queue.still_held(claim.token, claim.jobs)}
            )
        )

    def _next_batch(self, token: str, size: int) -> list[Job]:
        with self._db.read() as session:
            if not session.queue.any_due_for_rules(self._project):
                return []
        seconds = _LEASE_SECONDS
        if self._has_evaluators:
            size, seconds = min(size, _EVALUATED_BATCH), _EVALUATED_LEASE_SECONDS
        return self._parsed(
            self._change(lambda queue: queue.claim_for_rules(self._project, token, size, seconds))
        )

    def _parsed(self, rows: Sequence[tuple[object, ...]]) -> list[Job]:
        """The jobs in leased rows. Corrupt ones are given up."""
        jobs, corrupt = parse_jobs(rows)
        if corrupt:
            self._change(lambda queue: queue.give_up(corrupt))
        return jobs

    def _release_abandoned(self) -> None:
        """Free the traces of workers that are gone or overdue."""
        now = clock.seconds()
        with self._db.read() as session:
            leases = session.queue.leases()
        if stale := [token for token, until in leases.items() if until < now or _is_abandoned(token)]:
            self._change(lambda queue: queue.release(stale))
            self._reporter.count("lease_taken_over", len(stale))

    def _for_model(self, session: Session, jobs: Sequence[Job]) -> list[str]:
        """The ids of the traces that need a call that was not foreseen when they were committed."""
        paused = [job for job in jobs if not job.extracted and job.trace.status == "interrupted"]
        signalled = [job for job in jobs if job.extracted and self._lesson_service.signal_for(session, job)]
        return [job.trace.id for job in (*(paused if self._has_model else ()), *signalled)]

    # The model stage

    @contextmanager
    def claim_for_model(self, fit: Callable[[Sequence[Job]], int]) -> Iterator[Claim]:
        """The next turns of one conversation, as many as `fit` says that a call can take."""
        with _lease() as token:
            yield Claim(self._next_conversation(token, fit), token)

    def commit_answer(self, claim: Claim, proposal: "Proposal", apply: ApplyAnswer) -> None:
        # The marks go by the rewards as they were sent: one that came during the call is still news.
        marks = {
            trace.id: REFLECTED if has_poor_reward(trace) else REFLECTED_UNSCORED
            for trace in proposal.reflected
        }
        reflected = {job.trace.id: job.reflected for job in claim.jobs} | marks

        def to_reflect_on(session: Session) -> list[str]:
            jobs = [Job(each, reflected=reflected[each.id]) for each in session.traces.rescored(claim.traces)]
            return [job.trace.id for job in jobs if self._lesson_service.signal_for(session, job)]

        def prepare(session: Session) -> None:
            proposal.review.prepare(session)
            to_reflect_on(session)

        def write(tx: Session) -> bool:
            if len(tx.queue.still_held(claim.token, claim.jobs)) < len(claim.jobs):
                return False
            apply(tx)
            if proposal.unfinished is None:
                tx.queue.finish_model(claim.token, marks, to_reflect_on(tx), self._config.max_calls)
                tx.queue.schedule(self._project, claim.traces, self._config.turns)
            return True

        needed = [locks.of_owner(claim.traces[0].scope), *proposal.review.locks()]
        stored = self._db.transact(write, needed, prepare=prepare)
        if stored and proposal.unfinished:  # Its whole items are kept, and a retry asks for the rest.
            raise (ContentError if len(claim.jobs) > 1 else ExtractionError)(proposal.unfinished)

    def defer(self, claim: Claim, deferral: DeferredError) -> None:
        self._reporter.count("deferred", len(claim.jobs))
        self._change(lambda queue: queue.defer(claim.token, deferral.until))
        self.backoff.pause(min(deferral.until - clock.seconds(), _BUDGET_RECHECK_SECONDS))

    def reject(self, claim: Claim, error: ContentError) -> None:
        """Retry several traces one by one, or give up on a single one."""
        failure = self._report("extraction_failed", error)
        if len(claim.jobs) > 1:
            self._change(lambda queue: queue.retry(claim.token, failure, 0, self._config.max_calls))
        else:
            self._change(lambda queue: queue.fail(claim.token, failure))

    def postpone(self, claim: Claim, error: UnavailableError) -> None:
        failure = self._report("extraction_failed", error)
        self._change(lambda queue: queue.postpone(claim.token, failure, error.retry_after or 0))

    def fail_call(self, claim: Claim, error: Exception, in_a_row: int) -> None:
        """Retry after 1, 8, 64... seconds, until the traces' calls are used up."""
        failure = self._report("extraction_failed", error)
        wait = min(8 ** claim.jobs[0].attempts, _MAX_RETRY_SECONDS)
        self._change(lambda queue: queue.retry(claim.token, failure, wait, self._config.max_calls))
        # It may be an outage that we cannot recognise, so do not spend every trace's calls on it.
        retry_after = error.retry_after if isinstance(error, UnavailableError) else None
        if in_a_row >= _FAILURES_BEFORE_PAUSE or retry_after:
            self.backoff.failed(retry_after)

    def recovered(self, failures: int) -> None:
        if failures >= _FAILURES_BEFORE_PAUSE:
            self._change(lambda queue: queue.end_waits(self._project, max_attempts=None))

    def _next_conversation(self, token: str, fit: Callable[[Sequence[Job]], int]) -> list[Job]:
        """Lease an owner's oldest turn, which keeps other workers off the rest while those are read."""
        while head := self._lease_head(token):
            with self._db.read() as session:
                rows = session.queue.held(token)
            if jobs := self._parsed(rows):
                first = replace(jobs[0], attempts=head.attempts)
                is_alone = (head.failure or "").startswith(_ALONE_AFTER)
                return [first] if is_alone else [first, *self._lease_following(token, head, first, fit)]
        return []

    def _lease_head(self, token: str) -> QueueHead | None:
        with self._db.read() as session:
            if not session.queue.any_due_for_model(self._project):
                return None
        with self._db.append() as tx:
            if head := tx.queue.next_for_model(self._project, self._config.max_calls):
                # The call is counted before it is made, so that a trace that kills its worker is capped too.
                tx.queue.hold(token, [head.trace_id], self._call_seconds(head), calls=1)
                self._announce_model(tx)
        return head

    def _lease_following(
        self, token: str, head: QueueHead, first: Job, fit: Callable[[Sequence[Job]], int]
    ) -> list[Job]:
        with self._db.read() as session:
            jobs = session.queue.following(first, head.owner, 2 * self._config.turns, self._config.max_calls)
        if jobs := jobs[: fit([first, *jobs]) - 1]:
            with self._db.append() as tx:
                jobs = [*takewhile(tx.queue.lock_if_ready, jobs)]
                tx.queue.hold(token, [job.trace.id for job in jobs], self._call_seconds(head), calls=1)
        return jobs

    def _call_seconds(self, head: QueueHead) -> float:
        calls = 2 if head.extracted else 1  # Reflection, and its comparison.
        return calls * self._config.timeout + _LEASE_SECONDS

    def _announce_model(self, tx: Session) -> None:
        """If this machine has a model, tell those without one that the model stage is being served."""
        if self._has_model:
            tx.queue.set_has_model(self._project)

    def _report(self, counter: str, error: Exception) -> str:
        """Log an error, and return the text to store on its traces."""
        self._reporter.report(counter, error)
        return self._masker.text(f"{type(error).__name__}: {error}")[:MAX_FAILURE_CHARS]


@contextmanager
def _lease() -> Iterator[str]:
    """A new lease's token. Traces that it still holds after the block count as abandoned."""
    token = f"{_host()} {os.getpid()} {uuid4().hex}"
    _open_leases.add(token)
    try:
        yield token
    finally:
        _open_leases.discard(token)


@cache
def _host() -> str:
    """Names the set of processes whose ids we can look up. Containers can share a host name, and pid 1."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()}/{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    return socket.gethostname()


def _is_abandoned(token: str) -> bool:
    """Whether the holder is known to be gone, so that there is no need to wait for the lease to run out."""
    host, pid, _ = token.rsplit(" ", 2)
    if host != _host():
        return False
    if int(pid) == os.getpid():
        return token not in _open_leases
    if os.name != "posix":
        return False
    try:
        os.kill(int(pid), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
