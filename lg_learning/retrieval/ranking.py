"""Parses a query, and scores every row of a partition for it.

A row's score combines its vector score, its keyword score and, for a turn, those of the turns around it.
"""

import re
from collections.abc import Collection, Sequence
from functools import cache, cached_property, partial
from itertools import compress
from math import inf, log, sqrt
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lg_learning.retrieval.index import Arrays, Columns, Indices, Numbers, PartitionIndex, speaker_of
from lg_learning.retrieval.vectors import Floats, normalised
from lg_learning.storage.partitions import IndexEntry
from lg_learning.storage.records import embedded_text
from lg_learning.stores.definitions import normal_key
from lg_learning.text import dates, flags
from lg_learning.text.tokens import fold, term_hash, terms_of, words
from lg_learning.text.truncation import truncate_middle

Scores = NDArray[np.float64]
Mask = NDArray[np.bool_]


class Weights(NamedTuple):
    """What each signal adds to the score of a turn, which reads as the log-odds that it is relevant.

    The values are those that benchmarks/recall/fit.py prints. It also tests each signal on held-out data.
    """

    own_match: float = 3.9
    best_match: float = 1.6
    """The better of a turn's match and its facts'."""
    question_before: float = 2.4
    """The match of the previous turn, if that asks a question."""
    best_nearby: float = 9.8
    """The best match within four turns, since a topic is often named only once."""
    terms_nearby: float = 2.2
    """The query's terms that a turn and its neighbours hold between them."""
    speaker_named: float = 2.3
    in_period: float = 3.8
    answers_when: float = 1.6
    opens_conversation: float = 0.7
    asks: float = -0.4
    tells_time: float = 0.4
    first_person: float = 0.5


WEIGHTS = Weights()

# These are set by hand, since the benchmark's conversations do not exercise them.
_SPEAKER_IMPLIED = 0.6
_BOOST = 3.0
SECOND_FACT = -4.0  # For a fact whose turn is a candidate too.
_STATEMENT = 1.2  # The prior of a row that is not a turn.
_MATCH_ALONE = 9.7  # In a partition with no turns.
_TERMS_ALONE = 2.3

# A row's match is its vector score plus a share of its keyword score.
_KEYWORD_SHARE = 0.45
_KEYWORD_SHARE_AMONG_TURNS = 0.3
_ASSUMED_COSINE = 0.7  # For a row that has all the query's terms and no vector yet.

# A term is common if this share of the rows hold it, and enough of them to tell its direction.
_COMMON_SHARE = 0.1
_FEWEST_COMMON_ROWS = 24
COMMON_TERM_DISCOUNT = 0.7

# The vector scores from which a row is relevant with no term in common, and what terms add to them.
SEARCH_FLOOR = 0.2
RECALL_FLOOR = 0.28
_ANY_KEYWORD = 0.1
_ALL_KEYWORDS = 0.4

_SMOOTHING_ROWS = 20  # Added to the row count, so that a term is still rare in a partition of three rows.
_NAME_WEIGHT = 0.1  # A speaker's name narrows down whose turn to find, but hardly which one.
_TERM_BITS = 2.0 ** np.arange(64)
_RECENT_ROWS = 8
_CONVERSATION_GAP_SECONDS = 6 * 3600  # A longer silence starts another conversation, even in one thread.

MAX_TERMS = 48
_MAX_QUERY_CHARS = 2000
_CONTEXT_CHARS = 300
_CONTEXT_WEIGHT = 0.5
_MAX_NAME_WORDS = 4
_REFERS_BACK = frozenset(
    {"it", "its", "that", "this", "these", "those", "they", "them", "their", "he", "him", "his", "she", "her"}
    | {"one", "ones", "other", "there", "same", "again", "instead", "too", "else"}
)
_CONTINUES = re.compile(r"\W*(?:and|but|also|so|then|what about|how about|why)\b")
_INTENTS = {
    "when": r"when (?:did|was|is|do|does|will|am|are|were|has|have)|how long"
    r"|(?:what|which) (?:year|month|day|date)",
    "nearby": r"nearby|nearest|closest|locally|weather|commute|neighbou?rhood|where (?:do i live|am i)"
    r"|(?:near|around|close to) (?:me|here|us)|my (?:area|city|town|place)|(?:a|any|good|best) local",
    "assistant": r"you (?:\w+ )?(?:say|said|tell|told|gave|wrote|(?:suggest|recommend|mention|advis)\w*)",
    # Queries about the past in general, which have no topic to match.
    "past": r"(?:know|remember) about me|who am i|where were we|we left off"
    r"|(?:last|previous) (?:chat|conversation)"
    r"|what (?:did|have|were|was) (?:i|we) (?:just )?(?:say|said|tell|told|talk|discuss|ask|work)\w*",
}
_INTENT = re.compile(rf"\b(?:{'|'.join(f'(?P<{kind}>{pattern})' for kind, pattern in _INTENTS.items())})\b")


