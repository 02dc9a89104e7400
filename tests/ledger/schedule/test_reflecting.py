import json

import pytest
from schedule_samples import MONDAY, contents, planner, slots, write_module

from reflectory.ledger import Ledger
from reflectory.ledger.errors import NotFoundError, UsageError

EVENING = {"start": "2025-11-03T19:00:00-05:00", "due": "2025-11-03T21:00:00-05:00"}


@pytest.fixture
def ledger(location):
    """Two evening blocks, S-001 and S-002, on each kind of store."""
    with planner(location) as ledger:
        ledger.schedule("G-001", "2 × 2h this week", kind="creative", notes="Draft the launch post")
        yield ledger


def test_a_reflection_is_written_as_the_format_says(tmp_path):
    block = {"id": "S-210", "title": "Draft", "status": "scheduled", "goal_id": "G-001", **EVENING}
    write_module(tmp_path, "schedule", block | {"notes": "2 × 2h [energy_zone:peak]"})
    ledger = planner(tmp_path)
    done = ledger.complete("S-210", result="First draft written")
    assert done.entry.to_dict() == {
        "id": "R-001",
        "title": "Reflection for S-210",
        "status": "done",
        "goal_id": "G-001",
        "related_entries": ["S-210", "G-001"],
        "notes": "First draft written | energy_zone:peak | energy_match:true",
        "result": "First draft written",
        "energy_zone": "peak",
        "energy_match": True,
        "dispatch_to": "goal.manager",
        "created_at": MONDAY.isoformat(),
        "updated_at": MONDAY.isoformat(),
    }
    assert done.summary == "S-210 is done: Draft. It ran in its peak window. Reflection: R-001."
    assert (ledger.get("S-210").status, ledger.get("S-210").related_entries) == ("done", ["R-001"])
    assert ledger.get("G-001").related_entries == ["R-001"]


@pytest.mark.parametrize(
    ("fields", "zone", "match"),
    [
        ({"energy_zone": "Stable", "notes": "[energy_zone:low]", **EVENING}, "stable", False),
        ({"notes": "[energy_zone:low]", **EVENING}, "low", False),
        ({"notes": None, **EVENING}, "peak", True),
        ({"start": "2025-11-04T00:00:00Z", "due": "2025-11-04T01:00:00Z"}, "peak", True),
        ({"start": "2025-11-03T03:00:00-05:00", "due": "2025-11-03T04:00:00-05:00"}, "unknown", None),
        ({"energy_zone": "peak"}, "peak", None),
        ({}, "unknown", None),
    ],
)
def test_the_zone_is_the_field_then_the_tag_then_the_time(tmp_path, fields, zone, match):
    write_module(tmp_path, "task", {"id": "T-001", "action": "Call", "status": "open", **fields})
    entry = planner(tmp_path).complete("T-001").entry
    assert (entry.energy_zone, entry.energy_match, entry.related_entries) == (zone, match, ["T-001"])


def test_without_a_profile_there_is_no_match(tmp_path):
    write_module(tmp_path, "schedule", {"id": "S-001", "title": "A", "energy_zone": "peak", **EVENING})
    ledger = Ledger(tmp_path)
    assert ledger.complete("S-001").entry.notes == "Completed | energy_zone:peak | energy_match:null"
    assert not list(ledger.entries("profile"))


def test_work_is_matched_against_the_window_of_its_kind():
    ledger = planner()
    ledger.schedule("G-001", "tomorrow 3pm for 1h", kind="creative")
    done = ledger.complete("S-001")
    assert (done.entry.energy_zone, done.entry.energy_match) == ("stable", False)
    assert "outside its peak window" in done.summary


