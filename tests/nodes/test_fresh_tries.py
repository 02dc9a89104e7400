import pytest
from mock_server import MockServer

from reflectory import Agent, Verdict, checks
from reflectory.testing import ScriptedModel

SMALL = {"reflectory_server": "llama.cpp", "reflectory_small": True}


def in_metres(output):
    return Verdict(output == "good", feedback=f"{output} is in feet. Use metres, as in 240 m.")


@pytest.mark.parametrize("metadata", [None, SMALL])
def test_only_a_small_model_repairs_from_the_feedback_alone_and_with_variety(metadata):
    with MockServer(["FAILED-ANSWER", "good"]) as server:
        result = Agent(server.chat_model(metadata=metadata), checks=[in_metres]).run("Task")
    assert (result.ok, result.attempts[1].strategy) == (True, "repair")
    assert "Use metres" in server.prompts[1]
    assert ("FAILED-ANSWER" not in server.prompts[1]) == ("min_p" in server.requests[1]) == bool(metadata)


def test_a_resample_hears_the_feedback_but_not_the_answer_that_it_quotes():
    model = ScriptedModel(["4", "good"])
    Agent(model, checks=[in_metres], strategy="resample").run("Task")
    assert "… is in feet. Use metres, as in 240 m." in model.prompts[1]


def test_a_fresh_try_ends_with_just_the_requirements_that_were_broken():
    model = ScriptedModel(["apples", "apples and pears"])
    Agent(model, checks=[checks.contains("apples"), checks.contains("pears")], strategy="resample").run("Task")
    assert model.prompts[1].endswith('approach. Include "pears".')


@pytest.mark.parametrize(
    ("metadata", "requirement", "strategy"),
    [(SMALL, "Be metric.", "resample"), (SMALL, None, "repair"), (None, "Be metric.", "repair")],
)
def test_after_a_failed_repair_a_small_model_gets_just_the_stated_requirement(metadata, requirement, strategy):
    check = checks.check(in_metres, requirement=requirement)
    with MockServer(["5 ft", "a mile or so", "good"]) as server:
        result = Agent(server.chat_model(metadata=metadata), checks=[check]).run("Task")
    assert [attempt.strategy for attempt in result.attempts[1:]] == ["repair", strategy]
    assert "Use metres" in server.prompts[1]
    assert ("Use metres" in server.prompts[2]) == (strategy == "repair")
    assert server.prompts[2].endswith("Task\n\nBe metric.") == (strategy == "resample")
