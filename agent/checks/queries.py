"""The check that runs a model's SQL, read-only, against SQLite or PostgreSQL."""

import contextlib
import difflib
import math
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from reflectory.checks.extraction import LONGEST_QUERY, extract_sql
from reflectory.checks.making import PASS, fail
from reflectory.checks.reading import excerpt
from reflectory.ledger.errors import UsageError
from reflectory.ledger.switches import require_switches
from reflectory.nodes.checks.protocol import Check, CheckError, Verdict
from reflectory.nodes.options.validation import Seconds, checked

_Tables = dict[str, list[str]]

_READS = re.compile(r"(?:[\s(]|--[^\n]*+|/\*(?>(?s:.*?)\*/))*+(?:select|with|values)\b", re.IGNORECASE)
_ONLY_READ = "Only one statement that reads is allowed. Reply with a single SELECT query."
_TOO_SLOW = "The query ran for over {:g} s. Give every join a condition and every recursion an end."
_LONGEST_VALUE = 64 * 2**20
_SCHEMA_CHARS = 1200


class _SQLite(NamedTuple):
    path: Path
    dialect: str = "SQLite"

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as connection:
                connection.text_factory = lambda value: value.decode(errors="replace")
                connection.execute("PRAGMA query_only = ON")
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
                yield connection
        except sqlite3.Error as error:
            raise CheckError(f"The database {self.path} cannot be read ({error}).") from error

    def tables(self) -> _Tables:
        tables, columns = _Tables(), "SELECT name FROM pragma_table_info(?)"
        with self._connected() as connection:
            listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
            for (name,) in connection.execute(listing).fetchall():
                with contextlib.suppress(sqlite3.OperationalError):  # One broken view must not hide the rest.
                    tables[name] = [column for (column,) in connection.execute(columns, [name])]
        return tables

    def run(self, query: str, seconds: float) -> int | str:
        """The number of rows, or the fault that the database found with the query."""
        with self._connected() as connection:
            deadline = time.monotonic() + seconds
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 100)
            try:
                return sum(1 for _ in connection.execute(query))
            except (sqlite3.Error, UnicodeError) as error:
                code = getattr(error, "sqlite_errorname", "SQLITE_ERROR").split("_")[1]
                if code not in ("ERROR", "SCHEMA", "TOOBIG", "MISMATCH", "INTERRUPT", "READONLY"):
                    raise
                writes = code == "READONLY" or "one statement" in str(error)
                return _TOO_SLOW if code == "INTERRUPT" else _ONLY_READ if writes else str(error)


class _PostgreSQL(NamedTuple):
    url: str
    dialect: str = "PostgreSQL"

    @contextlib.contextmanager
    def _connected(self, seconds: float) -> Iterator[Any]:
        try:
            import psycopg
        except ImportError:
            raise CheckError('PostgreSQL needs a driver: pip install "reflectory[postgres]".') from None
        try:
            # Closed without a commit, so that whatever the query set is rolled back.
            with contextlib.closing(psycopg.connect(self.url, connect_timeout=10)) as connection:
                connection.read_only = True
                connection.execute("SELECT set_config('statement_timeout', %s, true)", [str(math.ceil(seconds * 1000))])
                yield connection
        except psycopg.Error as error:
            # A malformed URL is quoted in the driver's message, password and all.
            cause = "its URL is malformed" if isinstance(error, psycopg.ProgrammingError) else excerpt(str(error), 200)
            raise CheckError(f"The PostgreSQL database cannot be read ({cause}).") from None

    def tables(self) -> _Tables:
        with self._connected(30) as connection:
            listing = """SELECT table_name, array_agg(column_name::text ORDER BY ordinal_position)
            FROM information_schema.columns WHERE table_schema = ANY(current_schemas(false)) GROUP BY 1 ORDER BY 1"""
            return dict(connection.execute(listing).fetchall())

    def run(self, query: str, seconds: float) -> int | str:
        with self._connected(seconds) as connection:
            import psycopg

            try:
                # Streaming uses the extended protocol, which refuses a second statement such as COMMIT. Times stay
                # text, since Python cannot hold every value that PostgreSQL can, such as the date 'infinity'.
                for kind in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
                    connection.adapters.register_loader(kind, psycopg.types.string.TextLoader)
                return sum(1 for _ in connection.cursor().stream(query.encode(errors="replace")))
            except psycopg.Error as error:
                if connection.broken or error.sqlstate is None:
                    raise
                writes = error.sqlstate == "25006" or "multiple commands" in str(error)
                said = _ONLY_READ if writes else str(error.diag.message_primary)
                return _TOO_SLOW if isinstance(error, psycopg.errors.QueryCanceled) else said


