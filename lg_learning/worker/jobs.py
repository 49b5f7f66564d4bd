"""Runs learning jobs, whether they come from the live queue or from a mining window.

`JobRunner` runs the rules, isolates a bad trace, applies the model's answers and decides what a failed call
means. A `JobSource` hands out the jobs, and records what became of them.
"""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from lg_learning.errors import DeferredError
from lg_learning.extraction.call import ContentError, ServerError, UnavailableError
from lg_learning.extraction.extractor import Extractor
from lg_learning.lessons.service import LessonService, Scores
from lg_learning.lessons.voting import RunProposals
from lg_learning.runtime import clock
from lg_learning.storage.database import Session
from lg_learning.storage.locks import AdvisoryLock
from lg_learning.storage.queue import Job
from lg_learning.stores.upsert import Applied
from lg_learning.types import Trace

if TYPE_CHECKING:
    from lg_learning.extraction.batch import Proposal

MAX_FAILURE_CHARS = 500
_MAX_PAUSE_SECONDS = 300.0
_MAX_SUSPECTS = 10_000
_RUNS_IN_A_TRANSACTION = 10

LearnRules = Callable[[Session, list[Trace]], object]
ApplyAnswer = Callable[[Session], list[Applied]]


@dataclass
class Claim:
    """Jobs that are worked on together."""

    jobs: list[Job]
    token: str = ""
    """The lease that holds them, if they come from the live queue."""

    @property
    def traces(self) -> list[Trace]:
        return [job.trace for job in self.jobs]


class JobSource(Protocol):
    """Hands out jobs, and commits each result together with the mark that its job is done."""

    backoff: "Backoff"
    fatal_errors: tuple[type[Exception], ...]
    """Errors that say nothing about a trace or the model. The runner lets them through."""

    def claim_for_rules(self, *, alone: bool) -> AbstractContextManager[Claim]:
        """The next batch, or the next job if `alone`. Unless committed or failed, they come again."""

    def retarget(self, trace: Trace) -> Trace:
        """The trace as the rules should see it: its project and agent say where its lessons are stored."""

    def commit_rules(
        self, claim: Claim, learn: LearnRules, needed: Collection[AdvisoryLock], *, finish: bool = True
    ) -> None:
        """Call `learn`, in a transaction, with those traces of a part of a claim that still exist.

        `needed` are the locks that it is expected to need. With `finish`, the jobs are then done.
        """

    def fail_rules(self, claim: Claim, error: Exception) -> None:
        """The rules failed on the claim's one trace."""

    def commit_answer(self, claim: Claim, proposal: "Proposal", apply: ApplyAnswer) -> None:
        """Call `apply` in a transaction, unless a trace is gone. Raising counts as a failed call."""

    def defer(self, claim: Claim, deferral: DeferredError) -> None:
        """No call was made, because the budget is used up."""

    def reject(self, claim: Claim, error: ContentError) -> None:
        """The call failed because of the traces' content, and would fail again."""

    def postpone(self, claim: Claim, error: UnavailableError) -> None:
        """The call failed in an outage, which must not count against the traces."""

    def fail_call(self, claim: Claim, error: Exception, in_a_row: int) -> None:
        """The call failed for another reason, as `in_a_row` calls have since the last success."""

    def recovered(self, failures: int) -> None:
        """A call succeeded, after this many calls of `fail_call`."""


