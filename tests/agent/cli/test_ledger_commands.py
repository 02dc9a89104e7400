import json
import os
import subprocess
import sys

import pytest
from ledger_samples import record
from typer.testing import CliRunner

from reflectory.cli import build_app
from reflectory.ledger import Ledger

ATTEMPTS = [
    {"number": 1, "strategy": "first", "output": "120", "score": 0, "tokens": 40, "feedback": "Leave out refunds"},
    {"number": 2, "strategy": "repair", "output": "100", "score": 1, "tokens": 60, "success": True},
]
READERS = [("log",), ("show", "R-001"), ("lessons",), ("stats",), ("verify",)]


@pytest.fixture
def book(tmp_path):
    ledger = Ledger(tmp_path / "runs")
    usage = {"total_tokens": 100, "calls": 2}
    record(ledger, "Total revenue", "100", score=1, attempts=ATTEMPTS, usage=usage, lesson="Leave out refunds")
    record(ledger, "Total costs", "7", name="costs", scope="acme", outcome="failure")
    return ledger


@pytest.fixture
def cli(book):
    app = build_app()

    def run(*arguments, code=0, ledger=book.location):
        result = CliRunner().invoke(app, [*map(str, arguments), "--ledger", str(ledger)], catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert "unexpected" not in result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run


def test_log_lists_one_run_a_line_and_filters(cli):
    header, first, second = (line.split() for line in cli("log").splitlines())
    assert (header[0], first[0], first[3:], second[3]) == (
        *("ID", "R-001"),
        ["success", "1.00", "2", "100", "Total", "revenue"],
        "failure",
    )
    for options, expected in [(("--scope", ""), "R-001"), (("--outcome", "failure"), "R-002"), (("-n", 1), "R-002")]:
        assert [entry["id"] for entry in cli("log", *options, "--json")] == [expected]
    assert "latest 1" in cli("log", "-n", 1)
    assert cli("log", "--name", "nobody", "--json") == []


def test_show_gives_each_attempt_with_its_feedback(cli, book):
    shown = cli("show", "r-1")
    assert "Attempt 1 (first): failed, score 0.00, 40 tokens" in shown and "  feedback  Leave out refunds" in shown
    assert "Attempt 2 (repair): passed" in shown
    assert cli("show", "R-001", "--json") == book.get("R-001").to_dict()


def test_a_person_reads_corrects_and_forgets_a_lesson(cli):
    assert "R-001  active | from a check" in cli("lessons")
    cli("feedback", "R-001", "--wrong", "--answer", "90", "--note", "Leave out tax too")
    assert [(each["text"], each["source"]) for each in cli("lessons", "--json")] == [("Leave out tax too", "person")]
    assert "(wrong)" in cli("log")
    cli("forget", "R-001")
    assert "No lessons" in cli("lessons")
    assert "not found" in cli("forget", "R-002", code=1)
    assert cli("feedback", "R-002", "--correct", "--scope", "acme", "--json")["feedback"]["correct"] is True


def test_stats_shows_rates_and_strategies(cli):
    lines = [line.split() for line in cli("stats").splitlines()]
    assert ["Rescued", "by", "a", "retry", "50%"] in lines and ["repair", "1", "1", "100%", "-", "16.67"] in lines
    assert cli("stats", "--scope", "acme", "--json")["success_rate"] == 0


def test_a_ledger_moves_to_sqlite_and_back(cli, tmp_path):
    database = tmp_path / "runs.db"
    assert cli("import", tmp_path / "runs", "--json", ledger=database)["imported"] == 2
    assert "2 entries" in cli("export", tmp_path / "out", ledger=database)
    assert cli("export", tmp_path / "out.csv", "--json", ledger=database)["exported"] == 2
    assert cli("verify", "--strict", "--json", ledger=tmp_path / "out")["entries"]["reflection"] == 2


def test_an_import_says_when_its_runs_will_not_be_recalled(cli, tmp_path):
    assert "--trust" in cli("import", tmp_path / "runs", ledger=tmp_path / "a.db")
    assert "--trust" not in cli("import", tmp_path / "runs", "--trust", ledger=tmp_path / "b.db")


def test_verify_fails_on_a_warning_only_when_strict(cli, tmp_path):
    file = tmp_path / "runs/reflection.json"
    file.write_bytes(file.read_bytes().replace(b"costs", b"expenses"))
    assert "checksum does not match" in cli("verify") == cli("verify", "--strict", code=1)
    assert "0 warning(s)" in cli("verify", "--fix", "--strict")


@pytest.mark.parametrize("command", READERS)
def test_what_a_model_wrote_cannot_drive_the_terminal(cli, book, command):
    text = "[bold]a\x1b[2J\x1b]0;x\x07\r\x9b\u202e\ud83d"
    attempts = [{"number": text, "strategy": text, "output": text, "issues": [text]}]
    run_id = book.get("R-001").run_id
    record(book, text, text, run_id=run_id, name=text, lesson=text, attempts=attempts, goal_id=text, own={text: 1})
    shown = cli(*command)
    assert "[bold]a\\x1b[2J" in shown and not set(shown) & set("\x1b\x07\r\x9b\u202e\ud83d")
    assert "\\u001b[2J" in json.dumps(cli(*command, "--json"))


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (("show", "R-404"), 1, "was not found"),
        (("log", "--kind", "runs"), 2, "Use one of: profile"),
        (("log", "--outcome", "good"), 2, "Use one of: success"),
        (("stats", "--since", "soon"), 2, "Write it as 2025-11-03"),
        (("feedback", "R-001"), 2, "says nothing"),
        (("export", "copy.db"), 2, "folder or a .csv file"),
        (("import", "no/such/folder"), 1, "no ledger at"),
        (("log", "--limt", "3"), 2, "--limit"),
    ],
)
def test_a_mistake_gets_its_remedy(cli, arguments, code, message):
    assert message in cli(*arguments, code=code)


