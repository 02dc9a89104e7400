import json
import os
import time
from datetime import datetime

import pytest
from schedule_samples import MONDAY, contents, planner, slots, write_module

from reflectory.ledger import Ledger
from reflectory.ledger.errors import LedgerError, UsageError


@pytest.mark.parametrize(
    ("text", "july_offset"),
    [
        ("EST (UTC-5)", "-05:00"),
        ("Asia/Shanghai (UTC+8)", "+08:00"),
        ("America/New_York (UTC-5)", "-04:00"),
        (" america/new_york ", "-04:00"),
        ("New York", "-04:00"),
        ("Berlin (GMT+1)", "+02:00"),
        ("Pacific Standard Time", "-07:00"),
        ("PST", "-07:00"),
        ("CST (UTC+8)", "+08:00"),
        ("IST (UTC+5:30)", "+05:30"),
        ("UTC−03:00", "-03:00"),
        ("北京时间（UTC+8）", "+08:00"),
        ("+0545", "+05:45"),
        ("utc", "+00:00"),
    ],
)
def test_time_zones_are_read_from_free_text(text, july_offset):
    (block,) = planner(timezone=text).schedule("G-001", "2026-07-01 3pm for 1h")
    assert block.start == f"2026-07-01T15:00:00{july_offset}"


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"owner": {"timezone": "CST"}}, "owner.timezone"),
        ({"owner": {"timezone": "Mars/Olympus"}}, "owner.timezone"),
        ({"owner": {"timezone": "UTC+99"}}, "owner.timezone"),
        ({"constraints": {"must_stop_by": "late"}}, "constraints.must_stop_by"),
        ({"energy_curve": {"peak_creativity": {"time": "19:00"}}}, "energy_curve.peak_creativity.time"),
        ({"break_preferences": {"lunch": {"time": "25:00-26:00"}}}, "break_preferences.lunch.time"),
        ({"work_style": {"preferred_block_length": "0min"}}, "preferred_block_length"),
        ({"constraints": "none"}, "constraints"),
    ],
)
def test_a_profile_value_that_cannot_be_read_is_named_and_not_stored(change, key):
    ledger = planner()
    before = contents(ledger)
    with pytest.raises(LedgerError, match=key):
        ledger.profile(**change)
    assert contents(ledger) == before


@pytest.mark.parametrize(
    "window", ["20:00-21:30", "20:00 – 21:30", "8-9:30 PM", "8pm to 9.30pm", "２０：００～21:30:00"]
)
def test_windows_are_read_however_they_are_written(window):
    ledger = planner(energy_curve={"peak_creativity": {"time": window, "level": " Peak"}, "notes": "evenings are best"})
    assert slots(ledger.schedule("G-001", "90min today", kind="creative")) == ["11-03 20:00-21:30"]


def test_a_working_day_may_end_after_midnight():
    ledger = planner(
        energy_curve={"peak_creativity": {"time": "23:00-02:00"}},
        constraints={"must_stop_by": "01:00", "latest_end": None},
        work_schedule={"daily_end": None},
    )
    assert slots(ledger.schedule("G-001", "2h today", kind="creative")) == ["11-03 23:00-01:00"]
    assert ledger.complete("S-001").entry.energy_match is True


def test_the_profiles_own_activity_words_classify_work():
    ledger = planner(
        energy_curve={"moderate_energy": {"suitable_for": ["练习"]}}, task_allocation_rules={"peak": "cello"}
    )
    zones = [ledger.schedule("G-001", "1h", notes=notes)[0].energy_zone for notes in ("每日练习", "Cello review")]
    assert zones == ["moderate", "peak"]


@pytest.fixture
def in_tokyo():
    before = os.environ.get("TZ")
    os.environ["TZ"] = "Asia/Tokyo"
    time.tzset()
    yield
    os.environ.pop("TZ") if before is None else os.environ.update(TZ=before)
    time.tzset()


