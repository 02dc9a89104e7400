"""What waits is paged, can be judged from its entry alone, and keeps every verdict."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from ledger_samples import STORES, ids, new_location, record
from shop import Shop, anything, asks

from reflectory import Agent, AlreadyDecidedError, Ledger, Limits, UsageError, checks
from reflectory.ledger.stores import memory
from reflectory.nodes.queue import evidence
from reflectory.testing import ScriptedModel

SECRET = "sk-proj-" + "a1B2" * 8


@pytest.fixture(params=STORES)
def ledger(request, tmp_path):
    with new_location(request.param, tmp_path) as place, Ledger(place) as opened:
        yield opened


def failing(ledger=None, **options):
    return Agent(
        executor=lambda task: "no", checks=[checks.contains("yes")], ledger=ledger, reflection=False, **options
    )


def test_pages_hold_each_waiting_run_once_in_order_whatever_is_settled_between_them(ledger):
    for number in range(30):
        outcome = "success" if number % 5 == 0 else "failure"
        record(ledger, name=("agent", "other")[number % 7 == 0], scope=(None, "a", "b")[number % 3], outcome=outcome)
    runs, agent = list(ledger.entries("reflection")), failing(ledger)
    for filters in ({}, {"scope": "a"}, {"scope": None}, {"name": "other"}, {"name": "agent", "scope": "b"}):
        matching = [run for run in runs if all(run[name] == value for name, value in filters.items())]
        assert ids(ledger.review(**filters, everything=True)) == ids(matching)
        assert ids(ledger.review(**filters)) == [run.id for run in matching if run.outcome == "failure"]
    expected, seen = ids(agent.review("a")), []
    while page := agent.review("a", limit=2, after=seen[-1].lower() if seen else None):
        seen += ids(page)
        agent.feedback(page[-1].id, correct=False, scope="a")
    assert seen == expected and ids(agent.review("a")) == expected[:-1:2]
    assert (agent.review("a", limit=0), agent.review("a", after="R-999"), ledger.verify().warnings) == ([], [], ())


@pytest.mark.parametrize(
    "page", [{"limit": -1}, {"limit": "5"}, {"limit": True}, {"after": 5}, {"after": "G-001"}], ids=str
)
def test_a_page_that_cannot_be_is_refused(page):
    with pytest.raises(UsageError, match=next(iter(page))):
        failing().review(**page)


def test_a_waiting_call_comes_with_all_that_the_run_knew(ledger):
    shop, document = Shop(), "The order came late. " * 5_000 + f"Our key is {SECRET}. The end."
    model = ScriptedModel([asks("orders", customer="Ann"), asks("refund", order="A-1")])
    options = {"approve": ["refund"], "checks": [anything], "checkpointer": ":memory:", "ledger": ledger}
    agent = Agent(model, tools=shop.tools, limits=Limits(tokens=10**6), **options)
    result = agent.run("Refund Ann", context=[document], history=[("user", "Hello"), ("ai", "Hi")])
    [entry] = agent.review()
    assert (entry.waiting, entry.question, entry.thread_id) == (result.waiting, result.question, result.thread_id)
    assert (entry.waiting[0].args, entry.waiting[0]["tool"]) == ({"order": "A-1", "cents": 100}, "refund")
    assert entry.evidence["sources"] == [document.replace(SECRET, "[REDACTED]")]
    assert (entry.evidence["history"], entry.evidence["cut"]) == (["human: Hello", "ai: Hi"], False)
    [step] = entry.evidence["steps"]
    assert (step["tool"], step["args"], json.loads(step["result"])) == (
        "orders",
        {"customer": "Ann"},
        shop.orders("Ann"),
    )


@pytest.mark.parametrize(
    ("options", "waits"),
    [({"max_error": 0.1}, True), ({"audit": 1.0}, True), ({}, False)],
    ids=["doubt", "audit", "ok"],
)
def test_only_a_run_that_waits_keeps_its_sources(options, waits):
    agent = Agent(executor=lambda task: "yes", checks=[anything], **options)
    entry = agent.run("Agree", context=["An invoice. " * 100]).entry
    assert (entry.evidence and entry.evidence["sources"]) == (["An invoice. " * 100] if waits else None)


def test_past_the_limit_the_longest_sources_are_cut_and_say_so(monkeypatch):
    monkeypatch.setattr(evidence, "MAX_EVIDENCE_CHARS", 1_000)
    kept = failing().run("Agree", context=["a" * 5_000, "b" * 200, "c" * 700]).entry.evidence
    assert kept["cut"] and kept["sources"][1] == "b" * 200
    assert ["characters cut" in text for text in kept["sources"]] == [True, False, True]
    assert sum(text.count(text[0] * 10) for text in kept["sources"]) <= 100


def test_prune_takes_the_sources_of_an_old_run_that_stays_for_its_verdict():
    now = [datetime(2030, 1, 1, tzinfo=UTC)]
    agent = failing(Ledger(clock=lambda: now[0]))
    agent.feedback(agent.run("Old", context=["x" * 400]).entry.id, answer="yes")
    now[0] += timedelta(days=100)
    agent.run("New", context=["y" * 400])
    agent.prune("90d")
    assert [(entry.task, bool(entry.evidence)) for entry in agent.ledger.entries()] == [("Old", False), ("New", True)]


def test_in_memory_documents_do_not_push_out_what_people_taught(monkeypatch):
    monkeypatch.setattr(memory, "MAX_CHARACTERS", 40_000)
    agent = failing()
    agent.teach([{"task": "Taught", "expected": "yes"}])
    for number in range(6):
        agent.feedback(agent.run(f"Task {number}", context=["x" * 9_000]).entry.id, answer="yes")
    assert len(list(agent.ledger.entries())) == 7


def test_a_later_verdict_replaces_the_earlier_and_a_stale_form_is_refused(ledger):
    agent = failing(ledger)
    seen = agent.run("Agree").entry
    for _ in range(2):  # A double click is one decision.
        agent.feedback(seen.id, correct=True, by="ann")
    with pytest.raises(AlreadyDecidedError, match="ann found it right"):
        agent.feedback(seen.id, answer="yes", by="bob", stamp=seen.stamp)
    entry = agent.feedback(seen.id, answer="yes", note="Agree.", by="bob", stamp=ledger.get(seen.id).stamp)
    assert (entry.feedback["correct"], entry.feedback["answer"]) == (False, "yes")
    told = [(each["kind"], each["asked"], each["type"], each.get("answer"), each["by"]) for each in entry.decisions]
    assert told == [("failure", "no", "right", None, "ann"), ("failure", "no", "wrong", "yes", "bob")]
    assert ledger.get(seen.id) == entry


def test_a_form_stays_stale_when_the_verdict_comes_back_to_what_it_showed():
    agent = failing()
    seen = agent.feedback(agent.run("Agree").entry.id, correct=True)
    agent.feedback(seen.id, correct=False)
    agent.feedback(seen.id, correct=True)
    with pytest.raises(AlreadyDecidedError):
        agent.feedback(seen.id, correct=False, stamp=seen.stamp)


def test_a_verdict_that_was_stored_without_a_record_stays_on_it_when_replaced():
    ledger = Ledger()
    old = record(ledger, feedback={"correct": False, "answer": "5", "at": "2030-01-01T00:00:00+00:00"})
    first, second = ledger.feedback(old.id, correct=True, by="ann").decisions
    assert (first["type"], first["answer"], first["by"], second["by"]) == ("wrong", "5", None, "ann")


@pytest.mark.parametrize("verdict", [{"correct": False}, {"correct": True}, {"answer": "Done."}], ids=str)
def test_a_paused_run_takes_no_verdict_and_stays_in_the_queue(verdict):
    shop, options = Shop(), {"approve": ["refund"], "checks": [anything], "checkpointer": ":memory:"}
    agent = Agent(ScriptedModel([asks("refund", order="A")]), tools=shop.tools, **options)
    result = agent.run("Refund", thread_id="t")
    for holder in (agent, agent.ledger):
        with pytest.raises(UsageError, match=r"is paused.*resume\('t'"):
            holder.feedback(result.entry.id, **verdict)
    agent.feedback(result.entry.id, note="A note settles nothing.")
    assert [entry.waiting for entry in agent.review()] == [result.waiting]


def test_the_evidence_does_not_travel_in_a_conversations_messages():
    agent = failing()
    state = agent.graph.invoke({"messages": [("user", "My zanzibar"), ("ai", "Hi"), ("user", "Agree")]})
    assert "zanzibar" in str(agent.review()[0].evidence) and "zanzibar" not in repr(state["messages"][-1])
