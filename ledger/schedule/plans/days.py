"""The days that a plan allows, and how it repeats over them."""

import re
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Literal

from reflectory.ledger.schedule.plans.clock import TIME
from reflectory.ledger.schedule.plans.dates import DAYS, MONTH, WEEK, WEEKDAY, WEEKDAYS, is_period, read_days
from reflectory.ledger.schedule.plans.english import PART
from reflectory.ledger.schedule.plans.plan import HORIZON_DAYS
from reflectory.ledger.schedule.plans.words import Words
from reflectory.ledger.schedule.times.spans import days_between

_AND = r"(?:,? and |,? or |, ?| ?/ ?| )"
_CLASS = rf"(?:{WEEKDAY}|weekdays?|weekends?)\b"
_BOUND = rf"(?:the )?({WEEKDAY} (?:of )?{WEEK}\b|{DAYS})"


@dataclass
class Days:
    allowed: list[date] = field(default_factory=list)
    open_ended: bool = False
    named: bool = False
    counted: bool = False
    cycle: int = 0
    """The plan says that it repeats in every so many days."""
    several: Literal["list", "plural", "class", "stretch", "dates"] | None = None
    """How it names several days: "Tue and Thu", "Tuesdays", "weekdays", "Mon-Fri" or "Nov 10-14"."""
    by: tuple[str | None, str | None] = (None, None)
    """The part of the last day, and the time on it, by which the work must be over."""


