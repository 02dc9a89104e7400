import json
from datetime import timedelta

import pytest
from schedule_samples import contents, planner, slots, work_days

from benchmarks.schedule import simulation
from reflectory import Agent
from reflectory.ledger import Ledger
from reflectory.ledger.errors import UsageError
from reflectory.testing import ScriptedModel

MORNINGS = ["9:30", "10", "10:20", "10", "9:50", "10:40", "10:05"]


def settings(ledger):
    return {key: value for key, value in ledger.profile().to_dict().items() if key != "applied_suggestions"}


def booked(ledger, now, plan="2h tomorrow", **options):
    return [slot[6:] for slot in slots(ledger.schedule("G-001", plan, now=now, **options))]


def test_work_that_is_done_at_another_time_suggests_its_window_and_changes_nothing():
    ledger = planner()
    now = work_days(ledger, [*MORNINGS, "19", *MORNINGS, "15", *MORNINGS[:4]])
    before = contents(ledger)
    assert list(map(str, ledger.profile_suggestions(now))) == [
        "Creative work was planned for the evening 20 times and done in the morning 18 times. Move it to 10:00-12:00?"
    ]
    assert contents(ledger) == before


def test_a_suggestion_is_applied_once_recorded_and_undone(location):
    with planner(location) as ledger:
        now = work_days(ledger, MORNINGS)
        before, (suggestion,) = settings(ledger), ledger.profile_suggestions(now)
        profile = ledger.apply_profile_suggestion(suggestion)
        assert ledger.apply_profile_suggestion(json.loads(suggestion.model_dump_json())) == profile
        assert profile.energy_curve["peak_creativity"] == {"time": "10:00-12:00", "level": "peak"}
        assert [record["evidence"] for record in profile.applied_suggestions] == [suggestion.evidence]
        assert ledger.profile_suggestions(now) == []
        (block,) = ledger.schedule("G-001", "1h tomorrow", notes="Design a logo", now=now)
        assert (block.start[11:16], block.energy_zone) == ("10:00", "peak")

        ledger.undo_profile_suggestion()
        assert (settings(ledger), ledger.profile_suggestions(now)) == (before, [suggestion])
        with pytest.raises(UsageError, match="nothing to undo"):
            ledger.undo_profile_suggestion()


@pytest.mark.parametrize(
    ("starts", "options"),
    [
        (["10"] * 5, {}),
        (["10"] * 3, {"plan": "3 x 1h", "minutes": 60}),
        (["19"] * 12 + ["10"] * 7, {}),
        (["7", "11", "15", "8", "13", "16", "10", "14", "5"], {}),
        (["18", "20"] * 5, {}),
        (["16"] * 10, {"kind": "implementation"}),
        (["10"] * 10, {"plan": "2h at 10am"}),
        (["19"] * 10, {"minutes": 0}),
    ],
)
def test_odd_days_and_work_that_runs_as_planned_suggest_nothing(starts, options):
    ledger = planner()
    assert ledger.profile_suggestions(work_days(ledger, starts, **options)) == []


def test_old_and_future_work_and_an_agents_runs_are_no_evidence():
    ledger = planner()
    now = work_days(ledger, MORNINGS)
    assert ledger.profile_suggestions(now + timedelta(weeks=13)) == ledger.profile_suggestions("2025-11-06") == []
    ledger, agent_time = planner(), [now]
    ledger.clock = lambda: agent_time[0].replace(hour=10, tzinfo=ledger.agenda(now=now).profile.timezone)
    agent = Agent(ScriptedModel(["Done"] * 7), ledger=ledger, judge=False)
    for block in ledger.schedule("G-001", "2h daily for 7 days", kind="creative"):
        assert agent.run("Write it", source_id=block.id).ok
        agent_time[0] += timedelta(days=1)
    assert ledger.get("S-007").actual_start and ledger.profile_suggestions() == []


@pytest.mark.parametrize(
    ("start", "options", "proposal", "expected"),
    [
        ("7", {}, "07:00-09:00, and start the day at 07:00?", ["07:00-09:00"]),
        ("22", {}, "22:00-00:00, and end the day at 00:00?", ["22:00-00:00"]),
        ("23:30", {}, "23:30-01:30, and end the day at 01:30?", ["23:30-01:30"]),
        ("11", {}, "10:30-12:30?", ["10:30-12:30"]),
        ("12", {}, "12:00-14:00, and take lunch at 14:00-15:00?", ["12:00-14:00"]),
        ("14", {"plan": "2 x 90min", "minutes": 90}, "14:00-17:00?", ["14:00-15:30", "15:30-17:00"]),
        ("10", {"plan": "2 x 90min", "minutes": 90}, "10:00-15:00?", ["10:00-11:30", "13:30-15:00"]),
    ],
)
def test_a_new_window_can_be_booked_and_says_what_else_has_to_move(start, options, proposal, expected):
    ledger = planner()
    now = work_days(ledger, [start] * 7, **options)
    before = settings(ledger)
    (suggestion,) = ledger.profile_suggestions(now)
    assert suggestion.evidence.endswith(f"Move it to {proposal}")
    ledger.apply_profile_suggestion("creative-window", now=now)
    assert booked(ledger, now, f"{options.get('plan', '2h')} tomorrow", kind="creative") == expected
    assert booked(ledger, now, "1h in 3 days", kind="warmup") == ["10:00-11:00"]
    ledger.undo_profile_suggestion(suggestion)
    assert settings(ledger) == before


