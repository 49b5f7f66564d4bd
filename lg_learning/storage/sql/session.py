"""Running statements on one connection."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sqlalchemy import (
    ClauseElement,
    Connection,
    CursorResult,
    Dialect,
    Engine,
    Executable,
    PoolProxiedConnection,
    Table,
)
from sqlalchemy.dialects import sqlite

Row = tuple[Any, ...]
Values = Mapping[str, Any]
_MOST_IDLE = 4


def upsert(table: Table, dialect: Dialect) -> sqlite.Insert:
    """An INSERT with the `on_conflict_*` methods, which are alike in both dialects."""
    if dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]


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


class Session:
    """A connection, inside a transaction if it came from `Database.write` or `Database.append`."""

    def __init__(self, engine: Engine, idle: list[PoolProxiedConnection] | None = None) -> None:
        """A connection is taken from `idle`, and left there, at a fraction of the pool's cost."""
        self._engine = engine
        self._idle = idle
        try:
            self._pooled = idle.pop() if idle else engine.raw_connection()
        except IndexError:  # Another thread took the last.
            self._pooled = engine.raw_connection()
        self._connection: Connection | None = None
        self.dialect = engine.dialect
        self.driver: Any = self._pooled.driver_connection
        self.versions: dict[str, int] = {}
        """The new version of each scope that this transaction has written to."""

    @property
    def connection(self) -> Connection:
        """Made when first needed: the run's path has only prepared statements, and is spared the cost."""
        if self._connection is None:
            self._connection = Connection(self._engine, self._pooled)
        return self._connection

    def discard(self) -> None:
        """Keep the connection, whose state is in doubt, from being used again."""
        if self._pooled.is_valid:
            (self._connection or self._pooled).invalidate()

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        idle = self._idle
        if self._connection is None and idle is not None and len(idle) < _MOST_IDLE and self._pooled.is_valid:
            idle.append(self._pooled)
        else:
            (self._connection or self._pooled).close()

    def run(
        self, statement: Executable, values: Values | Sequence[Values] | None = None
    ) -> "CursorResult[*tuple[Any, ...]]":
        return self.connection.execute(statement, values)

    def fast(self, statement: Prepared, values: Values) -> list[Row]:
        return statement.run(self.driver, self.dialect, values)

    def many(self, statement: Prepared, rows: Sequence[Values]) -> None:
        if rows:
            statement.run_many(self.driver, self.dialect, rows)

    def upsert(self, table: Table) -> sqlite.Insert:
        return upsert(table, self.dialect)
