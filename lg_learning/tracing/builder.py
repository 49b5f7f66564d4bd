"""Builds traces and agent definitions, from a live run or a conversation held elsewhere."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any
from uuid import UUID

import orjson

from lg_learning.config import FailureRule
from lg_learning.errors import InvalidInputError, LimitError
from lg_learning.redaction.masker import ERROR_CHARS, Masker, label
from lg_learning.runtime import clock
from lg_learning.text.dates import offset_minutes, parse_local_time
from lg_learning.text.values import snapshot
from lg_learning.tracing import provenance
from lg_learning.tracing.messages import (
    ParsedMessage,
    ToolResult,
    derived_id,
    given_id,
    next_id,
    read,
    read_leniently,
    result_value,
    without_recalled,
)
from lg_learning.tracing.tool_calls import (
    AgentEvent,
    ModelEvent,
    RunEvent,
    ToolCallCollector,
    ToolEvent,
)
from lg_learning.types import AgentDefinition, Message, Scope, ToolCall, Trace, new_trace, normal_id

ToolSpec = dict[str, Any]
MAX_MESSAGE_CHARS = 2_000_000
MAX_RESULT_CHARS = 20_000_000
_MESSAGE_ID_FIELDS = ("id", "role", "text", "name", "at")  # Stored trace ids depend on just these.
_CALL_ID_FIELDS = (
    "name",
    "input",
    "output",
    "error",
    "skipped",
    "step",
    "call_id",
    "agent",
    "started_at",
    "seconds",
)
# A longer conversation is split at a user's turn, so that each trace fits one call of the learner.
_SPLIT_USER_CHARS = 10_000
_SPLIT_MESSAGES = 80


def new_messages(
    said: Iterable[ParsedMessage], last_id: str, recorded: Sequence[Message] = ()
) -> list[Message]:
    """What a run said as unmasked messages, without those that its paused trace has `recorded`."""
    messages: list[Message] = []
    replies = 0
    for parsed in said:
        step, replies = replies, 0 if parsed.role == "user" else replies + 1
        text = without_recalled(parsed.text)
        if not text.strip() or (not messages and _is_recorded(parsed, recorded)):
            continue
        # A model's answer gets a new id each time it is replayed, so its own id is of no use.
        given = label(parsed.id) if parsed.id and parsed.role == "user" else None
        last_id = given or next_id(last_id, parsed.role, text)
        name = parsed.name and label(parsed.name)
        seen_at = clock.from_seconds(parsed.seen_at) if parsed.seen_at else None
        if parsed.role == "user":
            messages.append(Message(last_id, "user", text, name, seen_at=seen_at))
        else:
            messages.append(
                Message(last_id, "assistant", text, name, step=None if recorded else step, seen_at=seen_at)
            )
    return messages


def add_calls(trace: Trace, events: Iterable[RunEvent], rule: FailureRule | None) -> None:
    """Add the model calls, tool calls and nested agents to what a paused trace may already hold."""
    collector = ToolCallCollector(rule, trace.tool_calls)
    seen: set[object] = set()

    def read_once(messages: Iterable[Any]) -> Iterable[ParsedMessage]:
        for message in messages:
            keys = {id(message), getattr(message, "id", None) or id(message)}
            if keys.isdisjoint(seen):
                seen.update(keys)
                yield read_leniently(message)

    node_steps = 0  # Steps whose requests came from a node, with no model call recorded.
    for event, agent in events:
        agent = agent and label(agent)
        if isinstance(event, AgentEvent):
            if (name := label(event.name)) not in (trace.agent, *trace.agents):
                trace.agents.append(name)
        elif isinstance(event, ToolEvent):
            collector.add_run(replace(event.call, agent=agent), event.result, event.origin)
        elif isinstance(event, ModelEvent):
            for parsed in read_once(event.tool_results):
                for result in parsed.results:
                    collector.add_result(_result_without_recalled(result))
            for parsed in map(read_leniently, event.replies):
                step = len(trace.model_calls) + node_steps
                by_provider = {result.id for result in parsed.provider_results}
                for request in parsed.requests:
                    observed = event.runs_observed and request.call_id not in by_provider
                    collector.add_request(request, step, agent, run_observed=observed)
                for result in (*parsed.provider_results, *parsed.results):
                    collector.add_result(result)
            trace.model_calls.append(replace(event.call, name=label(event.call.name), agent=agent))
        else:
            for parsed in read_once(event.messages):
                if unseen := [request for request in parsed.requests if not collector.has_request(request)]:
                    for request in unseen:
                        collector.add_request(request, len(trace.model_calls) + node_steps, agent)
                    node_steps += 1
                for result in (*parsed.provider_results, *parsed.results):
                    collector.add_result(result)
    if trace.status == "success":
        trace.tool_calls = collector.calls()
    else:
        trace.tool_calls = collector.calls("interrupted" if trace.status == "interrupted" else "cancelled")


def mask(trace: Trace, masker: Masker) -> None:
    """Mask secrets and cut long texts throughout the trace, in place."""
    trace.input, trace.output = snapshot(trace.input), snapshot(trace.output)
    asked = [message.text for message in trace.messages if message.role == "user"]
    masker = masker.knowing(
        [*asked, None if trace.input in asked else trace.input, *_call_values(trace.tool_calls)]
    )
    masked: dict[str, str] = {}
    for message in trace.messages:
        said, message.text = message.text, masker.clip(message.text)
        masked[said] = message.text
    trace.input, trace.output = (
        masked[value] if isinstance(value, str) and value in masked else masker.json(value)
        for value in (trace.input, trace.output)
    )
    trace.tool_calls = [masked_call(call, masker) for call in trace.tool_calls]
    trace.thread_name = trace.thread_name and masker.clip(trace.thread_name, ERROR_CHARS)
    trace.error = trace.error and masker.clip(trace.error, ERROR_CHARS)
    for call in trace.model_calls:
        call.error = call.error and masker.clip(call.error, ERROR_CHARS)


def traces_from(
    messages: Iterable[Any],
    scope: Scope,
    at: datetime | None,
    masker: Masker,
    is_failure: FailureRule | None,
    skip: Callable[[str, int], None] = lambda _what, _count: None,
    keep: Callable[[AgentDefinition], None] = lambda _definition: None,
    was_moved: Callable[[str, Scope], bool] = lambda _id, _scope: False,
) -> list[Trace]:
    """The conversation's traces, oldest first. Their ids, and those of their messages, are repeatable.

    `skip` is told how many calls and results were left out for lack of their other half. `keep` is given
    the agent's definition, if the conversation opens with a system prompt. `was_moved` says whether a trace
    with this id is in the scope's tenant.
    """
    if (
        isinstance(messages, str | bytes | Mapping)
        or not isinstance(messages, Iterable)
        or hasattr(messages, "content")
    ):
        raise InvalidInputError(f"messages must be a list of messages, not {type(messages).__name__}.")
    # Turns are kept by user, so their ids need no tenant. Without it they are known again after a move.
    last_id = derived_id(scope.project, scope.user_id, scope.thread_id, at and at.timestamp())
    offset = offset_minutes(at) if at else 0
    at = at and at.astimezone(UTC)
    pieces = [_Piece(ToolCallCollector(is_failure))]
    prompts: list[str] = []
    for parsed in _checked_messages(messages):
        if pieces[-1].ends_before(parsed):
            pieces.append(_Piece(ToolCallCollector(is_failure)))
        piece = pieces[-1]
        for request in parsed.requests:
            piece.collector.add_request(request, piece.steps)
        for result in (*parsed.provider_results, *parsed.results):
            # A result may follow the user's next words, and so the split.
            if not any(each.collector.add_result(result) for each in reversed(pieces[-2:])):
                skip("tool result with no call", 1)
        if parsed.role in ("user", "assistant") and (text := without_recalled(parsed.text)).strip():
            last_id = next_id(last_id, parsed.role, text)
            name = parsed.name and label(parsed.name)
            offset = offset_minutes(parsed.at) if parsed.at else offset
            said_at = parsed.at and parsed.at.astimezone(UTC)
            piece.messages.append(
                Message(parsed.id or last_id, parsed.role, text, name, said_at, offset, piece.steps)
            )
            piece.user_chars += len(text) if parsed.role == "user" else 0
        elif parsed.role == "system" and not (piece.messages or piece.steps):
            prompts.append(parsed.text)
        piece.steps += parsed.role == "assistant"

    calls = [piece.collector.calls() for piece in pieces]
    asked = sum(len(piece.collector.calls("cancelled")) for piece in pieces)
    skip("tool call with no result", asked - sum(map(len, calls)))
    said = [message.text for piece in pieces for message in piece.messages if message.role == "user"]
    masker = masker.knowing([*said, *_call_values(call for each in calls for call in each)])
    traces: list[Trace] = []
    for piece, its_calls in zip(pieces, calls, strict=True):
        if piece.messages or its_calls:
            traces.append(
                _trace(piece.messages, its_calls, scope, at, masker, traces[-1] if traces else None)
            )
    if scope.user_id is None and scope.tenant_id is not None:
        # There are no turns to know it by, and a trace that was moved here kept its id from before.
        earlier_id = None
        for trace in traces:
            earlier_id = _trace_id(
                trace.messages, trace.tool_calls, replace(scope, tenant_id=None), at, earlier_id
            )
            if was_moved(earlier_id, scope):
                trace.id = earlier_id
    if prompt := "\n\n".join(prompts).strip():
        keep(definition := definition_from(masker, scope.agent, prompt, ()))
        for trace in traces:
            trace.definition_id = definition.digest
    return traces


def checked_entry(message: Any) -> ParsedMessage:
    """Read a message, and refuse one that is empty, too long, or has a bad id or time."""
    content = message.get("content") if isinstance(message, dict) else getattr(message, "content", None)
    _require_within(content, MAX_RESULT_CHARS)
    parsed = read(message)
    _require_content(message, parsed)
    parsed.id = normal_id(given_id(message, parsed))
    parsed.at = None if parsed.at is None else parse_local_time(parsed.at)
    return parsed


def setup_seen(events: Iterable[RunEvent]) -> tuple[str, dict[str, ToolSpec]]:
    """The system prompt of the run's own agent, and each tool that any of its models was offered."""
    calls = [(event, agent) for event, agent in events if isinstance(event, ModelEvent)]
    specs = (tool_spec(tool) for event, _ in calls for tool in event.tools)
    tools = {spec["name"]: spec for spec in specs if spec}
    prompted = [(event, agent) for event, agent in calls if event.system]
    if not prompted:
        return "", tools
    main, _ = min(prompted, key=lambda each: (each[1] is not None, not each[0].tools))
    return "\n\n".join(read_leniently(message).text for message in main.system), tools


