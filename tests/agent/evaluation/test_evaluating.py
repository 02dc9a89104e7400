import asyncio
import json
import operator
import re
import threading
from decimal import Decimal
from typing import Literal

import pandas as pd
import pytest
from langchain_core.messages import AIMessage
from langgraph.types import interrupt
from pages import Page
from pydantic import BaseModel

from reflectory import Agent, Limits, Plan, Policy, Report, Step, UsageError, Verdict, checks
from reflectory.testing import ScriptedModel

CASES = [
    {"task": "My card is gone", "expected": "lost"},
    {"task": "I was charged twice", "expected": "billing"},
    {"task": "Somebody took my card", "expected": "lost"},
    {"task": "What is this fee?", "expected": "billing"},
]
LABELS = checks.one_of("lost", "billing")


class Address(BaseModel):
    city: str


class Invoice(BaseModel):
    total: float
    to: Address


def scripted(*replies, **options):
    model = ScriptedModel(replies)
    return Agent(model, **{"checks": [LABELS], "limits": Limits(attempts=1)} | options), model


def echo(**options):
    return Agent(executor=lambda task: task, judge=False, **options)


@pytest.fixture(params=["sync", "async"])
def evaluate(request):
    if request.param == "sync":
        return lambda agent, cases, **options: agent.evaluate(cases, **{"concurrency": 1} | options)
    return lambda agent, cases, **options: asyncio.run(agent.aevaluate(cases, **{"concurrency": 1} | options))


def test_a_report_tells_right_from_ok(evaluate):
    agent, _ = scripted("lost", "lost", "stolen", "billing")
    report = evaluate(agent, CASES)
    assert [(row.ok, row.right) for row in report.rows] == [(True, True), (True, False), (False, False), (True, True)]
    assert (report.accuracy, report.false_successes, report.errors, report.usage.calls) == (0.5, 1, 0, 4)
    assert report.interval == pytest.approx((0.1500, 0.8500), abs=1e-4)
    assert report.confusion == {"billing": {"lost": 1, "billing": 1}, "lost": {"lost": 1, "stolen": 1}}


def test_it_recalls_other_tasks_but_never_its_own_and_leaves_the_ledger_as_it_was(evaluate):
    model = ScriptedModel(["?"] * 3)
    agent = Agent(model, checks=[checks.check(bool, proves=True)])
    agent.teach([{"task": "Code of the red door", "expected": "RED-71"}, {"task": "Code of a door", "expected": "X-2"}])
    agent.feedback(agent.run("Code of the red door").entry.id, answer="RED-71", note="The red door has RED-71")
    before = [entry.to_dict() for entry in agent.ledger.entries()]
    evaluate(agent, [{"task": "code of the RED door?", "expected": "RED-71"}, {"task": "Hi", "expected": "Y-9"}])
    assert "X-2" in model.prompts[1] and "RED-71" not in model.prompts[1] and "Y-9" not in model.prompts[2]
    assert [entry.to_dict() for entry in agent.ledger.entries()] == before


def test_a_case_is_told_from_the_same_task_on_other_data():
    model = ScriptedModel(["?"])
    agent = Agent(model, judge=False)
    cases = [{"task": "Find the total", "context": f"Invoice total {n}", "expected": f"T{n}"} for n in (11, 22)]
    agent.teach(cases)
    agent.evaluate(cases[:1])
    assert "T22" in model.prompts[0] and "T11" not in model.prompts[0] and "total 11" in model.prompts[0]


def test_typed_outputs_are_compared_field_by_field():
    expected = {"total": 7, "to": {"city": "Bonn"}}
    agent, _ = scripted(expected | {"total": 7.0}, {"total": 8, "to": {"city": "Ulm"}}, output=Invoice, checks=[])
    cases = [{"task": "One", "expected": json.dumps(expected)}, {"task": "Two", "expected": Invoice(**expected)}]
    report = agent.evaluate(cases, concurrency=1)
    assert (report.accuracy, report.field_errors) == (0.5, {"total": 1, "to.city": 1})
    assert report.rows[1].output.to.city == "Ulm" and "to.city" in Page(report).text


@pytest.mark.parametrize(
    ("options", "output", "expected", "right"),
    [
        ({}, " 42\n", 42, True),
        ({}, "42", 42.0, True),
        ({}, "7", "007", False),
        ({}, "Café Uno", "Cafe\u0301\xa0Uno", True),
        ({}, "1", True, False),
        ({}, "paris", "Paris", False),
        ({}, '{"b": 1, "a": 2}', '{"a":2,"b":1}', True),
        ({"checks": [checks.one_of("lost", ignore_case=True)]}, "Lost", "lost", True),
        ({"output": bool}, "true", "TRUE", True),
        ({"output": int}, "0", 0, True),
        ({"output": Literal["a", "b"]}, "a", "b", False),
    ],
)
def test_equality_sees_through_how_a_value_was_written_and_no_further(options, output, expected, right):
    assert echo(**options).evaluate([{"task": output, "expected": expected}]).rows[0].right is right


