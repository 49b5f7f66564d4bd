"""`machine.evaluate()`: runs the app's agent over cases, with and without what was learned."""

import asyncio
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from lg_learning.api.evaluate import Case, CaseRun, Evaluation, PairedDifference
from lg_learning.display.notebook import Listing
from lg_learning.errors import InvalidInputError
from lg_learning.integrations.manager import RunManager
from lg_learning.integrations.run_config import READ_ONLY_KEY, RunConfig
from lg_learning.integrations.task import Task
from lg_learning.lessons import statistics
from lg_learning.lessons.evaluation import checked
from lg_learning.lessons.service import LessonService
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime.reporting import logger
from lg_learning.runtime.trial import Trial, current_trial
from lg_learning.tracing.failures import describe_error
from lg_learning.types import Trace

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable, RunnableConfig

Scorer = Callable[[Any, Any], Any]
"""Takes a case and the agent's output. Returns a score from 0 to 1, a bool or `None`, perhaps awaitably."""
_ADVICE = "Run the work of the agent's threads with contextvars.copy_context().run."


@dataclass(frozen=True, slots=True)
class RunOptions:
    """How the runs of an evaluation are carried out."""

    repeats: int
    max_concurrency: int
    progress: bool

    def __post_init__(self) -> None:
        for name, value in (("repeats", self.repeats), ("max_concurrency", self.max_concurrency)):
            if not isinstance(value, int) or value < 1:
                raise InvalidInputError(f"{name} must be a whole number of 1 or more, not {value!r}.")


@dataclass(slots=True)
class _Attempt:
    """A run that is planned, and then what came of it."""

    position: int
    given: Any
    """The case as the app gave it, which is how its scorer gets it."""
    ids: RunConfig
    trial: Trial
    output: Any = None
    error: Exception | None = None
    observed: Trace | None = None


class CaseRunner:
    """Runs one evaluation. See `LearningMachine.evaluate` for the arguments."""

    def __init__(
        self,
        manager: RunManager,
        lesson_service: LessonService,
        recall_service: RecallService,
        agent: Any,
        cases: Iterable[Any],
        score: Scorer | None,
        ids: RunConfig,
        options: RunOptions,
    ) -> None:
        if score is not None and not callable(score):
            raise InvalidInputError("score must be a function of a case and the agent's output.")
        self._lesson_service = lesson_service
        self._agent = _runnable(agent)
        self._score = score
        self._is_async = _is_async(agent) or _is_async(score)
        self._max_concurrency = options.max_concurrency
        self._progress = options.progress
        self._attempts = _plan(cases, ids, options.repeats)
        # Each manager's nearest run gets every event. So a task of a second manager sees all the calls of
        # a case, however the agent is attached, and the agent's own runs are what they are in production.
        self._observer = copy(manager)
        self._recall_service = recall_service
        self._uses_before = recall_service.uses_outside_trials

    def run(self) -> Evaluation:
        if self._is_async:
            with ThreadPoolExecutor(1) as pool:  # This thread may have a loop running, as in a notebook.
                return pool.submit(copy_context().run, asyncio.run, self.arun()).result()
        if self._max_concurrency == 1:
            return self._summary(self._with_progress(map(self._run_one, self._attempts)))
        pool = ThreadPoolExecutor(self._max_concurrency)
        try:
            futures = [pool.submit(copy_context().run, self._run_one, each) for each in self._attempts]
            return self._summary(self._with_progress(future.result() for future in futures))
        finally:
            pool.shutdown(cancel_futures=True)

    async def arun(self) -> Evaluation:
        slots = asyncio.Semaphore(self._max_concurrency)
        tasks = [asyncio.create_task(self._arun_one(each, slots)) for each in self._attempts]
        try:
            return self._summary([await task for task in self._with_progress(tasks)])
        finally:
            for task in tasks:
                task.cancel()

    def _with_progress(self, runs: Iterable[Any]) -> Iterable[Any]:
        from tqdm import tqdm

        return tqdm(runs, "Evaluating", len(self._attempts), unit="run", disable=not self._progress)

    def _run_one(self, attempt: _Attempt) -> CaseRun:
        with self._observing(attempt) as (input, config):
            attempt.output = self._agent.invoke(input, config)
        return self._measured(attempt, self._score_of(attempt))

    async def _arun_one(self, attempt: _Attempt, slots: asyncio.Semaphore) -> CaseRun:
        async with slots:
            with self._observing(attempt) as (input, config):
                attempt.output = await self._agent.ainvoke(input, config)
            score = await asyncio.to_thread(self._score_of, attempt)
            return self._measured(attempt, await score if inspect.isawaitable(score) else score)

    @contextmanager
    def _observing(self, attempt: _Attempt) -> Iterator[tuple[Any, "RunnableConfig"]]:
        """Give the agent's input and config, and note what the block calls and raises."""
        # Copied, since a graph gives ids to the messages that it is passed.
        input = deepcopy(attempt.given.input if isinstance(attempt.given, Case) else attempt.given)
        if isinstance(input, str) and "messages" in getattr(self._agent, "channels", ()):
            input = {"messages": [{"role": "user", "content": input}]}
        ids = {name: value for name in ("user_id", "tenant_id") if (value := getattr(attempt.ids, name))}
        configurable = {**ids, "thread_id": attempt.trial.thread_id, READ_ONLY_KEY: True}
        token = current_trial.set(attempt.trial)
        try:
            with Task(self._observer, attempt.ids, reward=lambda *_, **__: None):
                try:
                    yield input, {"configurable": configurable}
                except Exception as error:  # noqa: BLE001 - the app's agent; a crash is a result
                    attempt.error = error
        finally:
            current_trial.reset(token)
        attempt.observed = attempt.trial.traces.pop()
        # Stopped at once, since each such run may be stored and learned from.
        if self._was_used_outside() and not any(each.trial.asked for each in self._attempts):
            raise InvalidInputError(
                f"The agent ran where evaluate cannot withhold what was learned. {_ADVICE}"
            )

    def _was_used_outside(self) -> bool:
        return self._recall_service.uses_outside_trials != self._uses_before

    def _score_of(self, attempt: _Attempt) -> Any:
        """The scorer's score, or else the app's reward, or else that of the machine's evaluators."""
        if attempt.error:
            return None
        if self._score:
            return self._score(attempt.given, attempt.output)
        if attempt.trial.reward is not None:
            return attempt.trial.reward
        scores = self._lesson_service.evaluate(attempt.trial.traces[-1:])
        return next((score for score, _ in scores.values()), None)

    def _measured(self, attempt: _Attempt, score: Any) -> CaseRun:
        trace = attempt.observed
        assert trace is not None
        counts = [count for call in trace.model_calls for count in (call.input_tokens, call.output_tokens)]
        return CaseRun(
            case=attempt.position,
            learned=attempt.trial.recalls,
            output=attempt.output,
            error=None if attempt.error is None else describe_error(attempt.error),
            score=None if score is None else checked(score),
            failed_calls=len(trace.failures),
            tokens=sum(filter(None, counts)) or None,
        )

    def _summary(self, finished: Iterable[CaseRun]) -> Evaluation:
        runs = Listing(finished)
        errors = [each.error for each in self._attempts if each.error]
        if len(errors) == len(runs):  # The set-up is broken, and "no change" would let a CI job pass.
            raise errors[0]
        if self._was_used_outside():
            logger.warning(
                "During evaluate, something outside its cases used recall. If that was part of the agent, "
                "and not live traffic or the scorer, the comparison is wrong. %s",
                _ADVICE,
            )
        if self._score or any(run.score is not None for run in runs):
            runs = Listing(replace(run, score=0.0) if run.error else run for run in runs)
        failed_calls = _paired(runs, "failed_calls")
        assert failed_calls is not None
        score = _paired(runs, "score")
        if score:
            score = replace(score, low=max(-1.0, score.low), high=min(1.0, score.high))
        return Evaluation(score=score, failed_calls=failed_calls, tokens=_paired(runs, "tokens"), runs=runs)