class ParsedQuery:
    """A query's terms, texts to embed, periods and intents. A follow-up also uses earlier messages."""

    def __init__(self, text: str, earlier: Sequence[str] = ()) -> None:
        short = truncate_middle(text, _MAX_QUERY_CHARS, " ")
        folded = fold(short)
        self.words = words(short)
        self.texts = [embedded_text(text)] if text.strip() else []
        """What to embed: the query and, for a follow-up, the query preceded by the earlier messages."""
        own = {term: word for word in self.words for term in terms_of(word)}
        self._spellings = own
        if earlier and self.texts and self._is_follow_up(folded, len(own)):
            context = " ".join(truncate_middle(each, _CONTEXT_CHARS, " ") for each in earlier[-2:])
            self.texts.append(embedded_text(f"{context} {text}"))
            self._spellings = {term: word for word in words(context) for term in terms_of(word)} | own
        self.terms = [*self._spellings]
        if len(self.terms) > MAX_TERMS:
            del self.terms[MAX_TERMS // 2 : -MAX_TERMS // 2]
        self.weights = [1.0 if term in own else _CONTEXT_WEIGHT for term in self.terms]
        self._words_by_bits: dict[int, str] = {}
        self.hashes = np.array([*map(term_hash, self.terms)], np.uint32)
        self.periods = dates.periods_in(folded)
        self.intents = {found.lastgroup for found in _INTENT.finditer(folded)}

    def terms_in(self, bits: int) -> list[str]:
        """The terms whose positions are set in `bits`."""
        return [term for position, term in enumerate(self.terms) if bits >> position & 1]

    def words_of(self, bits: int) -> str:
        """The terms whose positions are set in `bits`, as the query spelled them."""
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
            for size in range(2, _MAX_NAME_WORDS + 1)
        }
        return (runs - set(keys)) | {
            key for key, word in zip(keys, self.words, strict=True) if terms_of(word)
        }

    def _is_follow_up(self, folded: str, term_count: int) -> bool:
        if term_count <= 1 or (len(self.words) <= 3 and len(folded) <= 20):
            return True
        return term_count <= 4 and bool(_CONTINUES.match(folded) or _REFERS_BACK.intersection(self.words))


