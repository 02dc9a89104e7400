"""The judge, the critic, and the issues and suggestions that come of them."""

import json

import pytest
from langchain_core.messages import AIMessage
from reflection_samples import anything, calls_of, critique, failing, grades, is_good, kinds, strategies

from reflectory import Agent, Limits
from reflectory.nodes.reflection import analyze
from reflectory.testing import ScriptedModel

ONCE = Limits(attempts=1)


@pytest.mark.parametrize(
    ("answer", "options", "judged"),
    [
        ("good", {}, True),
        ("good", {"checks": [is_good]}, False),
        ("good", {"checks": [is_good], "criteria": ["kind"]}, True),
        ("bad", {"checks": [is_good], "criteria": ["kind"]}, False),
        ("good", {"checks": [is_good], "judge": "always"}, True),
        ("bad", {"checks": [is_good], "judge": "always"}, True),
        ("good", {"criteria": ["kind"], "judge": False}, False),
        ("good", {"reflection": False}, False),
    ],
)
def test_the_judge_runs_when_it_pays(answer, options, judged):
    result = Agent(ScriptedModel([answer, grades(1, 1, 1)]), limits=ONCE, **options).run("Task")
    assert (result.usage.calls, result.ok) == (1 + judged, answer == "good")


def test_criteria_of_one_run_are_judged_even_without_reflection():
    result = Agent(ScriptedModel(["rude", grades(0)]), reflection=False).run("Task", criteria=["kind"])
    assert (result.ok, len(result.attempts), result.usage.calls) == (False, 1, 2)


def test_without_criteria_or_checks_the_judge_grades_three_defaults():
    result = Agent(ScriptedModel(["a", grades(1, 0.8, 0.6, confidence=0.4)])).run("Task")
    graded = " ".join(grade.criterion.lower() for grade in result.best.judgement.grades)
    assert all(word in graded for word in ("completeness", "accuracy", "relevance"))
    assert (result.ok, result.verified, result.score, result.best.judgement.confidence) == (True, False, 0.8, 0.4)


def test_a_failing_check_is_not_overruled_by_the_judge():
    result = Agent(ScriptedModel(["bad", grades(1, 1, 1)]), checks=[is_good], judge="always", limits=ONCE).run("Task")
    assert (result.ok, result.best.accepted) == (False, False)


def test_a_separate_judge_sees_the_evidence_and_its_reasons_reach_the_retry(run):
    model = ScriptedModel(["At noon.", "At nine."])
    judge = ScriptedModel(
        [grades(0.2, reason="Wrong hour", contradictions=["noon"], suggestions=["Reread"]), grades(1)]
    )
    agent = Agent(
        model, judge=judge, criteria=["gives the hour"], checks=[anything], tools=[failing()], plan=calls_of("fetch")
    )
    result = run(agent, "When?", context=["Opens at nine."])
    assert (result.output, result.usage.calls, set(result.usage.by_phase)) == ("At nine.", 4, {"answer", "judge"})
    assert all(seen in judge.prompts[0] for seen in ("Opens at nine.", "page 0", "anything", "At noon.", "When?"))
    assert "gives the hour" in model.prompts[0]
    assert all(told in model.prompts[1] for told in ("Wrong hour", "Reread"))
    assert kinds(result.attempts[0]) == ["quality", "quality"]


@pytest.mark.parametrize(
    "verdict",
    [
        "pass",
        "",
        "null",
        "{not json",
        {"passed": True, "score": 1},
        {"grades": {}},
        grades(1),
        grades(1, 1, 9),
        grades(1, 1, "NaN"),
        grades(1, 1, None),
        AIMessage(json.dumps(grades(1, 1, 1)), response_metadata={"finish_reason": "length"}),
    ],
)
def test_an_empty_or_unreadable_verdict_is_no_pass_and_costs_two_calls_at_most(verdict):
    judge = ScriptedModel([verdict] * 9)
    result = Agent(ScriptedModel(["a"]), judge=judge, criteria=["one", "two", "three"]).run("Task")
    assert (result.output, result.status, result.stop_reason) == ("a", "partial_success", "reflection_error")
    assert (len(judge.requests), len(result.attempts)) == (2, 1)
    assert "judge" in result.errors[0]


