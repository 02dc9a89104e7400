"""The many ways to put a plan, reduced to the one that the parser reads."""

import re
from collections.abc import Mapping
from datetime import date

from reflectory.ledger.errors import UsageError
from reflectory.ledger.loop.dates import WEEKDAYS
from reflectory.ledger.loop.notation import plain

_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_PHRASES = {
    r"(?<=\d)\*| \* ": " x ",
    **{rf"\b{word}\b": str(number) for number, word in enumerate(_NUMBERS, 1)},
    r"\bhalf (?:an |a )?hour\b|半h": "30min",
    r"\ban hour and a half\b": "90min",
    r"\b(\d+) and a half\b": r"\1.5",
    r"\b(\d) ?1⁄2": r"\1.5",
    r"\ban hour\b": "1h",
    r"\b(in|within|for) a (day|week)\b": r"\1 1 \2",
    r"\b(?:in|over|for) the next\b": "next",
    r"\bonce\b": "1 times",
    r"\btwice\b": "2 times",
    r"\btonight\b|今晚": " today evening ",
    r"\bthis (morning|afternoon|evening)\b": r"today \1",
    r"\b(?:12 )?(?:noon|midday)\b": "12pm",
    r"\bmidnight\b": "24:00",
    r"\btmrw?\b|明天": " tomorrow ",
    "今天": " today ",
    "后天": " day after tomorrow ",
    **{f"下(?:周|星期){sign}": f" {day} next week " for sign, day in zip("一二三四五六日", WEEKDAYS, strict=True)},
    **{f"[本这]?(?:周|星期){sign}": f" {day} " for sign, day in zip("一二三四五六日", WEEKDAYS, strict=True)},
    "[本这]周内?": " this week ",
    "下周": " next week ",
    r"([a-z]+) 之?前": r"by \1 ",
    "每天": " daily ",
    "点半": ":30 ",
    r"点(\d\d)分": r":\1 ",
    "点": ":00 ",
    "上午|早上": " morning ",
    "下午": " afternoon ",
    "晚上": " evening ",
    "每次": " ",
    "次": " times ",
}
_KEYS = {
    **dict.fromkeys(("sessions", "count", "blocks", "times"), "{} times"),
    **dict.fromkeys(("duration", "each", "length", "total", "date", "day", "when", "period", "text"), "{}"),
    **dict.fromkeys(("at", "time"), "at {}"),
    **dict.fromkeys(("due", "end", "by", "deadline"), "by {}"),
    "start": "from {}",
    "hours": "{}h",
    "minutes": "{}min",
}
MAX_LENGTH = 500


def as_text(plan: object) -> str:
    """A plan in words, whether it came as text or as an object."""
    if isinstance(plan, Mapping):
        if unknown := [key for key in plan if key not in _KEYS]:
            raise UsageError(f"A plan has no key {unknown[0]!r:.80}. Its keys are {', '.join(_KEYS)}.")
        given = {key: value for key, value in plan.items() if value is not None}
        plan = ", ".join(
            _KEYS[key].format(value.isoformat() if isinstance(value, date) else value) for key, value in given.items()
        )
    if not isinstance(plan, str):
        raise UsageError(f"A plan is text such as '2 × 2h this week', or an object; got {plan!r:.80}.")
    if len(plan) > MAX_LENGTH:
        raise UsageError(f"The plan has {len(plan)} characters; the limit is {MAX_LENGTH}. Put the rest in the notes.")
    return plan.strip()


def simplified(text: str) -> str:
    text = plain(text)
    for pattern, replacement in _PHRASES.items():
        text = re.sub(pattern, replacement, text)
    return " ".join(text.split())
