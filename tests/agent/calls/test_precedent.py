"""Which calls have a precedent, and what a person is told of one that has none."""

import json

import pytest
from langchain_core.tools import StructuredTool
from late_orders import LateOrders, as_lines, lack_of_precedent
from pydantic import BaseModel
from shop import asks, call, turn

from reflectory import Ledger

FORMS = {
    "records": list,
    "JSON text": json.dumps,
    "lines": as_lines,
    "one line": lambda orders: as_lines(orders).replace("\n", "; "),
    "Python's print": str,
    "nested": lambda orders: {"customer": {"orders": orders}, "count": len(orders)},
    "by id": lambda orders: {each["id"]: {"total": each["total"], "late": each["late"]} for each in orders},
    "rows": lambda orders: [list(each.values()) for each in orders],
    "euros": lambda orders: [each | {"total": f"€{each['total'] / 100:.2f}"} for each in orders],
}
STRANGE = {
    "another order": lambda late, other: {"order_id": other["id"], "cents": other["total"]},
    "another order's total": lambda late, other: {"order_id": late["id"], "cents": other["total"]},
    "an id from nowhere": lambda late, other: {"order_id": "A-77", "cents": late["total"]},
    "an amount from nowhere": lambda late, other: {"order_id": late["id"], "cents": late["total"] + 1},
}


@pytest.fixture(scope="module")
def desk():
    made = LateOrders()
    made.earn()
    return made


@pytest.mark.parametrize("form", FORMS)
def test_right_calls_have_a_precedent_and_strange_ones_have_none_in_any_form_of_result(form):
    desk = LateOrders(shown=FORMS[form])
    desk.earn(5)
    assert lack_of_precedent(desk.ask(total=6000)) is None
    assert [name for name, strange in STRANGE.items() if not lack_of_precedent(desk.ask(strange))] == []
    assert "far outside" in lack_of_precedent(desk.ask(total=900_000))


def test_right_calls_earn_their_freedom_and_strange_ones_still_wait():
    desk = LateOrders(shown=as_lines, learn=False)
    waited = desk.earn(32)
    assert all(waited[:20]) and sum(waited[-10:]) <= 5
    assert len(desk.refunded) == 32
    assert [name for name, strange in STRANGE.items() if not desk.doubt_on(strange)] == []
    assert "far outside" in desk.doubt_on(total=900_000)
    assert len(desk.refunded) == 32


def test_a_waiting_call_says_where_each_argument_came_from():
    result = LateOrders().ask()
    [waiting] = result.waiting
    assert waiting.origins == {
        "order_id": "`order_id` is the only late one of 3 from `orders`.",
        "cents": "`cents` is the `total` of A-1000, the only late one of 3 from `orders`.",
    }
    assert waiting.doubt == result.doubt == "People have approved 0 of the 3 calls of `refund` that make a precedent."
    assert waiting.origins["cents"] in result.question
    assert result.entry.waiting[0]["origins"] == waiting.origins
    assert result.unsure == ["refund"] and result.needs_review


def test_the_doubt_names_what_has_no_precedent(desk):
    assert desk.doubt_on(STRANGE["an amount from nowhere"]) == (
        "`cents` is in neither the task nor any result. No approved call came by it in that way."
    )
    assert "has `late` False, unlike in the approved calls" in desk.doubt_on(STRANGE["another order"])
    assert desk.doubt_on(total=900_000) == "`cents` is 900,000, which is far outside what people have approved."
    assert "far outside" in desk.doubt_on(total=5)
    assert "far outside" in desk.doubt_on(total=-5000)


def test_the_same_call_on_another_kind_of_task_waits(desk):
    assert "The task is unlike" in desk.doubt_on(task="Is {}'s parcel insured against theft?")
    assert "The task is unlike" in desk.doubt_on(task="Do not refund {}'s late order.")


def test_the_orders_of_a_customer_whom_the_task_does_not_name_are_no_precedent(desk):
    assert desk.doubt_on(task="Refund Zed's late order.").startswith(
        "In the call of `orders`, `customer` is in neither"
    )


def test_a_second_refund_in_one_run_waits_where_approved_runs_had_one(desk):
    name, late, _ = desk.customer()
    refund = {"order_id": late["id"], "cents": late["total"]}
    desk.script(asks("orders", customer=name), turn(call("refund", **refund), call("refund", **refund)), "Done.")
    result = desk.agent.run(f"Refund {name}'s late order.")
    while result.waiting[0].doubt.startswith(("The call was drawn", "The call is")):
        result = desk.agent.resume(result.thread_id, approve=result.waiting[:1])
    assert "The run has asked for this call before" in result.waiting[0].doubt
    assert desk.refunded.count((late["id"], late["total"])) == 1


def test_one_careless_approval_is_no_precedent():
    desk = LateOrders(learn=False)
    desk.earn(22)
    for strange in STRANGE.values():
        desk.approve(desk.ask(strange))
        assert desk.doubt_on(strange)


def test_what_people_go_on_approving_becomes_a_precedent():
    desk = LateOrders(learn=False)
    desk.earn(22)
    assert desk.earn(3, total=900_000) == [True] * 3
    assert desk.doubt_on(total=800_000) is None


def test_a_changed_tool_has_no_precedent():
    desk = LateOrders(ledger=Ledger())
    desk.earn(3)
    changed = StructuredTool.from_function(desk.refund, description="Refund an order, in dollars.")
    desk.agent = desk.made(tools=[desk.tools[0], changed])
    assert desk.doubt_on() == "The tool `refund` has changed, and people have approved 0 of its calls since."


