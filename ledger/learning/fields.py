"""A person's feedback on a record, as a verdict on each field. A field that nobody looked at gets none."""

import contextlib
import itertools
from collections.abc import Collection, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from reflectory.ledger.answers import structure_in
from reflectory.ledger.decisions import VERDICT_TYPES, too_late
from reflectory.ledger.entry import Doc, encode, part_of
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.reading import Types
from reflectory.ledger.fields.teaching import with_surroundings
from reflectory.ledger.fields.verdicts import Judging
from reflectory.ledger.queue.settling import decisions_of, require_open
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import RECORD, TYPES
from reflectory.ledger.redaction import MARK

_BY_FIELD = "by_field"
OF_FIELDS = ("fields", "partial", RECORD, _BY_FIELD)
"""What feedback has on a record: the verdicts, whether some are open, the corrected record, and how they came."""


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


def judging_of(run: StoredRun) -> Judging:
    """With the verdicts so far. An agent without an output type may have answered in JSON too."""
    if (record := run.record if run.record is not None else structure_in(run.output or "")) is None:
        raise UsageError(f"The answer of {run.id} is no record, so it has no fields. Give the right one as the answer.")
    return Judging(record, run.feedback.fields, Types(part_of(run.doc, TYPES)))


def adds_to_the_fields(run: StoredRun, said: Doc) -> bool:
    """A bare yes or no after verdicts on single fields is about the others, and must not undo a correction."""
    return "fields" in said or ("correct" in said and "answer" not in said and run.feedback.doc.get(_BY_FIELD) is True)


def require_unjudged(run: StoredRun, keys: Collection[str], stamp: object) -> None:
    """As `require_open`, but a reviewer is not late for a field that nobody has judged since they looked."""
    decisions = [each for each in decisions_of(run) if each.type in VERDICT_TYPES and each.asked == run.output]
    since = list(itertools.dropwhile(lambda each: each.stamp != str(stamp).strip().lower(), decisions))
    starts = {key.rsplit(".", cut)[0] for key in keys for cut in range(key.count(".") + 1)}
    for decision in reversed(since):
        theirs = (key.rsplit(".", cut)[0] for key in decision.fields for cut in range(key.count(".") + 1))
        if not decision.fields or not starts.isdisjoint(decision.fields) or any(key in keys for key in theirs):
            raise too_late(decision, f"To replace that verdict, look at {run.id} again.")
    require_open(run, None if since else stamp)


def without_secrets(run: StoredRun, fields: Doc) -> Doc:
    """What a person said, as it is put on record."""
    judging = judging_of(run)
    secret = [key for key, value in fields.items() if judging.types.of(judging.path_of(key)) == "secret"]
    return fields | {key: MARK for key in secret if not isinstance(fields[key], bool)}


def on_some_fields(run: StoredRun, said: Doc) -> Doc:
    """The feedback that these fields make, together with the earlier ones. `correct=True` confirms all the others."""
    judging = judging_of(run)
    run.doc[RECORD] = judging.record
    for key, value in said.get("fields", {}).items():
        is_hidden = isinstance(value, str) and MARK in value  # Two secrets look the same here, so it may be another.
        judging.take(key, False if is_hidden else value)
    if said.get("correct") or (run.verdict and not run.feedback.fields):
        judging.confirm_the_rest()
    is_complete, is_wrong = judging.is_complete, judging.is_wrong
    told = {name: said[name] for name in ("note",) if name in said} | _kept(run, judging) | {_BY_FIELD: True}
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
        with contextlib.suppress(UsageError):  # Without its agent, an answer that has the aliases cannot be read.
            right = judging_of(run).types.read((), structure_in(said.answer or ""))
    if isinstance(right, type(run.record)):
        said.doc.update(of_a_reply(run, {RECORD: right}))
        if said.correct is False and all(each.get("right") for each in said.fields.values()):
            del said.doc["fields"]  # It differs where the entry cannot see, as in a secret.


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
