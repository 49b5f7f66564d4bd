"""Whether two lessons say the same thing."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import TYPE_CHECKING

from lg_learning.learning.language.scrubbing import Scrubber
from lg_learning.text import terms

if TYPE_CHECKING:
    from lg_learning.recall.recaller import Recaller

SAME = 0.75
REWORDED = 0.7
"""Enough to keep out a lesson that is like a rejected one."""
DOUBTFUL = 0.6
"""From here up to `REWORDED`, paraphrases and lessons on a nearby subject cannot be told apart."""
_SWAP_PENALTY = 0.18
_SYNONYMS = (
    "check verify confirm validate ensure",
    "ask request",
    "id number reference",
    "customer user client",
    "reservation booking",
    "reply answer response respond",
    "get fetch retrieve obtain",
    "give offer provide issue",
    "tell inform notify",
    "begin start",
    "remove delete",
    "change modify update",
)
_NEGATION = re.compile(r"\b(?:not|never|no|avoid|stop|skip|cannot)\b|n['’]t\b", re.I)
_CONDITION = re.compile(r"\b(?:without|until|unless)\b", re.I)
_SPECIFIC = re.compile(r"\d+(?:[.,]\d+)*|\b\w+_\w+\b|\b[A-Z]{3,}\b")
_OPPOSITES = (
    ("before", "after"),
    ("upper", "lower"),
    ("above", "below"),
    ("ascending", "descending"),
    ("include", "exclude"),
    ("enable", "disable"),
)


def gist(text: str) -> str:
    """The text without its people and ids, which differ between users who were taught the same."""
    return (
        re.sub(r" ?\[(?:name|address|email|phone|id|link|date)\]", "", Scrubber().text(text, only_sure=True))
        or text
    )


def conflict(one: str, other: str) -> bool:
    """Embeddings barely tell "always" from "never", or 30 days from 60."""
    # "Never refund without checking" is the same as "always check".
    forbids = [
        bool(_NEGATION.search(_main_clause(text))) and not _CONDITION.search(text) for text in (one, other)
    ]
    ours, theirs = ({each.casefold() for each in _SPECIFIC.findall(text)} for text in (one, other))
    one, other = one.casefold(), other.casefold()
    return (
        forbids[0] != forbids[1]
        or (any(each not in other for each in ours) and any(each not in one for each in theirs))
        or any(
            first in one and second not in one and second in other and first not in other
            for pair in _OPPOSITES
            for first, second in (pair, pair[::-1])
        )
    )


def _main_clause(text: str) -> str:
    return re.split(r", not\b|\b(?:so|because|since|otherwise|to avoid)\b|[.;] ", text)[0]


def similarities(text: str, others: Sequence[str], recaller: "Recaller | None") -> list[float]:
    """How like each of the others the text is, from 0 to 1. With no recaller, only words are compared."""
    ours, theirs = gist(text), [gist(other) for other in others]
    dense = (recaller.similarity(ours, theirs) if recaller and theirs else None) or [0.0] * len(theirs)
    return [_similarity(ours, other, meaning) for other, meaning in zip(theirs, dense, strict=True)]


def _similarity(one: str, other: str, meaning: float) -> float:
    if one == other or conflict(one, other):
        return float(one == other)
    ours, theirs = _terms(one), _terms(other)
    score = max(meaning, len({*ours} & {*theirs}) / (len({*ours, *theirs}) or 1))
    if score >= DOUBTFUL and _swaps_a_word(ours, theirs):
        return score - _SWAP_PENALTY if score - _SWAP_PENALTY >= REWORDED else 0.0
    return score


def _terms(text: str) -> list[str]:
    synonyms = _synonyms()
    return [synonyms.get(term, term) for term in terms(text)]


@cache
def _synonyms() -> dict[str, str]:
    return {term: group for group in _SYNONYMS for term in terms(group)}


def _swaps_a_word(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether the texts are one sentence about two things. A rewording changes the sentence too."""
    if len(one) == len(other) and sum(map(str.__ne__, one, other)) == 1:
        return True
    edits = [edit for edit in SequenceMatcher(None, one, other).get_opcodes() if edit[0] != "equal"]
    if len(edits) != 1 or edits[0][0] != "replace":
        return False
    _, start, end, other_start, other_end = edits[0]
    return min(end - start, other_end - other_start) <= 2
