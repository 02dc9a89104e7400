"""Ledgers, folders and calendars for the tests of goals and the schedule."""

import json
from datetime import datetime, timedelta

from reflectory.ledger import Ledger

MONDAY = datetime.fromisoformat("2025-11-03T13:05-05:00")


def planner(location=None, *, timezone="EST (UTC-5)", now=MONDAY, **profile):
    """A ledger with a stopped clock, the default profile in `timezone`, and the goal G-001."""
    ledger = Ledger(location, clock=lambda: now)
    ledger.profile(owner={"timezone": timezone}, **profile)
    ledger.add_goal("Launch")
    return ledger


def work_days(ledger, starts, *, first=1, minutes=120, plan="2h", kind="creative"):
    """Book `plan` on each day from `first` days after MONDAY, and do it at each of `starts`. Returns the day after."""
    for number, clock in enumerate(starts, first):
        day = datetime.combine(MONDAY.date() + timedelta(days=number), datetime.min.time())
        hours, _, rest = clock.partition(":")
        started = day + timedelta(hours=int(hours), minutes=int(rest or 0))
        for block in ledger.schedule("G-001", f"{plan} today", kind=kind, now=day):
            ended = started + timedelta(minutes=minutes)
            ledger.complete(block.id, started=started, ended=ended, now=ended)
            started = ended
    return day + timedelta(days=1, hours=5)


def slots(entries):
    return [f"{entry.start[5:10]} {entry.start[11:16]}-{entry.due[11:16]}" for entry in entries]


def contents(ledger):
    return [entry.to_dict() for entry in ledger.entries()]


def write_module(folder, module, *entries):
    """A file as a person would write it: no checksum, and only the fields given."""
    document = {"module": module, "schema": "StructureDNA-v1.0", "data": list(entries)}
    (folder / f"{module}.json").write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")


def calendar(*events):
    named = (event if "UID:" in event else f"UID:e{number}\n{event}" for number, event in enumerate(events))
    body = "".join(f"BEGIN:VEVENT\n{event}\nEND:VEVENT\n" for event in named)
    return f"BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:test\n{body}END:VCALENDAR\n"
