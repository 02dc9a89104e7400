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


def with_zone(offset, *events):
    rule = f"DTSTART:16010101T000000\nTZOFFSETFROM:{offset}\nTZOFFSETTO:{offset}"
    zone = f"BEGIN:VTIMEZONE\nTZID:Customized Time Zone\nBEGIN:STANDARD\n{rule}\nEND:STANDARD\nEND:VTIMEZONE\n"
    return calendar(*events).replace("BEGIN:VEVENT", zone + "BEGIN:VEVENT", 1)


def test_each_calendar_is_read_in_the_zone_that_it_defines(first_free):
    event = "DTSTART;TZID=Customized Time Zone:20251103T{}0000\nDURATION:PT1H".format
    assert first_free(with_zone("-0500", event(19)) + with_zone("-0800", event(17))) == "11-03 21:00"
    assert first_free(with_zone("-0200", event(22))) == "11-03 20:00"
    later = "\nRDATE;VALUE=PERIOD;TZID=Customized Time Zone:20251103T180000/PT2H"
    assert first_free(with_zone("-0600", event(10) + later)) == "11-03 21:00"
    with pytest.raises(UsageError, match="unknown time zone"):
        first_free(calendar(event(19)))


@pytest.mark.parametrize(
    ("event", "day", "free"),
    [
        ("DTSTART;TZID=America/New_York:20260308T000000\nDURATION:PT4H", "2026-03-08", 5),
        ("DTSTART:20260308T000000\nDURATION:PT4H", "2026-03-08", 5),
        ("DTSTART;TZID=America/New_York:20260301T000000\nDURATION:PT4H\nRRULE:FREQ=WEEKLY", "2026-03-08", 5),
        ("DTSTART;TZID=America/New_York:20260307T040000\nDURATION:PT24H", "2026-03-08", 5),
        ("DTSTART;TZID=America/New_York:20261101T000000\nDURATION:PT5H", "2026-11-01", 4),
        ("DTSTART;TZID=America/New_York:20261031T050000\nDURATION:P1D", "2026-11-01", 5),
        ("DTSTART;TZID=America/New_York:20260308T000000\nDTEND:20260308T090000Z", "2026-03-08", 5),
        ("DTSTART:20260301T000000\nDTEND:20260301T040000\nRRULE:FREQ=WEEKLY", "2026-03-08", 5),
    ],
)
def test_an_event_keeps_its_length_when_the_clocks_change(tmp_path, event, day, free):
    (path := tmp_path / "night.ics").write_text(calendar(event))
    (block,) = planner(timezone="America/New_York").schedule("G-001", f"1h on {day} from 3am to 8am", calendars=path)
    assert block.start[11:16] == f"0{free}:00"


LATER = "DTSTART:20251104T010000Z\nDURATION:PT1H"
DAILY = "DTSTART{}:20251101T190000\nDURATION:PT3H\nRRULE:FREQ=DAILY;UNTIL={}".format


@pytest.mark.parametrize(
    ("events", "start"),
    [
        (["UID:a\n" + TONIGHT, "UID:a\n" + LATER], "11-03 21:00"),
        (["UID:a\nSEQUENCE:0\n" + TONIGHT, "UID:a\n" + LATER], "11-03 21:00"),
        (["UID:a\n" + TONIGHT, "UID:a\nSEQUENCE:1\n" + LATER], "11-03 19:00"),
        ([NIGHTLY, "UID:n\n" + LATER], "11-03 21:00"),
        ([NIGHTLY, NIGHTLY, MOVED.replace("T000000Z", "T010000Z")], "11-03 19:00"),
        ([DAILY(";TZID=America/New_York", "20251104")], "11-05 19:00"),
        ([DAILY(";TZID=America/New_York", "20251104T190000")], "11-05 19:00"),
        ([DAILY("", "20251104")], "11-05 19:00"),
        ([DAILY("", "20251105T000000Z")], "11-05 19:00"),
        ([NIGHTLY + ";UNTIL=99991231"], "11-03 20:00"),
        (["DTSTART;VALUE=DATE:20251101\nRRULE:FREQ=DAILY;UNTIL=20251104"], "11-05 19:00"),
    ],
)
def test_no_busy_time_is_lost_to_a_repeated_uid_or_the_form_of_a_rules_end(first_free, events, start):
    assert first_free(calendar(*events)) == start


def guest(address, reply="DECLINED"):
    return f"\nATTENDEE;PARTSTAT={reply}:mailto:{address}"


ANA, BEN = "ana@example.com", "ben@example.com"
ONE_NIGHT = "UID:n\nRECURRENCE-ID;TZID=America/New_York:20251103T190000\n" + TONIGHT


@pytest.mark.parametrize(
    ("named", "email", "events", "is_free"),
    [
        (f"X-WR-CALNAME:{ANA}", None, [TONIGHT + guest(ANA) + guest(BEN, "ACCEPTED")], True),
        (f'X-OWNER;CN="Ana":mailto:{ANA}', None, [TONIGHT + guest("Ana@Example.com", "declined")], True),
        ("X-WR-CALNAME:Work", ANA, [TONIGHT + guest(ANA)], True),
        ("X-WR-CALNAME:Work", ["a@example.org", ANA], [TONIGHT + guest(ANA)], True),
        ("X-WR-CALNAME:Work", ANA, [f"{TONIGHT}\nATTENDEE;EMAIL={ANA};PARTSTAT=DECLINED:urn:uuid:1"], True),
        ("X-WR-CALNAME:Work", ANA, [NIGHTLY + guest(ANA, "ACCEPTED"), ONE_NIGHT + guest(ANA)], True),
        ("X-WR-CALNAME:Work", ANA, [NIGHTLY + guest(ANA), ONE_NIGHT + guest(ANA, "ACCEPTED")], False),
        ("X-WR-CALNAME:Work", ANA, [TONIGHT + guest(ANA, "TENTATIVE") + guest(BEN) + guest("jo" + ANA)], False),
        ("X-WR-CALNAME:Work", None, [TONIGHT + guest(ANA)], False),
        (f"X-WR-CALNAME:{BEN}", ANA, [TONIGHT + guest(ANA) + guest(BEN, "ACCEPTED")], False),
    ],
)
def test_a_meeting_is_free_once_the_calendars_owner_has_declined_it(named, email, events, is_free, tmp_path):
    path, ledger = tmp_path / "work.ics", planner()
    path.write_text(calendar(*events).replace("BEGIN:VEVENT", f"{named}\nBEGIN:VEVENT", 1), encoding="utf-8")
    ledger.profile(owner={"email": email})
    start = slots(ledger.schedule("G-001", "1h", kind="creative", calendars=[path]))[0][:11]
    assert start == ("11-03 19:00" if is_free else "11-03 20:00")
