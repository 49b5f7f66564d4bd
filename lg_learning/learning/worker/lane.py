"""Background threads that repeat one step."""

from collections.abc import Callable
from contextvars import Context
from threading import TIMEOUT_MAX, Condition, Thread
from time import monotonic

from lg_learning.runtime import forks
from lg_learning.runtime.faults import Faults

POLL_SECONDS = 1.0


class Lane:
    """Runs `step` until it says that nothing is left, then again when woken or after a short while.

    The poll picks up retries, and what other processes have queued.
    """

    def __init__(self, name: str, step: Callable[[], bool], faults: Faults, *, threads: int = 1) -> None:
        self._name = name
        self._step = step
        self._faults = faults
        self._size = threads
        self._stopped = False
        self._reset()
        forks.in_child.add(self._reset)

    def _reset(self) -> None:
        self._changed = Condition()
        self._threads: list[Thread] = []
        self._due = 0.0
        self._idle_since = float("-inf")

    @property
    def running(self) -> bool:
        return bool(self._threads) and not self._stopped

    def wake(self, delay: float = 0.0) -> None:
        """Start the lane if need be, and have it run within `delay` seconds."""
        due = monotonic() + delay
        with self._changed:
            if not (self._threads or self._stopped):
                self._due = due
                for _ in range(self._size):
                    thread = Thread(target=Context().run, args=(self._loop,), daemon=True)
                    thread.name = f"lg-learning-{self._name}"
                    thread.start()
                    self._threads.append(thread)
            elif due < self._due:
                self._due = due
                self._changed.notify_all()

    def wait_until_idle(self, since: float, timeout: float) -> bool:
        """Wait for a step that began after `since`, on the monotonic clock, to find nothing or to fail."""
        with self._changed:
            return self._changed.wait_for(lambda: self._idle_since >= since or self._stopped, timeout)

    def run_now(self, timeout: float) -> None:
        """Wake the lane, and wait until it has nothing left."""
        began = monotonic()
        self.wake()
        self.wait_until_idle(began, min(max(0.0, timeout), TIMEOUT_MAX))

    def stop(self, timeout: float) -> None:
        deadline = monotonic() + timeout
        with self._changed:
            self._stopped = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(max(0.0, deadline - monotonic()))

    def _loop(self) -> None:
        while self._wait_for_turn():
            began = monotonic()
            try:
                more = self._step()
            except Exception as error:  # noqa: BLE001 - the work stays queued, and the lane must live
                self._faults.report(f"{self._name}_failed", error)
                more = False
            with self._changed:
                if more:
                    self._due = 0.0
                else:
                    self._idle_since = max(self._idle_since, began)
                self._changed.notify_all()

    def _wait_for_turn(self) -> bool:
        with self._changed:
            while not self._stopped and (wait := self._due - monotonic()) > 0:
                self._changed.wait(wait)
            self._due = monotonic() + POLL_SECONDS
            return not self._stopped
