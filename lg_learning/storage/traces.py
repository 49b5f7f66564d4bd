"""Traces and agent definitions to and from their rows."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

import orjson
from sqlalchemy import ColumnElement, bindparam, delete, func, insert, or_, select, update

from lg_learning.errors import StorageError
from lg_learning.runtime import clock, concurrency
from lg_learning.storage.connection import Prepared, Repository, Row, in_tenant, rows_of, upsert
from lg_learning.storage.costs import DERIVED_COLUMNS, costs_of
from lg_learning.storage.tables import definitions, traces
from lg_learning.storage.trace_cache import CachedTrace
from lg_learning.types import ALL_TENANTS, AgentDefinition, Record, Scope, Trace

if TYPE_CHECKING:
    from pydantic import TypeAdapter

_COPIED = ("id", "project", "agent", "tenant_id", "user_id", "thread_id", "status", "definition_id")
_REWARD = ("reward", "reward_reason", "reward_source")
_DERIVED = ("owner", "started_at", "recorded_at", "tool_calls", "tool_errors", "nested_agents", "body")
_GIVEN = ("rules_due", "model_due", "holdout")
COLUMNS = [traces.c.id, traces.c.body, *(traces.c[name] for name in _REWARD)]

_INSERT = Prepared(
    lambda _: insert(traces).values(
        {name: bindparam(name) for name in (*_COPIED, *_REWARD, *_DERIVED, *DERIVED_COLUMNS, *_GIVEN)}
    )
)
_START_TIME = Prepared(lambda _: select(traces.c.started_at).where(traces.c.id == bindparam("id")))
_EXISTS = Prepared(lambda _: select(traces.c.seq).where(traces.c.id == bindparam("id")))
_WITH_BODY = Prepared(lambda _: select(*COLUMNS).where(traces.c.id == bindparam("id")))
_AT_POSITION = Prepared(lambda _: select(*COLUMNS).where(traces.c.seq == bindparam("seq")))
_QUEUE_AGAIN = Prepared(
    lambda _: (
        update(traces)
        .where(traces.c.id == bindparam("trace"), traces.c.rules_due.is_(None))
        .values(rules_due=bindparam("now"))
    )
)
_ADD_DEFINITION = Prepared(
    lambda dialect: (
        upsert(definitions, dialect)
        .values({name: bindparam(name) for name in ("project", "id", "agent", "body")})
        .on_conflict_do_nothing()
    )
)

_DEFINITION = Prepared(
    lambda _: select(definitions.c.body).where(
        definitions.c.project == bindparam("project"), definitions.c.id == bindparam("id")
    )
)

_BY_ID = traces.c.id == bindparam("id")
_SET_REWARD = Prepared(
    lambda _: (
        update(traces)
        .where(traces.c.id == bindparam("trace"))
        .values({name: bindparam(name) for name in _REWARD})
    )
)
_GET_REWARD = Prepared(lambda _: select(*traces.c[_REWARD]).where(_BY_ID))
_OWN_SEQ = select(traces.c.seq).where(_BY_ID).correlate(None).scalar_subquery()
_SAME_OWNER = (traces.c.project == bindparam("project"), traces.c.owner == bindparam("owner"))
_ANY_OF_OWNER = Prepared(lambda _: select(traces.c.seq).where(*_SAME_OWNER).limit(1))
# A trace that is replaced, or moved to a tenant, gets another key. Later edits change only its scores.
_CACHE_KEY = traces.c["id", "seq", "owner", "recorded_at"]
_NEIGHBOURS = select(*_CACHE_KEY).where(*_SAME_OWNER, traces.c.thread_id == bindparam("thread_id")).limit(20)
_EARLIER = Prepared(lambda _: _NEIGHBOURS.where(traces.c.seq < _OWN_SEQ).order_by(traces.c.seq.desc()))
_LATER = Prepared(lambda _: _NEIGHBOURS.where(traces.c.seq > _OWN_SEQ).order_by(traces.c.seq))
_OWN_KEY = Prepared(lambda _: select(*_CACHE_KEY).where(_BY_ID))
_OWNERS_RECENT = (
    select(traces.c.seq)
    .where(*_SAME_OWNER, traces.c.seq < _OWN_SEQ)
    .order_by((traces.c.seq + 0).desc())  # "+ 0" keeps the planner on the owner's index.
    .limit(100)
    .correlate(None)
)
_PREVIOUS_REWARD = Prepared(
    lambda _: (
        select(traces.c.reward)
        .where(
            traces.c.seq.in_(_OWNERS_RECENT),
            traces.c.agent == bindparam("agent"),
            traces.c.reward.is_not(None),
        )
        .order_by(traces.c.seq.desc())
        .limit(1)
    )
)
_REGISTERED_ID = Prepared(
    lambda _: (
        select(definitions.c.id)
        .where(definitions.c.project == bindparam("project"), definitions.c.agent == bindparam("agent"))
        .where(definitions.c.registered_at.is_not(None))
        .order_by(definitions.c.registered_at.desc())
        .limit(1)
    )
)


@cache
def _adapter() -> "TypeAdapter[Trace]":
    from pydantic import TypeAdapter

    return TypeAdapter(Trace)


def from_row(row: Any) -> Trace:
    """Build a trace from a row that starts with `COLUMNS`. The reward's columns override the body."""
    try:
        trace = _adapter().validate_json(row[1])
    except ValueError as error:
        raise StorageError(f"Trace {row[0]} is corrupt.") from error
    trace.reward, trace.reward_reason, trace.reward_source = row[2:5]
    return trace


