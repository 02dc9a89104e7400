"""Days and periods as people name them: `tomorrow`, `the 12th`, `Nov 7`, `early next week`."""

import re
from calendar import monthrange
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.times.spans import days_between

WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NEAR = {"yesterday": -1, "today": 0, "tomorrow": 1, "day after tomorrow": 2}
_NTH = {"first": 0, "second": 1, "third": 2, "fourth": 3, "last": -1}
# Which of a week's, and of a month's, days a word picks.
_SECTIONS = {"early": (slice(3), slice(10)), "mid": (slice(1, 4), slice(10, 20)), "late": (slice(3, 7), slice(20, 31))}

WEEKDAY = r"(?:(?:mon|tues?|wed(?:nes|s)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?)"
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
WEEK = r"(?:(?:this|next|the) week|week after next)"
ORDINAL = r"(?<![:.])\d\d?(?:st|nd|rd|th)?(?![\d:]| ?[ap]m|-\d\d?(?::\d\d| ?[ap]m))"
_WHOLE_MONTH = rf"(?:(?:this|next|the) month|(?:this |next )?{MONTH}(?: \d{{4}})?)"
_DATE = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?(?:/\d{{4}}|/\d\d)?|\d\d?\.\d\d?\.\d{{4}}"
    rf"|(?:(?<!in ){MONTH}\.? (?:the )?{ORDINAL}|(?:the )?{ORDINAL} (?:of )?{MONTH}(?! {ORDINAL}(?! ?-| for)))"
    r"(?:,? \d{4})?"
    r"|(?:the )?\d\d?(?:st|nd|rd|th)(?: (?:of )?(?:this|next|the) month)?"
)
_DAY = rf"(?:{WEEKDAY},? )?(?:{_DATE})|{'|'.join(_NEAR)}|(?:this |next )?{WEEKDAY}"
Period = tuple[date, date]


def read_days(text: str, today: date) -> Period:
    """The first and last day of something that matches `DAYS`. A period that has begun runs from today."""
    found, read = next((found, read) for form, read in _FORMS.items() if (found := re.fullmatch(form, text)))
    try:
        first, last = read(found, today)
    except (ValueError, OverflowError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"There is no date {text!r}. Write it like 2025-11-07.") from None
    return (today if first < today <= last else first), last


def is_period(text: str) -> bool:
    return any(re.fullmatch(form, text) for form in _PERIODS)


def read_period(text: str, today: date) -> list[date]:
    """The days to show for `text`. "This week" is all of it, and a date stands for the week from that day."""
    if text == "last week":
        text, today = "this week", today - timedelta(weeks=1)
    if not re.fullmatch(DAYS, text):
        raise UsageError(f"{text!r:.80} is not a period. Write it like 'this week', 'next 14 days' or 2025-11-03.")
    first, last = read_days(text, today)
    if text == "this week" or text.startswith("week of"):
        first = last - timedelta(days=6)
    if not 1 < first.year < 9999 or not 0 <= (last - first).days < 70_000:
        raise UsageError(f"{text!r} holds no day that can be shown. Give another period.")
    return days_between(first, first + timedelta(days=6) if first == last and re.search(_DATE, text) else last)


def _day(found: re.Match[str], today: date) -> Period:
    text = found[0]
    if text in _NEAR:
        day = today + timedelta(days=_NEAR[text])
    elif written := re.search(_DATE, text):
        day = _date(written[0], today)
        if re.match(WEEKDAY, text) and text[:3] != WEEKDAYS[day.weekday()]:
            raise UsageError(f"The plan says {text!r}, but {day} is a {day:%A}. Give the one you mean.")
    else:
        day = today + timedelta(days=(WEEKDAYS.index(text.split()[-1][:3]) - today.weekday()) % 7)
        if "next" in text and day == today:
            day += timedelta(weeks=1)
        elif "next" in text and day.weekday() > today.weekday():
            raise UsageError(f"{text!r} could be {day} or {day + timedelta(weeks=1)}. Give the date.")
    return day, day