def test_two_kinds_can_swap_windows_and_keep_their_activity_words():
    ledger = planner()
    work_days(ledger, ["14"] * 7)
    now = work_days(ledger, ["19"] * 7, kind="implementation")
    before = settings(ledger)
    for suggestion in ledger.profile_suggestions(now):
        ledger.apply_profile_suggestion(suggestion)
    assert booked(ledger, now, notes="Conceptual thinking") == ["14:00-16:00"]
    assert booked(ledger, now, notes="Testing") == ["19:00-21:00"]
    for _ in range(2):
        ledger.undo_profile_suggestion()
    assert settings(ledger) == before


def test_a_new_window_holds_the_work_as_long_as_it_really_takes():
    ledger = planner()
    now = work_days(ledger, ["15"] * 7, plan="1h", minutes=90, kind="warmup")
    for suggestion in ledger.profile_suggestions(now):
        ledger.apply_profile_suggestion(suggestion)
    assert booked(ledger, now, "1h tomorrow", kind="warmup") == ["15:00-16:30"]


def test_a_habit_that_changes_again_is_followed_again():
    ledger, first = planner(), 1
    for start, window in (("10", "10:00-12:00"), ("19", "19:00-21:00"), ("15", "15:00-17:00")):
        now = work_days(ledger, [start] * 7, first=first)
        (suggestion,) = ledger.profile_suggestions(now)
        assert ledger.apply_profile_suggestion(suggestion).energy_curve["peak_creativity"]["time"] == window
        assert ledger.profile_suggestions(now) == []
        first += 7


def test_blocks_that_end_early_suggest_shorter_ones():
    ledger = planner()
    now = work_days(ledger, ["19"] * 7, minutes=62)
    (suggestion,) = ledger.profile_suggestions(now)
    assert str(suggestion) == (
        "Blocks were planned at 90-120min 7 times and lasted about 1h 7 times. Cut work into blocks of 45-60min?"
    )
    ledger.apply_profile_suggestion(suggestion)
    assert booked(ledger, now, kind="creative") == ["19:00-20:00", "20:00-21:00"]
    assert ledger.profile_suggestions(now) == []


def test_estimates_that_are_always_short_get_an_allowance_until_they_are_not():
    ledger = planner()
    now = work_days(ledger, ["19"] * 7, plan="1h", minutes=90)
    (suggestion,) = ledger.profile_suggestions(now)
    assert str(suggestion) == (
        "Creative work took longer than planned 7 of 7 times, usually 1.5h for 1h. "
        "Book 1.5 times the time that a plan asks for?"
    )
    ledger.apply_profile_suggestion(suggestion)
    blocks = ledger.schedule("G-001", "1h Dec 1", kind="creative", now=now)
    assert (blocks[0].duration, "1.5h is booked" in blocks.read_as) == ("1.5h", True)
    assert booked(ledger, now, "1h at 3pm Dec 1", kind="creative") == ["15:00-16:00"]
    assert booked(ledger, now, "1h Dec 2", kind="implementation") == ["14:00-15:00"]
    assert "no room to allow" in ledger.schedule("G-001", "3h Dec 3", kind="creative", now=now).read_as

    assert ledger.profile_suggestions(work_days(ledger, ["19"] * 2, first=8, plan="1h", minutes=90)) == []
    (back,) = ledger.profile_suggestions(work_days(ledger, ["19"] * 7, first=10, plan="1h", minutes=60))
    assert (back.old, back.new) == ("1.5", "1")


def test_lengths_that_scatter_both_ways_suggest_nothing():
    ledger = planner()
    for day, minutes in enumerate([150, 150, 90, 150, 150, 80, 150, 150, 150, 90, 150], 1):
        now = work_days(ledger, ["19"], first=day, minutes=minutes)
    assert ledger.profile_suggestions(now) == []


def test_a_change_by_hand_is_never_overwritten():
    ledger = planner()
    now = work_days(ledger, MORNINGS)
    (suggestion,) = ledger.profile_suggestions(now)
    ledger.apply_profile_suggestion(suggestion)
    mine = ledger.profile(energy_curve={"peak_creativity": {"time": "15:00-17:00"}})
    with pytest.raises(UsageError, match="would lose that"):
        ledger.undo_profile_suggestion()
    with pytest.raises(UsageError, match="now has 15:00-17:00"):
        ledger.apply_profile_suggestion(suggestion)
    assert ledger.profile() == mine


@pytest.mark.parametrize("wrong", [None, 3, "creative-window", {"id": "x"}, []])
def test_what_is_no_suggestion_is_refused(wrong):
    ledger = Ledger()
    with pytest.raises(UsageError, match="suggestion"):
        ledger.apply_profile_suggestion(wrong)
    assert contents(ledger) == []


def test_simulated_work_is_done_when_planned_more_often_once_the_suggestions_are_applied():
    ignored, applied = (simulation.live(0, 9, applies=applies).on_time for applies in (False, True))
    assert sum(applied[4:]) / 4 > 0.6 and sum(ignored[4:]) / 4 < 0.2
    assert simulation.live(0, simulation.PLANNED_HOUR, applies=True).suggested == []
