"""Answers that are a closed set, and one spelling for each of them."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import TypeAdapter

from reflectory.nodes.data.checks import Check
from reflectory.nodes.data.values import as_json, fingerprint
from reflectory.nodes.llm import parsing


def label_checks(checks: Sequence[Check]) -> list[Check]:
    """Those made by `one_of`, under whatever name."""
    return [check for check in checks if check._labels]


class Labels:
    def __init__(self, output: TypeAdapter[Any] | None, *checks: Check) -> None:
        schema = output.json_schema() if output else {}
        self._output, self._checks = output, checks
        self.closed = bool(checks) or _is_choice(schema, schema.get("$defs", {}))
        """By `one_of`, or an output type that is a `Literal`, an enum, a bool, or a model of only such fields."""
        self.version = fingerprint(schema, *(check.version for check in checks)) if self.closed else ""
        self.read = functools.lru_cache(maxsize=4096)(self._read) if self.closed else lambda _: None

    def _read(self, text: str) -> str | None:
        """None for a text that is none of the answers."""
        try:
            value = parsing.typed(text, self._output) if self._output else text.strip()
        except ValueError:
            return None
        if not all(check(value) for check in self._checks):
            return None
        if not isinstance(plain := as_json(value), str):
            return json.dumps(plain, ensure_ascii=False, sort_keys=True)
        ignores_case = bool(self._checks) and all(check(plain.swapcase()) for check in self._checks)
        return plain.casefold() if ignores_case else plain


labels_of = functools.lru_cache(maxsize=256)(Labels)


def _is_choice(schema: Mapping[str, Any], unvisited: Mapping[str, Any]) -> bool:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return _is_choice(unvisited.get(name, {}), {key: each for key, each in unvisited.items() if key != name})
    if "enum" in schema or "const" in schema or schema.get("type") in ("boolean", "null"):
        return True
    parts = schema.get("anyOf") or schema.get("oneOf") or schema.get("properties", {}).values()
    return bool(parts) and not schema.get("additionalProperties") and all(_is_choice(each, unvisited) for each in parts)
