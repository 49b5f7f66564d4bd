"""Embedding spaces, the stored format of vectors, and the default embedding model.

A vector is stored as a scale and one signed byte per dimension. That takes a quarter of the space of floats,
and changes a cosine by about 0.001.
"""

import os
import warnings
from base64 import b64decode, b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import blake2b, sha256
from math import isfinite, sqrt
from pathlib import Path
from struct import error as StructError
from struct import pack as pack_struct
from threading import Lock
from time import monotonic
from typing import Any, Literal, Protocol

import numpy as np
import orjson
from numpy.typing import NDArray

from lg_learning.runtime.reporting import logger

Floats = NDArray[np.float32]
Stage = Literal["loading", "connecting", "downloading"]

MODEL = "Xenova/all-MiniLM-L6-v2"
# The pinned commit, and the fallback for a mirror or a cache that lacks it.
_REVISIONS = ("751bff37182d3f1213fa05d7196b954e230abad9", "main")
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_PINNED_DIGEST = "cb5c87937e5f"  # Of those files at the pinned commit.
_MAX_TOKENS = 256
_HUB_SECONDS = 30

# A model is identified by its vectors for these texts. The first two are paraphrases, and the rest unrelated.
PROBES = [
    "The physician prescribed some medicine.",
    "A doctor gave out pills.",
    "Compile errors appear in red.",
    "Glaciers carve deep valleys.",
    "Who won the chess final?",
    "Interest rates rose again.",
]
_SAME_MODEL_COSINE = 0.98  # A hosted model's answers vary in the last digits.


class Embeddings(Protocol):
    """The methods of LangChain's `Embeddings` that are used here."""

    def embed_query(self, text: str) -> list[float]: ...
    def embed_documents(self, texts: list[str]) -> list[list[float]]: ...


@dataclass(frozen=True)
class EmbeddingSpace:
    """Identifies a model's vectors, so that those of different models are never compared."""

    id: str
    """Stored beside each vector."""
    name: str
    dimensions: int
    probes: list[str]
    baseline: float = 0.0
    """The cosine of unrelated texts: near 0 for some models, and 0.7 for others."""
    semantic: bool = True
    """Whether paraphrases get similar vectors. With `HashEmbeddings` they do not."""
    symmetric: bool = True
    """Whether a text has the same vector as a query and as a document."""

    @property
    def is_default_model(self) -> bool:
        """Whether it is the default model's space, with any weights."""
        return not self.probes and self.name.startswith(MODEL)

    def above_baseline(self, cosines: NDArray[Any]) -> NDArray[Any]:
        """Rescaled so that, whatever the model, unrelated texts are at about 0 and equal ones at 1."""
        rescaled: NDArray[Any] = (cosines - self.baseline) / (1 - self.baseline)
        return rescaled

    def is_same_model(self, other: "EmbeddingSpace") -> bool:
        if self.dimensions != other.dimensions or len(self.probes) != len(other.probes):
            return False
        if self.probes != other.probes:
            ours, theirs = (unpack([*map(b64decode, each.probes)]) for each in (self, other))
            return bool((ours * theirs).sum(axis=1).min() >= _SAME_MODEL_COSINE)
        return self.name == other.name or len(set(self.probes)) > 1


def default_model_space(digest: str) -> EmbeddingSpace:
    """The default model's space, given the digest of its files. Other weights make another space."""
    if digest == _PINNED_DIGEST:
        return EmbeddingSpace("minilm-l6-int8", MODEL, 384, [])  # As storage format 1 names it.
    return EmbeddingSpace(digest, f"{MODEL}@{digest}", 384, [])


def measure_space(embeddings: Embeddings) -> EmbeddingSpace:
    """Work out any model's space from its vectors for `PROBES`."""
    found = unit(embeddings.embed_documents(list(PROBES)), len(PROBES))
    as_query = unit_vector(embeddings.embed_query(PROBES[0]))
    cosines = found @ found.T
    unrelated = cosines[1:, 1:][np.triu_indices(len(PROBES) - 1, 1)]
    baseline = float(np.median(unrelated))
    semantic = baseline < 0.97 and cosines[0, 1] > max(unrelated.max(), baseline + 0.3 * (1 - baseline))
    probes = [b64encode(pack(each)).decode() for each in found]
    labels = (getattr(embeddings, field, None) for field in ("model", "model_name", "model_id"))
    name = next((label for label in labels if isinstance(label, str)), type(embeddings).__name__)
    return EmbeddingSpace(
        id=blake2b("".join([name, *probes]).encode(), digest_size=6).hexdigest(),
        name=name,
        dimensions=found.shape[1],
        probes=probes,
        baseline=max(baseline, 0.0) if baseline < 0.97 else 0.0,
        semantic=bool(semantic),
        symmetric=bool(as_query @ found[0] > 0.999),
    )


def unit(values: Any, count: int) -> Floats:
    """Check what an embedder returned for `count` texts, and scale each row to length 1."""
    matrix = np.array(values, dtype=np.float32)
    if matrix.ndim != 2 or len(matrix) != count or not matrix.size:
        raise ValueError(f"it returned shape {matrix.shape} for {count} texts")
    return np.array([*map(normalised, matrix)])


