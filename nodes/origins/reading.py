"""Text as rows of named fields: a table by its header, and other text by what repeats in it."""

import csv
import re
from collections import defaultdict
from typing import Any

from reflectory.ledger.numerals import UNSPACED, WRITTEN_FIGURE
from reflectory.nodes.origins.spelling import DATE

VALUE = "value"
"""The field of a row that is one plain value, such as a file's name."""

WORD = "word "
"""Begins the name of a field that says only that a text has this word."""

_PARTS = "parts"
"""Where the rows are in a text that begins with a heading."""

_ID = r"[^\s@,;<>()\[\]'\"]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+|\#\d+|[A-Za-z]{1,12}[-_]?\d[\w-]*|0\d{4,}"
_TOKEN = re.compile(
    rf"""(?<![\w@.-])(?:['"]?(?P<label>[^\W\d]\w{{0,30}})['"]?\ ?[:=]\ ?['"]?)?[$€£¥]?
    (?:(?P<date>{DATE})|(?P<id>{_ID})|(?P<number>{WRITTEN_FIGURE})
    |(?P<word>(?:(?:not|no|never)\ )?[^\W\d][\w'-]*))""",
    re.VERBOSE | re.IGNORECASE,
)
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}
_COLUMN = re.compile(r"(?:[^\W\d][\w()/%.-]*(?: [\w()/%.-]+){0,2})?")
_RULE = re.compile(r"[\s|:+=-]*")
_PATH = re.compile(r"[^\s,;:=|]{0,300}[/\\_.][^\W\d][^\s,;:=|]{0,300}")
"""A path or an address, which is one value."""
_BULLET = re.compile(r"^\s*[-*•]\s+")
_BREAKS = [re.compile(each) for each in (r"\n[ \t]*\n", r"\n", r"[)\]}], ?|[;；]", r"[.!?] |。")]
"""What may stand between two rows, the plainest first."""


def rows_in(text: str) -> list[dict[str, Any]]:
    if table := _table(text):
        return table
    text = re.sub(f"[{UNSPACED}]+", r" \g<0> ", text)
    if cuts := _cuts(text):
        rows = [_fields(text[start:end]) for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
        heading = _fields(text[: cuts[0]])
        return [heading | {_PARTS: rows}] if heading else rows
    for mark in _BREAKS:
        rows = [row for piece in mark.split(text) if (row := _fields(piece))]
        if alike := _alike(rows):
            return alike
    return [_fields(text)]


def _table(text: str) -> list[dict[str, Any]]:
    """The rows of CSV or of a drawn table. Its first line is a header if it has only names, and the next has more."""
    for mark in "|\t;,":
        lines = [line.strip(" |") for line in text.splitlines() if mark in line and not _RULE.fullmatch(line)]
        try:
            table = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=mark)]
        except csv.Error:
            continue
        if len(table) < 2 or len({len(row) for row in table}) > 1:
            continue
        header, *rows = table
        if all(map(_is_column, header)) and (mark == "|" or not all(map(_is_column, rows[0]))):
            names = [name or f"column {place}" for place, name in enumerate(header, 1)]
            return [dict(zip(names, (_FLAGS.get(cell.lower(), cell) for cell in row), strict=True)) for row in rows]
    return []


def _is_column(cell: str) -> bool:
    return bool(_COLUMN.fullmatch(cell)) and not re.fullmatch(_ID, cell)


def _cuts(text: str) -> list[int]:
    """Where each row begins. The first thing that repeats marks them: a label, a kind of id, or "Booking 12"."""
    marked: defaultdict[tuple[str, str], list[re.Match[str]]] = defaultdict(list)
    tokens = list(_TOKEN.finditer(text))
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token["label"]:
            marked["label", token["label"]].append(token)
        elif token["id"]:
            marked["id", _look(token["id"])].append(token)
        elif token["number"] and before and before["word"] and text[before.end() : token.start()].isspace():
            marked["word", before["word"].lower()].append(before)
    for (kind, _), marks in marked.items():
        if len({each[0] for each in marks} if kind == "id" else marks) < 2:
            continue
        starts = _starts(text, marks)
        leads = (text[start : mark.start()] for start, mark in zip(starts, marks, strict=True))
        if kind != "word" or not any(re.search(r"\d", lead) for lead in leads):  # Or it is a word like any other.
            return starts
    return []


def _look(name: str) -> str:
    return "@" if "@" in name else re.sub(r"\d+", "0", re.sub(r"[A-Za-z]+", "a", name))[:3]


def _starts(text: str, marks: list[re.Match[str]]) -> list[int]:
    """A row begins after the last break before its mark, of the plainest kind that parts them all."""
    gaps = list(zip([0, *(each.end() for each in marks)], (each.start() for each in marks), strict=False))
    for kind in _BREAKS:
        first, *others = [max((each.end() for each in kind.finditer(text, *gap)), default=0) for gap in gaps]
        if all(others):
            return [first, *others]
    return [each.start() for each in marks]


def _alike(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows, if most of those that have values have the same fields. A line of words alone is then left out."""
    kinds = [tuple(name for name in row if not name.startswith(WORD)) for row in rows]
    filled = [kind for kind in kinds if kind not in ((), (VALUE,))] or [kind for kind in kinds if kind]
    if len(filled) < 2 or 2 * filled.count(filled[len(filled) // 2]) <= len(filled):
        return []
    wanted = set(filled)
    return [row for row, kind in zip(rows, kinds, strict=True) if kind in wanted]


def _fields(text: str) -> dict[str, Any]:
    """A value is named by its label, as in "total: 95", or else by its kind and its place, as "number 2"."""
    whole = _BULLET.sub("", text).strip()
    if _PATH.fullmatch(whole):
        return {VALUE: whole}
    fields: dict[str, Any] = {}
    counts = {"date": 0, "id": 0, "number": 0}
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        if match["label"] and match["label"] not in fields:
            fields[match["label"]] = _FLAGS.get(match[kind].lower(), match[kind].rstrip("'"))
        elif kind == "word":
            fields[WORD + match[kind].lower().rstrip("'")] = True
        else:
            counts[kind] += 1
            fields[f"{kind} {counts[kind]}"] = match[kind]
    is_name = fields and all(name.startswith(WORD) for name in fields) and re.fullmatch(r"[^\n:]{0,79}[^\n:.!?]", whole)
    return {VALUE: whole} | fields if is_name else fields
