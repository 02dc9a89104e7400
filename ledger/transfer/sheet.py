"""The review sheet as a file: a row for each run or field that waits, and what people filled in."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from reflectory.ledger.decisions import as_name
from reflectory.ledger.entry import Doc, Entry, standard_id
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.queue import wording
from reflectory.ledger.queue.fields import open_fields
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.switches import require_switches
from reflectory.ledger.transfer.spreadsheet import as_typed_in, write_csv
from reflectory.ledger.transfer.tables import GIVEN, Row, Source, read_table

COLUMNS = (
    *("id", "task", "context", "history", "steps", "waiting", "question", "output", "why"),
    *("correct", "answer", "approve", "note", "by", "stamp", "source", "confidence"),
)
_WITH_FIELDS = (*COLUMNS[: COLUMNS.index("output")], "field", "output", "passage", *COLUMNS[COLUMNS.index("why") :])
NOTHING_TAKEN = "Nothing was taken from the sheet."
_SAID = ("correct", "answer", "approve", "note")
_YES = ("yes", "y", "true", "ok", "1", "1.0", "✓", "✔")
_NO = ("no", "n", "false", "0", "0.0", "✗", "✘")
_YES_AND_NO = {
    "correct": ((*_YES, "right", "correct"), (*_NO, "wrong", "incorrect")),
    "approve": ((*_YES, "approve", "approved"), (*_NO, "decline", "declined")),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class FilledRow:
    """What a person wrote on one row. Two are equal if they say the same of the same thing."""

    id: str
    field: str | None
    stamp: str | None
    correct: bool | None
    answer: Any
    approve: bool | None
    note: str | None
    by: str | None = dataclasses.field(compare=False)
    waiting: str | None = dataclasses.field(compare=False)
    """The calls, as the row shows them."""
    output: str | None = dataclasses.field(compare=False)
    where: str = dataclasses.field(compare=False)
    record: Any = None
    """The answer as the agent's output type reads it."""


def row_of(entry: Entry) -> Doc:
    run = StoredRun.of(entry)
    return dict.fromkeys(COLUMNS) | {
        "id": entry.id,
        "task": entry.task,
        "context": wording.sources(run) or None,
        "history": wording.history(run) or None,
        "steps": wording.steps(run) or None,
        "waiting": wording.calls(run) or None,
        "question": wording.question(run) or None,
        "output": entry.output,
        "why": wording.why_with_reasons(run),
        "stamp": entry.stamp,
        "source": entry.source,
        "confidence": None if run.confidence is None else round(run.confidence, 3),
    }


def rows_of(entry: Entry) -> list[Doc]:
    """A record whose fields wait has a row for each. Only the first has the document."""
    whole = row_of(entry)
    shared = {name: whole[name] for name in ("id", "stamp", "source")}
    rows = [
        shared
        | {"field": each.key, "output": each.value, "passage": each.passage or None, "why": each.why}
        | {"confidence": each.confidence and round(each.confidence, 3)}
        for each in open_fields(StoredRun.of(entry))
    ]
    return [whole | rows[0], *rows[1:]] if rows else [whole]


def table_of(entries: Iterable[Entry]) -> tuple[tuple[str, ...], list[Doc]]:
    """The columns, and the rows. Only a sheet with fields has the columns for them."""
    rows = [row for entry in entries for row in rows_of(entry)]
    columns = _WITH_FIELDS if any("field" in row for row in rows) else COLUMNS
    return columns, [dict.fromkeys(columns) | row for row in rows]


def write_sheet(entries: Iterable[Entry], path: Path, *, overwrite: bool) -> int:
    require_switches(overwrite=overwrite)
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise UsageError(f"A review sheet is written to a .csv file, not to {path}.")
    if path.exists() and path.stat().st_size and not overwrite and not _is_blank_sheet(path):
        raise UsageError(
            f"{path} exists, and may hold people's work. It was left alone; give another file name, or "
            "pass overwrite=True (--overwrite)."
        )
    return write_csv(*table_of(entries), path)


def read_sheet(source: Source, by: str | None) -> list[FilledRow]:
    """The rows that say something, one for each run or field. `by` stands for the rows that name nobody."""
    by, table = as_name(by), read_table(source, ("id", "field", *_SAID, "by", "stamp", "waiting", "output"))
    if table.columns or table.name != GIVEN:
        given = next((column for column in _SAID for row in table.rows if column in row.cells), "correct")
        for column in ("id", given):
            table.require(column, "Give a sheet that `review` exported.")
    rows: dict[tuple[str, str | None], FilledRow] = {}
    for row in filter(_is_filled, table.rows):
        with naming(row.where):
            filled = _filled(row, by)
            if (first := rows.setdefault((filled.id, filled.field), filled)) != filled:
                raise UsageError(f"{first.where} says something else of {filled.id}. Keep one of the two rows.")
    return list(rows.values())


@contextlib.contextmanager
def naming(where: str, consequence: str = NOTHING_TAKEN) -> Iterator[None]:
    """Put a row's place in the message of an error. The error keeps its type, and the decision that it may hold."""
    try:
        yield
    except (UsageError, LedgerError) as error:
        error.args = (f"{where}: {error} {consequence}", *error.args[1:])
        raise


def _is_filled(row: Row) -> bool:
    return any(row.cells.get(column) is not None for column in _SAID)


def _filled(row: Row, by: str | None) -> FilledRow:
    cells = {column: _as_typed(cell) for column, cell in row.cells.items() if cell is not None}
    texts = {column: str(cell).strip() for column, cell in cells.items()}
    if "id" not in texts:
        raise UsageError("This row is filled in and has no id.")
    return FilledRow(
        id=standard_id(texts["id"]),
        field=texts.get("field") or None,
        stamp=texts.get("stamp", "").lower() or None,
        correct=_yes_or_no("correct", texts.get("correct")),
        answer=cells.get("answer"),
        approve=_yes_or_no("approve", texts.get("approve")),
        note=texts.get("note"),
        by=as_name(texts.get("by", by)),
        waiting=texts.get("waiting"),
        output=texts.get("output"),
        where=row.where,
    )


def _as_typed(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer():  # A column of whole numbers with a gap in it.
        return int(cell)
    return as_typed_in(cell) if isinstance(cell, str) else cell


def _yes_or_no(column: str, text: str | None) -> bool | None:
    if text is None:
        return None
    word, (yes, no) = text.rstrip(".!").casefold(), _YES_AND_NO[column]
    if word not in (*yes, *no):
        raise UsageError(f"{column} is {text!r}. Write yes or no, or leave it empty.")
    return word in yes


def _is_blank_sheet(path: Path) -> bool:
    """Whether the file is a sheet of any version, with no column of somebody's own and nothing filled in."""
    try:
        table = read_table(path, _WITH_FIELDS)
    except UsageError:
        return False
    is_sheet = {"id", "why", "correct", "stamp"} <= set(table.columns) <= set(_WITH_FIELDS)
    return is_sheet and not any(map(_is_filled, table.rows))
