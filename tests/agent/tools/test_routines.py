"""Routines: what is compiled from examples, when it applies, and where it leaves the work to the model."""

import asyncio
import json

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel
from refunds import ANN, NEWEST, TASK, ZOE, Desk, example, order
from shop import anything, asks, heard

from reflectory import Agent, checks, once, outcome
from reflectory.testing import ScriptedModel


@pytest.mark.parametrize("way", ["run", "arun", "stream", "graph", "plan"])
def test_one_short_model_call_fills_the_blank_and_code_does_the_rest(way):
    desk = Desk(ANN, **{"plan": True} if way == "plan" else {})
    result = {
        "arun": lambda: asyncio.run(desk.agent.arun(TASK)),
        "stream": lambda: list(desk.agent.stream(TASK))[-1].result,
        "graph": lambda: outcome(desk.agent.graph.invoke({"messages": [TASK]})["messages"][-1]),
    }.get(way, lambda: desk.agent.run(TASK))()
    assert sorted(desk.refunded) == [("A-1", 950), ("A-3", 70)]
    assert (result.verified, result.source, result.usage.calls, result.recalled) == (True, "routine", 1, ["R-001"])
    assert result.text == (
        "Done:\n- refund(order_id=A-1, cents=950): Refunded.\n- refund(order_id=A-3, cents=70): Refunded."
    )
    assert result.usage.total_tokens < 100 and result.entry.source == "routine"


def test_finding_nothing_to_do_is_a_right_ending():
    desk = Desk(ANN, found=[order("A-2")])
    result = desk.agent.run(TASK)
    assert (result.ok, result.source, desk.refunded) == (True, "routine", [])
    assert result.text == "There was nothing to do: `orders` found no record where `late` is true."


def test_routines_are_described_in_words():
    assert str(Desk().agent.routines()) == (
        'For a task like "Refund {customer}\'s late orders.":\n'
        "  1. Call `orders` with customer = {customer}.\n"
        "  2. Take every record where `late` is true. If there is none, there is nothing to do.\n"
        "  3. For each of them, call `refund` with order_id = its `id` and cents = its `total`.\n"
        "  Learned from R-001."
    )


FIRST_AND_NEWEST = example("Zoe", [order("Z-1", 100, placed="2027-03-05"), order("Z-2", 100)], 0, task=NEWEST)
LAST_AND_NEWEST = example("Yan", [order("Y-1", 100), order("Y-2", 100, placed="2027-03-05")], 1, task=NEWEST)
IN_THE_MIDDLE = [order("A-1"), order("A-2", placed="2027-03-08"), order("A-3")]


def test_it_does_not_guess_between_rules_and_the_model_goes_on_from_its_results():
    desk = Desk(
        ANN, asks("refund", order_id="A-2", cents=500), "Done.", found=IN_THE_MIDDLE, examples=[FIRST_AND_NEWEST]
    )
    result = desk.agent.run(NEWEST.format("Ann"))
    assert (result.ok, result.source, desk.refunded, len(desk.looked_up)) == (True, "model", [("A-2", 500)], 1)
    assert "A-3" in heard(desk.model, 1)[-1] and "leave open which records" in desk.model.requests[1][-1].text


def test_a_model_that_takes_over_and_does_nothing_leaves_the_run_to_a_person():
    desk = Desk(ANN, "It is refunded.", found=IN_THE_MIDDLE, examples=[FIRST_AND_NEWEST])
    result = desk.agent.run(NEWEST.format("Ann"))
    assert result.stop_reason == "unsure" and "leave open which records" in result.doubt
    assert [entry.id for entry in desk.agent.review()] == [result.entry.id]


def test_another_example_narrows_the_rule_and_forgetting_it_widens_it_again():
    desk = Desk(ANN, ANN, "Which?", found=IN_THE_MIDDLE, examples=[FIRST_AND_NEWEST, LAST_AND_NEWEST])
    assert desk.agent.run(NEWEST.format("Ann")).source == "routine" and desk.refunded == [("A-2", 500)]
    desk.agent.forget("R-002")
    assert desk.agent.run(NEWEST.format("Ann")).source == "model" and len(desk.refunded) == 1


