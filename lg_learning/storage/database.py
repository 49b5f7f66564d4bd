"""One database, SQLite or Postgres, opened on first use, and its sessions."""

import os
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from threading import Lock
from time import monotonic, sleep
from typing import Any, TypeVar

from sqlalchemy import Engine, PoolProxiedConnection, exc, select

from lg_learning.errors import StorageError
from lg_learning.runtime import concurrency
from lg_learning.runtime.breaker import CircuitBreaker
from lg_learning.storage import migrations
from lg_learning.storage.archive import ArchiveRepository
from lg_learning.storage.backends import WAIT_SECONDS, backend_for
from lg_learning.storage.connection import Connection, Prepared, Row, Values
from lg_learning.storage.erasure import ErasureRepository
from lg_learning.storage.evidence import EvidenceRepository
from lg_learning.storage.injections import InjectionRepository
from lg_learning.storage.lessons import LessonRepository, ObservationRepository, ToolSchemaRepository
from lg_learning.storage.listings import ListingRepository
from lg_learning.storage.locks import EVERYTHING, AdvisoryLock, MissingLockError, in_order
from lg_learning.storage.mining import MiningRepository
from lg_learning.storage.partitions import PartitionRepository, PropertyRepository
from lg_learning.storage.queue import QueueRepository
from lg_learning.storage.records import RecordRepository, TurnRepository
from lg_learning.storage.reports import ReportRepository
from lg_learning.storage.spans import SpanRepository
from lg_learning.storage.tenants import TenantRepository
from lg_learning.storage.tool_counts import ToolCountRepository
from lg_learning.storage.trace_cache import TraceCache
from lg_learning.storage.traces import TraceRepository
from lg_learning.storage.usage import UsageRepository
from lg_learning.storage.vectors import VectorRepository
from lg_learning.storage.visibility import VisibleRecordRepository
from lg_learning.storage.votes import VoteRepository

DEFAULT_FOLDER = ".lg_learning"
_SLOW_SECONDS = 1.0
_PROBE_SECONDS = 0.2
_CHECKPOINT_MILLISECONDS = 200
# After this long with SQLite's lock, background work leaves it free for as long as a waiter takes to look.
_TURN_SECONDS, _GAP_SECONDS = 0.01, 0.003
_LOCK_CONFLICTS = ("55P03", "40P01")  # Postgres's codes for a lock timeout and a deadlock.
_PING = Prepared(lambda _: select(1))
_open_at_fork: set[Path] = set()
_precondition: ContextVar[Callable[[], object] | None] = ContextVar("lg_learning_precondition", default=None)
_checking: "ContextVar[Session | None]" = ContextVar("lg_learning_checking", default=None)
T = TypeVar("T")


class OutageError(StorageError):
    """The database is down, locked or full. The same work may succeed later."""


class _ConflictError(OutageError):
    """Another transaction held a row for too long."""


class _NotComputedError(Exception):
    """The transaction has to start again, once `compute` has run outside it."""

    def __init__(self, compute: Callable[["Session"], object]) -> None:
        self.compute = compute


