"""A ledger in Postgres, which many machines can share. It needs the `postgres` extra."""

import re
import time
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any
from urllib.parse import unquote

from reflectory.ledger.errors import ConnectionLostError, LedgerError, UsageError
from reflectory.ledger.stores.queries import Connection
from reflectory.ledger.stores.sql import SqlStore

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise UsageError("A Postgres ledger needs its driver. Run: pip install 'reflectory[postgres]'") from None

RECONNECT_SECONDS = 30

# One writer at a time for each schema, as in SQLite: ids have no gaps and no change is lost to a race.
# The time-outs free the lock of a client that froze, and end the wait for it.
_WRITE = """BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = '90s'; SET LOCAL idle_in_transaction_session_timeout = '60s';
SELECT pg_advisory_xact_lock(1380271692, hashtext(coalesce(current_schema(), '')))"""
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_DEFAULTS = {"connect_timeout": "10", "application_name": "reflectory", "keepalives_idle": "30"}
_PASSWORD_OPTION = re.compile(r"(?<=[?&])((?:ssl)?password=)([^&]*)", re.IGNORECASE)
_HOST = r"(?:\[[^\]]*\]|[^:,/?]*)(?::[0-9]{0,5})?"
_HOSTS = re.compile(rf"{_HOST}(?:,{_HOST})*(?:[/?]|$)")
_FORM = "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE"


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
        _, slashes, rest = url.partition("://")
        if not slashes:
            raise UsageError(f"The Postgres URL lacks a slash. {_FORM}.")
        self._secrets = [match[2] for match in _PASSWORD_OPTION.finditer(rest)]
        login, at, address = _PASSWORD_OPTION.sub(r"\1***", rest).rpartition("@")
        user, colon, password = login.partition(":")
        if re.search(r"[@/]", login):  # The driver would take a part of the password for the host, and print it.
            raise UsageError("The Postgres URL has an @ or a / in its login or options. Write them as %40 and %2F.")
        if not _HOSTS.match(address):  # Such as USER:PASSWORD without its @, which would be printed as a port.
            raise UsageError(f"The Postgres URL has no HOST:PORT that can be read. {_FORM}.")
        self._secrets.append(password)
        self.location = f"postgresql://{user}{colon and ':***'}{at}{address}"
        try:
            self._options = {**_DEFAULTS, **conninfo_to_dict(f"postgresql://{rest}"), "client_encoding": "UTF8"}
        except (psycopg.Error, UnicodeError):
            raise UsageError(
                f"{self.location} is not a Postgres URL. {_FORM}, with signs such as % in the password percent-encoded."
            ) from None
        self._was_up = False
        super().__init__(self.location)

    def _start(self, idle: Connection | None, write: bool) -> Connection:
        """Wait for a server that is restarting. One that was never reached is reported at once."""
        deadline, pause = time.monotonic() + RECONNECT_SECONDS, 0.0
        while True:
            connection = idle
            try:
                connection = idle or _Connection(self._options)
                connection.execute(_WRITE if write else _READ)
            except BaseException as error:
                if connection:
                    connection.close()
                restarting = "the database system is" in str(error) or (self._was_up and _is_cut(error))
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
        cause = " ".join(str(error).split())
        for secret in filter(None, self._secrets):
            cause = cause.replace(secret, "***").replace(unquote(secret), "***")
        return (ConnectionLostError if _is_cut(error) else LedgerError)(
            f"The Postgres ledger at {self.location} cannot be used: {cause.rstrip('.')}. "
            "Check that the server is up, and that the database, the login and its rights are as the URL says."
        )


def _is_cut(error: BaseException) -> bool:
    """Whether the connection broke or the server is shutting down, as opposed to refusing a statement."""
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P"))
