import random
import warnings
from datetime import datetime

import pytest
from schedule_samples import calendar, contents, planner, slots, write_module

from reflectory.ledger.errors import LedgerError, UsageError

pytestmark = pytest.mark.filterwarnings("error::reflectory.ledger.schedule.deadlines.DeadlineWarning")
THURSDAY = "2025-11-06T09:00"


def due(when, **options):
    """A ledger whose goal G-002 is due then."""
    ledger = planner(**options)
    ledger.add_goal("Report", due=when)
    return ledger


def test_work_is_booked_before_its_goal_is_due():
    blocks = due("Wednesday").schedule("G-002", "8h this week", kind="creative")
    assert sorted({slot[:5] for slot in slots(blocks)}) == ["11-03", "11-04", "11-05"]
    assert blocks.warnings == []
    assert blocks.read_as.endswith("before G-002's deadline, Wed 2025-11-05 22:00")


@pytest.mark.parametrize(
    ("plan", "fits"),
    [
        ("12h this week", "only 6h fits"),
        ("12h by Friday", "only 6h fits"),
        ("3 x 2h", "only 4h fits"),
        ("1h daily until Friday", "only 2h fits"),
        ("2h a week for 3 weeks", "only 2h fits"),
        ("4 x 1h at 11 this week", "only 2h fits"),
        ("2h next week", "none of it fits"),
    ],
)
def test_what_does_not_fit_before_the_deadline_is_refused_with_how_much_does(plan, fits):
    ledger = due("Wednesday noon")
    before = contents(ledger)
    with pytest.raises(UsageError, match=f"G-002's deadline, Wed 2025-11-05 12:00: {fits}"):
        ledger.schedule("G-002", plan, kind="creative")
    assert contents(ledger) == before


@pytest.mark.parametrize("plan", ["Friday 3pm for 1h", "1h on Friday", "Wednesday 11:30am for 1h"])
def test_a_time_that_the_user_names_is_booked_with_a_warning(plan):
    ledger = due("Wednesday noon")
    with pytest.raises(UserWarning):
        ledger.schedule("G-002", plan)
    assert list(ledger.entries("schedule")) == []
    with pytest.warns(UserWarning, match="after G-002's deadline") as caught:
        blocks = ledger.schedule("G-002", plan)
    assert caught.pop(UserWarning).filename == __file__
    assert "after G-002's deadline" in blocks.warnings[0]
    assert str(ledger.agenda().notices[0]).startswith("At risk: G-002")


def test_a_named_day_keeps_the_deadline_if_it_can():
    assert slots(due("Wednesday 4pm").schedule("G-002", "2h Wednesday", kind="implementation")) == ["11-05 14:00-16:00"]


def test_a_deadline_from_an_editor_includes_its_day_and_binds_sub_goals(tmp_path):
    goals = [{"id": "G-005", "title": "All", "due": "2025-11-04"}, {"id": "G-006", "parent_goal": "G-005"}]
    write_module(tmp_path, "goal", *goals, {"id": "G-007", "title": "Vague", "due": "soon"})
    ledger = planner(tmp_path)
    assert slots(ledger.schedule("G-006", "2 x 3h", kind="creative"))[-1] == "11-04 19:00-22:00"
    with pytest.raises(UsageError, match="G-005's deadline"):
        ledger.schedule("G-006", "1h", kind="creative")
    with pytest.raises(LedgerError, match="due of G-007"):
        ledger.schedule("G-007", "1h")
    assert "'soon', cannot be read" in str(ledger.agenda().notices[0])


def test_deferring_and_reopening_keep_the_deadline():
    ledger = due("tomorrow")
    ledger.schedule("G-002", "2 x 2h", kind="creative")
    with pytest.raises(UsageError, match="G-002's deadline"):
        ledger.defer("S-002")
    with pytest.warns(UserWarning):
        late = ledger.defer("S-002", "Friday at 3")
    assert (late.read_as, "deadline" in late.warning) == ("2h, on Fri 2025-11-07, at 15:00-17:00", True)
    assert "warning" not in ledger.defer("S-002", "tomorrow")
    ledger.cancel("S-002")
    ledger.defer("G-002", "today")
    assert ledger.reopen("S-002").start is None


def test_no_block_is_late_without_a_warning():
    rng, booked = random.Random(3), 0
    for _ in range(60):
        ledger = due(f"Nov {rng.randint(4, 12)} at {rng.randint(10, 21)}:00")
        plan = rng.choice(["{}h", "{} x 90min", "{}h this week", "1h daily for {} days", "{} x 1h after lunch"])
        try:
            blocks = ledger.schedule("G-002", plan.format(rng.randint(1, 9)), kind=rng.choice([None, "creative"]))
        except UsageError:
            continue
        booked += 1
        assert max(datetime.fromisoformat(b.due) for b in blocks) <= datetime.fromisoformat(ledger.get("G-002").due)
    assert booked > 30


