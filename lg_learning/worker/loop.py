"""The background worker: started on first use, drained on `flush` and at exit."""

import atexit
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from dataclasses import dataclass, replace
from functools import cache, partial
from threading import TIMEOUT_MAX, Condition, Event, Lock, Thread
from time import monotonic

import orjson

from lg_learning.config import Settings
from lg_learning.errors import LearningError
from lg_learning.extraction.extractor import Extractor
from lg_learning.lessons.service import LessonService
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime import clock, concurrency
from lg_learning.runtime.reporting import ErrorReporter, logger
from lg_learning.storage.database import OutageError
from lg_learning.storage.queue import Backlog
from lg_learning.types import Trace
from lg_learning.worker.jobs import JobRunner
from lg_learning.worker.queue import LiveQueue

POLL_SECONDS = 1.0
MAX_OUTBOX_BYTES = 64 * 2**20
CLOSE_SECONDS = 10.0
_GATHER_SECONDS = 0.5  # Traces are cheaper in batches, and the worker shares the agent's interpreter.
_RULES_FIRST_SECONDS = 5.0
_RETRY_WAIT_SECONDS = 1.5  # A flush waits for a retry that is due this soon.
_started: set["Worker"] = set()


class WorkerLoop:
    """Runs `step` until it says that nothing is left, then again when woken or after a short while.

    The poll picks up retries, and what other processes have queued.
    """

    def __init__(
        self, name: str, step: Callable[[], bool], reporter: ErrorReporter, *, threads: int = 1
    ) -> None:
        self._name = name
        self._step = step
        self._reporter = reporter
        self._size = threads
        self._stopped = False
        self._reset()
        concurrency.after_fork_in_child.add(self._reset)

    def _reset(self) -> None:
        self._changed = Condition()
        self._threads: list[Thread] = []
        self._due = 0.0
        self._idle_since = float("-inf")

    @property
    def running(self) -> bool:
        return bool(self._threads) and not self._stopped

    def wake(self, delay: float = 0.0) -> None:
        """Start the loop if need be, and have it run within `delay` seconds."""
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
        """Wake the loop, and wait until it has nothing left."""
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
        concurrency.in_background.set(True)
        while self._wait_for_turn():
            began = monotonic()
            try:
                more = self._step()
            except Exception as error:  # noqa: BLE001 - the work stays queued, and the loop must live
                self._reporter.report(f"{self._name}_failed", error)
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


@dataclass(frozen=True)
class _HeldWrite:
    """The write of one trace, and the trace's size in bytes."""

    write: Callable[[], None]
    size: int


class Outbox:
    """Keeps traces in memory while the database is down, and writes each owner's in order afterwards."""

    def __init__(self, reporter: ErrorReporter) -> None:
        self._reporter = reporter
        self._loop = WorkerLoop("outbox", self._retry, reporter)
        self._reset()
        concurrency.after_fork_in_child.add(self._reset)

    def _reset(self) -> None:
        self._lock = Lock()
        self._by_owner: dict[str | None, deque[_HeldWrite]] = {}
        self._being_written: set[str | None] = set()
        self._bytes = 0
        self.count = 0

    def send(self, trace: Trace, write: Callable[[], None]) -> None:
        """Call `write`, after those held for the same owner. In an outage, hold it too, if there is room."""
        owner = trace.scope.owner
        try:
            if owner in self._by_owner:
                self._write_held(owner)
            write()
        except OutageError as outage:
            size = len(orjson.dumps(trace))
            with self._lock:
                if self._reporter.strict or self._bytes + size > MAX_OUTBOX_BYTES:
                    raise
                self._by_owner.setdefault(owner, deque()).append(_HeldWrite(write, size))
                self._bytes += size
                self.count += 1
            self._reporter.report("trace_held", outage)
            self._loop.wake(0.2)

    def drain(self, timeout: float) -> None:
        """Try to write the held traces now, and wait for the result."""
        if self.count:
            self._loop.run_now(timeout)

    def close(self, timeout: float) -> None:
        self.drain(timeout)
        self._loop.stop(0)
        if self.count:
            self._reporter.count("trace_dropped", self.count)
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
                    self._reporter.report("trace_dropped", error)
                with self._lock:
                    self._bytes -= waiting.popleft().size
                    self.count -= 1
                    if not waiting:
                        del self._by_owner[owner]
        finally:
            self._being_written.discard(owner)


