"""Only an approval rule that plainly says no spares a person the question."""

import asyncio
import re

import numpy as np
import pytest
from embedding_samples import said
from shop import Shop, anything, asks

from reflectory import Agent, Plan, Step, Verdict
from reflectory.testing import ScriptedModel

UNCLEAR = [0.6, 0.0, np.float32(0.1), 0, 1, None, "", "no", [], [False], {}, Verdict(False, feedback="Too large.")]


def gated(rule, *replies, **options):
    shop, model = Shop(), ScriptedModel(replies or [asks("refund", order="A-1"), "Done."])
    options |= {"approve": {"refund": rule}, "checks": [anything], "checkpointer": ":memory:"}
    return Agent(model, tools=shop.tools, **options), shop


@pytest.mark.parametrize("awaited", [False, True])
@pytest.mark.parametrize(
    ("value", "waits"),
    [(False, False), (np.False_, False), (True, True), (np.True_, True), *((value, True) for value in UNCLEAR)],
    ids=repr,
)
def test_a_call_runs_unasked_only_if_its_rule_returns_false(value, waits, awaited):
    async def later(call):
        return value

    agent, shop = gated(later if awaited else lambda call: value)
    result = asyncio.run(agent.arun("Refund")) if awaited else agent.run("Refund")
    assert (bool(result.waiting), bool(shop.made)) == (waits, not waits)


def asserts(call):
    assert call.args["order"] == "A-1"


def finds_nothing(call):
    return re.search("B", call.args["order"])


def forgets_to_say_no(call):
    if call.args["order"] == "B-7":
        return True


@pytest.mark.parametrize("rule", [asserts, finds_nothing, forgets_to_say_no])
def test_a_rule_that_returns_none_asks_and_is_told_what_to_return(rule):
    agent, shop = gated(rule)
    result = agent.run("Refund")
    assert (len(result.waiting), shop.made) == (1, [])
    assert "It returned None. Return True to ask, or False not to." in result.errors[0]


def test_a_match_asks_and_is_no_error():
    result = gated(lambda call: re.search("A", call.args["order"]))[0].run("Refund")
    assert (len(result.waiting), result.errors) == (1, [])


def test_a_score_asks_in_a_plan_and_in_the_chat_graph():
    agent, shop = gated(lambda call: 0.6, "Done.", plan=Plan([Step(id="s1", tool="refund", args={"order": "A-1"})]))
    assert (len(agent.run("Refund").waiting), shop.made) == (1, [])
    agent, shop = gated(lambda call: 0.6)
    state = agent.graph.invoke(said("Refund"), {"configurable": {"thread_id": "t"}})
    assert ("__interrupt__" in state, shop.made) == (True, [])
