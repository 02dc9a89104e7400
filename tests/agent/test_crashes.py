"""Runs outlast their process: kill -9 anywhere, and threads that an earlier version stored."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import killed_runs
import pytest
from embedding_samples import both, entries, in_a_row
from killed_runs import Sum

from reflectory import Agent, Limits, UsageError, once
from reflectory.testing import ScriptedModel

STORED = Path(__file__).with_name("stored_threads")


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
@pytest.mark.parametrize("way", ["run", "embedded"])
def test_kill_9_anywhere_leaves_one_effect_one_entry_and_a_typed_result(way, tmp_path):
    environment = os.environ | {"LANGGRAPH_STRICT_MSGPACK": "true"}
    command = [sys.executable, killed_runs.__file__, tmp_path, way]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    cases = {case["point"]: case for case in map(json.loads, done.stdout.splitlines())}
    assert {*killed_runs.NODES, *killed_runs.STEPS, "write 40"} <= cases.keys(), done.stderr
    unknown = [point for point, case in cases.items() if case["ending"] == "needs_input"]
    for point, case in cases.items():
        assert case["exits"] == [-9, 0], (case, done.stderr)
        assert case["effects"].count("charge") == (point != "before the charge"), case
        assert case["entries"] == ["need_more_info" if point in unknown else "success"], case
        assert point in unknown or case["ending"] == "accepted Sum(total=4)", case
        if point not in unknown and not point.startswith("write"):
            assert case["effects"] == ["reserve", "charge", "ship"], case
    # The outcome is unknown only inside the call, and just before the write that says it is done.
    assert unknown[:2] == ["before the charge", "after the charge"] and len(unknown) <= 4


def stored_agent(path, replies, charges):
    """The agent whose run, `run("Pay", thread_id="t", scope="a")` with the reply {"total": 5}, each fixture holds."""

    def charge() -> str:
        charges.append(1)
        return "receipt 7"

    def is_four(output):
        return output.total == 4

    options = {"output": Sum, "checks": [is_four], "limits": Limits(attempts=1), "on_give_up": "ask"}
    return Agent(ScriptedModel(replies), tools=[once(charge)], plan=in_a_row("charge"), checkpointer=path, **options)


def restored(fixture, path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(fixture.read_text())
    return path


@both
@pytest.mark.parametrize("fixture", sorted(STORED.glob("version-*.sql")), ids=lambda path: path.stem)
def test_a_run_that_a_released_version_paused_can_be_resumed(mode, fixture, tmp_path):
    """Never rewrite a fixture. For a new `STATE_VERSION`, add one."""
    charges, replies = [], [lambda messages: {"total": 4 if "receipt 7" in messages[1].text else 0}]
    agent = stored_agent(restored(fixture, tmp_path / "threads.db"), replies, charges)
    assert mode.resume(agent, "t", scope="a").output == Sum(total=5)
    result = mode.resume(agent, "t", scope="a", hint="It is even")
    assert (result.unwrap(), len(result.attempts), charges, entries(agent)) == (Sum(total=4), 2, [], ["success"])


def test_a_run_of_a_newer_version_is_refused(tmp_path):
    agent = stored_agent(restored(STORED / "version-1.sql", tmp_path / "threads.db"), [], [])
    agent._launcher.graph.update_state({"configurable": {"thread_id": "t"}}, {"version": 99}, as_node="summarize")
    with pytest.raises(UsageError, match="Upgrade reflectory"):
        agent.resume("t", scope="a")
