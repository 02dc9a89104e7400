"""What a row of a sheet replies to a paused run."""

from collections.abc import Sequence

from reflectory.ledger.answers import digest_of, visible
from reflectory.ledger.decisions import Decision, too_late
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.learning.feedback import read_feedback
from reflectory.ledger.queue import wording
from reflectory.ledger.queue.settling import WITHOUT_A_THREAD
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import Redact, scrub
from reflectory.ledger.transfer.sheet import FilledRow
from reflectory.ledger.transfer.spreadsheet import fitted

_REPLY_TYPES = ("approve", "edit", "reject", "respond", "hint", "answer", "accept")
_EXPORT_AGAIN = "Take the row out, or export the sheet again."


def is_reply(run: StoredRun, row: FilledRow) -> bool:
    """Whether the row is about a pause, be it the one that the run is in or one that it has left."""
    return run.is_paused or row.approve is not None or bool(_replies_on_record(run, row))


def new_reply(run: StoredRun, row: FilledRow, redact: Redact) -> Doc:
    """The arguments for `resume`, or none if this reply has been given. It raises for one that is late or unclear."""
    if earlier := _replies_on_record(run, row):
        reply = _reply(row, has_calls=earlier[0].call is not None)
        is_partly_decided = any(call.id in (row.waiting or "") for call in run.waiting)
        if is_partly_decided or not _is_repeat(earlier, reply, redact):
            raise too_late(earlier[-1], _EXPORT_AGAIN)
        return {}
    _require_shown(run, row)
    return _reply(row, has_calls=bool(run.waiting)) | {"stamp": row.stamp, "by": row.by}


def _replies_on_record(run: StoredRun, row: FilledRow) -> list[Decision]:
    return [each for each in run.decisions if each.stamp == row.stamp and each.type in _REPLY_TYPES]


def _require_shown(run: StoredRun, row: FilledRow) -> None:
    """A reply counts only for the pause that its row shows."""
    resume = f"resume({run.thread_id!r}"
    if row.stamp != run.stamp and (decided := [each for each in run.decisions if each.type != "note"]):
        raise too_late(decided[-1], _EXPORT_AGAIN)
    if not run.is_paused:
        raise UsageError(f"{run.id} has no call to approve. Leave `approve` empty, and judge it under `correct`.")
    if run.thread_id is None:
        raise UsageError(f"{run.id} takes no reply from a sheet, so empty its row. {WITHOUT_A_THREAD}")
    if row.stamp != run.stamp:
        raise UsageError(f"{run.id} is paused, and this row does not have the stamp of that pause. {_EXPORT_AGAIN}")
    if run.unknown_calls and not run.waiting:
        raise UsageError(
            f"{run.id} asks whether a call took effect, which a sheet cannot say. Empty the row, and use "
            f"{resume}, happened=True or False)."
        )
    if not (run.waiting or run.question):
        raise UsageError(f"This row does not show what {run.id} asks. Call {resume}), and export the sheet again.")
    if row.approve and row.waiting and not _shows(row.waiting, wording.calls(run)):
        raise UsageError(
            "The cell under `waiting` was changed, and a sheet approves calls only as they are. To change arguments, "
            f"use {resume}, approve={{ID: {{...}}}})."
        )


def _shows(cell: str, text: str) -> bool:
    """Whether a cell still holds the text, but for a cut and for what a spreadsheet does to spaces and accents."""
    return visible(cell).split() in (visible(text).split(), visible(fitted(text)).split())


def _reply(row: FilledRow, *, has_calls: bool) -> Doc:
    if has_calls:
        if row.approve is None or row.correct is not None or row.answer is not None:
            raise UsageError(
                f"{row.id} asks for approval of calls, and has no answer to judge. Write yes or no in the column "
                "`approve`, and leave `correct` and `answer` empty."
            )
        return {"approve": row.approve, "hint": row.note}
    if row.approve is None:
        if row.answer is not None and not row.correct:
            return {"answer": row.answer}
        if row.answer is None and row.correct:
            return {"accept": True}
        if row.answer is None and row.note is not None:
            return {"hint": row.note}
    raise UsageError(
        f"{row.id} asks a question. Give one reply: the `answer`, yes under `correct` to accept its output, "
        "or a hint under `note`."
    )


def _is_repeat(earlier: Sequence[Decision], reply: Doc, redact: Redact) -> bool:
    if "approve" in reply:
        return {each.type for each in earlier} == {"approve" if reply["approve"] else "reject"}
    (kind,), last = reply, earlier[-1]
    if kind != last.type or kind == "accept":
        return kind == last.type
    text = scrub(read_feedback(None, reply[kind], None)["answer"], secrets=redact)
    return digest_of(text) == digest_of(last.answer or last.message)
