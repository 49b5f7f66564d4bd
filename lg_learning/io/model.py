"""What the reader of an import format works with: its protocol, its results, and a record's fields.

Logs give a record's user, thread and time many names. `FieldNames` finds them.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, Protocol

import orjson

from lg_learning.errors import InvalidInputError
from lg_learning.io.files import FilePlace, Problem
from lg_learning.text.dates import DateReader
from lg_learning.tracing.messages import ParsedMessage
from lg_learning.types import ModelCall, ToolCall, normal_id

SpanKind = Literal["model", "tool", "agent"]
MOST_PROBLEMS = 1000
THE_REST = "the rest"
"""The place of the problem that ends the reading of a file of another kind."""
# Each field's names, best first, in lower case and without separators.
NAMES = {
    "messages": (
        *("messages", "conversation", "conversations", "chathistory", "history", "threads", "data"),
        "contents",
    ),
    "user": ("userid", "user", "enduserid"),
    "thread": (
        *("threadid", "thread", "sessionid", "conversationid", "genaiconversationid", "chatid"),
        "session",
    ),
    "tenant": ("tenantid", "orgid", "organizationid", "workspaceid"),
    "time": ("at", "timestamp", "time", "datetime", "createdat", "created", "startedat", "date", "ts"),
    "reward": ("reward",),
    "agent": ("agent",),
    "role": ("role", "speaker", "sender", "author"),
    "content": ("content", "text", "message", "body"),
}
IDS = ("user", "thread", "tenant", "agent")
_NESTED = ("metadata", "config", "configurable", "values")
# Tracers put the app's own metadata under a prefix, as in "langfuse.trace.metadata.user_id".
_NOISE = re.compile(r"^.*\.(metadata|association\.properties)\.|^langfuse\.|[\s_.-]")
_APP_VALUES = ("metadata", "value", "arguments", "result", "json_schema")
_MOST_IGNORED = 20
_MOST_NAMES = 50


@dataclass(slots=True)
class TraceSpan:
    """One step of a traced run, whichever tracer wrote it.

    Whatever is unknown is `None`. Spans with the same ids are merged, so a span may come in parts, or twice.
    """

    trace_id: str
    id: str
    parent_id: str | None = None
    name: str | None = None
    """The tool's, the model's or the agent's name, for a span of that kind."""
    kind: SpanKind | None = None
    start: float | None = None
    """In seconds since the epoch."""
    end: float | None = None
    input: Any = None
    """A model's messages in any known form, a tool's arguments, or whatever another step was given."""
    output: Any = None
    error: str | None = None
    call_id: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    system_prompt: Any = None
    """If it is not among the messages."""
    tools: list[Any] | None = None
    fields: dict[str, Any] = field(default_factory=dict)
    """The user, thread, tenant and agent, as `FieldNames.find` gives them."""
    scores: dict[str, Any] = field(default_factory=dict)


@dataclass
class RunDetails:
    """What a log tells of a run beyond its messages."""

    ended_at: datetime | None = None
    error: str | None = None
    system_prompt: str = ""
    tools: list[Any] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    tool_calls: dict[str | None, list[ToolCall]] = field(default_factory=dict)
    """The time and the agent of each run of a tool, by its call's id."""


@dataclass
class LoggedConversation:
    """Messages, oldest first, and whose they are. `io.messages.entries` reads a message of any known form."""

    messages: list[ParsedMessage]
    user: str | None = None
    thread: str | None = None
    tenant: str | None = None
    agent: str | None = None
    at: datetime | None = None
    reward: float | None = None
    partial: bool = False
    """Whether it is one message of a thread whose others come separately, in any order."""
    run: RunDetails | None = None
    place: FilePlace | str = ""


