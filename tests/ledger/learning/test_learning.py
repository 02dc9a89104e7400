import pytest
from ledger_samples import recalled, record
from pydantic import BaseModel

from reflectory.ledger import Ledger, LedgerError, NotFoundError, UsageError


def follow(ledger, source, outcome, times=1, **fields):
    for _ in range(times):
        record(ledger, "another task", outcome=outcome, recalled=[source], **fields)


def states(ledger):
    return [(lesson.state, lesson.successes, lesson.failures) for lesson in ledger.lessons()]


def test_only_what_was_proved_or_confirmed_is_an_example(ledger):
    record(ledger, "refund one", "merely successful")
    record(ledger, "refund two", "failed", outcome="failure", proved=True)
    assert recalled(ledger, "refund") == []
    record(ledger, "refund three", "proved", proved=True)
    ledger.feedback("R-001", correct=True)
    assert sorted(recalled(ledger, "refund")) == ["merely successful", "proved"]


def test_a_correction_replaces_the_answer_and_a_note_becomes_a_lesson(ledger):
    record(ledger, "total revenue", "120", proved=True)
    entry = ledger.feedback("R-001", correct=False, answer="100", note="Revenue excludes refunds")
    assert sorted(recalled(ledger, "revenue in May")) == ["100", "Revenue excludes refunds"]
    assert (entry.output, entry.feedback["answer"]) == ("120", "100")
    assert [(lesson.text, lesson.source) for lesson in ledger.lessons()] == [("Revenue excludes refunds", "person")]


def test_a_wrong_run_leaves_recall_statistics_and_the_strategy_record_at_once(ledger):
    attempts = [{"strategy": "repair", "success": True, "tokens": 50}]
    record(ledger, "total revenue", proved=True, lesson="Sum the rows", attempts=attempts)
    assert ledger.strategy_record(name=None, scope=None) == {"repair": (1, 1, 50)}
    ledger.feedback("R-001", correct=False)
    assert (recalled(ledger, "total revenue"), ledger.lessons()) == ([], [])
    assert (ledger.stats().tasks, ledger.stats().withdrawn) == (0, 1)
    assert ledger.strategy_record(name=None, scope=None) == {}


@pytest.mark.parametrize("withdraw", [Ledger.forget, lambda ledger, run: ledger.feedback(run, correct=False)])
def test_unconfirmed_runs_that_drew_on_a_withdrawn_one_are_suspended_at_any_remove(ledger, withdraw):
    record(ledger, "tax a", "source", proved=True)
    record(ledger, "tax b", "child", proved=True, recalled=["R-001"])
    record(ledger, "tax c", "grandchild", proved=True, recalled=["R-002"])
    record(ledger, "tax d", "confirmed", recalled=["R-001"])
    ledger.feedback("R-004", correct=True)
    withdraw(ledger, "R-001")
    record(ledger, "tax e", "was still running", proved=True, recalled=["R-003"])
    assert recalled(ledger, "tax", examples=9) == ["confirmed"]


def test_a_suspension_ends_when_its_last_cause_is_taken_back(ledger):
    record(ledger, "first", proved=True)
    record(ledger, "second", proved=True)
    record(ledger, "tax", "child", proved=True, recalled=["R-001", "R-002"])
    for correct, expected in ((False, [[], []]), (True, [[], ["child"]])):
        for cause, after in zip(("R-001", "R-002"), expected, strict=True):
            ledger.feedback(cause, correct=correct)
            assert recalled(ledger, "tax") == after


def test_correcting_a_correction_suspends_what_drew_on_the_first_one():
    ledger = Ledger()
    record(ledger, "tax a", "10")
    ledger.feedback("R-001", answer="20")
    record(ledger, "tax b", "from 20", proved=True, recalled=["R-001"])
    ledger.feedback("R-001", answer="30")
    assert recalled(ledger, "tax") == ["30"]


def test_correcting_the_answer_keeps_the_note_that_a_person_gave_before():
    ledger = Ledger()
    record(ledger, "total revenue", "120")
    ledger.feedback("R-001", correct=False, note="Revenue excludes refunds")
    ledger.feedback("R-001", answer="100")
    assert sorted(recalled(ledger, "revenue")) == ["100", "Revenue excludes refunds"]
    ledger.feedback("R-001", correct=False)
    assert recalled(ledger, "revenue") == []


def test_a_confirmation_does_not_pass_to_another_answer_of_the_same_run():
    ledger = Ledger()
    record(ledger, "tax", "10", run_id="a")
    ledger.feedback("R-001", correct=True)
    record(ledger, "tax", "99", run_id="a")
    assert recalled(ledger, "tax") == []


def test_forgetting_erases_the_text_from_the_files_and_keeps_the_id(ledger, tmp_path):
    record(ledger, "zebrafish diagnosis", "zebrafish answer", run_id="a", proved=True, lesson="zebrafish lesson")
    ledger.feedback("R-001", note="zebrafish note")
    ledger.forget("R-001")
    record(ledger, "zebrafish diagnosis", run_id="a")
    assert "zebra" not in str(ledger.get("R-001").to_dict())
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"zebra" in path.read_bytes()]
    assert record(ledger).id == "R-002"
    with pytest.raises(LedgerError, match="was forgotten"):
        ledger.feedback("R-001", correct=True)