def definition_from(
    masker: Masker,
    name: str,
    system_prompt: str,
    tools: Iterable[ToolSpec],
    mcp: Any = None,
    model: Any = None,
) -> AgentDefinition:
    """An agent's definition, masked and without recalled text."""
    return AgentDefinition(
        name,
        masker.clip(without_recalled(system_prompt)),
        # By text alone: in a schema, a key such as "password" names a parameter and holds no secret.
        [_each_string(snapshot(tool), lambda text: masker.clip(without_recalled(text))) for tool in tools],
        masker.value(mcp),
        masker.value(model),
    )


def definition_seen(masker: Masker, name: str, system_prompt: str, tools: list[ToolSpec]) -> AgentDefinition:
    """A cached `definition_from`, since nearly every run has the same prompt and tools as the last."""
    return _cached_definition(
        masker, name, without_recalled(system_prompt), orjson.dumps(tools, default=snapshot)
    )


def tool_spec(tool: Any) -> ToolSpec | None:
    """A tool in OpenAI's, Anthropic's or MCP's form as `name`, `description` and `parameters`."""
    if not isinstance(tool, Mapping):
        return None
    spec = tool.get("function", tool)
    if not isinstance(spec, Mapping) or not isinstance(spec.get("name"), str):
        return None
    parameters = spec.get("parameters") or spec.get("input_schema") or spec.get("inputSchema") or {}
    return {"name": spec["name"], "description": spec.get("description") or "", "parameters": parameters}


