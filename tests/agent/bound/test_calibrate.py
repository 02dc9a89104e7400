"""`calibrate` earns trust from cases with known answers, and from the ledger's own judged runs."""

import asyncio

import pytest
from bound_samples import CLEAR, Label, account, adding, always, bounded, guessing, messages, stream, sums
from embedding_samples import asks
from langchain.agents import create_agent

from reflectory import Agent, ReflectoryError, Report, UsageError
from reflectory.testing import ScriptedModel


@pytest.mark.parametrize("awaited", [False, True])
def test_a_team_with_labelled_history_starts_trusted(awaited):
    agent, cases = bounded(max_error=0.05), sums(60)
    report = asyncio.run(agent.acalibrate(cases, progress=False)) if awaited else agent.calibrate(cases, progress=False)
    assert (type(report), report.accuracy, [row.task for row in report.rows]) == (Report, 1, [c["task"] for c in cases])
    assert (agent.review(everything=True), agent.run("99 + 0").ok) == ([], True)


def test_a_worker_that_fails_its_cases_is_not_trusted():
    agent = bounded(lambda task: guessing(task) if task[1] in "159" else adding(task), max_error=0.05)
    assert agent.calibrate(sums(80, 10), progress=False).accuracy == 0.7
    assert (account(agent), "never" in agent.run("99 + 0").why) == (None, True)


def test_each_case_is_run_before_it_is_learned_and_then_the_ledger_answers():
    agent = Agent(model := always('"returns"'), output=Label, judge=False, max_error=0.1)
    report = agent.calibrate(sorted(messages(80), key=lambda case: case["expected"]), progress=False)
    assert 0.5 < report.accuracy < 0.9
    asked, result = len(model.requests), agent.run(CLEAR)
    assert (result.unwrap(), result.source, len(model.requests), asked < 45) == ("billing", "ledger", asked, True)


def test_the_same_cases_count_once_however_often_they_are_given():
    agent = bounded()
    agent.calibrate(sums(30), progress=False)
    once = account(agent)
    agent.calibrate(sums(30) * 3, progress=False)
    assert (account(agent), once.balance) == (once, pytest.approx(2))


def test_corrected_cases_replace_what_they_said_before():
    (agent := bounded()).calibrate(sums(40), progress=False)
    agent.calibrate([case | {"expected": "none"} for case in sums(40)], progress=False)
    assert (account(agent).balance <= 0, agent.run("99 + 0").ok) == (True, False)


def test_a_restart_counts_the_same_cases_again_each_time():
    agent = bounded()
    for restart in (False, True, True):
        agent.calibrate(sums(30), restart=restart, progress=False)
        assert account(agent).balance >= 2


def test_cases_raise_the_balance_only_so_far():
    (agent := bounded()).calibrate(sums(100), progress=False)
    assert account(agent).balance == pytest.approx(10)


@pytest.mark.parametrize("way", ["tools", "executor"])
def test_no_tool_acts(way):
    made = []

    def refund(order: str) -> str:
        """Refund an order."""
        made.append(order)
        return "done"

    model = ScriptedModel([asks("refund", {"order": "A-1"}), "Done."] * 9)
    options = {"model": model, "tools": [refund]} if way == "tools" else {"executor": create_agent(model, [refund])}
    agent = Agent(max_error={"answer": 0.1}, judge=False, **options)
    assert len(agent.calibrate([{"task": "Refund A-1", "expected": "Done."}], progress=False).rows) == 1
    assert (made, agent.review()) == ([], [])


def test_after_a_change_the_judged_runs_say_what_the_new_worker_is_worth():
    stream(old := bounded(audit=1), sums(40))
    good, bad = (
        bounded(lambda task, fn=fn: fn(task), ledger=old.ledger, instructions=fn.__name__) for fn in (adding, guessing)
    )
    assert (good.calibrate(progress=False).accuracy, bad.calibrate(progress=False).accuracy) == (1, 0)
    assert (good.run("7 + 0").claims[0].chance < 0.5, bad.run("7 + 0").ok) == (True, False)
    assert len(list(old.ledger.entries())) == 42


def test_the_ledgers_runs_are_thinned_to_a_fair_sample():
    def fails_the_hard(task):
        return "I cannot say" if "hard" in task else "yes"

    tasks = [{"task": f"{'easy' if number % 10 else 'hard'} {number}", "expected": "yes"} for number in range(300)]
    results = stream(agent := bounded(fails_the_hard, max_error=0.05, audit=0.2), tasks)
    judged = [result for result in results if result.needs_review]
    for result in results:  # What people volunteer is no sample either.
        agent.feedback(result.entry.id, answer="yes")
    report = agent.calibrate(progress=False)
    assert sum("hard" in result.task for result in judged) / len(judged) > 0.2
    assert (0.8 < report.accuracy < 0.97, len(report.rows) < len(judged)) == (True, True)


def test_runs_that_reviewers_skipped_count_against_it():
    unbounded = bounded(lambda task: "-1" if task[1] in "159" else adding(task), max_error=None)
    for result in stream(unbounded, sums(80, 10)):
        if result.output != "-1":
            unbounded.feedback(result.entry.id, correct=True)
    agent = bounded(unbounded._setup.workers[0].given, ledger=unbounded.ledger, instructions="Add.")
    with pytest.warns(UserWarning, match="23 of the 79 runs"):
        agent.calibrate(progress=False)
    assert not agent.run("99 + 0").ok


def test_only_a_restart_clears_a_debt():
    (agent := bounded(audit=1)).calibrate(sums(30), progress=False)
    audits = stream(agent, sums(15, 100), reviews=False)
    for result in audits[1:]:
        agent.feedback(result.entry.id, correct=False)
    agent.calibrate(sums(10, 200), progress=False)
    assert account(agent).balance < -9
    agent.calibrate(sums(30), restart=True, progress=False)
    restarted = account(agent)
    agent.feedback(audits[0].entry.id, correct=False)
    assert (account(agent), restarted.balance >= 1) == (restarted, True)


def test_an_outage_stops_it_and_keeps_what_was_done():
    class Refused(Exception):
        status_code = 401

    agent = Agent(ScriptedModel(["0"] * 4 + [Refused("bad key")] * 40), max_error=0.1, judge=False)
    with pytest.raises(ReflectoryError, match=r"stopped after 4 of 30 cases.*bad key"):
        agent.calibrate(sums(30), progress=False)
    assert len(list(agent.ledger.entries())) == 4


@pytest.mark.parametrize(
    ("agent", "arguments", "cause"),
    [
        ({"max_error": None}, {"cases": sums(2)}, "max_error="),
        ({}, {}, "no fair sample"),
        ({}, {"cases": [*sums(2), {"task": "3 + 0"}]}, "Nothing was run"),
        ({}, {"cases": sums(2), "restart": "no"}, "restart"),
        ({}, {"cases": sums(2), "concurrency": 0}, "concurrency"),
    ],
)
def test_misuse_is_refused_before_anything_is_run(agent, arguments, cause):
    with pytest.raises(UsageError, match=cause):
        (made := bounded(lambda task: pytest.fail("It was run."), **agent)).calibrate(**arguments)
    assert not list(made.ledger.entries())