def costs_in(body: str) -> dict[str, int | str | None]:
    """The derived columns of a stored body. A corrupt one has none."""
    found = _readable([("", body, None, None, None)])
    return costs_of(found[0]) if found else dict.fromkeys(DERIVED_COLUMNS)


def _readable(rows: Iterable[Any]) -> list[Trace]:
    """The traces of these rows, less any that is corrupt. That one is reported when it is learned from."""
    found = []
    for row in rows:
        with suppress(StorageError):
            found.append(from_row(row))
        concurrency.give_way()
    return found


def _outline(trace: Trace) -> Trace:
    """The trace without what was said or returned, and without the arguments of calls that worked."""
    calls = [
        replace(call, output=None, input=None if call.error is None else call.input)
        for call in trace.tool_calls
    ]
    return replace(trace, input=None, output=None, messages=[], model_calls=[], recalled=[], tool_calls=calls)


def ran_agent(name: str) -> ColumnElement[bool]:
    """Matches traces in which the agent ran, at the root or nested."""
    inner = traces.alias("inner_runs")
    nested = select(inner.c.seq).where(
        inner.c.nested_agents.is_not(None),
        # Not LIKE, which ignores letter case on SQLite.
        func.replace(inner.c.nested_agents, f"\n{name}\n", "") != inner.c.nested_agents,
    )
    return or_(traces.c.agent == name, traces.c.seq.in_(nested))


def _paused(scope: Scope) -> tuple[ColumnElement[bool], ...]:
    """Matches the agent's interrupted traces that have not yet been handed to the worker."""
    return (
        traces.c.agent == scope.agent,
        traces.c.status == "interrupted",
        traces.c.rules_due > clock.seconds(),
    )


