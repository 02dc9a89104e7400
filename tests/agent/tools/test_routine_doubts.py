"""Where a routine's examples or its tools' replies leave room for a guess, it makes none."""

import pytest
from refunds import ANN, NEWEST, TASK, ZOE, Desk, example, order

from reflectory import Agent, once


def orders(prefix, field, *values):
    return [order(f"{prefix}-{n}", 100 * n, **{field: value}) for n, value in enumerate(values, 1)]


@pytest.mark.parametrize(("amount", "refunded"), [("the balance of ", [("A-1", 15)]), ("", [])])
def test_of_two_fields_that_were_equal_it_takes_the_one_that_the_task_names_or_neither(amount, refunded):
    task = f"Refund {amount}{{}}'s late orders."
    taught = example("Zoe", [each | {"balance": each["total"]} for each in ZOE["calls"][0]["result"]], 1, 2, task=task)
    desk = Desk(ANN, "Which?", found=[order("A-1", 950, late=True, balance=15)], examples=[taught])
    assert desk.agent.run(task.format("Ann")).ok == bool(refunded) and desk.refunded == refunded


@pytest.mark.parametrize(
    ("kind", "field", "before", "now"),
    [
        ("damaged", "tags", (["damaged"], ["gift", "damaged"], ["gift"]), (["gift"], ["damaged"])),
        ("kettle", "title", ("Red kettle", "Kettle, large", "Tea cups"), ("Blue cups", "Steel kettle")),
    ],
)
def test_a_rule_may_go_by_a_word_of_the_task_in_a_title_or_a_tag(kind, field, before, now):
    task = f"Refund {{}}'s {kind} orders."
    desk = Desk(
        ANN, found=orders("A", field, *now), examples=[example("Zoe", orders("Z", field, *before), 0, 1, task=task)]
    )
    assert desk.agent.run(task.format("Ann")).ok and desk.refunded == [("A-2", 200)]


@pytest.mark.parametrize(
    ("task", "field", "before", "now"),
    [
        ("Refund {}'s order of a kettle.", "title", "Red kettle", "Blue cups"),
        ("Refund {}'s order.", "status", "lost", "delivered"),
        ("Refund {}'s order.", "status", 4, 2),
        ("Refund {}'s order.", "returned_at", None, "2027-03-01"),
    ],
)
def test_the_only_record_is_not_taken_if_it_lacks_what_the_examples_had(task, field, before, now):
    taught = example("Zoe", orders("Z", field, before), 0, task=task)
    desk = Desk(ANN, "It is another.", found=orders("A", field, now), examples=[taught])
    assert f"`{field}`" in desk.agent.run(task.format("Ann")).doubt and desk.refunded == []


@pytest.mark.parametrize(("passed_over", "is_used"), [(2, False), (3, True)])
def test_a_rule_that_the_task_does_not_name_needs_records_that_were_passed_over(passed_over, is_used):
    taught = example("Zoe", orders("Z", "delayed", True, True, *[False] * passed_over), 0, 1)
    [routine] = Desk(examples=[taught]).agent.routines()
    assert routine.problem is None if is_used else "does not name what picks" in routine.problem


@pytest.mark.parametrize(("field", "value"), [("is_unpaid", True), ("paid", False)])
def test_a_task_names_a_switch_also_by_its_opposite(field, value):
    taught = example("Zoe", orders("Z", field, value, value, not value), 0, 1, task="Refund {}'s unpaid orders.")
    assert Desk(examples=[taught]).agent.routines()[0].problem is None


@pytest.mark.parametrize("values", [("03/05/2027", "03/01/2027"), ("5 March 2027", "1 March 2027")])
def test_the_first_record_is_no_stand_in_for_an_order_that_cannot_be_read(values):
    found = [order(f"Z-{n}", placed=value) for n, value in enumerate(values)]
    assert "`placed`" in Desk(examples=[example("Zoe", found, 0, task=NEWEST)]).agent.routines()[0].problem


def test_a_count_in_words_makes_no_routine():
    taught = example("Zoe", [order("Z-1"), order("Z-2")], 0, 1, task="Refund {}'s two oldest orders.")
    assert "a figure that no call takes" in Desk(examples=[taught]).agent.routines()[0].problem


@pytest.mark.parametrize(("other", "refunded"), [("12:00:00+01:00", [("A-1", 100)]), ("12:00:00", [])])
def test_times_are_compared_across_zones(other, refunded):
    before = [order(f"Z-{day}", placed=f"2027-03-0{day}T10:00:00Z") for day in (2, 3, 1)]
    found = orders("A", "placed", "2027-03-01T08:00:00-08:00", f"2027-03-01T{other}")
    desk = Desk(ANN, "Which?", found=found, examples=[example("Zoe", before, 1, task=NEWEST)])
    desk.agent.run(NEWEST.format("Ann"))
    assert desk.refunded == refunded


