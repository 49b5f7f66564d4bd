"""Searches several partitions: embeds the query, ranks each partition, and merges the hits."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import reduce
from heapq import nlargest
from math import exp
from operator import attrgetter
from time import monotonic
from typing import NamedTuple

import numpy as np
import orjson

from lg_learning.errors import EmbeddingError
from lg_learning.retrieval.cache import CachedPartition, PartitionCache, PartitionPlan
from lg_learning.retrieval.chroma import ChromaIndex
from lg_learning.retrieval.corrections import corrections_of
from lg_learning.retrieval.embeddings import BATCH, Embedder
from lg_learning.retrieval.index import Indices, speaker_of
from lg_learning.retrieval.ranking import (
    RECALL_FLOOR,
    SEARCH_FLOOR,
    SECOND_FACT,
    KeywordScores,
    Mask,
    ParsedQuery,
    PartitionView,
    Ranking,
    Scores,
)
from lg_learning.retrieval.vectors import Floats
from lg_learning.runtime import clock
from lg_learning.storage.partitions import IndexEntry
from lg_learning.storage.records import embedded_text
from lg_learning.text.excerpts import excerpt
from lg_learning.types import EXAMPLES, LESSONS, NAMES, TURNS, WORKFLOWS, Hit

_SPARE_CANDIDATES = 32
_MOST_BY_KEYWORD = 1000
_LESSONS = frozenset([LESSONS])
TURN_CHARS = 500
_RECORD_CHARS = 2000
_QUOTE_CHARS = 120
_QUESTION_CHARS = 160
_MOST_RELATIONS = 8
# By how much a turn has to beat its fact to be quoted beside it.
_VECTOR_MARGIN = 0.2
_MATCH_MARGIN = 0.1
_FAINT_MATCH = 0.1
_EXPERIENCE = {NAMES: (40, SEARCH_FLOOR), EXAMPLES: (8, RECALL_FLOOR), WORKFLOWS: (4, RECALL_FLOOR)}
"""The limit and the floor of a run's search among each kind of lesson from calls that worked."""


@dataclass(frozen=True, slots=True)
class EmbeddingLimits:
    """How long a search may wait for the embedder, and how much it may embed."""

    seconds: float
    most_rows: int
    """How many rows that have no vector yet a search may embed itself."""
    row_seconds: float
    """How long it may spend on those rows."""
    wait_for_model: bool
    enforce_timeout: bool = True
    """Whether the time limit is enforced even on an embedder that has never been slow."""


class SearchOptions(NamedTuple):
    """How many hits to return, and which to leave out."""

    limit: int
    for_run: bool = False
    """Whether the hits go into a run's context, which has a higher bar than a direct search."""
    seen_texts: Set[str] = frozenset()
    """Texts that the run's request already holds."""
    shown: Set[int] = frozenset()
    repeatable: Sequence[int] = ()
    """Ids from `shown`, of which the best match is returned again as a reminder."""
    thread_id: str | None = None
    explained: bool = True
    spare: int = 0
    """If above 0, a reranker's candidates are found too: this many more than the limit."""


class Candidate(NamedTuple):
    """A hit as it is offered to a reranker."""

    hit: Hit
    passage: str
    """Its text, after the turn that it came from and the question which that turn answers."""
    turn_id: int
    """The id of that turn, or else its own."""
    corrections: list[int]
    """The ids of the turns that a run must be told with it."""


