"""A ledger in one SQLite file, which many processes of one machine can share."""

import os
import sqlite3
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from types import MappingProxyType
from weakref import WeakValueDictionary

from reflectory.ledger.errors import LedgerError
from reflectory.ledger.stores.holds import holds_beside
from reflectory.ledger.stores.journal import explained
from reflectory.ledger.stores.pool import Pool
from reflectory.ledger.stores.queries import Connection
from reflectory.ledger.stores.sql import POOL_SIZE, SqlStore
from reflectory.ledger.stores.waiting import patience

# The limit shrinks the write-ahead log again after a large import.
_SETTINGS = ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "journal_size_limit = 16000000")
_REMEDIES = {
    sqlite3.SQLITE_NOTADB: "It was left alone; choose another file",
    sqlite3.SQLITE_CORRUPT: "Restore a copy, or try the `.recover` command of sqlite3",
    sqlite3.SQLITE_BUSY: "Nothing was changed; try again when the process that is writing has finished",
}


_STORES: "WeakValueDictionary[int, SqliteStore]" = WeakValueDictionary()


def _close_before_fork() -> None:
    """A child of a process with an open connection takes no file locks, and its writes can be lost without an error."""
    for reference in _STORES.valuerefs():
        if store := reference():
            store.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_before_fork)


def _code(error: Exception) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _connect(path: Path) -> Connection:
    deadline = time.monotonic() + (seconds := patience())
    while True:
        connection = sqlite3.connect(path, timeout=seconds, isolation_level=None, check_same_thread=False)
        try:
            for setting in _SETTINGS:
                connection.execute(f"PRAGMA {setting}")
            return connection
        except sqlite3.Error as error:
            connection.close()
            # The switch to WAL ignores the time-out when several processes create the file at once.
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class SqliteStore(SqlStore):
    dialect = MappingProxyType(
        {"serial": "INTEGER PRIMARY KEY", "keyed": "WITHOUT ROWID", "bytewise": "", "bytes": "BLOB"}
    )
    has_migrations = "SELECT 1 FROM sqlite_master WHERE name = 'reflectory_migrations'"
    driver_error = sqlite3.Error

    def __init__(self, path: Path) -> None:
        self.path = path
        with explained(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(str(path), Pool(partial(_connect, path), POOL_SIZE), holds_beside(path))
        _STORES[id(self)] = self

    def _start(self, write: bool) -> Connection:
        def begin(connection: Connection) -> None:
            connection.execute(f"PRAGMA busy_timeout = {patience() * 1000:.0f}")
            # A plain BEGIN that later writes fails at once if another process has written, without waiting.
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")

        return self._pool.take(begin)[0]

    def _explain(self, error: Exception) -> LedgerError:
        remedy = _REMEDIES.get(_code(error), "Nothing was changed; check the path, its permissions and the free space")
        return LedgerError(f"The SQLite ledger at {self.path} cannot be used: {error}. {remedy}.")

    def inspect(self) -> tuple[list[str], list[str]]:
        with self._begin(False) as tx:
            errors = [f"{self.path.name}: {fault}" for (fault,) in tx.rows("PRAGMA quick_check") if fault != "ok"]
        return (errors, []) if errors else super().inspect()

    def purge(self) -> None:
        # The write-ahead log holds old pages. If a reader is in the way, a later checkpoint overwrites them.
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.path, timeout=0.2)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def compact(self) -> None:
        super().compact()
        with closing(sqlite3.connect(self.path, timeout=patience())) as connection:
            rewrite(connection, f"ledger at {self.path}")


def rewrite(connection: sqlite3.Connection, what: str) -> None:
    """Leave no deleted text in a SQLite file's free pages or its write-ahead log."""
    try:
        connection.execute("VACUUM")
        problem = "another process is reading it" * connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    except sqlite3.Error as error:
        problem = str(error)
    if problem:
        raise LedgerError(f"The files of the {what} may still hold what was removed: {problem}. Run this again.")
