import asyncio
import gc
import os
import socket
import subprocess
import sys
import traceback
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from ledger_samples import postgres_url
from postgres_server import control_of_server
from pydantic import BaseModel

from reflectory import Agent, Limits, ReflectoryError, once
from reflectory.ledger import LedgerError
from reflectory.testing import ScriptedModel

psycopg = pytest.importorskip("psycopg")
pytest.importorskip("langgraph.checkpoint.postgres")


class Total(BaseModel):
    cents: int


@pytest.fixture
def url():
    with postgres_url() as address:
        yield address


def is_right(output):
    assert "42" in str(output), "Try again."


def asking(url, *replies, **options):
    options = {"checks": [is_right], "limits": Limits(attempts=1), "on_give_up": "ask", **options}
    return Agent(ScriptedModel(replies), checkpointer=url, **options)


def query(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def connections(url, name):
    return len(query(url, "SELECT 1 FROM pg_stat_activity WHERE application_name = %s", name))


def refusal(url):
    """All that a log would show of the error."""
    with pytest.raises(ReflectoryError) as caught:
        asking(url)
    return "".join(traceback.format_exception(caught.value)) + repr(caught.value)


def test_a_run_paused_by_one_agent_is_finished_by_another_with_one_entry(url, run):
    paused = run(asking(url, {"cents": 1}, output=Total, ledger=url), "Add it up")
    other = asking(url, {"cents": 42}, output=Total, ledger=url)
    result = asyncio.run(other.aresume(paused.thread_id, hint="It is 42"))
    assert paused.question and result.unwrap() == Total(cents=42)
    assert [(entry.id, entry.outcome) for entry in other.ledger.entries()] == [("R-001", "success")]


@pytest.mark.parametrize("task", ["a\0b", "\\u0000 %s ' \" 重试 🙂"])
def test_any_text_is_stored_as_it_is(url, task):
    asking(url, task).run(task, context=[task], thread_id="t'1 %s")
    result = asking(url, "42").resume("t'1 %s", hint=task)
    assert result.ok and (result.task, result.attempts[0].text) == (task, task)


def test_agents_that_start_together_all_find_their_tables(url):
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda _: asking(url, "42").run("Answer").ok, range(6)))


def test_a_login_that_may_not_make_tables_uses_those_that_are_there(url):
    role, [(schema,)] = f"user_{uuid.uuid4().hex}", query(url, "SELECT current_schema()")
    limited = f"{url}%20-crole%3D{role}"
    query(url, f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {schema} TO {role}")
    try:
        assert "permission denied" in refusal(limited)
        asking(url)
        query(url, f"GRANT ALL ON ALL TABLES IN SCHEMA {schema} TO {role}")
        assert asking(limited, "42").run("Answer").ok
    finally:
        query(url, f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_many_runs_at_once_share_a_few_connections(url):
    name = uuid.uuid4().hex
    agent = asking(f"{url}&application_name={name}", *["42"] * 16)
    assert all(agent.batch(["Answer"] * 8, concurrency=8))
    assert all(asyncio.run(agent.abatch(["Answer"] * 8, concurrency=8)))
    assert 1 <= connections(url, name) <= 4


def test_a_connection_that_the_server_dropped_is_replaced(url):
    name = uuid.uuid4().hex
    agent = asking(f"{url}&application_name={name}", "42")
    query(url, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = %s", name)
    assert agent.run("Answer").ok


def test_an_agent_that_is_dropped_closes_its_connections(url, recwarn):
    gc.collect()
    recwarn.clear()  # Those were of earlier tests.
    assert asking(url, "42").run("Answer").ok
    gc.collect()  # The driver warns of each connection that is collected while open.
    assert [each.message for each in recwarn if each.category is ResourceWarning] == []


def test_threads_can_be_listed_pruned_and_deleted(url):
    agent, place = asking(url, "no", "42"), {"configurable": {"thread_id": "t"}}
    agent.run("Answer", thread_id="t")
    saver = agent.graph.checkpointer
    graphs_own = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}
    assert len(list(saver.list(graphs_own))) > 1
    asyncio.run(saver.aprune(["t"]))
    assert len(list(saver.list(graphs_own))) == 1 and agent.resume("t", hint="It is 42").ok
    saver.delete_thread("t")
    assert list(saver.list(place)) == []


def test_the_password_is_in_no_repr_and_no_refusal_of_the_server(url):
    password = psycopg.conninfo.conninfo_to_dict(url).get("password")
    if not password:
        pytest.skip("the test server takes no password")
    shown = repr(asking(url).graph.checkpointer)
    assert password not in shown and ":***@" in shown
    shown = refusal(url.replace(password, "wr0ng-one"))
    assert "Postgres checkpointer" in shown and "authentication failed" in shown and "wr0ng-one" not in shown


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("postgresql://me:hunter2@{address}/db", "Connection refused"),
        ("postgres://me@{address}/db?password=hunter2", "Connection refused"),
        ("postgresql+psycopg://me:hunter2@{address}/db", "Connection refused"),
        ("postgresql://me:hunter%zz@{address}/db", "percent-encoded"),
        ("postgresql://me:x@hunter2@{address}/db", "%40"),
        ("postgresql:/me:hunter2@{address}/db", "lacks a slash"),
    ],
)
def test_an_error_names_its_cause_and_never_the_password(form, cause):
    with socket.socket() as deaf:  # Bound but not listening, so a connection is refused at once.
        deaf.bind(("127.0.0.1", 0))
        shown = refusal(form.format(address=f"127.0.0.1:{deaf.getsockname()[1]}"))
    assert cause in shown and "hunter" not in shown


@pytest.mark.slow
@pytest.mark.parametrize("action", ["restart", "crash"])
def test_a_run_goes_on_through_a_restart_and_repeats_no_effect(url, run, action):
    control, charges = control_of_server(), []

    @once
    def charge() -> str:
        """Charge the card."""
        charges.append(control(action))
        return "charged"

    def worker(task):
        return f"42, {charge()}"

    result = run(Agent(executor=worker, checks=[is_right], checkpointer=url, ledger=url), "Pay")
    assert (result.output, result.errors, result.entry.id, len(charges)) == ("42, charged", [], "R-001", 1)


@pytest.mark.slow
def test_a_server_that_stays_down_is_an_error_and_the_paused_run_is_kept(url, monkeypatch):
    control, agent = control_of_server(), asking(url, "no", "42")
    monkeypatch.setattr("reflectory.ledger.stores.postgres.RECONNECT_SECONDS", 0)
    paused = agent.run("Answer")
    control("stop")
    try:
        with pytest.raises(LedgerError, match=r"checkpointer .* Check that the server is up"):
            agent.resume(paused.thread_id, hint="It is 42")
    finally:
        control("start")
    assert agent.resume(paused.thread_id, hint="It is 42").ok


FORKING = """
import os, sys
from reflectory import Agent
agent = Agent(executor=str.upper, checks=[str.isupper], checkpointer=sys.argv[1])
assert agent.run("before").ok
child = os.fork()
assert all(agent.run("beside").ok for _ in range(3))
if not child:
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0 and agent.run("after").ok
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_processes_set_up_together_fork_and_exit_without_a_word(url):
    command = [sys.executable, "-W", "error::ResourceWarning", "-c", FORKING, url]
    started = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(3)]
    assert [(each.communicate(timeout=300)[1], each.returncode) for each in started] == [("", 0)] * 3
