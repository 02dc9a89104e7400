"""A person's answer: held to what the agent itself could have answered, and compared with what it did answer."""

import contextlib
import json
import unicodedata
from collections.abc import Iterator
from typing import Any

from reflectory.ledger.errors import UsageError
from reflectory.ledger.text import clip
from reflectory.nodes.data.values import as_text
from reflectory.nodes.llm.labels import label_checks
from reflectory.nodes.reflection.checking import as_typed
from reflectory.nodes.runtime.setup import Setup


def is_labelled(setup: Setup) -> bool:
    """Whether an answer is a single label, as a confusion table needs."""
    schema = setup.output_schema or {}
    fields = list(schema.get("properties", {}).values())
    inner = fields[0] if len(fields) == 1 else schema
    inner = schema.get("$defs", {}).get(inner.get("$ref", "").rpartition("/")[2], inner)
    return bool(label_checks(setup.checks)) or "enum" in inner or inner.get("type") == "boolean"


def possible(setup: Setup, answer: Any, where: str) -> Any:
    """The answer as the agent's output would be. One outside its type or its labels is refused."""
    if isinstance(answer, float) and answer.is_integer():  # A column of whole numbers with a gap in it.
        answer = int(answer)
    try:
        value = as_typed(answer, setup.output) if setup.output else answer
    except ValueError as error:
        shown = clip(as_text(answer), 200)
        raise UsageError(f"{where}: {shown!r} does not fit the agent's output type. {error}") from None
    for check in label_checks(setup.checks):
        if not (verdict := check.read(check(value if setup.output else as_text(value)), setup.threshold)):
            raise UsageError(f"{where}: {clip(verdict.feedback, 600)}")
    return value


def differences(setup: Setup, output: Any, expected: Any) -> list[str]:
    """The fields in which an output is not the expected answer, with "" for the whole. A right one has none."""
    if setup.output:
        ours, theirs = (setup.output.dump_python(value, warnings=False) for value in (output, expected))
        return list(_fields(ours, theirs, ""))
    if isinstance(output, str) and isinstance(expected, str):
        ours, theirs = as_read(output), as_read(expected)
        alike = ours == theirs or (ours.casefold() == theirs.casefold() and _ignores_case(setup, ours, theirs))
        if alike or not theirs.startswith(("{", "[")):
            return [] if alike else [""]
    elif as_text(output).strip() == as_text(expected).strip():
        return []
    return list(_fields(plain(output), plain(expected), ""))


def plain(value: Any) -> Any:
    """A value as JSON, whether it was given as such or written in a spreadsheet's cell."""
    text = as_read(as_text(value))
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text[:1] in '{["-0123456789':
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text, parse_float=lambda digits: int(n) if (n := float(digits)).is_integer() else n)
    return text


def as_read(text: str) -> str:
    """Without the differences that nobody can see, which text picks up on its way through editors and web pages."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\r\n", "\n").strip()


def _ignores_case(setup: Setup, one: str, other: str) -> bool:
    checks = label_checks(setup.checks)
    return bool(checks) and all(check(text) for check in checks for text in (one, other, one.swapcase()))


def _fields(ours: Any, theirs: Any, path: str) -> Iterator[str]:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in dict.fromkeys([*theirs, *ours]):
            yield from _fields(ours.get(key, ...), theirs.get(key, ...), f"{path}.{key}" if path else str(key))
    elif isinstance(ours, bool) != isinstance(theirs, bool) or ours != theirs:
        yield path
