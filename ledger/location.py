"""From what a user typed to the store that it names."""

import os
import re
from pathlib import Path
from typing import TypeAlias

from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.stores.base import Store
from reflectory.ledger.stores.memory import MemoryStore

Location: TypeAlias = str | os.PathLike[str]

_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_URL = re.compile(r"\s*([A-Za-z][\w+.-]+):/")
_CHOICES = "Give a folder, a file ending in .db, or a postgresql:// URL."


def open_store(location: Location | None) -> Store:
    """Each store is imported only when it is asked for, which keeps the start quick."""
    if location is None or location == ":memory:":
        return MemoryStore()
    path = path_of(location)
    if path is None:
        from reflectory.ledger.stores.postgres import PostgresStore

        return PostgresStore(os.fspath(location).strip())
    if path.suffix.lower() in _SQLITE_SUFFIXES and not os.path.isdir(path):
        from reflectory.ledger.stores.sqlite import SqliteStore

        return SqliteStore(path)
    from reflectory.ledger.stores.folder import FolderStore

    return FolderStore(path)


def path_of(location: Location) -> Path | None:
    """The absolute path, so that a later change of directory does not move the ledger. None for Postgres."""
    text = os.fspath(location) if isinstance(location, os.PathLike) else location
    if not isinstance(text, str):
        raise UsageError(f"A ledger's location cannot be of type {type(location).__name__}. {_CHOICES}")
    if url := _URL.match(text):
        if url[1].lower().split("+")[0] in ("postgresql", "postgres"):
            return None
        raise UsageError(f"A ledger cannot be kept at a {url[1]}:// address. {_CHOICES}")
    if re.search(r"(?:^|\s)(?:password|dbname)\s*=|^[^/\\]+:[^/\\]*@", text):
        raise UsageError("The ledger's location looks like a database login. Write postgresql://USER:PASSWORD@HOST/DB.")
    if not text.strip() or "\0" in text:
        raise UsageError(f"{text!r} is not a ledger's location. {_CHOICES}")
    return Path(os.path.abspath(os.path.expanduser(text)))


def require_existing(location: Location) -> None:
    path = path_of(location)
    if path is not None and not os.path.exists(path):
        raise LedgerError(f"There is no ledger at {path}. Check the path; a ledger is made by its first entry.")
