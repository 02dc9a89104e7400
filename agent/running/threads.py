"""A checkpointer's threads as a launcher reads them: whose they are, what they wait for, and who works on them."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.constants import START
from langgraph.types import Interrupt

from reflectory.checkpoints.savers import is_async_only
from reflectory.ledger.decisions import Decision
from reflectory.ledger.errors import NotFoundError, UsageError
from reflectory.nodes.queue.pauses import Pause, pause_of
from reflectory.nodes.queue.settling import Settlement, Settlements
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.place import in_saver, interrupts_in, on_thread
from reflectory.nodes.state import STATE_VERSION, WorkflowState
from reflectory.running import intake
from reflectory.running.graph import Graph


@dataclass(frozen=True)
class StoredThread:
    """A thread's latest run, at one moment."""

    graph: Graph
    state: WorkflowState
    interrupts: Sequence[Interrupt]
    is_open: bool
    """Whether the run is paused or unfinished."""
    pause: Pause | None
    settlements: Settlements

    @property
    def standing(self) -> Settlement | None:
        """The reply to its pause, if one has been stored and the run has not got past the pause."""
        return self.settlements.of(self.pause) if self.pause else None

    @property
    def decisions(self) -> list[Decision]:
        """All that people have decided on this thread, oldest first."""
        return self.settlements.decisions or self.state.decisions


class Threads:
    """`graph_for` gives the graph that wrote a checkpoint with these values."""

    def __init__(self, saver: "BaseCheckpointSaver[Any]", graph_for: Callable[[dict[str, Any]], Graph]) -> None:
        self._saver, self._graph_for = saver, graph_for

    def load(self, thread_id: str, scope: str | None) -> Job[StoredThread]:
        stored = yield from self._values(thread_id)
        snapshot = yield _snapshot(graph := self._graph_for(stored), thread_id)
        # If the process died before the input became the state, the input is all there is.
        values = stored.get(START) if START in snapshot.next else snapshot.values
        state = WorkflowState(**values) if isinstance(values, dict) and "request" in values else None
        if state is None or state.request.scope != scope or state.request.thread_id != thread_id:
            raise NotFoundError(f"The thread {thread_id!r} was not found. Check the id, scope= and checkpointer=.")
        # `next` leaves out a node that had stored its result when the process died. `tasks` does not.
        pause = pause_of(state, snapshot.interrupts) if snapshot.tasks else None
        # Read last, so that they hold the reply to any pause that this state has left behind.
        settlements = yield from Settlements(in_saver(self._saver, thread_id)).read()
        return StoredThread(graph, state, snapshot.interrupts, bool(snapshot.tasks), pause, settlements)

    def is_open(self, thread_id: str) -> Job[bool]:
        stored = yield from self._values(thread_id)
        return bool(stored and (yield _snapshot(self._graph_for(stored), thread_id)).tasks)

    def require_free(self, thread_id: str, scope: str | None, graph: Graph) -> Job[dict[str, Any]]:
        """Raise unless `graph` may start a new run on this thread. It gives the values that the last run left."""
        stored = yield from self._values(thread_id)
        intake.require_scope(stored, thread_id, scope)
        if stored.keys() - graph.channels.keys():
            raise UsageError(
                f"The thread {thread_id!r} belongs to agent.graph or to another graph, and a run would overwrite "
                "its state. Use another thread_id."
            )
        if stored and (yield _snapshot(graph, thread_id)).tasks:
            raise UsageError(
                f"The thread {thread_id!r} has a run that is paused or unfinished, and a new task would drop it. "
                f"Go on with resume({thread_id!r}), or use another thread_id."
            )
        return stored

    def has_older_pause(self, thread_id: str) -> Job[bool]:
        """Whether an earlier checkpoint was interrupted, as by a pause whose reply did not come through `resume`."""
        saver, place = self._saver, on_thread(thread_id)

        async def alisted() -> list[CheckpointTuple]:
            return [found async for found in saver.alist(place)]

        newest_first = yield Call(lambda: list(saver.list(place)), alisted)
        return any(map(interrupts_in, newest_first[1:]))

    def _values(self, thread_id: str) -> Job[dict[str, Any]]:
        """The values of the thread's latest checkpoint, whichever graph wrote it."""
        saver, place = self._saver, on_thread(thread_id)

        def read() -> Any:
            if is_async_only(saver):  # It would wait for the very event loop that a sync call blocks.
                raise UsageError(
                    f"{type(saver).__name__} serves only arun, astream and aresume. "
                    'checkpointer="threads.db" or a postgresql:// URL gives a saver that serves both kinds of call.'
                )
            return saver.get(place)

        found = yield Call(read, functools.partial(saver.aget, place))
        values = dict(found["channel_values"]) if found else {}
        if "request" in values and isinstance(version := values.get("version"), int) and version > STATE_VERSION:
            raise UsageError(
                f"The thread {thread_id!r} has state version {version}, newer than {STATE_VERSION}. Upgrade reflectory."
            )
        return values


def running_now(thread_id: object) -> UsageError:
    return UsageError(f"The thread {thread_id!r} is running now. Wait for it, or use another thread_id.")


def _snapshot(graph: Graph, thread_id: str) -> Call:
    place = on_thread(thread_id)
    return Call(functools.partial(graph.get_state, place), functools.partial(graph.aget_state, place))
