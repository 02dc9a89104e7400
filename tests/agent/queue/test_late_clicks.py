"""A bare approval of a call that has been erased never reaches the next run on its thread."""

import pytest
from shop import Shop, anything, asks

from reflectory import Agent, UsageError
from reflectory.testing import ScriptedModel

THREAD = {"thread_id": "t", "scope": "north"}


class Crash(BaseException):
    pass


def erased_while_it_waits(agent, replies, monkeypatch):
    agent.run("Refund", **THREAD)
    agent.forget_scope("north")


def erased_just_before_it_pauses(agent, replies, monkeypatch):
    first = replies[0]
    replies[0] = lambda messages: agent.forget_scope("north") and first
    assert agent.run("Refund", **THREAD).waiting


def forgotten_after_a_crash_that_left_it_in_the_queue(agent, replies, monkeypatch):
    record_run = agent.ledger.record_run

    def dying(*args, **options):
        record_run(*args, **options)
        raise Crash

    with monkeypatch.context() as once, pytest.raises(Crash):
        once.setattr(agent.ledger, "record_run", dying)
        agent.run("Refund", **THREAD)
    (entry,) = agent.review("north")
    assert entry.waiting
    agent.forget(entry.id, scope="north")


@pytest.mark.parametrize(
    "first_run",
    [erased_while_it_waits, erased_just_before_it_pauses, forgotten_after_a_crash_that_left_it_in_the_queue],
)
def test_a_bare_approval_of_an_erased_call_does_not_allow_the_threads_next_one(first_run, monkeypatch):
    shop, model = Shop(), ScriptedModel([asks("refund", order="A"), asks("refund", order="B"), "Done."])
    agent = Agent(model, tools=shop.tools, approve=["refund"], checks=[anything], checkpointer=":memory:")
    first_run(agent, model.replies, monkeypatch)
    assert agent.run("Refund another", **THREAD).waiting
    with pytest.raises(UsageError, match="first pause"):
        agent.resume("t", scope="north", approve=True)
    assert not shop.refunded


@pytest.mark.parametrize("blank", ["", " "])
def test_a_form_whose_stamp_is_blank_is_a_bare_approval(blank):
    shop, model = Shop(), ScriptedModel([asks("refund", order="A"), asks("refund", order="B"), "Done."])
    agent = Agent(model, tools=shop.tools, approve=["refund"], checks=[anything], checkpointer=":memory:")
    agent.run("Refund", thread_id="t")
    assert agent.resume("t", approve=True, stamp=blank).waiting
    with pytest.raises(UsageError, match="first pause"):
        agent.resume("t", approve=True, stamp=blank)
    assert [order for order, _ in shop.refunded] == ["A"]