class Session(Connection):
    """A unit of work: the repositories on one connection, in a transaction if it came from a write."""

    results: dict[Hashable, Any] | None = None
    """What has been computed for a `Database.transact`."""
    restartable = False

    def precomputed(self, key: Hashable, work: Callable[["Session"], T]) -> T:
        """The result of slow work that only reads, which `Database.transact` does outside its transaction.

        `work` then sees only committed rows. `key` must name whatever else the result depends on.
        It is done again if traces are erased or moved meanwhile. In any other session it is simply done.
        """
        if self.results is None:
            return work(self)
        marked = (key, self.removal_mark)
        if marked not in self.results:
            if self.restartable:
                raise _NotComputedError(lambda session: session.precomputed(key, work))
            self.results[marked] = work(self)
        result: T = self.results[marked]
        return result

    @property
    def records(self) -> RecordRepository:
        return RecordRepository(self)

    @property
    def turns(self) -> TurnRepository:
        return TurnRepository(self)

    @property
    def visible(self) -> VisibleRecordRepository:
        return VisibleRecordRepository(self)

    @property
    def listings(self) -> ListingRepository:
        return ListingRepository(self)

    @property
    def reports(self) -> ReportRepository:
        return ReportRepository(self)

    @property
    def queue(self) -> QueueRepository:
        return QueueRepository(self)

    @property
    def mining(self) -> MiningRepository:
        return MiningRepository(self)

    @property
    def usage(self) -> UsageRepository:
        return UsageRepository(self)

    @property
    def traces(self) -> TraceRepository:
        return TraceRepository(self)

    @property
    def lessons(self) -> LessonRepository:
        return LessonRepository(self)

    @property
    def votes(self) -> VoteRepository:
        return VoteRepository(self)

    @property
    def observations(self) -> ObservationRepository:
        return ObservationRepository(self)

    @property
    def evidence(self) -> EvidenceRepository:
        return EvidenceRepository(self)

    @property
    def tool_counts(self) -> ToolCountRepository:
        return ToolCountRepository(self)

    @property
    def tool_schemas(self) -> ToolSchemaRepository:
        return ToolSchemaRepository(self)

    @property
    def spans(self) -> SpanRepository:
        return SpanRepository(self)

    @property
    def injections(self) -> InjectionRepository:
        return InjectionRepository(self)

    @property
    def vectors(self) -> VectorRepository:
        return VectorRepository(self)

    @property
    def partitions(self) -> PartitionRepository:
        return PartitionRepository(self)

    @property
    def properties(self) -> PropertyRepository:
        return PropertyRepository(self)

    @property
    def archive(self) -> ArchiveRepository:
        return ArchiveRepository(self)

    @property
    def erasure(self) -> ErasureRepository:
        return ErasureRepository(self)

    @property
    def tenants(self) -> TenantRepository:
        return TenantRepository(self)


