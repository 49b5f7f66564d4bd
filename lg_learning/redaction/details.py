"""Finds what may be a personal detail or a link in a lesson, by its shape and by where it came from.

Nothing is replaced. A find keeps a learner's lesson from being shared, and is pointed out to a reviewer.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import orjson
import regex

from lg_learning.runtime.concurrency import give_way
from lg_learning.text import values
from lg_learning.text.tokens import describe, fold
from lg_learning.types import Trace

_CAPITALISED = r"\p{Lu}\p{Ll}[\p{L}\p{M}]*"
_IN_A_SENTENCE = r"(?<=[\p{L}\d,] )"
_PATTERNS = {
    # A link, an email address, a phone or account number, a street address, or a name of several words.
    "always": (
        r"\b\w+://\S*[\w/]|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
        r"|(?<![\w.-])(?:www\.[\w./-]*\w|[\w-]+(?:\.[\w-]+)*\.(?:(?:com|org|net|io)\b|[a-z]{2,}(?=/))(?:/\S*[\w/])?)"
        r"|(?<![\w.-])(?!\d{4}-\d\d-\d\d\b)\+?\(?\d(?:[ ().-]{0,2}\d){6,}(?<!000)\b"
        rf"|{_IN_A_SENTENCE}(?:\d+\p{{L}}? )?{_CAPITALISED}(?: {_CAPITALISED})+"
    ),
    # These count only if a user or a tool's result said them: an id, or a name of one word.
    "if said": (
        r"(?<![\w-])(?=[\w-]*?\d)\w[\w-]{3,}(?<!00)\b"
        rf"|{_IN_A_SENTENCE}{_CAPITALISED}|\b{_CAPITALISED}(?=['’]s\b)"
    ),
    "word": r"[^\W_]+",
    "unspaced": r"[\p{Han}\p{Hangul}\p{Katakana}\p{Thai}]{2}",
}
_MAX_CHARS = 20_000
_MAX_NAME_CHARS = 80


@cache
def _pattern(name: str) -> "regex.Pattern[str]":
    return regex.compile(_PATTERNS[name])


def _words(text: str) -> set[str]:
    return set(_pattern("word").findall(fold(text[:_MAX_CHARS])))


class DetailFinder:
    """Knows what was said in some runs, and who their people are."""

    def __init__(self, traces: Iterable[Trace] = (), *, profile: Any = None, public: str = "") -> None:
        """`public` is the app's own text, such as its tools' descriptions, which holds no user's details."""
        self._public = set(_pattern("word").findall(fold(public)))
        self._said: set[str] = set()
        self._names: set[str] = set()
        self._note(profile)
        for trace in traces:
            for message in (each for each in trace.messages if each.role == "user"):
                self._said |= _words(message.text)
                self._names |= _words(message.name or "")
            for call in trace.tool_calls:
                for value in (call.input, call.output, call.error):
                    self._note(value)
                give_way()
        self._names = {name for name in self._names - self._public if len(name) > 2 or not name.isascii()}

    def find(self, value: Any) -> list[str]:
        """The suspected details in a text, or in every text of a dict or list, each once."""
        found: list[str] = []
        for text in (leaf for _, leaf in values.leaves(value) if isinstance(leaf, str)):
            found += _pattern("always").findall(text)
            found += (each for each in _pattern("if said").findall(text) if _words(each) <= self._said)
            found += (word for word in _pattern("word").findall(text) if fold(word) in self._names)
            found += (
                name for name in sorted(self._names) if _pattern("unspaced").match(name) and name in text
            )
        details = [each for each in dict.fromkeys(found) if not _words(each) <= self._public]
        return [each for each in details if not any(each != other and each in other for other in details)]

    def _note(self, value: Any) -> None:
        if isinstance(value, str) and value.startswith(("{", "[")):
            with suppress(ValueError):
                value = orjson.loads(value)
        self._said |= _words(describe(value))
        for path, leaf in values.leaves(value):
            if isinstance(leaf, str) and len(leaf) <= _MAX_NAME_CHARS and values.is_about_a_person(path):
                self._names |= _words(leaf.partition("@")[0]) if "_" not in leaf else set()