class PartitionView:
    """What ranking needs that does not depend on the query: live rows, neighbours and priors.

    It is valid until the partition changes or one of its records expires. A change to what it holds needs a
    new `snapshots.LAYOUT`.
    """

    def __init__(self, index: PartitionIndex, served: Collection[str], now: float) -> None:
        self.index = index
        self.columns = columns = index.columns
        self._masks: dict[frozenset[str], Mask] = {}
        self.live = self._among(columns.active == 1, served)
        self.is_turn = columns.store == 0
        self.expires = min(index.expiries.values(), default=inf)
        self._arrange_turns()
        if self.expires <= now:
            self._expire(now)
        self.count = int(np.count_nonzero(self.live))
        self.source_turn = np.arange(index.size)
        """The turn that each fact came from. Any other row is its own source."""
        self.facts: Indices = (self.live[columns.source_turn] & self.live).nonzero()[0]
        self.fact_turns = self.source_turn[self.facts] = columns.source_turn[self.facts]
        lengths = columns.length
        self.length_factor = _length_factor(lengths, int(lengths.dot(self.live)) / (self.count or 1))
        self.after_question = (columns.text_flags & flags.ASKS > 0)[self.before] & self.is_turn
        self.question_weight = np.where(self.after_question, WEIGHTS.question_before, 0.0)
        """The weight that each row gives to the previous turn's match."""
        self.prior = _prior(columns, self.is_turn, self.before)

    def dump(self) -> Arrays:
        """The arrays that every search needs."""
        _ = self.far_neighbours, self.user_prior
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @classmethod
    def restored(cls, index: PartitionIndex, arrays: Arrays) -> Self:
        """The view that `dump` was called on. That of an index with expiries would be out of date."""
        view = cls.__new__(cls)
        vars(view).update(arrays)
        view.index, view.columns, view._masks, view.expires = index, index.columns, {}, inf
        view.count = int(np.count_nonzero(view.live))
        view.has_turns = bool(np.count_nonzero(view.live & view.is_turn))
        return view

    def of_stores(self, names: frozenset[str]) -> Mask:
        """The live rows of these stores."""
        if names not in self._masks:
            self._masks[names] = self._among(self.live, names)
        return self._masks[names]

    def in_thread(self, names: frozenset[str], thread_id: str | None) -> list[int]:
        rows = self.index.of_thread.get(thread_id, ())
        return [row for row in rows if self.live[row] and self.index.entry(row).store in names]

    @cached_property
    def far_neighbours(self) -> Indices:
        """The turns three before and three after each row, or else the ends of its conversation."""
        own = np.arange(self.index.size)
        back, on = np.where(self.before, self.before, own), np.where(self.after, self.after, own)
        return np.array([back[back[back]], on[on[on]]])

    @cached_property
    def text_hashes(self) -> Numbers:
        return self.index.text_hashes()

    @cached_property
    def from_user(self) -> Mask:
        """Every row except the assistant's turns."""
        speakers = [not data or speaker_of(data).is_user for data in self.index.speaker_codes]
        return np.array(speakers)[self.columns.speaker]

    @cached_property
    def user_prior(self) -> NDArray[np.float64]:
        return np.where(self.from_user, _SPEAKER_IMPLIED, 0.0)

    @cached_property
    def pinned(self) -> dict[int, IndexEntry]:
        return {row: self.index.entry(row) for row in self.index.pinned if self.live[row]}

    @cached_property
    def experience(self) -> dict[str, Mask]:
        """The live rows of names, examples and workflows, for each of those that the partition has."""
        rows = np.arange(self.index.size)
        return {
            origin: np.isin(rows, its) & self.live for origin, its in self.index.experience.items() if its
        }

    def _among(self, rows: Mask, stores: Collection[str]) -> Mask:
        included = [name in stores for name in self.index.store_codes]
        return rows if all(included) else rows & np.array(included)[self.columns.store]

    def _arrange_turns(self) -> None:
        """Set `before` and `after`. They are 0 at a conversation's ends, and a non-turn's own row."""
        columns = self.columns
        self.before, self.after = np.arange(self.index.size), np.arange(self.index.size)
        turns = (self.live & self.is_turn).nonzero()[0]
        self.has_turns = bool(len(turns))
        if not self.has_turns:
            return
        turns = turns[(columns.thread << 44 | columns.id)[turns].argsort(kind="stable")]
        threads, times = columns.thread[turns], columns.at[turns]
        follows = (threads[1:] == threads[:-1]) & (np.abs(times[1:] - times[:-1]) < _CONVERSATION_GAP_SECONDS)
        self.before[turns[0]] = self.after[turns[-1]] = 0
        self.before[turns[1:]] = turns[:-1] * follows
        self.after[turns[:-1]] = turns[1:] * follows

    def _expire(self, now: float) -> None:
        """Hide the expired facts, and the exchanges that they came from."""
        expiries = {row: until for row, until in self.index.expiries.items() if self.live[row]}
        expired = {row for row, until in expiries.items() if until <= now}
        self.live[[*expired]] = False
        self.expires = min((until for until in expiries.values() if until > now), default=inf)
        for turn, facts in self.index.facts_of.items():
            if not expired.isdisjoint(facts):
                self.live[turn] = False
                while self.is_turn[turn] and (turn := int(self.after[turn])) and not self.from_user[turn]:
                    if not self.live[turn]:
                        break
                    self.live[turn] = False
        self._arrange_turns()


