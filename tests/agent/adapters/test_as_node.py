"""The agent as a node over a host's own state."""

import asyncio
import dataclasses
import operator
from typing import Annotated, Any

import pytest
from langchain_core.documents import Document
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command, Overwrite, Send
from pydantic import BaseModel
from shop import anything, asks
from typing_extensions import TypedDict

from reflectory import Agent, Limits, Result, UsageError, checks, once, outcome
from reflectory.testing import ScriptedModel

DOCUMENTS = [Document("Goods may be returned within 14 days.", metadata={"source": "returns.md"})]
KEYS = {"task": "question", "context": "documents", "output": "answer", "result": "outcome"}
GIVEN = {"question": "How long may goods be returned?", "documents": DOCUMENTS, "user": "ann"}
THREAD = {"configurable": {"thread_id": "t"}}


class AsDict(TypedDict, total=False):
    question: str
    documents: list
    user: str
    seen: Annotated[list, operator.add]
    answer: str
    outcome: Any


@dataclasses.dataclass
class AsDataclass:
    question: str
    documents: list
    user: str
    seen: Annotated[list, operator.add] = dataclasses.field(default_factory=list)
    answer: str | None = None
    outcome: Any = None


class AsModel(BaseModel):
    question: str
    documents: list
    user: str
    seen: Annotated[list, operator.add] = []
    answer: str | None = None
    outcome: Any = None


every_state = pytest.mark.parametrize("kind", [AsDict, AsDataclass, AsModel])


def graph_of(kind, replies, *, keys=KEYS, saver=None, **options):
    agent = Agent(ScriptedModel(replies), **{"checks": [anything]} | options)
    builder = StateGraph(kind).add_node("reply", agent.as_node(**keys)).add_edge(START, "reply")
    return builder.compile(checkpointer=saver), agent


def read(state, key):
    return state[key] if isinstance(state, dict) else getattr(state, key)


@every_state
@pytest.mark.parametrize("mode", ["sync", "async", "streamed"])
def test_it_sees_the_hosts_documents_and_writes_its_keys(kind, mode):
    graph, _ = graph_of(kind, ["Within 30 days [1].", "Within 14 days [1]."], checks=[checks.grounded(judge=False)])
    state = {
        "sync": lambda: graph.invoke(GIVEN),
        "async": lambda: asyncio.run(graph.ainvoke(GIVEN)),
        "streamed": lambda: list(graph.stream(GIVEN))[-1]["reply"],
    }[mode]()
    assert state["answer"] == "Within 14 days [1]." and state["outcome"].citations[0].metadata == DOCUMENTS[0].metadata


@every_state
def test_a_run_that_is_not_ok_writes_no_output(kind):
    graph, _ = graph_of(kind, ["A year."], checks=[checks.grounded(judge=False)], limits=Limits(attempts=1))
    state = graph.invoke(GIVEN)
    assert (state.get("answer"), state["outcome"].ok, state["outcome"].text) == (None, False, "A year.")


@every_state
def test_checks_guards_and_tools_read_the_state_and_updates_outlast_a_pause(kind):
    met = []

    def look(word: str, runtime: ToolRuntime) -> Command:
        """Look something up."""
        met.append((isinstance(runtime.state, dict if kind is AsDict else kind), list(read(runtime.state, "seen"))))
        said = ToolMessage("Found.", tool_call_id=runtime.tool_call_id)
        return Command(update={"seen": [Document(word)], "user": word, "messages": [said]})

    def send(user: Annotated[str, InjectedState("user")]) -> str:
        """Send it."""
        return f"Sent to {user}."

    def known_user(call, state):
        assert call.tool == "look" or read(state, "user") == "two"

    def greets(answer, state):
        return read(state, "user") in answer

    replies = [asks("look", word="one"), asks("look", word="two"), asks("send"), "Done.", "Done, two."]
    options = {"tools": [look, send], "guards": [known_user], "checks": [greets], "approve": ["send"]}
    graph, agent = graph_of(kind, replies, saver=InMemorySaver(), **options)
    paused = graph.invoke(GIVEN | {"seen": ["start"]}, THREAD)
    assert paused["__interrupt__"][0].value["action_requests"][0]["name"] == "send" and len(agent.review()) == 1
    state = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert met == [(True, ["start"]), (True, ["start", Document("one")])]
    assert (state["seen"], state["user"]) == (["start", Document("one"), Document("two")], "two")
    assert (state["answer"], state["outcome"].steps[-1].output) == ("Done, two.", "Sent to two.")
    assert graph.get_state(THREAD).values["outcome"].ok


