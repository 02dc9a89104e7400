"""Days as people name them: `tomorrow`, `Friday`, `Nov 7`, `next week`."""

import re
from datetime import date, timedelta

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.times.spans import days_between

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NEAR = {"yesterday": -1, "today": 0, "tomorrow": 1, "day after tomorrow": 2}

WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?)"
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_ORDINAL = r"(?<![:.])\d\d?(?:st|nd|rd|th)?(?![\d:]| ?[ap]m)"
_DATE = rf"\d{{4}}[-/]\d\d?[-/]\d\d?|(?:{_MONTH}\.? {_ORDINAL}|{_ORDINAL} (?:of )?{_MONTH})(?:,? \d{{4}})?"
DAYS = (
    rf"\b(?:(?:{WEEKDAY},? )?(?:{_DATE})|{'|'.join(_NEAR)}|(?:this |next )?{WEEKDAY}"
    r"|(?:(?:this|next|the|end of(?: the| this| next)?) )(?:week|month)|(?:this |next )?weekend"
    r"|(?:within(?: the next)?|over|next|in|for) \d{1,4} (?:days?|weeks?))\b"
)


def read_days(text: str, today: date) -> tuple[date, date]:
    """The first and last day of something that matches `DAYS`. Weeks end on Sunday."""
    monday = today - timedelta(days=today.weekday())
    later = "next" in text
    if text in _NEAR:
        day = today + timedelta(days=_NEAR[text])
    elif found := re.search(r"(\d+) (day|week)", text):
        day = today + timedelta(days=int(found[1]) * (7 if found[2] == "week" else 1))
        if not text.startswith("in "):
            return today, day - timedelta(days=1)
    elif found := re.search(_DATE, text):
        day = _date(found[0], today)
        if re.match(WEEKDAY, text) and text[:3] != WEEKDAYS[day.weekday()]:
            raise UsageError(f"The plan says {text!r}, but {day} is a {day:%A}. Give the one you mean.")
    elif "week" in text:
        monday += timedelta(weeks=later)
        return max(today, monday + timedelta(days=5 * ("weekend" in text))), monday + timedelta(days=6)
    elif "month" in text:
        first = _next_month(today) if later else today
        return first, _next_month(first) - timedelta(days=1)
    else:
        day = today + timedelta(days=(WEEKDAYS.index(text.split()[-1][:3]) - today.weekday()) % 7)
        if later and day == today:
            day += timedelta(weeks=1)
        elif later and day < monday + timedelta(weeks=1):
            raise UsageError(f"{text!r} could be {day} or {day + timedelta(weeks=1)}. Give the date.")
    return day, day


def read_period(text: str, today: date) -> list[date]:
    """The days to show for `text`. "This week" is all of it, and a date stands for the week from that day."""
    if text == "last week":
        text, today = "this week", today - timedelta(weeks=1)
    if not re.fullmatch(DAYS, text):
        raise UsageError(f"{text!r:.80} is not a period. Write it like 'this week', 'next 14 days' or 2025-11-03.")
    first, last = read_days(text, today)
    if text == "this week":
        first = last - timedelta(days=6)
    if not 1 < first.year < 9999 or last < first:
        raise UsageError(f"{text!r} holds no day that can be shown. Give another period.")
    return days_between(first, first + timedelta(days=6) if re.search(_DATE, text) else last)


def _next_month(day: date) -> date:
    return (day.replace(day=28) + timedelta(days=4)).replace(day=1)


def _date(text: str, today: date) -> date:
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    try:
        if len(numbers) == 3:
            return date(*numbers)
        month = next(number for number, name in enumerate(_MONTHS, 1) if name in text)
        if len(numbers) == 2:
            return date(numbers[1], month, numbers[0])
        # A day that has only just passed is more likely a slip than a plan for next year.
        recently = today - timedelta(days=60)
        return date(recently.year + ((month, numbers[0]) < (recently.month, recently.day)), month, numbers[0])
    except ValueError:
        raise UsageError(f"There is no date {text!r}. Write it like 2025-11-07.") from None
