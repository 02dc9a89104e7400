"""The many ways to put a plan, reduced to the one that the parser reads."""

import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from numbers import Real

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.times.dates import DAYS, WEEKDAYS
from reflectory.ledger.schedule.times.notation import NUMBER, plain

_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_PHRASES = {
    r"(?<=\d)\*| \* ": " x ",
    **{rf"\b{word}\b": str(number) for number, word in enumerate(_NUMBERS, 1)},
    r"\bhalf (?:an |a )?hour\b|半h": "30min",
    r"\ban hour and a half\b": "90min",
    r"\b(\d+) and a half\b": r"\1.5",
    r"\b(\d) ?1⁄2": r"\1.5",
    r"\ban hour\b": "1h",
    r"\b(\d):([0-5]\d) ?(?:h|hrs?|hours?)\b": r"\1h\2",
    r"\b(?:asap|as soon as possible|please)\b|o['’]clock": " ",
    r"\b(?:the )?end of (?:the )?day\b": "eod",
    rf"\beod (?:on )?({DAYS})|({DAYS}),? eod\b": r"\1\2",
    r"\bby eod\b": "by today",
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
    "总共|一共|共": " total ",
    "次": " times ",
}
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


def simplified(text: str) -> str:
    text = plain(text)
    for pattern, replacement in _PHRASES.items():
        text = re.sub(pattern, replacement, text)
    return " ".join(text.split())
