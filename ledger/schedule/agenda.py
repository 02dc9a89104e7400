"""Schedule entries together with the profile that they are laid over, and their picture in a notebook."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from typing import Any

from reflectory.ledger.entry import Doc, Entry
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.slots import energy_zone, planned_span
from reflectory.ledger.schedule.times.spans import DAY, Hours, days_between

MOST_DAYS, MOST_BLOCKS = 14, 40
_MOST_WINDOWS = 24
_TONES = {"low": "plain", "moderate": "good", "stable": "info", "peak": "warn"}


class Agenda(list[Entry]):
    """A list of entries in order of time. `profile` has the energy zones and breaks; `days` are the days it covers."""

    def __init__(self, docs: Iterable[Doc], profile: Profile, days: Iterable[date] = ()) -> None:
        super().__init__(map(Entry.model_validate, docs))
        self.profile = profile
        self.sort(key=lambda entry: self.times(entry)[0].timestamp())
        self.days = list(days) or (days_between(*(self.times(self[n])[0].date() for n in (0, -1))) if self else [])

    def times(self, entry: Entry) -> tuple[datetime, datetime]:
        """The start and end of one of its entries, in the profile's time zone."""
        zone = self.profile.timezone
        span = planned_span(entry.to_dict(), zone)
        if span is None:
            raise UsageError(f"{entry.id} has no start. Pass an entry of this agenda.")
        return span.start.astimezone(zone), span.end.astimezone(zone)

    def _repr_html_(self) -> str:
        return _week_html(self)


def _week_html(agenda: Agenda) -> str:
    """A row for each day, with its blocks laid over the energy zones."""
    from reflectory.ledger.display.entries import about
    from reflectory.ledger.display.markup import render

    profile, rows = agenda.profile, []
    blocks: dict[date, list[tuple[Hours, dict[str, Any]]]] = defaultdict(list)
    for entry in agenda[:MOST_BLOCKS]:
        start, end = agenda.times(entry)
        doc = entry.to_dict()
        zone = energy_zone(doc, profile)
        row = {"id": entry.id, "title": about(doc), "status": entry.status, "zone": zone, "tone": _tone(zone)}
        rows.append(row | {"day": _day(start), "time": f"{start:%H:%M}–{end:%H:%M}"})
        for day, hours in _by_day(start, end):
            blocks[day].append((hours, rows[-1]))
    every = sorted({*agenda.days, *blocks})
    days = (every if len(every) <= MOST_DAYS or not blocks else sorted(blocks))[:MOST_DAYS]
    if len(agenda) > MOST_BLOCKS:  # Later days would look free.
        days = [day for day in days if day <= max(blocks)]
    zones = [(hours, name) for name, windows in profile.zones.items() for each in windows for hours in _wrapped(each)]
    breaks = [(hours, name) for name, each in profile.breaks.items() for hours in _wrapped(each)]
    used = [hours for hours, _ in (*zones, *(block for day in days for block in blocks.get(day, ())))]
    first, last = min(start for start, _ in used) // 60, -(-max(end for _, end in used) // 60)

    def placed(hours: Hours) -> dict[str, float]:
        left, right = (min(max((minute / 60 - first) / (last - first), 0), 1) for minute in hours)
        return {"left": left, "width": right - left}

    return render(
        "week",
        period=" to ".join(dict.fromkeys(f"{_day(day)} {day.year}" for day in (*every[:1], *every[-1:]))),
        timezone=profile.timezone,
        total=len(agenda),
        rows=rows,
        hours=[placed((h * 60, h * 60)) | {"label": h} for h in range(first, last + 1, 1 if last - first <= 15 else 2)],
        zones=[placed(hours) | {"name": name, "tone": _tone(name)} for hours, name in zones[:_MOST_WINDOWS]],
        breaks=[placed(hours) | {"name": name} for hours, name in breaks[:_MOST_WINDOWS] if placed(hours)["width"]],
        days=[(_day(day), [placed(hours) | row for hours, row in blocks.get(day, ())]) for day in days],
        days_left_out=len(every) - len(days),
    )


def _tone(zone: str) -> str:
    return _TONES.get(zone, "bad" if zone != "unknown" else "plain")


def _day(day: date) -> str:
    return f"{day:%a} {day.day} {day:%b}"


def _by_day(start: datetime, end: datetime) -> Iterator[tuple[date, Hours]]:
    """By the wall clock, as the zones are."""
    opens = start.hour * 60 + start.minute
    closes = max((end.date() - start.date()).days * DAY + end.hour * 60 + end.minute, opens + 1)
    for number in range(min(-(-closes // DAY), MOST_DAYS)):
        yield start.date() + timedelta(days=number), (max(opens - number * DAY, 0), min(closes - number * DAY, DAY))


def _wrapped(hours: Hours) -> list[Hours]:
    """What lies past midnight is drawn at the start of the day."""
    start, end = hours
    return [part for part in ((start, min(end, DAY)), (max(start - DAY, 0), end - DAY)) if part[0] < part[1]]
