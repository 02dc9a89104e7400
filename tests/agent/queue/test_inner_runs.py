"""The items of runs inside another agent or graph: where they are settled, and when they leave the queue."""

import pytest
from embedding_samples import THREAD, both, parent_of, said
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send
from shop import Shop, anything, asks

from reflectory import Agent, Limits, UsageError
from reflectory.testing import ScriptedModel

YES = {"decisions": [{"type": "approve"}]}


def desk(**options):
    def reply(messages):
        order = messages[-1].text.split()[-1]
        return asks("refund", order=order) if messages[-1].type == "human" and order.startswith("A-") else "Done."

    shop = Shop()
    return Agent(ScriptedModel([reply] * 20), tools=shop.tools, approve=["refund"], checks=[anything], **options), shop


def orders(agent):
    return sorted(call.args["order"] for entry in agent.review() for call in entry.waiting)


@both
@pytest.mark.parametrize("way", ["graph", "run"])
def test_a_call_that_the_parent_dropped_leaves_the_queue(mode, way):
    def node(state):
        return {"messages": [("ai", agent.run(state["messages"][-1].text).text)]}

    agent, shop = desk()
    parent = parent_of(agent.graph if way == "graph" else node, checkpointer=InMemorySaver())
    mode.invoke(parent, said("Refund A-1"), THREAD)
    mode.invoke(parent, said("Refund A-7"), {"configurable": {"thread_id": "other"}})
    mode.invoke(parent, said("No, refund A-2"), THREAD)
    assert [entry.id for entry in agent.review()] == ["R-002", "R-003"] and agent.ledger.get("R-001")["abandoned"]
    mode.invoke(parent, Command(resume=YES), THREAD)
    mode.invoke(parent, said("Thanks"), THREAD)
    assert (orders(agent), shop.refunded) == (["A-7"], [("A-2", 100)]) and "abandoned" not in agent.ledger.get("R-003")


def test_so_does_a_question():
    checks, limits = [lambda output: output == "4"], Limits(attempts=1)
    agent = Agent(ScriptedModel(["5", "4"]), checks=checks, limits=limits, on_give_up="ask")
    parent = parent_of(agent.graph, checkpointer=InMemorySaver())
    parent.invoke(said("2 + 2?"), THREAD)
    assert agent.review()[0].question
    parent.invoke(said("3 + 1?"), THREAD)
    assert not agent.review()


def test_so_does_a_call_that_the_agents_own_graph_left_by_going_back():
    agent, _ = desk(checkpointer=":memory:")
    agent.graph.invoke(said("Hello"), THREAD)
    before = agent.graph.get_state(THREAD).config
    agent.graph.invoke(said("Refund A-1"), THREAD)
    agent.graph.invoke(said("Refund A-2"), before)
    assert orders(agent) == ["A-2"]


def test_runs_side_by_side_keep_their_pauses():
    agent, shop = desk()
    builder = StateGraph(MessagesState).add_node("desk", agent.graph)
    builder.add_conditional_edges(START, lambda _: [Send("desk", said(f"Refund A-{n}")) for n in (1, 2, 3)])
    parent = builder.compile(InMemorySaver())
    first, *_ = parent.invoke(said("Go"), THREAD | {"max_concurrency": 1})["__interrupt__"]
    assert orders(agent) == ["A-1", "A-2", "A-3"]
    parent.invoke(Command(resume={first.id: YES}), THREAD)
    assert (orders(agent), shop.refunded) == (["A-2", "A-3"], [("A-1", 100)])


def test_a_run_that_starts_as_the_parent_resumes_leaves_the_pause_beside_it():
    def twice(state):
        agent.run("Refund A-1")
        agent.run("Hello")

    agent, _ = desk()
    builder = StateGraph(MessagesState).add_node("twice", twice).add_node("desk", agent.graph)
    parent = builder.add_edge(START, "twice").add_edge(START, "desk").compile(InMemorySaver())
    [first] = [each for each in parent.invoke(said("Refund A-2"), THREAD)["__interrupt__"] if "A-1" in str(each.value)]
    parent.invoke(Command(resume={first.id: YES}), THREAD)
    assert orders(agent) == ["A-2"] and agent.ledger.get("R-003").task == "Hello"


def test_an_item_with_no_thread_says_where_it_is_settled():
    inner, shop = desk()
    model = ScriptedModel([asks("desk", task="Refund A-1"), "Done."])
    outer = Agent(model, tools=[inner.as_tool("desk")], checks=[anything], checkpointer=":memory:")
    outer.run("Refund")
    [entry], [around] = inner.review(), outer.review()
    with pytest.raises(UsageError, match="resume the outer agent's item"):
        inner.resume(entry.thread_id, approve=entry.waiting)
    with pytest.raises(UsageError, match="resume the outer agent's item"):
        inner.feedback(entry.id, correct=True)
    assert outer.resume(around.thread_id, approve=around.waiting).ok
    assert shop.refunded == [("A-1", 100)] and not inner.review()
