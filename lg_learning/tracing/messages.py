"""Reads messages in LangChain's, OpenAI's and Anthropic's forms into one `ParsedMessage`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from hashlib import blake2b
from itertools import groupby
from typing import Any, Literal

import orjson

from lg_learning.errors import InvalidInputError
from lg_learning.retrieval.context import LESSON_FRAME, MEMORY_FRAME, SHORT_PREFACE, Frame
from lg_learning.types import ToolCall

Role = Literal["user", "assistant", "tool", "system"]
_Get = Callable[[str], Any]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("user", "human", "humanmessage", "humanmessagechunk"), "user"),
    **dict.fromkeys(("assistant", "ai", "aimessage", "aimessagechunk", "function_call"), "assistant"),
    **dict.fromkeys(("tool", "function", "toolmessage", "toolmessagechunk", "function_call_output"), "tool"),
    **dict.fromkeys(("system", "developer", "systemmessage", "remove", "reasoning"), "system"),
}
TEXT_BLOCKS = ("text", "input_text", "output_text")
_BLOCKS = (*TEXT_BLOCKS, "image", "image_url", "file", "audio")
_CONTENT_KEYS = ("text", "base64", "data", "source", "image_url", "file")
_INVALID_JSON = "Error: the arguments are not valid JSON."

# Tools that a provider runs itself, such as web search.
_CALL_BLOCKS = ("server_tool_call", "server_tool_use", "mcp_tool_use")
_APP_CALLS = ("function_call", "tool_call", "invalid_tool_call")
_ARGUMENT_KEYS = ("args", "arguments", "input", "partial_json", "action", "operation")
_OUTPUT_KEYS = ("error", "output", "outputs", "results", "content", "code_execution_result")

# Thinking that an open model writes into its answer.
_TAG_NAME = "think|thinking|thought|reasoning"
_OPEN, _CLOSE = rf"(?:<(?:{_TAG_NAME})>|\[THINK\])", rf"(?:</(?:{_TAG_NAME})>|\[/THINK\])"
_THINKING_TAG = re.compile(f"{_OPEN}|{_CLOSE}")
_THINKING = re.compile(
    rf"""
    (?P<code>```.*?```|`[^`\n]*`)       # In code, a tag is only mentioned.
    | \A\s*{_OPEN}.*?(?:{_CLOSE}|\Z)    # An answer may be cut off while the model still thinks.
    | {_OPEN}(?:(?!{_OPEN}).)*?{_CLOSE}
    | (?P<unopened>{_CLOSE})            # Some chat templates put the opening tag in the prompt.
    """,
    re.DOTALL | re.VERBOSE,
)

_FRAMES = (
    LESSON_FRAME,
    MEMORY_FRAME,
    Frame(LESSON_FRAME.tag, SHORT_PREFACE),
    Frame(MEMORY_FRAME.tag, SHORT_PREFACE),
)


@dataclass(slots=True)
class ToolResult:
    """A tool's result, before it is matched to its call."""

    id: str | None
    """The id of the call that it answers."""
    name: str | None
    value: Any
    flagged: bool = False
    """Whether it came with an error status."""
    by_person: bool = False
    """Whether a reviewer answered in the tool's place."""
    artifact: Any = None
    """What the tool returned for the app alone, such as a command's exit code."""


@dataclass(slots=True)
class ParsedMessage:
    """One message, with its text only: no images, files or thinking."""

    role: Role
    text: str
    id: str | None = None
    name: str | None = None
    at: Any = None
    requests: Sequence[ToolCall] = ()
    """The calls that the model asked for. They have no output yet."""
    results: Sequence[ToolResult] = ()
    provider_results: Sequence[ToolResult] = ()
    """The results that came inside an answer, from tools that the provider ran."""
    seen_at: float | None = None
    """When a live run first showed it, in seconds since the epoch."""


def read(message: Any) -> ParsedMessage:
    """Read a message object, a dict, a `(role, content)` pair or a user's string.

    Raises:
        InvalidInputError: If it has no known role, or its content or tool calls have the wrong type.
    """
    if isinstance(message, str):
        return ParsedMessage("user", message)
    get = _getter(message)
    kind = get("role") or get("type")
    if isinstance(kind, str) and is_call_item(kind.removesuffix("_output")):
        item = message.model_dump() if hasattr(message, "model_dump") else message
        parsed = ParsedMessage("tool" if kind.endswith("_output") else "assistant", "")
        _add_provider_tools(parsed, [item], None)
        return parsed
    role = _ROLES.get(kind.lower()) if isinstance(kind, str) else None
    if role is None:
        found = f"the role {kind!r}" if kind else "no role"
        raise InvalidInputError(f"It has {found}; a role is user, assistant, tool or system.")
    content = get("content")
    parsed = ParsedMessage(role, "", _as_text(get("id")), _as_text(get("name")))
    if role == "tool":
        value = result_value(get("output") if content is None else content)
        call_id = _as_text(get("tool_call_id") or get("call_id"))
        by_person = _source(get) == "hitl_interrupt_decision"
        flagged = get("status") == "error"
        parsed.results = [ToolResult(call_id, parsed.name, value, flagged, by_person, get("artifact"))]
        return parsed
    parsed.at = get("at") or get("timestamp") or get("created_at")
    if role == "assistant":
        parsed.text = without_thinking(_answer_text(content))
        parsed.requests = _requests(get, content)
        if (metadata := get("response_metadata")) or isinstance(content, list):
            _add_provider_tools(parsed, content if isinstance(content, list) else [], metadata)
        return parsed
    parsed.text = content if type(content) is str else text_of(content)
    if role == "user" and (blocks := _blocks(content, "tool_result")):  # Anthropic's form of tool results.
        parsed.role = "user" if parsed.text else "tool"
        parsed.results = [
            ToolResult(
                block.get("tool_use_id"),
                None,
                result_value(block.get("content")),
                block.get("is_error") is True,
            )
            for block in blocks
        ]
    elif role == "user" and _source(get):
        parsed.role = "system"  # A middleware wrote it, as with a summary of earlier turns.
    return parsed


def read_leniently(message: Any) -> ParsedMessage:
    """As `read`, but it never raises: what cannot be read is an empty system message."""
    try:
        return read(message)
    except InvalidInputError:
        return ParsedMessage("system", "")


def role_of(message: Any) -> Role:
    """The same as `read_leniently(message).role`, without reading the rest where that can be helped."""
    fields = message if type(message) is dict else getattr(message, "__dict__", None)
    if fields and not fields.get("additional_kwargs") and type(fields.get("content")) is str:
        kind = fields.get("role") or fields.get("type")
        if type(kind) is str and kind in _ROLES:
            return _ROLES[kind]
    elif type(message) is tuple and is_message(message) and type(message[1]) is str:
        return _ROLES[message[0]]
    return read_leniently(message).role


def given_id(message: Any, parsed: ParsedMessage) -> str | None:
    """A message's id, unless LangChain made it up, as it does anew each time that a message is built."""
    return parsed.id if "id" in getattr(message, "model_fields_set", ("id",)) else None


def is_message(value: Any) -> bool:
    """Whether the value has the shape of one message."""
    if isinstance(value, dict):
        return ("role" in value and not value.keys().isdisjoint(("content", "tool_calls"))) or (
            "type" in value and ("content" in value or "call_id" in value)
        )
    if isinstance(value, tuple | list):
        return len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES
    fields = getattr(value, "__dict__", ())
    return "content" in fields and ("role" in fields or "type" in fields)


def messages_in(value: Any) -> Sequence[Any] | None:
    """The messages that an input, a state or an update holds, if it holds any."""
    if isinstance(value, list | tuple) and not is_message(value):
        return value if _ends_in_message(value) else None
    held = value.get("messages") if isinstance(value, dict) else getattr(value, "messages", None)
    if held is None and isinstance(value, dict) and not any(isinstance(each, str) for each in value.values()):
        held = next(
            (each for each in value.values() if isinstance(each, list) and _ends_in_message(each)), None
        )
    held = getattr(held, "value", held)  # LangGraph's Overwrite.
    if held is None:
        return [value] if is_message(value) else None
    if isinstance(held, str) or is_message(held):
        return [held]
    return held if isinstance(held, list | tuple) else None


def without_dump(message: dict[str, Any]) -> dict[str, Any]:
    """The fields of a message that LangChain's `dumpd` or `messages_to_dict` wrapped, if it is one."""
    if "lc" in message and isinstance(message.get("kwargs"), dict):
        # LangChain.js gives the type only as the last part of the class's path.
        path = message.get("id")
        kind = path[-1] if isinstance(path, list) and path else None
        return {**message, "kwargs": None, "id": None, "type": kind, "content": "", **message["kwargs"]}
    if "content" not in message and isinstance(message.get("data"), dict):
        kind = message.get("type") or message["data"].get("type")
        return (
            {**message, "content": "", **message["data"], "type": kind}
            if kind or "role" in message["data"]
            else message
        )
    return message


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of blocks."""
    if content is None or isinstance(content, str):
        return str.__str__(content or "")
    if isinstance(content, Mapping) and "type" in content:
        content = [content]
    if not isinstance(content, list | tuple):
        raise InvalidInputError(
            f"Its content must be text or a list of blocks, not {type(content).__name__}."
        )
    return "\n".join(filter(None, map(_block_text, content)))


def result_value(content: Any) -> Any:
    """A tool's result as the tool gave it: a message holds a dict as JSON, and text perhaps as blocks."""
    if isinstance(content, list) and _are_blocks(content):
        content = text_of(content)
    if isinstance(content, str) and content[:1] in ("{", "["):
        try:
            return orjson.loads(content)
        except orjson.JSONDecodeError:
            return content
    return content


def request_from(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    """A call that a model asked for. Arguments given as text are decoded, and bad JSON is its `error`."""
    call = ToolCall(_as_text(name) or "unknown", arguments, call_id=_as_text(call_id))
    if isinstance(arguments, str):
        try:
            call.input = orjson.loads(arguments or "{}")
        except orjson.JSONDecodeError:
            call.error = _INVALID_JSON
    return call


def is_call_item(kind: str) -> bool:
    """Whether this is the type of an item of OpenAI's Responses API, such as `web_search_call`."""
    return kind.endswith("_call") and kind not in (*_APP_CALLS, *_CALL_BLOCKS)


def provider_tool_use(blocks: list[Any], metadata: Any) -> Iterator[ToolCall | ToolResult]:
    """The calls and results of tools that the provider ran, from LangChain's blocks or the provider's own."""
    last_id = ""  # Gemini's results name no call: each answers the one before it.
    for block in blocks:
        if not isinstance(block, Mapping) or not isinstance(kind := block.get("type"), str):
            continue
        if kind in _CALL_BLOCKS:
            name = (block.get("extras") or {}).get("tool_name") or block.get("name", kind)
            yield _provider_call(last_id := block.get("id") or name, name, _provider_arguments(block))
        elif kind == "executable_code":
            yield _provider_call(
                last_id := block.get("id") or kind, "code_interpreter", {"code": block.get(kind)}
            )
        elif kind.endswith("_tool_result") or kind == "code_execution_result":
            yield _provider_result(block.get("tool_call_id") or block.get("tool_use_id") or last_id, block)
        elif kind.endswith("_call_output"):
            yield _provider_result(block.get("call_id"), block)
        elif is_call_item(kind):
            name = block.get("name") or kind.removesuffix("_call")
            yield _provider_call(block.get("call_id") or block.get("id"), name, _provider_arguments(block))
            if not block.get("call_id"):  # With a `call_id`, the result is an item of its own.
                yield _provider_result(block.get("id"), block)
    grounding = metadata.get("grounding_metadata") if isinstance(metadata, Mapping) else None
    if isinstance(grounding, Mapping) and (queries := grounding.get("web_search_queries")):
        yield _provider_call("google_search", "google_search", {"queries": queries})
        yield ToolResult("google_search", None, result_value(grounding.get("grounding_chunks")))


def without_thinking(text: str) -> str:
    """An answer without its `<think>` sections."""
    if not _THINKING_TAG.search(text):
        return text
    kept, start = "", 0
    for piece in _THINKING.finditer(text):
        if not piece["code"]:
            kept = "" if piece["unopened"] else kept + text[start : piece.start()]
            start = piece.end()
    return (kept + text[start:]).strip()


def output_without_thinking(output: Any) -> Any:
    """For a chain's output, which is the model's text or has it as a field."""
    if isinstance(output, dict):
        return {
            key: without_thinking(each) if isinstance(each, str) else each for key, each in output.items()
        }
    return without_thinking(output) if isinstance(output, str) else output


def without_recalled(text: str) -> str:
    """The text without the blocks that recall wrote. Their content is escaped, so it holds no closing tag."""
    if "</" not in text:
        return text
    for frame in _FRAMES:
        kept, *blocks = text.split(f"<{frame.tag}>\n{frame.preface}")
        pieces = [kept]
        for block in blocks:
            _, closed, after = block.partition(f"</{frame.tag}>")
            pieces.append(after if closed else block)
        if blocks:
            text = "\n\n".join(filter(None, (piece.strip("\n") for piece in pieces)))
    return text


def derived_id(*parts: object) -> str:
    """A repeatable id. Stored ids depend on it, so it must not change."""
    text = "\0".join(["" if part is None else str(part) for part in parts])
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def next_id(previous: str, role: str, text: str) -> str:
    """An id that depends on the previous one, so that repeated words get different ids."""
    return derived_id(previous, role, text)


def _getter(message: Any) -> _Get:
    """A function that gets a field by name, whatever the message's form."""
    if isinstance(message, dict):
        return without_dump(message).get
    if isinstance(message, tuple | list) and len(message) == 2:
        return {"role": message[0], "content": message[1]}.get
    if isinstance(message, Mapping):
        return message.get
    # A missing attribute is slow on a pydantic model, and its fields are all in its __dict__.
    return vars(message).get if hasattr(message, "__dict__") else partial(_attribute, message)


def _attribute(message: Any, name: str) -> Any:
    return getattr(message, name, None)


def _source(get: _Get) -> Any:
    """The middleware that wrote a message, if one did."""
    extra = get("additional_kwargs")
    return extra.get("lc_source") if isinstance(extra, dict) else None


def _ends_in_message(items: Sequence[Any]) -> bool:
    return bool(items) and is_message(items[-1])


def _answer_text(content: Any) -> str:
    """Join the blocks that a provider split, as at a citation. A tool call or a new id starts a line."""
    if not isinstance(content, list):
        return text_of(content)

    def passage(block: Any) -> tuple[bool, Any]:
        return bool(_block_text(block)), _getter(block)("id")

    passages = ("".join(map(_block_text, blocks)) for _, blocks in groupby(content, passage))
    return "\n".join(filter(None, passages))


def _block_text(block: Any) -> str:
    if isinstance(block, str):
        return block
    get = _getter(block)
    text = get("text") if get("type") in (*TEXT_BLOCKS, None) and not get("thought") else None
    return text if isinstance(text, str) else ""


def _blocks(content: Any, kind: str) -> list[dict[str, Any]]:
    if not isinstance(content, list):
        return []
    return [block for block in content if isinstance(block, dict) and block.get("type") == kind]


def _are_blocks(items: list[Any]) -> bool:
    """A folder's listing has items of the type "file" too, but they hold no content."""
    return all(isinstance(item, dict) and item.get("type") in _BLOCKS for item in items) and any(
        not item.keys().isdisjoint(_CONTENT_KEYS) for item in items
    )


def _requests(get: _Get, content: Any) -> list[ToolCall]:
    if get("type") == "function_call":
        return [request_from(get("call_id"), get("name"), get("arguments"))]
    calls = get("tool_calls") or ([get("function_call")] if get("function_call") else [])
    if not isinstance(calls, list | tuple):
        raise InvalidInputError(f"Its tool_calls must be a list, not {type(calls).__name__}.")
    requests = [_request(call) for call in calls or _blocks(content, "tool_use")]
    for call in get("invalid_tool_calls") or ():
        requests.append(_request(call))
        requests[-1].error = _INVALID_JSON
    return requests


def _request(call: Any) -> ToolCall:
    get = _getter(call)
    function = _getter(get("function")) if get("function") else get
    arguments: Any = next((given for key in ("args", "arguments", "input") if (given := function(key))), {})
    return request_from(get("id"), function("name"), arguments)


def _add_provider_tools(parsed: ParsedMessage, blocks: list[Any], metadata: Any) -> None:
    listed = {call.call_id for call in parsed.requests}
    for use in provider_tool_use(blocks, metadata):
        if isinstance(use, ToolCall):
            if use.call_id not in listed:
                parsed.requests = [*parsed.requests, use]
        elif parsed.role == "tool":
            parsed.results = [use]
        else:
            parsed.provider_results = [*parsed.provider_results, use]


def _provider_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    call = request_from(call_id, name, arguments)
    call.error = None  # Some of these tools take plain text.
    return call


def _provider_arguments(block: Mapping[str, Any]) -> Any:
    named = {key: block[key] for key in ("queries", "code", "revised_prompt") if block.get(key)}
    return next(filter(None, map(block.get, _ARGUMENT_KEYS)), named)


def _provider_result(call_id: str | None, block: Mapping[str, Any]) -> ToolResult:
    fields = {**(block.get("extras") or {}), **block}
    value = next(filter(None, map(fields.get, _OUTPUT_KEYS)), None)
    failed = (
        fields.get("status") in ("error", "failed")
        or fields.get("outcome") not in (None, 1, "OUTCOME_OK")
        or bool(fields.get("is_error") or fields.get("error"))
        or (isinstance(value, Mapping) and "error_code" in value)
    )
    if isinstance(value, list):
        value = [_without_ciphertext(each) if isinstance(each, Mapping) else each for each in value]
    return ToolResult(call_id, None, result_value(value), failed)


def _without_ciphertext(found: Mapping[str, Any]) -> dict[str, Any]:
    """Anthropic returns each page that it found as ciphertext, which only it can read."""
    return {key: value for key, value in found.items() if key != "encrypted_content"}


def _as_text(value: Any) -> str | None:
    return None if value is None or value == "" else str(value)
