"""What a ledger takes as its embeddings, and how it tells one model from another without calling either."""

import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol, runtime_checkable

from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.learning.local_embeddings import LocalEmbeddings
from reflectory.ledger.redaction import redact

_NAMES = ("model", "model_name", "model_id")
_SECRET = re.compile(r"key|secret|password|credential|token$|header|prox", re.IGNORECASE)
_SHAPING_NUMBER = re.compile(r"dim|(?<!batch_)(?<!chunk_)size|width|length|seed|normal|version|model", re.IGNORECASE)
_OPTIONS = re.compile(r"kwargs|options|param|config|body", re.IGNORECASE)
_DEPTH = 4


@runtime_checkable
class Embeddings(Protocol):
    def embed_query(self, text: str, /) -> list[float]: ...
    def embed_documents(self, texts: list[str], /) -> list[list[float]]: ...


def as_embeddings(given: object) -> Embeddings:
    if isinstance(given, str) and given.strip().lower() == "local":
        return LocalEmbeddings()
    if isinstance(given, type) or not isinstance(given, Embeddings):
        shown = repr(redact(given[:80])) if isinstance(given, str) else f"a {type(given).__name__}"
        raise UsageError(
            f'embeddings is {shown}. Give "local", a LangChain Embeddings object, or any other that has embed_query '
            "and embed_documents."
        )
    return given


def model_tag(embeddings: Embeddings) -> str | None:
    """A name that differs with the class, and with each setting that may change a vector.

    None for an object that wraps a model or a function and names neither: its vectors cannot be told from others.
    """
    settings = sorted(_settings(embeddings, "", _DEPTH), key=repr)
    kinds = {kind for kind, _, _ in settings}
    if "unnamed" in kinds and "text" not in kinds:
        return None
    return f"{type(embeddings).__name__}:{hashlib.blake2b(ascii(settings).encode(), digest_size=8).hexdigest()}"


def _settings(value: object, name: str, depth: int) -> Iterator[tuple[str, str, object]]:
    """Counters and caches are passed over, since they change with use, and so are secrets, which are rotated."""
    parts: Mapping[object, object] = {}
    if isinstance(value, str | os.PathLike):
        yield "text", name, str(value)
    elif isinstance(value, int | float):
        if _SHAPING_NUMBER.search(name):
            yield "number", name, value
    elif isinstance(value, Mapping):
        parts = value if _OPTIONS.search(name) else {}
    elif isinstance(value, Embeddings):
        yield "class", name, f"{type(value).__module__}.{type(value).__qualname__}"
        parts = {**{each: getattr(value, each, None) for each in _NAMES}, **getattr(value, "__dict__", {})}
    elif callable(value) or (value is not None and name.endswith("model")):
        yield "unnamed", name, None
    for key, part in parts.items() if depth else ():
        if not _SECRET.search(str(key)):
            yield from _settings(part, f"{name}.{key}", depth - 1)


@contextmanager
def tolerated(consequence: str) -> Iterator[None]:
    """The embeddings are the user's own model or service, whose outage should cost neither a run nor an example."""
    try:
        yield
    except LedgerError:
        raise
    except Exception as error:
        warnings.warn(f"The embeddings failed, so {consequence}: {redact(repr(error))}", stacklevel=3)
