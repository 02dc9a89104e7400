"""A run stops when a person declines the call that a check demands."""

import asyncio

import pytest
from embedding_samples import said
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from shop import Shop, asks

from reflectory import Agent, Limits, checks, outcome
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel

THREAD = {"configurable": {"thread_id": "t"}}
DECLINED = (False, "declined", "A person declined the call of refund.", None)
giving_up = pytest.mark.parametrize("options", [{}, {"on_give_up": "ask"}], ids=["return", "ask"])


def stubborn():
    return [asks("refund", order="A-1"), "Sorry.", asks("refund", order="A-1"), "Sorry again."]


def gated(replies, *demands, **options):
    options |= {"approve": ["refund"], "checks": demands or [checks.called("refund")], "checkpointer": ":memory:"}
    return Agent(ScriptedModel(replies), tools=Shop().tools, **options)


def decided(agent, decision):
    [waiting] = agent.run("Refund", thread_id="t").waiting
    return agent.resume("t", approve={waiting.id: decision})


def ending(result):
    return result.ok, result.stop_reason, result.why, result.question


@giving_up
@pytest.mark.parametrize("awaited", [False, True])
def test_a_declined_demand_ends_the_run_in_that_attempt(awaited, options):
    agent = gated(stubborn(), **options)
    agent.run("Refund", thread_id="t")
    result = asyncio.run(agent.aresume("t", approve=False)) if awaited else agent.resume("t", approve=False)
    assert (ending(result), len(result.attempts), result.waiting) == (DECLINED, 1, [])
    assert agent.ledger.stats().stop_reasons == {"declined": 1}
    assert "Stopped because a person declined" in result._repr_html_()


@pytest.mark.parametrize("options", [{"limits": Limits(attempts=1)}, {"fallbacks": [ScriptedModel(stubborn())]}])
def test_the_reason_is_the_same_with_no_attempt_left_or_another_model_to_try(options):
    assert ending(decided(gated(stubborn(), on_give_up="ask", **options), False)) == DECLINED


def test_a_plan_is_not_made_again():
    plan = {"steps": [{"id": "s1", "tool": "refund", "args": {"order": "A-1"}}]}
    assert ending(decided(gated([plan, "Sorry."] * 2, plan=True), False)) == DECLINED


def test_an_earlier_answer_that_claims_the_call_is_not_the_one_reported():
    result = decided(gated(["Refunded.", *stubborn()]), False)
    assert (ending(result), result.output) == (DECLINED, "Sorry.")


@pytest.mark.parametrize("reply", ["", AIMessage("Sor", response_metadata={"finish_reason": "length"})])
def test_it_stops_also_when_no_answer_reaches_the_checks(reply):
    assert ending(decided(gated([asks("refund", order="A-1"), reply, *stubborn()]), False)) == DECLINED


@pytest.mark.parametrize(
    ("edit", "reason"), [({"order": "A-2"}, "declined"), ({"order": "A-1", "cents": 5}, "accepted")]
)
def test_an_edit_stops_the_run_only_if_it_changes_what_is_demanded(edit, reason):
    result = decided(gated(stubborn(), checks.called("refund", args={"order": "A-1"})), edit)
    assert (result.stop_reason, len(result.attempts)) == (reason, 1)
    assert ("A person declined" in result.why and "A-2" in result.why) == (reason == "declined")


@pytest.mark.parametrize("demand", [checks.called("note"), checks.called("refund", args={"order": "A-2"})])
def test_declining_another_call_than_the_demanded_one_leaves_the_retries(demand):
    result = decided(gated([asks("refund", order="A-1"), *"abc"], demand, limits=Limits(attempts=2)), False)
    assert (result.stop_reason, len(result.attempts)) == ("attempts", 2)


def test_declining_a_call_that_is_banned_is_no_obstacle():
    assert decided(gated(stubborn(), checks.called("refund", times=0)), False).verified


def test_a_call_that_is_approved_after_a_declined_one_meets_the_demand():
    agent = gated([asks("refund", order="A-1"), asks("refund", order="A-2"), "Done."])
    [waiting] = decided(agent, False).waiting
    assert agent.resume("t", approve={waiting.id: True}).verified


@giving_up
def test_an_executor_stops_when_langchains_middleware_is_told_no(options):
    inner = create_agent(
        ScriptedModel(stubborn()), Shop().tools, middleware=[HumanInTheLoopMiddleware({"refund": True})]
    )
    agent = Agent(executor=inner, checks=[checks.called("refund")], checkpointer=":memory:", **options)
    assert ending(decided(agent, False)) == DECLINED


@giving_up
@pytest.mark.parametrize("way", ["graph", "middleware before", "middleware after"])
@pytest.mark.parametrize("decision", [{"type": "reject"}, {"type": "respond", "message": "Not today."}], ids=str)
def test_a_graph_stops_when_a_person_rejects_the_call_or_answers_in_its_place(way, decision, options):
    both = [
        ReflectionMiddleware(checks=[checks.called("refund")], **options),
        HumanInTheLoopMiddleware({"refund": True}),
    ]
    both = both if way == "middleware before" else both[::-1]
    graph = create_agent(ScriptedModel(stubborn()), Shop().tools, middleware=both, checkpointer=InMemorySaver())
    graph = gated(stubborn(), **options).graph if way == "graph" else graph
    graph.invoke(said("Refund"), THREAD)
    state = graph.invoke(Command(resume={"decisions": [decision]}), THREAD)
    assert "__interrupt__" not in state
    assert ending(outcome(state["messages"][-1])) == DECLINED


def test_a_model_that_insists_on_the_declined_call_does_not_reach_the_person_again():
    shop, options = Shop(), {"approve": ["refund"], "checks": [checks.called("refund")], "checkpointer": ":memory:"}
    agent = Agent(ScriptedModel([asks("refund", order="A") for _ in range(9)]), tools=shop.tools, **options)
    result = agent.resume(agent.run("Refund").thread_id, approve=False)
    assert (result.stop_reason, result.waiting, len(result.attempts), shop.made) == ("declined", [], 1, [])
