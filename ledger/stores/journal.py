"""Replace several files of a folder as one change, whenever the process dies.

Each new file is written beside the old one and synced. Then a journal that names them appears, by a rename:
that is the commit. Then they are renamed into place. Whoever next takes the lock finishes a change that has
a journal, and discards one that has none.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from reflectory.ledger.entry import KINDS
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.stores.waiting import patience

JOURNAL = ".reflectory.journal"
LOCK = ".reflectory.lock"
UNAPPLIED = ".unapplied"
FILES = (*(f"{kind}.json" for kind in KINDS), "manifest.json")


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turn what the operating system refuses into a LedgerError."""
    try:
        yield
    except OSError as error:
        raise LedgerError(
            f"The ledger at {folder} cannot be used: {error}. Its entries are intact; "
            "check the path, its permissions and the free space, and try again."
        ) from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, having finished or undone what a crash left. The system frees a dead process's lock."""
    from filelock import FileLock, Timeout  # Slow to import, and readers do not need it.

    lock = FileLock(folder / LOCK, timeout=patience())
    with explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(poll_interval=0.005)
        except Timeout:
            raise LedgerError(
                f"Another process has held {folder / LOCK} for {lock.timeout:.0f} s. Nothing was changed; try again "
                "when it has finished."
            ) from None
    try:
        with explained(folder):
            _recover(folder)
        yield
    finally:
        lock.release()


class Change:
    """The files of one change. Use it under the folder's lock, in a `with`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names: list[str] = []

    def __enter__(self) -> "Change":
        return self

    def __exit__(self, *error: object) -> None:
        if error[0] is not None:
            with suppress(OSError):
                _recover(self._folder)

    @contextmanager
    def file(self, name: str) -> Iterator[BinaryIO]:
        self._names.append(name)
        target = self._folder / name
        with _synced(_draft(target)) as file:
            if target.exists():
                shutil.copymode(target, file.name)
            yield file

    def commit(self, seen: Mapping[str, bytes | None]) -> None:
        """`seen` is what the files held when they were read. Editors take no lock, so it is checked again."""
        for name in self._names:
            if read(self._folder / name) != seen.get(name):
                raise LedgerError(
                    f"{self._folder / name} was edited during this change. The edit is kept and nothing else "
                    "was changed; try again."
                )
        journal = self._folder / JOURNAL
        with _synced(_draft(journal)) as file:
            file.write(json.dumps({name: _fingerprint(seen.get(name)) for name in self._names}).encode())
        os.replace(_draft(journal), journal)
        _sync_folder(self._folder)
        for name in self._names:
            os.replace(_draft(self._folder / name), (self._folder / name).resolve())
        _sync_folder(self._folder)
        journal.unlink()


def _recover(folder: Path) -> None:
    journal = folder / JOURNAL
    raw = read(journal)
    if raw is not None:
        try:
            before = dict(json.loads(raw))
        except (ValueError, TypeError):
            raise LedgerError(f"{journal} is damaged. Delete it, then run `reflectory verify`.") from None
        for name in FILES:
            target = folder / name
            if name in before and _draft(target).exists():
                # Someone edited the file after the crash: their version stays, and ours is kept beside it.
                edited = _fingerprint(read(target)) != before[name]
                os.replace(_draft(target), f"{target}{UNAPPLIED}" if edited else target.resolve())
        _sync_folder(folder)
        journal.unlink()
    for name in (*FILES, JOURNAL):
        _draft(folder / name).unlink(missing_ok=True)


def _draft(target: Path) -> Path:
    """Beside the real file, since a rename must neither replace a link nor cross file systems."""
    real = target.resolve() if target.is_symlink() else target
    return real.with_name(f".{real.name.lstrip('.')}.new")


def _fingerprint(raw: bytes | None) -> str | None:
    return None if raw is None else hashlib.sha256(raw).hexdigest()


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
