"""Parsed traces, kept so that learning from a turn does not read its whole thread again."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeVar

from cachetools import TTLCache

from lg_learning.runtime import concurrency
from lg_learning.types import Trace

MAX_BYTES = 32 * 2**20
"""Counted as stored, with an allowance for each trace's objects."""
REMOVAL_MARK = "traces removed"
"""The property that gets a new value whenever traces are deleted or moved."""
_ALLOWANCE_BYTES = 8192
_SECONDS = 600
T = TypeVar("T")


@dataclass
class CachedTrace:
    """A trace that must not be changed. Its messages and calls are current, but its score may not be."""

    trace: Trace
    key: Hashable = field(default_factory=object)
    size: int = 0
    notes: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, question: Hashable, work: Callable[[], T]) -> T:
        """The result of `work`, which is kept with the trace. `question` must name all else that it reads."""
        if question not in self.notes:
            self.notes[question] = work()
            concurrency.give_way()
        result: T = self.notes[question]
        return result


class TraceCache:
    """Holds traces by a key of their row. Readers get the keys from SQL, so none finds an erased trace."""

    def __init__(self) -> None:
        self._reset()
        concurrency.after_fork_in_child.add(self._reset)

    def _reset(self) -> None:
        self._lock = Lock()
        self._mark: str | None = None
        self._entries: TTLCache[Hashable, CachedTrace] = TTLCache(MAX_BYTES, _SECONDS, getsizeof=_weight)

    def get(self, key: Hashable) -> CachedTrace | None:
        with self._lock:
            return self._entries.get(key)

    def add(self, entry: CachedTrace, mark: str | None) -> None:
        """Keep a trace that was read after `mark` was, unless it may have been erased since."""
        with self._lock:
            if mark == self._mark and _weight(entry) <= self._entries.maxsize:
                self._entries[entry.key] = entry

    def follow(self, mark: str | None) -> None:
        """Free the entries that are past their time, or all of them if the removal mark has changed."""
        with self._lock:
            if mark != self._mark:
                self._mark = mark
                self._entries.clear()
            self._entries.expire()

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()


def _weight(entry: CachedTrace) -> int:
    return entry.size + _ALLOWANCE_BYTES
