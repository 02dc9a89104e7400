"""The owner's energy profile, read from a P-entry."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, timedelta, tzinfo
from typing import Any, TypeVar

from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.schedule.times.notation import NUMBER, plain, read_clock, read_duration, read_hours
from reflectory.ledger.schedule.times.spans import DAY, Hours, Span, around, clip, days_between, join
from reflectory.ledger.schedule.times.timezones import machine_zone_name, read_zone

T = TypeVar("T")

MOST_ALLOWANCE = 3.0
DEFAULTS: dict[str, Any] = {
    "title": "Time and energy preferences",
    "profile": "personal_preferences",
    "work_schedule": {"daily_start": "10:00", "daily_end": "22:00"},
    "energy_curve": {
        "low_energy": {"time": "09:00-11:00", "level": "low"},
        "moderate_energy": {"time": "11:00-14:00", "level": "moderate"},
        "stable_energy": {"time": "14:00-19:00", "level": "stable"},
        "peak_creativity": {"time": "19:00-22:00", "level": "peak"},
    },
    "constraints": {"earliest_start": "09:00", "latest_end": "22:00", "must_stop_by": "22:00"},
    "break_preferences": {"lunch": {"time": "12:30-13:30"}, "dinner": {"time": "18:00-19:00"}},
    "work_style": {"preferred_block_length": "90-120min"},
    "task_allocation_rules": {
        "morning_10_11": ["warm-up", "review", "planning", "light reading"],
        "midday_11_14": ["research", "organizing", "outlining"],
        "afternoon_14_18": ["implementation", "testing"],
        "evening_19_22": ["creative writing", "design", "conceptual thinking", "strategic planning"],
    },
}
_SETTINGS = {
    "owner": ("timezone", "email"),
    "work_schedule": ("daily_start", "daily_end"),
    "constraints": ("earliest_start", "latest_end", "must_stop_by"),
    "work_style": ("preferred_block_length", "break_between_blocks", "estimate_factors"),
    "energy_curve": (),
    "break_preferences": (),
    "task_allocation_rules": (),
}
"""What the scheduler reads. Sections without keys here have keys of the owner's choosing."""
_DAY_PARTS = {"morning": "low", "midday": "moderate", "afternoon": "stable", "evening": "peak"}


@dataclass(frozen=True)
class Profile:
    """A profile as the scheduler reads it. Times of day are minutes after midnight; lengths are minutes."""

    timezone: tzinfo
    zones: dict[str, list[Hours]]
    """The windows of each energy zone, in the order of the day."""
    breaks: dict[str, Hours]
    workday: Hours
    """The hours in which work is placed when the plan names no time."""
    must_stop_by: int
    block: tuple[int, int]
    """The shortest and the longest preferred block."""
    rest: int
    """The pause between two blocks."""
    activities: dict[str, str]
    """The zone of each activity word."""
    earliest: int
    """When the day may begin, which can be before it usually does."""
    allowances: dict[str, float]
    """For each kind of work, the time to book for an hour that a plan asks for."""
    addresses: frozenset[str] = frozenset()
    """The owner's email addresses, by which a calendar's invitations know them."""

    def window(self, zone: str) -> list[Hours]:
        """The hours of a zone in which work is placed."""
        return clip(self.zones.get(zone, ()), self.workday)

    def share(self, span: Span, zone: str) -> float:
        """How much of `span`, from 0 to 1, lies in the windows of `zone`."""
        span = Span(span.start, max(span.end, span.start + timedelta(seconds=1)))
        first = span.start.astimezone(self.timezone).date()
        # A longer span is a range of days, and has no time of day to speak of.
        days = days_between(first - timedelta(days=1), first + timedelta(days=2))
        windows = (around(day, hours, self.timezone) for day in days for hours in self.zones.get(zone, ()))
        return sum((span.overlap(window) for window in windows), timedelta()) / (span.end - span.start)

    def zone_of(self, span: Span, wanted: str | None = None) -> str:
        """The zone that holds most of `span` (of equals, `wanted` or the one it starts in), or `unknown`."""
        opening = Span(span.start, span.start)
        best = max(self.zones, key=lambda zone: (self.share(span, zone), zone == wanted, self.share(opening, zone)))
        return best if self.share(span, best) and span.minutes < DAY else "unknown"


