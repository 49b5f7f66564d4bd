"""What the public calls share: argument checks and async twins."""

from collections.abc import Callable, Coroutine, Iterable, Sequence
from enum import Enum
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypedDict, TypeVar

from lg_learning.errors import InvalidInputError, LimitError
from lg_learning.runtime.concurrency import ThreadPool
from lg_learning.types import Id, Record, normal_id

MAX_QUERY_CHARS = 1_000_000
MAX_LESSONS = 500
"""How many lessons a report lists by default."""
RecordId = int | str | Record
P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound="_HasThreads")


class Omitted(Enum):
    """Tells an argument that was left out from one that is `None`."""

    OMITTED = "omitted"

    def __repr__(self) -> str:
        return "OMITTED"


OMITTED = Omitted.OMITTED
User = Id | Omitted | None
"""Left out, a call is an operator's and reaches every user. Given, even as `None`, it reaches no other."""
Tenant = Id | Omitted | None
"""Given, even as `None`, a call keeps to that tenant. Left out, a call that names a user keeps to the users
with no tenant, and an operator's call reaches every tenant."""


def given(value: Id | Omitted | None) -> Id | None:
    return None if value is OMITTED else value


class Page(TypedDict):
    """A checked `limit` and `offset`."""

    limit: int | None
    offset: int


def record_id(value: RecordId) -> int:
    if isinstance(value, Record):
        return value.id
    if isinstance(value, bool) or not (isinstance(value, int) or str(value).isdecimal()):
        raise InvalidInputError(
            f"{value!r} is not a record's id, which is a number. Pass user_id by keyword."
        )
    return int(value)


def message_ids(sources: Sequence[Id] | str | None) -> list[str]:
    ids = [sources] if isinstance(sources, str) or not isinstance(sources, Iterable) else sources
    return [text for each in ids if (text := normal_id(each, "A source"))]


def choice(name: str, value: str | Sequence[str] | None, allowed: Sequence[str]) -> Sequence[str]:
    """One or several of the allowed values. `None` and "all" stand for them all."""
    if value is None or value == "all":
        return allowed
    chosen = value if isinstance(value, list | tuple | set) else [value]
    if not all(each in allowed for each in chosen):
        raise InvalidInputError(f'{name} must be "all" or one of {", ".join(allowed)}, not {value!r}.')
    return [*map(str, chosen)]


def count(value: int | None, name: str = "limit") -> int | None:
    if value is not None and (not isinstance(value, int) or not 0 <= value < 2**31):
        raise InvalidInputError(f"{name} must be a whole number of 0 or more, not {value!r}.")
    return value


def page(limit: int | None, offset: int) -> Page:
    return {"limit": count(limit), "offset": count(offset, "offset") or 0}


def query(value: str) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"A query must be text, not {type(value).__name__}.")
    if len(value) > MAX_QUERY_CHARS:
        raise LimitError(f"The query has {len(value):,} characters; the limit is {MAX_QUERY_CHARS:,}.")
    return value


class _HasThreads(Protocol):
    """An object whose async twins run on its pool."""

    _threads: ThreadPool


def async_twin(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """Make the awaitable form of a method, with its signature and docstring. It runs on `self._threads`."""

    @wraps(method)
    async def twin(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        # Looked up by name, so that a subclass's override is the one that runs.
        result: T = await self._threads.run(getattr(self, method.__name__), *args, **kwargs)
        return result

    twin.__name__ = f"a{method.__name__}"
    twin.__qualname__ = f"{method.__qualname__.rpartition('.')[0]}.{twin.__name__}"
    return twin