def test_one_record_in_the_example_says_nothing_of_several():
    desk = Desk(ANN, "Which?", examples=[example("Zoe", [order("Z-1"), order("Z-2", late=True), order("Z-3")], 1)])
    assert not desk.agent.run(TASK).ok and desk.refunded == []


def test_a_state_that_every_example_had_may_be_a_condition():
    taught = example("Zoe", [order("Z-1", state="lost")], 0, task="Refund {}'s order.")
    desk = Desk(ANN, "It arrived.", found=[order("A-1", state="delivered")], examples=[taught])
    assert "`state` is 'lost'" in desk.agent.run("Refund Ann's order.").doubt and desk.refunded == []


@pytest.mark.parametrize("reply", [{"customer": "Zoe"}, {"customer": 5}, {"customer": ""}, {}, "Sorry."])
def test_a_value_that_the_task_does_not_have_is_refused(reply):
    desk = Desk(reply, reply, "I cannot.")
    result = desk.agent.run(TASK)
    assert (result.source, desk.looked_up, result.recalled) == ("model", [], [])


@pytest.mark.parametrize(
    "task",
    [
        "Refund Ann's late orders and tell her.",
        "Do not refund Ann's late orders.",
        "Refund Ann's late orders except the kettle.",
        "Refund half of Ann's late orders.",
        "Refund 200 cents on Ann's late orders.",
        "Refund Ann's late orders from yesterday.",
        "Refund Ann's oldest late order.",
        "Cancel Ann's late orders.",
        "Did we refund Ann's late orders?",
    ],
)
def test_a_task_that_asks_for_more_or_for_something_else_is_no_case_of_it(task):
    desk = Desk(ANN, '{"same": true}')
    assert desk.agent.run(task).source == "model" and desk.looked_up == []


@pytest.mark.parametrize("same", [True, False])
def test_other_words_take_the_models_word_that_they_mean_the_same(same):
    desk = Desk({"example": ZOE["task"]}, ANN, {"same": same}, "No.")
    result = desk.agent.run("Pay Ann back for whatever was delayed.")
    assert (result.source == "routine", len(desk.refunded)) == (same, 2 * same)
    assert "Request A: Refund Ann's late orders." in desk.model.prompts[2]


def test_the_model_may_say_none_of_these():
    desk = Desk({"example": "none"}, "At nine.")
    assert desk.agent.run("When do you open?").text == "At nine." and "Z-2" not in desk.model.prompts[1]


def test_the_model_sees_the_record_when_a_value_is_worked_out_from_it():
    taught = example(
        "Zoe",
        [order("Z-1", 300, late=True), order("Z-2", late=True), order("Z-3")],
        0,
        1,
        task="Refund 10% of {}'s late orders.",
    )
    for call in taught["calls"][1:]:
        call["args"]["cents"] //= 10
    desk = Desk(ANN, {"cents": 190}, {"cents": 14}, examples=[taught])
    assert desk.agent.run("Refund 20% of Ann's late orders.").source == "routine"
    assert sorted(desk.refunded) == [("A-1", 190), ("A-3", 14)] and '"total": 950' in desk.model.prompts[1]
    copying = Desk(ANN, {"cents": 30}, "No.", examples=[taught])
    assert not copying.agent.run("Refund 20% of Ann's late orders.").ok and copying.refunded == []


@pytest.mark.parametrize(
    ("said", "since"),
    [("in the last 7 days", "2027-03-03"), ("in the last 2 weeks", "2027-02-24"), ("in 3 March", "2027-03-03")],
)
def test_code_reads_the_days_that_a_task_names(said, since):
    taught = example("Zoe", ZOE["calls"][0]["result"], 1, 2, task="Refund {}'s late orders in the last 3 days.")
    taught["calls"][0]["args"]["since"] = "2027-03-07"
    desk = Desk(ANN, examples=[taught])
    assert desk.agent.run(f"Refund Ann's late orders {said}.").source == "routine"
    assert desk.looked_up == [("Ann", since)]


def test_a_reply_unlike_the_examples_is_no_success_of_the_routine():
    desk = Desk(ANN, "It failed.")
    desk.says = "Order not found."
    result = desk.agent.run(TASK)
    assert (result.ok, result.source) == (False, "model") and "did not reply as it did" in result.doubt


