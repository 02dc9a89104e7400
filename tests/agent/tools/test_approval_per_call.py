"""An executor whose `HumanInTheLoopMiddleware` raises an interrupt for each call."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from shop import Shop, anything, asks, call, turn

from reflectory import Agent, AlreadyDecidedError, Limits, UsageError
from reflectory.testing import ScriptedModel


def paused_at(*replies):
    shop, review = Shop(), HumanInTheLoopMiddleware({"refund": True}, interrupt_mode="per_call")
    executor = create_agent(ScriptedModel([*replies, "Done."]), shop.tools, middleware=[review])
    agent = Agent(executor=executor, checks=[anything], limits=Limits(attempts=1), checkpointer=":memory:")
    return shop, agent, agent.run("Refund them")


def test_the_call_waits_is_in_the_queue_and_is_made_once():
    shop, agent, paused = paused_at(asks("refund", order="A-1"))
    assert [(each.tool, each.args) for each in paused.waiting] == [("refund", {"order": "A-1"})]
    assert [each["id"] for each in agent.review()[0].waiting] == [paused.waiting[0].id]
    assert agent.resume(paused.thread_id, approve=paused.waiting, by="ann").verified
    with pytest.raises(AlreadyDecidedError, match="ann"):
        agent.resume(paused.thread_id, approve=paused.waiting)
    assert shop.refunded == [("A-1", 100)]


def test_each_call_of_a_turn_gets_its_own_decision():
    shop, agent, paused = paused_at(turn(call("note"), *(call("refund", order=order) for order in "ABC")))
    ids = {each.args["order"]: each.id for each in paused.waiting}
    with pytest.raises(UsageError, match="name them all"):
        agent.resume(paused.thread_id, approve={ids["A"]: True})
    decided = {ids["C"]: {"order": "C", "cents": 5}, ids["A"]: True, ids["B"]: False}
    result = agent.resume(paused.thread_id, approve=decided, hint="B was on time.")
    assert result.ok and sorted(shop.refunded) == [("A", 100), ("C", 5)] and shop.made.count("note") == 1
    statuses = {step.args.get("order"): step.status for step in result.steps}
    assert statuses == {None: "succeeded", "A": "succeeded", "B": "declined", "C": "succeeded"}


def test_a_decision_on_one_turn_does_not_reach_the_next():
    shop, agent, first = paused_at(asks("refund", order="A"), asks("refund", order="B"))
    second = agent.resume(first.thread_id, approve=first.waiting)
    with pytest.raises(AlreadyDecidedError):
        agent.resume(first.thread_id, approve=first.waiting)
    assert [each.args for each in second.waiting] == [{"order": "B"}] and shop.refunded == [("A", 100)]


def test_an_edit_that_does_not_fit_the_tool_makes_no_call():
    shop, agent, paused = paused_at(asks("refund", order="A"))
    result = agent.resume(paused.thread_id, approve={paused.waiting[0].id: {"order": "A", "cents": "half"}})
    assert not result.ok and "cents" in result.why and shop.refunded == []


def test_a_decision_in_langchains_own_words_is_passed_on():
    shop, agent, paused = paused_at(asks("refund", order="A"))
    assert agent.resume(paused.thread_id, answer={"type": "approve"}).ok and shop.refunded == [("A", 100)]
