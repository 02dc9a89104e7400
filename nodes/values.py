"""Any value as JSON or as text, and the base of all that a run keeps."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, PlainSerializer, ValidationError
from pydantic_core import to_jsonable_python

from reflectory.nodes.tables import reader_of

_DEEPEST = 60  # Serializers give up somewhere past a hundred levels.
_GAP = re.compile(r"(?<![\w.])(?:\.\.\.|…)(?!\.)")


def as_json(value: Any) -> Any:
    """The nearest form of any value that JSON, a checkpoint and a request can all carry. It never raises."""
    try:
        return _plain(value, (), _printed)
    except Exception:
        return _printed(value)


def printed_in_part(value: Any) -> str:
    """The type of something in the value that `as_json` can only print, and whose print has a gap. Or nothing."""
    kinds: list[str] = []

    def printed(unknown: Any) -> str:
        if _GAP.search(text := _printed(unknown)):
            kinds.append(type(unknown).__name__)
        return text

    try:
        _plain(value, (), printed)
    except Exception:
        printed(value)
    return kinds[0] if kinds else ""


def _plain(value: Any, around: tuple[int, ...], printed: Callable[[Any], str]) -> Any:
    kind = type(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if -(2**63) <= value < 2**63 else _printed(value)
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, str):
        return well_formed(str.__str__(value))
    if id(value) in around or len(around) >= _DEEPEST:
        return "…"
    around = (*around, id(value))
    if isinstance(value, Mapping):
        return {as_text(key): _plain(item, around, printed) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, around, printed) for item in value]
    if isinstance(value, Iterator):  # Reading it would use it up, or never end.
        return _printed(value)
    if read := reader_of(value):
        return _plain(read(value), around, printed)

    def field(unknown: Any) -> Any:
        return _plain(unknown, around, printed) if reader_of(unknown) else printed(unknown)

    try:
        converted = to_jsonable_python(
            value, by_alias=True, fallback=field, inf_nan_mode="strings", bytes_mode="base64"
        )
    except Exception:
        return printed(value)
    return _plain(converted, around, printed)


def as_text(value: Any) -> str:
    """Any value as a model or a person would read it."""
    plain = as_json(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def well_formed(text: str) -> str:
    """Text without lone surrogates, which no file, database or request can carry."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _printed(value: Any) -> str:
    try:
        return well_formed(str(value))
    except Exception:
        return f"<{type(value).__name__}>"


# The object itself while the process lives, and its JSON form in a checkpoint.
Value = Annotated[Any, PlainSerializer(as_json)]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


def explain(error: ValidationError) -> str:
    problems = error.errors(include_url=False)[:8]
    return "; ".join(f"{'.'.join(map(str, p['loc'])) or 'value'}: {p['msg']}" for p in problems)


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(as_json(parts), sort_keys=True).encode()).hexdigest()[:32]
