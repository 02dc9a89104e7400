"""Export entries as a CSV file that a spreadsheet opens as text, whatever a user or a model wrote."""

import csv
import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from reflectory.ledger.entry import Doc, encode
from reflectory.ledger.index import records
from reflectory.ledger.location import refuse_foreign
from reflectory.ledger.stores.journal import explained

_COLUMNS = (
    *("id", "title", "status", "created_at", "updated_at", "goal_id", "related_entries", "start", "due", "duration"),
    *("energy_zone", "energy_match", "tags", "notes", "name", "scope", "task", "output", "outcome", "stop_reason"),
    *("score", "verified", "attempts", "tokens", "seconds", "issues", "lesson", "correct", "correction", "note"),
)
_FORMULA_SIGNS = tuple("=+-@＝＋－＠")
_CELL_LIMIT = 32_000  # Excel spills a longer cell into the next rows.


def export_csv(docs: Iterable[Doc], path: Path, *, overwrite: bool) -> int:
    if not overwrite:
        refuse_foreign(path, ",".join(f'"{column}"' for column in _COLUMNS[:6]).encode())
    draft, count = path.with_name(f".{uuid.uuid4().hex}.new"), 0
    with explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            # Excel needs the byte-order mark to read UTF-8. Quotes keep a `;` or a tab from starting a new cell.
            with draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
                writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
                writer.writerow(_COLUMNS)
                for doc in docs:
                    row = _flat(doc)
                    writer.writerow(_cell(row.get(column)) for column in _COLUMNS)
                    count += 1
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    return count


def _flat(doc: Doc) -> Doc:
    usage, feedback = ((records([doc.get(name)]) or [{}])[0] for name in ("usage", "feedback"))
    return doc | {
        "title": doc.get("title", doc.get("action")),
        "attempts": len(records(doc.get("attempts"))) or None,
        "tokens": usage.get("total_tokens"),
        "issues": [issue.get("kind") for issue in records(doc.get("issues"))],
        "correct": feedback.get("correct"),
        "correction": feedback.get("answer"),
        "note": feedback.get("note"),
    }


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float):
        return "" if value is None else value
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    text = (value if isinstance(value, str) else encode(value)).replace("\0", "\\x00")
    if len(text) > _CELL_LIMIT:
        text = f"{text[:_CELL_LIMIT]}… [cut; {len(text)} characters in all]"
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) or text.startswith(("\t", "\r")) else text
