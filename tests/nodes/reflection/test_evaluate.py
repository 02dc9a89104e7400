"""Status, score and the check protocol."""

import math
import re

import numpy
import pytest
from reflection_samples import anything, calls_of, failing, grades, is_good, kinds

from reflectory import Agent, Limits, Plan, Step, Verdict, checks
from reflectory.testing import ScriptedModel

ONCE = Limits(attempts=1)


def checked_by(*functions, **options):
    return Agent(executor=lambda task: "answer", checks=functions, **options).run("Task")


@pytest.mark.parametrize(
    ("steps", "failed", "optional", "score", "status"),
    [
        (10, 0, False, 0.8, "success"),
        (10, 1, True, 1.0, "success"),
        (10, 1, False, 1.0, "partial_success"),
        (10, 2, True, 1.0, "partial_success"),
        (2, 1, False, 1.0, "partial_success"),
        (2, 0, False, 0.5, "partial_success"),
        (2, 0, False, 0.49, "failure"),
        (5, 3, True, 1.0, "failure"),
    ],
)
def test_status_follows_the_success_rate_and_the_answer(steps, failed, optional, score, status):
    tool, plan = failing(*[RuntimeError("down")] * failed), calls_of("fetch", steps, optional=optional)
    result = Agent(ScriptedModel(["a"]), tools=[tool], plan=plan, checks=[lambda _: score], limits=ONCE).run("Task")
    assert (result.status, result.reflection.success_rate) == (status, (steps - failed) / steps)
    assert result.reflection.metrics["outputs"] == steps - failed + 1


def test_missing_context_comes_before_every_other_status():
    result = Agent(ScriptedModel([{"steps": [], "missing": ["the year"]}]), plan=True).run("Revenue?")
    assert (result.status, result.stop_reason, result.usage.calls) == ("need_more_info", "needs_input", 1)
    assert result.reflection.metrics["sufficient"] == 0
    assert "the year" in result.why


def test_skipped_steps_count_against_the_success_rate():
    plan = Plan([Step(id="s1", tool="fetch"), Step(id="s2", tool="fetch", depends_on=["s1"])])
    agent = Agent(ScriptedModel(["a"]), tools=[failing(OSError("no"))], plan=plan, checks=[anything], limits=ONCE)
    result = agent.run("Task")
    assert (result.status, result.reflection.success_rate) == ("failure", 0)


@pytest.mark.parametrize(("returned", "rate"), [({"success": True}, 1), ({"success": False}, 0), (None, 0)])
def test_without_steps_the_rate_is_the_workers_flag(returned, rate):
    result = Agent(executor=lambda task: returned, checks=[anything], limits=ONCE).run("Task")
    assert (result.reflection.success_rate, result.status) == (rate, "success" if rate else "failure")


def test_the_score_is_the_mean_of_the_checks_and_the_judge():
    agent = Agent(ScriptedModel(["a", grades(0.8)]), checks=[anything, lambda _: 0.9], criteria=["kind"])
    assert agent.run("Task").score == pytest.approx(0.9)


def test_a_threshold_of_zero_is_honoured_for_the_agent_and_for_one_run():
    assert checked_by(lambda _: 0.0, threshold=0).ok
    assert Agent(ScriptedModel(["a", grades(0, 0, 0)])).run("Task", threshold=0).ok


def only_asserts(output):
    assert output


def raising(error):
    def raises(output):
        raise error

    return raises


def forgets_to_return(output) -> bool:
    pass


async def awaited(output):
    return True


@pytest.mark.parametrize(
    "check",
    [anything, only_asserts, awaited, lambda _: Verdict(True), lambda _: numpy.True_, lambda _: numpy.float32(0.9)],
)
def test_a_check_passes_by(check):
    assert checked_by(check).verified


