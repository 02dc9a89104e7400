"""A tool's result as records with flat fields, whether it is JSON or text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from reflectory.nodes.origins.identifiers import is_identifier, is_key
from reflectory.nodes.origins.spelling import DATE, FIGURE, is_date

KEY, VALUE = "key", "value"
"""The fields of a record that was an item of a mapping, or a plain value."""

PLACED = re.compile(r"(?:column|date|id|number) \d+|value")
"""The names that a field is given where the result has none for it."""

WORD = "word "
"""Begins the name of a field that says only that a text has this word."""

_ID = r"[^\s@,;<>()\[\]'\"]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+|\#\d+|[A-Za-z]{1,12}[-_]?\d[\w-]*|0\d{4,}"
_TOKEN = re.compile(
    rf"""(?<![\w@.-])(?:['"]?(?P<label>[^\W\d]\w{{0,30}})['"]?\ ?[:=]\ ?['"]?)?[$€£¥]?
    (?:(?P<date>{DATE})|(?P<id>{_ID})|(?P<number>{FIGURE})|(?P<word>(?:(?:not|no|never)\ )?[^\W\d][\w'-]*))""",
    re.VERBOSE | re.IGNORECASE,
)
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}


@dataclass(eq=False)
class Record:
    """`path` says where in the result its list is. `peers` is that list, in which it is at `place`."""

    path: str
    peers: list["Record"] = field(repr=False)
    place: int
    parent: "Record | None"
    fields: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str | None:
        """Its id, if it has one."""
        texts = {name: str(value) for name, value in self.fields.items() if not isinstance(value, bool | None)}
        ids = [name for name in texts if is_key(name)] or [name for name in texts if is_identifier(name, texts[name])]
        return texts[ids[0]] if ids else None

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
        data = _written(data)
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
            yield from _listed(items, f"{record.path}{prefix}{name}.", record)
        elif isinstance(value, dict):
            yield from _filled(record, value, f"{prefix}{name}.")
        else:
            record.fields[prefix + name] = value


def _written(text: str) -> list[dict[str, Any]]:
    """Text as records. Each id that looks like the first begins one, or the line that it is on does."""
    ids = [match for match in _TOKEN.finditer(text) if match["id"]]
    alike = [match for match in ids if _look(match["id"]) == _look(ids[0]["id"])]
    if len({match["id"] for match in alike}) > 1:
        cuts = [_start(text, before, match) for before, match in zip([None, *alike], alike, strict=False)]
        parts = [text[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
        return [_fields(part) for part in parts]
    lines = [_fields(line) for line in text.splitlines() if line.strip()]
    figures = [[name for name in line if not name.startswith(WORD)] for line in lines]
    is_table = len(lines) > 1 and figures[-1] and figures[-1] == figures[-2]
    return lines if is_table else [_fields(text)]


def _look(name: str) -> str:
    return "@" if "@" in name else re.sub(r"\d+", "0", re.sub(r"[A-Za-z]+", "a", name))[:3]


def _start(text: str, before: re.Match[str] | None, match: re.Match[str]) -> int:
    since = before.end() if before else 0
    ends = max(text.rfind(mark, since, match.start()) for mark in "\n;{")
    return ends + 1 if ends >= 0 else match.start()


def _fields(text: str) -> dict[str, Any]:
    """A value is named by its label, as in "total: 95", or else by its kind and its place, as "number 2"."""
    fields: dict[str, Any] = {}
    counts = {"date": 0, "id": 0, "number": 0}
    for match in _TOKEN.finditer(text):
        kind = str(match.lastgroup)
        if match["label"] and match["label"] not in fields:
            fields[match["label"]] = _FLAGS.get(match[kind].lower(), match[kind])
        elif kind == "word":
            fields[WORD + match[kind].lower()] = True
        else:
            counts[kind] += 1
            fields[f"{kind} {counts[kind]}"] = match[kind]
    return fields
