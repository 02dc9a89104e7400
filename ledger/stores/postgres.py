"""A ledger in Postgres, which many machines can share. It needs the `postgres` extra."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from types import MappingProxyType
from typing import Any, TypeVar
from urllib.parse import unquote

from reflectory.ledger.errors import ConnectionLostError, LedgerError, UsageError
from reflectory.ledger.stores.holds import Holds
from reflectory.ledger.stores.pool import Pool
from reflectory.ledger.stores.queries import Connection
from reflectory.ledger.stores.sql import POOL_SIZE, SqlStore

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise UsageError("A Postgres ledger needs its driver. Run: pip install 'reflectory[postgres]'") from None

T = TypeVar("T")
R = TypeVar("R")

RECONNECT_SECONDS = 30

_DEFAULTS = {"connect_timeout": "10", "application_name": "reflectory", "keepalives_idle": "30"}
_PASSWORD_OPTION = re.compile(r"(?<=[?&])((?:ssl)?password=)([^&]*)", re.IGNORECASE)
_HOST = r"(?:\[[^\]]*\]|[^:,/?]*)(?::[0-9]{0,5})?"
_HOSTS = re.compile(rf"{_HOST}(?:,{_HOST})*(?:[/?]|$)")
_FORM = "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE"

# One writer at a time for each schema, as in SQLite: ids have no gaps and no change is lost to a race.
# The time-outs free the lock of a client that froze, and end the wait for it.
_WRITE = """BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = '90s'; SET LOCAL idle_in_transaction_session_timeout = '60s';
SELECT pg_advisory_xact_lock(1380271692, hashtext(coalesce(current_schema(), '')))"""
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
_PINNED = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0"


class Server(Pool[T]):
    """The connections to a URL, whose password is in neither `location` nor an error. `role` names their use."""

    def __init__(self, url: str, role: str, connect: Callable[..., T], size: int) -> None:
        self._role, self._was_up = role, False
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
            given = conninfo_to_dict(f"postgresql://{rest}")
        except (psycopg.Error, UnicodeError):
            raise UsageError(
                f"{self.location} is not a Postgres URL. {_FORM}, with signs such as % in the password percent-encoded."
            ) from None
        super().__init__(partial(connect, autocommit=True, **{**_DEFAULTS, **given, "client_encoding": "UTF8"}), size)

    def take(self, work: Callable[[T], R]) -> tuple[T, R]:
        def reached(connection: T) -> R:
            self._was_up = True
            return work(connection)

        return super().take(reached)

    def patiently(self, work: Callable[[], R]) -> R:
        """Wait for a server that is restarting, and do the work again. One never reached is reported at once."""
        deadline, pause = time.monotonic() + RECONNECT_SECONDS, 0.0
        while True:
            try:
                return work()
            except psycopg.Error as error:
                restarting = "the database system is" in str(error) or (self._was_up and _is_cut(error))
                explained = LedgerError(str(self.explain(error)))  # Not ConnectionLostError: nobody should wait again.
            if restarting:
                self.close()  # The other idle connections died with this one.
            if not restarting or time.monotonic() > deadline:
                raise explained
            time.sleep(pause)
            pause = min(1.0, 2 * pause + 0.05)

    def explain(self, error: Exception) -> LedgerError:
        cause = " ".join(str(error).split())
        for secret in filter(None, self._secrets):
            cause = cause.replace(secret, "***").replace(unquote(secret), "***")
        return (ConnectionLostError if _is_cut(error) else LedgerError)(
            f"The Postgres {self._role} at {self.location} cannot be used: {cause.rstrip('.')}. "
            "Check that the server is up, and that the database, the login and its rights are as the URL says."
        )


def _is_cut(error: BaseException) -> bool:
    """Whether the connection broke or the server is shutting down, as opposed to refusing a statement."""
    return isinstance(error, psycopg.OperationalError) and (error.sqlstate or "08").startswith(("08", "57P"))


class ServerHolds(Holds):
    """Advisory locks, all on one connection that is taken from the pool while any is held.

    That connection stays in a transaction, so that a pooler such as PgBouncer keeps it on one session. If it breaks,
    its locks are gone, and the holds count in this process alone until the next name is taken.
    """

    def __init__(self, server: Server[Any]) -> None:
        super().__init__()
        self._server = server
        self._connection: Any = None

    def _take(self, number: int) -> bool:
        if not self._held:
            self._connection = None
        taken = True  # If the server is down, the call that follows waits for it, or says what is wrong.
        for _ in range(2):  # A connection shows that the server has restarted only when it is used.
            try:
                self._connection = self._connection or self._connect()
                taken = _asked(self._connection, "pg_try_advisory_lock", number)
                break
            except psycopg.Error:
                self._drop_connections()
        if not taken:
            self._hand_back_if_unused()
        return taken

    def _connect(self) -> Any:
        """A connection with the locks on this process's names, except any that another has taken meanwhile."""

        def pin(connection: Any) -> None:
            connection.execute(_PINNED)
            for number in self._held:
                _asked(connection, "pg_try_advisory_lock", number)

        return self._server.take(pin)[0]

    def _drop_connections(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None
        self._server.close()

    def _release(self, number: int) -> None:
        if self._connection is not None:
            with suppress(psycopg.Error):
                _asked(self._connection, "pg_advisory_unlock", number)
        self._hand_back_if_unused()

    def _hand_back_if_unused(self) -> None:
        if self._connection is not None and not self._held:
            connection, self._connection = self._connection, None
            try:
                connection.execute("SELECT pg_advisory_unlock_all(); COMMIT")
            except psycopg.Error:
                connection.close()
            else:
                self._server.keep(connection)


def _asked(connection: Any, function: str, number: int) -> bool:
    query = f"SELECT 1 WHERE {function}({number:d} # hashtext(coalesce(current_schema(), ''))::bigint)"
    return connection.execute(query).fetchone() is not None


class _Connection:
    def __init__(self, **options: Any) -> None:
        self._raw = psycopg.connect(**options)

    def execute(self, statement: str, values: Sequence[Any] = (), /) -> Any:
        return self._raw.execute(statement.replace("?", "%s"), values or None)

    def executemany(self, statement: str, rows: Sequence[Sequence[Any]], /) -> None:
        self._raw.cursor().executemany(statement.replace("?", "%s"), rows)

    def close(self) -> None:
        self._raw.close()


class PostgresStore(SqlStore):
    dialect = MappingProxyType(
        {
            "serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            "keyed": "",
            "bytewise": 'COLLATE "C"',
            "bytes": "BYTEA",
        }
    )
    has_migrations = (
        "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'reflectory_migrations'"
    )
    driver_error = psycopg.Error

    def __init__(self, url: str) -> None:
        self._server: Server[Connection] = Server(url, "ledger", _Connection, POOL_SIZE - 1)  # One is for the holds.
        super().__init__(self._server.location, self._server, ServerHolds(self._server))

    def _start(self, write: bool) -> Connection:
        begin = methodcaller("execute", _WRITE if write else _READ)
        return self._server.patiently(lambda: self._server.take(begin)[0])

    def _explain(self, error: Exception) -> LedgerError:
        return self._server.explain(error)