def search_partitions(
    query: ParsedQuery,
    plans: Mapping[str, PartitionPlan],
    partitions: Sequence[CachedPartition],
    options: SearchOptions,
    scorer: "VectorScorer",
    limits: EmbeddingLimits,
) -> tuple[list[Hit], list[Candidate]]:
    """Hits and candidates, best first. Each partition gives hits up to the limit, plus related records."""
    searched = [partition for partition in partitions if _has_more(partition, options)]
    if not (searched and query.texts and options.limit):
        return [], []
    deadline = monotonic() + limits.seconds
    query_vectors = scorer.embed(query.texts, searched, limits)
    any_keyword = not (options.for_run and query_vectors and scorer.is_semantic)
    hits: list[Hit] = []
    candidates: list[Candidate] = []
    for partition in searched:
        plan, nearest = plans[partition.name], None
        if (
            plan.shares_lessons
            and not plan.of_tenant
            and (not options.for_run or partition.index.needs_chroma)
        ):
            nearest = scorer.nearest_lessons(
                partition, query_vectors, options.limit, max((deadline - monotonic()) / 2, 0.1)
            )
        with partition.lock:
            view = partition.view
            eligible = _eligible_rows(view, plan, options)
            keywords = KeywordScores(view, query)
            focused = [keywords.discount_common_terms(view, each) for each in query_vectors]
            ranking = Ranking(
                view, query, keywords, scorer.score_rows(partition, focused, nearest, keywords.score)
            )
            # Lessons get the lower floor: a missed lesson costs more than an irrelevant one.
            strict = options.for_run and LESSONS not in plan.stores
            relevant = ranking.relevant(RECALL_FLOOR if strict else SEARCH_FLOOR, any_keyword=any_keyword)
            found = []
            # There can be hundreds of these, which must not take the places of other lessons.
            for origin, rows in view.experience.items() if options.for_run else ():
                limit, floor = _EXPERIENCE[origin]
                matching = ranking.relevant(floor, any_keyword=any_keyword) & rows
                own = options._replace(limit=limit, repeatable=())
                found += HitSelector(ranking, eligible & rows, matching, own).select()
                eligible = eligible & ~rows
            found += HitSelector(ranking, eligible, relevant, options).select()
            offered = []
            if options.spare:
                wider = options._replace(limit=options.limit + options.spare, repeatable=())
                offered = HitSelector(ranking, eligible, relevant, wider).candidates()
            keys = {}
            if plan.visibility == "owner":
                index, owned = partition.index, [*found, *(each.hit for each in offered)]
                keys = {hit.id: index.entry(index.row_of[hit.id]).key for hit in owned}
        if keys:
            shared = {id for id, key in keys.items() if is_shared(key, partition, partitions)}
            found = [hit for hit in found if hit.id not in shared]
            offered = [each for each in offered if each.hit.id not in shared]
        hits += found
        candidates += offered
    hits.sort(key=attrgetter("score"), reverse=True)
    candidates.sort(key=attrgetter("hit.score"), reverse=True)
    return hits, candidates


def _has_more(partition: CachedPartition, options: SearchOptions) -> bool:
    """Whether a search could add anything. A few lessons are all shown without one."""
    with partition.lock:
        ids = partition.index.row_of.keys()
        return not ids <= options.shown or not ids.isdisjoint(options.repeatable)


def is_shared(key: str, own: CachedPartition, partitions: Sequence[CachedPartition]) -> bool:
    """Whether an owner's lesson also exists as a shared one, which is then served instead."""
    if ":" in key:  # A source's lesson, which holds only what the shared one lacks.
        return False
    return any(partition.has_lesson(key) for partition in partitions if partition is not own)


