"""Where the blocks of a plan go. Pure: the profile, the busy times and the time now are passed in."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.plans.plan import MAX_BLOCKS, SchedulePlan
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.times.notation import write_clock, write_duration, write_hours, write_span
from reflectory.ledger.schedule.times.spans import (
    DAY,
    MINUTE,
    Hours,
    Span,
    around,
    clip,
    inside,
    join,
    readings,
    subtract,
)

SMALLEST_SCRAP = 30
_GRID = timedelta(minutes=5)
_REACH = (7, 14, 28, 91, None)
"""How many days a plan without an end may spread over, tried in turn so that work stays near."""


def place(
    plan: SchedulePlan,
    zone: str | None,
    profile: Profile,
    *,
    now: datetime,
    entries: Sequence[Span],
    events: Sequence[Span],
) -> list[Span]:
    """The plan's blocks in order of time, in the windows of `zone` (None: unclassified). Raises if they cannot be."""
    if plan.cycle:
        blocks: list[Span] = []
        for one in _each_round(plan):
            blocks += place(one, zone, profile, now=now, entries=[*entries, *blocks], events=events)
        return blocks
    diary = _Diary(plan, profile, now, entries, events)
    if plan.exact:
        return diary.at_given_times()
    choices = _window_choices(plan, zone, profile)
    for reach in _REACH if plan.open_ended else (None,):
        for lengths in _cuts(plan, profile, choices[-1]):
            if blocks := diary.spread(lengths, choices, plan.days[:reach]):
                return sorted(blocks)
    if plan.sessions is None and (blocks := diary.fill(choices[-1])):
        return blocks
    if profile.breaks and plan.hours_given:  # They win over a break, where the work fits no other way.
        return place(plan, zone, replace(profile, breaks={}), now=now, entries=entries, events=events)
    raise diary.no_room(zone, choices[-1])


def most_that_fits(plan: SchedulePlan, fits: Callable[[SchedulePlan], bool]) -> int:
    """The minutes of a plan that can be placed: whole sessions, or a total to the quarter of an hour."""
    if plan.cycle:
        return sum(most_that_fits(one, fits) for one in _each_round(plan))
    if plan.sessions and plan.sessions > 1:
        counts = range(1, plan.sessions + 1)
        return plan.minutes * bisect(counts, False, key=lambda count: not fits(replace(plan, sessions=count)))
    if fits(plan):
        return plan.minutes
    lengths = range(0) if plan.exact else range(15, plan.minutes, 15)
    return 15 * bisect(lengths, False, key=lambda length: not fits(replace(plan, minutes=length)))


def _each_round(plan: SchedulePlan) -> list[SchedulePlan]:
    sessions = plan.sessions or (1 if plan.cycle == 1 else None)
    return [replace(plan, days=days, cycle=0, sessions=sessions) for days in plan.rounds]


