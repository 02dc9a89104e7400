"""Runs that go on after a pause, and pauses that the user's own tool, executor or check makes with `interrupt`."""

import dataclasses
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command

from reflectory.nodes.data.attempts import Attempt, Reflection, Status, StopReason
from reflectory.nodes.data.events import Event, StepFinished, StepStarted
from reflectory.nodes.data.plans import Plan
from reflectory.nodes.data.values import fingerprint
from reflectory.nodes.llm.speaker import Speaker
from reflectory.nodes.record import record
from reflectory.nodes.reflection.summarize import LABELS
from reflectory.nodes.runtime.jobs import Job, or_pause
from reflectory.nodes.runtime.node import JobNode, LiveOf
from reflectory.nodes.runtime.place import saver_in
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import Effect, WorkflowState
from reflectory.nodes.tools.journal import Journal
from reflectory.nodes.tools.watcher import quietly
from reflectory.running import intake
from reflectory.running.graph import nodes_of


def nodes_that_pause(setup: Setup, live: LiveOf) -> dict[str, JobNode]:
    nodes = nodes_of(setup, live)
    if setup.tools:
        nodes["execute"] = _OneQuestionAtATime(setup, live)
    return nodes | {name: _Recorded(setup, live, nodes[name]) for name in ("execute", "evaluate", "ask")}


def record_unfinished(run: Run, status: Status, reason: StopReason, **attempt: Any) -> Job[None]:
    """Write the R-entry of a run that has not reached `record`. If the run goes on, it is replaced."""
    state = run.state
    under_way = Attempt(number=len(state.attempts) + 1, strategy=state.pending.strategy, status=status, **attempt)
    reflection = Reflection(status=status, stop_reason=reason, summary=LABELS[status], issues=under_way.issues)
    so_far = state.model_copy(update={"attempts": [*state.attempts, under_way], "reflection": reflection})
    yield from record(Run(dataclasses.replace(run.setup, observers=()), so_far, run.config, run.live))


class _Recorded(JobNode):
    """A node that calls the user's code, or takes a reply. The run has its R-entry while it waits there."""

    def __init__(self, setup: Setup, live: LiveOf, node: JobNode) -> None:
        self.name, self._setup, self._live, self._node = node.name, setup, live, node

    def job(self, state: WorkflowState, config: RunnableConfig) -> Job[Any]:
        live = self._live(config)
        intake.require_checks(self._setup, state, live)
        job = self._node.job(state, config)
        outcome = yield or_pause(quietly(job, config) if live.show_drafts and self.name == "evaluate" else job)
        if isinstance(outcome, GraphInterrupt) and self.name != "ask":
            run = Run(self._setup, state, config, live)
            yield from record_unfinished(run, Status.NEED_MORE_INFO, StopReason.NEEDS_INPUT)
        if isinstance(outcome, GraphBubbleUp):
            raise outcome
        return outcome


class _OneQuestionAtATime(JobNode):
    """The execute node, such that a person's reply to one step never reaches another.

    LangGraph hands a node its replies in the order of its `interrupt` calls. That order changes when a finished step
    is not called again, and when steps run side by side. So steps that ask together are put in a row, and once a step
    has finished since a pause, the node starts anew, which drops the replies that it had.
    """

    name = "execute"

    def __init__(self, setup: Setup, live: LiveOf) -> None:
        self._setup, self._live = setup, live

    def job(self, state: WorkflowState, config: RunnableConfig) -> Job[Any]:
        live, asking = self._live(config), set[str]()

        def listener(event: Event) -> None:
            if isinstance(event, StepStarted):
                asking.add(event.step.id)
            elif isinstance(event, StepFinished):
                asking.discard(event.result.id)
            if live.listener:
                live.listener(event)

        work = nodes_of(self._setup, lambda _: dataclasses.replace(live, listener=listener))["execute"].job(
            state, config
        )
        if not (saver_in(config) and state.plan and isinstance(Run(self._setup, state, config, live).worker, Speaker)):
            return (yield from work)
        journal = Journal({}, state.request.run_id, config)
        mark = "pause:" + fingerprint(config["configurable"].get("checkpoint_ns"))

        def finished() -> int:
            return sum(key.startswith("step:") for key in journal.effects)

        def stale() -> Job[bool]:
            yield from journal.open()
            return mark in journal.effects and finished() > journal.effects[mark].result

        if (yield from stale()):
            return Command(goto="execute")
        outcome = yield or_pause(work)
        if isinstance(outcome, GraphInterrupt):
            if (yield from stale()) or len(asking) > 1:
                return Command(goto="execute", update={"plan": _in_a_row(state.plan, asking)})
            yield from journal.write(mark, Effect(tool="", state="done", result=finished()))
        if isinstance(outcome, GraphBubbleUp):
            raise outcome
        return outcome


def _in_a_row(plan: Plan, ids: set[str]) -> Plan:
    """These steps were under way together, so none needs another, and linking them makes no cycle."""
    row = [name for name in plan.ids if name in ids]
    before = dict(zip(row[1:], row, strict=False))
    steps = [
        step.model_copy(update={"depends_on": [*step.depends_on, before[step.id]]}) if step.id in before else step
        for step in plan.steps
    ]
    return plan.model_copy(update={"steps": steps})
