import subprocess
import sys

import pytest
from schedule_samples import calendar, contents, planner, slots

from reflectory.ledger.errors import UsageError

icalendar = pytest.importorskip("icalendar")
pytest.importorskip("recurring_ical_events")

TONIGHT = "SUMMARY:Café\nDTSTART:20251104T000000Z\nDTEND:20251104T010000Z"
NIGHTLY = "UID:n\nDTSTART;TZID=America/New_York:20251001T190000\nDURATION:PT1H\nRRULE:FREQ=DAILY"
MOVED = "UID:n\nRECURRENCE-ID;TZID=America/New_York:20251103T190000\nDTSTART:20251104T000000Z\nDURATION:PT2H"


@pytest.fixture
def first_free(tmp_path):
    def place(content, plan="1h"):
        path = tmp_path / "busy.ics"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        ledger = planner()
        before = contents(ledger)
        try:
            return slots(ledger.schedule("G-001", plan, kind="creative", calendars=[path]))[0][:11]
        except UsageError:
            assert contents(ledger) == before
            raise

    return place


@pytest.mark.parametrize(
    ("events", "start"),
    [
        ([TONIGHT], "11-03 20:00"),
        ([NIGHTLY], "11-03 20:00"),
        ([NIGHTLY + "\nEXDATE;TZID=America/New_York:20251103T190000"], "11-03 19:00"),
        ([NIGHTLY, MOVED], "11-03 21:00"),
        ([TONIGHT + "\nTRANSP:TRANSPARENT"], "11-03 19:00"),
        ([TONIGHT + "\nSTATUS:CANCELLED"], "11-03 19:00"),
        ([TONIGHT + "\nX-MICROSOFT-CDO-BUSYSTATUS:FREE"], "11-03 19:00"),
        (["DTSTART;VALUE=DATE:20251103\nDTEND;VALUE=DATE:20251105"], "11-05 19:00"),
        (["DTSTART:20251103T190000\nDTEND:20251103T193000"], "11-03 19:30"),
        (['DTSTART;TZID="Pacific Standard Time":20251103T160000\nDURATION:PT1H'], "11-03 20:00"),
        (['DTSTART;TZID="(UTC+01:00) Somewhere":20251104T010000\nDURATION:PT1H'], "11-03 20:00"),
        ([], "11-03 19:00"),
    ],
)
def test_busy_events_are_kept_clear_and_free_ones_are_not(first_free, events, start):
    assert first_free(calendar(*events)) == start


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r").encode("cp1252"),
        lambda text: ("\n" + text.replace("\n", " \r\r\n\n")).encode(),
        lambda text: text.encode().replace(b"\xc3", b"\xc3\r\n "),
        lambda text: (calendar() + text).encode(),
    ],
)
def test_a_calendar_reads_the_same_however_it_was_saved(first_free, save):
    with pytest.raises(UsageError, match=r"runs into 'Café' in busy\.ics"):
        first_free(save(calendar(TONIGHT)), "today 7pm for 1h")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<html>Sign in</html>", "BEGIN:VCALENDAR"),
        (calendar(TONIGHT)[:-20], "END:VCALENDAR"),
        (calendar("SUMMARY:Lost\nDTSTART:tonight"), "Lost"),
        (calendar("SUMMARY:Lost"), "no DTSTART"),
        (calendar("DTSTART;TZID=Nowhere:20251103T190000"), "unknown time zone 'Nowhere'"),
        (calendar(TONIGHT + "\nRRULE:FREQ=SECONDLY"), "repeats by the second"),
        (calendar(TONIGHT + "\nRRULE:FREQ=SOMETIMES"), "RRULE"),
    ],
)
def test_a_calendar_that_cannot_be_trusted_is_refused(first_free, content, cause):
    with pytest.raises(UsageError, match=cause):
        first_free(content)


def test_exported_events_keep_their_ids_when_they_move(tmp_path):
    ledger = planner()
    title = "Draft; then, 发布\rEND:VEVENT"
    ledger.schedule("G-001", "2 x 2h", kind="creative", notes=title)
    export = tmp_path / "own.ics"
    export.write_bytes(ledger.to_ics().encode())
    before = icalendar.Calendar.from_ical(export.read_bytes()).walk("VEVENT")

    ledger.defer("S-001", "today 8pm", now="2025-11-03T14:00", calendars=export)
    ledger.cancel("S-002", now="2025-11-03T14:00")
    moved, canceled = icalendar.Calendar.from_ical(ledger.to_ics()).walk("VEVENT")
    assert [moved["UID"], canceled["UID"]] == [event["UID"] for event in before]
    assert moved["UID"] != canceled["UID"]
    assert moved["SEQUENCE"] > before[0]["SEQUENCE"]
    assert (moved.start.isoformat(), canceled["STATUS"]) == ("2025-11-04T01:00:00+00:00", "CANCELLED")
    assert moved["SUMMARY"] == title.replace("\r", " ")


def test_the_ledger_imports_no_calendar_library():
    code = "import sys; from reflectory.ledger import Ledger; Ledger().add_goal('A'); print('icalendar' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
