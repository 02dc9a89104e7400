"""The constraints hold for any profile and plan. The checks here use none of the scheduler's own arithmetic."""

import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from schedule_samples import contents, planner, work_days

from reflectory.ledger.errors import UsageError

# Each day is just before the clocks change there. Santiago changes at midnight, Lord Howe by half an hour.
CHANGES = [
    ("America/New_York", "2025-03-07"),
    ("America/New_York", "2025-10-31"),
    ("Europe/Berlin", "2025-03-28"),
    ("Europe/Berlin", "2025-10-24"),
    ("Australia/Lord_Howe", "2025-10-03"),
    ("America/Santiago", "2025-09-05"),
    ("America/Santiago", "2025-04-04"),
    ("Asia/Kathmandu", "2025-12-29"),
]
LEVELS = ("low", "moderate", "stable", "peak")
KINDS = {"warmup": "low", "implementation": "stable", "creative": "peak", None: None}


def clock(minute):
    return f"{minute // 60 % 24:02}:{minute % 60:02}"


def minutes_of(start, end):
    """The minutes of the day from start up to end, which may pass midnight."""
    return {minute % 1440 for minute in range(start, end)}


def any_profile(rng):
    opens = rng.randrange(0, 15 * 60, 15)
    edges = [opens, *sorted(rng.sample(range(opens + 30, opens + 17 * 60, 30), 4))]
    windows = dict(zip(rng.sample(LEVELS, 4), pairwise(edges), strict=True))
    stop = edges[-1] - rng.choice([0, 0, 20, 75])
    breaks = [(start, start + rng.choice([15, 60])) for start in rng.sample(range(opens, stop, 5), 2)]
    longest = rng.choice([25, 60, 90, 120])
    names = ("low_energy", "moderate_energy", "stable_energy", "peak_creativity")
    span = "{}-{}".format
    profile = {
        "energy_curve": {n: {"time": span(*map(clock, windows[z]))} for n, z in zip(names, LEVELS, strict=True)},
        "break_preferences": {
            name: {"time": span(*map(clock, hours))} for name, hours in zip(("lunch", "dinner"), breaks, strict=True)
        },
        "work_schedule": {"daily_start": clock(opens), "daily_end": clock(edges[-1])},
        "constraints": {"earliest_start": clock(opens), "latest_end": clock(edges[-1]), "must_stop_by": clock(stop)},
        "work_style": {"preferred_block_length": f"{longest * 3 // 4}-{longest}min", "break_between_blocks": "5min"},
    }
    closed = minutes_of(stop, 1440 if stop < 1440 else opens + 1440)
    return profile, windows, closed, set().union(*(minutes_of(*b) for b in breaks)), longest


def any_plan(rng):
    """The text, the minutes of work in it, the days it may use, and the time of day it fixes."""
    length, count, days = rng.choice([20, 45, 60, 100, 120, 200]), rng.randint(1, 4), rng.randint(1, 6)
    at = rng.randrange(0, 1440, 30)
    return rng.choice(
        [
            (f"{count} x {length}min within {days} days", count * length, days, None),
            (f"{count * length} minutes within {days} days", count * length, days, None),
            (f"{count * length}min", count * length, 367, None),
            (f"{length}min a day for {days} days", days * length, days, None),
            (f"{count} x {length}min at {clock(at)} within {days} days", count * length, days, at),
        ]
    )


def interval(entry):
    return tuple(datetime.fromisoformat(time).astimezone(UTC) for time in (entry.start, entry.due))


@pytest.mark.parametrize(("name", "day"), CHANGES)
def test_every_plan_is_placed_within_the_constraints_or_refused_whole(name, day):
    rng, zone, placed = random.Random(name + day), ZoneInfo(name), 0
    for _ in range(10):
        profile, windows, closed, breaks, longest = any_profile(rng)
        now = (datetime.fromisoformat(day) + timedelta(seconds=rng.randrange(2 * 86400))).replace(tzinfo=zone)
        ledger = planner(timezone=name, now=now, **profile)
        for _ in range(5):
            (plan, total, days, at), kind = any_plan(rng), rng.choice(list(KINDS))
            before = contents(ledger)
            try:
                blocks = ledger.schedule("G-001", plan, kind=kind)
            except UsageError as error:
                assert "Nothing was written" in str(error)
                assert contents(ledger) == before
                continue
            placed += 1
            assert sum((end - start for start, end in map(interval, blocks)), timedelta()) == timedelta(minutes=total)
            for block in blocks:
                start, end = interval(block)
                steps = range((end - start).seconds // 60)
                local = [(start + timedelta(minutes=step)).astimezone(zone) for step in steps]
                used = {time.hour * 60 + time.minute for time in local}
                assert block.start == local[0].isoformat()
                assert start > now - timedelta(minutes=1)
                assert (local[0] - timedelta(hours=8)).date() < now.date() + timedelta(days=days)
                assert not used & closed, (plan, profile)
                assert at is not None or not used & breaks, (plan, profile)
                assert " x " in plan or "a day" in plan or len(steps) <= longest
                if at is not None:
                    assert block.start[11:16] == clock(at)
                elif kind:
                    assert used <= minutes_of(*windows[KINDS[kind]]), (plan, profile)
        booked = sorted(map(interval, ledger.entries("schedule")))
        assert all(earlier[1] <= later[0] for earlier, later in pairwise(booked))
    assert placed >= 15, "a scheduler that refuses everything would keep every constraint"


def test_any_jumble_of_plan_words_is_placed_or_refused_with_a_message():
    words = "2 x × 2h 90min 1.5 0 99999 by from at until in next this every a day week weeks days Friday Mon - to and"
    words += " 3pm 15:00 24:00 noon Nov 7 31st 2025-11-05 9999-12-31 0001-01-01 2025-11-05T15:00Z now daily evening"
    words += " , / total"
    rng, ledger, placed = random.Random(5), planner(), 0
    for _ in range(200):
        try:
            blocks = ledger.schedule("G-001", " ".join(["1h", *rng.choices(words.split(), k=rng.randint(1, 4))]))
        except UsageError:
            continue
        assert blocks
        ledger, placed = planner(), placed + 1
    assert placed


def test_on_any_profile_a_suggested_window_can_be_booked_and_undone():
    seeds, moved = 30, 0
    for rng in map(random.Random, range(seeds)):
        ledger, began = planner(**any_profile(rng)[0]), rng.randrange(4 * 60, 27 * 60, 30)
        try:
            now = work_days(ledger, [f"{began // 60}:{began % 60}"] * 6, plan="1 x 20min", minutes=20)
        except UsageError:  # This profile has no room in its peak.
            continue
        before = ledger.profile().to_dict()
        for suggestion in ledger.profile_suggestions(now):
            ledger.apply_profile_suggestion(suggestion)
            (block,) = ledger.schedule("G-001", "20min tomorrow", kind="creative", now=now)
            assert block.start[11:16] in [clock(began + shift) for shift in range(-60, 61, 30)], (suggestion, before)
            after = ledger.undo_profile_suggestion().to_dict()
            assert after.pop("applied_suggestions") and after == before
            moved += 1
    assert moved >= seeds // 2