def tool_names(tools: Any) -> frozenset[str] | None:
    """The names of tools that are given as names, functions, tools or definitions."""
    if tools is None:
        return None
    return frozenset(filter(None, map(_tool_name, [tools] if isinstance(tools, str) else tools)))


@dataclass
class _Piece:
    """The part of a conversation that becomes one trace."""

    collector: ToolCallCollector
    messages: list[Message] = field(default_factory=list)
    user_chars: int = 0
    steps: int = 0

    def ends_before(self, parsed: ParsedMessage) -> bool:
        full = self.user_chars + len(parsed.text) > _SPLIT_USER_CHARS or len(self.messages) >= _SPLIT_MESSAGES
        return full and parsed.role == "user" and self.user_chars > 0 and not parsed.results


def _trace(
    messages: list[Message],
    calls: list[ToolCall],
    scope: Scope,
    at: datetime | None,
    masker: Masker,
    before: Trace | None,
) -> Trace:
    times = [message.at for message in messages if message.at]
    started = min(times, default=before.ended_at if before else at or clock.now())
    for message in messages:
        message.text = masker.clip(message.text)
    calls = [masked_call(call, masker) for call in calls]
    return new_trace(
        _trace_id(messages, calls, scope, at, before.id if before else None),
        scope,
        origin="remembered",
        input=next((message.text for message in messages if message.role == "user"), None),
        output=next((message.text for message in reversed(messages) if message.role == "assistant"), None),
        messages=messages,
        tool_calls=calls,
        started_at=started,
        ended_at=max(times, default=started),
    )


