"""The nodes on their edges: as a LangGraph graph, or walked by a way in that has a graph of its own."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import EphemeralValue
from langgraph.constants import END, START
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import NodeBuilder, Pregel
from langgraph.types import Command

from reflectory.nodes import routing
from reflectory.nodes.approve import approve
from reflectory.nodes.ask import ask
from reflectory.nodes.execute import execute
from reflectory.nodes.llm.watcher import quietly
from reflectory.nodes.options.limits import MAX_PLAN_STEPS, Limits
from reflectory.nodes.plan import plan
from reflectory.nodes.plans.plan import MAX_TURNS
from reflectory.nodes.recall import recall
from reflectory.nodes.record import record
from reflectory.nodes.reflection.analyze import analyze
from reflectory.nodes.reflection.decide import decide
from reflectory.nodes.reflection.evaluate import evaluate
from reflectory.nodes.reflection.improve import improve
from reflectory.nodes.reflection.summarize import summarize
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.node import Body, JobNode, stage
from reflectory.nodes.runtime.run import Live, Update
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.sources.choose import choose
from reflectory.nodes.state import WorkflowState
from reflectory.nodes.trust.weigh import weigh

_NODES = (recall, choose, plan, execute, approve, evaluate, analyze, improve, decide, weigh, summarize, record, ask)
BODIES: dict[str, Body] = {body.__name__: body for body in _NODES}
Graph = CompiledStateGraph[Any, Any, Any, Any]
StageJob = Callable[[str, Any, RunnableConfig], Job[Update]]
ENDED = "ended"
_MAY_PAUSE = ("execute", "approve", "evaluate")


def compiled(builder: "StateGraph[Any, Any, Any, Any]", job: StageJob, **options: Any) -> Graph:
    """`job` runs the node that it is named."""
    builder.add_edge(START, "recall")
    for name, targets in routing.EDGES.items():
        builder.add_node(name, _Node(name, job), destinations=targets if targets[1:] else None)
        if not targets[1:]:
            builder.add_edge(name, targets[0])
    return builder.compile(**options)


def unstored(job: StageJob, *, traced: bool, **options: Any) -> "Pregel[Any, Any, Any, Any]":
    """The same nodes and edges for a run that nothing stores. Each step hands the whole state to the next's channel.

    That spares the work that a `StateGraph` does for each key at each step. A trace shows each node as a step. Without
    one, a step begins only where the user's own code may pause, and goes on through the nodes that follow. The output
    is a mapping of one state: the last, or the one that the user's code was given when it paused.
    """
    steps = tuple(routing.EDGES) if traced else ("recall", *_MAY_PAUSE)

    def along(target: str, state: WorkflowState) -> WorkflowState | None:
        return state if routing.after(state.stage, state) == target else None

    nodes: dict[str, Any] = {}
    for name in steps:
        targets = routing.EDGES[name] if traced else (*_MAY_PAUSE, END)
        writes = {ENDED if target == END else target: functools.partial(along, target) for target in targets}
        nodes[name] = NodeBuilder().subscribe_only(name).do(_Step(name, job, (*steps, END))).write_to(**writes)
    channels: Any = {name: _Inbox(WorkflowState) for name in (*nodes, ENDED)}
    outputs = [ENDED, *_MAY_PAUSE]
    options |= {"input_channels": "recall", "output_channels": outputs, "stream_channels": outputs}
    return Pregel(nodes=nodes, channels=channels, checkpointer=False, **options)


def walk(
    setup: Setup, state: WorkflowState, config: RunnableConfig, live: Live, name: str, *, until: Collection[str]
) -> Job[Update]:
    """Run the node `name` and those that follow it, up to one of `until`. Their model calls stay out of streams."""
    update: Update = {}
    live = dataclasses.replace(live, in_one_node=True)
    while True:
        update |= yield quietly(stage(name, BODIES[name], setup, state, config, live), config)
        state = state.model_copy(update=update)
        if (name := routing.after(name, state)) in until:
            return update


def most_steps(limits: Limits) -> int:
    """A recursion limit that a run within its limits cannot reach. The budget bounds the run, not LangGraph."""
    return (limits.attempts + 2) * (len(BODIES) + 2 * MAX_TURNS + 2 * MAX_PLAN_STEPS)


class _Node(JobNode):
    def __init__(self, name: str, job: StageJob) -> None:
        self.name, self._stage, self._job = name, name, job

    def job(self, state: Any, config: RunnableConfig) -> Job[Any]:
        update = yield from self._job(self._stage, state, config)
        if routing.EDGES[self._stage][1:]:
            following = routing.after(self._stage, state.model_copy(update=update))
            return update if following == END else Command(update=update, goto=following)
        return update


class _Step(JobNode):
    """Runs the node `name` and those that follow it, up to one of `until`."""

    def __init__(self, name: str, job: StageJob, until: Collection[str]) -> None:
        self.name, self._first, self._job, self._until = name, name, job, until

    def job(self, state: Any, config: RunnableConfig) -> Job[Any]:
        name = self._first
        while True:
            state = state.model_copy(update=(yield from self._job(name, state, config)))
            if (name := routing.after(name, state)) in self._until:
                return state


class _Inbox(EphemeralValue[Any]):
    """A node writes along all its edges, and None along those that it does not take."""

    __slots__ = ()

    def update(self, values: Sequence[Any]) -> bool:
        return super().update([value for value in values if value is not None])
