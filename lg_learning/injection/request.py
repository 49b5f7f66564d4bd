"""Reading and editing the messages of a model request, in whatever form the app gave them.

Messages are never changed in place: an edit returns a copy of the same form.
"""

from collections.abc import Callable, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any, NamedTuple

import orjson

from lg_learning.injection.history import FEWEST_CACHED, History, HistoryCache
from lg_learning.tracing.messages import Role, read_leniently, role_of, text_of, without_recalled

NewSystemMessage = Callable[[str], Any]
_KEY_PREFIX_CHARS = 8
_PLAIN_BLOCKS = ("text", "image", "image_url", "file", "document", "input_text", "input_image", "input_file")


class MessageKeys(NamedTuple):
    """What injection needs to know of one message. It holds none of the message's text."""

    role: Role
    key: str
    """Stands for the conversation up to and including the message."""
    past: int = 0
    """A hash of all these fields, for the message and for those before it."""
    has_replies: bool = False
    """Whether it, or a message before it, is the assistant's."""
    is_chained: bool = False
    """Whether it, or a message before it, has a response id."""
    reply_key: str | None = None
    """For an assistant's message: stands for that very reply to the request before it."""
    is_signed: bool = False
    """Whether it holds signed thinking."""
    has_response_id: bool = False


class ModelInput:
    """A request's messages, each with a key that stands for the conversation up to and including it.

    Keys come from content, because message ids are often missing or made up anew for each run.

    Args:
        messages: The request, with its system messages.
        conversation: The key of the empty conversation.
        cache: Has the keys of the conversation's last request. It only saves work.
    """

    def __init__(self, messages: Sequence[Any], conversation: str, cache: HistoryCache) -> None:
        leading = _leading_system_messages(messages)
        self.system, self.messages = list(messages[:leading]), list(messages[leading:])
        self.prompt = digest(*[_own_text(message, _content(message)) for message in self.system])
        self._empty = empty = MessageKeys("system", conversation)
        history = History(self.messages, fingerprints(self.messages))
        self.parsed = cache.scan(conversation, history, _message_keys, empty)
        last = self.up_to(len(self.messages))
        self.key = last.key
        """The key of the whole request."""
        self.has_replies = last.has_replies
        self.is_chained = last.is_chained
        """Whether the client may send only the messages after the last reply, and no system prompt."""

    def up_to(self, count: int) -> MessageKeys:
        """The keys of the conversation's first `count` messages."""
        return self.parsed[count - 1] if count else self._empty

    def carrier(self, preferred: int = -1) -> int | None:
        """The index of the newest message that can take recalled text, unless the `preferred` one can."""
        indexes = range(len(self.messages))
        for index in chain(indexes[preferred:][:1], reversed(indexes)):
            role = self.parsed[index].role
            if role == "user" or (role == "tool" and _takes_text(self.messages[index])):
                return index
        return None


def digest(*parts: str | None) -> str:
    text = "\0".join([part or "" for part in parts])
    return blake2b(text.encode(errors="replace"), digest_size=12).hexdigest()


def key_after(previous: str, *parts: str) -> str:
    """The keys of one conversation start alike, so that its rows share a page of the database."""
    return previous[:_KEY_PREFIX_CHARS] + digest(previous, *parts)


def reply_key(request_key: str, reply: Any) -> str:
    """The `reply_key` that the reply will have once it is part of the history."""
    body = _content(reply)
    return key_after(
        request_key, "reply", _signatures(reply, body) or _identifying_content(reply, "assistant", body)
    )


def fingerprints(messages: Sequence[Any]) -> list[int]:
    """For each message, a quick hash that changes whenever its role, its words or its keys could.

    Object identity will not do: a checkpointer loads new objects for each run, and apps edit theirs in place.
    A short conversation gets none.
    """
    found: list[int] = []
    # This is all that a run does for each old message, so the usual case makes no call of ours.
    for message in messages if len(messages) >= FEWEST_CACHED else ():
        get = (message if type(message) is dict else getattr(message, "__dict__", {})).get
        kind, content = get("role") or get("type"), get("content")
        if type(content) is not str or type(kind) is not str:
            found.append(_fingerprint(message))
        elif kind == "human" and not get("additional_kwargs"):
            found.append(hash(content))
        elif kind == "ai" and not (get("tool_calls") or get("invalid_tool_calls")):
            found.append(hash((kind, content, str((get("response_metadata") or {}).get("id")))))
        else:
            found.append(_fingerprint(message))
    return found


def outline_of(system: Sequence[Any], last: Any) -> tuple[str, ...]:
    """Tells concurrent requests apart by their ends, and stays the same when a client converts messages."""
    contents = [_content(message) for message in (*system, last)]
    texts = [text_of(content) for content in contents if isinstance(content, str | list)]
    return (*texts, _identifying_content(last, role_of(last), contents[-1]))


def with_system_text(messages: Sequence[Any], text: str, new_system: NewSystemMessage) -> list[Any]:
    """Add text after the system prompt. Some providers reject or drop a second system message."""
    leading = _leading_system_messages(messages)
    if not leading:
        return [new_system(text), *messages]
    return [*messages[: leading - 1], with_text(messages[leading - 1], text), *messages[leading:]]


def with_text(message: Any, text: str) -> Any:
    """String content stays a string, as many local servers require. Blocks keep their `cache_control`."""
    content = _content(message)
    if content and text in text_of(content):  # Two adapters, or two calls of `inject`.
        return message
    if not isinstance(content, list):
        return _with_content(message, f"{content}\n\n{text}" if content else text)
    kinds = (block.get("type", "") for block in content if isinstance(block, dict))
    is_responses_api = any(kind.startswith("input_") and kind != "input_audio" for kind in kinds)
    block = {"type": "input_text" if is_responses_api else "text", "text": text}
    return _with_content(message, [*content, block])


