"""A query, taken apart once for all the scopes that it is put to."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lg_learning.recall.search import periods
from lg_learning.storage.indexing import embedded_text, term_hash
from lg_learning.stores.declaration import normal_key
from lg_learning.text import fold, terms_of, words

MAX_TERMS = 48
_END_CHARS = 1000
_CONTEXT_CHARS = 300
_CONTEXT_WEIGHT = 0.5
_LONGEST_NAME = 4

_REFERS_BACK = frozenset(
    {"it", "its", "that", "this", "these", "those", "they", "them", "their", "he", "him", "his", "she", "her"}
    | {"one", "ones", "other", "there", "same", "again", "instead", "too", "else"}
)
_CONTINUES = re.compile(r"\W*(?:and|but|also|so|then|what about|how about|why)\b")
_ASKS = {
    "when": r"when (?:did|was|is|do|does|will|am|are|were|has|have)|how long"
    r"|(?:what|which) (?:year|month|day|date)",
    "nearby": r"nearby|nearest|closest|locally|weather|commute|neighbou?rhood|where (?:do i live|am i)"
    r"|(?:near|around|close to) (?:me|here|us)|my (?:area|city|town|place)|(?:a|any|good|best) local",
    "assistant": r"you (?:\w+ )?(?:say|said|tell|told|gave|wrote|(?:suggest|recommend|mention|advis)\w*)",
    # About the past as such, so that no topic could match it.
    "past": r"(?:know|remember) about me|who am i|where were we|we left off"
    r"|(?:last|previous) (?:chat|conversation)"
    r"|what (?:did|have|were|was) (?:i|we) (?:just )?(?:say|said|tell|told|talk|discuss|ask|work)\w*",
}
_KINDS = re.compile(rf"\b(?:{'|'.join(f'(?P<{kind}>{pattern})' for kind, pattern in _ASKS.items())})\b")


def _ends(text: str, size: int) -> str:
    return text if len(text) <= 2 * size else f"{text[:size]} {text[-size:]}"


class Question:
    def __init__(self, text: str, earlier: Sequence[str] = ()) -> None:
        short = _ends(text, _END_CHARS)
        folded = fold(short)
        self.words = words(short)
        self.texts = [embedded_text(text)] if text.strip() else []
        """What to embed: the query, and if it is a follow-up, the query after what it follows."""
        own = {term: word for word in self.words for term in terms_of(word)}
        self._spellings = own
        if earlier and self.texts and self._is_follow_up(folded, len(own)):
            context = " ".join(_ends(each, _CONTEXT_CHARS // 2) for each in earlier[-2:])
            self.texts.append(embedded_text(f"{context} {text}"))
            self._spellings = {term: word for word in words(context) for term in terms_of(word)} | own
        self.terms = [*self._spellings]
        if len(self.terms) > MAX_TERMS:
            del self.terms[MAX_TERMS // 2 : -MAX_TERMS // 2]
        self.weights = [1.0 if term in own else _CONTEXT_WEIGHT for term in self.terms]
        self._words_by_bits = {0: ""}
        self.hashes = np.array([*map(term_hash, self.terms)], np.uint32)
        self.periods = periods.named_in(folded)
        self.asks = {found.lastgroup for found in _KINDS.finditer(folded)}

    def terms_in(self, bits: int) -> list[str]:
        return [term for place, term in enumerate(self.terms) if bits >> place & 1]

    def words_of(self, bits: int) -> str:
        """Those of the terms, as the query spelled them."""
        if bits not in self._words_by_bits:
            spelled = {self._spellings[term]: None for at, term in enumerate(self.terms) if bits >> at & 1}
            self._words_by_bits[bits] = ", ".join(spelled)[:_CONTEXT_CHARS]
        return self._words_by_bits[bits]

    @cached_property
    def names(self) -> set[str]:
        """Each run of words that could be a record's name, as a key."""
        keys = [normal_key(word.removesuffix("'s")) for word in self.words]
        runs = {
            "".join(keys[start : start + size])
            for start in range(len(keys))
            for size in range(2, _LONGEST_NAME + 1)
        }
        return (runs - set(keys)) | {
            key for key, word in zip(keys, self.words, strict=True) if terms_of(word)
        }

    def _is_follow_up(self, folded: str, term_count: int) -> bool:
        if term_count <= 1 or (len(self.words) <= 3 and len(folded) <= 20):
            return True
        return term_count <= 4 and bool(_CONTINUES.match(folded) or _REFERS_BACK.intersection(self.words))
