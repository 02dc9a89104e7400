"""A plan that was given as an object, put into words."""

import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from numbers import Real

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.times.notation import NUMBER

_LENGTHS = ("duration", "each", "length")
_KEYS = {
    **dict.fromkeys(("sessions", "count", "blocks", "times"), "{} times"),
    **dict.fromkeys(_LENGTHS, "{}"),
    "total": "{} total",
    **dict.fromkeys(("hours", "duration_hours"), "{}h"),
    **dict.fromkeys(("minutes", "duration_minutes"), "{}min"),
    **dict.fromkeys(("date", "day", "days", "when", "period", "window", "text"), "{}"),
    **dict.fromkeys(("at", "time"), "at {}"),
    "start": "from {}",
    **dict.fromkeys(("due", "end", "by", "deadline"), "by {}"),
}
MAX_LENGTH = 500


def as_text(plan: object) -> str:
    """A plan in words, whether it came as text or as an object."""
    if isinstance(plan, Mapping):
        if unknown := [key for key in plan if key not in _KEYS]:
            raise UsageError(f"A plan has no key {unknown[0]!r:.80}. Its keys are {', '.join(_KEYS)}.")
        parts = (_KEYS[key].format(_value(key, plan[key])) for key in _KEYS if plan.get(key) is not None)
        plan = re.sub(r"(?<=\dh), (?=\d+min)", " ", ", ".join(parts))
    if not isinstance(plan, str):
        raise UsageError(f"A plan is text such as '2 × 2h this week', or an object; got {plan!r:.80}.")
    if len(plan) > MAX_LENGTH:
        raise UsageError(f"The plan has {len(plan)} characters; the limit is {MAX_LENGTH}. Put the rest in the notes.")
    return plan.strip()


def _value(key: str, value: object) -> str:
    if isinstance(value, list | tuple) and key == "days":
        return " and ".join(_value("day", day) for day in value)
    if isinstance(value, timedelta):
        return f"{value / timedelta(minutes=1):.0f}min"
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise UsageError(f"The plan's {key} is {value!r:.80}. Give one value, and schedule each part by itself.")
    if key in (*_LENGTHS, "total") and re.fullmatch(NUMBER, str(value).strip()):
        raise UsageError(f"The plan's {key} is {value}, without a unit. Write '{value}min' or '{value}h'.")
    return str(value).removesuffix(".0")
