"""Calls to something that may fail or hang, such as an embedder or a Chroma server."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import Context
from functools import partial
from threading import main_thread
from time import monotonic
from typing import Any, TypeVar

from lg_learning.errors import LearningError
from lg_learning.runtime.faults import Faults, logger
from lg_learning.runtime.threads import Threads

T = TypeVar("T")
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 15.0
_TRIAL_SHARE = 1 / 8
_NATIVE_SECONDS = 15.0


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:500]


class Service:
    """Gives each call a time limit. In an outage calls fail at once, but for a trial now and then."""

    def __init__(self, name: str, error: type[LearningError], consequence: str, faults: Faults) -> None:
        self._name = name
        self._key = name.split()[-1].lower()
        self._error = error
        self._consequence = consequence
        self._faults = faults
        self._threads = Threads(self._key, 64)
        self._running: set[Future[Any]] = set()
        self._pause = _FIRST_PAUSE
        self._retry_at = 0.0
        self.failure: str | None = None
        """The cause of the outage, while there is one."""

    @property
    def resting(self) -> bool:
        return self.failure is not None and monotonic() < self._retry_at

    def retry_now(self) -> None:
        self._retry_at = 0.0

    def call(self, work: Callable[[], T], timeout: float, *, patient: bool = False) -> T:
        """Only a `patient` caller, whom no user waits for, gives a trial its full time."""
        started, patience = monotonic(), timeout
        if failure := self.failure:
            if started < self._retry_at:
                self._faults.count(f"{self._key}_skipped")
                raise self._error(failure)
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)
            self._retry_at = started + self._pause
            patience = timeout if patient else timeout * _TRIAL_SHARE
        future = self.start(work)
        try:
            error = future.exception(patience)
        except TimeoutError:
            failed = self._failed(f"no answer within {timeout:.3g} s")
            future.cancel()
            future.add_done_callback(partial(self._answered_late, started + timeout))
            raise failed from None
        if error:
            raise self._failed(_described(error)) from error
        self.failure = None
        return future.result()

    def call_here(self, work: Callable[[], T]) -> T:
        """With no time limit, and without the cost of waking a thread."""
        try:
            return Context().run(work)
        except Exception as error:
            raise self._failed(_described(error)) from error

    def start(self, work: Callable[[], T]) -> Future[T]:
        """Run `work` out of sight of the caller's run."""
        future = self._threads.submit(partial(Context().run, work))
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future

    def close(self, *, native: bool) -> None:
        """A thread that is still in `native` code when the interpreter ends can abort the process."""
        wait(self._running.copy(), _NATIVE_SECONDS if native else 0)
        self._threads.close()

    def _failed(self, cause: str) -> LearningError:
        message = f"{self._name} failed ({cause})."
        self._faults.count(f"{self._key}_failed")
        if self.failure is None and main_thread().is_alive():  # At exit, libraries refuse to start.
            self._pause = _FIRST_PAUSE
            logger.warning("%s %s", message, self._consequence)
        self._retry_at = monotonic() + self._pause
        self.failure = message
        return self._error(message)

    def _answered_late(self, deadline: float, future: Future[Any]) -> None:
        if not future.cancelled() and future.exception() is None:
            self.retry_now()
            if monotonic() <= deadline:
                self.failure = None
