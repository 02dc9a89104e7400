import pytest
from pydantic import BaseModel

from reflectory import Agent, UsageError, checks
from reflectory.ledger.stores import memory
from reflectory.testing import ScriptedModel


class Invoice(BaseModel):
    total: float


def refund(order: str) -> str:
    """Refund an order."""
    return "done"


def test_a_taught_file_reaches_the_prompt_and_adds_nothing_the_second_time(tmp_path):
    (file := tmp_path / "labels.csv").write_text("text;label\nMy card is gone;lost\nI was charged twice;billing\n")
    model = ScriptedModel(["lost"])
    agent = Agent(model, checks=[checks.one_of("lost", "billing")])
    assert [agent.teach(file, task="text", expected="label") for _ in range(2)] == [2, 0]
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
        agent.teach([{"task": "one", **good}, {"task": "two", **bad}])
    assert list(agent.ledger.entries()) == []
    assert agent.teach([{"task": "one", **good}]) == 1


def test_two_answers_to_one_task_are_named_and_the_last_is_taught():
    agent, rows = Agent(ScriptedModel()), [{"task": "Card gone", "expected": label} for label in "ab"]
    with pytest.warns(UserWarning, match="row 1 and row 2"):
        assert [agent.teach(rows) for _ in range(2)] == [1, 0]
    assert agent.ledger.get("R-001").output == "b"


def test_more_than_a_ledger_in_memory_holds_is_refused_and_not_dropped(monkeypatch):
    monkeypatch.setitem(memory.LIMITS, "confirmed", 2)
    agent = Agent(ScriptedModel())
    agent.teach([{"task": "first", "expected": "a"}])
    with pytest.raises(UsageError, match=r"runs\.db"):
        agent.teach([{"task": task, "expected": "a"} for task in ("second", "third")])
    assert [entry.task for entry in agent.ledger.entries()] == ["first"]
