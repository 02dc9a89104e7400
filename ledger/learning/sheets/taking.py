"""Taking a sheet: every row is checked, then the verdicts are stored together, and then the paused runs go on."""

import dataclasses
from types import EllipsisType
from typing import Any, Protocol

from reflectory.ledger.decisions import AlreadyDecidedError
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.learning.learner import Learning
from reflectory.ledger.learning.sheets.replies import is_reply, new_reply
from reflectory.ledger.learning.sheets.verdicts import new_feedback
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import Redact
from reflectory.ledger.transfer.sheet import FilledRow, naming, read_sheet
from reflectory.ledger.transfer.tables import Source

_PARTLY_TAKEN = "The sheet's verdicts and the replies above this row were taken. Read it again for the rest."


class SheetAgent(Protocol):
    """What only the agent can do for a sheet. A `reply` holds arguments of `Agent.resume`."""

    @property
    def redact(self) -> Redact: ...

    def vet(self, run: StoredRun, correct: bool | None, answer: Any) -> tuple[bool | None, Any]:
        """The verdict and the answer to store. It raises `UsageError` for an answer that the agent could not give."""

    def check_reply(self, run: StoredRun, reply: Doc) -> None:
        """Raise if `resume` would refuse the reply."""

    def resume(self, run: StoredRun, reply: Doc) -> None: ...


def take_sheet(
    ledger: Learning, source: Source, *, scope: str | EllipsisType | None, by: str | None, agent: SheetAgent | None
) -> tuple[int, int]:
    """Returns how many verdicts and how many replies were new."""
    redact = agent.redact if agent else True
    verdicts: list[FilledRow] = []
    replies: list[tuple[FilledRow, StoredRun, Doc]] = []
    for row in read_sheet(source, by):
        with naming(row.where):
            run = StoredRun.of(ledger.require_run(row.id, scope=scope))
            if not is_reply(run, row):
                correct, answer = agent.vet(run, row.correct, row.answer) if agent else (row.correct, row.answer)
                verdicts.append(dataclasses.replace(row, correct=correct, answer=answer))
            elif reply := new_reply(run, row, redact):
                if agent is None:
                    raise UsageError(f"{run.id} is paused, and only its agent can go on. Add --agent FILE.py:NAME.")
                agent.check_reply(run, reply)
                replies.append((row, run, reply))

    with ledger.store.transaction():
        new_verdicts = sum(_take_verdict(ledger, row, redact) for row in verdicts)
        for row, run, reply in replies:
            if row.note and "hint" not in reply:  # Beside an answer, a note is a lesson, as on any other row.
                with naming(row.where):
                    ledger.feedback(run.id, note=row.note, by=row.by, scope=run.scope, redact=redact)
    return new_verdicts, sum(_take_reply(ledger, agent, *each) for each in replies) if agent else 0


def _take_verdict(ledger: Learning, row: FilledRow, redact: Redact) -> bool:
    """The run is read again inside the transaction, since somebody may have judged it after its row was checked."""
    with naming(row.where):
        run = StoredRun.of(ledger.require_run(row.id))
        if said := new_feedback(run, row, redact):
            ledger.feedback(run.id, **said, by=row.by, scope=run.scope, redact=redact)
    return bool(said)


def _take_reply(ledger: Learning, agent: SheetAgent, row: FilledRow, run: StoredRun, reply: Doc) -> bool:
    with naming(row.where, _PARTLY_TAKEN):
        try:
            agent.resume(run, reply)
        except AlreadyDecidedError:
            # Somebody was faster. That is no error if they gave this very reply, as by reading the same sheet.
            if new_reply(StoredRun.of(ledger.require_run(row.id)), row, agent.redact):
                raise
            return False
    return True
