"""When goals and tasks are due, and what is overdue or at risk."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict

from reflectory.ledger.entry import Doc, Entry, kind_of
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.schedule.slots import block_of, time_of
from reflectory.ledger.schedule.status import FINISHED, all_work, goal_of
from reflectory.ledger.schedule.times.notation import write_moment, write_span, write_total
from reflectory.ledger.schedule.times.spans import DAY, Span, readings
from reflectory.ledger.stores.base import Transaction

NEAR = timedelta(days=7)
State = Literal["overdue", "at risk", "due soon", "missed", "no room", "moved", "late"]


class DeadlineWarning(UserWarning):
    """A block was booked after its goal's deadline, at a time that the user named."""


class Notice(BaseModel):
    """An `entry` that needs attention, and the `reason`. Its `state` is one of these:

    - "overdue": a goal or task is past its due time, or a block from an earlier day is still in progress.
    - "at risk": a goal has missed blocks or blocks after its deadline, or it is due soon and has no work at all.
    - "due soon": any other goal or task that is due within seven days, or within the period shown.
    - "missed": a block's time passed before it was begun.
    """

    model_config = ConfigDict(frozen=True)

    state: State
    entry: Entry
    reason: str

    @classmethod
    def on(cls, doc: Doc, state: State, reason: str) -> "Notice":
        """The notice for a stored entry."""
        return cls(state=state, entry=Entry.model_validate(doc), reason=reason)

    def __str__(self) -> str:
        return f"{self.state.capitalize()}: {self.entry.id} {self.entry.title or ''!s:.80} ({self.reason})"


class Deadline(NamedTuple):
    time: datetime
    goal_id: str

    def in_words(self, zone: tzinfo) -> str:
        return f"{self.goal_id}'s deadline, {write_moment(self.time, zone)}"


def due_of(doc: Doc, zone: tzinfo) -> datetime | None:
    """When an entry is due. A date without a time includes that day."""
    due = time_of(doc, "due", zone)
    if due and len(str(doc["due"]).strip()) <= len("2025-11-03"):
        return readings(due.astimezone(zone).date(), DAY - 1, zone)[0]
    return due


def lineage(tx: Transaction, goal: Doc | None) -> list[Doc]:
    """A goal, and those that it is a part of."""
    goals: list[Doc] = []
    while goal and goal not in goals:
        goals.append(goal)
        goal = tx.get(goal["parent_goal"]) if isinstance(goal.get("parent_goal"), str) else None
    return goals


def deadline_for(tx: Transaction, goal: Doc | None, zone: tzinfo) -> Deadline | None:
    """The earliest due time of a goal and of those that it is a part of."""
    unfinished = (each for each in lineage(tx, goal) if each.get("status") not in FINISHED)
    return min((Deadline(due, each["id"]) for each in unfinished if (due := due_of(each, zone))), default=None)


def is_missed(doc: Doc, block: Span, now: datetime) -> bool:
    """Whether a block's time passed before it was begun."""
    return block.end <= now and doc.get("status") not in (*FINISHED, "in_progress")


def notices(tx: Transaction, zone: tzinfo, now: datetime, until: datetime) -> list[Notice]:
    """What is overdue, at risk, due within a week or before `until`, or missed: in that order, earliest first."""
    found = list(_noticed(tx, zone, now, max(until, now + NEAR)))
    return [notice for _, notice in sorted(found, key=lambda each: (get_args(State).index(each[1].state), each[0]))]


def _noticed(tx: Transaction, zone: tzinfo, now: datetime, until: datetime) -> Iterator[tuple[datetime, Notice]]:
    work = [doc for doc in all_work(tx) if doc.get("status") != "canceled"]
    blocks = {doc["id"]: block for doc in work if (block := block_of(doc, zone))}
    of_goal: dict[str, list[Doc]] = defaultdict(list)
    for doc in work:
        for goal in lineage(tx, goal_of(tx, doc)):
            if doc.get("scope") in (None, goal.get("scope")):
                of_goal[goal["id"]].append(doc)

    for doc in (*tx.scan("goal"), *work):
        if doc.get("status") in FINISHED:
            continue
        if block := blocks.get(doc["id"]):
            if is_missed(doc, block, now):
                yield block.start, Notice.on(doc, "missed", f"was planned for {write_span(block, zone)}")
            elif block.end.astimezone(zone).date() < now.astimezone(zone).date():
                yield block.end, Notice.on(doc, "overdue", f"begun, and was to end {write_moment(block.end, zone)}")
            continue
        try:
            due = due_of(doc, zone)
        except LedgerError:
            yield now, Notice.on(doc, "at risk", f"its due time, {doc['due']!r:.40}, cannot be read")
            continue
        if due is None:
            continue
        when = f"due {write_moment(due, zone)}"
        parts = of_goal[doc["id"]]
        left = [(part, blocks[part["id"]]) for part in parts if part["id"] in blocks and part.get("status") != "done"]
        if due < now:
            yield due, Notice.on(doc, "overdue", f"was {when}")
        elif risk := _risk(left, due, now):
            yield due, Notice.on(doc, "at risk", f"{when}; {risk}")
        elif due <= until and kind_of(doc["id"]) == "goal" and not parts:
            yield due, Notice.on(doc, "at risk", f"{when}; no time is booked for it")
        elif due <= until:
            booked = sum(block.minutes for _, block in left)
            yield due, Notice.on(doc, "due soon", when + f"; {write_total(booked)} is booked" * bool(booked))


def _risk(left: list[tuple[Doc, Span]], due: datetime, now: datetime) -> str:
    missed = sum(block.minutes for doc, block in left if is_missed(doc, block, now))
    late = sum(block.minutes for _, block in left if block.end > due)
    amounts = ((missed, "was missed"), (late, "is booked after that"))
    return " and ".join(f"{write_total(minutes)} {fact}" for minutes, fact in amounts if minutes)
