"""From a plan's words to its meaning."""

import re
from dataclasses import replace
from datetime import date, datetime, timedelta

from reflectory.ledger.schedule.plans.amounts import Amount, read_amount
from reflectory.ledger.schedule.plans.clock import PARTS, Clock
from reflectory.ledger.schedule.plans.days import Days, read_plan_days
from reflectory.ledger.schedule.plans.english import PART
from reflectory.ledger.schedule.plans.plan import HORIZON_DAYS, MAX_BLOCKS, SchedulePlan
from reflectory.ledger.schedule.plans.words import Words
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.times.notation import DURATION, read_duration, read_instant, write_duration
from reflectory.ledger.schedule.times.spans import DAY, MINUTE, readings

_INSTANT = r"\d{4}-\d\d-\d\d(?:t\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:z|[+-]\d\d:?\d\d)?| \d\d:\d\d:\d\d[+-]\d\d:\d\d)"


def read_plan(text: str, now: datetime, profile: Profile, *, minutes: int | None = None) -> SchedulePlan:
    """Read a plan. `minutes` is the length of one session to assume where the text gives none."""
    zone = profile.timezone
    today = now.astimezone(zone).date()
    plan = _read(Words(text), now, profile, minutes, today)
    if plan.cycle == 1 and plan.days[0] == today and len(plan.days) > 1 and not plan.named:
        latest = plan.between[1] - plan.minutes if plan.between else plan.at
        if latest is not None and readings(today, latest, zone)[0] < now:
            return _read(Words(text), now, profile, minutes, today + timedelta(days=1))
    return plan


def _read(words: Words, now: datetime, profile: Profile, minutes: int | None, earliest: date) -> SchedulePlan:
    zone = profile.timezone
    local = now.astimezone(zone)
    end = words.take(rf"\b(?:by|until|before|to) ({_INSTANT})")
    deadline = read_instant(end[1], zone, name="The plan's end") if end else None
    start = _start(words, now, profile, has_length=bool(minutes))
    amount = read_amount(words)
    length, sessions = amount.minutes, amount.sessions
    today = start.astimezone(zone).date() if start else local.date()
    days = read_plan_days(words, today, today if start else earliest)
    passed = local.hour * 60 + local.minute if days.allowed == [local.date()] else 0
    clock = Clock(words, profile, length or minutes or 0, passed)
    if days.open_ended and not days.cycle and (found := words.take(r"(?<![\dm] )\bby (\d[\d:.]*(?: ?[ap]m)?)")):
        days.by, days.open_ended = (None, found[1]), False
        days.allowed = days.allowed[: 1 + (readings(today, clock.end(found[1], None), zone)[0] <= now)]
    at, between, ranged = clock.read()
    words.finish()

    allowed, open_ended = days.allowed, days.open_ended
    if start and (at is not None or between or allowed[0] != today):
        raise words.refuse("gives its start twice", "Keep one")
    if any(days.by):
        part, time = days.by
        minute = clock.end(time, part) if time else min(PARTS[str(part)][1], profile.must_stop_by)
        deadline = readings(allowed[-1], minute, zone)[0]
    elif deadline:
        allowed, open_ended = [day for day in allowed if day <= deadline.astimezone(zone).date()] or allowed[:1], False
    if between and ranged and length in (None, between[1] - between[0]):
        length, at, between = between[1] - between[0], between[0], None
    if length is None and deadline and (start or at is not None):
        length = (deadline - (start or readings(allowed[0], at or 0, zone)[0])) // MINUTE
        allowed = allowed[:1]
    if length is None and minutes:
        length, sessions = minutes, sessions or 1
    if length is None:
        raise words.refuse("does not say how long the work takes")

    cycle = _cycle(words, amount._replace(minutes=length, sessions=sessions), days, at is not None, profile)
    one_a_day = cycle == 1 and open_ended and bool(sessions)  # "5 × 1h daily" ends after five days.
    if cycle and open_ended and not one_a_day:
        raise words.refuse("repeats without an end", "Add one, such as 'for 3 weeks' or 'until Friday'")
    if start and (cycle or (sessions or 1) > 1):
        first = start.astimezone(zone)
        start, at = None, first.hour * 60 + first.minute
    if at is not None and open_ended and (sessions or 1) == 1 and allowed[0] == local.date():
        allowed, open_ended = [allowed[readings(allowed[0], at, zone)[0] < now]], False
    named = days.named or bool(start) or (at is not None and len(allowed) == 1)
    plan = SchedulePlan(
        length, sessions, tuple(allowed), open_ended, 0 if one_a_day else cycle, one_a_day, start, at, between
    )
    given = ranged or between in profile.breaks.values()
    plan = replace(plan, deadline=deadline, hours_given=given, named=named, counted=days.counted)

    if plan.total < 1 or sessions == 0:
        raise words.refuse("holds no work")
    if (sessions or 1) * len(plan.rounds) > MAX_BLOCKS or plan.total > HORIZON_DAYS * DAY:
        raise words.refuse(f"is over the limit of {MAX_BLOCKS} blocks or one year", "Schedule a part of it")
    return plan


