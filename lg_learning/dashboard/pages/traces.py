"""Finding, reading and scoring runs."""

from functools import partial
from typing import Any

from flask import Blueprint, flash, redirect, request
from flask.typing import ResponseReturnValue

from lg_learning import InvalidInputError, NotFoundError, Record, Trace
from lg_learning.dashboard.current import (
    agent_names,
    arg,
    chosen,
    here,
    machine,
    paged,
    paged_list,
    permit,
    render,
)
from lg_learning.display import timeline

pages = Blueprint("traces", __name__)
_OUTCOMES: dict[str, dict[str, Any]] = {
    "any": {},
    **{status: {"status": status} for status in ("success", "error", "interrupted", "cancelled")},
    "a tool failed": {"with_failures": True},
    "reward up to 0.5": {"max_reward": 0.5},
    "reward from 0.5": {"min_reward": 0.5},
    "not scored": {"scored": False},
}
_STEPS = 100


@pages.get("/traces")
def index() -> str:
    given: dict[str, Any] = {"agent": arg("agent"), "user_id": arg("user"), "thread_id": arg("thread")}
    where = {name: value for name, value in given.items() if value} | chosen("outcome", _OUTCOMES)
    page = paged(partial(machine().traces.list, **where))
    return render("traces.html", page=page, filtered=bool(where), outcomes=_OUTCOMES, agents=agent_names())


@pages.get("/trace")
def show() -> str:
    trace = _requested()
    return render(
        "trace.html",
        trace=trace,
        steps=paged_list(timeline.steps(trace), size=_STEPS),
        shown=_lessons(trace.lessons_shown),
        withheld=_lessons(trace.lessons_withheld),
    )


@pages.post("/trace")
def score() -> ResponseReturnValue:
    trace, value = _requested(), request.form.get("score", type=float)
    if value is None:
        raise InvalidInputError("A score is a number from 0 to 1.")
    permit("score")
    if reason := request.form.get("reason") or None:
        permit("explain")
    machine().reward(value, trace_id=trace.id, reason=reason)
    flash(f"Scored this run {value:g}.")
    return redirect(here(), 303)


def _requested() -> Trace:
    if trace := machine().traces.get(request.args["id"]):
        return trace
    raise NotFoundError("There is no such trace. It may have been pruned, or its user forgotten.")


def _lessons(ids: list[int]) -> list[Record]:
    found = [lesson for id in ids if (lesson := machine().records.get(id))]
    machine().learnings.weigh(found)
    return found
