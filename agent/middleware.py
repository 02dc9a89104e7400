"""`ReflectionMiddleware`, for LangChain's `create_agent`."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, NotRequired

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ToolCallRequest, hook_config
from langchain.agents.middleware.types import OmitFromSchema
from langgraph.channels import UntrackedValue
from langgraph.config import get_config

from reflectory.adapters.hosted import STORED, HostedRun, has_last_word
from reflectory.agent import Agent
from reflectory.ledger import Ledger
from reflectory.ledger.errors import UsageError
from reflectory.models import HostModel
from reflectory.nodes.llm.abilities import describe_model
from reflectory.nodes.runtime.jobs import adrive, drive
from reflectory.nodes.runtime.place import node_of, run_id_at
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.workers.model import ModelWorker

__all__ = ["ReflectionMiddleware"]

_THE_HOSTS = {
    "model": "Give the model to create_agent. A model that reviews goes in judge= or critic=.",
    "tools": "Give the tools to create_agent.",
    "checkpointer": "Give the checkpointer to create_agent.",
    "executor": "create_agent does the work here. For an executor, use Agent(executor=...).",
    "approve": "Give create_agent LangChain's HumanInTheLoopMiddleware, after this one.",
    "plan": "create_agent makes no plan. For one, use Agent(plan=...).",
}


class _State(AgentState[Any]):
    reflectory: NotRequired[Annotated[dict[str, Any], OmitFromSchema()]]
    reflectory_shared: NotRequired[Annotated[Any, UntrackedValue, OmitFromSchema()]]


class ReflectionMiddleware(AgentMiddleware[_State, Any, Any]):
    """Checks each final answer of a `create_agent` agent, retries it, and records the run.

        agent = create_agent(model, tools, middleware=[ReflectionMiddleware(checks=[adds_up])])
        outcome(agent.invoke({"messages": [...]})["messages"][-1]).ok

    It takes the keywords of `Agent`, such as `checks`, `guards`, `judge`, `limits` and `ledger`, but for `model`,
    `tools`, `checkpointer`, `executor`, `approve` and `plan`. The judge is the agent's own model unless you name one.
    Rejected answers and their feedback stay out of the history. Put it first in the list of middleware.

    It has the agent's `teach`, `feedback`, `review`, `forget` and `forget_scope`.

    - With a `response_format`, the checks get the structured response, and a reply without one is a failed attempt.
    - A reply that is cut, blocked or malformed is a failed attempt, and none of its calls is made.
    - A model call that raises is a failed attempt, and is retried if the error is temporary.
    - After a tool returns an error, the run is no success until that tool succeeds. If a tool raises, the run is
      recorded as a failure and the exception reaches you. A call that a person rejects is no failure.
    - Beside LangChain's `HumanInTheLoopMiddleware`, guards and steps have a call as a person edited it, and the edit
      is on the run's record. That middleware pauses where no other sees it, so a run that waits there is not in
      `review`, and the record has no other decisions, and no name or time.
    - Under `max_error`, calls in doubt pause the agent as that middleware does, and take the same reply:
      `Command(resume={"decisions": [{"type": "approve"}], "by": "ann"})`. So `create_agent` needs a checkpointer. Leave
      the tools that LangChain's middleware asks about out of `max_error`, or a person is asked twice.
    - If a `return_direct` tool or another middleware ends the run, the last message is checked, with no retry.
      LangChain's notice that a call limit was reached is a failure.
    - The default limits on tokens and seconds count from the first whole answer, so that an agent which worked without
      the middleware works with it. A limit that you set holds from the start, and caps each reply. A model that a
      later middleware puts in is counted, but not capped.
    - `resample` varies the prompt, but not the sampling. Only tools wrapped in `once` are kept from acting twice.
    - The run is kept in the private state key `reflectory`, which the "updates" and "values" streams show.
    """

    state_schema = _State

    def __init__(self, **options: Any) -> None:
        super().__init__()
        for name in sorted(_THE_HOSTS.keys() & options.keys()):
            raise UsageError(f"ReflectionMiddleware takes no {name}=. {_THE_HOSTS[name]}")
        agent: Agent[Any] = Agent(HostModel(), **options)
        if not all(worker.model for worker in agent._setup.workers):
            raise UsageError(
                "A fallback of ReflectionMiddleware is a model. For an executor, use Agent(fallbacks=...)."
            )
        self.feedback, self.forget, self.teach = agent.feedback, agent.forget, agent.teach
        self.review, self.forget_scope = agent.review, agent.forget_scope
        self._blank = dataclasses.replace(agent._setup, has_checkpointer=False)
        if (
            self._blank.call_bounds
        ):  # LangChain adds a node for each hook that a class has, and only these need this one.
            self.__class__ = type(type(self).__name__, (_Pausing, type(self)), {})
        self._latest: tuple[Any, Setup] = None, self._blank

    @property
    def ledger(self) -> Ledger:
        """Where the runs are recorded."""
        return self._blank.ledger

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return {STORED: {"run_id": run_id_at(config := get_config(), node_of(config))}}

    async def abefore_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return self.before_agent(state, runtime)

    @hook_config(can_jump_to=["end"])
    def before_model(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        """With `response_format`, `create_agent` would go round for ever after a run that ended without one."""
        return {"jump_to": "end"} if has_last_word(state) else None

    @hook_config(can_jump_to=["end"])
    async def abefore_model(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        return self.before_model(state, runtime)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return drive(self._hosted(request.state, request.model).answer(request, handler, awaited=False))

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[..., Any]) -> Any:
        return await adrive(self._hosted(request.state, request.model).answer(request, handler, awaited=True))

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return drive(self._hosted(request.state).use_tool(request, handler, awaited=False))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        return await adrive(self._hosted(request.state).use_tool(request, handler, awaited=True))

    @hook_config(can_jump_to=["model"])
    def after_agent(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        return drive(self._hosted(state).end())

    @hook_config(can_jump_to=["model"])
    async def aafter_agent(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        return await adrive(self._hosted(state).end())

    def _hosted(self, state: Any, model: Any = None) -> HostedRun:
        known, setup = self._latest
        if model is not None and model is not known:
            blank, host = self._blank, describe_model(model)
            roles: Any = {role: host for role in ("model", "judge", "critic") if getattr(blank, role) is blank.model}
            setup = dataclasses.replace(blank, workers=[ModelWorker(host), *blank.workers[1:]], **roles)
            self._latest = model, setup
        return HostedRun(setup, state, get_config())


class _Pausing(ReflectionMiddleware):
    """Pauses for the calls that wait, between the model's reply and the tools."""

    def after_model(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        return drive(self._hosted(state).hold())

    async def aafter_model(self, state: _State, runtime: Any) -> dict[str, Any] | None:
        return await adrive(self._hosted(state).hold())
