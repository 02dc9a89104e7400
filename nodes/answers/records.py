"""An agent's output as a record of fields: its JSON under the fields' own names, and which keys its type has."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from reflectory.ledger.fields.keys import ANY, Path, fields_in, key_of, parts_in, pattern_of
from reflectory.ledger.fields.reading import OPTIONAL
from reflectory.ledger.numerals import in_json
from reflectory.nodes.answers.parts import taken_apart
from reflectory.nodes.values import as_json

Schema = Mapping[str, Any]

_TYPES = {"number": "number", "integer": "whole", "boolean": "switch", "string": "text", "array": "list"}
_FORMATS = {"date": "day", "date-time": "moment", "password": "secret"}
_DEEPEST, _MOST_TYPES = 6, 2_000


class Form:
    """An output type that is a model, a dataclass, a `TypedDict`, a dict or a list."""

    def __init__(self, output: TypeAdapter[Any]) -> None:
        self._schema, self._asked = output.json_schema(by_alias=False), output.json_schema()

    @property
    def has_fields(self) -> bool:
        return any(kind.get("type") in ("object", "array") for kind in _kinds(self._schema, self._schema))

    @property
    def names(self) -> list[str]:
        """Those of its outermost fields."""
        return [name for kind in _kinds(self._schema, self._schema) for name in kind.get("properties", ())]

    def has(self, key: str) -> bool:
        """Whether a record of this type can have a key or a pattern. A dict can have any."""
        return bool(self._schemas_of(key)) or key in self.names

    @functools.cached_property
    def types(self) -> dict[str, str]:
        """The plain type of each pattern, as `fields.reading.Types` takes them."""
        found = dict(itertools.islice(_types(self._schema, self._schema, ()), _MOST_TYPES + 1))
        return found if len(found) <= _MOST_TYPES else {}

    def record_of(self, output: Any, bounded: Iterable[str] = ()) -> Any:
        """None for an output that has no fields. A key that it left out is there, and empty, if the type declares it.

        So is a `bounded` key of a dict, which must not escape its bound in that way.
        """
        record = _completed(taken_apart(output, _as_stored), self._schema, self._schema)
        if isinstance(record, dict):
            named = [key.partition(".")[0] for key in bounded if key != ANY and key not in record]
            record |= {name: None for name in named if name not in record}
        return record if isinstance(record, dict | list) else None

    def keys_as_written(self, record: Any) -> dict[str, str]:
        """The key of each field in a model's reply, which has the aliases."""
        if self._schema == self._asked:
            return {each.key: each.key for each in fields_in(record)}
        places: dict[Path, tuple[Path, list[tuple[Schema, Schema]]]] = {(): ((), [(self._schema, self._asked)])}
        for path, _ in list(parts_in(record))[1:]:
            written, schemas = places[path[:-1]]
            steps = [each for pair in schemas for each in self._steps(path[-1], *pair)]
            places[path] = (*written, steps[0][0] if steps else path[-1]), [pair for _, pair in steps]
        return {key_of(path): key_of(written) for path, (written, _) in places.items()}

    def _schemas_of(self, key: str) -> Sequence[Schema]:
        schemas: Sequence[Schema] = [self._schema]
        for step in key.split("."):
            schemas = [inner for each in schemas for inner in _below(each, step, self._schema)]
        return schemas

    def _steps(self, step: str | int, own: Schema, asked: Schema) -> Iterator[tuple[str | int, tuple[Schema, Schema]]]:
        """The two schemas differ only in the names, so their properties are in the same order."""
        for ours, theirs in zip(_kinds(own, self._schema), _kinds(asked, self._asked), strict=False):
            alias = dict(zip(ours.get("properties", ()), theirs.get("properties", ()), strict=False)).get(step, step)
            inner = _below(ours, str(step), self._schema), _below(theirs, str(alias), self._asked)
            yield from ((alias, pair) for pair in zip(*inner, strict=False))


@functools.lru_cache(maxsize=256)
def form_of(output: TypeAdapter[Any] | None) -> Form | None:
    """None unless the output type has fields."""
    return form if output and (form := Form(output)).has_fields else None


def _as_stored(value: Any) -> Any:
    return in_json(value) if isinstance(value, Decimal) else as_json(value)


def _kinds(schema: Schema, root: Schema, depth: int = 8) -> Iterator[Schema]:
    """What a value may be, with references followed and unions taken apart."""
    if not depth or not isinstance(schema, Mapping):
        return
    if "$ref" in schema:
        yield from _kinds(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {}), root, depth - 1)
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        yield from (kind for each in choices for kind in _kinds(each, root, depth - 1))
    else:
        yield schema


def _below(schema: Schema, step: str, root: Schema) -> Iterator[Schema]:
    for kind in _kinds(schema, root):
        others = kind.get("additionalProperties")
        if step in kind.get("properties", {}):
            yield kind["properties"][step]
        elif kind.get("type") == "array":
            yield from [*kind.get("prefixItems", ()), kind.get("items", {})] if step == ANY or step.isdigit() else ()
        elif others or not kind.keys() & {"type", "enum", "const"}:
            yield others if isinstance(others, Mapping) else {}


def _types(schema: Schema, root: Schema, path: Path) -> Iterator[tuple[str, str]]:
    """A union is "any", and so is what lies too deep, as in a type that holds itself."""
    kinds = list(_kinds(schema, root))
    filled = [kind for kind in kinds if kind.get("type") != "null"]
    names = sorted({_type_of(kind) for kind in filled})
    is_a_decimal = names == ["number", "text"]
    name = "number" if is_a_decimal else names[0] if len(filled) == 1 and len(path) < _DEEPEST else "any"
    yield pattern_of(path) if path else "", name + OPTIONAL * (len(filled) < len(kinds))
    if name == "list":
        yield from _types(filled[0].get("items", {}), root, (*path, 0))
    for step, inner in filled[0].get("properties", {}).items() if name in ("record", "dict") else ():
        yield from _types(inner, root, (*path, step))
    if name == "dict" and isinstance(others := filled[0].get("additionalProperties"), Mapping) and others:
        yield from _types(others, root, (*path, ANY))


def _type_of(kind: Schema) -> str:
    if kind.get("type") == "object":
        return "dict" if kind.get("additionalProperties") or "properties" not in kind else "record"
    return _FORMATS.get(kind.get("format", "")) or _TYPES.get(str(kind.get("type")), "any")


def _completed(value: Any, schema: Schema, root: Schema) -> Any:
    if not isinstance(value, dict | list):
        return value
    kinds = [kind for kind in _kinds(schema, root) if kind.get("type") != "null"]
    if len(kinds) != 1:
        return value
    if isinstance(value, list):
        return [_completed(item, kinds[0].get("items", {}), root) for item in value]
    declared = kinds[0].get("properties", {})
    return {name: _completed(value.get(name), declared.get(name, {}), root) for name in [*declared, *value]}
