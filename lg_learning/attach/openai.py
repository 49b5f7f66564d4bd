"""`instrument_openai`: records the plain OpenAI client's calls in whatever run they are made in."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, Self, TypeVar

from lg_learning.attach.spans import Span, current_span
from lg_learning.errors import InvalidInputError
from lg_learning.recording.events import ModelEvent
from lg_learning.runtime.faults import logger

C = TypeVar("C")


def instrument_openai(client: C) -> C:
    """Instrument an `OpenAI` or `AsyncOpenAI` client in place, and return it. Requests are not changed."""
    patched: Any = client
    if isinstance(client, type) or not (hasattr(client, "chat") and hasattr(client, "responses")):
        raise InvalidInputError(f"instrument_openai takes an OpenAI client, not {type(client).__name__}.")
    if "copy" in vars(patched):
        return client
    awaited = inspect.iscoroutinefunction(patched.close)
    for resource in (patched.chat.completions, patched.responses):
        for name in ("create", "parse"):
            setattr(resource, name, _recorded(getattr(resource, name), awaited=awaited))
    copy = patched.copy
    patched.copy = patched.with_options = wraps(copy)(lambda **options: instrument_openai(copy(**options)))
    return client


def _recorded(method: Callable[..., Any], *, awaited: bool) -> Callable[..., Any]:
    @wraps(method)
    def plain(**options: Any) -> Any:
        if (call := _Call.start(options)) is None:
            return method(**options)
        with call.failing():
            return call.answered(method(**options))

    @wraps(method)
    async def awaitable(**options: Any) -> Any:
        if (call := _Call.start(options)) is None:
            return await method(**options)
        with call.failing():
            return call.answered(await method(**options))

    return awaitable if awaited else plain


class _Call:
    def __init__(self, around: Span, options: dict[str, Any]) -> None:
        given = options.get("messages") or options.get("input")
        messages = list(given) if isinstance(given, list | tuple) else []
        if isinstance(given, str):
            messages = [("user", given)]
        if isinstance(instructions := options.get("instructions"), str):
            messages.insert(0, ("system", instructions))
        self._streams = bool(options.get("stream"))
        self._event = ModelEvent.start(str(options.get("model") or "openai"), messages, options.get("tools"))
        self._span = Span("model", self._event.call.name, around, messages)
        self._calls: dict[Any, dict[str, str]] = {}
        self._span.emit(self._event)

    @classmethod
    def start(cls, options: dict[str, Any]) -> Self | None:
        span = current_span()
        # If a LangChain model is running, it is making this call, and it reports it.
        return None if span is None or span.open_models else cls(span, options)

    @contextmanager
    def failing(self) -> Iterator[None]:
        try:
            yield
        except (StopIteration, StopAsyncIteration):
            raise
        except BaseException as error:
            self._event.end(error)
            raise

    def answered(self, response: Any) -> Any:
        if self._streams and (hasattr(response, "__next__") or hasattr(response, "__anext__")):
            return _Stream(response, self)
        return self.read(response)

    def read(self, piece: Any) -> Any:
        """Take in a whole response or a chunk of one, of either API."""
        self._event.end()
        try:
            self._read(getattr(piece, "response", None) or piece)
        except Exception:  # noqa: BLE001 - a compatible server's odd answer must still reach the app
            logger.warning("An OpenAI response could not be recorded.", exc_info=True)
        return piece

    def _read(self, piece: Any) -> None:
        if usage := getattr(piece, "usage", None):
            counts, call = vars(usage), self._event.call
            call.input_tokens = counts.get("prompt_tokens", counts.get("input_tokens"))
            call.output_tokens = counts.get("completion_tokens", counts.get("output_tokens"))
        if output := getattr(piece, "output", None):
            self._event.replies = output
            self._span.transcript.output = piece.output_text
        for choice in getattr(piece, "choices", None) or ():
            if not choice.index:
                self._add(getattr(choice, "delta", None) or choice.message)

    def _add(self, part: Any) -> None:
        transcript = self._span.transcript
        transcript.output = (transcript.output or "") + (part.content or "")
        for position, piece in enumerate(part.tool_calls or ()):
            call = self._calls.setdefault(
                getattr(piece, "index", position), {"id": "", "name": "", "arguments": ""}
            )
            call["id"] = piece.id or call["id"]
            if function := getattr(piece, "function", None):
                call["name"] = function.name or call["name"]
                call["arguments"] += function.arguments or ""
        self._event.replies = [{"role": "assistant", "tool_calls": list(self._calls.values())}]


class _Stream:
    """The client's own stream, sync or async, read as it passes."""

    def __init__(self, stream: Any, call: _Call) -> None:
        self._stream, self._call = stream, call

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # So that `isinstance(stream, openai.Stream)` holds.
        return type(self._stream)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        with self._call.failing():
            return self._call.read(next(self._stream))

    def __aiter__(self) -> AsyncIterator[Any]:
        return self

    async def __anext__(self) -> Any:
        with self._call.failing():
            return self._call.read(await anext(self._stream))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._stream.__exit__(*details)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self._stream.__aexit__(*details)
