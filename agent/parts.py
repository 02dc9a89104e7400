"""The agent's nodes, for a graph that you wire yourself over `WorkflowState` or a subclass of it.

Each takes the `Agent` whose model, tools, checks, limits and ledger it uses.
"""

import uuid
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from langchain_core.runnables import RunnableConfig

from reflectory.ledger.errors import UsageError
from reflectory.nodes import routing
from reflectory.nodes.data.attempts import Execution
from reflectory.nodes.execute import execute
from reflectory.nodes.plan import plan
from reflectory.nodes.recall import recall
from reflectory.nodes.record import record
from reflectory.nodes.reflection.phases import reflect
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.node import Body, JobNode, stage
from reflectory.nodes.runtime.place import saver_in
from reflectory.nodes.runtime.run import Live, Update
from reflectory.nodes.state import WorkflowState
from reflectory.nodes.tools.watcher import quietly
from reflectory.result import Result, RunFailedError, result_of
from reflectory.running import intake

if TYPE_CHECKING:
    from reflectory.agent import Agent

__all__ = ["Execution", "ExecutorNode", "PlannerNode", "RecordNode", "ReflectionNode", "WorkflowState", "route"]


def run_id_at(config: RunnableConfig) -> str:
    """Under a checkpointer the id follows from the node's place, so that after a crash the node finds its journal."""
    place = config.get("configurable", {})
    where = f"{place.get('thread_id')}|{place.get('checkpoint_ns')}"
    return (uuid.uuid5(uuid.NAMESPACE_URL, where) if saver_in(config) else uuid.uuid4()).hex


class _Part(JobNode):
    def __init__(self, agent: "Agent[Any]") -> None:
        if not hasattr(agent, "_setup"):
            raise UsageError(f"{type(self).__name__} takes an Agent, as in {type(self).__name__}(Agent(model, ...)).")
        self._setup = agent._setup
        if self._setup.on_give_up == "ask":
            raise UsageError(
                'The parts do not pause, so on_give_up="ask" would go unused. Use agent.graph, or call interrupt() '
                'in a node of your own after the "done" branch.'
            )

    def _opened(self, state: WorkflowState, config: RunnableConfig) -> Update:
        """What makes the state a run's own: all of it afresh after a run that has ended, and an id."""
        if state.request.run_id and not (state.reflection and state.reflection.stop_reason):
            return {}
        scope = intake.scope_in(config) or (None if state.request.run_id else state.request.scope)
        options = {"context": state.context, "scope": scope, "run_id": run_id_at(config)}
        fresh, _ = intake.first_state(self._setup, state.task, options, recall=scope is not None)
        return dict(fresh)

    def _stages(self, state: WorkflowState, config: RunnableConfig, update: Update, **bodies: Body) -> Job[Update]:
        for name, body in bodies.items():
            job = stage(name, body, self._setup, state.model_copy(update=update), config, Live())
            update |= yield quietly(job, config)
        return update


class PlannerNode(_Part):
    """Recalls at the start of a run, and makes or changes the plan."""

    def job(self, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        opened = self._opened(state, config)
        return self._stages(state, config, opened, **({"recall": recall} if opened else {}), plan=plan)


class ExecutorNode(_Part):
    """Runs the plan and writes the answer into `execution`. It plans first where no `PlannerNode` has."""

    def job(self, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        update = self._opened(state, config)
        first: dict[str, Body] = {"recall": recall, "plan": plan} if update else {}
        if not update and state.stage == "decide" and routing.after_decide(state) == "plan":
            first = {"plan": plan}
        update = yield from self._stages(state, config, update, **first, execute=execute)
        while routing.after_execute(state.model_copy(update=update)) == "plan":
            update = yield from self._stages(state, config, update, plan=plan, execute=execute)
        return update


class ReflectionNode(_Part):
    """Evaluates `execution`, analyzes it, suggests improvements, decides on a retry, and summarizes a run that stops.

    Your own worker node returns `{"execution": Execution(output=...)}`, and reads `state.feedback` on a retry.
    """

    def job(self, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        update = self._opened(state, config)
        update.pop("execution", None)
        update |= yield quietly(reflect(self._setup, state.model_copy(update=update), config, Live()), config)
        return update


class RecordNode(_Part):
    """Writes the R-entry of a run that has stopped, and puts its id in `entry_id`."""

    def job(self, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        if not (state.reflection and state.reflection.stop_reason):
            raise UsageError('RecordNode needs a run that has stopped. Put it after the "done" branch of route.')
        live = Live()
        update = yield from stage("record", record, self._setup, state, config, live)
        if self._setup.on_give_up == "raise" and not (result := result_of(state, live.entry, self._setup.output)).ok:
            raise RunFailedError(result)
        return update

    def result(self, state: WorkflowState | Mapping[str, Any]) -> Result[Any]:
        """The best attempt of the run that ended in this state, which `graph.invoke` returned."""
        state = WorkflowState.model_validate(state)
        if not (state.reflection and state.reflection.stop_reason):
            raise UsageError("This state holds no run that has stopped. Give the state that the graph returned.")
        entry = self._setup.ledger.find_run(state.request.run_id) if state.entry_id else None
        return result_of(state, entry, self._setup.output)


def route(state: WorkflowState) -> Literal["retry", "done"]:
    """The branch to take after a `ReflectionNode`."""
    return "retry" if state.reflection and state.reflection.should_retry else "done"
