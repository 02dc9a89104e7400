"""The review of a week: what was planned against what was done."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, tzinfo
from typing import Any

from pydantic import BaseModel, ConfigDict, PrivateAttr

from reflectory.ledger.entry import Doc, objects
from reflectory.ledger.schedule.deadlines import Notice, due_of, is_missed
from reflectory.ledger.schedule.habits.evidence import ON_TIME, Suggestion
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.slots import actual_span, block_of, energy_zone, planned_span
from reflectory.ledger.schedule.status import goal_of, title_of
from reflectory.ledger.schedule.times.notation import write_moment, write_span, write_total
from reflectory.ledger.schedule.times.spans import DAY, Span, around
from reflectory.ledger.schedule.views.chart import chart, tone
from reflectory.ledger.stores.base import Transaction

MOST_BARS = 200


class Share(BaseModel):
    """The minutes of one goal or zone."""

    model_config = ConfigDict(frozen=True)

    name: str
    title: str = ""
    planned: int
    done: int


class WeekReview(BaseModel):
    """What was planned from `first_day` to `last_day`, and what became of it.

    Attributes:
        blocks: How many were planned. One that was moved counts where it first stood in the period.
        done: How many were done.
        to_come: How many still lie ahead.
        goals: For each goal, its `title` and the minutes `planned` and `done`.
        slipped: Blocks that were missed, moved or begun late, and goals and tasks that fell overdue.
        suggestions: Those for the profile.
    """

    model_config = ConfigDict(frozen=True)

    first_day: date
    last_day: date
    blocks: int
    done: int
    on_time: int
    """Blocks that began within an hour of their planned start."""
    untimed: int
    """Done blocks without actual times. They count at their planned length and zone."""
    to_come: int
    goals: list[Share]
    zones: list[Share]
    """Planned by the zone of the plan; done by the zone in which the work ran."""
    slipped: list[Notice]
    suggestions: list[Suggestion]
    _chart: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def summary(self) -> str:
        """The counts in a sentence."""
        if not self.blocks:
            return "Nothing was planned."
        planned, done = (sum(getattr(goal, name) for goal in self.goals) for name in ("planned", "done"))
        counts = {"on time": self.on_time, "without actual times": self.untimed, "still to come": self.to_come}
        details = "".join(f", {count} {fact}" for fact, count in counts.items() if count or fact == "on time")
        hours = f"{write_total(done)} of {write_total(planned)}"
        return f"{self.done} of {self.blocks} block{'s' * (self.blocks > 1)} done ({hours}){details}."

    def _repr_html_(self) -> str:
        from reflectory.ledger.display.markup import render

        tables = {
            "Goal": [(goal, "info") for goal in self.goals],
            "Zone": [(zone, tone(zone.name)) for zone in self.zones],
        }
        most = max((max(each.planned, each.done, 1) for each in (*self.goals, *self.zones)), default=1)
        return render("week_review", review=self, chart=self._chart, tables=tables, most=most, hours=write_total)


def review(
    tx: Transaction, docs: list[Doc], profile: Profile, days: list[date], now: datetime, suggestions: list[Suggestion]
) -> WeekReview:
    """`docs` are the goals, blocks and tasks to look at."""
    zone = profile.timezone
    period = Span(around(days[0], (0, DAY), zone).start, around(days[-1], (0, DAY), zone).end)
    goals: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0, 0])
    zones: dict[str, list[int]] = defaultdict(lambda: [0, 0], {name: [0, 0] for name in profile.zones})
    counts = dict.fromkeys(("blocks", "done", "on_time", "untimed", "to_come"), 0)
    slipped: list[tuple[datetime, Notice]] = []
    bars: list[tuple[Span, Doc]] = []
    for doc in (doc for doc in docs if doc.get("status") != "canceled"):
        block = block_of(doc, zone)
        if block is None:
            slipped += _overdue(doc, zone, period, now)
            continue
        # A block that was moved counts where it first stood in the period.
        planned = next((slot for slot in _slots(doc, block, zone) if period.start <= slot.start < period.end), None)
        if planned is None:
            continue
        goal = goal_of(tx, doc)
        of_goal = goals[(goal["id"], title_of(goal)) if goal else ("no goal", "")]
        planned_zone = energy_zone(doc, profile) if planned is block else profile.zone_of(planned)
        counts["blocks"] += 1
        of_goal[0] += planned.minutes
        zones[planned_zone][0] += planned.minutes
        row = {"id": doc["id"], "title": title_of(doc), "status": None, "tone": tone(planned_zone)}
        bars.append((planned, row | {"lane": "planned", "time": f"planned {write_span(planned, zone)}"}))

        actual = actual_span(doc, zone) if doc.get("status") == "done" else None
        if doc.get("status") == "done" and period.start <= block.start < period.end:
            ran = actual if actual and actual.minutes else block
            counts["done"] += 1
            counts["untimed"] += actual is None
            counts["on_time"] += bool(actual and abs(actual.start - planned.start) <= ON_TIME)
            of_goal[1] += ran.minutes
            # Zones may overlap, so work that mostly ran in its own counts there.
            own = energy_zone(doc, profile)
            zones[profile.zone_of(ran) if actual and profile.share(ran, own) < 0.5 else own][1] += ran.minutes
            if period.overlap(ran):
                bars.append((ran, row | {"lane": "worked", "time": f"done {write_span(ran, zone)}"}))
        elif block.start < period.end and not is_missed(doc, block, now):
            counts["to_come"] += 1
        if notice := _slip(doc, planned, block, actual, zone, now):
            slipped.append((planned.start, notice))

    result = WeekReview(
        first_day=days[0],
        last_day=days[-1],
        **counts,
        goals=[Share(name=name, title=title, planned=a, done=b) for (name, title), (a, b) in sorted(goals.items())],
        zones=[Share(name=name, planned=a, done=b) for name, (a, b) in zones.items() if a or b],
        slipped=[notice for _, notice in sorted(slipped, key=lambda each: each[0])],
        suggestions=suggestions,
    )
    bars.sort(key=lambda bar: bar[0].start)
    result._chart = chart(profile, days, bars[:MOST_BARS], whole=len(bars) <= MOST_BARS)
    return result


def _slots(doc: Doc, block: Span, zone: tzinfo) -> list[Span]:
    """Every time that a block has had, oldest first."""
    earlier = (
        planned_span(slot | {"id": doc["id"], "status": "done"}, zone) for slot in objects(doc.get("moved_from"))
    )
    return [*filter(None, earlier), block]


def _slip(doc: Doc, planned: Span, block: Span, actual: Span | None, zone: tzinfo, now: datetime) -> Notice | None:
    was = f"planned for {write_span(planned, zone)}"
    if is_missed(doc, block, now):
        return Notice.on(doc, "missed", was)
    if planned is not block:
        return Notice.on(doc, "moved", f"{was}; moved to {write_moment(block.start, zone)}")
    if actual and actual.start - planned.start > ON_TIME:
        return Notice.on(doc, "late", f"{was}; begun {write_moment(actual.start, zone)}")
    return None


def _overdue(doc: Doc, zone: tzinfo, period: Span, now: datetime) -> Iterator[tuple[datetime, Notice]]:
    # As if it were finished, for which a due time that cannot be read is no error. The agenda reports that.
    due = due_of(doc | {"status": "done"}, zone)
    if doc.get("status") != "done" and due and period.start <= due < min(period.end, now):
        yield due, Notice.on(doc, "overdue", f"was due {write_moment(due, zone)}")