def _date(text: str, today: date) -> date:
    numbers = [int(number) for number in re.findall(r"\d+", text)]
    if named := re.search(MONTH, text):
        return _in_year(today, MONTHS.index(named[0][:3]) + 1, *numbers)
    if len(numbers) == 1:
        ahead = "next" in text or ("month" not in text and numbers[0] < today.day)
        month = _months_later(today.replace(day=1), ahead)
        return month.replace(day=numbers[0])
    if numbers[0] > 99:
        return date(*numbers)
    readings = set()
    for month_and_day in (numbers[:2], numbers[1::-1]):
        with suppress(ValueError):
            readings.add(_in_year(today, *month_and_day, *numbers[2:]))
    if len(readings) > 1:
        both = " or ".join(map(str, sorted(readings)))
        raise UsageError(f"{text!r} can be read in two ways: it could be {both}. Write the one you mean.")
    (day,) = readings
    return day


def _in_year(today: date, month: int, day: int, year: int | None = None) -> date:
    if year is not None:
        return date(year + 2000 * (year < 100), month, day)
    # A day that has only just passed is more likely a slip than a plan for next year.
    recently = today - timedelta(days=60)
    return date(recently.year + ((month, day) < (recently.month, recently.day)), month, day)


def _months_later(day: date, months: int) -> date:
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def _later(day: date, count: str, unit: str) -> date:
    if unit == "month":
        return _months_later(day, int(count))
    return day + timedelta(days=int(count) * (7 if unit == "week" else 1))


def _week(text: str, today: date) -> list[date]:
    """Weeks end on Sunday."""
    monday = today + timedelta(days=-today.weekday(), weeks=("next" in text) + ("after" in text))
    return days_between(monday, monday + timedelta(days=6))


def _month(text: str, today: date) -> list[date]:
    ahead = int("next" in text)
    if named := re.search(rf"\b{MONTH}\b", text):
        ahead = (MONTHS.index(named[0][:3]) + 1 - today.month) % 12 or 12 * ahead
    first = _months_later(today.replace(day=1), ahead)
    first = first.replace(year=int(text[-4:])) if text[-1].isdigit() else first
    return days_between(first, first.replace(day=monthrange(first.year, first.month)[1]))


def _section(found: re.Match[str], today: date) -> Period:
    monthly = "week" not in found[2]
    days = (_month if monthly else _week)(found[2], today)
    days = days[_SECTIONS[found[1]][monthly]] if found[1] in _SECTIONS else days
    return (min(today + timedelta(days=1), days[-1]) if found[1] == "later" and today in days else days[0]), days[-1]


def _nth_weekday(found: re.Match[str], today: date) -> Period:
    day = [day for day in _month(found[3], today) if WEEKDAYS[day.weekday()] == found[2][:3]][_NTH[found[1]]]
    return day, day


def _counted_day(found: re.Match[str], today: date) -> Period:
    day = _later(read_days(found[3], today)[0] if found.lastindex == 3 else today, found[1], found[2])
    return day, day


def _ends(days: list[date]) -> Period:
    return days[0], days[-1]


_COUNT = r"(\d{1,4}) (day|week|month)s?"
_Forms = dict[str, Callable[[re.Match[str], date], Period]]
_PERIODS: _Forms = {
    rf"week of ({_DAY})": lambda found, today: _ends(_week("", read_days(found[1], today)[0])),
    r"(?:this |next )?weekend(?: after next)?": lambda found, today: _ends(_week(found[0], today)[5:]),
    rf"(?:(early|mid|late|later) )?({WEEK}|{_WHOLE_MONTH})": _section,
    r"(?:late )?(?:this|the) year": lambda found, today: (
        date(today.year, 12 if "late" in found[0] else 1, 1),
        date(today.year, 12, 31),
    ),
    rf"(?:within|over|next|for) {_COUNT}": lambda found, today: (
        today,
        _later(today, found[1], found[2]) - timedelta(days=1),
    ),
}
_FORMS: _Forms = {
    rf"(?:the )?({'|'.join(_NTH)}) ({WEEKDAY}) (?:of|in) ({_WHOLE_MONTH})": _nth_weekday,
    rf"{_COUNT} beyond ({_DAY})": _counted_day,
    rf"in {_COUNT}": _counted_day,
    _DAY: _day,
    **_PERIODS,
}
DAYS = r"\b(?:" + "|".join(re.sub(r"\((?!\?)", "(?:", form) for form in _FORMS) + r")\b"
"""Any of the forms, without groups of its own."""
