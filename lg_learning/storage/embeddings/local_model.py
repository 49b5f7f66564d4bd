"""The default embedder: a small ONNX model that runs on the CPU and needs no key."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from lg_learning.runtime.faults import logger

MODEL = "Xenova/all-MiniLM-L6-v2"
_WEIGHTS = "onnx/model_quantized.onnx"
_MAX_TOKENS = 256


def _fetch(name: str) -> str:
    warnings.filterwarnings("ignore", "IProgress not found")  # Or else a bare notebook shows it in red.
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(MODEL, name)
    if isinstance(cached, str):
        return cached
    if not _Shared.announced:
        _Shared.announced = True
        logger.warning(
            "Downloading the embedding model %s (23 MB) from Hugging Face, once. "
            "Pass embeddings= to use another.",
            MODEL,
        )
    _Shared.downloading = True
    try:
        return hf_hub_download(MODEL, name)
    finally:
        _Shared.downloading = False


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
    def __init__(self) -> None:
        self._token_ids = _tokenizer(_fetch("tokenizer.json"))
        weights = _fetch(_WEIGHTS)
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
    announced = downloading = False
    loading: dict[int, Lock] = {}  # noqa: RUF012 - by process id, since a fork may copy a held lock


class LocalEmbeddings:
    """The default embedder, with the methods of a LangChain `Embeddings`. It loads on first use."""

    model = MODEL

    @property
    def loaded(self) -> bool:
        return _Shared.model is not None

    @property
    def downloading(self) -> bool:
        return _Shared.downloading

    def load(self) -> _Model:
        if _Shared.model is None:
            with _Shared.loading.setdefault(os.getpid(), Lock()):
                _Shared.model = _Shared.model or _Model()
        return _Shared.model

    def embed_query(self, text: str) -> list[float]:
        return self.load().embed(text).tolist()  # type: ignore[no-any-return]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # One at a time: the model quantises across a batch, so company would change a text's vector.
        return [self.embed_query(text) for text in texts]
