import json
import sys
from pathlib import Path

import pytest
from mock_server import MockServer
from typer.testing import CliRunner

from reflectory import Ledger
from reflectory.cli import build_app

APP = """
from reflectory import Agent, Limits, checks

def made(work, **more):
    labels = checks.one_of("even", "odd")
    return Agent(executor=work, checks=[labels], limits=Limits(attempts=1), ledger="runs.db", **more)

good = made(lambda task: "odd" if int(task) % 2 else "even")
bounded = made(lambda task: "odd" if int(task) % 2 else "even", max_error=0.25, learn=False)
bad = made(lambda task: "odd")
mute = made(lambda task: "\\x1b[31mno idea")
flaky = made(lambda task: 1 / 0 if task == "3" else "odd" if int(task) % 2 else "even")
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("parity.py").write_text(APP)
    Path("cases.csv").write_text("task,expected\n" + "".join(f"{n},{['even', 'odd'][n % 2]}\n" for n in range(20)))
    yield
    sys.modules.pop("parity", None)


def command(line, code=0):
    done = CliRunner().invoke(build_app(), line.split())
    assert done.exit_code == code, done.output
    return done


def said(line, code=0):
    return " ".join(command(line, code).output.split())


def test_eval_prints_the_report_and_gates_on_accuracy():
    printed = said("eval cases.csv --agent parity.py:bad --min-accuracy 0.5")
    assert "Accuracy 50.0% 10 of 20; 95% interval 29.9% to 70.1% False successes 10" in printed
    assert "CASES EXPECTED ANSWERED 10 even odd" in printed
    assert "50.0% is below 60.0%" in said("eval cases.csv --agent parity.py:bad --min-accuracy 0.6", 1)
    assert "0 to 1" in said("eval cases.csv --agent parity.py:bad --min-accuracy 60", 2)
    assert "\x1b" not in said("eval cases.csv --agent parity.py:mute")


@pytest.mark.filterwarnings("ignore:.*could not be judged")
def test_eval_gates_on_a_saved_report_and_keeps_it_when_it_fails():
    command("eval cases.csv --agent parity.py:good --save base.json --save page.html")
    saved, against = Path("base.json").read_text(), "eval cases.csv --baseline base.json --agent parity.py:"
    assert json.loads(command(f"{against}good --json").stdout)["comparison"]["verdict"] == "unclear"
    assert "worse: -50.0 points" in said(f"{against}bad --save base.json", 1)
    assert "1 of 20 cases could not be judged" in said(f"{against}flaky", 1)
    assert Path("base.json").read_text() == saved and "right on 20 of 20" in Path("page.html").read_text("utf-8")
    Path("cases.csv").write_text("task,expected\n77,odd\n")
    assert "'77'" in said(f"{against}good", 2)


@pytest.mark.filterwarnings("ignore:.*could not be judged", "ignore:.*not run")
def test_eval_takes_a_model_and_fails_when_no_case_is_answered():
    line = "eval cases.csv --model openai:m --check parity.py:bool --base-url"
    Path("parity.py").write_text("bool = bool")
    with MockServer(then="odd") as server:
        assert "Accuracy 50.0%" in said(f"{line} {server.url}")
    with MockServer() as server:
        assert "20 of 20 cases could not be judged" in said(f"{line} {server.url}", 1)
    assert not Path(".reflectory").exists()


def test_teach_needs_no_model_and_adds_nothing_the_second_time():
    assert "Taught 20 example(s) to 'sums'" in said("teach cases.csv --name sums --scope t")
    assert json.loads(command("teach cases.csv --name sums --scope t --json").stdout) == {"examples": 20, "taught": 0}
    assert [memory.text for memory in Ledger(".reflectory").recall("7", name="sums", scope="t")] == ["odd"]
    assert "R-020" in said("log") and "No agent runs" in said("stats")


def test_teach_with_an_agent_names_the_line_of_a_label_that_it_lacks():
    Path("cases.csv").write_text("n;label\n1;odd\n2;evn\n")
    assert "cases.csv line 3" in said("teach cases.csv --task n --expected label --agent parity.py:good", 2)
    assert "Columns found: 'n', 'label'" in said("teach cases.csv", 2)
    assert list(Ledger("runs.db").entries()) == []


def test_a_sheet_settles_runs_of_every_scope_and_the_statistics_show_both_figures():
    sys.path.insert(0, ".")
    parity = __import__("parity")
    parity.mute.run("1", scope="t"), parity.bad.run("2"), parity.bad.run("3")
    listed = said("review -l runs.db")
    assert "R-001 t 1" in listed and "R-002" not in listed and "\x1b" not in listed
    command("review -l runs.db --all --export sheet.csv")
    Path("sheet.csv").write_text("id,correct,answer\nR-001,,od\nr-2,no,\nR-003,yes,\n")
    assert "line 2" in said("review --agent parity.py:good --import sheet.csv", 2)
    assert "not allowed" in said("feedback R-002 --answer od --agent parity.py:good", 2)
    Path("sheet.csv").write_text(Path("sheet.csv").read_text().replace(",od", ",odd"))
    assert "Took 3 new verdict(s)" in said("review --agent parity.py:good --import sheet.csv")
    assert json.loads(command("review -l runs.db --all --json").stdout) == []
    assert "Passed its checks 67% of 3 checked Right, by people's verdicts 33% of 3 judged" in said("stats -l runs.db")


def test_calibrate_prints_the_report_and_the_balance_that_it_earned_for_one_scope():
    Path("history.csv").write_text("text,label\n" + "".join(f"{n},{['even', 'odd'][n % 2]}\n" for n in range(40)))
    line = "calibrate history.csv --agent parity.py:bounded --task text --expected label --scope acme"
    printed = said(line)
    agent = sys.modules["parity"].bounded
    result = agent.run("101", scope="acme")
    assert result.ok and not agent.run("101").ok
    assert "Accuracy 100.0% 40 of 40" in printed
    assert printed.endswith(f"{result.claims[0].balance:.2f}. Answers that are sure enough go out without a person.")
    assert json.loads(command(f"{line} --restart --json").stdout)["account"]["balance"] >= 1


def test_calibrate_without_a_file_takes_the_ledgers_judged_runs():
    assert "no fair sample" in said("calibrate --agent parity.py:bounded", 2)
    agent = sys.modules["parity"].bounded
    agent.feedback(agent.run("1").entry.id, correct=True)
    printed = said("calibrate --agent parity.py:bounded")
    assert "1 of 1" in printed and "The balance is 0.00. No account is open yet" in printed


def test_calibrate_refuses_what_it_can_before_it_loads_a_model():
    assert "Give --max-error" in said("calibrate cases.csv", 2)
    assert "label" in said("calibrate cases.csv --max-error 0.1 --expected label", 2)
    assert "max_error=" in said("calibrate cases.csv --agent parity.py:good", 2)


@pytest.mark.parametrize("verb", ["eval --json", "eval", "calibrate --json"])
def test_a_printed_report_holds_no_secrets(verb):
    Path("cases.csv").write_text("task,expected\nMy password: Tr0ub4dor&3,even\n")
    printed = said(f"{verb} cases.csv --agent parity.py:{'bounded' if 'calibrate' in verb else 'bad'}")
    assert "[REDACTED]" in printed and "Tr0ub4dor" not in printed
