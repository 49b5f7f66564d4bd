"""Runs and the agent's definition, written out for the learner's model within a size limit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Any

import orjson
import regex

from lg_learning.text.truncation import truncate_middle
from lg_learning.types import AgentDefinition, Message, ToolCall, Trace

MAX_CHARS = 14_000
CUT = " [...] "
_USER_CHARS, _OTHER_CHARS, _LEAST_CHARS = 12_000, 800, 100
_LEAD_IN_CHARS = 450
_MAX_TOOL_CALLS = 30
_STEP_CHARS = 16_000
_LINE_OVERHEAD = 20
_DAY = "%A %Y-%m-%d"
_ABOUT_SELF = regex.compile(r"\b(?:I|[Mm]y|[Ii]ch|[Jj]e|[Ss]oy|[Яя])\b|[我私]")
_BOUNDARY = regex.compile(r"[.!?]\s|[\n。！？]")
_LAST_BOUNDARY = regex.compile(_BOUNDARY.pattern, regex.REVERSE)


def quoted(value: Any) -> str:
    """One line of JSON, so that no text can pose as another line or speaker."""
    return regex.sub("[\x85\u2028\u2029]", " ", orjson.dumps(value, default=str).decode())


def clip(text: str, limit: int) -> str:
    return truncate_middle(text, limit, CUT, head_to_tail=2)


def clip_user(text: str, limit: int) -> str:
    """Keep both ends of a long paste, and from between them the sentences in which the user says "I"."""
    if len(text) <= limit:
        return text
    edge = limit // 6
    pieces, position, room = [text[:edge]], edge, limit - 2 * edge
    while room > 0 and (match := _ABOUT_SELF.search(text, position, len(text) - edge)):
        before = _LAST_BOUNDARY.search(text, max(position, match.start() - 200), match.start())
        after = _BOUNDARY.search(text, match.end(), match.end() + 300)
        position = after.end() if after else match.end() + 300
        sentence = text[before.end() if before else match.start() : position].strip()
        if sentence not in pieces:
            pieces.append(sentence)
            room -= len(sentence) + len(CUT) + 2
    return f"\n{CUT.strip()}\n".join([*pieces, text[len(text) - edge :]])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else quoted(value)


@dataclass(frozen=True)
class _Limits:
    user: int = _USER_CHARS
    other: int = _OTHER_CHARS

    def message(self, message: Message) -> int:
        return self.user if message.role == "user" else self.other


def size_of(trace: Trace, limits: _Limits = _Limits()) -> int:
    said = sum(min(len(each.text), limits.message(each)) + _LINE_OVERHEAD for each in trace.messages)
    return said + sum(len(_tool_line(call, limits)) for call in _shown_calls(trace))


def _shown_calls(trace: Trace) -> list[ToolCall]:
    """Of a long tool loop: the failures, what came next, and the end."""
    calls = trace.tool_calls
    failed = [at for at, call in enumerate(calls) if call.error is not None][: _MAX_TOOL_CALLS // 3]
    ranked = dict.fromkeys([*failed, *(at + 1 for at in failed), *reversed(range(len(calls)))])
    return [calls[at] for at in sorted([at for at in ranked if at < len(calls)][:_MAX_TOOL_CALLS])]


def _tool_line(call: ToolCall, limits: _Limits) -> str:
    limit = limits.other // 2
    if call.skipped:
        result = f"was {call.skipped}"
    elif call.error is not None:
        result = f"FAILED: {quoted(clip(call.error, max(limit, 200)))}"
    else:
        result = f"gave {quoted(clip(as_text(call.output), limit))}"
    return f"tool {quoted(call.name[:80])} with {clip(quoted(call.input), limit)} {result}"


class PromptTranscript:
    """Consecutive runs of one conversation, with numbered messages that are dated in their local time."""

    def __init__(self, traces: Sequence[Trace], lead_in: Sequence[Message] = ()) -> None:
        """`lead_in` is the last exchange before these traces, which short answers and pronouns refer to."""
        self.traces = traces
        self.messages: list[Message] = []
        """As they are shown. A message's number is its place here, from 1."""
        self.lead_in = [replace(each, text=clip(each.text, _LEAD_IN_CHARS)) for each in lead_in]
        self._traces: dict[int, Trace] = {}
        limits = _Limits()
        while sum(size_of(trace, limits) for trace in traces) > MAX_CHARS and limits.user > 4 * _LEAST_CHARS:
            tight = limits.other <= _LEAST_CHARS
            limits = _Limits(limits.user // 2, limits.other) if tight else _Limits(other=limits.other // 2)
        self._runs = [self._lines(trace, limits) for trace in traces]

    def trace_of(self, message: Message) -> Trace:
        return self._traces[id(message)]

    def message(self, number: int | None) -> Message | None:
        return self.messages[number - 1] if number and number <= len(self.messages) else None

    def trace(self, number: int | None) -> Trace | None:
        if len(self.traces) == 1:
            return self.traces[0]
        return self.traces[number - 1] if number and number <= len(self.traces) else None

    def render(self, remarks: dict[str, str] | None = None) -> str:
        """`remarks` go in the headings of runs, by trace id."""
        lines = [f"{_speaker(each)}, earlier: {quoted(each.text)}" for each in self.lead_in]
        for number, (trace, run) in enumerate(zip(self.traces, self._runs, strict=True), 1):
            remark = (remarks or {}).get(trace.id)
            lines += [f"Run {number}, {_local_day(trace)}{f' ({remark})' if remark else ''}", *run]
        return "\n".join(lines)

    def _lines(self, trace: Trace, limits: _Limits) -> list[str]:
        shown = _within_limit(trace.messages, limits)
        calls = _shown_calls(trace)
        lines = [
            self._line(trace, step, limits) if isinstance(step, Message) else _tool_line(step, limits)
            for step in _in_order(shown, calls)
        ]
        if hidden := len(trace.tool_calls) - len(calls) + len(trace.messages) - len(shown):
            lines.append(f"[{hidden} steps are left out]")
        if not trace.messages:
            ends = {"input": trace.input, "output": trace.output}
            lines += [
                f"{name}: {quoted(clip(as_text(end), limits.other))}" for name, end in ends.items() if end
            ]
        if trace.status != "success":
            lines.append(f"The run ended as {trace.status}: {quoted(clip(trace.error or '', 200))}")
        return lines

    def _line(self, trace: Trace, message: Message, limits: _Limits) -> str:
        text = (clip_user if message.role == "user" else clip)(message.text, limits.message(message))
        at = _local_time(trace, message)
        self.messages.append(shown := replace(message, text=text, at=at))
        self._traces[id(shown)] = trace
        day = "" if f"{at:{_DAY}}" == _local_day(trace) else f" on {at:{_DAY}}"
        return f"[{len(self.messages)}] {_speaker(message)}{day}: {quoted(text)}"


def _speaker(message: Message) -> str:
    return f"{message.role} {quoted(message.name[:60])}" if message.name else message.role


def _local_time(trace: Trace, message: Message) -> datetime:
    return (message.at or trace.started_at).astimezone(timezone(timedelta(minutes=message.utc_offset)))


def _local_day(trace: Trace) -> str:
    """The day on which a run began, by its first message's clock."""
    return f"{_local_time(trace, trace.messages[0]) if trace.messages else trace.started_at:{_DAY}}"


def _within_limit(messages: list[Message], limits: _Limits) -> list[Message]:
    """Of more messages than one call can hold, those in which users speak of themselves come first."""

    def rank(at: int) -> tuple[bool, bool, int]:
        message = messages[at]
        return message.role != "user", not _ABOUT_SELF.search(message.text[:2000]), -at

    kept: list[int] = []
    room = MAX_CHARS
    for at in sorted(range(len(messages)), key=rank):
        room -= min(len(messages[at].text), limits.message(messages[at])) + _LINE_OVERHEAD
        if room < 0 and kept:
            break
        kept.append(at)
    return [messages[at] for at in sorted(kept)]


def _in_order(messages: Sequence[Message], calls: Sequence[ToolCall]) -> list[Message | ToolCall]:
    """A run's messages and calls as they happened. A live run's calls come before its reply."""
    steps: list[Message | ToolCall] = [*messages, *calls]
    if all(each.step is not None for each in steps) and any(each.role == "user" for each in messages):
        return sorted(steps, key=lambda each: each.step or 0)
    reply = len(messages) - (bool(messages) and messages[-1].role == "assistant")
    request = max((at + 1 for at, each in enumerate(messages) if each.role == "user"), default=0)
    between: list[Message | ToolCall] = [*messages[request:reply], *calls]
    if all(each.step is not None for each in between):
        between.sort(key=lambda each: each.step or 0)
    return [*messages[:request], *between, *messages[reply:]]


def describe_thread(thread: Sequence[Trace], limit: int) -> str:
    """Every step of these runs in order. To fit, long steps are shortened first, and then the middle goes."""
    size = _STEP_CHARS
    while True:
        text = "\n".join(line for trace in thread for line in _steps(trace, size))
        if len(text) <= limit or size <= 4 * _LEAST_CHARS:
            return clip(text, limit)
        size = size * 3 // 4


def _steps(trace: Trace, size: int) -> list[str]:
    lines = [
        f"{_speaker(step)}: {quoted(clip(step.text, size))}"
        if isinstance(step, Message)
        else _tool_line(step, _Limits(other=size))
        for step in _in_order(trace.messages, trace.tool_calls)
    ]
    if not trace.messages:
        request, result = (quoted(clip(as_text(end), size)) for end in (trace.input, trace.output))
        lines = [f"input: {request}", *lines, f"output: {result}"]
    if trace.status != "success":
        lines.append(f"The run ended as {trace.status}: {quoted(clip(trace.error or '', size))}")
    if trace.reward is not None and trace.reward_source != "judge":
        lines.append(f"(scored {trace.reward:g})")
    return lines


def describe_policy(definition: AgentDefinition, traces: Sequence[Trace], limit: int) -> str:
    """The agent's whole prompt and tools if they fit the limit, and else what `describe_agent` keeps."""
    lines = [f"prompt: {quoted(definition.system_prompt)}", *(f"tool {quoted(t)}" for t in definition.tools)]
    whole = "\n".join(lines)
    return whole if len(whole) <= limit else describe_agent(definition, traces, limit)


def describe_agent(definition: AgentDefinition, traces: Sequence[Trace], limit: int) -> str:
    """The agent's prompt and tools, those that were called first, in about `limit` characters."""
    called = {call.name for trace in traces for call in trace.tool_calls}
    tools = sorted(definition.tools, key=lambda tool: tool.get("name") not in called)
    room = max(limit // 2, limit - len(definition.system_prompt))
    lines: list[str] = []
    for shown, tool in enumerate(tools):
        parameters = tool.get("parameters")
        arguments = parameters.get("properties") if isinstance(parameters, dict) else None
        detail = arguments if tool.get("name") in called else list(arguments or ())
        line = f"tool {quoted(tool.get('name'))} {clip(quoted(detail or []), 400)}: "
        line += quoted(clip(str(tool.get("description") or ""), 300 if tool.get("name") in called else 80))
        if len(line) > room:
            lines.append(f"more tools: {clip(quoted([each.get('name') for each in tools[shown:]]), 200)}")
            break
        lines.append(line)
        room -= len(line)
    if definition.system_prompt:
        left = max(limit - sum(map(len, lines)), limit // 3)
        lines.insert(0, f"prompt: {quoted(clip(definition.system_prompt, left))}")
    return "\n".join(lines)
