"""Tracing each value in a call's arguments to the task, to a field of a record, or to nowhere."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from reflectory.ledger.numerals import number_in
from reflectory.nodes.origins.identifiers import is_identifier, is_key
from reflectory.nodes.origins.origin import Kind, Origin
from reflectory.nodes.origins.records import Record, records_in
from reflectory.nodes.origins.spelling import Text, plain

Path = tuple[str | int, ...]
_CENTS = 100
"""An amount of money is often given in one unit and passed in the other."""


class Known:
    """An origin, ready to be asked about many values. `place` says how many others came before it."""

    def __init__(self, origin: Origin, place: int) -> None:
        self.origin, self.place, self.text = origin, place, Text(origin.text)

    @functools.cached_property
    def records(self) -> list[Record]:
        return records_in(self.origin.text) if self.origin.is_data else []

    def having(self, value: Any, *, is_id: bool = False) -> Mapping[Record, list[str]]:
        """The records that have the value, each with the fields that do. An id is a key before it is a price."""
        found = self._index.get(plain(value), {})
        if not is_id:
            return found
        return {record: keys for record, names in found.items() if (keys := list(filter(is_key, names)))} or found

    def was_handed(self, value: Any) -> bool:
        return plain(value) in self._handed

    @functools.cached_property
    def _handed(self) -> set[Decimal | str]:
        return {plain(value) for _, value in leaves(self.origin.handed)}

    @functools.cached_property
    def _index(self) -> Mapping[Decimal | str, Mapping[Record, list[str]]]:
        index: defaultdict[Decimal | str, dict[Record, list[str]]] = defaultdict(dict)
        for record in self.records:
            for name, value in record.fields.items():
                if not _is_switch(value):
                    index[plain(value)].setdefault(record, []).append(name)
        return index


class Place(NamedTuple):
    known: Known
    record: Record


@dataclass(frozen=True)
class Finding:
    """Where the value at one `path` in the arguments came from.

    Attributes:
        where: A "field" of a record, the text of an origin of that kind, or "nowhere". A "switch" is True, False or
            empty, which no text could vouch for.
        known: The origin, if there is one.
        fields: The fields that have the value.
        record: The record, unless several have the value.
        beside: The path of another value that picked this record first.
        is_scaled: The value is a hundred times the one that was found.
        about: The records that the value picks out, in any result: those that have it, or were fetched by it.
        is_within: It is only a piece of the text at `path`.
    """

    path: Path
    value: Any
    where: Kind | Literal["field", "switch", "default", "nowhere"]
    known: Known | None = None
    fields: Sequence[str] = ()
    record: Record | None = None
    beside: Path | None = None
    is_scaled: bool = False
    about: Sequence[Place] = ()
    is_within: bool = False

    @property
    def is_id(self) -> bool:
        return _is_id(() if self.is_within else self.path, self.value)


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, Mapping | list) and (value or not path):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def find(args: Mapping[str, Any], origins: Sequence[Known], defaults: Sequence[str] = ()) -> list[Finding]:
    """A finding for each value, in their order. `defaults` names the arguments that the model left out.

    Ids go first and figures last, so that an amount is looked for in the record that the call is about.
    """
    given = list(leaves(args))
    found: dict[Path, Finding] = {}
    picked: defaultdict[Path, list[Finding]] = defaultdict(list)
    for path, value in sorted(given, key=lambda leaf: (not _is_id(*leaf), number_in(leaf[1]) is not None)):
        if _is_switch(value) or path[0] in defaults:
            found[path] = Finding(path, value, "switch" if _is_switch(value) else "default")
            continue
        # In a list of lines, a value goes with the others of its own line, and with those outside the list.
        near = [each for end in range(len(path) - 1, -1, -1) for each in picked.get(path[:end], ())]
        found[path] = finding = _traced(path, value, origins, near)
        if finding.about:
            picked[_item_of(path)].append(finding)
    return [found[path] for path, _ in given]


def find_within(text: Finding, values: Sequence[str], origins: Sequence[Known]) -> list[Finding]:
    """A finding for each of the values that a text was put together from."""
    return [replace(_traced((), value, origins, ()), path=text.path, is_within=True) for value in values]


def other_readings(finding: Finding, origins: Sequence[Known]) -> Iterator[Finding]:
    """A figure may be in a record or in the task by chance, where the model took it from the task or worked it out."""
    if finding.known is None or finding.is_id or number_in(finding.value) is None:
        return
    nowhere = Finding(finding.path, finding.value, "nowhere")
    tasks = [each for each in origins if each.origin.kind == "task"]
    if finding.where != "task" and (in_words := _in_words(nowhere, [(finding.value, False)], tasks)):
        yield in_words
    yield nowhere


def _traced(path: Path, value: Any, origins: Sequence[Known], near: Sequence[Finding]) -> Finding:
    amount = None if _is_id(path, value) else number_in(value)
    forms = [(value, False), *([(float(amount / _CENTS), True)] if amount else [])]
    # A result that only repeats what it was handed, as "No results for Z-999" does, is no origin.
    sound = [each for each in origins if not each.was_handed(value)]
    nowhere = Finding(path, value, "nowhere")
    in_words = _in_words(nowhere, forms, [each for each in sound if each.origin.kind in ("task", "person")])
    if (amount is not None or not in_words) and (beside := _beside(nowhere, forms, sound, near)):
        return beside
    finding = in_words or _in_a_field(nowhere, forms, sound) or _in_words(nowhere, forms[:1], sound) or nowhere
    if amount is not None:
        picks = [Place(finding.known, finding.record)] if finding.known and finding.record else []
        return replace(finding, about=picks)
    return replace(finding, about=[Place(each, record) for each in origins if (record := _picked(each, nowhere))])


def _in_words(blank: Finding, forms: Sequence[tuple[Any, bool]], origins: Sequence[Known]) -> Finding | None:
    for value, is_scaled in forms:
        if known := next((each for each in origins if each.text.holds(value)), None):
            return replace(blank, where=known.origin.kind, known=known, is_scaled=is_scaled)
    return None


def _beside(
    blank: Finding, forms: Sequence[tuple[Any, bool]], origins: Sequence[Known], near: Sequence[Finding]
) -> Finding | None:
    """The value in a record that another value has picked, or in a part of that record."""
    for value, is_scaled in forms:
        for other in near:
            for known, picked in (place for place in other.about if place.known in origins):
                having = known.having(value, is_id=blank.is_id)
                parts = [picked] if picked in having else [each for each in having if picked in each.lineage]
                if parts:
                    record = parts[0] if len(parts) == 1 else None
                    about = [Place(known, record)] if record and record is not picked else []
                    found = {"known": known, "fields": having[parts[0]], "record": record, "about": about}
                    return replace(blank, where="field", beside=other.path, is_scaled=is_scaled, **found)  # type: ignore[arg-type]
    return None


def _in_a_field(blank: Finding, forms: Sequence[tuple[Any, bool]], origins: Sequence[Known]) -> Finding | None:
    for value, is_scaled in forms:
        for known in reversed(origins):
            if having := known.having(value, is_id=blank.is_id):
                record, fields = next(iter(having.items()))
                only = record if len(having) == 1 else None
                return replace(blank, where="field", known=known, fields=fields, record=only, is_scaled=is_scaled)
    return None


def _picked(known: Known, blank: Finding) -> Record | None:
    """The one record of a result that has the value, or that came back when a tool was handed it."""
    if len(having := known.having(blank.value, is_id=blank.is_id)) == 1:
        return next(iter(having))
    is_fetched = known.was_handed(blank.value) and known.records and len(known.records[0].peers) == 1
    return known.records[0] if is_fetched else None


def _item_of(path: Path) -> Path:
    """The path of the innermost item of a list that holds the value. It is empty outside any list."""
    return path[: max((place + 1 for place, key in enumerate(path) if isinstance(key, int)), default=0)]


def _is_switch(value: Any) -> bool:
    return isinstance(value, bool | None) or value in ("", [], {})


def _is_id(path: Path, value: Any) -> bool:
    name = next((key for key in reversed(path) if isinstance(key, str)), "")
    return not _is_switch(value) and is_identifier(name, str(value))
