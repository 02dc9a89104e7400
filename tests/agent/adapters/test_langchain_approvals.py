"""Approvals through LangChain's `HumanInTheLoopMiddleware`: beside our middleware, and inside an executor."""

import pytest
from embedding_samples import THREAD, both, said
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from middleware_samples import last
from shop import Shop, anything, asks

from reflectory import Agent, Limits, NoEffectError, checks, once
from reflectory.middleware import ReflectionMiddleware
from reflectory.testing import ScriptedModel

either_order = pytest.mark.parametrize("order", [1, -1], ids=["ours first", "ours last"])
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
DEMAND = checks.called("refund", args={"order": "A-1"})


class Died(BaseException):
    """Stands for the end of the process."""


def edit(name="refund", **args):
    return Command(resume={"decisions": [{"type": "edit", "edited_action": {"name": name, "args": args}}]})


def beside(order, replies, tools, interrupt_mode="batched", **options):
    ours = ReflectionMiddleware(**{"checks": [anything]} | options)
    middleware = [ours, HumanInTheLoopMiddleware({"refund": True}, interrupt_mode=interrupt_mode)][::order]
    return create_agent(ScriptedModel(replies), tools, middleware=middleware, checkpointer=InMemorySaver())


def around(replies, tools, *inner, **options):
    middleware = [HumanInTheLoopMiddleware({"refund": True}), *inner]
    executor = create_agent(ScriptedModel(replies), tools, middleware=middleware)
    return Agent(executor=executor, **{"checks": [anything], "checkpointer": ":memory:"} | options)


def stubborn():
    return [asks("refund", order="A-1"), "Done.", asks("refund", order="A-1"), "Done."]


def calls(result):
    return [(step.tool, step.args) for step in result.steps]


def on_record(result):
    return [(each["type"], each["call"]["args"], each.get("args")) for each in result.entry.decisions]


def failing(made, *errors):
    """A refund that acts, and then raises each of these in turn."""
    left = list(errors)

    def refund(order: str) -> str:
        """Refund an order."""
        made.append(order)
        if left:
            raise left.pop(0)
        return "refunded"

    return refund


@both
@either_order
def test_beside_the_middleware_an_edit_is_the_step_and_ends_a_demand_for_the_first_call(mode, order):
    shop = Shop()
    graph = beside(order, stubborn(), shop.tools, checks=[DEMAND])
    mode.invoke(graph, said("Refund"), THREAD)
    result = last(mode.invoke(graph, edit(order="B-7"), THREAD))
    assert (result.stop_reason, shop.refunded) == ("declined", [("B-7", 100)])
    assert calls(result) == [("refund", {"order": "B-7"})]
    assert on_record(result) == [("edit", {"order": "A-1"}, {"order": "B-7"})]


@both
@either_order
def test_known_values_takes_the_id_that_a_person_put_in_also_in_the_next_turn(mode, order):
    shop, replies = Shop(), [asks("refund", order="Z-999"), "Done.", asks("note", text="B-7"), "Noted."]
    graph = beside(order, replies, shop.tools, guards=[checks.known_values()])
    mode.invoke(graph, said("Refund"), THREAD)
    assert last(mode.invoke(graph, edit(order="B-7"), THREAD)).ok
    second = last(mode.invoke(graph, said("Note it"), THREAD))
    assert shop.made == ["refund", "note"] and "decisions" not in second.entry.to_dict()


@either_order
def test_a_guard_sees_the_edited_call(order):
    def small(call):
        return call.args["cents"] < 500

    shop = Shop()
    graph = beside(order, stubborn(), shop.tools, guards=[small], limits=Limits(attempts=1))
    graph.invoke(said("Refund"), THREAD)
    [step] = last(graph.invoke(edit(order="A-1", cents=900), THREAD)).steps
    assert (step.status, step.args["cents"], shop.made) == ("refused", 900, [])


@either_order
def test_an_edit_that_names_another_tool_is_a_step_of_that_tool(order):
    graph = beside(order, stubborn(), Shop().tools)
    graph.invoke(said("Refund"), THREAD)
    assert calls(last(graph.invoke(edit("note", text="Later"), THREAD))) == [("note", {"text": "Later"})]


@either_order
def test_the_step_has_the_edit_when_each_call_is_asked_for_alone_and_returns_a_command(order):
    def refund(order: str, runtime: ToolRuntime) -> Command:
        """Refund an order."""
        return Command(update={"messages": [ToolMessage("refunded", tool_call_id=runtime.tool_call_id)]})

    graph = beside(order, stubborn(), [refund], "per_call")
    graph.invoke(said("Refund"), THREAD)
    [decision] = edit(order="B-7").resume["decisions"]
    assert calls(last(graph.invoke(Command(resume=decision), THREAD))) == [("refund", {"order": "B-7"})]


