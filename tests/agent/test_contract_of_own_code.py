"""Where the user's own code makes the answer from model replies: which of them count against it."""

import contextlib

import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.output_parsers import JsonOutputParser
from langgraph.graph import START, StateGraph

from reflectory import Agent, Limits
from reflectory.parts import Execution, RecordNode, ReflectionNode, WorkflowState
from reflectory.testing import ScriptedModel

OPTIONS = {"checks": [lambda output: True], "limits": Limits(attempts=1)}
WHOLE = "To reset the router, hold the button for ten seconds."


def ended(text, ending="length"):
    return AIMessage(text, response_metadata={"finish_reason": ending})


HALF = ended("To reset the router, hold the")


def first(model):
    return [model.invoke("One").text, model.invoke("Two").text][0]


def second(model):
    return [model.invoke("One").text, model.invoke("Two").text][1]


def joined(model):
    return f"{model.invoke('One').text} {model.invoke('Two').text}"


def continued(model):
    start = model.invoke("One")
    return start.text + model.invoke([("user", "One"), start, ("user", "Go on")]).text


def letter(model):
    return f"Dear customer,\n{model.invoke('One').text}\nKind regards from all of the support team"


def parsed(model):
    return {"currency": "EUR", "note": "none given", **(model | JsonOutputParser()).invoke("One")}


def parsed_again(model):
    model.invoke("One")
    return parsed(model)


def routed(model):
    return {"refund": "Refund issued."}[model.invoke("One").text]


def apologetic(model):
    try:
        return model.invoke("One").text
    except Exception as error:
        return f"Something went wrong: {error}"


def with_a_reserve(model):
    with contextlib.suppress(Exception):
        return model.invoke("One").text
    return WHOLE


@pytest.mark.parametrize(
    ("work", "replies", "ok"),
    [
        (first, [HALF, "SAFE"], False),
        (first, [ended(HALF.text, "content_filter"), "SAFE"], False),
        (first, ["Yes, approved.", ended("yes")], True),
        (first, [WHOLE, ended("")], True),
        (first, [ended("positive"), "SAFE"], False),
        (second, [HALF, WHOLE], True),
        (second, [WHOLE, HALF], False),
        (joined, [HALF, "Then log in."], False),
        (joined, ["First log out.", HALF], False),
        (continued, [HALF, " button."], True),
        (continued, [HALF, ended(" button for")], False),
        (letter, [ended("Your refund", "content_filter")], False),
        (letter, [ended("", "content_filter")], False),
        (letter, [ended("要重置路由器请先按住")], False),
        (parsed, [ended('{"ids": [10')], False),
        (parsed_again, [ended('{"ids": [10'), '{"ids":[10,11]}'], True),
        (routed, [ended("refund")], True),
        (apologetic, [ConnectionError("no route to the model")], False),
        (with_a_reserve, [ConnectionError("no route to the model")], True),
    ],
)
def test_a_bad_reply_spoils_the_answer_that_was_made_of_it_and_no_other(work, replies, ok):
    model = ScriptedModel(replies)
    result = Agent(executor=lambda task: work(model), **OPTIONS).run("Help")
    assert (result.ok, len(model.requests)) == (ok, len(replies))


def test_a_tag_that_the_executors_code_wrote_stays_in_the_answer():
    chain = ScriptedModel(["Paris"]) | (lambda reply: f"{reply.text}\n<sources>\natlas.pdf\n</sources>")
    assert "atlas.pdf" in Agent(executor=chain, **OPTIONS).run("Capital?", context=["It is Paris."]).text


@pytest.mark.parametrize(
    ("returned", "cause"),
    [
        ((word for word in ["a"]), "generator"),
        ([AIMessage("Paying."), ToolMessage("declined", tool_call_id="1", status="error")], "declined"),
    ],
)
def test_what_is_no_answer_is_named(returned, cause):
    result = Agent(executor=lambda task: returned, **OPTIONS).run("Pay")
    assert not result.ok and cause in result.why


def test_a_failure_that_an_executor_reports_is_not_shown_in_the_chat():
    agent = Agent(executor=lambda task: {"success": False, "error": "401"}, **OPTIONS)
    assert agent.graph.invoke({"messages": [("user", "Pay")]})["messages"][-1].text.startswith("Sorry")


@pytest.mark.parametrize(
    ("reply", "success", "ok", "text"),
    [
        (ended(WHOLE, "stop"), True, True, WHOLE),
        (ended(WHOLE, "stop"), False, False, WHOLE),
        (HALF, True, False, HALF.text),
        (ended("To", "content_filter"), True, False, None),
    ],
)
def test_the_parts_read_a_message_from_your_own_node(reply, success, ok, text):
    agent = Agent(ScriptedModel([]), **OPTIONS)
    record = RecordNode(agent)
    nodes = [
        ("work", lambda state: {"execution": Execution(output=reply, success=success)}),
        ("reflect", ReflectionNode(agent)),
        ("record", record),
    ]
    graph = StateGraph(WorkflowState).add_sequence(nodes).add_edge(START, "work").compile()
    result = record.result(graph.invoke({"task": "Help"}))
    assert (result.ok, result.text or None) == (ok, text)
