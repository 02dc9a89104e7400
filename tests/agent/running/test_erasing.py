"""Erasing a tenant, pruning by age, and how a thread grows."""

import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from embedding_samples import said
from ledger_samples import STORES, new_location
from shop import Shop, anything, asks
from typer.testing import CliRunner

from reflectory import Agent, Ledger, Limits, ReflectoryError, UsageError
from reflectory.cli import build_app
from reflectory.ledger.stores.waiting import waiting_for
from reflectory.testing import ScriptedModel


def reply(messages):
    if messages[-1].type == "human" and "Refund" in messages[-1].text:
        return asks("refund", order=messages[-1].text)
    return "Done."


def desk(folder, ledger="runs.db"):
    options = {"ledger": ledger if isinstance(ledger, Ledger) else folder / ledger}
    options |= {"approve": ["refund"], "checks": [anything], "checkpointer": folder / "threads.db"}
    return Agent(ScriptedModel([reply] * 99), tools=Shop().tools, **options)


def filled(agent, scope):
    """Each kind of thing that a tenant leaves behind. All of it holds the tenant's name."""
    entry = agent.run(f"Greet {scope} " * 500, scope=scope).entry
    agent.feedback(entry.id, answer=f"Hello, {scope}", note=f"{scope} likes it short", scope=scope)
    agent.teach([{"task": f"Thank {scope}", "expected": f"Thanks, {scope}"}], scope=scope)
    agent.batch([f"Write to {scope}"], job="letters", scope=scope)
    agent.ledger.add_task(f"Call {scope}", goal_id=agent.ledger.add_goal(f"Please {scope}", scope=scope).id)
    agent.graph.invoke(said(f"Chat with {scope}"), {"configurable": {"thread_id": f"chat-{scope}", "scope": scope}})
    return agent.run(f"Refund {scope}", scope=scope)


def holding(folder, word):
    return sorted(file.name for file in folder.rglob("*") if file.is_file() and word.encode() in file.read_bytes())


@pytest.fixture(params=STORES)
def ledger(request, tmp_path):
    with new_location(request.param, tmp_path) as place, Ledger(place) as opened:
        yield opened


@pytest.mark.filterwarnings("ignore:The job")
def test_a_tenant_is_gone_from_every_file_and_the_others_go_on(tmp_path, ledger):
    agent = desk(tmp_path, ledger)
    gone, kept = filled(agent, "zanzibar"), filled(agent, "kept")
    agent.teach([{"task": "Wave", "expected": "Hi"}], shared=True)
    before = [entry for entry in agent.ledger.entries() if getattr(entry, "scope", None) != "zanzibar"]
    assert holding(tmp_path, "zanzibar")
    erased = agent.forget_scope("zanzibar")
    assert vars(erased) == {"entries": 7, "examples": 2, "lessons": 1, "reviews": 1, "threads": 4, "vectors": 0}
    assert holding(tmp_path, "zanzibar") == [] and list(agent.ledger.entries()) == before
    assert agent.ledger.recall("Thank zanzibar", name="agent", scope="zanzibar") == []
    assert (agent.ledger.verify().errors, agent.ledger.verify().warnings) == ((), ())
    with pytest.raises(ReflectoryError, match="not found"):
        agent.resume(gone.thread_id, approve=True, scope="zanzibar")
    assert agent.resume(kept.thread_id, approve=True, scope="kept").ok
    assert not any(vars(agent.forget_scope("zanzibar")).values())


def test_the_id_of_an_erased_entry_is_not_given_out_again(tmp_path):
    for ledger in ("runs.db", "folder"):
        first = desk(tmp_path, ledger).run("Greet", scope="one").entry.id
        desk(tmp_path, ledger).forget_scope("one")
        assert desk(tmp_path, ledger).run("Greet").entry.id != first


def test_a_cancelled_run_has_no_entry_and_is_erased_all_the_same(tmp_path):
    async def cancelled():
        began = asyncio.Event()

        async def slowly(task):
            began.set()
            await asyncio.Event().wait()

        agent = Agent(executor=slowly, checks=[anything], checkpointer=tmp_path / "threads.db")
        running = asyncio.ensure_future(agent.arun("Greet zanzibar", scope="one"))
        await began.wait()
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
        return agent

    erased = asyncio.run(cancelled()).forget_scope("one")
    assert (erased.entries, erased.threads, holding(tmp_path, "zanzibar")) == (0, 1, [])


def test_an_erasure_that_a_reader_holds_up_says_so_and_can_be_run_again(tmp_path):
    filled(agent := desk(tmp_path), "zanzibar")
    variable, seconds = waiting_for(0.05)
    with closing(sqlite3.connect(tmp_path / "runs.db", isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM reflectory_entries").fetchone()
        token = variable.set(seconds)
        with pytest.raises(ReflectoryError, match="may still hold"):
            agent.forget_scope("zanzibar")
        variable.reset(token)
    agent.forget_scope("zanzibar")
    assert holding(tmp_path, "zanzibar") == []


@pytest.mark.parametrize("scope", [None, "", 7])
def test_no_scope_is_not_a_scope_to_erase(tmp_path, scope):
    (agent := desk(tmp_path)).run("Greet")
    with pytest.raises(UsageError, match="Name the one"):
        agent.forget_scope(scope)
    assert len(list(agent.ledger.entries())) == 1


def test_pruning_keeps_what_a_person_gave_and_what_still_waits(tmp_path):
    now = [datetime.now(UTC)]
    agent = desk(tmp_path, Ledger(tmp_path / "runs.db", clock=lambda: now[0]))
    paused = filled(agent, "one")
    assert not any(vars(agent.prune("30d")).values())
    now[0] += timedelta(days=31)
    erased = agent.prune(timedelta(days=30))
    assert (erased.entries, erased.examples, erased.threads) == (2, 0, 3)
    assert holding(tmp_path, "Write to one") == []
    assert len(agent.ledger.recall("Greet one. Thank one", name="agent", scope="one", max_tokens=9999)) == 3
    assert agent.resume(paused.thread_id, approve=True, scope="one").ok


@pytest.mark.parametrize("age", ["soon", None, 30, "2999-01-01", timedelta(days=-1)])
def test_what_is_no_age_prunes_nothing(tmp_path, age):
    with pytest.raises(UsageError, match="older_than"):
        desk(tmp_path).prune(age)


def test_the_commands_say_what_they_removed(tmp_path):
    app, _ = build_app(), filled(desk(tmp_path), "zanzibar")
    places = ["--ledger", str(tmp_path / "runs.db"), "--checkpointer", str(tmp_path / "threads.db")]
    assert json.loads(CliRunner().invoke(app, ["prune", "30d", *places, "--json"]).stdout)["entries"] == 0
    assert CliRunner().invoke(app, ["forget-scope", "zanzibar", *places[:3], "typo.db"]).exit_code == 1
    assert "entries 7" in CliRunner().invoke(app, ["forget-scope", "zanzibar", *places]).stdout
    assert holding(tmp_path, "zanzibar") == []


def test_a_threads_file_grows_in_line_with_its_attempts(tmp_path):
    def size(attempts):
        model, path = ScriptedModel(f"Try {n}: {str(n) * 200}" for n in range(attempts)), tmp_path / f"{attempts}.db"
        agent = Agent(model, checks=[lambda output: False], limits=Limits(attempts=attempts), checkpointer=path)
        assert len(agent.resume(agent.run("Go").thread_id).attempts) == attempts
        with closing(sqlite3.connect(path)) as file:
            return file.execute("PRAGMA page_count").fetchone()[0]

    assert size(48) < 5 * size(12)
