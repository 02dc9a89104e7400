"""What a decision on a call does: to the account, to the next such task, and to the run."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from late_orders import BOUND, LateOrders
from shop import asks, call, turn

from reflectory import Ledger
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.trust import bookkeeping
from reflectory.ledger.trust.account import ALLOWANCE, BOOKS
from reflectory.testing import ScriptedModel


def account(desk, key="*"):
    with desk.agent.ledger.store.read() as tx:
        return bookkeeping.account_of(tx, ("agent", None), key)


def an_audit(desk):
    for _ in range(60):
        if (result := desk.ask()).waiting and result.claims[-1].chance not in (None, 1):
            return result
        desk.approve(result)
    pytest.fail("No call was audited.")


def made_alone(desk):
    return next(result for result in (desk.ask() for _ in range(10)) if not result.waiting)


@pytest.fixture(scope="module")
def earned(tmp_path_factory):
    file = tmp_path_factory.mktemp("earned") / "runs.db"
    LateOrders(ledger=file, learn=False).earn(24)
    return file


@pytest.fixture
def desk(earned, tmp_path):
    """A desk whose calls have earned their freedom, on its own copy of that ledger."""
    with closing(sqlite3.connect(earned)) as source, closing(sqlite3.connect(tmp_path / "runs.db")) as copy:
        source.backup(copy)
    return LateOrders(ledger=tmp_path / "runs.db", learn=False)


def test_an_audited_call_waits_and_a_wrong_one_is_charged_for_those_unseen(desk):
    result = an_audit(desk)
    made, before, chance = len(desk.refunded), account(desk).books[0], result.claims[-1].chance
    assert "audit" in result.waiting[0].doubt
    desk.agent.resume(result.thread_id, approve=False)
    assert len(desk.refunded) == made
    assert account(desk).books[0] == pytest.approx(before + BOUND - (BOOKS[0].charge(chance) - 1))


def test_an_audit_that_is_forgotten_counts_as_wrong(desk):
    result, before = an_audit(desk), account(desk).balance
    desk.agent.forget(result.entry.id)
    assert account(desk).balance < before and not account(desk).open


def test_calls_stop_going_out_while_nobody_reviews(desk):
    made = len(desk.refunded)
    results = [desk.ask() for _ in range(90)]
    assert len(desk.refunded) - made < 70 and "overdue" in results[-1].waiting[0].doubt


def test_a_model_that_turns_bad_unseen_stays_within_the_allowance(desk):
    wrong = 0
    for _ in range(40):  # Each looks right, and people decline each one that they see.
        result = desk.ask()
        wrong += not result.waiting
        if result.waiting:
            desk.agent.resume(result.thread_id, approve=False)
    assert wrong < ALLOWANCE and result.waiting


def test_reporting_a_run_counts_against_the_call_that_it_made_alone(desk):
    result = made_alone(desk)
    before = account(desk).known
    desk.agent.feedback(result.entry.id, correct=False)
    assert account(desk).known == pytest.approx(before - 1)


def test_a_tool_with_its_own_bound_has_its_own_account():
    desk = LateOrders(max_error={"refund": BOUND, "*": 0.01})
    assert not all(desk.earn())
    assert account(desk, "tool:refund").balance >= 1 and account(desk) is None


def test_approve_still_always_asks_and_asks_once(desk):
    desk.agent = desk.made(approve=["refund"])
    results = [desk.approve(desk.ask()) for _ in range(5)]
    assert [len(result.entry.decisions) for result in results] == [1] * 5 and all(results)


def test_approvals_from_before_the_bound_count():
    desk = LateOrders(ledger=Ledger(), max_error=None, approve=["refund"])
    first = desk.ask()
    assert first.waiting[0].origins and first.waiting[0].doubt is None and first.claims == []
    desk.approve(first)
    desk.earn(22)
    desk.agent = desk.made(max_error={"*": BOUND}, approve=None)
    assert not all(desk.earn(6))


def test_a_call_stays_in_the_queue_while_another_is_decided():
    desk = LateOrders()
    desk.script(turn(*(call("refund", order_id=f"A-{number}", cents=5) for number in range(5))), "Done.")
    result = desk.agent.run("Refund 5 cents on A-0, A-1, A-2, A-3 and A-4.")
    for left in range(4, 0, -1):
        before, result = result.waiting, desk.agent.resume(result.thread_id, approve=result.waiting[:1])
        assert result.waiting == before[1:] and len(result.waiting) == left


def test_a_declined_call_is_neither_asked_about_again_nor_made():
    desk = LateOrders()
    refund = {"order_id": "A-1", "cents": 5}
    desk.script(asks("refund", **refund), asks("refund", **refund), "It was declined.")
    result = desk.agent.run("Refund 5 cents on A-1.")
    result = desk.agent.resume(result.thread_id, approve=False)
    assert result.ok and desk.refunded == [] and [step.status for step in result.steps] == ["declined"] * 2
    assert [claim.key for claim in result.claims] == ["answer"]


def test_a_retry_neither_asks_about_an_edited_call_again_nor_repeats_it():
    desk = LateOrders(checks=[lambda output: output == "Done."])
    refund = {"order_id": "A-1", "cents": 5}
    desk.script(asks("refund", **refund), "Hm.", asks("refund", **refund), "Done.")
    result = desk.agent.run("Refund 5 cents on A-1.")
    result = desk.agent.resume(result.thread_id, approve={result.waiting[0].id: refund | {"cents": 4}})
    assert result.ok and desk.refunded == [("A-1", 4)]


def test_a_call_made_alone_that_times_out_is_not_made_again(desk):
    def refund(order_id: str, cents: int) -> str:
        """Refund an order."""
        desk.refunded.append((order_id, cents))
        raise TimeoutError

    desk.agent, made = desk.made(tools=[desk.tools[0], refund]), len(desk.refunded)
    result = made_alone(desk)
    assert len(desk.refunded) == made + 1 and result.stop_reason == "needs_input"


def test_a_call_that_cannot_be_weighed_waits(desk, monkeypatch):
    def down(*args, **options):
        raise LedgerError("The database is down.")

    monkeypatch.setattr(bookkeeping, "keep", down)
    made, result = len(desk.refunded), desk.ask()
    assert result.waiting[0].doubt == "The call could not be weighed, so it waits." and len(desk.refunded) == made


def test_trust_outlasts_the_process_and_runs_side_by_side_are_each_booked(desk):
    name, late, _ = desk.customer()
    before = account(desk).latest

    def reply(messages):
        results = sum(message.type == "tool" for message in messages)
        refund = asks("refund", order_id=late["id"], cents=late["total"])
        return [asks("orders", customer=name), refund, "Done."][results]

    desk.model = ScriptedModel([reply] * 100)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(desk.made().run, [f"Refund {name}'s late order."] * 12))
    booked = sorted(result.entry.weighed_calls[0]["number"] for result in results)
    assert booked == list(range(before + 1, before + 13)) and any(results)
    assert len(account(desk).open) == sum(bool(result.waiting) for result in results)


def test_an_edit_becomes_the_example():
    desk = LateOrders()
    result = desk.ask()
    [waiting] = result.waiting
    result = desk.agent.resume(result.thread_id, approve={waiting.id: waiting.args | {"cents": 123}})
    assert (result.claims[-1].source, result.claims[-1].value["cents"]) == ("person", 123)
    desk.ask()
    shown = [each["args"] for message in desk.model.requests[0] for each in getattr(message, "tool_calls", ())]
    assert waiting.args | {"cents": 123} in shown and waiting.args not in shown


@pytest.mark.parametrize("learn", [True, False])
def test_a_reason_for_declining_reaches_the_next_such_task(learn):
    desk = LateOrders(learn=learn)
    result = desk.ask()
    desk.agent.resume(result.thread_id, approve={result.waiting[0].id: False}, hint="Late orders get a voucher.")
    desk.ask()
    assert ("declined a call of refund, and said: Late orders get a voucher." in desk.model.prompts[0]) is learn
    assert [lesson.source for lesson in desk.agent.ledger.lessons()] == ["person"] * learn


def idle(desk, task="Refund {}'s late order.", *, is_late=True):
    name, late, _ = desk.customer()
    late["late"] = is_late
    desk.script(asks("orders", customer=name), "It is done.")
    return desk.agent.run(task.format(name))


def test_a_run_that_did_nothing_is_in_doubt_where_such_tasks_took_a_call():
    desk = LateOrders()
    assert idle(desk).ok
    desk.earn(3)
    result = idle(desk)
    assert result.stop_reason == "unsure" and result.entry.id in [entry.id for entry in desk.agent.review()]
    assert result.doubt == "Tasks like this one took a call of `refund`, and this run made none."
    assert idle(desk, "Has {} a late order?").ok


def test_doing_nothing_is_left_alone_where_people_have_found_it_right():
    desk = LateOrders(learn=False)
    desk.earn(3)
    for _ in range(3):
        result = idle(desk, is_late=False)
        assert not result.ok
        desk.agent.feedback(result.entry.id, correct=True)
    assert idle(desk, is_late=False).ok and not idle(desk).ok


def test_calibration_earns_trust_for_calls_and_lets_none_act():
    desk = LateOrders(learn=False)
    name, late, other = desk.customer()
    looked = {"tool": "orders", "args": {"customer": name}}
    refund = {"order_id": late["id"], "cents": late["total"]}

    def cases(args):
        calls = [looked, {"tool": "refund", "args": args}]
        return [{"task": f"Refund {name}'s late order. ({number})", "calls": calls} for number in range(30)]

    def reply(messages):
        return asks("refund", **refund) if messages[-1].type == "tool" else asks("orders", customer=name)

    desk.script(*[reply] * 300)
    assert desk.agent.calibrate(cases(refund)).accuracy == 1 and desk.refunded == []
    balance = account(desk).balance
    desk.agent.calibrate(cases(refund))
    assert account(desk).balance == balance >= 1
    assert desk.agent.run(f"Refund {name}'s late order.").claims[0].confidence > 1 - BOUND
    desk.script(*[reply] * 300)
    desk.agent.calibrate(cases(refund | {"order_id": other["id"]}))
    assert desk.agent.run(f"Refund {name}'s late order.").claims[0].chance is None


def test_an_evaluation_books_nothing(desk):
    before = account(desk)
    name, late, _ = desk.customer()
    calls = [{"tool": "orders", "args": {"customer": name}}]
    calls.append({"tool": "refund", "args": {"order_id": late["id"], "cents": late["total"]}})
    desk.script(*(asks(each["tool"], **each["args"]) for each in calls), "Done.")
    with pytest.warns(UserWarning, match="really runs"):
        assert desk.agent.evaluate([{"task": f"Refund {name}'s late order.", "calls": calls}]).accuracy == 1
    assert account(desk) == before


def test_a_question_about_what_was_done_needs_no_call():
    desk = LateOrders()
    done = desk.approve(desk.ask())
    desk.script("That much.")
    assert desk.agent.run("How much?", history=done.messages).ok
