"""Whole tables as plain rows, for exporting and restoring them."""

from base64 import b64decode
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Table, bindparam, false, func, or_, select, true, tuple_, update

from lg_learning.storage import format_1, tables
from lg_learning.storage.connection import Condition, Prepared, Repository, all_rows_of, upsert
from lg_learning.storage.costs import DERIVED_COLUMNS
from lg_learning.storage.partitions import SETUP_PREFIX, PartitionRepository
from lg_learning.storage.records import LINEAGE, TurnRepository
from lg_learning.storage.tables import partitions, records, traces, usage
from lg_learning.storage.traces import costs_in
from lg_learning.types import LESSONS, TURNS, Scope

TableRow = dict[str, Any]
"""A row's values by column name."""

PAGE_ROWS = 200
_DERIVED = (tables.units, tables.tallies, tables.tool_days, tables.snapshots)  # Recomputed after a restore.
_FIRST = (tables.properties, partitions, records, tables.definitions, traces)
# Spans are left out: they are raw copies of traces, and are kept only briefly.
_REST = [table for table in tables.metadata.sorted_tables if table not in (*_FIRST, *_DERIVED, tables.spans)]
_TABLES = {table.name.removeprefix("lg_"): table for table in (*_FIRST, *_REST)}
TABLE_NAMES = tuple(_TABLES)
"""The exported tables, in the order in which they must be restored."""

# Columns that have a meaning in one database only.
_LOCAL_COLUMNS = {
    "scopes": ("version", "epoch"),
    "records": ("scope", "version", "terms"),
    "traces": ("seq", "lease", "lease_until", *DERIVED_COLUMNS),
    "usage": ("id",),
}
_JSON_COLUMNS: dict[str, dict[str, type]] = {
    "properties": {"value": object},
    "records": {"data": dict, "meta": dict, "sources": list, "threads": list, "traces": list},
    "traces": {"body": object},  # A corrupt body is exported as a string.
    "definitions": {"body": dict},
    "injections": {"body": dict},
}
# These properties are exported, as are those named by `SETUP_PREFIX` and a list that starts with a project.
_EMBEDDER_PREFIXES = ("embedder:", "sweep:")


class ColumnSpec(NamedTuple):
    """What an exported row may hold in one column."""

    types: tuple[type, ...]
    optional: bool


class RecordHeader(NamedTuple):
    """The columns that identify a record in another database, and decide between two copies of it."""

    id: int
    project: str
    store: str
    created_at: float
    user_id: str | None
    reach: str
    key: str
    status: str
    first_id: int | None
    superseded_by: int | None
    updated_at: float
    tenant_id: str | None

    @property
    def identity(self) -> tuple[object, ...]:
        """What all copies have in common. A lesson loses its user when it is shared."""
        return self.project, self.store, self.created_at, self.user_id if self.reach == "user" else None


_HEADERS = select(*records.c[RecordHeader._fields])
_HEADER_BY_ID = Prepared(lambda _: _HEADERS.where(records.c.id == bindparam("id")))
_SAME_USAGE = Prepared(
    lambda _: select(usage.c.id).where(
        *(usage.c[name] == bindparam(name) for name in ("project", "at", "seconds"))
    )
)


@cache
def exported_columns(name: str) -> dict[str, ColumnSpec]:
    """The columns of a table that an export holds."""
    types = {str: (str,), bytes: (str,), int: (int,), float: (float, int)}
    nested = _JSON_COLUMNS.get(name, {})
    return {
        "".join(each.name): ColumnSpec(  # orjson refuses SQLAlchemy's subclass of str as a key.
            (nested[each.name],) if each.name in nested else types[each.type.python_type],
            bool(each.nullable),
        )
        for each in _TABLES[name].c
        if each.name not in _LOCAL_COLUMNS.get(name, ())
    }


