"""Starting and resuming runs. Each is written once, as a job for the sync or the async driver."""

import contextlib
import dataclasses
import functools
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import get_callback_manager_for_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph import StateGraph
from langgraph.types import Command

from reflectory.checkpoints.savers import hold_on, is_async_only
from reflectory.ledger import Entry
from reflectory.ledger.errors import LedgerError, ReflectoryError, UsageError
from reflectory.ledger.queue.settling import WITHOUT_A_THREAD
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.waiting import waiting_for
from reflectory.nodes.attempts.records import Attempt
from reflectory.nodes.options.validation import as_label
from reflectory.nodes.queue.pauses import Pause, addressed, pause_of
from reflectory.nodes.queue.settling import Settlement
from reflectory.nodes.runtime.jobs import Call, Job, drive
from reflectory.nodes.runtime.place import NOT_WAITING, apart, in_saver, node_of, saver_in, values_in
from reflectory.nodes.runtime.run import Live, Run, Update
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import Request, WorkflowState
from reflectory.result import Result
from reflectory.running import erasing, intake, replacing, resuming
from reflectory.running.ending import delivered, result_of, unfinished
from reflectory.running.graph import Graph, compiled, most_steps, unstored
from reflectory.running.pauses import pausing_stage
from reflectory.running.replies import Reply
from reflectory.running.threads import StoredThread, Threads, running_now

LIVE = "__reflectory_live"  # LangGraph leaves keys with this prefix out of traces and checkpoints.
_MOST_CONTEXTS = 1000
_NO_CHECKPOINTER = 'resume needs the checkpointer that the run had, as in Agent(checkpointer="threads.db").'