class TraceRepository(Repository):
    """Traces, and the agent definitions that they refer to."""

    def add(
        self, trace: Trace, *, rules_due: float | None, model_due: float | None, holdout: float = 0.0
    ) -> None:
        values = {name: getattr(trace, name) for name in (*_COPIED, *_REWARD)}
        values.update(
            costs_of(trace),
            holdout=holdout if holdout and (trace.lessons_shown or trace.lessons_withheld) else None,
            owner=trace.scope.owner,
            started_at=trace.started_at.timestamp(),
            recorded_at=clock.seconds(),
            tool_calls=len(trace.tool_calls),
            tool_errors=len(trace.failures),
            nested_agents="\n".join(["", *trace.agents, ""]) if trace.agents else None,
            body=orjson.dumps(trace).decode(),
            rules_due=rules_due,
            model_due=model_due,
        )
        self._sql.fast(_INSERT, values)

    def exists(self, trace_id: str) -> bool:
        return bool(self._sql.fast(_EXISTS, {"id": trace_id}))

    def any_of(self, scope: Scope) -> bool:
        """Whether the scope's owner has a trace."""
        return bool(self._sql.fast(_ANY_OF_OWNER, {"project": scope.project, "owner": scope.owner}))

    def start_time(self, trace_id: str) -> float | None:
        """When the stored trace started, in epoch seconds, or `None` if there is no such trace."""
        rows = self._sql.fast(_START_TIME, {"id": trace_id})
        return rows[0][0] if rows else None

    def previous(self, trace: Trace) -> Trace | None:
        """The trace that arrived last before this one in its thread."""
        position = self._sql.run(select(traces.c.seq).where(traces.c.id == trace.id)).scalar() or 0
        return next(iter(self.in_thread(trace.scope, traces.c.seq < position, limit=1)), None)

    def remove(self, trace_id: str) -> None:
        self._sql.run(delete(traces).where(traces.c.id == trace_id))

    def get(self, trace_id: str) -> Trace | None:
        return next(map(from_row, self._sql.fast(_WITH_BODY, {"id": trace_id})), None)

    def reward_in_body(self, trace_id: str) -> float | None:
        """The reward that a stored trace was recorded or last imported with."""
        [(_, body, *_)] = self._sql.fast(_WITH_BODY, {"id": trace_id})
        reward: float | None = orjson.loads(body)["reward"]
        return reward

    def rewrite_body(self, trace: Trace) -> None:
        rewritten = update(traces).values(body=orjson.dumps(trace).decode(), **costs_of(trace))
        self._sql.run(rewritten.where(traces.c.id == trace.id))

    def annotate(self, trace_id: str, **fields: Any) -> None:
        """Set fields in a trace's body, and leave the others as they were stored."""
        for _, body, *_ in self._sql.fast(_WITH_BODY, {"id": trace_id}):
            changed = orjson.dumps(orjson.loads(body) | fields).decode()
            self._sql.run(update(traces).where(traces.c.id == trace_id).values(body=changed))

    def queue_again(self, trace_id: str) -> None:
        """Have the rules look at a trace again. A paused run is already due, later, and keeps its time."""
        self._sql.fast(_QUEUE_AGAIN, {"trace": trace_id, "now": clock.seconds()})

    def by_ids(self, ids: Collection[str], *, limit: int | None = None) -> list[Trace]:
        """Those of the traces that exist, newest first."""
        rows = self._sql.by_key(traces, "id", ("id", "body", *_REWARD, "started_at", "seq"), set(ids))
        return [from_row(row) for row in sorted(rows, key=lambda row: row[-2:], reverse=True)[:limit]]

    def where(self, *where: ColumnElement[bool], limit: int | None = None, offset: int = 0) -> list[Trace]:
        """The matching traces, newest first. For other repositories, which bring the conditions."""
        newest = (traces.c.started_at.desc(), traces.c.seq.desc())
        query = select(*COLUMNS).where(*where).order_by(*newest).limit(limit).offset(offset)
        return [from_row(row) for row in self._sql.run(query)]

    def in_thread(self, scope: Scope, *where: ColumnElement[bool], limit: int) -> list[Trace]:
        """The traces of one owner's thread, the last to arrive first."""
        thread = (rows_of(traces, scope), traces.c.thread_id == scope.thread_id)
        query = select(*COLUMNS).where(*thread, *where).order_by(traces.c.seq.desc()).limit(limit)
        return [from_row(row) for row in self._sql.run(query)]

    def rescored(self, runs: Sequence[Trace]) -> list[Trace]:
        """Copies of the runs with their present scores, without those that have been erased or moved."""
        rows = self._sql.by_key(traces, "id", ("id", "owner", *_REWARD), [trace.id for trace in runs])
        scores = {(id, owner): dict(zip(_REWARD, reward, strict=True)) for id, owner, *reward in rows}
        return [replace(run, **score) for run in runs if (score := scores.get((run.id, run.scope.owner)))]

    def around(self, trace: Trace) -> list[Trace]:
        """The run itself, between the nearest runs of its thread, oldest first. Do not change those."""
        return [each.trace for each in self.cached_around(trace)]

    def cached_around(self, trace: Trace) -> list[CachedTrace]:
        """As `around`, with the notes that are kept with each run."""
        own = CachedTrace(trace)
        if trace.thread_id is None:
            return [own]
        for stored in self._cached(self._sql.fast(_OWN_KEY, {"id": trace.id})) if trace.tool_calls else ():
            if stored.trace.tool_calls == trace.tool_calls:
                own = replace(stored, trace=trace)
        earlier, later = map(self._cached, self._neighbours(trace))
        return [*reversed(earlier), own, *later]

    def ids_around(self, trace: Trace) -> frozenset[str]:
        """The ids of the runs that `around` would return."""
        return frozenset([trace.id, *(key[0] for side in self._neighbours(trace) for key in side)])

    def outlines(self, ids: Collection[str]) -> list[CachedTrace]:
        """Those of the traces that exist, with little but their ids, lessons, and each call's error."""
        keys = self._sql.by_key(traces, "id", tuple(_CACHE_KEY.keys()), ids)
        return self._cached(keys, outline=True)

    def _neighbours(self, trace: Trace) -> list[list[Row]]:
        thread = {"project": trace.project, "owner": trace.scope.owner, "thread_id": trace.thread_id}
        return [self._sql.fast(query, {**thread, "id": trace.id}) for query in (_EARLIER, _LATER)]

    def _cached(self, keys: Iterable[Sequence[Any]], *, outline: bool = False) -> list[CachedTrace]:
        entries = (self._sql.trace_cache.get((*key, outline)) or self._load(key, outline) for key in keys)
        return [*filter(None, entries)]

    def _load(self, key: Sequence[Any], outline: bool) -> CachedTrace | None:
        mark = self._sql.removal_mark
        rows = self._sql.fast(_AT_POSITION, {"seq": key[1]})
        for trace in _readable(rows):
            kept = _outline(trace) if outline else trace
            entry = CachedTrace(kept, (*key, outline), len(orjson.dumps(kept) if outline else rows[0][1]))
            self._sql.trace_cache.add(entry, mark)
            return entry
        return None

    def earlier_with_tool(
        self, trace: Trace, tool: str | None, *, served_by: Record, among_last: int, limit: int
    ) -> list[CachedTrace]:
        """Outlines of the earlier runs that may have called the tool (any tool, if `None`), newest first.

        Only the `among_last` runs are searched of those whom a lesson serves: its owner, or else the users of
        the trace's agent in its tenant, or in all tenants.
        """
        owner = served_by.owner
        whose = traces.c.owner == owner if owner else traces.c.agent == trace.agent
        if not owner and served_by.tenant_id != ALL_TENANTS:
            whose &= in_tenant(traces, trace.scope)
        # One owner's runs are found faster by their own index, which "+ 0" leaves as the only choice.
        started = traces.c.started_at + 0 if owner else traces.c.started_at
        earlier = (traces.c.project == trace.project, whose, started < trace.started_at.timestamp())
        recent = select(traces.c.seq).where(*earlier).order_by(started.desc()).limit(among_last)
        query = select(*_CACHE_KEY).where(traces.c.seq.in_(recent.correlate(None)), traces.c.tool_calls > 0)
        if tool is not None:
            query = query.where(traces.c.body.contains(f'"{tool}"', autoescape=True))
        return self._cached(self._sql.run(query.order_by(started.desc()).limit(limit)).all(), outline=True)

    def stored_reward(self, trace_id: str) -> Row | None:
        """A run's reward, its reason and its source, or `None` if the run is gone."""
        return next(iter(self._sql.fast(_GET_REWARD, {"id": trace_id})), None)

    def save_reward(self, trace: Trace) -> None:
        self._sql.fast(_SET_REWARD, {"trace": trace.id, **{name: getattr(trace, name) for name in _REWARD}})

    def previous_reward(self, trace: Trace) -> float | None:
        """The reward of the owner's last scored run with this agent, if that is recent."""
        run = {"project": trace.project, "owner": trace.scope.owner, "agent": trace.agent, "id": trace.id}
        return next((reward for (reward,) in self._sql.fast(_PREVIOUS_REWARD, run)), None)

    def position(self, trace: Trace) -> int:
        """The trace's place in the order of arrival."""
        return next((seq for (seq,) in self._sql.fast(_EXISTS, {"id": trace.id})), 0)

    def readable_thread(self, trace: Trace, *, limit: int) -> list[Trace]:
        """The newest runs of the trace's thread, oldest first."""
        return self._of_owner(trace, traces.c.thread_id == trace.thread_id, limit=limit)[::-1]

    def reflected_before(self, trace: Trace, *, limit: int) -> list[Trace]:
        """The owner's other runs with this agent that have been reflected on, newest first."""
        reflected = (traces.c.agent == trace.agent, traces.c.reflected > 0, traces.c.id != trace.id)
        return self._of_owner(trace, *reflected, limit=limit)

    def scored_elsewhere(self, trace: Trace, low: float, high: float, *, limit: int) -> list[Trace]:
        """The owner's runs with this agent, in other threads, whose reward is in a range. Newest first."""
        elsewhere = or_(traces.c.thread_id.is_(None), traces.c.thread_id != trace.thread_id)
        scored = (traces.c.agent == trace.agent, traces.c.reward.between(low, high), traces.c.id != trace.id)
        return self._of_owner(trace, elsewhere, *scored, limit=limit)

    def _of_owner(self, trace: Trace, *where: ColumnElement[bool], limit: int) -> list[Trace]:
        theirs = (traces.c.project == trace.project, traces.c.owner == trace.scope.owner)
        query = select(*COLUMNS).where(*theirs, *where).order_by((traces.c.seq + 0).desc()).limit(limit)
        return _readable(self._sql.run(query))

    def registered_definition_id(self, scope: Scope) -> str | None:
        """The id of the definition that was last registered for the scope's agent."""
        rows = self._sql.fast(_REGISTERED_ID, {"project": scope.project, "agent": scope.agent})
        return rows[0][0] if rows else None

    def last_paused(self, scope: Scope) -> Trace | None:
        """The newest trace of this agent, in one owner's thread, that still waits to be resumed."""
        found = self.in_thread(scope, *_paused(scope), limit=1)
        return found[0] if found else None

    def paused_for_any_user(self, scope: Scope) -> list[Trace]:
        """This agent's traces that wait to be resumed, in every thread that has the scope's thread id."""
        thread = (traces.c.project == scope.project, traces.c.thread_id == scope.thread_id)
        # As a subquery, so that it reads the queue's index.
        return self.where(traces.c.seq.in_(select(traces.c.seq).where(*thread, *_paused(scope))))

    def add_definition(self, project: str, definition: AgentDefinition) -> None:
        values = {
            "project": project,
            "id": definition.digest,
            "agent": definition.name,
            "body": definition.json,
        }
        self._sql.fast(_ADD_DEFINITION, values)

    def register_definition(self, project: str, definition: AgentDefinition) -> None:
        """Store the definition as the one for its agent's runs that show none."""
        self.add_definition(project, definition)
        registered = definitions.update().values(registered_at=clock.seconds())
        self._sql.run(
            registered.where(definitions.c.project == project, definitions.c.id == definition.digest)
        )

    def definition_of(self, trace: Trace) -> AgentDefinition | None:
        """The definition recorded with the run, or else the one last registered for its agent."""
        id = trace.definition_id or self.registered_definition_id(trace.scope)
        rows = self._sql.fast(_DEFINITION, {"project": trace.project, "id": id}) if id else []
        found = AgentDefinition(**orjson.loads(rows[0][0])) if rows else None
        if found and trace.definition_id and trace.origin == "remembered":
            # A chat log may show only the prompt, or only the tools.
            other = self.definition_of(replace(trace, definition_id=None)) or found
            prompt = found.system_prompt or other.system_prompt
            return replace(found, system_prompt=prompt, tools=found.tools or other.tools)
        return found
