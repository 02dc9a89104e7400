"""A person's feedback on a record, as a verdict on each field. A field that nobody looked at gets none."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from reflectory.ledger.answers import structure_in
from reflectory.ledger.entry import Doc, encode
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.teaching import with_surroundings
from reflectory.ledger.fields.verdicts import Judging
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import RECORD
from reflectory.ledger.redaction import MARK

OF_FIELDS = ("fields", "partial", RECORD)
"""What feedback has on a record: the verdicts, whether they leave fields open, and the record as corrected."""


def read_fields(fields: object) -> Doc | None:
    """`fields=`, checked, as JSON."""
    if fields is None:
        return None
    if not (isinstance(fields, Mapping) and fields and all(isinstance(key, str) for key in fields)):
        raise UsageError(f'fields is {repr(fields)[:80]}. Give a mapping such as {{"total": 9.5, "date": True}}.')
    try:
        return {key: to_jsonable_python(value, by_alias=False) for key, value in fields.items()}
    except ValueError as error:
        raise UsageError(f"fields holds a value that is not JSON ({error}).") from None


def record_of(run: StoredRun) -> Any:
    """The record that a run's fields are of. An agent without an output type may have answered in JSON too."""
    if (record := run.record if run.record is not None else structure_in(run.output or "")) is None:
        raise UsageError(f"The answer of {run.id} is no record, so it has no fields. Give the right one as the answer.")
    return record


def on_some_fields(run: StoredRun, said: Doc) -> Doc:
    """The feedback that these fields make, together with the earlier ones. `correct=True` confirms all the others."""
    earlier, run.doc[RECORD] = run.feedback, record_of(run)
    judging = Judging(run.record, earlier.fields)
    if said.get("correct") or (run.verdict and not earlier.fields):
        judging.verdicts = _whole(run.record, run.record).verdicts | judging.verdicts
    for key, value in said["fields"].items():
        judging.take(key, value)
        if isinstance(value, str) and MARK in value:  # Two secrets look the same here, so it may be another one.
            judging.take(key, False)
    is_complete, is_wrong = judging.is_complete, judging.is_wrong
    told = {name: said[name] for name in ("note",) if name in said} | _kept(run, judging)
    if said.get("correct") is False and not is_wrong:
        return told | {"correct": False}
    if not is_complete:
        return told | {"partial": True} | ({"correct": False} if is_wrong else {})
    return told | {"correct": not is_wrong} | ({"answer": encode(told[RECORD])} if is_wrong else {})


def spread_over_the_fields(run: StoredRun) -> None:
    """After a verdict on the whole answer: what that says of each field."""
    said = run.feedback_from_anywhere
    right = said.doc.pop(RECORD, None)
    if run.record is None:
        return
    if not said.has_answer:
        right = run.record if said.correct else None
    elif right is None:
        right = structure_in(said.answer or "")
    if isinstance(right, type(run.record)):
        said.doc.update(of_a_reply(run, {RECORD: right}))


def of_a_reply(run: StoredRun, reply: Doc) -> Doc:
    """The verdicts that follow from the right `record`, or from a word on some `fields`."""
    if RECORD in reply:
        return _kept(run, _whole(run.record, reply[RECORD])) | {RECORD: reply[RECORD]}
    judging = Judging(run.record)
    for key in reply["fields"]:
        judging.confirm(key)
    return _kept(run, judging) | {"partial": True}


def _whole(record: Any, right: Any) -> Judging:
    judging = Judging(record)
    judging.hold_to(right)
    return judging


def _kept(run: StoredRun, judging: Judging) -> Doc:
    return {"fields": with_surroundings(judging, run.texts), RECORD: judging.corrected()}
