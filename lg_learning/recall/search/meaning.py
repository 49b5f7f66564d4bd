"""How near in meaning each row is to a question, within a time limit: exactly, or through Chroma."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from heapq import nlargest
from time import monotonic

import numpy as np

from lg_learning.errors import EmbeddingError
from lg_learning.recall.index.cache import Cache, Scope
from lg_learning.recall.index.postings import Places
from lg_learning.recall.weights import Scores
from lg_learning.records import LESSONS, TURNS
from lg_learning.storage.chroma.mirror import Mirror
from lg_learning.storage.embeddings.embedder import BATCH, Embedder
from lg_learning.storage.embeddings.vectors import Floats
from lg_learning.storage.indexing import embedded_text

_SPARE_CANDIDATES = 32
_MOST_BY_KEYWORD = 1000
_LESSONS = frozenset([LESSONS])


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float
    most_rows: int
    """How many rows that have no vector yet may be embedded on the spot..."""
    row_seconds: float
    """...and for how long."""
    wait_for_model: bool
    firm: bool = True
    """Whether the time limit has to hold even for an embedder that has never been slow."""


class Meaning:
    def __init__(self, cache: Cache, embedder: Embedder, mirror: Mirror | None, *, strict: bool) -> None:
        self._cache = cache
        self._embedder = embedder
        self._mirror = mirror
        self._strict = strict

    @property
    def is_semantic(self) -> bool:
        return self._embedder.space is not None and self._embedder.space.semantic

    def embed(self, texts: Sequence[str], scopes: Sequence[Scope], limits: Limits) -> list[Floats]:
        """The vectors of a question's texts, or none if that takes too long. Rows get theirs on the way."""
        embedder, started = self._embedder, monotonic()
        waiting = {scope: _unembedded(scope, limits.most_rows) for scope in scopes if scope.index.unembedded}
        if any(len(each) >= BATCH for each in waiting.values()):
            embedder.check()  # Another process may have made the vectors anew, under another stamp.
        try:
            if limits.wait_for_model and not embedder.barred:
                embedder.load()
            if not embedder.barred and embedder.loads_in(limits.seconds):
                spent = 0 if limits.wait_for_model else min(monotonic() - started, limits.seconds * 0.75)
                documents = [text for each in waiting.values() for text in each.values()]
                embedder.embed(
                    texts,
                    documents,
                    limits.seconds - spent,
                    document_seconds=limits.row_seconds,
                    firm=limits.firm,
                )
        except EmbeddingError:
            if self._strict:
                raise
        queries = [vector for text in texts if (vector := embedder.known(text, query=True)) is not None]
        stamp = embedder.stamp()
        if embedder.barred or not queries:
            return []
        if scopes[0].stamp != stamp:
            # Only now do we know that the stored vectors are another model's.
            self._cache.current([scope.name for scope in scopes], stamp)
            return self.embed(texts, scopes, limits) if all(each.stamp == stamp for each in scopes) else []
        for scope, texts_by_id in waiting.items():
            self._fill(scope, texts_by_id)
        return queries

    def ask_chroma(
        self, scope: Scope, queries: Sequence[Floats], limit: int, seconds: float
    ) -> list[int] | None:
        if not (self._mirror and queries and self._embedder.current and scope.index.lesson_by_key):
            return None
        count = min(limit, scope.index.size) + _SPARE_CANDIDATES
        return self._mirror.nearest(scope.name, scope.stamp, np.array(queries), count, seconds)

    def of_rows(
        self, scope: Scope, queries: Sequence[Floats], nearest: list[int] | None, keywords: Scores
    ) -> Scores | None:
        """Each row's best cosine, less the model's baseline. Given `nearest`, only candidates have one."""
        space = self._embedder.space
        if not (queries and space):
            return None
        index, among = scope.index, None if nearest is None else _candidates(scope, nearest, keywords)
        cosines = reduce(np.maximum, [index.vectors.cosines(query, index.size, among) for query in queries])
        return np.maximum(space.above_baseline(cosines), 0) if space.baseline else cosines

    def _fill(self, scope: Scope, texts_by_id: Mapping[int, str]) -> None:
        with scope.lock:
            index, packed = scope.index, {}
            for id, text in texts_by_id.items():
                row, vector = index.row_of.get(id, 0), self._embedder.packed(text)
                if vector is not None and row in index.unembedded:
                    packed[row] = vector
            index.unstored.update(packed)
            index.embed([*packed], [*packed.values()])


def _candidates(scope: Scope, nearest: Sequence[int], keywords: Scores) -> Places:
    """Chroma's, the best keyword matches, and what Chroma does not hold."""
    index, layout = scope.index, scope.layout
    matching = keywords.nonzero()[0]
    if len(matching) > (most := len(nearest) + _MOST_BY_KEYWORD):
        matching = matching[np.argpartition(-keywords[matching], most)[:most]]
    chosen = layout.live & ~layout.of_stores(_LESSONS)
    chosen[matching] = chosen[[*index.unstored, *(index.row_of.get(each, 0) for each in nearest)]] = True
    return chosen.nonzero()[0]


def _unembedded(scope: Scope, most: int) -> dict[int, str]:
    """What to embed, by record id, newest first. A backlog is left to the worker, but for its newest rows."""
    with scope.lock:
        index = scope.index
        rows = nlargest(BATCH if len(index.unembedded) > most else most, index.unembedded)
        entries = {row: index.entry(row) for row in rows}
        whole = scope.records([row for row, entry in entries.items() if entry.store != TURNS])
    return {
        entry.id: embedded_text(entry.text, whole[row].keywords if row in whole else "")
        for row, entry in entries.items()
        if entry.text.strip()
    }
