"""ShareGPT: turns with `from` and `value`, as fine-tuning sets hold them."""

import re
from collections.abc import Iterator
from typing import Any

from lg_learning.io.formats import chat
from lg_learning.io.model import LoggedConversation, ReadContext, decoded

NAME = "ShareGPT"
_ROLES = {"gpt": "assistant", "chatgpt": "assistant", "bing": "assistant", "bard": "assistant"}
_ROLES |= {"observation": "tool", "function_response": "tool", "function-response": "tool"}
# The Hermes sets write calls and results into the text.
_CALL, _RESULT = (
    re.compile(rf"<{tag}>\s*(.*?)\s*</{tag}>", re.DOTALL) for tag in ("tool_call", "tool_response")
)


def matches(record: Any, context: ReadContext) -> bool:
    turns = _fields(record, context).get("messages")
    return isinstance(turns, list) and any(
        isinstance(t, dict) and {"from", "value"} <= t.keys() for t in turns[:1]
    )


def read(record: Any, context: ReadContext) -> Iterator[LoggedConversation]:
    found = _fields(record, context)
    if isinstance(record, dict):
        found.setdefault("thread", record.get("id"))
    messages = [each for turn in found["messages"] for each in _messages(turn)]
    yield from chat.with_setup(chat.whole(messages, found, context), record, context)


def _fields(record: Any, context: ReadContext) -> dict[str, Any]:
    return context.names.find(record) if isinstance(record, dict) else {"messages": record}


def _messages(turn: dict[str, Any]) -> list[dict[str, Any]]:
    role, value = _ROLES.get(turn["from"], turn["from"]), turn["value"]
    if role == "function_call":
        calls = decoded(value)
        return [{"role": "assistant", "content": "", "tool_calls": _calls(calls)}]
    if role == "tool" and isinstance(value, str) and (results := _RESULT.findall(value)):
        return [_result(decoded(result)) for result in results]
    if role == "assistant" and isinstance(value, str) and (calls := _CALL.findall(value)):
        text = _CALL.sub("", value).strip()
        return [{"role": role, "content": text, "tool_calls": _calls([*map(decoded, calls)])}]
    return [{**turn, "role": role, "content": value}]


def _calls(calls: Any) -> list[Any]:
    listed = calls if isinstance(calls, list) else [calls]
    return [call if isinstance(call, dict) else {"arguments": call} for call in listed]


def _result(result: Any) -> dict[str, Any]:
    if isinstance(result, dict) and {"name", "content"} <= result.keys():
        return {"role": "tool", "name": result["name"], "content": result["content"]}
    return {"role": "tool", "content": result}
