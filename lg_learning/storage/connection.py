"""Running statements on one connection. Only the repositories in this package use this."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import Any, Self, TypeVar

import sqlalchemy
from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    CursorResult,
    Dialect,
    Engine,
    Executable,
    PoolProxiedConnection,
    Table,
    bindparam,
    func,
    or_,
    select,
)
from sqlalchemy.dialects import sqlite

from lg_learning.storage.locks import AdvisoryLock, MissingLockError, covers
from lg_learning.storage.tables import properties
from lg_learning.storage.trace_cache import REMOVAL_MARK, TraceCache
from lg_learning.types import ALL_TENANTS, USER_PREFIX, Scope, owner_prefix

T = TypeVar("T")
Row = tuple[Any, ...]
Values = Mapping[str, Any]
Condition = ColumnElement[bool]
_MAX_IDLE = 4
_KEYS_AT_ONCE = 512


def upsert(table: Table, dialect: Dialect) -> sqlite.Insert:
    """An INSERT with the `on_conflict_*` methods, which are alike in both dialects."""
    if dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]


def matching(table: Table, filters: Values) -> list[Condition]:
    """A condition for each column named: IN for a collection, IS NULL for `None`, and else equality."""
    return [
        table.c[name].in_(value)
        if isinstance(value, Collection) and not isinstance(value, str)
        else table.c[name] == value
        for name, value in filters.items()
    ]


def rows_of(table: Table, scope: Scope) -> Condition:
    """Match the rows of the scope's user. Every query for one user's rows should start from this.

    Where the table requires an `owner`, a scope with no user matches its thread's or its run's rows.
    In any other table it matches none.
    """
    if "owner" in table.c and not table.c.owner.nullable:
        theirs = table.c.owner == (scope.owner or "")
    else:
        theirs = (table.c.user_id == (scope.user_id or "")) & in_tenant(table, scope)
    return (table.c.project == scope.project) & theirs


def in_tenant(table: Table, scope: Scope) -> Condition:
    """Match the rows of the scope's tenant, in a table that has a `tenant_id` or an `owner`."""
    if "tenant_id" in table.c:
        return table.c.tenant_id == scope.tenant_id
    prefixes = (owner_prefix(kind, scope.tenant_id) for kind in (USER_PREFIX, "thread", "run"))
    return or_(*(func.substr(table.c.owner, 1, len(prefix)) == prefix for prefix in prefixes))


def all_rows_of(table: Table, scope: Scope) -> Condition:
    """As `rows_of`, but a scope that names only a tenant matches all that tenant's rows."""
    if scope.owner is None and scope.tenant_id is not None:
        return (table.c.project == scope.project) & in_tenant(table, scope)
    return rows_of(table, scope)


def serving_tenant(table: Table, scope: Scope) -> Condition:
    """Match the records of the scope's tenant, and those that serve all tenants."""
    if scope.tenant_id is None:
        return func.coalesce(table.c.tenant_id, ALL_TENANTS) == ALL_TENANTS
    return table.c.tenant_id.in_([scope.tenant_id, ALL_TENANTS])


