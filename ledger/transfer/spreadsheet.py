"""Export entries as a CSV file that a spreadsheet opens as text, whatever a user or a model wrote."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from reflectory.ledger.entry import Doc, encode
from reflectory.ledger.queue import wording
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.journal import explained
from reflectory.ledger.transfer.files import refuse_foreign, replacing

_COLUMNS = (
    *("id", "title", "status", "created_at", "updated_at", "goal_id", "related_entries", "start", "due", "duration"),
    *("energy_zone", "energy_match", "tags", "notes", "name", "scope", "task", "output", "outcome", "stop_reason"),
    *("score", "verified", "attempts", "tokens", "seconds", "issues", "lesson", "correct", "correction", "note"),
    *("source", "confidence", "needs_review", "max_error", "doubt", "state", "waiting", "question", "decisions"),
)
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")
_CELL_LIMIT = 32_000  # Excel spills a longer cell into the next rows.


def export_csv(docs: Iterable[Doc], path: Path, *, overwrite: bool) -> int:
    if not overwrite:
        refuse_foreign(path, ",".join(f'"{column}"' for column in _COLUMNS[:6]).encode())
    return write_csv(_COLUMNS, (_flat(StoredRun(doc)) for doc in docs), path)


def write_csv(columns: Sequence[str], rows: Iterable[Doc], path: Path) -> int:
    count = 0
    # Excel needs the byte-order mark to read UTF-8. Quotes keep a `;` or a tab from starting a new cell.
    with (
        explained(path),
        replacing(path) as draft,
        draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        for row in rows:
            writer.writerow(_cell(row.get(column)) for column in columns)
            count += 1
    return count


def as_typed_in(text: str) -> str:
    """A cell without the apostrophe that keeps it from being a formula."""
    return text[1:] if text.startswith("'") and text[1:].lstrip().startswith(_FORMULA_SIGNS) else text


def fitted(text: str) -> str:
    """As much of a text as a cell holds. A cut is marked, and says where the rest is."""
    if len(text) <= _CELL_LIMIT:
        return text
    mark = f"… [cut; {len(text)} characters in all. `reflectory show` with this row's id has the rest]"
    return text[: _CELL_LIMIT - len(mark)] + mark


def _flat(entry: StoredRun) -> Doc:
    feedback = entry.feedback_from_anywhere
    return {"title": entry.as_written("action"), **entry.doc} | {
        "attempts": len(entry.attempts) or None,
        "tokens": entry.usage.as_written("total_tokens"),
        "issues": [issue.kind for issue in entry.issues],
        "correct": feedback.as_written("correct"),
        "correction": feedback.as_written("answer"),
        "note": feedback.as_written("note"),
        "state": wording.state(entry),
        "waiting": wording.calls(entry),
        "question": wording.question(entry),
        "decisions": "\n\n".join(wording.decisions(entry)),
    }


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return "" if value is None else value
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    text = fitted((value if isinstance(value, str) else encode(value)).replace("\0", "\\x00"))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) or text.startswith(("\t", "\r")) else text