def test_an_id_of_another_scope_is_not_found_in_the_words_of_an_unknown_one(ledger):
    with pytest.raises(NotFoundError) as unknown:
        ledger.forget("R-001")
    before = record(ledger, scope="acme")
    for scope in (None, "other"):
        for call in (ledger.forget, lambda run, scope: ledger.feedback(run, correct=False, scope=scope)):
            with pytest.raises(NotFoundError) as foreign:
                call("R-001", scope=scope)
            assert str(foreign.value) == str(unknown.value)
    assert ledger.get("R-001") == before


def test_duplicate_lessons_merge_and_share_a_record(ledger):
    record(ledger, "invoice for May", lesson="Use ISO dates.")
    record(ledger, "invoice for June", lesson="use  iso dates")
    follow(ledger, "R-001", "success")
    follow(ledger, "R-002", "failure")
    assert [(each.ids, each.successes, each.failures) for each in ledger.lessons()] == [(("R-001", "R-002"), 1, 1)]
    assert len(recalled(ledger, "invoice for July")) == 1


def test_a_harmful_lesson_retires_until_a_person_stands_by_it(ledger):
    record(ledger, "invoice for May", lesson="Use ISO dates")
    follow(ledger, "R-001", "failure", 2)
    assert recalled(ledger, "invoice") == ["Use ISO dates"]
    follow(ledger, "R-001", "failure")
    record(ledger, "invoice for June", lesson="Use ISO dates")
    assert (recalled(ledger, "invoice"), states(ledger)) == ([], [("retired", 0, 3)])
    ledger.feedback("R-001", note="Use ISO dates")
    follow(ledger, "R-001", "failure", 4)
    assert states(ledger) == [("active", 0, 7)]
    follow(ledger, "R-001", "failure")
    assert (recalled(ledger, "invoice"), states(ledger)) == ([], [("retired", 0, 8)])


def test_a_lesson_is_not_blamed_for_an_outage_and_a_persons_verdict_counts():
    ledger = Ledger()
    record(ledger, "invoice", lesson="Use ISO dates")
    follow(ledger, "R-001", "success", 2)
    follow(ledger, "R-001", "failure", 5, stop_reason="error")
    ledger.feedback("R-002", correct=False)
    assert states(ledger) == [("active", 1, 1)]


def test_a_lesson_is_not_blamed_for_a_run_that_saw_only_its_entrys_example():
    ledger = Ledger()
    record(ledger, "invoice", proved=True, lesson="Use ISO dates")
    follow(ledger, "R-001", "failure", 3, recalled_lessons=[])
    follow(ledger, "R-001", "success", recalled_lessons=["R-001"])
    assert states(ledger) == [("active", 1, 0)]


def test_a_typed_answer_is_kept_as_json():
    class Total(BaseModel):
        euros: int

    ledger = Ledger()
    record(ledger, "total")
    ledger.feedback("R-001", answer=Total(euros=3))
    assert recalled(ledger, "total") == ['{"euros": 3}']


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ({}, "says nothing"),
        ({"correct": "no"}, "True or False"),
        ({"note": " "}, "Give some text"),
        ({"answer": object()}, "Give text, JSON"),
        ({"correct": True}, "no answer to confirm"),
    ],
)
def test_feedback_that_cannot_be_used_is_refused(said, message):
    ledger = Ledger()
    before = record(ledger, output=None, outcome="failure")
    with pytest.raises(UsageError, match=message):
        ledger.feedback("R-001", **said)
    assert ledger.get("R-001") == before


def test_the_memory_ledger_drops_old_plain_runs_and_keeps_what_was_learned():
    ledger = Ledger()
    ledger.add_goal("Launch")
    record(ledger, "refund policy", "30 days", proved=True)
    for _ in range(1_050):
        last = record(ledger)
    assert (last.id, sum(1 for _ in ledger.entries())) == ("R-1051", 1_002)
    assert recalled(ledger, "refund policy") == ["30 days"]


def test_of_two_notes_on_one_task_only_the_newer_is_recalled_by_any_of_its_words(ledger):
    for number, note in enumerate(["Wallets belong under theft", "Purses belong under loss"], 1):
        record(ledger, "Label: my card is gone")
        ledger.feedback(f"R-00{number}", correct=False, note=note)
    newer = ["Purses belong under loss"]
    assert [recalled(ledger, task) for task in ("my card is gone", "purses", "wallets theft")] == [newer, newer, []]
    assert [lesson.state for lesson in ledger.lessons()] == ["replaced", "active"]
    ledger.forget("R-002")
    assert [recalled(ledger, task) for task in ("purses", "wallets theft")] == [[], ["Wallets belong under theft"]]


def test_notes_on_one_task_with_other_data_both_stay(ledger):
    for number, note in enumerate(["Totals include tax", "Totals exclude tips"], 1):
        record(ledger, "Find the totals", context_excerpt=f"Invoice {number}")
        ledger.feedback(f"R-00{number}", note=note)
    assert len(recalled(ledger, "Find the totals")) == 2


@pytest.mark.parametrize(("typed", "meant"), [("stop_reasn", "stop_reason"), ("Scope", "scope"), ("limt", "limit")])
def test_a_near_miss_of_a_field_is_an_error_unless_an_entry_has_it(typed, meant):
    ledger = Ledger()
    record(ledger)
    with pytest.raises(UsageError, match=f"Did you mean '{meant}'"):
        ledger.entries(**{typed: "x"})
    assert list(ledger.entries(customer="x")) == []
    record(ledger, **{typed: "x"})
    assert [entry.id for entry in ledger.entries(**{typed: "x"})] == ["R-002"]
