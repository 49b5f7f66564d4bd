"""A trace's messages and calls in the order in which they happened, and what each retry changed."""

import json
import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import SequenceMatcher
from itertools import accumulate, takewhile
from typing import Any, Literal

from lg_learning.text.truncation import truncate_middle

Kind = Literal["user", "model", "assistant", "tool"]
Piece = tuple[Literal["span", "del", "ins"], str]
"""Text that a retry kept, removed or added, with the HTML element that shows it."""

_ORDER_IN_A_STEP = ("user", "model", "assistant", "tool")
_TOKEN = re.compile(r"\w+|\s+|.")
_MAX_COMPARED_TOKENS = 2000
_CONTEXT_CHARS = 48
_CHANGED_CHARS = 400
_ABSENT = object()


@dataclass(slots=True)
class Step:
    """One row of a trace's timeline."""

    kind: Kind
    item: Any
    """The message or the call."""
    failed: bool = False
    bar: tuple[float, float] | None = None
    """Where it starts and how long it lasts, as shares of the run."""
    retried: Any = None
    """The failed call that this one tries again."""


def steps(trace: Any) -> list[Step]:
    """A trace's messages and calls, as they happened."""
    said = [Step(message.role, message) for message in trace.messages]
    models = [_call("model", call, trace) for call in trace.model_calls]
    tools = [_call("tool", call, trace) for call in trace.tool_calls]
    _pair_retries(tools)
    if trace.origin == "remembered" and all(call.step is not None for call in trace.tool_calls):
        return _by_step(said, models, tools)
    return _by_time(trace, said, [*models, *tools])


def abridged(every: list[Step], limit: int) -> list[Step]:
    """At most `limit` steps, in order: both ends, the failures, and then the earliest."""
    last = len(every) - 1
    wanted = sorted(range(len(every)), key=lambda index: (0 < index < last, not every[index].failed))
    return [every[index] for index in sorted(wanted[:limit])]


def differences(before: Any, after: Any, path: str = "") -> Iterator[tuple[str, list[Piece]]]:
    """Each value that differs between two inputs: its path, and its text with the change marked."""
    old, new = _members(before, path), _members(after, path)
    if old is not None and new is not None and type(before) is type(after):
        for member in {**old, **new}:
            yield from differences(old.get(member, _ABSENT), new.get(member, _ABSENT), member)
    elif isinstance(before, str) and isinstance(after, str):
        if before != after:
            yield path, _marked(before, after)
    elif before != after or type(before) is not type(after):
        # As JSON, so that 5 and "5" look different.
        sides: list[tuple[Any, Any]] = [("del", before), ("ins", after)]
        yield (
            path,
            [
                _piece(tag, json.dumps(value, ensure_ascii=False, default=str))
                for tag, value in sides
                if value is not _ABSENT
            ],
        )


def _call(kind: Kind, call: Any, trace: Any) -> Step:
    length, bar = (trace.ended_at - trace.started_at).total_seconds(), None
    if call.started_at and length > 0:
        start = (_within(trace, call.started_at) - trace.started_at).total_seconds() / length
        bar = (start, min(call.seconds / length, 1 - start))
    return Step(kind, call, call.error is not None, bar)


def _within(trace: Any, moment: datetime) -> datetime:
    bounded: datetime = min(max(moment, trace.started_at), trace.ended_at)
    return bounded


def _pair_retries(tools: Sequence[Step]) -> None:
    """A call retries the oldest failure of its tool that has no retry yet, unless they ran in parallel."""
    waiting: dict[tuple[str, str | None], deque[Any]] = defaultdict(deque)
    for step in tools:
        call = step.item
        failures = waiting[call.name, call.agent]
        if failures and (call.step is None or call.step != failures[0].step):
            step.retried = failures.popleft()
        if step.failed:
            failures.append(call)


