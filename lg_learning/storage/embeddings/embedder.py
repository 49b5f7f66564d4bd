"""The embedder, behind a time limit, a memo and a check of who made the stored vectors."""

from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from lg_learning.errors import ConfigurationError, EmbeddingError
from lg_learning.runtime.faults import Faults
from lg_learning.storage.embeddings import spaces, vectors
from lg_learning.storage.embeddings.local_model import LocalEmbeddings
from lg_learning.storage.embeddings.spaces import Embeddings, Space
from lg_learning.storage.embeddings.vectors import Floats
from lg_learning.storage.service import Service
from lg_learning.storage.sql import property_rows
from lg_learning.storage.sql.database import Database
from lg_learning.storage.sql.session import Session

BATCH = 32
_DOWNLOAD_SECONDS = 600.0
_INSTANT_SECONDS = 0.0002
_MEMO_SIZE = 4096
_SHORTER = (1000, 250, 60)


class Embedder:
    def __init__(
        self, db: Database, project: str, faults: Faults, embeddings: Embeddings | None, *, keep: bool
    ) -> None:
        if embeddings is not None and not all(
            callable(getattr(embeddings, name, None)) for name in ("embed_query", "embed_documents")
        ):
            raise ConfigurationError("embeddings must be a LangChain Embeddings object.")
        self._db = db
        self._faults = faults
        self._keep = keep
        self._embeddings = LocalEmbeddings() if embeddings is None else embeddings
        self._local = self._embeddings if type(self._embeddings) is LocalEmbeddings else None
        self._loading: tuple[Future[Any], float] | None = None
        self._instant = False
        self._memo: OrderedDict[tuple[bool, str], Floats] = OrderedDict()
        self.property = f"embedder:{project}"
        self.service = Service(
            "The embedder",
            EmbeddingError,
            "Recall is by keyword until it is back, and missing vectors are filled in then.",
            faults,
        )
        self.space: Space | None = spaces.LOCAL if self._local else None
        """Unknown until the embedder has first answered."""
        self.current = False
        """Whether the database names our space as its own, when last we looked."""
        self.barred = False
        """Whether the stored vectors are another model's, and have to stay so."""

    def stored(self, source: Database | Session | None = None) -> Space | None:
        value = property_rows.get(source or self._db, self.property)
        return Space(**value) if value else None

    def check(self, source: Database | Session | None = None) -> Space | None:
        """Compare our space with the stored one, which is returned."""
        stored = self.stored(source)
        if self.space:
            self.current = stored is not None and self.space.is_same_model(stored)
            self.barred = self._keep and stored is not None and not self.current
            if stored and self.current and stored.id != self.space.id:
                self.space = replace(self.space, id=stored.id)
            if stored and self.barred:
                message = (
                    f"The stored vectors are from {stored.name}, not {self.space.name}: search is by keyword."
                )
                self._faults.warn_once("embedder_mismatch", message)
        return stored

    def stamp(self) -> str:
        """The stamp of the vectors that we can use. Until we know ours, the stored one is a guess."""
        stored = None if self.current else self.check()
        space = self.space or stored
        return space.id if space else "none"

    def load(self) -> None:
        """Wait until the default model, if that is ours, is in memory."""
        if self._local and not self._local.loaded:
            self.service.call(self._local.load, _DOWNLOAD_SECONDS, patient=True)

    def loads_in(self, timeout: float) -> bool:
        """Whether it is there in time for a run. Runs wait only during its first `timeout` seconds."""
        if self._local is None or self._local.loaded:
            return True
        if self._loading is None:
            if self.service.resting:
                raise EmbeddingError(self.service.failure)
            deadline = 0 if self.service.failure else monotonic() + timeout
            self._loading = self.service.start(self._local.load), deadline
        future, deadline = self._loading
        if wait([future], max(deadline - monotonic(), 0)).not_done:
            self._faults.count("embedder_loading")
            return False
        self._loading = None
        self.service.call(future.result, timeout)
        return True

    def known(self, text: str, *, query: bool = False) -> Floats | None:
        return self._memo.get(self._key(text, query))

    def packed(self, text: str) -> bytes | None:
        """A `known` document's vector as it is stored."""
        vector = self.known(text)
        return None if vector is None else vectors.pack(vector)

    def embed(
        self,
        queries: Sequence[str],
        documents: Sequence[str],
        timeout: float,
        *,
        document_seconds: float | None = None,
        patient: bool = False,
        firm: bool = True,
    ) -> None:
        """Make the texts `known`. Past `document_seconds`, no further batch of documents is begun.

        Unless the limit is `firm`, an embedder that is too quick to be using a network is simply called.
        """
        if patient:
            self.load()
        queries = [text for text in queries if self.known(text, query=True) is None]
        documents = [text for text in dict.fromkeys(documents) if self.known(text) is None]
        if queries or documents or self.space is None:
            seconds = timeout if document_seconds is None else document_seconds
            work = partial(self._embed, queries, documents, monotonic() + seconds)
            if firm or documents or self.service.failure or not self._instant:
                self.service.call(work, timeout, patient=patient)
            else:
                self.service.call_here(work)

    def close(self) -> None:
        self.service.close(native=self._local is not None and not self._local.downloading)

    def forget(self) -> None:
        self._memo.clear()

    def _key(self, text: str, query: bool) -> tuple[bool, str]:
        return query and not (self.space and self.space.symmetric), text

    def _embed(self, queries: Sequence[str], documents: Sequence[str], stop_at: float) -> None:
        if self.space is None:
            self.space = spaces.measure(self._embeddings)
        for text in queries:
            started = monotonic()
            answer = self._embeddings.embed_query(text)
            self._instant = self._local is not None or monotonic() - started < _INSTANT_SECONDS
            self._remember([text], self._checked([answer], 1), query=True)
        for start in range(0, len(documents), BATCH):
            if start and monotonic() > stop_at:
                break
            # The worker may have got to some of them meanwhile.
            if batch := [text for text in documents[start : start + BATCH] if self.known(text) is None]:
                self._remember(batch, self._batch(batch), query=False)

    def _documents(self, texts: list[str]) -> Floats:
        return self._checked(self._embeddings.embed_documents(texts), len(texts))

    def _batch(self, texts: list[str]) -> Floats:
        """Embed in such a way that one text which the model refuses does not hold up the others."""
        with suppress(Exception):
            return self._documents(texts)
        return np.concatenate([self._alone(text) for text in texts])

    def _alone(self, text: str) -> Floats:
        for length in _SHORTER:
            blank = np.zeros_like(self._documents(spaces.PROBES[:1]))  # In a real outage, this raises.
            with suppress(Exception):
                return self._documents([text[:length]])
        self._faults.count("text_not_embedded")
        return blank

    def _checked(self, values: Any, count: int) -> Floats:
        found = vectors.unit(values, count)
        if self.space and found.shape[1] != self.space.dimensions:
            raise ValueError(f"it returned {found.shape[1]} dimensions after {self.space.dimensions}")
        return found

    def _remember(self, texts: Sequence[str], found: Floats, *, query: bool) -> None:
        for text, vector in zip(texts, found, strict=True):
            self._memo[self._key(text, query)] = vector
        with suppress(KeyError):  # Another thread emptied it.
            while len(self._memo) > _MEMO_SIZE:
                self._memo.popitem(last=False)
