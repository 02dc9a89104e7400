"""A folder and a SQLite file that the release filled read as they did then, and take new work."""

import json
import re
import shutil

import pytest
from typer.testing import CliRunner

from reflectory.cli import build_app
from tests.released.dumps import FIXTURES, narrowed, read_json, restore
from tests.released.filling import QUESTIONS, agent_of, opened, read_back

# What pytest itself warns of may be left over from an earlier test.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "default::pytest.PytestWarning")


@pytest.fixture(params=["folder", "sqlite"])
def store(request):
    return request.param


@pytest.fixture
def ledger(store, tmp_path):
    if store == "folder":
        location = shutil.copytree(FIXTURES / "ledgers/folder", tmp_path / "runs")
    else:
        location = restore("ledgers/sqlite.sql", tmp_path / "runs.db")
    with opened(location, days=1) as ledger:
        yield ledger


@pytest.fixture
def released(store):
    return read_json(f"ledgers/{store}.json")


def entries_in(reading):
    return {key: value for key, value in reading.items() if re.fullmatch(r"[A-Z]-\d+", key)}


def test_it_opens_whole_and_every_entry_is_the_same_field_for_field(ledger, released):
    assert entries_in(read_back(ledger)) == entries_in(released)
    verification = ledger.verify()
    assert (verification.errors, verification.warnings) == ((), ())


def test_recall_lessons_and_statistics_are_the_same(ledger, released):
    derived = {key: value for key, value in released.items() if key not in entries_in(released)}
    runs = [entry for entry in entries_in(released).values() if "usage" in entry]
    spent = sum(run["usage"]["total_tokens"] for run in runs)  # The release left out the runs that were marked wrong.
    derived["stats"] = derived["stats"] | {"total_tokens": spent}
    assert narrowed(read_back(ledger), derived) == derived


def test_a_new_run_learns_from_the_old_ones_and_leaves_them_alone(ledger, released):
    model_sees = []
    agent = agent_of(ledger, [lambda messages: model_sees.extend(each.text for each in messages) or "lost_card"])
    result = agent.run(QUESTIONS[1], scope="acme")
    assert (result.ok, result.entry.id, result.recalled) == (True, "R-018", ["R-003"])
    assert "A missing wallet means a lost card" in "\n".join(model_sees)
    with opened(ledger.location) as again:
        assert entries_in(read_back(again)) == entries_in(released) | {"R-018": result.entry.to_dict()}
        assert (again.stats().tasks, again.verify().errors) == (released["stats"]["tasks"] + 1, ())


def test_old_runs_take_feedback_and_old_goals_go_on(ledger):
    ledger.feedback("R-006", correct=True, scope="acme")
    assert "R-006" in [memory.id for memory in ledger.recall(QUESTIONS[3], name="support", scope="acme")]
    assert agent_of(ledger, ["No typos"]).run("Proofread it", source_id="T-001").ok
    assert (ledger.get("T-001").status, ledger.complete("S-004").entry.energy_zone) == ("done", "peak")


def test_the_commands_report_on_it(ledger, released, tmp_path):
    def command(*words):
        done = CliRunner().invoke(build_app(), [*words, "--ledger", ledger.location])
        assert done.exit_code == 0, done.output
        return done.stdout

    command("report", str(tmp_path / "report.html"))
    assert "What is the refund period for gifts?" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert json.loads(command("stats", "--json"))["tasks"] == released["stats"]["tasks"]
    for name in entries_in(released):
        if name.startswith("R-"):
            assert name in command("show", name)
