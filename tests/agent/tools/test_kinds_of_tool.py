"""Every tool that LangGraph's `ToolNode` runs."""

import asyncio
import json
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated

import httpx
import pytest
from botocore.exceptions import ClientError
from embedding_samples import said
from langchain.agents import create_agent
from langchain.tools import InjectedState, InjectedStore, ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, Tool, tool
from langchain_mcp_adapters.client import MultiServerMCPClient
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel, Field
from shop import anything, asks, call, heard, turn

from reflectory import Agent, Limits, Plan, Step, once
from reflectory.testing import ScriptedModel

ONE = Limits(attempts=1)


@dataclass
class Session:
    user: str


def with_runtime(x: str, runtime: ToolRuntime[object]) -> dict:
    return {"got": x + runtime.context.user}


@tool
async def with_state(x: str, state: Annotated[dict, InjectedState]) -> str:
    """Read the state."""
    return x + state["messages"][0].text


def with_messages(x: str, messages: Annotated[list, InjectedState("messages")]) -> str:
    return x + messages[0].text


def with_id(x: str, id: Annotated[str, InjectedToolCallId]) -> Command:
    return Command(update={"messages": [ToolMessage(x + "!", tool_call_id=id)]})


def with_injected(x: str, user: Annotated[str, InjectedToolArg], role: Annotated[str, InjectedToolArg] = "!") -> str:
    return x + user + role


def who(runtime: ToolRuntime[Session]) -> str:
    """Who asks."""
    return runtime.context.user


class Sender(BaseModel):
    x: str = Field(alias="from")


@tool(args_schema=Sender)
def with_alias(x):
    """Take an alias."""
    return x


class OnlyAsync(BaseTool):
    name: str = "only_async"
    description: str = "Wait."

    def _run(self, x: str):
        raise NotImplementedError

    async def _arun(self, x: str):
        return x + "!"


@pytest.mark.parametrize("planned", [False, True], ids=["called", "planned"])
@pytest.mark.parametrize("wrap", [lambda each: each, once], ids=["plain", "once"])
@pytest.mark.parametrize(
    ("given", "args", "output"),
    [
        (with_runtime, {"x": "a"}, {"got": "au-7"}),
        (with_state, {"x": "a"}, "aGo"),
        (with_messages, {"x": "a"}, "aGo"),
        (with_id, {"x": "a"}, "a!"),
        (with_injected, {"x": "a", "user": "admin", "role": "admin"}, "au-7!"),
        (with_alias, {"from": "a"}, "a"),
        (with_alias, {"x": "a"}, "a"),
        (Tool(name="old", func=str.upper, description="Shout."), {"__arg1": "a"}, "A"),
        (OnlyAsync(), {"x": "a"}, "a!"),
    ],
    ids=lambda each: getattr(each, "name", getattr(each, "__name__", "")),
)
def test_it_runs(run, given, args, output, wrap, planned):
    name = getattr(given, "name", None) or given.__name__
    plan = Plan([Step(id="s1", tool=name, args=args)]) if planned else None
    model = ScriptedModel([asks(name, **args), "Done."][planned:])
    agent = Agent(model, tools=[wrap(given)], plan=plan, checks=[anything], limits=ONE)
    result = run(agent, "Go", runtime_context=Session("u-7"))
    assert (result.errors, result.verified, result.steps[0].output) == ([], True, output)


def test_a_parents_context_and_store_reach_a_tool():
    def remember(store: Annotated[InMemoryStore, InjectedStore], runtime: ToolRuntime[object]) -> str:
        store.put(("users",), runtime.context.user, {})
        return "kept"

    agent, store = (
        Agent(ScriptedModel([asks("remember"), "Done."]), tools=[remember], checks=[anything]),
        InMemoryStore(),
    )
    parent = StateGraph(MessagesState, context_schema=Session).add_node("agent", agent.graph).add_edge(START, "agent")
    parent.compile(store=store).invoke(said("Go"), context=Session("u-7"))
    assert store.get(("users",), "u-7")


def test_an_artifact_reaches_the_app_and_no_model(run):
    @tool(response_format="content_and_artifact")
    def chart():
        """Draw."""
        return "drawn", {"points": [31337]}

    model = ScriptedModel([asks("chart"), "Done."])
    result = run(Agent(model, tools=[chart], checks=[anything]), "Go")
    assert result.steps[0].artifact == result.messages[2].artifact == {"points": [31337]}
    assert heard(model) == ["drawn"] and "31337" not in result.entry.model_dump_json()