class Database:
    """Hands out sessions, migrates on first use, and fails fast during an outage.

    `location` is a folder or a Postgres URL. The default is `LG_LEARNING_STORAGE`, or else `.lg_learning`.
    """

    def __init__(self, location: str | os.PathLike[str] | None = None) -> None:
        place = os.fspath(location or os.environ.get("LG_LEARNING_STORAGE") or DEFAULT_FOLDER)
        self._backend = backend_for(place)
        self.folder = self._backend.folder
        self.on_first_write: Callable[[Session], object] | None = None
        """Runs first in each transaction, until it returns `None` in one that commits."""
        self.on_commit: Callable[[Collection[str]], None] | None = None
        """Is told the partitions that a transaction wrote to."""
        self.trace_cache = TraceCache()
        self._engine: Engine | None = None
        self._held_seconds = 0.0
        self._unsynced = False
        self._in_use: list[None] = []  # A counter that needs no lock.
        self._reset()
        concurrency.before_fork.add(self._disconnect)
        concurrency.after_fork_in_child.add(self._reset)

    def __str__(self) -> str:
        return str(self._backend)

    @property
    def read_only(self) -> bool:
        """Whether the folder could not be written to when it was last used."""
        return self._backend.read_only

    def fetch(self, statement: Prepared, values: Values) -> list[Row]:
        """Run one prepared read, as cheaply as can be."""
        with self._session(self._reads) as session:
            return session.fast(statement, values)

    def get_property(self, name: str) -> Any:
        """One property's value, or `None`, read on a connection of its own."""
        with self.read() as session:
            return session.properties.get(name)

    def read(self) -> AbstractContextManager[Session]:
        """A session for reads."""
        return self._session(self._reads)

    def snapshot(self) -> AbstractContextManager[Session]:
        """A session whose reads all see the data as it was at the first of them."""
        return self._session(self._reads, snapshot=True)

    def write(self) -> AbstractContextManager[Session]:
        """A transaction that excludes every other `write` and `transact`, so what it reads stays true."""
        checking = _checking.get()
        return nullcontext(checking) if checking else self._transaction([EVERYTHING])

    @contextmanager
    def only_if(self, check: Callable[[], object]) -> Iterator[None]:
        """Call `check` as the block's first transaction begins, when no other can change what it reads.

        It raises to refuse the change. A `write` of its own, as for a preview, joins that transaction.
        """
        token = _precondition.set(check)
        try:
            yield
        finally:
            _precondition.reset(token)

    def append(self) -> AbstractContextManager[Session]:
        """A transaction that, on Postgres, runs beside all others and relies on row locks."""
        return self._transaction([])

    def transact(
        self,
        work: Callable[[Session], T],
        locks: Collection[AdvisoryLock] = (),
        *,
        prepare: Callable[[Session], object] | None = None,
    ) -> T:
        """Call `work` in a short transaction that, on Postgres, excludes only those with the same locks.

        The transaction is rolled back and `work` is called again if it needs another lock or a
        `precomputed` result, or meets a locked row. So it must be safe to repeat.

        Args:
            work: What to do. Its result is returned.
            locks: The locks that it is expected to need.
            prepare: Is called first, with a session for reads, to ask for the expected `precomputed` results.
        """
        deadline = monotonic() + concurrency.database_timeout.get().seconds
        wanted, results = set(locks), dict[Hashable, Any]()
        while True:
            if prepare:
                with self.read() as session:
                    session.results = results
                    prepare(session)
            try:
                with self._transaction(in_order(wanted), takes_turns=True) as tx:
                    tx.results, tx.restartable, tx.locks = results, True, None if self.folder else wanted
                    return work(tx)
            except _NotComputedError as missing:
                prepare = missing.compute
            except MissingLockError as missing:
                wanted.update(missing.locks)
                prepare = None
            except _ConflictError:
                if monotonic() > deadline:
                    raise
                prepare = None

    def tidy_trace_cache(self) -> None:
        """Free the cached traces that are old, or that any process may have erased."""
        with self.read() as session:
            self.trace_cache.follow(session.removal_mark)

    def vacuum(self) -> None:
        """Rebuild SQLite's file. `secure_delete` wipes a row, but not the copies left by page splits."""
        with self.read() as session:
            session.driver.execute("VACUUM")

    def truncate_log(self) -> bool:
        """Truncate SQLite's write-ahead log. Returns `False` if a reader held it throughout."""
        deadline = monotonic() + WAIT_SECONDS
        with self.read() as session:
            # A checkpoint that waits for a reader holds up the writers, so each try is brief.
            session.driver.execute(f"PRAGMA busy_timeout={_CHECKPOINT_MILLISECONDS}")
            try:
                while session.driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    if monotonic() > deadline:
                        return False
                    sleep(_CHECKPOINT_MILLISECONDS / 1000)
            finally:
                session.driver.execute(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}")
        return True

    def sync(self) -> None:
        """Force this process's commits to the disk, if any may not be there yet."""
        if self._unsynced:
            self._unsynced = False
            self._sync()

    def _sync(self) -> None:
        try:
            self._backend.sync()
        except OSError as error:
            raise StorageError(f"Storage at {self} could not be synced to the disk: {error}") from error

    def close(self) -> None:
        with suppress(StorageError):
            self.sync()
        self._reads.stop()
        self._writes.stop()
        self.trace_cache.clear()
        self._disconnect()

    @contextmanager
    def _session(
        self, breaker: CircuitBreaker, lock: concurrency.FairLock | None = None, *, snapshot: bool = False
    ) -> Iterator[Session]:
        """Check out a connection, and turn the libraries' errors into `StorageError`."""
        if (cause := self._reads.failure or breaker.failure) and concurrency.database_timeout.get().in_a_run:
            raise OutageError(cause)
        if _open_at_fork and self.folder in _open_at_fork:
            raise StorageError(f"This process was forked while its parent used {self}, so it cannot use it.")
        began, entry = monotonic(), concurrency.connection_in_use.enter()
        self._in_use.append(None)
        try:
            try:
                engine = self._engine
                if engine is None or self._backend.is_stale():
                    engine = self._open()
                if lock:
                    self._acquire(lock)
                try:
                    # Postgres checks each connection as it leaves the pool.
                    idle = self._idle if self.folder and not self.read_only else None
                    with Session(engine, self.trace_cache, idle) as session:
                        if breaker is self._reads and (snapshot or self._backend.reads_in_transaction):
                            with self._read_transaction(session, snapshot=snapshot):
                                yield session
                        else:
                            yield session
                finally:
                    if lock:
                        lock.release()
            except (exc.SQLAlchemyError, self._backend.error) as error:
                raise self._translated(error) from error
        except OutageError as outage:
            # Only slow failures open the breaker. A fast one costs a run nothing.
            if monotonic() - began > _SLOW_SECONDS and concurrency.database_timeout.get().in_a_run:
                breaker.record_failure(str(outage))
            raise
        finally:
            self._in_use.pop()
            concurrency.connection_in_use.leave(entry)

    @contextmanager
    def _transaction(self, locks: Sequence[AdvisoryLock], *, takes_turns: bool = False) -> Iterator[Session]:
        timeout, check = concurrency.database_timeout.get(), _precondition.get()
        deadline = monotonic() + timeout.seconds
        # SQLite's wait is a poll, so this process's writers queue on a lock instead.
        with self._session(self._writes, self._writer if self.folder else None) as session:
            with self._in_transaction(session, [EVERYTHING] if check else locks, deadline):
                if check:
                    token = _checking.set(session)
                    try:
                        check()
                    finally:
                        _checking.reset(token)
                began, hook = monotonic(), self.on_first_write
                hook_done = hook is not None and hook(session) is None
                yield session
            if check:
                _precondition.set(None)
            if hook_done:
                self.on_first_write = None
            if self.on_commit:
                self.on_commit(session.versions)
            if takes_turns and self.folder and not timeout.in_a_run:
                self._let_other_processes_in(monotonic() - began)
        # A direct call's change is on the disk when it returns. The worker syncs all the others.
        if locks and not (timeout.in_a_run or concurrency.in_background.get()):
            self._sync()
        else:
            self._unsynced = True

    def _let_other_processes_in(self, held_seconds: float) -> None:
        self._held_seconds += held_seconds
        if self._held_seconds > _TURN_SECONDS:
            self._held_seconds = 0.0
            sleep(_GAP_SECONDS)

    @contextmanager
    def _in_transaction(
        self, session: Session, locks: Sequence[AdvisoryLock], deadline: float
    ) -> Iterator[None]:
        try:
            self._backend.begin(session.driver, locks, deadline)
            yield
            self._backend.commit(session.driver)
        except BaseException:
            self._roll_back(session)
            raise

    @contextmanager
    def _read_transaction(self, session: Session, *, snapshot: bool = False) -> Iterator[None]:
        try:
            self._backend.begin_read(session.driver, snapshot=snapshot)
            yield
        finally:
            self._roll_back(session)

    def _roll_back(self, session: Session) -> None:
        try:
            session.driver.rollback()
        except self._backend.error:
            session.discard()

    def _acquire(self, lock: "Lock | concurrency.FairLock") -> None:
        seconds = concurrency.database_timeout.get().seconds
        if not lock.acquire(timeout=seconds):
            raise OutageError(f"Storage at {self} was busy for {seconds:g} s.")

    def _open(self) -> Engine:
        self._acquire(self._opening)
        try:
            if self._engine and self._backend.is_stale():
                self._disconnect()
                self._engine = None
            engine = self._engine = self._engine or self._migrated(self._backend.engine())
        except OSError as error:
            raise OutageError(f"Storage at {self} cannot be opened: {error}") from error
        finally:
            self._opening.release()
        return engine

    def _migrated(self, engine: Engine) -> Engine:
        try:
            with Session(engine, self.trace_cache) as session:
                with self._read_transaction(session):
                    version = migrations.stored_version(session.core)
                if version != migrations.format_version():
                    self._backend.set_up(session.driver)
                    with self._in_transaction(session, [EVERYTHING], monotonic() + WAIT_SECONDS):
                        migrations.upgrade(session.core)
        except BaseException:
            engine.dispose()
            raise
        return engine

    def _translated(self, error: Exception) -> StorageError:
        cause = error.orig if isinstance(error, exc.DBAPIError) else error
        transient = isinstance(cause, exc.TimeoutError) or self._backend.is_transient(cause)
        # Only the first line, since the others may quote users' data.
        message = f"Storage at {self} failed: {str(cause).strip().partition(chr(10))[0]}"
        if transient and not self.folder and getattr(cause, "sqlstate", None) is None:
            self._disconnect()  # The idle connections are dead too, and would each have to time out.
        if getattr(cause, "sqlstate", None) in _LOCK_CONFLICTS:
            return _ConflictError(message)
        return OutageError(message) if transient else StorageError(message)

    def _probe_reads(self) -> None:
        self.fetch(_PING, {})

    def _probe_writes(self) -> None:
        with self.append():
            pass

    def _disconnect(self) -> None:
        """Close the idle connections. The next use opens new ones."""
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
        if self._engine:
            self._engine.pool.dispose()

    def _reset(self) -> None:
        """Set up the state that belongs to one process. Runs again in a forked child."""
        if self._engine:
            self._engine.dispose(close=False)
        if self._in_use and self.folder:
            # SQLite would take the parent's file locks for this process's own, and corrupt the database.
            _open_at_fork.add(self.folder)
        self._idle: list[PoolProxiedConnection] = []
        self._opening, self._writer = Lock(), concurrency.FairLock()
        self._reads = CircuitBreaker(_PROBE_SECONDS, _PROBE_SECONDS, self._probe_reads)
        self._writes = CircuitBreaker(_PROBE_SECONDS, _PROBE_SECONDS, self._probe_writes)
