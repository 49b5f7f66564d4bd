"""`machine.task` and `@track_tool`: runs that plain Python reports by hand."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from math import ceil
from numbers import Real
from typing import Any, Self, TypeVar, overload

from lg_learning.errors import InvalidInputError, LearningError
from lg_learning.integrations.langgraph_internals import ambient_config, langchain_is_loaded
from lg_learning.integrations.manager import RunManager, acommit_runs, commit_runs
from lg_learning.integrations.run import Run
from lg_learning.integrations.run_config import CONFIG_IDS, RunConfig
from lg_learning.integrations.spans import Span, registry
from lg_learning.lessons import evaluation
from lg_learning.redaction.masker import ERROR_CHARS
from lg_learning.retrieval.context import count_tokens
from lg_learning.tracing.builder import tool_names
from lg_learning.tracing.tool_calls import AgentEvent, ToolEvent
from lg_learning.tracing.transcript import TaskTranscript
from lg_learning.types import Context, RecalledItem, Record

F = TypeVar("F", bound=Callable[..., Any])
# What a framework passes to a tool, and the model does not.
_NOT_ARGUMENTS = ("self", "cls")
_INJECTED_TYPES = ("ToolRuntime", "RunContext", "RunContextWrapper", "ToolContext")


class Task:
    """One run of an agent in plain Python or another framework. `machine.task` makes it.

    Use it with `with` or `async with`, or call `start` and `end`. Calls of `track_tool` functions, of an
    instrumented OpenAI client and of LangChain inside it are recorded.

    Example:
        ```python
        with machine.task(user_id="ann") as task:
            task.input(question)
            task.output(my_agent(question, task.context().text))
        ```
    """

    def __init__(self, manager: RunManager, given: RunConfig, reward: Callable[..., None]) -> None:
        self._manager = manager
        self._reward_trace = reward
        self._span = Span("task", "task", None, None)
        self._run = Run(manager, self._span, given)
        self._started = False
        self._outer_task: Span | None = None

    @property
    def id(self) -> str:
        """The id of its trace, as `machine.reward(score, trace_id=task.id)` takes it."""
        return self._run.id

    def start(self) -> Self:
        """Start the task, for code that cannot use a `with` block.

        Returns:
            The task itself.

        Raises:
            LearningError: If it has already started.

        Example:
            ```python
            task = machine.task(user_id="ann").start()
            task.end()
            ```
        """
        self._span.open_ended = True
        return self.__enter__()

    def end(self, error: BaseException | str | None = None) -> None:
        """End the task and store its trace. A second call does nothing.

        Args:
            error: What went wrong. With one, the run counts as failed.

        Example:
            ```python
            task.end(error="The payment service is down.")
            ```
        """
        commit_runs(self._close(error))

    def input(self, text: Any) -> None:
        """Record what the user said. Recall searches for it.

        Args:
            text: The user's message.

        Raises:
            LearningError: If the task has ended.

        Example:
            ```python
            task.input("Where is my order?")
            ```
        """
        self._open_transcript().state("user", text)

    def output(self, text: Any) -> None:
        """Record what the agent answered.

        Args:
            text: The answer.

        Raises:
            LearningError: If the task has ended.

        Example:
            ```python
            task.output("It arrives on Monday.")
            ```
        """
        self._open_transcript().state("assistant", text)

    def tool(self, name: str, input: Any = None, output: Any = None, error: Any = None) -> None:
        """Record a tool call.

        Args:
            name: The tool's name.
            input: Its arguments.
            output: What it returned. Without `error`, this is checked for failure as any tool's result is.
            error: An exception or a message, or `True` if `output` says what went wrong.

        Raises:
            LearningError: If the task has ended.

        Example:
            ```python
            task.tool("find_order", {"id": "a-1"}, error="Order ids are upper case.")
            ```
        """
        self._open_transcript()
        self._span.emit(ToolEvent.reported(str(name), input, output, error))

    def reward(self, score: float, reason: str | None = None) -> None:
        """Score the task, before or after its end. A second score replaces the first.

        Args:
            score: From 0, the worst, to 1, the best.
            reason: Why it got that score.

        Raises:
            InvalidInputError: If the score is not a number from 0 to 1.

        Example:
            ```python
            task.reward(0.0, "It quoted the wrong price.")
            ```
        """
        score = evaluation.checked(score)
        if self._run.trial:
            self._run.trial.reward = score
        elif not self._span.closed:
            self._run.reward = (score, reason and self._manager.masker.clip(str(reason), ERROR_CHARS))
        elif not self._run.read_only:
            self._reward_trace(score, trace_id=self.id, reason=reason)

    def context(self, tools: Iterable[Any] | None = None) -> Context:
        """Recall what is known for the last `input`. It counts as shown to this task.

        Args:
            tools: The tools on offer, or their names, so that only their lessons are recalled.

        Returns:
            The recalled context. Put its `text` in the prompt.

        Example:
            ```python
            prompt = f"{instructions} {task.context().text}"
            ```
        """
        context = self._run.recall(tool_names(tools))
        self._run.mark_context_shown(context)
        return context

    def get_learnings(self, min_confidence: float = 0.0) -> dict[str, Any]:
        """Get the lessons for this task as plain data. They count as shown to it.

        Args:
            min_confidence: The lowest confidence to include, from 0 to 1.

        Returns:
            A dict with `active`, the lessons from best to worst, and `updated_at`, when one last changed.

        Raises:
            InvalidInputError: If `min_confidence` is not a number from 0 to 1.

        Example:
            ```python
            rules = [lesson["learning"] for lesson in task.get_learnings()["active"]]
            ```
        """
        if not isinstance(min_confidence, Real) or not 0 <= min_confidence <= 1:
            raise InvalidInputError(f"min_confidence must be a number from 0 to 1, not {min_confidence!r}.")
        scope = self._run.scope
        shown: list[Record] = []
        with self._manager.reporter.guard("recall_failed"):
            shown, withheld = self._manager.lessons(scope, min_confidence)
            items = lesson_items(shown)
            self._run.mark_shown(items, [lesson.id for lesson in shown], [lesson.id for lesson in withheld])
        return as_learnings(shown, scope.agent)

    async def aend(self, error: BaseException | str | None = None) -> None:
        """End the task and store its trace. A second call does nothing.

        This is `end`, without blocking the event loop.

        Args:
            error: What went wrong. With one, the run counts as failed.

        Example:
            ```python
            await task.aend()
            ```
        """
        await acommit_runs(self._close(error))

    async def areward(self, score: float, reason: str | None = None) -> None:
        """Score the task, before or after its end. A second score replaces the first.

        This is `reward`, without blocking the event loop.

        Args:
            score: From 0, the worst, to 1, the best.
            reason: Why it got that score.

        Raises:
            InvalidInputError: If the score is not a number from 0 to 1.

        Example:
            ```python
            await task.areward(1.0, "Solved")
            ```
        """
        await self._manager.threads.run(self.reward, score, reason)

    async def acontext(self, tools: Iterable[Any] | None = None) -> Context:
        """Recall what is known for the last `input`. It counts as shown to this task.

        This is `context`, without blocking the event loop.

        Args:
            tools: The tools on offer, or their names, so that only their lessons are recalled.

        Returns:
            The recalled context. Put its `text` in the prompt.

        Example:
            ```python
            recalled = (await task.acontext()).text
            ```
        """
        return await self._manager.threads.run(self.context, tools)

    async def aget_learnings(self, min_confidence: float = 0.0) -> dict[str, Any]:
        """Get the lessons for this task as plain data. They count as shown to it.

        This is `get_learnings`, without blocking the event loop.

        Args:
            min_confidence: The lowest confidence to include, from 0 to 1.

        Returns:
            A dict with `active`, the lessons from best to worst, and `updated_at`, when one last changed.

        Raises:
            InvalidInputError: If `min_confidence` is not a number from 0 to 1.

        Example:
            ```python
            lessons = (await task.aget_learnings())["active"]
            ```
        """
        return await self._manager.threads.run(self.get_learnings, min_confidence)

    def __enter__(self) -> Self:
        if self._started:
            raise LearningError("The task has already started. Make a new one for each run.")
        if langchain_is_loaded():
            from lg_learning.integrations.callbacks import observe_every_run

            observe_every_run()
        parent = registry.current_span()
        self._started = True
        self._span.start_in(parent)
        self._run.join(self._span, self._manager.read_config(ambient_config()))
        if outer := self._manager.nearest_run(parent):
            self._inherit(outer)
        self._outer_task = registry.current_task.get()
        registry.current_task.set(self._span)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.end(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        await self.aend(error)

    def _inherit(self, outer: Run) -> None:
        """Take the ids that the task was not given from the run around it, unless that is another user's."""
        own, around = self._run.config, outer.config
        self._run.join(self._span, RunConfig(read_only=around.read_only, timezone=around.timezone))
        # A task that was started by hand may be left over from this thread's last request.
        surely_inside = not outer.span.open_ended or own.shares_thread(around)
        if own.has_same_owner(around) or (surely_inside and not own.names_other_owner(around)):
            self._run.join(self._span, RunConfig.copied_from(around, CONFIG_IDS))
            if own.agent:
                outer.add_event((AgentEvent(own.agent), None))

    def _open_transcript(self) -> TaskTranscript:
        if self._span.closed:
            raise LearningError("The task has ended, and its trace is stored. Only a reward can be added.")
        assert isinstance(self._span.transcript, TaskTranscript)
        return self._span.transcript

    def _close(self, error: BaseException | str | None) -> tuple[Run, ...]:
        if self._span.closed:
            return ()
        if registry.current_task.get() is self._span:  # It may end in another context than it began in.
            registry.current_task.set(self._outer_task)
        return self._span.close(error=Exception(error) if isinstance(error, str) else error)


