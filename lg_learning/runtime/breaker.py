"""The circuit breaker, and calls to a service that may fail or hang."""

import atexit
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import Context
from functools import partial
from threading import Event, Lock, Thread, main_thread
from time import monotonic, process_time
from typing import Any, TypeVar

from lg_learning.errors import LearningError
from lg_learning.runtime.concurrency import ThreadPool
from lg_learning.runtime.reporting import ErrorReporter, logger

T = TypeVar("T")
NATIVE_SECONDS = 15.0
"""How long closing waits for a call that is running native code."""
_TRIAL_SHARE = 1 / 8  # Of the timeout, for a call made while the breaker is half open.
_WATCH_SECONDS, _BUSY_SECONDS = 0.2, 0.01
_calls: set[Future[Any]] = set()


@atexit.register
def _finish_busy_calls() -> None:
    """Wait for calls that are computing, since a local model's thread aborts the process if it is cut off.

    A call that waits for the network uses no CPU, and is left behind.
    """
    deadline, used = monotonic() + NATIVE_SECONDS, process_time()
    while wait(_calls.copy(), _WATCH_SECONDS).not_done and monotonic() < deadline:
        before, used = used, process_time()
        if used - before < _BUSY_SECONDS:
            return


class CircuitBreaker:
    """Lets callers fail at once during an outage, so that they do not each wait for a timeout.

    A failure opens the breaker. After a pause it is half open: one trial call goes through, and closes
    the breaker if it succeeds. The pause doubles with each trial.

    Args:
        first_pause: Seconds from the first failure to the first trial.
        longest_pause: The most seconds between two trials.
        probe: A call that raises `LearningError` while the outage lasts. If given, a background thread
            makes the trials with it, and no caller is let through until one succeeds.
    """

    def __init__(
        self, first_pause: float, longest_pause: float, probe: Callable[[], object] | None = None
    ) -> None:
        self._first_pause = self._pause = first_pause
        self._longest_pause = longest_pause
        self._probe = probe
        self._retry_at = 0.0
        self._lock = Lock()
        self._stopped = Event()
        self.failure: str | None = None
        """The cause of the outage, or `None` while the breaker is closed."""

    @property
    def is_open(self) -> bool:
        """Whether a call made now would be refused."""
        return self.failure is not None and (self._probe is not None or monotonic() < self._retry_at)

    def allow(self) -> bool:
        """Whether to make a call. While the breaker is half open, that call is the trial."""
        if self.is_open:
            return False
        if self.failure is not None:
            self._lengthen_pause()
        return True

    def record_success(self) -> None:
        """Close the breaker."""
        self.failure = None

    def record_failure(self, cause: str) -> bool:
        """Open the breaker. Returns whether this is the first failure of an outage."""
        with self._lock:
            first = self.failure is None
            if first:
                self._pause = self._first_pause
            self._retry_at = monotonic() + self._pause
            self.failure = cause
        if first and self._probe:
            Thread(target=self._run_probe, args=(self._probe,), name="lg-learning-probe", daemon=True).start()
        return first

    def retry_now(self) -> None:
        """End the pause, so that the next call is a trial."""
        self._retry_at = 0.0

    def stop(self) -> None:
        """End the background probing."""
        self._stopped.set()

    def _lengthen_pause(self) -> None:
        self._pause = min(self._pause * 2, self._longest_pause)
        self._retry_at = monotonic() + self._pause

    def _run_probe(self, probe: Callable[[], object]) -> None:
        try:
            while not self._stopped.wait(self._pause):
                try:
                    probe()
                except LearningError:
                    self._lengthen_pause()
                else:
                    break
        finally:
            self.record_success()


def describe(error: BaseException) -> str:
    """An error's type and message, short enough for a log line."""
    return f"{type(error).__name__}: {error}"[:500]


class GuardedService:
    """Runs calls with a timeout, behind a circuit breaker, and logs each outage once.

    Args:
        name: What messages call the service. Its last word starts the names of its counters.
        error: The error to raise when a call fails, times out or is skipped.
        consequence: What an outage means for the user, for the log.
        reporter: Where failures are counted.
    """

    def __init__(
        self, name: str, error: type[LearningError], consequence: str, reporter: ErrorReporter
    ) -> None:
        self._name = name
        self._key = name.split()[-1].lower()
        self._error = error
        self._consequence = consequence
        self._reporter = reporter
        self._threads = ThreadPool(self._key, 64)
        self._running: set[Future[Any]] = set()
        self.breaker = CircuitBreaker(first_pause=0.5, longest_pause=15.0)

    @property
    def failure(self) -> str | None:
        """The cause of the outage, while there is one."""
        return self.breaker.failure

    def call(self, work: Callable[[], T], timeout: float, *, background: bool = False) -> T:
        """Run `work` on another thread, and wait up to `timeout` seconds for its result.

        While the breaker is half open, a call uses a shorter timeout unless it is `background` work.
        """
        deadline = monotonic() + timeout
        self.check_breaker()
        seconds = timeout * _TRIAL_SHARE if self.failure and not background else timeout
        future = self.start(work)
        _calls.add(future)
        future.add_done_callback(_calls.discard)
        try:
            error = future.exception(seconds)
        except TimeoutError:
            failed = self.failed(f"no answer within {timeout:.3g} s")
            future.cancel()
            future.add_done_callback(partial(self._answered_late, deadline))
            raise failed from None
        if error:
            raise self.failed(describe(error)) from error
        self.breaker.record_success()
        return future.result()

    def call_here(self, work: Callable[[], T]) -> T:
        """Run `work` on this thread, with no timeout. That saves the cost of waking another."""
        try:
            return Context().run(work)
        except Exception as error:
            raise self.failed(describe(error)) from error

    def start(self, work: Callable[[], T]) -> Future[T]:
        """Start `work` in an empty context, so that the caller's LangChain callbacks do not see it."""
        future = self._threads.submit(partial(Context().run, work))
        self._running.add(future)
        future.add_done_callback(self._running.discard)
        return future

    def check_breaker(self) -> None:
        """Raise the outage's error if the breaker allows no call now."""
        if not self.breaker.allow():
            self._reporter.count(f"{self._key}_skipped")
            raise self._error(self.failure)

    def failed(self, cause: str) -> LearningError:
        """Record a failure, and return the error to raise for it."""
        message = f"{self._name} failed ({cause})."
        self._reporter.count(f"{self._key}_failed")
        # At exit, libraries refuse to start, which is not worth a warning.
        if self.breaker.record_failure(message) and main_thread().is_alive():
            logger.warning("%s %s", message, self._consequence)
        return self._error(message)

    def close(self, *, native: bool) -> None:
        """End the threads. Wait for calls in `native` code, which can abort the process at exit."""
        wait(self._running.copy(), NATIVE_SECONDS if native else 0)
        self._threads.close()

    def _answered_late(self, deadline: float, future: Future[Any]) -> None:
        if not future.cancelled() and future.exception() is None:
            self.breaker.retry_now()
            if monotonic() <= deadline:
                self.breaker.record_success()
