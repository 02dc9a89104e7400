"""Learning how a task is done: what teaches, and what a model is shown where no routine does the work."""

import pytest
from embedding_samples import said
from langchain.agents import create_agent
from shop import Shop, anything, asks, call, heard, turn

from reflectory import Agent, Limits, checks, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel

ORDERS = [{"id": "Z-1", "late": True}, {"id": "Z-2", "late": False}]
EXAMPLE = {
    "task": "Refund the late orders of Zoe",
    "calls": [
        {"tool": "orders", "args": {"customer": "Zoe"}, "result": ORDERS},
        {"tool": "refund", "args": {"order": "Z-1"}},
    ],
}
TASK = "Please refund Ann's late orders"
SOURCES = {"context": ["Ann has written twice."]}
"""With sources, no routine runs."""
LOOK, REFUND = asks("orders", customer="Ann"), asks("refund", order="A-1")


def taught(*replies, examples=(EXAMPLE,), **options):
    shop, model = Shop(), ScriptedModel(replies)
    agent = Agent(model, tools=shop.tools, **{"checks": [anything]} | options)
    agent.teach(examples)
    return agent, shop, model


def test_the_planner_sees_the_example_as_calls_which_are_not_made():
    agent, shop, model = taught(LOOK, REFUND, "Done.")
    result = agent.run(TASK, **SOURCES)
    assert (result.verified, len(result.attempts), len(result.recalled), shop.made) == (
        True,
        1,
        1,
        ["orders", "refund"],
    )
    assert "Z-1" in heard(model, 0)[0] and "Zoe" not in str(result.messages)


def test_a_json_planner_sees_it_too():
    agent, _, model = taught({"steps": []}, "Nothing.", plan=True, limits=Limits(attempts=1))
    agent.run(TASK, **SOURCES)
    assert 'refund({"order": "Z-1"})' in model.prompts[0]


def test_a_value_of_the_example_is_not_known_to_the_guard():
    agent, shop, _ = taught(asks("refund", order="Z-1"), *"abc", guards=[checks.known_values()])
    assert not agent.run(TASK, **SOURCES).ok and shop.made == []


def test_a_search_that_found_nothing_needs_no_reason():
    agent, _, _ = taught(asks("orders", customer="Cy"), "There are none.")
    assert agent.run("Refund the late orders of Cy", **SOURCES).verified


def test_an_answer_that_leaves_out_the_examples_calls_stands_unverified():
    agent, _, _ = taught(LOOK, "Refunded.")
    result = agent.run(TASK, **SOURCES)
    assert (result.ok, result.verified) == (True, False)


def test_a_declined_call_is_no_stopping_short():
    agent, _, _ = taught(LOOK, REFUND, "It was declined.", approve=["refund"], checkpointer=":memory:")
    assert agent.resume(agent.run(TASK, **SOURCES).thread_id, approve=False).verified


@pytest.mark.parametrize(
    "task", ["List the late orders of Zoe", "Note the late orders of Zoe", "What is our refund policy for gift cards?"]
)
def test_an_example_of_another_kind_of_task_is_neither_shown_nor_pressed(task):
    agent, _, model = taught("Here.", examples=[EXAMPLE | {"expected": "Z-1 was refunded."}])
    result = agent.run(task, **SOURCES)
    assert (result.verified, result.recalled, "Z-1" in model.prompts[0]) == (True, [], False)


@pytest.mark.parametrize("how", ["confirmed", "proved", "passed", "wrong"])
def test_only_confirmed_and_proved_runs_teach_their_calls_and_only_in_their_scope(how):
    model = ScriptedModel([LOOK, REFUND, "Done.", *"abcdef"])
    agent = Agent(model, tools=Shop().tools, checks=[checks.check(anything, proves=how in ("proved", "wrong"))])
    first = agent.run(TASK, scope="one")
    if how in ("confirmed", "wrong"):
        agent.feedback(first.entry.id, correct=how == "confirmed", scope="one")
    assert agent.run("Refund Bob's late orders", scope="two").recalled == []
    agent.run("Refund Bob's late orders", scope="one", **SOURCES)
    assert (heard(model, 4)[1:] == ["refunded A-1"]) == (how in ("confirmed", "proved"))


def test_the_middleware_is_shown_the_example():
    shop, model, ours = (
        Shop(),
        ScriptedModel([LOOK, REFUND, "Done."]),
        ReflectionMiddleware(checks=[anything]),
    )
    ours.teach([EXAMPLE], scope="one")
    state = create_agent(model, shop.tools, middleware=[ours]).invoke(said(TASK), {"configurable": {"scope": "one"}})
    assert outcome(state["messages"][-1]).verified
    assert "Z-1" in model.prompts[0] and shop.refunded == [("A-1", 100)]


def test_a_long_example_is_shown_short_with_the_records_that_it_used():
    many = [{"id": f"Z-{n}", "item": "kettle " * 50} for n in range(200)]
    calls = [
        {**EXAMPLE["calls"][0], "result": many},
        *({"tool": "refund", "args": {"order": f"Z-{n}"}} for n in range(150, 170)),
    ]
    agent, _, model = taught(turn(call("refund", order="A-1")), "Done.", examples=[EXAMPLE | {"calls": calls}])
    agent.run(TASK, **SOURCES)
    assert len(model.prompts[0]) < 1500 and "Z-150" in heard(model, 0)[0]
