"""Threads, forks and database timeouts.

A forked child inherits held locks, half-done imports and open connections, but not the threads that use
them. So a fork waits until no thread is inside a `ForkBarrier`, and the child starts its own threads.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial
from itertools import islice
from queue import SimpleQueue
from threading import Condition, Lock, RLock, Thread, get_ident
from time import monotonic, sleep
from types import ModuleType
from typing import Any, NamedTuple, ParamSpec, TypeVar, cast
from weakref import WeakKeyDictionary

WAIT_SECONDS = 10.0
"""The longest that a fork waits for one thread."""
_MAX_SEARCHED, _MAX_ATTRIBUTES = 10_000, 200
P = ParamSpec("P")
T = TypeVar("T")
_Work = tuple[Future[Any], Callable[[], Any]]


class ForkBarrier:
    """Marks code that must not be running during a fork. Any number of threads may be inside it."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._lock = RLock()
        self._changed = Condition(self._lock)
        self._entered_at: dict[int, list[float]] = {}
        self._forks = 0

    def enter(self) -> int:
        """Enter the barrier. Returns the value to pass to `leave`, which any thread may call."""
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


class ForkHooks:
    """Methods to call at one stage of every fork, for as long as their objects live."""

    def __init__(self) -> None:
        self._functions: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()

    def add(self, method: Any) -> None:
        """Register a bound method, without keeping its object alive."""
        self._functions[method.__self__] = method.__func__

    def _run(self) -> None:
        for reference in self._functions.keyrefs():
            if (owner := reference()) is not None:
                self._functions[owner](owner)


background_step = ForkBarrier()
connection_in_use = ForkBarrier()
before_fork = ForkHooks()
after_fork_in_child = ForkHooks()
_BARRIERS = (background_step, connection_in_use)  # In this order: a step needs connections to finish.


def _prepare() -> None:
    for barrier in _BARRIERS:
        barrier._close()
    before_fork._run()


def _resume_parent() -> None:
    for barrier in _BARRIERS:
        barrier._open()


def _start_child() -> None:
    for barrier in _BARRIERS:
        barrier._reset()
    after_fork_in_child._run()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare, after_in_parent=_resume_parent, after_in_child=_start_child)


def drop_inherited_connections(*clients: object) -> None:
    """In a forked child, close the HTTP connections that these models share with the parent.

    Each SDK keeps its httpx client somewhere else, so their attributes are searched, nearest first. Closing
    sends nothing, takes no lock and leaves the parent's copy open. The pool then opens a new connection.
    """
    found, seen = list(clients), set[int]()
    for each in islice(found, _MAX_SEARCHED):
        kind = type(each)
        if id(each) in seen or issubclass(kind, type | ModuleType):
            continue
        seen.add(id(each))
        if kind.__name__ == "ConnectionPool" and kind.__module__.startswith("httpcore"):
            for connection in cast(Any, each).connections:
                connection.close()
        elif isinstance(each, dict):
            found += islice(each.values(), _MAX_ATTRIBUTES)
        else:
            for name in ("__dict__", "__pydantic_private__"):
                with suppress(AttributeError):  # Not `getattr`: a lazy proxy would do its work.
                    found.append(object.__getattribute__(each, name))


class ThreadPool:
    """A pool that starts daemon threads as needed, up to `limit`, and starts afresh after a fork.

    `ThreadPoolExecutor` does not fit. It refuses work once the interpreter starts to exit, which is when the
    queue is drained. It also joins its threads, so one hung model call would hang the exit.
    """

    def __init__(self, name: str, limit: int) -> None:
        self._name = f"lg-learning-{name}"
        self._limit = limit
        self._reset()
        after_fork_in_child.add(self._reset)

    def _reset(self) -> None:
        self._lock = Lock()
        self._queue: SimpleQueue[_Work | None] = SimpleQueue()
        self._started = 0
        self._unfinished = 0

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._started <= self._unfinished and self._started < self._limit:
                Thread(target=self._serve, args=(self._queue,), name=self._name, daemon=True).start()
                self._started += 1
            self._unfinished += 1
            self._queue.put((future, work))
        return future

    def call(self, work: Callable[[], T], timeout: float | None) -> T:
        """Run `work` in an empty context, hidden from the caller's run, or raise `TimeoutError`."""
        future = self.submit(partial(Context().run, work))
        try:
            return future.result(timeout)
        finally:
            future.cancel()

    async def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Await blocking `work`, which sees the caller's context variables."""
        import asyncio  # Already loaded by whoever awaits, and slow to load for those who never do.

        return await asyncio.wrap_future(self.submit(partial(copy_context().run, work, *args, **kwargs)))

    def close(self) -> None:
        """Let the threads end once the work that is queued is done."""
        with self._lock:
            for _ in range(self._started):
                self._queue.put(None)
            self._queue, self._started = SimpleQueue(), 0

    def _serve(self, queue: "SimpleQueue[_Work | None]") -> None:
        while item := queue.get():
            self._execute(*item)
            del item  # An idle thread must not keep its last caller alive.

    def _execute(self, future: Future[Any], work: Callable[[], Any]) -> None:
        resolve: Callable[[], None] | None = None
        if future.set_running_or_notify_cancel():
            try:
                resolve = partial(future.set_result, work())
            except BaseException as error:  # noqa: BLE001 - the caller gets it from the future
                resolve = partial(future.set_exception, error)
        # Counted as free first, so that the woken caller's next call reuses this thread.
        with self._lock:
            self._unfinished -= 1
        if resolve:
            resolve()


class FairLock:
    """A lock that a thread which has just released it cannot take again ahead of one that waits."""

    def __init__(self) -> None:
        self._next, self._held = Lock(), Lock()

    def acquire(self, *, timeout: float) -> bool:
        deadline = monotonic() + timeout
        if not self._next.acquire(timeout=timeout):
            return False
        try:
            return self._held.acquire(timeout=max(0.0, deadline - monotonic()))
        finally:
            self._next.release()

    def release(self) -> None:
        self._held.release()


def give_way() -> None:
    """Let another thread have the GIL. Background work calls this between its small steps.

    A run drops the GIL at each of its many queries, and would wait 5 ms every time to get it back.
    """
    sleep(0)


class DatabaseTimeout(NamedTuple):
    """How long the current context waits for the database."""

    seconds: float
    """The wait for a lock, or for one statement."""
    in_a_run: bool = False
    """Whether a user is waiting. If so, a database whose circuit breaker is open is not tried."""


RUN_TIMEOUT = DatabaseTimeout(4.0, in_a_run=True)
DEFAULT_TIMEOUT = DatabaseTimeout(30.0)
database_timeout: ContextVar[DatabaseTimeout] = ContextVar(
    "lg_learning_database_timeout", default=DEFAULT_TIMEOUT
)


in_background: ContextVar[bool] = ContextVar("lg_learning_in_background", default=False)
"""Whether this is one of the worker's threads, whose work is done again if it is lost."""


@contextmanager
def limit_database_timeout(seconds: float) -> Iterator[None]:
    """Shorten the database timeout inside the block, but not below a run's."""
    token = database_timeout.set(
        DatabaseTimeout(min(max(seconds, RUN_TIMEOUT.seconds), DEFAULT_TIMEOUT.seconds))
    )
    try:
        yield
    finally:
        database_timeout.reset(token)
