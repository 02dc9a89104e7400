"""The typed reader of stored runs, on entries that people have edited."""

import pytest

from reflectory.ledger import Ledger
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import AttemptFields, RunFields

JUNK = [None, True, -3, 0.5, "", "text", [], [1, "a", {}], {"a": 1}]
OF_AN_ENTRY = ("run_id", "task", "name", "scope", "created_at", "updated_at", "related_entries", "suspended_by")


def read_everything(view):
    return [getattr(view, name) for name, member in vars(type(view)).items() if isinstance(member, property)]


@pytest.mark.parametrize("junk", JUNK, ids=repr)
def test_no_value_in_any_field_makes_the_reader_raise(junk):
    doc = dict.fromkeys((*RunFields.model_fields, *OF_AN_ENTRY, "feedback"), junk) | {"id": "R-001"}
    read_everything(StoredRun(doc))

    part = dict.fromkeys((*AttemptFields.model_fields, "correct", "answer", "note", "kind", "total_tokens"), junk)
    run = StoredRun(doc | {"attempts": [part, 7], "issues": [part], "usage": part, "feedback": part})
    for view in (run, run.feedback, run.usage, *run.attempts, *run.issues):
        read_everything(view)


def test_a_value_of_the_wrong_type_reads_as_missing_and_can_still_be_shown():
    run = StoredRun({"task": 42, "confidence": 7, "attempts": "two", "scope": 7})
    assert (run.task, run.confidence, run.attempts) == (None, None, [])
    assert run.as_written("task") == 42
    assert run.scope == "7"


def test_the_feedback_of_an_import_is_no_verdict_here_but_still_withdraws_the_run():
    run = StoredRun({"run_id": "r", "unconfirmed_import": True, "feedback": {"correct": False}})
    assert run.verdict is None
    assert run.is_withdrawn


def test_an_unknown_field_survives_a_rerun_and_feedback():
    ledger, told = Ledger(), {"task": "Say yes.", "name": None, "scope": None, "summary": ""}
    entry = ledger.record_run("r", **told, fields={"output": "yes", "ticket": {"id": 7}})
    ledger.record_run("r", **told, fields={"output": "Yes"})
    assert ledger.feedback(entry.id, correct=True).ticket == {"id": 7}
