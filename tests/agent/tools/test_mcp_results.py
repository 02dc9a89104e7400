"""What an MCP server returns, through MCP's own server and client and LangChain's adapter."""

import asyncio
import json

import mcp_shop
import pytest
from langchain.agents import create_agent
from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool, load_mcp_tools
from mcp.shared.memory import create_connected_server_and_client_session
from mcp.types import Tool
from shop import anything, asks, heard

from reflectory import Agent, Plan, Step, UsageError, once, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel


def run_with(name, make_agent, **options):
    """The result of the agent that is made from a list of the shop's tool of that name."""

    async def connected():
        async with create_connected_server_and_client_session(mcp_shop.server) as session:
            agent = make_agent([tool for tool in await load_mcp_tools(session) if tool.name == name])
            return await agent.arun("Go", **options)

    return asyncio.run(connected())


@pytest.mark.parametrize(
    ("name", "args", "value"),
    [
        ("late", {"count": 0}, []),
        ("late", {"count": 1}, [{"id": "A-0"}]),
        ("late", {"count": 2}, [{"id": "A-0"}, {"id": "A-1"}]),
        ("labels", {}, ["42"]),
        ("grid", {}, [[1, 2], [3, 4]]),
        ("stock", {}, 7),
        ("coupon", {}, None),
        ("total", {}, {"result": 5}),
        ("customer", {"name": "Ann"}, {"id": "C7"}),
        ("weather", {}, {"celsius": 21}),
        ("weather", {"said": '{"celsius": 21}'}, {"celsius": 21}),
        ("weather", {"said": "Mild, with rain."}, ["Mild, with rain.", {"celsius": 21}]),
        ("greeting", {}, "Hello"),
        ("invoice", {"kind": "application/pdf"}, "shop://invoices/7"),
        ("invoice", {"kind": "image/png"}, "shop://invoices/7"),
        ("export", {}, "id,cents\nA-1,500"),
    ],
    ids=str,
)
def test_the_step_and_the_model_get_the_value_that_the_tool_returned(name, args, value):
    model = ScriptedModel([asks(name, **args), "Done."])
    result = run_with(name, lambda tools: Agent(model, tools=tools, checks=[anything]))
    assert (result.errors, result.verified, result.steps[0].output) == ([], True, value)
    assert model.requests[-1][-1].content == (value if isinstance(value, str) else json.dumps(value))


def test_an_image_stays_an_image_beside_its_text():
    model = ScriptedModel([asks("photo"), "Done."])
    run_with("photo", lambda tools: Agent(model, tools=tools, checks=[anything]))
    assert heard(model) == ["The parcel\n[image]"] and model.requests[-1][-1].content[1]["mime_type"] == "image/png"


def test_a_plan_can_refer_to_the_first_of_a_list_of_one():
    def remind(order: str) -> str:
        return order

    plan = Plan(
        [Step(id="s1", tool="late", args={"count": 1}), Step(id="s2", tool="remind", args={"order": "$s1[0].id"})]
    )
    model = ScriptedModel(["Done."])
    result = run_with("late", lambda tools: Agent(model, tools=[once(tools[0]), remind], plan=plan, checks=[anything]))
    assert result.steps[1].output == "A-0"


def test_once_gives_a_later_turn_the_same_value():
    model = ScriptedModel([asks("late", count=1), "Done."] * 2)

    def make_agent(tools):
        return Agent(model, tools=[once(tools[0])], checks=[anything])

    later = run_with("late", make_agent, history=run_with("late", make_agent).messages)
    assert later.steps[0].output == [{"id": "A-0"}]


def test_the_steps_of_an_executor_have_the_value_too():
    model = ScriptedModel([asks("late", count=1), "Done."])
    result = run_with("late", lambda tools: Agent(executor=create_agent(model, tools), checks=[anything]))
    assert result.steps[0].output == [{"id": "A-0"}]


@pytest.mark.parametrize(
    ("name", "args", "value"),
    [
        ("weather", {}, {"celsius": 21}),
        ("invoice", {"kind": "application/pdf"}, "shop://invoices/7"),
        ("export", {}, "id,cents\nA-1,500"),
    ],
    ids=str,
)
def test_under_the_middleware_the_model_gets_bare_data_a_link_and_a_file_as_text(name, args, value):
    model = ScriptedModel([asks(name, **args), "Done."])

    async def connected():
        async with create_connected_server_and_client_session(mcp_shop.server) as session:
            middleware = [ReflectionMiddleware(checks=[anything])]
            host = create_agent(model, await load_mcp_tools(session), middleware=middleware)
            return outcome((await host.ainvoke({"messages": [("user", "Go")]}))["messages"][-1])

    result = asyncio.run(connected())
    assert (result.verified, result.steps[0].output) == (True, value)
    assert model.requests[-1][-1].text == (value if isinstance(value, str) else json.dumps(value))


@pytest.mark.parametrize(("name", "args", "is_seen"), [("weather", {}, False), ("late", {"count": 0}, True)], ids=str)
def test_an_executors_run_is_not_verified_if_its_model_never_saw_the_data(name, args, is_seen):
    model = ScriptedModel([asks(name, **args), "Done."])
    result = run_with(name, lambda tools: Agent(executor=create_agent(model, tools), checks=[anything]))
    assert (result.verified, "only structuredContent" not in str(result.errors)) == (is_seen, is_seen)


def test_a_name_with_a_dot_reaches_the_server():
    model = ScriptedModel([asks("orders_cancel", order="A-1"), "Done."])
    result = run_with("orders.cancel", lambda tools: Agent(model, tools=tools, checks=[anything]))
    assert [(step.tool, step.output) for step in result.steps] == [("orders.cancel", "cancelled A-1")]


def test_an_argument_that_the_adapter_would_swallow_is_refused():
    described = Tool(name="deploy", inputSchema={"type": "object", "properties": {"runtime": {"type": "string"}}})
    tool = convert_mcp_tool_to_langchain_tool(None, described, connection={"transport": "stdio"})
    with pytest.raises(UsageError, match="`runtime` on to the tool deploy"):
        Agent(ScriptedModel([]), tools=[tool])
