"""How plans are read, on Monday 2025-11-03 at 13:05."""

import random

import pytest
from schedule_samples import contents, planner, slots

from benchmarks.schedule import phrasings
from reflectory.ledger.errors import UsageError


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ("Fri 2-4", ["11-07 14:00-16:00"]),
        ("tomorrow 9-11", ["11-04 09:00-11:00"]),
        ("Thu 11-1", ["11-06 11:00-13:00"]),
        ("12 Nov 2-4", ["11-12 14:00-16:00"]),
        ("tomorrow at 10 for 1h", ["11-04 10:00-11:00"]),
        ("tomorrow at 8 for 3h", ["11-04 08:00-11:00"]),
        ("today at 9 for 30min", ["11-03 21:00-21:30"]),
        ("tomorrow 7:30 for 1h", ["11-04 07:30-08:30"]),
        ("half past 7 tomorrow for 1h", ["11-04 19:30-20:30"]),
        ("tomorrow 12:30 for 1h", ["11-04 12:30-13:30"]),
        ("tomorrow 5:30pm for 2h", ["11-04 17:30-19:30"]),
        ("30min over lunch tomorrow", ["11-04 12:30-13:00"]),
        ("90min tomorrow between 12 and 2", ["11-04 12:00-13:30"]),
        ("1h tomorrow between 12 and 3", ["11-04 13:30-14:30"]),
        ("1h after lunch", ["11-03 13:30-14:30"]),
        ("1h on the 12th", ["11-12 19:00-20:00"]),
        ("1h on the 1st", ["12-01 19:00-20:00"]),
        ("1h on Nov 10, 12 and 14", ["11-10 19:00-20:00", "11-12 19:00-20:00", "11-14 19:00-20:00"]),
        ("a couple of hours tomorrow", ["11-04 19:00-21:00"]),
        ("1h every Tuesday in March", [f"03-{day:02} 19:00-20:00" for day in (3, 10, 17, 24, 31)]),
        ("1h on Fridays for 2 weeks", ["11-07 19:00-20:00", "11-14 19:00-20:00"]),
        ("1h on Friday for 2 weeks at 3", ["11-07 15:00-16:00", "11-14 15:00-16:00"]),
        ("3h next week on weekdays", ["11-10 19:00-20:30", "11-11 19:00-20:30"]),
        ("3h next week Wed-Fri", ["11-12 19:00-20:30", "11-13 19:00-20:30"]),
        ("2h except today and Tuesday", ["11-05 19:00-21:00"]),
        ("30min twice a day until tomorrow", [f"11-0{d} {t}" for d in (3, 4) for t in ("19:00-19:30", "19:30-20:00")]),
        ("1h daily at 9am for 2 days", ["11-04 09:00-10:00", "11-05 09:00-10:00"]),
        ("1h daily until Wednesday at 3pm", [f"11-0{day} 15:00-16:00" for day in (3, 4, 5)]),
        ("1h by Friday next week", ["11-03 19:00-20:00"]),
        ("15 minutes in an hour", ["11-03 14:05-14:20"]),
        ("下周三小时", ["11-10 19:00-20:30", "11-11 19:00-20:30"]),
        ("下周三 两小时", ["11-12 19:00-21:00"]),
        ("明天上午10点到下午2点", ["11-04 10:00-14:00"]),
        ("每周1次每次1小时共2周", ["11-03 19:00-20:00", "11-10 19:00-20:00"]),
    ],
)
def test_a_plan_with_one_reading_is_booked(plan, expected):
    assert slots(planner().schedule("G-001", plan, kind="creative")) == expected


@pytest.mark.parametrize(
    ("plan", "readings"),
    [
        ("tomorrow 9-10", "09:00-10:00 or 21:00-22:00"),
        ("3h on weekdays next week", "3h in all, or 3h on each"),
        ("4h next week on Tue and Thu", "4h in all, or 4h on each"),
        ("1h for 5 days", "1h in all, or 1h on each"),
        ("10h in 2 weeks", "within 2 weeks or 2 weeks from now"),
        ("2h on 11/12", "2025-11-12 or 2025-12-11"),
        ("an hour or two", "either length"),
        ("5h by December", "before december or with it"),
        ("下周三十分钟", "weekday or begin the minutes"),
    ],
)
def test_a_plan_with_two_readings_is_refused_with_both(plan, readings):
    ledger = planner()
    before = contents(ledger)
    with pytest.raises(UsageError, match=readings):
        ledger.schedule("G-001", plan)
    assert contents(ledger) == before


