"""Filtered and paged listings of a project's records, traces and evidence."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import or_, select, true

from lg_learning.storage.connection import (
    Condition,
    Repository,
    Row,
    count_rows,
    in_tenant,
    rows_of,
    serving_tenant,
)
from lg_learning.storage.evidence import AGENT, SHOWN, WITHHELD
from lg_learning.storage.records import RecordRepository, unexpired
from lg_learning.storage.reports import ReportRepository
from lg_learning.storage.review import ReviewRepository, Waiting
from lg_learning.storage.tables import evidence, observations, records, traces
from lg_learning.storage.traces import TraceRepository, ran_agent
from lg_learning.storage.visibility import StoreView, runs_in
from lg_learning.text.tokens import fold, search_words
from lg_learning.types import Record, Scope, Trace


@dataclass(frozen=True, slots=True, kw_only=True)
class RecordQuery:
    """Selects records of the scope's project, and of its tenant, user or agent if the flag is set."""

    scope: Scope
    by_tenant: bool
    by_user: bool
    by_agent: bool
    store: str | None
    statuses: Collection[str]
    visibilities: Collection[str] | None
    id: int | None
    origins: Collection[str] | None
    expired: bool | None
    words: Sequence[str]
    to_review: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceQuery:
    """Selects traces of the scope's project and thread, and of its other ids where the flag is set."""

    scope: Scope
    by_tenant: bool
    by_user: bool
    by_agent: bool
    thread: str | None
    """A thread's id, or words of its name."""
    statuses: Collection[str] | None
    with_failures: bool
    since: float | None
    scored: bool | None
    min_reward: float | None
    max_reward: float | None


class ListingRepository(Repository):
    """Pages and counts across users and stores. Every page is newest first."""

    def records(self, query: RecordQuery, *, limit: int | None, offset: int) -> list[Record]:
        # The ids are sorted first, which the index can often do without reading a row.
        ids = select(records.c.id).where(*self._record_conditions(query))
        ids = ids.order_by((records.c.id + 0).desc()).limit(limit).offset(offset)
        return RecordRepository(self._sql).where(records.c.id.in_(ids.correlate(None)))

    def to_review(self, query: RecordQuery, *, limit: int | None, offset: int) -> list[Waiting]:
        queue = ReviewRepository(self._sql)
        found = queue.ranked(self._record_conditions(query), limit=limit, offset=offset)
        if query.id is None:
            return found
        return [queue.with_copies(each, self._record_conditions(replace(query, id=None))) for each in found]

    def count_records(self, query: RecordQuery) -> int:
        if query.to_review:
            return ReviewRepository(self._sql).count(self._record_conditions(query))
        return count_rows(self._sql, records, *self._record_conditions(query))

    def traces(self, query: TraceQuery, *, limit: int | None, offset: int) -> list[Trace]:
        return TraceRepository(self._sql).where(*_trace_conditions(query), limit=limit, offset=offset)

    def count_traces(self, query: TraceQuery) -> int:
        return count_rows(self._sql, traces, *_trace_conditions(query))

    def trace(self, scope: Scope, trace_id: str) -> Trace | None:
        """The project's trace with this id."""
        found = TraceRepository(self._sql).where(_of_project(scope), traces.c.id == trace_id)
        return found[0] if found else None

    def source_traces(
        self, lesson: Record, view: StoreView, *, limit: int | None, offset: int
    ) -> list[Trace]:
        """The runs that taught a lesson, as far as the caller may see them."""
        observed = select(observations.c.trace_id).where(observations.c.lesson == lesson.lineage)
        taught = traces.c.id.in_(observed) | traces.c.id.in_(lesson.traces)
        return TraceRepository(self._sql).where(taught, *runs_in(view, traces), limit=limit, offset=offset)

    def evidence(self, lesson: Record, view: StoreView, *, limit: int | None, offset: int) -> list[Row]:
        """Rows of trace id, time, arm, outcome, source, reward and its source: everyone's, or one user's."""
        score = evidence.alias()
        query = (
            select(*evidence.c["trace_id", "at", "arm", "outcome", "source"], *score.c["outcome", "source"])
            .outerjoin(score, (score.c.trace_id == evidence.c.trace_id) & (score.c.lesson == AGENT))
            .where(evidence.c.lesson == lesson.lineage, evidence.c.arm.in_((SHOWN, WITHHELD)))
            .where(*runs_in(view, evidence))
            .order_by(evidence.c.at.desc(), evidence.c.trace_id)
        )
        return [*map(tuple, self._sql.run(query.limit(limit).offset(offset)))]

    def traces_by_short_id(self, scope: Scope, part: str, *, limit: int) -> list[Trace]:
        """The project's traces whose id begins or ends with `part`."""
        id = traces.alias().c.id  # A subquery scans only the index of ids.
        ids = select(id).where(id.startswith(part, autoescape=True) | id.endswith(part, autoescape=True))
        return TraceRepository(self._sql).where(_of_project(scope), traces.c.id.in_(ids), limit=limit)

    def _record_conditions(self, query: RecordQuery) -> list[Condition]:
        scope = query.scope
        stores = [query.store] if query.store else ReportRepository(self._sql).stores(scope.project)
        where = [
            records.c.project == scope.project,
            records.c.store.in_(stores),
            records.c.status.in_(set(query.statuses) - {"deleted"}),
        ]
        if query.visibilities:
            where.append(records.c.reach.in_(query.visibilities))
        if query.by_user:
            where.append(rows_of(records, scope))
        elif query.by_tenant:
            where.append(serving_tenant(records, scope))
        if query.by_agent:
            where.append(records.c.agent == scope.agent)
        if query.id is not None:
            where.append(records.c.id == query.id)
        if query.origins:
            where.append(records.c.origin.in_(query.origins))
        if query.expired is not None:
            where.append(~unexpired() if query.expired else unexpired())
        return [*where, *map(_holds, query.words)]


