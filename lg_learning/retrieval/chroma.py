"""Chroma as a rebuildable index of the shared lessons.

It holds ids, vectors and partition ids, and no text. SQL decides what is served, so a stale index is safe.
"""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from secrets import token_hex
from threading import RLock
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar
from urllib.parse import urlsplit
from zlib import crc32

from filelock import FileLock, Timeout

from lg_learning.errors import ConfigurationError, StorageError
from lg_learning.retrieval import vectors
from lg_learning.retrieval.vectors import Floats
from lg_learning.runtime.breaker import GuardedService
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.storage import locks
from lg_learning.storage.database import Database, Session
from lg_learning.storage.partitions import LAST_ID
from lg_learning.storage.vectors import VectorChange

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from chromadb.api.models.Collection import Collection

T = TypeVar("T")

_PROPERTY = "chroma"
_STEP_ROWS = 2000
_STEP_SECONDS = 20.0
_ROWS_IN_A_SEARCH = 256  # The most changes that a search copies before it falls back to exact search.
_CLOSE_SECONDS = 5.0
_CORRUPTION_ERRORS = ("InternalError", "PanicException")
_HNSW: Any = {"hnsw": {"space": "cosine", "ef_search": 128}}


@dataclass
class _SyncedCollection:
    """A partition's collection, and the `(version, id)` position up to which it has been synced."""

    client: "ClientAPI"
    collection: "Collection"
    cursor: tuple[int, int]
    epoch: int
    batch_size: int
    checksums: dict[int, int] = field(default_factory=dict)
    """Of the vectors that were written, so that a lesson whose evidence changed is not sent again."""

    def batches(self, ids: list[int]) -> Iterator[list[int]]:
        """Split ids into lists that fit one request."""
        return (ids[start : start + self.batch_size] for start in range(0, len(ids), self.batch_size))