@pytest.mark.parametrize("found", ["The service is down.", {"error": "timeout"}, [{"number": "A-1"}]])
def test_a_result_that_it_cannot_read_is_not_taken_for_nothing_to_do(found):
    desk = Desk(ANN, "I could not look.", found=found)
    assert desk.agent.run(TASK).source == "model"


@pytest.mark.parametrize("says", ["A customer's orders, at most 3.", "The three newest orders of a customer."])
def test_a_full_page_of_records_may_not_be_all(says):
    desk = Desk(ANN, "There may be more.")
    orders = StructuredTool.from_function(desk.orders, description=says)
    agent = Agent(desk.model, **desk.options | {"tools": [orders, desk.refund]})
    assert "at most 3 records" in agent.run(TASK).doubt and desk.refunded == []


def test_a_task_that_says_all_takes_all_though_its_example_had_one():
    taught = example("Zoe", [order("Z-1"), order("Z-2", late=True)], 1, task="Refund all of {}'s late orders.")
    desk = Desk(ANN, examples=[taught])
    assert desk.agent.run("Refund all of Ann's late orders.").ok and len(desk.refunded) == 2


def test_a_rule_may_name_several_values_of_a_field():
    states = ["lost", "sent", "broken", "paid"]
    task = "Refund {}'s lost or broken orders."
    taught = example("Zoe", [order(f"Z-{n}", state=state) for n, state in enumerate(states)], 0, 2, task=task)
    found = [order(f"A-{n}", state=state) for n, state in enumerate(["new", *states])]
    desk = Desk(ANN, examples=[taught], found=found)
    assert desk.agent.run(task.format("Ann")).ok and sorted(desk.refunded) == [("A-1", 500), ("A-3", 500)]
    assert "`state` is 'broken' or 'lost'" in str(desk.agent.routines())


@pytest.mark.parametrize("said", ["in", "for"])
def test_code_counts_back_from_today_if_the_example_did(said):
    task = f"Refund {{}}'s late orders, unanswered {said} 3 days."
    taught = example("Zoe", ZOE["calls"][0]["result"], 1, 2, task=task)
    taught["calls"][0]["args"]["since"] = "2027-03-07"
    desk = Desk(ANN, examples=[taught])
    assert desk.agent.run(task.format("Ann").replace("3 days", "2 weeks")).source == "routine"
    assert desk.looked_up == [("Ann", "2027-02-24")]


@pytest.mark.parametrize(
    ("by", "moved"), [("90 minutes", "2027-04-01T01:00:00Z"), ("1.5 hours", "2027-04-01T01:00:00Z"), ("3 years", None)]
)
def test_code_moves_a_records_date_by_the_time_that_the_task_gives(by, moved):
    made = []

    def get_visit(name: str) -> dict:
        """A patient's visit."""
        return {"id": "V-2", "start": "2027-03-31T23:30:00Z"}

    def move(visit_id: str, start: str) -> str:
        """Move a visit."""
        made.append(start)
        return "Moved."

    agent = Agent(ScriptedModel([{"name": "Ann"}, "No."]), tools=[get_visit, move], checks=[anything])
    calls = [{"tool": "get_visit", "args": {"name": "Zoe"}, "result": {"id": "V-1", "start": "2027-03-01T09:00:00Z"}}]
    calls += [{"tool": "move", "args": {"visit_id": "V-1", "start": "2027-03-01T11:00:00Z"}, "result": "Moved."}]
    agent.teach([{"task": "Delay Zoe's visit by 2 hours.", "calls": calls}])
    agent.run(f"Delay Ann's visit by {by}.")
    assert made == [moved] * bool(moved)


def test_two_names_that_the_model_swapped_are_put_right():
    moved = []

    def hand_over(giver: str, taker: str) -> str:
        """Hand over all accounts."""
        moved.append((giver, taker))
        return "Done."

    agent = Agent(
        ScriptedModel([{"giver": "Bob", "taker": "Ann"}, {"same": True}]), tools=[hand_over], checks=[anything]
    )
    call = {"tool": "hand_over", "args": {"giver": "Zoe", "taker": "Yan"}, "result": "Done."}
    agent.teach([{"task": "Hand Zoe's accounts to Yan.", "calls": [call]}])
    assert agent.run("Bob takes over Ann's accounts.").source == "routine" and moved == [("Ann", "Bob")]


