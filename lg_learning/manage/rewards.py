"""Scores from the app."""

from sqlalchemy import bindparam, update

from lg_learning import clock
from lg_learning.errors import InvalidInputError, NotFoundError
from lg_learning.identity import Id, normal_id
from lg_learning.learning.lessons.evidence import scores
from lg_learning.parts import Parts
from lg_learning.storage import trace_rows
from lg_learning.storage.schema import traces
from lg_learning.storage.session import Prepared

_THREAD_RUNS = 200
# A paused run is due already, later, and must not be hurried.
_LOOK_AGAIN = Prepared(
    lambda _: (
        update(traces)
        .where(traces.c.id == bindparam("trace"), traces.c.rules_due.is_(None))
        .values(rules_due=bindparam("now"))
    )
)


def reward(
    parts: Parts,
    score: float,
    *,
    trace_id: str | None = None,
    thread_id: Id | None = None,
    user_id: Id | None = None,
    reason: str | None = None,
) -> None:
    """Score a run, or a conversation so far. Confidence follows at once, and reflection in the background."""
    score = scores.checked(score)
    trace_id, who = normal_id(trace_id, "trace_id"), parts.settings.identity(user_id, thread_id)
    if reason is not None and not isinstance(reason, str):
        raise InvalidInputError(f"reason must be text, not {type(reason).__name__}.")
    if trace_id is None and who.thread_id is None:
        raise InvalidInputError("Say what to reward: a trace_id, or a thread_id with its user_id.")
    with parts.db.write() as tx:
        if trace_id is None:
            if not (found := trace_rows.in_thread(tx, who, limit=_THREAD_RUNS)):
                whose = f"of user {who.user_id!r}" if who.user_id else "without a user_id"
                raise NotFoundError(f"There is no run in thread {who.thread_id!r} {whose}.")
            parts.teacher.score_thread(tx, found, score, reason)
        else:
            found = trace_rows.find(tx, traces.c.id == trace_id)
            named = [name for name in ("project", "user_id", "thread_id") if getattr(who, name)]
            if not found or any(getattr(found[0], name) != getattr(who, name) for name in named):
                raise NotFoundError(f"There is no trace {trace_id}.")
            parts.teacher.score(tx, found[0], score, reason, "app")
        reflect = parts.teacher.wants_reflection(tx, found[0])
        if reflect:
            tx.fast(_LOOK_AGAIN, {"trace": found[0].id, "now": clock.seconds()})
    if reflect:
        parts.worker.wake()
