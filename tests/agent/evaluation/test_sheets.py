"""A row of a review sheet can be judged alone, is taken once, and never undoes a later decision."""

import csv
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.types import interrupt
from pages import MARKUP, Page
from shop import Shop, anything, asks, call, heard, turn

from reflectory import Agent, AlreadyDecidedError, Limits, UsageError, checks, once
from reflectory.testing import ScriptedModel

TWO = turn(call("refund", order="A-1"), call("refund", order="A-2", cents=900))


def labeller(**options):
    """It answers with its task, so any other task than a label fails."""
    options = {"checks": [checks.one_of("lost", "billing")], "limits": Limits(attempts=1)} | options
    return Agent(executor=lambda task: task, **options)


def asking(**options):
    agent = labeller(on_give_up="ask", checkpointer=":memory:", **options)
    agent.run("My card is gone")
    return agent


def refunder(*replies, **options):
    shop, model = Shop(), ScriptedModel(replies)
    agent = Agent(model, tools=shop.tools, approve=["refund"], checks=[anything], checkpointer=":memory:", **options)
    return agent, shop, model


def sheet_of(agent, *filled):
    """What waits as a data frame, with these cells filled in on its first rows."""
    table = agent.review(everything=True).to_dataframe()
    for number, cells in enumerate(filled):
        for column, value in cells.items():
            table.loc[number, column] = value
    return table


