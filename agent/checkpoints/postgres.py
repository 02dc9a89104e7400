"""LangGraph's Postgres saver, on connections that outlast a restart. It needs the `postgres` extra."""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol

from reflectory.ledger.errors import LedgerError, UsageError

try:
    import psycopg
    from langgraph.checkpoint.postgres import BasePostgresSaver, PostgresSaver
    from psycopg.rows import dict_row
except ImportError:
    raise UsageError("A Postgres checkpointer needs its driver. Run: pip install 'reflectory[postgres]'") from None

from reflectory.ledger.stores.postgres import Server, ServerHolds

T = TypeVar("T")

POOL_SIZE = 3  # The holds on its threads take one more.
SET_UP_SECONDS = 90
_SET_UP_LOCK = 1380271693


def open_postgres(url: str, serde: SerializerProtocol) -> "BaseCheckpointSaver[Any]":
    server = Server(url, "checkpointer", partial(psycopg.connect, row_factory=dict_row), POOL_SIZE)
    _call(server, _set_up)
    return PostgresCheckpointer(server, serde)


def _call(server: Server[Any], work: "Callable[[psycopg.Connection[Any]], T]") -> T:
    """It may do the work twice, which is safe: every write of the saver is idempotent."""

    def once() -> T:
        with server.turn():
            connection, value = server.take(work)
            server.keep(connection)
            return value

    return server.patiently(once)


def _set_up(connection: "psycopg.Connection[Any]") -> None:
    """Tables that are up to date are left alone, so a login that may not create any can still use them."""
    listed = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'checkpoint_migrations'"
    newest = "SELECT 1 FROM checkpoint_migrations WHERE v >= %s"
    last = len(PostgresSaver.MIGRATIONS) - 1
    if connection.execute(listed).fetchone() and connection.execute(newest, [last]).fetchone():
        return
    deadline = time.monotonic() + SET_UP_SECONDS
    # Polled: the migrations build indexes concurrently, which waits for any session that waits for a lock.
    while not connection.execute("SELECT 1 WHERE pg_try_advisory_lock(%s)", [_SET_UP_LOCK]).fetchone():
        if time.monotonic() > deadline:
            raise LedgerError(
                f"Another process has been making the Postgres checkpointer's tables for {SET_UP_SECONDS} s. "
                "It may be waiting for a transaction that was left open: look in pg_stat_activity."
            )
        time.sleep(0.05)
    PostgresSaver(connection).setup()  # If it fails, the connection closes and frees the lock.
    connection.execute("SELECT pg_advisory_unlock(%s)", [_SET_UP_LOCK])


class PostgresCheckpointer(BasePostgresSaver):
    """Hands each call to a `PostgresSaver` of its own, since one of those serves a single thread at a time."""

    def __init__(self, server: Server[Any], serde: SerializerProtocol) -> None:
        super().__init__(serde=serde)
        self._server, self.holds = server, ServerHolds(server)

    def _call(self, work: Callable[[PostgresSaver], T]) -> T:
        return _call(self._server, lambda connection: work(PostgresSaver(connection, serde=self.serde)))

    def get_tuple(self, *args: Any, **options: Any) -> Any:
        return self._call(lambda saver: saver.get_tuple(*args, **options))

    def put(self, *args: Any, **options: Any) -> Any:
        return self._call(lambda saver: saver.put(*args, **options))

    def put_writes(self, *args: Any, **options: Any) -> None:
        self._call(lambda saver: saver.put_writes(*args, **options))

    def list(self, *args: Any, **options: Any) -> Iterator[Any]:
        return iter(self._call(lambda saver: [*saver.list(*args, **options)]))

    def delete_thread(self, thread_id: str) -> None:
        self._call(lambda saver: saver.delete_thread(thread_id))

    def prune(self, *args: Any, **options: Any) -> None:
        self._call(lambda saver: saver.prune(*args, **options))

    async def aprune(self, *args: Any, **options: Any) -> None:
        await asyncio.to_thread(self.prune, *args, **options)

    def __repr__(self) -> str:
        return f"PostgresCheckpointer({self._server.location!r})"
