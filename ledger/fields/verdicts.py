"""From what a person says of a record's fields to a verdict on each, and from those to the right record.

A key always counts the lines as the agent gave them, however many a person has added or taken out since.
"""

import copy
import difflib
import itertools
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.comparing import is_same, paired
from reflectory.ledger.fields.keys import Field, Path, fields_in, is_empty, key_of, parts_in, pattern_of
from reflectory.ledger.fields.reading import Types
from reflectory.ledger.redaction import MARK

Verdicts = dict[str, Doc]
"""By key. Each has `right`, and a wrong one has the right `value` if a person gave it.

That of a list is how many lines it should have, and it is `named` if that follows from the lines that a person named.
A line that should not be there is `extra`. What the record lacks has the `path` where it belongs and, if it is a line,
the line that it comes `before`.
"""


class Judging:
    """The verdicts on one record. A later word on a field replaces an earlier one."""

    def __init__(self, record: Any, earlier: Mapping[str, Doc] | None = None, types: Types | None = None) -> None:
        self.record, self.verdicts, self.types = record, dict(earlier or {}), types or Types({})
        self._parts = {
            each.key: each for each in parts_in(record) if each.path or isinstance(record, list) or not record
        }

    def take(self, key: str, said: Any) -> None:
        """True says that it is right, False that it is wrong, and anything else is the right value.

        `MARK` stands for a value that may not be kept. Two secrets look the same here, so it counts as another.
        """
        path = self.path_of(key)
        if (part := self._parts.get(key)) is None:
            if isinstance(said, bool) and self.types.of(path) != "switch":
                raise self._unknown(key)
            self._add(path, said if said in (None, MARK) else self.types.read_typed(path, said))
            return
        own, is_an_item = part.value, self.types.is_an_item(path)
        is_a_switch = isinstance(own, bool) or self.types.of(path) == "switch"
        if said is True and is_a_switch and own is not True:
            raise UsageError(
                f'True could mean that {key} is right as it is, or that it should be True. Give its value as "yes" or '
                '"no", or as None if it is empty.'
            )
        is_rejected = (said is False and not is_a_switch) or said == MARK
        if gone := next((path[:end] for end in range(1, len(path)) if self._is_taken_out(path[:end])), None):
            if not is_rejected:
                raise UsageError(f"{key_of(gone)} was taken out. Give its whole value, or say that it is right first.")
        elif said is True:
            self._confirm_all(part)
        elif is_rejected and isinstance(own, list):
            self.verdicts[key] = {"right": False}
            self._recount(path)
        elif is_rejected or self.types.of(path) == "secret":  # The record has only its mask.
            self.verdicts |= {each.key: {"right": False} for each in fields_in(own, path)}
        elif said is None and is_an_item and not self._takes_none(part):
            self._strike(*part)
        else:
            self._correct(part, self.types.read_typed(path, said, own))
        if is_an_item and isinstance(path[-1], int):
            self._recount(path[:-1])

    def reach_of(self, key: str, said: Any) -> Verdicts:
        """The verdicts that this word alone would give."""
        alone = copy.copy(self)
        alone.verdicts = {}
        alone.take(key, said)
        return {key: {"right": False}} | alone.verdicts

    def _takes_none(self, item: Field) -> bool:
        return self.types.may_be_none(item.path) and (item.value is None or isinstance(item.path[-1], str))

    def _is_taken_out(self, path: Path) -> bool:
        return "extra" in (verdict := self._on(path)) or verdict.get("value", True) is None

    def _correct(self, part: Field, value: Any) -> None:
        own = part.value
        if type(value) is int and (isinstance(own, list) or self.types.of(part.path) == "list"):
            self._count(part, value)
        elif isinstance(own, dict | list) and own and not isinstance(value, type(own) | None):
            raise UsageError(f"{part.key} holds several values, and {str(value)[:80]!r} is one. Name a field in it.")
        else:
            self.hold_to(value, part)

    def _count(self, part: Field, lines: int) -> None:
        if lines != len(part.value or ()):
            self.verdicts[part.key] = {"right": False} | ({} if part.value is None else {"value": lines})
        elif part.value is None or (named := self._named_length(part.path)) is None:
            self.confirm(part.key)
        elif named != lines:
            raise UsageError(f"A line of {part.key} was named as missing or extra. Take that back, or give the list.")

    def _confirm_all(self, part: Field) -> None:
        """What a person has corrected inside a list or a record stays, unless they take back that it is extra."""
        if self._is_taken_out(part.path) or not isinstance(part.value, dict | list):
            self.hold_to(part.value, part)
        else:
            self.verdicts = {each.key: {"right": True} for each in fields_in(part.value, part.path)} | self.verdicts
            if isinstance(part.value, list):
                self.confirm(part.key)
                self._recount(part.path)

    def confirm_the_rest(self) -> None:
        self.verdicts = {each.key: {"right": True} for each in fields_in(self.record)} | self.verdicts

    def confirm(self, key: str) -> None:
        """Find one claim right. That of a list says nothing of what its lines hold."""
        self.verdicts[key] = {"right": True}

    def hold_to(self, right: Any, part: Field | None = None) -> None:
        """Judge the whole record, or a part of it, by its right value."""
        path, own = part or Field((), self.record)
        if isinstance(own, dict | list):
            start = f"{key_of(path)}." if path else ""
            self.verdicts = {key: each for key, each in self.verdicts.items() if not key.startswith(start)}
            self.verdicts.pop(key_of(path), None)
        self._compare(path, own, right)

    def path_of(self, key: str) -> Path:
        """That of a field that the record has, or that could be added to it."""
        if part := self._parts.get(key):
            return part.path
        steps = key.split(".")
        starts = (self._parts.get(".".join(steps[:length])) for length in range(len(steps) - 1, 0, -1))
        path, own = next(filter(None, starts), Field((), self.record))
        rest = [int(step) if re.fullmatch(r"\d{1,6}", step, re.ASCII) else step for step in steps[len(path) :]]
        is_a_line = isinstance(rest[0], int) and rest[0] >= len(own) if isinstance(own, list) else own is None
        path = (*path, str(rest[0]) if isinstance(own, dict) else rest[0], *rest[1:])
        if not (all(steps) and (is_a_line or isinstance(own, dict)) and self.types.allows(path)):
            raise self._unknown(key)
        return path

    def value_of(self, key: str) -> Any:
        """The agent's own, or None where it has none."""
        return part.value if (part := self._parts.get(key)) else None

    def has(self, key: str) -> bool:
        return key in self._parts

    def _unknown(self, key: str) -> UsageError:
        known = difflib.get_close_matches(key, self._parts, cutoff=0.7) or list(itertools.islice(self._parts, 12))
        return UsageError(f"The record has no field {key!r}. It has, for example: {', '.join(known)}.")

    @property
    def is_wrong(self) -> bool:
        return not all(each.get("right") for each in self.verdicts.values())

    @property
    def is_complete(self) -> bool:
        """Whether the verdicts tell the whole of the right record."""
        return self._is_known((), self.record)

    def corrected(self) -> Any:
        """The record with the right values that people gave. The other fields stay as they are."""
        return self._corrected((), self.record, self._added())

    def as_known(self) -> Any:
        """`corrected`, with None for what is wrong and has no right value yet."""
        return self._corrected((), self.record, self._added(), blanks=True)

    def _compare(self, path: Path, own: Any, right: Any) -> None:
        if isinstance(own, dict) and own and isinstance(right, dict | None):
            if right is None:
                self.verdicts[key_of(path)] = {"right": False, "value": None}
            right = right or {}
            for name, item in own.items():
                if name not in right and self.types.is_an_item((*path, name)):
                    self._strike((*path, name), item)
                else:
                    self._compare((*path, name), item, right.get(name))
            for name in (name for name in right if name not in own and not is_empty(right[name])):
                self._add((*path, name), right[name])
        elif isinstance(own, list) and isinstance(right, list | None):
            self._compare_lines(path, own, right or [])
        elif isinstance(own, dict | list) and own:
            self.verdicts |= {each.key: {"right": False} for each in fields_in(own, path)}
        elif is_same(own, right):
            self.verdicts[key_of(path)] = {"right": True}
        else:
            self.verdicts[key_of(path)] = {"right": False, "value": right}

    def _compare_lines(self, path: Path, own: list[Any], right: list[Any]) -> None:
        pairs = paired(own, right)
        for place, line in enumerate(own):
            if place in pairs:
                self._compare((*path, place), line, right[pairs[place]])
            else:
                self._strike((*path, place), line)
        places, missing, before = {theirs: ours for ours, theirs in pairs.items()}, [], len(own)
        for place in reversed(range(len(right))):
            before = places.get(place, before)
            missing += [] if place in places else [{"right": False, "value": right[place], "before": before}]
        for place, verdict in enumerate(reversed(missing), len(own)):
            self.verdicts[key_of((*path, place))] = verdict | {"path": [*path, place]}
        self.verdicts[key_of(path)] = (
            {"right": True} if len(own) == len(right) else {"right": False, "value": len(right)}
        )

    def _strike(self, path: Path, line: Any) -> None:
        self.verdicts |= {each.key: {"right": False} for each in fields_in(line, path)}
        self.verdicts[key_of(path)] = {"right": False, "extra": True}

    def _add(self, path: Path, value: Any) -> None:
        """Something that the record lacks: a line, a field of a dict, or a part of one of those."""
        inside = next(length for length in reversed(range(len(path))) if not length or self.has(key_of(path[:length])))
        holder = self._parts[key_of(path[:inside])] if inside else Field((), self.record)
        top = path[:inside] if holder.value is None else path[: inside + 1]
        earlier = self.verdicts.pop(key_of(top), {})
        if not is_empty(value := _with(earlier.get("value"), path[len(top) :], value)):
            place = {} if holder.value is None else {"path": list(top)}
            self.verdicts[key_of(top)] = earlier | {"right": False, "value": value} | place
        if isinstance(holder.value, list):
            self._recount(holder.path)
        elif is_empty(holder.value) and top != holder.path:
            self.verdicts[holder.key] = {"right": False}

    def _recount(self, path: Path) -> None:
        """A list is wrong once a line of it has been named as missing or extra."""
        if (length := self._named_length(path)) is not None:
            self.verdicts[key_of(path)] = {"right": False, "value": length, "named": True}
        elif "named" in self._on(path):
            del self.verdicts[key_of(path)]

    def _named_length(self, path: Path) -> int | None:
        """That of a list after the lines that were named as missing or extra. None if there are none."""
        own = self._parts[key_of(path)].value
        extra = sum("extra" in self._on((*path, place)) for place in range(len(own)))
        missing = len(self._added().get(path, ()))
        return len(own) - extra + missing if missing or extra else None

    def _on(self, path: Path) -> Doc:
        return self.verdicts.get(key_of(path), {}) if path or isinstance(self.record, list) or not self.record else {}

    def _added(self) -> dict[Path, list[Doc]]:
        """By the list or the dict that lacks them."""
        added: dict[Path, list[Doc]] = {}
        for verdict in (each for each in self.verdicts.values() if isinstance(each.get("path"), list)):
            if verdict["path"] and all(isinstance(step, str | int) for step in verdict["path"]):
                added.setdefault(tuple(verdict["path"][:-1]), []).append(verdict)
        return added

    def _corrected(self, path: Path, own: Any, added: Mapping[Path, list[Doc]], *, blanks: bool = False) -> Any:
        more, verdict = added.get(path, []), self._on(path)
        is_blank = blanks and verdict.get("right") is False
        if isinstance(own, dict) and (own or more) and "value" not in verdict:
            kept = {name: item for name, item in own.items() if "extra" not in self._on((*path, name))}
            kept = {name: self._corrected((*path, name), item, added, blanks=blanks) for name, item in kept.items()}
            return kept | {each["path"][-1]: each.get("value") for each in more}
        if not isinstance(own, list):
            return verdict.get("value", None if is_blank else own)
        lines = [
            self._corrected((*path, place), line, added, blanks=blanks) if place < len(own) else line
            for place, line in self._lines(path, own, added)
        ]
        return None if is_blank and verdict.get("value") != len(lines) else lines

    def _lines(self, path: Path, own: list[Any], added: Mapping[Path, list[Doc]]) -> list[tuple[int, Any]]:
        """The lines that a list should have, in order, each with the number in its key."""
        kept = [(at, 1, at, line) for at, line in enumerate(own) if "extra" not in self._on((*path, at))]
        more = [(each.get("before", len(own)), 0, each["path"][-1], each.get("value")) for each in added.get(path, ())]
        return [(number, line) for *_, number, line in sorted(kept + more, key=lambda each: each[:3])]

    def _is_known(self, path: Path, own: Any) -> bool:
        verdict = self._on(path)
        if "extra" in verdict:
            return True
        if isinstance(own, dict) and own:
            return all(self._is_known((*path, name), item) for name, item in own.items())
        if not isinstance(own, list):
            return bool(verdict.get("right")) or "value" in verdict
        has_all = verdict.get("right") or verdict.get("value") == len(self._lines(path, own, self._added()))
        return bool(has_all) and all(self._is_known((*path, place), line) for place, line in enumerate(own))


