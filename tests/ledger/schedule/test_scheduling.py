from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
from schedule_samples import MONDAY, contents, planner, slots

from reflectory.ledger.errors import NotFoundError, UsageError


def test_the_formats_worked_example_comes_out_exactly(ledger):
    ledger.profile(owner={"timezone": "EST (UTC-5)"})
    ledger.add_goal("Launch")
    first, second = ledger.schedule(
        "G-001", "2 × 2h this week", kind="creative", notes="Draft the launch post", now=MONDAY
    )
    assert first.to_dict() == {
        "id": "S-001",
        "title": "Draft the launch post",
        "status": "scheduled",
        "start": "2025-11-03T19:00:00-05:00",
        "due": "2025-11-03T21:00:00-05:00",
        "duration": "2h",
        "goal_id": "G-001",
        "related_entries": ["G-001"],
        "energy_zone": "peak",
        "work_kind": "creative",
        "dispatch_to": "reflection.manager",
        "notes": "2 × 2h this week [energy_zone:peak]",
        "created_at": "2025-11-03T13:05:00-05:00",
        "updated_at": "2025-11-03T13:05:00-05:00",
    }
    assert (second.title, second.start) == ("Draft the launch post", "2025-11-04T19:00:00-05:00")
    goal = ledger.get("G-001")
    assert (goal.status, goal.related_entries) == ("scheduled", ["S-001", "S-002"])


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ("3x90min", ["11-03 19:00-20:30", "11-04 19:00-20:30", "11-05 19:00-20:30"]),
        ("5 hours by Friday", ["11-03 19:00-21:00", "11-04 19:00-20:30", "11-05 19:00-20:30"]),
        ("6h by tomorrow", ["11-03 19:00-20:30", "11-03 20:30-22:00", "11-04 19:00-20:30", "11-04 20:30-22:00"]),
        ("1 x 4h", ["11-03 19:00-21:00", "11-04 19:00-21:00"]),
        ("tomorrow 3pm for 1h", ["11-04 15:00-16:00"]),
        ("tomorrow 7am for 1h", ["11-04 07:00-08:00"]),
        ("9am for half an hour", ["11-04 09:00-09:30"]),
        ("1h after 8pm today", ["11-03 20:00-21:00"]),
        ("Tuesday, November 4th at 3:30 p.m. for 90 minutes", ["11-04 15:30-17:00"]),
        ("1h at 15.30 tomorrow", ["11-04 15:30-16:30"]),
        ("Friday 2-4pm", ["11-07 14:00-16:00"]),
        ("Friday next week 1h30", ["11-14 19:00-20:30"]),
        ("two 90-minute sessions next week", ["11-10 19:00-20:30", "11-11 19:00-20:30"]),
        ("２ * 2,5h Nov 10 – Nov 14", ["11-10 19:00-21:30", "11-11 19:00-21:30"]),
        ("1h tomorrow morning", ["11-04 10:00-11:00"]),
        ("1h tomorrow between 5 and 9pm", ["11-04 19:00-20:00"]),
        ("1h on Tue and Thu at 4pm", ["11-04 16:00-17:00", "11-06 16:00-17:00"]),
        ("30min daily at 9am until Wednesday", ["11-04 09:00-09:30", "11-05 09:00-09:30"]),
        ("every Sunday 1h until Nov 16", ["11-09 19:00-20:00", "11-16 19:00-20:00"]),
        ("once a week 1h for 2 weeks", ["11-03 19:00-20:00", "11-10 19:00-20:00"]),
        ("2h this weekend", ["11-08 19:00-21:00"]),
        ("明天下午3点 1小时", ["11-04 15:00-16:00"]),
        ("3h in 2 sessions", ["11-03 19:00-20:30", "11-04 19:00-20:30"]),
        ("in 2 sessions of 1h each", ["11-03 19:00-20:00", "11-04 19:00-20:00"]),
        ("2 x 1h in total", ["11-03 19:00-20:00", "11-04 19:00-20:00"]),
        ("3h in total on Tue and Thu", ["11-04 19:00-20:30", "11-06 19:00-20:30"]),
        ("2h total on weekdays next week", ["11-10 19:00-21:00"]),
        ("1:30h by EOD", ["11-03 19:00-20:30"]),
        ("4h by end of day tomorrow, please", ["11-03 19:00-21:00", "11-04 19:00-21:00"]),
        ({"sessions": 2, "total": "3h"}, ["11-03 19:00-20:30", "11-04 19:00-20:30"]),
        ({"minutes": 30, "hours": 1.0}, ["11-03 19:00-20:30"]),
        ({"duration": timedelta(hours=1), "days": ["Tue", "Thu"]}, ["11-04 19:00-20:00", "11-06 19:00-20:00"]),
        ({"sessions": 2, "duration": "2h", "when": "this week"}, ["11-03 19:00-21:00", "11-04 19:00-21:00"]),
        ({"start": datetime.fromisoformat("2025-11-04T20:00Z"), "minutes": 45}, ["11-04 15:00-15:45"]),
        ({"start": "2025-11-04T15:00", "due": "2025-11-04T16:30"}, ["11-04 15:00-16:30"]),
        ({"date": "2025-11-05", "start": "15:00", "end": "16:00"}, ["11-05 15:00-16:00"]),
    ],
)
def test_plans_are_read_as_people_type_them(plan, expected):
    assert slots(planner().schedule("G-001", plan, kind="creative")) == expected