def read_plan_days(words: Words, today: date, earliest: date) -> Days:
    """`earliest` is the first day where the plan gives none."""
    days = Days()
    left_out = [found[1] for found in words.take_all(rf"\bexcept (?:for |on )*({_listed(f'{_CLASS}|{DAYS}')})")]
    weekdays, step = _repetition(words, days)
    first, last, chosen = _period(words, days, today, earliest)
    if max([first, last or first, *chosen]) > today + timedelta(days=10 * HORIZON_DAYS):
        raise words.refuse("reaches more than ten years ahead", "Check the date")
    if min([first, last or first, *chosen]) < today:
        raise words.refuse(f"names a day in the past (today is {today})", "Choose a later day")
    horizon = first + timedelta(days=HORIZON_DAYS)
    if last and last > horizon:
        raise words.refuse("is over the limit of one year", "Schedule a part of it")

    allowed = [day for day in chosen or days_between(first, last or horizon) if first <= day <= (last or day)]
    allowed = [day for day in allowed if not weekdays or day.weekday() in weekdays]
    if len(allowed) < len(chosen):
        allowed = []
    if step > 1:
        unit = 7 if weekdays or chosen else 1
        allowed = [day for day in allowed if (day - allowed[0]).days // unit % step == 0]
    for phrase in re.findall(f"{DAYS}|{_CLASS}", " ".join(left_out)):
        if re.fullmatch(_CLASS, phrase):
            allowed = [day for day in allowed if day.weekday() not in _numbers(phrase)]
        else:
            begins, ends = read_days(phrase, today)
            allowed = [day for day in allowed if not begins <= day <= ends]
    if not allowed:
        raise words.refuse("names days that rule each other out", "Give dates, like 2025-11-07")
    days.allowed, days.open_ended = allowed, last is None and not chosen
    days.by = days.by if allowed[-1] == last else (None, None)
    return days


def _listed(item: str) -> str:
    return rf"(?:{item})(?:{_AND}(?:on )?(?:{item}))*"


def _numbers(text: str) -> set[int]:
    names = text.replace("weekday", "mon tue wed thu fri ").replace("weekend", "sat sun ")
    return {WEEKDAYS.index(name[:3]) for name in re.findall(WEEKDAY, names)}


def _repetition(words: Words, days: Days) -> tuple[set[int], int]:
    """The days of the week that the plan is limited to; and 2, say, if it takes every other day or week of them."""
    if "biweekly" in words.rest.replace("-", ""):
        raise words.refuse("could mean twice a week or every other week", "Say which")
    step = 1
    if found := words.take(r"\bweekly\b|\b(?:every|each|per|a) (?:([1-9]\d?) weeks?|week)\b|/ ?week\b"):
        days.cycle = 7 * int(found[1] or 1)
    if found := words.take(r"\bdaily\b|\b(?:every|each|per|a) ?(?:([1-9]\d?) days?|day)\b|/ ?day\b"):
        if days.cycle:
            raise words.refuse("repeats in two ways", "Write it like '2 × 2h a week for 3 weeks'")
        days.cycle, step = 1, int(found[1] or 1)

    stretch = rf"({WEEKDAY}) ?(?:-|to|through|thru) ?({WEEKDAY})\b(?!,? (?:the )?(?:\d\d?(?:st|nd|rd|th)|{MONTH} \d))"
    if found := words.take(rf"\b(every )?{stretch}"):
        words.rest += f" from {found[2]} by {found[3]}" * (not re.search(DAYS, words.rest))
        first, last = (WEEKDAYS.index(name[:3]) for name in found.groups()[1:])
        days.several, days.cycle = "stretch", days.cycle or bool(found[1])
        return {(first + later) % 7 for later in range((last - first) % 7 + 1)}, step
    if found := words.take(rf"\b(?:every|each) (2 )?({_listed(_CLASS)})"):
        # "2h every weekend" is once in each, not on both of its days.
        days.cycle = days.cycle or (7 if found[2] == "weekend" else 1)
        return _numbers(found[2]), 2 if found[1] else step
    if found := words.take(rf"\b(?:weekdays?|weekends)\b|\b(?:{WEEKDAY}{_AND})*{_listed(f'{WEEKDAY}(?<=days)')}\b"):
        days.several = "class" if found[0].startswith("week") else "plural"
        return _numbers(found[0]), step
    return set(), step


def _period(words: Words, days: Days, today: date, earliest: date) -> tuple[date, date | None, list[date]]:
    """The first day, the last if there is one, and the single days that the plan names."""
    words.replace(rf"\bby ({TIME}|\d\d?(?! {MONTH})) (?:on )?({DAYS})", r"by \2 at \1")
    words.replace(rf"\b({WEEKDAY})/", r"\1, ")
    unjoined = words.rest
    words.replace(rf"\bbetween ({DAYS}) and ({DAYS})|(?:\bfrom )?({DAYS}) ?(?:-|to) ?({DAYS})", r"from \1\3 by \2\4")
    days.several = days.several or ("dates" if words.rest != unjoined else None)
    # In "daily until Friday at 9am", the time is that of the work.
    moment = "()()" if days.cycle or days.several else rf"(?: ({PART}))?(?:,? (?:at )?({TIME}|(?<=at )\d\d?\b)(?! ?-))?"
    end = words.take(rf"\b(by|until|through|thru|before) {_BOUND}{moment}")
    begin = words.take(rf"\b(from|earliest|(?<!day )after) {_BOUND}")
    either = bool(re.search(rf"{DAYS},? or (?:on )?{DAYS}", words.rest))
    if either:
        words.replace(r"\b(?:either|or)\b", " ")
    phrases = [found[0] for found in words.take_all(DAYS)]
    periods = [phrase for phrase in phrases if is_period(phrase)]
    if len(periods) > 1:
        raise words.refuse(f"says both {periods[0]!r} and {periods[1]!r}", "Give one period")

    days.counted = bool(periods and re.match(r"\w+ \d{1,4} (?:day|week|month)", periods[0]))
    first, last = read_days(periods[0], earliest if days.counted else today) if periods else (earliest, None)
    first = earliest if first == today else first
    if begin:
        named = _bound(begin[2], first, today)
        first = named[1] + timedelta(days=1) if begin[1] == "after" else named[0]
        last = read_days(periods[0], first)[1] if days.counted else last
    if end:
        if end[1] == "by" and re.fullmatch(rf"next week|{MONTH}", end[2]):
            raise words.refuse(f"could end before {end[2]} or with it", "Say 'before' or 'by the end of'")
        named = _bound(end[2], first, today)
        days.by = (end[3] or None, end[4] or None)
        last = named[0] - timedelta(days=1) if end[1] == "before" and not any(days.by) else named[1]

    singles = [phrase for phrase in phrases if phrase not in periods]
    chosen = {_bound(phrase, first, today)[0] for phrase in singles}
    if singles and all(re.fullmatch(WEEKDAY, phrase) for phrase in singles) and (days.cycle > 1 or last):
        # Each such weekday of the period, as in "on Tue and Thu for 3 weeks".
        if last is None:
            raise words.refuse("repeats without an end", "Add one, such as 'for 3 weeks' or 'until Friday'")
        chosen |= {again for day in chosen for week in range(53) if (again := day + timedelta(weeks=week)) <= last}
    days.named = 0 < len(chosen) <= len(singles)
    if len(chosen) > 1 and not either:
        days.several = "list" if days.named else "class"
    return first, last, sorted(chosen)


def _bound(phrase: str, first: date, today: date) -> tuple[date, date]:
    """A weekday alone is the next one within the plan's period."""
    if found := re.fullmatch(rf"({WEEKDAY}) (?:of )?({WEEK})", phrase):
        return read_days(found[1], read_days(found[2], today)[1] - timedelta(days=6))
    return read_days(phrase, first if re.fullmatch(WEEKDAY, phrase) else today)
