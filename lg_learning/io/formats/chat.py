"""Chat logs: an object with its messages, a bare list of messages, or one message a record."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise, takewhile
from typing import Any

from lg_learning.errors import InvalidInputError
from lg_learning.io.messages import entries, is_message, unwrapped
from lg_learning.io.model import (
    LoggedConversation,
    ReadContext,
    RunDetails,
    checked_ids,
    checked_reward,
    decoded,
)
from lg_learning.tracing.messages import text_of

NAME = "chat log"
_OWNER = ("user", "thread", "tenant")
_MOST_HELD = 50_000


def matches(record: Any, context: ReadContext) -> bool:
    if isinstance(record, list):
        return any(_is_message(each, context) for each in record)
    if not isinstance(record, dict):
        return False
    if _is_message(record, context):
        return True
    held = decoded(context.names.find(record).get("messages"))
    # A list under "messages" that holds no message is read too, so that its fault is named.
    return isinstance(held, list) and (matches(held, context) or held is record.get("messages"))


def read(record: Any, context: ReadContext) -> Iterator[LoggedConversation]:
    if _is_message(record, context):
        yield _part(record, context)
        return
    found = {"messages": record}
    if isinstance(record, dict):
        found = {"thread": record.get("id")} | context.names.find(record)
    yield from with_setup(whole(decoded(found["messages"]), found, context), record, context)


def with_setup(
    conversations: Iterable[LoggedConversation], record: Any, context: ReadContext
) -> Iterator[LoggedConversation]:
    """The record's conversations, with the `system` prompt and the `tools` that stand beside its messages."""
    setup = record if isinstance(record, dict) else {}
    used: dict[str, Any] = {"system": setup["system"]} if isinstance(setup.get("system"), str | list) else {}
    if isinstance(tools := decoded(setup.get("tools")), list):
        used["tools"] = tools
    context.names.note_unused(setup, *used)
    for conversation in conversations:
        if any(used.values()):
            opening = takewhile(lambda each: each.role == "system", conversation.messages)
            prompts = [text_of(used.get("system", "")), *(each.text for each in opening)]
            conversation.run = RunDetails(
                system_prompt="\n\n".join(prompts).strip(), tools=used.get("tools", [])
            )
        yield conversation


def whole(messages: list[Any], found: dict[str, Any], context: ReadContext) -> Iterator[LoggedConversation]:
    """The conversation of a list of messages, or several if the messages name several users or threads."""
    if not messages:
        raise InvalidInputError("It has no messages.")
    parts = []
    for number, message in enumerate(messages, 1):
        try:
            if _is_bookkeeping(message, context):
                context.skip(f"{message['type']} record")
            else:
                parts.append(_part(message, context))
        except InvalidInputError as error:
            raise type(error)(f"Message {number}: {error}") from error
    times = [part.messages[0].at for part in parts]
    if times and all(times) and times[0] > times[-1] and all(a >= b for a, b in pairwise(times)):
        parts.reverse()

    ids = {name: value for name, value in checked_ids(found).items() if value}
    at = None if found.get("time") is None else context.dates.read(found["time"])
    reward = checked_reward(found.get("reward"))
    if "user" not in ids and any(
        len({getattr(part, name) for part in parts} - {None}) > 1 for name in _OWNER
    ):
        for each in joined(parts):
            own = {name: getattr(each, name) or value for name, value in ids.items()}
            yield replace(each, at=at, reward=reward if each.reward is None else each.reward, **own)
    else:
        inner = {name: value for part in parts for name in _OWNER if (value := getattr(part, name))}
        said = [entry for part in parts for entry in part.messages]
        yield LoggedConversation(said, at=at, reward=reward, **(inner | ids))


def joined(parts: Iterable[LoggedConversation]) -> Iterator[LoggedConversation]:
    """Join single messages, oldest first, into a conversation for each thread and user."""
    held: dict[tuple[str | None, ...], LoggedConversation] = {}
    last_user: dict[tuple[str | None, ...], str | None] = {}
    for count, part in enumerate(parts, 1):
        thread = (part.tenant, part.thread)
        # A reply may name the bot as its user, or nobody. It belongs to whoever spoke last.
        by_user = part.user and part.messages[0].role == "user"
        if not by_user and (part.user is None or (*thread, part.user) not in held):
            part.user = last_user.get(thread, part.user)
        last_user[thread], part.partial = part.user, False
        if (conversation := held.setdefault((*thread, part.user), part)) is not part:
            conversation.messages += part.messages
            conversation.reward = conversation.reward if part.reward is None else part.reward
            conversation.agent = conversation.agent or part.agent
        if count % _MOST_HELD == 0:
            yield from held.values()
            held = {}
    yield from held.values()


def _part(message: Any, context: ReadContext) -> LoggedConversation:
    if not isinstance(message, dict):
        return LoggedConversation(entries(message, context), partial=True)
    found = context.names.find(message := unwrapped(message))
    if _is_renamed(message, context):
        message = {**message, "role": found["role"], "content": found.get("content", "")}
    said = entries(message, context)
    is_empty = not any(each.text or each.requests or each.results for each in said)
    context.skip("message with no text", is_empty and said[0].role != "system")
    said[0].at = context.dates.read(found["time"]) if "time" in found else None
    return LoggedConversation(
        said, reward=checked_reward(found.get("reward")), partial=True, **checked_ids(found)
    )


def _is_message(value: Any, context: ReadContext) -> bool:
    return is_message(value) or (isinstance(value, dict) and _is_renamed(value, context))


def _is_renamed(record: dict[str, Any], context: ReadContext) -> bool:
    """Whether it is a message with other names for its role or its text, such as `sender` and `body`."""
    keys = context.names.among(tuple(record))
    if not ("role" in keys and "content" in keys) or (keys["role"][0], keys["content"][0]) == (
        "role",
        "content",
    ):
        return False
    role, content = record[keys["role"][0]], record[keys["content"][0]]
    return (
        isinstance(role, str) and bool(role.strip()) and isinstance(content, str) and "messages" not in record
    )


def _is_bookkeeping(record: Any, context: ReadContext) -> bool:
    typed = isinstance(record, dict) and isinstance(record.get("type"), str) and "role" not in record
    return typed and not _is_message(record, context)
