import pytest
from pydantic import BaseModel

from reflectory import Agent, UsageError, checks
from reflectory.evaluation import teaching
from reflectory.nodes.runtime.jobs import drive
from reflectory.testing import ScriptedModel


def teach(agent, examples, **options):
    options = {"scope": None, "shared": False, "task": "task", "expected": "expected"} | options
    return drive(teaching.teach(agent._setup, examples, **options))


class Invoice(BaseModel):
    total: float


def refund(order: str) -> str:
    """Refund an order."""
    return "done"


def test_a_taught_file_reaches_the_prompt_and_adds_nothing_the_second_time(tmp_path):
    (file := tmp_path / "labels.csv").write_text("text;label\nMy card is gone;lost\nI was charged twice;billing\n")
    model = ScriptedModel(["lost"])
    agent = Agent(model, checks=[checks.one_of("lost", "billing")])
    assert [teach(agent, file, task="text", expected="label") for _ in range(2)] == [2, 0]
    assert agent.run("My wallet and card are gone").recalled == ["R-001"]
    assert "My card is gone" in model.prompts[0]
    assert agent.ledger.stats().tasks == 1


@pytest.mark.parametrize(
    ("options", "good", "bad", "cause"),
    [
        ({"checks": [checks.one_of("a", "b")]}, {"expected": "a"}, {"expected": "c"}, "not allowed"),
        ({"output": Invoice}, {"expected": {"total": 1}}, {"expected": {"totl": "x"}}, "output type"),
        ({}, {"expected": 0}, {"expected": " "}, "nothing under 'expected'"),
        ({"tools": [refund]}, {"calls": []}, {"calls": [{"tool": "refnd", "args": {}}]}, "no tool 'refnd'"),
        ({"tools": [refund]}, {"calls": "[]"}, {"calls": [{"name": "refund"}]}, 'no "tool"'),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_written(options, good, bad, cause):
    agent = Agent(ScriptedModel([]), **options)
    with pytest.raises(UsageError, match=f"row 2.*{cause}"):
        teach(agent, [{"task": "one", **good}, {"task": "two", **bad}])
    assert list(agent.ledger.entries()) == []
    assert teach(agent, [{"task": "one", **good}]) == 1
