"""Small models copy the prompt's fences into their answers."""

import pytest

from reflectory import Agent, Limits, checks
from reflectory.testing import ScriptedModel


def retried(reply, task="Name a city"):
    agent = Agent(ScriptedModel(["Lyon", reply]), checks=[checks.matches("Paris")], limits=Limits(attempts=2))
    return agent.run(task)


@pytest.mark.parametrize(
    "reply", ["<feedback>\nSay Paris.\n</feedback>\nParis", "<feedback>\nParis", "Paris</feedback>"]
)
def test_a_copied_fence_is_no_part_of_the_answer(reply):
    assert retried(reply).unwrap() == "Paris"


def test_a_reply_that_only_repeats_the_feedback_cannot_pass_the_check_that_it_quotes():
    result = retried("<feedback>\nThe answer must match Paris.\n</feedback>")
    assert not result.ok
    assert "nothing outside the tags" in result.attempts[1].feedback
    assert result.attempts[0].feedback in result.attempts[1].feedback


def test_a_tag_that_the_user_asked_for_or_the_prompt_lacks_stays():
    assert (
        retried("<feedback>Paris</feedback>", "Name a city in <feedback> tags").output == "<feedback>Paris</feedback>"
    )
    assert retried("<sources>Paris</sources>").output == "<sources>Paris</sources>"


@pytest.mark.parametrize(
    "reply",
    [
        "<review><feedback>Paris is great</feedback></review>",
        "Paris: <review><feedback>Great</feedback></review>",
        "Paris:\n<review>\n<feedback>\nGreat\n</feedback>\n</review>",
        "Paris:\n```xml\n<feedback>\nGreat\n</feedback>\n```",
        '{"city": "Paris", "html": "<feedback>Great</feedback>"}',
        "Paris has a <feedback> element.",
    ],
)
def test_the_answers_own_markup_stays(reply):
    assert retried(reply).unwrap() == reply
