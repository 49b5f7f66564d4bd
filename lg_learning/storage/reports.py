"""Read-only aggregates for reports, health checks and the lists of projects, agents and users."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import Column, Executable, Integer, Select, bindparam, func, literal_column, select, true

from lg_learning.storage.connection import (
    Condition,
    Prepared,
    Repository,
    Row,
    in_batches,
    in_tenant,
    serving_tenant,
)
from lg_learning.storage.costs import COST_COLUMNS
from lg_learning.storage.evidence import CALLS, SHOWN
from lg_learning.storage.records import LINEAGE, unexpired
from lg_learning.storage.tables import IS_ACTIVE_LESSON, records, tallies, tool_days, traces, usage
from lg_learning.storage.tool_counts import tenant_tag
from lg_learning.types import ALL_TENANTS, LESSONS, TURNS, USER_PREFIX, Scope, owner_prefix

UserKey = tuple[str, str | None]
"""A user's id and tenant."""


def _next_value(column: Column[str], *where: Condition) -> Prepared:
    return Prepared(lambda _: select(func.min(column)).where(*where, column > bindparam("after")))


_NEXT_PROJECT = [_next_value(table.c.project) for table in (traces, records)]
_NEXT_TENANT = [
    _next_value(table.c.tenant_id, table.c.project == bindparam("project")) for table in (traces, records)
]
_NEXT_STORE = _next_value(records.c.store, records.c.project == bindparam("project"))
_NEXT_AGENT = _next_value(traces.c.agent, traces.c.project == bindparam("project"))
_STARTED = traces.c.started_at
_RUN_SUMS = {
    "runs": func.count(),
    "scored": func.count(traces.c.reward),
    "reward": func.sum(traces.c.reward),
    "runs_with_model_calls": func.count(traces.c.model_calls),
    "runs_with_tokens": func.count(traces.c.input_tokens),
    **{name: func.sum(traces.c[name]) for name in ("tool_calls", "tool_errors", *COST_COLUMNS)},
}
_RUN_QUERIES: dict[str, Select[Any]] = {
    "count": select(func.count()).select_from(traces),
    "sums": select(*_RUN_SUMS.values()).where(bindparam("start") <= _STARTED, bindparam("end") > _STARTED),
    "start_after": select(_STARTED)
    .where(bindparam("start") < _STARTED)
    .order_by(_STARTED)
    .limit(1)
    .offset(bindparam("skip", type_=Integer)),
    "start_before": select(_STARTED).where(bindparam("end") > _STARTED).order_by(_STARTED.desc()).limit(1),
    "holdout": select(
        *traces.c["owner", "thread_id", "seq", "agent", "holdout", "lessons_shown", "lessons_withheld"],
        *(traces.c.input_tokens + traces.c.output_tokens, traces.c.model_calls, traces.c.tool_errors),
    )
    .where(traces.c.holdout.is_not(None))
    .order_by(_STARTED.desc())
    .limit(bindparam("limit", type_=Integer)),
}


@dataclass(frozen=True, slots=True)
class ReportFilter:
    """Selects the scope's project and, with `by_agent` or `by_tenant`, its agent or its tenant."""

    scope: Scope
    by_agent: bool
    by_tenant: bool


class HoldoutRun(NamedTuple):
    """A run under a holdout: how many lessons it was shown and denied, and what it cost."""

    thread: object
    agent: str
    holdout: float
    shown: int
    withheld: int
    tokens: int | None
    model_calls: int | None
    failed_calls: int


@cache
def _run_query(name: str, *, by_agent: bool, by_tenant: bool, has_tenant: bool) -> Prepared:
    where = [traces.c.project == bindparam("project")]
    if by_agent:  # `+ ""` keeps the planner on the index of tenants or of holdouts, which are narrower.
        agent = traces.c.agent + "" if has_tenant or name == "holdout" else traces.c.agent
        where.append(agent == bindparam("agent"))
    if by_tenant:
        where.append(
            traces.c.tenant_id == bindparam("tenant") if has_tenant else traces.c.tenant_id.is_(None)
        )
    return Prepared(lambda _: _RUN_QUERIES[name].where(*where))


def _records_in(chosen: ReportFilter) -> list[Condition]:
    """A user's own data serves every agent, so only lessons are told apart by agent."""
    where = [records.c.project == chosen.scope.project]
    if chosen.by_tenant:
        where.append(serving_tenant(records, chosen.scope))
    if chosen.by_agent:
        serves_agent = (records.c.agent == chosen.scope.agent) | records.c.reach.in_(("namespace", "project"))
        where.append((records.c.store != LESSONS) | serves_agent)
    return where