class VectorScorer:
    """Embeds queries, and scores rows by their vectors."""

    def __init__(
        self, cache: PartitionCache, embedder: Embedder, chroma: ChromaIndex | None, *, strict: bool
    ) -> None:
        self._cache = cache
        self._embedder = embedder
        self._chroma = chroma
        self._strict = strict

    @property
    def is_semantic(self) -> bool:
        return self._embedder.space is not None and self._embedder.space.semantic

    def embed(
        self, texts: Sequence[str], partitions: Sequence[CachedPartition], limits: EmbeddingLimits
    ) -> list[Floats]:
        """The vectors of a query's texts, or none on a timeout. Also embeds rows that lack a vector."""
        embedder, started = self._embedder, monotonic()
        unembedded = {
            partition: _texts_to_embed(partition, limits.most_rows)
            for partition in partitions
            if partition.index.unembedded
        }
        if any(len(each) >= BATCH for each in unembedded.values()):
            embedder.check()  # Another process may have made the vectors again, under another space id.
        try:
            if limits.wait_for_model and not embedder.mismatched:
                embedder.load()
            if not embedder.mismatched and embedder.loads_in(limits.seconds):
                spent = 0 if limits.wait_for_model else min(monotonic() - started, limits.seconds * 0.75)
                documents = [text for each in unembedded.values() for text in each.values()]
                embedder.embed(
                    texts,
                    documents,
                    limits.seconds - spent,
                    document_seconds=limits.row_seconds,
                    enforce_timeout=limits.enforce_timeout,
                )
        except EmbeddingError:
            if self._strict:
                raise
        query_vectors = [
            vector for text in texts if (vector := embedder.cached(text, query=True)) is not None
        ]
        space_id = embedder.space_id()
        if embedder.mismatched or not query_vectors:
            return []
        if partitions[0].space_id != space_id:
            # The embedder's first answer has shown that the cached vectors are another model's.
            self._cache.current([partition.name for partition in partitions], space_id)
            return (
                self.embed(texts, partitions, limits)
                if all(each.space_id == space_id for each in partitions)
                else []
            )
        for partition, texts_by_id in unembedded.items():
            self._put_vectors(partition, texts_by_id)
        return query_vectors

    def nearest_lessons(
        self, partition: CachedPartition, query_vectors: Sequence[Floats], limit: int, seconds: float
    ) -> list[int] | None:
        """The ids of Chroma's candidates, or `None` if the partition has to be searched exactly."""
        if not (self._chroma and query_vectors and self._embedder.current and partition.index.lesson_by_key):
            return None
        count = min(limit, partition.index.size) + _SPARE_CANDIDATES
        return self._chroma.nearest(
            partition.name, partition.space_id, np.array(query_vectors), count, seconds
        )

    def score_rows(
        self,
        partition: CachedPartition,
        query_vectors: Sequence[Floats],
        nearest: list[int] | None,
        keywords: Scores,
    ) -> Scores | None:
        """Each row's best cosine, less the model's baseline. Given `nearest`, only candidates have one."""
        space = self._embedder.space
        if not (query_vectors and space):
            return None
        index, among = partition.index, None if nearest is None else _candidates(partition, nearest, keywords)
        cosines = reduce(
            np.maximum, [index.vectors.cosines(query, index.size, among) for query in query_vectors]
        )
        return np.maximum(space.above_baseline(cosines), 0) if space.baseline else cosines

    def _put_vectors(self, partition: CachedPartition, texts_by_id: Mapping[int, str]) -> None:
        with partition.lock:
            index, packed = partition.index, {}
            for id, text in texts_by_id.items():
                row, vector = index.row_of.get(id, 0), self._embedder.packed(text)
                if vector is not None and row in index.unembedded:
                    packed[row] = vector
            index.unstored.update(packed)
            index.put_vectors([*packed], [*packed.values()])