def tally_of(own: Any, right: Any) -> dict[str, tuple[int, int]]:
    """By pattern: how many values are right, and how many there are. A missing line is its list's error."""
    if not isinstance(own, type(right)):
        return {pattern: (0, count) for pattern, count in Counter(each.pattern for each in fields_in(right)).items()}
    judging = Judging(own)
    judging.hold_to(right)
    found = [(each.pattern, judging.verdicts.get(each.key, {}).get("right")) for each in fields_in(own)]
    lacking = (tuple(each["path"]) for each in judging.verdicts.values() if "path" in each and "before" not in each)
    found += [(pattern_of(path), False) for path in lacking]
    good = Counter(pattern for pattern, is_right in found if is_right)
    return {pattern: (good[pattern], count) for pattern, count in Counter(pattern for pattern, _ in found).items()}


def _with(value: Any, path: Path, item: Any) -> Any:
    """A copy of a value that has `item` at `path`."""
    if not path:
        return item
    if isinstance(step := path[0], int):
        lines = value if isinstance(value, list) else []
        return [*lines[:step], _with(lines[step] if step < len(lines) else None, path[1:], item), *lines[step + 1 :]]
    inner = value if isinstance(value, dict) else {}
    return inner | {step: _with(inner.get(step), path[1:], item)}
