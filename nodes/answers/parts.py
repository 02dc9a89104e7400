"""A typed value taken apart into the records, lists and single values that the ledger's comparer knows."""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Set
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel, RootModel, Secret, SecretBytes, SecretStr

from reflectory.ledger.answers import spelling
from reflectory.nodes.values import as_json, as_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parts_of(value: Any) -> Any:
    """The value as it is compared."""
    return taken_apart(value, _compared)


def taken_apart(value: Any, single: Callable[[Any], Any]) -> Any:
    """The value's fields under their own names, with what `single` makes of each single value.

    A serializer is not asked, since it may round a field or hide it.
    """
    match value:
        case Enum():
            return taken_apart(value.value, single)
        case RootModel():
            return taken_apart(value.root, single)
        case BaseModel() | Mapping():
            return {as_text(key): taken_apart(item, single) for key, item in dict(value).items()}
        case Set():
            return sorted((taken_apart(item, single) for item in value), key=spelling)
        case list() | tuple() | deque():
            return [taken_apart(item, single) for item in value]
    if dataclasses.is_dataclass(value):
        return {field.name: taken_apart(getattr(value, field.name), single) for field in dataclasses.fields(value)}
    return single(value)


def _compared(value: Any) -> Any:
    match value:
        case Secret() | SecretStr() | SecretBytes():
            return parts_of(value.get_secret_value())
        case datetime() if value.tzinfo:  # One moment, in whichever zone it was written.
            return str(value - _EPOCH)
        case int() | float() | Decimal():
            return value
    return as_json(value)


def sets_in(value: Any) -> Iterator[Set[Any]]:
    """The sets among a value's fields, at any depth."""
    if isinstance(value, Set):
        yield value
    elif isinstance(value, BaseModel | Mapping):
        yield from sets_in(list(dict(value).values()))
    elif isinstance(value, list | tuple | deque):
        for item in value:
            yield from sets_in(item)
    elif dataclasses.is_dataclass(value):
        yield from sets_in([getattr(value, field.name) for field in dataclasses.fields(value)])
