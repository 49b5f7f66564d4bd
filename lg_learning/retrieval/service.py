"""The entry point of retrieval: a run's context, searches, and upkeep of the vectors."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any

import numpy as np

from lg_learning.config import Settings
from lg_learning.errors import EmbeddingError
from lg_learning.retrieval import context
from lg_learning.retrieval.cache import CachedPartition, PartitionCache, PartitionPlanner
from lg_learning.retrieval.chroma import ChromaIndex, connection_for
from lg_learning.retrieval.context import ContextBuilder, LessonSelection, PinnedLessons
from lg_learning.retrieval.embeddings import DIRECT_TIMEOUT_FACTOR, Backfill, Embedder
from lg_learning.retrieval.ranking import ParsedQuery
from lg_learning.retrieval.reranking import SPARE_CANDIDATES, Reranker
from lg_learning.retrieval.search import (
    Candidate,
    EmbeddingLimits,
    SearchOptions,
    VectorScorer,
    search_partitions,
)
from lg_learning.retrieval.snapshots import Snapshots
from lg_learning.retrieval.vectors import Embeddings
from lg_learning.runtime import concurrency
from lg_learning.runtime.reporting import ErrorReporter
from lg_learning.runtime.trial import current_trial
from lg_learning.storage.database import Database
from lg_learning.storage.partitions import partition_of
from lg_learning.storage.records import embedded_text
from lg_learning.stores.definitions import Store
from lg_learning.types import LESSONS, Context, Hit, Query, Record, Scope

if TYPE_CHECKING:
    from chromadb.api import ClientAPI
    from langchain_core.documents import BaseDocumentCompressor

_TOKENS_PER_MATCH = 150


class RecallService:
    """Searches a machine's records, and keeps their vectors and Chroma up to date."""

    def __init__(
        self,
        settings: Settings,
        db: Database,
        stores: Mapping[str, Store],
        reporter: ErrorReporter,
        embeddings: Embeddings | None = None,
        chroma: "str | ClientAPI | None" = None,
        *,
        reranker: "BaseDocumentCompressor | None" = None,
        keep_embedder: bool = False,
    ) -> None:
        self._settings = settings
        self._db = db
        self._stores = stores
        self._reporter = reporter
        self._embeddings = embeddings
        self._chroma_target = chroma
        self._compressor = reranker
        self._keep_embedder = keep_embedder
        self.uses_outside_trials = 0
        """By this, `evaluate` notices a thread that its context did not reach."""
        self._planner = PartitionPlanner(stores)
        self._sections = context.sections(stores)
        seconds = settings.recall_timeout
        self._run_limits = EmbeddingLimits(seconds, 256, seconds / 8, wait_for_model=False)
        self._preview_limits = EmbeddingLimits(seconds, 2048, seconds / 2, wait_for_model=True)
        seconds *= DIRECT_TIMEOUT_FACTOR
        self._search_limits = EmbeddingLimits(
            seconds, 2048, seconds * 0.8, wait_for_model=True, enforce_timeout=False
        )
        self._build()
        concurrency.after_fork_in_child.add(self._after_fork)

    def _build(self) -> None:
        db, reporter, project = self._db, self._reporter, self._settings.project
        self._embedder = Embedder(
            db,
            project,
            reporter,
            self._embeddings,
            keep=self._keep_embedder,
            recall_timeout=self._settings.recall_timeout,
        )
        self._pinned_lessons: dict[Hashable, PinnedLessons] = {}
        self._backfill = Backfill(db, project, self._embedder)
        connection = connection_for(self._chroma_target, db.folder)
        self._chroma = ChromaIndex(db, connection, reporter) if connection else None
        self._snapshots = Snapshots(db, self._stores, self._planner.all_stores)
        self._cache = PartitionCache(db, self._stores, self._planner.all_stores, self._snapshots)
        self._scorer = VectorScorer(self._cache, self._embedder, self._chroma, strict=reporter.strict)
        self._reranker = None if self._compressor is None else Reranker(self._compressor, reporter)

    def _after_fork(self) -> None:
        """Rebuild in a forked child: the parent's locks may be held, and its clients share sockets."""
        if not isinstance(self._chroma_target, str | None):
            self._chroma_target = None
        concurrency.drop_inherited_connections(self._embeddings, self._compressor)
        self._build()

    @property
    def _holdout(self) -> float:
        return 0.0 if current_trial.get() else self._settings.holdout

    def _partitions(self, plans: Collection[str]) -> list[CachedPartition]:
        if trial := current_trial.get():
            trial.asked = True
            if not trial.recalls:
                return []
        elif not concurrency.in_background.get():
            self.uses_outside_trials += 1
        return self._cache.current([*plans], self._embedder.space_id())

    def partitions_of(self, scope: Scope) -> list[CachedPartition]:
        """The partitions that serve the scope, up to date."""
        return self._partitions(self._planner.plans(scope, self._planner.all_stores))

    def recall(self, query: Query, *, wait_for_model: bool = False) -> Context:
        """The context for a run. If the embedder is slow or down, matches are by keyword only."""
        started = monotonic()
        plans = self._planner.plans(query.scope, self._planner.all_stores)
        partitions = self._partitions(plans)
        if not partitions:
            return Context()
        budget = self._settings.recall_tokens
        builder = ContextBuilder(query, plans, partitions, self._sections, budget)
        builder.add_pinned(self._pinned_lessons)
        options = SearchOptions(
            max(budget // _TOKENS_PER_MATCH, 6),
            for_run=True,
            seen_texts=builder.seen_texts,
            shown=builder.shown,
            repeatable=builder.repeatable,
            explained=query.explained,
            spare=SPARE_CANDIDATES if self._reranker else 0,
        )
        limits = self._preview_limits if wait_for_model else self._run_limits
        parsed = ParsedQuery(query.text, query.earlier)
        hits, candidates = search_partitions(parsed, plans, partitions, options, self._scorer, limits)
        builder.add_matches(self._reranked(parsed, hits, candidates, limits, started))
        return builder.context(self._holdout)

    def search(
        self,
        text: str,
        scope: Scope,
        *,
        stores: Collection[str] | None = None,
        limit: int = 10,
        rerank: bool = True,
    ) -> list[Hit]:
        """The best hits in `stores`: by default the user's facts, entities and past turns."""
        started = monotonic()
        plans = self._planner.plans(scope, self._planner.memory_stores if stores is None else stores)
        partitions = self._partitions(plans)
        spare = SPARE_CANDIDATES if rerank and self._reranker else 0
        options = SearchOptions(limit, thread_id=scope.thread_id, spare=spare)
        parsed, limits = ParsedQuery(text), self._limits()
        hits, candidates = search_partitions(parsed, plans, partitions, options, self._scorer, limits)
        return self._reranked(parsed, hits[:limit], candidates, limits, started)

    def lessons(self, scope: Scope) -> LessonSelection:
        """Every lesson that serves the scope, best first. The records are cached: do not change them."""
        plans = self._planner.plans(scope, [LESSONS])
        selection = LessonSelection([], [])
        lessons = context.best_first(plans, self._partitions(plans), CachedPartition.lessons)
        wrong_here = context.contradicted(lessons)
        for lesson in (each for each in lessons if each.id not in wrong_here):
            withheld = context.is_withheld(lesson, scope, self._holdout)
            (selection.withheld if withheld else selection.shown).append(lesson)
        return selection

    def serves(self, record: Record, scope: Scope) -> bool:
        """Whether the record is in a partition and a store that serve the scope, and is not held out."""
        plan = self._planner.plans(scope, self._planner.all_stores).get(partition_of(record))
        if plan is None or record.store not in plan.stores | plan.thread_stores:
            return False
        return record.store != LESSONS or not context.is_withheld(record, scope, self._holdout)

    def similarity(self, text: str, others: Sequence[str]) -> list[float] | None:
        """The text's similarity to each other, from about 0 to 1. `None` if the embedder is down."""
        if not others:
            return []
        embedder, texts = self._embedder, [embedded_text(each) for each in (text, *others)]
        with suppress(EmbeddingError):
            if not embedder.mismatched:
                embedder.load()
                embedder.embed((), texts, self._limits().seconds)
        vectors = [vector for each in texts if (vector := embedder.cached(each)) is not None]
        if len(vectors) < len(texts) or embedder.space is None:
            return None
        return [*map(float, embedder.space.above_baseline(np.vecdot(vectors[1:], vectors[0])))]

    def known_vector(self, text: str) -> tuple[str, bytes] | None:
        """The space id and the packed vector of a text, if it was embedded recently."""
        embedder = self._embedder
        vector = embedder.packed(embedded_text(text))
        return (embedder.space.id, vector) if vector and embedder.current and embedder.space else None

    def catch_up(self, *, retry: bool = False) -> bool:
        """Embed, sync or snapshot one batch. True if more is left. With `retry`, nothing is put off."""
        if retry:
            self._retry_now()
            self._snapshots.hurry()
        with suppress(EmbeddingError):
            if not self._embedder.service.breaker.is_open and self._backfill.step():
                return True
        space = self._embedder.space if self._embedder.current else None
        return self._sync_chroma() or (space is not None and self._snapshots.step(space.id))

    def reindex(self) -> None:
        """Embed every record again, and rebuild Chroma."""
        self._retry_now()
        self._embedder.forget()
        self._backfill.restart()
        while self._backfill.step():
            pass
        if self._chroma:
            self._chroma.discard()
        while self._sync_chroma():
            pass

    def erase(self) -> bool:
        """Purge removed records from caches and Chroma. False if Chroma's old data could not go yet."""
        self._cache.clear()
        self._pinned_lessons.clear()
        self._embedder.forget()
        context.constraints_in.cache_clear()
        context.line_of.cache_clear()
        return self._chroma is None or self._chroma.discard()

    def health(self) -> dict[str, Any]:
        """The state of the embedder, Chroma, the reranker and the cache."""
        embedder, chroma = self._embedder, self._chroma
        space = embedder.check() or embedder.space
        return {
            "embedder": space and space.name,
            "dimensions": space and space.dimensions,
            "embedder_failure": embedder.failure(),
            "keyword_only": embedder.mismatched or embedder.service.failure is not None,
            "unembedded": self._backfill.left(),
            "chroma": chroma.connection.kind if chroma else "off",
            "chroma_failure": chroma and chroma.service.failure,
            "reranker_failure": self._reranker and self._reranker.service.failure,
            "cached_scopes": len(self._cache),
            "cached_bytes": self._cache.nbytes,
            "rows_loaded": self._cache.rows_loaded,
        }

    def close(self) -> None:
        self._embedder.close()
        self._cache.clear()
        if self._chroma:
            self._chroma.close()
        if self._reranker:
            self._reranker.service.close(native=False)

    def _reranked(
        self,
        query: ParsedQuery,
        hits: list[Hit],
        candidates: list[Candidate],
        limits: EmbeddingLimits,
        started: float,
    ) -> list[Hit]:
        """In a run, the embedder and the reranker share one timeout. A direct call gives each its own."""
        if not (self._reranker and candidates):
            return hits
        spent = 0 if limits.wait_for_model else monotonic() - started
        return self._reranker.rerank(query.texts[-1], hits, candidates, self._settings.recall_timeout - spent)

    def _limits(self) -> EmbeddingLimits:
        return self._run_limits if concurrency.database_timeout.get().in_a_run else self._search_limits

    def _retry_now(self) -> None:
        self._embedder.retry_now()
        if self._chroma:
            self._chroma.retry_now()

    def _sync_chroma(self) -> bool:
        embedder, chroma = self._embedder, self._chroma
        if not (chroma and embedder.current and embedder.space):
            return False
        plans = self._planner.plans(self._settings.scope(), [LESSONS])
        return chroma.step(plans, embedder.space.id)
