"""A check may have any name, also that of a verdict which the run gives by itself."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from shop import Shop, asks, turn

from reflectory import Agent, Limits, checks
from reflectory.testing import ScriptedModel

OURS = ["complete", "judge", "procedure", "schema", "size"]


def named(name):
    def has_the_date(output):
        assert "May" in output, "Name the month in which the parcel arrives."

    return checks.check(has_the_date, name=name)


def story(name, with_tools):
    """All that a run with one retry asks and learns."""
    model = ScriptedModel([*[asks("orders", customer="Ann")] * with_tools, "It is late.", "It comes in May."])
    agent = Agent(model, tools=Shop().tools if with_tools else [], checks=[named(name)])
    result = agent.run("Where is Ann's parcel?")
    assert result.verified
    assert [verdict.name for attempt in result.attempts for verdict in attempt.verdicts] == [name, name]
    return model.prompts, [each.strategy for each in result.attempts], result.entry.to_dict()["lesson"]


@pytest.mark.parametrize("with_tools", [False, True])
@pytest.mark.parametrize("name", OURS)
def test_the_name_changes_neither_the_retry_nor_the_lesson(name, with_tools):
    assert story(name, with_tools) == story("has_the_date", with_tools)


@pytest.mark.parametrize("name", OURS)
def test_a_chat_gets_the_best_answer_whatever_the_failed_check_is_called(name):
    agent = Agent(ScriptedModel(["It is late."]), checks=[named(name)], limits=Limits(attempts=1))
    assert agent.graph.invoke({"messages": [("user", "Where is it?")]})["messages"][-1].text == "It is late."


def test_that_holds_for_a_run_that_was_stored_in_between():
    model, thread = ScriptedModel(["It is late."]), {"configurable": {"thread_id": "t"}}
    agent = Agent(model, checks=[named("complete")], limits=Limits(attempts=1), checkpointer=InMemorySaver())
    agent.graph.invoke({"messages": [("user", "Where is it?")]}, thread, interrupt_before=["record"])
    assert agent.graph.invoke(None, thread)["messages"][-1].text == "It is late."


def test_half_an_answer_stays_out_of_the_chat_beside_a_check_of_that_name():
    cut = turn(text="It is", finish_reason="length")
    agent = Agent(ScriptedModel([cut]), checks=[named("complete")], limits=Limits(attempts=1))
    assert "Sorry" in agent.graph.invoke({"messages": [("user", "Where is it?")]})["messages"][-1].text
