"""The interface that every store offers.

    with store.transaction() as tx:     # all or nothing, one writer at a time across processes
        goal = tx.add("goal", {"title": "Launch", "status": "open"})
        goal["status"] = "scheduled"
        tx.put(goal)

Entries travel as plain dicts, and each one handed out is the caller's own copy.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

from reflectory.ledger.entry import Doc, Kind, format_id, kind_of, read_doc, standard_id
from reflectory.ledger.errors import LedgerError, NotFoundError, UsageError
from reflectory.ledger.index import Card, Tally
from reflectory.ledger.stores.feed import Changes, Position
from reflectory.ledger.stores.holds import Holds


class Transaction(ABC):
    """A consistent view of a store and, unless it is read-only, a change to it."""

    def get(self, entry_id: str) -> Doc | None:
        text = self.stored(entry_id)
        return None if text is None else read_doc(text)

    def require(self, entry_id: str) -> Doc:
        """The entry with this id, which may be typed loosely (`r-7`). Raises NotFoundError."""
        if not isinstance(entry_id, str):
            raise UsageError(f"An entry's id is text such as 'R-001', not {type(entry_id).__name__}. Pass entry.id.")
        doc = self.get(entry_id) or self.get(standard_id(entry_id))
        if doc is None:
            raise not_found(entry_id)
        return doc

    def scan(self, kind: Kind) -> Iterator[Doc]:
        """The entries of one kind, oldest first."""
        return map(read_doc, self.texts(kind))

    def add(self, kind: Kind, fields: Mapping[str, object]) -> Doc:
        """Store a new entry under the next id of its kind, and return it."""
        entry_id = format_id(kind, self.last_number(kind) + 1)
        while self.stored(entry_id) is not None:  # Someone filed an entry with this letter under another kind.
            entry_id = format_id(kind, int(entry_id[2:]) + 1)
        doc = {"id": entry_id, **fields}
        doc["id"] = entry_id
        self.write(kind, doc)
        return doc

    def add_all(self, kind: Kind, entries: Iterable[Mapping[str, object]]) -> None:
        """`add` for many, which a store may index together."""
        for fields in entries:
            self.add(kind, fields)

    def put(self, doc: Doc) -> None:
        """Replace the entry with this id, or store it as a new one."""
        self.write(kind_of(doc["id"]), doc)

    def linking(self, entry_id: str) -> list[Doc]:
        """The entries that name this one in `related_entries` or `recalled`, oldest first. It uses an index."""
        return [doc for other in self.linking_ids(entry_id) if (doc := self.get(other))]

    def stands(self, card: Card) -> bool:
        """Whether this card stands for its topic, or a rival with the same text does. Only such have a vector."""
        best = self.standing(card.topic)
        return best is not None and best.gist == card.gist

    @abstractmethod
    def stored(self, entry_id: str) -> str | None:
        """The entry's JSON, as it was written."""

    @abstractmethod
    def texts(self, kind: Kind, *, newest_first: bool = False) -> Iterator[str]:
        """The JSON of each entry of one kind, as it was written."""

    @abstractmethod
    def write(self, kind: Kind | None, doc: Doc) -> None:
        """Store an entry and index it. One that exists keeps its kind and its place."""

    @abstractmethod
    def remove(self, entry_id: str) -> None:
        """Delete an entry that exists, and what the index has of it. Its id is not given out again."""

    @abstractmethod
    def last_number(self, kind: Kind) -> int:
        """The highest number that an id of this kind ever had."""

    @abstractmethod
    def reserve(self, kind: Kind, number: int) -> None:
        """Never give out this number or a lower one."""

    @abstractmethod
    def envelope(self, name: str) -> Doc | None:
        """What a Structure DNA file (a kind, or `manifest`) holds besides entries."""

    @abstractmethod
    def set_envelope(self, name: str, envelope: Doc) -> None: ...

    @abstractmethod
    def mark(self, key: str) -> Doc | None:
        """A small record that must outlast the entries: a call that was made, a job's cost, an erasure."""

    @abstractmethod
    def set_mark(self, key: str, mark: Doc | None) -> None:
        """Store a mark, or with None delete it. One that has a `scope` is erased with that scope."""

    @abstractmethod
    def marks(self) -> dict[str, Doc]:
        """Every mark, by its key."""

    @abstractmethod
    def linking_ids(self, entry_id: str) -> list[str]: ...

    @abstractmethod
    def run(self, run_id: str) -> Doc | None:
        """The R-entry of a run, or of a taught example by its `example_id`."""

    @abstractmethod
    def in_line(self, line: int, after: int, limit: int | None) -> list[Doc]:
        """The first entries in a line of the queue whose ids have a number above `after`, by that number."""

    @abstractmethod
    def tallies(self, space: int) -> dict[str, Tally]: ...

    @abstractmethod
    def frequencies(self, space: int, terms: Collection[str]) -> dict[str, int]:
        """How many topics of the space hold each term. Terms that none holds are left out."""

    @abstractmethod
    def topics(self, space: int, term: str, limit: int) -> list[int]:
        """The newest topics that hold a term."""

    @abstractmethod
    def cards(self, topics: Collection[int]) -> list[Card]:
        """The card that stands for each topic: the highest rank, then the newest."""

    @abstractmethod
    def standing(self, topic: int) -> Card | None:
        """The card that stands for a `Card.topic`. What `topics` gives and `cards` takes is the store's own number."""

    @abstractmethod
    def changes(self, space: int, since: Position | None, newest: int | None) -> Changes:
        """The notes that changed since a position. Where that is not known: all of them, or the `newest`."""

    @abstractmethod
    def vectors(self, model: str, keys: Collection[int]) -> dict[int, bytes]:
        """This model's vectors, by `Card.vector_key`. Keys that have none are left out."""

    @abstractmethod
    def keep_vectors(self, model: str, vectors: Mapping[int, bytes]) -> None:
        """Store the vectors of cards that `stands` holds for. Each is erased when that ends."""

    @abstractmethod
    def count_vectors(self) -> int:
        """Of all models."""


