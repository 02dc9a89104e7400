"""A SQLite file that is locked or full."""

import contextlib
import sqlite3
import threading

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from reflectory import Agent, ReflectoryError, checks
from reflectory.testing import ScriptedModel


def agent_on(checkpointer, **options):
    return Agent(ScriptedModel(["Paris"] * 3), checks=[checks.contains("Paris")], checkpointer=checkpointer, **options)


@contextlib.contextmanager
def locked(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield other


def test_a_lock_that_passes_is_waited_for(tmp_path, run):
    agent = agent_on(tmp_path / "threads.db")
    with locked(tmp_path / "threads.db") as other:
        (timer := threading.Timer(0.3, other.rollback)).start()
        assert run(agent, "Name a city", thread_id="t").ok
        timer.join()


@pytest.mark.parametrize("own", [False, True])
def test_a_full_checkpointer_says_so_and_works_again_once_there_is_room(tmp_path, own):
    with contextlib.closing(sqlite3.connect(tmp_path / "own.db", check_same_thread=False)) as connection:
        agent = agent_on(SqliteSaver(connection) if own else tmp_path / "threads.db")
        assert agent.run("Name a city", thread_id="before").ok
        connection = agent._launcher.saver.conn
        connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(ReflectoryError, match=r"checkpointer.*disk is full"):
            agent.run("Name a city. " * 2000, thread_id="during")
        connection.execute("PRAGMA max_page_count = 100000")
        assert agent.resume("before").ok and agent.run("Name a city", thread_id="after").ok