def exported(agent, path):
    agent.review().export(path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def stored(agent):
    return [entry.to_dict() for entry in agent.ledger.entries()]


def decided(agent, entry_id="R-001"):
    return [(each["type"], each["by"]) for each in agent.ledger.get(entry_id).decisions]


def test_a_row_shows_the_sources_history_steps_and_the_waiting_call(tmp_path):
    agent, _, _ = refunder(asks("orders", customer="Ann"), asks("refund", order="A-1"))
    policy = "Late orders are refunded. " * 200
    paused = agent.run("Refund Ann", context=[policy, "Be kind."], history=[{"role": "user", "content": "I am Ann"}])
    [row] = exported(agent, tmp_path / "sheet.csv")
    assert policy.strip() in row["context"] and row["context"].endswith("[2] Be kind.")
    assert row["history"] == "human: I am Ann" and row["steps"].startswith(
        """orders(customer='Ann') → [{"id": "A-1\""""
    )
    assert row["waiting"] == f"{paused.waiting[0].id}: refund(order='A-1', cents=100)"
    origins = ["`order` is the only late one of 2 from `orders`.", "`cents` is the tool's default."]
    assert (row["why"].splitlines(), row["question"]) == (["It waits for approval.", *origins], "")


def test_a_source_too_long_for_a_cell_is_cut_with_a_mark_and_whole_in_a_data_frame(tmp_path):
    agent, source = labeller(), "word " * 8000 + "end"
    agent.run("Sort this", context=source)
    [row] = exported(agent, tmp_path / "sheet.csv")
    assert len(row["context"]) <= 32_000 and "reflectory show" in row["context"][-100:]
    assert row["why"].startswith("Stopped with no attempts left.")
    assert sheet_of(agent).loc[0, "context"] == source


def test_a_verdict_is_by_the_name_on_its_row_or_else_by_who_gave_the_sheet():
    agent = labeller()
    agent.batch(["a", "b"], concurrency=1)
    agent.review(sheet=sheet_of(agent, {"correct": "no", "by": "ann"}, {"answer": "lost"}), by="bob")
    assert (decided(agent), decided(agent, "R-002")) == ([("wrong", "ann")], [("wrong", "bob")])


ROWS = [{"correct": "yes"}, {"correct": "no"}, {"answer": "lost"}, {"answer": "billing", "note": "Hm"}, {"note": "Hm"}]
STAMPS = pytest.mark.parametrize("stamp", [{}, {"stamp": None}], ids=["stamp", "no stamp"])


@STAMPS
@pytest.mark.parametrize("cells", ROWS, ids=str)
def test_reading_a_sheet_again_changes_nothing_even_after_a_later_note(cells, stamp):
    agent = labeller()
    agent.run("lost")
    agent.review(sheet=(sheet := sheet_of(agent, cells | stamp)), by="ann")
    agent.feedback("R-001", note="A better note", by="sue")
    before = stored(agent)
    agent.review(sheet=sheet, by="bob")
    assert stored(agent) == before and len(decided(agent)) == 2


@STAMPS
@pytest.mark.parametrize("was_read", [False, True])
@pytest.mark.parametrize("cells", ROWS, ids=str)
def test_a_row_from_before_a_later_verdict_is_refused_and_says_whose(cells, stamp, was_read):
    agent = labeller(checks=[anything])
    agent.batch(["lost", "other"], concurrency=1)
    sheet = sheet_of(agent, cells | stamp)
    if was_read:
        agent.review(sheet=sheet, by="ann")
    agent.feedback("R-001", answer="theft", note="Sue knows", by="sue")
    sheet.loc[1, "correct"], before = "yes", stored(agent)
    with pytest.raises(AlreadyDecidedError, match=r"row 0.*sue found it wrong") as refused:
        agent.review(sheet=sheet.iloc[::-1], by="ann")
    assert (refused.value.decision.by, stored(agent)) == ("sue", before)


def test_a_verdict_added_to_a_row_does_not_bring_back_its_replaced_note():
    agent = labeller()
    agent.run("lost")
    agent.review(sheet=(sheet := sheet_of(agent, {"note": "Old"})))
    agent.feedback("R-001", note="New")
    agent.review(sheet=sheet.assign(correct="yes"))
    assert [agent.ledger.get("R-001").feedback[name] for name in ("correct", "note")] == [True, "New"]


def test_a_row_with_the_stamp_of_the_present_verdict_replaces_it():
    agent = labeller()
    seen = agent.feedback(agent.run("lost").entry.id, correct=True, by="ann")
    agent.review(sheet=[{"id": seen.id, "stamp": seen.stamp, "answer": "billing"}], by="sue")
    assert decided(agent) == [("right", "ann"), ("wrong", "sue")]


def test_an_approval_makes_the_calls_that_its_row_shows_once_and_no_later_call():
    agent, shop, _ = refunder(TWO, asks("refund", order="A-3"))
    agent.run("Refund")
    sheet = sheet_of(agent, {"approve": "Yes", "by": "ann"})
    for _ in range(2):
        [left] = agent.review(sheet=sheet)
    assert sorted(shop.refunded) == [("A-1", 100), ("A-2", 900)] and left.waiting[0].args["order"] == "A-3"
    assert decided(agent) == [("approve", "ann")] * 2
    with pytest.raises(AlreadyDecidedError, match="ann approved it"):
        agent.review(sheet=sheet.assign(approve="no"))


def test_the_note_of_a_declined_call_is_the_reason_that_the_model_hears():
    agent, shop, model = refunder(asks("refund", order="A-1"), "Sorry.")
    agent.run("Refund")
    sheet = sheet_of(agent, {"approve": False, "note": "It arrived"})
    assert agent.review(sheet=sheet) == agent.review(sheet=sheet) == []
    assert shop.refunded == [] and "It arrived" in heard(model)[0]
    assert [each.text for each in agent.ledger.lessons()] == [
        "A person declined a call of refund, and said: It arrived"
    ]


def test_a_row_is_refused_once_somebody_has_decided_on_one_of_its_calls():
    agent, shop, _ = refunder(TWO)
    paused = agent.run("Refund")
    sheet = sheet_of(agent, {"approve": "yes"})
    agent.resume(paused.thread_id, approve=paused.waiting[:1], by="sue")
    with pytest.raises(AlreadyDecidedError, match="sue approved"):
        agent.review(sheet=sheet)
    assert ("A-2", 900) not in shop.refunded


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"correct": "yes"}, "column `approve`"),
        ({"correct": "no", "approve": "yes"}, "column `approve`"),
        ({"note": "Fine by me"}, "column `approve`"),
        ({"approve": "half"}, "yes or no"),
        ({"approve": "yes", "stamp": None}, "stamp of that pause"),
        ({"approve": "yes", "waiting": "refund(order='A-2', cents=5)"}, "was changed"),
    ],
)
def test_no_call_is_made_if_a_later_row_is_unclear(cells, cause):
    agent, shop, _ = refunder(asks("refund", order="A-1"), asks("refund", order="A-2"))
    agent.batch(["Refund A-1", "Refund A-2"], concurrency=1)
    with pytest.raises(UsageError, match=f"row 1.*{cause}"):
        agent.review(sheet=sheet_of(agent, {"approve": "yes"}, cells))
    assert (shop.refunded, decided(agent)) == ([], [])


def test_nothing_is_taken_if_a_paused_run_could_not_go_on():
    agent, shop, _ = refunder("Hello.", asks("refund", order="A-1"), asks("refund", order="A-2"))
    agent.run("Greet"), agent.run("Refund A-1"), agent.run("Refund A-2", checks=[checks.max_words(5)])
    before = stored(agent)
    with pytest.raises(UsageError, match=r"row 2.*missing now: max_words"):
        agent.review(sheet=sheet_of(agent, {"correct": "yes"}, {"approve": "yes"}, {"approve": "yes"}))
    assert (shop.refunded, stored(agent)) == ([], before)