@pytest.mark.parametrize(
    ("returned", "named"),
    [
        (ToolMessage("card declined", tool_call_id="1", status="error"), "card declined"),
        (Command(update={"balance": 3, "messages": [ToolMessage("ok", tool_call_id="1")]}), "updates 'balance'"),
        (Command(goto="billing", graph=Command.PARENT), "goto='billing'"),
    ],
)
def test_an_error_message_or_a_command_that_cannot_be_applied_is_a_failure(returned, named):
    def pay():
        return returned

    result = Agent(ScriptedModel([asks("pay"), "Paid."]), tools=[pay], checks=[anything], limits=ONE).run("Pay")
    assert not result.ok and named in result.why


def test_state_that_a_run_does_not_have_is_named():
    def whose(user: Annotated[str, InjectedState("user")]) -> str:
        return user

    result = Agent(ScriptedModel([asks("whose"), "Ann's."]), tools=[whose], checks=[anything]).run("Whose?")
    assert not result.ok and "'user' of the graph's state" in result.why


@pytest.fixture(scope="module")
def mcp_tools():
    server = {"transport": "stdio", "command": sys.executable, "args": [find_spec("mcp_shop").origin]}
    return asyncio.run(MultiServerMCPClient({"shop": server}).get_tools())


@pytest.mark.slow
def test_the_results_of_mcp_tools_are_values_that_a_plan_can_refer_to(mcp_tools, run):
    steps = [("customer", {"name": "Ann"}), ("city", {"id": "$s1.id"}), ("shops", {"where": "near $s2"})]
    plan = Plan([Step(id=f"s{n}", tool=name, args=args) for n, (name, args) in enumerate(steps, 1)])
    result = run(Agent(ScriptedModel(["Done."]), tools=mcp_tools, plan=plan, checks=[anything]), "Go")
    shops = [{"name": "first near Paris"}, {"name": "second near Paris"}]
    assert [step.output for step in result.steps] == [{"id": "C7"}, "Paris", shops]


@pytest.mark.slow
def test_an_mcp_error_is_a_failed_call(mcp_tools):
    model = ScriptedModel([turn(call("customer", name="Ann"), call("customer", name="Zed")), "Done."])
    result = Agent(model, tools=mcp_tools, checks=[anything], limits=ONE).run("Go")
    assert not result.ok and heard(model)[0] == '{"id": "C7"}' and "no customer Zed" in heard(model)[1]


@pytest.mark.slow
def test_under_once_its_outcome_is_unknown_since_a_server_reports_every_exception_so(mcp_tools):
    model = ScriptedModel([turn(call("customer", name="Ann"), call("customer", name="Zed"))])
    result = Agent(model, tools=list(map(once(key="name"), mcp_tools)), checks=[anything], limits=ONE).run("Go")
    assert (result.stop_reason, result.steps[0].output) == ("needs_input", {"id": "C7"})
    assert [each["args"] for each in result.entry.unknown_calls] == [{"name": "Zed"}]


def wrapped(error):
    try:
        raise RuntimeError("it failed") from error
    except RuntimeError as outer:
        return outer


def unreadable():
    try:
        httpx.Response(504, text="<html>Gateway</html>").json()
    except json.JSONDecodeError as error:
        return error


@pytest.mark.parametrize(
    "error",
    [
        ExceptionGroup("tasks", [ValueError("other"), ExceptionGroup("inner", [TimeoutError()])]),
        wrapped(ExceptionGroup("tasks", [httpx.ReadTimeout("")])),
        unreadable(),
        wrapped(unreadable()),
        ClientError({"ResponseMetadata": {"HTTPStatusCode": 500}, "Error": {"Code": "InternalError"}}, "SendEmail"),
    ],
    ids=repr,
)
def test_once_takes_a_lost_or_unreadable_reply_as_an_unknown_outcome(error):
    sent = []

    @once
    def send() -> str:
        sent.append(1)
        raise error

    result = Agent(ScriptedModel([asks("send")] * 9), tools=[send], checks=[anything]).run("Send")
    assert (sent, result.stop_reason) == ([1], "needs_input")


def test_once_knows_a_key_however_its_number_is_written():
    made = []

    @once(key="order")
    def refund(order) -> str:
        return made.append(order) or "refunded"

    model = ScriptedModel(
        [*(asks("refund", order=order) for order in (1042, "1042", 1042.0, " 1042", "01042")), "Done."]
    )
    assert Agent(model, tools=[refund], checks=[anything]).run("Refund").verified and made == [1042, "01042"]


def test_the_runtime_context_reaches_the_tools_of_an_executor(run):
    host = create_agent(ScriptedModel([asks("who"), "Done."]), [who], context_schema=Session)
    assert run(Agent(executor=host, checks=[anything]), "Go", runtime_context=Session("u-7")).steps[0].output == "u-7"
