"""Time zones from the free text that profiles hold."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from reflectory.ledger.schedule.times.notation import plain

_OFFSET = re.compile(r"(?:utc|gmt|^|\() ?([+-]) ?(\d\d?)(?::?([0-5]\d)|\.(5|75))?(?![\d.:])")
# CST, IST and BST are left out: each names several zones.
_REGIONS = {
    "America/New_York": ("et", "est", "edt", "eastern", "eastern time"),
    "America/Chicago": ("ct", "cdt", "central", "central time"),
    "America/Denver": ("mt", "mdt", "mountain", "mountain time"),
    "America/Los_Angeles": ("pt", "pst", "pdt", "pacific", "pacific time"),
    "Europe/Berlin": ("cet", "cest", "central european time"),
    "Asia/Shanghai": ("beijing", "beijing time", "北京时间", "中国标准时间"),
    "Asia/Tokyo": ("jst",),
    "Asia/Seoul": ("kst",),
}


def read_zone(text: str) -> tzinfo | None:
    """The zone that `text` names, or None.

    A place (`Asia/Shanghai (UTC+8)`, `Berlin`) wins over an offset, because it knows about daylight saving.
    An offset wins over an abbreviation: `EST (UTC-5)` is UTC-5 all year.
    """
    written = plain(text)
    for name in re.findall(r"[a-z]+(?:/[a-z0-9_+-]+)+", written):
        if zone := _named(name, text):
            return zone
    words = re.sub(r"\(.*?\)", "", written).strip()
    offset = _offset(written)
    if offset is None and words in ("utc", "gmt", "z"):
        return UTC
    if offset is not None and len(words) <= len("cest"):
        return offset
    place = _place(words)
    return place if place and (offset is None or _keeps(place, offset)) else offset


def machine_zone_name() -> str:
    """This machine's zone by name, or its present offset where it has no name."""
    import tzlocal

    try:
        name = getattr(tzlocal.reload_localzone(), "key", None)
    except (LookupError, ValueError, OSError):
        name = None
    return name if name and read_zone(name) else f"UTC{datetime.now().astimezone().isoformat()[-6:]}"


def _offset(written: str) -> timezone | None:
    found = _OFFSET.search(written)
    if not found or int(found[2]) > 14:
        return None
    size = timedelta(hours=float(f"{found[2]}.{found[4] or 0}"), minutes=int(found[3] or 0))
    return timezone(size if found[1] == "+" else -size)


def _keeps(place: tzinfo, offset: timezone) -> bool:
    year = datetime.now(UTC).year
    return any(place.utcoffset(datetime(year, month, 1)) == offset.utcoffset(None) for month in (1, 7))


def _named(name: str, text: str) -> ZoneInfo | None:
    # Trying the name as it was typed spares most callers a walk through the zone database.
    typed = re.search(re.escape(name), text, re.IGNORECASE)
    try:
        return ZoneInfo(typed[0] if typed else name)
    except (LookupError, ValueError, OSError):
        return ZoneInfo(_names()[name]) if name in _names() else None


def _place(words: str) -> ZoneInfo | None:
    from tzlocal.windows_tz import win_tz

    known = {alias: name for name, aliases in _REGIONS.items() for alias in aliases}
    known |= {windows.casefold(): name for windows, name in win_tz.items()}
    name = known.get(words) or _names().get(words.replace(" ", "_"))
    return ZoneInfo(name) if name else None


@cache
def _names() -> dict[str, str]:
    names = sorted(available_timezones())
    cities = {name.rpartition("/")[2].casefold(): name for name in names if not name.startswith("Etc/")}
    return cities | {name.casefold(): name for name in names}
