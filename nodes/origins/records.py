"""A tool's result as records with flat fields, whether it is JSON or text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from reflectory.nodes.origins.identifiers import is_identifier, is_key
from reflectory.nodes.origins.reading import VALUE, WORD, rows_in
from reflectory.nodes.origins.spelling import is_date

KEY = "key"
"""The field with the key of a record that was an item of a mapping."""

PLACED = re.compile(r"(?:column|date|id|number) \d+|value")
"""The names that a field is given where the result has none for it."""


@dataclass(eq=False)
class Record:
    """`path` says where in the result its list is. `peers` is that list, in which it is at `place`."""

    path: str
    peers: list["Record"] = field(repr=False)
    place: int
    parent: "Record | None"
    fields: dict[str, Any] = field(default_factory=dict)
    lists: dict[str, list[Any]] = field(default_factory=dict, repr=False)
    """The items of each list that it has. They are records of their own too."""

    @property
    def name(self) -> str | None:
        """Its id, or the one value that it is."""
        texts = {name: str(value) for name, value in self.fields.items() if not isinstance(value, bool | None)}
        ids = [name for name in texts if is_key(name)] or [name for name in texts if is_identifier(name, texts[name])]
        return texts[ids[0]] if ids else texts.get(VALUE) if self.is_plain else None

    @property
    def is_plain(self) -> bool:
        """Whether it is one value, such as a file's name."""
        return [name for name in self.fields if not name.startswith(WORD)] == [VALUE]

    @property
    def lineage(self) -> list["Record"]:
        """This record, and those that it is a part of."""
        return [self, *(self.parent.lineage if self.parent else ())]


def records_in(result: str) -> list[Record]:
    """Every record at any depth, each before its parts."""
    try:
        data = json.loads(result)
    except (ValueError, RecursionError):
        data = result
    if isinstance(data, str):
        data = rows_in(data)
    return list(_listed(_items(data) or [data], "", None))


def _items(value: Any) -> list[Any] | None:
    """The items of a list, or of a mapping whose keys are data, such as ids or dates. None for anything else."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else None
    if not value or not all(is_date(key) or key.isdigit() or is_identifier("", key) for key in value):
        return None
    return [{KEY: key, **(item if isinstance(item, dict) else {VALUE: item})} for key, item in value.items()]


def _listed(items: list[Any], path: str, parent: Record | None) -> Iterator[Record]:
    peers: list[Record] = []
    for item in items:
        if item == []:
            continue
        peers.append(record := Record(path, peers, len(peers), parent))
        yield record
        if isinstance(item, list):  # A row of a table, as a database gives it.
            item = {f"column {place}": cell for place, cell in enumerate(item, 1)}
        yield from _filled(record, item if isinstance(item, dict) else {VALUE: item}, "")


def _filled(record: Record, fields: dict[str, Any], prefix: str) -> Iterator[Record]:
    for name, value in fields.items():
        if (items := _items(value)) is not None:
            record.lists[prefix + name] = items
            yield from _listed(items, f"{record.path}{prefix}{name}.", record)
        elif isinstance(value, dict):
            yield from _filled(record, value, f"{prefix}{name}.")
        else:
            record.fields[prefix + name] = value
