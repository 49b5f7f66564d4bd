"""What was newly said in a chain, a graph or a task, told apart from history and from prompts."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lg_learning.runtime import clock
from lg_learning.text.values import snapshot
from lg_learning.tracing.messages import (
    ParsedMessage,
    given_id,
    messages_in,
    read_leniently,
    role_of,
    without_thinking,
)
from lg_learning.tracing.tool_calls import is_command, messages_of_update

_INPUT_KEYS = ("input", "question", "query", "message", "user_input", "user_message", "text", "prompt")
_OUTPUT_KEYS = ("output", "answer", "response", "reply", "result", "generation", "text")


class Transcript:
    """The input, states and output of one chain or graph. They are parsed only on demand, which is rare."""

    def __init__(self, input: Any = None) -> None:
        self.input = input
        self.output: Any = None
        self.prompt: Sequence[Any] = ()
        """The first request that was to get recalled text."""
        self._first_state: Sequence[Any] = ()
        self._state: Sequence[Any] = ()
        self._first_fields: Mapping[Any, Any] = {}
        self._question = ""
        self._old: dict[object, Any] = {}
        self._new: dict[object, Any] = {}
        self._began = clock.seconds()
        self._seen_at: dict[object, float] = {}

    @property
    def resumes(self) -> bool:
        """Whether the run continues from a checkpoint, with no new input."""
        return self.input is None or is_command(self.input)

    def saw_state(self, state: Any) -> None:
        """Note the state that a node was given."""
        self._first_fields = self._first_fields or _fields(state)
        if messages := messages_in(state):
            self._state = messages
            if not self._first_state:
                self._first_state = self._state = list(messages)
                for message in _last_turn(messages):
                    self._old[id(message)] = self._old[_id_of(message)] = message

    def field(self, key: str) -> Any:
        """A field of the state, as the first node got it."""
        return self._first_fields.get(key)

    def holds_any(self, message_ids: Collection[str]) -> bool:
        return any(_id_of(message) in message_ids for message in self._first_state)

    def saw_update(self, output: Any) -> list[Any]:
        """Note a node's output, and return those of its messages that are new."""
        fresh = []
        for message in _last_turn(messages_of_update(output)):
            key = id(message) if id(message) in self._new else _id_of(message)
            if key not in self._old:
                if key not in self._new:
                    fresh.append(message)
                    self._seen_at[key] = clock.seconds()
                self._new[key] = message
        return fresh

    def said(self, *, stored_ids: bool = True) -> list[ParsedMessage]:
        """The run's new messages. Without `stored_ids`, ids made up for this run are left out."""
        said = self._user_messages(stored_ids)
        for parsed in said:
            parsed.seen_at = self._began
        answered = list(_strings(snapshot(getattr(self.input, "resume", None)))) if self.resumes else []
        for key, message in list(self._new.items()):
            parsed = read_leniently(message)
            parsed.seen_at = self._seen_at[key]
            # A node may write in the user's role. Only what a person gave to resume the run is theirs.
            if parsed.role == "assistant" or (parsed.role == "user" and parsed.text in answered):
                said.append(parsed)
        if self.output is not None and not self._new:
            said += self._answer()
        return [parsed for parsed in said if parsed.text.strip() or parsed.requests]

    def messages(self) -> Sequence[Any]:
        """The conversation as the run was given it, or else its first request."""
        return self._conversation() or self.prompt

    def question(self) -> str:
        """What recall searches for: the user's last words, new or not."""
        if not self._question or self._question_may_change:
            said = self.said()
            messages = said[last_block(said)] or self.messages()
            self._question = _last_words(messages)
        return self._question

    @property
    def _question_may_change(self) -> bool:
        return self.resumes

    def _conversation(self) -> Sequence[Any]:
        return self._first_state or messages_in(self.input) or ()

    def _user_messages(self, stored_ids: bool) -> list[ParsedMessage]:
        """The messages with which the user began this run."""
        state = self._first_state
        block = last_block(state)
        if self.resumes:
            return [read_leniently(message) for message in state[block]] if block.stop == len(state) else []
        given = messages_in(self.input)
        if not given:
            return [ParsedMessage("user", self._plain_question())]
        given = given[last_block(given)]
        asked = [*map(read_leniently, given)]
        for message, parsed in zip(given, asked, strict=True):
            parsed.id = given_id(message, parsed)
        held = [read_leniently(message) for message in state[block]][-len(asked) :]
        if [parsed.text for parsed in held] != [parsed.text for parsed in asked]:
            return asked
        # A node may have redacted a message since. Its newest text is the one to keep.
        latest = {_id_of(each): each for each in _last_turn(self._state) if id(each) not in self._old}
        newest = [read_leniently(latest[kept.id]) if kept.id in latest else kept for kept in held]
        for parsed, named in zip(newest, held if stored_ids else asked, strict=True):
            parsed.id = named.id
        return newest

    def _plain_question(self) -> str:
        """The user's words in an input that holds no messages."""
        if text := _text_in(self.input, _INPUT_KEYS):
            return text
        # A template adds documents and instructions, so only the input's own words count.
        prompt = _last_words(self.prompt)
        values = [value for value in _fields(self.input).values() if isinstance(value, str) and value]
        if values and len(values) == 1 == len(_fields(self.input)):
            return values[0]
        used = [value for value in values if value in prompt]
        if len(used) == 1:
            return used[0]
        return prompt if self.input == {"input": ""} else ""  # What a streamed chain reports until it ends.

    def _answer(self) -> list[ParsedMessage]:
        if messages := messages_in(self.output):
            last = read_leniently(messages[-1])
            if last.role == "assistant" and _id_of(messages[-1]) not in self._old:
                return [last]
        return [ParsedMessage("assistant", without_thinking(_text_in(self.output, _OUTPUT_KEYS)))]


