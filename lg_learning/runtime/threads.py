"""A pool of daemon threads.

`ThreadPoolExecutor` will not do: it refuses work once the interpreter starts to exit, which is when the
queue is drained, and it joins its threads, so one hung model call would hang the exit.
"""

from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context, copy_context
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread
from typing import Any, ParamSpec, TypeVar

from lg_learning.runtime import forks

P = ParamSpec("P")
T = TypeVar("T")
_Work = tuple[Future[Any], Callable[[], Any]]


class Threads:
    """Starts threads as they are needed, up to `limit`, and again in a forked child."""

    def __init__(self, name: str, limit: int) -> None:
        self._name = f"lg-learning-{name}"
        self._limit = limit
        self._reset()
        forks.in_child.add(self._reset)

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
            self._do(*item)
            del item  # An idle thread must not keep its last caller alive.

    def _do(self, future: Future[Any], work: Callable[[], Any]) -> None:
        settle: Callable[[], None] | None = None
        if future.set_running_or_notify_cancel():
            try:
                settle = partial(future.set_result, work())
            except BaseException as error:  # noqa: BLE001 - the caller gets it from the future
                settle = partial(future.set_exception, error)
        # Counted as free first, so that the woken caller's next call reuses this thread.
        with self._lock:
            self._unfinished -= 1
        if settle:
            settle()