class HitSelector:
    """Turns a partition's ranking into hits, merging each fact with the turn that it came from."""

    def __init__(self, ranking: Ranking, eligible: Mask, relevant: Mask, options: SearchOptions) -> None:
        self._ranking = ranking
        self._index = ranking.view.index
        self._eligible = eligible
        self._relevant = relevant
        self._options = options
        only_lessons = len(self._index.lesson_by_key) >= len(self._index.row_of)
        self._limit = options.limit // 2 if options.for_run and only_lessons else options.limit
        self._seen_texts = set(options.seen_texts)
        self._taken = {self._index.row_of.get(each, 0) for each in options.shown}
        self._hits: list[Hit] = []
        self._related: list[Hit] = []

    def select(self) -> list[Hit]:
        """Up to `limit` hits, and after them the records that those are related to."""
        return (self._best() + self._related if np.count_nonzero(self._relevant) else []) + self._reminder()

    def candidates(self) -> list[Candidate]:
        """As `select`, with what a reranker needs to judge each hit."""
        return [self._candidate(hit) for hit in self.select()]

    def _candidate(self, hit: Hit) -> Candidate:
        view, entry_of, row = self._ranking.view, self._index.entry, self._index.row_of[hit.id]
        turn = view.source_turn.item(row)
        lines = []
        if view.after_question[turn]:
            question = entry_of(view.before.item(turn))
            lines.append(f"{speaker_of(question.data).label}: {question.text[-_QUESTION_CHARS:]}")
        if turn == row:
            lines.append(hit.text)
        else:
            source = entry_of(turn)
            lines += [
                f"{speaker_of(source.data).label}: {self._shortened(source)}",
                self._shortened(entry_of(row)),
            ]
        corrections = corrections_of(view, turn) if self._options.for_run else ()
        ids = [
            entry_of(each).id
            for correction in corrections
            for each in (correction.message, correction.answer)
        ]
        return Candidate(hit, "\n".join(lines), entry_of(turn).id, ids)

    def _reminder(self) -> list[Hit]:
        ranking, row_of = self._ranking, self._index.row_of
        rows = [row_of[each] for each in self._options.repeatable if each in row_of]
        if rows and ranking.match[best := max(rows, key=ranking.match.item)] >= _FAINT_MATCH:
            return [hit_of(self._index.entry(best), "", _probability(ranking.scores.item(best)), "")]
        return []

    def _best(self) -> list[Hit]:
        ranking, limit = self._ranking, self._limit
        view, scores = ranking.view, ranking.scores
        rows = (self._with_neighbours() & self._eligible).nonzero()[0]
        if len(view.facts):
            scores = scores.copy()
            scores[view.facts] += self._eligible[view.fact_turns] * SECOND_FACT
        while len(rows):
            # Few rows are needed, so only the next batch is sorted.
            best, batch = rows, 2 * limit + 8
            if len(rows) > 8 * batch:
                rows = rows[scores[rows].argpartition(-batch)]
                best = np.sort(rows[-batch:])
            rows = rows[: len(rows) - len(best)]
            for row in reversed(best[scores[best].argsort(kind="stable")].tolist()):
                if row not in self._taken:
                    self._take(row, _probability(scores.item(row)))
                if len(self._hits) >= limit:
                    return self._hits
            if self._seen_texts and len(rows):
                rows = rows[~np.isin(view.text_hashes[rows], [*map(hash, self._seen_texts)])]
        return self._hits

    def _with_neighbours(self) -> Mask:
        """The relevant rows, plus the answers to relevant questions and each one's fact or turn."""
        view, found = self._ranking.view, self._relevant.copy()
        if view.has_turns:
            fact_turns = view.fact_turns
            found[fact_turns[found[view.facts]]] = True
            if self._options.for_run:
                found |= found[view.before] & view.after_question
            else:
                found |= found[view.before] | found[view.after] | self._ranking.by_named_speaker
            found[view.facts] |= self._relevant[fact_turns] & ~self._eligible[fact_turns]
        return found

    def _take(self, row: int, score: float) -> None:
        """Add the row as a hit. A turn is replaced by its best fact, with a quote if the turn adds to it."""
        source_turn = self._ranking.view.source_turn.item(row)
        if source_turn != row and source_turn not in self._taken and self._eligible[source_turn]:
            self._take(source_turn, score)  # Or else the turn could be returned later, apart from its fact.
            if row in self._taken or len(self._hits) >= self._limit:
                return
        self._taken.add(row)
        if self._options.for_run and (self._take_corrections(row, score) or self._is_repeat(row)):
            return
        citing = self._index.facts_of.get(row)
        facts = citing and [*filter(self._eligible.item, citing)]
        if not facts:
            self._add(row, score, self._reason(row))
            return
        fact = facts[0] if len(facts) == 1 else max(facts, key=self._ranking.match.__getitem__)
        extra = self._extra_terms(row, fact)
        if extra is None:
            if fact not in self._taken:
                self._add(fact, score, self._reason(fact, row))
        elif fact in self._taken:
            self._add(row, score, self._reason(row))
        else:
            entry = self._index.entry(row)
            quote, query = entry.text, self._ranking.query
            if len(quote) > _QUOTE_CHARS:
                quote = excerpt(quote, query.terms_in(extra) or query.terms, _QUOTE_CHARS)
            label = speaker_of(entry.data).label
            self._add(fact, score, self._reason(row), f" ({label}: {quote})", entry.id)

    def _is_repeat(self, row: int) -> bool:
        """Whether a run has the row's text already. From now on it counts as having it."""
        entry = self._index.entry(row)
        seen = entry.text in self._seen_texts
        self._seen_texts.add(entry.text)
        return seen and (entry.store == TURNS or entry.text not in self._options.seen_texts)

    def _take_corrections(self, row: int, score: float) -> bool:
        """Add the user's corrections that go with an answer. Returns whether one replaces it."""
        is_replaced = False
        for correction in corrections_of(self._ranking.view, row):
            self._taken.update(correction.replaced)
            is_replaced |= row in correction.replaced
            for each in (correction.message, correction.answer):
                if each not in self._taken and self._eligible[each]:
                    self._take(each, score)
        return is_replaced

    def _extra_terms(self, turn: int, fact: int) -> int | None:
        """The bits of the terms that only the turn matches, or `None` if it adds nothing to its fact."""
        ranking = self._ranking
        keywords = ranking.keywords
        extra = keywords.bits.item(turn) & ~keywords.bits.item(fact) & ~keywords.name_bits
        fuller = extra and (
            ranking.match.item(turn) - ranking.match.item(fact) > _MATCH_MARGIN or not self._relevant[fact]
        )
        closer = ranking.vector_scores.item(turn) - ranking.vector_scores.item(fact) > _VECTOR_MARGIN
        if fuller or closer or (turn in ranking.boosted and fact not in ranking.boosted):
            return extra
        return None

    def _add(
        self, row: int, score: float, reason: str, quote: str = "", quoted_id: int | None = None
    ) -> None:
        self._taken.add(row)
        entry = self._index.entry(row)
        hit = hit_of(entry, self._shortened(entry) + quote, score, reason)
        hit.quoted_id = quoted_id
        self._hits.append(hit)
        if self._index.named and entry.store != TURNS and self._relevant[row]:
            self._add_relations(row, entry, score)

    def _add_relations(self, row: int, entry: IndexEntry, score: float) -> None:
        index = self._index
        names, links = index.names_and_links(row)
        related = [each for name in links for each in index.named.get(name, ())]
        related += [each for name in names for each in index.linked_from.get(name, ())]
        fresh = {each for each in related if self._eligible[each] and not self._relevant[each]} - self._taken
        for each in sorted(fresh, key=lambda each: -self._ranking.scores[each])[:_MOST_RELATIONS]:
            self._taken.add(each)
            other = index.entry(each)
            self._related.append(
                hit_of(other, self._shortened(other), score * 0.7, f"related to record {entry.id}")
            )

    def _shortened(self, entry: IndexEntry) -> str:
        if len(entry.text) <= TURN_CHARS:
            return entry.text
        is_turn = entry.store == TURNS
        size = TURN_CHARS if is_turn else _RECORD_CHARS
        return excerpt(entry.text, self._ranking.query.terms, size, opening=not is_turn)

    def _reason(self, row: int, turn: int = 0) -> str:
        ranking = self._ranking
        if not self._options.explained:
            return ""
        if not self._relevant.item(row):
            return (
                f"its turn: {self._reason(turn)}"
                if turn
                else "goes with a turn, a fact or a speaker that matches"
            )
        reasons = [ranking.boosted[row]] if row in ranking.boosted else []
        if bits := ranking.keywords.bits.item(row):
            reasons.append(f"shares words: {ranking.query.words_of(bits)}")
        if (cosine := ranking.vector_scores.item(row)) >= _FAINT_MATCH:
            reasons.append(f"similar meaning ({cosine:.2f})")
        return "; ".join(reasons)


