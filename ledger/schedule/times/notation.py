"""Durations and times of day, as people write them and as the ledger stores them."""

import re
import unicodedata
from datetime import UTC, date, datetime, timedelta, tzinfo

from reflectory.ledger.entry import read_time
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.times.spans import DAY, Hours, Span, readings

NUMBER = r"(?:\d{1,6}(?:[.,]\d{1,2}(?!\d)|\.\d{3,6})?|\.\d{1,6})"
_HOURS = r"(?:hours?|hrs?|h)(?![a-wyz])"
_MINUTES = r"(?:minutes?|mins?|m)(?![a-wyz])"
DURATION = (
    rf"(?<![\d.:])(?:{NUMBER}[ -]?{_HOURS}(?:(?: and | )?\d\d?[ -]?{_MINUTES}|[0-5]\d(?![\d:]))?"
    rf"|{NUMBER}[ -]?{_MINUTES})"
)
CLOCK = r"\d\d?(?:[:.]\d\d(?::00)?)?(?: ?[ap]m)?"

_YEARS = range(2, 9980)  # Room for the days that plans add, within what a datetime can hold.
_SAME = {"[‐-―−~〜]": "-", "×": "x", "个?小时": "h ", "分钟": "min ", r"(?<![a-z])([ap])\.m\b\.?": r"\1m"}


def plain(text: object) -> str:
    """Lower case, with one kind of dash, digit and space."""
    result = unicodedata.normalize("NFKC", str(text)).casefold()
    for pattern, replacement in _SAME.items():
        result = re.sub(pattern, replacement, result)
    return " ".join(result.split())


def read_duration(text: object) -> int | None:
    """The minutes in `2h`, `2.5 hours`, `1h30` or `90min`; None for anything else."""
    written = plain(text)
    if not re.fullmatch(DURATION, written):
        return None
    numbers = [float(number.replace(",", ".")) for number in re.findall(NUMBER, written)]
    return round(numbers[0] * 60 + sum(numbers[1:]) if "h" in written else numbers[0])


def write_duration(minutes: int) -> str:
    """`2h`, `2.5h` or `30min`."""
    return f"{minutes / 60:g}h" if minutes >= 60 and minutes % 30 == 0 else f"{minutes}min"


def write_total(minutes: int) -> str:
    """As `write_duration`, but `7h 40min` for a sum that is not round. It is for people to read."""
    return f"{minutes // 60}h {minutes % 60}min" if minutes > 60 and minutes % 30 else write_duration(minutes)


def read_clock(text: object) -> int | None:
    """The minutes after midnight of `15:00`, `3pm` or `3.30 pm`; None for anything else."""
    found = re.fullmatch(r"(\d\d?)(?:[:.]([0-5]\d)(?::00)?)? ?([ap]m)?", plain(text))
    if not found:
        return None
    hour, minute = int(found[1]), int(found[2] or 0)
    if found[3]:
        return (hour % 12 + 12 * (found[3] == "pm")) * 60 + minute if 1 <= hour <= 12 else None
    return hour * 60 + minute if hour * 60 + minute <= DAY else None


def read_hours(text: object) -> Hours | None:
    """`14:00-19:00`, `2-7pm` or, through midnight, `22:00-01:00`; None for anything else."""
    found = re.fullmatch(rf"({CLOCK}) ?(?:-|to|until|and|至|到) ?({CLOCK})", plain(text))
    if not found:
        return None
    start, end = read_clock(found[1]), read_clock(found[2])
    if start is None or end is None or start == end:
        return None
    if found[2].endswith("pm") and not found[1].endswith("m") and start + DAY // 2 < end:
        start += DAY // 2
    if found[1].endswith("m") and not found[2].endswith("m") and end < start < end + DAY // 2:
        end += DAY // 2
    return start, end if end > start else end + DAY


def write_clock(minute: int) -> str:
    return f"{minute // 60 % 24:02}:{minute % 60:02}"


def write_hours(hours: Hours) -> str:
    return f"{write_clock(hours[0])}-{write_clock(hours[1])}"


def write_day(day: date) -> str:
    return f"{day:%a %Y-%m-%d}"


def write_moment(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%a %Y-%m-%d %H:%M}"


def write_span(span: Span, zone: tzinfo) -> str:
    return f"{write_moment(span.start, zone)}-{span.end.astimezone(zone):%H:%M}"


def read_instant(value: object, zone: tzinfo, *, name: str) -> datetime:
    """An instant in UTC from a datetime or ISO 8601 text. Without an offset it is a time in `zone`."""
    if (moment := read_time(value, zone)) and moment.year in _YEARS:
        return moment.astimezone(UTC)
    raise UsageError(f"{name} is {value!r:.80}, which is not a time. Write it like 2025-11-03T19:00:00-05:00.")


def read_past_instant(value: object, zone: tzinfo, *, name: str, latest: datetime) -> datetime:
    """As `read_instant`; a time of day alone, such as `19:10` or `7pm`, is the last such time up to `latest`."""
    minute = read_clock(value) if isinstance(value, str) and not value.strip().isdigit() else None
    if minute is None:
        return read_instant(value, zone, name=name)
    today = latest.astimezone(zone).date()
    moments = (readings(today - timedelta(days=back), minute, zone)[0] for back in (0, 1, 2))
    return next(moment for moment in moments if moment <= latest)


def write_time(moment: datetime, zone: tzinfo | None) -> str:
    return moment.astimezone(zone).isoformat(timespec="seconds")
