"""Calls the embedder within a time limit, and fills in missing vectors."""

import re
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from json import JSONDecodeError
from secrets import token_hex
from threading import Lock
from time import monotonic
from typing import Any

import numpy as np

from lg_learning.errors import ConfigurationError, EmbeddingError
from lg_learning.retrieval import vectors
from lg_learning.retrieval.vectors import PROBES, Embeddings, EmbeddingSpace, Floats, LocalEmbeddings, Stage
from lg_learning.runtime import concurrency
from lg_learning.runtime.breaker import NATIVE_SECONDS, CircuitBreaker, GuardedService, describe
from lg_learning.runtime.reporting import ErrorReporter, logger
from lg_learning.storage import locks
from lg_learning.storage.database import Database, Session
from lg_learning.storage.partitions import LAST_ID
from lg_learning.storage.records import embedded_text
from lg_learning.storage.vectors import UnembeddedRecord

_INVALID_REQUEST = (400, 413, 422)
# Some LangChain integrations turn every HTTP error into a ValueError, and keep only its text.
_TRANSIENT_ERROR = re.compile(r"\b(?:408|429|50[0234])\b|rate.?limit|too many requests", re.IGNORECASE)
BATCH = 32
DIRECT_TIMEOUT_FACTOR = 5
"""How many times `recall_timeout` a direct call waits for the embedder."""
_LOAD_SECONDS = 600.0
_POLL_SECONDS = 0.02
_INSTANT_SECONDS = 0.0002
_CACHE_SIZE = 4096
_SHORTEST_PIECE = 60
_BACKFILL_SECONDS = 60.0
_BACKFILL_ROWS = 4 * BATCH
_SWEEP_ROWS = 2000


