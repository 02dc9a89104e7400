"""What a person typed for a field, as a value of the field's type. An entry keeps the types, so this needs no agent."""

import re
from collections.abc import Mapping
from typing import Any

from reflectory.ledger.answers import structure_in
from reflectory.ledger.entry import read_time
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.keys import Path, key_of, pattern_of
from reflectory.ledger.fields.quoting import days_in
from reflectory.ledger.numerals import number_in

OPTIONAL = "?"
"""Ends the type of a field that may be None."""

_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_OF_A_VALUE = {bool: "switch", int: "number", float: "number", str: "text", list: "list", dict: "dict"}
_TAKES = {
    "number": "a number, such as 1234.50",
    "whole": "a whole number",
    "switch": '"yes" or "no"',
    "day": "one day, such as 2027-02-14",
    "moment": "a day and a time, such as 2027-02-14T09:30",
    "text": "text",
    "list": "a list, or the number of its lines",
    "record": "a record, or name a field in it",
    "dict": "a record, or name a field in it",
}


class Types:
    """`declared` has a type for each pattern: one of `_TAKES`, "secret" or "any". A "record" has no other fields.

    Where nothing is declared, the agent's own value suggests a type, and what does not fit that is taken as it is.
    """

    def __init__(self, declared: Mapping[str, Any]) -> None:
        self._declared = {pattern: kind for pattern, kind in declared.items() if isinstance(kind, str)}

    def of(self, path: Path) -> str:
        return self._declared.get(pattern_of(path) if path else "", "any").removesuffix(OPTIONAL)

    def may_be_none(self, path: Path) -> bool:
        return self._declared.get(pattern_of(path) if path else "", "").endswith(OPTIONAL)

    def allows(self, path: Path) -> bool:
        """Whether a record of this type can have such a field."""
        holders = ((self.of(path[:length]), path[: length + 1]) for length in range(len(path)))
        return all(kind in ("dict", "any") or pattern_of(inner) in self._declared for kind, inner in holders)

    def read(self, path: Path, given: Any, own: Any = None) -> Any:
        """It raises `UsageError` for a value that does not fit a declared type."""
        declared = self.of(path)
        if given is None and (declared == "any" or self.may_be_none(path)):
            return None
        kind = _OF_A_VALUE.get(type(own), "any") if declared == "any" else declared
        if kind not in _TAKES:
            return given
        if (value := _as(kind, given, own)) is None and declared != "any":
            raise UsageError(f"{key_of(path)} does not take {str(given)[:80]!r}. Give {_TAKES[kind]}.")
        if isinstance(value, dict):
            if unknown := [name for name in value if not self.allows((*path, name))]:
                raise UsageError(f"The record has no field {key_of((*path, unknown[0]))!r}.")
            return {name: self.read((*path, name), item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.read((*path, place), item) for place, item in enumerate(value)]
        return given if value is None else value


def _as(kind: str, given: Any, own: Any) -> Any:
    """None if it cannot be read so."""
    text, number = given.strip() if isinstance(given, str) else "", number_in(given)
    match kind:
        case "number" | "whole" if number is not None:
            return int(number) if number == int(number) else float(number) if kind == "number" else None
        case "switch":
            return given if isinstance(given, bool) else _TRUTHS.get(text.casefold())
        case "day":
            days = days_in(re.sub(r"[T ]00:00(?::00)?$", "", text))
            return days[0].isoformat() if len(days) == 1 else None
        case "moment" if read_time(text) and not text.isdigit():
            return text.replace(" ", "T", 1)
        case "text" if not isinstance(given, dict | list | bool | None):
            return own if not text and number is not None and number == number_in(own) else str(given)
        case "list" if re.fullmatch(r"\d{1,6}(?: lines?)?", str(given).strip()):
            return int(str(given).split()[0])
        case "list" | "record" | "dict":
            value = structure_in(text) if text else given
            return value if isinstance(value, list if kind == "list" else dict) else None
    return None