def hit_of(entry: IndexEntry, text: str, score: float, reason: str) -> Hit:
    if entry.store == TURNS:
        label, sources = speaker_of(entry.data).label, [entry.key]
        return Hit(entry.id, f"{label}: {text}", TURNS, score, sources, clock.from_seconds(entry.at), reason)
    sources = orjson.loads(entry.sources or "[]")
    return Hit(entry.id, text, entry.store, score, sources, clock.from_seconds(entry.at), reason)


def _probability(score: float) -> float:
    """Map a score to the range from 0 to 1."""
    return 1 / (1 + exp(2 - score / 3))


def _eligible_rows(view: PartitionView, plan: PartitionPlan, options: SearchOptions) -> Mask:
    """The rows that may be returned. A run gets its thread's records without a search."""
    eligible = view.of_stores(plan.stores)
    if options.for_run or not plan.thread_stores:
        return eligible
    if options.thread_id is None:
        return eligible | view.of_stores(plan.thread_stores)
    eligible = eligible.copy()
    eligible[view.in_thread(plan.thread_stores, options.thread_id)] = True
    return eligible


def _candidates(partition: CachedPartition, nearest: Sequence[int], keywords: Scores) -> Indices:
    """The rows to score: Chroma's candidates, the best keyword matches, and rows that Chroma lacks."""
    index, view = partition.index, partition.view
    matching = keywords.nonzero()[0]
    if len(matching) > (most := len(nearest) + _MOST_BY_KEYWORD):
        matching = matching[np.argpartition(-keywords[matching], most)[:most]]
    chosen = view.live & ~view.of_stores(_LESSONS)
    chosen[matching] = chosen[[*index.unstored, *(index.row_of.get(each, 0) for each in nearest)]] = True
    return chosen.nonzero()[0]


def _texts_to_embed(partition: CachedPartition, most: int) -> dict[int, str]:
    """The texts of unembedded rows by record id, newest first. The worker handles a large backlog."""
    with partition.lock:
        index = partition.index
        rows = nlargest(BATCH if len(index.unembedded) > most else most, index.unembedded)
        entries = {row: index.entry(row) for row in rows}
        records = partition.records([row for row, entry in entries.items() if entry.store != TURNS])
    return {
        entry.id: embedded_text(entry.text, records[row].keywords if row in records else "")
        for row, entry in entries.items()
        if entry.text.strip()
    }
