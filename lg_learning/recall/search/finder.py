"""One search across scopes: each is ranked by itself, on one scale, and the hits are merged."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from time import monotonic

from lg_learning.recall import weights
from lg_learning.recall.audience import Reading
from lg_learning.recall.context import Hit
from lg_learning.recall.index.cache import Scope
from lg_learning.recall.search.meaning import Limits, Meaning
from lg_learning.recall.search.picking import Picker, Wanted
from lg_learning.recall.search.question import Question
from lg_learning.recall.search.ranking import Keywords, Ranking
from lg_learning.records import LESSONS


def find(
    question: Question,
    readings: Mapping[str, Reading],
    scopes: Sequence[Scope],
    wanted: Wanted,
    meaning: Meaning,
    limits: Limits,
) -> list[Hit]:
    """Best first, and up to the limit from each scope. Related records may take it past that."""
    scopes = [scope for scope in scopes if scope.index.row_of]
    if not (scopes and question.texts and wanted.limit):
        return []
    deadline = monotonic() + limits.seconds
    queries = meaning.embed(question.texts, scopes, limits)
    by_words = not (wanted.for_run and queries and meaning.is_semantic)
    hits: list[Hit] = []
    for scope in scopes:
        reading, nearest = readings[scope.name], None
        if reading.shares_lessons and (not wanted.for_run or scope.index.suits_chroma):
            nearest = meaning.ask_chroma(scope, queries, wanted.limit, max((deadline - monotonic()) / 2, 0.1))
        with scope.lock:
            layout = scope.layout
            eligible = layout.of_stores(reading.stores)
            if reading.of_thread and not wanted.for_run and wanted.thread_id is None:
                eligible = eligible | layout.of_stores(reading.of_thread)
            elif reading.of_thread and not wanted.for_run:
                eligible = eligible.copy()
                eligible[layout.in_thread(reading.of_thread, wanted.thread_id)] = True
            keywords = Keywords(layout, question)
            ranking = Ranking(
                layout, question, keywords, meaning.of_rows(scope, queries, nearest, keywords.score)
            )
            # To miss a lesson costs more than to show one in vain.
            strict = wanted.for_run and LESSONS not in reading.stores
            relevant = ranking.relevant(
                weights.RECALL_FLOOR if strict else weights.SEARCH_FLOOR, any_keyword=by_words
            )
            found = Picker(ranking, eligible, relevant, wanted).pick()
            keys = [
                scope.index.entry(scope.index.row_of[hit.id]).key for hit in found if reading.reach == "owner"
            ]
        if keys:
            found = [hit for hit, key in zip(found, keys, strict=True) if not is_shared(key, scope, scopes)]
        hits += found
    hits.sort(key=attrgetter("score"), reverse=True)
    return hits


def is_shared(key: str, own: Scope, scopes: Sequence[Scope]) -> bool:
    """Whether an owner's lesson has a shared twin, which is then served in its place."""
    return any(scope.has_lesson(key) for scope in scopes if scope is not own)
