"""The agent's nodes, for a graph that you wire yourself over `WorkflowState` or a subclass of it.

Each takes the `Agent` whose model, tools, checks, limits and ledger it uses.

The parts do not pause, so they refuse `on_give_up="ask"` and `approve=`. The model calls of your own nodes are not
counted. Once a run has stopped, the next task on its thread starts afresh; finish a run that was cut short first.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig

from reflectory.agent import Agent
from reflectory.ledger.errors import UsageError
from reflectory.nodes import routing
from reflectory.nodes.attempts.records import Execution
from reflectory.nodes.llm.watcher import Watcher
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.node import JobNode
from reflectory.nodes.runtime.place import node_of, run_id_at
from reflectory.nodes.runtime.run import Live, Run, Update
from reflectory.nodes.state import WorkflowState, has_stopped
from reflectory.nodes.tools.weighing import bounded_tools
from reflectory.nodes.workers.answers import execution_of
from reflectory.options.bounds import ONLY_THE_ANSWER
from reflectory.result import Result
from reflectory.running import intake
from reflectory.running.ending import finish, result_of
from reflectory.running.graph import walk

__all__ = ["Execution", "ExecutorNode", "PlannerNode", "RecordNode", "ReflectionNode", "WorkflowState", "route"]


class _Part(JobNode):
    def __init__(self, agent: Agent[Any]) -> None:
        if not isinstance(agent, Agent):
            raise UsageError(f"{type(self).__name__} takes an Agent, as in {type(self).__name__}(Agent(model, ...)).")
        self._setup = agent._setup
        if self._setup.on_give_up == "ask":
            raise UsageError(
                'The parts do not pause, so on_give_up="ask" would go unused. Use agent.graph, or call interrupt() '
                'in a node of your own after the "done" branch.'
            )
        if any(self._setup.approve.values()):
            raise UsageError("The parts do not pause, so approve= could not hold a call back. Use agent.graph.")
        if acting := bounded_tools(self._setup):
            raise UsageError(
                f"The parts do not pause, so max_error could not hold back a call of {acting[0]!r}. Use agent.graph. "
                + ONLY_THE_ANSWER
            )
        self._setup = dataclasses.replace(self._setup, has_checkpointer=False)  # A run that would pause has failed.

    def job(self, state: Any, config: RunnableConfig) -> Job[Update]:
        return self._job(WorkflowState.model_validate(state), config)

    def _job(self, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        raise NotImplementedError

    def _opened(self, state: WorkflowState, config: RunnableConfig) -> Update:
        """What makes the state a run's own: all of it afresh after a run that has ended, and an id."""
        if state.request.run_id and (not has_stopped(state) or _has_ledgers_answer(state)):
            return {}
        scope = intake.scope_in(config, None if state.request.run_id else state.request.scope)
        options, run_id = {"context": state.context, "scope": scope}, run_id_at(config, node_of(config))
        fresh, _ = intake.first_state(self._setup, state.task, options, run_id=run_id, recall=scope is not None)
        return dict(fresh)

    def _walk(
        self, state: WorkflowState, config: RunnableConfig, opened: Update, first: str, *until: str
    ) -> Job[Update]:
        state = state.model_copy(update=opened)
        if "summarize" in until and _has_ledgers_answer(state):  # There is nothing to plan or to do.
            return opened
        return opened | (yield from walk(self._setup, state, config, Live(), first, until=until))


def _has_ledgers_answer(state: WorkflowState) -> bool:
    """Whether the ledger has answered in a worker's place, and no `ReflectionNode` has seen that yet."""
    return state.stage == "choose" and has_stopped(state)


class PlannerNode(_Part):
    """Recalls at the start of a run, and makes or changes the plan."""

    def _job(self, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        opened = self._opened(state, config)
        return self._walk(state, config, opened, "recall" if opened else "plan", "execute", "summarize")


class ExecutorNode(_Part):
    """Runs the plan and writes the answer into `execution`. It plans first where no `PlannerNode` has."""

    def _job(self, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        opened = self._opened(state, config)
        plans = state.stage in ("decide", "choose") and routing.after(state.stage, state) == "plan"
        first = "recall" if opened else "plan" if plans else "execute"
        return self._walk(state, config, opened, first, "evaluate", "summarize")


class ReflectionNode(_Part):
    """Evaluates `execution`, analyzes it, suggests improvements, decides on a retry, and summarizes a run that stops.

    Your own worker node returns `{"execution": Execution(output=...)}`, and reads `state.feedback` on a retry.
    Give a model's message as the output, not its text, so that a reply that was cut or blocked is seen.
    """

    def _job(self, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        opened = self._opened(state, config)
        opened.pop("execution", None)
        if _has_ledgers_answer(state):
            if state.execution is None:
                return self._walk(state, config, opened, "summarize", "record")
            opened |= {"attempts": [], "reflection": None}  # Another node answered.
        if self._setup.guards and state.stage != "execute":
            raise UsageError("guards= stop only the calls that ExecutorNode makes, and another node did this work.")
        if (given := state.execution) and isinstance(given.output, BaseMessage):
            read = execution_of(Watcher(Run(self._setup, state, config, Live()), "answer"), given.output)
            stated = given.model_dump(include={"success", "flaw"}, exclude_defaults=True)
            opened["execution"] = read.model_copy(
                update=stated | {"steps": given.steps, "error": given.error or read.error}
            )
        return self._walk(state, config, opened, "evaluate", "plan", "execute", "record")


class RecordNode(_Part):
    """Writes the R-entry of a run that has stopped, and puts its id in `entry_id`.

    Under `max_error` it also books the answer and draws its audit, so act on an answer only after this node.
    """

    def _job(self, state: WorkflowState, config: RunnableConfig) -> Job[Update]:
        if not has_stopped(state):
            raise UsageError('RecordNode needs a run that has stopped. Put it after the "done" branch of route.')
        update, _ = yield from finish(self._setup, state, config, Live())
        return update

    def result(self, state: WorkflowState | Mapping[str, Any]) -> Result[Any]:
        """The best attempt of the run that ended in this state, which `graph.invoke` returned."""
        state = WorkflowState.model_validate(state)
        if not has_stopped(state):
            raise UsageError("This state holds no run that has stopped. Give the state that the graph returned.")
        if self._setup.bounds_answers and state.stage != "record":
            raise UsageError("Under max_error, only RecordNode lets an answer go out, and this run did not reach it.")
        entry = self._setup.ledger.find_run(state.request.run_id) if state.entry_id else None
        return result_of(state.model_copy(update={"r_entry": entry}), self._setup.output)


def route(state: WorkflowState) -> Literal["retry", "done"]:
    """The branch to take after a `ReflectionNode`."""
    return "retry" if state.reflection and state.reflection.should_retry else "done"