def test_a_reason_in_an_earlier_sentence_forbids_nothing():
    desk = Desk(ANN, {"same": True})
    assert desk.agent.run("Ann is no longer a customer. Refund her late orders.").source == "routine"


def test_guards_apply_and_the_model_hears_of_a_refusal():
    def small(call):
        assert call.args.get("cents", 0) < 100, "Too much."

    desk = Desk(ANN, *["A-1 is too much."] * 3, guards=[small])
    result = desk.agent.run(TASK)
    assert desk.refunded == [("A-3", 70)] and not result.ok and "Too much." in " ".join(heard(desk.model, 1))


def test_its_calls_wait_for_approval_and_go_on_in_another_process(tmp_path):
    desk = Desk(ANN, checkpointer=tmp_path / "threads.db", max_error={"refund": 0.05})
    result = desk.agent.run(TASK)
    assert desk.refunded == [] and [claim.source for claim in result.claims] == ["routine"] * 2
    assert result.source == result.entry.source == "routine"
    result = Agent(ScriptedModel(), **desk.options).resume(result.thread_id, approve=result.waiting)
    assert (result.ok, result.source, len(desk.refunded), len(desk.looked_up)) == (True, "routine", 2, 1)


def test_once_holds_across_its_runs():
    desk = Desk(ANN, ANN)
    agent = Agent(
        desk.model, **desk.options | {"tools": [desk.tools[0], once(desk.refund, key="order_id", per="scope")]}
    )
    assert [agent.run(TASK).source for _ in range(2)] == ["routine"] * 2 and len(desk.refunded) == 2


def test_a_failed_check_hands_over_and_repeats_no_call():
    desk = Desk(ANN, "Sorry for the delay.", checks=[lambda text: "Sorry" in text])
    result = desk.agent.run(TASK)
    assert (result.verified, result.source, len(desk.refunded)) == (True, "model", 2)


class Outcome(BaseModel):
    refunds: int


def test_the_model_writes_an_answer_that_has_a_form_or_that_people_read():
    typed = Desk(ANN, {"refunds": 2}, output=Outcome).agent.run(TASK)
    assert (typed.source, typed.output) == ("routine", Outcome(refunds=2))
    desk = Desk(ANN, "Both are refunded.", examples=[ZOE | {"expected": "I have refunded Z-2 and Z-3."}])
    assert desk.agent.run(TASK).text == "Both are refunded." and "Z-2" not in desk.model.prompts[1]


@pytest.mark.parametrize("said", [{"correct": False}, {"note": "Ask first."}])
def test_an_objection_stops_the_routine_until_there_is_another_example(said):
    desk = Desk(ANN, "No.", ANN, {"allowed": True})
    desk.agent.feedback(desk.agent.run(TASK).entry.id, **said)
    assert desk.agent.routines()[0].problem == "a person has objected to its run R-002"
    assert desk.agent.run(TASK).source == "model"
    desk.agent.teach([example("Yan", [order("Y-1"), order("Y-2", late=True)], 1)])
    assert desk.agent.run(TASK).source == "routine"


def test_examples_that_contradict_each_other_make_no_routine():
    other = {"task": "Refund Yan's late orders.", "calls": [*example("Yan", [order("Y-1", late=True)])["calls"]]}
    other["calls"].append({"tool": "cancel", "args": {"order_id": "Y-1"}})
    assert all("does something else" in each.problem for each in Desk(examples=[ZOE, other]).agent.routines())
    spared = example("Yan", [order("Y-1", 100), order("Y-2", 300, late=True), order("Y-3", 200, late=True)])
    assert "no rule explains" in Desk(examples=[ZOE, spared]).agent.routines()[0].problem


