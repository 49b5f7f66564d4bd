"""Spares runs from waiting, one after another, for a database that hangs."""

from collections.abc import Callable
from threading import Event, Lock, Thread

from lg_learning.errors import StorageError

_PROBE_SECONDS = 0.2


class Breaker:
    """Once tripped, it stays so until `probe` succeeds. The probing is done by a thread, not by a run."""

    def __init__(self, probe: Callable[[], None]) -> None:
        self.cause: str | None = None
        self._probe = probe
        self._lock = Lock()
        self._closed = Event()

    def trip(self, cause: str) -> None:
        with self._lock:
            if self.cause is None and not self._closed.is_set():
                Thread(target=self._watch, name="lg-learning-probe", daemon=True).start()
                self.cause = cause

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        try:
            while not (self._answers() or self._closed.wait(_PROBE_SECONDS)):
                pass
        finally:
            with self._lock:
                self.cause = None

    def _answers(self) -> bool:
        try:
            self._probe()
        except StorageError:
            return False
        return True