def without_thinking(message: Any) -> Any | None:
    """The message without its signed thinking, or `None` if it held nothing else."""
    content = [block for block in _content(message) if not _signature(block)]
    return _with_content(message, content) if content or _field(message, "tool_calls") else None


def response_time(message: Any) -> float:
    """When OpenAI made the reply, or 0 if it does not say."""
    created_at = _metadata(message).get("created_at")
    return created_at if isinstance(created_at, int | float) else 0


def without_response_id(message: Any) -> Any:
    metadata = {name: value for name, value in _metadata(message).items() if name != "id"}
    return _with_field(message, "response_metadata", metadata)


def _message_keys(previous: MessageKeys, message: Any) -> MessageKeys:
    role, body = role_of(message), _content(message)
    content = _identifying_content(message, role, body)
    # An item such as OpenAI's "reasoning" is part of the reply that follows it.
    key = key_after(previous.key, role, content) if content or role != "system" else previous.key
    if role != "assistant":
        return MessageKeys(role, key, hash((previous.past, key)), previous.has_replies, previous.is_chained)
    signatures = _signatures(message, body)
    reply = key_after(previous.key, "reply", signatures or content)
    # `ChatOpenAI` can continue from such a reply with `previous_response_id`.
    has_id = str(_metadata(message).get("id")).startswith("resp_")
    past = hash((previous.past, key, reply, has_id))
    return MessageKeys(role, key, past, True, previous.is_chained or has_id, reply, bool(signatures), has_id)


def _fingerprint(message: Any) -> int:
    fields = _fields(message)
    kind, content = fields.get("role") or fields.get("type"), fields.get("content")
    if kind == "tool" and type(call_id := fields.get("tool_call_id")) is str and call_id:
        return hash((kind, call_id))
    if type(content) is str or kind in ("ai", "assistant"):  # A user's blocks may hold whole images.
        try:
            # LangChain may give the message a new id in each run.
            return hash(orjson.dumps({**fields, "id": None} if "additional_kwargs" in fields else fields))
        except TypeError:
            pass
    return hash((_message_keys(MessageKeys("system", ""), message).past, read_leniently(message).text))


def _leading_system_messages(messages: Sequence[Any]) -> int:
    for index, message in enumerate(messages):
        # A summary that a middleware wrote is nobody's words, but is sent in the user's role.
        if role_of(message) != "system" or getattr(message, "type", None) == "human":
            return index
    return len(messages)


def _identifying_content(message: Any, role: Role, content: Any) -> str:
    """Tool calls and results count by their ids, since middleware may rename a call or clear a result."""
    if role == "tool":
        call_id = _field(message, "tool_call_id") or _field(message, "call_id")
        return str(call_id or [result.id for result in read_leniently(message).results])
    text = _own_text(message, content)
    if role != "assistant" or (type(content) is str and not _field(message, "tool_calls")):
        return text
    return text + "".join(f"\0{call.call_id}" for call in read_leniently(message).requests)


def _own_text(message: Any, content: Any) -> str:
    return without_recalled(content if type(content) is str else read_leniently(message).text).strip()


def _signatures(message: Any, content: Any) -> str:
    """The signatures of Claude's thinking blocks. Gemini's are not bound to the prefix, and must stay."""
    if not isinstance(content, list) or str(_metadata(message).get("model_provider")).startswith("google"):
        return ""
    return "".join(map(_signature, content))


def _signature(block: Any) -> str:
    match _field(block, "type"):
        case "thinking":
            return str(_field(block, "signature") or "")
        case "redacted_thinking":
            return str(_field(block, "data") or "")
        case "reasoning":  # LangChain's standard content blocks.
            return str(_field(_field(block, "extras"), "signature") or "")
        case "non_standard":
            return _signature(_field(block, "value"))
        case "reasoning_content":  # Bedrock's Converse API.
            inner = _field(block, "reasoning_content")
            return str(_field(inner, "signature") or _field(inner, "redacted_content") or "")
    return ""


def _takes_text(result: Any) -> bool:
    """A provider's own result types, such as a screenshot or a tool reference, allow no text beside them."""
    if _field(_field(result, "additional_kwargs"), "type") == "computer_call_output":
        return False
    content = _content(result)
    if not isinstance(content, list):
        return isinstance(content, str)
    return all(
        isinstance(block, str) or _field(block, "type") in (*_PLAIN_BLOCKS, "tool_result")
        for block in content
    )


def _fields(value: Any) -> dict[str, Any]:
    # Through `__dict__`, because a missing attribute is slow on a pydantic model.
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def _field(value: Any, name: str) -> Any:
    return _fields(value).get(name)


def _metadata(message: Any) -> dict[str, Any]:
    return _field(message, "response_metadata") or {}


def _content_field(fields: dict[str, Any]) -> str:
    return "output" if fields.get("type") == "function_call_output" else "content"


def _content(message: Any) -> Any:
    if fields := _fields(message):
        return fields.get(_content_field(fields))
    return message[-1] if isinstance(message, tuple | list) else message


def _with_content(message: Any, content: Any) -> Any:
    if isinstance(message, str):
        return content
    if isinstance(message, tuple | list):
        return (message[0], content)
    return _with_field(message, _content_field(_fields(message)), content)


def _with_field(message: Any, name: str, value: Any) -> Any:
    return {**message, name: value} if isinstance(message, dict) else message.model_copy(update={name: value})
