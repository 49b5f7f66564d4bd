"""Lets the app's document compressor reorder and drop a search's candidates, within a time limit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

from lg_learning.errors import ConfigurationError, LearningError
from lg_learning.retrieval.search import Candidate
from lg_learning.runtime.breaker import GuardedService
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.types import LESSONS, Hit

if TYPE_CHECKING:
    from langchain_core.documents import BaseDocumentCompressor

SPARE_CANDIDATES = 20
"""How many records a reranker is shown besides those that would be returned without it."""
# For reciprocal rank fusion. With so small an offset, the first few of either ranking always have a place.
_RANK_OFFSET = 3
_COMPRESSOR_WEIGHT = 0.5


class Reranker:
    """Calls a LangChain document compressor on a thread of its own, which the caller's callbacks do not see.

    Only the order and the choice of its documents are used, never their text.
    """

    def __init__(self, compressor: "BaseDocumentCompressor", reporter: ErrorReporter) -> None:
        if isinstance(compressor, type) or not callable(getattr(compressor, "compress_documents", None)):
            raise ConfigurationError(
                "reranker must be a LangChain BaseDocumentCompressor object, such as a CrossEncoderReranker."
            )
        self._compressor = compressor
        self._reporter = reporter
        self.service = GuardedService(
            "The reranker", LearningError, "Recall uses its own ranking until it is back.", reporter
        )

    def rerank(
        self, query: str, hits: list[Hit], candidates: Sequence[Candidate], seconds: float
    ) -> list[Hit]:
        """The candidates that take the hits' places, or the same hits if the compressor fails or is late.

        A hit that is no candidate stays. Lessons and other records each keep their number of places.
        """
        own = {hit.id for hit in hits}
        spare = [each for each in candidates if each.hit.id not in own][:SPARE_CANDIDATES]
        offered = [each for each in candidates if each.hit.id in own] + spare
        order = self._order(query, offered, seconds) if offered else None
        if order is None:
            return hits
        kept = own - {each.hit.id for each in offered}
        found = [hit for hit in hits if hit.id in kept]
        for lessons in (True, False):
            group = {at for at, each in enumerate(offered) if (each.hit.kind == LESSONS) == lessons}
            places = sum(offered[at].hit.id in own for at in group)
            chosen = [offered[at] for at in _fused([at for at in order if at in group], places)]
            found += _rescored([each.hit for each in _with_corrections(chosen, candidates)])
        return sorted(found, key=attrgetter("score"), reverse=True)

    def _order(self, query: str, offered: Sequence[Candidate], seconds: float) -> list[int] | None:
        if seconds <= 0:  # The embedder took all the time, which is no failure of the reranker.
            self._reporter.count("reranker_skipped")
            return None
        try:
            return self.service.call(partial(self._compress, query, offered), seconds)
        except LearningError:
            if self._reporter.strict:
                raise
            return None

    def _compress(self, query: str, offered: Sequence[Candidate]) -> list[int]:
        """The positions of the candidates that the compressor returns, in its order."""
        from langchain_core.documents import Document

        documents = [
            Document(
                each.passage,
                id=str(each.hit.id),
                metadata={"record_id": each.hit.id, "kind": each.hit.kind, "at": each.hit.at.isoformat()},
            )
            for each in offered
        ]
        by_id = {str(each.hit.id): at for at, each in enumerate(offered)}
        by_text = {each.passage: at for at, each in reversed([*enumerate(offered)])}
        # Compressors build new documents, and differ in which of these three they copy.
        positions = [
            by_id.get(str(each.metadata.get("record_id", each.id)), by_text.get(each.page_content))
            for each in self._compressor.compress_documents(documents, query)
        ]
        known = [at for at in dict.fromkeys(positions) if at is not None]
        if positions and not known:
            raise ValueError(
                "its documents have neither the metadata, the id nor the text of those it was given"
            )
        return known


def _fused(order: list[int], places: int) -> list[int]:
    """The best positions by both rankings, in the compressor's order. Its first always has a place.

    A compressor sees neither dates nor the conversation, so alone it finds less than our ranking does.
    """
    own_rank = {at: rank for rank, at in enumerate(sorted(order))}
    fused = {
        at: _COMPRESSOR_WEIGHT / (_RANK_OFFSET + rank) + 1 / (_RANK_OFFSET + own_rank[at])
        for rank, at in enumerate(order)
    }
    best = set(sorted(order, key=lambda at: (at != order[0], -fused[at]))[:places])
    return [at for at in order if at in best]


def _with_corrections(chosen: Sequence[Candidate], candidates: Sequence[Candidate]) -> list[Candidate]:
    """The chosen candidates, each preceded by the corrections that it must not be told without."""
    by_turn = {each.turn_id: each for each in reversed(candidates)}
    found: list[Candidate] = []
    seen: set[int] = set()

    def add(candidate: Candidate) -> None:
        if candidate.hit.id not in seen:
            seen.add(candidate.hit.id)
            for turn_id in candidate.corrections:
                if turn_id in by_turn:
                    add(by_turn[turn_id])
            found.append(candidate)

    for each in chosen:
        add(each)
    return found


def _rescored(hits: Sequence[Hit]) -> list[Hit]:
    """The hits with their scores dealt out again, so that sorting by score keeps the new order."""
    scores = sorted((hit.score for hit in hits), reverse=True)
    return [replace(hit, score=score) for hit, score in zip(hits, scores, strict=True)]