class Launcher:
    """`chat` gives the agent's chat graph, whose threads are resumed from here too."""

    def __init__(
        self, setup: Setup, saver: "BaseCheckpointSaver[Any] | None" = None, chat: Callable[[], Graph] | None = None
    ) -> None:
        self.setup, self.saver, self._chat = setup, saver, chat
        self._threads = Threads(saver, self._graph_for) if saver else None
        self._contexts: dict[Any, Any] = {}  # The `runtime_context` of the latest paused runs, by `_place_of`.
        self._lock = threading.Lock()
        self._unstored: dict[bool, Any] = {}  # The graph for runs that are traced, and the one for the others.

    @functools.cached_property
    def graph(self) -> Graph:
        # Called inside a parent's node, a run writes to the parent's checkpointer only if it may pause or act.
        acts = self.setup.tools or not all(worker.model for worker in self.setup.workers)
        saver = self.saver or (None if acts or self.setup.on_give_up == "ask" else False)
        return compiled(StateGraph(WorkflowState), self._stage, checkpointer=saver, name=self.setup.name)

    def _graph_for(self, stored: Mapping[str, Any]) -> Graph:
        return self._chat() if self._chat and "messages" in stored else self.graph

    def _unstored_for(self, config: RunnableConfig) -> Any:
        traced = bool(get_callback_manager_for_config(ensure_config(config)).handlers)
        if traced not in self._unstored:
            self._unstored[traced] = unstored(self._stage, traced=traced, name=self.setup.name)
        return self._unstored[traced]

    def _stage(self, name: str, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        return pausing_stage(self.setup, name, state, config, config["configurable"][LIVE][1])

    def run(self, task: Any, options: Mapping[str, Any], **request: Any) -> Job[Result[Any]]:
        return self.start(*self.prepare(task, options, **request), options.get("config"))

    def prepare(self, task: Any, options: Mapping[str, Any], **request: Any) -> tuple[WorkflowState, Live]:
        """Check a run's input. Inside a parent graph or another run, it takes its scope and checkpointer from there."""
        around = intake.surroundings(options.get("config"))
        if options.get("scope") is None:
            request["scope"] = scope = intake.scope_in(around)
            request["recall"] = scope is not None or not _is_nested(options.get("config"))
        if (problem := intake.no_checkpointer(self.setup)) and not self.saver and not saver_in(around):
            raise UsageError(problem)
        state, live = intake.first_state(self.setup, task, options, **request)
        if self.saver and options.get("thread_id") is None and not saver_in(around):
            state.request = state.request.model_copy(update={"thread_id": self._thread_for(state.request, around)})
        return state, live

    def _thread_for(self, request: Request, around: RunnableConfig) -> str:
        if not node_of(around) and (named := values_in(around).get("thread_id")) is not None:
            return str(named)
        return replacing.default_thread(self.setup, request) if request.serial else uuid.uuid4().hex

    def start(self, state: WorkflowState, live: Live, given: RunnableConfig | None) -> Job[Result[Any]]:
        with contextlib.ExitStack() as holds:
            yield from self._hold(state, holds)
            yield from self._admit(state)
            config = self._config(state, live, given)
            if self.saver or _is_nested(given):
                with self._erasable(state) as sweep:
                    result = yield from self._go(self.graph, dict(state), state, config)
                    yield from sweep()
                return delivered(self.setup, result)
            ended = yield _invocation(self._unstored_for(config), state, config, version="v2")
            state = next(iter((ended.value or {}).values()), state)
            return delivered(self.setup, (yield from self._result(state, ended.interrupts)))

    def refuse_now(self, state: WorkflowState, *, awaited: bool) -> None:
        """Raise what `start` would. A server that streams a run has sent its headers by the time that it starts."""
        with contextlib.ExitStack() as holds:
            drive(self._hold(state, holds))
            if not (awaited and is_async_only(self.saver)):
                drive(self._admit(state))

    def is_open(self, thread_id: str) -> Job[bool]:
        """Whether its run is paused or unfinished."""
        return self._threads is not None and (yield from self._threads.is_open(thread_id))

    def resume(self, thread_id: str, said: Mapping[str, Any], options: Mapping[str, Any]) -> Job[Result[Any]]:
        if as_label("thread_id=", thread_id) is None:
            raise UsageError(f"resume needs a thread_id, as in result.thread_id. {WITHOUT_A_THREAD}")
        if self.saver is None or self._threads is None:
            raise UsageError(_NO_CHECKPOINTER)
        live, reply = intake.live_of(self.setup, options), Reply.of(said)
        scope = options.get("scope") or intake.scope_in(intake.surroundings(options.get("config")))
        with hold_on(self.saver, thread_id) as hold:
            thread, reply = yield from resuming.held(self._threads, hold, self.setup.ledger, thread_id, scope, reply)
            state = thread.state
            if live.runtime_context is None:
                live = dataclasses.replace(live, runtime_context=self._contexts.get(_place_of(state)))
            intake.require_checks(self.setup, state, live)
            if thread.is_open:
                yield from replacing.require_unreplaced(self.setup, self._threads, state.request)
            with self._erasable(state) as sweep:
                run = Run(self.setup, state, in_saver(self.saver, thread_id), live)
                settled = yield from resuming.settle(run, thread, reply)
                if not settled and (thread.interrupts or not thread.is_open):
                    return (yield from self._result(state, thread.interrupts, restored=True))
                result = yield from self._go_on(thread, settled, self._config(state, live, options.get("config")))
                yield from sweep()
        return delivered(self.setup, result)

    def completed(self, entry: Entry) -> Job[Entry]:
        """An entry that version 0.1.0 stored, with what it waits for. That version kept it in the thread alone."""
        run = StoredRun.of(entry)
        if self.saver and self._threads and run.is_paused:
            with contextlib.suppress(ReflectoryError), hold_on(self.saver, entry.thread_id) as hold:
                if (yield Call(hold.take)):
                    thread = yield from self._threads.load(entry.thread_id, run.scope)
                    place = in_saver(self.saver, entry.thread_id)
                    yield from resuming.keep_in_the_queue(Run(self.setup, thread.state, place, Live()), thread)
                    return self.setup.ledger.get(entry.id)
        return entry

    def check_reply(self, thread_id: str, said: Mapping[str, Any], scope: str | None) -> Job[Pause]:
        """Raise if `resume` would refuse this reply now, and change nothing. Gives the pause that it would settle."""
        if self.saver is None or self._threads is None:
            raise UsageError(_NO_CHECKPOINTER)
        thread, reply = (yield from self._threads.load(thread_id, scope)), Reply.of(said)
        assert reply
        live = intake.live_of(self.setup, {"runtime_context": self._contexts.get((scope, thread.state.request.run_id))})
        intake.require_checks(self.setup, thread.state, live)
        return resuming.read(Run(self.setup, thread.state, in_saver(self.saver, thread_id), live), thread, reply)[0]

    def _go_on(self, thread: StoredThread, settled: Settlement | None, config: RunnableConfig) -> Job[Result[Any]]:
        """Our own nodes read their reply from the thread. The user's code is handed it through its `interrupt`."""
        if not (settled and thread.pause and thread.pause.node is None):
            return (yield from self._go(thread.graph, None, thread.state, config))
        given: Any = Command(resume=addressed(thread.interrupts, settled.value))
        result = yield from self._go(thread.graph, given, thread.state, config)
        yield from thread.settlements.close(thread.pause)
        return result

    @contextlib.contextmanager
    def _erasable(self, state: WorkflowState) -> Iterator[Callable[[], Job[None]]]:
        """Gives the job that clears the thread of a run that was erased meanwhile. A run that raises gets it here."""

        def sweep() -> Job[None]:
            if self.saver and self._keeps(state):
                yield erasing.after_a_run(self.setup.ledger, self.saver, state.request)

        try:
            yield sweep
        except BaseException:
            with contextlib.suppress(Exception):  # It must not hide what ended the run.
                if not is_async_only(self.saver):
                    drive(sweep())
            raise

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
        return (yield from self._result(state, pauses, restored=restored))

    def forget_contexts(self, scope: str | None, run_id: str | None = None) -> None:
        """Those of a scope, or of one run in it."""
        with self._lock:
            gone = [key for key in self._contexts if key[0] == scope and run_id in (None, key[1])]
            for key in gone:
                del self._contexts[key]

    def _remember(self, state: WorkflowState, context: Any) -> None:
        with self._lock:
            self._contexts.pop(key := _place_of(state), None)
            if context is not None:
                self._contexts[key] = context
            if len(self._contexts) > _MOST_CONTEXTS:
                del self._contexts[next(iter(self._contexts))]

    def _result(self, state: WorkflowState, interrupts: Any, *, restored: bool = False) -> Job[Result[Any]]:
        pause = pause_of(state, interrupts) if interrupts else None
        midway = pause if pause and pause.node != "ask" else None
        if midway:
            state = unfinished(state, pause=midway)
            if midway.calls and self.setup.evaluating:  # It ends here, and its case is judged by the calls so far.
                steps = state.execution.steps if state.execution else []
                last = Attempt(number=len(state.attempts) + 1, strategy=state.pending.strategy, steps=steps)
                state = state.model_copy(update={"attempts": [*state.attempts, last]})
        if midway or (state.entry_id and state.r_entry is None):  # It was written by an earlier call, or in a pause.
            with contextlib.suppress(LedgerError):  # As when the entry cannot be written: the result still comes back.
                entry = yield Call(functools.partial(self.setup.ledger.find_run, state.request.run_id))
                state = state.model_copy(update={"r_entry": entry})
        result = result_of(state, self.setup.output if restored else None, answered=not midway)
        return dataclasses.replace(result, waiting=midway.calls, interrupt=interrupts[0].value) if midway else result

    def _keeps(self, state: WorkflowState) -> bool:
        """Whether the run has a thread in the agent's own checkpointer."""
        return self.saver is not None and state.request.thread_id is not None

    def _hold(self, state: WorkflowState, holds: contextlib.ExitStack) -> Job[None]:
        """Hold the run's thread, and the id that a caller gave it, until `holds` is closed."""
        request = state.request
        if self.saver is None or request.thread_id is None:
            return
        refusals = {request.thread_id: running_now(request.thread_id)}
        if request.serial:
            refusals[replacing.default_thread(self.setup, request)] = replacing.under_way(request)
        for name, refusal in refusals.items():
            if not (yield Call(holds.enter_context(hold_on(self.saver, name)).take)):
                raise refusal

    def _admit(self, state: WorkflowState) -> Job[None]:
        request = state.request
        if self.saver and self._threads and self._keeps(state):
            replaced = (
                (yield from replacing.require_ended(self.setup, self._threads, request)) if request.serial else []
            )
            last = yield from self._threads.require_free(str(request.thread_id), request.scope, self.graph)
            if last.get("decisions"):  # It had paused, and after this run nothing could bring its entry up to date.
                place = in_saver(self.saver, request.thread_id)
                yield from resuming.take_out_of_the_queue(Run(self.setup, WorkflowState(**last), place, Live()))
            for thread_id in replaced:
                yield from replacing.erase_earlier(self.setup, self.saver, request, thread_id)
        if request.source_id:
            yield Call(functools.partial(self.setup.ledger.start, request.source_id, scope=request.scope))

    def _config(self, state: WorkflowState, live: Live, given: RunnableConfig | None) -> RunnableConfig:
        config: RunnableConfig = {**(given or {})}
        values = values_in(config)
        if self._keeps(state):  # The agent's own threads stand apart from a parent's.
            values = apart(values_in(intake.surroundings(given))) | {"thread_id": state.request.thread_id}
        if _is_nested(given):
            values = values | (NOT_WAITING if self.graph.checkpointer is False else {})
            config["tags"] = [*config.get("tags", ()), TAG_NOSTREAM]
        steps = most_steps(state.request.limits or self.setup.limits)
        return {**config, "configurable": {**values, LIVE: (self.setup, live)}, "recursion_limit": steps}


def _place_of(state: WorkflowState) -> tuple[str | None, str, str]:
    """Two users' runs may have been given one run id, and neither may get the other's context."""
    return state.request.scope, state.request.run_id, state.request.serial


def _is_nested(given: RunnableConfig | None) -> bool:
    return bool(node_of(given or {}) or node_of(ensure_config()))


def _invocation(graph: Any, given: Any, config: RunnableConfig, **options: Any) -> Call:
    if (context := config["configurable"][LIVE][1].runtime_context) is not None:
        options["context"] = context
    invoke, ainvoke = (functools.partial(fn, given, config, **options) for fn in (graph.invoke, graph.ainvoke))
    return Call(invoke, ainvoke)
