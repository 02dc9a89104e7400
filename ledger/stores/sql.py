"""What SQLite and Postgres share: the migrations on opening, and a pool of connections."""

import os
import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from reflectory.ledger.entry import Kind
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.stores.base import Store
from reflectory.ledger.stores.migrations import MIGRATIONS, REINDEX
from reflectory.ledger.stores.queries import PAGE, Connection, SqlTransaction

POOL_SIZE = 8


class SqlStore(Store):
    dialect: Mapping[str, str]
    """The words that the migrations leave open."""
    has_migrations: str
    """A query that gives a row if the migrations table exists."""
    driver_error: type[Exception]

    def __init__(self, location: str) -> None:
        super().__init__(location)
        self._idle: list[Connection] = []
        self._inherited: list[Connection] = []
        self._reset()
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def _reset(self) -> None:
        """A forked child must neither use nor close its parent's connections."""
        self._inherited += self._idle
        self._idle, self._process = [], os.getpid()
        self._slots, self._writer = threading.BoundedSemaphore(POOL_SIZE), threading.Lock()

    @abstractmethod
    def _start(self, idle: Connection | None, write: bool) -> Connection:
        """Begin a transaction, on the idle connection or a new one. On failure, leave none open."""

    @abstractmethod
    def _explain(self, error: Exception) -> LedgerError: ...

    @contextmanager
    def _begin(self, write: bool) -> Iterator[SqlTransaction]:
        if self._process != os.getpid():
            self._reset()
        # The threads of one process queue here, which is quicker and fairer than at the database's lock.
        with self._writer if write else self._slots:
            connection = None
            with suppress(IndexError):
                connection = self._idle.pop()
            try:
                connection = self._start(connection, write)
                try:
                    yield SqlTransaction(connection)
                    connection.execute("COMMIT")
                except BaseException:
                    self._roll_back(connection)
                    raise
                self._idle.append(connection)
            except self.driver_error as error:
                raise self._explain(error) from None

    def _roll_back(self, connection: Connection) -> None:
        try:
            connection.execute("ROLLBACK")
        except self.driver_error:
            connection.close()
        else:
            self._idle.append(connection)

    def _stream(self, kind: Kind, newest_first: bool) -> Iterator[str]:
        after = None
        while True:
            with self.read() as tx:
                assert isinstance(tx, SqlTransaction)
                page = tx.page(kind, after, newest_first)
            yield from (text for _, text in page)
            if len(page) < PAGE:
                return
            after = page[-1][0]

    def _pending(self, tx: SqlTransaction) -> list[str]:
        applied = tx.rows("SELECT name FROM reflectory_migrations") if tx.rows(self.has_migrations) else []
        if unknown := sorted(name for (name,) in applied if name not in MIGRATIONS):
            raise LedgerError(
                f"The ledger at {self.location} is in a newer format (migration {unknown[-1]}) than this version "
                "reads. Nothing was changed; upgrade with `pip install -U reflectory`."
            )
        return [name for name in MIGRATIONS if (name,) not in applied]

    def _migrate(self) -> None:
        with self._begin(False) as tx:
            if not self._pending(tx):
                return
        with self._begin(True) as tx:  # The writers' lock: another process may have migrated meanwhile.
            tx.do("CREATE TABLE IF NOT EXISTS reflectory_migrations (name TEXT PRIMARY KEY)")
            pending = self._pending(tx)
            for name in pending:
                for statement in MIGRATIONS[name]:
                    if statement != REINDEX:
                        tx.do(statement.format(**self.dialect))
                tx.do("INSERT INTO reflectory_migrations VALUES (?)", name)
            if any(REINDEX in MIGRATIONS[name] for name in pending):
                tx.reindex()

    def inspect(self) -> tuple[list[str], list[str]]:
        with self._begin(False) as tx:
            stale = tx.index_is_stale()
        note = "The index does not match the entries, as after an edit by hand. `reflectory verify --fix` renews it."
        return [], [note] if stale else []

    def mend(self) -> None:
        with self._begin(True) as tx:
            tx.reindex()
        self.purge()

    def close(self) -> None:
        if self._process == os.getpid():
            with suppress(IndexError):
                while True:
                    self._idle.pop().close()

    def __del__(self) -> None:
        if hasattr(self, "_process"):
            self.close()
