"""`@track_tool`: records a function's calls in whatever run it is called in."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar, overload

from lg_learning.attach.spans import Span, current_span
from lg_learning.errors import InvalidInputError
from lg_learning.recording.events import ToolEvent

F = TypeVar("F", bound=Callable[..., Any])
# What a framework passes to a tool, and the model does not.
_NOT_ARGUMENTS = ("self", "cls")
_INJECTED_TYPES = ("ToolRuntime", "RunContext", "RunContextWrapper", "ToolContext")


@overload
def track_tool(function: F, /, *, name: str | None = None) -> F: ...
@overload
def track_tool(function: str | None = None, /, *, name: str | None = None) -> Callable[[F], F]: ...
def track_tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call of a sync or async function. Outside a task or a recorded run it does nothing."""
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
        span = current_span()
        event = None
        if span and not _is_the_running_tool(span, name, signature):
            span.emit(event := ToolEvent.start(name, _arguments(signature, args, kwargs)))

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
