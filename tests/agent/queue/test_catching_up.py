"""A run's entry follows its thread, also when the ledger missed a write or no hold keeps two processes apart."""

import copy

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from shop import Shop, anything, asks, call, turn

from reflectory import Agent, AlreadyDecidedError, Ledger, UsageError
from reflectory.checkpoints.savers import serializer
from reflectory.ledger.errors import LedgerError
from reflectory.testing import ScriptedModel


def agent_of(shop, *replies, **stores):
    return Agent(ScriptedModel(replies), tools=shop.tools, approve=["refund"], checks=[anything], **stores)


def two_processes(shop, *replies):
    """Agents on the same stores whose holds do not reach each other, as with LangGraph's own Postgres saver."""
    saver, ledger = InMemorySaver(serde=serializer()), Ledger()
    return [agent_of(shop, *replies, checkpointer=each, ledger=ledger) for each in (saver, copy.copy(saver))]


def test_a_process_that_lost_does_not_put_the_finished_run_back_in_the_queue(monkeypatch):
    shop = Shop()
    ann, bob = two_processes(shop, asks("refund", order="A"), "Done.")
    paused = ann.run("Refund", thread_id="t")

    def after_ann_has_finished(run_id):
        monkeypatch.undo()
        assert ann.resume("t", approve=paused.waiting, by="ann").ok
        return bob.ledger.find_run(run_id)

    monkeypatch.setattr(bob.ledger, "find_run", after_ann_has_finished)
    with pytest.raises(AlreadyDecidedError, match="ann approved"):
        bob.resume("t", approve=paused.waiting, by="bob")
    assert (bob.review(), bob.ledger.find_run(paused.run_id).outcome, len(shop.refunded)) == ([], "success", 1)


def test_a_decision_that_met_one_on_another_call_is_to_be_sent_again(monkeypatch):
    shop = Shop()
    ann, bob = two_processes(shop, turn(call("refund", order="A"), call("refund", order="B")), "Done.")
    first, second = ann.run("Refund", thread_id="t").waiting

    def after_ann_has_decided(run_id):
        monkeypatch.undo()
        assert ann.resume("t", approve=[first], by="ann").waiting == [second]
        return bob.ledger.find_run(run_id)

    monkeypatch.setattr(bob.ledger, "find_run", after_ann_has_decided)
    with pytest.raises(UsageError, match="send this one again") as refusal:
        bob.resume("t", approve=[second], by="bob")
    assert not isinstance(refusal.value, AlreadyDecidedError)
    assert ann.resume("t", approve=[second], by="bob").ok and shop.refunded == [("A", 100), ("B", 100)]


@pytest.mark.parametrize("then", ["resume", "another run"])
def test_a_run_that_ended_while_the_ledger_was_down_leaves_the_queue_when_its_thread_is_next_used(then, monkeypatch):
    def down(*args, **options):
        raise LedgerError("The disk is full.")

    agent = agent_of(Shop(), asks("refund", order="A"), "Done.", "Hello.", checkpointer=":memory:")
    paused = agent.run("Refund", thread_id="t")
    with monkeypatch.context() as outage:
        outage.setattr(agent.ledger, "record_run", down)
        assert agent.resume("t", approve=paused.waiting, by="ann").ok
    assert (agent.resume("t") if then == "resume" else agent.run("Greet", thread_id="t")).ok
    entry = agent.ledger.find_run(paused.run_id)
    assert (agent.review(), entry.output, [each["by"] for each in entry.decisions]) == ([], "Done.", ["ann"])
