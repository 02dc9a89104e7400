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
