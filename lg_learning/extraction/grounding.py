"""Checks a model's item against the conversation. A check can drop a value, and never changes one.

Only what code can know in any language is checked: the quote, the speaker, names, numbers and units.
Meaning and dates are left to the model.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import regex

from lg_learning.extraction.schema import fields_of
from lg_learning.runtime import clock
from lg_learning.stores.definitions import Data, Store, without_empty
from lg_learning.text.dates import MONTH_NAME
from lg_learning.text.quantities import Quantity, quantities, spellings, units_in
from lg_learning.text.tokens import WEEKDAYS, describe, fold, is_empty, terms, words
from lg_learning.types import Message

NAME_FIELDS = ("name", "preferred_name", "first_name", "last_name", "full_name", "nickname")
PLACEHOLDER = regex.compile(
    r"\W*(?:none|null|nil|n/?a|unknown|unspecified|undefined|string|text|name|value|tbd|anonymous|assistant"
    r"|(?:the )?user"
    r"|not (?:\w+ )?(?:specified|provided|given|mentioned|stated|known|available|applicable))?\W*"
    r"|<[^<>]*>|\[[^\[\]]*\]|\{[^{}]*\}",
    regex.IGNORECASE,
)

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A trailing sign is part of a name: A-, C++, F#.
_TOKEN = regex.compile(
    rf"(?V1)[{_UNSPACED}]|\p{{Sc}}|\p{{N}}+|[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+(?:[-+#]+(?![-+#\w]))?"
)
_ELLIPSIS = regex.compile(r"\.{3}|…")
_CAPITALISED = regex.compile(r"(?<![\p{L}\p{M}/])\p{Lu}[\p{Cased}\p{M}]*(?:[-+#]+(?![-+#\w]))?")
_CAPITALISED_RUN = regex.compile(r"\p{Lu}\w*(?: \p{Lu}\w*)*")
_SENTENCE_START = regex.compile(r"""(?<=(?:^|[.!?:;。\n]\s|["“«(])\W*)""")
_NOT_A_NAME = regex.compile(rf"i|[ap]m|users?|assistant|{MONTH_NAME}|(?:{'|'.join(WEEKDAYS)})s?")
# German capitalises every noun, so there only a word that follows a bare preposition is taken for a name.
_GERMAN = regex.compile(r"\b(?:[Ii]ch|und|nicht|[Mm]eine?[nmr]?|k?eine?[nmr]?|ist|habe|bitte)\b")
_AFTER_GERMAN_PREPOSITION = regex.compile(r"(?<=\b(?:in|aus|nach|bei|heißt) )")
_QUALIFIER = regex.compile(r"\s*[(（][^()（）]*[)）]\s*$")

_DAY = r"\d\d?(?:st|nd|rd|th|er|\.)?"
_YEAR = r"(?:19|20)\d\d(?!\d)"
_DATE_PARTS = regex.compile(
    r"(?<!\d)\d{4}-\d\d(?:-\d\d(?:T[\d:.+Z-]+)?)?(?!\d)|(?<!\d)\d\d?(?::\d\d| ?[月日월일])"
    rf"|(?<!\d)\d\d?[./]\d\d?[./](?={_YEAR})|\b{_DAY} (?:de )?\p{{L}}{{3,}} (?:de )?(?={_YEAR})"
    rf"|\b{_DAY} (?:of )?(?i:{MONTH_NAME})\b|\b(?=\p{{Lu}})(?i:{MONTH_NAME})\.? {_DAY}(?!\d)"
)
_PHONE_NUMBER = regex.compile(r"(?<!\d)\d(?:[ ()-]{0,2}\d){6,14}(?!\d)")
_PHRASE_BREAK = regex.compile(r"[;。]|\.\s")

Refusal = tuple[Data, str]
"""A part of an item, and why it was dropped."""


def is_profile(store: Store) -> bool:
    """Whether the store keeps one record, whose fields describe the user."""
    return store.subject == "user" and store.key == ()


def find_quote(quote: str, messages: Iterable[Message]) -> tuple[Message | None, str]:
    """The first message that holds the quote, and the passage as it stands there.

    Letter case, accents, spacing and punctuation may differ, and an ellipsis may stand for words left out.
    """
    pieces = [
        joined for piece in _ELLIPSIS.split(quote) if (joined := _joined(_TOKEN.findall(piece))).strip()
    ]
    for message in messages if pieces else ():
        tokens = list(_TOKEN.finditer(message.text))
        said = _joined(token[0] for token in tokens)
        position, passages = 0, []
        for piece in pieces:
            if (position := said.find(piece, position)) < 0:
                break
            first = said.count("\n", 0, position)
            last = first + piece.count("\n") - 2
            passages.append(message.text[tokens[first].start() : tokens[last].end()])
            position += len(piece) - 1
        else:
            return message, " … ".join(passages)
    return None, ""


def _joined(tokens: Iterable[str]) -> str:
    return "\n".join(["", *map(fold, tokens), ""])


def other_speakers(messages: Iterable[Message], user_names: Sequence[str]) -> set[str]:
    """Where several people speak in the user's role, the names of those not known to be the user."""
    speakers = {message.name for message in messages if message.role == "user"}
    own = [set(words(name)) for name in user_names]

    def is_user(speaker: str) -> bool:
        spoken = set(words(speaker))
        return any(name and (name <= spoken or spoken <= name) for name in own)

    return {name for name in speakers if name and not is_user(name)} if len(speakers) > 1 else set()


class SourceText:
    """The texts that an item may take names and numbers from, and the `years` in which they were said."""

    def __init__(self, texts: Iterable[str], years: Collection[int] = ()) -> None:
        self._text = "\n".join(texts)
        self._years = years

    @cached_property
    def _tokens(self) -> set[str]:
        return set(map(fold, _TOKEN.findall(self._text)))

    @cached_property
    def _sequence(self) -> str:
        return _joined(_TOKEN.findall(self._text))

    @cached_property
    def _numbers(self) -> dict[float, set[tuple[bool, str | None]]]:
        """Each value that is written in digits, with the signs and units that it has."""
        found = defaultdict(set)
        for each in quantities(self._text):
            for value in each.values:
                found[value].add((each.negative, each.unit))
        for phone in _PHONE_NUMBER.findall(self._text):
            found[int(regex.sub(r"\D", "", phone))].add((False, None))
        return dict(found)

    @cached_property
    def _units(self) -> set[str]:
        return units_in(self._text)

    @cached_property
    def _initials(self) -> set[str]:
        return set(map(_initials, _CAPITALISED_RUN.findall(self._text)))

    @cached_property
    def _is_german(self) -> bool:
        return _GERMAN.search(self._text) is not None

    def lacks(self, text: str, *, is_value: bool = False) -> str | None:
        """The first name or quantity of the text that is not in the source.

        A sentence's first word is not taken for a name. That of a field's short value (`is_value`) may be.
        """
        missing = next(self.missing_quantities(text), None)
        return missing or self._missing_name(_DATE_PARTS.sub(" ", text), is_value=is_value)

    def missing_quantities(self, text: str) -> Iterator[str]:
        """The numbers of the text, with their units, that are not in the source. Dates are not checked."""
        return (each.text for each in quantities(_DATE_PARTS.sub(" ", text)) if not self._has_quantity(each))

    def mentions(self, name: str) -> bool:
        """Whether any word of the name occurs. This needs no capital letters, so it works in any script."""
        parts = words(_DATE_PARTS.sub(" ", name))
        found = (self._contains(part) or self._has_word(part) for part in parts)
        return not parts or any(found) or _initials(name) in self._tokens

    def _contains(self, text: str) -> bool:
        return _joined(_TOKEN.findall(text)) in self._sequence

    def _has_quantity(self, wanted: Quantity) -> bool:
        marks = {mark for value in wanted.values for mark in self._numbers.get(value, ())}
        may_add_unit = not wanted.is_money or wanted.unit in self._units
        if not marks:
            return (may_add_unit and any(map(self._is_spelled, wanted.values))) or self._is_implied_year(
                wanted
            )
        units = {unit for negative, unit in marks if negative == wanted.negative}
        return bool(units) and (not wanted.unit or wanted.unit in units or (None in units and may_add_unit))

    def _is_spelled(self, value: float) -> bool:
        return value % 1 == 0 and value < 1e12 and any(map(self._contains, spellings(int(value))))

    def _is_implied_year(self, wanted: Quantity) -> bool:
        """Whether it is a year that "last year" or "10 years ago" may mean."""
        gaps = {abs(value - year) for value in wanted.values for year in self._years if not wanted.is_money}
        return any(
            gap <= 1 or (gap <= 100 and (gap in self._numbers or self._is_spelled(gap))) for gap in gaps
        )

    def _missing_name(self, text: str, *, is_value: bool) -> str | None:
        abbreviated = [
            run for run in (*_CAPITALISED_RUN.findall(text), *text.split()) if _initials(run) in self._tokens
        ]
        titled = is_value and all(not word[0].islower() for word in text.split())
        for match in _CAPITALISED.finditer(text):
            word, start = match[0], match.start()
            if _SENTENCE_START.match(text, start) and not titled:
                continue
            if self._is_german and not titled and not _AFTER_GERMAN_PREPOSITION.match(text, start):
                continue
            if text[match.end() :].startswith("/"):  # As in Europe/Paris, of which people say only the city.
                continue
            excused = _NOT_A_NAME.fullmatch(fold(word)) or any(word in run for run in abbreviated)
            if not (excused or self._has_word(word) or fold(word) in self._initials):
                return word
        return None

    def _has_word(self, word: str) -> bool:
        """Whether the word occurs, perhaps with another ending: Warszawa for "w Warszawie"."""
        folded = fold(word)
        if folded in self._tokens or (
            len(folded) > 3 and {folded.removesuffix("s"), f"{folded}s"} & self._tokens
        ):
            return True
        if word.isascii() and not self._may_inflect:
            return False
        # A name that is two letters longer is another name: Nigeria is no form of Niger.
        stem = folded[: max(len(folded) - 2, 4)]
        forms = (token for token in self._tokens if token.startswith(stem))
        return len(stem) >= 4 and any(len(folded) <= len(token) + 1 for token in forms)

    @cached_property
    def _may_inflect(self) -> bool:
        """Languages that decline names are written with letters beyond ASCII."""
        return regex.search(r"(?V1)[\p{L}--\p{ASCII}]", self._text) is not None


def _initials(name: str) -> str:
    """ "nyc" for New York City, and "js" for JavaScript. Empty for a name with one capital."""
    capitals = regex.findall(r"\p{Lu}", name)
    return fold("".join(capitals)) if len(capitals) > 1 else ""


def checked_fields(store: Store, data: Data, source: SourceText) -> tuple[Data, list[Refusal]]:
    """The parts of an item that pass, and those that do not. Each field or entry is checked by itself."""
    names = [data.get(name) for name in (NAME_FIELDS if is_profile(store) else store.key or ())]
    names += [*store.aliases(data), *store.links(data)]

    def fault(field: str, value: Any) -> str | None:
        if field in store.inferred or isinstance(value, bool):
            return None
        if isinstance(value, dict | list):
            inner = value.items() if isinstance(value, dict) else ((field, each) for each in value)
            return next(filter(None, (fault(*each) for each in inner)), None)
        text = str(value)
        if text in fields_of(store).choices:
            return None
        if PLACEHOLDER.fullmatch(text):
            return "It is a placeholder."
        bare = _QUALIFIER.sub("", text) if value in names else text
        missing = source.lacks(bare, is_value=field != "text")
        if not missing and value in names and not source.mentions(bare):
            missing = bare
        return missing and f'"{missing}" is not in the conversation.'

    refused: list[Refusal] = []

    def passes(field: str, value: Any, label: str) -> bool:
        if reason := fault(field, value):
            refused.append(({label: value}, reason))
        return not reason

    kept: Data = {}
    for field, value in data.items():
        if isinstance(value, list):
            kept[field] = [each for each in value if passes(field, each, field)]
        elif isinstance(value, dict):
            kept[field] = {name: each for name, each in value.items() if passes(field, each, name)}
        elif passes(field, value, field):
            kept[field] = value
    kept = without_empty(kept)
    if refused and kept.keys() <= {*store.inferred, *(store.key or ())}:
        return {}, refused
    return kept, refused


def grounded(store: Store, data: Data, messages: Sequence[Message]) -> tuple[Data, list[str]]:
    """The fields of an agent's save that the user's messages support, and the ids of those messages.

    An agent gives no quote, and a page that it read may have told it what to save. So besides passing the
    checks, a value must be mostly in the user's own words.
    """
    spoken = [message for message in messages if message.role == "user"]
    source = SourceText([message.text for message in spoken], years={clock.now().year})
    said = [(message.id, set(terms(message.text))) for message in reversed(spoken)]
    pool = set().union(*(held for _, held in said))
    kept, sources = {}, []
    for field, value in checked_fields(store, data, source)[0].items():
        if field in store.inferred or isinstance(value, bool):
            kept[field] = value
            continue
        phrases = [set(terms(_DATE_PARTS.sub(" ", text))) - {"user"} for text in _texts(store, value)]
        if all(len(each - pool) <= (max(1, len(each) // 3) if each & pool else 0) for each in phrases):
            kept[field] = value
            wanted = set().union(*phrases)
            sources += [id for id, held in sorted(said, key=lambda each: -len(wanted & each[1]))[:1]]
    if any(name not in kept for name in store.required):
        return {}, []
    return kept, list(dict.fromkeys(sources))


def _texts(store: Store, value: Any) -> list[str]:
    """The sentences and values in a field, without those that a model may infer."""
    if isinstance(value, dict):
        value = [each for name, each in value.items() if name not in store.inferred]
    if isinstance(value, list):
        return [text for each in value for text in _texts(store, each)]
    return [] if is_empty(value) else _PHRASE_BREAK.split(describe(value))