class Worker:
    """Learns from the live queue in the background.

    The rules, the model and the index each have a loop, so that neither a slow model nor a slow embedder
    holds up tool lessons. `sync` forces commits to the disk. `release` is called last on closing, to free
    what the loops used.
    """

    def __init__(
        self,
        settings: Settings,
        queue: LiveQueue,
        lesson_service: LessonService,
        extractor: Extractor,
        recall_service: RecallService,
        reporter: ErrorReporter,
        sync: Callable[[], None],
        release: Callable[[], None],
    ) -> None:
        self.queue = queue
        self._outbox = Outbox(reporter)
        self._settings = settings
        self._runner = JobRunner(queue, lesson_service, extractor)
        self._extractor = extractor
        self._recall_service = recall_service
        self._reporter = reporter
        self._sync = sync
        self._release = release
        self._rules = WorkerLoop("learning", self._rules_step, reporter)
        self._model = WorkerLoop(
            "extraction", self._model_step, reporter, threads=settings.extraction.concurrency
        )
        self._index = WorkerLoop("indexing", self._index_step, reporter)
        self._retry_index = False
        self.closed = False
        self._reset()
        concurrency.after_fork_in_child.add(self._reset)

    def _reset(self) -> None:
        self._warm = False
        self._progress = Event()
        self._callers: list[object] = []
        self._closing = Lock()

    @property
    def _active(self) -> bool:
        return not self._settings.record_only or bool(self._callers)

    def wake(self, *, urgent: bool = False) -> None:
        """Note that there is work. A machine that only records leaves it to others."""
        if self._active and not self.closed:
            if not self._rules.running:
                self._start(_GATHER_SECONDS)
            self._rules.wake(0 if urgent else _GATHER_SECONDS)

    def deliver(self, trace: Trace, write: Callable[[], None]) -> None:
        """Have a run's trace written: now, or else when the database is back, or at the latest at exit."""
        self._outbox.send(trace, write)
        if self._outbox.count:
            self._close_at_exit()

    def wait_for_rules(self, since: float, timeout: float) -> None:
        if self._rules.running and self._active:
            self._rules.wait_until_idle(since, timeout)

    def flush(self, timeout: float | None = 60.0) -> Backlog:
        """Learn from everything that is pending now, and say what is left."""
        seconds = math.inf if timeout is None else timeout
        deadline = monotonic() + seconds
        with concurrency.limit_database_timeout(seconds):
            self._outbox.drain(seconds)
            with self._activated():
                self._learn_until(deadline)
                self._retry_index = True
                self._index.run_now(deadline - monotonic())
            return self.backlog()

    def backlog(self) -> Backlog:
        index = self._recall_service.health()
        return replace(
            self.queue.backlog(),
            held=self._outbox.count,
            unindexed=index["unembedded"],
            index_failure=index["embedder_failure"] or index["chroma_failure"],
        )

    def run(self, stop: Event) -> None:
        """Learn from whatever any process records, until `stop` is set."""
        with self._activated():
            self._start(0)
            while not (self.closed or stop.wait(0.5)):
                pass

    def close(self, timeout: float = CLOSE_SECONDS) -> None:
        """Drain the queue, for at most `timeout` seconds. What is left stays on disk for the next worker."""
        with self._closing:
            if self.closed:
                return
            deadline = monotonic() + timeout
            self._index.stop(0)  # Whoever next opens the store does that work.
            try:
                self._outbox.close(max(timeout, 1.0))
                if self._rules.running and self._active and timeout > 0:
                    with concurrency.limit_database_timeout(timeout):
                        self._learn_until(deadline)
            except LearningError as error:
                self._reporter.report("learning_failed", error)
            finally:
                self.closed = True
                for loop in (self._rules, self._model, self._index):
                    loop.stop(min(1.0, max(0.1, deadline - monotonic())))
                self._release()
                _started.discard(self)

    def retire(self) -> None:
        """Close without blocking: the garbage collector calls this, on any thread."""
        if not self.closed:
            Thread(target=self.close, name="lg-learning-closing", daemon=True).start()

    def _learn_until(self, deadline: float) -> None:
        newest, has_model = self.queue.last_position(), self._settings.model is not None
        self.queue.backoff.pause(0)
        self.queue.follow_clock()
        if has_model:
            # A turn that still waits for the rules would miss its conversation's call, and cost another.
            self._rules.run_now(min(_RULES_FIRST_SECONDS, (deadline - monotonic()) / 2))
            self.queue.hurry()
        while not self.closed and monotonic() < deadline and self._has_work(newest):
            self._progress.clear()
            self._rules.wake()
            if has_model:
                self._model.wake()
            self._progress.wait(min(0.1, max(0, deadline - monotonic())))

    def _has_work(self, newest: int) -> bool:
        soon = clock.seconds() + _RETRY_WAIT_SECONDS
        can_call = self._extractor.ready and self.queue.backoff.seconds_left <= _RETRY_WAIT_SECONDS
        return self.queue.has_work(newest, model_by=soon if can_call else 0.0)

    @contextmanager
    def _activated(self) -> Iterator[None]:
        """Run the loops during the block, even on a machine that only records."""
        self._callers.append(self)
        try:
            if not self._rules.running and not self.closed:
                self._start(0)
            yield
        finally:
            self._callers.pop()

    def _close_at_exit(self) -> None:
        _started.add(self)
        _drain_at_exit()

    def _start(self, delay: float) -> None:
        self._close_at_exit()
        self._rules.wake(delay)
        self._index.wake(delay)
        if self._settings.model is not None:
            self._model.wake()

    def _rules_step(self) -> bool:
        with concurrency.background_step:
            if not (self._active and self._runner.run_rules()):
                return False
        if self._settings.model is not None:
            self._model.wake()
        self._progress.set()
        return True

    def _index_step(self) -> bool:
        retry, self._retry_index = self._retry_index, False
        with concurrency.background_step:
            self._sync()
            return self._active and self._recall_service.catch_up(retry=retry)

    def _model_step(self) -> bool:
        if not self._warm:
            with concurrency.background_step:  # A fork waits for these imports, but not for a model call.
                self._extractor.warm_up()
            self._warm = True
        if not (self._active and self._extractor.ready) or self.queue.backoff.seconds_left:
            return False
        with self.queue.claim_for_model(self._extractor.fit) as claim:
            if not claim.jobs:
                return False
            self._model.wake()  # A free thread looks for the next conversation meanwhile.
            self._runner.run_model(claim, partial(self._extractor.propose, claim.jobs))
        self._progress.set()
        return True


@cache
def _drain_at_exit() -> None:
    @atexit.register
    def drain() -> None:
        deadline = monotonic() + CLOSE_SECONDS
        for worker in list(_started):
            worker.close(max(0.0, deadline - monotonic()))