def read_profile(entry: Mapping[str, Any]) -> Profile:
    """Read a P-entry. What it leaves out comes from the defaults; what cannot be read is an error."""
    starts = [_clock(entry, "work_schedule", "daily_start"), _clock(entry, "constraints", "earliest_start")]
    start = max((minute for minute in starts if minute is not None), default=10 * 60)
    ends = [
        minute if minute > start else minute + DAY
        for minute in (
            _clock(entry, "constraints", "must_stop_by"),
            _clock(entry, "constraints", "latest_end"),
            _clock(entry, "work_schedule", "daily_end"),
        )
        if minute is not None
    ] or [22 * 60]

    zones: dict[str, list[Hours]] = {}
    curve = list(windows_of(entry if entry.get("energy_curve") else DEFAULTS, "energy_curve"))
    activities: dict[str, str] = {}
    for name, part, (opens, closes) in sorted(curve, key=lambda window: window[2]):
        zone = plain(part.get("level") or name.split("_")[0])
        # For someone who works past midnight, a window in the small hours ends the day before.
        shift = DAY if closes <= start and opens + DAY < ends[0] else 0
        zones[zone] = join([*zones.get(zone, []), (opens + shift, closes + shift)])
        activities |= dict.fromkeys(_words(part.get("suitable_for")), zone)
    for name, words in section_of(entry, "task_allocation_rules").items():
        if allotted := zone_for_rule(name, zones):
            activities |= dict.fromkeys(_words(words), allotted)

    breaks = windows_of(entry if "break_preferences" in entry else DEFAULTS, "break_preferences")
    named = _read(entry, "owner", "timezone", lambda text: read_zone(str(text)[:200]), "Europe/Berlin or UTC-5")
    block = _read(entry, "work_style", "preferred_block_length", _block, "90-120min")
    rest = _read(entry, "work_style", "break_between_blocks", _lengths, "10-15min")
    return Profile(
        timezone=named or read_zone(machine_zone_name()) or UTC,
        zones=dict(sorted(zones.items(), key=lambda item: item[1])),
        breaks={name: hours for name, _, hours in breaks},
        workday=(start, min(ends)),
        must_stop_by=ends[0],
        block=block or (90, 120),
        rest=rest[0] if rest else 0,
        activities=activities,
        earliest=min((minute for minute in starts if minute is not None), default=start),
        allowances=_read(entry, "work_style", "estimate_factors", _factors, '{"creative": 1.5}, from 1 to 3') or {},
        addresses=addresses_in(section_of(entry, "owner").get("email")),
    )


def addresses_in(value: object) -> frozenset[str]:
    """The email addresses in a text, or in a list of texts, in small letters."""
    text = " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return frozenset(word for word in re.split(r'[\s:;,<>()"]+', text.casefold()) if "@" in word[1:-1])


