"""Writing blocks into the schedule, and moving them."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from reflectory.ledger.entry import Doc, kind_of
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.calendars import Calendars, uid
from reflectory.ledger.schedule.kinds import classify, read_kind, zone_for
from reflectory.ledger.schedule.placement import place
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.slots import block_of, booked, preferred_zone, retagged, slot_fields, time_of
from reflectory.ledger.schedule.status import advance, create, goal_of, save, title_of
from reflectory.ledger.schedule.times.notation import read_duration, write_time
from reflectory.ledger.schedule.times.plans import Plan, read_plan
from reflectory.ledger.schedule.times.spans import DAY, Span, around, readings
from reflectory.ledger.stores.base import Transaction

UNCLASSIFIED = "unclassified"


@dataclass(frozen=True)
class Booking:
    """One change to the schedule, at one moment."""

    tx: Transaction
    profile: Profile
    now: datetime
    calendars: Calendars

    @property
    def stamp(self) -> str:
        return write_time(self.now, self.profile.timezone)

    def schedule(self, goal: Doc, text: str, kind: str | None, notes: str) -> list[Doc]:
        about = (notes, title_of(goal), str(goal.get("notes") or ""))
        kind = read_kind(kind, self.profile) if kind else classify(self.profile, *about)
        blocks = self._place(read_plan(text, self.now, self.profile.timezone), zone_for(kind) if kind else None)
        title, _, details = (notes or title_of(goal)).partition("\n")
        notes = " | ".join(filter(None, (text, details.strip()))) + " [energy_zone:unknown]"
        return self._add(blocks, goal, title, notes, kind or UNCLASSIFIED)

    def defer(self, doc: Doc, text: str | None) -> Doc:
        zone = self.profile.timezone
        block = None if kind_of(doc["id"]) == "goal" else block_of(doc, zone)
        minutes = (block and block.minutes) or read_duration(doc.get("duration"))
        was = block.start if block else time_of(doc, "due", zone)
        text = text or f"from {max(self.now, was or self.now).astimezone(zone).date() + timedelta(days=1)}"
        for field in ("actual_start", "actual_end"):
            doc.pop(field, None)
        if block is None and kind_of(doc["id"]) != "schedule":
            return save(self.tx, doc, self.stamp, status="deferred", due=self.due(text))

        wanted = None if doc.get("work_kind") == UNCLASSIFIED else preferred_zone(doc, self.profile)
        first, *others = self._place(read_plan(text, self.now, zone, minutes=minutes), wanted, without=doc["id"])
        doc |= slot_fields(first, self.profile)
        if isinstance(doc.get("notes"), str):
            doc["notes"] = retagged(doc["notes"], doc["energy_zone"])
        if wanted and doc["energy_zone"] != wanted:
            doc.setdefault("work_kind", wanted)  # Moving work does not change the window that suits it.
        self._add(others, goal_of(self.tx, doc), title_of(doc), str(doc.get("notes") or ""), doc.get("work_kind"))
        return save(self.tx, doc, self.stamp, status="deferred")

    def due(self, text: str) -> str:
        """A due time from words such as `Friday`: the time given, else the end of the last day's work."""
        zone = self.profile.timezone
        plan = read_plan(text, self.now, zone, minutes=1)
        day = plan.days[0 if plan.open_ended else -1]
        minute = self.profile.must_stop_by if plan.at is None else plan.at
        due = plan.start or plan.deadline or readings(day, minute, zone)[0]
        if due < self.now:
            raise UsageError(f"{write_time(due, zone)} is in the past. Give a later time.")
        return write_time(due, zone)

    def reopen(self, doc: Doc) -> Doc:
        """A block returns to its time if that is still free; if not, it waits without one to be deferred."""
        block = None if kind_of(doc["id"]) == "goal" else block_of(doc, self.profile.timezone)
        if block and any(map(block.overlap, booked(self.tx, self.profile.timezone, without=doc["id"]))):
            doc.setdefault("duration", slot_fields(block, self.profile)["duration"])
            doc["earlier_slot"] = {field: doc.pop(field, None) for field in ("start", "due")}
            block = None
        return save(self.tx, doc, self.stamp, status="scheduled" if block else "open")

    def _place(self, plan: Plan, wanted: str | None, *, without: str | None = None) -> list[Span]:
        zone = self.profile.timezone
        period = Span(around(plan.days[0], (0, DAY), zone).start, around(plan.days[-1], (0, 2 * DAY), zone).end)
        # A calendar may hold this ledger's own export, which is out of date as soon as an entry moves.
        own = {uid(doc) for doc in self.tx.scan("schedule")}
        entries = [span for span in booked(self.tx, zone, without=without) if span.end > self.now - timedelta(days=1)]
        events = self.calendars.busy(period, zone, ignore=own)
        return place(plan, wanted, self.profile, now=self.now, entries=entries, events=events)

    def _add(self, blocks: list[Span], goal: Doc | None, title: str, notes: str, kind: str | None) -> list[Doc]:
        docs = []
        for block in blocks:
            slot = slot_fields(block, self.profile)
            fields = {"status": "scheduled", **slot, "work_kind": kind, "notes": retagged(notes, slot["energy_zone"])}
            docs.append(create(self.tx, "schedule", title, self.stamp, goal, **fields))
        if docs:
            advance(self.tx, goal, "scheduled", self.stamp, *(doc["id"] for doc in docs))
        return docs
