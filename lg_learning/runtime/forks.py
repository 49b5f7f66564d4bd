"""Staying correct across `fork`, as under gunicorn with --preload.

A child inherits held locks, half-done imports and open connections, but not the threads that would finish
with them. So a fork first waits for a moment when there are none, and the child then starts its own.
"""

import os
from collections.abc import Callable
from threading import Condition, RLock, get_ident
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

WAIT_SECONDS = 10.0


class Section:
    """Code that any number of threads may be in, and that a fork waits to be empty."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._lock = RLock()
        self._changed = Condition(self._lock)
        self._entered_at: dict[int, list[float]] = {}
        self._forks = 0

    def enter(self) -> int:
        """Returns what to pass to `leave`, which may then be called on any thread."""
        thread = get_ident()
        with self._lock:
            while self._forks and thread not in self._entered_at:
                self._changed.wait()
            self._entered_at.setdefault(thread, []).append(monotonic())
        return thread

    def leave(self, thread: int) -> None:
        with self._lock:
            if times := self._entered_at.get(thread):
                times.pop()
                if not times:
                    del self._entered_at[thread]
            if self._forks:
                self._changed.notify_all()

    def __enter__(self) -> None:
        self.enter()

    def __exit__(self, *_: object) -> None:
        self.leave(get_ident())

    def _close(self) -> None:
        def remaining() -> float:
            # Counted from each thread's entry, so that one which hangs delays one fork and not all.
            others = [times[0] for thread, times in self._entered_at.items() if thread != get_ident()]
            return max(others) + WAIT_SECONDS - monotonic() if others else 0

        with self._changed:
            self._forks += 1
            while (seconds := remaining()) > 0:
                self._changed.wait(seconds)

    def _open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


class Hooks:
    """Methods to call at one stage of every fork, for as long as their objects live."""

    def __init__(self) -> None:
        self._functions: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()

    def add(self, method: Any) -> None:
        self._functions[method.__self__] = method.__func__

    def _run(self) -> None:
        for reference in self._functions.keyrefs():
            if (owner := reference()) is not None:
                self._functions[owner](owner)


background_step = Section()
connection_in_use = Section()
before = Hooks()
in_child = Hooks()
_SECTIONS = (background_step, connection_in_use)  # In this order: a step needs connections to finish.


def _prepare() -> None:
    for section in _SECTIONS:
        section._close()
    before._run()


def _resume_parent() -> None:
    for section in _SECTIONS:
        section._open()


def _start_child() -> None:
    for section in _SECTIONS:
        section._reset()
    in_child._run()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare, after_in_parent=_resume_parent, after_in_child=_start_child)