def test_actual_times_count_and_each_source_counts_once_in_the_profile(ledger):
    ledger.start("S-001", now="2025-11-03T14:00")
    ledger.start("S-001", now="2025-11-03T14:30")
    assert ledger.complete("S-001", result={"words": 900}, now="2025-11-03T15:00").entry.energy_match is False
    assert ledger.get("S-001").actual_start == "2025-11-03T14:00:00-05:00"
    ledger.complete("S-002")
    assert ledger.profile().learning_metrics == {"peak": {"count": 2, "match": 1, "accuracy": 0.5}}

    again = ledger.complete("S-001", started="2025-11-03T19:10", ended="2025-11-03T21:00").entry
    assert (again.id, again.notes) == ("R-001", '{"words": 900} | energy_zone:peak | energy_match:true')
    assert ledger.profile().learning_metrics == {"peak": {"count": 2, "match": 2, "accuracy": 1.0}}
    with pytest.raises(UsageError, match="start before its end"):
        ledger.complete("S-001", ended="2025-11-03T18:00")


def test_a_time_of_day_is_the_last_such_time():
    ledger = planner()
    ledger.complete(ledger.add_task("Call").id, started="11pm", ended="00:30")
    task = ledger.get("T-001")
    assert (task.actual_start, task.actual_end) == ("2025-11-02T23:00:00-05:00", "2025-11-03T00:30:00-05:00")


def test_finished_work_leads_from_a_goal_to_the_next(ledger):
    first = ledger.complete("S-001").regoal
    assert (first.action, ledger.apply_regoal(first).status) == ("continue", "in_progress")
    with pytest.raises(UsageError, match="still has S-002"):
        ledger.apply_regoal(first, action="close")

    last = ledger.complete("S-002").regoal
    assert (last.action, ledger.get("G-001").status) == ("close", "in_progress")
    assert ledger.apply_regoal(last).status == "done"
    assert ledger.complete("S-002").regoal is None

    following = ledger.complete("S-002", next={"title": "Promote it", "tags": ["web"]}).regoal
    opened = ledger.apply_regoal(following)
    assert (opened.id, opened.title, opened.status, opened.tags) == ("G-002", "Promote it", "open", ["web"])
    assert (opened.related_entries, opened.dispatch_to) == (["R-002", "G-001"], "personal.schedule.manager")
    assert ledger.apply_regoal(following) == ledger.apply_regoal("R-002") == opened
    assert "G-002" in ledger.get("G-001").related_entries


def test_dispatch_reflects_once_on_what_was_ticked_off_in_an_editor(tmp_path):
    blocks = [
        {"id": f"S-00{n}", "title": "A", "status": s, **EVENING} for n, s in enumerate(("Done", "done", "open"), 1)
    ]
    write_module(tmp_path, "schedule", *blocks)
    write_module(tmp_path, "reflection", {"id": "R-001", "title": "Mine", "related_entries": ["S-002", "S-001"]})
    ledger = planner(tmp_path)
    assert [done.entry.title for done in ledger.dispatch()] == ["Reflection for S-001"]
    assert ledger.dispatch() == []


def test_dispatch_reflects_once_on_an_entry_with_an_id_of_another_form(tmp_path):
    write_module(tmp_path, "schedule", {"id": "dentist", "title": "Dentist", "status": "done"})
    ledger = planner(tmp_path)
    assert [len(ledger.dispatch()) for _ in range(2)] == [1, 0]


def test_a_result_may_hold_times_and_a_next_step_may_be_an_action():
    ledger = planner()
    done = ledger.complete(ledger.add_task("Call").id, result={"at": MONDAY}, next={"action": "Call again"})
    assert (done.entry.result, done.regoal.title) == ({"at": MONDAY.isoformat()}, "Call again")


