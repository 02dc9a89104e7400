"""Plans as people type them. Every word must be understood: a plan is never half read."""

import re
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.times.dates import DAYS, WEEKDAY, WEEKDAYS, read_days
from reflectory.ledger.schedule.times.notation import (
    CLOCK,
    DURATION,
    read_clock,
    read_duration,
    read_hours,
    read_instant,
)
from reflectory.ledger.schedule.times.spans import DAY, MINUTE, Hours, days_between, readings
from reflectory.ledger.schedule.times.wording import simplified

HORIZON_DAYS = 366
MAX_BLOCKS = 400

_PARTS = {"morning": (0, 12 * 60), "afternoon": (12 * 60, 18 * 60), "evening": (18 * 60, 2 * DAY)}
_INSTANT = r"\d{4}-\d\d-\d\d(?:t\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:z|[+-]\d\d:?\d\d)?| \d\d:\d\d:\d\d[+-]\d\d:\d\d)"
_TIME = r"(?<![\d:.])(?:\d\d?(?:[:.]\d\d)? ?[ap]m\b|\d\d?:\d\d(?::00)?)"
_FILLER = r"\b(?:for|on|at|of|in|the|a|an|and|each|long|about|from|work|sessions?|blocks?|slots?)\b|[,.;()@]"
_EXAMPLES = "'2 × 2h this week', '5 hours by Friday' or 'tomorrow 3pm for 1h'"


@dataclass(frozen=True)
class Plan:
    """How much work there is, and what the user said about when."""

    minutes: int
    """The length of one session, or of all the work where `sessions` is None."""
    sessions: int | None
    days: tuple[date, ...]
    open_ended: bool = False
    """The user set no last day."""
    one_a_day: bool = False
    start: datetime | None = None
    at: int | None = None
    between: Hours | None = None
    deadline: datetime | None = None
    weekly: bool = False
    """The work is repeated in every seven days."""