@pytest.mark.parametrize(
    ("usual", "now", "source"),
    [
        ({"status": "ok"}, {"status": "busy"}, "model"),
        ({"message": "Fine."}, {"message": "The search timed out."}, "model"),
        ({"errors": []}, {"errors": ["timeout"]}, "model"),
        ({"code": 200}, {"code": 503}, "model"),
        ({"total_pages": 1}, {"total_pages": 4}, "model"),
        ({"num_found": 3}, {"num_found": 40}, "model"),
        ({"next": "abc"}, {"next": "xyz"}, "model"),
        ({"page": 1, "took": 12, "num_found": 3}, {"page": 1, "took": 15, "num_found": 1}, "routine"),
    ],
)
def test_a_look_up_that_failed_or_gave_a_part_is_not_taken_for_all(usual, now, source):
    taught = example("Zoe", ZOE["calls"][0]["result"], 1, 2)
    taught["calls"][0]["result"] = {"orders": ZOE["calls"][0]["result"], **usual}
    desk = Desk(ANN, "I could not.", found={"orders": [order("A-1", late=True)], **now}, examples=[taught])
    assert (desk.agent.run(TASK).source, bool(desk.refunded)) == (source, source == "routine")


@pytest.mark.parametrize(("line", "source"), [("(showing 1 of 40)", "model"), ("(showing 1 of 1)", "routine")])
def test_a_line_after_the_records_may_tell_of_more(line, source):
    desk = Desk(ANN, "There are more.", found=f'[{{"id": "A-1", "total": 500, "late": true}}]\n{line}')
    assert desk.agent.run(TASK).source == source


@pytest.mark.parametrize(
    ("usual", "says", "ok"),
    [
        ("HTTP 200", "HTTP 500", False),
        (204, 500, False),
        (1, 0, False),
        ("Updated 1 order.", "Updated 0 order.", False),
        (
            {"status": "refunded", "kind": "order", "shop": "main"},
            {"status": "open", "kind": "order", "shop": "main"},
            False,
        ),
        ("Sent 300 cents at 10:15.", "Sent 500 cents at 0:05.", True),
        ("Sent 3.00", "Sent 0.50", True),
    ],
)
def test_a_failure_may_be_told_in_a_figure_or_a_state(usual, says, ok):
    taught = example("Zoe", [order("Z-1"), order("Z-2", late=True)], 1, result=usual)
    desk = Desk(ANN, "It failed.", found=[order("A-1", late=True)], examples=[taught])
    desk.says = says
    assert desk.agent.run(TASK).ok == ok


def test_two_records_that_would_get_the_same_call_are_left_to_the_model():
    desk = Desk(ANN, "Once or twice?", found=[order("A-1", late=True, placed=f"2027-03-0{day}") for day in (1, 2)])
    assert "the same call" in desk.agent.run(TASK).doubt and desk.refunded == []


def test_after_an_objection_a_record_must_have_all_that_the_examples_share():
    def taught(name):
        return example(name, [order("Z-1", hold=None), order("Z-2", late=True, hold=None)], 1)

    desk = Desk(ANN, ANN, "It is held.", found=[order("A-1", late=True, hold="legal")], examples=[taught("Zoe")])
    desk.agent.feedback(desk.agent.run(TASK).entry.id, correct=False)
    desk.agent.teach([taught("Yan")])
    assert "`hold`" in desk.agent.run(TASK).doubt and len(desk.refunded) == 1


def with_cents(name, *amounts):
    taught = example(name, ZOE["calls"][0]["result"], 1, 2)
    for call, cents in zip(taught["calls"][1:], amounts, strict=True):
        call["args"]["cents"] = cents
    return taught


def test_a_figure_from_nowhere_is_fixed_only_if_every_call_of_two_examples_has_it():
    one, agreeing, differing = with_cents("Zoe", 55, 55), with_cents("Yan", 55, 55), with_cents("Yan", 55, 66)
    assert "whether `cents` is always 55" in Desk(examples=[one]).agent.routines()[0].problem
    assert "cents = 55" in str(Desk(examples=[one, agreeing]).agent.routines())
    assert "cents = what the model works out" in str(Desk(examples=[one, differing]).agent.routines())


def test_it_ends_when_a_person_says_that_a_call_of_unknown_outcome_happened(tmp_path):
    def refund(order_id: str, cents: int) -> str:
        """Refund an order."""
        desk.refunded.append(order_id)
        raise TimeoutError

    desk = Desk(ANN, found=[order("A-1", late=True)], checkpointer=tmp_path / "threads.db")
    agent = Agent(desk.model, **desk.options | {"tools": [desk.tools[0], once(refund)]})
    result = agent.resume(agent.run(TASK).thread_id, happened=True)
    assert (result.ok, result.source, desk.refunded) == (True, "routine", ["A-1"])


def test_examples_that_make_no_routine_are_listed_with_the_reason():
    misspelt = {"task": "Cancel order Z-1.", "calls": [{"tool": "cancel", "args": {"order": "Z-1"}}]}
    looking = {"task": "What has Zoe bought?", "calls": ZOE["calls"][:1]}
    said = {each.examples[0]: each.problem for each in Desk(examples=[misspelt, looking]).agent.routines()}
    assert "does not fit the agent's tools" in said["R-001"] and "only looks things up" in said["R-002"]


def test_two_names_are_not_taken_for_one():
    desk = Desk({"customer": "Ann and Bob"}, {"customer": "Ann and Bob"}, "Which?")
    assert desk.agent.run("Refund Ann and Bob's late orders.").source == "model" and desk.looked_up == []