class Embedder:
    """Makes vectors within a time limit, remembers recent ones, and knows which space they are in.

    Args:
        db: The database, which names the space of the stored vectors.
        project: The project whose vectors these are.
        reporter: Where failures are counted.
        embeddings: The model, or `None` for the default one.
        keep: Whether to leave another model's stored vectors as they are, and search by keyword.
        recall_timeout: How many seconds to wait for the hub to answer, if the default model is not cached.
    """

    def __init__(
        self,
        db: Database,
        project: str,
        reporter: ErrorReporter,
        embeddings: Embeddings | None,
        *,
        keep: bool,
        recall_timeout: float,
    ) -> None:
        if embeddings is not None and not all(
            callable(getattr(embeddings, name, None)) for name in ("embed_query", "embed_documents")
        ):
            raise ConfigurationError("embeddings must be a LangChain Embeddings object.")
        self._db = db
        self._reporter = reporter
        self._keep = keep
        self._recall_timeout = recall_timeout
        self._embeddings = LocalEmbeddings() if embeddings is None else embeddings
        self._local = self._embeddings if type(self._embeddings) is LocalEmbeddings else None
        self._loading: tuple[Future[Any], float] | None = None
        self._instant = False
        self._cache: OrderedDict[tuple[bool, str], Floats] = OrderedDict()
        self._cache_lock = Lock()
        self._postponed: dict[str, CircuitBreaker] = {}
        """Texts that failed while others were embedded, each with the time of its next try."""
        self.space_key = f"embedder:{project}"
        self.service = GuardedService(
            "The embedder",
            EmbeddingError,
            "Recall is by keyword until it is back, and missing vectors are filled in then.",
            reporter,
        )
        self.space: EmbeddingSpace | None = None
        """Unknown until the embedder has first answered, or the default model's weights are loaded."""
        self.current = False
        """Whether the stored vectors were in this embedder's space at the last `check`."""
        self.mismatched = False
        """Whether the stored vectors are another model's and must be kept, so that search is by keyword."""

    def stored_space(self, session: Session | None = None) -> EmbeddingSpace | None:
        """The embedding space of the project's stored vectors, if it has any."""
        value = session.properties.get(self.space_key) if session else self._db.get_property(self.space_key)
        return EmbeddingSpace(**value) if value else None

    def check(self, session: Session | None = None) -> EmbeddingSpace | None:
        """Update `current` and `mismatched` from the stored space, and return that space."""
        stored = self.stored_space(session)
        if self.space:
            self.current = stored is not None and self.space.is_same_model(stored)
            self.mismatched = self._keep and stored is not None and not self.current
            if stored and self.current and stored.id != self.space.id:
                self.space = replace(self.space, id=stored.id)
        elif self._local:  # No download is needed to see that the vectors are another model's.
            self.mismatched = self._keep and stored is not None and not stored.is_default_model
        if stored and self.mismatched:
            ours = self.space.name if self.space else LocalEmbeddings.model
            message = f"The stored vectors are from {stored.name}, not {ours}: search is by keyword."
            self._reporter.warn_once("embedder_mismatch", message)
        return stored

    def space_id(self) -> str:
        """The id of the usable vectors' space. Until the embedder answers, the stored one is assumed."""
        stored = None if self.current else self.check()
        space = self.space or stored
        return space.id if space else "none"

    def failure(self) -> str | None:
        """Why the embedder is down, or else why a text is still waiting for its vector."""
        postponed = (each.failure for each in self._postponed.copy().values())
        return self.service.failure or next(postponed, None)

    def retry_now(self) -> None:
        """End every pause: the embedder's own, and those of postponed texts."""
        self.service.breaker.retry_now()
        self._postponed.clear()

    def is_postponed(self, text: str) -> bool:
        """Whether the text failed lately, and is not yet due for another try."""
        breaker = self._postponed.get(text)
        return breaker is not None and breaker.is_open

    def load(self, *, background: bool = False) -> None:
        """Wait until the default model, if that is ours, is in memory.

        The hub gets `recall_timeout` to answer. The download then gets a direct call's time limit, or
        much longer for `background` work. It goes on after the wait has ended.

        Raises:
            EmbeddingError: The model failed to load, or is not there in time.
        """
        if not self._must_load():
            return
        if concurrency.database_timeout.get().in_a_run:
            if not self.loads_in(self._recall_timeout):
                raise EmbeddingError("The embedding model is still loading.")
            return
        future, _ = self._start_loading(self._recall_timeout)
        download = _LOAD_SECONDS if background else self._recall_timeout * DIRECT_TIMEOUT_FACTOR
        limits: dict[Stage, float] = {
            "connecting": self._recall_timeout,
            "downloading": download,
            "loading": _LOAD_SECONDS,
        }
        if stage := self._wait_for_load(future, limits):
            raise self.service.failed(f"the default model was still {stage} after {limits[stage]:.3g} s")
        self._finish_loading(future)

    def loads_in(self, timeout: float) -> bool:
        """Whether the model is there in time for a run. Runs wait only during its first `timeout` seconds."""
        if not self._must_load():
            return True
        future, deadline = self._start_loading(timeout)
        if wait([future], max(deadline - monotonic(), 0)).not_done:
            self._reporter.count("embedder_loading")
            return False
        self._finish_loading(future)
        return True

    def cached(self, text: str, *, query: bool = False) -> Floats | None:
        """The text's vector, if it was embedded recently."""
        return self._cache.get(self._key(text, query))

    def packed(self, text: str) -> bytes | None:
        """A cached document's vector as it is stored."""
        vector = self.cached(text)
        return None if vector is None else vectors.pack(vector)

    def embed(
        self,
        queries: Sequence[str],
        documents: Sequence[str],
        timeout: float,
        *,
        document_seconds: float | None = None,
        background: bool = False,
        enforce_timeout: bool = True,
    ) -> None:
        """Embed the texts into the cache. Past `document_seconds`, no further batch of documents is begun.

        A document that fails while others succeed stays unknown, and is postponed.

        With `enforce_timeout=False`, an embedder that has proved to be local is called on this thread.
        """
        if background:
            self.load(background=True)
        queries = [text for text in queries if self.cached(text, query=True) is None]
        documents = [text for text in dict.fromkeys(documents) if self._is_due(text)]
        if queries or documents or self.space is None:
            seconds = timeout if document_seconds is None else document_seconds
            work = partial(self._embed, queries, documents, monotonic() + seconds)
            if enforce_timeout or documents or self.service.failure or not self._instant:
                self.service.call(work, timeout, background=background)
            else:
                self.service.call_here(work)

    def close(self) -> None:
        """End the threads. Native code is given time to finish, and the hub is not waited for."""
        if loading := self._loading:
            self._wait_for_load(loading[0], {"connecting": 0, "downloading": 0, "loading": NATIVE_SECONDS})
        self.service.close(native=self._local is not None and self._local.loaded)

    def forget(self) -> None:
        """Drop every text and vector that is held in memory."""
        with self._cache_lock:
            self._cache.clear()
        self._postponed.clear()

    def _must_load(self) -> bool:
        if self._local and self._local.loaded and self.space is None:
            self.space = vectors.default_model_space(self._local.load().digest)
            self.service.breaker.record_success()
        return self._local is not None and self.space is None

    def _start_loading(self, run_timeout: float) -> tuple[Future[Any], float]:
        """The load that is under way, or else a new one, and the time until which runs wait for it."""
        assert self._local is not None
        if (loading := self._loading) is None:
            self.service.check_breaker()
            deadline = 0 if self.service.failure else monotonic() + run_timeout
            loading = self._loading = self.service.start(self._local.load), deadline
        return loading

    def _wait_for_load(self, future: Future[Any], limits: Mapping[Stage, float]) -> Stage | None:
        """Wait until the load ends, or one of its stages passes its limit. Returns that stage."""
        assert self._local is not None
        started = monotonic()
        while wait([future], _POLL_SECONDS).not_done:
            stage, since = self._local.stage
            # Time on the network counts from the stage's start, so only the first callers wait for it.
            if monotonic() - (started if stage == "loading" else since) > limits[stage]:
                return stage
        return None

    def _finish_loading(self, future: Future[Any]) -> None:
        self._loading = None
        if error := future.exception():
            raise self.service.failed(describe(error)) from error
        self._must_load()

    def _is_due(self, text: str) -> bool:
        return self.cached(text) is None and not self.is_postponed(text)

    def _key(self, text: str, query: bool) -> tuple[bool, str]:
        return query and not (self.space and self.space.symmetric), text

    def _embed(self, queries: Sequence[str], documents: Sequence[str], stop_at: float) -> None:
        if self.space is None:
            self.space = vectors.measure_space(self._embeddings)
        for text in queries:
            started = monotonic()
            answer = self._embeddings.embed_query(text)
            self._instant = self._local is not None or monotonic() - started < _INSTANT_SECONDS
            self._add_to_cache(text, self._checked(vectors.unit_vector(answer)), query=True)
        for start in range(0, len(documents), BATCH):
            if start and monotonic() > stop_at:
                break
            # The worker may have got to some of them meanwhile.
            if batch := [text for text in documents[start : start + BATCH] if self._is_due(text)]:
                self._embed_batch(batch)

    def _embed_documents(self, texts: list[str]) -> Floats:
        return self._checked(vectors.unit(self._embeddings.embed_documents(texts), len(texts)))

    def _embed_batch(self, texts: list[str]) -> None:
        """Embed a batch, and if that fails each text alone, so that one bad text blocks no other."""
        with suppress(Exception):
            for text, vector in zip(texts, self._embed_documents(texts), strict=True):
                self._add_to_cache(text, vector)
            return
        self._raise_if_down()
        for text in texts:
            try:
                vector = self._embed_in_pieces(text)
            except Exception as error:  # noqa: BLE001 - each provider has errors of its own
                self._raise_if_down()
                self._postpone(text, error)
            else:
                if not vector.any():
                    self._reporter.count("text_not_embedded")
                self._add_to_cache(text, vectors.normalised(vector[0]))

    def _embed_in_pieces(self, text: str) -> Floats:
        """The text's vector or, if the model refuses it, the sum of those of its halves.

        A short piece that is still refused adds nothing. Any error but a refusal is raised.
        """
        try:
            return self._embed_documents([text])
        except Exception as error:
            if not is_refusal(error):
                raise
        probe = self._raise_if_down()
        if len(text) < 2 * _SHORTEST_PIECE:
            return np.zeros_like(probe)
        middle = len(text) // 2
        return self._embed_in_pieces(text[:middle]) + self._embed_in_pieces(text[middle:])

    def _raise_if_down(self) -> Floats:
        """Embed a text that any model takes. If that fails, the fault is not in the caller's text."""
        return self._embed_documents(PROBES[:1])

    def _postpone(self, text: str, error: Exception) -> None:
        breaker = self._postponed.setdefault(text, CircuitBreaker(first_pause=1.0, longest_pause=600.0))
        breaker.allow()  # Counts this try, which doubles the pause.
        cause = f"The embedder failed on one text ({describe(error)})."
        breaker.record_failure(cause)
        self._reporter.report("text_postponed", EmbeddingError(f"{cause} It will be tried again."))

    def _checked(self, found: Floats) -> Floats:
        if self.space and found.shape[-1] != self.space.dimensions:
            raise ValueError(f"it returned {found.shape[-1]} dimensions after {self.space.dimensions}")
        return found

    def _add_to_cache(self, text: str, vector: Floats, *, query: bool = False) -> None:
        with self._cache_lock:
            self._cache[self._key(text, query)] = vector
            if len(self._cache) > _CACHE_SIZE:
                self._cache.popitem(last=False)
        if not query:
            self._postponed.pop(text, None)


