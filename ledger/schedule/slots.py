"""The time that an entry takes up, and the energy zone that it belongs to."""

import re
from datetime import datetime, timedelta, tzinfo

from reflectory.ledger.entry import Doc, kind_of
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.schedule.kinds import UNCLASSIFIED, zone_for
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.status import FINISHED, all_work
from reflectory.ledger.schedule.times.notation import plain, read_duration, read_instant, write_duration, write_time
from reflectory.ledger.schedule.times.spans import DAY, MINUTE, Span
from reflectory.ledger.stores.base import Transaction

_TAG = re.compile(r"\[energy_zone: *([^\]]{1,40})\]", re.IGNORECASE)


def time_of(doc: Doc, field: str, zone: tzinfo) -> datetime | None:
    """A time field. One that cannot be read is an error while the entry is unfinished, and absent after that."""
    try:
        return read_instant(doc[field], zone, name=f"The {field} of {doc['id']}") if doc.get(field) else None
    except UsageError as error:
        if doc.get("status") in FINISHED:
            return None
        raise LedgerError(f"{error} Nothing was changed.") from None


def planned_span(doc: Doc, zone: tzinfo) -> Span | None:
    """The time from any two of `start`, `due` and `duration`. A task's `due` alone is a deadline, not an end."""
    start, due = time_of(doc, "start", zone), time_of(doc, "due", zone)
    length = (read_duration(doc.get("duration")) or 0) * MINUTE
    if start is None and due and length and kind_of(doc["id"]) == "schedule" and ":" in str(doc["due"]):
        start = due - length
    if start is None:
        return None
    if due is None or due < start:
        if not length and (due or doc.get("duration")) and doc.get("status") not in FINISHED:
            fact = "a due before its start" if due else f"the duration {doc['duration']!r:.80}, which cannot be read"
            raise LedgerError(f"{doc['id']} has {fact}. Nothing was changed; give its end, or a duration like 2h.")
        due = start + length
    elif doc.get("status") == "deferred" and (length or kind_of(doc["id"]) == "schedule"):
        # In an editor, perhaps, where only `due` was moved.
        start = max(start, due - (length or (due - start) % timedelta(days=1)))
    return Span(start, due, doc["id"])  # No title: a refusal may be shown to another scope.


def block_of(doc: Doc, zone: tzinfo) -> Span | None:
    """The time that an entry books. A goal books none, nor does a task that runs from one day to another."""
    span = None if kind_of(doc["id"]) == "goal" else planned_span(doc, zone)
    return span if span and (kind_of(doc["id"]) == "schedule" or span.minutes < DAY) else None


def actual_span(doc: Doc, zone: tzinfo) -> Span | None:
    """When the work really ran, if its start was recorded. It has no length until its end is."""
    started, ended = (time_of(doc, field, zone) for field in ("actual_start", "actual_end"))
    return Span(started, max(started, ended or started)) if started else None


def booked(tx: Transaction, zone: tzinfo, *, without: str | None = None) -> list[Span]:
    """The time that each schedule entry and task books, labelled with its id."""
    docs = (doc for doc in all_work(tx) if doc["id"] != without)
    return [span for doc in docs if doc.get("status") != "canceled" and (span := block_of(doc, zone))]


def slot_fields(block: Span, profile: Profile, wanted: str | None = None) -> Doc:
    return {
        "start": write_time(block.start, profile.timezone),
        "due": write_time(block.end, profile.timezone),
        "duration": write_duration(block.minutes),
        "energy_zone": profile.zone_of(block, wanted),
    }


def retagged(notes: str, zone: str) -> str:
    return _TAG.sub(lambda _: f"[energy_zone:{zone}]", notes)


def energy_zone(doc: Doc, profile: Profile | None) -> str:
    """The entry's field, else the tag in its notes, else the zone of its planned time, else `unknown`."""
    for written in (doc.get("energy_zone"), *_TAG.findall(str(doc.get("notes")))[-1:]):
        if plain(written or "") not in ("", "unknown"):
            return plain(written)
    span = planned_span(doc, profile.timezone) if profile else None
    return profile.zone_of(span) if profile and span else "unknown"


def wanted_zone(doc: Doc, profile: Profile) -> str | None:
    """The zone in which to place the entry's work; None for work that was never classified."""
    return None if doc.get("work_kind") == UNCLASSIFIED else preferred_zone(doc, profile)


def preferred_zone(doc: Doc, profile: Profile) -> str | None:
    """The zone of the entry's kind of work, else its own zone; None if the profile has neither."""
    wanted = (zone_for(plain(doc.get("work_kind") or doc.get("kind"))), energy_zone(doc, profile))
    return next((zone for zone in wanted if zone in profile.zones), None)


def energy_match(doc: Doc, profile: Profile | None) -> bool | None:
    """Whether at least half of the work ran in its preferred window."""
    if profile is None or (zone := preferred_zone(doc, profile)) is None:
        return None
    span = actual_span(doc, profile.timezone) or planned_span(doc, profile.timezone)
    return profile.share(span, zone) >= 0.5 if span else None
