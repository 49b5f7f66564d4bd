"""Each run's tool calls and errors, and their running sums by tenant, agent, tool and day."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import orjson
from sqlalchemy import Connection, bindparam, delete, exists, insert, select, update

from lg_learning.runtime.clock import DAY
from lg_learning.storage.connection import Condition, Prepared, Repository, in_batches, saving, upsert
from lg_learning.storage.tables import tool_counts, tool_days, traces
from lg_learning.types import ALL_TENANTS, USER_PREFIX, Trace, owner_prefix

ToolCounts = Mapping[str, tuple[int, int]]
"""One run's calls and errors, by tool."""

_STORED = select(*tool_counts.c["project", "owner", "agent", "day", "counts"])
_ADD_COUNTS = Prepared(
    lambda dialect: (
        upsert(tool_counts, dialect)
        .values({column.name: bindparam(column.name) for column in tool_counts.c})
        .on_conflict_do_nothing()
        .returning(tool_counts.c.day)
    )
)
_ADD_TO_DAY = saving(tool_days, adding=("calls", "errors"))


class ToolCountRepository(Repository):
    """Counts each run's tool calls once, and keeps the daily sums in step."""

    def uncounted(self, runs: Collection[Trace]) -> list[Trace]:
        """The runs that the rules have not seen."""
        seen = {*self._sql.by_key(tool_counts, "trace_id", ("trace_id",), [trace.id for trace in runs])}
        return [trace for trace in runs if (trace.id,) not in seen]

    def add(self, runs: Iterable[tuple[Trace, ToolCounts]]) -> None:
        """Count each run once. All tenants add to the same daily sums, so do this late in a transaction."""
        added = []
        for trace, counts in runs:
            row = {
                "project": trace.project,
                "owner": trace.scope.owner,
                "agent": trace.agent,
                "day": int(trace.started_at.timestamp() // DAY),
                "counts": orjson.dumps(counts).decode(),
            }
            if self._sql.fast(_ADD_COUNTS, {"trace_id": trace.id, **row}):
                added.append(row.values())
        for day in _daily_sums(added, 1):
            self._sql.fast(_ADD_TO_DAY, day)

    def remove_run(self, project: str, trace_id: str) -> None:
        self._remove(project, tool_counts.c.trace_id == trace_id)

    def remove_owner(self, project: str, owner: str) -> None:
        self._remove(project, tool_counts.c.owner == owner)

    def remove_orphans(self, project: str) -> None:
        """Drop the counts of runs whose traces are gone."""
        self._remove(project, ~exists().where(traces.c.id == tool_counts.c.trace_id))

    def rebuild_days(self, project: str) -> None:
        """Work out the daily sums again from the runs' counts."""
        self._sql.run(delete(tool_days).where(tool_days.c.project == project))
        fill_days(self._sql.core, tool_counts.c.project == project)

    def _remove(self, project: str, where: Condition) -> None:
        chosen = (tool_counts.c.project == project, where)
        for day in _daily_sums(self._sql.run(_STORED.where(*chosen)), -1):
            self._sql.fast(_ADD_TO_DAY, day)
        self._sql.run(delete(tool_counts).where(*chosen))
        self._sql.run(delete(tool_days).where(tool_days.c.project == project, tool_days.c.calls <= 0))


def tenant_tag(tenant_id: str | None) -> str:
    """What stands for a tenant in running sums: the digest in its owners, so no id of it is left there."""
    return _tag_in(owner_prefix(USER_PREFIX, tenant_id))


def fill_days(connection: Connection, *where: Condition) -> None:
    """Insert the daily sums of these runs' counts. Counts of format 1 first get their traces' agents."""
    agent = select(traces.c.agent).where(traces.c.id == tool_counts.c.trace_id).scalar_subquery()
    connection.execute(update(tool_counts).where(*where, tool_counts.c.agent.is_(None)).values(agent=agent))
    for days in in_batches(_daily_sums(connection.execute(_STORED.where(*where)), 1)):
        connection.execute(insert(tool_days), days)


def _tag_in(owner: str) -> str:
    return owner.partition(":")[0].partition("@")[2]


def _daily_sums(runs: Iterable[Iterable[Any]], sign: int) -> list[dict[str, Any]]:
    """Rows of `tool_days` for rows of `_STORED`. Each run counts for its tenant, and for all together."""
    sums: dict[tuple[Any, ...], list[int]] = defaultdict(lambda: [0, 0])
    for project, owner, agent, day, counts in runs:
        for tool, (calls, errors) in orjson.loads(counts).items():
            for tenant in (_tag_in(owner), ALL_TENANTS):
                total = sums[project, tenant, agent or "", tool, day]
                total[0] += sign * calls
                total[1] += sign * errors
    names = ("project", "tenant", "agent", "tool", "day", "calls", "errors")
    return [dict(zip(names, (*place, *total), strict=True)) for place, total in sorted(sums.items())]