@pytest.mark.parametrize(
    ("check", "feedback"),
    [
        (lambda _: False, ""),
        (lambda _: numpy.False_, ""),
        (lambda _: 0.79, ""),
        (lambda _: Verdict(False, score=1, feedback="Shorter"), "Shorter"),
        (raising(AssertionError("Shorter")), "Shorter"),
        (raising(ValueError("Shorter")), "Shorter"),
        (checks.check(raising(OSError("Shorter")), fails_on=OSError), "Shorter"),
    ],
)
def test_a_check_fails_by(check, feedback):
    result = checked_by(check, limits=ONCE)
    assert (result.ok, result.stop_reason, result.best.verdicts[0].feedback) == (False, "attempts", feedback)
    assert kinds(result.reflection) == ["failed_check"]


@pytest.mark.parametrize(
    "check",
    [
        raising(KeyError("total")),
        raising(SystemExit(0)),
        forgets_to_return,
        lambda output: re.search("absent", output),
        lambda _: "yes",
        lambda _: 1,
        lambda _: 1.5,
        lambda _: math.nan,
        lambda _: 10**5000,
        lambda _: Verdict("no"),
    ],
)
def test_a_bug_in_a_check_returns_the_answer_and_spends_no_retry(check):
    result = checked_by(check, anything)
    assert (result.output, result.status, result.stop_reason) == ("answer", "partial_success", "reflection_error")
    assert (len(result.attempts), result.verified, len(result.errors)) == (1, False, 1)


def test_a_check_that_never_returns_ends_at_its_own_limit(hang, run):
    agent = Agent(executor=str.upper, checks=[hang], limits=Limits(reflection_seconds=0.02))
    result = run(agent, "task")
    assert (result.output, result.stop_reason) == ("TASK", "reflection_error")
    assert "reflection_seconds" in result.errors[0]


@pytest.mark.parametrize(
    ("verdicts", "best"),
    [
        ([(False, 0.9), (True, 0.1)], 2),
        ([(False, 0.2), (False, 0.3), (False, 0.1)], 2),
        ([(False, 0.3), (False, 0.3), (False, 0.3)], 1),
    ],
)
def test_the_best_attempt_is_by_success_then_score_then_the_earliest(verdicts, best):
    result = Agent(ScriptedModel(["0", "1", "2"]), checks=[lambda output: Verdict(*verdicts[int(output)])]).run("Task")
    assert (result.best.number, result.score) == (best, verdicts[best - 1][1])


def test_passing_every_check_beats_a_higher_score_and_an_output_beats_none():
    model = ScriptedModel([RuntimeError("down"), "bad", "good", grades(0)])
    result = Agent(model, checks=[lambda output: Verdict(output == "good", 0.9)], criteria=["kind"]).run("Task")
    assert (result.output, result.score) == ("good", 0.45)
    assert Agent(ScriptedModel([RuntimeError("down"), "bad"]), checks=[is_good]).run("Task").output == "bad"


def test_the_summary_is_one_line_of_status_rate_counts_time_and_highlights():
    def fetch(n: int) -> dict:
        return {"type": ["document", "analysis"][n]}

    result = Agent(ScriptedModel(["Short."]), tools=[fetch], plan=calls_of("fetch", 2), checks=[anything]).run("Task")
    pattern = r"✅ Success;step success rate 100%;3 outputs;0 errors;[\d.]+s;📄 document;📊 analysis;📝 summary"
    assert re.fullmatch(pattern, result.summary.replace(" | ", ";"))


@pytest.mark.parametrize(
    ("reply", "score", "mark"), [({"steps": []}, 0.6, "⚠️"), ({"steps": []}, 0.1, "❌"), ({"missing": ["x"]}, 1.0, "ℹ️")]
)
def test_each_status_has_its_mark(reply, score, mark):
    agent = Agent(ScriptedModel([reply, "a"]), plan=True, checks=[lambda _: score], limits=ONCE)
    assert agent.run("Task").summary.startswith(mark)


def test_a_ledger_that_cannot_be_written_does_not_cost_the_answer(monkeypatch):
    agent = Agent(ScriptedModel(["good"]), checks=[is_good])
    monkeypatch.setattr(agent.ledger, "record_run", lambda *_, **__: raising(OSError("disk full"))(None))
    result = agent.run("Task")
    assert (result.ok, result.entry) == (True, None)
    assert "disk full" in result.errors[0]
