"""The overview of all runs, the list of traces, and one run's page."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from flask import Blueprint, request, url_for
from flask.typing import ResponseReturnValue

from lg_learning.dashboard.actions import Done, Notice, action, is_stale, only_if
from lg_learning.dashboard.site import (
    arg,
    chosen,
    filters,
    here,
    is_known,
    machine,
    paged,
    paged_list,
    permit,
    render,
    similar_users,
    typed_user,
    user_tenant,
)
from lg_learning.display import timeline
from lg_learning.display.formatting import counted, score
from lg_learning.errors import InvalidInputError, NotFoundError
from lg_learning.text.values import digest
from lg_learning.types import LESSONS, Record, Trace

overview_pages = Blueprint("overview", __name__)
trace_pages = Blueprint("traces", __name__)

_OUTCOMES: dict[str, dict[str, Any]] = {
    "any": {},
    **{status: {"status": status} for status in ("success", "error", "interrupted", "cancelled")},
    "a tool failed": {"with_failures": True},
    "reward up to 0.5": {"max_reward": 0.5},
    "reward from 0.5": {"min_reward": 0.5},
    "not scored": {"scored": False},
}
_STEPS = 100
_TOOLS = 8


class Told(NamedTuple):
    """An item that a run was told or denied. `record` is `None` if it has since been deleted."""

    id: int
    kind: str
    tokens: int | None
    record: Record | None


@overview_pages.get("/", endpoint="show")
def overview() -> str:
    report = machine().report(**filters(), max_lessons=0)
    tools = paged_list(report.tools, size=_TOOLS)
    return render("overview.html", report=report, tools=tools, status=machine().status())


@overview_pages.post("/retry", endpoint="retry")
@action
def retry_failed() -> Done:
    return Done(url_for(".show"), [Notice(f"Queued {counted(machine().retry_failed(), 'trace')} again.")])


@trace_pages.get("/traces", endpoint="index")
def list_traces() -> str:
    traces, tenant = machine().traces, user_tenant()
    search: dict[str, Any] = {"thread": arg("thread") if (arg("thread") or "").strip() else None}
    if user := typed_user(arg("user"), tenant):
        search |= {"user_id": user, "tenant_id": tenant}
    where = filters() | search | chosen("outcome", _OUTCOMES)
    page = paged(partial(traces.list, **where), partial(traces.count, **where))
    unknown = user if user and not page.items and not is_known(user, tenant) else None
    return render(
        "traces.html",
        page=page,
        outcomes=_OUTCOMES,
        unknown=unknown,
        similar=similar_users(unknown) if unknown else (),
        elsewhere=0 if page.items else traces.count(**search),
    )


@trace_pages.get("/trace", endpoint="show")
def show_trace() -> str:
    return _trace_page(_requested_trace())


@trace_pages.post("/trace", endpoint="score")
@action
def score_trace() -> Done | ResponseReturnValue:
    trace, value = _requested_trace(), request.form.get("score", type=float)
    permit("score")
    if reason := request.form.get("reason") or None:
        permit("explain")

    def require_same_score() -> None:
        nonlocal trace
        if is_stale(_score_fingerprint(trace := _requested_trace())):
            raise InvalidInputError(
                f"This run was scored {score(trace.reward)} after this page was loaded, so your score was "
                "not saved. Save it again to replace that one."
            )

    try:
        require_same_score()
        if value is None:
            raise InvalidInputError("A score is a number from 0 to 1.")
        with only_if(require_same_score):
            machine().reward(value, trace_id=trace.id, reason=reason)
    except InvalidInputError as error:
        return _trace_page(trace, Notice(str(error), bad=True)), 400
    return Done(here(), [Notice(f"Scored this run {value:g}.")])


def _trace_page(trace: Trace, problem: Notice | None = None) -> str:
    steps = timeline.steps(trace)
    failure = next((at for at, step in enumerate(steps) if step.failed and step.kind == "tool"), 0)
    # Traces of storage format 1 list only their lessons.
    told: dict[int, tuple[str, int | None]] = dict.fromkeys(trace.lessons_shown, (LESSONS, None))
    told |= {item.id: (item.kind, item.tokens) for item in trace.recalled}
    return render(
        "trace.html",
        trace=trace,
        steps=paged_list(steps, size=_STEPS, default=failure // _STEPS + 1 if arg("failure") else 1),
        told=_with_records((id, *item) for id, item in told.items()),
        withheld=_with_records((id, LESSONS, None) for id in trace.lessons_withheld),
        seen=_score_fingerprint(trace),
        problem=problem,
    )


def _with_records(items: Iterable[tuple[int, str, int | None]]) -> list[Told]:
    return [Told(id, kind, tokens, machine().records.get(id)) for id, kind, tokens in items]


def _score_fingerprint(trace: Trace) -> str:
    return digest(trace.reward, trace.reward_reason, trace.reward_source)


def _requested_trace() -> Trace:
    if trace := machine().traces.get(request.args["id"]):
        return trace
    raise NotFoundError("There is no such trace. It may have been pruned, or its user forgotten.")