def merged(doc: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`doc`, changed in place. Objects are merged key by key, and None removes a key."""
    for key, value in changes.items():
        if value is None:
            doc.pop(key, None)
        elif isinstance(value, Mapping):
            doc[key] = merged(doc[key] if isinstance(doc.get(key), dict) else {}, value)
        else:
            doc[key] = value
    return doc


def refuse_slips(entry: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    """A profile may hold any key, but a new one that resembles a setting was meant as that setting."""
    paths = {name: name for name in _SETTINGS} | {key: f"{name}.{key}" for name in _SETTINGS for key in _SETTINGS[name]}
    new = [(key, key) for key, value in changes.items() if value is not None and key not in entry]
    for name, section in changes.items():
        if _SETTINGS.get(name) and isinstance(section, Mapping):
            held = section_of(entry, name)
            new += [(key, f"{name}.{key}") for key, value in section.items() if value is not None and key not in held]
    for key, path in new:
        if path not in paths.values() and (near := difflib.get_close_matches(str(key), paths, 1, 0.85)):
            raise UsageError(f"The profile has no setting {path}. Did you mean {paths[near[0]]}?")


def _unreadable(entry: Mapping[str, Any], key: str, value: object, example: str) -> LedgerError:
    return LedgerError(
        f"Profile {entry.get('id', '')} has {key} = {value!r:.80}, which cannot be read. "
        f"Nothing was changed; write it like {example}."
    )


def section_of(entry: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    section = entry.get(name) or {}
    if isinstance(section, list):
        return {f"{name}_{number}": part for number, part in enumerate(section, 1)}
    if not isinstance(section, Mapping):
        raise _unreadable(entry, name, section, "an object, {...}")
    return section


def _read(
    entry: Mapping[str, Any], section: str, key: str, reader: Callable[[Any], T | None], example: str
) -> T | None:
    value = section_of(entry, section).get(key)
    if value is None or not str(value).strip():
        return None
    if (result := reader(value)) is None:
        raise _unreadable(entry, f"{section}.{key}", value, example)
    return result


def _clock(entry: Mapping[str, Any], section: str, key: str) -> int | None:
    return _read(entry, section, key, read_clock, "22:00")


def windows_of(entry: Mapping[str, Any], section: str) -> Iterator[tuple[str, Mapping[str, Any], Hours]]:
    found = False
    for name, value in section_of(entry, section).items():
        part = value if isinstance(value, Mapping) else {"time": value}
        hours = read_hours(part.get("time"))
        opens, length = read_clock(part.get("time")), read_duration(part.get("duration"))
        if hours is None and opens is not None and length:
            hours = (opens, opens + length)
        if hours:
            found = True
            yield name, part, hours
        elif (isinstance(value, Mapping) and part.get("time")) or re.match(r"\d+:\d", str(value)):
            raise _unreadable(entry, f"{section}.{name}.time", part["time"], "14:00-19:00")
        # Anything else is a remark, as real files have in most sections.
    if not found and section == "energy_curve":
        raise _unreadable(entry, section, entry[section], '{"peak": {"time": "19:00-22:00", "level": "peak"}}')


def _lengths(value: object) -> tuple[int, int] | None:
    """`90-120min`, `1h-90min`, `45min`, or a number of minutes."""
    parts = re.split(r" ?(?:-|to) ?", plain(value))
    unit = re.sub(NUMBER, "", parts[-1]) or "min"
    read = [read_duration(part + unit if re.fullmatch(NUMBER, part) else part) for part in parts]
    lengths = [length for length in read if length is not None]
    return (min(lengths), max(lengths)) if len(lengths) == len(parts) <= 2 else None


def _block(value: object) -> tuple[int, int] | None:
    lengths = _lengths(value)
    return lengths if lengths and lengths[0] >= 5 else None


def _factors(value: object) -> dict[str, float] | None:
    if not isinstance(value, Mapping) or not all(re.fullmatch(NUMBER, str(each).strip()) for each in value.values()):
        return None
    factors = {plain(kind): float(str(each).replace(",", ".")) for kind, each in value.items()}
    return factors if all(1 <= factor <= MOST_ALLOWANCE for factor in factors.values()) else None


def _words(value: object) -> list[str]:
    words = re.split("[,、;]", plain(value)) if isinstance(value, str) else value if isinstance(value, list) else []
    return [plain(word) for word in words if plain(word)]


def zone_for_rule(name: str, zones: Mapping[str, list[Hours]]) -> str | None:
    """The zone of a rule named like `morning_10_11`, `evening` or `peak`."""
    if hours := re.search(r"(\d\d?)_(\d\d?)$", name):
        start, end = int(hours[1]) * 60, int(hours[2]) * 60
        end += DAY * (end <= start)
        shared = {zone: sum(max(0, min(end, b) - max(start, a)) for a, b in zones[zone]) for zone in zones}
        if any(shared.values()):
            return max(shared, key=lambda zone: shared[zone])
    word = plain(name).split("_")[0]
    zone = _DAY_PARTS.get(word, word)
    return zone if zone in zones else None