class ChromaIndex:
    """Copies lessons' vectors from SQL to Chroma, one collection per partition, and queries them."""

    def __init__(self, db: Database, connection: "ChromaConnection", reporter: ErrorReporter) -> None:
        self._db = db
        self._synced: dict[str, _SyncedCollection] = {}
        self._closed = False
        self.connection = connection
        self.service = GuardedService(
            "Chroma", StorageError, "Lessons are searched exactly until it is back.", reporter
        )

    def usable(self) -> bool:
        return not (self._closed or self.service.breaker.is_open) and self.connection.available()

    def nearest(
        self, partition: str, space_id: str, queries: Floats, count: int, timeout: float
    ) -> list[int] | None:
        """The ids of the lessons nearest to each query, or `None` if Chroma cannot tell just now."""
        if count > self.connection.max_records or not self.usable():
            return None
        try:
            return self._call(
                partial(self._nearest, partition, space_id, queries, count, timeout / 20), timeout
            )
        except StorageError:
            return None

    def step(self, partitions: Iterable[str], space_id: str) -> bool:
        """Sync one batch of changes in these partitions or any searched earlier. True if more are left."""
        for partition in {*partitions, *self._synced.copy()}:
            if (partition in self._synced or self._has_lessons(partition)) and self.usable():
                with suppress(StorageError):
                    if self._call(partial(self._step, partition, space_id), _STEP_SECONDS, background=True):
                        return True
        return False

    def retry_now(self) -> None:
        """End any pause, and look again at what a server holds."""
        self.service.breaker.retry_now()
        if isinstance(self.connection, RemoteChroma):
            self._synced = {}

    def discard(self) -> bool:
        """Start a new generation, since Chroma's files keep deleted vectors. False if the old one lingers.

        Whichever process next uses Chroma then removes it.
        """
        with self._db.write() as tx:
            if not (names := tx.properties.get(_PROPERTY)):
                return True
            tx.properties.put(_PROPERTY, {**names, "generation": token_hex(4)})
        self._synced.clear()
        try:
            if isinstance(self.connection, EmbeddedChroma):
                return self.connection.wipe()
            self.service.breaker.retry_now()
            self.service.call(self._drop_old_generations, 10, background=True)
        except (StorageError, OSError):
            return False
        return True

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.service.close(native=isinstance(self.connection, EmbeddedChroma))
            self.connection.close()

    def _has_lessons(self, partition: str) -> bool:
        with self._db.read() as session:
            return session.vectors.has_lessons(partition)

    def _call(self, work: Callable[[], T], timeout: float, *, background: bool = False) -> T:
        def attempts() -> T:
            if self._synced:
                with suppress(Exception):
                    return work()
                self._synced = {}  # A server that was restarted may have lost the collection.
            try:
                return work()
            except BaseException as error:  # Damaged files make Chroma's core panic, which is no Exception.
                if (
                    isinstance(self.connection, EmbeddedChroma)
                    and type(error).__name__ in _CORRUPTION_ERRORS
                    and not self._closed
                ):
                    self.discard()
                raise

        try:
            return self.service.call(attempts, timeout, background=background)
        except StorageError:
            if isinstance(self.connection, RemoteChroma):
                self.connection.abandon()
            raise

    def _nearest(
        self, partition: str, space_id: str, queries: Floats, count: int, wait: float
    ) -> list[int] | None:
        # Not while a long catch-up holds the lock: exact search answers sooner.
        if not (lock := self.connection.lock).acquire(timeout=wait):
            return None
        try:
            synced = self._open_collection(partition, space_id)
            if self._sync(synced, partition, space_id, _ROWS_IN_A_SEARCH):
                return None
        finally:
            lock.release()
        found = synced.collection.query(queries, n_results=count, include=[])
        return [int(each) for ids in found["ids"] for each in ids]

    def _step(self, partition: str, space_id: str) -> bool:
        with self.connection.lock:
            return not self._closed and self._sync(
                self._open_collection(partition, space_id), partition, space_id, _STEP_ROWS
            )

    def _names(self) -> tuple[str, str]:
        """The prefix of this database's collections, since a server may be shared, and the generation."""

        def choose(tx: Session) -> Any:
            names = tx.properties.get(_PROPERTY) or {"id": token_hex(6), "generation": token_hex(4)}
            tx.properties.put(_PROPERTY, names)
            return names

        names = self._db.get_property(_PROPERTY) or self._db.transact(choose, [locks.named(_PROPERTY)])
        return f"lg-{names['id']}-", names["generation"]

    def _drop_old_generations(self, partition: str = "", keep: str = "") -> None:
        prefix, generation = self._names()
        client = self.connection.client(generation)
        for name in [each.name for each in client.list_collections() if each.name.startswith(prefix)]:
            if not name.startswith(prefix + generation) or (partition and partition in name and name != keep):
                client.delete_collection(name)

    def _open_collection(self, partition: str, space_id: str) -> _SyncedCollection:
        prefix, generation = self._names()
        client, name = self.connection.client(generation), f"{prefix}{generation}-{partition}-{space_id}"
        synced = self._synced.get(partition)
        if synced is None or synced.client is not client or synced.collection.name != name:
            self._drop_old_generations(partition, keep=name)
            collection = client.get_or_create_collection(name, configuration=_HNSW, embedding_function=None)
            saved = collection.metadata or {}
            cursor = saved.get("version", 0), saved.get("after", 0)
            server_limit = client.get_max_batch_size()  # Negative if the server states none.
            batch_size = (
                min(server_limit, self.connection.max_records)
                if server_limit > 0
                else self.connection.max_records
            )
            synced = self._synced[partition] = _SyncedCollection(
                client, collection, cursor, saved.get("epoch", 0), batch_size
            )
        return synced

    def _sync(self, synced: _SyncedCollection, partition: str, space_id: str, limit: int) -> bool:
        """Copy up to `limit` changed lessons. True if more are left."""
        with self._db.read() as session:
            version, epoch = session.partitions.versions((partition,)).get(partition, (0, 0))
        if (version, LAST_ID) == synced.cursor and epoch == synced.epoch:
            return False
        # A version from the future means that the database was restored from a backup.
        if restored := version < synced.cursor[0]:
            synced.cursor = (0, 0)
            synced.checksums.clear()
        changed = (restored or epoch != synced.epoch) and self._delete_removed(synced, partition)
        with self._db.read() as session:
            rows = session.vectors.lesson_changes(partition, space_id, synced.cursor, limit)
        changed = self._write(synced, partition, rows) or changed
        more = len(rows) == limit
        synced.cursor, synced.epoch = ((rows[-1].version, rows[-1].id) if more else (version, LAST_ID)), epoch
        if changed:
            synced.collection.modify(
                metadata={"version": synced.cursor[0], "after": synced.cursor[1], "epoch": epoch}
            )
        return more

    def _write(self, synced: _SyncedCollection, partition: str, rows: list[VectorChange]) -> bool:
        served = {row.id: row.vector for row in rows if row.vector}
        checksums = {row.id: crc32(row.vector or b"") for row in rows}
        changed = [id for id, checksum in checksums.items() if synced.checksums.get(id) != checksum]
        for gone in synced.batches([id for id in changed if id not in served]):
            synced.collection.delete([*map(str, gone)])
        for new in synced.batches([id for id in changed if id in served]):
            found = vectors.unpack([served[id] for id in new])
            synced.collection.upsert([*map(str, new)], found, [{"owner": partition}] * len(new))
        synced.checksums.update(checksums)
        return bool(changed)

    def _delete_removed(self, synced: _SyncedCollection, partition: str) -> bool:
        starts = range(0, synced.collection.count(), synced.batch_size)
        pages = (synced.collection.get(limit=synced.batch_size, offset=start, include=[]) for start in starts)
        held = {int(each) for page in pages for each in page["ids"]}
        with self._db.read() as session:
            removed = [*held - session.vectors.record_ids(partition)]
        for gone in synced.batches(removed):
            synced.collection.delete([*map(str, gone)])
        for each in removed:
            synced.checksums.pop(each, None)
        return True