class _Words:
    """The part of a plan that has not been understood yet."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.rest = simplified(text)

    def take_all(self, pattern: str) -> list[re.Match[str]]:
        found = list(re.finditer(pattern, self.rest))
        self.rest = re.sub(pattern, " ; ", self.rest)
        return found

    def take(self, pattern: str) -> re.Match[str] | None:
        found = self.take_all(pattern)
        if len(found) > 1:
            raise self.refuse(f"says both {found[0][0]!r} and {found[1][0]!r}", "Schedule each part by itself")
        return found[0] if found else None

    def refuse(self, fact: str, remedy: str = f"Write it like {_EXAMPLES}") -> UsageError:
        return UsageError(f"The plan {self.text!r} {fact}. {remedy}.")


def read_plan(text: str, now: datetime, zone: tzinfo, *, minutes: int | None = None) -> Plan:
    """Read a plan. `minutes` is the length of one session to assume where the text gives none."""
    words = _Words(text)
    today = now.astimezone(zone).date()
    if odd := re.search(r"(?<![\d/])\d\d?/\d\d?(?:/\d+)?", words.rest):
        raise words.refuse(f"has {odd[0]!r}, which can be read in two ways", "Write a date like 2025-11-07")
    end = words.take(rf"\b(?:by|until|before|to) ({_INSTANT})")
    begin = words.take(_INSTANT)
    deadline = read_instant(end[1], zone, name="The plan's end") if end else None
    start = read_instant(begin[0], zone, name="The plan's start") if begin else None
    if words.take(r"\b(?:(?:starting|from|right) )?now\b"):
        start = start or now.replace(second=0, microsecond=0)
    length, sessions, total = _amount(words)
    weekly = bool(words.take(r"\b(?:weekly|(?:every|each|per|a) week)\b|/ ?week\b"))
    weekdays, repeats = _repetition(words, counted=bool(sessions or weekly or minutes), total=total)
    days, open_ended, listed, by_minute = _days(words, start.astimezone(zone).date() if start else today, weekdays)
    at, between = _time_of_day(words)
    if unread := re.sub(_FILLER, " ", words.rest).split():
        raise words.refuse(f"has {' '.join(unread)!r}, which is not a length, a day or a time")

    if start and (at is not None or between or days[0] != start.astimezone(zone).date()):
        raise words.refuse("gives its start twice", "Keep one")
    if by_minute is not None:
        deadline = readings(days[-1], by_minute, zone)[0]
    elif deadline:
        days, open_ended = [day for day in days if day <= deadline.astimezone(zone).date()] or days[:1], False
    if length is None and between and between[0] > 0 and between[1] < 2 * DAY and between not in _PARTS.values():
        length, at, between = between[1] - between[0], between[0], None
    if length is None and deadline and (start or at is not None):
        length = (deadline - (start or readings(days[0], at or 0, zone)[0])) // MINUTE
        days = days[:1]
    if length is None and minutes:
        length, sessions = minutes, sessions or 1
    if length is None:
        raise words.refuse("does not say how long the work takes")
    if between and between[1] - between[0] == length and between not in _PARTS.values():
        at, between = between[0], None

    if open_ended and (weekly or (repeats and sessions is None)):
        raise words.refuse("repeats without an end", "Add one, such as 'for 3 weeks' or 'until Friday'")
    if weekly and (repeats or listed or start):
        raise words.refuse("repeats in two ways", "Write it like '2 × 2h a week for 3 weeks'")
    every_day = (repeats or (listed and not total)) and sessions is None
    if every_day and repeats and len(days) > 1 and at is not None and readings(days[0], at, zone)[0] < now:
        days = days[1:]
    sessions = len(days) if every_day else sessions
    if start and (sessions or 1) > 1:
        local = start.astimezone(zone)
        start, at = None, local.hour * 60 + local.minute
    if at is not None and open_ended and (sessions or 1) == 1 and days[0] == today:
        days, open_ended = [days[readings(today, at, zone)[0] < now]], False

    if length < 1 or sessions == 0:
        raise words.refuse("holds no work")
    count = (sessions or 1) * (-(-len(days) // 7) if weekly else 1)
    if count > MAX_BLOCKS or length * count > HORIZON_DAYS * DAY:
        raise words.refuse(f"is over the limit of {MAX_BLOCKS} blocks or one year", "Schedule a part of it")
    return Plan(length, sessions, tuple(days), open_ended, repeats or every_day, start, at, between, deadline, weekly)


def _amount(words: _Words) -> tuple[int | None, int | None, bool]:
    """The length, the number of sessions, and whether the user called the length a total."""
    if vague := re.search(rf"(?<![\d:.-])\d\d? ?(?:-|to|or) ?{DURATION}", words.rest):
        raise words.refuse(f"has {vague[0]!r}, which is not one length", "Choose one")
    total = bool(words.take_all(r"\b(?:total|in all|altogether)\b"))
    if shared := words.take(r"\b(?:(?:split )?(?:in|into|over|across)) (?=\d+ (?:session|block|slot))"):
        total = total or "each" not in words.rest
    count = words.take(
        rf"(?<![\d.,:-])(\d{{1,6}})(?: ?x(?![a-z])| (?:times|sessions?|blocks?|slots?)\b"
        rf"| (?={DURATION} (?:session|block|slot)))"
    )
    length = words.take(DURATION)
    count = count or words.take(r"(?<![a-z])x ?(\d{1,6})\b")
    minutes, sessions = read_duration(length[0]) if length else None, int(count[1]) if count else None
    if total and minutes and sessions and count and (shared or "x" not in count[0]):
        if minutes % sessions:
            raise words.refuse(f"does not divide into {sessions} equal sessions", "Give the length of one")
        minutes //= sessions
    return minutes, sessions, total


def _repetition(words: _Words, *, counted: bool, total: bool) -> tuple[set[int], bool]:
    """The days of the week that the plan is limited to, and whether it asks for each of them."""
    words.rest = re.sub(r"\b(?:every|each) (morning|afternoon|evening)\b", r"daily \1", words.rest)
    daily = words.take(r"\b(?:daily|(?:every|each|per|a) ?day)\b|/ ?day\b")
    if found := words.take(r"\b(?:(?:every|each) weekday|weekdays)\b"):
        return set(range(5)), bool(daily) or not (total and found[0] == "weekdays")
    if stretch := words.take(rf"\b(?:every )?({WEEKDAY}) ?(?:-|to|through) ?({WEEKDAY})\b"):
        if not (daily or counted or total or "every" in stretch[0]):
            raise words.refuse("could mean each of those days or one of them", "Add 'daily', or say 'by Friday'")
        words.rest += f" from {stretch[1]} by {stretch[2]}" * (not re.search(DAYS, words.rest))
        first, last = (WEEKDAYS.index(name[:3]) for name in stretch.groups())
        return {(first + step) % 7 for step in range((last - first) % 7 + 1)}, bool(daily) or "every" in stretch[0]
    if named := words.take(rf"\b(?:every|each) {WEEKDAY}(?:(?:,| and|, and|/) ?{WEEKDAY})*\b"):
        return {WEEKDAYS.index(name[:3]) for name in re.findall(WEEKDAY, named[0])}, True
    return set(), bool(daily)


def _days(words: _Words, today: date, weekdays: set[int]) -> tuple[list[date], bool, bool, int | None]:
    """The days allowed; whether they have no end; whether the user listed them; the time of a deadline."""
    words.rest = re.sub(rf"\bby ({_TIME}) (?:on )?({DAYS})", r"by \2 \1", words.rest)
    words.rest = re.sub(rf"\b({WEEKDAY})/", r"\1, ", words.rest)
    words.rest = re.sub(rf"\b(?:between|from) ({DAYS}) (?:and|to) ({DAYS})", r"from \1 by \2", words.rest)
    words.rest = re.sub(rf"(?:\bfrom )?({DAYS}) ?- ?({DAYS})", r"from \1 by \2", words.rest)
    end = words.take(rf"\b(by|until|till|through|before|due) (?:the )?({DAYS})(?:(?: at)? ({_TIME})(?! ?-))?")
    begin = words.take(rf"\b(from|starting(?: on| from)?|(?<!day )after) ({DAYS})")
    phrases = [found[0] for found in words.take_all(DAYS)]
    ranges = [phrase for phrase in phrases if re.search(r"week|month|\d days?", phrase) and phrase[:3] != "in "]
    if len(ranges) > 1:
        raise words.refuse(f"says both {ranges[0]!r} and {ranges[1]!r}", "Give one period")
    first, last = read_days(ranges[0], today) if ranges else (today, None)
    singles = [phrase for phrase in phrases if phrase not in ranges]
    chosen = sorted({read_days(phrase, first if re.fullmatch(WEEKDAY, phrase) else today)[0] for phrase in singles})
    if begin:
        named = read_days(begin[2], first if re.fullmatch(WEEKDAY, begin[2]) else today)
        first = named[1] + timedelta(days=1) if begin[1] == "after" else named[0]
        if ranges and re.search(r"\d", ranges[0]):
            last = read_days(ranges[0], first)[1]
    if end:
        named = read_days(end[2], first if re.fullmatch(WEEKDAY, end[2]) else today)
        if end[2] == "next week" and end[1] == "by":
            raise words.refuse("could end before next week or with it", "Say 'this week' or 'by end of next week'")
        last = named[0] - timedelta(days=1) if end[1] == "before" and not end[3] else named[1]
    if max([first, last or first, *chosen]) > today + timedelta(days=10 * HORIZON_DAYS):
        raise words.refuse("reaches more than ten years ahead", "Check the date")
    if min([first, last or first, *chosen]) < today:
        raise words.refuse(f"names a day in the past (today is {today})", "Choose a later day")
    horizon = first + timedelta(days=HORIZON_DAYS)
    if last and last > horizon:
        raise words.refuse("is over the limit of one year", "Schedule a part of it")
    days = [
        day
        for day in chosen or days_between(first, last or horizon)
        if first <= day <= (last or day) and (not weekdays or day.weekday() in weekdays)
    ]
    if not days or len(days) < len(chosen):
        raise words.refuse("names days that rule each other out", "Give dates, like 2025-11-07")
    by_minute = _clock(words, end[3], None) if end and end[3] and days[-1] == last else None
    return days, last is None and not chosen, len(chosen) > 1, by_minute


def _time_of_day(words: _Words) -> tuple[int | None, Hours | None]:
    """The time at which the work starts, or the hours within which it must lie."""
    words.rest = re.sub(rf"\b(?:from|at) ({_TIME}),? by ({_TIME})", r"\1-\2", words.rest)
    found = words.take(r"\b(morning|afternoon|evening)s?\b")
    part = found[1] if found else None
    if found := words.take(rf"(?:between )?(?<![\d:.])({CLOCK}) ?(?:-|to|until|and|到) ?({CLOCK})(?![\d:])"):
        hours = read_hours(f"{found[1]}-{found[2]}")
        if hours is None:
            raise words.refuse(f"has {found[0]!r}, which is not a range of times", "Write it like 14:00-16:00")
        if not found[1].endswith("m") and not found[2].endswith("m"):
            hours = (_clock(words, found[1], part), _clock(words, found[2], part))
        return None, (hours[0], hours[1] if hours[1] > hours[0] else hours[1] + DAY)
    after = words.take(rf"\bafter ({CLOCK})")
    before = words.take(rf"\b(?:before|by|until) ({CLOCK})")
    if found := words.take(rf"({_TIME})") or words.take(r"\bat (\d\d?(?:\.\d\d)?)\b"):
        if after or before:
            raise words.refuse("gives both a time and a limit on it", "Write a range, like 14:00-16:00")
        return _clock(words, found[1], part), None
    if not (part or after or before):
        return None, None
    opens, closes = _PARTS.get(part or "", (0, 2 * DAY))
    return None, (
        _clock(words, after[1], part) if after else opens,
        _clock(words, before[1], part) if before else closes,
    )


def _clock(words: _Words, text: str, part: str | None) -> int:
    minute = read_clock(text)
    if minute is None:
        raise words.refuse(f"has {text!r}, which is not a time", "Write it like 3pm or 15:00")
    if text.endswith("m") or text.startswith("0") or minute >= 12 * 60 or part == "morning":
        return minute
    if part:
        return minute + 12 * 60
    if text.isdigit() or minute < 7 * 60:
        raise words.refuse(f"has {text!r}, which could be morning or evening", f"Write {text}am or {text}pm")
    return minute