def test_an_update_of_a_key_that_the_state_lacks_fails_its_step():
    def note() -> Command:
        """Note it."""
        return Command(update={"notes": ["x"]})

    graph, agent = graph_of(AsDict, [asks("note"), "Done."], tools=[note], limits=Limits(attempts=1))
    assert "updates 'notes', which the graph's state lacks" in graph.invoke(GIVEN)["outcome"].why
    assert agent.ledger.stats().success_rate == 0


def test_the_task_may_be_the_conversation_and_the_answer_a_message():
    class Chat(MessagesState):
        documents: list

    keys = {"task": "messages", "context": "documents", "output": "messages"}
    graph, agent = graph_of(Chat, [lambda said: said[0].text + " " + str("14 days" in said[-1].text)], keys=keys)
    state = graph.invoke(
        {"messages": [("user", "Hi"), ("assistant", "Hello"), ("user", "How long?")], "documents": DOCUMENTS}
    )
    assert [each.text for each in state["messages"]][2:] == ["How long?", "Hi True"] and agent.review() == []


@pytest.mark.parametrize("wrong", [{"output": "anwser"}, {"context": "docs"}, {"task": "user_question"}])
def test_a_key_that_the_state_lacks_is_refused_before_the_model_is_called(wrong):
    with pytest.raises(UsageError, match="which the graph's state lacks"):
        graph_of(AsDict, [], keys=KEYS | wrong)[0].invoke(GIVEN)


def test_it_takes_what_is_sent_adds_to_lists_and_is_read_back_from_a_strict_checkpointer():
    class Gathered(TypedDict, total=False):
        chat: Annotated[list, add_messages]
        answers: Annotated[list, operator.add]
        outcome: Result

    agent, graph = Agent(ScriptedModel(["Fine."] * 3), checks=[checks.max_words(3)]), StateGraph(Gathered)
    graph.add_node("each", agent.as_node(task="question", output="answers"))
    graph.add_node("last", agent.as_node(task="chat", output="chat", result="outcome"))
    graph.add_conditional_edges(START, lambda _: [Send("each", {"question": each}) for each in "AB"])
    saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=[Result]))
    app, config = graph.add_edge("each", "last").compile(saver), {"configurable": {"thread_id": "1"}}
    app.invoke({"chat": ["Hello?"]}, config)
    state = app.get_state(config).values
    assert (state["answers"], [each.type for each in state["chat"]]) == (["Fine."] * 2, ["human", "ai"])
    assert state["outcome"].ok and state["outcome"].best.verdicts[0].passed


def ran(agent, given, output="answer", **hints):
    state = TypedDict("State", {"question": str, "answer": str} | hints, total=False)
    graph = StateGraph(state).add_node("reply", agent.as_node(task="question", output=output)).add_edge(START, "reply")
    return graph.compile().invoke({"question": "Do it."} | given)


def test_a_once_call_that_is_asked_for_again_updates_the_state_once():
    def order(item: str):
        """Order."""
        return Command(update={"orders": [item]})

    model = ScriptedModel([asks("order", item="a"), asks("order", item="a"), asks("order", item="b"), "Done."])
    agent = Agent(model, tools=[once(order, key="item")], checks=[anything])
    assert ran(agent, {}, orders=Annotated[list, operator.add])["orders"] == ["a", "b"]


