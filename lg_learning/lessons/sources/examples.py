"""Worked examples and workflows: the calls that served a request, without the dead ends."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import orjson

from lg_learning.lessons.sources.base import LessonProposal, LessonSource, Part, RunView, Withdrawal
from lg_learning.stores.definitions import Data
from lg_learning.text import corrections
from lg_learning.text.tokens import describe, terms
from lg_learning.text.truncation import truncate
from lg_learning.text.values import digest, leaves
from lg_learning.types import EXAMPLES, WORKFLOWS, ToolCall, Trace

_MAX_RUN_CALLS = 60
_MAX_STEPS = 6
_MAX_CALLS_CHARS = 900
_MAX_REQUEST_CHARS = 300
_MAX_MESSAGES = 3
_MIN_FOLLOW_UP_TERMS = 3
_MAX_WORKFLOWS_TOLD = 2
_KEPT_BY_A_REVISION = 0.6
_LITERAL = re.compile(r"""'[^']*'|"[^"]*"|\b\d+\b""")


class WorkedExamples(LessonSource):
    """Proposes a request with its calls, if they hold free text or use several tools.

    Requests that were served by the same calls, but for their values, make one lesson.
    """

    name = EXAMPLES
    max_in_tenant = 1000
    keeps_first = True

    def propose(self, run: RunView) -> Iterator[LessonProposal | Withdrawal]:
        if not run.calls:
            return
        corrected = _corrected_runs(run)
        yield from (Withdrawal(trace_id=trace.id) for trace in corrected[-1:])
        # Checked for all the calls first, since finding those that served the request reads storage.
        calls = _served_by(run) if _needs_an_example(run, run.calls) else []
        steps = [_written(run, call) for call in calls]
        request = _request(run, corrected) if _needs_an_example(run, calls) else ""
        if request and sum(map(len, steps)) <= _MAX_CALLS_CHARS and not run.has_deleted_turns:
            data = {"tool": calls[-1].name, "request": request, "steps": steps}
            key = digest(*(_shape(run, call) for call in calls))
            yield LessonProposal(key=key, parts=[Part("example", "example", data)])

    def write(self, parts: Sequence[Part], told: Sequence[Part]) -> Data | None:
        example = parts[0].data
        steps = ", then ".join(example["steps"])
        return {
            "text": f'An earlier request, "{example["request"]}", was served by {steps}',
            "tool": example["tool"],
            "title": truncate(example["request"], 80),
            "expected_outcome": "A similar request is served with no failed calls.",
            "basis": "A run that worked.",
        }


class Workflows(LessonSource):
    """Proposes the order of the tools that served a request. The last tool says what it was for."""

    name = WORKFLOWS

    def propose(self, run: RunView) -> Iterator[LessonProposal]:
        if len({call.name for call in run.calls}) < 2:
            return
        tools = [name for name, _ in groupby(call.name for call in _served_by(run))]
        if len(tools) > 1:
            yield LessonProposal(key=tools[-1], parts=[Part("name", " ".join(tools), {"tools": tools})])

    def write(self, parts: Sequence[Part], told: Sequence[Part]) -> Data | None:
        orders = sorted((part.data["tools"] for part in parts), key=lambda tools: (len(tools), tools))
        tool = orders[0][-1]
        listed = "; or ".join(", then ".join(tools) for tools in orders[:_MAX_WORKFLOWS_TOLD])
        return {
            "text": f"Requests that needed {tool} were served by calling {listed}.",
            "tool": tool,
            "title": f"{tool}: workflow",
            "expected_outcome": "A similar request is served with no failed calls.",
            "basis": "Runs that worked.",
        }


def _needs_an_example(run: RunView, calls: Sequence[ToolCall]) -> bool:
    """One tool with typed arguments is explained by its schema."""
    return len({call.name for call in calls}) > 1 or any(run.texts(call) for call in calls)


def _served_by(run: RunView) -> list[ToolCall]:
    """The calls that served the run's request. There are none if it failed or rested on an override."""
    calls = run.calls[-_MAX_RUN_CALLS:]
    last_of_tool = {call.name: call for call in calls}
    ended_well = run.trace.status == "success" and _worked(calls[-1])
    # A tool that ended on a failure was given up, so its earlier calls led nowhere.
    kept = [call for call in calls if _worked(call) and _worked(last_of_tool[call.name])]
    if not ended_well or run.overrides:
        return []
    kept = [call for call in kept if not any(found.is_lookup for found in run.texts(call))]
    kept = [
        call
        for at, call in enumerate(kept)
        if not any(_revises(run, later, call) for later in kept[at + 1 :])
    ]
    return kept if len(kept) <= _MAX_STEPS else []


def _worked(call: ToolCall) -> bool:
    return call.error is None and call.skipped is None


def _revises(run: RunView, later: ToolCall, earlier: ToolCall) -> bool:
    """Whether a call does an earlier one again, with changes."""
    if later.name != earlier.name:
        return False
    before, after = run.texts(earlier), run.texts(later)
    if not (before and after):
        return _shape(run, later) == _shape(run, earlier)
    old, new = (re.findall(r"\w+", texts[0].text.casefold()) for texts in (before, after))
    if old[:1] != new[:1]:
        return False
    # A second try at a query may share little but its tables.
    tables = [{name.casefold() for name in texts[0].sql.tables} for texts in (before, after) if texts[0].sql]
    if len(tables) == 2 and old[:1] == ["select"] and tables[0] & tables[1]:
        return True
    return len({*old} & {*new}) >= _KEPT_BY_A_REVISION * len({*old})


def _corrected_runs(run: RunView) -> list[Trace]:
    """The thread's runs whose request this one serves again after the user objected, oldest first."""
    at = next(at for at, trace in enumerate(run.thread) if trace is run.trace)
    later, corrected = run.trace, list[Trace]()
    for earlier in reversed(run.thread[:at]):
        if earlier.tool_calls:
            is_redone = any(_revises(run, call, earlier.tool_calls[-1]) for call in later.tool_calls)
            if not (is_redone and _said(later) and corrections.objects_to(_said(earlier), _said(later))):
                break
            corrected.insert(0, later := earlier)
    return corrected


def _request(run: RunView, corrected: Sequence[Trace]) -> str:
    """What the user asked for, with their corrections. It is empty if it makes no sense by itself."""
    messages = [
        each.text for trace in (*corrected, run.trace) for each in trace.messages if each.role == "user"
    ]
    request = " ".join(" ".join(messages).split())
    is_follow_up = not corrected and run.thread[0] is not run.trace
    if len(messages) > _MAX_MESSAGES or (is_follow_up and len(terms(request)) < _MIN_FOLLOW_UP_TERMS):
        return ""
    return truncate(request, _MAX_REQUEST_CHARS)


def _said(trace: Trace) -> str:
    return " ".join(message.text for message in trace.messages if message.role == "user")


def _written(run: RunView, call: ToolCall) -> str:
    if isinstance(call.input, dict) and len(call.input) == 1 and run.texts(call):
        return f"{call.name} with: {describe(*call.input.values()).strip()}"
    return f"{call.name}({orjson.dumps(call.input).decode() if call.input else ''})"


def _shape(run: RunView, call: ToolCall) -> str:
    """The call without its values."""
    texts = [" ".join(_LITERAL.sub("?", found.text).casefold().split()) for found in run.texts(call)]
    return digest(call.name, *sorted({path for path, _ in leaves(call.input)}), *texts)
