"""The days that a task names, in English. Code reads them, since a small model miscounts days."""

import re
from datetime import date, datetime, timedelta
from typing import NamedTuple

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.plans.dates import DAYS, WEEKDAY, read_days, read_period
from reflectory.nodes.origins.spelling import DATE

_PAST = rf"\b(?:(?:last|past) (?:(\d{{1,4}}) (day|week)s?|week|month|{WEEKDAY})|(\d{{1,4}}) (day|week)s? ago)\b"
_SURELY_A_DAY = re.compile(r"\d.* |\D \d|\d[-/.]\d|day|week|month|year|tomorrow")
"""Without one of these, "may", "sat" or "2nd" is more likely some other word."""

_TODAY = re.compile(rf"(?:today|current date)\b[^.\n\d]{{0,30}}?({DAYS})")
_COUNT = r"(?<![\w.,:-])(\d{1,4}(?:\.\d+)?|an?|one|half an)(?: more| extra| further)?"
_SPAN = re.compile(rf"{_COUNT}[ -](minute|hour|day|week)s?\b(?! and a )", re.IGNORECASE)
_STAMP = re.compile(DATE)
_LONGEST = 4000


class Mention(NamedTuple):
    """`days` has the first and the last, or is None if the words can be read in two ways."""

    start: int
    end: int
    days: tuple[date, date] | None


def today_by(instructions: str) -> date | None:
    """The day that the instructions say it is, with its year."""
    for found in _TODAY.finditer(instructions.lower().replace("today is", "today:")):
        if re.search(r"\d{4}", found[1]) and (days := _read(found[1], date(2000, 1, 1), None)):
            return days[0]
    return None


def mentions(task: str, today: date) -> list[Mention]:
    found = re.finditer(rf"{_PAST}|{DAYS}", task[:_LONGEST], re.IGNORECASE)
    return [
        Mention(each.start(), each.end(), _read(each[0].lower(), today, each))
        for each in found
        if _SURELY_A_DAY.search(each[0].lower())
    ]


def span_in(task: str) -> timedelta | None:
    """The length of time that a task gives, as in "by 1.5 hours", if it gives just one."""
    if len(found := _SPAN.findall(task[:_LONGEST])) != 1:
        return None
    count, unit = found[0][0].lower(), found[0][1].lower()
    return timedelta(**{f"{unit}s": float(count) if count[0].isdigit() else 0.5 if "half" in count else 1})


def shifted(value: object, by: timedelta) -> str | None:
    """A date or a time, moved and written as it was. None if it is neither, or if a date would move by hours."""
    if not (isinstance(value, str) and (stamp := _STAMP.match(value))) or (stamp.end() == 10 and by.seconds):
        return None
    try:
        moved = datetime.fromisoformat(stamp[0]) + by
    except (ValueError, OverflowError):
        return None
    return moved.isoformat(stamp[0][10:11] or " ")[: stamp.end()] + value[stamp.end() :]


def _read(words: str, today: date, found: re.Match[str] | None) -> tuple[date, date] | None:
    try:
        if found and (count := found[1] or found[3]):
            first = today - timedelta(days=int(count) * (7 if "week" in words else 1))
            return first, today if found[1] else first
        if words.endswith(" month") and words.startswith(("last", "past")):
            last = today.replace(day=1) - timedelta(days=1)
            return last.replace(day=1), last
        if words.endswith(" week") and words.startswith(("last", "past")):
            week = read_period("last week", today)
            return (week[0], week[-1]) if words.startswith("last") else (today - timedelta(weeks=1), today)
        if re.fullmatch(rf"(?:last|past) {WEEKDAY}", words):
            return read_days(words.split()[1], today - timedelta(weeks=1))
        return read_days(words, today)
    except (UsageError, OverflowError, StopIteration):
        return None