def test_a_missing_profile_is_made_in_the_machines_zone_when_work_is_first_scheduled(in_tokyo):
    ledger = Ledger()
    goal = ledger.add_goal("Launch")
    assert ledger.agenda() == list(ledger.entries("profile")) == []
    (block,) = ledger.schedule(goal.id, "2h", kind="creative", now=MONDAY)
    assert block.start == "2025-11-04T19:00:00+09:00"
    assert ledger.get("P-001").owner == {"timezone": "Asia/Tokyo"}


def test_a_missing_profile_is_made_from_the_folders_own_templates(tmp_path):
    envelope = {"module": "profile", "schema": "StructureDNA-v1.0", "data": [], "metadata": {"team": "docs"}}
    entry = {"owner": {"timezone": "UTC+2"}, "energy_curve": {"peak": {"time": "11:00-12:00", "level": "peak"}}}
    (tmp_path / "profile.schema.json").write_text(json.dumps(envelope))
    (tmp_path / "profile.defaults.json").write_text(json.dumps(entry), encoding="utf-16")
    ledger = Ledger(tmp_path)
    (block,) = ledger.schedule(ledger.add_goal("Launch").id, "1h", kind="creative", now=MONDAY)
    stored = json.loads((tmp_path / "profile.json").read_text())
    assert block.start == "2025-11-04T11:00:00+02:00"
    assert (stored["metadata"]["team"], stored["data"]) == ("docs", [{"id": "P-001", **entry}])


def test_times_without_an_offset_are_in_the_profiles_zone(tmp_path):
    write_module(tmp_path, "schedule", {"id": "S-001", "title": "A", "start": "2025-11-03 19:00", "duration": "1h"})
    ledger = planner(tmp_path, timezone="Asia/Shanghai")
    (block,) = ledger.schedule("G-001", "1h", kind="creative", now=datetime(2025, 11, 3, 9))
    assert block.start == "2025-11-03T20:00:00+08:00"


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ({"start": "03/11/2025"}, "start of S-007 is '03/11/2025'"),
        ({"start": "2025-11-03T19:00", "duration": 120}, "S-007 has the duration 120"),
        ({"start": "2025-11-03T19:00", "due": "2025-11-03T09:00"}, "S-007 has a due before its start"),
    ],
)
def test_an_entry_whose_time_cannot_be_read_is_named_instead_of_booked_over(tmp_path, times, cause):
    write_module(tmp_path, "schedule", {"id": "S-007", "title": "A", "status": "scheduled", **times})
    with pytest.raises(LedgerError, match=cause):
        planner(tmp_path).schedule("G-001", "1h")


@pytest.mark.parametrize(
    "fields",
    [
        {"duration": "2h"},
        {"status": "deferred", "start": "2025-10-30T19:00"},
        {"status": "deferred", "start": "2025-10-30T10:00", "duration": "2h"},
    ],
)
def test_a_block_that_was_timed_by_its_end_takes_only_its_own_hours(tmp_path, fields):
    write_module(tmp_path, "schedule", {"id": "S-001", "title": "A", "due": "2025-11-03T21:00", **fields})
    ledger = planner(tmp_path)
    assert slots(ledger.schedule("G-001", "1h today", kind="creative")) == ["11-03 21:00-22:00"]
    assert slots(ledger.schedule("G-001", "1h today", kind="implementation")) == ["11-03 14:00-15:00"]


@pytest.mark.parametrize(
    ("changes", "meant"),
    [
        ({"timezone": "Europe/Berlin"}, "owner.timezone"),
        ({"constraints": {"must_stop_bye": "20:00"}}, "constraints.must_stop_by"),
        ({"work_schedule": {"must_stop_by": "20:00"}}, "constraints.must_stop_by"),
        ({"constraint": {"must_stop_by": "20:00"}}, "constraints"),
    ],
)
def test_a_misplaced_or_misspelt_setting_is_refused_and_a_key_of_ones_own_is_kept(changes, meant):
    ledger = Ledger()
    before = ledger.profile(owner={"desk": "by the window"}, hobbies=["chess"])
    with pytest.raises(UsageError, match=rf"Did you mean {meant}\?"):
        ledger.profile(**changes)
    assert ledger.profile() == before and before.hobbies == ["chess"]
