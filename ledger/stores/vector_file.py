"""A folder's vectors, in a SQLite file beside its JSON files. It is a cache: to lose it costs only time."""

import os
import sqlite3
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from reflectory.ledger.errors import LedgerError
from reflectory.ledger.stores.table import Table
from reflectory.ledger.stores.waiting import patience

NAME = ".reflectory.vectors"

_CREATE = (
    "CREATE TABLE IF NOT EXISTS vectors (card INTEGER, model TEXT, crc INTEGER, vector BLOB, UNIQUE (card, model))"
)


class FolderTable(Table):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._file = folder / NAME

    @contextmanager
    def _opened(self, mode: str) -> Iterator[sqlite3.Connection]:
        address = f"{self._file.as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, uri=True, timeout=patience(5))) as connection, connection:
            connection.execute("PRAGMA secure_delete = ON")
            yield connection

    def vectors(self, model: str, keys: Collection[int]) -> dict[int, bytes]:
        found = {}
        with suppress(sqlite3.Error), self._opened("ro") as file:
            file.execute("BEGIN")
            for key in keys:
                for crc, vector in file.execute(
                    "SELECT crc, vector FROM vectors WHERE card = ? AND model = ?", (key, model)
                ):
                    if isinstance(vector, bytes) and zlib.crc32(vector) == crc:
                        found[key] = vector
        return found

    def keep_vectors(self, model: str, vectors: Mapping[int, bytes]) -> None:
        rows = [(key, model, zlib.crc32(vector), vector) for key, vector in vectors.items()]
        with suppress(sqlite3.Error, OSError):
            try:
                self._insert(rows)
            except sqlite3.Error as error:
                if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                    self._delete()
                    self._insert(rows)

    def _insert(self, rows: list[tuple[int, str, int, bytes]]) -> None:
        if not self._file.exists():  # Whoever may not read the texts may not read their vectors.
            self._file.touch(os.stat(self._file.with_name("reflection.json")).st_mode & 0o666)
        with self._opened("rw") as file:
            file.execute(_CREATE)
            file.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?, ?)", rows)

    def count_vectors(self) -> int:
        with suppress(sqlite3.Error), self._opened("ro") as file:
            wanted = self._wanted()
            return sum(key in wanted for (key,) in file.execute("SELECT card FROM vectors"))
        return 0

    def sweep_vectors(self) -> None:
        """Erase the vectors of the texts that have gone, whoever removed those. Failing that, erase the file."""
        if not self._file.exists():
            return
        with suppress(sqlite3.Error), self._opened("rw") as file:
            # A damaged file may hold a vector where no query finds it.
            if file.execute("PRAGMA integrity_check").fetchall() == [("ok",)]:
                unwanted = {key for (key,) in file.execute("SELECT card FROM vectors")} - self._wanted()
                file.executemany("DELETE FROM vectors WHERE card = ?", [(key,) for key in unwanted])
                file.commit()
                return
        try:
            self._delete()
        except OSError as error:
            raise LedgerError(
                f"{self._file} may still hold the vectors of what was removed ({error.strerror}). Delete that file."
            ) from None

    def _wanted(self) -> set[int]:
        return {card.vector_key for card in self._best.values()}

    def _delete(self) -> None:
        for name in (NAME, f"{NAME}-journal"):
            self._file.with_name(name).unlink(missing_ok=True)
