"""The queue of unlearned traces, as a whole. A trace is its own job: there is nothing else to keep in step.

A trace waits in two lanes, one after the other: for the rules, which need no model, and then for the model.
"""

from dataclasses import dataclass
from time import monotonic
from typing import Any

from sqlalchemy import ColumnElement, and_, bindparam, case, exists, func, or_, select, update

from lg_learning import clock
from lg_learning.settings import Settings
from lg_learning.storage.sql.database import Database
from lg_learning.storage.sql.schema import traces
from lg_learning.storage.sql.session import Prepared, Session
from lg_learning.trace import Trace

_earlier = traces.alias("earlier")
OURS = traces.c.project == bindparam("ours")
IS_NEXT_OF_OWNER = ~exists().where(
    _earlier.c.project == traces.c.project,
    _earlier.c.owner == traces.c.owner,
    _earlier.c.model_due.is_not(None),
    _earlier.c.seq < traces.c.seq,
)
"""One user's turns are learned in order: only their oldest waiting trace can start a call."""

_WAITS_FOR_MODEL = traces.c.model_due.is_not(None)
_FAILED = and_(traces.c.failure.is_not(None), traces.c.model_due.is_(None))
_RECOUNT_SECONDS = 5.0


def _count(*where: ColumnElement[bool]) -> Any:
    return select(func.count()).select_from(traces).where(OURS, *where).scalar_subquery()


def _first_by(due: Any, *where: ColumnElement[bool]) -> Any:
    # "+ 0", and the order, keep the planner on the small index of waiting traces.
    old_enough = traces.c.seq + 0 <= bindparam("up_to")
    return select(traces.c.seq).where(OURS, old_enough, *where).order_by(due).limit(1).scalar_subquery()


_SIZE = Prepared(lambda _: select(_count(_WAITS_FOR_MODEL)))
_NEWEST = Prepared(lambda _: select(func.max(traces.c.seq)))
_ANY_WORK = Prepared(
    lambda _: select(
        _first_by(traces.c.rules_due, traces.c.rules_due <= bindparam("now")),
        _first_by(traces.c.model_due, traces.c.model_due <= bindparam("model_by"), IS_NEXT_OF_OWNER),
    )
)
_BACKLOG = Prepared(
    lambda _: select(
        _count(_WAITS_FOR_MODEL) + _count(traces.c.rules_due <= bindparam("now"), ~_WAITS_FOR_MODEL),
        _count(traces.c.model_due > bindparam("quiet_by"), traces.c.failure.is_(None)),
        _count(_FAILED),
        select(traces.c.failure)
        .where(OURS, traces.c.failure.is_not(None))
        .order_by((traces.c.seq + 0).desc())
        .limit(1)
        .scalar_subquery(),
    )
)


@dataclass(frozen=True)
class Job:
    trace: Trace
    extracted: bool = False
    reflected: bool = False
    attempts: int = 0
    """The model calls made for it before this one."""


@dataclass(frozen=True)
class Backlog:
    """What is left to learn. It is false when no trace is left, even if the index is behind."""

    pending: int = 0
    """Traces that are queued, counting those that wait for a retry or for tomorrow's budget."""
    deferred: int = 0
    failed: int = 0
    """Traces that were given up on. `retry_failed` queues them again."""
    last_failure: str | None = None
    held: int = 0
    """Traces that this process holds in memory, because the database did not take them."""
    unindexed: int = 0
    """Records that have no vector yet, and so are found by their keywords only."""
    index_failure: str | None = None
    """Why the embedder or Chroma is behind, while one of them is down."""

    def __bool__(self) -> bool:
        return bool(self.pending or self.failed or self.held)


class Queue:
    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._config = settings.extraction
        self._ours = {"ours": settings.project}
        self._room = 0
        self._recount_at = 0.0

    def admit(self, tx: Session, *, exactly: bool = False) -> bool:
        """Take a place in the model's lane, if there is one. Counting is dear, so it is done now and then."""
        if monotonic() >= self._recount_at or (exactly and self._room <= 0):
            self._room = self._config.max_queue - tx.fast(_SIZE, self._ours)[0][0]
            self._recount_at = monotonic() + _RECOUNT_SECONDS
        self._room -= 1
        return self._room >= 0

    def hurry(self, *, after_outage: bool = False) -> None:
        """End the waits. Until the model is known to be back, a trace's last two calls keep theirs."""
        now = clock.seconds()
        spare = or_(traces.c.failure.is_(None), traces.c.attempts < self._config.max_calls - 2)
        waiting = (traces.c.model_due > now, traces.c.failure.is_not(None) if after_outage else spare)
        with self._db.write() as tx:
            tx.run(update(traces).where(OURS, *waiting).values(model_due=now), self._ours)

    def retry_failed(self) -> int:
        now = clock.seconds()
        has_model = self._settings.model is not None
        wants_model = case((traces.c.extracted == 0 if has_model else traces.c.attempts > 0, now))
        with self._db.write() as tx:
            queued = update(traces).values(rules_due=now, model_due=wants_model, attempts=0, failure=None)
            return tx.run(queued.where(OURS, _FAILED), self._ours).rowcount

    def newest(self) -> int:
        return self._db.fetch(_NEWEST, {})[0][0] or 0

    def has_work(self, up_to: int, *, model_by: float) -> bool:
        """Whether a trace, up to that one, waits for the rules, or for a model call that is due by then."""
        values = {**self._ours, "up_to": up_to, "now": clock.seconds(), "model_by": model_by}
        return any(self._db.fetch(_ANY_WORK, values)[0])

    def backlog(self) -> Backlog:
        now = clock.seconds()
        values = {**self._ours, "now": now, "quiet_by": now + self._config.quiet_seconds}
        return Backlog(*self._db.fetch(_BACKLOG, values)[0])
