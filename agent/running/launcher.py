"""Starting and resuming runs. Each is written once, as a job for the sync or the async driver."""

import contextlib
import dataclasses
import functools
import threading
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import START, TAG_NOSTREAM
from langgraph.graph import StateGraph
from langgraph.types import Command

from reflectory.checkpoints.savers import is_async_only
from reflectory.ledger.errors import LedgerError, NotFoundError, UsageError
from reflectory.ledger.stores.waiting import waiting_for
from reflectory.nodes.data.kinds import as_label
from reflectory.nodes.runtime.jobs import Call, Job, drive
from reflectory.nodes.runtime.place import apart, node_of, on_thread, saver_in, values_in
from reflectory.nodes.runtime.run import Live, Update
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import STATE_VERSION, WorkflowState
from reflectory.result import Result
from reflectory.running import intake, replies
from reflectory.running.ending import delivered, result_of, unfinished
from reflectory.running.graph import Graph, compiled, most_steps, unstored
from reflectory.running.pauses import pausing_stage

LIVE = "__reflectory_live"  # LangGraph leaves keys with this prefix out of traces and checkpoints.
_MOST_CONTEXTS = 1000


class Launcher:
    """`chat` gives the agent's chat graph, whose threads are resumed from here too."""

    def __init__(
        self, setup: Setup, saver: "BaseCheckpointSaver[Any] | None" = None, chat: Callable[[], Graph] | None = None
    ) -> None:
        self.setup, self.saver, self._chat = setup, saver, chat
        self._busy: set[str] = set()
        self._contexts: dict[Any, Any] = {}  # The `runtime_context` of the latest paused runs, by scope and run id.
        self._lock = threading.Lock()

    @functools.cached_property
    def graph(self) -> Graph:
        # Called inside a parent's node, a run writes to the parent's checkpointer only if it may pause or act.
        acts = self.setup.tools or not all(worker.model for worker in self.setup.workers)
        saver = self.saver or (None if acts or self.setup.on_give_up == "ask" else False)
        return compiled(StateGraph(WorkflowState), self._stage, checkpointer=saver, name=self.setup.name)

    @functools.cached_property
    def _unstored(self) -> Any:
        return unstored(self._stage, name=self.setup.name)

    def _stage(self, name: str, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        return pausing_stage(self.setup, name, state, config, config["configurable"][LIVE][1])

    def run(self, task: Any, options: Mapping[str, Any], **request: Any) -> Job[Result[Any]]:
        return self.start(*self.prepare(task, options, **request), options.get("config"))

    def prepare(self, task: Any, options: Mapping[str, Any], **request: Any) -> tuple[WorkflowState, Live]:
        """Check a run's input. Inside a parent graph, a run takes its scope, and its checkpointer, from the parent."""
        around = intake.surroundings(options.get("config"))
        if options.get("scope") is None:
            request["scope"] = scope = intake.scope_in(around)
            request["recall"] = scope is not None or not _is_nested(options.get("config"))
        if self.saver and options.get("thread_id") is None and not saver_in(around):
            named = None if node_of(around) else around["configurable"].get("thread_id")
            request["thread_id"] = uuid.uuid4().hex if named is None else str(named)
        if (problem := intake.no_checkpointer(self.setup)) and not self.saver and not saver_in(around):
            raise UsageError(problem)
        return intake.first_state(self.setup, task, options, **request)

    def start(self, state: WorkflowState, live: Live, given: RunnableConfig | None) -> Job[Result[Any]]:
        with self._holding(state.request.thread_id):
            yield from self._admit(state)
            config = self._config(state, live, given)
            if self.saver or _is_nested(given):
                return (yield from self._go(self.graph, dict(state), state, config))
            ended = yield _invocation(self._unstored, state, config, version="v2")
            state = next(iter((ended.value or {}).values()), state)
            return delivered(self.setup, (yield from self._result(state, ended.interrupts)))

    def refuse_now(self, state: WorkflowState, *, awaited: bool) -> None:
        """Raise what `start` would. A server that streams a run has sent its headers by the time that it starts."""
        with self._holding(state.request.thread_id):
            if not (awaited and is_async_only(self.saver)):
                drive(self._admit(state))

    def is_open(self, thread_id: str) -> Job[bool]:
        """Whether its run is paused or unfinished. `next` would miss a node that stored its result and died."""
        stored = self.saver and (yield from self._stored(thread_id))
        return bool(stored and (yield _snapshot(self.graph, thread_id)).tasks)

    def resume(self, thread_id: str, reply: Mapping[str, Any], options: Mapping[str, Any]) -> Job[Result[Any]]:
        if self.saver is None:
            raise UsageError('resume needs the checkpointer that the run had, as in Agent(checkpointer="threads.db").')
        if as_label("thread_id=", thread_id) is None:
            raise UsageError("resume needs a thread_id. A paused run has it in result.thread_id.")
        live = intake.live_of(options)
        scope = options.get("scope") or intake.scope_in(intake.surroundings(options.get("config")))
        reply = {key: value for key, value in reply.items() if value is not None and (value or key != "accept")}
        with self._holding(thread_id):
            stored = yield from self._stored(thread_id)
            graph = self._chat() if self._chat and "messages" in stored else self.graph
            snapshot = yield _snapshot(graph, thread_id)
            # If the process died before the input became the state, the input is all there is.
            values = stored.get(START) if START in snapshot.next else snapshot.values
            state = WorkflowState(**values) if isinstance(values, dict) and "request" in values else None
            if state is None or state.request.scope != scope or state.request.thread_id != thread_id:
                raise NotFoundError(f"The thread {thread_id!r} was not found. Check the id, scope= and checkpointer=.")
            intake.require_checks(self.setup, state, live)
            # `next` leaves out a node that had stored its result when the process died. `tasks` does not.
            cut_short = snapshot.tasks and not snapshot.interrupts
            if not reply and not cut_short:
                return (yield from self._result(state, snapshot.interrupts, restored=True))
            if reply and not snapshot.interrupts:
                remedy = "Resume it without a reply first." if cut_short else "Its run has ended; start a new one."
                raise UsageError(f"The thread {thread_id!r} is not waiting for a reply. {remedy}")
            yield from self._notice_another_ledger(state)
            if live.runtime_context is None:
                live = dataclasses.replace(live, runtime_context=self._contexts.get((scope, state.request.run_id)))
            given: Any = None
            for pause in snapshot.interrupts[:1]:
                given = Command(resume={pause.id: replies.answer(self.setup, live, pause, reply, state)})
            return (yield from self._go(graph, given, state, self._config(state, live, options.get("config"))))

    def _go(self, graph: Any, given: Any, before: WorkflowState, config: RunnableConfig) -> Job[Result[Any]]:
        options: dict[str, Any] = {"output_keys": list(WorkflowState.model_fields)}
        options |= {"durability": "sync"} if self._keeps(before) else {}
        call = _invocation(graph, given, config, **options)
        call.scope = [waiting_for((before.request.limits or self.setup.limits).seconds)]
        values = yield call
        pauses, state = values.pop("__interrupt__", ()), WorkflowState(**values)
        if isinstance(given, dict) and state.task != before.task:
            # A parent's node ran again, and LangGraph finds the runs inside it by their order.
            if state.effects:
                raise UsageError(
                    "This node ran again and gave the agent another task than the first time, after a `once` call. "
                    "Make its tasks, and their order, the same each time, or give each run its own node."
                )
            return (yield from self._go(graph, given, before, config))
        self._remember(state, config["configurable"][LIVE][1].runtime_context if pauses else None)
        restored = not isinstance(given, dict) or bool(saver_in(intake.surroundings(config)))
        return delivered(self.setup, (yield from self._result(state, pauses, restored=restored)))

    def forget_contexts(self, scope: str) -> None:
        with self._lock:
            self._contexts = {key: context for key, context in self._contexts.items() if key[0] != scope}

    def _remember(self, state: WorkflowState, context: Any) -> None:
        with self._lock:
            self._contexts.pop(key := (state.request.scope, state.request.run_id), None)
            if context is not None:
                self._contexts[key] = context
            if len(self._contexts) > _MOST_CONTEXTS:
                del self._contexts[next(iter(self._contexts))]

    def _result(self, state: WorkflowState, pauses: Any, *, restored: bool = False) -> Job[Result[Any]]:
        theirs = bool(pauses) and not replies.is_ours(pauses[0])
        if theirs:
            state = unfinished(state, question=replies.question_in(pauses[0], state))
        if theirs or (state.entry_id and state.r_entry is None):  # It was written by an earlier call, or in a pause.
            with contextlib.suppress(LedgerError):  # As when the entry cannot be written: the result still comes back.
                entry = yield Call(functools.partial(self.setup.ledger.find_run, state.request.run_id))
                state = state.model_copy(update={"r_entry": entry})
        result = result_of(state, self.setup.output if restored else None, answered=not theirs)
        if theirs:
            return dataclasses.replace(result, waiting=replies.waiting_in(pauses[0], state), interrupt=pauses[0].value)
        return result

    def _notice_another_ledger(self, state: WorkflowState) -> Job[None]:
        """A ledger in memory is expected to be gone. Any other that lacks the run is most likely the wrong one."""
        ledger = self.setup.ledger
        if state.entry_id and not ledger.in_memory:
            with contextlib.suppress(LedgerError):
                if (yield Call(functools.partial(ledger.find_run, state.request.run_id))) is None:
                    warnings.warn(
                        f"This run was recorded as {state.entry_id} in another ledger, where it stays unfinished. "
                        "Resume with the ledger and the name that the run had.",
                        stacklevel=1,
                    )

    def _keeps(self, state: WorkflowState) -> bool:
        """Whether the run has a thread in the agent's own checkpointer."""
        return self.saver is not None and state.request.thread_id is not None

    def _admit(self, state: WorkflowState) -> Job[None]:
        request = state.request
        if self._keeps(state):
            yield from self._require_free(str(request.thread_id), request.scope)
        if request.source_id:
            yield Call(functools.partial(self.setup.ledger.start, request.source_id, scope=request.scope))

    def _require_free(self, thread_id: str, scope: str | None) -> Job[None]:
        stored = yield from self._stored(thread_id)
        intake.require_scope(stored, thread_id, scope)
        if stored.keys() - self.graph.channels.keys():
            raise UsageError(
                f"The thread {thread_id!r} belongs to agent.graph or to another graph, and a run would overwrite "
                "its state. Use another thread_id."
            )
        if stored and (yield _snapshot(self.graph, thread_id)).tasks:
            raise UsageError(
                f"The thread {thread_id!r} has a run that is paused or unfinished, and a new task would drop it. "
                f"Go on with resume({thread_id!r}), or use another thread_id."
            )

    def _stored(self, thread_id: str) -> Job[dict[str, Any]]:
        """The values of the thread's latest checkpoint, whichever graph wrote it."""
        saver, place = self.saver, on_thread(thread_id)
        assert saver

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

    def _config(self, state: WorkflowState, live: Live, given: RunnableConfig | None) -> RunnableConfig:
        config: RunnableConfig = {**(given or {})}
        values = values_in(config)
        if self._keeps(state):  # The agent's own threads stand apart from a parent's.
            values = apart(values_in(intake.surroundings(given))) | {"thread_id": state.request.thread_id}
        if _is_nested(given):
            config["tags"] = [*config.get("tags", ()), TAG_NOSTREAM]
        steps = most_steps(state.request.limits or self.setup.limits)
        return {**config, "configurable": {**values, LIVE: (self.setup, live)}, "recursion_limit": steps}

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


def _is_nested(given: RunnableConfig | None) -> bool:
    return bool(node_of(given or {}) or node_of(ensure_config()))


def _invocation(graph: Any, given: Any, config: RunnableConfig, **options: Any) -> Call:
    if (context := config["configurable"][LIVE][1].runtime_context) is not None:
        options["context"] = context
    invoke, ainvoke = (functools.partial(fn, given, config, **options) for fn in (graph.invoke, graph.ainvoke))
    return Call(invoke, ainvoke)


def _snapshot(graph: Graph, thread_id: str) -> Call:
    place = on_thread(thread_id)
    return Call(functools.partial(graph.get_state, place), functools.partial(graph.aget_state, place))
