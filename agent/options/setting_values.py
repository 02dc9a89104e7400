"""Every setting's key and the values it takes. Variables and YAML give text, and TOML gives typed values."""

import json
import math
from collections.abc import Callable
from typing import Any, NamedTuple

_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Kind(NamedTuple):
    """How to read a value, raising `ValueError` for a wrong one, and what to tell the user is wanted."""

    read: Callable[[Any], Any]
    wanted: str


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError
    return value.strip()


def _word(value: Any) -> str:
    return str(value).lower() if isinstance(value, int) else _text(value).lower()


def _switch_or_text(value: Any) -> bool | str:
    return _SWITCHES[_word(value)] if _word(value) in _SWITCHES else _text(value)


def _choice(*words: str, switch: bool = False) -> Kind:
    meanings: dict[str, Any] = {word: word for word in words} | (_SWITCHES if switch else {})

    def read(value: Any) -> Any:
        if _word(value) not in meanings:
            raise ValueError
        return meanings[_word(value)]

    *others, last = [*words, "true", "false"] if switch else list(words)
    return Kind(read, f"{', '.join(others)} or {last}")


def _number(wanted: str, allows: Callable[[float], bool], convert: Callable[[float], float] = float) -> Kind:
    def read(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise ValueError
        if not (math.isfinite(number := float(value)) and allows(number)):
            raise ValueError
        return convert(number)

    return Kind(read, wanted)


def _texts(separator: str) -> Kind:
    def read(value: Any) -> list[str]:
        if isinstance(value, str):
            is_json = value.lstrip().startswith("[")
            value = json.loads(value) if is_json else [item for item in value.split(separator) if item.strip()]
        if not isinstance(value, list):
            raise ValueError
        return [_text(item) for item in value]

    return Kind(read, 'a list of texts, such as ["one", "two"]')


def _prompts(value: Any) -> str | dict[str, str]:
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = json.loads(value)
    if isinstance(value, dict) and all(isinstance(text, str) for pair in value.items() for text in pair):
        return dict(value)
    return _text(value)


_TEXT = Kind(_text, "text")
_SWITCH = _choice(switch=True)
_NAMES = _texts(",")
_CRITERIA = _texts("\n")
_MODEL_OR_MODE = Kind(_switch_or_text, "true, false, always or a model's name")
_COUNT = _number("a whole number from 1 up", lambda number: number >= 1 and number.is_integer(), int)
_SECONDS = _number("a number of seconds above 0", lambda number: number > 0)
_FRACTION = _number("a number from 0 to 1", lambda number: 0 <= number <= 1)

SECTIONS = ("limits", "policy", "workflows", "workflows.reflection")

KINDS = {
    "model": _TEXT,
    "base_url": _TEXT,
    "api_key": _TEXT,
    "good_endings": _NAMES,
    "ledger": _TEXT,
    "checkpointer": _TEXT,
    "name": _TEXT,
    "instructions": _TEXT,
    "criteria": _CRITERIA,
    "threshold": _FRACTION,
    "strategy": _TEXT,
    "judge": _MODEL_OR_MODE,
    "critic": _MODEL_OR_MODE,
    "fallbacks": _NAMES,
    "plan": _choice("auto", switch=True),
    "style": _choice("concise", "comprehensive"),
    "learn": _SWITCH,
    "reflection": _SWITCH,
    "on_give_up": _choice("best", "raise", "ask"),
    "prompts": Kind(_prompts, "a folder, or a mapping of prompt names to templates"),
    "limits.attempts": _COUNT,
    "limits.tokens": _COUNT,
    "limits.seconds": _SECONDS,
    "limits.call_seconds": _SECONDS,
    "limits.reflection_seconds": _SECONDS,
    "policy.allowed_tools": _NAMES,
    "policy.max_feedback_chars": _COUNT,
    "policy.forbidden_keywords": _NAMES,
    "policy.allow_commands": _SWITCH,
    "policy.redact": _SWITCH,
    "workflows.reflection.enabled": _SWITCH,
    "workflows.reflection.max_retries": _number(
        "a whole number from 0 up", lambda number: number >= 0 and number.is_integer(), lambda retries: int(retries) + 1
    ),
    "workflows.reflection.confidence_threshold": _FRACTION,
    "workflows.reflection.criteria": _CRITERIA,
    "workflows.reflection.timeout_ms": _number("milliseconds above 0", lambda number: number > 0, lambda ms: ms / 1000),
}
