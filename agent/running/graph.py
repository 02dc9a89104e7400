"""The nodes on their edges: as a LangGraph graph, or walked by a way in that has a graph of its own."""

from collections.abc import Callable, Collection
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.channels import UntrackedValue
from langgraph.constants import END, START
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from reflectory.nodes import routing
from reflectory.nodes.ask import ask
from reflectory.nodes.data.limits import MAX_PLAN_ROUNDS, Limits
from reflectory.nodes.execute import execute
from reflectory.nodes.llm.watcher import quietly
from reflectory.nodes.plan import plan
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
from reflectory.nodes.state import WorkflowState

BODIES: dict[str, Body] = {
    body.__name__: body for body in (recall, plan, execute, evaluate, analyze, improve, decide, summarize, record, ask)
}
Graph = CompiledStateGraph[Any, Any, Any, Any]
StageJob = Callable[[str, Any, RunnableConfig], Job[Update]]


class Unstored(TypedDict):
    """The state of a run that nothing stores. LangGraph does work for each key at each step, so it is one key."""

    run: Annotated[WorkflowState, UntrackedValue]


def compiled(builder: "StateGraph[Any, Any, Any, Any]", job: StageJob, **options: Any) -> Graph:
    """`job` runs the node that it is named."""
    builder.add_edge(START, "recall")
    for name, targets in routing.EDGES.items():
        builder.add_node(
            name, _Node(name, job, builder.state_schema is Unstored), destinations=targets if targets[1:] else None
        )
        if not targets[1:]:
            builder.add_edge(name, targets[0])
    return builder.compile(**options)


def walk(
    setup: Setup, state: WorkflowState, config: RunnableConfig, live: Live, name: str, *, until: Collection[str]
) -> Job[Update]:
    """Run the node `name` and those that follow it, up to one of `until`. Their model calls stay out of streams."""
    update: Update = {}
    while True:
        update |= yield quietly(stage(name, BODIES[name], setup, state, config, live), config)
        state = state.model_copy(update=update)
        if (name := routing.after(name, state)) in until:
            return update


def most_steps(limits: Limits) -> int:
    """A recursion limit that a run within its limits cannot reach. The budget bounds the run, not LangGraph."""
    return (limits.attempts + 2) * (len(BODIES) + 2 * MAX_PLAN_ROUNDS)


class _Node(JobNode):
    def __init__(self, name: str, job: StageJob, unstored: bool) -> None:
        self.name, self._stage, self._job, self._unstored = name, name, job, unstored

    def job(self, given: Any, config: RunnableConfig) -> Job[Any]:
        state = given["run"] if self._unstored else given
        update = yield from self._job(self._stage, state, config)
        state = state.model_copy(update=update)
        update = {"run": state} if self._unstored else update
        if len(routing.EDGES[self._stage]) > 1 and (following := routing.after(self._stage, state)) != END:
            return Command(update=update, goto=following)
        return update