def test_the_agenda_leads_with_what_is_overdue_or_at_risk():
    ledger = due("Friday")
    ledger.schedule("G-002", "1h tomorrow")
    ledger.add_task("Call", due="tomorrow")
    ledger.add_goal("Unplanned", due="Saturday")
    ledger.schedule(ledger.add_goal("On track", due="Sunday").id, "1h Friday")
    ledger.add_goal("Far off", due="Dec 20")
    ledger.complete(ledger.add_task("Finished", due="tomorrow").id)
    agenda = ledger.agenda("today", now=THURSDAY)
    assert list(map(str, agenda.notices)) == [
        "Overdue: T-001 Call (was due Tue 2025-11-04 22:00)",
        "At risk: G-002 Report (due Fri 2025-11-07 22:00; 1h was missed)",
        "At risk: G-003 Unplanned (due Sat 2025-11-08 22:00; no time is booked for it)",
        "Due soon: G-004 On track (due Sun 2025-11-09 22:00; 1h is booked)",
        "Missed: S-001 Report (was planned for Tue 2025-11-04 10:00-11:00)",
    ]
    assert agenda == [] and repr(agenda).startswith("Overdue: T-001")
    page = ledger.agenda(now=THURSDAY)._repr_html_()
    assert page.index("T-001") < page.index("S-002")


def test_missed_blocks_are_rebooked_earliest_deadline_first(location):
    ledger = planner(location)
    for title, when, plan in (("Later", "Sunday", "today"), ("Sooner", "Thursday", "tomorrow")):
        ledger.schedule(ledger.add_goal(title, due=when).id, f"3h {plan} at 7pm", kind="creative")
    ledger.schedule("G-001", "1h Wednesday", kind="creative")
    ledger.start(ledger.schedule("G-001", "1h Wednesday", kind="creative")[0].id, now="2025-11-05T20:00")
    moved = ledger.rebook(now=THURSDAY)
    assert [entry.id for entry in moved] == ["S-002", "S-001", "S-003"]
    assert slots(moved) == ["11-06 19:00-22:00", "11-07 19:00-22:00", "11-08 19:00-20:00"]
    assert moved[0].moved_from == [{"start": "2025-11-04T19:00:00-05:00", "due": "2025-11-04T22:00:00-05:00"}]
    assert (moved.notices, ledger.rebook(now=THURSDAY)) == ([], [])
    ledger.close()


def test_rebooking_leaves_the_window_for_a_deadline_and_says_what_no_longer_fits():
    ledger = due("Thursday 1pm")
    ledger.schedule("G-002", "2 x 2h", kind="creative")
    ledger.schedule(ledger.add_goal("Past", due="Wednesday").id, "1h Wednesday")
    untouched = ledger.get("S-002")
    moved = ledger.rebook(now=THURSDAY)
    assert slots(moved) == ["11-06 10:00-12:00"]
    assert [notice.reason for notice in moved.notices] == [
        "1h cannot fit before G-003's deadline, Wed 2025-11-05 22:00, which has passed",
        "2h cannot fit before G-002's deadline, Thu 2025-11-06 13:00: only 30min fits",
    ]
    assert ledger.get("S-002") == untouched


def test_rebooking_keeps_clear_of_a_calendar_and_to_one_goal(tmp_path):
    pytest.importorskip("recurring_ical_events")
    (path := tmp_path / "work.ics").write_text(calendar("DTSTART;VALUE=DATE:20251106"))
    ledger = due("Sunday")
    for goal in ("G-001", "G-002"):
        ledger.schedule(goal, "1h today", kind="creative")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        (moved,) = ledger.rebook("G-001", now=THURSDAY, calendars=path)
    assert (moved.id, moved.start[:16]) == ("S-001", "2025-11-07T19:00")


def test_rebooking_brings_forward_what_a_nearer_deadline_left_behind_but_not_a_named_time():
    ledger = due("Friday")
    ledger.schedule("G-002", "1h Thursday", kind="creative")
    with pytest.warns(UserWarning):
        ledger.schedule("G-002", "1h Saturday")
    ledger.defer("G-002", "tomorrow")
    moved = ledger.rebook()
    assert ([entry.id for entry in moved], slots(moved)) == (["S-001"], ["11-03 19:00-20:00"])


def test_the_warning_of_a_late_block_points_at_the_callers_line():
    with pytest.warns(UserWarning, match="ends after") as caught:
        due("2025-11-05T12:00").schedule("G-002", "Friday 3pm for 1h")
    assert caught[0].filename == __file__
