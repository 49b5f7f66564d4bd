"""`machine.traces` and `machine.reward`: reading traces, and scoring them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypedDict, Unpack, get_args

from lg_learning.api import arguments
from lg_learning.api.arguments import OMITTED, Tenant, async_twin, given
from lg_learning.config import Settings
from lg_learning.display.notebook import Listing
from lg_learning.errors import InvalidInputError, NotFoundError
from lg_learning.lessons import evaluation
from lg_learning.lessons.service import LessonService
from lg_learning.runtime import clock
from lg_learning.runtime.concurrency import ThreadPool
from lg_learning.storage import locks
from lg_learning.storage.database import Database, Session
from lg_learning.storage.listings import TraceQuery
from lg_learning.storage.reports import ReportFilter
from lg_learning.text.dates import parse_time
from lg_learning.types import AgentDefinition, Id, Scope, Trace, TraceStatus, new_trace, normal_id
from lg_learning.worker.loop import Worker

_MAX_THREAD_RUNS = 200
_SHORTEST_ID = 6


class TraceFilter(TypedDict, total=False):
    """The keywords of `Traces.list` and `Traces.count`."""

    user_id: Id | None
    tenant_id: Id | None
    thread_id: Id | None
    thread: Id | None
    agent: str | None
    status: TraceStatus | None
    with_failures: bool
    since: clock.When | None
    scored: bool | None
    min_reward: float | None
    max_reward: float | None


class Traces:
    """The project's recorded runs.

    Example:
        >>> [call.name for call in machine.traces.list(user_id="ann")[0].tool_calls]
        ['find_order']
    """

    def __init__(self, settings: Settings, db: Database, threads: ThreadPool, handle: object) -> None:
        self._settings = settings
        self._db = db
        self._threads = threads
        self._handle = handle

    def list(
        self, /, *, limit: int | None = 100, offset: int = 0, **filters: Unpack[TraceFilter]
    ) -> Listing[Trace]:
        """List traces.

        Args:
            limit: The most traces to return. `None` is all.
            offset: How many to skip.
            **filters: Any of these. One that is `None` is ignored, except `user_id` and `tenant_id`.
                `user_id`: whose runs. `None` selects the runs that had no user.
                `tenant_id`: their tenant. If left out: none with `user_id`, and else every tenant.
                `thread_id`: the conversation.
                `thread`: a conversation's id, or words of its name, in any order and letter case.
                `agent`: an agent that ran, at the root or nested.
                `status`: "success", "error", "interrupted" or "cancelled".
                `with_failures`: whether to keep to runs in which a tool call failed.
                `since`: the earliest start.
                `scored`: whether the run has a reward.
                `min_reward`, `max_reward`: the bounds of its reward.

        Returns:
            The traces, newest first.

        Raises:
            InvalidInputError: If a filter is unknown or its value is not valid.

        Example:
            >>> machine.traces.list(with_failures=True)
            []
        """
        query, page = self._query(filters), arguments.page(limit, offset)
        with self._db.read() as session:
            return Listing(session.listings.traces(query, **page))

    def count(self, /, **filters: Unpack[TraceFilter]) -> int:
        """Count traces.

        Args:
            **filters: The filters of `list`.

        Returns:
            The number of traces that match.

        Example:
            >>> machine.traces.count(user_id="ann")
            1
        """
        with self._db.read() as session:
            return session.listings.count_traces(self._query(filters))

    def get(self, id: Id) -> Trace | None:
        """Get a trace.

        Args:
            id: Its id.

        Returns:
            The trace, or `None` if the project has none with this id.

        Example:
            >>> machine.traces.get(trace.id).user_id
            'ann'
        """
        trace_id = normal_id(id, "A trace's id")
        with self._db.read() as session:
            return session.listings.trace(self._settings.scope(), trace_id) if trace_id else None

    def definition(self, trace: Trace) -> AgentDefinition | None:
        """Get the system prompt and the tools that the agent had in a run.

        Args:
            trace: The run.

        Returns:
            The definition that the run showed, or else the last one registered for its agent, or `None`.

        Example:
            >>> _ = machine.register_agent("default", "You help with orders.")
            >>> machine.traces.definition(trace).system_prompt
            'You help with orders.'
        """
        with self._db.read() as session:
            return session.traces.definition_of(trace)

    def tools(self, agent: str | None = None) -> Sequence[str]:
        """List the tools that an agent's runs have had or called, or that were registered for it.

        Args:
            agent: The agent, if not the machine's.

        Returns:
            The tools' names, in order.

        Example:
            >>> machine.traces.tools()
            ['find_order']
        """
        scope = self._settings.scope(agent=agent)
        with self._db.read() as session:
            registered = session.traces.definition_of(new_trace("", scope))
            offered = {tool for tool, _ in session.tool_schemas.seen_in_any_tenant(scope)}
            called = {tool for _, tool, *_ in session.reports.tool_days(ReportFilter(scope, True, False))}
        return sorted(offered | called | {tool["name"] for tool in (registered.tools if registered else ())})

    alist = async_twin(list)
    aget = async_twin(get)

    def _query(self, filters: TraceFilter) -> TraceQuery:
        if unknown := filters.keys() - TraceFilter.__optional_keys__:
            raise InvalidInputError(f"Traces cannot be filtered by {', '.join(sorted(unknown))}.")
        status, since = filters.get("status"), filters.get("since")
        return TraceQuery(
            scope=self._settings.scope(
                filters.get("user_id"),
                filters.get("thread_id"),
                filters.get("agent"),
                tenant_id=filters.get("tenant_id"),
            ),
            by_tenant="tenant_id" in filters,
            by_user="user_id" in filters,
            by_agent=bool(filters.get("agent")),
            thread=normal_id(filters.get("thread"), "thread"),
            statuses=arguments.choice("status", status, get_args(TraceStatus)) if status else None,
            with_failures=bool(filters.get("with_failures")),
            since=None if since is None else parse_time(since).timestamp(),
            scored=filters.get("scored"),
            min_reward=filters.get("min_reward"),
            max_reward=filters.get("max_reward"),
        )


def trace_by_short_id(session: Session, scope: Scope, part: str) -> Trace | None:
    """The project's trace whose id is `part`, or else the only one whose id begins or ends with it."""
    trace = session.listings.trace(scope, part)
    if trace or len(part) < _SHORTEST_ID:
        return trace
    found = session.listings.traces_by_short_id(scope, part, limit=2)
    if len(found) > 1:
        raise InvalidInputError(f"Several traces begin or end with {part}. Give more of the id.")
    return found[0] if found else None