@pytest.mark.parametrize("command", READERS)
def test_a_mistyped_or_damaged_ledger_is_not_shown_as_empty(cli, tmp_path, command):
    assert "no ledger at" in cli(*command, ledger=tmp_path / "typo.db", code=1)
    assert not (tmp_path / "typo.db").exists()
    (tmp_path / "runs/goal.json").write_text("{\noops")
    assert "goal.json line 2" in cli(*command, code=1)


def test_a_bug_is_one_line_without_secrets_unless_the_traceback_is_asked_for(book, monkeypatch):
    monkeypatch.setattr(Ledger, "stats", lambda self: {}["password=hunter22"])
    result = CliRunner().invoke(build_app(), ["stats", "-l", book.location], catch_exceptions=False)
    assert result.exit_code == 1 and "unexpected KeyError" in result.stderr and "hunter22" not in result.stderr
    with pytest.raises(KeyError):
        CliRunner().invoke(build_app(), ["--traceback", "stats", "-l", book.location], catch_exceptions=False)


def test_the_command_starts_without_langgraph_and_prints_json_on_an_ascii_terminal(book):
    command = [sys.executable, "-X", "importtime", "-m", "reflectory", "log", "--json"]
    environment = os.environ | {"REFLECTORY_LEDGER": book.location, "PYTHONIOENCODING": "ascii"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert json.loads(result.stdout)[0]["notes"] == "✅"
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"langgraph", "langchain_core", "langchain_openai", "psycopg"}


@pytest.mark.parametrize("name", ["mine.csv", "mine.ics"])
def test_an_export_replaces_an_earlier_one_but_no_file_of_the_users_own(cli, tmp_path, name):
    (tmp_path / name).write_text("mine")
    cli("export", tmp_path / name, code=2)
    assert (tmp_path / name).read_text() == "mine"
    cli("export", tmp_path / name, "--overwrite")
    cli("export", tmp_path / name)
