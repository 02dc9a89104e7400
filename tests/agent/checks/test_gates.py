"""The gates, from a whole run."""

import warnings

import pytest
from pydantic import BaseModel

from reflectory import Agent, Limits, checks
from reflectory.testing import ScriptedModel


class Total(BaseModel):
    total: float


@pytest.mark.parametrize("reply", ["null", "```json\nnull\n```"])
@pytest.mark.parametrize("given", [[], [lambda output: output is None]])
def test_null_is_an_answer_where_the_type_allows_it(reply, given):
    result = Agent(ScriptedModel([reply]), output=Total | None, checks=given).run("Find the total")
    assert (result.verified, result.unwrap(), len(result.attempts)) == (True, None, 1)


@pytest.mark.parametrize(
    ("kind", "wrong", "right"),
    [(list[int], "I cannot answer, see [1].", "[7]"), (Total, '{"total": NaN}', '{"total": 7}'), (float, "NaN", "7")],
)
def test_what_only_looks_like_a_value_gets_a_retry(kind, wrong, right):
    result = Agent(ScriptedModel([wrong, right]), output=kind).run("Count")
    assert (result.verified, result.text) == (True, right)


def test_feedback_that_is_copied_within_a_line_cannot_pass_the_check_that_it_quotes():
    def copy(messages):
        return "<feedback>" + messages[-1].text.split("<feedback>\n")[1].split("\n</feedback>")[0] + "</feedback>"

    agent = Agent(ScriptedModel(["Lyon", copy]), checks=[checks.matches("Paris")], limits=Limits(attempts=2))
    assert not agent.run("Name a city").ok


@pytest.mark.parametrize("changed", [False, True])
def test_another_check_of_the_same_name_is_noticed_on_resuming(tmp_path, changed):
    def agent(reply, check):
        options = {"checkpointer": tmp_path / "t.db", "on_give_up": "ask", "limits": Limits(attempts=1)}
        return Agent(ScriptedModel([reply]), checks=[check], **options)

    def strict():
        return lambda output: output == "Paris"

    assert agent("Lyon", strict()).run("Name a city", thread_id="t").question
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert agent("Paris", (lambda output: True) if changed else strict()).resume("t", hint="The capital").ok
    assert any("another check of the same name" in str(each.message) for each in caught) == changed
