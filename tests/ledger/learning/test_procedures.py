import pytest

from reflectory.ledger import Ledger, NotFoundError, UsageError
from reflectory.ledger.learning.teaching import Example

OWNER = {"name": "agent", "scope": None}
CALLS = [{"tool": "refund", "args": {"order": "O-1"}, "result": "done"}]
TASK = "Refund the late order O-1"


def record(ledger, run_id="r", task=TASK, scope=None, **fields):
    fields = {"outcome": "success", "output": "Refunded.", "calls": CALLS} | fields
    return ledger.record_run(run_id, task=task, name="agent", scope=scope, summary="", fields=fields)


def found(ledger, task="Refund the late order O-2", **options):
    return [procedure.id for procedure in ledger.procedures(task, **OWNER | options)]


def test_a_run_teaches_its_calls_once_it_is_confirmed_and_until_it_is_corrected(ledger):
    run = record(ledger)
    assert found(ledger) == []
    ledger.feedback(run.id, correct=True)
    (procedure,) = ledger.procedures("Refund the late order O-2", **OWNER)
    assert (procedure.id, procedure.task, procedure.answer, procedure.calls) == (run.id, TASK, "Refunded.", CALLS)
    ledger.feedback(run.id, answer="It was not late.")
    assert found(ledger) == []
    assert [memory.text for memory in ledger.recall(TASK, **OWNER)] == ["It was not late."]


def test_forgotten_and_suspended_runs_teach_no_calls(ledger):
    first = record(ledger, proved=True)
    second = record(ledger, "r2", "Refund the late order O-3", proved=True, recalled=[first.id])
    record(ledger, "r3", "Refund the late order O-4", proved=True, calls=None)
    assert sorted(found(ledger)) == [first.id, second.id]
    ledger.forget(first.id)
    assert found(ledger) == []


def test_an_example_may_teach_doing_nothing_and_need_have_no_answer(ledger):
    ledger.add_examples([Example(TASK, calls=CALLS), Example("Refund nothing that came on time", calls=[])], **OWNER)
    best, other = ledger.procedures("Refund nothing that came early", **OWNER)
    assert (best.calls, best.answer, other.calls) == ([], "", CALLS)
    assert ledger.recall(TASK, **OWNER) == []


def test_only_shared_examples_cross_a_scope_and_a_scopes_own_comes_first(ledger):
    ledger.add_examples([Example(TASK, "for all", calls=CALLS)], shared=True, **OWNER)
    ledger.add_examples([Example("Refund the late parcel", "for none", calls=CALLS)], **OWNER)
    ledger.add_examples([Example(TASK, "for b")], name="agent", scope="b")
    assert [memory.text for memory in ledger.recall(TASK, name="agent", scope="a")] == ["for all"]
    assert [memory.text for memory in ledger.recall(TASK, name="agent", scope="b")] == ["for b"]
    assert found(ledger, scope="a") == ["R-001"]
    assert found(ledger, name="other") == []
    with pytest.raises(NotFoundError):
        ledger.forget("R-001", scope="a")
    with pytest.raises(UsageError, match="every scope"):
        ledger.add_examples([Example(TASK, "x")], name="agent", scope="a", shared=True)


def test_a_held_out_task_recalls_nothing_of_its_own(ledger):
    ledger.add_examples([Example(TASK, "yes", calls=CALLS), Example("Refund the late parcel", "no", calls=[])], **OWNER)
    ledger.feedback(record(ledger).id, note="The late order gets a yes")
    asked = TASK.upper() + "?"
    assert [memory.text for memory in ledger.recall(asked, held_out=True, **OWNER)] == ["no"]
    assert found(ledger, asked, held_out=True) == ["R-002"]
    assert len(ledger.recall(asked, **OWNER)) == 3


def test_teaching_again_adds_nothing_and_a_new_answer_replaces_the_old(ledger):
    assert [ledger.add_examples([Example(TASK, answer)], **OWNER) for answer in ("a", "a", "b")] == [1, 0, 1]
    assert [memory.text for memory in ledger.recall(TASK, **OWNER)] == ["b"]
    assert len(list(ledger.entries())) == 1
    ledger.forget("R-001")
    assert (ledger.stats().tasks, ledger.stats().withdrawn, ledger.recall(TASK, **OWNER)) == (0, 0, [])


def test_an_answer_that_redaction_changed_is_not_taught_and_the_person_is_told():
    ledger = Ledger()
    with pytest.warns(UserWarning, match="R-001, so it will not be recalled"):
        ledger.feedback(record(ledger).id, answer="Log in with password=hunter2-x9")
    assert ledger.recall(TASK, **OWNER) == []


def test_redacted_calls_are_no_procedure_and_imported_examples_wait_for_trust(tmp_path):
    calls = [{"tool": "log_in", "args": {"password": "hunter2-x9"}}]
    with Ledger(tmp_path / "theirs") as theirs:
        with pytest.warns(UserWarning, match="Redaction changed"):
            theirs.add_examples([Example(TASK, "ok", calls=calls)], **OWNER)
        assert (found(theirs), len(theirs.recall(TASK, **OWNER))) == ([], 1)
        assert "hunter2" not in str(theirs.get("R-001").to_dict())
    ours = Ledger()
    ours.load(tmp_path / "theirs")
    assert ours.recall(TASK, **OWNER) == []
