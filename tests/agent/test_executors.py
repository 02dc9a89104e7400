"""The user's own worker under `executor=`, and an agent as another's tool."""

import pytest
from embedding_samples import THREAD, asks, both, entries, is_four, parent_of, said, texts
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from reflectory import Agent, Limits, Policy, UsageError
from reflectory.testing import ScriptedModel

ONE = Limits(attempts=1)


def double(number: int) -> int:
    """Twice the number."""
    return 2 * number


@pytest.mark.parametrize("awaited", [False, True])
def test_a_function_gets_the_task_and_then_the_feedback(run, awaited):
    seen = []

    def work(task, feedback):
        seen.append((task, feedback))
        return "4" if feedback else "5"

    async def awork(task, feedback):
        return work(task, feedback)

    assert run(Agent(executor=awork if awaited else work, checks=[is_four]), "Add").ok
    assert seen == [("Add", None), ("Add", "5 is not 2 + 2; count again")]


@pytest.mark.parametrize(
    "around",
    [
        lambda model: model | StrOutputParser(),
        lambda model: ChatPromptTemplate([("placeholder", "{messages}")]) | model,
        lambda model: RunnableLambda(lambda given: [*given["messages"], model.invoke(given["messages"])]),
        lambda model: parent_of(lambda state: {"messages": [model.invoke(state["messages"])]}),
        create_agent,
    ],
    ids=["parser", "prompt", "lambda", "graph", "create_agent"],
)
def test_a_runnable_gets_messages_with_the_feedback_and_its_tokens_count(run, around):
    model = ScriptedModel(["5", "4"])
    result = run(Agent(executor=around(model), checks=[is_four]), "Add")
    assert (result.output, result.usage.calls, list(result.usage.by_phase)) == ("4", 2, ["executor"])
    assert "count again" in model.prompts[1]


def test_an_executors_tool_calls_are_steps_and_a_retry_sees_their_results(run):
    model = ScriptedModel([asks("double", {"number": 2}), "5", "4"])
    result = run(Agent(executor=create_agent(model, [double]), checks=[is_four]), "Add")
    assert [(step.tool, step.args, step.output) for step in result.attempts[0].steps] == [
        ("double", {"number": 2}, "4")
    ]
    assert result.ok and "double(number=2) returned: 4" in model.prompts[2]


def test_the_budget_stops_an_executor_that_loops(run):
    model = ScriptedModel([asks("double", {"number": 2}) for _ in range(50)])
    result = run(Agent(executor=create_agent(model, [double]), checks=[is_four], limits=Limits(tokens=100)), "Add")
    assert (result.ok, result.stop_reason) == (False, "tokens")
    assert len(model.requests) < 8


def test_the_policy_holds_inside_an_executor(run):
    inner = create_agent(ScriptedModel([asks("double", {"number": 2}), "4"]), [double])
    result = run(Agent(executor=inner, checks=[is_four], policy=Policy(allowed_tools=[]), limits=ONE), "Add")
    assert not result.ok and "does not allow" in result.errors[0]


@pytest.mark.parametrize(
    "value",
    [
        None,
        {"messages": []},
        {"success": False},
        AIMessage(" "),
        AIMessage("4", response_metadata={"stop_reason": "max_tokens"}),
    ],
)
def test_a_worker_without_a_whole_answer_is_no_success(value):
    assert not Agent(executor=lambda task: value, checks=[lambda output: True], limits=ONE).run("Add").ok


@pytest.mark.parametrize("way", ["run", "graph"])
def test_an_inner_agents_failure_is_not_the_outer_ones_success(way):
    inner = Agent(ScriptedModel(["5"]), checks=[is_four], limits=ONE)
    result = Agent(executor=getattr(inner, way), checks=[str.isdigit], limits=ONE).run("Add")
    assert (result.ok, result.output, result.usage.calls) == (False, "5", 1)


@both
@pytest.mark.parametrize(("reply", "status"), [("4", "success"), ("5", "error")])
def test_as_a_tool_only_an_accepted_answer_is_a_result(mode, reply, status):
    tool = Agent(ScriptedModel([reply]), checks=[is_four], limits=ONE, name="the adder").as_tool()
    host = create_agent(ScriptedModel([asks("the_adder", {"task": "Add"}), "Done"]), [tool])
    message = mode.invoke(host, said("Go"))["messages"][2]
    assert message.status == status
    assert message.artifact["verified"] if status == "success" else "count again" in message.text


@both
@pytest.mark.parametrize("own", [None, ":memory:"])
def test_as_a_tool_it_pauses_through_its_hosts_checkpointer(mode, own):
    agent = Agent(ScriptedModel(["5", "4"]), checks=[is_four], limits=ONE, on_give_up="ask", checkpointer=own)
    model = ScriptedModel([asks("agent", {"task": "Add"}), "Done"])
    host = create_agent(model, [agent.as_tool()], checkpointer=InMemorySaver())
    assert mode.invoke(host, said("Go"), THREAD)["__interrupt__"][0].value["output"] == "5"
    assert texts(mode.invoke(host, Command(resume="It is even"), THREAD))[2:] == ["4", "Done"]
    assert entries(agent) == ["success"]


def test_a_tool_name_that_providers_refuse_is_refused_at_once():
    with pytest.raises(UsageError, match="letters"):
        Agent(ScriptedModel()).as_tool("my tool")
