"""What differs between SQLite and Postgres: opening, taking the write lock, and what an error means."""

import os
import re
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from secrets import token_hex
from time import monotonic
from typing import Any, Protocol

from filelock import FileLock
from sqlalchemy import URL, Engine, QueuePool, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DisconnectionError

from lg_learning.errors import ConfigurationError
from lg_learning.runtime.concurrency import RUN_TIMEOUT, database_timeout
from lg_learning.storage import migrations
from lg_learning.storage.locks import AdvisoryLock

SQLITE_FILE = "learning.db"
WAIT_SECONDS = 10
_ENGINE_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",  # Transactions are begun by hand, to choose their lock.
    "pool_reset_on_return": None,
    "pool_use_lifo": True,
    "pool_size": 8,
    "hide_parameters": True,
}


class Backend(Protocol):
    """What `Database` needs from a kind of database."""

    folder: Path | None
    error: type[Exception]
    """The root of the driver's errors."""
    read_only: bool
    """Whether the latest engine was opened on files that cannot be written."""
    reads_in_transaction: bool
    """Whether even a read has to be inside a transaction."""

    def engine(self) -> Engine: ...

    def is_stale(self) -> bool:
        """Whether the latest engine no longer shows what is stored, so that a new one is needed."""

    def set_up(self, driver: Any) -> None:
        """Prepare a database that is about to get its tables."""

    def begin(self, driver: Any, locks: Sequence[AdvisoryLock], deadline: float) -> None:
        """Begin a transaction that writes, once it has these locks, or one that covers them."""

    def begin_read(self, driver: Any, *, snapshot: bool) -> None:
        """Begin a transaction that only reads. With `snapshot`, all its statements see the same data."""

    def commit(self, driver: Any) -> None: ...

    def sync(self) -> None:
        """Make every commit so far, by any process, survive a power cut."""

    def is_transient(self, error: Any) -> bool:
        """Whether a driver's error comes from the database's state, so that a retry may succeed."""


def backend_for(place: str) -> Backend:
    """The backend for a folder or a Postgres URL."""
    if "://" not in place:
        return Sqlite(Path(place).expanduser().absolute())
    if place.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        return Postgres(place)
    scheme = place.partition("://")[0]
    raise ConfigurationError(f"storage must be a folder or a postgresql:// URL, not {scheme}://.")


