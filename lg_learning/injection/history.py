"""Works out something about each message of a conversation, without going over its past again."""

from collections.abc import Callable, Hashable, Sequence
from threading import Lock
from typing import Any, NamedTuple, TypeVar

from cachetools import LRUCache

from lg_learning.runtime.concurrency import after_fork_in_child

T = TypeVar("T")
FEWEST_CACHED = 8
"""A conversation of fewer messages is read again faster than it is looked up."""
_MAX_BYTES = 64 * 2**20
_BYTES_PER_MESSAGE = 400


class History(NamedTuple):
    """A conversation's messages, and their `request.fingerprints`."""

    messages: Sequence[Any]
    fingerprints: Sequence[int]


class _Scan(NamedTuple):
    fingerprints: Sequence[int]
    results: list[Any]
    size: int


class HistoryCache:
    """The results for the messages that each recent conversation had when it was last seen."""

    def __init__(self) -> None:
        self._reset()
        after_fork_in_child.add(self._reset)

    def _reset(self) -> None:
        self._scans: LRUCache[Hashable, _Scan] = LRUCache(_MAX_BYTES, getsizeof=lambda scan: scan.size)
        self._lock = Lock()

    def scan(self, key: Hashable, history: History, step: Callable[[T, Any], T], start: T) -> list[T]:
        """`step(previous result, message)` for each message. The list is shared: do not change it.

        Results are reused up to the first message whose fingerprint differs from the last scan's.
        `key` must stand for `step` and `start`. With no fingerprints, nothing is reused or kept.
        """
        messages, fingerprints = history
        results: list[T] = []
        if fingerprints:
            with self._lock:
                last = self._scans.get(key)
            results = last.results[: _common_length(last.fingerprints, fingerprints)] if last else []
        result = results[-1] if results else start
        for message in messages[len(results) :]:
            results.append(result := step(result, message))
        if fingerprints:
            size = _BYTES_PER_MESSAGE * len(results)
            size += sum(map(len, results)) if isinstance(start, str) else 0  # type: ignore[arg-type]
            if size <= _MAX_BYTES:
                with self._lock:
                    self._scans[key] = _Scan(fingerprints, results, size)
        return results

    def clear(self) -> None:
        with self._lock:
            self._scans.clear()


def _common_length(old: Sequence[int], new: Sequence[int]) -> int:
    if new[: len(old)] == old:
        return len(old)
    return next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), len(new))