def _holds(word: str) -> Condition:
    """Matches the records that hold a word. A number is also a record's id, or that of its first version."""
    text = records.c.text + " " + records.c.keywords
    # SQLite folds the case of ASCII letters only.
    spellings = {word} if word.isascii() else {word, word.lower(), word.title(), word.upper()}
    found: list[Condition] = [text.icontains(each, autoescape=True) for each in spellings]
    if number := re.fullmatch(r"#?(\d{1,18})", word):
        found += [records.c.id == int(number[1]), records.c.first_id == int(number[1])]
    return or_(*found)


def _in_thread(scope: Scope, text: str) -> Condition:
    """Matches the traces whose thread has this id, or a name with all these words."""
    named = traces.alias("named_runs")
    holds = [named.c.thread_name.contains(word, autoescape=True) for word in search_words(fold(text))]
    by_name = select(named.c.seq).where(
        named.c.project == scope.project, named.c.thread_name.is_not(None), *holds
    )
    return traces.c.thread_id.in_({text, text.strip()}) | traces.c.seq.in_(by_name)


def _of_project(scope: Scope) -> Condition:
    # `+ ""` keeps the planner on the index of ids.
    return (traces.c.project + "") == scope.project


def _trace_conditions(query: TraceQuery) -> list[Condition]:
    scope = query.scope
    where = [traces.c.project == scope.project]
    if scope.user_id:
        where += [rows_of(traces, scope), in_tenant(traces, scope) if scope.tenant_id else true()]
    elif query.by_user:
        where += [in_tenant(traces, scope), traces.c.user_id.is_(None)]
    elif query.by_tenant:
        where.append(in_tenant(traces, scope))
    if scope.thread_id:
        where.append(traces.c.thread_id == scope.thread_id)
    if query.thread:
        where.append(_in_thread(scope, query.thread))
    if query.by_agent:
        where.append(ran_agent(scope.agent))
    if query.statuses:
        where.append(traces.c.status.in_(query.statuses))
    if query.with_failures:
        where.append(traces.c.tool_errors > 0)
    if query.since is not None:
        where.append(traces.c.started_at >= query.since)
    if query.scored is not None:
        where.append(traces.c.reward.is_not(None) if query.scored else traces.c.reward.is_(None))
    if query.min_reward is not None:
        where.append(traces.c.reward >= query.min_reward)
    if query.max_reward is not None:
        where.append(traces.c.reward <= query.max_reward)
    return where