def test_a_confirmed_run_becomes_a_routine_in_its_own_scope_alone():
    refunds = (asks("refund", order_id=name, cents=cents) for name, cents in [("A-1", 950), ("A-3", 70)])
    desk = Desk(asks("orders", **ANN), *refunds, "Done.", "No.", {"customer": "Bob"}, examples=())
    first = desk.agent.run(TASK, scope="one")
    assert desk.agent.routines("one") == []
    desk.agent.feedback(first.entry.id, correct=True, scope="one")
    assert desk.agent.run("Refund Bob's late orders.", scope="two").source == "model"
    assert desk.agent.run("Refund Bob's late orders.", scope="one").source == "routine"


@pytest.mark.parametrize(
    ("options", "given"),
    [({"learn": False}, {}), ({}, {"history": [("user", "Never refund A-1.")]}), ({}, {"context": ["A-1 is paid."]})],
)
def test_no_routine_runs_where_the_work_may_depend_on_more_than_the_task(options, given):
    assert Desk("No.", **options).agent.run(TASK, **given).source == "model"


def test_an_evaluation_does_not_use_a_cases_own_example():
    desk = Desk("No.")
    with pytest.warns(UserWarning, match="really runs"):
        assert desk.agent.evaluate([ZOE]).accuracy == 0


def test_records_in_text_and_lists_of_records_as_arguments():
    made = []

    def tickets(owner: str) -> str:
        """An owner's tickets."""
        return "T-7 open, 3 comments\nT-8 solved, 1 comments\nT-9 solved, 0 comments"

    def archive(ticket_ids: list[str], notify: bool = True) -> dict:
        """Archive tickets."""
        made.append((ticket_ids, notify))
        return {"archived": len(ticket_ids)}

    agent = Agent(ScriptedModel([{"owner": "Ann"}]), tools=[tickets, archive], checks=[checks.called("archive")])
    found = "T-1 solved, 2 comments\nT-2 open, 5 comments\nT-3 solved, 4 comments"
    calls = [{"tool": "tickets", "args": {"owner": "Zoe"}, "result": found}]
    calls += [
        {
            "tool": "archive",
            "args": {"ticket_ids": ["T-1", "T-3"], "notify": False},
            "result": json.dumps({"archived": 2}),
        }
    ]
    agent.teach([{"task": "Archive Zoe's solved tickets", "calls": calls}])
    assert agent.run("Archive Ann's solved tickets").source == "routine" and made == [(["T-8", "T-9"], False)]


@pytest.mark.parametrize("instructions", ["Never refund more than 100 cents.", "Erstatte höchstens hundert Cent."])
@pytest.mark.parametrize("breaks", [True, False])
def test_the_model_is_asked_about_a_rule_that_stands_only_in_the_instructions(instructions, breaks):
    desk = Desk(ANN, {"allowed": not breaks}, "It is too much.", instructions=instructions)
    assert (desk.agent.run(TASK).source, len(desk.refunded)) == (("model", 0) if breaks else ("routine", 2))
    assert instructions in desk.model.prompts[1] and "cents=950" in desk.model.prompts[1]


def test_a_task_that_names_another_field_of_the_records_is_no_case_of_it():
    taught = example("Zoe", [each | {"gift_wrap": "red"} for each in ZOE["calls"][0]["result"]], 1, 2)
    desk = Desk(ANN, '{"same": true}', examples=[taught])
    assert desk.agent.run("Refund the gift wrap of Ann's late orders.").source == "model" and desk.looked_up == []


@pytest.mark.parametrize(
    ("task", "replies"),
    [
        (TASK, [ANN]),
        ("Refund Ann's late orders and tell her.", [ANN, "No."]),
        ("When do you open?", [{"example": "none"}, "At nine."]),
    ],
)
def test_a_forgotten_example_is_in_no_thread_whether_or_not_its_routine_ran(tmp_path, task, replies):
    desk = Desk(*replies, checkpointer=tmp_path / "threads.db")
    desk.agent.run(task, thread_id="t")
    desk.agent.forget("R-001")
    kept = b"".join(file.read_bytes() for file in tmp_path.glob("threads.db*"))
    assert kept and b"Zoe" not in kept and b"Z-2" not in kept