@pytest.mark.parametrize(
    "options", [{}, {"output": int}, {"output": float}, {"output": Decimal}, {"output": Literal[16, 17]}]
)
@pytest.mark.parametrize(("output", "expected"), [("16", "16.00"), ("16.00", "16"), ("16", "1.6E+01"), ("17", "16.00")])
def test_a_number_is_judged_alike_from_a_file_and_from_its_frame(options, output, expected, tmp_path):
    (path := tmp_path / "cases.csv").write_text(f"task,expected\nHow many?,{expected}\n")
    agent = Agent(executor=lambda task: output, judge=False, limits=Limits(attempts=1), **options)
    from_file, from_frame = agent.evaluate(path), agent.evaluate(pd.read_csv(path))
    assert from_file.accuracy == from_frame.accuracy == (output != "17")
    assert from_file.compare(from_frame).changed == []


async def close(output, expected):
    return abs(int(output) - expected) <= 1


def asserts(output, expected):
    assert int(output) - expected < 2


@pytest.mark.parametrize(
    "score",
    [
        close,
        asserts,
        lambda output, expected: int(output == "1"),
        lambda output, expected: 0.9 if output == "1" else 0.5,
        lambda output, expected, result: Verdict(result.task == "1"),
    ],
)
def test_a_score_may_be_whatever_a_check_may(score, evaluate):
    report = evaluate(echo(), [{"task": "1", "expected": 0}, {"task": "5", "expected": 0}], score=score)
    assert [row.right for row in report.rows] == [True, False]


@pytest.mark.parametrize("score", [lambda o, e: 1 / 0, lambda o, e: "yes", lambda o, e: None, lambda o, e: 7])
def test_a_broken_score_is_no_success_and_loses_no_run(score):
    with pytest.warns(UserWarning, match="4 of 4 cases could not be judged.*score="):
        report = echo().evaluate(CASES, score=score)
    assert (report.accuracy, report.errors, report.rows[0].output) == (0, 4, CASES[0]["task"])


def test_a_run_without_an_answer_counts_as_wrong_and_is_reported():
    agent, _ = scripted("lost", RuntimeError("down"), on_give_up="raise")
    with pytest.warns(UserWarning, match="1 of 2 cases.*down"):
        report = agent.evaluate(CASES[:2], concurrency=1, score=operator.eq)
    assert (report.accuracy, report.errors, report.false_successes) == (0.5, 1, 0)


