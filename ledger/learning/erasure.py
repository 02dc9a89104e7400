"""Removing entries for good: all of one scope, or the old ones that nobody vouched for."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from reflectory.ledger.effects import drop_results
from reflectory.ledger.entry import KINDS, read_time
from reflectory.ledger.erasures import note_erasure
from reflectory.ledger.index import cards_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store, Transaction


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


def erase(tx: Transaction, goes: Callable[[StoredRun], bool]) -> Erased:
    """The entries that stay lose their links to those that go."""
    counts, ids = Counter[str](), []
    for run in filter(goes, (StoredRun(doc) for kind in KINDS for doc in tx.scan(kind))):
        ids.append(run.id)
        counts["examples"] += run.is_taught or any(card.kind != "lesson" for card in cards_of(run.doc))
        counts["lessons"] += run.lesson is not None
        counts["reviews"] += run.waits
    vectors = tx.count_vectors()
    for entry_id in ids:
        tx.remove(entry_id)
    counts["vectors"] = vectors - tx.count_vectors()
    gone = set(ids)
    for doc in {doc["id"]: doc for entry_id in ids for doc in tx.linking(entry_id)}.values():
        if gone.intersection(related := StoredRun(doc).related_entries):
            tx.put(doc | {"related_entries": [other for other in related if other not in gone]})
    return Erased(len(ids), **counts)


def erase_scope(scope: str, tx: Transaction) -> Erased:
    for key, mark in tx.marks().items():
        if mark.get("scope") == scope:
            tx.set_mark(key, None)
    note_erasure(tx, scope)
    return erase(tx, lambda run: run.scope == scope)


def erase_aged(before: datetime, tx: Transaction) -> Erased:
    """Of the old runs that stay, only a paused one keeps its evidence."""
    drop_results(tx, lambda mark: _is_before(read_time(mark.get("at")), before))
    erased = erase(tx, partial(_has_aged, before))
    runs = (StoredRun(doc) for doc in tx.scan("reflection") if "evidence" in doc)
    for entry_id in [run.id for run in runs if not run.is_paused and _is_before(run.changed_at, before)]:
        tx.put({name: value for name, value in tx.require(entry_id).items() if name != "evidence"})
    return erased


def drop_history(store: Store, run_ids: Sequence[str]) -> None:
    """Take the earlier turns out of these runs' evidence, since one of those turns is being forgotten."""
    with store.transaction() as tx:
        for run in map(StoredRun, filter(None, map(tx.run, run_ids))):
            if run.evidence.history:
                run.evidence.doc.update(history=[], cut=True)
                tx.put(run.doc)


def _has_aged(before: datetime, run: StoredRun) -> bool:
    """A run that has ended, of which no person has said anything, and that no goal's work is linked to."""
    if not run.is_run or run.stop_reason == "needs_input":
        return False
    if run.as_written("feedback") or run.as_written("related_entries"):  # Also what a person wrote in another form.
        return False
    if run.corrected_at and cards_of(run.doc):
        return False
    return _is_before(run.changed_at, before)


def _is_before(moment: datetime | None, limit: datetime) -> bool:
    return moment is not None and moment < limit