class KeywordScores:
    """BM25 with the statistics of one partition, so that no user's rows affect another's ranking."""

    def __init__(self, view: PartitionView, query: ParsedQuery) -> None:
        index = view.index
        names = index.speaker_names.intersection(query.terms)
        self.name_bits = sum(1 << query.terms.index(name) for name in names) if names else 0
        positions, rows = index.postings.match(query.hashes, view.columns.length)
        if view.count < index.size - 1:
            live = view.live[rows]
            positions, rows = positions[live], rows[live]
        self._terms, self._positions, self._rows = query.terms, positions, rows
        row_counts = np.bincount(positions, minlength=len(query.terms)).tolist()
        fewest = max(view.count * _COMMON_SHARE, _FEWEST_COMMON_ROWS) if view.has_turns else inf
        self._common = [position for position, count in enumerate(row_counts) if count >= fewest]
        self.discounts: dict[int, float] = {}
        """By the position of each common term, about how much its rows' vector scores were lowered."""
        idf = [
            log((view.count + _SMOOTHING_ROWS) / (count + 0.5)) * (_NAME_WEIGHT if term in names else weight)
            for term, weight, count in zip(query.terms, query.weights, row_counts, strict=True)
        ]
        scale = 1 / (3 * sqrt(sum(compress(idf, row_counts)) or 1))
        self._idf = np.array([each * scale for each in idf], np.float32)
        self.matched_idf = np.bincount(rows, self._idf[positions], index.size)
        """For each row, the summed IDF of the query's terms that it holds."""
        self.total_idf = sum(idf) * scale or 1.0
        self.score = self.matched_idf * view.length_factor
        self.bits = np.bincount(rows, _TERM_BITS[positions], index.size).astype(np.int64)
        """For each row, a bit for each of the query's terms that it holds."""

    def discount_common_terms(self, view: PartitionView, query_vector: Floats) -> Floats:
        """The query's vector with less of the terms that many rows hold: for vectors, what IDF is for terms.

        An embedder gives much weight to a name or a topic, even in a history where it tells few rows apart.
        """
        if not (self._common and view.index.vectors.nbytes):
            return query_vector
        for position in self._common:
            direction = view.index.direction_of(self._terms[position], partial(self.rows_with, position))
            excess = float(query_vector.dot(direction.unit)) - direction.of_all_rows
            discount = excess * COMMON_TERM_DISCOUNT
            query_vector = query_vector - direction.unit * discount
            self.discounts[position] = max(discount * direction.of_its_rows, 0)
        return normalised(query_vector)

    def rows_with(self, position: int) -> Indices:
        """The live rows that hold the query's term at this position."""
        rows: Indices = self._rows[self._positions == position]
        return rows

    def nearby(self, view: PartitionView) -> Scores:
        """For each row, the summed IDF of the query's terms in it and in the turns around it."""
        present = np.zeros((len(self._idf), view.index.size), np.float32)
        source_turn = view.source_turn[self._rows]
        after = view.after[source_turn]
        around = np.array([source_turn, after, view.after[after], view.before[source_turn]])
        present.put(around + self._positions * view.index.size, self._idf[self._positions])
        return np.add.reduce(present)  # type: ignore[no-any-return]


