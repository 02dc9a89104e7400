"""The time that a calendar's events take. It corrects what the calendar libraries would lose or shift."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from reflectory.ledger.schedule.profile import Profile, addresses_in
from reflectory.ledger.schedule.times.notation import read_instant
from reflectory.ledger.schedule.times.spans import Span
from reflectory.ledger.schedule.times.timezones import read_zone

_TIMES = ("DTSTART", "DTEND", "DURATION", "RRULE", "RDATE", "EXDATE", "RECURRENCE-ID", "FREEBUSY")
_SOURCE = "X-REFLECTORY-SOURCE"


def check_events(calendar: Any) -> None:
    """Put each event in its own calendar's time zones. Raises ValueError for one that would be dropped silently."""
    defined = {str(part["TZID"]): part for part in calendar.walk("VTIMEZONE")}

    @cache
    def zone_named(name: str, guess: tzinfo | None) -> tzinfo | None:
        # icalendar keeps the first definition of a name for the whole process, so only its database zones are trusted.
        if isinstance(guess, ZoneInfo):
            return guess
        return defined[name].to_tz(lookup_tzid=False) if name in defined else read_zone(name)

    def placed(moment: Any, name: str) -> Any:
        if isinstance(moment, tuple):
            return tuple(placed(part, name) for part in moment)
        if not isinstance(moment, datetime):
            return moment
        if (zone := zone_named(name, moment.tzinfo if isinstance(moment.tzinfo, ZoneInfo) else None)) is None:
            raise ValueError(f"{_about(event)} is in the unknown time zone {name!r}")
        return moment.replace(tzinfo=zone)

    for event in calendar.walk("VEVENT"):
        for field, cause in event.errors:
            if field is None or field.upper() in _TIMES:
                raise ValueError(f"{_about(event)} has a bad {field or 'line'} ({cause})")
        if "DTSTART" not in event:
            raise ValueError(f"{_about(event)} has no DTSTART")
        for field in ("DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE"):
            for value in _each(event, field):
                for item in getattr(value, "dts", [value]) if "TZID" in value.params else ():
                    item.dt = placed(item.dt, value.params["TZID"])


def busy_spans(calendar: Any, period: Span, profile: Profile, ignore: Collection[str], source: str) -> Iterator[Span]:
    """What is taken in `period`, but for the UIDs in `ignore`. A time without a zone is in the profile's."""
    import recurring_ical_events

    # A file that names its owner may be a colleague's, who still goes to a meeting that the profile's owner declined.
    named = addresses_in([calendar.get(field, "") for field in ("X-WR-CALNAME", "X-OWNER")])
    zone, owner = profile.timezone, named or profile.addresses
    home = read_zone(str(calendar.get("X-WR-TIMEZONE", ""))[:200])
    events = list(_distinct(event for event in calendar.walk("VEVENT") if str(event.get("UID")) not in ignore))
    mended = calendar.copy()
    for number, event in enumerate(events):
        event[_SOURCE] = number
        for rule in _each(event, "RRULE"):
            if "UNTIL" in rule:
                rule["UNTIL"] = [_until(rule["UNTIL"][0], event["DTSTART"].dt, home, zone)]
        mended.add_component(event)

    margin = timedelta(days=1)  # All-day and floating events are in the owner's zone, not in UTC.
    for event in recurring_ical_events.of(mended).between(period.start - margin, period.end + margin):
        marks = {str(event.get(field)).upper() for field in ("TRANSP", "STATUS", "X-MICROSOFT-CDO-BUSYSTATUS")}
        if not marks & {"TRANSPARENT", "CANCELLED", "FREE"} and not _is_declined(event, owner):
            label = f"{str(event.get('SUMMARY', 'an event'))[:60]!r} in {source}"
            yield Span(*_times(event, events[event[_SOURCE]], zone), label)
    for report in calendar.walk("VFREEBUSY"):
        for taken in _each(report, "FREEBUSY"):
            if taken.params.get("FBTYPE", "BUSY").upper() != "FREE":
                yield Span(taken.start.astimezone(UTC), taken.end.astimezone(UTC), f"a busy time in {source}")


def _is_declined(event: Any, owner: frozenset[str]) -> bool:
    """Another guest's no frees nothing. An owner who is invited at two addresses must have declined at both."""
    own = [guest for guest in _each(event, "ATTENDEE") if owner & addresses_in([guest, guest.params.get("EMAIL", "")])]
    return bool(own) and all(str(guest.params.get("PARTSTAT")).upper() == "DECLINED" for guest in own)


def _about(event: Any) -> str:
    return f"the event {str(event.get('SUMMARY', ''))[:60]!r}"


def _each(component: Any, field: str) -> list[Any]:
    values = component.get(field, [])
    return values if isinstance(values, list) else [values]


def _distinct(events: Iterator[Any]) -> Iterator[Any]:
    """Copies in which events that share a UID each have their own. Only a higher SEQUENCE replaces an event."""
    series: dict[str, dict[object, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for event in events:
        series[str(event.get("UID"))][event["RECURRENCE-ID"].dt if "RECURRENCE-ID" in event else None].append(event)
    for uid, parts in series.items():
        latest = []
        for versions in parts.values():
            highest = max(event.get("SEQUENCE", 0) for event in versions)
            latest.append([event for event in versions if event.get("SEQUENCE", 0) == highest])
        for number in range(max(map(len, latest))):
            for rivals in latest:
                copy = rivals[min(number, len(rivals) - 1)].copy()
                copy["UID"] = f"{number} {uid}"
                yield copy


def _until(until: date, start: date, home: tzinfo | None, owner: tzinfo) -> date:
    """A rule's end in the form of its event's start. A date includes all of that day."""
    if not isinstance(start, datetime):
        if isinstance(until, datetime) and until.tzinfo and until.year < 9000:
            return max(until.date(), until.astimezone(owner).date())
        return until
    last = until if isinstance(until, datetime) else datetime.combine(until, time(23, 59, 59))
    last = last.replace(year=9000) if last.year > 9000 else last  # "For ever", which another zone would overflow.
    if zone := start.tzinfo or home:
        return (last if last.tzinfo else last.replace(tzinfo=zone)).astimezone(UTC)
    return last.astimezone(owner).replace(tzinfo=None) if last.tzinfo else last


def _times(occurrence: Any, event: Any, zone: tzinfo) -> tuple[datetime, datetime]:
    """The library adds lengths on the wall clock, but an event's hours are real ones when the clocks change."""

    def instant(component: Any, field: str) -> datetime:
        return read_instant(component[field].dt, zone, name=field)

    start, end = instant(occurrence, "DTSTART"), instant(occurrence, "DTEND")
    if not isinstance(event["DTSTART"].dt, datetime):
        return start, end
    if "DTEND" in event:
        length = instant(event, "DTEND") - instant(event, "DTSTART")
        exact = "RRULE" not in event and event["DTSTART"].dt.tzinfo is not None
    else:
        length = event["DURATION"].dt if "DURATION" in event else timedelta()
        exact = length.days == 0
    # Where programs differ on the end, the later one is kept clear.
    sure = exact and "RDATE" not in event and length >= timedelta()
    return start, start + length if sure else max(end, start + length)
