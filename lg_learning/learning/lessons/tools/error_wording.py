"""Tells a tool's fixed wording from the parts of an error that belong to one call."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from lg_learning.learning.language import values
from lg_learning.learning.language.names import is_ordinary
from lg_learning.learning.language.scrubbing import Scrubber
from lg_learning.learning.lessons import failures
from lg_learning.learning.lessons.tools import people
from lg_learning.stores.declaration import Data
from lg_learning.trace import ToolCall, Trace


class Role(StrEnum):
    WORD = "w"
    HEARD = "h"
    """A word of a phrase that the user or a page said first. It is never passed on."""
    RULE = "r"
    """A limit, a format or an allowed value. It stays unless another failure contradicts it."""
    VALUE = "v"
    """Any other number or word. It stays only if two owners met the same."""
    HIDDEN = "x"
    """An echo or a personal detail. Its text is not kept."""


class Token(NamedTuple):
    text: str
    role: str
    space: str


_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_LETTERS = rf"[^\W{_UNSPACED}]+"
_TOKEN = re.compile(
    rf"( ?)(https?://[^\s\"'<>)]+|{_LETTERS}(?:(?:[-./:@+'’]|(?<=\d),(?=\d{{3}})){_LETTERS})*|\S)"
)
_QUOTED = re.compile(r"(?<!\w)(['\"`‘“])[^'\"`’”]{1,80}['\"`’”](?!\w)")
_ITEM = r"['\"`]?[\w./+-]+(?: [A-Z]\w+)?['\"`]?(?: \((?!got|not)\w+(?: \w+)?\)| ?= ?\w+| for \w+)?"
_CHOICES = re.compile(
    r"(?:one of|allowed|\bvalid|\bsupported|accepted|expected|options|choose|must be|should be|\buse|either)"
    rf"[^.;,]{{0,24}}?[ \[({{]({_ITEM}(?:(?:, or |, ?| ?\| ?| or )(?!(?:got|not|but|received)\b){_ITEM})+)",
    re.I,
)
_EXAMPLE = r"e\.g\.|\blike\b|example|such as|format|pattern|\bform\b"
_RULE = re.compile(
    rf"(?:{_EXAMPLE}|\b(?:must|should|expect|require|one of|allowed|valid\b|supported|accept"
    r"|at (?:most|least)|max|min"
    r"|limit|between|range|exceed|than\b|up to|only|use\b|within|multiple of|start|prefix|needs?\b)|[<>≤≥])"
    r"(?:(?!\b(?:got|received|but|given|was|found|not|your?|balance|price|total|for)\b|(?<!e\.g)[.;!?] ).)*"
    r"|\d+[ -](?:char|digit|letter|decimal)",
    re.I,
)
_CODE = re.compile(
    r"(?:\A|\b(?:code|error|status|http)\W{1,4})([a-z]{0,5}[-_]?\d{1,3}|e(?:rr)?[-_]?\d{4})\b(?![-./:]\d)",
    re.I,
)
_NOUN = re.compile(r"\b(?:d(?:er|ie|as|e[mns])|k?ein\w*|\w+(?:ig|lich|isch)e[mnrs]?) $", re.I)
"""What comes before a German noun, which has a capital and is no name."""
_PHRASE_WORDS = 4


@dataclass(frozen=True)
class ErrorWording:
    tokens: Sequence[Token]
    paths: Sequence[str]
    """The paths of the call's arguments."""

    @cached_property
    def words(self) -> list[Token]:
        return [token for token in self.tokens if token.role == Role.HIDDEN or token.text[0].isalnum()]

    @cached_property
    def shape(self) -> str:
        """The same for two errors that differ only in their values."""
        return " ".join(
            token.text.casefold()
            for token in self.words
            if token.role in (Role.WORD, Role.HEARD) or (token.role == Role.RULE and token.text.islower())
        )


class Surroundings:
    """What was said in a thread, which an error may repeat."""

    def __init__(self, thread: Sequence[Trace], profile: Sequence[Data] = ()) -> None:
        self._thread = thread
        self._profile = list(profile)

    @cached_property
    def scrubber(self) -> Scrubber:
        tools = {
            call.name
            for each in self._thread
            for call in each.tool_calls
            if not failures.is_unknown_tool(call)
        }
        return Scrubber(self._thread, profile=self._profile, public=" ".join(tools))

    def is_personal(self, name: str) -> bool:
        return self.scrubber.text(name) != name

    def read(self, trace: Trace, call: ToolCall) -> ErrorWording:
        """Give each token of the call's error its role."""
        return _read(call, self.scrubber, self._said_before(trace, call))

    def _said_before(self, trace: Trace, call: ToolCall) -> str:
        """The user's words and the tools' results before the error, which anyone may quote afterwards."""
        texts: list[str] = []
        for each in self._thread:
            texts += (message.text for message in each.messages if message.role == "user")
            for earlier in each.tool_calls:
                if earlier is call or (earlier.name, earlier.error) == (call.name, call.error):
                    return _flat(" ".join(texts))
                if earlier.error is None:
                    texts.append(str(earlier.output))
            if each is trace:
                break
        return _flat(" ".join(texts))


