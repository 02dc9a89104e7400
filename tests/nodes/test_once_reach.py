"""How far `once` reaches: over spellings of a key, unclear errors, a conversation and a scope."""

import json
import threading
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from embedding_samples import THREAD, both, parent_of, said
from langchain_core.tools import ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from ledger_samples import STORES, new_location
from pydantic import BaseModel
from shop import anything, asks

from reflectory import Agent, AlreadyDecidedError, Ledger, Limits, NoEffectError, UsageError, once
from reflectory.testing import ScriptedModel


class Bank:
    """Acts, and then raises each of `errors` once."""

    def __init__(self, *errors):
        self.refunds, self.errors = [], list(errors)

    def refund(self, order_id: str, cents: int = 5) -> str:
        """Refund an order."""
        self.refunds.append(order_id)
        if self.errors:
            raise self.errors.pop(0)
        return f"receipt {len(self.refunds)} of zanzibar"


def clerk(refund, *calls, **options):
    """Each run makes one of the calls, and then answers."""
    left = list(calls)

    def reply(messages):
        return "Done." if messages[-1].type == "tool" else asks("refund", **left.pop(0))

    options = {"checks": [anything], "limits": Limits(attempts=1)} | options
    return Agent(ScriptedModel([reply] * 99), tools=[refund], **options)


A = {"order_id": "A-1042"}


def while_handling(first, second):
    second.__context__ = first
    return second


@pytest.mark.parametrize("spelling", ["a-1042", " A-1042\n", "#A-1042", "Ａ－１０４２", "A‑1042", "A-1042\u200b"])
def test_another_spelling_of_a_key_is_the_same_call(spelling):
    bank = Bank()
    model = ScriptedModel(
        [asks("refund", **A), asks("refund", order_id=spelling), asks("refund", order_id="A-104"), "."]
    )
    result = Agent(model, tools=[once(bank.refund, key="order_id")], checks=[anything]).run("Refund")
    assert (result.ok, bank.refunds) == (True, ["A-1042", "A-104"])


@pytest.mark.parametrize(
    "error",
    [
        *(KeyError("id"), ValueError("bad"), TypeError(), RuntimeError("try again"), ToolException("?")),
        *(NotImplementedError(), while_handling(ConnectionRefusedError(), IndexError())),
        ExceptionGroup("two", [NoEffectError(), KeyError()]),
    ],
    ids=repr,
)
def test_an_error_that_does_not_say_that_nothing_happened_leaves_the_outcome_unknown(run, error):
    bank = Bank(error, error)
    result = run(clerk(once(bank.refund), A, A, A, limits=Limits(attempts=3)), "Refund")
    assert (result.stop_reason, "unknown whether" in result.why, len(bank.refunds)) == ("needs_input", True, 1)


@pytest.mark.parametrize("error", [NoEffectError("No such order."), urllib.error.URLError(ConnectionRefusedError())])
def test_a_call_that_had_no_effect_may_be_made_again(error):
    bank = Bank(error)
    model = ScriptedModel([asks("refund", **A), asks("refund", **A), "Done."])
    assert Agent(model, tools=[once(bank.refund)], checks=[anything]).run("Refund").ok and len(bank.refunds) == 2


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("wrap", [lambda fn: fn, tool], ids=["function", "tool"])
def test_a_later_turn_does_not_repeat_a_key(run, wrap, as_json):
    bank = Bank()
    calls = [A, {"order_id": "a-1042", "cents": "5"}, A | {"cents": 6}, {"order_id": "B-7"}]
    agent, history, results = clerk(once(wrap(bank.refund), key="order_id"), *calls), [], []
    for _ in calls:
        results.append(result := run(agent, "Refund", history=history))
        history = json.loads(json.dumps(result.to_dict()))["messages"] if as_json else result.messages
    assert ([each.ok for each in results], bank.refunds) == ([True, True, False, True], ["A-1042", "B-7"])
    assert results[1].steps[0].output == "receipt 1 of zanzibar"


def test_without_a_key_a_later_turn_may_act_with_other_arguments():
    bank = Bank()
    agent, history = clerk(once(bank.refund), A, {"order_id": "B-7"}, A), []
    for _ in range(3):
        history = agent.run("Refund", history=history).messages
    assert bank.refunds == ["A-1042", "B-7"]


class Order(BaseModel):
    id: str


def test_a_key_function_reads_an_earlier_turns_arguments_as_the_tool_did():
    made = []

    @once(key=lambda order: order.id)
    def refund(order: Order) -> str:
        """Refund an order."""
        return made.append(order.id) or "done"

    agent = clerk(refund, *[{"order": {"id": "A"}}] * 2)
    assert agent.run("Again", history=agent.run("Refund").messages).ok and made == ["A"]


@pytest.mark.parametrize(("error", "refunds"), [(TimeoutError(), 1), (KeyError(), 1), (NoEffectError(), 2)], ids=repr)
def test_an_earlier_turns_failure_is_repeated_only_if_it_had_no_effect(error, refunds):
    bank = Bank(error)
    agent = clerk(once(bank.refund, key="order_id"), A, A)
    second = agent.run("Try again", history=agent.run("Refund").to_dict()["messages"])
    assert (second.ok, len(bank.refunds)) == (refunds == 2, refunds)


def test_a_call_that_was_abandoned_at_its_time_limit_is_not_repeated_by_a_later_turn():
    release, calls = threading.Event(), []

    def refund(order_id: str) -> None:
        calls.append(order_id)
        release.wait(120)

    first = clerk(once(refund, key="order_id"), A, limits=Limits(attempts=1, call_seconds=1)).run("Refund")
    release.set()
    assert not clerk(once(refund, key="order_id"), A).run("Again", history=first.messages).ok and len(calls) == 1


