"""Partitions, the sets of records that are served together, and database-wide properties.

A partition's id is a digest of a `Scope` and a visibility. The tables keep it in columns named `scope`.
Each tenant has its own partitions. Lessons for all tenants are in those of the tenant `ALL_TENANTS`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from hashlib import blake2b
from secrets import token_hex
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Select, bindparam, case, func, select, tuple_, union_all, update

from lg_learning.storage import locks
from lg_learning.storage.connection import Prepared, Repository, Row, saving, upsert
from lg_learning.storage.tables import partitions, properties, records, snapshots
from lg_learning.storage.trace_cache import REMOVAL_MARK
from lg_learning.types import LESSONS, TURNS, Record, Scope, Visibility, scope_of

SETUP_PREFIX = "setup:"
_RAISE_VERSION = Prepared(
    lambda dialect: (
        upsert(partitions, dialect)
        .values(scope=bindparam("scope"), version=1)
        .on_conflict_do_update(
            index_elements=[partitions.c.scope], set_={"version": partitions.c.version + 1}
        )
        .returning(partitions.c.version, partitions.c.erased_at)
    )
)


@lru_cache(maxsize=4096)
def _digest(*parts: str | None) -> str:
    # Hashed, so that a partition's row can outlive an erasure without naming the user. Ids hold no NUL.
    return blake2b("\0".join(part or "" for part in parts).encode(), digest_size=16).hexdigest()


def partition_for(scope: Scope, reach: Visibility, owner: str | None = None) -> str:
    """The id of the partition that holds this scope's records of one visibility."""
    parts = {
        "user": (scope.user_id,),
        "owner": (
            owner or scope.owner,
            scope.namespace,
            None if scope.namespace else scope.agent,
        ),
        "agent": (scope.agent,),
        "namespace": (scope.namespace,),
        "project": (),
    }[reach]
    return _digest(scope.tenant_key, reach, *parts)


def partition_of(record: Record) -> str:
    """The id of the partition that holds the record."""
    return partition_for(scope_of(record), record.reach, record.owner)


LAST_ID = 2**53
_PAGE_ROWS = 4096


class IndexEntry(NamedTuple):
    """What ranking needs of a record."""

    id: int
    standing: int
    at: float
    until: float | None
    store: str
    key: str
    thread_id: str | None
    text: str
    data: str | None
    sources: str | None
    threads: str | None
    text_flags: int


TERMS, VECTOR, VERSION = range(len(IndexEntry._fields) - 1, len(IndexEntry._fields) + 2)
"""A loaded row has these in place of the text flags. One that is not active has no terms."""


def _page() -> Select[Row]:
    # Values that ranking does not need are read as NULL, which saves an object for each row.
    sparse = {
        "data": case((records.c.store != LESSONS, records.c.data)),
        "sources": case((records.c.store != TURNS, records.c.sources)),
        "threads": func.nullif(records.c.threads, "[]"),
    }
    return (
        select(
            *(sparse.get(name, records.c[name]) for name in IndexEntry._fields[:TERMS]),
            case((records.c.status == "active", records.c.terms)),
            case((records.c.embedder == bindparam("stamp"), records.c.vector)),
            records.c.version,
        )
        .where(
            records.c.scope == bindparam("scope"),
            tuple_(records.c.version, records.c.id) > tuple_(bindparam("version"), bindparam("after")),
        )
        .order_by(records.c.version, records.c.id)
        .limit(_PAGE_ROWS)
    )


_CHANGED = Prepared(lambda _: _page())
_ACTIVE = Prepared(lambda _: _page().where(records.c.status == "active"))


class Snapshot(NamedTuple):
    """A search index as it is stored."""

    state: bytes
    entries: bytes
    arrays: bytes


_SNAPSHOT = Prepared(
    lambda _: select(*snapshots.c["version", *Snapshot._fields]).where(
        snapshots.c.scope == bindparam("scope"), snapshots.c.layout == bindparam("layout")
    )
)
_SAVE_SNAPSHOT = saving(snapshots)
_SOME_IDS = select(records.c.id).where(records.c.scope == bindparam("scope")).limit(bindparam("most"))
_SIZE = Prepared(lambda _: select(func.count()).select_from(_SOME_IDS.subquery()))


@cache
def _versions(count: int) -> tuple[Prepared, list[str]]:
    columns = partitions.c.scope, partitions.c.version, partitions.c.epoch
    names = [f"scope{place}" for place in range(count)]
    # Not IN, for which SQLite would fill a temporary table.
    each = [select(*columns).where(partitions.c.scope == bindparam(name)) for name in names]
    return Prepared(lambda _: union_all(*each)), names


