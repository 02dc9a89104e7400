"""The ledger: an agent's reflections and what it learned from them, beside goals and a schedule."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from reflectory.ledger.errors import LedgerError, NotFoundError, ReflectoryError, UsageError

if TYPE_CHECKING:
    from reflectory.ledger.entry import Entry
    from reflectory.ledger.learning.lessons import Lesson
    from reflectory.ledger.learning.local_embeddings import LocalEmbeddings
    from reflectory.ledger.learning.recall import Memory
    from reflectory.ledger.ledger import Ledger
    from reflectory.ledger.stats import Stats
    from reflectory.ledger.verification import Verification

__all__ = [
    "Entry",
    "Ledger",
    "LedgerError",
    "Lesson",
    "LocalEmbeddings",
    "Memory",
    "NotFoundError",
    "ReflectoryError",
    "Stats",
    "UsageError",
    "Verification",
]

# Every layer imports the errors from this package, so the rest loads only when it is asked for.
_MODULES = {
    "Entry": "entry",
    "Ledger": "ledger",
    "Lesson": "learning.lessons",
    "LocalEmbeddings": "learning.local_embeddings",
    "Memory": "learning.recall",
    "Stats": "stats",
    "Verification": "verification",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
