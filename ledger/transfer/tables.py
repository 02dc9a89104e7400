"""Rows from a list, a data frame, or a CSV, JSONL or .xlsx file as people save them. Each row knows where it stood."""

import dataclasses
import json
import math
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pydantic import BaseModel

from reflectory.ledger.errors import UsageError
from reflectory.ledger.text import decoded
from reflectory.ledger.transfer.delimited import read_delimited
from reflectory.ledger.transfer.headers import folded
from reflectory.ledger.transfer.workbook import read_workbook

Source: TypeAlias = Iterable[Any] | str | os.PathLike[str]

GIVEN = "the rows given"
MAX_FILE_BYTES = 200_000_000
_UNREAD = (".xls", ".xlsb", ".ods", ".numbers", ".parquet")


class Row(NamedTuple):
    """`cells` has the wanted columns that the row has, and None for an empty one."""

    where: str
    cells: dict[str, Any]


class Table(NamedTuple):
    name: str
    columns: list[str]
    rows: list[Row]
    index: Any = None
    """A data frame's own."""

    def require(self, column: str, remedy: str) -> None:
        if folded(column) not in map(folded, self.columns):
            found = ", ".join(map(repr, self.columns[:40])) or "none"
            raise UsageError(f"There is no column {column!r} in {self.name}. Columns found: {found}. {remedy}")


def read_table(source: Source, wanted: Sequence[str]) -> Table:
    """A column's name may differ from the wanted one in case and spacing."""
    name, index, columns = GIVEN, None, list[str]()
    records: Iterable[tuple[str, Any]]
    if isinstance(source, str | os.PathLike):
        name, (columns, records) = str(source), _file(Path(source).expanduser(), wanted)
    elif is_frame(source):
        frame: Any = source
        name, index, columns = "the data frame", frame.index, list(map(str, frame.columns))
        if twice := [column for column in frame.columns[frame.columns.duplicated()] if column in wanted]:
            raise UsageError(f"The data frame has two columns named {twice[0]!r}. Drop or rename one.")
        values = frame.itertuples(index=False, name=None)
        records = (
            (f"row {label!r} of the data frame", dict(zip(frame.columns, row, strict=True)))
            for label, row in zip(index.tolist(), values, strict=True)
        )
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        records = ((f"row {number}", item) for number, item in enumerate(source, 1))
    else:
        raise UsageError(
            f"Give a list of mappings, a DataFrame, or a CSV, JSONL or .xlsx file, not a {type(source).__name__}."
        )
    rows: list[Row] = []
    layouts: dict[tuple[Any, ...], dict[str, Any]] = {}
    for where, item in records:
        record = _as_mapping(item, where, wanted)
        if (keys := tuple(record)) not in layouts:
            layouts[keys] = _matched(keys, wanted, where)
        rows.append(Row(where, {column: _cell(record[key]) for column, key in layouts[keys].items()}))
    return Table(name, columns or list(dict.fromkeys(str(key) for keys in layouts for key in keys)), rows, index)


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def _as_mapping(item: Any, where: str, wanted: Sequence[str]) -> Mapping[Any, Any]:
    if isinstance(item, Mapping):
        return item
    if isinstance(item, BaseModel):
        return dict(item)
    if dataclasses.is_dataclass(item):
        return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
    shape = ", ".join(f'"{column}": ...' for column in wanted[:2])
    raise UsageError(f"{where} is a {type(item).__name__}. Each row is a mapping, such as {{{shape}}}.")


def _matched(keys: Collection[Any], wanted: Sequence[str], where: str) -> dict[str, Any]:
    found = {}
    for column in wanted:
        alike = [column] if column in keys else [key for key in keys if folded(key) == folded(column)]
        if len(alike) > 1:
            raise UsageError(f"{where} has two columns that could be {column!r}: {alike}. Rename one.")
        if alike:
            found[column] = alike[0]
    return found


def _cell(value: Any) -> Any:
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if isinstance(value, str):
        return value if value.strip() else None
    missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and math.isnan(value))
    return None if missing else value


def _file(path: Path, wanted: Sequence[str]) -> tuple[list[str], Iterable[tuple[str, Any]]]:
    if (suffix := path.suffix.lower()) in _UNREAD:
        raise UsageError(f"{path} cannot be read. Save it as CSV or .xlsx, or read it into a DataFrame and pass that.")
    try:
        with path.open("rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(
            f"{str(path)[:200]} cannot be read: {error.strerror}. Give a CSV, JSONL or .xlsx file."
        ) from None
    if too_large or len(data) > MAX_FILE_BYTES:
        raise UsageError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")
    if suffix in (".xlsx", ".xlsm"):
        return read_workbook(data, path, wanted, MAX_FILE_BYTES)
    text = decoded(data, path)
    if suffix in (".jsonl", ".ndjson", ".json") or (suffix not in (".csv", ".tsv") and text.lstrip()[:1] in "{["):
        return [], _json_rows(text, path)
    return read_delimited(text, path, wanted)


def _json_rows(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """One object a line, or one list of objects."""
    whole = text.lstrip().startswith("[") and text.rstrip().endswith("]") and "]\n[" not in text
    for number, line in enumerate([text] if whole else text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            value = json.loads(line)
        except (ValueError, RecursionError) as error:
            at, cause = number + getattr(error, "lineno", 1) - 1, getattr(error, "msg", error)
            raise UsageError(f"{path} line {at} is not JSON ({cause}). Write one object on each line.") from None
        if whole:
            yield from ((f"{path} item {place}", item) for place, item in enumerate(value, 1))
        else:
            yield f"{path} line {number}", value
