"""The user's own function, Runnable or compiled graph as the worker."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig, RunnableSequence, RunnableWithFallbacks
from langchain_core.tools import BaseTool
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.pregel import Pregel

from reflectory.nodes.checks.protocol import accepted_names
from reflectory.nodes.llm import briefing, sources
from reflectory.nodes.llm.call import REFITS, refitted
from reflectory.nodes.llm.replies import UNSTRUCTURED, Reply
from reflectory.nodes.llm.watcher import WATCHER
from reflectory.nodes.options.limits import Limits
from reflectory.nodes.plans.plan import DIRECT
from reflectory.nodes.queue.settling import Settlements
from reflectory.nodes.runtime.jobs import Call, Job, TimeLimitError, calling, is_async, or_pause
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.tools.call import StepWatcher
from reflectory.nodes.tools.effects import settled
from reflectory.nodes.tools.journal import JOURNAL, Journal
from reflectory.nodes.tools.read_only import is_read_only
from reflectory.nodes.tools.results import report_gaps
from reflectory.nodes.workers import resumed
from reflectory.nodes.workers.answers import execution_of, without_our_tags


@dataclass(frozen=True)
class Executor:
    given: Any
    model = None

    @property
    def name(self) -> str:
        """Never its repr, which may hold an address or a key."""
        names = (getattr(self.given, name, None) for name in ("__name__", "name"))
        return next((name for name in names if isinstance(name, str) and name), type(self.given).__name__)

    @functools.cached_property
    def tools(self) -> dict[str, BaseTool]:
        """Those that a graph shows in its `ToolNode`s, at any depth. A function shows none."""
        if not isinstance(self.given, Runnable):
            return {}
        inner = self.given.get_subgraphs(recurse=True) if isinstance(self.given, Pregel) else ()
        graphs = [self.given, *(graph for _, graph in inner)]
        parts = [*graphs, *(node.data for graph in graphs for node in graph.get_graph().nodes.values())]
        return {name: tool for part in parts for name, tool in getattr(part, "tools_by_name", {}).items()}

    def work(self, run: Run) -> Job[Update]:
        state, journal = run.state, (yield from Journal.of(run))
        watcher = resumed.watcher_for(run, journal)
        if run.setup.call_bounds:
            watcher.look_ups = {name for name, tool in self.tools.items() if is_read_only(tool)}
        call = _runnable if isinstance(self.given, Runnable) else _function
        try:
            work = call(self.given, watcher, [(JOURNAL, journal), (WATCHER, watcher)])
            outcome = (yield or_pause(work)) if journal.durable else (yield from work)
        except Exception as error:
            outcome = error
        if isinstance(outcome, TimeLimitError):
            watcher.abandon(outcome)
        if isinstance(outcome, GraphInterrupt):
            yield from resumed.note_pause(watcher, journal, outcome.args[0])
        if isinstance(outcome, GraphBubbleUp):
            raise outcome
        execution = execution_of(watcher, outcome, watcher.steps)
        if isinstance(outcome, Mapping) and isinstance(messages := outcome.get("messages"), list):
            watcher.hear([message for message in messages if isinstance(message, BaseMessage)])
            # `create_agent` sets this key only if it has a `response_format`. Text may still fit our own output type.
            lacking = outcome.get("structured_response", ...) is None and not (run.setup.output or execution.flaw)
            if lacking and isinstance(last := watcher.last, Reply) and last.text == execution.output:
                execution = execution.model_copy(update={"flaw": UNSTRUCTURED})
        report_gaps(run, steps := watcher.standing)
        if call is _runnable:
            execution = without_our_tags(run, execution, steps)
        if state.plan and state.plan != DIRECT and state.execution:
            # An executor that took over keeps the plan's finished steps, or a model after it would run them again.
            planned = {(step.id, step.tool) for step in state.plan.steps}
            steps += [step for step in state.execution.steps if step.ok and (step.id, step.tool) in planned]
        update = settled(execution.model_copy(update={"steps": steps}), journal)
        return update | (yield from _decided_meanwhile(run))


def _decided_meanwhile(run: Run) -> Job[Update]:
    """The replies to an executor's own pauses pass no node of ours, so the run takes them from its thread."""
    known, replies = run.state.decisions, (yield from Settlements(run.config).read())
    new = [each for each in replies.decisions_on(run.state.request) if each not in known]
    return {"decisions": [*known, *new]} if new else {}


def _seconds(run: Run) -> float:
    """An executor makes many calls, so it has the run's time, not one call's, unless that was set."""
    seconds = run.time_for("executor")
    return max(run.seconds_left, seconds) if run.limits.call_seconds == Limits().call_seconds else seconds


def _function(fn: Any, watcher: StepWatcher, scope: Any) -> Job[Any]:
    run, state = watcher.run, watcher.run.state
    told = [tell(run, last) for last in state.attempts[-1:] for tell in (briefing.feedback, briefing.advice)]
    offered = {
        "feedback": "\n".join(filter(None, [*told, *state.hints])) or None,
        "context": [*sources.for_checks(run, []), *state.request.attachments],
        "recalled": list(state.recalled),
    }
    wanted = accepted_names(fn, tuple(offered))
    if state.request.attachments and "context" not in wanted:
        run.report_cut("the executor takes no `context`, so it did not get the task's images or files", unseen=True)
    call = functools.partial(fn, state.task, **{name: offered[name] for name in wanted})
    return (yield calling(call, awaited=is_async(fn), seconds=_seconds(run), scope=scope))


def _runnable(runnable: Any, watcher: StepWatcher, scope: Any) -> Job[Any]:
    run = watcher.run
    # What its tools have already done goes in as sources, so that a retry has no need to call them again.
    steps = {(step.tool, str(step.args)): step for attempt in run.state.attempts for step in attempt.steps if step.ok}
    prompt = briefing.answer_prompt(run, list(steps.values()))
    config: RunnableConfig = {"tags": [*run.config.get("tags", ()), *([] if run.live.show_drafts else [TAG_NOSTREAM])]}

    def call(messages: list[BaseMessage]) -> Call:
        given = messages if _takes_a_list(runnable) else {"messages": messages}
        invoke, ainvoke = (functools.partial(fn, given, config) for fn in (runnable.invoke, runnable.ainvoke))
        return Call(invoke, ainvoke, _seconds(run), scope=scope)

    messages = prompt(int(run.room("answer") * 0.8))
    for _ in range(REFITS):
        try:
            return (yield call(messages))
        except Exception as error:
            if watcher.steps or not (shorter := refitted(prompt, messages, error)):  # No tool may run a second time.
                raise
            messages = shorter
    return (yield call(messages))


def _takes_a_list(runnable: Any) -> bool:
    """Whether it begins with a chat model, as `model | parser` does."""
    if isinstance(runnable, RunnableSequence):
        return _takes_a_list(runnable.first)
    if isinstance(runnable, RunnableBinding):
        return _takes_a_list(runnable.bound)
    if isinstance(runnable, RunnableWithFallbacks):
        return _takes_a_list(runnable.runnable)
    return isinstance(runnable, BaseLanguageModel)
