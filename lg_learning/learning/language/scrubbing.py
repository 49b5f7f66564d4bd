"""Takes what is personal out of text that other users will see: names, addresses, emails, phones and ids."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import orjson
import regex

from lg_learning.learning.language import values
from lg_learning.learning.language.names import GIVEN_NAMES, ROLE_MAILBOXES, is_ordinary
from lg_learning.text import fold
from lg_learning.trace import Trace

_CAPITAL = r"\p{Lu}(?:['’]\p{Lu})?\p{Ll}[\p{L}\p{M}]*(?:-\p{Lu}\p{Ll}+)?"
_NAME = rf"{_CAPITAL}(?: (?:(?:van|von|de[nrl]?|d[aiu]|la|le|bin|al) |\p{{Lu}}\. ){{0,2}}{_CAPITAL}){{0,3}}"
_STREET = (
    "street|st|road|rd|avenue|ave|lane|ln|row|drive|dr|boulevard|blvd|way|close|court|ct|place|pl|square|"
    "terrace|crescent|gardens|grove|hill|mews|parkway|highway|walk|alley|circle|trail|quay|wharf|park|view"
)
_POSTCODE = r"[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b|\b[A-Z]{2} \d{5}(?:-\d{4})?\b"
_PATTERNS = {
    "email": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    "phone": r"(?<![\w.+-])(?:\+\d|\(?\d{2,4}\)?[ .-](?=\(?\d{2})|0\d)[\d ().-]{4,16}\d(?![\w-])",
    "address": (
        rf"(?:\b(?i:flat|apt\.?|apartment|suite) \w+,? )?(?:\b\d{{1,5}}[A-Za-z]?,? "
        rf"(?:(?:(?:\p{{Lu}}[\p{{L}}'’.]*|\d+(?:st|nd|rd|th)) ){{1,3}}(?i:{_STREET})"
        rf"|(?:\p{{Ll}}+ ){{1,2}}(?:street|road|avenue|lane|boulevard|crescent|terrace))\b"
        rf"|(?:\b\d{{1,4}},? (?i:rue|avenue|via|calle|rua)|\b(?:Rue|Calle|Rua|Avenida|Piazza)) "
        rf"(?:\p{{Ll}}{{2,3}} ){{0,2}}{_NAME}(?:,? \d{{1,4}}\b)?"
        rf"|\b\p{{Lu}}\p{{L}}+(?:stra(?:ss|ß)e|str\.|straat|weg|gasse|gatan|vägen|laan|platz|gracht)"
        rf" \d{{1,4}}[a-z]?\b"
        rf"|\b(?i:p\.?o\.? box) \d+)"
        rf"(?:,? (?i:flat|apt\.?|apartment|suite|unit) \w+)?"
        rf"(?:, (?:\d{{4,5}} )?{_NAME})?(?:,? (?:{_POSTCODE}))?"
        rf"|\b(?:{_POSTCODE})"
    ),
    "id": r"#?[\p{Latin}\d_]+(?:[-/.][\p{Latin}\d_]+)*",
    "url": r"https?://[^\s\"'<>)]+",
    "name": rf"(?<![\w'’-]){_NAME}(?![\w@])",
    "proper": rf"(?<=[\p{{L}},] ){_CAPITAL}",
    "introduced": r"(?i:\bmy name is|\bcall me|\bname's|je m'appelle|ich hei(?:ß|ss)e|me llamo) "
    r"([\p{L}'’-]+(?: [\p{L}'’-]+)?)|(?:我叫|我的名字是)(\p{Han}{2,3})",
}
_PERSON_CUE = re.compile(r"\b(?:customer|user|client|passenger|guest|patient|named) $", re.I)
_TITLE = re.compile(r"\b(?:mrs?|ms|mx|miss|dr|prof)\.? $", re.I)
_OWNER_CUE = re.compile(
    r"\b(?:customer|user|client|account|member|patient|passport)(?: id| number)?:? $", re.I
)
_ID_CUE = re.compile(
    r"\b(?:order|ticket|invoice|booking|reservation|card|id|ref|number|ending(?: in)?):? $", re.I
)
_NO_ID = re.compile(
    r"(?:iso|rfc|utf|sha|aes|rsa|http|ieee|base|int|float|e|x|h|v)[-_.]?\d[\d.]*|[\d.-]+-?(?:[a-z]{1,3}|[a-z]+s)"
    r"|\d+(?:\.\d+)+|\d+-[a-z]+|\d{1,4}[-/]\d{1,4}|\d{1,4}([-/.])\d\d?\1\d{1,4}(?:t\d\d)?",
    re.I,
)
_BIRTH = re.compile(
    r"\b(?:born(?: on)?|birthday(?: is)?|date of birth(?: is)?|dob):? ((?:\w+[ ,./-]+){2}\d{2,4})", re.I
)
_WORD = re.compile(r"[^\W_]+")
_MAX_CONTEXT_CHARS = 20_000


@cache
def _pattern(name: str) -> "regex.Pattern[str]":
    return regex.compile(_PATTERNS[name])


@dataclass(frozen=True, slots=True)
class Span:
    start: int
    end: int
    kind: str
    sure: bool = True
    """False for what only has the look of a name or an id."""


class Scrubber:
    """Knows the people and ids of some runs, and finds others by their form."""

    def __init__(self, traces: Iterable[Trace] = (), *, profile: Any = None, public: str = "") -> None:
        """`public` is the agent's own text, such as its tools' descriptions, whose words are no names."""
        self._public = set(_WORD.findall(fold(public)))
        self._names: set[str] = set()
        self._values: set[str] = set()
        self._seen: set[str] = set()
        self._proper: set[str] = set()
        self._note_value(profile)
        for trace in traces:
            self._note_user(trace.user_id or "")
            for message in trace.messages:
                self._note_text(message.text)
                if message.role == "user":
                    self._note_name(message.name or "")
            for call in trace.tool_calls:
                self._note_value(call.input)
                self._note_value(call.output if call.error is None else None)

    def text(self, text: str, *, only_sure: bool = False) -> str:
        """The text with a label such as [name] in place of each personal detail."""
        parts, position = [], 0
        for span in sorted(self.spans(text), key=lambda each: (each.start, -each.end)):
            if span.sure or not only_sure:
                if span.start >= position:
                    parts += [text[position : span.start], f"[{span.kind}]"]
                position = max(position, span.end)
        return re.sub(r"\[name\](?: \[name\])+", "[name]", "".join([*parts, text[position:]]))

    def data(self, data: dict[str, Any], *, only_sure: bool = False) -> dict[str, Any]:
        """Scrub every field, at any depth. A name that one field gives away is taken out of them all."""
        for _, leaf in values.leaves(data):
            for span in self._named(leaf) if isinstance(leaf, str) else ():
                if span.sure or (not only_sure and " " in str(leaf)[span.start : span.end]):
                    self._note_name(str(leaf)[span.start : span.end])

        def clean(value: Any) -> Any:
            if isinstance(value, dict):
                return {clean(key): clean(part) for key, part in value.items()}
            if isinstance(value, list):
                return [clean(part) for part in value]
            return self.text(value, only_sure=only_sure) if isinstance(value, str) else value

        return {name: clean(value) for name, value in data.items()}

    def spans(self, text: str) -> Iterator[Span]:
        """Where the personal details are. Spans may overlap."""
        for match in _pattern("email").finditer(text) if "@" in text else ():
            mailbox, _, domain = match[0].casefold().partition("@")
            if not (domain.startswith(("example.", "domain.")) and mailbox in ("user", "name", "you")):
                yield Span(*match.span(), "email", mailbox not in ROLE_MAILBOXES)
        if any(map(str.isdigit, text)):
            yield from self._numbered(text)
        for match in _pattern("url").finditer(text):
            if re.search(r"[?~]|/(?:u|in|users?|profiles?|people)/", match[0]):
                yield Span(*match.span(), "link", sure=False)
        yield from self._named(text)
        yield from self._known(text)

    def _numbered(self, text: str) -> Iterator[Span]:
        for match in _pattern("phone").finditer(text):
            is_date = re.match(
                r"\d{4}-\d\d-\d\d|\d\d?[.-]\d\d?[.-]\d{4}|[\d.]+ ?- ?\d*00$|\d+\.\d+$", match[0]
            )
            if 7 <= values.count_digits(match[0]) <= 15 and not is_date and not match[0].endswith(" 000"):
                yield Span(*match.span(), "phone", not re.match(r"(?:\+?1\W*)?\(?0?8(?:00|88|77)", match[0]))
        yield from (Span(*match.span(), "address") for match in _pattern("address").finditer(text))
        yield from (Span(*match.span(1), "date") for match in _BIRTH.finditer(text))
        for match in _pattern("id").finditer(text):
            word, digits = match[0], values.count_digits(match[0])
            if not digits or _NO_ID.fullmatch(word) or fold(word) in self._public:
                continue
            before = text[max(0, match.start() - 24) : match.start()]
            known = not self._seen.isdisjoint(part for part in _WORD.findall(fold(word)) if len(part) > 3)
            if digits >= 3 and _OWNER_CUE.search(before):
                yield Span(*match.span(), "id")
            elif word.isdigit():
                if (digits >= 5 and not word.endswith("000")) or (digits >= 3 and _ID_CUE.search(before)):
                    yield Span(*match.span(), "id", known)
            elif digits >= 3 or (len(word) >= 5 and (word.isupper() or (known and word.isalnum()))):
                yield Span(*match.span(), "id", known)

    def _named(self, text: str) -> Iterator[Span]:
        words = re.findall(r"\b[^\W\d_]{4,}", text)
        is_heading = all(word[0].isupper() for word in words) and any(map(is_ordinary, words))
        for match in _pattern("name").finditer(text):
            odd = [
                word
                for word in re.finditer(r"[^ ]+", match[0])
                if word[0][0].isupper() and not is_ordinary(word[0]) and fold(word[0]) not in self._public
            ]
            if not odd:
                continue
            start, end = match.start() + odd[0].start(), match.start() + odd[-1].end()
            before, after = text[max(0, start - 16) : start], text[end : end + 60]
            opens = not before.strip() or before.rstrip()[-1] in ".!?:\n"
            given = any(fold(word[0]) in GIVEN_NAMES for word in odd)
            located = re.match(r",? (?:of|at|lives at|from) |, | \(", after)
            reachable = located and any(
                _pattern(kind).match(after, located.end()) for kind in ("address", "email", "phone")
            )
            owns = after.startswith(("'s", "’s"))
            titled = _TITLE.search(before)
            if (
                reachable
                or titled
                or (given and len(odd) > 1)
                or (not is_heading and _PERSON_CUE.search(before))
            ):
                # A surname may be an ordinary word, as in Ann Price.
                yield Span(start, match.end(), "name")
            elif given:
                yield Span(start, match.end(), "name", sure=owns)
            elif len(odd) > 1 and (owns or not is_heading):
                yield Span(start, end, "name", sure=owns)
            elif (
                owns
                or odd[0][0] in self._proper
                or (not is_heading and not opens and (not self._seen or fold(odd[0][0]) in self._seen))
            ):
                yield Span(start, end, "name", sure=False)

    def _known(self, text: str) -> Iterator[Span]:
        for match in _WORD.finditer(text) if self._names else ():
            if fold(match[0]) in self._names:
                yield Span(*match.span(), "name")
        lowered = text.lower()
        for value in self._values:
            if value in lowered:
                yield from (Span(*each.span(), "id") for each in re.finditer(values.whole(value), text, re.I))

    def _note_user(self, user_id: str) -> None:
        if len(user_id) > 2 and not is_ordinary(user_id):
            self._values.add(user_id.lower())
        self._note_name(user_id.partition("@")[0])

    def _note_name(self, name: str) -> None:
        for word in _WORD.findall(name):
            if regex.match(r"[\p{Han}\p{Hangul}\p{Katakana}]{2}", word):
                self._values.add(word)  # These scripts put no space around a name.
            elif (
                len(word) > 2 and word.isalpha() and not is_ordinary(word) and fold(word) not in self._public
            ):
                self._names.add(fold(word))

    def _note_text(self, text: str) -> None:
        text = text[:_MAX_CONTEXT_CHARS]
        self._seen.update(_WORD.findall(fold(text)))
        self._proper.update(_pattern("proper").findall(text))
        for match in _pattern("introduced").finditer(text):
            self._note_name(match[1] or match[2])
        for name in re.findall(r"\b(?:I am|I'm|I’m|[Tt]his is) ([A-Z]\w+(?: [A-Z]\w+)?)", text):
            self._note_name(name)

    def _note_value(self, value: Any) -> None:
        if isinstance(value, str) and value.startswith(("{", "[")):
            with suppress(ValueError):
                value = orjson.loads(value)
        found = [(path, str(leaf)) for path, leaf in values.leaves(value) if leaf and leaf is not True]
        self._seen.update(_WORD.findall(fold(" ".join(leaf for _, leaf in found)[:_MAX_CONTEXT_CHARS])))
        for path, leaf in found:
            if len(leaf) <= 80 and values.is_about_a_person(path):
                if values.count_digits(leaf) or "@" in leaf:
                    self._values.update([leaf.lower()] if len(leaf) > 3 else ())
                else:
                    self._note_name(leaf)
