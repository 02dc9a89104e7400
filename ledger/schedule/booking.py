"""Writing blocks into the schedule, and moving them. None lands after its goal's deadline unless the user says so."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from reflectory.ledger.entry import Doc, kind_of, objects
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.calendars import Calendars, uid
from reflectory.ledger.schedule.deadlines import DeadlineWarning, Notice, deadline_for
from reflectory.ledger.schedule.kinds import UNCLASSIFIED, classify, read_kind, zone_for
from reflectory.ledger.schedule.plans.plan import HORIZON_DAYS, SchedulePlan
from reflectory.ledger.schedule.plans.reader import read_plan
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.room import Room
from reflectory.ledger.schedule.slots import block_of, booked, retagged, slot_fields, time_of, wanted_zone
from reflectory.ledger.schedule.status import FINISHED, advance, create, goal_of, save, title_of
from reflectory.ledger.schedule.times.notation import read_duration, write_duration, write_span, write_time
from reflectory.ledger.schedule.times.spans import DAY, Span, around, days_between, readings
from reflectory.ledger.stores.base import Transaction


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

    @property
    def today(self) -> date:
        return self.now.astimezone(self.profile.timezone).date()

    def schedule(self, goal: Doc, text: str, kind: str | None, notes: str) -> tuple[list[Doc], str]:
        """The new entries, and how the plan was read."""
        about = (notes, title_of(goal), str(goal.get("notes") or ""))
        kind = read_kind(kind, self.profile) if kind else classify(self.profile, *about)
        wanted = zone_for(kind) if kind else None
        factor = self.profile.allowances.get(kind or UNCLASSIFIED, 1)
        blocks, reading, factor = self._place(read_plan(text, self.now, self.profile), wanted, goal, factor=factor)
        title, _, details = (notes or title_of(goal)).partition("\n")
        notes = " | ".join(filter(None, (text, details.strip()))) + " [energy_zone:unknown]"
        fields = {"work_kind": kind or UNCLASSIFIED, "estimate_factor": factor if factor > 1 else None}
        return self._warn(self._add(blocks, goal, title, notes, wanted, fields)), reading

    def defer(self, doc: Doc, text: str | None) -> Doc:
        zone = self.profile.timezone
        block = block_of(doc, zone)
        minutes = (block and block.minutes) or read_duration(doc.get("duration"))
        was = block.start if block else time_of(doc, "due", zone)
        text = text or f"from {max(self.now, was or self.now).astimezone(zone).date() + timedelta(days=1)}"
        for field in ("actual_start", "actual_end"):
            doc.pop(field, None)
        if block is None and kind_of(doc["id"]) != "schedule":
            return save(self.tx, doc, self.stamp, status="deferred", due=self.due(text))
        plan = read_plan(text, self.now, self.profile, minutes=minutes)
        blocks, reading, _ = self._place(plan, wanted_zone(doc, self.profile), goal_of(self.tx, doc), without=doc["id"])
        return self._warn(self._move(doc, blocks, status="deferred", read_as=reading))[0]

    def rebook(self, docs: Iterable[Doc]) -> tuple[list[Doc], list[Notice]]:
        """Move those of `docs` that slipped, earliest deadline first. Returns them, and those that do not fit."""
        zone, missed = self.profile.timezone, []
        for doc in docs:
            block, goal = block_of(doc, zone), goal_of(self.tx, doc)
            waiting = doc.get("status") not in (*FINISHED, "in_progress") and (goal or {}).get("status") not in FINISHED
            if block and block.minutes and waiting:
                deadline = deadline_for(self.tx, goal, zone)
                # A block is late without a warning where its deadline came forward.
                if block.end <= self.now or (deadline and block.end > deadline.time and not doc.get("warning")):
                    missed.append((deadline, block, doc))
        missed.sort(key=lambda each: (each[0] is None, each[0].time if each[0] else self.now, each[1].start))
        days = tuple(days_between(self.today, self.today + timedelta(days=HORIZON_DAYS)))
        room, moved, left = self._room(days if missed else days[:1]), [], []
        for deadline, block, doc in missed:
            work = SchedulePlan(block.minutes, 1, days, open_ended=True)
            if blocks := room.squeeze(work, wanted_zone(doc, self.profile), deadline):
                moved += self._move(doc, blocks, status="scheduled")
            else:
                why = deadline and room.shortfall(replace(work, sessions=None), None, deadline)
                left.append(Notice.on(doc, "no room", why or "no time is free within a year"))
        return moved, left

    def due(self, text: str) -> str:
        """A due time from words such as `Friday`: the time given, else the end of the last day's work."""
        zone = self.profile.timezone
        plan = read_plan(text, self.now, self.profile, minutes=1)
        day = plan.days[0 if plan.open_ended else -1]
        minute = min(plan.between[1], self.profile.must_stop_by) if plan.between else self.profile.must_stop_by
        due = plan.start or plan.deadline or readings(day, minute if plan.at is None else plan.at, zone)[0]
        if due < self.now and not (plan.exact or plan.deadline or plan.between):
            due = readings(day, DAY - 1, zone)[0]  # "Today", said after the working day.
        if due < self.now:
            raise UsageError(f"{write_time(due, zone)} is in the past. Give a later time.")
        return write_time(due, zone)

    def reopen(self, doc: Doc) -> Doc:
        """A block returns to its time if that is still free and in time; if not, it waits to be deferred."""
        zone = self.profile.timezone
        block = block_of(doc, zone)
        late = block and not doc.get("warning") and self._warning(block, goal_of(self.tx, doc))
        if block and (late or any(map(block.overlap, booked(self.tx, zone, without=doc["id"])))):
            doc.setdefault("duration", write_duration(block.minutes))
            doc["earlier_slot"] = {field: doc.pop(field, None) for field in ("start", "due")}
            block = None
        return save(self.tx, doc, self.stamp, status="scheduled" if block else "open")

    def _room(self, days: tuple[date, ...], without: str | None = None) -> Room:
        zone = self.profile.timezone
        period = Span(around(days[0], (0, DAY), zone).start, around(days[-1], (0, 2 * DAY), zone).end)
        # A calendar may hold this ledger's own export, which is out of date as soon as an entry moves.
        own = {uid(doc) for doc in self.tx.scan("schedule")} if self.calendars else set()
        entries = [span for span in booked(self.tx, zone, without=without) if span.end > self.now - timedelta(days=1)]
        return Room(self.profile, self.now, entries, self.calendars.busy(period, self.profile, ignore=own))

    def _place(
        self, plan: SchedulePlan, wanted: str | None, goal: Doc | None, *, factor: float = 1, without: str | None = None
    ) -> tuple[list[Span], str, float]:
        deadline = deadline_for(self.tx, goal, self.profile.timezone)
        return self._room(plan.days, without).book(plan, wanted, deadline, factor)

    def _warning(self, block: Span, goal: Doc | None) -> str | None:
        zone = self.profile.timezone
        deadline = deadline_for(self.tx, goal, zone)
        late = deadline and block.end > deadline.time
        return f"{write_span(block, zone)} ends after {deadline.in_words(zone)}." if deadline and late else None

    def _warn(self, docs: list[Doc]) -> list[Doc]:
        # Within the transaction, so that nothing is written where warnings are errors.
        if late := [doc["warning"] for doc in docs if doc.get("warning")]:
            more = f" So do {len(late) - 1} more." if len(late) > 1 else ""
            warnings.warn(late[0] + more, DeadlineWarning, stacklevel=5)
        return docs

    def _move(self, doc: Doc, blocks: list[Span], **fields: object) -> list[Doc]:
        """Give an entry the first of `blocks`, and make new entries of the others."""
        wanted, goal = wanted_zone(doc, self.profile), goal_of(self.tx, doc)
        if was := block_of(doc, self.profile.timezone):
            slot = {key: slot_fields(was, self.profile)[key] for key in ("start", "due")}
            doc["moved_from"] = [*objects(doc.get("moved_from")), slot]
        for stale in ("warning", "read_as"):
            doc.pop(stale, None)
        doc |= slot_fields(blocks[0], self.profile, wanted)
        if warning := self._warning(blocks[0], goal):
            doc["warning"] = warning
        if isinstance(doc.get("notes"), str):
            doc["notes"] = retagged(doc["notes"], doc["energy_zone"])
        if wanted and doc["energy_zone"] != wanted:
            doc.setdefault("work_kind", wanted)  # Moving work does not change the window that suits it.
        kept = {key: doc.get(key) for key in ("work_kind", "estimate_factor")}
        others = self._add(blocks[1:], goal, title_of(doc), str(doc.get("notes") or ""), wanted, kept)
        return [save(self.tx, doc, self.stamp, **fields), *others]

    def _add(
        self, blocks: list[Span], goal: Doc | None, title: str, notes: str, wanted: str | None, fields: Doc
    ) -> list[Doc]:
        docs = []
        for block in blocks:
            slot = slot_fields(block, self.profile, wanted)
            own = {"notes": retagged(notes, slot["energy_zone"]), "warning": self._warning(block, goal)}
            entry = {"status": "scheduled", **slot, **fields, **own}
            docs.append(create(self.tx, "schedule", title, self.stamp, goal, **entry))
        if docs:
            advance(self.tx, goal, "scheduled", self.stamp, *(doc["id"] for doc in docs))
        return docs