class Store(ABC):
    """A place for entries. Threads may share one."""

    location: str
    """Where it is, fit to show: it never holds a password."""

    def __init__(self, location: str, holds: Holds) -> None:
        self.location, self.holds = location, holds
        self._local = threading.local()

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[Transaction]:
        """Open a transaction. An exception undoes it. One opened inside another is part of the outer one."""
        outer: tuple[Transaction, bool] | None = getattr(self._local, "open", None)
        if outer:
            if write and not outer[1]:
                raise LedgerError("The ledger cannot be changed inside a read-only transaction.")
            yield outer[0]
            return
        try:
            with self._begin(write) as tx:
                self._local.open = (tx, write)
                yield tx
        finally:
            self._local.open = None

    @property
    def in_transaction(self) -> bool:
        """Whether this thread has one open."""
        return getattr(self._local, "open", None) is not None

    def read(self) -> AbstractContextManager[Transaction]:
        """Open a read-only transaction."""
        return self.transaction(write=False)

    def scan(self, kind: Kind, *, newest_first: bool = False) -> Iterator[Doc]:
        """The entries of one kind, lazily. No lock is held between them, so the caller may write meanwhile."""
        with self.read() as tx:
            texts = list(tx.texts(kind, newest_first=newest_first))
        yield from map(read_doc, texts)

    @abstractmethod
    def _begin(self, write: bool) -> AbstractContextManager[Transaction]: ...

    def require_room(self) -> None:  # noqa: B027
        """Raise if keeping what people gave in the open change would push out what they gave before."""

    def inspect(self) -> tuple[list[str], list[str]]:
        """The errors and the warnings that only this kind of store can find in itself."""
        return [], []

    def mend(self) -> None:  # noqa: B027
        """Accept the edits that were made by hand: renew what the store derives from its entries."""

    def purge(self) -> None:  # noqa: B027
        """Drop the copies of erased text that the store may still hold."""

    def compact(self) -> None:
        """`purge`, such that nothing of what was removed is left in a file, or else raise."""
        self.purge()

    def close(self) -> None:  # noqa: B027
        """Release connections. Using the store again opens new ones."""


def not_found(entry_id: str) -> NotFoundError:
    """The one answer for an id that does not exist and for an id of another scope."""
    return NotFoundError(
        f"Entry {entry_id[:80]!r} was not found. Check the id and the scope; `reflectory log` lists them."
    )


def no_kind(entry_id: str) -> UsageError:
    return UsageError(f"{entry_id!r} is not an entry's id. Use G-, S-, T-, R- or P- and a number, such as 'G-001'.")
