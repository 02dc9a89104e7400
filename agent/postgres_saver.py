"""LangGraph's Postgres saver, on a pool that reconnects. It needs the `postgres` extra."""

import time
import weakref
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol

from reflectory.ledger.errors import LedgerError, UsageError

try:
    import psycopg
    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg.rows import dict_row
    from psycopg_pool import ConnectionPool
except ImportError:
    raise UsageError("A Postgres checkpointer needs its driver. Run: pip install 'reflectory[postgres]'") from None

_OPTIONS: dict[str, Any] = {"autocommit": True, "prepare_threshold": None, "row_factory": dict_row}


def open_postgres(url: str, serde: SerializerProtocol) -> "BaseCheckpointSaver[Any]":
    url = "postgresql:" + url.split(":", 1)[1]
    try:
        with psycopg.connect(url, connect_timeout=10, **_OPTIONS) as connection:
            # Polled: the migrations build indexes concurrently, which waits for any session that waits for a lock.
            while not connection.execute("SELECT 1 WHERE pg_try_advisory_lock(1380271693)").fetchone():
                time.sleep(0.05)
            PostgresSaver(connection).setup()  # type: ignore[arg-type]
    except psycopg.Error as error:
        raise LedgerError(f"The Postgres checkpointer cannot be opened ({type(error).__name__}).") from None
    pool: Any = ConnectionPool(url, kwargs=_OPTIONS, min_size=1, check=ConnectionPool.check_connection, open=True)
    saver = PostgresSaver(pool, serde=serde)
    weakref.finalize(saver, pool.close)
    return saver
