"""Tool calls under `ReflectionMiddleware`."""

import pytest
from embedding_samples import THREAD, asks, both, entries, said, texts
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from middleware_samples import add, last, made

from reflectory import Limits, Policy, once
from reflectory.testing import ScriptedModel


def test_the_budget_ends_a_loop_of_tool_calls():
    agent, model, middleware = made([asks("add", {"a": 1, "b": 1}) for _ in range(50)], [add], limits=Limits(tokens=90))
    assert (last(agent.invoke(said("Add"))).stop_reason, entries(middleware)) == ("tokens", ["failure"])
    assert len(model.requests) < 7


@both
def test_tokens_spent_inside_a_tool_are_counted(mode):
    def consult() -> str:
        """Ask another model."""
        return ScriptedModel(["four"]).invoke("2 + 2?").text

    agent, _, _ = made([asks("consult"), "4"], [consult])
    usage = last(mode.invoke(agent, said("Add"))).usage
    assert (usage.calls, "tool" in usage.by_phase) == (3, True)


@both
@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_once_holds_across_parallel_calls_and_retries(mode, saver):
    charges = []

    @once
    def charge(cents: int) -> str:
        """Charge the card."""
        charges.append(cents)
        return "paid"

    replies = [asks("charge", {"cents": 5}, {"cents": 5}), "5", asks("charge", {"cents": 5}), "4"]
    agent, _, _ = made(replies, [charge], host={"checkpointer": saver and saver()})
    assert (last(mode.invoke(agent, said("Pay"), THREAD)).ok, charges) == (True, [5])


@both
def test_an_unknown_outcome_pauses_until_a_person_settles_it(mode):
    charges = []

    @once
    def charge() -> str:
        """Charge the card."""
        charges.append(1)
        raise TimeoutError("no reply")

    replies = [asks("charge"), asks("charge"), "4"]
    agent, _, middleware = made(replies, [charge], on_give_up="ask", host={"checkpointer": InMemorySaver()})
    assert "unknown whether" in mode.invoke(agent, said("Pay"), THREAD)["__interrupt__"][0].value["question"]
    state = mode.invoke(agent, Command(resume={"happened": True}), THREAD)
    assert (last(state).ok, charges, entries(middleware)) == (True, [1], ["success"])


@pytest.mark.parametrize(("happened", "after"), [(True, []), (True, ["add"]), (False, ["charge", "add"])])
def test_the_model_hears_how_it_was_settled_and_nobody_is_asked_twice(happened, after):
    outcomes = [TimeoutError("no reply"), "charged"]

    @once
    def charge() -> str:
        """Charge the card."""
        if isinstance(result := outcomes.pop(0), Exception):
            raise result
        return result

    replies = [asks("charge"), *(asks(name, {"a": 2, "b": 2} if name == "add" else {}) for name in after), "4"]
    agent, model, _ = made(replies, [charge, add], on_give_up="ask", host={"checkpointer": InMemorySaver()})
    agent.invoke(said("Pay"), THREAD)
    state = agent.invoke(Command(resume={"happened": happened}), THREAD)
    assert (last(state).verified, len(outcomes)) == (True, int(happened))
    assert ("took effect." if happened else "safe to make it again") in model.prompts[1]


def test_a_failure_that_was_made_good_stays_so():
    replies = [asks("add", {"a": "two"}), asks("add", {"a": 2, "b": 2}), asks("other"), "4"]
    agent, _, _ = made(replies, [add, tool("other", description="Another.")(lambda: "done")])
    assert last(agent.invoke(said("Add"))).verified


def test_a_charge_that_a_crash_cut_short_is_not_made_again():
    charges = []

    @once
    def charge() -> str:
        """Charge the card."""
        charges.append(1)
        raise KeyboardInterrupt

    agent, _, middleware = made([asks("charge")], [charge], host={"checkpointer": InMemorySaver()})
    with pytest.raises(KeyboardInterrupt):
        agent.invoke(said("Pay"), THREAD)
    result = last(agent.invoke(None, THREAD))
    assert (result.stop_reason, charges, entries(middleware)) == ("needs_input", [1], ["need_more_info"])


@both
def test_a_tools_own_interrupt_is_recorded_while_the_host_waits(mode):
    def confirm() -> str:
        """Ask a person."""
        return interrupt("Sure?")

    agent, _, middleware = made([asks("confirm"), "4"], [confirm], host={"checkpointer": InMemorySaver()})
    mode.invoke(agent, said("Add"), THREAD)
    assert entries(middleware) == ["need_more_info"]
    assert (last(mode.invoke(agent, Command(resume="yes"), THREAD)).ok, entries(middleware)) == (True, ["success"])


def test_a_tool_outside_the_policy_is_not_run_and_the_run_is_no_success():
    policy = Policy(allowed_tools=[])
    agent, _, _ = made([asks("add", {"a": 2, "b": 2}), "4"], [add], policy=policy, limits=Limits(attempts=1))
    state = agent.invoke(said("Add"))
    assert "does not allow" in texts(state)[2]
    assert not last(state).ok


def test_a_tool_that_raises_is_recorded_and_still_raises_in_the_host():
    def broken() -> str:
        """Fail."""
        raise RuntimeError("boom")

    agent, _, middleware = made([asks("broken")], [broken])
    with pytest.raises(RuntimeError, match="boom"):
        agent.invoke(said("Go"))
    assert entries(middleware) == ["failure"]


@both
@pytest.mark.parametrize(("b", "status"), [(2, "success"), (3, "failure")])
def test_an_answer_straight_from_a_tool_is_checked_too(mode, b, status):
    agent, _, middleware = made([asks("add", {"a": 2, "b": b})], [tool(add, return_direct=True)])
    state = mode.invoke(agent, said("Add"))
    assert (len(state["messages"]), last(state).status, entries(middleware)) == (3, status, [status])