def _flat(text: str) -> str:
    return " ".join(["", *re.findall(r"[^\W_]+", text.casefold()), ""])


def _read(call: ToolCall, scrubber: Scrubber, said: str) -> ErrorWording:
    text = failures.message(call)
    arguments = list(values.leaves(call.input))
    keys = {key for path, _ in arguments for key in re.split(r"[.\[\]]+", path)} | {call.name}
    choices = _covered(match.span(1) for match in _CHOICES.finditer(text))
    ruled = choices | _covered(match.span() for match in _RULE.finditer(text))
    quoted = _covered(match.span() for match in _QUOTED.finditer(text))
    codes = _covered(match.span(1) for match in _CODE.finditer(text))
    hidden = _covered(_echoes(text, arguments, choices, keys)) | _covered(
        people.named(text, arguments, choices)
    )
    for span in scrubber.spans(text):
        example = re.search(rf"(?:{_EXAMPLE})[^;]{{0,16}}$", text[: span.start], re.I)
        long_id = span.kind == "id" and values.count_digits(text[span.start : span.end]) > 3
        if span.sure or not (example or (span.start in ruled and not long_id) or (span.start in codes)):
            hidden.update(range(span.start, span.end))
    passed = _flat(" ".join(str(value) for _, value in arguments))

    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        space, word, start = match[1], match[2], match.start(2)
        opens = not tokens or tokens[-1].text in tuple(".:!?")
        varies = start in choices or _varies(word, opens=opens, quoted=start in quoted)
        is_fixed = not (word[0].isalnum() and varies) or word in keys or start in codes
        # As in "no such table: x", where x is a word of a longer argument.
        cited = text[:start].endswith(": ") and match.end() >= len(text) - 1 and _flat(word) in passed
        if not hidden.isdisjoint(range(start, match.end())) or (cited and start not in ruled):
            role = Role.HIDDEN
        elif is_fixed:
            role = Role.WORD
        elif start in ruled:
            role = Role.RULE
        elif _flat(word) in passed or (_flat(word) in said and not word.islower()):
            role = Role.HIDDEN
        elif word.istitle() and word.isalpha() and not is_ordinary(word) and not _NOUN.search(text, 0, start):
            role = Role.HIDDEN  # It may be a person, of whom two users can both be told.
        else:
            role = Role.RULE if word.isalpha() and not word.istitle() else Role.VALUE
        if role != Role.HIDDEN:
            tokens.append(Token(word, role, space))
        elif not tokens or tokens[-1].role != Role.HIDDEN:
            tokens.append(Token("", role, space))
    return ErrorWording(_mark_heard(tokens, said + passed), sorted({path for path, _ in arguments})[:60])


def _covered(spans: Iterator[tuple[int, int]]) -> set[int]:
    return {position for start, end in spans for position in range(start, end)}


def _varies(word: str, *, opens: bool, quoted: bool) -> bool:
    """Whether the word has the look of a value."""
    if values.count_digits(word) or word.startswith("http"):
        return True
    if word.isupper():
        return "_" not in word and len(word) > 1 and not is_ordinary(word)
    return quoted or (word.istitle() and not opens and not is_ordinary(word))


def _echoes(
    text: str, arguments: Sequence[tuple[str, values.Leaf]], choices: set[int], keys: set[str]
) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    for value in {value for _, value in arguments if not isinstance(value, bool | None)}:
        spellings = {" ".join(str(value).split())}
        if not isinstance(value, str):
            spellings |= {f"{value:.2f}", f"{value:.1f}", f"{value:,}", f"{value:,.2f}", f"{value:g}"}
        for spelling in spellings - keys - {""}:
            if spelling.lower() not in lowered:
                if len(spelling) > 40 and (start := text.find(spelling[:40])) >= 0:
                    yield start, len(text)  # A long echo that was cut.
                continue
            is_word = spelling.isalpha()
            inside_words = not is_word and len(spelling) > 3 and not spelling.isdigit()
            pattern = re.escape(spelling) if inside_words else values.whole(spelling)
            for match in re.finditer(pattern, text, 0 if is_word else re.I):
                listed = match.start() in choices and re.fullmatch(r"[\w./+-]{1,16}", spelling)
                if not listed or values.count_digits(spelling) > 2:
                    yield match.span()


def _mark_heard(tokens: list[Token], said: str) -> list[Token]:
    spoken = [index for index, token in enumerate(tokens) if token.text[:1].isalnum()]
    for first in range(len(spoken) - _PHRASE_WORDS + 1):
        phrase = spoken[first : first + _PHRASE_WORDS]
        stated = any(tokens[index].role == Role.RULE for index in phrase)
        if not stated and _flat(" ".join(tokens[index].text for index in phrase)) in said:
            for index in phrase:
                tokens[index] = tokens[index]._replace(role=Role.HEARD)
    return tokens
