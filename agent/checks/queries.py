"""The check that runs a model's SQL, read-only, against SQLite or PostgreSQL."""

import contextlib
import difflib
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reflectory.checks.extraction import LONGEST_QUERY, extract_sql
from reflectory.checks.making import PASS, fail, time_limit
from reflectory.checks.reading import excerpt
from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.checks import Check, CheckError, Verdict

if TYPE_CHECKING:
    import psycopg

_Tables = dict[str, list[str]]

_READS = re.compile(r"(?:[\s(]|--[^\n]*+|/\*(?>(?s:.*?)\*/))*+(?:select|with|values)\b", re.IGNORECASE)
_ONLY_READ = "Only one statement that reads is allowed. Reply with a single SELECT query."
_LONGEST_VALUE = 64 * 2**20
_SCHEMA_CHARS = 1200


class _Rejected(Exception):
    """The database found fault with the query, as opposed to being out of reach."""


class _SQLite:
    dialect = "SQLite"

    def __init__(self, path: str, seconds: float) -> None:
        self._path, self._seconds = Path(path).expanduser().resolve(), seconds

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as connection:
                connection.text_factory = lambda value: value.decode(errors="replace")
                connection.execute("PRAGMA query_only = ON")
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
                yield connection
        except sqlite3.Error as error:
            raise CheckError(f"The database {self._path} cannot be read ({error}).") from error

    def tables(self) -> _Tables:
        tables: _Tables = {}
        with self._connected() as connection:
            listing = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
            for (name,) in connection.execute(listing).fetchall():
                with contextlib.suppress(sqlite3.OperationalError):  # One broken view must not hide the rest.
                    tables[name] = [
                        row[0] for row in connection.execute("SELECT name FROM pragma_table_info(?)", [name])
                    ]
        return tables

    def count_rows(self, query: str) -> int:
        with self._connected() as connection:
            deadline = time.monotonic() + self._seconds
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 100)
            try:
                return sum(1 for _ in connection.execute(query))
            except (sqlite3.Error, UnicodeError) as error:
                code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
                if code == sqlite3.SQLITE_INTERRUPT:
                    raise TimeoutError from None
                if code == sqlite3.SQLITE_READONLY or "one statement" in str(error):
                    raise _Rejected(_ONLY_READ) from None
                if code in (
                    sqlite3.SQLITE_ERROR,
                    sqlite3.SQLITE_SCHEMA,
                    sqlite3.SQLITE_TOOBIG,
                    sqlite3.SQLITE_MISMATCH,
                ):
                    raise _Rejected(str(error)) from None
                raise


class _PostgreSQL:
    dialect = "PostgreSQL"

    def __init__(self, url: str, seconds: float) -> None:
        self._url, self._seconds = "postgresql://" + url.partition("://")[2], seconds

    @contextlib.contextmanager
    def _connected(self) -> Iterator["psycopg.Connection[Any]"]:
        try:
            import psycopg
        except ImportError:
            raise CheckError('PostgreSQL needs a driver: pip install "reflectory[postgres]".') from None
        try:
            # Closed without a commit, so that whatever the query set is rolled back.
            with contextlib.closing(psycopg.connect(self._url, connect_timeout=10)) as connection:
                connection.read_only = True
                milliseconds = str(max(1, round(self._seconds * 1000)))
                connection.execute("SELECT set_config('statement_timeout', %s, true)", [milliseconds])
                yield connection
        except psycopg.Error as error:
            # A malformed URL is quoted in the driver's message, password and all.
            cause = "its URL is malformed" if isinstance(error, psycopg.ProgrammingError) else excerpt(str(error), 200)
            raise CheckError(f"The PostgreSQL database cannot be read ({cause}).") from None

    def tables(self) -> _Tables:
        tables: _Tables = {}
        with self._connected() as connection:
            connection.execute("SET LOCAL statement_timeout = '30s'")
            for table, column in connection.execute(
                "SELECT table_name, column_name FROM information_schema.columns "
                "WHERE table_schema = ANY(current_schemas(false)) ORDER BY table_name, ordinal_position"
            ):
                tables.setdefault(table, []).append(column)
        return tables

    def count_rows(self, query: str) -> int:
        with self._connected() as connection:
            import psycopg
            from psycopg.types.string import TextLoader

            # Python cannot hold every value that PostgreSQL can, such as the date 'infinity'.
            for kind in ("date", "time", "timetz", "timestamp", "timestamptz", "interval"):
                connection.adapters.register_loader(kind, TextLoader)
            try:
                # Streaming uses the extended protocol, which refuses a second statement such as COMMIT.
                return sum(1 for _ in connection.cursor().stream(query.encode(errors="replace")))
            except psycopg.errors.QueryCanceled:
                raise TimeoutError from None
            except psycopg.Error as error:
                if connection.broken or error.sqlstate is None:
                    raise
                writes = error.sqlstate == "25006" or "multiple commands" in str(error)
                raise _Rejected(_ONLY_READ if writes else error.diag.message_primary) from None


def sql(
    database: str | os.PathLike[str], *, seconds: float = 5, require_rows: bool = False, show_schema: bool = False
) -> Check:
    """The answer is one query that runs, read-only and within `seconds`, on a SQLite file or a postgresql:// URL.

    `require_rows=True` fails an empty result. `show_schema=True` lists the tables and columns in the first prompt.
    A query that runs may still answer the wrong question, so a pass is not proof.
    """
    engine = _engine(database, time_limit(seconds, "sql"))
    try:
        tables = engine.tables()
    except CheckError as error:
        raise UsageError(f"{error} Give sql() an existing SQLite file or a working postgresql:// URL.") from None
    requirement = f"Reply with one {engine.dialect} SELECT query."

    def runs(output: Any) -> Verdict:
        query = extract_sql(output)
        if not query:
            return fail(f"The answer has no SQL. {requirement}")
        if len(query) > LONGEST_QUERY or "\0" in query:
            return fail(f"The query must be plain text of at most {LONGEST_QUERY:,} characters. Write a shorter one.")
        if not _READS.match(query):
            return fail(_ONLY_READ)
        try:
            rows = engine.count_rows(query)
        except TimeoutError:
            return fail(
                f"The query ran for over {seconds:g} s. Give every join a condition and every recursion an end."
            )
        except _Rejected as error:
            return fail(_explained(str(error), query, engine))
        if require_rows and not rows:
            return fail("The query runs but returns no rows. Check its joins and the values in its filters.", 1)
        return PASS

    return Check(runs, "sql", f"{requirement} Tables: {_listed(tables)}" if show_schema else requirement)


def _engine(database: str | os.PathLike[str], seconds: float) -> _SQLite | _PostgreSQL:
    if not isinstance(database, str | os.PathLike):
        raise UsageError(f"sql takes a SQLite file's path or a postgresql:// URL, not a {type(database).__name__}.")
    location = os.fspath(database)
    scheme, is_url, rest = location.partition("://")
    if not is_url or scheme.partition("+")[0] == "sqlite":
        return _SQLite(rest.removeprefix("/") if is_url else location, seconds)
    if scheme.partition("+")[0] in ("postgres", "postgresql"):
        return _PostgreSQL(location, seconds)
    raise UsageError(f"sql runs on SQLite and PostgreSQL, not on {scheme}://. For others, write a check function.")


def _listed(tables: _Tables) -> str:
    return "; ".join(f"{table}({', '.join(columns)})" for table, columns in tables.items())


def _explained(error: str, query: str, engine: _SQLite | _PostgreSQL) -> str:
    """The database's message, and for an unknown name the names that do exist."""
    if error == _ONLY_READ:
        return error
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
