"""How a new fact stands to a known one. It goes by words: embeddings put "cats" next to "dogs"."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import regex

from lg_learning.learning.language import dates
from lg_learning.learning.language import vocabulary as words
from lg_learning.learning.language.wording import Wording, among, label_of

Similarity = Callable[[str, str], float | None]
_ROLE = regex.compile(r"(?i)\b(?:is|am|'m|work\w* as|became|now) (?:now )?an? ")
_RELATED, _CLOSE = 0.25, 0.6


@dataclass(frozen=True)
class _Gist:
    wording: Wording
    sequence: tuple[str, ...]
    """The content words in order, without the user's own name."""
    topics: frozenset[str]
    tense: str

    @property
    def frame(self) -> tuple[object, ...]:
        return self.topics, self.tense, self.wording.negative


@lru_cache(maxsize=4096)
def _gist(text: str, names: frozenset[str]) -> _Gist:
    wording = Wording(regex.sub(r"(?i)\b(?:work(?:s|ing)? as|no longer|any ?more)\b", _neutral, text))
    content = wording.content - names or wording.content
    sequence = tuple(dict.fromkeys(word.stem for word in wording.words if word.stem in content))
    topics = (wording.topics | ({words.LIKING} if wording.has(words.WISH) else set())) - {words.NAMING}
    tense = "past" if wording.has(words.PAST) else "future" if wording.has(words.FUTURE) else ""
    return _Gist(wording, sequence, topics, tense)


def _neutral(match: regex.Match[str]) -> str:
    return "is" if match[0].lower().startswith("work") else "not"


def same(one: str, other: str, names: frozenset[str] = frozenset()) -> bool:
    """Whether two texts differ only in wording. `names` are what the user is called."""
    first, second = _gist(one, names), _gist(other, names)
    if first.frame != second.frame or not first.sequence or set(first.sequence) != set(second.sequence):
        return one == other
    directions = [words.ORDERING.findall(text.lower()) for text in (one, other)]
    if all(directions) and directions[0] != directions[1]:
        return False
    parties = len(first.wording.specifics - names) + len(first.wording.relations)
    ordered = all(directions) or (parties > 0 and len(first.sequence) > 2) or not one.isascii()
    return first.sequence == second.sequence or not ordered


def extends(longer: str, shorter: str, names: frozenset[str] = frozenset()) -> bool:
    """Whether one text is the other and then a detail: "Prefers an aisle seat on long flights"."""
    if words.NEGATION.search(longer):
        return False  # "No meat on Fridays" does not say "no meat".
    return any(
        word.plain in words.PREPOSITIONS and same(longer[: word.start], shorter, names)
        for word in _gist(longer, names).wording.words
        if word.start <= len(shorter) + 40
    )


def overrules(new: str, old: str, said: str, names: frozenset[str] = frozenset()) -> bool:
    """Whether the user's words leave no doubt that the old fact is over, whatever the model saw."""
    fresh, stale, spoken = _gist(new, names), _gist(old, names), Wording(said)
    if fresh.wording.relations != stale.wording.relations or stale.tense or spoken.has(words.ADDITION):
        return False
    if fresh.wording.negative != stale.wording.negative:
        alike = set(fresh.sequence) == set(stale.sequence) and fresh.topics == stale.topics
        return alike and bool(stale.sequence) and not fresh.tense
    homes = [_home(gist) for gist in (fresh, stale)]
    return (
        all(homes) and homes[0].isdisjoint(homes[1]) and spoken.has(words.MOVED) and fresh.tense != "future"
    )


def _home(gist: _Gist) -> frozenset[str]:
    """The place in a text that says where the user lives, and names no one else."""
    text = gist.wording.text
    place = regex.search(r"(?i:\b(?:lives?|living|based|moved|relocated) (?:in|to)) \p{Lu}", text)
    if (
        place is None
        or gist.wording.negative
        or set(gist.sequence) & Wording(text[: place.start()]).specifics
    ):
        return frozenset()
    before = Wording(regex.sub(r"(?i)\b(?:recently|last \w+)\b", "", text[: place.start()])).content
    return frozenset() if before.intersection(gist.sequence) else gist.wording.specifics


def rescheduled(one: str, other: str, names: frozenset[str] = frozenset()) -> bool:
    """Whether two texts give different dates for what is otherwise the same."""
    bare = [words.CHANGE.sub(" ", dates.undated(text)) for text in (one, other)]
    dated = all(dates.undated(text) != text for text in (one, other))
    return dated and set(_gist(bare[0], names).sequence) == set(_gist(bare[1], names).sequence)


def may_replace(new: str, old: str, said: str, similarity: Similarity, names: frozenset[str]) -> bool:
    """Whether a model can be believed that the new fact contradicts the old: they must be about one thing."""
    fresh, stale, spoken = _gist(new, names), _gist(old, names), Wording(said)
    changed = spoken.has(words.CHANGE) or spoken.negative
    shared = {stem for stem in stale.sequence if among(stem, fresh.wording.pool | spoken.pool)}
    shared -= stale.wording.relations
    if shared and spoken.negative:
        return True
    if fresh.wording.relations != stale.wording.relations or spoken.has(words.ADDITION):
        return False
    if not changed and stale.wording.has(words.ACCUMULATES) and not _counts(fresh, stale):
        return False  # A second allergy is no correction of the first.
    topics = (stale.topics - {words.LIKING}) & (fresh.topics | spoken.topics)
    if shared or topics or _counts(fresh, stale):
        return True
    roles = [
        bool(_ROLE.search(text)) or words.WORK in Wording(text).topics for text in (f"{new} {said}", old)
    ]
    if changed and (all(roles) or words.LIKING in stale.topics & fresh.topics):
        return True
    score = similarity(new, old)
    return changed if score is None else score >= (_RELATED if changed else _CLOSE)


def _counts(fresh: _Gist, stale: _Gist) -> bool:
    """Whether the two differ only in a number."""
    return {stem for stem in fresh.sequence if not stem[0].isdigit()} == {
        stem for stem in stale.sequence if not stem[0].isdigit()
    }


def states_only(text: str, field: str, value: str, names: frozenset[str]) -> bool:
    """Whether a fact says just what a profile's field does: "Lives in Ghent", but not "Likes Ghent"."""
    gist, wanted, label = _gist(text, names), Wording(f"the {value}").content, label_of(field)
    topics = {topic for topic, fields in words.FIELD_TOPICS.items() if label.has(fields)} or {words.LIKING}
    plain = not gist.wording.negative and not gist.tense and gist.topics <= topics
    return plain and bool(wanted) and set(gist.sequence) - label.content - words.SETTING_VERBS == wanted
