"""Traces that the database could not take, held in memory until it can."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock

import orjson

from lg_learning.learning.worker.lane import Lane
from lg_learning.runtime import forks
from lg_learning.runtime.faults import Faults, logger
from lg_learning.storage.sql.database import OutageError
from lg_learning.trace import Trace

MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class _Held:
    write: Callable[[], None]
    size: int


class Outbox:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._lane = Lane("outbox", self._retry, faults)
        self._reset()
        forks.in_child.add(self._reset)

    def _reset(self) -> None:
        self._lock = Lock()
        self._by_owner: dict[str | None, deque[_Held]] = {}
        self._being_written: set[str | None] = set()
        self._bytes = 0
        self.count = 0

    def send(self, trace: Trace, write: Callable[[], None]) -> None:
        """Call `write`, after those held for the same owner. In an outage, hold it too, if there is room."""
        owner = trace.identity.owner
        try:
            if owner in self._by_owner:
                self._write_held(owner)
            write()
        except OutageError as outage:
            size = len(orjson.dumps(trace))
            with self._lock:
                if self._faults.strict or self._bytes + size > MAX_BYTES:
                    raise
                self._by_owner.setdefault(owner, deque()).append(_Held(write, size))
                self._bytes += size
                self.count += 1
            self._faults.report("trace_held", outage)
            self._lane.wake(0.2)

    def drain(self, timeout: float) -> None:
        """Try now, and wait for the result."""
        if self.count:
            self._lane.run_now(timeout)

    def close(self, timeout: float) -> None:
        self.drain(timeout)
        self._lane.stop(0)
        if self.count:
            self._faults.count("trace_dropped", self.count)
            logger.error("%d traces are lost: the machine closed while its database was down.", self.count)

    def _retry(self) -> bool:
        try:
            for owner in list(self._by_owner):
                self._write_held(owner)
        except OutageError:
            return False
        return bool(self._by_owner)

    def _write_held(self, owner: str | None) -> None:
        with self._lock:
            if owner in self._being_written:
                raise OutageError("Earlier traces of the same user are still being written.")
            self._being_written.add(owner)
        try:
            while waiting := self._by_owner.get(owner):
                try:
                    waiting[0].write()
                except OutageError:
                    raise
                except Exception as error:  # noqa: BLE001 - it must not block those behind it
                    self._faults.report("trace_dropped", error)
                with self._lock:
                    self._bytes -= waiting.popleft().size
                    self.count -= 1
                    if not waiting:
                        del self._by_owner[owner]
        finally:
            self._being_written.discard(owner)