def test_a_record_picked_by_another_rule_waits():
    def dated(orders):
        return [
            {"id": each["id"], "total": each["total"], "placed": f"2027-01-0{1 + 5 * each['late']}"} for each in orders
        ]

    desk = LateOrders(shown=dated)
    desk.earn(6, task="Refund {}'s newest order.")
    assert "does not have the latest `placed`" in desk.doubt_on(
        STRANGE["another order"], task="Refund {}'s newest order."
    )


def test_each_kind_of_task_has_its_own_rule():
    desk = LateOrders(learn=False)
    punctual = {"call": STRANGE["another order"], "task": "Cancel a punctual delivery for {} as a gesture."}
    for _ in range(2):
        desk.earn(8)
        desk.earn(8, **punctual)
    assert desk.doubt_on() is None and desk.doubt_on(**punctual) is None
    assert desk.doubt_on(punctual["call"]) and desk.doubt_on(task=punctual["task"])


class Line(BaseModel):
    order_id: str
    cents: int


class Request(BaseModel):
    lines: list[Line]
    notify: bool = True


def test_precedent_reaches_into_nested_arguments():
    def refund(request: Request) -> str:
        """Refund orders."""
        return "Refunded."

    def nested(flat, count=1, **more):
        return lambda late, other: {"request": {"lines": [flat(late, other)] * count, **more}}

    def right(late, other):
        return {"order_id": late["id"], "cents": late["total"]}

    desk = LateOrders(refund=refund)
    desk.earn(8, call=nested(right))
    assert lack_of_precedent(desk.ask(nested(right))) is None
    assert "`request.lines.0.order_id` is in neither" in desk.doubt_on(nested(STRANGE["an id from nowhere"]))
    assert lack_of_precedent(desk.ask(nested(STRANGE["another order's total"])))
    assert "`request.lines` has 30 items" in desk.doubt_on(nested(right, 30))
    assert "`request.notify` is set to False. No approved call had" in desk.doubt_on(nested(right, notify=False))


def test_a_value_is_traced_to_an_earlier_turn():
    desk = LateOrders(learn=False)

    def conversation(pick):
        name, late, other = desk.customer()
        args = pick(late, other) if pick else {"order_id": late["id"], "cents": late["total"]}
        desk.script(asks("orders", customer=name), "One is late. I could refund A-77.", asks("refund", **args), "Done.")
        first = desk.agent.run(f"Is any order of {name}'s late?")
        return desk.agent.run("Yes, please.", history=first.messages)

    first = conversation(None)
    assert (
        first.waiting[0].origins["cents"] == "`cents` is the `total` of A-1000, the only late one of 3 from `orders`."
    )
    desk.approve(first)
    results = [desk.approve(conversation(None)) for _ in range(24)]
    assert any(not result.entry.decisions for result in results)
    assert "`order_id` is in neither" in conversation(STRANGE["an id from nowhere"]).waiting[0].doubt


def test_an_id_that_a_result_only_repeats_is_from_nowhere():
    desk = LateOrders(shown=lambda orders: {"id": "Z-999", "error": "No results for Z-999"})
    desk.script(asks("orders", customer="Z-999"), asks("refund", order_id="Z-999", cents=5))
    origins = desk.agent.run("Refund 5 cents.").waiting[0].origins
    assert origins == {
        "order_id": "`order_id` is in neither the task nor any result.",
        "cents": "`cents` is in the task.",
    }


def test_the_record_that_an_id_from_the_task_fetched_has_a_say():
    desk = LateOrders(shown=lambda orders: {"state": desk.state, "cents": 4000})

    def ask(number, state):
        desk.state = state
        desk.script(asks("orders", customer=f"A-{number}"), asks("refund", order_id=f"A-{number}", cents=4000), "Done.")
        return desk.agent.run(f"Please refund order A-{number}.")

    for number in range(4):
        desk.approve(ask(number, "lost"))
    assert "has `state` 'delivered'" in ask(31, "delivered").waiting[0].doubt


def test_a_call_that_was_declined_waits_when_the_task_comes_again():
    desk = LateOrders()
    desk.earn(3)
    name, late, _ = desk.customer()

    def again():
        desk.script(asks("orders", customer=name), asks("refund", order_id=late["id"], cents=late["total"]), "No.")
        return desk.agent.run(f"Refund {name}'s late order.")

    desk.agent.resume(again().thread_id, approve=False)
    assert again().waiting[0].doubt == "A person has declined or changed this very call on such a task."


def test_scopes_share_no_precedent_and_forgetting_takes_it_back():
    desk = LateOrders()
    desk.earn(3, scope="acme")
    assert "approved 0" not in desk.doubt_on(scope="acme")
    assert "approved 0 of the 3" in desk.doubt_on(scope="other")
    desk.agent.forget_scope("acme")
    assert "approved 0 of the 3" in desk.doubt_on(scope="acme")


def test_an_entry_keeps_no_text_of_a_weighed_call():
    secret = "sk-proj-" + "aB3dE5fG7hJ9" * 3
    desk = LateOrders(shown=lambda orders: [each | {"api_key": secret, "city": "Leeds"} for each in orders])
    result = desk.ask()
    kept = json.dumps(result.entry.weighed_calls)
    assert not any(word in kept for word in ("Leeds", "A-1000", "late", secret))
    assert secret not in result.question


def test_a_rule_stands_while_people_refuse_its_exceptions_as_often_as_they_approve_them():
    desk, other = LateOrders(learn=False), STRANGE["another order"]
    desk.earn(24)
    desk.earn(3, other)
    assert "`late`" not in (desk.doubt_on(other) or "")
    while (
        sum(each["type"] == "reject" for entry in desk.agent.ledger.entries("reflection") for each in entry.decisions)
        < 3
    ):
        if (result := desk.ask(other)).waiting:
            desk.agent.resume(result.thread_id, approve=False)
    assert "has `late` False" in desk.doubt_on(other)
