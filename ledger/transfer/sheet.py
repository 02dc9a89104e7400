"""The review sheet: runs written out for people to judge in a spreadsheet, and their verdicts read back."""

from collections.abc import Callable, Iterable
from pathlib import Path
from types import EllipsisType
from typing import Any, Protocol

from reflectory.ledger.display.entries import why_reviewed
from reflectory.ledger.entry import Doc, Entry
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import CONTEXT
from reflectory.ledger.redaction import Redact
from reflectory.ledger.stores.base import Store
from reflectory.ledger.transfer.spreadsheet import as_typed_in, write_csv
from reflectory.ledger.transfer.tables import GIVEN, Row, Source, read_table

COLUMNS = ("id", "task", "context", "output", "why", "correct", "answer", "note", "stamp", "source", "confidence")
_SAID = ("correct", "answer", "note")
_VERDICTS = dict.fromkeys(("yes", "y", "true", "right", "correct", "ok", "1", "1.0", "✓", "✔"), True)
_VERDICTS |= dict.fromkeys(("no", "n", "false", "wrong", "incorrect", "0", "0.0", "✗", "✘"), False)

Vet = Callable[[Entry, bool | None, Any], Any]
"""Takes an entry, the verdict and the answer, and gives the answer to store or raises `UsageError`."""


class Judged(Protocol):
    store: Store

    def require_run(self, entry_id: str, *, scope: str | EllipsisType | None) -> Entry: ...
    def feedback(
        self,
        entry_id: str,
        *,
        correct: bool | None,
        answer: object,
        note: str | None,
        scope: str | None,
        redact: Redact,
    ) -> Entry: ...


def row_of(entry: Entry) -> Doc:
    run = StoredRun.of(entry)
    last_issue = [str(issue.message) for issue in run.issues[-1:]]
    why = "" if run.succeeded else " ".join([*last_issue, f"(stopped: {run.as_written('stop_reason')})"])
    shown = {"id": entry.id, "task": entry.task, "context": run.as_written(CONTEXT), "output": entry.output}
    shown |= {"why": why_reviewed(run) or why, "source": entry.source}
    shown["confidence"] = None if run.confidence is None else round(run.confidence, 3)
    return shown | dict.fromkeys(_SAID) | {"stamp": entry.stamp}


def write_sheet(entries: Iterable[Entry], path: Path, *, overwrite: bool) -> int:
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise UsageError(f"A review sheet is written to a .csv file, not to {path}.")
    if path.exists() and path.stat().st_size and not overwrite and not _is_blank_sheet(path):
        raise UsageError(
            f"{path} exists, and may hold people's work. It was left alone; give another file name, or "
            "pass overwrite=True (--overwrite)."
        )
    return write_csv(COLUMNS, map(row_of, entries), path)


def read_sheet(
    ledger: Judged, source: Source, *, scope: str | EllipsisType | None, vet: Vet | None = None, redact: Redact = True
) -> int:
    """Take the verdicts of a sheet, all or none. Returns how many were new. A row left empty says nothing."""
    table = read_table(source, ("id", *_SAID, "stamp"))
    if table.columns or table.name != GIVEN:
        given = next((column for column in _SAID for row in table.rows if column in row.cells), "correct")
        for column in ("id", given):
            table.require(column, "Give a sheet that `review` exported.")
    verdicts: dict[str, tuple[Row, Entry, Doc]] = {}
    row = Row("The sheet", {})
    try:
        for row in table.rows:
            if any(row.cells.get(column) is not None for column in _SAID):
                entry, said = _verdict(ledger, row, scope, vet)
                first, _, earlier = verdicts.setdefault(entry.id, (row, entry, said))
                if earlier != said:
                    raise UsageError(f"{first.where} says something else of {entry.id}. Keep one of the two rows.")
        changed = 0
        with ledger.store.transaction():
            for row, entry, said in verdicts.values():  # noqa: B007
                if _is_news(run := StoredRun.of(entry), said):
                    ledger.feedback(entry.id, **said, scope=run.scope, redact=redact)
                    changed += 1
    except (UsageError, LedgerError) as error:
        raise type(error)(f"{row.where}: {error} No verdict was taken.") from None
    return changed


def _verdict(ledger: Judged, row: Row, scope: str | EllipsisType | None, vet: Vet | None) -> tuple[Entry, Doc]:
    cells = {name: as_typed_in(cell) if isinstance(cell, str) else cell for name, cell in row.cells.items()}
    if cells.get("id") is None:
        raise UsageError("This row has a verdict and no id.")
    entry = ledger.require_run(str(cells["id"]).strip(), scope=scope)
    if cells.get("stamp") is not None and str(cells["stamp"]).strip().lower() != entry.stamp:
        raise UsageError(
            f"{entry.id} is not the run that this row shows: it is of another ledger, or has changed since. "
            "Take the row out, or export the sheet again."
        )
    word, answer, note = (cells.get(column) for column in _SAID)
    correct = None if word is None else _VERDICTS.get(str(word).strip().rstrip(".!").casefold())
    if word is not None and correct is None:
        raise UsageError(f"correct is {word!r}. Write yes or no, or leave it empty.")
    if isinstance(answer, float) and answer.is_integer():  # A column of whole numbers with a gap in it.
        answer = int(answer)
    answer = vet(entry, correct, answer) if vet else answer
    return entry, {"correct": correct, "answer": answer, "note": None if note is None else str(note)}


def _is_news(run: StoredRun, said: Doc) -> bool:
    """Reading a sheet again must not make its verdicts newer than those given since."""
    earlier = run.feedback_from_anywhere
    return any(value is not None and str(value) != str(earlier.as_written(name)) for name, value in said.items())


def _is_blank_sheet(path: Path) -> bool:
    try:
        table = read_table(path, COLUMNS)
    except UsageError:
        return False
    unused = not any(row.cells.get(column) for row in table.rows for column in _SAID)
    return unused and tuple(table.columns) in (COLUMNS, COLUMNS[:-2])  # Sheets were once without the last two.
