"""Stretches of time. They are held in UTC, so that arithmetic stays right when the clocks change."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

DAY = 24 * 60
MINUTE = timedelta(minutes=1)

Hours = tuple[int, int]
"""A part of any day, in minutes after midnight. An end above `DAY` lies in the following night."""


class Span(NamedTuple):
    start: datetime
    end: datetime
    label: str = ""

    @property
    def minutes(self) -> int:
        return (self.end - self.start) // MINUTE

    def overlap(self, other: "Span") -> timedelta:
        return max(min(self.end, other.end) - max(self.start, other.start), timedelta())


def readings(day: date, minute: int, zone: tzinfo) -> tuple[datetime, datetime]:
    """The earlier and later instant of a wall-clock time. They differ only where the clocks change."""
    wall = datetime.combine(day, time()) + minute * MINUTE
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    return min(first, second), max(first, second)


def inside(day: date, hours: Hours, zone: tzinfo) -> Span:
    """The time that is certainly within these hours: for where work may go."""
    return Span(readings(day, hours[0], zone)[1], readings(day, hours[1], zone)[0])


def around(day: date, hours: Hours, zone: tzinfo, label: str = "") -> Span:
    """The time that is possibly within these hours: for where work may not go."""
    return Span(readings(day, hours[0], zone)[0], readings(day, hours[1], zone)[1], label)


def subtract(spans: Iterable[Span], taken: Iterable[Span]) -> list[Span]:
    """What remains of `spans` outside everything in `taken`."""
    free = [span for span in spans if span.start < span.end]
    for cut in taken:
        pieces = []
        for span in free:
            if span.overlap(cut):
                pieces += [Span(span.start, cut.start), Span(cut.end, span.end)]
            else:
                pieces.append(span)
        free = [piece for piece in pieces if piece.start < piece.end]
    return free


def join(parts: Iterable[Hours]) -> list[Hours]:
    """The same hours, with those that touch made one."""
    joined: list[Hours] = []
    for start, end in sorted(part for part in parts if part[0] < part[1]):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def clip(parts: Iterable[Hours], limit: Hours) -> list[Hours]:
    return join((max(start, limit[0]), min(end, limit[1])) for start, end in parts)


def days_between(first: date, last: date) -> list[date]:
    return [first + timedelta(days=number) for number in range((last - first).days + 1)]
