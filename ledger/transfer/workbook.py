"""The rows of an .xlsx workbook, as the texts that its CSV file would hold. openpyxl loads on first use."""

import functools
import io
import re
import zipfile
from collections.abc import Sequence
from contextlib import closing
from datetime import date, datetime, time
from pathlib import Path
from typing import Any, NamedTuple

from reflectory.ledger.errors import UsageError
from reflectory.ledger.transfer.headers import ROWS_ABOVE_HEADER, Records, folded, is_data, likeness, named_columns


class _Sheet(NamedTuple):
    title: str
    rows: dict[int, list[str]]
    """Those that are not empty, by their numbers."""
    errors: list[tuple[int, int, str]]
    """The row of each cell that has no value to read, such as #N/A, its place in that row, and what it has."""


def read_workbook(data: bytes, path: Path, wanted: Sequence[str], most_bytes: int) -> tuple[list[str], Records]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(part.file_size for part in archive.infolist())
        sheets = _sheets(data) if size <= most_bytes else None
    except Exception as error:  # The library raises many types for a damaged file.
        raise UsageError(
            f"{path} cannot be read as a workbook ({error!s:.100}). Save it again as .xlsx, without a password."
        ) from error
    if sheets is None:
        raise UsageError(f"{path} is over the limit of {most_bytes // 10**6} MB when it is unpacked. Split it.")
    if not sheets:
        return [], []
    sheet = _the_table(sheets, wanted, path)
    place, start = f"{path} sheet {sheet.title!r} row", _header_row(sheet, wanted)
    header = named_columns(sheet.rows[start], wanted, f"{place} {start}")
    read = {at for at, name in enumerate(header) if folded(name) in map(folded, wanted)}
    for number, at, fault in sheet.errors:
        if number > start and at in read:
            raise UsageError(f"{place} {number} has {fault} under {header[at]!r}. Mend it.")
    rows = {number: (cells + [""] * len(header))[: len(header)] for number, cells in sheet.rows.items()}
    return header, [
        (f"{place} {number}", dict(zip(header, cells, strict=True)))
        for number, cells in rows.items()
        if number > start and is_data(cells, header)
    ]


def _sheets(data: bytes) -> list[_Sheet]:
    """Those that are visible and not empty. A formula gives the value that was saved with it."""
    import openpyxl

    sheets = []
    load = functools.partial(openpyxl.load_workbook, read_only=True)
    # The library gives either a cell's value or its formula, so the book is opened once for each.
    with closing(load(io.BytesIO(data), data_only=True)) as book, closing(load(io.BytesIO(data))) as formulas:
        page: Any
        for page in (each for each in book.worksheets if each.sheet_state == "visible"):
            sheet = _Sheet(page.title, {}, [])
            for number, (cells, written) in enumerate(zip(_rows(page), _rows(formulas[page.title]), strict=True), 1):
                if any(texts := list(map(_text, cells))):
                    sheet.rows[number] = texts
                faults = enumerate(map(_fault, cells, written))
                sheet.errors.extend((number, at, fault) for at, fault in faults if fault)
            sheets.append(sheet)
    return [sheet for sheet in sheets if sheet.rows]


def _rows(page: Any) -> Any:
    page.reset_dimensions()  # Some programs state a wrong size, and the rows beyond it would be lost.
    return page.iter_rows()


def _fault(cell: Any, written: Any) -> str | None:
    """A script that writes a formula leaves its value to the next spreadsheet program that saves the file."""
    if cell.data_type == "e":
        return f"the error {cell.value}"
    is_unsaved = written.data_type == "f" and cell.value is None and cell.data_type == "n"
    return "a formula that was never worked out" if is_unsaved else None


def _header_row(sheet: _Sheet, wanted: Sequence[str]) -> int:
    return max(list(sheet.rows)[:ROWS_ABOVE_HEADER], key=lambda number: likeness(sheet.rows[number], wanted))


def _the_table(sheets: list[_Sheet], wanted: Sequence[str], path: Path) -> _Sheet:
    """The one sheet with the wanted columns. Others may hold notes or a list of the labels."""
    named = [likeness(sheet.rows[_header_row(sheet, wanted)], wanted)[0] for sheet in sheets]
    if len(tables := [sheet.title for sheet, count in zip(sheets, named, strict=True) if count > 1]) > 1:
        raise UsageError(f"{path} has such a table on each of the sheets {tables}. Join them, or hide all but one.")
    return sheets[named.index(max(named))]


def _text(cell: Any) -> str:
    """A number has the 15 digits that a spreadsheet keeps. Of its format, only leading zeros and a % sign count."""
    from openpyxl.utils.escape import unescape

    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float() if cell.number_format.endswith("%"):
            return f"{value * 100:.15g}%"
        case int() if re.fullmatch("0+", cell.number_format):
            return f"{value:0{len(cell.number_format)}}"
        case float():
            return f"{value:.15g}"
        case datetime() if value.time() == time():  # A workbook has no type for a day.
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
    return unescape(str(value)).replace("\r\n", "\n").strip()
