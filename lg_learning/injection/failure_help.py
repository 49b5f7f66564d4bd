"""Help at the moment of failure: the calls that just failed, and the lessons about their errors."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lg_learning.config import FailureRule
from lg_learning.lessons import error_text
from lg_learning.lessons.sharing import failure_kind_in, id_under, topic_digest
from lg_learning.retrieval.context import LessonSelection, lesson_line, line_of
from lg_learning.storage.injections import checksum
from lg_learning.tracing.failures import failure_in
from lg_learning.tracing.messages import ToolResult, read_leniently, role_of
from lg_learning.tracing.tool_calls import RunEvent, ToolCallCollector, ToolEvent
from lg_learning.types import LESSONS, Context, Line, Record, Scope, ToolCall, confidence_of

HELP_HEADING = "About the call that just failed:"
_BUDGET_SHARE = 0.25
_MAX_EVENTS_SEARCHED = 200
_MIN_QUOTE_CHARS = 12
_QUOTE = re.compile(r'"([^"]+)"')


class Failures(NamedTuple):
    """The calls that failed in a request's last step."""

    calls: list[ToolCall]
    position: int
    """The index of the last one's result, counted from the request's end."""


def newest_failures(
    messages: Sequence[Any], events: Sequence[RunEvent], rule: FailureRule | None
) -> Failures | None:
    """The failures among the results that end the request, read as the trace will read them."""
    start = len(messages)
    while start and role_of(messages[start - 1]) == "tool":
        start -= 1
    results = [
        (at - len(messages), result)
        for at in range(start, len(messages))
        for result in read_leniently(messages[at]).results
    ]
    if not may_have_failed([result for _, result in results], events, rule):
        return None

    collector, runs = ToolCallCollector(rule), _recent_runs(events)
    for request in _requests_before(messages, start):
        collector.add_request(request, 0)
        if event := next((each for each in reversed(runs) if _is_run_of(each.call, request)), None):
            collector.add_run(event.call, event.result, event.origin)
    for _, result in results:
        collector.add_result(result)
    calls = [call for call in collector.calls() if call.error and not error_text.is_transient(call)]
    ids = {call.call_id for call in calls}
    position = max((at for at, result in results if result.id in ids), default=-1)
    return Failures(calls, position) if calls else None


def may_have_failed(
    results: Sequence[ToolResult], events: Sequence[RunEvent], rule: FailureRule | None
) -> bool:
    """A quick test of one step's results. The app's rule needs the tool's name, which a result may lack."""
    if not results:
        return False
    raised = any(event.call.error is not None for event in _recent_runs(events)[-len(results) :])
    return raised or rule is not None or any(failure_in("", result, None) for result in results)


def help_for(calls: Iterable[ToolCall], lessons: LessonSelection, scope: Scope, budget: int) -> Context:
    """The lessons about these masked calls' errors. A withheld one uses its part of the budget too."""
    candidates = sorted([*lessons.shown, *lessons.withheld], key=lambda each: (-confidence_of(each), each.id))
    found = {each.id: each for call in calls for each in _lessons_about(call, candidates, scope)}
    withheld = {each.id for each in lessons.withheld}
    context, used = Context(), 0.0
    for lesson in found.values():
        text, cost = line_of(lesson_line(lesson))
        if used + cost > budget * (_BUDGET_SHARE if used else 1):
            continue
        used += cost
        context.lesson_tools[lesson.id] = lesson.data["tool"]
        if lesson.id in withheld:
            context.lessons_withheld.append(lesson.id)
        else:
            context.lessons_shown.append(lesson.id)
            context.lines.append(
                Line(lesson.id, None, LESSONS, HELP_HEADING, text, False, checksum(lesson.text))
            )
    return context


def with_help(context: Context, help: Context) -> Context:
    """A run's context, with the help for its current step."""
    return replace(
        context,
        lines=[*help.lines, *context.lines],
        lessons_withheld=[*context.lessons_withheld, *help.lessons_withheld],
        lesson_tools=context.lesson_tools | help.lesson_tools,
    )


def _recent_runs(events: Sequence[RunEvent]) -> list[ToolEvent]:
    return [event for event, _ in events[-_MAX_EVENTS_SEARCHED:] if type(event) is ToolEvent]


def _requests_before(messages: Sequence[Any], end: int) -> list[ToolCall]:
    """The calls of the reply that ends here. OpenAI's Responses API has an item for each."""
    start = end
    while start and role_of(messages[start - 1]) not in ("user", "tool"):
        start -= 1
    return [request for message in messages[start:end] for request in read_leniently(message).requests]


def _is_run_of(run: ToolCall, request: ToolCall) -> bool:
    # A hand-written loop calls the tool with the arguments alone.
    is_same = run.call_id == request.call_id if run.call_id else run.input == request.input
    return is_same and run.name == request.name


def _lessons_about(call: ToolCall, lessons: Iterable[Record], scope: Scope) -> list[Record]:
    """The tool's lessons that were learned from this kind of error, or else those that quote it.

    The quote finds a lesson that a person wrote, and one from a run in which more of the call was seen.
    """
    is_unknown = error_text.is_unknown_tool(call)
    of_tool = [
        each
        for each in lessons
        if each.data.get("tool") == call.name and bool(each.meta.get("unknown_tool")) == is_unknown
    ]
    if is_unknown or not of_tool:
        return of_tool
    kind, message = error_text.kind(call), error_text.message(call).replace('"', "'")
    same_kind = [
        each
        for each in of_tool
        if failure_kind_in(each, scope.tenant_id)
        == id_under(topic_digest(scope, each.namespace, call.name), kind)
    ]
    return same_kind or [each for each in of_tool if _quotes(each.text, message)]


def _quotes(lesson: str, message: str) -> bool:
    for quote in _QUOTE.findall(lesson):
        pieces = [piece.strip() for piece in quote.split(error_text.GAP)]
        if sum(map(len, pieces)) >= _MIN_QUOTE_CHARS and all(piece in message for piece in pieces):
            return True
    return False
