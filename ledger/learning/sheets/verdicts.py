"""What a row of a sheet adds to the verdict and the note that its run has."""

from reflectory.ledger.answers import digest_of, is_own_answer
from reflectory.ledger.decisions import VERDICT_TYPES, too_late
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.learning.feedback import read_feedback
from reflectory.ledger.learning.sheets.slips import require_untouched
from reflectory.ledger.queue.settling import decisions_of, require_open
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import Redact, scrub
from reflectory.ledger.transfer.sheet import FilledRow

_GIVE_THE_ANSWER = (*VERDICT_TYPES, "answer", "accept")


def new_feedback(run: StoredRun, row: FilledRow, redact: Redact) -> Doc:
    """The arguments for `feedback`, or none if the row only repeats what stands. It raises for a row that is late."""
    said = scrub(read_feedback(row.correct, row.answer, row.note), secrets=redact)
    has_verdict = "correct" in said or "answer" in said
    is_old_note = row.note is None or is_on_record(run, said["note"])
    if has_verdict and is_old_note and _stands(run, said):
        return {}
    _require_current(run, row)
    if has_verdict and row.stamp and run.open_fields:  # It is a row of a field, which would now speak for them all.
        raise UsageError(f"{run.id} is judged field by field, and this row has nothing under `field`. Put that back.")
    require_untouched(row, run.output)
    if is_old_note and not has_verdict:
        return {}
    # A note that has been replaced since does not come back with a verdict that was added to its row.
    is_replaced = is_old_note and said.get("note") != run.feedback.note
    return {"correct": row.correct, "answer": row.answer, "note": None if is_replaced else row.note, "stamp": row.stamp}


def is_on_record(run: StoredRun, note: str) -> bool:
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
