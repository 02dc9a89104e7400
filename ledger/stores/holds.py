"""Holds: names that one worker at a time may have, and that the system frees when their process dies.

A hold tells work that is under way from work that a crash cut short. No promise rests on it: what must happen once
is claimed by a write. So where a hold cannot reach other processes, it still works within this one.
"""

import os
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from reflectory.ledger.digests import digest


class Holds:
    """The names that this process holds. A subclass shows them to other processes too."""

    def __init__(self) -> None:
        self._pid = 0

    def _own(self) -> threading.RLock:
        """The lock on this process's holds. A forked child has none of its parent's."""
        with _STARTING:
            if self._pid != os.getpid():
                self._pid, self._lock, self._held = os.getpid(), threading.RLock(), set[int]()
            return self._lock

    def _take(self, number: int) -> bool:
        """Take it from other processes. `_held` has those that were taken before."""
        return True

    def _release(self, number: int) -> None:
        """Give it back to other processes. `_held` has those that are left."""


class Hold:
    """One use of a name, for a `with` block. `take` may be called from any thread, and does nothing after the block."""

    def __init__(self, holds: Holds, name: str) -> None:
        self._holds, self._number = holds, digest(name) % 2**62
        self._taken = self._closed = False

    def take(self) -> bool:
        """Whether the name is now this block's. It does not wait."""
        holds = self._holds
        with holds._own():
            if not (self._taken or self._closed or self._number in holds._held) and holds._take(self._number):
                self._taken = True
                holds._held.add(self._number)
            return self._taken

    def __enter__(self) -> "Hold":
        return self

    def __exit__(self, *error: object) -> None:
        with self._holds._own():
            if self._taken and self._number in self._holds._held:
                self._holds._held.remove(self._number)
                self._holds._release(self._number)
            self._taken, self._closed = False, True


class _FileHolds(Holds):
    """Each name is a lock on one byte of an empty file, so any number of them take one descriptor."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path
        self._file: int | None = None

    def _take(self, number: int) -> bool:
        import fcntl

        try:
            if not self._held:
                self._file = None
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        except OSError:  # The write that follows will say what is wrong with this folder.
            pass
        try:
            if self._file is not None:
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
        except (BlockingIOError, PermissionError):
            self._close_if_unused()
            return False
        except OSError:  # Some network file systems have no locks.
            pass
        return True

    def _release(self, number: int) -> None:
        import fcntl

        if self._file is not None:
            with suppress(OSError):
                fcntl.lockf(self._file, fcntl.LOCK_UN, 1, number)
        self._close_if_unused()

    def _close_if_unused(self) -> None:
        if self._file is not None and not self._held:
            os.close(self._file)
            self._file = None


def holds_beside(file: Path) -> Holds:
    """The holds of all who use this file."""
    real = file.resolve()
    with _STARTING:
        return _holds_in(real.with_name(f".{real.name.lstrip('.')}.holds"))


@cache
def _holds_in(path: Path) -> Holds:
    """One for each file, since closing any descriptor of a file drops all the process's locks on it."""
    return Holds() if sys.platform == "win32" else _FileHolds(path)


_STARTING = threading.Lock()
