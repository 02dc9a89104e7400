"""Real processes decide at the same instant, and are killed, on SQLite and on Postgres."""

import contextlib
import dataclasses
import os
import time

import pytest
import refund_desk
from ledger_samples import postgres_url
from other_processes import FORKS, SECONDS, Process
from refund_desk import HINT, Desk

from reflectory import AlreadyDecidedError, UsageError
from reflectory.ledger.errors import NotFoundError

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")]

PEOPLE = ("ann", "bob")


@pytest.fixture
def desk(request, tmp_path):
    if request.param == "sqlite":
        yield Desk(tmp_path, tmp_path / "runs.db", tmp_path / "threads.db")
    else:
        with postgres_url() as url:
            yield Desk(tmp_path, url, url, stock=request.param == "stock postgres")


on_each_store = pytest.mark.parametrize("desk", ["sqlite", "postgres"], indirect=True)
on_each_saver = pytest.mark.parametrize("desk", ["sqlite", "postgres", "stock postgres"], indirect=True)
with_either_ledger = pytest.mark.parametrize("shared", [True, False], ids=["one ledger", "a ledger each"])


def at_once(desk, calls, *, shared=True):
    """`calls` has pairs, of Ann's call and Bob's. So has what it returns, of how they ended."""
    barrier, desks = FORKS.Barrier(2), [desk, desk if shared else dataclasses.replace(desk, ledger=None)]
    with contextlib.ExitStack() as stack:
        both = [
            stack.enter_context(Process(refund_desk.at_once, own, barrier, list(side)))
            for own, side in zip(desks, zip(*calls, strict=True), strict=True)
        ]
        return list(zip(*(each.result() for each in both), strict=True))


def replies(thread, *said):
    return [("resume", [thread], reply | {"by": by}) for by, reply in zip(PEOPLE, said, strict=True)]


def winner_of(endings):
    """The one whose decision stands. The other has been told so."""
    (winner,) = [by for by, ending in zip(PEOPLE, endings, strict=True) if ending is True]
    (refusal,) = [ending for ending in endings if ending is not True]
    assert isinstance(refusal, AlreadyDecidedError), refusal
    assert refusal.decision.by == winner and winner in str(refusal)
    return winner


def deciders(agent, result):
    """Who decided, by the run's entry once this ledger has caught up with the thread."""
    assert agent.resume(result.thread_id).ok
    entry = agent.ledger.find_run(result.run_id)
    assert entry.outcome == "success" and not entry.waiting
    return [each["by"] for each in entry.decisions]


@on_each_saver
@with_either_ledger
def test_of_two_replies_at_once_one_wins_and_the_other_is_told_who(desk, shared):
    with desk.open() as agent:
        tasks = ["Refund order-1", "Refund order-2", "Refund order-3", "Refund order-4", "Say it"]
        paused = [agent.run(task, thread_id=f"t-{number}") for number, task in enumerate(tasks)]
        calls = [
            replies("t-0", {"approve": paused[0].waiting}, {"approve": paused[0].waiting}),
            replies("t-1", {"approve": True}, {"approve": True}),
            replies("t-2", {"approve": paused[2].waiting}, {"approve": {paused[2].waiting[0].id: False}}),
            replies("t-3", {"approve": False}, {"approve": True}),
            replies("t-4", {"hint": HINT}, {"answer": "Yes, thanks."}),
        ]
        winners = list(map(winner_of, at_once(desk, calls, shared=shared)))
        allowed = {"order-1": True, "order-2": True, "order-3": winners[2] == "ann", "order-4": winners[3] == "bob"}
        assert desk.refunds == [order for order in allowed if allowed[order]]
        assert agent.resume("t-4").output == {"ann": "Done, thanks.", "bob": "Yes, thanks."}[winners[4]]
        assert [deciders(agent, each) for each in paused] == [[by] for by in winners]
        assert not agent.review()


@on_each_saver
@with_either_ledger
def test_two_decisions_at_once_on_different_calls_are_both_taken_or_one_is_to_be_sent_again(desk, shared):
    with desk.open() as agent:
        paused = agent.run("Refund order-1 and order-2", thread_id="t")
        (endings,) = at_once(desk, [replies("t", *({"approve": [call]} for call in paused.waiting))], shared=shared)
        refused = [
            each for each in zip(PEOPLE, paused.waiting, endings, strict=True) if isinstance(each[2], UsageError)
        ]
        assert len(refused) == desk.stock
        for by, call, refusal in refused:
            assert not isinstance(refusal, AlreadyDecidedError) and "again" in str(refusal)
            assert agent.resume("t", approve=[call], by=by).ok
        assert desk.refunds == ["order-1", "order-2"]
        assert sorted(deciders(agent, paused)) == list(PEOPLE)