def unit_vector(values: Any) -> Floats:
    """As `unit`, for one text. Through `struct`, which reads a list of numbers in half of numpy's time."""
    try:
        return normalised(np.frombuffer(pack_struct(f"{len(values) or 1}f", *values), np.float32))
    except (StructError, TypeError):
        return unit([values], 1)[0]  # type: ignore[no-any-return]


def normalised(vector: Floats) -> Floats:
    """The vector at length 1, unless it is zero."""
    if not isfinite(length := sqrt(vector.dot(vector))):
        raise ValueError("it returned numbers that are not finite")
    return vector * (1 / (length or 1))


def pack(vector: Floats) -> bytes:
    """Quantise a vector to its stored format."""
    steps: Floats = np.rint(vector * (127 / (float(np.abs(vector).max()) or 1)))
    return pack_struct("<f", float(steps.dot(steps) or 1) ** -0.5) + steps.astype(np.int8).tobytes()


@cache
def _packed_dtype(size: int) -> np.dtype[np.void]:
    return np.dtype([("scale", "<f4"), ("steps", "i1", (size - 4,))])


def split(packed: Sequence[bytes]) -> tuple[Floats, NDArray[np.int8]]:
    """The scale and the quantised values of each stored vector."""
    table = np.frombuffer(b"".join(packed), _packed_dtype(len(packed[0])))
    return table["scale"], table["steps"]


def unpack(packed: Sequence[bytes]) -> Floats:
    scales, steps = split(packed)
    return steps * scales[:, None]


class LocalEmbeddings:
    """The default embedder, with the methods of a LangChain `Embeddings`. It loads on first use."""

    model = MODEL

    @property
    def loaded(self) -> bool:
        return _Shared.model is not None

    @property
    def stage(self) -> tuple[Stage, float]:
        """What a `load` that is under way is doing, and since when on the monotonic clock."""
        return _progress().stage

    def load(self) -> "_Model":
        """Load the model, after downloading it if need be. This blocks for as long as the hub takes."""
        if _Shared.model is None:
            progress = _progress()
            with progress.lock:
                _Shared.model = _Shared.model or _Model(*_files(progress))
        return _Shared.model

    def embed_query(self, text: str) -> list[float]:
        return self.load().embed(text).tolist()  # type: ignore[no-any-return]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # One at a time: the model quantises across a batch, so a vector would depend on the other texts.
        return [self.embed_query(text) for text in texts]


@dataclass
class _Progress:
    """How far one process has got with loading the model."""

    lock: Lock = field(default_factory=Lock)
    stage: tuple[Stage, float] = field(default_factory=lambda: ("loading", monotonic()))
    announced: bool = False

    def enter(self, stage: Stage) -> None:
        self.stage = stage, monotonic()


def _files(progress: _Progress) -> list[str]:
    """The paths of the tokenizer and the weights, which are downloaded unless they are cached."""
    warnings.filterwarnings("ignore", "IProgress not found")  # Or else a bare notebook shows it in red.
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    for revision in _REVISIONS:
        cached = [try_to_load_from_cache(MODEL, name, revision=revision) for name in _FILES]
        if all(isinstance(path, str) for path in cached):
            return [*map(str, cached)]
    if not progress.announced:
        progress.announced = True
        logger.warning(
            "Downloading the embedding model %s (23 MB) from Hugging Face, once. "
            "Pass embeddings= to use another.",
            MODEL,
        )
    try:
        progress.enter("connecting")
        revision = _revision_on_hub()
        progress.enter("downloading")
        return [hf_hub_download(MODEL, name, revision=revision) for name in _FILES]
    finally:
        progress.enter("loading")


def _revision_on_hub() -> str:
    """The revision to download. If the hub is unreachable this fails at once, where a download retries."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import HfHubHTTPError

    pinned, fallback = _REVISIONS
    try:
        get_hf_file_metadata(hf_hub_url(MODEL, _FILES[0], revision=pinned), timeout=_HUB_SECONDS)
    except HfHubHTTPError as error:
        if error.response.status_code not in (403, 404):
            raise
        return fallback
    return pinned


def _tokenizer(path: str) -> Callable[[str], list[int]]:
    from tokenizers import Tokenizer

    # Set in the file's own format, since the methods for this differ before and after tokenizers 1.0.
    spec = orjson.loads(Path(path).read_bytes())
    spec["padding"] = None
    spec["truncation"]["max_length"] = _MAX_TOKENS
    loaded = Tokenizer.from_str(orjson.dumps(spec).decode())
    encoder: Any = getattr(loaded, "compile", lambda: loaded)()
    return lambda text: encoder.encode(text).ids


class _Model:
    """The tokenizer and the ONNX session of the default model."""

    def __init__(self, tokenizer: str, weights: str) -> None:
        self.digest = sha256(Path(tokenizer).read_bytes() + Path(weights).read_bytes()).hexdigest()[:12]
        self._token_ids = _tokenizer(tokenizer)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # With no threads of its own, a session survives a fork and leaves the other cores to the agent.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    def embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._token_ids(text)], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)


class _Shared:
    """One copy of the model serves every machine of the process."""

    model: _Model | None = None
    progress: dict[int, _Progress] = {}  # noqa: RUF012 - by process id, since a fork may copy a held lock


def _progress() -> _Progress:
    return _Shared.progress.setdefault(os.getpid(), _Progress())