class Backfill:
    """Fills in the missing vectors of one project, newest rows first."""

    def __init__(self, db: Database, project: str, embedder: Embedder) -> None:
        self._db = db
        self._project = project
        self._embedder = embedder
        self._sweep_key = f"sweep:{project}"
        self._registered = False

    def left(self) -> int:
        """How many records still need a vector."""
        space_id = self._embedder.space_id()
        with self._db.read() as session:
            count = session.vectors.count_unembedded(self._project)
            if session.properties.get(self._sweep_key):
                count += session.vectors.count_outdated(self._project, space_id)
        return count

    def step(self) -> bool:
        """Do one batch, and say whether there may be more. Raises `EmbeddingError` in an outage."""
        embedder = self._embedder
        rows = self._next_rows()
        if self._db.read_only:
            return False
        if embedder.check() is None and not any(row.text for row in rows):
            return False
        if not embedder.current and not self._register_space():
            return False
        self._registered = True
        filled = self._fill(rows) if rows else 0
        return self._sweep_step() or filled < len(rows) or len(rows) >= _BACKFILL_ROWS

    def restart(self) -> None:
        """Give the space a new id, so that every record is embedded again."""
        space = self._working_space()
        with self._db.write() as tx:
            stored = self._embedder.check(tx)
            if stored and self._embedder.mismatched:
                raise ConfigurationError(
                    f"The stored vectors are from {stored.name}, not {space.name}. "
                    "Reindex with a machine that is given the embedder to use."
                )
            tx.properties.put(self._embedder.space_key, asdict(replace(space, id=token_hex(6))))
            tx.properties.put(self._sweep_key, {"after": 0})

    def _next_rows(self) -> list[UnembeddedRecord]:
        """The newest rows that lack a vector, passing over those whose text is postponed."""
        rows: list[UnembeddedRecord] = []
        before = LAST_ID
        while len(rows) < _BACKFILL_ROWS:
            with self._db.read() as session:
                page = session.vectors.unembedded(self._project, before=before, limit=_BACKFILL_ROWS)
            rows += [
                row for row in page if not self._embedder.is_postponed(embedded_text(row.text, row.keywords))
            ]
            if len(page) < _BACKFILL_ROWS:
                break
            before = page[-1].id
        return rows

    def _working_space(self) -> EmbeddingSpace:
        """The embedder's space, once it has answered. Old vectors are not dropped for a dead embedder."""
        self._embedder.embed((), (), _BACKFILL_SECONDS, background=True)
        assert self._embedder.space is not None
        return self._embedder.space

    def _register_space(self) -> bool:
        """Store the embedder's space as the project's. Only once, or two models could alternate forever."""
        embedder = self._embedder
        if self._registered or embedder.mismatched:
            return False
        space = self._working_space()

        def write(tx: Session) -> EmbeddingSpace | None:
            stored = embedder.check(tx)
            if embedder.current or embedder.mismatched:
                return None
            if stored:  # Others may be storing its vectors, which the sweep would miss.
                tx.require(locks.EVERYTHING)
                tx.properties.put(self._sweep_key, {"after": 0})
            tx.properties.put(embedder.space_key, asdict(space))
            return stored

        if replaced := self._db.transact(write, [locks.named(embedder.space_key)]):
            logger.warning("The embedder changed from %s to %s: re-indexing.", replaced.name, space.name)
        embedder.check()
        return embedder.current

    def _fill(self, rows: list[UnembeddedRecord]) -> int:
        embedder = self._embedder
        texts = [embedded_text(row.text, row.keywords) for row in rows]
        if non_empty := [text for text in texts if text.strip()]:
            embedder.embed((), non_empty, _BACKFILL_SECONDS, document_seconds=0.5, background=True)
        packed = [*map(embedder.packed, texts)]
        done = [
            (row, vector)
            for row, text, vector in zip(rows, texts, packed, strict=True)
            if vector or not text.strip()
        ]

        def write(tx: Session) -> int:
            stored = embedder.check(tx)
            if not (stored and embedder.current):
                return 0
            # In the partitions' order, so that two workers do not deadlock.
            for row, vector in sorted(done, key=lambda each: each[0].partition):
                tx.vectors.put(row, stored.id, vector)
            return len(done)

        return self._db.transact(write)

    def _sweep_step(self) -> bool:
        """Drop the next vectors of an earlier model, which makes their rows unembedded."""
        if not self._db.get_property(self._sweep_key):
            return False
        with self._db.write() as tx:
            stored, sweep = self._embedder.stored_space(tx), tx.properties.get(self._sweep_key)
            if stored and sweep:
                start = sweep["after"]
                following = tx.vectors.clear_outdated(self._project, stored.id, start, start + _SWEEP_ROWS)
                tx.properties.put(self._sweep_key, following and {"after": following})
        return True


def is_refusal(error: BaseException) -> bool:
    """Whether the error says that the input is invalid, so that sending it again cannot help.

    An error of unknown meaning is not a refusal: to retry costs less than to store a poor vector.
    """
    chain = list(_causes(error))
    for each in chain:
        if status := _http_status(each):
            return status in _INVALID_REQUEST
        if isinstance(retryable := getattr(each, "is_retryable", None), bool):  # LangChain's `ModelError`.
            return not retryable
    return all(map(_is_about_a_value, chain))


def _is_about_a_value(error: BaseException) -> bool:
    if isinstance(error, JSONDecodeError):  # An answer that was cut off, or a gateway's error page.
        return False
    return isinstance(error, ValueError) and not _TRANSIENT_ERROR.search(str(error))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _http_status(error: BaseException) -> int | None:
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "code"):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return status
    return None
