"""The key of a `once` call, in one spelling for all the ways that a model may write it."""

import inspect
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any

from reflectory.nodes.parameters import signature_of
from reflectory.nodes.values import as_json

Key = str | Callable[..., Any] | None


def forms(key: Key, args: Mapping[str, Any]) -> list[Any]:
    """The key of a call with these arguments, and then the stricter spellings that a stored run may have it under."""
    value = as_json(_value(key, args))
    return [folded(value), _mapped(value, _as_number), value]


def is_of_arguments(key: Key, args: Mapping[str, Any]) -> bool:
    """Whether the key tells one order, say, from another. No key, or a fixed text, does not."""
    return callable(key) or key in args


def is_same_call(key: Key, earlier: Mapping[str, Any], args: Mapping[str, Any]) -> bool:
    """Whether a call of another run is this one. Without a key from the arguments, they all have to agree."""
    if not is_of_arguments(key, args):
        return bool(folded(as_json(earlier)) == folded(as_json(args)))
    try:
        return bool(forms(key, earlier)[0] == forms(key, args)[0])
    except Exception:  # The user's function cannot read those arguments, so no call was made with them.
        return False


def folded(value: Any) -> Any:
    """A JSON value without the differences of case, width, spacing and dashes, or of how a number is written."""
    return _mapped(value, lambda leaf: _as_number(_folded_text(leaf) if isinstance(leaf, str) else leaf))


def _folded_text(text: str) -> str:
    if not text.isascii():
        signs = ((sign, unicodedata.category(sign)) for sign in unicodedata.normalize("NFKC", text))
        text = "".join("-" if kind == "Pd" or sign == "−" else sign for sign, kind in signs if kind != "Cf")
    return " ".join(text.casefold().split()).removeprefix("#").strip()


def _as_number(value: Any) -> Any:
    """A model writes one number as 1042, "1042" or 1042.0."""
    text = value.strip() if isinstance(value, str) else value
    whole = isinstance(text, str | float) and re.fullmatch(r"(-?(?:0|[1-9][0-9]{0,30}))(?:\.0+)?", str(text))
    return int(whole[1]) if whole else text


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {name: _mapped(item, change) for name, item in value.items()}
    return [_mapped(item, change) for item in value] if isinstance(value, list) else change(value)


def _value(key: Key, args: Mapping[str, Any]) -> Any:
    if key is None or isinstance(key, str):
        return args.get(key, key) if key else None
    parameters = signature_of(key).parameters
    if any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return key(**args)
    if all(name in args for name in parameters):
        return key(**{name: args[name] for name in parameters})
    return key(args) if len(parameters) == 1 else key(*args.values())
