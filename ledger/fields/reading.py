"""What a person typed for a field, as a value of the field's type. An entry keeps the types, so this needs no agent."""

import re
from collections.abc import Mapping
from typing import Any

from reflectory.ledger.answers import structure_in
from reflectory.ledger.entry import read_time
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.keys import ANY, Path, key_of
from reflectory.ledger.fields.quoting import days_in
from reflectory.ledger.numerals import in_json, number_in, readings_of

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
        return self._declared.get(self._pattern(path), "any").removesuffix(OPTIONAL)

    def may_be_none(self, path: Path) -> bool:
        return self._declared.get(self._pattern(path), "").endswith(OPTIONAL)

    def is_an_item(self, path: Path) -> bool:
        """Whether it is a line of a list, or one of the items of a dict whose values have a type."""
        pattern = self._pattern(path)
        return bool(path) and (isinstance(path[-1], int) or (pattern.endswith(ANY) and pattern in self._declared))

    def allows(self, path: Path) -> bool:
        """Whether a record of this type can have such a field."""
        holders = ((self.of(path[:length]), path[: length + 1]) for length in range(len(path)))
        return all(
            kind in ("dict", "any") or (self._pattern(inner) in self._declared and _is_a_step_of(kind, inner[-1]))
            for kind, inner in holders
        )

    def _pattern(self, path: Path) -> str:
        """With `ANY` for each step that the type does not name."""
        steps: Path = ()
        for step in path:
            steps += (step if isinstance(step, str) and key_of((*steps, step)) in self._declared else ANY,)
        return key_of(steps) if steps else ""

    def read_typed(self, path: Path, given: Any, own: Any = None) -> Any:
        """`read`, for what a person may have typed. In JSON "1.250" is one number, but to a person it may be 1250."""
        kind = self._kind(path, own)
        if kind not in ("number", "whole") or not isinstance(given, str) or given.strip() == str(own):
            return self.read(path, given, own)
        numbers = [each for each in readings_of(given) if kind == "number" or each == int(each)]
        if len(numbers) > 1:
            low, high = sorted(numbers)
            plain = f"{low}0" if low != int(low) else int(low)
            raise UsageError(f"{given!r} for {key_of(path)} could be two numbers. Write {plain} or {high}.")
        return self.read(path, in_json(numbers[0]) if numbers else given, own)

    def _kind(self, path: Path, own: Any) -> str:
        return _OF_A_VALUE.get(type(own), "any") if (declared := self.of(path)) == "any" else declared

    def read(self, path: Path, given: Any, own: Any = None) -> Any:
        """It raises `UsageError` for a value that does not fit a declared type."""
        declared = self.of(path)
        if given is None and (declared == "any" or self.may_be_none(path)):
            return None
        if (kind := self._kind(path, own)) not in _TAKES:
            return given
        if given is None and kind == "list":
            return []
        if given is None:
            line = next((path[:end] for end in reversed(range(len(path))) if self.is_an_item(path[:end])), None)
            remedy = f" To take the whole line out, give no value for {key_of(line)}." if line else ""
            raise UsageError(f"{key_of(path)} cannot be empty. Give {_TAKES[kind]}.{remedy}")
        if (value := _as(kind, given, own)) is None and declared != "any":
            raise UsageError(f"{key_of(path)} does not take {str(given)[:80]!r}. Give {_TAKES[kind]}.")
        if isinstance(value, dict):
            if unknown := [name for name in value if not self.allows((*path, name))]:
                raise UsageError(f"The record has no field {key_of((*path, unknown[0]))!r}.")
            return {name: self.read((*path, name), item) for name, item in value.items()}
        if isinstance(value, list):
            return [self.read((*path, place), item) for place, item in enumerate(value)]
        return given if value is None else value


def _is_a_step_of(kind: str, step: str | int) -> bool:
    return isinstance(step, int) == (kind == "list")


def _as(kind: str, given: Any, own: Any) -> Any:
    """None if it cannot be read so."""
    text, number = given.strip() if isinstance(given, str) else "", number_in(given)
    match kind:
        case "number" | "whole" if number is not None and number.is_finite():
            return int(number) if number == int(number) else in_json(number) if kind == "number" else None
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
