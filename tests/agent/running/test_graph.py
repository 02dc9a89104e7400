"""A run is stored or not, and each has its own kind of graph. Both are the one that is drawn."""

import itertools

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableLambda
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from reflectory import Agent, UsageError
from reflectory.testing import ScriptedModel

kinds = pytest.mark.parametrize("checkpointer", [None, ":memory:"])


class Nodes(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_chain_start(self, *args, name=None, metadata=None, **more):
        if name == (metadata or {}).get("langgraph_node") != "__start__":
            self.seen.append(name)


@kinds
def test_a_trace_follows_the_drawn_edges(checkpointer):
    def price():
        return 4

    replies = [{"steps": [{"id": "s1", "tool": "price"}], "more": True}, {"steps": []}, "5", "4"]
    agent = Agent(ScriptedModel(replies), tools=[price], checks=[lambda o: o == "4"], checkpointer=checkpointer)
    assert agent.run("Price?", config={"callbacks": [nodes := Nodes()]}).verified
    attempt = ["execute", "evaluate", "analyze", "improve", "decide"]
    assert nodes.seen == ["recall", "plan", "execute", "plan", *attempt, *attempt, "weigh", "summarize", "record"]
    drawn = {(edge.source, edge.target) for edge in agent.graph.get_graph().edges}
    assert set(itertools.pairwise(["__start__", *nodes.seen, "__end__"])) <= drawn


def test_a_handler_of_the_caller_sees_each_node_though_an_earlier_run_was_not_traced():
    agent = Agent(ScriptedModel(["4", "4"]), checks=[bool])
    assert agent.run("Add").verified
    assert RunnableLambda(lambda task: agent.run(task)).invoke("Sum", {"callbacks": [nodes := Nodes()]}).verified
    assert nodes.seen[-6:] == ["analyze", "improve", "decide", "weigh", "summarize", "record"]


@kinds
@pytest.mark.parametrize("config", [None, {"callbacks": [BaseCallbackHandler()]}], ids=["untraced", "traced"])
@pytest.mark.parametrize("asker", ["executor", "check"])
def test_a_question_from_the_users_own_code_keeps_what_the_run_has_done(checkpointer, config, asker):
    def work(task, feedback):
        return "5" if not feedback else interrupt("Sure?") if asker == "executor" else "4"

    def approved(output):
        return output == "4" and interrupt("Sure?")

    result = Agent(executor=work, checks=[approved], checkpointer=checkpointer).run("Add", config=config)
    assert (result.question, [attempt.text for attempt in result.attempts]) == ("Sure?", ["5"])
    assert result.entry.stop_reason == "needs_input"


@kinds
def test_a_command_for_the_agents_own_graph_is_refused_by_name(checkpointer):
    builder = StateGraph(MessagesState).add_node("hand_off", lambda state: Command(graph=Command.PARENT, goto="record"))
    agent = Agent(executor=builder.add_edge(START, "hand_off").compile(), checks=[bool], checkpointer=checkpointer)
    with pytest.raises(UsageError, match=r"Command\.PARENT"):
        agent.run("Help")