@on_each_store
def test_of_two_stamped_verdicts_at_once_one_wins_and_the_other_is_told_who(desk):
    with desk.open() as agent:
        entries = [agent.run(f"{HINT} Say {number}.").entry for number in range(5)]
        calls = [
            [("feedback", [entry.id], {"correct": by == "ann", "by": by, "stamp": entry.stamp}) for by in PEOPLE]
            for entry in entries
        ]
        for entry, endings in zip(entries, at_once(desk, calls), strict=True):
            winner, judged = winner_of(endings), agent.ledger.find_run(entry.run_id)
            assert [each["by"] for each in judged.decisions] == [winner]
            assert judged.feedback["correct"] == (winner == "ann")


@pytest.mark.parametrize(
    ("desk", "during", "guard", "side"),
    [  # Just after one write, the stores are as they are just before the next. So each case takes one side.
        ("sqlite", "the run", "approval", "before"),
        ("postgres", "the run", "approval and once", "after"),
        ("sqlite", "its approval", "approval", "before"),
        ("sqlite", "its approval", "approval and once", "after"),
        ("postgres", "its approval", "approval", "after"),
    ],
    indirect=["desk"],
)
def test_kill_9_at_any_write_leaves_the_call_waiting_or_settled_and_made_once(desk, during, guard, side):
    desk = dataclasses.replace(desk, guard=guard)
    with desk.open() as agent, Process(refund_desk.killed_everywhere, desk, side, during) as killer:
        lives, queue = killer.result(), {entry.thread_id: entry for entry in agent.review()}
        assert lives > 10 and (during == "its approval" or not desk.refunds)
        for number in range(1, lives + 1):
            thread, order = f"t-{number}", f"order-{number}"
            assert during == "the run" or thread in queue or order in desk.refunds, number
            entry = finished(agent, desk, thread, order, queue.get(thread)).entry
            assert desk.refunds.count(order) == 1, number
            assert [each["type"] for each in entry.decisions if each["kind"] == "call"] == ["approve"], number
        assert not agent.review() and len([*agent.ledger.entries("reflection")]) == lives


def finished(agent, desk, thread, order, queued):
    """What Bob does after a crash: he approves what the queue shows, and sees the run to its end."""
    approver = "ann"
    if queued and queued.waiting:
        with contextlib.suppress(AlreadyDecidedError):
            agent.resume(thread, approve=queued.waiting, by="bob")
            approver = "bob"
    result, deadline = None, time.monotonic() + SECONDS
    while result is None:
        try:
            result = agent.resume(thread)
        except NotFoundError:  # It died before its first write.
            result = agent.run(f"Refund {order}", thread_id=thread)
        except UsageError as error:  # Postgres frees a hold a moment after its process has died.
            assert "is running now" in str(error) and time.monotonic() < deadline
    if result.waiting:
        assert not queued
        result, approver = agent.resume(thread, approve=result.waiting, by="bob"), "bob"
    elif result.question:
        result = agent.resume(thread, happened=order in desk.refunds, by="bob")
    assert result.ok and result.entry.decisions[0]["by"] == approver
    return result


@on_each_store
def test_two_processes_that_refund_one_order_in_different_threads_make_one_refund(desk):
    desk = dataclasses.replace(desk, guard="once per scope")
    with desk.open():  # It makes the tables.
        calls = [
            [("run", [f"Refund order-{number}"], {"thread_id": f"{by}-{number}", "scope": "shop"}) for by in PEOPLE]
            for number in range(5)
        ]
        assert at_once(desk, calls) == [(True, True)] * 5
    assert desk.refunds == [f"order-{number}" for number in range(5)]


@on_each_store
def test_a_refund_that_another_process_has_under_way_is_waited_for(desk):
    desk, refunding, go_on = dataclasses.replace(desk, guard="once per scope"), FORKS.Event(), FORKS.Event()
    with desk.open() as agent, Process(refund_desk.refund_slowly, desk, "first", refunding, go_on) as first:
        holds = agent.ledger.store.holds
        take = holds._take
        holds._take = lambda number: take(number) or go_on.set()  # The first goes on once this one has had to wait.
        assert refunding.wait(SECONDS)
        assert agent.run("Refund order-1", thread_id="second", scope="shop").ok
        assert first.result() is True and desk.refunds == ["order-1"]
