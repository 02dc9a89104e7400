"""Removing entries for good: all of one scope, or the old ones that nobody vouched for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from reflectory.ledger.entry import KINDS, Doc, read_time, strings
from reflectory.ledger.index import TAUGHT, cards_of, lesson_of, owner_of
from reflectory.ledger.learning.review import waits
from reflectory.ledger.stores.base import Transaction


@dataclass(frozen=True)
class Erased:
    """What was removed.

    `examples`, `lessons` and `reviews` were in the `entries`, and `vectors` were their embeddings. `threads` are a
    checkpointer's.
    """

    entries: int = 0
    examples: int = 0
    lessons: int = 0
    reviews: int = 0
    threads: int = 0
    vectors: int = 0

    def __str__(self) -> str:
        entries, examples, lessons, reviews, threads, vectors = (f"{name} {n:,}" for name, n in vars(self).items())
        embedded = f", {vectors}" if self.vectors else ""
        return f"Removed: {entries} (with {examples}, {lessons}, waiting {reviews}{embedded}), {threads}."


def erase(tx: Transaction, goes: Callable[[Doc], bool]) -> Erased:
    """The entries that stay lose their links to those that go."""
    counts, ids = Counter[str](), []
    for doc in (doc for kind in KINDS for doc in tx.scan(kind) if goes(doc)):
        ids.append(doc["id"])
        counts["examples"] += bool(doc.get(TAUGHT)) or any(card.kind != "lesson" for card in cards_of(doc))
        counts["lessons"] += lesson_of(doc) is not None
        counts["reviews"] += waits(doc, everything=False)
    vectors = tx.count_vectors()
    for entry_id in ids:
        tx.remove(entry_id)
    counts["vectors"] = vectors - tx.count_vectors()
    gone = set(ids)
    for doc in {doc["id"]: doc for entry_id in ids for doc in tx.linking(entry_id)}.values():
        if gone.intersection(related := strings(doc.get("related_entries"))):
            tx.put(doc | {"related_entries": [other for other in related if other not in gone]})
    return Erased(len(ids), **counts)


def is_of(scope: str, doc: Doc) -> bool:
    return owner_of(doc)[1] == scope


def has_aged(before: datetime, doc: Doc) -> bool:
    """A run that has ended, of which no person has said anything, and that no goal's work is linked to."""
    changed = read_time(doc.get("updated_at")) or read_time(doc.get("created_at"))
    is_kept = doc.get("feedback") or doc.get("related_entries") or doc.get("stop_reason") == "needs_input"
    return bool(doc.get("run_id")) and not is_kept and changed is not None and changed < before
