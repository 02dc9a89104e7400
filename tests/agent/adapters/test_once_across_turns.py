"""`once` covers a whole conversation, through every way in."""

import time

import pytest
from embedding_samples import THREAD, both, parent_of, said
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command
from shop import anything, asks

from reflectory import Agent, Limits, once
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel

WAYS = ["graph", "parent", "parent that keeps nothing", "middleware", "middleware that keeps nothing", "executor"]


class Died(BaseException):
    """Stands for the end of the process."""


class Desk:
    """A model that refunds the order that it is told, and a tool that calls `then` after each refund."""

    def __init__(self, then=lambda: None):
        self.made, self.then = [], then
        self.model, self.tools = ScriptedModel([self.reply] * 20), [once(self.refund, key="order")]

    def reply(self, messages):
        order = [word for word in messages[-1].text.split() if "-" in word and messages[-1].type == "human"]
        return asks("refund", order=order[0]) if order else "Done."

    def refund(self, order: str) -> str:
        """Refund an order."""
        self.made.append(order)
        self.then()
        return "refunded"

    def chat(self, way, mode, **options):
        """A function that sends the user's next message."""
        options, past = {"checks": [anything]} | options, []
        saver = None if "keeps nothing" in way else InMemorySaver()
        if way == "executor":
            agent = Agent(executor=create_agent(self.model, self.tools), **options)
        elif way.startswith("middleware"):
            agent = create_agent(
                self.model, self.tools, middleware=[ReflectionMiddleware(**options)], checkpointer=saver
            )
        elif way == "graph":
            agent = Agent(self.model, tools=self.tools, checkpointer=saver, **options).graph
        else:
            agent = parent_of(Agent(self.model, tools=self.tools, **options).graph, checkpointer=saver)

        def send(text):
            if way == "executor":
                past[:] = mode.run(agent, text, history=past).messages
            elif saver:
                mode.invoke(agent, said(text), THREAD)
            else:
                past[:] = mode.invoke(agent, {"messages": [*past, ("user", text)]})["messages"]

        return send


def raising(error):
    def then():
        raise error

    return then


@both
@pytest.mark.parametrize("way", WAYS)
def test_a_key_of_an_earlier_turn_is_not_used_again(way, mode):
    desk = Desk()
    send = desk.chat(way, mode)
    for text in ("Refund A-1042", "Thanks", "Refund a-1042", "Refund B-7"):
        send(text)
    assert desk.made == ["A-1042", "B-7"]


@both
@pytest.mark.parametrize("way", WAYS[1:])
@pytest.mark.parametrize("fault", ["raises", pytest.param("hangs", marks=pytest.mark.slow)])
def test_a_call_of_unknown_outcome_is_not_repeated_in_a_later_turn(way, fault, mode):
    desk = Desk((lambda: time.sleep(3)) if fault == "hangs" else raising(TimeoutError("no reply")))
    send = desk.chat(way, mode, **{"limits": Limits(call_seconds=2)} if fault == "hangs" else {})
    send("Refund A-1042")
    desk.then = lambda: None
    for text in ("Thanks", "Refund a-1042", "Refund B-7"):
        send(text)
    assert desk.made == ["A-1042", "B-7"]


@both
@pytest.mark.parametrize("way", ["parent", "middleware"])
def test_nor_is_the_call_of_a_turn_that_was_cut_short(way, mode):
    desk = Desk(raising(Died()))
    send = desk.chat(way, mode)
    with pytest.raises(Died):
        send("Refund A-1042")
    desk.then = lambda: None
    for text in ("Refund a-1042", "Refund B-7"):
        send(text)
    assert desk.made == ["A-1042", "B-7"]


@both
def test_a_call_that_a_person_confirmed_is_not_repeated_in_the_graphs_next_turn(mode):
    desk = Desk(raising(TimeoutError("no reply")))
    desk.model = ScriptedModel([asks("refund", order="A-1042"), "Done.", asks("refund", order="a-1042"), "Done."])
    graph = Agent(desk.model, tools=desk.tools, checks=[anything], checkpointer=":memory:").graph
    for given in (said("Refund"), Command(resume={"happened": True}), said("Again")):
        state = mode.invoke(graph, given, THREAD)
    assert desk.made == ["A-1042"] and "__interrupt__" not in state


@both
@pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])
def test_the_middleware_knows_the_earlier_turn_after_a_pause(order, mode):
    desk, middleware = Desk(), [ReflectionMiddleware(checks=[anything]), HumanInTheLoopMiddleware({"refund": True})]
    graph = create_agent(desk.model, desk.tools, middleware=middleware[::order], checkpointer=InMemorySaver())
    for text in ("Refund A-1042", "Refund a-1042"):
        mode.invoke(graph, said(text), THREAD)
        state = mode.invoke(graph, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert desk.made == ["A-1042"] and state["messages"][-2].text == "refunded"


def test_a_parent_that_calls_the_agent_twice_for_one_message_makes_one_call():
    desk = Desk()
    desk.model = ScriptedModel([asks("refund", order="A-1042"), "Done.", asks("refund", order="a-1042"), "Done."])
    node = Agent(desk.model, tools=desk.tools, checks=[anything]).graph
    parent = StateGraph(MessagesState).add_sequence([("first", node), ("second", node)]).add_edge(START, "first")
    parent.compile().invoke(said("Refund"))
    assert desk.made == ["A-1042"] and len(desk.model.requests) == 4
