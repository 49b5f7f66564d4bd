"""The format version, and the steps from each version to the next."""

from collections.abc import Callable, Sequence

from sqlalchemy import Connection, bindparam, delete, insert, inspect, select, update

from lg_learning.errors import FormatVersionError
from lg_learning.storage import format_1
from lg_learning.storage.costs import DERIVED_COLUMNS
from lg_learning.storage.evidence import rebuilding_sums
from lg_learning.storage.tables import (
    injected_lines,
    injections,
    lesson_keys,
    metadata,
    properties,
    records,
    snapshots,
    spans,
    tool_counts,
    tool_days,
    traces,
    usage,
    votes,
)
from lg_learning.storage.tool_counts import fill_days
from lg_learning.storage.traces import costs_in

Migration = Callable[[Connection], None]
_PAGE_ROWS = 200


def _to_format_2(connection: Connection) -> None:
    _add_costs(connection)  # First, since the indexes that come with tenants hold these columns.
    _add_tenants(connection)
    injections.create(connection)
    injected_lines.create(connection)
    snapshots.create(connection)
    spans.create(connection)
    votes.create(connection)
    lesson_keys.create(connection)
    format_1.upgrade_lessons(connection)
    for statement in rebuilding_sums():  # Format 1 summed rewards and tool results together.
        connection.execute(statement)


def _add_costs(connection: Connection) -> None:
    for column in (*traces.c[*DERIVED_COLUMNS, "holdout"], *usage.c["agent", "tenant"], tool_counts.c.agent):
        kind = column.type.compile(connection.dialect)
        connection.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD COLUMN {column.name} {kind}")
    page, last = select(traces.c.seq, traces.c.body).order_by(traces.c.seq).limit(_PAGE_ROWS), 0
    while rows := connection.execute(page.where(traces.c.seq > last)).all():
        costs = [{"row": seq, **costs_in(body)} for seq, body in rows]
        connection.execute(update(traces).where(traces.c.seq == bindparam("row")), costs)
        last = rows[-1].seq
    tool_days.drop(connection)
    tool_days.create(connection)
    fill_days(connection)


def _add_tenants(connection: Connection) -> None:
    # In place, since a copy of a table would lose its triggers.
    for table in (records, traces):
        connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN tenant_id TEXT")
        for index in (each for each in table.indexes if "tenant_id" in each.columns):
            connection.exec_driver_sql(f"DROP INDEX IF EXISTS {index.name}")
            index.create(connection)


# The step at index n takes version n + 1 to n + 2. A new database is made in the newest format directly.
MIGRATIONS: Sequence[Migration] = (_to_format_2,)
_NAME = "format_version"


def format_version() -> int:
    return len(MIGRATIONS) + 1


def stored_version(connection: Connection) -> int | None:
    """The database's version, or `None` if it is empty. A newer one than ours is refused."""
    if not inspect(connection).has_table(properties.name):
        return None
    version = int(
        connection.execute(select(properties.c.value).where(properties.c.name == _NAME)).scalar_one()
    )
    if version > format_version():
        raise FormatVersionError(
            f"This store has format version {version}, and this release reads up to {format_version()}. "
            "Upgrade lg-learning. Nothing was changed."
        )
    return version


def upgrade(connection: Connection) -> None:
    """Bring the database to the newest format. The caller holds the write lock and the transaction."""
    version = stored_version(connection)
    if version is None:
        metadata.create_all(connection)
    else:
        for step in MIGRATIONS[version - 1 :]:
            step(connection)
    connection.execute(delete(properties).where(properties.c.name == _NAME))
    connection.execute(insert(properties).values(name=_NAME, value=str(format_version())))
