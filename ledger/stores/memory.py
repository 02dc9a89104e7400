"""The default store: it writes no file, and drops its oldest runs to stay bounded."""

import json
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from reflectory.ledger.entry import encode
from reflectory.ledger.errors import UsageError
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.stores.holds import Holds
from reflectory.ledger.stores.table import HeldEntry, Table

# Each class of run has its own allowance, so that a flood of plain runs cannot push out what was learned.
LIMITS = {"plain": 1_000, "learned": 1_000, "confirmed": 20_000}
MAX_CHARACTERS = 32_000_000


class MemoryStore(Store):
    def __init__(self) -> None:
        super().__init__("memory", Holds())
        self._table = Table()
        self._lock = threading.Lock()
        self._queues: dict[str, OrderedDict[str, int]] = {name: OrderedDict() for name in LIMITS}
        self._sizes = dict.fromkeys(LIMITS, 0)

    @contextmanager
    def _begin(self, write: bool) -> Iterator[Transaction]:
        with self._lock:
            if not write:
                yield self._table
                return
            with self._table.change():
                yield self._table
            self._evict()

    def require_room(self) -> None:
        sizes = {**self._queues["confirmed"]}
        for entry_id in self._table.before:
            if _class_of(row := self._table.rows[entry_id]) == "confirmed":
                sizes[entry_id] = len(row.text)
        if len(sizes) > LIMITS["confirmed"] or sum(sizes.values()) > MAX_CHARACTERS:
            raise UsageError(
                f"A ledger in memory holds {LIMITS['confirmed']:,} examples of {MAX_CHARACTERS:,} characters in all. "
                'Nothing was taught; give the agent ledger="runs.db".'
            )

    def _evict(self) -> None:
        for entry_id, old in self._table.before.items():
            if old and (name := _class_of(old)):
                self._sizes[name] -= self._queues[name].pop(entry_id)
            if (row := self._table.rows.get(entry_id)) and (name := _class_of(row)):
                if name == "confirmed" and self._sizes[name] + len(row.text) > MAX_CHARACTERS // 2:
                    row = self._without_evidence(entry_id, row)
                self._queues[name][entry_id] = len(row.text)
                self._sizes[name] += len(row.text)
        for name, queue in self._queues.items():
            while len(queue) > LIMITS[name] or (self._sizes[name] > MAX_CHARACTERS and len(queue) > 1):
                entry_id, size = queue.popitem(last=False)
                self._sizes[name] -= size
                self._table.place(entry_id, None)

    def _without_evidence(self, entry_id: str, row: HeldEntry) -> HeldEntry:
        """A settled run's documents must not push out what people taught."""
        doc = json.loads(row.text)
        if doc.pop("evidence", None):
            self._table.place(entry_id, row := row._replace(text=encode(doc)))
        return row


def _class_of(row: HeldEntry) -> str | None:
    """None for what is never dropped: goals, tasks, the schedule, the profile and people's own reflections."""
    if row.facts.key is None:
        return None
    # A run that was called wrong has no card. If it went first, the verdicts that are left would flatter the agent.
    if row.facts.judged or any(card.rank for card in row.facts.cards):
        return "confirmed"
    # If audits went with the plain runs, nothing would show that nobody reviews them.
    return "learned" if row.facts.cards or row.facts.awaited else "plain"
