"""Async twins. The core is synchronous and written once; a twin hands it to the machine's threads."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from lg_learning.parts import Parts


class _HasParts(Protocol):
    _parts: Parts


P = ParamSpec("P")
S = TypeVar("S", bound=_HasParts)
T = TypeVar("T")


def async_twin(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    @wraps(method)
    async def twin(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        # By name, so that a subclass's override is the one that runs.
        return await self._parts.threads.run(getattr(self, method.__name__), *args, **kwargs)  # type: ignore[no-any-return]

    twin.__name__ = f"a{method.__name__}"
    return twin
