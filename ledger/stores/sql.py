"""What SQLite and Postgres share: transactions on pooled connections, and the migrations on opening."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from reflectory.ledger.entry import Doc, Kind, read_doc
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.stores.base import Store
from reflectory.ledger.stores.holds import Holds
from reflectory.ledger.stores.migrations import MIGRATIONS, REINDEX
from reflectory.ledger.stores.pool import Pool
from reflectory.ledger.stores.queries import Connection, SqlTransaction, paged

POOL_SIZE = 8


class SqlStore(Store):
    dialect: Mapping[str, str]
    """The words that the migrations leave open."""
    has_migrations: str
    """A query that gives a row if the migrations table exists."""
    driver_error: type[Exception]

    def __init__(self, location: str, pool: Pool[Connection], holds: Holds) -> None:
        super().__init__(location, holds)
        self._pool = pool
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def _start(self, write: bool) -> Connection:
        """Take a connection from the pool, and begin a transaction on it."""

    @abstractmethod
    def _explain(self, error: Exception) -> LedgerError: ...

    @contextmanager
    def _begin(self, write: bool) -> Iterator[SqlTransaction]:
        # The threads of one process queue here, which is quicker and fairer than at the database's lock.
        with self._pool.turn(write=write):
            try:
                connection = self._start(write)
                try:
                    yield SqlTransaction(connection)
                    connection.execute("COMMIT")
                except BaseException:
                    self._roll_back(connection)
                    raise
                self._pool.keep(connection)
            except self.driver_error as error:
                raise self._explain(error) from None

    def _roll_back(self, connection: Connection) -> None:
        try:
            connection.execute("ROLLBACK")
        except self.driver_error:
            connection.close()
        else:
            self._pool.keep(connection)

    def scan(self, kind: Kind, *, newest_first: bool = False) -> Iterator[Doc]:
        def page(after: int | None) -> list[tuple[int, str]]:
            with self.read() as tx:
                assert isinstance(tx, SqlTransaction)
                return tx.page(kind, after, newest_first)

        return (read_doc(text) for _, text in paged(page))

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

    def compact(self) -> None:
        with self._begin(True) as tx:
            tx.do("DELETE FROM reflectory_tallies WHERE tries = 0")
            tx.sweep_notes()

    def close(self) -> None:
        self._pool.close()
