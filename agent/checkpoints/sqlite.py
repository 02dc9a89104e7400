"""LangGraph's SQLite saver, such that a locked file keeps a run's time limit and a fault is a `LedgerError`."""

import contextlib
import functools
import itertools
import sqlite3
import time
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.sqlite import SqliteSaver

from reflectory.ledger.errors import LedgerError
from reflectory.ledger.stores.holds import holds_beside
from reflectory.ledger.stores.sqlite import rewrite
from reflectory.ledger.stores.waiting import LOCK_SECONDS, patience

_KEPT_STEPS = 32
_TRY_SECONDS = 0.05  # The saver's other threads are shut out for the length of a try.


class Saver(SqliteSaver):
    """Each checkpoint holds the whole state, so all of a long run's would grow with the square of its length."""

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        stored, place = super().put(config, checkpoint, metadata, new_versions), config["configurable"]
        values, step = checkpoint["channel_values"], metadata.get("step", 0)
        is_a_run = not place.get("checkpoint_ns") and "request" in values and "messages" not in values
        if is_a_run and step > 0 and step % _KEPT_STEPS == 0:
            with self.cursor() as cursor:  # `SqliteSaver` has no `prune`, so this names its tables.
                for table in ("checkpoints", "writes"):
                    older = f"DELETE FROM {table} WHERE thread_id = ? AND checkpoint_ns = '' AND checkpoint_id < ?"
                    cursor.execute(older, (str(place["thread_id"]), place.get("checkpoint_id") or ""))
        return stored


def compact(saver: Any) -> None:
    """If it is a SQLite saver, leave nothing of deleted threads in its files."""
    if isinstance(saver, SqliteSaver):
        with saver.lock:
            [(usual,)] = saver.conn.execute("PRAGMA busy_timeout")
            saver.conn.execute(f"PRAGMA busy_timeout = {patience() * 1000:.0f}")
            try:
                rewrite(saver.conn, f"checkpointer{getattr(saver, '_place', '')}")
            finally:
                saver.conn.execute(f"PRAGMA busy_timeout = {usual}")


def open_sqlite(path: Path, serde: SerializerProtocol, seconds: float) -> SqliteSaver:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        saver = Saver(sqlite3.connect(path, timeout=_TRY_SECONDS, check_same_thread=False), serde=serde)
        weakref.finalize(saver, saver.conn.close)
        # Processes that create the file at the same moment may each add the same column.
        _patiently(saver, saver.setup, LOCK_SECONDS, passing=("locked", "duplicate"))
    except (OSError, sqlite3.Error) as error:
        raise LedgerError(f"The checkpointer at {path} cannot be opened: {error}. Check the path.") from None
    vars(saver).update(_place=f" at {path}", _seconds=seconds, holds=holds_beside(path))
    return saver


def guarded(kind: Any) -> dict[str, Callable[..., Any]]:
    """The methods of a SQLite saver that reach its file. Each is safe to repeat."""

    def guard(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(saver: Any, *args: Any, **options: Any) -> Any:
            try:  # The user's own connection has its own time-out.
                seconds = patience(saver._seconds) if hasattr(saver, "_seconds") else 0
                return _patiently(saver, functools.partial(method, saver, *args, **options), seconds)
            except sqlite3.Error as error:
                cure = (
                    "the process that is writing has finished"
                    if "locked" in str(error)
                    else "it has room and can be written"
                )
                raise LedgerError(
                    f"The SQLite checkpointer{getattr(saver, '_place', '')} cannot be used: {error}. "
                    f"What it held is intact; run or resume the thread when {cure}."
                ) from error

        return call

    def listed(saver: Any, *args: Any, **options: Any) -> Iterator[Any]:
        def begin(saver: Any) -> Iterator[Any]:
            rest = kind.list(saver, *args, **options)
            return itertools.chain([*itertools.islice(rest, 1)], rest)  # Its query runs for the first one.

        yield from guard(begin)(saver)

    names = ("get_tuple", "put", "put_writes", "delete_thread")
    return {name: guard(getattr(kind, name)) for name in names} | {"list": listed}


def _patiently(
    saver: SqliteSaver, work: Callable[[], Any], seconds: float, passing: tuple[str, ...] = ("locked",)
) -> Any:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return work()
        except sqlite3.OperationalError as error:
            with saver.lock, contextlib.suppress(sqlite3.Error):
                saver.conn.rollback()
            if not any(word in str(error) for word in passing) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