class Sqlite:
    """A database in a folder. One that this process may not write to is opened for reading."""

    reads_in_transaction = False
    error: type[Exception] = sqlite3.Error
    _TRANSIENT = ("BUSY", "LOCKED", "NOMEM", "READONLY", "IOERR", "FULL", "CANTOPEN", "PROTOCOL")

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self.read_only = False
        self._file = folder / SQLITE_FILE
        self._log, self._log_index = folder / f"{SQLITE_FILE}-wal", folder / f"{SQLITE_FILE}-shm"
        self._opened_state: list[object] = []
        self._memory_copy: sqlite3.Connection | None = None

    def __str__(self) -> str:
        return str(self.folder)

    def engine(self) -> Engine:
        if not self._file.exists():
            self._make_private()
        self.read_only, self._memory_copy = not self._is_writable(), None
        if self.read_only:
            return self._read_only_engine()
        url = URL.create("sqlite", database=str(self._file))
        engine = create_engine(
            url,
            paramstyle="named",
            connect_args={"timeout": WAIT_SECONDS},
            max_overflow=-1,
            **_ENGINE_OPTIONS,
        )

        @event.listens_for(engine, "connect")
        def configure(driver: sqlite3.Connection, _: object) -> None:
            driver.executescript("PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON")

        return engine

    def is_stale(self) -> bool:
        return self.read_only and self._state() != self._opened_state

    def set_up(self, driver: Any) -> None:
        # Changing the journal mode fails at once, with no wait, if another process is at it too.
        with FileLock(self._file.with_name("setup.lock"), timeout=WAIT_SECONDS):
            driver.execute("PRAGMA journal_mode=WAL")

    def begin(self, driver: Any, locks: Sequence[AdvisoryLock], deadline: float) -> None:
        # SQLite's busy handler backs off, which starves the writer that has waited longest. So poll.
        driver.execute("PRAGMA busy_timeout=3")
        try:
            while not driver.in_transaction:
                try:
                    driver.execute("BEGIN IMMEDIATE")
                except sqlite3.OperationalError as error:
                    if not error.sqlite_errorname.startswith("SQLITE_BUSY") or monotonic() > deadline:
                        raise
        finally:
            driver.execute(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}")

    def begin_read(self, driver: Any, *, snapshot: bool) -> None:
        driver.execute("BEGIN")

    def commit(self, driver: Any) -> None:
        driver.execute("COMMIT")  # Unlike `commit()`, this fails if SQLite has already rolled back.

    def sync(self) -> None:
        # What `synchronous=FULL` adds, but without the write lock, so no run waits for it. SQLite has no lock
        # on the log that closing it could drop, and removes it only once its commits are safe.
        with suppress(FileNotFoundError), self._log.open("r+b", buffering=0) as log:
            os.fsync(log.fileno())

    def is_transient(self, error: Any) -> bool:
        return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(self._TRANSIENT)

    def _is_writable(self) -> bool:
        def allowed(path: Path) -> bool:
            return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)

        return allowed(self._file) and (allowed(self._file.parent) or allowed(self._log_index))

    def _state(self) -> list[object]:
        """A value that changes when another process writes the store, or this one is allowed to."""
        state: list[object] = [self._is_writable()]
        for path in (self._file, self._log):
            with suppress(FileNotFoundError):
                stat = path.stat()
                state.append((stat.st_ino, stat.st_size, stat.st_mtime_ns))
        return state

    def _read_only_engine(self) -> Engine:
        """Read the files in place or, if their format is an earlier one, a migrated copy in memory."""
        self._opened_state = self._state()
        engine = _engine_of(self._connect_read_only)
        with engine.connect() as connection:
            if migrations.stored_version(connection) == migrations.format_version():
                return engine
        engine.dispose()
        uri = f"file:{token_hex(8)}?mode=memory&cache=shared"
        self._memory_copy = _connect(uri)  # The copy lasts for as long as a connection to it does.
        with closing(self._connect_read_only()) as source:
            source.backup(self._memory_copy)
        migrating = _engine_of(lambda: _connect(uri))
        with migrating.connect() as connection:
            migrations.upgrade(connection)
        migrating.dispose()
        return _engine_of(lambda: _connect(uri, "query_only=ON"))

    def _connect_read_only(self) -> sqlite3.Connection:
        """Connect without making the write-ahead log or its index, as SQLite otherwise does to read."""
        uri = f"{self._file.as_uri()}?mode=ro"
        if not self._log.exists():
            return _connect(f"{uri}&immutable=1")
        if self._log_index.exists():
            return _connect(uri)
        # A log that was copied without its index. In this mode SQLite builds the index in memory.
        no_locks = "win32-none" if os.name == "nt" else "unix-none"
        return _connect(f"{uri}&vfs={no_locks}", "locking_mode=EXCLUSIVE")

    def _make_private(self) -> None:
        folder = self._file.parent
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that holds other things too, such as a project's root, keeps its mode and stays in git.
        if not any(folder.iterdir()):
            if folder.stat().st_mode & 0o077:
                folder.chmod(0o700)
            (folder / ".gitignore").write_text("*\n")
        self._file.touch(mode=0o600)


def _connect(uri: str, pragma: str | None = None) -> sqlite3.Connection:
    driver = sqlite3.connect(uri, WAIT_SECONDS, uri=True, check_same_thread=False)
    if pragma:
        driver.execute(f"PRAGMA {pragma}")
    return driver


def _engine_of(connect: Callable[[], sqlite3.Connection]) -> Engine:
    return create_engine(
        "sqlite://",
        creator=connect,
        poolclass=QueuePool,
        paramstyle="named",
        max_overflow=-1,
        **_ENGINE_OPTIONS,
    )


