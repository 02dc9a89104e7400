"""Finding a checkpointer's threads by scope or by age, and deleting them."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import START

from reflectory.checkpoints import sqlite
from reflectory.checkpoints.savers import is_async_only
from reflectory.ledger.errors import UsageError
from reflectory.nodes.queue.settling import REPLIES
from reflectory.nodes.runtime.place import interrupts_in
from reflectory.nodes.tools.journal import NAMESPACE

_LISTINGS = 20


@dataclass
class Thread:
    name: str
    scopes: set[str | None] = field(default_factory=set)
    latest: tuple[str, datetime, bool] | None = None
    """The newest checkpoint of its own graph: its id, its time, and whether a run of ours ended there."""
    has_paused: bool = False

    def is_of(self, scope: str) -> bool:
        """A thread is deleted whole, so one that a parent graph shares between scopes cannot be."""
        if scope in self.scopes and len(self.scopes - {None}) > 1:
            raise UsageError(f"it holds runs of {scope!r} and of other scopes")
        return scope in self.scopes

    def ended_before(self, moment: datetime) -> bool:
        return self.latest is not None and self.latest[2] and self.latest[1] < moment


def delete_threads(
    saver: "BaseCheckpointSaver[Any]",
    goes: Callable[[Thread], bool],
    first: Callable[[list[Thread]], None] | None = None,
) -> int:
    """It reads every checkpoint, since a run that was cancelled has no R-entry to name its thread.

    `first` is given the chosen threads before any is deleted.
    """
    if is_async_only(saver):
        raise UsageError(
            f"{type(saver).__name__} serves only async calls. Erase with an agent whose checkpointer= is the same "
            "file or URL."
        )
    threads: dict[str, Thread] = {}
    for found in listed(saver, None):
        name = found.config["configurable"]["thread_id"]
        _note(threads.setdefault(name, Thread(name)), found)
    chosen = []
    for name, thread in threads.items():
        try:
            chosen += [thread] * goes(thread)
        except UsageError as error:
            remedy = "Nothing was removed. Delete that thread with the saver's delete_thread, and run this again."
            raise UsageError(f"The thread {name!r} cannot be erased alone: {error}. {remedy}") from None
    if first:
        first(chosen)
    for thread in chosen:
        saver.delete_thread(thread.name)
    sqlite.compact(saver)
    return len(chosen)


def listed(saver: "BaseCheckpointSaver[Any]", config: Any) -> Iterable[CheckpointTuple]:
    """`InMemorySaver` has no lock, so its listing fails if a run adds to it meanwhile, and is then begun again."""
    if isinstance(saver, InMemorySaver):
        for _ in range(_LISTINGS - 1):
            with contextlib.suppress(RuntimeError):
                return list(saver.list(config))
    return saver.list(config)


def requests_in(found: CheckpointTuple) -> list[Mapping[str, Any]]:
    """The requests of the runs that a checkpoint has. If a run was cut short at once, its input is all there is."""
    values = found.checkpoint["channel_values"]
    given = values.get(START)
    requests = map(_fields, (values.get("request"), given.get("request") if isinstance(given, Mapping) else None))
    return [request for request in requests if "run_id" in request]


def has_ended(values: Mapping[str, Any]) -> bool:
    """Whether a run of ours ended at the checkpoint with these values."""
    return values.get("stage") == "record" and not _fields(values.get("reflection")).get("question")


def shows_a_pause(found: CheckpointTuple) -> bool:
    if found.checkpoint["channel_values"].get("waiting"):  # The queue has its calls before the interrupt is stored.
        return True
    return interrupts_in(found) or found.config["configurable"].get("checkpoint_ns") == NAMESPACE + REPLIES


def _note(thread: Thread, found: CheckpointTuple) -> None:
    values = found.checkpoint["channel_values"]
    thread.scopes.update(request.get("scope") for request in requests_in(found))
    thread.has_paused = thread.has_paused or shows_a_pause(found)
    # LangGraph copies the config's plain values here, which is all that names a chat's scope before its first step.
    if isinstance(scope := found.metadata.get("reflectory_scope", found.metadata.get("scope")), str):
        thread.scopes |= {scope} if "request" not in values else set()
    is_own = not found.config["configurable"].get("checkpoint_ns")
    if is_own and (thread.latest is None or found.checkpoint["id"] > thread.latest[0]):
        thread.latest = found.checkpoint["id"], datetime.fromisoformat(found.checkpoint["ts"]), has_ended(values)


def _fields(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
