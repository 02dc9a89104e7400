import json

import pytest
from typer.testing import CliRunner

from reflectory.cli import build_app

NOW = ("--now", "2025-11-03T13:05")


@pytest.fixture
def cli(tmp_path):
    app = build_app()

    def run(*arguments, code=0):
        result = CliRunner().invoke(app, [*map(str, arguments), "--ledger", str(tmp_path / "ledger")])
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    run("profile", "owner.timezone=Europe/Berlin")
    run("goal", "Launch", "the", "site", *NOW)
    run("schedule", "G-001", "2 x 2h this week", "--kind", "creative", "--notes", "Draft \x1b[2J[b]it", *NOW)
    return run


def test_the_commands_lead_from_goal_to_regoal(cli):
    assert cli("start", "s-1", "--now", "2025-11-03T19:05", "--json")["status"] == "in_progress"
    done = cli("done", "S-001", "--result", '{"words": 900}', "--now", "2025-11-03T21:00", "--json")
    assert (done["entry"]["result"], done["entry"]["energy_match"]) == ({"words": 900}, True)
    assert done["regoal"]["action"] == "continue"
    assert "reflectory regoal R-002" in cli("done", "S-002", "--next", "Promote it")
    assert cli("regoal", "R-002", "--json")["title"] == "Promote it"
    cli("regoal", "G-001", "--action", "close")
    assert [goal["status"] for goal in cli("goal", "--json")] == ["done", "open"]
    assert cli("dispatch", "--json") == []
    assert "2 of 2 ran as preferred" in cli("profile")


def test_the_agenda_is_a_readable_week_in_which_titles_stay_text(cli):
    assert cli("agenda", *NOW).splitlines()[:5] == [
        "Mon 2025-11-03",
        r"  19:00-21:00  S-001  peak      scheduled    Draft \x1b[2J[b]it",
        "Tue 2025-11-04",
        r"  19:00-21:00  S-002  peak      scheduled    Draft \x1b[2J[b]it",
        "Wed 2025-11-05  free",
    ]
    assert cli("agenda", "next", "week", *NOW, "--json") == []


def test_entries_are_deferred_canceled_and_reopened(cli):
    assert cli("defer", "S-001", "Friday", "3pm", *NOW, "--json")["start"] == "2025-11-07T15:00:00+01:00"
    cli("task", "Call", "--goal", "G-001", "--due", "Friday", *NOW)
    assert cli("cancel", "T-001", "--json")["status"] == "canceled"
    assert cli("reopen", "T-001", "--json")["status"] == "open"
    assert "2025-11-07T22:00:00+01:00  Call" in cli("task", "--goal", "G-001")


def test_a_refusal_is_one_line_and_an_exit_code(cli):
    assert cli("schedule", "G-001", "today 8pm 1h", *NOW, code=2).count("\n") == 1
    assert "not found" in cli("done", "S-009", code=1)
    assert "not a setting" in cli("profile", "owner.timezone", code=2)


def test_an_export_replaces_only_an_earlier_export(cli, tmp_path):
    pytest.importorskip("icalendar")
    for _ in range(2):
        cli("agenda", "--ics", tmp_path / "plan.ics")
    assert (tmp_path / "plan.ics").read_text() == cli("agenda", "--ics", "-")
    assert (tmp_path / "plan.ics").read_bytes().count(b"BEGIN:VEVENT\r\n") == 2
    (tmp_path / "work.ics").write_text("mine")
    cli("agenda", "--ics", tmp_path / "work.ics", code=2)
    assert (tmp_path / "work.ics").read_text() == "mine"


def test_a_reply_says_how_the_plan_was_read_and_warns_once_of_a_deadline(cli):
    cli("goal", "Report", "--due", "EOD", *NOW)
    reply = cli("schedule", "G-002", "Fri 2-4", *NOW)
    assert reply.startswith("Read as: 2h, on Fri 2025-11-07, at 14:00-16:00\nWarning: S-003")
    (block,) = cli("schedule", "G-002", "Sat 2-4", *NOW, "--json")
    assert "14:00-16:00" in block["read_as"] and "deadline" in block["warning"]
    assert "Read as: 2h, on Thu 2025-11-06, at 15:00-17:00\nWarning:" in cli("defer", "S-003", "Thu at 3", *NOW)


def test_missed_work_leads_the_agenda_until_it_is_rebooked(cli):
    cli("task", "Call", "--due", "tomorrow", *NOW)
    later = ("--now", "2025-11-05T09:00")
    lines = cli("agenda", *later).splitlines()
    assert [line[:14] for line in lines[:3]] == ["Overdue: T-001", "Missed: S-001 ", "Missed: S-002 "]
    assert cli("agenda", *later, "--json") == []
    assert "0 of 2 blocks done" in cli("week", *later)
    assert [entry["start"][:10] for entry in cli("rebook", *later, "--json")["moved"]] == ["2025-11-05", "2025-11-06"]
    assert cli("rebook", *later) == "No block was missed.\n"
    assert [each["state"] for each in cli("week", *later, "--json")["slipped"]] == ["moved", "moved", "overdue"]
    assert "\x1b" not in cli("week", *later)


def test_a_suggestion_is_offered_after_done_then_applied_and_undone(cli):
    cli("schedule", "G-001", "2h daily for 4 days from Wednesday", "--kind", "creative", *NOW)
    assert "nothing to suggest" in cli("suggestions", *NOW)
    for day in range(1, 7):
        now = ("--now", f"2025-11-0{day + 2}T12:30")
        reply = cli("done", f"S-{day}", "--started", "10:00", "--ended", "12:00", *now)
        assert ("reflectory suggestions --apply creative-window" in reply) == (day == 6)
    assert "creative-window" in cli("suggestions", "--apply", "1", *now, code=2)
    assert "10:00-12:00" in cli("suggestions", "--apply", "creative-window", *now)
    assert cli("suggestions", *now, "--json") == []
    assert "19:00-22:00" in cli("suggestions", "--undo")