class Postgres:
    """A Postgres database, reached directly or through a pooler such as PgBouncer.

    A pooler may give each transaction another server session. So behind one nothing is kept in the
    session: statements are not prepared, and settings and locks last for one transaction.
    """

    read_only = False
    folder: Path | None = None
    error: type[Exception] = OSError  # Until the driver is imported.
    # A client that freezes or is cut off in a transaction must not hold its locks for long.
    _BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '60s'"
    # Rather than wait for a row while it holds others that a run may need, a transaction starts again.
    _BRIEF_WAITS = "SET LOCAL lock_timeout = '50ms'"
    _SEARCH_PATH = re.compile(r"(?:^|\s)(?:-c\s*|--)search[_-]path=((?:\\.|\S)*)", re.IGNORECASE)
    _DEFAULTS = (("connect_timeout", "3"), ("application_name", "lg-learning"), ("keepalives_idle", "30"))

    def __init__(self, place: str) -> None:
        try:
            url = make_url(place)
        except (ArgumentError, ValueError):
            url = None
        # The URL is not quoted, nor the cause chained: what was taken for a host or port may be a password.
        if url is None or "@" in f"{url.host}{url.database}":
            raise ConfigurationError("The storage URL is malformed. In a password, write @ as %40.")
        query: dict[str, Any] = {**dict(self._DEFAULTS), **url.query}
        # A pooler refuses a search path at start-up, or silently drops it, so we set it ourselves.
        options = " ".join(url.normalized_query.get("options", ()))
        paths = self._SEARCH_PATH.findall(options)
        self._search_path = re.sub(r"\\(.)", r"\1", paths[-1]) if paths else None
        if paths:
            query["options"] = self._SEARCH_PATH.sub("", options).strip()
        self._url = url.set(drivername="postgresql+psycopg", query={k: v for k, v in query.items() if v})
        self._local_settings = ""
        """What each transaction starts with, behind a pooler."""
        self.reads_in_transaction = False

    def __str__(self) -> str:
        return str(self._url.set(drivername="postgresql", query={}))

    def engine(self) -> Engine:
        try:
            import psycopg
        except ImportError as error:
            raise ConfigurationError('Postgres needs the "postgres" extra of lg-learning.') from error
        from lg_learning.storage.psycopg_internals import connection_with_timeout

        self.error = psycopg.Error
        connection_class = connection_with_timeout()
        engine = create_engine(
            self._url,
            client_encoding="utf8",
            max_overflow=16,
            pool_timeout=RUN_TIMEOUT.seconds,
            **_ENGINE_OPTIONS,
        )

        @event.listens_for(engine, "do_connect")
        def connect(_: object, __: object, arguments: Any, options: Any) -> Any:
            driver = connection_class.connect(*arguments, **{**options, "autocommit": True})
            try:
                self._configure(driver)
            except BaseException:
                driver.close()
                raise
            return driver

        @event.listens_for(engine, "checkout")
        def replace_if_closed(driver: Any, *_: object) -> None:
            """Detect a restart with no round trip. One read gets the server's notice, the next the EOF."""
            try:
                driver.pgconn.consume_input()
                driver.pgconn.consume_input()
            except psycopg.OperationalError as error:
                raise DisconnectionError from error

        return engine

    def _configure(self, driver: Any) -> None:
        from psycopg.sql import SQL

        # A pooler makes up the process id that it gives the client, so it differs from the server's.
        pooled = driver.execute("SELECT pg_backend_pid()").fetchone()[0] != driver.info.backend_pid
        if pooled:
            driver.prepare_threshold = None
        if self._search_path is not None:
            setting = SQL("SELECT set_config('search_path', {}, {})").format(self._search_path, pooled)
            if pooled:
                self._local_settings = setting.as_string(driver)
                self.reads_in_transaction = True
            else:
                driver.execute(setting)

    def is_stale(self) -> bool:
        return False

    def set_up(self, driver: Any) -> None:
        pass

    def begin(self, driver: Any, locks: Sequence[AdvisoryLock], deadline: float) -> None:
        # The server does not notice a client that timed out. Its place in a lock's queue would block others.
        give_up = f"SET LOCAL lock_timeout = '{database_timeout.get().seconds + 1:g}s'"
        statements = [self._BEGIN, self._local_settings, give_up, *(lock.statement for lock in locks)]
        if locks and locks[0].shared:
            statements.append(self._BRIEF_WAITS)
        driver.execute("; ".join(statements), prepare=False)

    def begin_read(self, driver: Any, *, snapshot: bool) -> None:
        level = "REPEATABLE READ" if snapshot else "READ COMMITTED"
        driver.execute(f"BEGIN ISOLATION LEVEL {level}; {self._local_settings}", prepare=False)

    def commit(self, driver: Any) -> None:
        if driver.execute("COMMIT", prepare=False).statusmessage != "COMMIT":
            raise self.error("A statement failed, so the transaction was rolled back.")

    def sync(self) -> None:
        pass

    def is_transient(self, error: Any) -> bool:
        import psycopg

        state = getattr(error, "sqlstate", None) or ""
        # Class 54 is a value past a limit. Class 25 is a standby after a failover, or an ended session.
        return state.startswith("25") or (isinstance(error, psycopg.OperationalError) and state[:2] != "54")
