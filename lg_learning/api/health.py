"""`machine.status()` and `machine.diagnose()`: the state of the storage, the index and the queue."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from lg_learning.errors import StorageError
from lg_learning.retrieval.service import RecallService
from lg_learning.runtime import clock
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage.backends import SQLITE_FILE
from lg_learning.storage.database import Database
from lg_learning.storage.migrations import format_version
from lg_learning.storage.queue import Backlog
from lg_learning.worker.loop import Worker

_STALLED_SECONDS = 600
_MAX_FAILED_JOBS = 20


@dataclass(frozen=True)
class MachineStatus:
    """The present state of a machine.

    Attributes:
        storage: The folder, or the database's URL without its password.
        format_version: The version of the storage format.
        queue: The work that is waiting.
        index: The state of the embedder, Chroma and the reranker.
        counters: What this process has dropped, failed at or deferred.

    Example:
        >>> machine.status().queue.failed
        0
    """

    storage: str
    format_version: int
    queue: Backlog
    index: dict[str, Any]
    counters: dict[str, int]


@dataclass(frozen=True, slots=True)
class Check:
    """The result of one health check.

    Attributes:
        name: What was checked: "storage", "embedder", "index", "queue" or "jobs".
        state: "ok", "warning" or "failed".
        detail: What was found.

    Example:
        >>> [check.name for check in machine.diagnose().checks if check.state == "failed"]
        []
    """

    name: str
    state: Literal["ok", "warning", "failed"]
    detail: str


@dataclass(frozen=True, slots=True)
class FailedJob:
    """A trace that the worker gave up learning from.

    Attributes:
        trace_id: The trace.
        attempts: How often it was tried.
        cause: The last error.

    Example:
        >>> for job in machine.diagnose().failed_jobs:
        ...     print(job.trace_id, job.cause)
    """

    trace_id: str
    attempts: int
    cause: str


@dataclass(frozen=True)
class Diagnosis:
    """The results of a machine's health checks.

    Attributes:
        checks: One result for each thing that was checked.
        failed_jobs: The latest 20 jobs that were given up on. `retry_failed` queues them all again.

    Example:
        >>> machine.diagnose().healthy
        True
    """

    checks: list[Check]
    failed_jobs: list[FailedJob]

    @property
    def healthy(self) -> bool:
        """Whether no check failed. Warnings do not count."""
        return all(check.state != "failed" for check in self.checks)


class HealthChecker:
    """Reads a machine's state, and checks it."""

    def __init__(
        self,
        project: str,
        db: Database,
        worker: Worker,
        recall_service: RecallService,
        reporter: ErrorReporter,
    ) -> None:
        self._project = project
        self._db = db
        self._worker = worker
        self._recall_service = recall_service
        self._reporter = reporter

    def status(self) -> MachineStatus:
        return MachineStatus(
            storage=str(self._db),
            format_version=format_version(),
            queue=self._worker.backlog(),
            index=self._recall_service.health(),
            counters=self._reporter.counts,
        )

    def diagnose(self) -> Diagnosis:
        try:
            status = self.status()
            checks = [
                self._check_storage(status),
                self._check_embedder(status.index),
                _check_index(status.index),
                *self._check_queue(status.queue),
            ]
        except StorageError as error:
            return Diagnosis([Check("storage", "failed", str(error))], [])
        with self._db.read() as session:
            rows = session.reports.failed_jobs(self._project, _MAX_FAILED_JOBS)
        return Diagnosis(checks, [FailedJob(*row) for row in rows])

    def _check_storage(self, status: MachineStatus) -> Check:
        detail = f"{status.storage}, format {status.format_version}"
        if self._db.folder is None:
            return Check("storage", "ok", detail)
        with self._db.read() as session:
            if damage := session.reports.sqlite_damage():
                return Check("storage", "failed", f"{detail}, is damaged: {damage}")
        megabytes = (self._db.folder / SQLITE_FILE).stat().st_size / 1e6
        return Check("storage", "ok", f"{detail}, {megabytes:,.1f} MB")

    def _check_embedder(self, index: dict[str, Any]) -> Check:
        name = (
            f"{index['embedder']}, {index['dimensions']} dimensions" if index["embedder"] else "Not used yet"
        )
        if index["keyword_only"] and not index["embedder_failure"]:
            return Check("embedder", "warning", f"{name}: the app's own, which only its machine can check.")
        if self._recall_service.similarity("Is the embedder working?", ["It is."]) is None:
            failure = self._recall_service.health()["embedder_failure"]
            return Check("embedder", "failed", f"{name}: {failure}. Recall is by keyword until it is back.")
        return Check("embedder", "ok", name)

    def _check_queue(self, queue: Backlog) -> Iterator[Check]:
        with self._db.read() as session:
            due = session.reports.earliest_due(self._project, with_model_jobs=not queue.awaiting_model)
        late = 0 if due is None else clock.seconds() - due
        detail = f"{queue.pending:,} pending, {queue.deferred:,} deferred."
        if queue.awaiting_model:
            detail += f" {queue.awaiting_model:,} are kept for a model, which no machine has had yet."
        if queue.last_failure and not queue.failed:
            yield Check("queue", "warning", f"{detail} Retrying after: {queue.last_failure}")
        elif late > _STALLED_SECONDS:
            stalled = f"The oldest is {late / 60:,.0f} minutes late: is a worker running?"
            yield Check("queue", "warning", f"{detail} {stalled}")
        else:
            yield Check("queue", "ok", detail)
        if queue.failed:
            yield Check("jobs", "failed", f"{queue.failed:,} given up on. The last: {queue.last_failure}")
        else:
            yield Check("jobs", "ok", "None has been given up on.")


def _check_index(index: dict[str, Any]) -> Check:
    chroma = f"Chroma is {index['chroma'] if index['chroma'] in ('embedded', 'off') else 'a server'}"
    if index["chroma_failure"]:
        return Check("index", "warning", f"{chroma}, and failed: {index['chroma_failure']}")
    if waiting := index["unembedded"]:
        return Check("index", "warning", f"{chroma}. {waiting:,} records wait for a worker to embed them.")
    return Check("index", "ok", f"{chroma}. Every record has its vector.")
