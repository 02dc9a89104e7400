"""What a plan was understood to mean, and that meaning in words."""

from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from itertools import groupby

from reflectory.ledger.schedule.times.notation import write_clock, write_day, write_hours, write_span, write_total
from reflectory.ledger.schedule.times.spans import DAY, MINUTE, Hours, Span, days_between

HORIZON_DAYS = 366
MAX_BLOCKS = 400


@dataclass(frozen=True)
class SchedulePlan:
    """How much work there is, and what the user said about when."""

    minutes: int
    """The length of one session, or of all the work where `sessions` is None."""
    sessions: int | None
    days: tuple[date, ...]
    open_ended: bool = False
    """The user set no last day."""
    cycle: int = 0
    """The work is repeated in every so many days."""
    one_a_day: bool = False
    start: datetime | None = None
    at: int | None = None
    between: Hours | None = None
    deadline: datetime | None = None
    hours_given: bool = False
    """`between` is a range of two times or a meal, not a loose part of the day."""
    named: bool = False
    """The user named the very days or time, and did not leave them to be found."""
    counted: bool = False
    """The user gave the number of days."""

    @property
    def rounds(self) -> list[tuple[date, ...]]:
        """The days of each repetition."""
        number = groupby(self.days, lambda day: self.cycle and (day - self.days[0]).days // self.cycle)
        rounds = [tuple(days) for _, days in number]
        # The odd days that end "3 times a week for a month" are no week.
        odd = self.cycle > 1 and len(rounds[-1]) < min(self.sessions or 1, len(rounds[0]))
        return rounds[:-1] if odd else rounds

    @property
    def total(self) -> int:
        return self.minutes * (self.sessions or 1) * len(self.rounds)

    @property
    def exact(self) -> bool:
        return self.start is not None or self.at is not None

    def in_words(self, zone: tzinfo) -> str:
        if self.start:
            span = Span(self.start, self.start + self.minutes * MINUTE)
            return f"{write_total(self.minutes)} on {write_span(span, zone)}"
        work = f"{self.sessions} × " * ((self.sessions or 1) > 1) + write_total(self.minutes)
        if len(self.rounds) > 1:
            every = {1: "a day", 7: "a week"}.get(self.cycle, f"every {self.cycle} days")
            work += f" {every} ({write_total(self.total)} in all)"
        elif len(self.days) > 1 and not self.sessions:
            work += " in all"
        parts = [work, self._days_in_words()]
        if self.at is not None:
            parts.append(f"at {write_hours((self.at, self.at + self.minutes))}")
        elif self.between:
            opens, closes = map(write_clock, self.between)
            within = f"between {opens} and {closes}" if self.between[0] else f"before {closes}"
            parts.append(f"after {opens}" if self.between[1] >= 2 * DAY else within)
        if self.deadline:
            parts.append(f"by {self.deadline.astimezone(zone):%H:%M} on the last day")
        return ", ".join(parts)

    def _days_in_words(self) -> str:
        first, last = write_day(self.days[0]), write_day(self.days[-1])
        every = days_between(self.days[0], self.days[-1])
        if len(self.days) == 1 or len(every) > len(self.days) <= 4:
            return "on " + " and ".join(map(write_day, self.days))
        period = f"from {first} on" if self.open_ended else f"from {first} to {last}"
        weekdays = {day.weekday(): f"{day:%A}s" for day in self.days}
        if len(self.days) == len(every):
            return period
        if len(self.days) == sum(day.weekday() in weekdays for day in every):
            names = ", ".join(name for _, name in sorted(weekdays.items()))
            return f"on {'weekdays' if set(weekdays) == set(range(5)) else names} {period}"
        return f"on {len(self.days)} days {period}"
