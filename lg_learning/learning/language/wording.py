"""A text as the checks see it: its words, which of them carry meaning, and which are names or numbers."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from math import ceil

import regex

from lg_learning.learning.language import vocabulary
from lg_learning.learning.language.vocabulary import UNSPACED
from lg_learning.text import fold, terms

_WORD = regex.compile(
    rf"[{UNSPACED}]|\d+(?:[.,]\d+)*(?:k\b|(?:st|nd|rd|th)\b)?|[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+(?:'t\b|[+#]+)?",
    regex.V1,
)
_STARTS_SENTENCE = regex.compile(r"(?<=(?:^|[.!?:\n])\W*)")


@dataclass(frozen=True, slots=True)
class Word:
    plain: str
    """Without case or accents."""
    stem: str
    """Its stem, or its topic. Empty for a word that carries no meaning of its own."""
    start: int
    specific: bool
    """A name or a number: something that a paraphrase cannot bring in."""


def _stem(plain: str) -> str:
    return next(iter(terms(plain)), plain) if plain.isalpha() else plain


@cache
def _groups() -> dict[str, str]:
    synonyms = {_stem(group.split()[0]): group for group in vocabulary.SYNONYMS}
    groups = {**vocabulary.TOPICS, **synonyms}
    return {_stem(fold(word)): name for name, words in groups.items() for word in words.split()}


@lru_cache(maxsize=16384)
def _read(raw: str) -> tuple[str, str]:
    plain = fold(raw)
    if raw[0].isdigit():
        digits = regex.sub(r"[.,](?=\d{3}(?!\d))|[a-z]+$|(?<=\d)\.0+$", "", plain)
        if plain.endswith("k") and regex.fullmatch(r"\d{1,6}(?:\.\d+)?", digits):
            digits = str(round(float(digits) * 1000))
        return plain, digits.replace(",", ".").lstrip("0") or "0"
    if plain in vocabulary.FILLER or (plain.isascii() and vocabulary.NEGATION.fullmatch(plain)):
        return plain, ""
    stem = vocabulary.NUMBERS.get(plain) or _stem(plain)
    return plain, _groups().get(stem, stem)


def alike(one: str, other: str) -> bool:
    """Whether two stems are one word, allowing for the endings of languages that have no stemmer here."""
    if one == other:
        return True
    if one[:4] != other[:4] or not (one.isalpha() and other.isalpha()):
        return False
    shorter, longer = sorted((len(one), len(other)))
    needed = max(4, shorter - 2, ceil(0.6 * longer))
    return one[:needed] == other[:needed]


def among(stem: str, stems: frozenset[str]) -> bool:
    return stem in stems or any(alike(stem, other) for other in stems)


class Wording:
    def __init__(self, text: str) -> None:
        self.text = text.replace("’", "'")

    @cached_property
    def words(self) -> list[Word]:
        words = []
        for match in _WORD.finditer(self.text):
            raw, start = match[0], match.start()
            plain, stem = _read(raw)
            named = raw[0].isupper() and (raw[1:2].isupper() or not _STARTS_SENTENCE.match(self.text, start))
            if named and plain not in vocabulary.THE_USER:
                stem = _stem(plain)  # "Will", "US" and "vitamin D" mean something.
            words.append(Word(plain, stem, start, bool(stem) and (named or stem[0].isdigit())))
        return words

    @cached_property
    def plain(self) -> list[str]:
        return [word.plain for word in self.words]

    @cached_property
    def stems(self) -> frozenset[str]:
        return frozenset(word.stem for word in self.words if word.stem)

    @cached_property
    def content(self) -> frozenset[str]:
        """The stems that say what the text is about, without the verbs that frame it."""
        return self.stems.difference(vocabulary.TOPICS)

    @cached_property
    def topics(self) -> frozenset[str]:
        return self.stems - self.content

    @cached_property
    def specifics(self) -> frozenset[str]:
        return frozenset(word.stem for word in self.words if word.specific)

    @cached_property
    def pool(self) -> frozenset[str]:
        """All that a claim may draw on. A name is found in it whatever its letter case was."""
        return self.stems.union(map(_stem, self.plain))

    @cached_property
    def negative(self) -> bool:
        return self.has(vocabulary.NEGATION)

    @cached_property
    def english(self) -> bool:
        return not vocabulary.ENGLISH.isdisjoint(self.plain) and all(map(str.isascii, self.plain))

    @cached_property
    def relations(self) -> frozenset[str]:
        """The other people that it speaks of, such as a sister."""
        return pooled(Wording(found) for found in vocabulary.RELATION.findall(self.text.lower()))

    @property
    def small_talk(self) -> bool:
        return all(not word.stem or word.plain in vocabulary.SMALL_TALK for word in self.words)

    def has(self, pattern: regex.Pattern[str]) -> bool:
        return pattern.search(self.text) is not None

    def missing_from(self, pool: frozenset[str]) -> frozenset[str]:
        return frozenset(stem for stem in self.stems if not among(stem, pool))

    def share_in(self, pool: frozenset[str]) -> float:
        """How much of the content is in the pool."""
        return len(self.content - self.missing_from(pool)) / len(self.content) if self.content else 0.0


def label_of(field: str) -> Wording:
    """A field's name as words."""
    return Wording(field.replace("_", " "))


def pooled(wordings: Iterable[Wording]) -> frozenset[str]:
    return frozenset().union(*(wording.pool for wording in wordings))