def cut(minutes: int, count: int, longest: int) -> list[int]:
    """`minutes` in `count` near-equal blocks of at most `longest`, as round as they can be."""
    for grain in (30, 15, 5, 1):
        size, larger = divmod(minutes // grain, count)
        lengths = [(size + (number < larger)) * grain for number in range(count)]
        if sum(lengths) == minutes and size and lengths[0] <= longest:
            break
    return lengths


def _window_choices(plan: SchedulePlan, zone: str | None, profile: Profile) -> list[list[Hours]]:
    """The hours to try, from the best to the widest."""
    names = list(profile.zones)
    if zone is None:
        first = names.index("low") if "low" in names else 0
        names = names[first:] + names[:first]
        groups = [names[:count] for count in range(1, len(names) + 1)]
    elif zone in names:
        groups = [[zone]]
    else:
        raise UsageError(
            f"The profile has no {zone} zone. Add one to its energy_curve, or use kind {' or '.join(names)}."
        )
    choices = [clip((hours for name in group for hours in profile.zones[name]), profile.workday) for group in groups]
    if plan.between:
        # Hours that the user gave win over the windows and the working day; "morning" has no start of its own.
        opens = plan.between[0] or profile.workday[0]
        given = clip([(opens, plan.between[1])], (0, profile.must_stop_by))
        choices = [*(clip(hours, plan.between) for hours in choices), given]
    return choices


def _cuts(plan: SchedulePlan, profile: Profile, windows: list[Hours]) -> Iterator[list[int]]:
    """The ways to cut the work into blocks, best first. A session stays whole if a window can hold it."""
    some_day = date(2001, 1, 15)
    free = subtract((inside(some_day, hours, profile.timezone) for hours in windows), _breaks(profile, some_day))
    room = max((span.minutes for span in free), default=0)
    if plan.sessions and plan.minutes <= room:
        yield [plan.minutes] * plan.sessions
    elif room:
        shortest, longest = (min(length, room) for length in profile.block)
        fewest = -(-plan.minutes // longest)
        for count in sorted({fewest, max(fewest, plan.minutes // shortest)}):
            if count * (plan.sessions or 1) <= MAX_BLOCKS:
                yield cut(plan.minutes, count, longest) * (plan.sessions or 1)


def _breaks(profile: Profile, day: date) -> list[Span]:
    return [
        around(day + timedelta(days=shift), hours, profile.timezone, f"the {name} break")
        for name, hours in profile.breaks.items()
        for shift in (-1, 0, 1)
    ]


@dataclass
class _Diary:
    plan: SchedulePlan
    profile: Profile
    now: datetime
    entries: Sequence[Span]
    events: Sequence[Span]

    def __post_init__(self) -> None:
        self._free: dict[tuple[date, tuple[Hours, ...]], list[Span]] = {}
        self._busy = [*self.events, *(self._with_rest(span) for span in self.entries)]

    def _with_rest(self, span: Span) -> Span:
        return Span(span.start - self.profile.rest * MINUTE, span.end + self.profile.rest * MINUTE)

    def free(self, day: date, windows: list[Hours]) -> list[Span]:
        key = (day, tuple(windows))
        if key not in self._free:
            spans = [inside(day, hours, self.profile.timezone) for hours in join(windows)]
            spans = [Span(max(s.start, self.now), min(s.end, self.plan.deadline or s.end)) for s in spans]
            near = [b for b in self._busy if spans and b.start < spans[-1].end and b.end > spans[0].start]
            self._free[key] = subtract(
                (Span(_rounded_up(s.start) if s.start == self.now else s.start, s.end) for s in spans),
                [*_breaks(self.profile, day), *near],
            )
        return self._free[key]

    def spread(self, lengths: list[int], choices: list[list[Hours]], days: Sequence[date]) -> list[Span]:
        """Each block in the best window of the least used day; empty if one finds no place."""
        placed: dict[date, list[Span]] = {day: [] for day in days}
        daily: Counter[date] = Counter()
        for length in lengths:
            order = sorted(days, key=lambda day: len(placed[day]))
            if self.plan.one_a_day:
                order = [day for day in order if daily[day] + length <= self.plan.minutes]
            gaps = (
                (day, gap)
                for windows in choices
                for day in order
                for gap in subtract(self.free(day, windows), map(self._with_rest, placed[day]))
                if gap.minutes >= length
            )
            if (found := next(gaps, None)) is None:
                return []
            day, gap = found
            placed[day].append(Span(gap.start, gap.start + length * MINUTE))
            daily[day] += length
        return [block for blocks in placed.values() for block in blocks]

    def fill(self, windows: list[Hours]) -> list[Span]:
        """The last resort for a total: shorter blocks, in whatever gaps there are."""
        blocks: list[Span] = []
        left = self.plan.minutes
        for gap in (gap for day in self.plan.days for gap in self.free(day, windows)):
            while left and len(blocks) < MAX_BLOCKS:
                start = max(gap.start, self._with_rest(blocks[-1]).end) if blocks else gap.start
                length = min(left, self.profile.block[1], Span(start, gap.end).minutes)
                if length < min(left, SMALLEST_SCRAP, self.profile.block[0]):
                    break
                blocks.append(Span(start, start + length * MINUTE))
                left -= length
        return [] if left else blocks

    def at_given_times(self) -> list[Span]:
        plan, zone = self.plan, self.profile.timezone
        wanted = plan.sessions or 1
        blocks: list[Span] = []
        obstacles = []
        for day in plan.days[:1] if plan.start else plan.days:
            start, other = (plan.start, plan.start) if plan.start else readings(day, plan.at or 0, zone)
            block = Span(start, start + plan.minutes * MINUTE)
            if start != other:
                obstacles.append(f"{write_clock(plan.at or 0)} on {day} is skipped or repeated as the clocks change")
            elif obstacle := self._obstacle(block, blocks):
                obstacles.append(f"{write_span(block, zone)} {obstacle}")
            else:
                blocks.append(block)
            if len(blocks) == wanted:
                return blocks
        reason = "; ".join(obstacles[:3]) or f"{wanted} sessions at one time of day need {wanted} days"
        raise UsageError(f"{reason}. Nothing was written; give another time, or none to have one found.")

    def _obstacle(self, block: Span, placed: list[Span]) -> str | None:
        profile, zone = self.profile, self.profile.timezone
        day = block.start.astimezone(zone).date()
        if block.start < self.now.replace(second=0, microsecond=0):
            return f"is in the past (it is now {self.now.astimezone(zone):%a %H:%M})"
        night = (profile.must_stop_by, DAY if profile.must_stop_by < DAY else DAY + profile.workday[0])
        if any(block.overlap(around(day - timedelta(days=back), night, zone)) for back in (0, 1)):
            return f"runs past must_stop_by, {write_clock(profile.must_stop_by)}"
        if self.plan.deadline and block.end > self.plan.deadline:
            return "ends after the plan's deadline"
        for other in (*self.entries, *self.events, *placed):
            if block.overlap(other):
                return f"runs into {other.label or 'the block before'} ({write_span(other, zone)})"
        return None

    def no_room(self, zone: str | None, windows: list[Hours]) -> UsageError:
        plan = self.plan
        gaps = [gap.minutes for day in plan.days for gap in self.free(day, windows)]
        work = f"{plan.sessions} × " * ((plan.sessions or 1) > 1) + write_duration(plan.minutes)
        work += ", one a day," * plan.one_a_day
        where = "the hours given" if plan.between else f"the {zone} window" if zone else "the energy windows"
        hours = ", ".join(map(write_hours, windows)) or "outside the working day or past must_stop_by"
        when = f"on {plan.days[0]}" if len(plan.days) == 1 else f"from {plan.days[0]} to {plan.days[-1]}"
        free = f"{write_duration(sum(gaps))} is free, at most {write_duration(max(gaps))} in a row" if gaps else None
        return UsageError(
            f"{work} cannot fit in {where} ({hours}) {when}: {free or 'no time is free'}. "
            "Nothing was written; allow more days, plan less, or give another kind or time."
        )


def _rounded_up(moment: datetime) -> datetime:
    return moment + (moment.replace(minute=0, second=0, microsecond=0) - moment) % _GRID