class Rewarder:
    """Applies the app's scores. Confidence follows at once, and reflection in the background."""

    def __init__(
        self, settings: Settings, db: Database, lesson_service: LessonService, worker: Worker
    ) -> None:
        self._settings = settings
        self._db = db
        self._lesson_service = lesson_service
        self._worker = worker

    def reward(
        self,
        score: float,
        *,
        trace_id: str | None = None,
        thread_id: Id | None = None,
        user_id: Id | None = None,
        tenant_id: Tenant = OMITTED,
        reason: str | None = None,
    ) -> None:
        """Score one run, or else a conversation so far."""
        score = evaluation.checked(score)
        trace_id, scope = (
            normal_id(trace_id, "trace_id"),
            self._settings.scope(user_id, thread_id, tenant_id=given(tenant_id)),
        )
        if reason is not None and not isinstance(reason, str):
            raise InvalidInputError(f"reason must be text, not {type(reason).__name__}.")
        if trace_id is None and scope.thread_id is None:
            raise InvalidInputError("Say what to reward: a trace_id, or a thread_id with its user_id.")
        with self._db.read() as session:
            if trace_id is None:
                runs = _require_thread(session, scope)
            else:
                any_tenant = tenant_id is OMITTED and not scope.user_id
                runs = [_require_trace(session, scope, trace_id, any_tenant=any_tenant)]

        def write(tx: Session) -> bool:
            if not (current := tx.traces.rescored(runs)):
                raise NotFoundError(f"There is no trace {runs[0].id}.")
            if trace_id is None:
                self._lesson_service.score_thread(tx, current, score, reason)
            else:
                self._lesson_service.score(tx, current[0], score, reason, "app")
            return self._queue_reflection(tx, current[0])

        needed = [locks.of_owner(runs[0].scope), locks.of_lessons(runs[0].scope, shared=True)]
        scored = replace(runs[0], reward=score, reward_source="app")
        prepare = partial(self._lesson_service.wants_reflection, trace=scored)
        if self._db.transact(write, needed, prepare=prepare):
            self._worker.wake()

    def apply_logged(self, logged: Iterable[Trace], *, learn: bool) -> int:
        """Apply the rewards that a log has gained or changed since it was imported, and count them.

        A trace's body keeps the reward that a log last gave it. So importing the same log again leaves alone
        a score that was given here in the meantime.
        """
        changed, reflect = 0, False
        with self._db.write() as tx:
            for trace in logged:
                stored = _stored_copy(tx, trace)
                if (
                    stored is None
                    or trace.reward is None
                    or trace.reward == tx.traces.reward_in_body(stored.id)
                ):
                    continue
                if (stored.reward, stored.reward_source) != (trace.reward, "app"):
                    self._lesson_service.score(tx, stored, trace.reward, None, "app")
                    reflect |= learn and self._queue_reflection(tx, stored)
                    changed += 1
                tx.traces.rewrite_body(stored)
        if reflect:
            self._worker.wake()
        return changed

    def _queue_reflection(self, tx: Session, trace: Trace) -> bool:
        if wanted := self._lesson_service.wants_reflection(tx, trace):
            tx.traces.queue_again(trace.id)
        return wanted


def _stored_copy(session: Session, trace: Trace) -> Trace | None:
    """The same trace, or else the one of its thread that ends with the same message."""
    stored = session.traces.get(trace.id)
    if stored is None and (ending := _ending(trace)):
        thread = session.traces.in_thread(trace.scope, limit=_MAX_THREAD_RUNS)
        return next((each for each in thread if _ending(each) == ending), None)
    return stored


def _ending(trace: Trace) -> list[tuple[str, str]]:
    return [(message.id, message.text) for message in trace.messages[-1:]]


def _require_thread(session: Session, scope: Scope) -> list[Trace]:
    if found := session.traces.in_thread(scope, limit=_MAX_THREAD_RUNS):
        return found
    whose = f"of user {scope.user_id!r}" if scope.user_id else "without a user_id"
    where = f" in tenant {scope.tenant_id!r}" if scope.tenant_id else ""
    raise NotFoundError(f"There is no run in thread {scope.thread_id!r} {whose}{where}.")


def _require_trace(session: Session, scope: Scope, trace_id: str, *, any_tenant: bool) -> Trace:
    """The trace, which must be of the scope's tenant, and of its user and thread if those are given."""
    trace = session.listings.trace(scope, trace_id)
    if (
        trace
        and (any_tenant or trace.tenant_id == scope.tenant_id)
        and scope.user_id in (None, trace.user_id)
        and scope.thread_id in (None, trace.thread_id)
    ):
        return trace
    raise NotFoundError(f"There is no trace {trace_id}.")
