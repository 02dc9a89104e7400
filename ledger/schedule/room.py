"""Finding room for a plan before a deadline, and saying how much fits where it does not."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.deadlines import Deadline
from reflectory.ledger.schedule.placement import most_that_fits, place
from reflectory.ledger.schedule.plans.plan import SchedulePlan
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.times.notation import write_total
from reflectory.ledger.schedule.times.spans import DAY, Span, around, readings


@dataclass(frozen=True)
class Room:
    """The free time of a period. `wanted` is the zone that suits the work, or None for any."""

    profile: Profile
    now: datetime
    entries: list[Span]
    events: list[Span]

    def book(
        self, plan: SchedulePlan, wanted: str | None, deadline: Deadline | None, factor: float
    ) -> tuple[list[Span], str, float]:
        """The plan's blocks, how it was read, and the `factor` for short estimates if they include it (else 1)."""
        zone = self.profile.timezone
        if deadline and deadline.time >= readings(plan.days[-1], max(DAY, self.profile.must_stop_by), zone)[1]:
            deadline = None
        plan = self._without_a_full_today(plan, wanted)
        reading = plan.in_words(zone)
        remark = f", before {deadline.in_words(zone)}" if deadline and not (plan.named or plan.exact) else ""
        if factor > 1 and not plan.exact:
            longer = replace(plan, minutes=max(plan.minutes, 5 * round(plan.minutes * factor / 5)))
            if blocks := self._find(longer, wanted, deadline):
                booked = f"{write_total(longer.total)} is booked, as such work takes you {factor:g} times as long"
                return blocks, f"{reading}{remark}; {booked}", factor
            remark += f"; there is no room to allow {factor:g} times as long, which such work usually takes you"
        try:
            blocks = self._find(plan, wanted, deadline) if deadline else []
            if deadline and not blocks and not (plan.named or (plan.exact and plan.cycle)):
                remedy = f"plan less, give another kind, name a later time, or defer {deadline.goal_id}"
                raise UsageError(f"{self.shortfall(plan, wanted, deadline)}. Nothing was written; {remedy}.")
            blocks = blocks or self._place(plan, wanted)
        except UsageError as error:
            raise UsageError(f"{error} The plan was read as {reading}.") from None
        return blocks, reading + self._through_breaks(blocks) + remark, 1

    def squeeze(self, plan: SchedulePlan, wanted: str | None, deadline: Deadline | None) -> list[Span]:
        """Take time for one session, if need be outside its window or in pieces. Empty if even those do not fit."""
        ways = ((plan, wanted), (plan, None), (replace(plan, sessions=None), None))
        blocks = next(filter(None, (self._find(*way, deadline) for way in ways)), [])
        self.entries.extend(blocks)
        return blocks

    def shortfall(self, plan: SchedulePlan, wanted: str | None, deadline: Deadline) -> str:
        most = most_that_fits(plan, lambda part: bool(self._find(part, wanted, deadline)))
        fits = f"only {write_total(most)} fits" if most else "none of it fits"
        where = f" in the {wanted} window" if wanted and not (plan.exact or plan.between) else ""
        why = ", which has passed" if deadline.time <= self.now else f": {fits}{where}"
        return f"{write_total(plan.total)} cannot fit before {deadline.in_words(self.profile.timezone)}{why}"

    def _place(self, plan: SchedulePlan, wanted: str | None) -> list[Span]:
        return place(plan, wanted, self.profile, now=self.now, entries=self.entries, events=self.events)

    def _find(self, plan: SchedulePlan, wanted: str | None, deadline: Deadline | None) -> list[Span]:
        """Empty where the plan does not fit."""
        if deadline:
            last = deadline.time.astimezone(self.profile.timezone).date()
            days = plan.days if plan.cycle else tuple(day for day in plan.days if day <= last) or plan.days[:1]
            plan = replace(plan, days=days, deadline=min(deadline.time, plan.deadline or deadline.time))
        with suppress(UsageError):
            return self._place(plan, wanted)
        return []

    def _without_a_full_today(self, plan: SchedulePlan, wanted: str | None) -> SchedulePlan:
        """Daily work begins tomorrow if today has no room left."""
        loose = plan.cycle == 1 and len(plan.days) > 1 and not (plan.named or plan.counted or plan.exact)
        today = (self.now.astimezone(self.profile.timezone).date(),)
        if loose and plan.days[:1] == today and not self._find(replace(plan, days=today), wanted, None):
            return replace(plan, days=plan.days[1:])
        return plan

    def _through_breaks(self, blocks: list[Span]) -> str:
        zone = self.profile.timezone
        names = [
            name
            for name, hours in self.profile.breaks.items()
            if any(block.overlap(around(block.start.astimezone(zone).date(), hours, zone)) for block in blocks)
        ]
        return f", through the {' and '.join(names)} break" if names else ""