def in_batches(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    """Split the items into lists. The default size fits the parameters of one statement."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


class Prepared:
    """A Core statement compiled once and run on the driver: a tenth of the cost, for the run's path."""

    def __init__(self, build: Callable[[Dialect], ClauseElement]) -> None:
        self._build = build
        self._compiled: dict[str, tuple[str, dict[str, Any]]] = {}

    def run(self, driver: Any, dialect: Dialect, values: Values) -> list[Row]:
        sql, literals = self._compiled.get(dialect.name) or self._compile(dialect)
        cursor = driver.execute(sql, {**literals, **values} if literals else values)
        return cursor.fetchall() if cursor.description else []

    def run_many(self, driver: Any, dialect: Dialect, rows: Sequence[Values]) -> None:
        sql, literals = self._compiled.get(dialect.name) or self._compile(dialect)
        driver.cursor().executemany(sql, [{**literals, **values} for values in rows] if literals else rows)

    def _compile(self, dialect: Dialect) -> tuple[str, dict[str, Any]]:
        compiled = self._build(dialect).compile(dialect=dialect)
        literals = {name: value for name, value in (compiled.params or {}).items() if value is not None}
        return self._compiled.setdefault(dialect.name, (str(compiled), literals))


def saving(table: Table, *, adding: tuple[str, ...] = ()) -> Prepared:
    """Writes a whole row. If its key is taken, the `adding` columns are summed and the rest replaced."""
    row: dict[str, Any] = {column.name: bindparam(column.name) for column in table.c}
    changes = {
        column.name: column + row[column.name] if column.name in adding else row[column.name]
        for column in table.c
        if not column.primary_key
    }
    key = list(table.primary_key)
    return Prepared(
        lambda dialect: (
            upsert(table, dialect).values(row).on_conflict_do_update(index_elements=key, set_=changes)
        )
    )


@cache
def _select_by_key(
    table: Table, key: str, columns: tuple[str, ...], count: int
) -> tuple[Prepared, list[str]]:
    names = [f"key{place}" for place in range(count)]
    wanted = [bindparam(name, type_=table.c[key].type) for name in names]
    return Prepared(lambda _: select(*table.c[columns]).where(table.c[key].in_(wanted))), names


_REMOVAL_MARK = Prepared(lambda _: select(properties.c.value).where(properties.c.name == REMOVAL_MARK))


class Connection:
    """One pooled connection, with a fast path that bypasses SQLAlchemy's execution layer."""

    def __init__(
        self, engine: Engine, trace_cache: TraceCache, idle: list[PoolProxiedConnection] | None = None
    ) -> None:
        """Reusing a connection from `idle` costs a fraction of a checkout from the pool."""
        self._engine = engine
        self._idle = idle
        try:
            self._pooled = idle.pop() if idle else engine.raw_connection()
        except IndexError:  # Another thread took the last.
            self._pooled = engine.raw_connection()
        self._core: sqlalchemy.Connection | None = None
        self.dialect = engine.dialect
        self.driver: Any = self._pooled.driver_connection
        self.versions: dict[str, int] = {}
        """The new version of each partition that this transaction has written to."""
        self.trace_cache = trace_cache
        self.locks: Collection[AdvisoryLock] | None = None
        """The locks of a transaction that runs beside others, and can start again to get more."""

    def require(self, *locks: AdvisoryLock) -> None:
        """Have the transaction start again unless it began with these locks, so that what it read is true."""
        if self.locks is not None and not all(covers(self.locks, lock) for lock in locks):
            raise MissingLockError(locks)

    def wait_for(self, lock: AdvisoryLock) -> None:
        """Take a lock in a transaction that has begun. On SQLite, it already excludes all others."""
        if self.dialect.name != "sqlite":
            self.driver.execute(lock.statement, prepare=False)

    @cached_property
    def removal_mark(self) -> str | None:
        """A value that changes when any process deletes or moves traces. Reading it updates the cache."""
        mark = next((value for (value,) in self.fast(_REMOVAL_MARK, {})), None)
        self.trace_cache.follow(mark)
        return mark

    @property
    def core(self) -> sqlalchemy.Connection:
        """SQLAlchemy's connection. It is made on first use, since a run needs only prepared statements."""
        if self._core is None:
            self._core = sqlalchemy.Connection(self._engine, self._pooled)
        return self._core

    def discard(self) -> None:
        """Keep the connection, whose state is in doubt, from being used again."""
        if self._pooled.is_valid:
            (self._core or self._pooled).invalidate()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        idle = self._idle
        if self._core is None and idle is not None and len(idle) < _MAX_IDLE and self._pooled.is_valid:
            idle.append(self._pooled)
        else:
            (self._core or self._pooled).close()

    def run(
        self, statement: Executable, values: Values | Sequence[Values] | None = None
    ) -> "CursorResult[*tuple[Any, ...]]":
        return self.core.execute(statement, values)

    def fast(self, statement: Prepared, values: Values) -> list[Row]:
        return statement.run(self.driver, self.dialect, values)

    def many(self, statement: Prepared, rows: Sequence[Values]) -> None:
        if rows:
            statement.run_many(self.driver, self.dialect, rows)

    def by_key(
        self, table: Table, key: str, columns: tuple[str, ...], keys: Collection[Any]
    ) -> Iterator[Row]:
        """These columns of the rows whose `key` column is among `keys`, on the fast path."""
        wanted = list(keys)
        for start in range(0, len(wanted), _KEYS_AT_ONCE):
            batch = wanted[start : start + _KEYS_AT_ONCE]
            # Padded to a power of two, so that a few prepared statements serve any number of keys.
            statement, names = _select_by_key(table, key, columns, 1 << (len(batch) - 1).bit_length())
            yield from self.fast(statement, dict(zip(names, batch * 2, strict=False)))

    def upsert(self, table: Table) -> sqlite.Insert:
        return upsert(table, self.dialect)


def count_rows(connection: Connection, table: Table, *where: Condition) -> int:
    return int(connection.run(select(func.count()).select_from(table).where(*where)).scalar_one())


class Repository:
    """The queries for one kind of stored thing, on one connection. `Session` has a property for each."""

    def __init__(self, connection: Connection) -> None:
        self._sql = connection
