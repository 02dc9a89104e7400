"""A ledger in Postgres, which many machines can share. It needs the `postgres` extra."""

import time
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.stores.queries import Connection
from reflectory.ledger.stores.sql import SqlStore

try:
    import psycopg
except ImportError:
    raise UsageError("A Postgres ledger needs its driver. Run: pip install 'reflectory[postgres]'") from None

from reflectory.ledger.stores.postgres_address import Address, is_cut

RECONNECT_SECONDS = 30

# One writer at a time for each schema, as in SQLite: ids have no gaps and no change is lost to a race.
# The time-outs free the lock of a client that froze, and end the wait for it.
_WRITE = """BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = '90s'; SET LOCAL idle_in_transaction_session_timeout = '60s';
SELECT pg_advisory_xact_lock(1380271692, hashtext(coalesce(current_schema(), '')))"""
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"


class _Connection:
    def __init__(self, options: dict[str, Any]) -> None:
        self._raw = psycopg.connect(autocommit=True, **options)

    def execute(self, statement: str, values: Sequence[Any] = (), /) -> Any:
        return self._raw.execute(statement.replace("?", "%s"), values or None)

    def executemany(self, statement: str, rows: Sequence[Sequence[Any]], /) -> None:
        self._raw.cursor().executemany(statement.replace("?", "%s"), rows)

    def close(self) -> None:
        self._raw.close()


class PostgresStore(SqlStore):
    dialect = MappingProxyType(
        {"serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "keyed": "", "bytewise": 'COLLATE "C"'}
    )
    has_migrations = (
        "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'reflectory_migrations'"
    )
    driver_error = psycopg.Error

    def __init__(self, url: str) -> None:
        self._address = Address(url, "ledger")
        self._was_up = False
        super().__init__(self._address.location)

    def _start(self, idle: Connection | None, write: bool) -> Connection:
        """Wait for a server that is restarting. One that was never reached is reported at once."""
        deadline, pause = time.monotonic() + RECONNECT_SECONDS, 0.0
        while True:
            connection = idle
            try:
                connection = idle or _Connection(self._address.options)
                connection.execute(_WRITE if write else _READ)
            except BaseException as error:
                if connection:
                    connection.close()
                restarting = "the database system is" in str(error) or (self._was_up and is_cut(error))
                if not restarting or time.monotonic() > deadline:
                    if isinstance(error, psycopg.Error):  # Not ConnectionLostError: nobody should wait again.
                        raise LedgerError(str(self._explain(error))) from None
                    raise
                self.close()  # The other idle connections died with this one.
                time.sleep(pause)
                idle, pause = None, min(1.0, 2 * pause + 0.05)
            else:
                self._was_up = True
                return connection

    def _explain(self, error: Exception) -> LedgerError:
        return self._address.explain(error)
