"""Tables and arrays as lists and dicts. Their printed forms leave out the middle rows and columns.

No library is imported: a value is known by the package and the name of its class.
"""

import re
from collections.abc import Callable
from typing import Any

# What pandas writes under a frame or a series of which it has left out rows or columns.
_FOOTER = re.compile(r"^\[\d+ rows x \d+ columns\]|^(?:Name: .*, )?Length: \d+, dtype: ", re.MULTILINE)
_NUMBERS = re.compile(r"\[[-+\d\s.\[\]enaifTruFls]+\]")


def reader_of(value: Any) -> Callable[[Any], Any] | None:
    """The function that gives all of a table or an array. None for any other value."""
    for kind in type(value).__mro__:
        if reader := _READERS.get((kind.__module__.partition(".")[0], kind.__name__)):
            return reader
    return None


def is_table(value: Any) -> bool:
    """Whether a loop over it would lose a part: a frame gives only its columns, and a series drops its labels."""
    reader = reader_of(value)
    if reader is _pandas_series:
        return _has_labels(value)
    return reader in (_pandas_frame, _polars_frame)


def is_cut_print(text: str) -> bool:
    """Whether this is how pandas, polars or numpy prints a value in part. Prose with an ellipsis is not."""
    if text.startswith("shape: ("):
        return "…" in text
    if ".." not in text:
        return False
    widths = list(map(len, text.splitlines()))
    is_aligned = text.startswith("  ") and len(widths) > 1 and len(set(widths)) == 1
    has_cut_cell = is_aligned and "..." in text  # A frame of a few rows has no footer.
    return bool(has_cut_cell or _FOOTER.search(text) or _NUMBERS.fullmatch(text))


def _pandas_frame(frame: Any) -> list[dict[str, Any]]:
    """One record a row. The index is among the columns unless it only counts the rows."""
    if not _counts_the_rows(frame.index):
        frame = frame.reset_index(allow_duplicates=True)
    names: dict[str, None] = {}
    for column in frame.columns:
        name = " ".join(map(str, column)).strip() if isinstance(column, tuple) else str(column)
        while name in names:  # A join may leave two columns of one name.
            name += "_"
        names[name] = None
    return [dict(zip(names, row, strict=True)) for row in _cells(frame)]


def _pandas_series(series: Any) -> Any:
    if _counts_the_rows(series.index):
        return _cells(series)
    if series.index.is_unique and series.index.nlevels == 1:
        return dict(zip(series.index, _cells(series), strict=True))
    return _pandas_frame(series.to_frame())


def _counts_the_rows(index: Any) -> bool:
    return index.name is None and index.tolist() == list(range(len(index)))


def _has_labels(series: Any) -> bool:
    """A column of some of a frame's rows has none: its index only says which rows those were."""
    return series.index.name is not None or series.index.dtype.kind not in "iu"


def _cells(data: Any) -> Any:
    """With None for each of pandas' several marks of a missing value."""
    return data.astype(object).where(data.notna(), None).to_numpy().tolist()


def _numpy(array: Any) -> Any:
    """`tolist` alone gives a time in nanoseconds as a bare number, and a record without the names of its fields."""
    if array.dtype.kind in "mM" and array.dtype.name.endswith("[ns]"):
        return array.astype(array.dtype.name.replace("[ns]", "[us]")).tolist()
    if not (names := array.dtype.names):
        return array.tolist()
    return [_numpy(row) for row in array] if array.ndim else {name: array[name] for name in names}


def _polars_frame(frame: Any) -> Any:
    return frame.to_dicts()


_READERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("numpy", "ndarray"): _numpy,
    ("numpy", "floating"): float,  # The longest kind has no Python twin, and `tolist` gives it back.
    ("numpy", "generic"): _numpy,
    ("pandas", "DataFrame"): _pandas_frame,
    ("pandas", "Series"): _pandas_series,
    ("pandas", "Index"): lambda index: index.tolist(),
    ("pandas", "ExtensionArray"): lambda array: array.tolist(),
    ("polars", "DataFrame"): _polars_frame,
    ("polars", "Series"): lambda series: series.to_list(),
    ("pyarrow", "Table"): lambda table: table.to_pylist(),
    ("pyarrow", "RecordBatch"): lambda batch: batch.to_pylist(),
    ("pyarrow", "Array"): lambda array: array.to_pylist(),
    ("pyarrow", "ChunkedArray"): lambda array: array.to_pylist(),
}
