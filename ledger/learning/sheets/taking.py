"""Taking a sheet: every row is checked, then the verdicts are stored together, and then the paused runs go on."""

import dataclasses
import functools
from types import EllipsisType
from typing import Any, Protocol

from reflectory.ledger.decisions import AlreadyDecidedError
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.learning.learner import Learning
from reflectory.ledger.learning.sheets.fields import new_fields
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

    def vet(self, run: StoredRun, correct: bool | None, answer: Any, fields: Doc | None) -> Doc:
        """The arguments for `feedback`. It raises `UsageError` for an answer that the agent could not give."""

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
    of_fields: dict[str, list[FilledRow]] = {}
    runs: dict[str, StoredRun] = {}
    for row in read_sheet(source, by):
        with naming(row.where):
            run = runs[row.id] = runs.get(row.id) or StoredRun.of(ledger.require_run(row.id, scope=scope))
            if row.field:
                of_fields.setdefault(row.id, []).append(row)
            elif not is_reply(run, row):
                said = agent.vet(run, row.correct, row.answer, None) if agent else {}
                verdicts.append(dataclasses.replace(row, **said))
            elif reply := new_reply(run, row, redact):
                if agent is None:
                    raise UsageError(f"{run.id} is paused, and only its agent can go on. Add --agent FILE.py:NAME.")
                agent.check_reply(run, reply)
                replies.append((row, run, reply))

    with ledger.store.transaction():
        new_verdicts = sum(_take_verdict(ledger, row, redact) for row in verdicts)
        new_verdicts += sum(_take_fields(ledger, agent, rows, redact) for rows in of_fields.values())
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
            ledger.feedback(run.id, **said, record=row.record, by=row.by, scope=run.scope, redact=redact)
    return bool(said)


def _take_fields(ledger: Learning, agent: SheetAgent | None, rows: list[FilledRow], redact: Redact) -> int:
    """The rows of one record. Those of one reviewer are one decision."""
    taken = 0
    for by in dict.fromkeys(row.by for row in rows):
        run, own = StoredRun.of(ledger.require_run(rows[0].id)), [row for row in rows if row.by == by]
        if new := new_fields(run, own, functools.partial(_vetted, agent, run), redact):
            with naming(own[0].where):
                ledger.feedback(run.id, **new, by=by, scope=run.scope, redact=redact)
                taken += len(new["fields"] or ())
    return taken


def _vetted(agent: SheetAgent | None, run: StoredRun, fields: Doc) -> Doc:
    return dict(agent.vet(run, None, None, fields)["fields"]) if agent else fields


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