@pytest.mark.parametrize(
    "replies",
    [
        [f"Here:\n```json\n{json.dumps(grades(1))}\n```"],
        [f"<think>{json.dumps(grades(0))}</think>{json.dumps(grades(1))}"],
        [str(grades(1))],
        [{"grades": [{"criterion": "kind", "score": "1"}]}],
        ["Looks fine.", grades(1)],
        [ConnectionError("reset"), grades(1)],
    ],
)
def test_a_verdict_is_read_where_it_can_be(replies):
    assert Agent(ScriptedModel(["a", *replies]), criteria=["kind"]).run("Task").ok


def test_a_judge_that_hangs_ends_at_its_own_limit_and_the_answer_comes_back(hang):
    result = Agent(ScriptedModel(["a"]), judge=ScriptedModel([hang]), limits=Limits(reflection_seconds=0.02)).run(
        "Task"
    )
    assert (result.output, result.status, result.stop_reason) == ("a", "partial_success", "reflection_error")
    assert "time limit" in result.errors[0]


def test_critique_writes_a_reflection_on_the_evidence_and_the_retry_reads_it(run):
    model = ScriptedModel(["bad", critique("It was rude.", "Be polite", contradictions=["the price"]), "good"])
    result = run(Agent(model, checks=[is_good], strategy="critique"), "Task")
    assert (result.ok, strategies(result)) == (True, ["first", "critique"])
    assert "Say good" in model.prompts[1]
    assert all(told in model.prompts[2] for told in ("It was rude.", "Be polite", "Say good"))
    assert result.attempts[0].improvements[0] == "Be polite"
    assert "the price" in result.attempts[0].issue("quality").message


def test_no_critique_is_paid_for_when_no_retry_follows():
    assert (
        Agent(ScriptedModel(["bad"]), checks=[is_good], strategy="critique", limits=ONCE).run("Task").usage.calls == 1
    )


def test_when_only_the_critic_fails_the_rules_carry_on():
    critic = ScriptedModel([RuntimeError("down")])
    result = Agent(ScriptedModel(["bad", "good"]), checks=[is_good], critic=critic, strategy="critique").run("Task")
    assert (result.ok, result.stop_reason, len(critic.requests)) == (True, "accepted", 1)
    assert "critic" in result.errors[0]
    assert result.attempts[0].improvements


def test_a_models_suggestions_come_first_without_duplicates_and_five_at_most():
    model = ScriptedModel(["bad", critique("Off.", "One", "one.", "Two", "Three", "Four")])
    improvements = Agent(model, checks=[is_good], critic="always", limits=ONCE).run("Task").reflection.improvements
    assert (improvements[:4], len(improvements)) == (["One", "Two", "Three", "Four"], 5)


@pytest.mark.parametrize(
    ("replies", "options", "words"),
    [
        (["good"], {}, ["monitor", "feedback"]),
        (["bad"], {}, ["instructions", "validate the output"]),
        ([RuntimeError("down")], {}, ["validate the inputs", "handle the error"]),
        ([{"missing": ["x"]}], {"plan": True}, ["gather", "search"]),
    ],
)
def test_each_kind_of_issue_has_its_rules(replies, options, words):
    result = Agent(ScriptedModel(replies), checks=[is_good], limits=ONCE, **options).run("Task")
    assert all(word in " ".join(result.reflection.improvements).lower() for word in words)


def test_a_slow_attempt_is_an_issue_but_no_failure(monkeypatch):
    monkeypatch.setattr(analyze, "SLOW_SECONDS", 0)
    result = Agent(ScriptedModel(["good"]), checks=[is_good]).run("Task")
    assert (result.ok, kinds(result.reflection)) == (True, ["slow"])
    assert all(word in " ".join(result.reflection.improvements).lower() for word in ("cheaper", "cache", "parallel"))
