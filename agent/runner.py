"""Starting and resuming runs. Each is written once, as a job for the sync or the async driver."""

import contextlib
import functools
import threading
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Interrupt, StateSnapshot

from reflectory import intake
from reflectory.arguments import as_label
from reflectory.checkpoints import refuse_async_only
from reflectory.graph import most_steps, nodes_of, wire
from reflectory.ledger.errors import NotFoundError, UsageError
from reflectory.nodes.ask import KIND, objection
from reflectory.nodes.effects import Call, Job
from reflectory.nodes.journal import saver_in
from reflectory.nodes.once import is_once
from reflectory.nodes.records import as_json, as_text
from reflectory.nodes.run import Live
from reflectory.nodes.setup import Setup
from reflectory.nodes.state import WorkflowState
from reflectory.result import Result, RunFailedError, interrupted, result_of

_LIVE = "__reflectory_live"  # LangGraph leaves keys with this prefix out of traces and checkpoints.


class Runner:
    def __init__(self, setup: Setup, saver: "BaseCheckpointSaver[Any] | None") -> None:
        self.setup, self.saver = setup, saver
        self._busy: set[str] = set()
        self._lock = threading.Lock()

    @functools.cached_property
    def graph(self) -> "CompiledStateGraph[Any, Any, Any, Any]":
        builder = wire(StateGraph(WorkflowState), nodes_of(self.setup, lambda config: config["configurable"][_LIVE]))
        # Called inside a parent's node, a run writes to the parent's checkpointer only if it has to outlast a pause.
        borrows = self.setup.on_give_up == "ask" or any(map(is_once, self.setup.tools.values()))
        return builder.compile(checkpointer=self.saver or (None if borrows else False), name=self.setup.name)

    def prepare(self, task: Any, options: Mapping[str, Any], **request: Any) -> tuple[WorkflowState, Live]:
        """Check a run's input. A run inside a parent graph takes its scope from the parent's config."""
        around = ensure_config(options.get("config"))
        nested = "checkpoint_ns" in around["configurable"]
        if options.get("scope") is None:
            request["scope"] = scope = intake.scope_in(around)
            request["recall"] = scope is not None or not nested
        if self.saver and options.get("thread_id") is None:
            named = None if nested else around["configurable"].get("thread_id")
            request["thread_id"] = uuid.uuid4().hex if named is None else str(named)
        if self.setup.on_give_up == "ask" and not self.saver and not saver_in(around):
            raise UsageError(intake.NO_CHECKPOINTER)
        return intake.first_state(self.setup, task, options, **request)

    def start(self, state: WorkflowState, live: Live, given: RunnableConfig | None) -> Job[Result[Any]]:
        request, config = state.request, self._config(state, live, given)
        with self._holding(request.thread_id):
            if self.saver:
                snapshot = yield self._snapshot(config)
                if snapshot.next or snapshot.interrupts:
                    raise UsageError(
                        f"The thread {request.thread_id!r} has a run that is paused or unfinished, and a new task "
                        "would drop it. Resume it, or use another thread_id."
                    )
            if request.source_id:
                yield Call(functools.partial(self.setup.ledger.start, request.source_id, scope=request.scope))
            return (yield from self._finish(dict(state), config, live, restored=False))

    def resume(self, thread_id: str, reply: Mapping[str, Any], options: Mapping[str, Any]) -> Job[Result[Any]]:
        if self.saver is None:
            raise UsageError('resume needs the checkpointer that the run had, as in Agent(checkpointer="threads.db").')
        if as_label("thread_id", thread_id) is None:
            raise UsageError("resume needs a thread_id. A paused run has it in result.thread_id.")
        live, place = intake.live_of(options), RunnableConfig(configurable={"thread_id": thread_id})
        reply = {key: value for key, value in reply.items() if value is not None and (value or key != "accept")}
        with self._holding(thread_id):
            snapshot = yield self._snapshot(place)
            state = yield from self._stored(snapshot, place)
            if state is None or state.request.scope != options.get("scope"):
                raise NotFoundError(f"The thread {thread_id!r} was not found. Check the id, scope= and checkpointer=.")
            if missing := Counter(state.request.check_names) - Counter(intake.check_names(self.setup, live.checks)):
                raise UsageError(
                    f"This run had checks that are missing now: {', '.join(missing)}. A function cannot be stored, "
                    "so give them again, to the Agent or to resume(checks=...)."
                )
            unfinished = snapshot.next and not snapshot.interrupts
            if not reply and not unfinished:
                return (yield from self._as_it_stands(state, snapshot.interrupts))
            if reply and not snapshot.interrupts:
                remedy = "Resume it without a reply first." if unfinished else "Its run has ended; start a new one."
                raise UsageError(f"The thread {thread_id!r} is not waiting for a reply. {remedy}")
            given: Any = Command(resume=_answer(snapshot.interrupts[0], reply, state)) if reply else None
            config = self._config(state, live, options.get("config"))
            return (yield from self._finish(given, config, live, restored=True))

    def _finish(self, given: Any, config: RunnableConfig, live: Live, *, restored: bool) -> Job[Result[Any]]:
        graph: Any = self.graph
        options: dict[str, Any] = {"durability": "sync"} if self.saver else {}
        invoke, ainvoke = (functools.partial(fn, given, config, **options) for fn in (graph.invoke, graph.ainvoke))
        values = yield Call(invoke, ainvoke)
        pauses, state = values.pop("__interrupt__", ()), WorkflowState(**values)
        if live.entry is None or (pauses and not _is_ours(pauses[0])):
            result = yield from self._as_it_stands(state, pauses)
        else:
            stored = restored or (self.saver is None and graph.checkpointer is None)
            result = result_of(state, live.entry, self.setup.output if stored else None)
        if self.setup.on_give_up == "raise" and not result.ok and not pauses:
            raise RunFailedError(result)
        return result

    def _as_it_stands(self, state: WorkflowState, pauses: Any) -> Job[Result[Any]]:
        if pauses and not _is_ours(pauses[0]):
            return interrupted(state, as_text(pauses[0].value))
        entry = None
        if state.entry_id:
            entry = yield Call(functools.partial(self.setup.ledger.find_run, state.request.run_id))
        return result_of(state, entry, self.setup.output)

    def _snapshot(self, config: RunnableConfig) -> Call:
        def read() -> StateSnapshot:
            refuse_async_only(self.saver)
            return self.graph.get_state(config)

        return Call(read, functools.partial(self.graph.aget_state, config))

    def _stored(self, snapshot: StateSnapshot, place: RunnableConfig) -> Job[WorkflowState | None]:
        assert self.saver
        values = snapshot.values
        if START in snapshot.next:  # The process died before the input became the state.
            saver = self.saver
            found = yield Call(lambda: saver.get_tuple(place), lambda: saver.aget_tuple(place))
            values = found.checkpoint["channel_values"].get(START)
        return WorkflowState(**values) if isinstance(values, dict) and values.get("task") else None

    def _config(self, state: WorkflowState, live: Live, given: RunnableConfig | None) -> RunnableConfig:
        values = {**((given or {}).get("configurable") or {}), _LIVE: live}
        if self.saver:  # The agent's own threads stand apart from a parent's.
            values = {key: value for key, value in values.items() if not key.startswith(("__pregel", "checkpoint_"))}
            values["thread_id"] = state.request.thread_id
        steps = most_steps(state.request.limits or self.setup.limits)
        return {**(given or {}), "configurable": values, "recursion_limit": steps}

    @contextlib.contextmanager
    def _holding(self, thread_id: str | None) -> Iterator[None]:
        if self.saver is None or thread_id is None:
            yield
            return
        with self._lock:
            if thread_id in self._busy:
                raise UsageError(f"The thread {thread_id!r} is running now. Wait for it, or use another thread_id.")
            self._busy.add(thread_id)
        try:
            yield
        finally:
            self._busy.discard(thread_id)


def _is_ours(pause: Interrupt) -> bool:
    return isinstance(pause.value, dict) and pause.value.get("kind") == KIND


def _answer(pause: Interrupt, reply: Mapping[str, Any], state: WorkflowState) -> Any:
    if not _is_ours(pause):  # The user's own `interrupt` gets the value itself.
        return {pause.id: next(iter(reply.values()))}
    if problem := objection(reply, state):
        raise UsageError(problem)
    return {pause.id: as_json(dict(reply))}
