"""Large stores, built cheaply. A text's vector is the mean of its words', so like texts are near."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from pydoc_data.topics import topics
from time import perf_counter

import numpy as np
from peers import Memo

from lg_learning import LearningMachine
from lg_learning.retrieval import vectors
from lg_learning.types import LESSONS, TURNS, Record


class Writer:
    """Makes sentences from the 1,500 commonest words of Python's own manual, at their frequencies there."""

    def __init__(self, embeddings: Memo) -> None:
        counted = Counter(re.findall(r"[a-z]{2,}", " ".join(topics.values()).lower())).most_common(1500)
        self.embeddings = embeddings
        self._words = [word for word, _ in counted]
        self._odds = np.cumsum([count for _, count in counted])
        found = np.array(embeddings.embed_documents(self._words), np.float32)
        self._vectors = found - found.mean(axis=0)
        self._random = np.random.default_rng(0)

    def sentence(self, words: int) -> tuple[str, np.ndarray]:
        chosen = self._odds.searchsorted(self._random.random(words) * self._odds[-1])
        text = " ".join([self._words[each] for each in chosen]).capitalize() + "."
        return text, vectors.unit([self._vectors[chosen].sum(axis=0)], 1)[0]

    def queries(self, count: int) -> list[str]:
        return [f"What about {self.sentence(7)[0][:-1].lower()}?" for _ in range(count)]


def personal(user: str, number: int, text: str, *, is_fact: bool) -> Record:
    """A turn, in threads of twenty, or a fact that cites the record before it."""
    record = Record(TURNS, text, "default", "user", user_id=user, key=f"m{number}", sources=[f"m{number}"])
    if is_fact:
        record.store, record.data, record.sources = "user_memory", {"text": text}, [f"m{number - 1}"]
    else:
        record.thread_id = f"t{number // 20}"
        record.data = {"role": "assistant" if number % 3 == 2 else "user", "name": None}
        record.meta = {"exchange": [], "checksum": 0}
    return record


def lesson(number: int, text: str) -> Record:
    return Record(LESSONS, text, "default", "agent", agent="default", key=f"l{number}", data={"text": text})


def load(machine: LearningMachine, rows: Iterable[tuple[Record, np.ndarray]]) -> None:
    """Write rows with their vectors straight to storage."""
    machine.memories.add("The embedder is registered with the first record.", user_id="first")
    machine.flush(None)
    rows = iter(rows)
    space_id = machine._recall_service._embedder.space_id()
    while batch := [*islice(rows, 5000)]:
        with machine._db.write() as tx:
            for record, vector in batch:
                tx.records.add(record, (space_id, vectors.pack(vector)))
    machine.flush(None)


def timed(call: Callable[..., object], *args: object, **options: object) -> float:
    """In milliseconds."""
    started = perf_counter()
    call(*args, **options)
    return (perf_counter() - started) * 1000


def row(name: str, times: list[float], *more: str) -> None:
    p50, p95 = np.percentile(times, [50, 95])
    print("|", " | ".join([name, f"{p50:.2f}", f"{p95:.2f}", *more]), "|", flush=True)
