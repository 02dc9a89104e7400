"""What waits for a person, on the command line: each printed command works, and works once."""

import csv
import json
import shlex
import sys
from pathlib import Path

import pytest
from pages import MARKUP, Page
from shop import asks
from typer.testing import CliRunner

from reflectory.cli import build_app
from reflectory.ledger_tools import ledger_tools

APP = """
from shop import Shop, anything
from reflectory import Agent, Limits, checks, once
from reflectory.testing import ScriptedModel

shop, model, stores = Shop(), ScriptedModel(), {"ledger": "runs.db", "checkpointer": "threads.db"}

@once
def charge() -> str:
    "Charge the card."
    raise TimeoutError

agent = Agent(model, tools=[*shop.tools, charge], approve=["refund"], checks=[anything], **stores)
threadless = Agent(model, tools=[charge], checks=[anything], ledger="runs.db")
labels = {"executor": lambda task: task, "checks": [checks.one_of("lost")], "limits": Limits(attempts=1)}
failing, asking = Agent(**labels, ledger="runs.db"), Agent(**labels, **stores, on_give_up="ask")
"""
OWN = "--agent queue_app:agent"


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("LOGNAME", "lee")
    Path("queue_app.py").write_text(APP)
    yield __import__("queue_app")
    del sys.modules["queue_app"]


def cli(line, code=0):
    done = CliRunner().invoke(build_app(), shlex.split(line.removeprefix("reflectory ")))
    assert done.exit_code == code, done.output
    return done.output


def commands_in(output):
    return [line.strip() for line in output.splitlines() if line.startswith("  reflectory ")]


def test_the_command_that_run_prints_approves_its_own_call_and_not_the_next(app):
    app.model.replies += [asks("refund", order="A-1"), asks("refund", order="A-2"), "Done."]
    printed = cli(f"run Refund {OWN}", 3)
    approve, decline = commands_in(printed)
    assert "Waiting for approval | refund" in printed and "Needs more information" not in printed
    following = cli(approve, 3)
    assert "lee approved it" in cli(approve, 2) and "lee approved it" in cli(decline, 2)
    cli(f"{commands_in(following)[1]} --by ann --hint 'Too much'")
    shown = cli("show R-001 -l runs.db")
    assert app.shop.refunded == [("A-1", 100)]
    assert all(each in shown for each in ("lee approved it at 2", "ann declined it at 2", "said: Too much", "'A-2'"))


def test_a_hint_that_is_pasted_twice_is_taken_once(app):
    [hint] = commands_in(cli("run gone --agent queue_app:asking", 3))
    listed = cli("review --agent queue_app:asking")
    assert commands_in(listed) == [hint] and "| Give a hint or the answer" in listed
    assert "paused" in cli("log -l runs.db") and "Attempt 1 (first): failed" in cli("show R-001 -l runs.db")
    cli(hint, 3)
    assert "lee gave a hint" in cli(hint, 2)


def test_a_run_that_waits_for_approval_is_shown_so_everywhere(app):
    app.model.replies += [asks("orders", customer="Ann"), asks("refund", order=f"\x1b{MARKUP}")]
    ledger = app.agent.ledger
    task = ledger.add_task("Refund", goal_id=ledger.add_goal("Be fair").id)
    [paused] = results = app.agent.batch([{"task": "Refund", "context": "Policy " * 99 + "END", "source_id": task.id}])
    cli("report -l runs.db"), cli("export runs.csv -l runs.db")
    [show_goal] = (tool for tool in ledger_tools(ledger) if tool.name == "show_goal")
    pages = [Page(each) for each in (Path("report.html").read_text("utf-8"), paused, results, ledger)]
    whole = [cli("show R-001 -l runs.db"), cli("review -l runs.db"), Path("runs.csv").read_text("utf-8"), pages[0].text]
    brief = [cli("log -l runs.db"), show_goal.invoke({"goal_id": "G-001"}), paused.summary, paused.entry.notes]
    for text in (*whole, *brief, *(page.text for page in pages)):
        assert "for approval" in text and "\x1b" not in text
        assert not any(each in text for each in ("Needs more information", "need more info", ": failed", "✗"))
    assert all(paused.waiting[0].id in text and "onerror=alert(1)" in text for text in whole)
    assert pages[0].active == ["script"] and not any(page.active for page in pages[1:])
    assert "Policy END" in whole[0] and "orders(customer='Ann') →" in whole[0]


def test_review_prints_the_commands_that_settle_each_run_in_its_scope(app):
    app.model.replies += [asks("refund", order="A-1"), "Done."]
    app.agent.run("Refund", scope="a b"), app.failing.run("gone", scope="t")
    assert "--agent FILE.py:NAME" in commands_in(cli("review -l runs.db"))[0]
    approve, _, correct, wrong = commands_in(cli(f"review {OWN}"))
    cli(approve), cli(f"{wrong} --by ann")
    assert "ann found it wrong" in cli(correct, 2)
    assert app.shop.refunded == [("A-1", 100)] and "No run(s) wait" in cli("review -l runs.db")


def test_review_comes_in_pages(app):
    app.failing.batch(["a", "b", "c", "d"], concurrency=1)
    first, last = cli("review -l runs.db --limit 2"), cli("review -l runs.db --limit 2 --after R-002")
    assert "R-003" not in first and "--after R-002" in first
    assert "R-002" not in last and "R-004" in last and "--after" not in last


@pytest.mark.parametrize(("name", "command"), [("agent", "resume"), ("threadless", "feedback")])
def test_a_call_of_unknown_outcome_is_settled_by_the_command_that_review_prints(app, name, command):
    app.model.replies += [asks("charge"), "Charged."]
    getattr(app, name).run("Charge")
    happened, not_happened = commands_in(cli(f"review --agent queue_app:{name}"))
    cli(happened)
    assert happened.split()[1] == command and "lee said that the call took effect" in cli(not_happened, 2)


def test_a_sheet_that_approves_needs_the_agent(app):
    app.model.replies += [asks("refund", order="A-1"), "Done."]
    app.agent.run("Refund", scope="t")
    cli("review -l runs.db --export sheet.csv")
    [row] = csv.DictReader(Path("sheet.csv").read_text("utf-8-sig").splitlines())
    Path("sheet.csv").write_text(f"id,stamp,approve\n{row['id']},{row['stamp']},yes\n")
    assert "Add --agent" in cli("review -l runs.db --import sheet.csv", 2)
    assert "1 paused run(s) got their reply" in cli(f"review {OWN} --import sheet.csv --by ann")
    assert "got their reply" not in cli(f"review {OWN} --import sheet.csv")
    assert [each["by"] for each in json.loads(cli("show R-001 -l runs.db --json"))["decisions"]] == ["ann"]
    assert app.shop.refunded == [("A-1", 100)]


@pytest.mark.parametrize(
    ("stores", "is_erased"), [(OWN, True), ("-l runs.db --checkpointer threads.db", True), ("-l runs.db", False)]
)
def test_forget_erases_the_thread_or_says_that_it_did_not(app, stores, is_erased):
    app.model.replies += [asks("refund", order="A-1")]
    app.agent.run("Refund zanzibar", thread_id="t")
    printed = cli(f"forget R-001 {stores}")
    is_kept = any(b"zanzibar" in file.read_bytes() for file in Path().glob("threads.db*"))
    assert is_kept == ("may still hold" in printed) == (not is_erased)