class ReportRepository(Repository):
    """Counts and sums over a project. Times are seconds since the epoch."""

    def projects(self) -> list[str]:
        """Every project that has a trace or a record, by name."""
        return sorted({project for each in _NEXT_PROJECT for project in self._distinct(each)})

    def stores(self, project: str) -> set[str]:
        """The stores that hold records, whether or not this machine declares them."""
        return set(self._distinct(_NEXT_STORE, project=project)) - {TURNS}

    def agents(self, project: str) -> list[str]:
        """Every agent that has a run, by name."""
        return list(self._distinct(_NEXT_AGENT, project=project))

    def run_count(self, chosen: ReportFilter) -> int:
        return int(self._runs("count", chosen)[0][0])

    def run_sums(self, chosen: ReportFilter, start: float, end: float) -> dict[str, Any]:
        """The counts and sums of the runs from `start` until before `end`, by name."""
        [sums] = self._runs("sums", chosen, start=start, end=end)
        return {name: value or 0 for name, value in zip(_RUN_SUMS, sums, strict=True)}

    def run_start_after(self, chosen: ReportFilter, start: float, skip: int) -> float | None:
        """When the first run after `start` began, once `skip` runs are passed over."""
        return next((at for (at,) in self._runs("start_after", chosen, start=start, skip=skip)), None)

    def run_start_before(self, chosen: ReportFilter, end: float) -> float | None:
        """When the last run before `end` began."""
        return next((at for (at,) in self._runs("start_before", chosen, end=end)), None)

    def holdout_runs(self, chosen: ReportFilter, limit: int) -> list[HoldoutRun]:
        """The last runs that had a lesson to show or withhold while a holdout was on."""
        rows = self._runs("holdout", chosen, limit=limit)
        return [HoldoutRun((owner, thread_id or seq), *rest) for owner, thread_id, seq, *rest in rows]

    def runs_by_agent(self, project: str) -> dict[str, tuple[int, float]]:
        """Each agent's number of runs, and when its last one began."""
        query = select(traces.c.agent, func.count(), func.max(_STARTED)).where(traces.c.project == project)
        return {agent: (count, last) for agent, count, last in self._sql.run(query.group_by("agent"))}

    def tenants(self, project: str) -> list[str]:
        """Every tenant that has a trace or a record, by id."""
        found = {tenant for each in _NEXT_TENANT for tenant in self._distinct(each, project=project)}
        return sorted(found - {ALL_TENANTS})

    def runs_by_user(self, chosen: ReportFilter, limit: int | None) -> dict[UserKey, tuple[int, float]]:
        """Each user's number of runs, and when their last one began. The latest user is first."""
        scope, by_tenant = chosen.scope, chosen.by_tenant
        where = [traces.c.project == scope.project, traces.c.owner.startswith(USER_PREFIX)]
        if chosen.by_agent:
            where.append(traces.c.agent + "" == scope.agent)
        last = func.max(_STARTED)
        # An expression keeps the planner on an index that holds the tenant and the agent.
        whose = (
            traces.c.owner + literal_column("''") if scope.tenant_id or chosen.by_agent else traces.c.owner
        ).label("whose")
        query = (
            select(whose, func.count(), last)
            .where(*where, in_tenant(traces, scope) if by_tenant else true())
            .group_by(whose)
            .order_by(last.desc(), whose)
            .limit(limit)
        )
        # The owner is in the index and the tenant is not, so no row has to be read.
        tenants = [scope.tenant_id] if by_tenant else [None, *self.tenants(scope.project)]
        by_prefix = {owner_prefix(USER_PREFIX, each).removesuffix(":"): each for each in tenants}
        found = {}
        for owner, count, at in self._stream(query):
            kind, _, user_id = owner.partition(":")
            if kind in by_prefix:
                found[user_id, by_prefix[kind]] = count, at
        return found

    def tool_days(self, chosen: ReportFilter) -> list[Row]:
        """Rows of agent, tool, day, calls and errors, ordered by the first three."""
        scope, place = chosen.scope, tool_days.c["agent", "tool", "day"]
        query = select(*place, *tool_days.c["calls", "errors"]).where(
            tool_days.c.project == scope.project,
            tool_days.c.tenant == (tenant_tag(scope.tenant_id) if chosen.by_tenant else ALL_TENANTS),
        )
        if chosen.by_agent:
            query = query.where(tool_days.c.agent == scope.agent)
        return [*map(tuple, self._sql.run(query.order_by(*place)))]

    def record_counts(self, chosen: ReportFilter) -> dict[tuple[str, str], int]:
        """The number of records by store and status, without past turns."""
        query = (
            select(records.c.store, records.c.status, func.count())
            .where(*_records_in(chosen), records.c.store.in_(self.stores(chosen.scope.project)))
            .group_by(records.c.store, records.c.status)
        )
        return {(store, status): count for store, status, count in self._sql.run(query)}

    def users_with_records(self, scope: Scope, *, by_tenant: bool) -> set[UserKey]:
        where = [records.c.project == scope.project, in_tenant(records, scope) if by_tenant else true()]
        if scope.tenant_id:
            where = [records.c.id.in_(select(records.c.id).where(*where).correlate(None))]
        query = select(*records.c["user_id", "tenant_id"]).where(*where, records.c.user_id.is_not(None))
        return {(user_id, tenant_id) for user_id, tenant_id in self._stream(query.distinct())}

    def active_records_by_user(self, project: str, user_ids: Iterable[str]) -> dict[UserKey, int]:
        """The number of active records of each user who has one of these ids, without past turns."""
        # `+ ""` keeps the planner on the index of users.
        active = (records.c.project == project, records.c.store != TURNS, (records.c.status + "") == "active")
        user = records.c["user_id", "tenant_id"]
        query = select(*user, func.count()).where(*active, unexpired()).group_by(*user)
        batches = (self._sql.run(query.where(records.c.user_id.in_(ids))) for ids in in_batches(user_ids))
        return {(user_id, tenant_id): count for rows in batches for user_id, tenant_id, count in rows}

    def active_lessons_by_agent(self, project: str) -> dict[str, int]:
        query = select(records.c.agent, func.count()).where(records.c.project == project, IS_ACTIVE_LESSON)
        return {agent: count for agent, count in self._sql.run(query.group_by("agent")) if agent}

    def lessons_with_most_runs(self, chosen: ReportFilter, limit: int | None) -> Sequence[int]:
        """The ids of the lessons' current versions, ordered by the number of runs that they applied to."""
        shown = tallies.c.arm.in_((SHOWN, CALLS + SHOWN))
        its_tally = (tallies.c.project == chosen.scope.project) & (tallies.c.lesson == LINEAGE) & shown
        current = records.c.status.in_(("active", "pending", "retired", "rejected"))
        query = (
            select(records.c.id)
            .outerjoin(tallies, its_tally)
            .where(*_records_in(chosen), records.c.store == LESSONS, current)
            .group_by(records.c.id)
            .order_by(func.coalesce(func.max(tallies.c.runs), 0).desc(), records.c.id.desc())
        )
        return self._sql.run(query.limit(limit)).scalars().all()

    def tallies(self, project: str, lineages: Collection[int] | None) -> list[Row]:
        """Rows of lesson, arm, threads, runs, total and squares, of these lessons or of all."""
        query = select(*tallies.c["lesson", "arm", "threads", "runs", "total", "squares"])
        if lineages is not None:
            query = query.where(tallies.c.lesson.in_(lineages))
        return [*map(tuple, self._sql.run(query.where(tallies.c.project == project)))]

    def usage_totals(self, chosen: ReportFilter) -> Row:
        """The learner's calls, failed calls, input tokens, output tokens and seconds."""
        columns = usage.c["failed", "input_tokens", "output_tokens", "seconds"]
        sums = (func.coalesce(func.sum(column), 0) for column in columns)
        query = select(func.count(), *sums).where(usage.c.project == chosen.scope.project)
        if chosen.by_agent:
            query = query.where(usage.c.agent == chosen.scope.agent)
        if chosen.by_tenant:
            query = query.where(func.coalesce(usage.c.tenant, "") == tenant_tag(chosen.scope.tenant_id))
        return tuple(self._sql.run(query).one())

    def failed_jobs(self, project: str, limit: int) -> list[Row]:
        """Rows of trace id, attempts and cause for the jobs that were given up on, newest first."""
        query = select(*traces.c["id", "attempts", "failure"]).where(
            traces.c.project == project, traces.c.failure.is_not(None), traces.c.model_due.is_(None)
        )
        return [*map(tuple, self._sql.run(query.order_by(traces.c.seq.desc()).limit(limit)))]

    def earliest_due(self, project: str, *, with_model_jobs: bool) -> float | None:
        """When the job that has waited longest was due."""
        columns = [traces.c.rules_due, traces.c.model_due] if with_model_jobs else [traces.c.rules_due]
        queries = (
            select(func.min(due)).where(traces.c.project == project, due.is_not(None)) for due in columns
        )
        return min(filter(None, (self._sql.run(query).scalar() for query in queries)), default=None)

    def sqlite_damage(self) -> str | None:
        """The first fault that SQLite finds in its file, if any."""
        [verdict] = self._sql.driver.execute("PRAGMA quick_check(1)").fetchone()
        return None if verdict == "ok" else " ".join(verdict.split())

    def _runs(self, name: str, chosen: ReportFilter, **values: float) -> list[Row]:
        scope = chosen.scope
        query = _run_query(
            name, by_agent=chosen.by_agent, by_tenant=chosen.by_tenant, has_tenant=scope.tenant_id is not None
        )
        return self._sql.fast(
            query, {"project": scope.project, "agent": scope.agent, "tenant": scope.tenant_id, **values}
        )

    def _stream(self, query: Executable) -> Iterator[Any]:
        """The rows, read a few at a time, since thousands at once set off full garbage collections."""
        return chain.from_iterable(self._sql.run(query).partitions(200))

    def _distinct(self, next_value: Prepared, **values: str) -> Iterator[str]:
        """An indexed column's few values, found by seeking from one to the next."""
        value = ""
        while value := self._sql.fast(next_value, {**values, "after": value})[0][0]:
            yield value
