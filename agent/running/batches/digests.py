"""A digest of any object, such as a `runtime_context`, that is the same in every process.

Neither `repr` nor JSON will do: they hide a secret's value and an object's fields, or show its address.
"""

import contextlib
import dataclasses
import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from operator import itemgetter
from pathlib import PurePath
from types import MappingProxyType, MethodType, SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel

from reflectory.nodes.data.values import fingerprint

_PRINTABLE = str | int | float | complex | Decimal | UUID | PurePath | date | time | timedelta
_DEEPEST = 60
_PICKLE_PROTOCOL = 4


class Reading(NamedTuple):
    """What could be read of an object."""

    digest: str
    unread: tuple[object, ...]
    """The connections, clients and functions in it. The digest may be the same for another such one."""
    has_values: bool
    """Whether it holds any text or number, by which it could name somebody."""


def read(value: object) -> Reading:
    reader = _Reader()
    return Reading(reader.digest(value, 0), tuple(reader.unread), reader.has_values)


class _Reader:
    def __init__(self) -> None:
        self.unread: list[object] = []
        self.has_values = False
        self._seen: dict[int, tuple[object, str]] = {}  # Each object is kept, so that no other gets its id.

    def digest(self, value: object, depth: int) -> str:
        if value is None:
            return "None"
        if isinstance(value, Enum | bytes | bytearray | _PRINTABLE):
            self.has_values = True
            return _printed(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"  # What a circle of references finds.
            self._seen[id(value)] = value, fingerprint(type(value).__qualname__, self._inside(value, depth + 1))
        return self._seen[id(value)][1]

    def _inside(self, value: Any, depth: int) -> list[str]:
        """The digests of an object's parts."""
        if depth > _DEEPEST:
            self.unread.append(value)
            return []
        if inspect.isclass(value) or inspect.ismodule(value):
            return [value.__name__]
        if isinstance(value, list | tuple):
            return [self.digest(item, depth) for item in list(value)]
        if isinstance(value, set | frozenset):
            return sorted(self.digest(item, depth) for item in list(value))
        if isinstance(value, dict | MappingProxyType):
            named = sorted(((self._key(key, depth), item) for key, item in list(value.items())), key=itemgetter(0))
            return [key + self.digest(item, depth) for key, item in named]
        if isinstance(value, BaseModel):
            return self._inside([dict(value), value.__pydantic_private__], depth)
        if (state := _state_of(value)) is not None:
            return self._inside(state, depth)
        self.unread.append(value)
        return self._inside(_outside_of(value), depth)

    def _key(self, key: object, depth: int) -> str:
        """The name of a field is no value."""
        return _printed(key) if isinstance(key, str) else self.digest(key, depth)


def _printed(value: object) -> str:
    if isinstance(value, Enum):
        return f"{type(value).__qualname__}.{value.name}"
    if isinstance(value, bytes | bytearray):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, str):
        return ascii(str.__str__(value))
    if type(value) is int:
        return hex(value)  # `str` refuses very long ones.
    return f"{type(value).__name__} {value}"


def _state_of(value: object) -> list[object] | None:
    """An object's state as pickle would store it, which covers slots and private fields. None if it has none."""
    if inspect.isfunction(value) or isinstance(value, Iterator) or _is_client(value):
        return None
    try:
        reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception:
        return None
    if isinstance(reduced, str):
        return [reduced]
    if all(argument is type(value) for argument in reduced[1]) and all(part is None for part in reduced[2:]):
        return None  # It has no fields, so only its address tells it from another.
    return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]


def _is_client(value: object) -> bool:
    """Whether it is a library's object that holds a socket or a lock. Its inside changes with every use."""
    if _is_record(value) or isinstance(value, MethodType | partial):
        return False
    module = type(value).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if module.partition(".")[0] not in sys.stdlib_module_names and "-packages" not in file:
        return False
    try:
        pickle.dumps(value)
    except Exception:
        return True
    return False


def _is_record(value: object) -> bool:
    return isinstance(value, BaseModel | SimpleNamespace) or dataclasses.is_dataclass(value)


def _outside_of(value: object) -> object:
    """What may say whose a function or a client is: the values that it was made with, its address, key or user."""
    if inspect.isfunction(value):
        held = []
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # A variable that has no value yet.
                held.append(cell.cell_contents)
        return {value.__qualname__: [value.__defaults__, value.__kwdefaults__, *held]}
    fields = getattr(value, "__dict__", {})
    return {name: field for name, field in list(fields.items()) if _may_name_somebody(str(name), field)}


def _may_name_somebody(name: str, field: object) -> bool:
    is_id = (name == "id" or name.endswith("_id")) and isinstance(field, int | UUID)
    return is_id or isinstance(field, str) or _is_record(field)