def test_an_hour_is_read_by_the_owners_own_day_and_meals():
    early = {"work_schedule": {"daily_start": "06:00"}, "break_preferences": {"lunch": {"time": "11:00-11:45"}}}
    ledger = planner(constraints={"earliest_start": "06:00", "must_stop_by": "17:00"}, **early)
    assert slots(ledger.schedule("G-001", "tomorrow 7-9")) == ["11-04 07:00-09:00"]
    assert slots(ledger.schedule("G-001", "1h after lunch tomorrow")) == ["11-04 11:45-12:45"]


@pytest.mark.parametrize(
    ("due", "time"),
    [
        ("EOD", "11-03T22:00"),
        ("COB Friday", "11-07T22:00"),
        ("EOW", "11-09T22:00"),
        ("end of the month", "11-30T22:00"),
        ("Friday at 5", "11-07T17:00"),
        ("tomorrow morning", "11-04T12:00"),
        ("the 12th", "11-12T22:00"),
        ("in 2 hours", "11-03T15:05"),
        ("下周五之前", "11-14T22:00"),
    ],
)
def test_a_due_time_is_read_like_a_plan(due, time):
    assert planner().add_goal("Ship", due=due).due == f"2025-{time}:00-05:00"


def test_the_end_of_the_day_is_still_ahead_after_the_working_day():
    assert planner().add_task("Reply", due="EOD", now="2025-11-03T22:30").due == "2025-11-03T23:59:00-05:00"


@pytest.mark.parametrize(
    ("plan", "reading"),
    [
        ("Fri 2-4", "2h, on Fri 2025-11-07, at 14:00-16:00"),
        ("tomorrow 12:30 for 1h", "1h, on Tue 2025-11-04, at 12:30-13:30, through the lunch break"),
        ("3h next week on weekdays", "3h in all, from Mon 2025-11-10 to Fri 2025-11-14"),
        ("1h every weekday for 2 weeks", "1h a day (10h in all), on weekdays from Mon 2025-11-03 to Fri 2025-11-14"),
    ],
)
def test_the_reply_says_how_the_plan_was_read(plan, reading):
    blocks = planner().schedule("G-001", plan)
    assert blocks.read_as == reading
    assert reading in repr(blocks) and reading in blocks._repr_html_()


def test_a_refusal_says_how_the_plan_was_read():
    with pytest.raises(UsageError, match="read as 4h, on Mon 2025-11-03"):
        planner().schedule("G-001", "4h today", kind="creative")


def test_daily_work_begins_tomorrow_when_todays_window_has_passed():
    blocks = planner().schedule("G-001", "30min daily until Wednesday", kind="warmup")
    assert slots(blocks) == ["11-04 10:00-10:30", "11-05 10:00-10:30"]


def test_the_tuning_phrasings_are_read_right():
    assert [row["plan"] for row in phrasings.rows("tuning") if phrasings.verdict(row)[0] != "right"] == []


def test_any_jumble_of_the_phrasings_is_read_or_refused_with_a_message():
    plans = [row["plan"] for row in phrasings.rows("tuning")]
    pieces = [piece for plan in plans for piece in (plan.split() if plan.isascii() else plan)]
    pieces += ["0", "9999", "99/99", "2-30", "0th", "0001-01-01", "9999-12-31", "months", "every 2", "except", "24:00"]
    rng, read = random.Random(1), 0
    for _ in range(1500):
        plan = rng.choice([" ", " ", ""]).join(rng.choices(pieces, k=rng.randint(1, 5))) + rng.choice(["", " 1h"])
        try:
            read += bool(phrasings.read_plan(plan, phrasings.NOW, phrasings.PROFILE).in_words(phrasings.NOW.tzinfo))
        except UsageError as error:
            assert str(error).endswith(".")
    assert read > 50
