"""The ledger as users meet it."""

from collections.abc import Callable
from contextlib import closing
from datetime import date, datetime
from types import EllipsisType
from typing import TYPE_CHECKING, Literal, Self

from reflectory.ledger.confidence.trust import Trust
from reflectory.ledger.entry import stamp
from reflectory.ledger.errors import UsageError
from reflectory.ledger.learning.embeddings import Embeddings, as_embeddings
from reflectory.ledger.learning.learner import Learning, given
from reflectory.ledger.location import Location, open_store, path_of, require_existing
from reflectory.ledger.schedule.reviewing import Reviewing
from reflectory.ledger.stats import Stats, summarize
from reflectory.ledger.stores.memory import MemoryStore
from reflectory.ledger.transfer.copying import export_folder, load
from reflectory.ledger.transfer.spreadsheet import export_csv
from reflectory.ledger.verification import Verification, verify

if TYPE_CHECKING:
    from pandas import DataFrame


class Ledger(Learning, Reviewing):
    """An agent's runs and what it learned from them, beside goals, tasks and a schedule. It needs no model.

    `location` is a folder of JSON files, a SQLite file (`*.db`) or a `postgresql://` URL. Without one the ledger is
    in memory and keeps its newest runs. `clock` gives the time. Threads may share a ledger, and processes may share
    its location.

    `embeddings` adds meaning to recall. It is any LangChain `Embeddings`, or "local" for a small English model that
    runs on this machine and needs the `embeddings` extra. The vectors are stored in the ledger under the object's
    class and settings. If you write such a class yourself, give it a `model` attribute that names its model.
    """

    def __init__(
        self,
        location: Location | None = None,
        *,
        embeddings: Embeddings | Literal["local"] | None = None,
        clock: Callable[[], datetime] | None = None,
    ) -> None:
        self.embeddings = None if embeddings is None else as_embeddings(embeddings)
        super().__init__(open_store(location), clock=clock)
        if self.embeddings is not None:
            from reflectory.ledger.learning.vectors import VectorIndex  # NumPy is slow to import.

            self.vectors = VectorIndex(self.store, self.embeddings)
        self.trust = Trust(self.store, self.vectors)
        """Gives the ledger's own answer, and weighs answers against people's verdicts, for agents with `max_error`."""
        self._trust = self.trust  # The name that `nodes/reflection/weighing.py` uses.

    def _on_erasure(self) -> None:
        self.trust.clear()

    @property
    def in_memory(self) -> bool:
        """Whether the entries end with this process."""
        return isinstance(self.store, MemoryStore)

    @property
    def location(self) -> str:
        """Where the ledger is, without any password."""
        return self.store.location

    def stats(
        self,
        *,
        name: str | EllipsisType | None = ...,
        scope: str | EllipsisType | None = ...,
        since: datetime | date | str | None = None,
        until: datetime | date | str | None = None,
    ) -> Stats:
        """Success, rescue and cost figures over the runs: of every agent, scope and time unless one is given."""
        return summarize(self._select("reflection", since, until, given(name=name, scope=scope)))

    def to_dataframe(
        self,
        rows: Literal["runs", "attempts"] = "runs",
        *,
        name: str | EllipsisType | None = ...,
        scope: str | EllipsisType | None = ...,
        since: datetime | date | str | None = None,
        until: datetime | date | str | None = None,
    ) -> "DataFrame":
        """A row for each run that `stats` counts, or for each attempt of those runs. It needs pandas."""
        from reflectory.ledger.display.frames import ledger_frame

        return ledger_frame(self._select("reflection", since, until, given(name=name, scope=scope)), rows)

    def verify(self, *, fix: bool = False) -> Verification:
        """Report stale checksums, broken links and unreadable fields.

        `fix` renews a folder's checksums or a database's index after an edit by hand. It changes no entry.
        """
        if fix:
            self.store.mend()
        return verify(self.store)

    def export(self, folder: Location, *, overwrite: bool = False) -> int:
        """Write every entry to a Structure DNA folder, or to a file ending in `.csv`. Returns how many.

        A file or a folder whose content would be lost is refused, unless `overwrite` is set.
        """
        path = path_of(folder)
        if path is None or path.suffix.lower() in (".db", ".sqlite", ".sqlite3", ".json", ".ics", ".xlsx"):
            raise UsageError(
                "A ledger is exported to a folder or a .csv file. To fill a database, open that one and import this."
            )
        if path.suffix.lower() == ".csv":
            return export_csv(self._select(None, None, None, {}), path, overwrite=overwrite)
        return export_folder(self.store, path, overwrite=overwrite, now=stamp(self.clock()))

    def load(self, folder: Location, *, trust: bool = False, renumber: bool = False) -> int:
        """Add the entries of a folder, or of any other ledger, all or none. Returns how many were new.

        Imported runs are not recalled until a person confirms them, unless `trust` says that the ledger is your own.
        An id that another entry has here is refused, unless `renumber` gives the incoming entry a new one.
        """
        require_existing(folder)
        with closing(open_store(folder)) as source:
            return load(self.store, source, trust=trust, renumber=renumber)

    def close(self) -> None:
        """Release database connections. Everything is already saved, and a later call connects again."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _repr_html_(self) -> str:
        from reflectory.ledger.display.entries import ledger_html

        return ledger_html(self)

    def __repr__(self) -> str:
        return "Ledger()" if self.in_memory else f"Ledger({self.location!r})"