def lesson_items(lessons: list[Record]) -> list[RecalledItem]:
    """Lessons as a trace lists what it was told."""
    return [RecalledItem(each.id, each.store, ceil(count_tokens(each.text))) for each in lessons]


def as_learnings(lessons: list[Record], agent: str) -> dict[str, Any]:
    """Lessons in the form that `Task.get_learnings` returns."""
    newest = max((lesson.updated_at for lesson in lessons), default=None)
    return {
        "active": [_as_learning(lesson, agent) for lesson in lessons],
        "updated_at": newest and newest.isoformat(),
    }


def _as_learning(lesson: Record, agent: str) -> dict[str, Any]:
    return {
        "learning_id": lesson.id,
        "learning_key": f"lesson-{lesson.lineage}",
        "learning": lesson.text,
        "expected_outcome": lesson.data.get("expected_outcome") or "",
        "basis": lesson.data.get("basis") or "",
        "confidence": lesson.confidence,
        "status": lesson.status,
        "agent_id": lesson.agent or agent,
        "created_at": lesson.created_at.isoformat(),
        "updated_at": lesson.updated_at.isoformat(),
    }


@overload
def track_tool(function: F, /, *, name: str | None = None) -> F: ...
@overload
def track_tool(function: str | None = None, /, *, name: str | None = None) -> Callable[[F], F]: ...
def track_tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call of a function as a tool call. Outside a task or a recorded run it does nothing.

    Args:
        function: A sync or async function. A string here is taken as `name`.
        name: The tool's name. By default, the function's.

    Returns:
        A function that behaves as the original does, or a decorator if no function was given.

    Raises:
        InvalidInputError: If it is given a class, or something that cannot be called.

    Example:
        ```python
        @track_tool
        def find_order(order_id: str) -> dict:
            return orders[order_id]
        ```
    """
    if function is None or isinstance(function, str):
        return partial(track_tool, name=function or name)
    if hasattr(function, "tool_call_schema") or getattr(function, "_tracked", None) is function:
        return function  # A LangChain tool reports its own calls.
    if not callable(function) or isinstance(function, type):
        raise InvalidInputError("track_tool takes a function. Put it below any decorator that makes a tool.")
    tracked = _tracked(function, name or getattr(function, "__name__", type(function).__name__))
    tracked._tracked = tracked
    return tracked


def _tracked(function: Callable[..., Any], name: str) -> Any:
    signature = inspect.signature(function)

    @contextmanager
    def recording(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Callable[[Any], Any]]:
        span = registry.current_span()
        event = None
        if span and not _is_the_running_tool(span, name, signature):
            span.emit(
                event := ToolEvent.start(name, _arguments(signature, args, kwargs), functions=[function])
            )

        def returned(output: Any) -> Any:
            if event:
                event.end(output)
            return output

        try:
            yield returned
        except BaseException as error:
            if event:
                event.end(error=error)
            raise

    @wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Any:
        with recording(args, kwargs) as returned:
            return returned(function(*args, **kwargs))

    @wraps(function)
    async def awaitable(*args: Any, **kwargs: Any) -> Any:
        with recording(args, kwargs) as returned:
            return returned(await function(*args, **kwargs))

    is_async = any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
    return awaitable if is_async else plain


def _is_the_running_tool(span: Span, name: str, signature: inspect.Signature) -> bool:
    """Whether LangChain's tool is this very function, perhaps under another name, and so has the call."""
    if span.kind != "tool" or span.tracked:
        return False
    given = span.transcript.input
    span.tracked = (
        span.name == name or not isinstance(given, dict) or given.keys() <= signature.parameters.keys()
    )
    return span.tracked


def _arguments(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = signature.bind_partial(*args, **kwargs).arguments
    except TypeError:  # The call is about to fail, and that is worth recording.
        bound = {**dict(zip(signature.parameters, args, strict=False)), **kwargs}
    arguments = {}
    for key, value in bound.items():
        parameter = signature.parameters.get(key)
        if parameter and parameter.kind is parameter.VAR_KEYWORD and isinstance(value, dict):
            arguments.update(value)
        elif key not in _NOT_ARGUMENTS and type(value).__name__ not in _INJECTED_TYPES:
            arguments[key] = value
    return arguments
