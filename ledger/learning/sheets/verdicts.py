"""What a row of a sheet adds to the verdict and the note that its run has."""

from collections.abc import Sequence
from typing import Any

from reflectory.ledger.answers import digest_of, is_own_answer, spelling
from reflectory.ledger.decisions import VERDICT_TYPES, too_late
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.verdicts import Judging
from reflectory.ledger.learning.feedback import read_feedback
from reflectory.ledger.learning.fields import judging_of, require_unjudged
from reflectory.ledger.queue.fields import EMPTY
from reflectory.ledger.queue.settling import decisions_of, require_open
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import Redact, scrub
from reflectory.ledger.transfer.sheet import FilledRow, naming

_GIVE_THE_ANSWER = (*VERDICT_TYPES, "answer", "accept")


def new_feedback(run: StoredRun, row: FilledRow, redact: Redact) -> Doc:
    """The arguments for `feedback`, or none if the row only repeats what stands. It raises for a row that is late."""
    said = scrub(read_feedback(row.correct, row.answer, row.note), secrets=redact)
    has_verdict = "correct" in said or "answer" in said
    is_old_note = row.note is None or _is_on_record(run, said["note"])
    if has_verdict and is_old_note and _stands(run, said):
        return {}
    _require_current(run, row)
    if is_old_note and not has_verdict:
        return {}
    # A note that has been replaced since does not come back with a verdict that was added to its row.
    is_replaced = is_old_note and said.get("note") != run.feedback.note
    return {"correct": row.correct, "answer": row.answer, "note": None if is_replaced else row.note, "stamp": row.stamp}


def said_of_field(judging: Judging, row: FilledRow) -> Doc:
    """What one row says, as `fields=` takes it. Yes on a list's row confirms only its length."""
    key = str(row.field)
    own = judging.value_of(key)
    if row.approve is not None:
        raise UsageError(f"{key} is a field, and has no call to approve. Judge it under `correct`.")
    if row.answer is not None:  # As text, since a spreadsheet's True is a value and no verdict.
        said: Any = None if (text := str(row.answer).strip()).casefold() == EMPTY else text
    elif row.correct is None:
        return {}
    elif isinstance(own, bool):
        said = "yes" if own == row.correct else "no"
    elif row.correct and (own is None or isinstance(own, list)):
        said = None if own is None else len(own)
    else:
        said = row.correct
    judging.take(key, said)
    if row.correct is not None and row.correct != judging.verdicts.get(key, {}).get("right", False):
        raise UsageError(f"`correct` and `answer` disagree about {key}. Empty one of the two cells.")
    return {key: said}


def new_fields(run: StoredRun, rows: Sequence[FilledRow], redact: Redact) -> Doc:
    """The arguments for `feedback`, or none if the rows of this record only repeat what stands."""
    standing, judging, said = run.feedback.fields, judging_of(run), Doc()
    for row in rows:
        with naming(row.where):
            said |= said_of_field(judging, row)
    verdicts = scrub(judging.verdicts, secrets=redact, ours="")
    changed = [key for key, each in verdicts.items() if _gist(each) != _gist(standing.get(key, {}))]
    touched = {key.rsplit(".", cut)[0] for key in changed for cut in range(key.count(".") + 1)}
    fresh = {key: value for key, value in said.items() if key in touched or (changed and not judging.has(key))}
    for row in (row for row in rows if row.field in fresh):
        with naming(row.where):  # A row with no stamp counts as made before any verdict.
            require_unjudged(run, [str(row.field)], row.stamp or next((e.stamp for e in decisions_of(run)), None))
    notes = [row.note for row in rows if row.note and not _is_on_record(run, scrub(row.note, secrets=redact))]
    return {"fields": fresh or None, "note": " ".join(dict.fromkeys(notes)) or None} if fresh or notes else {}


def _gist(verdict: Doc) -> str:
    return spelling([verdict.get(name) for name in ("right", "value", "extra")])


def _is_on_record(run: StoredRun, note: str) -> bool:
    return note in (run.feedback.note, *(decision.message for decision in decisions_of(run)))


def _stands(run: StoredRun, said: Doc) -> bool:
    """Whether the run has this verdict already, with the same right answer."""
    correct = said["correct"] if "correct" in said else is_own_answer(run, said["answer"])
    if correct != run.feedback.correct:
        return False
    own = run.output if correct else None
    return digest_of(said.get("answer") or own or "") == digest_of(run.feedback.answer or own or "")


def _require_current(run: StoredRun, row: FilledRow) -> None:
    """A row with no stamp cannot show that it was made after a verdict, so it counts as made before."""
    settling = [decision for decision in decisions_of(run) if decision.type in _GIVE_THE_ANSWER]
    if settling and row.stamp != run.stamp:
        raise too_late(settling[-1], f"Take the row out. To replace that decision, give feedback on {run.id}.")
    require_open(run, row.stamp)
