"""all-MiniLM-L6-v2 on this machine's CPU, through ONNX Runtime. It needs the `embeddings` extra."""

import os
import threading
import time
from importlib.util import find_spec
from typing import Any

from reflectory.ledger.errors import ReflectoryError, UsageError
from reflectory.ledger.index import gist_of

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
"""Pinned, so that every machine that shares a ledger makes the same vectors."""

MAX_TOKENS = 256

_RETRY_SECONDS = 60


class LocalEmbeddings:
    """What `Ledger(embeddings="local")` uses: a model of English that gives 384 numbers for a text.

    Its first use downloads 90 MB from huggingface.co into the hub's cache (`HF_HOME`); later ones need no network.
    A process loads it once, and sets the variables that turn off the telemetry of ONNX Runtime and of the hub.
    Of a text longer than 256 tokens, it reads the start and the end.
    """

    model = f"{REPOSITORY}@{REVISION}"
    """The name under which a ledger keeps its vectors."""

    def __init__(self) -> None:
        if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
            raise UsageError("Local embeddings need more packages. Run: pip install 'reflectory[embeddings]'")

    def embed_query(self, text: str) -> list[float]:
        """The text's vector, of length 1."""
        import numpy as np

        tokenizer, session = _MODEL.loaded()
        ids = tokenizer.encode(gist_of(text).encode(errors="replace").decode(), padding=None, truncation=None).ids
        if len(ids) > MAX_TOKENS:
            ids = ids[: MAX_TOKENS // 2] + ids[-MAX_TOKENS // 2 :]
        row = np.array([ids], dtype=np.int64)
        inputs = {"input_ids": row, "attention_mask": np.ones_like(row), "token_type_ids": np.zeros_like(row)}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        vector: list[float] = (mean / np.linalg.norm(mean)).tolist()
        return vector

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        """One text at a time, so that a vector does not depend on the texts beside it."""
        return [self.embed_query(text) for text in texts]


class _Model:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._parts: tuple[Any, Any] | None = None
        self._failure: tuple[float, str] | None = None

    def loaded(self) -> tuple[Any, Any]:
        """A failure is repeated for a minute, so that not every run waits for a network that is down."""
        if self._parts:
            return self._parts
        with self._lock:
            if self._failure and time.monotonic() < self._failure[0]:
                raise ReflectoryError(self._failure[1])
            try:
                self._parts = self._parts or _load()
            except ReflectoryError as error:
                self._failure = time.monotonic() + _RETRY_SECONDS, str(error)
                raise
            return self._parts


_MODEL = _Model()


def _load() -> tuple[Any, Any]:
    # ONNX Runtime reports its own start, before any call could tell it not to.
    for name in ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"):
        os.environ.setdefault(name, "1")
    vocabulary, weights = _file("tokenizer.json"), _file("onnx/model.onnx")
    import onnxruntime
    from tokenizers import Tokenizer

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # No pool, whose idle threads would spin.
    try:
        session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        return Tokenizer.from_file(vocabulary).compile(), session
    except Exception as error:  # Neither library has a base class for its errors.
        raise ReflectoryError(
            f"The embedding model in {os.path.dirname(vocabulary)} cannot be loaded ({_cause(error)}). Run pip "
            f"install 'reflectory[embeddings]'; if that does not help, run: hf cache rm model/{REPOSITORY}"
        ) from error


def _file(name: str) -> str:
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(REPOSITORY, name, revision=REVISION), str):
        return cached
    try:
        return hub.hf_hub_download(REPOSITORY, name, revision=REVISION)
    except Exception as error:  # The hub's client lets its HTTP library's errors through, and that library changes.
        raise ReflectoryError(
            f"Downloading the embedding model {REPOSITORY} failed ({_cause(error)}). Check the network and the disk, "
            "or copy the hub's cache (HF_HOME) from a machine that has the model."
        ) from error


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