def to_stored(name: str, row: TableRow) -> TableRow:
    """Convert an exported row to the values that its table takes."""
    values: TableRow = {column: row.get(column) for column in exported_columns(name)}
    for column in _JSON_COLUMNS.get(name, ()):
        corrupt = column == "body" and isinstance(row[column], str)
        values[column] = row[column] if corrupt else orjson.dumps(row[column]).decode()
    if name == "traces":
        values |= costs_in(values["body"])
    if values.get("vector"):
        values["vector"] = b64decode(values["vector"])
    return values


def _to_exported(name: str, stored: Mapping[Any, Any]) -> TableRow:
    row = {column: stored[column] for column in exported_columns(name) if stored[column] is not None}
    for column in _JSON_COLUMNS.get(name, ()):
        try:
            row[column] = orjson.loads(row[column])
        except orjson.JSONDecodeError:
            continue
    return row


class ArchiveRepository(Repository):
    """Reads rows in their exported form, and writes the values that `to_stored` makes of them."""

    def project_rows(self, name: str, projects: Sequence[str]) -> Iterator[TableRow]:
        """A table's rows that belong to these projects."""
        table = _TABLES[name]
        if table is tables.properties:
            return (row for row in self._paged(name, true()) if _project_of(row["name"]) in projects)
        if table is partitions:  # Digests of erased users, so that an old log cannot bring them back.
            return self._paged(name, table.c.erased_at.is_not(None))
        # `+ ""` disables the project's index, so pages follow the primary key and need no sort.
        return self._paged(name, (table.c.project + "").in_(projects))

    def user_rows(self, name: str, scope: Scope) -> Iterator[TableRow]:
        """A table's rows that belong to the scope's user alone or, if it has none, to its tenant."""
        if _TABLES[name] is tables.properties:
            return self.project_rows(name, [scope.project])
        return self._paged(name, _private_rows(_TABLES[name], scope))

    def record_row(self, record_id: int) -> TableRow:
        return next(self._paged("records", records.c.id == record_id))

    def _paged(self, name: str, where: Condition) -> Iterator[TableRow]:
        """Read a page at a time, since the Postgres driver holds a whole result in memory."""
        key = list(_TABLES[name].primary_key)
        query = select(_TABLES[name]).where(where).order_by(*key).limit(PAGE_ROWS)
        after: Condition = true()
        while page := self._sql.run(query.where(after)).mappings().all():
            yield from (_to_exported(name, row) for row in page)
            after = tuple_(*key) > tuple_(*(page[-1][column.name] for column in key))

    def record_headers(self, projects: Sequence[str]) -> list[RecordHeader]:
        """The headers of the projects' records, oldest first, without past turns."""
        query = _HEADERS.where(records.c.project.in_(projects), records.c.store != TURNS)
        return [RecordHeader(*row) for row in self._sql.run(query.order_by(records.c.id))]

    def same_turn(self, values: TableRow) -> RecordHeader | None:
        """The stored turn with the same thread, message id and text."""
        turns = TurnRepository(self._sql).with_message_id(values["scope"], values["key"], values["thread_id"])
        for id, _, meta in turns:
            if orjson.loads(meta).get("checksum") == orjson.loads(values["meta"]).get("checksum"):
                return RecordHeader(*self._sql.fast(_HEADER_BY_ID, {"id": id})[0])
        return None

    def duplicate_keys(self, project: str) -> list[tuple[str, str, str]]:
        """Each partition, store and key that has more than one active record."""
        key = records.c["scope", "store", "key"]
        active = (records.c.project == project, records.c.store != TURNS, records.c.status == "active")
        query = select(*key).where(*active).group_by(*key).having(func.count() > 1)
        return [(row.scope, row.store, row.key) for row in self._sql.run(query)]

    def upgrade_lessons(self, record_ids: Collection[int]) -> None:
        """Do for the lessons of a format-1 export what the migration does for a database's."""
        format_1.upgrade_lessons(self._sql.core, record_ids)

    def lock_record_ids(self) -> int:
        """Stop others from taking record ids until the commit, and return the last one given out."""
        if self._sql.dialect.name == "sqlite":
            query = "SELECT max(seq) FROM sqlite_sequence WHERE name = 'lg_records'"
        else:
            # On Postgres, runs append while this transaction is open.
            self._sql.driver.execute("LOCK TABLE lg_records IN EXCLUSIVE MODE")
            query = "SELECT pg_sequence_last_value(pg_get_serial_sequence('lg_records', 'id'))"
        return int(self._sql.driver.execute(query).fetchone()[0] or 0)

    def reserve_record_ids(self, last: int) -> None:
        """Make the database give out only ids above `last`."""
        execute = self._sql.driver.execute
        if self._sql.dialect.name == "sqlite":
            execute("DELETE FROM sqlite_sequence WHERE name = 'lg_records'")
            execute("INSERT INTO sqlite_sequence VALUES ('lg_records', ?)", (last,))
        elif last:
            execute("SELECT setval(pg_get_serial_sequence('lg_records', 'id'), %s)", (last,))

    def insert(self, name: str, values: TableRow) -> bool:
        """Insert the row unless it is already there, and return whether it was inserted."""
        if name == "usage" and self._sql.fast(_SAME_USAGE, values):  # Its exported rows have no key.
            return False
        return bool(self._sql.fast(_insert(name, tuple(values)), values))

    def insert_record(self, values: TableRow) -> int | None:
        """Insert a record and return its id, or `None` if the id in `values` is taken."""
        added = self._sql.fast(_insert("records", tuple(values)), values)
        return added[0][0] if added else None

    def replace_record(self, record_id: int, values: TableRow) -> bool:
        """Overwrite a record, and return whether it still existed."""
        former = self._sql.run(select(records.c.scope).where(records.c.id == record_id)).scalar()
        if former and former != values["scope"]:
            PartitionRepository(self._sql).invalidate(former)
        return bool(self._sql.run(update(records).where(records.c.id == record_id), values).rowcount)

    def merge_erasure(self, partition: str, erased_at: float) -> None:
        """Note when a partition's user was forgotten, unless a later time is stored."""
        PartitionRepository(self._sql).next_version(partition)
        earlier = or_(partitions.c.erased_at.is_(None), partitions.c.erased_at < erased_at)
        self._sql.run(
            update(partitions).where(partitions.c.scope == partition, earlier).values(erased_at=erased_at)
        )


