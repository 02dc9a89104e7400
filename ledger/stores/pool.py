"""The pool of connections behind a SQLite ledger, a Postgres ledger and the Postgres checkpointer.

psycopg's own pool cannot stand in: its threads do not outlive a fork, and it reports a refused login as a time-out.
"""

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any, Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class _Share:
    """One process's part of a pool. A forked child must neither use nor close its parent's connections."""

    def __init__(self, size: int) -> None:
        self.idle: list[Any] = []
        self.slots, self.writer = threading.BoundedSemaphore(size), threading.Lock()


class Pool(Generic[T]):
    """Connections that are opened as they are needed, and closed when the pool is collected."""

    def __init__(self, connect: Callable[[], T], size: int) -> None:
        self._connect, self._size = connect, size
        self._shares: dict[int, _Share] = {}
        weakref.finalize(self, _close_idle, self._shares)

    def _share(self) -> _Share:
        return self._shares.get(os.getpid()) or self._shares.setdefault(os.getpid(), _Share(self._size))

    def turn(self, *, write: bool = False) -> AbstractContextManager[object]:
        """Hold this while using a connection. There are `size` turns, and one more that writers share."""
        return self._share().writer if write else self._share().slots

    def take(self, work: Callable[[T], R]) -> tuple[T, R]:
        """A connection to hand back with `keep`, and what `work` did on it. If that fails, the connection is closed."""
        connection: Any = None
        with suppress(IndexError):
            connection = self._share().idle.pop()
        connection = connection or self._connect()
        try:
            return connection, work(connection)
        except BaseException:
            connection.close()
            raise

    def keep(self, connection: T) -> None:
        self._share().idle.append(connection)

    def close(self) -> None:
        """Close the idle connections. The pool can still be used."""
        _close_idle(self._shares)


def _close_idle(shares: Mapping[int, _Share]) -> None:
    with suppress(KeyError, IndexError):
        while True:
            shares[os.getpid()].idle.pop().close()