@pytest.mark.parametrize(("limit", "problem"), [("of under 400 cents", "a figure"), ("of 1 March", "a day")])
def test_a_limit_that_no_call_takes_makes_no_routine(limit, problem):
    taught = example("Zoe", ZOE["calls"][0]["result"], 1, 2, task=f"Refund {{}}'s late orders {limit}.")
    assert f"{problem} that no call takes" in Desk(examples=[taught]).agent.routines()[0].problem


@pytest.mark.parametrize(
    ("usual", "says"),
    [
        ("Refunded order.", "Couldn't refund order."),
        ("Refunded order.", "The refunded order is with an admin."),
        ({"updated": 1}, {"updated": 0}),
        ({"status_code": 200}, {"status_code": 500}),
        ({"status": "paid"}, {"status": "queued"}),
    ],
)
def test_a_reply_that_differs_from_the_examples_set_phrase_stops_the_routine(usual, says):
    desk = Desk(ANN, "It failed.", examples=[example("Zoe", ZOE["calls"][0]["result"], 1, 2, result=usual)])
    desk.says = says
    assert "did not reply as it did" in desk.agent.run(TASK).doubt


@pytest.mark.parametrize(
    ("found", "source"),
    [
        ({"orders": [], "has_more": False, "error": None, "total": 0}, "routine"),
        ({"orders": [], "has_more": False, "error": "503", "total": 0}, "model"),
        ({"orders": [order("A-1", late=True)], "has_more": True, "error": None, "total": 1}, "model"),
        ({"orders": [order("A-1", late=True)], "has_more": False, "error": None, "total": 250}, "model"),
        ({"items": [order("A-1", late=True)], "warnings": []}, "model"),
    ],
)
def test_the_fields_beside_a_wrapped_list_must_be_as_in_the_examples(found, source):
    taught = example("Zoe", ZOE["calls"][0]["result"], 1, 2)
    taught["calls"][0]["result"] = {"orders": ZOE["calls"][0]["result"], "has_more": False, "error": None, "total": 3}
    desk = Desk(ANN, "I could not.", found=found, examples=[taught])
    assert (desk.agent.run(TASK).source, desk.refunded) == (source, [])


def test_a_name_that_fits_only_loosely_is_not_acted_on():
    owned = [order(f"Z-{n}", owner=name) for n, name in enumerate(["Zoe", "Yan", "Zoe"])]
    taught = example("all", owned, 0, 2, task="Refund the orders of Zoe.")
    found = [order("A-1", owner="Ann"), order("A-2", owner="Mary Ann")]
    desk = Desk({"owner": "Ann"}, "Which?", found=found, examples=[taught])
    assert "`owner` is just 'Ann'" in desk.agent.run("Refund the orders of Ann.").doubt and desk.refunded == []


def test_a_record_that_is_listed_twice_is_acted_on_once():
    desk = Desk(ANN, found=[order("A-1", late=True)] * 2)
    assert desk.agent.run(TASK).ok and desk.refunded == [("A-1", 500)]


def test_confirming_its_own_run_neither_lifts_an_objection_nor_makes_the_model_write_the_answers():
    desk = Desk(ANN, {"customer": "Bob"}, ANN)
    first, second = (desk.agent.run(task).entry.id for task in (TASK, TASK.replace("Ann", "Bob")))
    desk.agent.feedback(first, correct=True)
    assert desk.agent.run(TASK).usage.calls == 1
    desk.agent.feedback(second, correct=False)
    desk.agent.feedback(first, correct=True)
    assert "objected" in desk.agent.routines()[0].problem


def test_a_figure_is_scaled_only_if_the_examples_scaled_theirs():
    taught = {
        "task": "Refund 5 cents on order Z-11.",
        "calls": [{"tool": "refund", "args": {"order_id": "Z-11", "cents": 5}}],
    }
    desk = Desk(*[{"order_id": "A-12", "cents": 400}] * 2, "No.", examples=[taught])
    assert desk.agent.run("Refund 4 cents on order A-12.").source == "model" and desk.refunded == []


def test_examples_are_read_again_only_when_they_change():
    desk = Desk()
    first, second = (desk.agent.ledger.repertoire.of("agent", None) for _ in range(2))
    assert first is second
