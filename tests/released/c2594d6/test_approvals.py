"""A run that the release paused takes its decision. Each call is made once, and each run has one entry."""

import functools

import pytest
from langgraph.types import Command

from reflectory import UsageError, outcome
from tests.released.c2594d6 import approvals
from tests.released.c2594d6.approvals import CONFIG, OTHER_REFUND, REFUND, SCOPE

REFUNDED, OTHER_REFUNDED, CHARGED = "refund A-1042 9500 card", "refund B-7 400 card", "charge A-1042"
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


@pytest.fixture
def restored(tmp_path):
    return functools.partial(approvals.restored, folder=tmp_path)


def waiting_call(shop):
    """The one call that waits. Looking at it asks no model and calls no tool."""
    made = list(shop.made)
    (call,) = shop.resume().waiting
    assert (shop.made, shop.asked) == (made, [])
    return call


def assert_ended(shop, result, made, runs=1):
    assert (result.ok, shop.made) == (True, made)
    entries = [(entry.id, entry.outcome) for entry in shop.ledger.entries("reflection")]
    assert entries == [(f"R-{number:03}", "success") for number in range(1, runs + 1)]
    assert (result.entry.id, list(shop.agent.review(SCOPE))) == (entries[-1][0], [])


@pytest.mark.parametrize("case", approvals.CASES)
def test_the_paused_run_is_listed_for_review(case, restored):
    (entry,) = restored(case).agent.review(SCOPE)
    assert entry.stop_reason == "needs_input"


def test_a_first_pause_takes_a_bare_approval(restored):
    shop = restored("first")
    assert_ended(shop, shop.resume(approve=True), [REFUNDED])
    assert len(shop.asked) == 1


@pytest.mark.parametrize(
    ("decision", "made"),
    [(True, [REFUNDED]), (False, []), ({**REFUND[1], "cents": 500}, ["refund A-1042 500 card"])],
    ids=["approve", "decline", "edit"],
)
def test_a_first_pause_takes_a_decision_by_id(decision, made, restored):
    shop = restored("first")
    call = waiting_call(shop)
    assert (call.tool, call.args) == REFUND
    assert_ended(shop, shop.resume(approve={call.id: decision}), made)


@pytest.mark.parametrize("by_id", [False, True], ids=["bare", "by-id"])
def test_an_argument_that_the_model_left_out_gets_its_default(by_id, restored):
    shop = restored("default")
    approve = {waiting_call(shop).id: True} if by_id else True
    assert_ended(shop, shop.resume(approve=approve), ["refund A-1042 9500 voucher"])


@pytest.mark.parametrize(("case", "runs"), [("one-of-two", 1), ("second-pause", 1), ("second-run", 2)])
@pytest.mark.parametrize("approved", [True, False], ids=["approve", "decline"])
def test_after_an_earlier_decision_only_the_other_call_waits(case, runs, approved, restored):
    shop = restored(case)
    call = waiting_call(shop)
    assert (call.tool, call.args) == OTHER_REFUND
    made = [REFUNDED, OTHER_REFUNDED] if approved else [REFUNDED]
    assert_ended(shop, shop.resume(approve={call.id: approved}), made, runs)


@pytest.mark.parametrize("case", ["one-of-two", "second-pause", "second-run"])
def test_a_later_pause_takes_no_bare_approval(case, restored):
    shop = restored(case)
    with pytest.raises(UsageError, match="first pause"):
        shop.resume(approve=True)
    assert shop.made == [REFUNDED]


def test_the_queue_shows_its_call_and_that_can_be_approved(restored):
    shop = restored("first")
    (entry,) = shop.agent.review(SCOPE)
    assert [(call.tool, call.args) for call in entry.waiting] == [REFUND]
    assert_ended(shop, shop.resume(approve=entry.waiting), [REFUNDED])


def test_a_pause_in_the_agents_graph_takes_a_command(restored):
    shop = restored("graph")
    assert_ended(shop, outcome(shop.agent.graph.invoke(APPROVE, CONFIG)["messages"][-1]), [REFUNDED])


def test_so_does_one_in_a_node_of_the_users_graph(restored):
    shop = restored("parent")
    with shop.connect() as connection:
        _, answer = shop.parent(connection).invoke(APPROVE, CONFIG)["messages"]
    assert_ended(shop, outcome(answer), [REFUNDED])


def test_a_once_call_from_before_the_pause_is_not_made_again(restored):
    shop = restored("once-finished")
    result = shop.resume(approve={waiting_call(shop).id: True})
    assert_ended(shop, result, [CHARGED, OTHER_REFUNDED])
    assert [step.output for step in result.steps if step.tool == "charge"] == ["Receipt 1."] * 2


@pytest.mark.parametrize(("happened", "made"), [(True, [CHARGED]), (False, [CHARGED, CHARGED])])
def test_a_once_call_of_unknown_outcome_is_made_again_only_if_it_did_not_happen(happened, made, restored):
    shop = restored("once-unknown")
    paused = shop.resume()
    assert (paused.ok, "charge" in paused.question, shop.made) == (False, True, [CHARGED])
    assert_ended(shop, shop.resume(happened=happened), made)
