"""The fields of a record in JSON, each under a key such as "lines.2.item"."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

Path: TypeAlias = tuple[str | int, ...]

WHOLE = "answer"
"""The key of a record that is itself a list."""

ANY = "*"
"""In a pattern, it stands for each line of a list."""

Filling: TypeAlias = Literal["empty", "filled", "list"]


class Field(NamedTuple):
    """One thing in a record that can be right or wrong: a value, or that a list has no line too few or too many."""

    path: Path
    value: Any

    @property
    def key(self) -> str:
        return key_of(self.path)

    @property
    def pattern(self) -> str:
        """The same for this field of every line, such as "lines.*.item"."""
        return pattern_of(self.path)

    @property
    def filling(self) -> Filling:
        if is_empty(self.value):
            return "empty"
        return "list" if isinstance(self.value, list) else "filled"


def is_empty(value: Any) -> bool:
    return value is None or value in ([], {}) or (isinstance(value, str) and not value.strip())


def key_of(path: Path) -> str:
    return ".".join(map(str, path)) if path else WHOLE


def pattern_of(path: Path) -> str:
    return key_of(tuple(ANY if isinstance(step, int) else step for step in path))


def parts_in(value: Any, path: Path = ()) -> Iterator[Field]:
    """The value, and all that is in it at any depth, in the order in which it is written."""
    yield Field(path, value)
    inner = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, item in inner:
        yield from parts_in(item, (*path, step))


def fields_in(value: Any, path: Path = ()) -> Iterator[Field]:
    """A record, or one inside it, is no field: it is right if its own fields are."""
    return (each for each in parts_in(value, path) if not (isinstance(each.value, dict) and each.value))


def name_in_words(name: str) -> str:
    """With a space before each inner capital, as in "due Date"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)


def cover_of(field: Field, patterns: Mapping[str, object]) -> str | None:
    """The pattern that names a field most exactly, if any does. An empty field stands for all that might be in it."""
    for length in range(len(field.path), 0, -1):
        if (pattern := pattern_of(field.path[:length])) in patterns and pattern != ANY:
            return pattern
    if field.filling == "empty" and (below := [each for each in patterns if each.startswith(f"{field.pattern}.")]):
        return below[0]
    return ANY if ANY in patterns else None
