"""What cross-encoder/ms-marco-MiniLM-L6-v2 adds to a search of LoCoMo, and what it costs.

python benchmarks/recall/reranker.py PATH_TO_LOCOMO MODEL.onnx [--cache FILE]
"""

import argparse
import shelve
from pathlib import Path
from tempfile import TemporaryDirectory
from time import thread_time
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from langchain_core.documents import BaseDocumentCompressor
from locomo import CATEGORIES, Conversation, read_all
from pydantic import Field
from quality import TOP, add_facts, add_turns
from tokenizers import Tokenizer

from lg_learning import LearningMachine
from lg_learning.retrieval.reranking import SPARE_CANDIDATES

MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


class CrossEncoder:
    """Scores pairs one at a time on one thread. Each score is kept, with the CPU time that it took."""

    def __init__(self, weights: Path, cache: Any) -> None:
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options)
        self._name, self._cache = weights.name, cache

    def score(self, query: str, text: str) -> tuple[float, float]:
        key = repr((self._name, query, text))
        if key not in self._cache:
            started = thread_time()
            pair = self._tokenizer.encode((query, text))
            ids, types = np.array([pair.ids]), np.array([pair.type_ids])
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": types}
            self._cache[key] = self._session.run(None, inputs)[0].item(), thread_time() - started
        return self._cache[key]


class Compressor(BaseDocumentCompressor):
    model: Any
    top_n: int
    seconds: list[float] = Field(default_factory=list)

    def compress_documents(self, documents, query, callbacks=None):
        scores, seconds = np.array([self.model.score(query, each.page_content) for each in documents]).T
        self.seconds.append(seconds.sum())
        return [documents[at] for at in np.argsort(-scores)[: self.top_n]]


def found(storage: Path, conversations: list[Conversation], limit: int, reranker: Any = None) -> np.ndarray:
    """The share of each question's evidence that its hits cite. Being strict, no search falls back."""
    shares = []
    with LearningMachine(storage=storage, reranker=reranker, recall_timeout=60, strict=True) as machine:
        for each in conversations:
            for question in each.questions:
                hits = machine.search(question.text, user_id=each.name, limit=limit)
                cited = {source for hit in hits for source in hit.sources}
                shares.append(len(cited & question.evidence) / len(question.evidence))
    return np.array(shares)


def report(storage: Path, conversations: list[Conversation], model: CrossEncoder) -> None:
    candidates = TOP + SPARE_CANDIDATES
    compressor = Compressor(model=model, top_n=candidates)
    own = found(storage, conversations, TOP)
    rows = {
        "No reranker": own,
        f"top_n={candidates}": found(storage, conversations, TOP, compressor),
        f"top_n={TOP}": found(storage, conversations, TOP, Compressor(model=model, top_n=TOP)),
        f"All {candidates} candidates": found(storage, conversations, candidates),
    }
    categories = np.array([question.category for each in conversations for question in each.questions])
    print(f"| | Top {TOP} | Change, with its 95% interval |", " | ".join(CATEGORIES.values()), "|")
    print("|---" * (3 + len(CATEGORIES)) + "|")
    for name, shares in rows.items():
        change = shares - own
        interval = 1.96 * change.std() / np.sqrt(len(change))
        each = " | ".join(f"{shares[categories == number].mean():.3f}" for number in CATEGORIES)
        print(f"| {name} | {shares.mean():.3f} | {change.mean():+.3f} ± {interval:.3f} | {each} |")
    p50, p95 = np.percentile(compressor.seconds, [50, 95]) * 1000
    print(f"\nCPU time of the model for a query: {p50:.0f} ms at p50, {p95:.0f} ms at p95.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path, help="a folder with one JSON file for each conversation")
    parser.add_argument("weights", type=Path, help=f"{MODEL} as an ONNX file")
    parser.add_argument("--cache", type=Path, help="where to keep the model's scores between runs")
    arguments = parser.parse_args()
    conversations = read_all(arguments.locomo)
    with TemporaryDirectory() as folder:
        storage, scores = Path(folder, "storage"), arguments.cache or Path(folder, "scores")
        with LearningMachine(storage=storage) as machine:
            add_turns(machine, conversations)
            add_facts(machine, conversations)
        with shelve.open(str(scores)) as kept:
            cache = dict(kept)  # A shelf may be used by one thread only.
            try:
                report(storage, conversations, CrossEncoder(arguments.weights, cache))
            finally:
                kept.update(cache)


if __name__ == "__main__":
    main()
