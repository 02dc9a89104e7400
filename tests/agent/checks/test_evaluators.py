import asyncio

import pytest

from reflectory import checks
from reflectory.ledger.errors import ReflectoryError, UsageError


def exact(*, inputs, outputs, reference_outputs, **kwargs):
    return {"key": "exact", "score": outputs == reference_outputs, "comment": f"{inputs} is not {outputs}"}


def returning(result, **options):
    return checks.evaluator(lambda *, outputs: result, **options)


def test_an_evaluator_gets_the_task_and_reference_and_its_comment_is_the_feedback():
    check = checks.evaluator(exact, reference_outputs="4")
    assert check("4", task="2+2").passed
    assert check("5", task="2+2").feedback == "2+2 is not 5"


def test_an_async_evaluator_gets_the_sources():
    async def grounded(*, outputs, context):
        return {"score": outputs in context}

    assert asyncio.run(checks.evaluator(grounded)("b", context=["a", "b"])).passed


def test_a_comparison_that_names_no_inputs_is_given_none():
    assert checks.evaluator(lambda *, outputs, **kwargs: {"score": not kwargs})("x", task="t", context=["a"]).passed


def test_every_score_must_reach_the_threshold():
    results = [{"score": 1.0, "comment": "fine"}, {"score": 0.7, "comment": "vague"}]
    verdict = returning(results)("x")
    assert (verdict.passed, verdict.score, verdict.feedback) == (False, 0.85, "vague")
    assert returning(results, threshold=0.7)("x").passed
    assert not returning({"score": False}, threshold=0)("x").passed


@pytest.mark.parametrize("result", [None, [], {}, {"score": None}, {"score": 7}, {"score": float("nan")}, "good"])
def test_a_result_without_a_usable_score_is_a_broken_check(result):
    with pytest.raises(ReflectoryError, match="score"):
        returning(result)("x")


def test_an_evaluator_that_raises_is_broken_and_does_not_fail_the_answer():
    with pytest.raises(ReflectoryError, match="raised ValueError"):
        checks.evaluator(lambda *, outputs: int(outputs))("x")


def test_a_missing_reference_is_named_before_any_run():
    with pytest.raises(UsageError, match="reference_outputs"):
        checks.evaluator(exact)


def test_ordinary_checks_are_not_taken_for_evaluators():
    assert checks.is_evaluator(exact) and checks.is_evaluator(lambda inputs, outputs: True)
    assert not any(map(checks.is_evaluator, [lambda outputs: True, checks.is_json, len, "text"]))