class TaskTranscript(Transcript):
    """What the app gave to `task.input` and `task.output`, or else what was said inside the task."""

    def __init__(self) -> None:
        super().__init__()
        self._given: list[ParsedMessage] = []
        self.inner: list[Transcript] = []

    @property
    def resumes(self) -> bool:
        return False

    @property
    def _question_may_change(self) -> bool:
        return True

    def state(self, role: str, value: Any) -> None:
        """Add the words of the user or the assistant."""
        given = Transcript(value) if role == "user" else Transcript({})
        if role == "user":
            self.input = value if self.input is None else self.input
        else:
            self.output = given.output = value
        self._given += [replace(each, seen_at=given._began) for each in given.said() if each.role == role]

    def said(self, *, stored_ids: bool = True) -> list[ParsedMessage]:
        said = list(self._given)
        if self.input is None and self.inner:
            # An agent's own loop repeats one question. A second graph run is another turn.
            turns = [each for each in self.inner if each._first_state] or self.inner[:1]
            inner_messages = [parsed for each in turns for parsed in each.said()]
            if self.output is None and self.inner[-1] is turns[-1]:
                return inner_messages
            said = [parsed for parsed in inner_messages if parsed.role == "user"] + said
        if self.output is None and self.inner:
            said += [parsed for parsed in self.inner[-1].said() if parsed.role == "assistant"]
        return said

    def _conversation(self) -> Sequence[Any]:
        return messages_in(self.input) or (self.inner[-1]._conversation() if self.inner else ())


def last_block(messages: Sequence[Any]) -> slice:
    """Where the user's last messages in a row are."""
    start, stop = len(messages), 0
    for message in reversed(messages):
        if (message.role if type(message) is ParsedMessage else role_of(message)) == "user":
            stop = stop or start
        elif stop:
            break
        start -= 1
    return slice(start, stop)


def _last_words(messages: Sequence[Any]) -> str:
    block = messages[last_block(messages)]
    return "\n".join(
        (each if isinstance(each, ParsedMessage) else read_leniently(each)).text for each in block
    )


def _last_turn(messages: Sequence[Any]) -> Sequence[Any]:
    return messages[last_block(messages).start :] if len(messages) > 1 else messages


def _id_of(message: Any) -> object:
    given = message.get("id") if isinstance(message, dict) else getattr(message, "id", None)
    return given if isinstance(given, str) else id(message)


def _fields(value: Any) -> Mapping[Any, Any]:
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


def _text_in(value: Any, keys: Sequence[str]) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    fields = _fields(value)
    return next((str.__str__(text) for key in keys if isinstance(text := fields.get(key), str) and text), "")


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
