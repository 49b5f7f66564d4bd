"""The queue of traces to learn from. A trace is its own job, and a worker holds it by a lease.

A trace goes through two stages: first the rules, which need no model, and then the model. `rules_due` and
`model_due` say when it is due for each, and are null once that stage is done.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, case, exists, func, null, or_, select, update

from lg_learning.errors import StorageError
from lg_learning.runtime import clock, concurrency
from lg_learning.storage.connection import Prepared, Repository, Row, in_batches
from lg_learning.storage.partitions import PropertyRepository
from lg_learning.storage.tables import traces
from lg_learning.storage.traces import COLUMNS, from_row
from lg_learning.types import Trace

_CLOCK_SLACK_SECONDS = 5.0
_MAX_CLAIM_CHARS = 2**20  # SQLite copies a whole row to lease it.
_ROWS_AT_ONCE = 4
REFLECTED, REFLECTED_UNSCORED = 1, 2
"""Values of `reflected`. After the second, a poor score from the app still earns one more call."""
_JOB_COLUMNS = (*COLUMNS, traces.c.extracted, traces.c.reflected, traces.c.attempts, traces.c.seq)

# Conditions. An expression in place of a column, such as `seq + 0`, keeps the planner on the small indexes
# of waiting traces and off those of the whole history.
_earlier, _other = traces.alias("earlier"), traces.alias("other")
_IN_PROJECT = traces.c.project == bindparam("in_project")
_THE_TRACE = traces.c.id == bindparam("trace")
_UNDER_LEASE = traces.c.lease == bindparam("token")
# A user's turns are learned in order, so only their oldest waiting trace can start a call.
_IS_NEXT_OF_OWNER = ~exists().where(
    _earlier.c.project == traces.c.project,
    _earlier.c.owner == traces.c.owner,
    _earlier.c.model_due.is_not(None),
    _earlier.c.seq < traces.c.seq,
)
_WAITS_FOR_MODEL = traces.c.model_due.is_not(None)
_FAILED = and_(traces.c.failure.is_not(None), traces.c.model_due.is_(None))
_READY = (traces.c.model_due.is_not(None), traces.c.rules_due.is_(None), traces.c.lease.is_(None))
_NOW = bindparam("now", type_=traces.c.rules_due.type)
# Only a paused run is ever queued for the rules ahead of time.
_RULES_AHEAD = and_(traces.c.rules_due > _NOW, traces.c.status != "interrupted")
_MODEL_AHEAD = and_(
    traces.c.model_due > _NOW,
    traces.c.recorded_at > _NOW,
    traces.c.model_due != bindparam("midnight"),
    traces.c.failure.is_(None),
)


def _count(*where: ColumnElement[bool]) -> Any:
    return select(func.count()).select_from(traces).where(_IN_PROJECT, *where).scalar_subquery()


def _first_by(due: Any, *where: ColumnElement[bool]) -> Any:
    old_enough = traces.c.seq + 0 <= bindparam("up_to")
    return (
        select(traces.c.seq).where(_IN_PROJECT, old_enough, *where).order_by(due).limit(1).scalar_subquery()
    )


def _releasing(**values: Any) -> Prepared:
    """A statement that ends the lease `token`, and sets these columns of its traces."""
    values = {"lease": null(), "lease_until": null(), **values}
    return Prepared(lambda _: update(traces).where(_UNDER_LEASE).values(**values))


# The state of the queue.
_SIZE = Prepared(lambda _: select(_count(_WAITS_FOR_MODEL)))
_NEWEST = Prepared(lambda _: select(func.max(traces.c.seq)))
_ANY_WORK = Prepared(
    lambda _: select(
        _first_by(traces.c.rules_due, traces.c.rules_due <= bindparam("now")),
        _first_by(traces.c.model_due, traces.c.model_due <= bindparam("model_by"), _IS_NEXT_OF_OWNER),
    )
)
_AHEAD = Prepared(lambda _: select(_count(_RULES_AHEAD), _count(_MODEL_AHEAD)))
_BACKLOG = Prepared(
    lambda _: select(
        _count(traces.c.rules_due.is_not(None), or_(traces.c.rules_due <= _NOW, _RULES_AHEAD)),
        _count(_WAITS_FOR_MODEL, traces.c.rules_due.is_(None)),
        _count(traces.c.model_due == bindparam("midnight")),
        _count(_FAILED),
        select(traces.c.failure)
        .where(_IN_PROJECT, traces.c.failure.is_not(None))
        .order_by((traces.c.seq + 0).desc())
        .limit(1)
        .scalar_subquery(),
    )
)

# Leases.
_HOLD = Prepared(
    lambda _: (
        update(traces)
        .where(_THE_TRACE)
        .values(
            lease=bindparam("token"),
            lease_until=bindparam("until"),
            attempts=traces.c.attempts + bindparam("calls"),
        )
    )
)
_GIVE_UP = Prepared(
    lambda _: (
        update(traces)
        .where(_THE_TRACE)
        .values(rules_due=null(), model_due=null(), lease=null(), failure=bindparam("reason"))
    )
)
_STILL_HELD = Prepared(
    lambda _: (
        select(traces.c.reward, traces.c.reward_reason, traces.c.reward_source)
        .where(_THE_TRACE, traces.c.lease + "" == bindparam("token"))
        .with_for_update()
    )
)
_HELD = Prepared(lambda _: select(*_JOB_COLUMNS).where(_UNDER_LEASE))
_LEASES = Prepared(
    lambda _: select(traces.c.lease, traces.c.lease_until).where(traces.c.lease > "").order_by(traces.c.lease)
)
_RELEASE = _releasing()

# The rules stage.
_BUSY_OWNERS = select(_other.c.owner).where(
    _other.c.lease > "",
    _other.c.project + "" == bindparam("in_project"),
    (_other.c.rules_due + 0).is_not(None),
)
_DUE_FOR_RULES = (
    select(traces.c.seq)
    .where(
        _IN_PROJECT, traces.c.rules_due <= _NOW, traces.c.lease.is_(None), traces.c.owner.not_in(_BUSY_OWNERS)
    )
    .order_by(traces.c.rules_due)
)
_ANY_DUE_FOR_RULES = Prepared(lambda _: _DUE_FOR_RULES.limit(1))
# A locked row is not skipped, since its owner's next trace would overtake it.
_NEXT_FOR_RULES = Prepared(lambda _: _DUE_FOR_RULES.limit(bindparam("size")).with_for_update(of=traces))
_FINISH_RULES = Prepared(
    lambda _: update(traces).where(_THE_TRACE).values(lease=null(), lease_until=null(), rules_due=null())
)
_QUEUE_FOR_MODEL = Prepared(
    lambda _: (
        update(traces)
        .where(_THE_TRACE, traces.c.attempts < bindparam("max_calls"))
        .values(model_due=func.coalesce(traces.c.model_due, _NOW))
    )
)
# A paused run that its thread has moved on from will never be resumed.
_END_PAUSES = Prepared(
    lambda _: (
        update(traces)
        .where(_IN_PROJECT, traces.c.rules_due > _NOW, traces.c.status == "interrupted")
        .where(
            exists().where(
                _other.c.lease == bindparam("token"),
                _other.c.owner + "" == traces.c.owner + "",
                _other.c.thread_id == traces.c.thread_id,
                _other.c.seq + 0 > traces.c.seq + 0,
            )
        )
        .values(rules_due=_NOW)
    )
)

# The model stage.
_DUE_FOR_MODEL = (
    select(*traces.c["id", "owner", "extracted", "attempts", "failure"])
    .where(_IN_PROJECT, traces.c.model_due <= bindparam("now"), *_READY, _IS_NEXT_OF_OWNER)
    .order_by(traces.c.model_due)
    .limit(1)
)
_ANY_DUE_FOR_MODEL = Prepared(lambda _: _DUE_FOR_MODEL.with_only_columns(traces.c.seq))
_NEXT_FOR_MODEL = Prepared(lambda _: _DUE_FOR_MODEL.with_for_update(skip_locked=True, of=traces))
_OF_OWNER = Prepared(
    lambda _: (
        select(*traces.c["id", "agent", "thread_id", "rules_due", "model_due"])
        .where(_IN_PROJECT, traces.c.model_due.is_not(None))
        # As a range, or Postgres may walk the whole history in `seq` order to find a busy owner's rows.
        .where(traces.c.owner.between(bindparam("owner"), bindparam("owner")))
        .order_by(traces.c.owner, traces.c.seq)
        .limit(bindparam("size"))
    )
)
_IF_READY = Prepared(
    lambda _: select(*_JOB_COLUMNS).where(_THE_TRACE, traces.c.attempts < bindparam("max_calls"), *_READY)
)
_LOCK_IF_READY = Prepared(
    lambda _: (
        select(traces.c.seq)
        .where(traces.c.seq == bindparam("seq"), *_READY)
        .with_for_update(skip_locked=True)
    )
)
_MOVE = Prepared(
    lambda _: (
        update(traces)
        .where(_THE_TRACE, traces.c.failure.is_(None))
        .where(traces.c.model_due > bindparam("now"))
        .values(model_due=bindparam("due"))
    )
)
_REFLECTED = Prepared(lambda _: update(traces).where(_THE_TRACE).values(reflected=bindparam("mark")))
_FINISH_MODEL = _releasing(model_due=null(), extracted=1, failure=null())
_DEFER = _releasing(model_due=bindparam("due"), attempts=traces.c.attempts - 1)
# With no lease, `lease_until` is the time before which the provider does not want to be called.
_POSTPONE = _releasing(
    model_due=bindparam("due"),
    lease_until=bindparam("due"),
    attempts=traces.c.attempts - 1,
    failure=bindparam("reason"),
)
_FAIL = _releasing(model_due=null(), failure=bindparam("reason"))
_RETRY = _releasing(
    model_due=case((traces.c.attempts < bindparam("max_calls"), bindparam("due"))),
    failure=bindparam("reason"),
)


@dataclass(frozen=True)
class Job:
    """A trace to learn from, and how far learning has got with it."""

    trace: Trace
    extracted: bool = False
    reflected: int = 0
    attempts: int = 0
    """The model calls made for it before this one."""
    position: int = 0
    """Its place in the order of arrival."""


class QueueHead(NamedTuple):
    """The trace that is due first for the model, without its body."""

    trace_id: str
    owner: str
    extracted: int
    attempts: int
    failure: str | None


@dataclass(frozen=True)
class Backlog:
    """What is left to learn. It is false when no trace is left, even if the index is behind.

    Attributes:
        pending: Queued traces, including those that wait for a retry or for tomorrow's budget.
        deferred: The pending traces that wait for tomorrow's budget.
        failed: Traces that were given up on. `retry_failed` queues them again.
        last_failure: The error of the newest trace that has one.
        held: Traces that this process holds in memory, because the database did not take them.
        unindexed: Records that have no vector yet, and so are found by their keywords only.
        index_failure: Why the embedder or Chroma is behind, while one of them is down.
        awaiting_model: Traces kept for a model, in a project where no machine has had one. Not pending.

    Example:
        ```python
        if backlog := machine.flush():
            print(backlog.pending, backlog.last_failure)
        ```
    """

    pending: int = 0
    deferred: int = 0
    failed: int = 0
    last_failure: str | None = None
    held: int = 0
    unindexed: int = 0
    index_failure: str | None = None
    awaiting_model: int = 0

    def __bool__(self) -> bool:
        return bool(self.pending or self.failed or self.held)


class QueueRepository(Repository):
    """Each project's queue. A `token` names a lease, and stands for the traces that it holds."""

    # The state of the queue

    def size(self, project: str) -> int:
        """How many traces wait for the model."""
        return int(self._sql.fast(_SIZE, {"in_project": project})[0][0])

    def last_position(self) -> int:
        """The position of the newest trace, for `has_work`."""
        return self._sql.fast(_NEWEST, {})[0][0] or 0

    def has_work(self, project: str, up_to: int, *, model_by: float) -> bool:
        """Whether a trace up to that position is due for the rules now, or for the model by `model_by`."""
        return any(self._sql.fast(_ANY_WORK, _values(project, up_to=up_to, model_by=model_by))[0])

    def backlog(self, project: str, *, with_model: bool) -> Backlog:
        """What is left. `with_model` says that the caller has a model."""
        values = _values(project, midnight=clock.next_midnight())
        for_rules, for_model, *rest = self._sql.fast(_BACKLOG, values)[0]
        if with_model or self.has_model(project):
            return Backlog(for_rules + for_model, *rest)
        return replace(Backlog(for_rules, *rest), awaiting_model=for_model)

    def has_model(self, project: str) -> bool:
        """Whether a machine with a model has ever recorded or learned in the project."""
        return bool(PropertyRepository(self._sql).get(f"model:{project}"))

    def set_has_model(self, project: str) -> None:
        if not self.has_model(project):
            PropertyRepository(self._sql).put(f"model:{project}", True)

    def end_waits(self, project: str, *, max_attempts: int | None) -> None:
        """Make waiting traces due for the model now, unless the provider asked for the wait.

        That is those with no failure or fewer than `max_attempts` calls. With `None`, it is the failed ones.
        """
        now = clock.seconds()
        chosen: ColumnElement[bool] = traces.c.failure.is_not(None)
        if max_attempts is not None:
            chosen = or_(~chosen, traces.c.attempts < max_attempts)
        allowed = or_(traces.c.lease.is_not(None), func.coalesce(traces.c.lease_until, 0) <= now)
        waiting = update(traces).where(_IN_PROJECT, traces.c.model_due > now, allowed, chosen)
        self._sql.run(waiting.values(model_due=now), {"in_project": project})

    def is_ahead_of_clock(self, project: str) -> bool:
        """Whether any trace was queued before the clock was set back, and so seems to lie in the future."""
        values = _values(project, now=clock.seconds() + _CLOCK_SLACK_SECONDS, midnight=clock.next_midnight())
        return any(self._sql.fast(_AHEAD, values)[0])

    def follow_clock(self, project: str) -> None:
        """Make the traces that are ahead of the clock due now."""
        values = _values(project, midnight=clock.next_midnight())
        self._sql.run(update(traces).where(_IN_PROJECT, _RULES_AHEAD).values(rules_due=values["now"]), values)
        self._sql.run(update(traces).where(_IN_PROJECT, _MODEL_AHEAD).values(model_due=values["now"]), values)

    def retry_failed(self, project: str, *, with_model: bool) -> int:
        """Queue the traces that were given up on again, and count them."""
        now = clock.seconds()
        model_due = case((traces.c.extracted == 0 if with_model else traces.c.attempts > 0, now))
        queued = update(traces).values(rules_due=now, model_due=model_due, attempts=0, failure=None)
        return self._sql.run(queued.where(_IN_PROJECT, _FAILED), {"in_project": project}).rowcount

    # Leases

    def hold(self, token: str, ids: Iterable[str], seconds: float, *, calls: int = 0) -> None:
        """Put traces under a lease, and add `calls` to their attempts."""
        terms = {"token": token, "until": clock.seconds() + seconds, "calls": calls}
        self._sql.many(_HOLD, [{"trace": each, **terms} for each in ids])

    def still_held(self, token: str, jobs: Iterable[Job]) -> list[Job]:
        """Lock the jobs and refresh their rewards. Those that were erased or taken over are left out."""
        return [
            _with_reward(job, reward)
            for job in jobs
            for reward in self._sql.fast(_STILL_HELD, {"trace": job.trace.id, "token": token})
        ]

    def held(self, token: str) -> list[Row]:
        """The rows under a lease, for `parse_jobs`."""
        return self._sql.fast(_HELD, {"token": token})

    def leases(self) -> dict[str, float]:
        """When each lease ends, by its token, in all projects."""
        return {row[0]: row[1] for row in self._sql.fast(_LEASES, {})}

    def release(self, tokens: Iterable[str]) -> None:
        self._sql.many(_RELEASE, [{"token": token} for token in tokens])

    def give_up(self, reasons: dict[str, str]) -> None:
        """Take traces out of both stages. `reasons` has the failure of each, by its id."""
        self._sql.many(_GIVE_UP, [{"trace": each, "reason": reason} for each, reason in reasons.items()])

    # The rules stage

    def any_due_for_rules(self, project: str) -> bool:
        return bool(self._sql.fast(_ANY_DUE_FOR_RULES, _values(project)))

    def claim_for_rules(self, project: str, token: str, size: int, seconds: float) -> list[Row]:
        """Lease the next traces, skipping owners that another worker holds. Returns rows for `parse_jobs`."""
        due = [seq for (seq,) in self._sql.fast(_NEXT_FOR_RULES, _values(project, size=size))]
        rows: list[Row] = []
        for batch in in_batches(due, _ROWS_AT_ONCE):
            rows += self._sql.by_key(traces, "seq", tuple(each.name for each in _JOB_COLUMNS), batch)
            if sum(len(row[1]) for row in rows) > _MAX_CLAIM_CHARS:
                break
        self.hold(token, [row[0] for row in rows], seconds)
        return sorted(rows, key=lambda row: row[-1])

    def finish_rules(
        self, project: str, token: str, done: Iterable[str], for_model: Collection[str], max_calls: int
    ) -> None:
        """Free the traces that are `done`, and see that those in `for_model` are queued for the model."""
        terms = {"now": clock.seconds(), "max_calls": max_calls}
        self._sql.many(_QUEUE_FOR_MODEL, [{"trace": each, **terms} for each in for_model])
        self._sql.fast(_END_PAUSES, _values(project, token=token))
        self._sql.many(_FINISH_RULES, [{"trace": each} for each in done])

    # The model stage

    def any_due_for_model(self, project: str) -> bool:
        return bool(self._sql.fast(_ANY_DUE_FOR_MODEL, _values(project)))

    def next_for_model(self, project: str, max_calls: int) -> QueueHead | None:
        """Lock the trace that is due first. Those with no calls left are given up on the way."""
        while rows := self._sql.fast(_NEXT_FOR_MODEL, _values(project)):
            head = QueueHead(*rows[0])
            if head.attempts < max_calls:
                return head
            self.give_up({head.trace_id: head.failure or "Its calls are used up."})
        return None

    def following(self, head: Job, owner: str, size: int, max_calls: int) -> list[Job]:
        """The ready turns that follow `head` in its conversation, to make up to `size` with it."""
        # A batch that keeps failing shrinks, so that one bad turn does not fail the others.
        size >>= max(0, head.attempts - 1)
        waiting = self._sql.fast(_OF_OWNER, {"in_project": head.trace.project, "owner": owner, "size": size})
        jobs: list[Job] = []
        for trace_id, agent, thread_id, *_ in waiting:
            if trace_id == head.trace.id:
                continue
            if (agent, thread_id) != (head.trace.agent, head.trace.thread_id):
                break
            ready, _ = parse_jobs(self._sql.fast(_IF_READY, {"trace": trace_id, "max_calls": max_calls}))
            if not ready:
                break
            jobs += ready
        return jobs

    def lock_if_ready(self, job: Job) -> bool:
        """Lock a job from `following`, and say whether it still waits for the model and for nothing else."""
        return bool(self._sql.fast(_LOCK_IF_READY, {"seq": job.position}))

    def finish_model(
        self, token: str, reflected: Mapping[str, int], again: Collection[str], max_calls: int
    ) -> None:
        """End the lease. `reflected` has the new marks by trace id, and those in `again` are due at once."""
        self._sql.many(_REFLECTED, [{"trace": each, "mark": mark} for each, mark in reflected.items()])
        self._sql.fast(_FINISH_MODEL, {"token": token})
        terms = {"now": clock.seconds(), "max_calls": max_calls}
        self._sql.many(_QUEUE_FOR_MODEL, [{"trace": each, **terms} for each in again])

    def schedule(self, project: str, finished: Iterable[Trace], turns: int) -> None:
        """Time the next call of these traces' owners: once `turns` wait, or once the newest is quiet."""
        now = clock.seconds()
        for owner in {trace.scope.owner for trace in finished}:
            waiting = self._sql.fast(_OF_OWNER, {"in_project": project, "owner": owner, "size": turns})
            if dues := [model_due for *_, rules_due, model_due in waiting if rules_due is None]:
                due = now if len(dues) == turns else max(dues)
                if now < dues[0] != due:
                    self._sql.fast(_MOVE, {"trace": waiting[0][0], "now": now, "due": due})

    def retry(self, token: str, failure: str, wait: float, max_calls: int) -> None:
        """End the lease. Its traces are due again in `wait` seconds, unless their calls are used up."""
        due = clock.seconds() + wait
        self._sql.fast(_RETRY, {"token": token, "reason": failure, "due": due, "max_calls": max_calls})

    def fail(self, token: str, failure: str) -> None:
        """End the lease, and give up on the model stage for its traces."""
        self._sql.fast(_FAIL, {"token": token, "reason": failure})

    def postpone(self, token: str, failure: str, wait: float) -> None:
        """End the lease without counting its call. `end_waits` does not shorten this wait."""
        self._sql.fast(_POSTPONE, {"token": token, "reason": failure, "due": clock.seconds() + wait})

    def defer(self, token: str, until: float) -> None:
        """End a lease for which no call was made. Its traces are due again at `until`."""
        self._sql.fast(_DEFER, {"token": token, "due": until})


def parse_jobs(rows: Sequence[Row]) -> tuple[list[Job], dict[str, str]]:
    """The jobs in claimed rows, and the error of each corrupt trace by its id."""
    jobs, corrupt = [], {}
    for row in rows:
        extracted, *progress = row[len(COLUMNS) : len(_JOB_COLUMNS)]
        try:
            jobs.append(Job(from_row(row), bool(extracted), *progress))
        except StorageError as error:
            corrupt[row[0]] = str(error)
        concurrency.give_way()
    return jobs, corrupt


def _values(project: str, **others: object) -> dict[str, Any]:
    return {"in_project": project, "now": clock.seconds(), **others}


def _with_reward(job: Job, reward: Row) -> Job:
    trace = job.trace
    if reward == (trace.reward, trace.reward_reason, trace.reward_source):
        return job
    return replace(
        job, trace=replace(trace, reward=reward[0], reward_reason=reward[1], reward_source=reward[2])
    )