@pytest.mark.parametrize(
    ("plan", "cause"),
    [
        ("today 9am for 1h", "in the past"),
        ("2h on Nov 1", "in the past"),
        ("tomorrow 9pm for 2h", "must_stop_by, 22:00"),
        ("tomorrow 11pm for 30min", "must_stop_by, 22:00"),
        ("Wednesday 3:30pm for 1h", "S-001"),
        ("4h today", "cannot fit in the peak window .* 3h is free"),
        ("8 x 2h this week", "cannot fit"),
        ("2h by today 8pm", "cannot fit"),
        ("tomorrow at 9 for 1h", "9am or 9pm"),
        ("next Friday 1h", "2025-11-07 or 2025-11-14"),
        ("2h on 11/07", "two ways"),
        ("Tuesday Nov 5 1h", "is a Wednesday"),
        ("2h on Feb 30", "no date"),
        ("2h Mon-Fri", "each of those days"),
        ("1h daily", "without an end"),
        ("2h unless it rains", "'unless rains'"),
        ("1h today and 2h tomorrow", "both '1h' and '2h'"),
        ("this week", "how long"),
        ("2-3 hours", "not one length"),
        ("100min in 3 sessions", "does not divide"),
        ({"duration": 120}, "'120min' or '120h'"),
        ({"blocks": [{"duration": "1h"}]}, "each part by itself"),
        ("-2h", "'-'"),
        ("0 x 2h", "no work"),
        ("999 x 1h", "limit"),
        ("x" * 501, "limit"),
        ({"lenght": "2h"}, "no key 'lenght'"),
        (None, "text"),
    ],
)
def test_what_is_unclear_or_cannot_fit_says_why_and_writes_nothing(plan, cause):
    ledger = planner()
    ledger.schedule("G-001", "Wednesday 3pm for 1h")
    before = contents(ledger)
    with pytest.raises(UsageError, match=cause):
        ledger.schedule("G-001", plan, kind="creative")
    assert contents(ledger) == before


@pytest.mark.parametrize(
    ("options", "slot", "zone"),
    [
        ({"kind": "Warm-up"}, "11-04 10:00-11:00", "low"),
        ({"kind": "implementation"}, "11-03 14:00-15:00", "stable"),
        ({"kind": "moderate"}, "11-04 11:00-12:00", "moderate"),
        ({"notes": "Drafting the post"}, "11-03 19:00-20:00", "peak"),
        ({"notes": "Strategic planning"}, "11-03 19:00-20:00", "peak"),
        ({"notes": "Plan the week"}, "11-04 10:00-11:00", "low"),
        ({"notes": "Implement the parser"}, "11-03 14:00-15:00", "stable"),
        ({"notes": "Research rivals"}, "11-04 11:00-12:00", "moderate"),
        ({"notes": "系统设计"}, "11-03 19:00-20:00", "peak"),
        ({"notes": "Enter the contest"}, "11-04 10:00-11:00", "low"),
    ],
)
def test_the_kind_of_work_picks_its_window(options, slot, zone):
    blocks = planner().schedule("G-001", "1h", **options)
    assert (slots(blocks), blocks[0].energy_zone) == ([slot], zone)