class ChromaConnection(ABC):
    """A way to reach Chroma: embedded in this process, or on a server."""

    kind: str
    max_records = 2000
    """The most records to write, or to ask for, in one request."""

    def __init__(self) -> None:
        self.lock = RLock()
        """Held while Chroma is being written to."""
        self._client: ClientAPI | None = None

    @abstractmethod
    def client(self, generation: str) -> "ClientAPI":
        """The client. It is a new object whenever Chroma's contents may have been replaced."""

    def available(self) -> bool:
        """Whether this process may use it. Imports nothing."""
        return True

    def close(self) -> None:
        self._stop()

    def _stop(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()  # type: ignore[attr-defined]


class RemoteChroma(ChromaConnection):
    """A Chroma server, reached by its URL or through the app's own client."""

    max_records = 300  # Chroma Cloud's quota, for writes and for results.

    def __init__(self, target: "str | ClientAPI") -> None:
        super().__init__()
        self.kind = "server" if isinstance(target, str) else "client"
        self._target = target

    def client(self, generation: str) -> "ClientAPI":
        if not isinstance(self._target, str):
            return self._target
        if self._client is None:
            import chromadb

            url = urlsplit(self._target)
            secure = url.scheme == "https"
            self._client = chromadb.HttpClient(
                self._target.rstrip("/"),
                url.port or (443 if secure else 80),
                ssl=secure,
                settings=chromadb.config.Settings(anonymized_telemetry=False),
            )
        return self._client

    def abandon(self) -> None:
        """Stop waiting for calls in flight: Chroma's HTTP client has no timeout, so they may never end."""
        self.lock = RLock()
        self._stop()


class EmbeddedChroma(ChromaConnection):
    """Chroma in the storage folder. A file lock picks one owner, since two writers lose vectors."""

    kind = "embedded"
    _open: ClassVar[dict[tuple[int, Path], "EmbeddedChroma"]] = {}
    _started_by: ClassVar[int | None] = None

    @classmethod
    def shared(cls, folder: Path) -> "EmbeddedChroma":
        """The machines of one process share a folder's lock and client."""
        folder = folder.resolve()
        connection = cls._open.setdefault((os.getpid(), folder), cls(folder))
        connection._users += 1
        return connection

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._root = folder / "chroma"
        self._owner = FileLock(folder / "chroma.lock", thread_local=False, blocking=False)
        self._users = 0
        self._path: Path | None = None

    def available(self) -> bool:
        if self._started_by not in (None, os.getpid()):
            return False  # Chroma's threads do not survive a fork, and a child that calls it hangs.
        if not self._owner.is_locked and self._users:
            try:
                self._owner.acquire()
            except (Timeout, OSError):
                return False
        return self._owner.is_locked

    def client(self, generation: str) -> "ClientAPI":
        path = self._root / generation
        with self.lock:
            if not self.available():
                raise StorageError("Another process owns the embedded Chroma.")
            if self._client is None or path != self._path or not (path / "chroma.sqlite3").exists():
                self._stop()
                for other in self._root.glob("*"):
                    if other != path:
                        shutil.rmtree(other, ignore_errors=True)
                EmbeddedChroma._started_by = os.getpid()
                self._client, self._path = _start_embedded(path), path
            return self._client

    def wipe(self) -> bool:
        """Remove every file, if they are ours to remove."""
        with self.lock:
            if self._root.exists() and self.available():
                self._stop()
                shutil.rmtree(self._root)
        return not self._root.exists()

    def close(self) -> None:
        self._users -= 1
        if not self._users and self.lock.acquire(timeout=_CLOSE_SECONDS):
            try:
                self._stop()
                self._owner.release(force=True)
            finally:
                self.lock.release()


def connection_for(chroma: "str | ClientAPI | None", folder: Path | None) -> ChromaConnection | None:
    """The connection for the `chroma` argument. With none given, Postgres storage has no Chroma."""
    if chroma is None:
        return EmbeddedChroma.shared(folder) if folder else None
    if isinstance(chroma, str) and urlsplit(chroma).scheme not in ("http", "https"):
        raise ConfigurationError("chroma must be an http:// or https:// URL, or a Chroma client.")
    if not isinstance(chroma, str) and not hasattr(chroma, "get_or_create_collection"):
        raise ConfigurationError(f"chroma must be a URL or a Chroma client, not {type(chroma).__name__}.")
    return RemoteChroma(chroma)


def _start_embedded(path: Path) -> "ClientAPI":
    import chromadb

    try:
        return chromadb.PersistentClient(path, chromadb.config.Settings(anonymized_telemetry=False))
    except BaseException:
        # Chroma keeps a system that failed to start, and would hand it to the next client of this path.
        _running_systems().pop(str(path), None)
        raise


def _running_systems() -> dict[str, Any]:
    """Chroma's registry of systems by path. This is the only private part of Chroma that we use.

    If it has moved, an empty one stands in. A failed start may then repeat until the process restarts, and
    lessons are searched exactly meanwhile.
    """
    try:
        from chromadb.api.shared_system_client import SharedSystemClient

        return SharedSystemClient._identifier_to_system
    except (ImportError, AttributeError):
        return {}