@both
@either_order
def test_once_knows_an_earlier_turns_call_by_its_edited_key(mode, order):
    made, replies = [], [each for name in ("A-1", "b-7", "A-1") for each in (asks("refund", order=name), "Done.")]
    graph = beside(order, replies, [once(failing(made), key="order")])
    for reply in (edit(order="B-7"), APPROVE, APPROVE):
        mode.invoke(graph, said("Refund"), THREAD)
        mode.invoke(graph, reply, THREAD)
    assert made == ["B-7", "A-1"]


@both
def test_in_an_executor_an_edit_ends_a_demand_for_the_first_call_and_is_on_record_once(mode):
    agent = around(stubborn(), Shop().tools, checks=[DEMAND])
    [waiting] = mode.run(agent, "Refund", thread_id="t").waiting
    result = mode.resume(agent, "t", approve={waiting.id: {"order": "B-7"}})
    assert (result.stop_reason, calls(result)) == ("declined", [("refund", {"order": "B-7"})])
    assert on_record(result) == [("edit", {"order": "A-1"}, {"order": "B-7"})]


def test_an_edit_does_not_reach_a_later_run_of_the_same_id():
    agent = around([asks("refund", order="A-1"), "Done.", "No.", *stubborn()], Shop().tools, checks=[DEMAND])
    [waiting] = agent.run("Refund", thread_id="t", run_id="r").waiting
    agent.resume("t", approve={waiting.id: {"order": "B-7"}})
    assert agent.run("Refund", thread_id="t", run_id="r").waiting


def test_an_edited_call_that_fails_is_one_step():
    refund = tool(failing([], ToolException("No such order.")))
    refund.handle_tool_error = True
    agent = around(stubborn(), [refund], limits=Limits(attempts=1))
    [waiting] = agent.run("Refund", thread_id="t").waiting
    assert calls(agent.resume("t", approve={waiting.id: {"order": "B-7"}})) == [("refund", {"order": "B-7"})]


@both
def test_an_executors_steps_outlast_its_pauses_and_the_same_call_may_be_approved_again(mode):
    same = asks("refund", order="A-1")
    replies = [asks("orders", customer="Ann"), same, same, "Done."]
    agent = around(replies, Shop().tools, checks=[checks.called("orders"), checks.called("refund", times=2)])
    result = mode.run(agent, "Refund", thread_id="t")
    for _ in range(2):
        result = mode.resume(agent, "t", approve=result.waiting)
    assert result.verified and [step.id for step in result.steps] == ["s1", "s2", "s3"]


@both
def test_an_approved_call_is_not_made_again_after_the_process_died_in_it(mode, tmp_path):
    made = []
    agent = around([asks("refund", order="A-1"), "Done."], [failing(made, Died())], checkpointer=tmp_path / "t.db")
    waiting = mode.run(agent, "Refund", thread_id="t").waiting
    with pytest.raises(Died):
        mode.resume(agent, "t", approve=waiting)
    result = mode.resume(agent, "t")
    assert made == ["A-1"] and "unknown whether it took effect" in result.question
    result = mode.resume(agent, "t", happened=True)
    assert result.ok and made == ["A-1"]
    assert [each["type"] for each in result.entry.decisions] == ["approve", "happened"]


@both
def test_nor_is_one_that_was_approved_through_the_graph(mode):
    made = []
    graph = around(stubborn(), [failing(made, Died())]).graph
    mode.invoke(graph, said("Refund"), THREAD)
    with pytest.raises(Died):
        mode.invoke(graph, APPROVE, THREAD)
    assert "unknown whether" in mode.invoke(graph, None, THREAD)["__interrupt__"][0].value["question"]
    assert made == ["A-1"]


@both
@pytest.mark.parametrize("inner", [[], [ToolRetryMiddleware(initial_delay=0)]], ids=["plain", "own retries"])
def test_an_approved_call_that_times_out_waits_for_a_person(mode, inner):
    made = []
    agent = around(stubborn(), [failing(made, TimeoutError("no reply"))], *inner)
    result = mode.resume(agent, "t", approve=mode.run(agent, "Refund", thread_id="t").waiting)
    assert made == ["A-1"] and "happened=True" in result.question


@both
@pytest.mark.parametrize(("error", "tries"), [(KeyError("id"), 1), (NoEffectError("Busy."), 2)])
def test_an_executor_may_retry_an_approved_call_only_if_it_did_nothing(mode, error, tries):
    made, retries = [], ToolRetryMiddleware(initial_delay=0)
    agent = around(stubborn(), [failing(made, error)], retries, limits=Limits(attempts=1))
    result = mode.resume(agent, "t", approve=mode.run(agent, "Refund", thread_id="t").waiting)
    assert (len(made), result.ok) == (tries, tries == 2)
