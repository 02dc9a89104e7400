"""Busy times from iCalendar files, and the schedule as one. The libraries load on first use."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable
from datetime import tzinfo
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.events import busy_spans, check_events
from reflectory.ledger.schedule.profile import Profile
from reflectory.ledger.schedule.slots import block_of, time_of
from reflectory.ledger.schedule.status import title_of
from reflectory.ledger.schedule.times.spans import Span
from reflectory.ledger.text import decoded

Paths: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None

MAX_BYTES = 20_000_000


class Calendars:
    """Parsed .ics files."""

    def __init__(self, paths: Paths) -> None:
        paths = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths] if paths else []
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            raise UsageError(f"calendars is {paths!r:.80}. Give the paths of .ics files.")
        self._calendars = [(path, calendar) for path in map(Path, paths) for calendar in _parse(path.expanduser())]

    def __bool__(self) -> bool:
        return bool(self._calendars)

    def busy(self, period: Span, profile: Profile, *, ignore: Collection[str] = ()) -> list[Span]:
        """What is taken within `period`. Events whose UID is in `ignore` are left out."""
        spans: list[Span] = []
        for path, calendar in self._calendars:
            try:
                spans += busy_spans(calendar, period, profile, ignore, path.name)
            except Exception as error:  # The libraries raise many types for a malformed event.
                raise _unreadable(path, str(error)) from error
        return spans


def uid(doc: Doc) -> str:
    """It survives deferring and renaming, and differs from the S-001 of another ledger."""
    return f"{doc['id']}-{hashlib.sha256(str(doc.get('created_at')).encode()).hexdigest()[:12]}@reflectory"


def write_ics(docs: Iterable[Doc], zone: tzinfo) -> str:
    _require_libraries()
    import icalendar

    calendar = icalendar.Calendar()
    calendar.add("prodid", "-//Reflectory//Schedule//EN")
    calendar.add("version", "2.0")
    for doc in docs:
        if (span := block_of(doc, zone)) is None:
            continue
        created = time_of(doc, "created_at", zone) or span.start
        updated = time_of(doc, "updated_at", zone) or created
        event = icalendar.Event()
        event.add("uid", uid(doc))
        event.add("dtstamp", updated)
        # Calendar programs take a changed event only if its sequence number has grown.
        event.add("sequence", max(0, int((updated - created).total_seconds())))
        event.add("dtstart", span.start)
        event.add("dtend", span.end)
        event.add("summary", _printable(title_of(doc)))
        event.add("description", _printable(f"{doc['id']}: {doc.get('notes') or title_of(doc)}"))
        event.add("status", "CANCELLED" if doc.get("status") == "canceled" else "CONFIRMED")
        calendar.add_component(event)
    text: str = calendar.to_ical().decode()
    return text


def _printable(text: str) -> str:
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", " ", text.replace("\r\n", "\n"))


def _require_libraries() -> None:
    if not (find_spec("icalendar") and find_spec("recurring_ical_events")):
        raise UsageError("Calendar files need an extra. Run: pip install 'reflectory[calendar]'")


def _unreadable(path: Path, cause: str) -> UsageError:
    return UsageError(
        f"The calendar {path} cannot be read: {cause:.200}. Nothing was written; export it again as .ics."
    )


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"The calendar {path} cannot be opened: {error.strerror}. Give an .ics file's path.") from None
    if len(raw) > MAX_BYTES:
        raise UsageError(f"The calendar {path} is over the limit of {MAX_BYTES // 10**6} MB. Export a shorter period.")
    # Exporters fold lines in the middle of a character, so its bytes are kept until the lines are unfolded.
    text = decoded(raw, path, "surrogateescape").replace("\ufeff", "").strip(" \t\n\x1a\x00")
    raw = re.sub(r"\n+[ \t]", "", re.sub(r"(?m)^[ \t]+$", "", text)).encode(errors="surrogateescape")
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("cp1252", "replace")
    return "\n".join(line.rstrip() for line in text.split("\n") if line.strip())


def _parse(path: Path) -> list[Any]:
    _require_libraries()
    import icalendar

    text = _text(path)
    if not text.upper().startswith("BEGIN:VCALENDAR") or not text.upper().endswith("END:VCALENDAR"):
        raise _unreadable(path, "it does not run from BEGIN:VCALENDAR to END:VCALENDAR")
    if re.search(r"(?im)^RRULE.*FREQ=(SECONDLY|MINUTELY)", text):
        raise UsageError(f"The calendar {path} has an event that repeats by the second or minute. Remove that event.")
    try:
        calendars: list[Any] = icalendar.Calendar.from_ical(text, multiple=True)
        for calendar in calendars:
            check_events(calendar)
    except Exception as error:  # As in `Calendars.busy`.
        raise _unreadable(path, str(error)) from error
    return calendars
