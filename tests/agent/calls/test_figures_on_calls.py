"""Each tool's share made alone and its audited error: in statistics, on pages, in a terminal and in the metrics."""

import json
import math

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from late_orders import BOUND, LateOrders
from pages import MARKUP, Page
from prometheus_client import CollectorRegistry
from shop import asks
from typer.testing import CliRunner

from reflectory import Ledger
from reflectory.cli import build_app
from reflectory.middleware import ReflectionMiddleware

UNOPENED = "No account is open yet. The first call that is sure enough opens it."


def stored(ledger, decided=None, *, scope=None, run=None, **fields):
    """A run with one call of `refund`, which waited if a person `decided` on it."""
    call = {"id": "c1", "tool": "refund", "max_error": 0.1, "account_key": "*", "asked": bool(decided)} | fields
    decisions = [{"type": decided, "call": {"id": "c1", "tool": "refund", "args": {"cents": 1}}}] if decided else []
    doc = {"name": "agent", "scope": scope, "task": "Refund.", "outcome": "success", "decisions": decisions}
    with ledger.store.transaction() as tx:
        run_id = f"run-{len(list(ledger.store.scan('reflection')))}"
        tx.add_all("reflection", [doc | {"run_id": run_id, "weighed_calls": [call]} | (run or {})])


@pytest.fixture
def filled(tmp_path):
    """Of ten calls, three were made alone, three audited, one on trial and three in doubt."""
    with Ledger(tmp_path / "runs.db") as ledger:
        for _ in range(2):
            stored(ledger, passed=True, chance=0.25)
        stored(ledger, passed=True, chance=0.25, run={"feedback": {"correct": False}})
        stored(ledger, "approve", passed=True, chance=0.25)
        stored(ledger, "edit", passed=True, chance=1.0)
        stored(ledger, passed=True, chance=0.25, asked=True)
        stored(ledger, "approve", chance=1.0)
        for decided in ("approve", "reject", "respond"):
            stored(ledger, decided)
        yield ledger


def test_the_error_of_calls_weighs_each_audit_by_its_chance_and_no_other_verdict(filled):
    (refund,) = filled.stats().calls
    assert (refund.calls, refund.alone_rate, refund.trial_rate, refund.doubt_rate) == (10, 0.3, 0.1, 0.3)
    assert (refund.audits, refund.audits_waiting, refund.wrong) == (2, 1, 1)
    assert refund.error == pytest.approx(1 / (1 + 4))
    assert (refund.approved, refund.edited, refund.declined) == (3, 1, 2)
    assert refund.state == UNOPENED


def test_only_the_bounded_calls_of_real_runs_count():
    ledger = Ledger()
    stored(ledger, tool="")
    stored(ledger, "approve", max_error=None)
    stored(ledger, run={"forgotten": True})
    stored(ledger, run={"run_id": None, "taught": True})
    assert ledger.stats().calls == []


def test_each_scope_tool_and_bound_has_its_own_figures_and_a_shared_account_is_told_once():
    ledger = Ledger()
    for other in ({}, {}, {"scope": "acme"}, {"max_error": 0.05}, {"tool": "mail", "balance": 0, "verdicts_needed": 7}):
        stored(ledger, **other)
    assert [
        (each.scope, each.tool, each.max_error, each.calls, each.verdicts_needed) for each in ledger.stats().calls
    ] == [
        (None, "refund", 0.1, 2, 7),
        ("acme", "refund", 0.1, 1, None),
        (None, "refund", 0.05, 1, None),
        (None, "mail", 0.1, 1, 7),
    ]
    assert Page(ledger.stats()).text.count("The account of refund, mail") == 1


def test_the_figures_follow_a_desk_from_its_first_call_to_its_freedom():
    desk = LateOrders(max_error={"refund": BOUND})
    first = desk.ask()
    (refund,) = desk.agent.ledger.stats().calls
    assert (refund.account_key, refund.doubt_rate, refund.balance) == ("tool:refund", 1, None)
    assert refund.verdicts_needed == first.claims[0].verdicts_needed > 0
    assert refund.state.startswith("Every call waits for a person")
    desk.approve(first)
    waited = 1 + sum(desk.earn(29))
    (refund,) = desk.agent.ledger.stats().calls
    assert (refund.calls, refund.approved, refund.alone_rate) == (30, waited, (30 - waited) / 30)
    assert (refund.state, refund.verdicts_needed) == ("Calls that are sure enough go out without a person.", 0)


def test_the_notebook_the_report_and_the_terminal_show_the_same_figures(filled, tmp_path):
    def printed(*words):
        return CliRunner().invoke(build_app(), [*words, "--ledger", str(tmp_path / "runs.db")]).stdout

    printed("report", str(tmp_path / "report.html"))
    for page in (Page(filled.stats()), Page((tmp_path / "report.html").read_text(encoding="utf-8"))):
        assert "refund agent agent 10% 10 30% 10% 30% 3 1 2 20.0% (" in page.text
        assert "1 of 2 audits, 1 waiting" in page.text and UNOPENED in page.text
    table = " ".join(printed("stats").split())
    assert "agent refund 10% 10 30% 10% 30% 3 1 2 20.0% (" in table and UNOPENED in table
    assert json.loads(printed("stats", "--json"))["calls"] == [filled.stats().calls[0].model_dump(mode="json")]


def test_a_tools_name_stays_text():
    stored(ledger := Ledger(), tool=MARKUP, scope=MARKUP)
    assert Page(ledger.stats()).active == []


def gauge(registry, name, bound="0.1", tool="refund"):
    return registry.get_sample_value(f"reflectory_{name}", {"agent": "agent", "max_error": bound, "tool": tool})


def test_the_gauges_cover_all_scopes_of_an_agent_whose_answer_has_no_bound(filled):
    desk = LateOrders(ledger=filled, metrics=(registry := CollectorRegistry()))
    for _ in range(10):
        stored(desk.agent.ledger, scope="acme", passed=True, chance=0.25)
    names = ("calls", "calls_alone_ratio", "calls_declined", "call_audits", "call_audits_waiting", "call_error_ratio")
    assert [gauge(registry, name) for name in names] == pytest.approx([20, 0.65, 2, 2, 1, 0.2])
    assert math.isnan(gauge(registry, "call_balance"))


def test_only_the_busiest_hundred_tools_have_gauges():
    desk = LateOrders(metrics=(registry := CollectorRegistry()))
    for number in (*range(101), 100):
        stored(desk.agent.ledger, tool=f"t{number}")
    assert [gauge(registry, "calls", tool=tool) for tool in ("t100", "t98", "t99")] == [2, 1, None]


def test_the_middleware_has_the_gauges_too():
    desk, registry = LateOrders(), CollectorRegistry()
    middleware = ReflectionMiddleware(max_error={"*": 0.1}, judge=False, metrics=registry)
    graph = create_agent(desk.model, desk.tools, middleware=[middleware], checkpointer=InMemorySaver())
    desk.script(asks("refund", order_id="A-1", cents=5))
    graph.invoke({"messages": [("user", "Refund A-1.")]}, {"configurable": {"thread_id": "1"}})
    assert (gauge(registry, "calls"), gauge(registry, "calls_in_doubt_ratio")) == (1, 1)