class PartitionRepository(Repository):
    """The version of each partition, and the rows that changed since a version."""

    def lock(self, partition: str) -> float | None:
        """Raise the partition's version, which locks it until the commit. Returns when it was last erased."""
        [(self._sql.versions[partition], erased_at)] = self._sql.fast(_RAISE_VERSION, {"scope": partition})
        return erased_at  # type: ignore[no-any-return]

    def lock_against_erasure(self, scope: Scope) -> float:
        """Keep a run's user and tenant from being forgotten until the commit. Returns as `erased_at` does."""
        if scope.tenant_id is not None:
            self._sql.wait_for(locks.of_tenant(scope, shared=True))
        erased_at = None if scope.user_id is None else self.lock(partition_for(scope, "user"))
        return (erased_at or 0) if scope.tenant_id is None else self.erased_at(scope)

    def next_version(self, partition: str) -> int:
        """The version to stamp on each row that this transaction writes in the partition."""
        if partition not in self._sql.versions:
            self.lock(partition)
        return self._sql.versions[partition]

    def invalidate(self, partition: str, *, erased_at: float | None = None) -> None:
        """Tell every cache that rows have left the partition."""
        self.next_version(partition)
        erasure = {} if erased_at is None else {"erased_at": erased_at}
        self._sql.run(
            update(partitions)
            .where(partitions.c.scope == partition)
            .values(epoch=partitions.c.epoch + 1, **erasure)
        )

    def versions(self, wanted: Sequence[str]) -> dict[str, tuple[int, int]]:
        """The version and the epoch of each partition that has ever been written to."""
        statement, names = _versions(len(wanted))
        rows = self._sql.fast(statement, dict(zip(names, wanted, strict=True)))
        return {partition: (version, epoch) for partition, version, epoch in rows}

    def changes(self, partition: str, since: int, stamp: str) -> Iterator[list[Row]]:
        """Pages of the rows written after a version, each with its vector if that embedder made it."""
        values = {"scope": partition, "version": since, "after": LAST_ID, "stamp": stamp}
        while rows := self._sql.fast(_CHANGED if since else _ACTIVE, values):
            yield rows
            if len(rows) < _PAGE_ROWS:
                return
            values["after"], values["version"] = rows[-1][0], rows[-1][VERSION]

    def size(self, partition: str, most: int) -> int:
        """How many rows the partition has, whatever their status, counting no further than `most`."""
        return int(self._sql.fast(_SIZE, {"scope": partition, "most": most})[0][0])

    def snapshot(self, partition: str, layout: str) -> tuple[int, Snapshot] | None:
        """The partition's snapshot and its version. Since then, rows may have been added but not changed."""
        rows = self._sql.fast(_SNAPSHOT, {"scope": partition, "layout": layout})
        return (rows[0][0], Snapshot._make(rows[0][1:])) if rows else None

    def save_snapshot(self, partition: str, version: int, layout: str, snapshot: Snapshot) -> None:
        """Store the snapshot, unless the partition was written to after `version`."""
        if self.versions([partition])[partition][0] == version:
            row = {"scope": partition, "version": version, "layout": layout, **snapshot._asdict()}
            self._sql.fast(_SAVE_SNAPSHOT, row)

    def erased_at(self, scope: Scope) -> float:
        """When the scope's user or its whole tenant was last forgotten, or 0."""
        # A tenant's erasure is noted on the partition of its user with no id.
        marked = {partition_for(each, "user") for each in (scope, replace(scope, user_id=None))}
        rows = self._sql.by_key(partitions, "scope", ("erased_at",), marked)
        return max((at or 0 for (at,) in rows), default=0)


_VALUE = Prepared(lambda _: select(properties.c.value).where(properties.c.name == bindparam("name")))


class PropertyRepository(Repository):
    """Named JSON values that belong to the whole database."""

    def get(self, name: str) -> Any:
        rows = self._sql.fast(_VALUE, {"name": name})
        return orjson.loads(rows[0][0]) if rows else None

    def setups(self, project: str) -> dict[str, dict[str, Any]]:
        """The settings that each agent's app has changed, by agent."""
        rows = self._sql.run(select(properties).where(properties.c.name.startswith(SETUP_PREFIX)))
        named = ((orjson.loads(name.removeprefix(SETUP_PREFIX)), value) for name, value in rows)
        return {agent: orjson.loads(value) for (its_project, agent), value in named if its_project == project}

    def note_removal(self) -> None:
        """Tell every process that what it has read of traces may no longer be used."""
        self.put(REMOVAL_MARK, token_hex(8))

    def put_setup(self, scope: Scope, setup: dict[str, Any], *, replace: bool) -> None:
        """Add to the settings that are noted for an agent, or `replace` them."""
        name = SETUP_PREFIX + orjson.dumps([scope.project, scope.agent]).decode()
        self._sql.wait_for(locks.named(name))
        self.put(name, setup if replace else (self.get(name) or {}) | setup)

    def put(self, name: str, value: Any) -> None:
        text = orjson.dumps(value).decode()
        insert = self._sql.upsert(properties).values(name=name, value=text)
        self._sql.run(insert.on_conflict_do_update(index_elements=[properties.c.name], set_={"value": text}))