@pytest.mark.parametrize("approved", [True, False])
def test_a_decision_made_while_the_sheet_is_being_taken_stands(approved):
    made = []

    def refund(order: str) -> str:
        """Refund an order. Meanwhile, Sue decides on the other."""
        made.append(order)
        if order == "A-1":
            with ThreadPoolExecutor() as pool:
                pool.submit(agent.resume, "two", approve=approved, by="sue").result()
        return "refunded"

    model = ScriptedModel([asks("refund", order="A-1"), asks("refund", order="A-2"), "Done.", "Done."])
    agent = Agent(model, tools=[refund], approve=[refund], checks=[anything], checkpointer=":memory:")
    agent.run("Refund A-1"), agent.run("Refund A-2", thread_id="two")
    sheet = sheet_of(agent, {"approve": "yes"}, {"approve": "yes"})
    if approved:
        agent.review(sheet=sheet)
    else:
        with pytest.raises(AlreadyDecidedError, match=r"row 1.*sue declined.*above this row were taken"):
            agent.review(sheet=sheet)
    assert made == ["A-1", "A-2"][: 1 + approved] and [by for _, by in decided(agent, "R-002")] == ["sue"]


def test_approve_is_no_verdict():
    agent = labeller()
    agent.run("a")
    with pytest.raises(UsageError, match="no call to approve"):
        agent.review(sheet=sheet_of(agent, {"approve": "yes"}))


@pytest.mark.parametrize(
    ("cells", "types"),
    [
        ({"answer": "lost"}, ["answer"]),
        ({"answer": "lost", "correct": "no", "note": "Cards get lost"}, ["note", "answer"]),
        ({"correct": "yes"}, ["accept"]),
        ({"note": "Think of cards"}, ["hint"]),
    ],
)
def test_a_question_takes_an_answer_an_acceptance_or_a_hint_once(cells, types):
    sheet = sheet_of(agent := asking(), cells)
    assert "Give a hint or the answer" in sheet.loc[0, "question"]
    for _ in range(2):
        left = agent.review(sheet=sheet, by="ann")
    assert decided(agent) == [(each, "ann") for each in types] and len(left) == (types == ["hint"])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [({"correct": "no"}, "one reply"), ({"approve": "yes"}, "one reply"), ({"answer": "lsot"}, "not allowed")],
)
def test_a_question_refuses_what_is_no_reply(cells, cause):
    with pytest.raises(UsageError, match=cause):
        (agent := asking()).review(sheet=sheet_of(agent, cells))
    assert decided(agent) == []


@STAMPS
def test_a_row_does_not_replace_the_answer_that_somebody_gave_to_resume(stamp):
    sheet = sheet_of(agent := asking(), {"answer": "billing"} | stamp)
    agent.resume(agent.review()[0].thread_id, answer="lost", by="sue")
    with pytest.raises(AlreadyDecidedError, match="sue gave the answer"):
        agent.review(sheet=sheet)


def test_the_answer_to_your_own_question_need_not_be_an_output():
    def work(task):
        return "lost" if interrupt("Which card?") == "The red one" else "billing"

    agent = Agent(executor=work, checks=[checks.one_of("lost", "billing")], checkpointer=":memory:")
    agent.run("My card is gone")
    agent.review(sheet=sheet_of(agent, {"answer": "The red one"}))
    assert agent.ledger.get("R-001").output == "lost"


def test_yes_is_not_taken_to_mean_that_a_call_happened():
    @once
    def charge() -> str:
        """Charge the card."""
        raise TimeoutError

    agent = Agent(ScriptedModel([asks("charge")]), tools=[charge], checks=[anything], checkpointer=":memory:")
    agent.run("Charge")
    sheet = sheet_of(agent, {"answer": "yes"})
    assert sheet.loc[0, "why"] == "Nobody knows whether this call took effect: charge()."
    with pytest.raises(UsageError, match="happened=True or False"):
        agent.review(sheet=sheet)


def test_the_queue_in_a_notebook_shows_the_call_and_its_sources_as_text():
    agent, _, _ = refunder(asks("refund", order=MARKUP))
    agent.run("Refund", context=f"Policy {MARKUP}")
    page = Page(agent.review())
    assert f"order: {MARKUP}" in page.text and f"Policy {MARKUP}" in page.text and not page.active
