"""Which partitions serve a scope, and the cache that keeps their indexes in step with SQL."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from math import inf
from operator import attrgetter
from threading import Lock
from typing import NamedTuple

from cachetools import LRUCache

from lg_learning.retrieval.index import PartitionIndex
from lg_learning.retrieval.ranking import PartitionView
from lg_learning.retrieval.snapshots import Snapshots
from lg_learning.runtime import clock
from lg_learning.storage.database import Database
from lg_learning.storage.partitions import partition_for
from lg_learning.stores.definitions import Store, turns_are_searchable
from lg_learning.types import ALL_TENANTS, LESSONS, TURNS, Record, Scope, Visibility

MAX_BYTES = 192 * 2**20


class PartitionPlan(NamedTuple):
    """What a search reads from one partition."""

    visibility: Visibility
    namespace: str | None
    stores: frozenset[str]
    thread_stores: frozenset[str]
    """The stores of which only the records of the run's own thread are read."""
    of_tenant: bool = False
    """Whether it is one tenant's. Those stay out of Chroma, where each collection costs memory and files."""

    @property
    def shares_lessons(self) -> bool:
        return LESSONS in self.stores and self.visibility != "owner"


class PartitionPlanner:
    """Works out from the stores' definitions which partitions serve a scope."""

    def __init__(self, stores: Mapping[str, Store]) -> None:
        self._stores = stores
        turns = [TURNS] if turns_are_searchable(stores) else []
        facts = [name for name, each in stores.items() if each.quotes_user and each.scope != "thread"]
        self.all_stores = frozenset([*stores, *turns])
        self.memory_stores = frozenset([*facts, *turns])
        self._cached_plans = lru_cache(maxsize=64)(self._plan)
        self._for_all_tenants = lru_cache(maxsize=64)(self._common_plans)
        self._cached_by_partition = lru_cache(maxsize=1024)(self._by_partition)

    def plans(self, scope: Scope, stores: Collection[str]) -> Mapping[str, PartitionPlan]:
        """The plan for each partition that serves the scope, by id. Shared partitions come first."""
        # Without the ids that change from run to run, so that the cache is hit.
        varies = (scope.thread_id, scope.trace_id, scope.namespace) != (None, None, None)
        stable = replace(scope, thread_id=None, trace_id=None, namespace=None) if varies else scope
        return self._cached_by_partition(frozenset(stores), stable, scope.owner)

    def _by_partition(
        self, stores: frozenset[str], scope: Scope, owner: str | None
    ) -> dict[str, PartitionPlan]:
        owners = [scope.crowd.owner, owner] if scope.user_id is None else [owner]
        own = {
            partition_for(
                replace(scope, namespace=each.namespace) if each.namespace else scope, each.visibility, holder
            ): each
            for each in self._cached_plans(stores, scope.tenant_id is not None)
            for holder in owners
            if not (each.visibility == "user" and scope.user_id is None)
            and not (each.visibility == "owner" and holder is None)
        }
        return self._for_all_tenants(stores, scope.project, scope.agent) | own

    def _common_plans(self, stores: frozenset[str], project: str, agent: str) -> dict[str, PartitionPlan]:
        """The partitions of the lessons that serve all tenants."""
        common = Scope(project, agent, tenant_id=ALL_TENANTS)
        return {
            partition_for(replace(common, namespace=each.namespace), each.visibility): each
            for each in self._cached_plans(stores, False)
            if each.shares_lessons
        }

    def _plan(self, stores: frozenset[str], of_tenant: bool) -> list[PartitionPlan]:
        stores_by_visibility: dict[tuple[Visibility, str | None], set[str]] = {}
        for name in sorted(stores & self.all_stores):
            for visibility in self._visibilities(self._stores.get(name)):
                stores_by_visibility.setdefault(visibility, set()).add(name)
        by_thread = {name for name, store in self._stores.items() if store.scope == "thread"}
        plans = [
            PartitionPlan(*visibility, frozenset(names - by_thread), frozenset(names & by_thread), of_tenant)
            for visibility, names in stores_by_visibility.items()
        ]
        return sorted(plans, key=lambda each: each.visibility == "owner")

    @staticmethod
    def _visibilities(store: Store | None) -> list[tuple[Visibility, str | None]]:
        """Each visibility and namespace that the store's records can have. `None` is past turns."""
        if store is None or store.personal:
            return [("user", None)]
        own: tuple[Visibility, str | None] = (
            ("namespace", store.namespace) if store.namespace else ("agent", None)
        )
        return [own, ("project", None), ("owner", store.namespace)] if store.subject == "agent" else [own]