def _private_rows(table: Table, scope: Scope) -> Condition:
    """Match a user's or a tenant's rows in any table. A user's leave out shared records."""
    if "project" not in table.c:
        return false()
    private = all_rows_of(records, scope)
    if scope.user_id is not None:
        private &= records.c.reach.in_(("user", "owner"))
    if table is records:
        return private
    if table is tables.injected_lines:
        theirs = table.c.record_id.in_(select(records.c.id).where(private))
    elif "owner" in table.c:
        return all_rows_of(table, scope)
    elif "trace_id" in table.c:
        theirs = table.c.trace_id.in_(select(traces.c.id).where(all_rows_of(traces, scope)))
    elif table is tables.definitions:
        theirs = table.c.id.in_(select(traces.c.definition_id).where(all_rows_of(traces, scope)))
    elif "lesson" in table.c:
        theirs = table.c.lesson.in_(select(LINEAGE).where(private, records.c.store == LESSONS))
    else:
        return false()
    return (table.c.project == scope.project) & theirs


def _project_of(property_name: str) -> str | None:
    """The project that a property describes, if it is one that is exported."""
    if property_name.startswith(_EMBEDDER_PREFIXES):
        return property_name.partition(":")[2]
    if property_name.startswith(SETUP_PREFIX):
        return str(orjson.loads(property_name.removeprefix(SETUP_PREFIX))[0])
    return None


@cache
def _insert(name: str, columns: tuple[str, ...]) -> Prepared:
    table = _TABLES[name]
    given: dict[str, Any] = {column: bindparam(column) for column in columns}
    return Prepared(
        lambda dialect: upsert(table, dialect).values(given).on_conflict_do_nothing().returning(table.c[0])
    )
