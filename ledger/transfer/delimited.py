"""The rows of a CSV or TSV file. A row that could be read in two ways is refused by its line."""

import csv
import io
import itertools
from collections.abc import Sequence
from pathlib import Path

from reflectory.ledger.errors import UsageError
from reflectory.ledger.transfer.headers import ROWS_ABOVE_HEADER, Records, is_data, likeness, named_columns

_DELIMITERS = ",;\t|"


def read_delimited(text: str, path: Path, wanted: Sequence[str]) -> tuple[list[str], Records]:
    limit = csv.field_size_limit(
        max(len(text), csv.field_size_limit())
    )  # The module has one limit for the whole process.
    try:
        lines = io.StringIO(text).readlines()
        delimiter, start, cells = _header(lines, wanted)
        header = named_columns(cells, wanted, f"{path} line {start}")
        return header, _rows(lines, path, delimiter, start, header)
    finally:
        csv.field_size_limit(limit)


def _header(lines: list[str], wanted: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter, the header's line and its cells."""
    found = []
    for (number, line), delimiter in itertools.product(enumerate(lines[:ROWS_ABOVE_HEADER], 1), _DELIMITERS):
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
        found.append(((likeness(cells, wanted), -number, len(cells)), (delimiter, number, cells)))
    return max(found, key=lambda each: each[0])[1] if found else (",", 0, [])


def _rows(lines: list[str], path: Path, delimiter: str, start: int, header: list[str]) -> Records:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    records, number = [], start + 1
    try:
        for written in reader:
            where, cells = f"{path} line {number}", [cell.strip() for cell in written]
            if delimiter == "\t" and _may_be_several_rows(written, lines[number - 1], header):
                raise UsageError(
                    f"{where} opens a quote that line {start + reader.line_num} closes, so those lines could be one "
                    'row or several. Put quotes around a text that holds ", and write that as "".'
                )
            if is_data(cells, header):
                _require_width(cells, header, where, delimiter)
                records.append((where, dict(zip(header, cells, strict=False))))
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise UsageError(f'{path} line {number} is not CSV ({error}). Close each quote, and write " as "".') from None
    return records


def _may_be_several_rows(cells: list[str], first_line: str, header: list[str]) -> bool:
    """Spreadsheets quote a TSV file's cells and other programs do not, so a `"` may be a quote or a mere sign."""
    return first_line.count("\t") >= len(header) - 1 and any("\t" in cell and "\n" in cell for cell in cells)


def _require_width(cells: list[str], header: list[str], where: str, delimiter: str) -> None:
    """Nothing says which cell a short row lacks, and a wrong guess would move a text into another column."""
    counts = f"{where} has {len(cells)} cell{'s' * (len(cells) > 1)} and the header has {len(header)}."
    if any(cells[len(header) :]):
        raise UsageError(f"{counts} Put quotes around a text that holds {delimiter!r}.")
    if len(cells) < len(header):
        raise UsageError(f"{counts} Write a {delimiter!r} for each empty cell, also at the end of the row.")