class CachedPartition:
    """One partition's index, and the version that it is up to date with.

    Hold `lock` while using it. Only `has_lesson` takes the lock itself.
    """

    def __init__(
        self,
        name: str,
        db: Database,
        stores: Mapping[str, Store],
        served: Collection[str],
        snapshots: Snapshots,
    ) -> None:
        self.name = name
        self.lock = Lock()
        self.index = PartitionIndex(stores)
        self.version = self.epoch = self.counted_bytes = self.rows_loaded = 0
        self.space_id = ""
        self._db = db
        self._served = served
        self._snapshots = snapshots
        self._view: PartitionView | None = None

    @property
    def view(self) -> PartitionView:
        now = clock.seconds()
        if self._view is None or self._view.expires <= now:
            self._view = PartitionView(self.index, self._served, now)
        return self._view

    def sync(self, version: int, epoch: int, space_id: str) -> None:
        """Load the rows that changed, or all of them if rows were removed or the embedder changed."""
        mostly_inactive = self.index.inactive > self.index.size // 2 + 256
        if (epoch, space_id) != (self.epoch, self.space_id) or version < self.version or mostly_inactive:
            self.epoch, self.space_id = epoch, space_id
            if self.index.size > 1 or self.version:
                self._clear()
        if version > self.version:
            self._load(version)

    def records(self, rows: Sequence[int]) -> dict[int, Record]:
        """The full records of these rows, leaving out any that were just removed."""
        index = self.index
        if ids := [index.entry(row).id for row in rows if row not in index.records]:
            with self._db.read() as session:
                found = session.records.by_ids(ids).values()
            index.records |= {index.row_of[each.id]: each for each in found if each.status == "active"}
        return {row: index.records[row] for row in rows if row in index.records}

    def has_lesson(self, key: str) -> bool:
        with self.lock:
            return bool(self.view.live[self.index.lesson_by_key.get(key, 0)])

    def lessons(self) -> list[int]:
        """The rows of the active lessons."""
        return self.view.of_stores(frozenset([LESSONS])).nonzero()[0].tolist()

    def _clear(self) -> None:
        self.index, self.version, self._view = PartitionIndex(self.index.stores), 0, None

    def _load(self, version: int) -> None:
        with self._db.read() as session:
            if not self.version and (found := self._snapshots.load(session, self.name, self.space_id)):
                self.version, self.index, self._view = found
                if self.version >= version:
                    return
            index = self.index
            for rows in session.partitions.changes(self.name, self.version, self.space_id):
                shape, view, self._view = (index.size, index.inactive), self._view, None
                try:
                    index.update(rows)
                except BaseException:
                    self._clear()
                    raise
                self.rows_loaded += len(rows)
                if shape == (index.size, index.inactive):
                    self._view = view
        self.version = version


class PartitionCache:
    """The partitions that were searched most recently, up to `MAX_BYTES`."""

    def __init__(
        self, db: Database, stores: Mapping[str, Store], served: Collection[str], snapshots: Snapshots
    ) -> None:
        self._db = db
        self._new_partition = partial(
            CachedPartition, db=db, stores=stores, served=served, snapshots=snapshots
        )
        self._lock = Lock()
        # `_account` evicts, since the partitions of one search have to stay even if they exceed the limit.
        self._partitions: LRUCache[str, CachedPartition] = LRUCache(inf, attrgetter("counted_bytes"))
        self.rows_loaded = 0

    @property
    def nbytes(self) -> int:
        return int(self._partitions.currsize)

    def __len__(self) -> int:
        return len(self._partitions)

    def current(self, names: Sequence[str], space_id: str) -> list[CachedPartition]:
        """The named partitions that exist, up to date. If nothing has changed, this is one query."""
        versions = self._versions(names) if names else {}
        with self._lock:
            found = [self._get_or_create(name) for name in names if name in versions]
        for partition in found:
            version, epoch = versions[partition.name]
            if (partition.version, partition.epoch, partition.space_id) != (version, epoch, space_id):
                with partition.lock:
                    # Another thread may have loaded a newer version, so check before reloading.
                    if version < partition.version:
                        version, epoch = self._versions([partition.name]).get(partition.name, (0, -1))
                    partition.sync(version, epoch, space_id)
                self._account(partition, in_use=len(found))
        return found

    def _versions(self, names: Sequence[str]) -> dict[str, tuple[int, int]]:
        with self._db.read() as session:
            return session.partitions.versions(names)

    def _account(self, partition: CachedPartition, *, in_use: int) -> None:
        """Record the partition's new size, and evict the least recently used ones to make room."""
        with self._lock:
            self.rows_loaded, partition.rows_loaded = self.rows_loaded + partition.rows_loaded, 0
            if self._partitions.get(partition.name) is partition:
                partition.counted_bytes = partition.index.nbytes
                self._partitions[partition.name] = partition
            while self.nbytes > MAX_BYTES and len(self._partitions) > in_use:
                self._partitions.popitem()

    def clear(self) -> None:
        with self._lock:
            self._partitions.clear()

    def _get_or_create(self, name: str) -> CachedPartition:
        if name not in self._partitions:
            self._partitions[name] = self._new_partition(name)
        return self._partitions[name]