def _runnable(agent: Any) -> "Runnable[Any, Any]":
    from langchain_core.runnables import Runnable, RunnableLambda

    if isinstance(agent, Runnable):
        return agent
    if not callable(agent):
        raise InvalidInputError(
            f"evaluate takes a compiled graph, a runnable or a function, not {type(agent).__name__}."
        )
    return RunnableLambda(agent)  # Tasks and graphs that it calls then inherit the case's config.


def _is_async(function: Any) -> bool:
    return callable(function) and any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def _plan(cases: Iterable[Any], default: RunConfig, repeats: int) -> list[_Attempt]:
    if isinstance(cases, str | Mapping) or not isinstance(cases, Iterable):
        raise InvalidInputError(f"cases must be a list of inputs or of Case, not {type(cases).__name__}.")
    attempts = []
    for position, case in enumerate(cases):
        own = (
            RunConfig.of(user_id=case.user_id, tenant_id=case.tenant_id)
            if isinstance(case, Case)
            else default
        )
        for repeat in range(repeats):
            # The sides take turns to go first, so that a warm cache or a changed tool favours neither.
            first = (position + repeat) % 2 == 0
            attempts += [
                _Attempt(position, case, own.over(default), Trial(side)) for side in (first, not first)
            ]
    if not attempts:
        raise InvalidInputError("There are no cases to evaluate.")
    return attempts


def _paired(runs: Sequence[CaseRun], measure: str) -> PairedDifference | None:
    """The repeats of a case are not independent, so it counts once, with their mean on each side."""
    sides: dict[int, dict[bool, list[float]]] = {}
    for run in runs:
        if (value := getattr(run, measure)) is not None:
            sides.setdefault(run.case, {}).setdefault(run.learned, []).append(value)
    pairs = [(fmean(case[True]), fmean(case[False])) for case in sides.values() if len(case) == 2]
    if not pairs:
        return None
    found = statistics.mean_difference([learned - bare for learned, bare in pairs])
    with_learning, without_learning = map(fmean, zip(*pairs, strict=True))
    return PairedDifference(
        found.estimate, found.low, found.high, with_learning, without_learning, len(pairs)
    )
