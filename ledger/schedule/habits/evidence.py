"""Blocks whose actual times are known, and the rule for when they show a habit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, ConfigDict

from reflectory.ledger.entry import Doc, amount, kind_of, strings
from reflectory.ledger.schedule.kinds import UNCLASSIFIED, ZONES, kind_for
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.slots import actual_span, planned_span, wanted_zone
from reflectory.ledger.schedule.times.spans import Span
from reflectory.ledger.stores.base import Transaction

MEMORY = timedelta(weeks=12)
RECENT_DAYS = 20
FEWEST_DAYS = 6
LEAD = 4
"""By how many days a habit must outnumber the days without it."""
ON_TIME = timedelta(hours=1)
DAWN = 4 * 60
"""Work before this time of day belongs to the night before."""
_PLAUSIBLE = range(5, 12 * 60)  # Less was ticked off after the fact; more was left running.

Setting = Literal["window", "block-length", "estimate"]


class Suggestion(BaseModel):
    """A change to the profile, with its `evidence` in a sentence. `ledger.apply_profile_suggestion` carries it out.

    It takes a `setting` from `old` to `new`, for one `kind` of work or for all:

    - "window": the work was done over an hour from its plan and outside its window, at about the same time each day.
      The new window gives way to a break by up to an hour; the sentence says if the break or the day must move.
    - "block-length": blocks of the preferred length ended well short of it, or well past it.
    - "estimate": the work ran at least 15% over, and hardly ever under. The factor is not applied to an exact time, or
      where only the shorter work fits.
    """

    model_config = ConfigDict(frozen=True)

    id: str
    """Such as `creative-window`, `block-length` or `warmup-estimate`."""
    setting: Setting
    kind: str | None
    old: str
    new: str
    evidence: str
    seen_until: datetime
    """When the last block of the evidence began."""

    def __str__(self) -> str:
        return self.evidence


@dataclass(frozen=True)
class Worked:
    """A block that a person did."""

    kind: str
    planned: Span
    actual: Span
    day: date
    planned_at: int
    began_at: int
    """Minutes after the midnight that begins `day`."""
    factor: float
    """The allowance for short estimates that its planned length includes."""

    @property
    def timed(self) -> bool:
        return self.actual.minutes in _PLAUSIBLE

    @property
    def ratio(self) -> float:
        return self.actual.minutes / self.planned.minutes


def worked_blocks(tx: Transaction, profile: Profile, now: datetime) -> list[Worked]:
    """Oldest first. An agent's runs say nothing about the owner's day, and are left out."""

    def on_the_day(moment: datetime) -> tuple[date, int]:
        wall = moment.astimezone(profile.timezone) - timedelta(minutes=DAWN)
        return wall.date(), wall.hour * 60 + wall.minute + DAWN

    blocks = []
    for doc in tx.scan("schedule"):
        actual = actual_span(doc, profile.timezone) if doc.get("status") == "done" else None
        if actual is None or not now - MEMORY <= actual.start <= now or _done_by_a_run(tx, doc):
            continue
        if (planned := planned_span(doc, profile.timezone)) and planned.minutes in _PLAUSIBLE:
            zone, (day, began_at) = wanted_zone(doc, profile), on_the_day(actual.start)
            kind, factor = kind_for(zone) if zone else UNCLASSIFIED, max(1, amount(doc.get("estimate_factor")))
            blocks.append(Worked(kind, planned, actual, day, on_the_day(planned.start)[1], began_at, factor))
    return sorted(blocks, key=lambda block: block.actual.start)


def _done_by_a_run(tx: Transaction, doc: Doc) -> bool:
    linked = (tx.get(other) for other in strings(doc.get("related_entries")) if kind_of(other) == "reflection")
    return any(run and run.get("run_id") and run.get("outcome") == "success" for run in linked)


def by_day(blocks: Iterable[Worked]) -> list[list[Worked]]:
    """The most recent days. Days are counted, not blocks, so that one odd day counts once."""
    days: dict[date, list[Worked]] = defaultdict(list)
    for block in blocks:
        days[block.day].append(block)
    return list(days.values())[-RECENT_DAYS:]


def days_with(days: Sequence[list[Worked]], holds: Callable[[Worked], bool]) -> list[list[Worked]]:
    return [day for day in days if 2 * sum(map(holds, day)) > len(day)]


def is_habit(days: int, of: int) -> bool:
    return days >= FEWEST_DAYS and days - (of - days) >= LEAD


def subject(kind: str) -> str:
    return f"{kind.capitalize()} work" if kind in (*ZONES, UNCLASSIFIED) else f"Work in the {kind} zone"
