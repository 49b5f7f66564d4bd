"""What differs between SQLite and Postgres: opening, taking the write lock, and what an error means."""

import sqlite3
from pathlib import Path
from time import monotonic
from typing import Any, Protocol

from filelock import FileLock
from sqlalchemy import URL, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DisconnectionError

from lg_learning.errors import ConfigurationError
from lg_learning.runtime import patience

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
    folder: Path | None
    error: type[Exception]
    """The root of the driver's errors."""

    def engine(self) -> Engine: ...

    def set_up(self, driver: Any) -> None:
        """Prepare a database that is about to get its tables."""

    def begin(self, driver: Any, *, alone: bool, deadline: float) -> None: ...

    def commit(self, driver: Any) -> None: ...

    def may_pass(self, error: Any) -> bool:
        """Whether one of the driver's errors is about the database's state, not about the statement."""


def backend_for(place: str) -> Backend:
    if "://" not in place:
        return Sqlite(Path(place).expanduser().absolute())
    if place.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        return Postgres(place)
    scheme = place.partition("://")[0]
    raise ConfigurationError(f"storage must be a folder or a postgresql:// URL, not {scheme}://.")


class Sqlite:
    error: type[Exception] = sqlite3.Error
    _PASSING = ("BUSY", "LOCKED", "NOMEM", "READONLY", "IOERR", "FULL", "CANTOPEN", "PROTOCOL")

    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = folder
        self._file = folder / SQLITE_FILE

    def __str__(self) -> str:
        return str(self.folder)

    def engine(self) -> Engine:
        if not self._file.exists():
            self._make_private()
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

    def set_up(self, driver: Any) -> None:
        # Changing the journal mode fails at once, with no wait, if another process is at it too.
        with FileLock(self._file.with_name("setup.lock"), timeout=WAIT_SECONDS):
            driver.execute("PRAGMA journal_mode=WAL")

    def begin(self, driver: Any, *, alone: bool, deadline: float) -> None:
        # SQLite's own wait sleeps longer and longer, so a writer that has waited loses to each newcomer.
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

    def commit(self, driver: Any) -> None:
        driver.execute("COMMIT")  # Unlike `commit()`, this fails if SQLite has already rolled back.

    def may_pass(self, error: Any) -> bool:
        return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(self._PASSING)

    def _make_private(self) -> None:
        folder = self._file.parent
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A folder that holds other things too, such as a project's root, keeps its mode and stays in git.
        if not any(folder.iterdir()):
            if folder.stat().st_mode & 0o077:
                folder.chmod(0o700)
            (folder / ".gitignore").write_text("*\n")
        self._file.touch(mode=0o600)


class Postgres:
    folder: Path | None = None
    error: type[Exception] = OSError  # Until the driver is imported.
    # A client that freezes or is cut off in a transaction must not hold its locks for long.
    _BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '60s'"
    _BEGIN_ALONE = f"{_BEGIN}; SELECT pg_advisory_xact_lock({0x6C675F6C6561726E})"
    _DEFAULTS = (("connect_timeout", "3"), ("application_name", "lg-learning"), ("keepalives_idle", "30"))

    def __init__(self, place: str) -> None:
        try:
            url = make_url(place)
        except (ArgumentError, ValueError):
            url = None
        # The URL is not quoted, nor the cause chained: what was taken for a host or port may be a password.
        if url is None or "@" in f"{url.host}{url.database}":
            raise ConfigurationError("The storage URL is malformed. In a password, write @ as %40.")
        self._url = url.set(drivername="postgresql+psycopg", query={**dict(self._DEFAULTS), **url.query})

    def __str__(self) -> str:
        return str(self._url.set(drivername="postgresql", query={}))

    def engine(self) -> Engine:
        try:
            import psycopg
        except ImportError as error:
            raise ConfigurationError('Postgres needs the "postgres" extra of lg-learning.') from error
        self.error = psycopg.Error
        engine = create_engine(
            self._url,
            client_encoding="utf8",
            max_overflow=16,
            pool_timeout=patience.IN_A_RUN.seconds,
            **_ENGINE_OPTIONS,
        )

        class Impatient(psycopg.Connection[Any]):
            """A timeout on the server would not help when it is the server, or the network, that hangs."""

            def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
                try:
                    return super().wait(gen, interval, timeout or patience.current.get().seconds)
                except psycopg.OperationalError:
                    if self.pgconn.transaction_status == psycopg.pq.TransactionStatus.ACTIVE:
                        self.close()
                    raise

        @event.listens_for(engine, "do_connect")
        def connect(_: object, __: object, arguments: Any, options: Any) -> Any:
            return Impatient.connect(*arguments, **options)

        @event.listens_for(engine, "checkout")
        def replace_if_cut(driver: Any, *_: object) -> None:
            """Notice a restart with no round trip: the server has left a farewell, then closed the socket."""
            try:
                driver.pgconn.consume_input()
                driver.pgconn.consume_input()
            except psycopg.OperationalError as error:
                raise DisconnectionError from error

        return engine

    def set_up(self, driver: Any) -> None:
        pass

    def begin(self, driver: Any, *, alone: bool, deadline: float) -> None:
        driver.execute(self._BEGIN_ALONE if alone else self._BEGIN, prepare=False)

    def commit(self, driver: Any) -> None:
        if driver.execute("COMMIT", prepare=False).statusmessage != "COMMIT":
            raise self.error("A statement failed, so the transaction was rolled back.")

    def may_pass(self, error: Any) -> bool:
        import psycopg

        state = getattr(error, "sqlstate", None) or ""
        # Class 54 is a value past a limit. Class 25 is a standby after a failover, or an ended session.
        return state.startswith("25") or (isinstance(error, psycopg.OperationalError) and state[:2] != "54")
