"""The picture of some days: a row for each, with its blocks laid over the energy zones."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta

from reflectory.ledger.entry import Doc
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.times.spans import DAY, Hours, Span

MOST_DAYS = 14
_MOST_WINDOWS = 24
_TONES = {"low": "plain", "moderate": "good", "stable": "info", "peak": "warn"}


def chart(profile: Profile, period: Sequence[date], bars: Iterable[tuple[Span, Doc]], *, whole: bool = True) -> Doc:
    """The values that the template draws. Unless the bars are the `whole` of them, it ends with the last one."""
    blocks: dict[date, list[tuple[Hours, Doc]]] = defaultdict(list)
    for span, row in bars:
        for day, hours in _by_day(span.start.astimezone(profile.timezone), span.end.astimezone(profile.timezone)):
            blocks[day].append((hours, row))
    every = sorted({*period, *blocks})
    days = (every if len(every) <= MOST_DAYS or not blocks else sorted(blocks))[:MOST_DAYS]
    if not whole:  # Later days would look free.
        days = [day for day in days if day <= max(blocks)]
    zones = [(hours, name) for name, windows in profile.zones.items() for each in windows for hours in _wrapped(each)]
    breaks = [(hours, name) for name, each in profile.breaks.items() for hours in _wrapped(each)]
    used = [hours for hours, _ in (*zones, *(block for day in days for block in blocks.get(day, ())))]
    first, last = min(start for start, _ in used) // 60, -(-max(end for _, end in used) // 60)

    def placed(hours: Hours) -> dict[str, float]:
        left, right = (min(max((minute / 60 - first) / (last - first), 0), 1) for minute in hours)
        return {"left": left, "width": right - left}

    return {
        "period": " to ".join(dict.fromkeys(f"{short_day(day)} {day.year}" for day in (*every[:1], *every[-1:]))),
        "timezone": profile.timezone,
        "hours": [placed((h * 60, h * 60)) | {"label": h} for h in range(first, last + 1, 1 + (last - first > 15))],
        "zones": [placed(hours) | {"name": name, "tone": tone(name)} for hours, name in zones[:_MOST_WINDOWS]],
        "breaks": [placed(hours) | {"name": name} for hours, name in breaks[:_MOST_WINDOWS] if placed(hours)["width"]],
        "days": [(short_day(day), [placed(hours) | row for hours, row in blocks.get(day, ())]) for day in days],
        "days_left_out": len(every) - len(days),
    }


def tone(zone: str) -> str:
    return _TONES.get(zone, "bad" if zone != "unknown" else "plain")


def short_day(day: date) -> str:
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