def _start(words: Words, now: datetime, profile: Profile, *, has_length: bool) -> datetime | None:
    """The instant of an ISO time, of "now" or of "in 2 hours"."""
    if found := words.take(_INSTANT):
        return read_instant(found[0], profile.timezone, name="The plan's start")
    now = now.replace(second=0, microsecond=0)
    delayed = has_length or len(re.findall(DURATION, words.rest)) > 1
    if delayed and (found := words.take(rf"\bin ({DURATION})(?! (?:session|block|slot))|({DURATION}) from now\b")):
        return now + (read_duration(found[1] or found[2]) or 0) * MINUTE
    return now if words.take(r"\b(?:(?:from|right) )?now\b") else None


def _cycle(words: Words, amount: Amount, days: Days, timed: bool, profile: Profile) -> int:
    """In how many days the work is repeated; 0 if it is not. Raises where that is unclear."""
    minutes = amount.minutes or 0
    long = minutes > profile.block[1]
    if days.cycle > 1 and days.several and not (amount.sessions or amount.of_period or amount.total):
        if days.cycle > 7:
            days.allowed[:] = [day for day in days.allowed if (day - days.allowed[0]).days % days.cycle < 7]
        return 1  # "1h on Tue and Thu every week"
    if days.cycle:
        if amount.total and not amount.sessions and days.cycle == 1:
            raise words.refuse("could mean that length in all or on each day", "Leave out 'total' or the repeat")
        return days.cycle
    if long and (later := re.search(r"\bin (\d+ (?:day|week|month)s?)", words.whole)) and not timed:
        raise words.refuse(f"could mean within {later[1]} or {later[1]} from now", "Say which")
    # "1h for 5 days" and "1h, mornings" may be habits too.
    hinted = not long and re.search(rf"\b{PART}s\b|\bfor \d+ (?:day|week|month)", words.whole)
    several = days.several or (hinted and "hint")
    if not several or amount.total or amount.sessions or len(days.allowed) == 1:
        return 0
    if (timed and not (long and amount.of_period)) or re.search(r"\beach\b", words.whole):
        return 1
    if several == "dates" or (
        amount.of_period and several in ("class", "stretch", "hint") and (long or not _lasting(words)) and not timed
    ):
        return 0
    if not amount.of_period and (several == "plural" or (several == "list" and not long)):
        return 1
    if not long and several != "hint" and _lasting(words):
        return 1
    each = write_duration(minutes)
    raise words.refuse(f"could mean {each} in all, or {each} on each of those days", "Add 'in total' or 'each'")


def _lasting(words: Words) -> bool:
    """Whether the plan says how long it goes on, as a habit does."""
    return bool(re.search(r"\buntil [a-z\d]|\bfor \d+ (?:day|week|month)", words.whole))