def test_calls_that_share_the_state_take_turns():
    def spend(amount: int, credit: Annotated[int, InjectedState("credit")]):
        """Spend."""
        return Command(update={"credit": credit - amount})

    calls = [{"name": "spend", "args": {"amount": amount}, "id": str(amount)} for amount in (10, 20)]
    agent = Agent(ScriptedModel([AIMessage("", tool_calls=calls), "Done."]), tools=[spend], checks=[anything])
    assert ran(agent, {"credit": 100}, credit=int)["credit"] == 70


def test_not_even_a_tool_writes_the_output_of_a_run_that_is_not_ok():
    def draft():
        """Draft."""
        return Command(update={"answer": "90 days"})

    model = ScriptedModel([asks("draft"), "Ninety days."])
    assert "answer" not in ran(Agent(model, tools=[draft], checks=[checks.max_words(1)], limits=Limits(attempts=1)), {})


class MessageDraft(BaseModel):
    subject: str


@pytest.mark.parametrize(
    ("hint", "kind"),
    [
        (Annotated[list[str], lambda old, new: [*old, *new]], str),
        (Annotated[list[str] | None, operator.add], str),
        (Annotated[list[MessageDraft], operator.add], str),
        (Annotated[list[AnyMessage], operator.add], AIMessage),
        (list[AnyMessage], AIMessage),
    ],
)
def test_a_list_gets_the_answer_as_one_item_of_its_own_kind(hint, kind):
    [said] = ran(Agent(ScriptedModel(["Hello."]), checks=[anything]), {}, "said", said=hint)["said"]
    assert isinstance(said, kind)


@pytest.mark.parametrize(("calls", "left"), [(["clear", "note"], ["new"]), (["note", "clear", "clear"], [])])
def test_the_host_gets_what_the_checks_saw_after_an_overwrite(calls, left):
    def clear():
        """Clear."""
        return Command(update={"seen": Overwrite([])})

    def note():
        """Note."""
        return Command(update={"seen": ["new"]})

    options = {"tools": [clear, note], "checks": [lambda output, state: state["seen"] == left]}
    graph, _ = graph_of(AsDict, [*map(asks, calls), "Done."], **options)
    state = graph.invoke(GIVEN | {"seen": ["old"]})
    assert state["outcome"].ok and state["seen"] == left


def test_an_update_goes_to_its_key_and_not_into_the_result():
    def log_in():
        """Log in."""
        return Command(update={"token": "secret"})

    agent = Agent(ScriptedModel([asks("log_in"), "Done."]), tools=[log_in], checks=[anything])
    hints = {"question": str, "token": str, "messages": Annotated[list, add_messages], "outcome": Any}
    node = agent.as_node(task="question", output="messages", result="outcome")
    graph = StateGraph(TypedDict("State", hints)).add_node("reply", node).add_edge(START, "reply").compile()
    state = graph.invoke({"question": "Log in."})
    assert state["token"] == "secret"
    for result in (state["outcome"], outcome(state["messages"][-1])):
        assert [(step.tool, step.update) for step in result.steps] == [("log_in", "")]


@pytest.mark.parametrize("edits", [1, 2])
def test_a_pause_that_was_edited_around_starts_no_run_again_and_can_still_be_answered(edits):
    made = []

    def act(name: str):
        """Act."""
        made.append(name)

    replies = [asks("act", name="spend"), asks("act", name="send"), "Done."]
    options = {"tools": [act], "approve": {"act": lambda call: call.args["name"] == "send"}, "checks": [anything]}
    graph, _ = graph_of(AsDict, replies, saver=InMemorySaver(), **options)
    graph.invoke(GIVEN, THREAD)
    paused, approval = graph.get_state(THREAD).config, {"decisions": [{"type": "approve"}]}
    for _ in range(edits):
        graph.update_state(THREAD, {"user": "bob"})
    with pytest.raises(UsageError, match=f"update_state.*{paused['configurable']['checkpoint_id']}"):
        graph.invoke(Command(resume=approval), THREAD)
    state = graph.invoke(Command(resume=approval, update={"user": "bob"}), paused)
    assert (state["answer"], state["user"], made) == ("Done.", "bob", ["spend", "send"])
    assert graph.get_state(THREAD).values["answer"] == "Done."
