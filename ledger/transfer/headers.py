"""Finding a table's header below its titles, and knowing a column by its name. CSV files and workbooks share this."""

from collections.abc import Sequence
from typing import Any

from reflectory.ledger.errors import UsageError

Records = list[tuple[str, dict[str, Any]]]
"""Each row's place, and its cells by their columns' names."""

ROWS_ABOVE_HEADER = 20


def folded(name: object) -> str:
    return " ".join(str(name).replace("_", " ").casefold().split())


def likeness(cells: Sequence[str], wanted: Sequence[str]) -> tuple[int, bool, bool]:
    """How like a header a row is: first by the wanted columns that it names, and then by being more than a title."""
    filled = sum(map(bool, cells))
    return len(set(map(folded, wanted)) & set(map(folded, cells))), filled > 1, filled > 0


def named_columns(cells: Sequence[str], wanted: Sequence[str], where: str) -> list[str]:
    """A header without the empty cells at its end."""
    header, names = list(cells), list(map(folded, cells))
    if twice := [column for column in wanted if names.count(folded(column)) > 1]:
        raise UsageError(f"{where} has two columns named {twice[0]!r}. Rename one.")
    while header and not header[-1]:
        header.pop()
    return header


def is_data(cells: list[str], header: list[str]) -> bool:
    """Whether a row is neither empty nor the header again, as where two files were joined."""
    return any(cells) and cells[: len(header)] != header
