"""A lock that stays does not hold a run past its limit. The usual wait is made endless, so no test reads a clock."""

import contextlib
import sqlite3

import pytest
from filelock import FileLock

from reflectory import Agent, Limits, ReflectoryError
from reflectory.ledger.stores import journal, waiting
from reflectory.testing import ScriptedModel


@pytest.fixture(autouse=True)
def _endless_waits(monkeypatch):
    monkeypatch.setattr(waiting, "LOCK_SECONDS", 10**6)
    monkeypatch.setattr(waiting.patience, "__defaults__", (10**6,))


@contextlib.contextmanager
def locked(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


@pytest.mark.parametrize("name", ["runs.db", "folder"])
def test_a_locked_ledger_costs_the_entry_and_the_summary_counts_that(tmp_path, run, name):
    agent = Agent(ScriptedModel(["Paris"] * 2), judge=False, ledger=tmp_path / name)
    agent.run("Name a city")
    with locked(tmp_path / name) if name == "runs.db" else FileLock(tmp_path / name / journal.LOCK):
        result = run(agent, "Name a city", limits=Limits(seconds=3))  # Time enough to answer on a busy machine.
    assert (result.output, result.entry) == ("Paris", None)
    assert "R-entry was not written" in result.errors[-1] and f"| {len(result.errors)} error" in result.summary


def test_a_locked_checkpointer_ends_the_run_with_its_cause(tmp_path, run):
    agent = Agent(ScriptedModel(["Paris"]), judge=False, checkpointer=tmp_path / "t.db", limits=Limits(seconds=10**6))
    with locked(tmp_path / "t.db"), pytest.raises(ReflectoryError, match=r"t\.db cannot be used: database is locked"):
        run(agent, "Name a city", limits=Limits(seconds=0.5))


def test_the_chat_graph_keeps_the_agents_limit(tmp_path):
    agent = Agent(ScriptedModel(["Paris"]), judge=False, checkpointer=tmp_path / "t.db", limits=Limits(seconds=0.5))
    with locked(tmp_path / "t.db"), pytest.raises(ReflectoryError, match="database is locked"):
        agent.graph.invoke({"messages": ["Name a city"]}, {"configurable": {"thread_id": "t"}})