def _trace_id(
    messages: list[Message], calls: list[ToolCall], scope: Scope, at: datetime | None, before_id: str | None
) -> str:
    """Derived from the fields of storage format 1, so that an import is recognised after an upgrade."""
    call_fields = [{name: getattr(call, name) for name in _CALL_ID_FIELDS} for call in calls]
    said = [{name: getattr(message, name) for name in _MESSAGE_ID_FIELDS} for message in messages]
    place = (scope.tenant_key, scope.agent, scope.user_id, scope.thread_id, at and at.timestamp(), before_id)
    return str(UUID(derived_id(*place, orjson.dumps([said, call_fields]).decode())))


def _checked_messages(messages: Iterable[Any]) -> Iterator[ParsedMessage]:
    for number, message in enumerate(messages, 1):
        try:
            parsed = message if isinstance(message, ParsedMessage) else checked_entry(message)
            _require_within(parsed.text, MAX_MESSAGE_CHARS)
        except InvalidInputError as error:
            raise type(error)(f"Message {number}: {error}") from error
        yield parsed


def _require_content(message: Any, parsed: ParsedMessage) -> None:
    is_empty = parsed.role in ("user", "assistant") and not parsed.requests
    if is_empty and isinstance(message, dict) and not {"content", "data", "kwargs"} & message.keys():
        raise InvalidInputError(f"It has no content; its keys are {', '.join(map(str, message))}.")


def _require_within(value: Any, limit: int) -> None:
    if isinstance(value, str) and len(value) > limit:
        raise LimitError(f"It has {len(value):,} characters; the limit is {limit:,}.")


def _is_recorded(parsed: ParsedMessage, recorded: Sequence[Message]) -> bool:
    if parsed.role == "user":
        unanswered = bool(recorded) and (recorded[-1].role, recorded[-1].text) == ("user", parsed.text)
        return unanswered or any(message.id == parsed.id for message in recorded)
    return any((message.role, message.text) == (parsed.role, parsed.text) for message in recorded)


def _result_without_recalled(result: ToolResult) -> ToolResult:
    """A tool's result without the recalled text that rode on it."""
    if isinstance(result.value, str) and (own := without_recalled(result.value)) not in ("", result.value):
        return replace(result, value=result_value(own))
    return result


def _call_values(calls: Iterable[ToolCall]) -> list[Any]:
    """The values in which `Masker.knowing` looks for secrets."""
    return [value for call in calls for value in (call.input, call.output)]


def masked_call(call: ToolCall, masker: Masker) -> ToolCall:
    """A copy of the call as it is stored."""
    error = None if call.error is None else masker.clip(call.error, ERROR_CHARS)
    return replace(
        call,
        name=label(call.name),
        input=masker.json(call.input),
        output=masker.json(call.output),
        error=error,
        error_spans=provenance.moved(call.error_spans, call.error or "", error or ""),
        call_id=call.call_id and label(call.call_id),
    )


@lru_cache(maxsize=32)
def _cached_definition(masker: Masker, name: str, system_prompt: str, tools: bytes) -> AgentDefinition:
    return definition_from(masker, name, system_prompt, orjson.loads(tools))


def _each_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {label(key): _each_string(inner, change) for key, inner in value.items()}
    if isinstance(value, list):
        return [_each_string(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def _tool_name(tool: Any) -> str | None:
    if isinstance(tool, dict):
        return tool.get("function", tool).get("name")  # type: ignore[no-any-return]
    return tool if isinstance(tool, str) else getattr(tool, "name", None) or getattr(tool, "__name__", None)