class JobRunner:
    """Runs the jobs of one source."""

    def __init__(self, source: JobSource, lesson_service: LessonService, extractor: Extractor) -> None:
        self._source = source
        self._lesson_service = lesson_service
        self._extractor = extractor
        self._suspects = 0
        self._failures_in_a_row = 0

    def run_rules(self) -> bool:
        """Learn what needs no model from the next batch. Returns whether there was one.

        After a batch fails, its traces are taken one at a time, so that only the bad one fails.
        """
        source = self._source
        with source.claim_for_rules(alone=self._suspects > 0) as claim:
            self._suspects = max(0, self._suspects - 1)
            if not claim.jobs:
                return False
            try:
                self._learn_rules(claim)
            except source.fatal_errors:
                raise
            except Exception as error:  # noqa: BLE001 - one bad trace must not stop the rest
                if len(claim.jobs) > 1:
                    self._suspects = len(claim.jobs)
                else:
                    source.fail_rules(claim, error)
        return True

    def _learn_rules(self, claim: Claim) -> None:
        """Think about each run, and then store the result in transactions that a live run can wait for."""
        scores = self._lesson_service.evaluate(claim.traces)
        proposals: dict[str, RunProposals] = {}
        waiting: list[Job] = []
        for job in claim.jobs:
            proposals |= self._lesson_service.propose([self._source.retarget(job.trace)])
            teaches = proposals[job.trace.id].size > 0
            if waiting and (teaches or len(waiting) == _RUNS_IN_A_TRANSACTION):
                self._commit(Claim(waiting, claim.token), scores, proposals)
                waiting = []
            if teaches:
                self._commit(Claim([job], claim.token), scores, proposals)
            else:
                waiting.append(job)
        if waiting:
            self._commit(Claim(waiting, claim.token), scores, proposals)

    def _commit(self, claim: Claim, scores: Scores, proposals: dict[str, RunProposals]) -> None:
        """Store one run that teaches, or several that do not.

        A run with many votes takes several transactions. A vote counts once, so a crash can repeat them.
        """
        source, lessons = self._source, self._lesson_service
        needed = lessons.locks_for(claim.traces, scores, proposals)
        first = claim.traces[0].id
        *early, last = proposals[first].in_parts()

        def vote(tx: Session, held: list[Trace], part: RunProposals) -> None:
            lessons.vote(tx, [*map(source.retarget, held)], {first: part})

        def learn(tx: Session, held: list[Trace]) -> None:
            lessons.learn(tx, [*map(source.retarget, held)], scores, proposals | {first: last})

        for part in early:
            source.commit_rules(claim, partial(vote, part=part), needed, finish=False)
        source.commit_rules(claim, learn, needed)

    def run_model(self, claim: Claim, call: Callable[[], "Proposal"]) -> None:
        """Apply the model's answer about the claim, or handle its failure.

        `call` makes the model call, or returns the result of one that was made on another thread.
        """
        source = self._source
        try:
            proposal = call()
            if proposal.from_model:
                source.backoff.answered()
            source.commit_answer(claim, proposal, lambda tx: self._extractor.apply(tx, proposal))
        except source.fatal_errors:
            raise
        except DeferredError as deferral:
            source.defer(claim, deferral)
        except ContentError as error:
            source.reject(claim, error)
        except Exception as error:  # noqa: BLE001 - the source records it on the traces
            if isinstance(error, UnavailableError) and source.backoff.is_outage(claim.traces[0].id, error):
                source.backoff.failed(error.retry_after)
                source.postpone(claim, error)
            else:
                self._failures_in_a_row += 1
                source.fail_call(claim, error, self._failures_in_a_row)
        else:
            if self._failures_in_a_row:
                source.recovered(self._failures_in_a_row)
            self._failures_in_a_row = 0


class Backoff:
    """Pauses all calls for 1, 2, 4... seconds while they fail, and for as long as the provider asks."""

    def __init__(self) -> None:
        self.failures = 0
        """Failures since the last answer. Calls that fail side by side count as one."""
        self.answers = 0
        self._own = _Timer()
        self._asked_for = _Timer()
        self._answers_at_failure: dict[str, int] = {}

    @property
    def seconds_left(self) -> float:
        """How long the next call must wait."""
        return max(self._own.seconds_left, self._asked_for.seconds_left)

    def answered(self) -> None:
        """Note that the model works."""
        self.failures = 0
        self.answers += 1
        self._own.set(0)

    def failed(self, retry_after: float | None = None) -> None:
        """Start the next pause. `retry_after` is the wait that the provider asked for."""
        if retry_after:
            self._asked_for.set(max(retry_after, self._asked_for.seconds_left))
        if not self._own.seconds_left:
            self._own.set(min(2 ** min(self.failures, 10), _MAX_PAUSE_SECONDS))
            self.failures += 1

    def pause(self, seconds: float) -> None:
        """Replace our own pause. One that the provider asked for still holds."""
        self._own.set(seconds)

    def is_outage(self, trace_id: str, error: UnavailableError) -> bool:
        """Whether a failed call says nothing about its trace, and so must not count against it.

        A server error or a timeout is the trace's own if it had one before, and other calls have worked
        in between. Otherwise one such trace would be sent for ever, and hold up its user's later turns.
        """
        if not isinstance(error, ServerError):
            return True
        if len(self._answers_at_failure) > _MAX_SUSPECTS:
            self._answers_at_failure.clear()
        before = self._answers_at_failure.get(trace_id, self.answers)
        self._answers_at_failure[trace_id] = self.answers
        return before == self.answers


class _Timer:
    """A countdown that does not grow when the clock is set back."""

    def __init__(self) -> None:
        self._seconds = self._end = 0.0

    def set(self, seconds: float) -> None:
        self._seconds, self._end = seconds, clock.seconds() + seconds

    @property
    def seconds_left(self) -> float:
        now = clock.seconds()
        if self._end > now + self._seconds:
            self._end = now + self._seconds
        return max(0.0, self._end - now)