class Ranking:
    """The score of every row of a partition for one query."""

    def __init__(
        self, view: PartitionView, query: ParsedQuery, keywords: KeywordScores, vector_scores: Scores | None
    ) -> None:
        """`vector_scores` are the rows' cosines above the model's baseline, or `None` with no embedder."""
        self.view = view
        self.query = query
        self.keywords = keywords
        self.vector_scores = np.zeros(view.index.size) if vector_scores is None else vector_scores
        self._unembedded = unembedded = [*view.index.unembedded]
        all_live = view.count == view.index.size - 1
        similarity = self.vector_scores if all_live and not unembedded else self.vector_scores * view.live
        if unembedded and vector_scores is not None:
            similarity[unembedded] += keywords.matched_idf[unembedded] * (
                _ASSUMED_COSINE / keywords.total_idf
            )
        self.match = similarity + keywords.score * _KEYWORD_SHARE
        self.boosted: dict[int, str] = {}
        """Rows that are relevant for a reason other than their terms or vector, with that reason."""
        self.in_period: Mask | None = None
        self.by_named_speaker: Mask | bool = False
        self.scores = self._scores_in_context(similarity) if view.has_turns else self._scores_alone()
        self._boost()

    def relevant(self, floor: float, *, any_keyword: bool) -> Mask:
        """The rows that match by themselves. Unless `any_keyword`, one common word is not enough."""
        matched_idf = self.keywords.matched_idf
        if any_keyword:
            found = (self.vector_scores >= floor) | (matched_idf > 0)
        else:
            scores = (
                self.vector_scores
                + (matched_idf > 0) * _ANY_KEYWORD
                + matched_idf * (_ALL_KEYWORDS / self.keywords.total_idf)
            )
            # The discount of common terms is there to order rows, not to drop them.
            for position, discount in self.keywords.discounts.items():
                scores[self.keywords.rows_with(position)] += discount
            found = scores >= floor
            if unembedded := self._unembedded:
                found[unembedded] |= matched_idf[unembedded] > 0
        if self.boosted:
            found[[*self.boosted]] = True
        return found & self.view.live

    def _scores_alone(self) -> Scores:
        return self.match * _MATCH_ALONE + self.keywords.matched_idf * _TERMS_ALONE + self._prior_scores()

    def _scores_in_context(self, similarity: Scores) -> Scores:
        view, match = self.view, saturated(similarity + self.keywords.score * _KEYWORD_SHARE_AMONG_TURNS)
        facts, fact_turns, best = view.facts, view.fact_turns, match
        if len(facts):
            best = match.copy()
            np.maximum.at(best, fact_turns, match[facts])
        peaks = np.maximum(np.maximum(best[view.before], best[view.after]), best)
        far = peaks[view.far_neighbours]
        context: Scores = np.maximum(np.maximum(far[0], far[1]), peaks) * WEIGHTS.best_nearby
        context += match[view.before] * view.question_weight
        context += self.keywords.nearby(view) * WEIGHTS.terms_nearby
        context += self._prior_scores()
        context += self._speaker_scores()
        return context[view.source_turn] + match * WEIGHTS.own_match + best * WEIGHTS.best_match

    def _prior_scores(self) -> Scores:
        view, query = self.view, self.query
        scores = view.prior
        if "when" in query.intents:
            scores = scores + (view.columns.text_flags & flags.TELLS_TIME > 0) * WEIGHTS.answers_when
        for periods in query.periods:
            bounds = np.array([[each.timestamp() for each in period] for period in periods])
            at = view.columns.at
            self.in_period = within = np.logical_or.reduce((at >= bounds[:, :1]) & (at < bounds[:, 1:]))
            scores = scores + within * WEIGHTS.in_period
        return scores

    def _speaker_scores(self) -> Scores:
        view, keywords = self.view, self.keywords
        if not keywords.name_bits:
            return (
                _SPEAKER_IMPLIED - view.user_prior if "assistant" in self.query.intents else view.user_prior
            )
        terms = self.query.terms
        speakers = [not speaker_of(data).names.isdisjoint(terms) for data in view.index.speaker_codes]
        self.by_named_speaker = spoke = np.array(speakers).take(view.columns.speaker)
        named = keywords.bits & keywords.name_bits > 0
        return np.where(spoke | (named & ~view.is_turn), WEIGHTS.speaker_named, 0.0)

    def _boost(self) -> None:
        """Raise the rows that the query asks for by intent or by name."""
        view, query, index = self.view, self.query, self.view.index
        if "past" in query.intents:
            from_user = view.from_user
            self._boost_newest(from_user if self.in_period is None else from_user & self.in_period, "recent")
        if "nearby" in query.intents:
            tells_home = view.columns.text_flags & flags.TELLS_HOME > 0
            self._boost_newest(tells_home & view.from_user, "says where the user is")
        if index.named:
            self.boosted |= {
                row: "named in the query" for name in query.names for row in index.named.get(name, ())
            }
        if self.boosted:
            self.scores[[*self.boosted]] += _BOOST

    def _boost_newest(self, among: Mask, reason: str) -> None:
        view = self.view
        personal = [name for name, store in view.index.stores.items() if store.quotes_user]
        rows = (among & (view.of_stores(frozenset(personal)) | (view.is_turn & view.live))).nonzero()[0]
        newest = rows[np.lexsort((view.columns.id[rows], view.columns.at[rows]))[-_RECENT_ROWS:]]
        self.boosted |= dict.fromkeys(newest.tolist(), reason)


def _prior(columns: Columns, is_turn: NDArray[np.bool_], before: Indices) -> Scores:
    """How likely each row is to be relevant to any query. Ties go to the newest."""
    of_turns = (
        _prior_by_flags(WEIGHTS)[columns.text_flags] + (before[before] == 0) * WEIGHTS.opens_conversation
    )
    scores: Scores = np.where(is_turn, of_turns, _STATEMENT)
    scores += columns.id * 1e-13
    return scores


@cache
def _prior_by_flags(weights: Weights) -> Scores:
    by_flag = {
        flags.ASKS: weights.asks,
        flags.TELLS_TIME: weights.tells_time,
        flags.FIRST_PERSON: weights.first_person,
    }
    return np.array([sum(weight for flag, weight in by_flag.items() if bits & flag) for bits in range(256)])


def saturated(match: Scores) -> Scores:
    """The match with diminishing returns, so that the neighbours of one strong match do not fill the list."""
    return 2.0 - 4.0 / (np.maximum(match, 0.0) + 2.0)  # Near log(1 + match), and quicker.


def _length_factor(lengths: Numbers, mean: float) -> Scores:
    """BM25's length factor (k1 = 1.2, b = 0.4) for a term that is counted once."""
    return 2.2 / (lengths * (0.48 / (mean or 1)) + 1.72)