@pytest.mark.parametrize(
    ("cases", "options", "cause"),
    [
        ([{"text": "a", "label": "lost"}], {}, "no column 'task'.*'text', 'label'"),
        (pd.DataFrame({"task": ["a"], "label": ["lost"]}), {}, "no column 'expected'.*'task', 'label'"),
        (pd.DataFrame({"task": ["a", None], "expected": "lost"}, index=[4, 9]), {}, "row 9 .* nothing under 'task'"),
        ([*CASES, {"task": "a", "expected": "lsot"}], {}, "row 5.*not allowed"),
        ([], {}, "no cases"),
        (["a"], {}, "row 1 is a str"),
        (CASES, {"expected": "task"}, "give its answer away"),
        (CASES, {"score": lambda output: True}, "score= takes"),
        (CASES, {"scor": None}, "no option 'scor'"),
        ("missing.csv", {}, "missing.csv cannot be read"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_is_called(cases, options, cause):
    agent, model = scripted()
    with pytest.raises(UsageError, match=cause):
        agent.evaluate(cases, **options)
    assert model.requests == []


def test_cases_run_side_by_side_under_a_progress_bar_and_keep_a_frames_index(capsys, evaluate):
    together = threading.Barrier(2, timeout=60)
    agent = Agent(executor=lambda task: (together.wait(), task)[1], judge=False)
    frame = pd.DataFrame({"text": ["a", "b"], "label": ["a", "c"]}, index=[7, 3])
    report = evaluate(agent, frame, task="text", expected="label", concurrency=2, progress=True)
    assert report.to_dataframe()["right"].to_dict() == {7: True, 3: False}
    assert "2/2" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:.*could not be judged")
def test_tools_really_run_and_a_pause_leaves_no_thread(tmp_path):
    made = []

    def refund(order: str) -> str:
        """Refund an order."""
        made.append(order if order == "O-1" else interrupt("May I?"))
        return "done"

    def report_of(order):
        plan = Plan([Step(id="s1", tool="refund", args={"order": order})])
        agent = Agent(ScriptedModel(["Done."]), tools=[refund], plan=plan, judge=False, checkpointer=tmp_path / "t.db")
        with pytest.warns(UserWarning, match=r"really runs the agent's tools \(refund\)"):
            report = agent.evaluate([{"task": "Refund", "calls": [{"tool": "refund", "args": {"order": order}}]}])
        assert list(agent._launcher.saver.list(None)) == []
        return report

    assert (report_of("O-1").accuracy, report_of("O-2").accuracy, made) == (1, 0, ["O-1"])
    assert "Tools really ran: refund" in Page(report_of("O-1")).text


def test_a_call_that_waits_for_approval_is_not_made():
    made = []

    def refund(order: str) -> str:
        """Refund an order."""
        made.append(order)
        return "done"

    calls = [AIMessage("", tool_calls=[{"name": "refund", "args": {"order": order}, "id": "c"}]) for order in "ab"]
    approve = {"refund": lambda call: call.args["order"] == "b"}
    agent = Agent(ScriptedModel([calls[0], "Done.", calls[1]]), tools=[refund], approve=approve, judge=False)
    cases = [{"task": f"Refund {order}", "calls": [{"tool": "refund", "args": {"order": order}}]} for order in "ab"]
    with pytest.warns(UserWarning, match="really runs"):
        report = agent.evaluate(cases, concurrency=1)
    assert (made, report.errors) == (["a"], 0)
    assert [(row.right, row.stop_reason) for row in report.rows] == [(True, "unchecked"), (True, "needs_input")]


def test_a_case_brings_its_history_and_image_and_recalls_no_other_images_answer():
    def case(picture, answer):
        image = {"type": "image", "base64": picture, "mime_type": "image/png"}
        return {"task": "Name it", "context": image, "history": '[["user", "Be brief"]]', "expected": answer}

    model = ScriptedModel(["?", "?"])
    agent = Agent(model, judge=False)
    assert agent.teach([case("AAAA", "Aardvark"), case("BBBB", "Badger")]) == 2
    agent.evaluate([case("AAAA", "Aardvark")])
    assert "AAAA" in str(model.requests[0]) and "Be brief" in model.prompts[0]
    assert "Aardvark" not in model.prompts[0] and "Badger" not in model.prompts[0]
    assert agent.run("Name it", context=[case("BBBB", "")["context"]]).recalled == ["R-002"]


def test_a_saved_report_reads_back_without_its_secrets_and_replaces_no_other_file(tmp_path):
    cases = [*CASES, {"task": "My password=hunter2-x9 fails", "expected": "lost"}]
    report = scripted(*["lost"] * 5)[0].evaluate(cases)
    for _ in range(2):
        report.save(tmp_path / "report.json")
    loaded = Report.load(tmp_path / "report.json")
    assert (loaded.rows[:4], loaded.usage, loaded.confusion) == (report.rows[:4], report.usage, report.confusion)
    assert report.compare(loaded).changed == [] and "hunter2" not in (tmp_path / "report.json").read_text()
    (tmp_path / "mine.json").write_text("[1]")
    for call in (report.save, Report.load):
        with pytest.raises(UsageError, match=r"mine\.json"):
            call(tmp_path / "mine.json")
    assert (tmp_path / "mine.json").read_text() == "[1]"


@pytest.mark.parametrize("redact", [True, False, lambda text: re.sub(r"\d", "#", text)])
def test_redaction_neither_lets_a_case_recall_itself_nor_spoils_a_saved_report(redact, tmp_path):
    agent, model = scripted("lost", policy=Policy(redact=redact))
    cases = [{"task": "Card 4242 and password=hunter2-x9 are gone", "expected": "lost"}]
    agent.teach(cases)
    (report := agent.evaluate(cases)).save(tmp_path / "report.json")
    assert model.prompts[0].count("are gone") == 1
    loaded = Report.load(tmp_path / "report.json")
    assert report.compare(loaded).changed == [] and ("4242" in loaded.rows[0].task) != callable(redact)


def test_users_text_stays_text_in_every_display(tmp_path):
    markup = "<script>alert(1)</script>"
    cases = [{"task": markup, "expected": markup + "!"}] * 2
    wrong, right = echo().evaluate(cases, name=markup), echo().evaluate(cases, score=lambda o, e: True)
    wrong.save(tmp_path / "page.html")
    for html in (each._repr_html_() for each in (wrong, right.compare(wrong), wrong.chart(right))):
        assert "<script" not in html and "&lt;script&gt;" in html
    assert "<script" not in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_the_display_shows_the_wrong_cases_with_their_attempts():
    agent, _ = scripted("stolen", "billing", limits=Limits(attempts=2))
    text = Page(agent.evaluate(CASES[:1])).text
    assert "My card is gone lost billing false success Attempt 1 first stolen" in text and "is not allowed" in text


def test_a_label_that_a_spreadsheet_gave_decimals_is_that_label(tmp_path):
    (path := tmp_path / "cases.csv").write_text("task,expected\n16,16.00\n2.0,2.0\n2,2.0\n")
    report = echo(checks=[checks.one_of("16", "2", "2.0")]).evaluate(path)
    assert [row.right for row in report.rows] == [True, True, False]