class FieldNames:
    """The names to look for. `renamed` gives a field another name, or a path such as `outputs.messages`."""

    def __init__(self, renamed: Mapping[str, str] | None = None) -> None:
        self.renamed = dict(renamed or {})
        if unknown := self.renamed.keys() - NAMES.keys():
            raise InvalidInputError(f"{min(unknown)!r} is not a field; those are {', '.join(NAMES)}.")
        self.ignored: set[str] = set()
        self._names = NAMES | {name: (plain(given),) for name, given in self.renamed.items()}
        self._paths = {name: given.split(".") for name, given in self.renamed.items() if "." in given}
        self.among = lru_cache(maxsize=256)(self._among)

    def find(self, record: Mapping[str, Any], depth: int = 2) -> dict[str, Any]:
        """The fields that have a value, by their own names. The record's win over those in its metadata."""
        found: dict[str, Any] = {}
        for holder in _NESTED if depth else ():
            if isinstance(record.get(holder), dict):
                found |= self.find(record[holder], depth - 1)
        for name, keys in self.among(tuple(record)).items():
            given = [record[key] for key in keys if not _is_blank(record[key])]
            if name == "time" and len(given) > 1 and [*map(plain, keys)] == ["time", "date"]:
                given = [f"{given[1]} {given[0]}"]
            if given:
                found[name] = given[0]
        for name, path in self._paths.items():
            if not _is_blank(value := dig(record, *path)):
                found[name] = value
        return found

    def ids(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Only the user, thread, tenant and agent."""
        return {name: value for name, value in self.find(record).items() if name in IDS}

    def note_unused(self, record: Mapping[str, Any], *used: str) -> None:
        """Keep the record's other keys for the summary."""
        if len(self.ignored) < _MOST_IGNORED:
            known = [key for keys in self.among(tuple(record)).values() for key in keys]
            paths = [path[0] for path in self._paths.values()]
            self.ignored |= record.keys() - {"id", *_NESTED, *known, *paths, *used}

    def _among(self, keys: tuple[str, ...]) -> dict[str, list[str]]:
        spelt = {plain(key): key for key in keys}
        found = {
            name: [spelt[each] for each in names if each in spelt] for name, names in self._names.items()
        }
        return {name: keys for name, keys in found.items() if keys}


@dataclass
class ReadContext:
    """The options of one import, and its tally of what was left out."""

    names: FieldNames = field(default_factory=FieldNames)
    dates: DateReader = field(default_factory=DateReader)
    unread: Counter[str] = field(default_factory=Counter)

    def skip(self, what: str, count: int = 1) -> None:
        """Count something that the file holds and the import leaves out."""
        if count:
            what = what[:80]
            self.unread[what if what in self.unread or len(self.unread) < _MOST_NAMES else "other"] += count


class ImportFormat(Protocol):
    """A reader of one format. A module with these three names is one.

    It is given the file's records one at a time: each JSON line, array item or CSV row.
    """

    NAME: str

    def matches(self, record: Any, context: ReadContext) -> bool:
        """Whether the record is of this format."""

    def read(self, record: Any, context: ReadContext) -> Iterable[LoggedConversation | TraceSpan]:
        """Yield what the record holds, or raise `InvalidInputError` with the cause."""


@dataclass
class Imported:
    """The summary of an import.

    Attributes:
        conversations: How many conversations had something new.
        messages: How many messages were stored.
        traces: How many traces were stored.
        tool_calls: How many tool calls those traces hold.
        failures: How many of the tool calls failed.
        formats: The formats that were recognised.
        unread: What the file holds and the import left out, such as `{"image block": 2}`.
        known: Conversations that were stored already.
        rescored: Those of them that got a new reward.
        without_user: New conversations that named no user, from which nothing personal is learned.
        erased: Conversations, or in an export users, left out because the user has been forgotten since.
        ignored_fields: Fields of the file's records that were not used.
        refused: How many records could not be read.
        problems: The place and the cause of the first 1,000 of them.
        restored: If the file was an export, the rows that it added or changed, by table.
        projects: The projects that were written to.

    Example:
        ```python
        result = machine.import_file("chats.jsonl")
        for problem in result.problems:
            print(problem)
        ```
    """

    conversations: int = 0
    messages: int = 0
    traces: int = 0
    tool_calls: int = 0
    failures: int = 0
    formats: list[str] = field(default_factory=list)
    unread: dict[str, int] = field(default_factory=dict)
    known: int = 0
    rescored: int = 0
    without_user: int = 0
    erased: int = 0
    ignored_fields: list[str] = field(default_factory=list)
    refused: int = 0
    problems: list[Problem] = field(default_factory=list)
    restored: dict[str, int] | None = None
    projects: list[str] = field(default_factory=list)

    def refuse(self, problem: Problem) -> None:
        """Count a record that could not be read."""
        if problem.place == THE_REST:
            self.problems.append(problem)
            return
        self.refused += 1
        if len(self.problems) < MOST_PROBLEMS:
            self.problems.append(problem)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without its case and separators."""
    return _NOISE.sub("", name.lower())


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys, or `None`."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def first(record: Mapping[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def indexed(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that span attributes spell as `prefix.0.key`, `prefix.1.key` and so on."""
    if isinstance(whole := attributes.get(prefix), list):
        return [flattened(each) for each in whole]
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            number, _, rest = key[len(prefix) + 1 :].partition(".")
            if number.isdecimal():
                items.setdefault(int(number), {})[rest] = value
    return [items[number] for number in sorted(items)]


def flattened(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested span attributes by their dotted names. The app's own values stay whole."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, dict) and not key.endswith(_APP_VALUES):
            flat |= flattened(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = value
    return flat


def decoded(value: Any) -> Any:
    """The value that JSON text stands for, even if it was encoded twice. Other text stays as it is."""
    while isinstance(value, str) and value[:1] in ("{", "[", '"'):
        try:
            value = orjson.loads(value)
        except orjson.JSONDecodeError:
            break
    return value


def checked_ids(found: Mapping[str, Any]) -> dict[str, Any]:
    """The user, thread, tenant and agent as text, to pass to `LoggedConversation`."""
    return {name: _id(found[name], name) for name in IDS if name in found}


def checked_reward(value: Any) -> float | None:
    if value is None:
        return None
    try:
        score = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (ValueError, TypeError, OverflowError):
        score = math.nan
    if not 0 <= score <= 1:
        raise InvalidInputError(f"The reward must be a number from 0 to 1, not {repr(value)[:60]}.")
    return score


def _id(value: Any, name: str) -> str | None:
    # A data frame with a gap in a column writes its integers as floats.
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return normal_id(int(value) if whole else value, f"The {name}")


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and math.isnan(value))
