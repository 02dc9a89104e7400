"""`once` over the turns of a conversation, where the calls are in no message: inner, in doubt, or forgotten."""

import json

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from shop import anything, asks

from reflectory import Agent, AlreadyDecidedError, Limits, NoEffectError, once, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "t", "scope": "acme"}}
ONE_TRY = {"checks": [anything], "limits": Limits(attempts=1)}


def bank(*errors, key="order_id"):
    """A tool that acts and then raises each of `errors` once, and the list of what it did."""
    made, left = [], list(errors)

    @once(key=key)
    def refund(order_id: str, cents: int = 5) -> str:
        """Refund an order."""
        made.append(order_id)
        if left:
            raise left.pop(0)
        return "receipt of zanzibar"

    return refund, made


def calling(name, argument):
    """A model that hands its task to a tool, and then answers."""

    def reply(messages):
        return "Done." if messages[-1].type == "tool" else asks(name, **{argument: messages[-1].text.split()[-1]})

    return ScriptedModel([reply] * 99)


def direct(refund, **options):
    return Agent(calling("refund", "order_id"), tools=[refund], **ONE_TRY | options)


def in_an_executor(refund, **options):
    return Agent(executor=lambda task: refund(task.split()[-1]), **ONE_TRY | options)


def in_an_inner_agent(refund, **options):
    return Agent(calling("desk", "task"), tools=[direct(refund).as_tool("desk")], **ONE_TRY | options)


def in_an_agent_with_its_own_threads(refund, **options):
    desk = direct(refund, checkpointer=InMemorySaver()).as_tool("desk")
    return Agent(calling("desk", "task"), tools=[desk], **ONE_TRY | options)


everywhere = pytest.mark.parametrize(
    "agent_of", [direct, in_an_executor, in_an_inner_agent, in_an_agent_with_its_own_threads]
)


def say(graph, text):
    return outcome(graph.invoke({"messages": [("user", text)]}, THREAD)["messages"][-1])


@everywhere
@pytest.mark.parametrize("key", ["order_id", None])
def test_a_later_turn_does_not_repeat_a_call(agent_of, key):
    refund, made = bank(key=key)
    agent, history = agent_of(refund), []
    for order in ("A-1", "B-2", "a-1"):
        result = agent.run(order, history=history)
        history = json.loads(json.dumps(result.to_dict()["messages"]))
    assert (result.ok, made) == (True, ["A-1", "B-2"])


@everywhere
def test_nor_does_a_later_turn_of_the_graph(agent_of):
    refund, made = bank()
    graph = agent_of(refund, checkpointer=InMemorySaver()).graph
    assert [say(graph, order).ok for order in ("A-1", "B-2", "a-1")] == [True] * 3
    assert made == ["A-1", "B-2"]


def test_nor_one_of_an_agent_with_the_middleware():
    refund, made = bank()
    graph = create_agent(
        calling("desk", "task"),
        [direct(refund).as_tool("desk")],
        middleware=[ReflectionMiddleware(checks=[anything])],
        checkpointer=InMemorySaver(),
    )
    assert [say(graph, order).ok for order in ("A-1", "B-2", "a-1")] == [True] * 3
    assert made == ["A-1", "B-2"]


def test_a_retry_does_not_repeat_the_call_of_an_agent_with_its_own_threads():
    refund, made = bank()
    desk, verdicts = direct(refund, checkpointer=InMemorySaver()), [False, True]
    agent = Agent(executor=lambda task: desk.run("A-1").text, checks=[lambda output: verdicts.pop(0)])
    assert (len(agent.run("Refund").attempts), made) == (2, ["A-1"])


@everywhere
@pytest.mark.parametrize(("error", "calls"), [(TimeoutError(), 1), (NoEffectError(), 2)], ids=repr)
def test_an_earlier_failure_is_repeated_only_if_it_had_no_effect(agent_of, error, calls):
    refund, made = bank(error)
    agent = agent_of(refund)
    second = agent.run("A-1", history=agent.run("A-1").messages)
    assert (second.ok, len(made)) == (calls == 2, calls)


def test_other_arguments_are_refused_and_the_history_does_not_hold_the_inner_call():
    refund, made = bank()
    first = Agent(executor=lambda task: refund("A-1") and "Done.", **ONE_TRY).run("Refund")
    assert not {"A-1", "zanzibar"} & set(json.dumps(first.to_dict()["messages"]).replace('"', " ").split())
    second = Agent(executor=lambda task: refund("A-1", 6), **ONE_TRY).run("More", history=first.messages)
    assert (second.ok, made) == (False, ["A-1"]) and "other arguments" in second.why


def test_a_persons_answer_leaves_the_call_in_doubt():
    refund, made = bank(TimeoutError())
    agent = direct(refund, checkpointer=InMemorySaver())
    answered = agent.resume(agent.run("A-1").thread_id, answer="We are looking into it.")
    assert (agent.run("A-1", history=answered.messages).stop_reason, made) == ("needs_input", ["A-1"])


@everywhere
def test_a_forgotten_turns_call_is_not_repeated_until_its_scope_is_erased(agent_of):
    refund, made = bank()
    agent = agent_of(refund, checkpointer=InMemorySaver())
    agent.forget(say(agent.graph, "A-1").entry.id, scope="acme")
    assert (say(agent.graph, "A-1").ok, made) == (True, ["A-1"])
    agent.forget_scope("acme")
    assert (say(agent.graph, "A-1").ok, made) == (True, ["A-1", "A-1"])


def test_nor_is_that_of_a_turn_that_was_forgotten_while_in_doubt():
    refund, made = bank(TimeoutError())
    agent = direct(refund, checkpointer=InMemorySaver())
    agent.graph.invoke({"messages": [("user", "A-1")]}, THREAD)
    agent.forget(agent.review("acme")[0].id, scope="acme")
    assert "__interrupt__" in agent.graph.invoke({"messages": [("user", "A-1")]}, THREAD) and made == ["A-1"]


@pytest.mark.parametrize("stamp", [None, "", " "])
def test_a_second_click_on_did_not_happen_does_not_settle_the_next_try(stamp):
    refund, made = bank(TimeoutError(), TimeoutError())
    agent = direct(refund, checkpointer=InMemorySaver())
    again = agent.resume(agent.run("A-1").thread_id, happened=False, stamp=stamp)
    with pytest.raises(AlreadyDecidedError, match="stamp="):
        agent.resume(again.thread_id, happened=False, stamp=stamp)
    assert len(made) == 2
    assert agent.resume(again.thread_id, happened=True, stamp=again.entry.stamp).ok and len(made) == 2