def _by_time(trace: Any, said: list[Step], calls: list[Step]) -> list[Step]:
    """A live run. The request comes first, and messages keep their order whatever their times."""
    opening = takewhile(lambda step: step.kind == "user" and step.item.seen_at == said[0].item.seen_at, said)
    asked = len([*opening])
    rest = said[asked:]
    latest_first = (step.item.seen_at or trace.ended_at for step in reversed(rest))
    times = [_within(trace, step.item.started_at or trace.started_at) for step in calls]
    times += reversed([*accumulate(latest_first, min)])
    return [*said[:asked], *_sorted([*calls, *rest], times)]


def _by_step(said: list[Step], models: list[Step], tools: list[Step]) -> list[Step]:
    """A conversation that was handed in, where each call knows which of the model's replies asked for it."""
    of_tools = [step.item.step for step in tools]
    of_messages = [*_message_steps([step.item for step in said], set(of_tools))]
    of_models = _model_steps(models, tools, last=max([0, *of_tools, *of_messages]))
    every = [*said, *models, *tools]
    numbers = [*of_messages, *of_models, *of_tools]
    places = [
        (number, _ORDER_IN_A_STEP.index(step.kind)) for number, step in zip(numbers, every, strict=True)
    ]
    return _sorted(every, places)


def _message_steps(messages: Sequence[Any], with_calls: set[int]) -> Iterator[int]:
    """Storage format 1 kept no step for a message. There, a turn's last reply is the one with no calls."""
    step = 0
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        if message.step is not None:
            step = message.step
        elif message.role == "assistant" and (following is None or following.role == "user"):
            while step in with_calls:
                step += 1
        yield step
        step += message.role == "assistant"


def _model_steps(models: list[Step], tools: list[Step], *, last: int) -> list[int]:
    """Counts back from the last reply, and keeps each model call between the tool calls around it in time."""
    timed = sorted((step.item.started_at, step.item.step) for step in tools if step.item.started_at)
    numbers, number = [], last + 1
    for model in reversed(models):
        number -= 1
        if began := model.item.started_at:
            at = bisect_left(timed, (began,))
            number = min(number, timed[at][1]) if at < len(timed) else number
            number = max(number, timed[at - 1][1] + 1) if at else number
        numbers.append(max(number, 0))
    return numbers[::-1]


def _sorted(items: Sequence[Step], keys: Sequence[Any]) -> list[Step]:
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)]


def _members(value: Any, path: str) -> dict[str, Any] | None:
    """The members of a dict or a list, by path."""
    if isinstance(value, dict):
        return {f"{path}.{name}" if path else str(name): member for name, member in value.items()}
    if isinstance(value, list):
        return {f"{path}[{index}]": member for index, member in enumerate(value)}
    return None


def _marked(before: str, after: str) -> list[Piece]:
    """A word-by-word comparison. Only the stretch between the first and last change needs a search."""
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    head = _same_start(old, new)
    tail = _same_start(old[head:][::-1], new[head:][::-1])
    start, end = "".join(old[:head]), "".join(old[len(old) - tail :])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    edits: Sequence[tuple[str, int, int, int, int]] = [("replace", 0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= _MAX_COMPARED_TOKENS:
        edits = SequenceMatcher(None, old, new).get_opcodes()
    pieces = [_piece("span", start)]
    for edit, old_start, old_end, new_start, new_end in edits:
        removed, added = "".join(old[old_start:old_end]), "".join(new[new_start:new_end])
        pieces += (
            [_piece("span", added)] if edit == "equal" else [_piece("del", removed), _piece("ins", added)]
        )
    return [piece for piece in (*pieces, _piece("span", end)) if piece[1]]


def _same_start(old: Sequence[str], new: Sequence[str]) -> int:
    return len([*takewhile(bool, map(str.__eq__, old, new))])


def _piece(tag: Literal["span", "del", "ins"], text: str) -> Piece:
    return tag, truncate_middle(text, _CONTEXT_CHARS if tag == "span" else _CHANGED_CHARS, " … ")