@pytest.fixture(params=STORES)
def ledger(request, tmp_path):
    with new_location(request.param, tmp_path) as place, Ledger(place) as opened:
        yield opened


def test_per_scope_a_key_is_not_repeated_by_any_run_until_the_scope_is_erased(run, ledger):
    bank = Bank()

    def refunded(scope, name="agent", **args):
        agent = clerk(once(bank.refund, key="order_id", per="scope"), A | args, ledger=ledger, name=name)
        return run(agent, "Refund", scope=scope)

    first = refunded("acme")
    assert refunded("acme", "other", order_id="a-1042").steps[0].output == first.steps[0].output
    assert not refunded("acme", cents=6).ok and len(bank.refunds) == 1
    assert "receipt 2" in refunded("else").steps[0].output
    ledger.forget(first.entry.id, scope="acme")
    assert "no longer kept" in refunded("acme").steps[0].output
    ledger.clock = lambda now=ledger.clock: now() + timedelta(days=100)
    ledger.prune("90d")
    assert "no longer kept" in refunded("else").steps[0].output and len(bank.refunds) == 2
    ledger.forget_scope("acme")
    assert refunded("acme").ok and refunded("else").ok and len(bank.refunds) == 3


def test_the_keys_move_with_the_ledger(ledger, tmp_path):
    bank = Bank()
    refund = once(bank.refund, key="order_id", per="scope")
    clerk(refund, A, ledger=ledger).run("Refund")
    ledger.export(tmp_path / "copy")
    (moved := Ledger(tmp_path / "moved.db")).load(tmp_path / "copy", trust=True)
    for place in (tmp_path / "copy", moved):
        assert clerk(refund, A, ledger=place).run("Refund").ok and len(bank.refunds) == 1
    assert Ledger(tmp_path / "copy").verify().warnings == ()


def test_runs_that_ask_for_one_key_at_once_share_one_call(ledger):
    entered, release, bank = threading.Event(), threading.Event(), Bank()

    @once(key="order_id", per="scope")
    def refund(order_id: str) -> str:
        """Refund an order."""
        entered.set()
        release.wait(120)
        return bank.refund(order_id)

    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(clerk(refund, A, ledger=ledger).run, "Refund") for _ in range(4)]
        entered.wait(120)
        threading.Timer(0.2, release.set).start()
    assert [each.result().ok for each in runs] == [True] * 4 and len(bank.refunds) == 1


@pytest.mark.parametrize("checkpointer", [None, ":memory:"])
@pytest.mark.parametrize(("happened", "refunds"), [(True, 1), (False, 2)])
def test_an_unknown_outcome_holds_for_the_scope_until_a_person_settles_it(checkpointer, happened, refunds):
    bank = Bank(TimeoutError())
    agent = clerk(once(bank.refund, key="order_id", per="scope"), A, A, A, checkpointer=checkpointer)
    first, second = agent.run("Refund"), agent.run("Refund")
    assert (first.stop_reason, second.stop_reason, len(bank.refunds)) == ("needs_input", "needs_input", 1)
    if checkpointer:
        assert agent.resume(second.thread_id, happened=happened, by="ann").ok
        assert agent.resume(first.thread_id, happened=False).ok  # A late word on the same try changes nothing.
    else:
        agent.feedback(second.entry.id, happened=happened, by="ann")
        with pytest.raises(AlreadyDecidedError, match="ann"):
            agent.feedback(second.entry.id, happened=False)
    assert agent.run("Refund").ok and len(bank.refunds) == refunds


def test_only_scope_is_a_reach():
    with pytest.raises(UsageError, match="per="):
        once(print, per="job")


@pytest.mark.parametrize("wrap", [lambda fn: fn, once], ids=["plain", "once"])
def test_a_new_run_under_the_same_ids_calls_its_tools(run, wrap):
    bank = Bank()
    agent = clerk(wrap(bank.refund), A, A, checkpointer=":memory:")
    outputs = [run(agent, "Refund", run_id="r", thread_id="t").steps[0].output for _ in range(2)]
    assert outputs == ["receipt 1 of zanzibar", "receipt 2 of zanzibar"]


@both
@pytest.mark.parametrize("inner_way", ["run", "graph"])
@pytest.mark.parametrize("place", ["tool", "check", "executor", "node"])
def test_an_agent_without_tools_runs_inside_work_that_is_checkpointed(mode, place, inner_way):
    inner = Agent(ScriptedModel(["4"]), checks=[anything])

    def refund(order_id: str = "") -> bool:
        """Ask another agent."""
        text = inner.run("Add").text if inner_way == "run" else inner.graph.invoke(said("Add"))["messages"][-1].text
        return text == "4"

    if place == "node":
        parent = parent_of(lambda state: said(str(refund())), checkpointer=InMemorySaver())
        assert mode.invoke(parent, said("Go"), THREAD, durability="sync")["messages"][-1].text == "True"
        return
    outer = {
        "tool": lambda **kept: clerk(refund, A, **kept),
        "check": lambda **kept: Agent(ScriptedModel(["Done."]), checks=[refund], **kept),
        "executor": lambda **kept: Agent(executor=refund, checks=[bool], **kept),
    }[place](checkpointer=":memory:")
    assert mode.run(outer, "Go").verified and len(list(inner.ledger.entries(outcome="success"))) == 1


@both
def test_the_graph_of_an_agent_that_stores_nothing_takes_any_durability(mode):
    graph = Agent(ScriptedModel(["4"]), checks=[anything]).graph
    assert mode.invoke(graph, said("Add"), durability="sync")["messages"][-1].text == "4"