def test_unclassified_work_runs_on_from_the_low_window():
    ledger = planner()
    blocks = ledger.schedule("G-001", "2 x 2h tomorrow")
    assert slots(blocks) == ["11-04 10:00-12:00", "11-04 13:30-15:30"]
    assert [block.energy_zone for block in blocks] == ["low", "stable"]


def test_blocks_keep_the_profiles_length_and_pause():
    ledger = planner(work_style={"preferred_block_length": "60-90min", "break_between_blocks": "10-15min"})
    assert slots(ledger.schedule("G-001", "3h today", kind="implementation")) == [
        "11-03 14:00-15:30",
        "11-03 15:40-17:10",
    ]


def test_a_total_uses_short_gaps_before_it_is_refused():
    ledger = planner()
    ledger.schedule("G-001", "today 8pm for 1h")
    assert slots(ledger.schedule("G-001", "2h today", kind="creative")) == ["11-03 19:00-20:00", "11-03 21:00-22:00"]


def test_blocks_keep_their_wall_clock_time_when_the_clocks_change():
    ledger = planner(timezone="America/New_York", now=datetime.fromisoformat("2025-11-01T08:00-04:00"))
    starts = [block.start for block in ledger.schedule("G-001", "2 x 2h", kind="creative")]
    assert starts == ["2025-11-01T19:00:00-04:00", "2025-11-02T19:00:00-05:00"]
    with pytest.raises(UsageError, match="clocks change"):
        ledger.schedule("G-001", "tomorrow 1:30am for 1h")
    (night,) = ledger.schedule("G-001", "tomorrow 12:30am for 3h")
    assert night.due == "2025-11-02T02:30:00-05:00"


def test_bookings_made_at_once_never_overlap(ledger):
    ledger.profile(owner={"timezone": "UTC-5"})
    ledger.add_goal("Launch")
    with ThreadPoolExecutor(3) as pool:
        booked = pool.map(lambda _: slots(ledger.schedule("G-001", "1h today", kind="creative", now=MONDAY)), range(3))
    assert sorted(booked) == [["11-03 19:00-20:00"], ["11-03 20:00-21:00"], ["11-03 21:00-22:00"]]


def test_a_refused_plan_leaves_not_even_a_new_profile(ledger):
    ledger.add_goal("Launch")
    with pytest.raises(UsageError, match="cannot fit"):
        ledger.schedule("G-001", "30h tomorrow")
    assert [entry.id for entry in ledger.entries()] == ["G-001"]


def test_only_an_unfinished_goal_and_a_known_kind_can_be_scheduled():
    ledger = planner()
    with pytest.raises(NotFoundError, match="G-009"):
        ledger.schedule("G-009", "1h")
    with pytest.raises(UsageError, match="not a goal"):
        ledger.schedule(ledger.add_task("Call").id, "1h")
    with pytest.raises(UsageError, match="creative, implementation, warmup"):
        ledger.schedule("G-001", "1h", kind="cretive")
    with pytest.raises(UsageError, match="Reopen"):
        ledger.schedule(ledger.cancel("G-001").id, "1h")


def test_the_agenda_is_in_order_of_time_and_carries_the_profile():
    ledger = planner()
    for plan in ("Friday 3pm 1h", "tomorrow 3pm 1h", "Nov 10 3pm 1h", "Thursday 3pm 1h"):
        ledger.schedule("G-001", plan)
    ledger.cancel("S-004")
    week = ledger.agenda()
    assert [entry.id for entry in week] == ["S-002", "S-001"]
    assert (len(week.days), week.profile.zones["peak"]) == (7, [(19 * 60, 22 * 60)])
    assert [entry.id for entry in ledger.agenda("next week")] == ["S-003"]
    assert ledger.agenda("last week", now="2025-11-12") == week
    with pytest.raises(UsageError, match="not a period"):
        ledger.agenda("soon")
