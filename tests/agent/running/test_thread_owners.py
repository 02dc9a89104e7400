"""A thread stays with its scope, and a run with its ledger."""

import pytest
from embedding_samples import is_four, said

from reflectory import Agent, Limits
from reflectory.ledger import NotFoundError
from reflectory.testing import ScriptedModel

WAYS = {
    "run": lambda agent, scope: agent.run("Task", thread_id="1", scope=scope),
    "graph": lambda agent, scope: agent.graph.invoke(
        said("Task"), {"configurable": {"thread_id": "1", "scope": scope}}
    ),
}


@pytest.mark.parametrize("other", ["b", None])
@pytest.mark.parametrize("way", WAYS)
def test_another_scope_can_neither_read_nor_overwrite_a_thread(way, other):
    model = ScriptedModel(["4", "4"])
    agent = Agent(model, checks=[is_four], checkpointer=":memory:")
    WAYS[way](agent, "a")
    with pytest.raises(NotFoundError, match="not found in this scope"):
        WAYS[way](agent, other)
    WAYS[way](agent, "a")
    assert len(model.prompts) == 2


def test_resuming_on_another_ledger_is_warned_of(tmp_path):
    options = {"checks": [is_four], "limits": Limits(attempts=1), "checkpointer": tmp_path / "threads.db"}
    Agent(ScriptedModel(["5"]), ledger=tmp_path / "a.db", on_give_up="ask", **options).run("Task", thread_id="1")
    with pytest.warns(UserWarning, match="recorded as R-001 in another ledger"):
        assert Agent(ScriptedModel([]), ledger=tmp_path / "b.db", **options).resume("1", answer="4").ok
