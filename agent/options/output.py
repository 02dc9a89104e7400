"""What `output=` takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from reflectory.ledger.errors import UsageError
from reflectory.result import OUTPUT_TYPES


class OutputType(NamedTuple):
    adapter: TypeAdapter[Any] | None
    schema: dict[str, Any] | None
    name: str


def output_type_of(kind: Any) -> OutputType:
    if kind is None or kind is str:
        return OutputType(None, None, "")
    try:
        if isinstance(kind, str | Mapping):
            raise TypeError("it is no type")
        adapter = TypeAdapter(kind)
        schema = adapter.json_schema()
    except Exception as error:
        raise UsageError(
            f"output= takes a pydantic model or another type with a JSON schema, not {kind!r} "
            f"({str(error).splitlines()[0]}). For a JSON Schema, use checks.json_schema."
        ) from error
    OUTPUT_TYPES[name := repr(kind)] = adapter
    return OutputType(adapter, schema, name)