@pytest.mark.parametrize(
    "call",
    [
        lambda ledger: ledger.add_goal("A", tags=5),
        lambda ledger: ledger.add_goal("A", scope=5),
        lambda ledger: ledger.schedule("G-001", "1h", calendars=[None]),
        lambda ledger: ledger.schedule("G-001", "1h", now="9999-12-31"),
        lambda ledger: ledger.complete(ledger.add_task("A").id, result=object()),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused_with_a_message(call):
    with pytest.raises(UsageError, match=r"Give|Write"):
        call(planner())


def test_dispatch_works_on_every_store(ledger):
    with ledger.store.transaction() as tx:
        tx.put(tx.require("S-002") | {"status": "done"})
    (done,) = ledger.dispatch()
    assert (done.entry.related_entries, done.regoal.reason) == (["S-002", "G-001"], "Continue G-001: S-001 still to do")
    assert ledger.dispatch() == []


def test_deferring_moves_a_block_to_a_free_place(ledger):
    moved = ledger.defer("S-001")
    assert (moved.status, slots([moved])) == ("deferred", ["11-05 19:00-21:00"])
    with pytest.raises(UsageError, match="S-001"):
        ledger.defer("S-002", "Wednesday 8pm")
    moved = ledger.defer("S-002", "Friday 3pm")
    assert (slots([moved]), moved.notes) == (["11-07 15:00-17:00"], "2 × 2h this week [energy_zone:stable]")
    assert slots(ledger.schedule("G-001", "3h today", kind="creative")) == ["11-03 19:00-20:30", "11-03 20:30-22:00"]


def test_deferring_a_task_gives_it_a_new_due_time():
    ledger = planner()
    assert ledger.add_task("Call", due="Wednesday 3pm").due == "2025-11-05T15:00:00-05:00"
    assert ledger.defer("T-001").due == "2025-11-06T22:00:00-05:00"
    assert ledger.defer("T-001", "next week").due == "2025-11-16T22:00:00-05:00"
    assert ledger.reopen("T-001").status == "open"


def test_a_reopened_block_never_overlaps_what_took_its_place(ledger):
    ledger.cancel("G-001")
    assert {entry.status for entry in ledger.entries("schedule")} == {"canceled"}
    ledger.schedule(ledger.reopen("G-001").id, "today 7pm for 1h")
    displaced, kept = ledger.reopen("S-001"), ledger.reopen("S-002")
    assert (displaced.status, displaced.start, kept.status) == ("open", None, "scheduled")
    assert slots([ledger.defer("S-001", "today")]) == ["11-03 20:00-22:00"]


@pytest.mark.parametrize(
    ("verb", "entry_id"),
    [
        *((verb, "T-001") for verb in ("defer", "cancel", "reopen")),
        *((verb, "T-002") for verb in ("start", "complete", "defer")),
        ("start", "G-001"),
        ("complete", "R-001"),
        ("apply_regoal", "T-001"),
        ("add_goal", " "),
    ],
)
def test_a_step_that_the_status_machine_lacks_is_refused(verb, entry_id):
    ledger = planner()
    ledger.complete(ledger.add_task("Finished").id)
    ledger.cancel(ledger.add_task("Dropped").id)
    before = contents(ledger)
    with pytest.raises(UsageError, match=entry_id):
        getattr(ledger, verb)(entry_id)
    assert contents(ledger) == before


def test_work_of_another_scope_is_not_found():
    ledger = planner()
    task = ledger.add_task("Call", goal_id=ledger.add_goal("Theirs", scope="a").id)
    for scope in ("b", None):
        with pytest.raises(NotFoundError):
            ledger.start(task.id, scope=scope)
    assert ledger.start(task.id, scope="a").status == "in_progress"


def test_secrets_do_not_reach_the_ledger():
    ledger, key = planner(), "sk-proj-" + "A1b2" * 8
    ledger.complete(ledger.add_task(f"Rotate {key}").id, result={"used": key}, next=f"Revoke {key}")
    assert key not in json.dumps(contents(ledger))


def test_a_goals_state_is_plain_json():
    ledger = planner()
    ledger.complete(ledger.add_task("Call", goal_id="G-001").id, result="Agreed")
    ledger.schedule("G-001", "9am for 1h", now="2025-11-03T08:00")
    state = json.loads(json.dumps(ledger.goal_state("G-001")))
    assert (state["goal"]["title"], state["counts"]) == ("Launch", {"scheduled": 1, "done": 1})
    assert state["overdue"] == ["S-001"]
    assert state["reflections"][0]["notes"].startswith("Agreed")