def sql(
    database: str | os.PathLike[str], *, seconds: float = 5, require_rows: bool = False, show_schema: bool = False
) -> Check:
    """The answer is one query that runs, read-only and within `seconds`, on a SQLite file or a postgresql:// URL.

    `require_rows=True` fails an empty result. `show_schema=True` lists the tables and columns in the first prompt.
    A query that runs may still answer the wrong question, so a pass is not proof.
    """
    require_switches(require_rows=require_rows, show_schema=show_schema)
    engine, seconds = _engine(database), checked(Seconds, seconds, "sql(seconds=...)")
    try:
        tables = engine.tables()
    except CheckError as error:
        raise UsageError(f"{error} Give sql() an existing SQLite file or a working postgresql:// URL.") from None
    requirement = f"Reply with one {engine.dialect} SELECT query."

    def runs(output: Any) -> Verdict:
        if not (query := extract_sql(output)):
            return fail(f"The answer has no SQL. {requirement}")
        if len(query) > LONGEST_QUERY or "\0" in query:
            return fail(f"The query must be plain text of at most {LONGEST_QUERY:,} characters. Write a shorter one.")
        rows = engine.run(query, seconds) if _READS.match(query) else _ONLY_READ
        if isinstance(rows, str):
            return fail(rows.format(seconds) if rows in (_ONLY_READ, _TOO_SLOW) else _explained(rows, query, engine))
        if require_rows and not rows:
            return fail("The query runs but returns no rows. Check its joins and the values in its filters.", 1)
        return PASS

    return Check(runs, "sql", f"{requirement} Tables: {_listed(tables)}" if show_schema else requirement)


def _engine(database: str | os.PathLike[str]) -> _SQLite | _PostgreSQL:
    if not isinstance(database, str | os.PathLike):
        raise UsageError(f"sql takes a SQLite file's path or a postgresql:// URL, not a {type(database).__name__}.")
    scheme, is_url, rest = os.fspath(database).partition("://")
    if not is_url or scheme.partition("+")[0] == "sqlite":
        return _SQLite(Path(rest.removeprefix("/") if is_url else scheme).expanduser().resolve())
    if scheme.partition("+")[0] in ("postgres", "postgresql"):
        return _PostgreSQL(f"postgresql://{rest}")
    raise UsageError(f"sql runs on SQLite and PostgreSQL, not on {scheme}://. For others, write a check function.")


def _listed(tables: _Tables) -> str:
    return "; ".join(f"{table}({', '.join(columns)})" for table, columns in tables.items())


def _explained(error: str, query: str, engine: _SQLite | _PostgreSQL) -> str:
    """The database's message, and for an unknown name the names that do exist."""
    fact = f"The query failed: {excerpt(error, 200)}."
    unknown = re.match(r"no such (?:column|table): (.+)|(?:column|relation) (.+) does not exist", error)
    if unknown is None:
        advice = "Put the table's name before that column." if "ambiguous" in error else "Correct it."
        return f"{fact} {advice} The database is {engine.dialect}."
    name = (unknown[1] or unknown[2]).strip('"').rpartition(".")[2].lower()[:100]
    tables, used = engine.tables(), set(re.findall(r"\w+", query.lower()))
    owners = [table for table, columns in tables.items() if name in map(str.lower, columns)]
    hint = f" {name} is a column of {', '.join(owners[:5])}." if owners else ""
    first = {*owners, *difflib.get_close_matches(name, tables)}
    ranked = sorted(tables, key=lambda table: (table.lower() not in used, table not in first))
    listing = excerpt(_listed({table: tables[table] for table in ranked}), _SCHEMA_CHARS)
    return f"{fact}{hint} Use only these tables and columns: {listing}"
