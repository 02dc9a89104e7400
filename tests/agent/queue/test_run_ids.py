"""A run id has one live run, and `forget` reaches the runs that it had before."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from embedding_samples import both
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from refund_desk import Desk, ending_of

from reflectory import Agent, UsageError
from reflectory.ledger.errors import NotFoundError

TASK = "Refund order-1"
on_any_threads = pytest.mark.parametrize(("first", "second"), [(None, None), ("a", "b"), ("a", None), (None, "b")])


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, tmp_path / "runs.db", tmp_path / "threads.db")


def files_with(text, folder):
    return [file.name for file in folder.iterdir() if text.encode() in file.read_bytes()]


@both
@on_any_threads
def test_the_id_of_a_run_that_waits_is_refused_with_the_thread_to_resume(desk, mode, first, second):
    with desk.open() as agent:
        paused = mode.run(agent, TASK, run_id="r", thread_id=first)
        for again in (mode.run, mode.stream):
            with pytest.raises(UsageError, match=rf"resume\('{paused.thread_id}'\)"):
                again(agent, TASK, run_id="r", thread_id=second)
        [item] = agent.review()
        assert agent.resume(item.thread_id, approve=paused.waiting).ok and desk.refunds == ["order-1"]


def test_a_batch_fails_the_task_whose_id_waits(desk):
    with desk.open() as agent:
        first, second = (agent.batch([{"task": TASK, "run_id": "r"}])[0] for _ in range(2))
        assert first.waiting and not second.waiting and first.thread_id in second.why


def test_the_id_is_refused_after_a_restart_with_a_ledger_in_memory(tmp_path):
    desk = Desk(tmp_path, None, tmp_path / "threads.db")
    with desk.open() as agent:
        paused = agent.run(TASK, run_id="r")
    with desk.open() as agent, pytest.raises(UsageError, match=paused.thread_id):
        agent.run(TASK, run_id="r", thread_id="b")


@on_any_threads
def test_the_id_of_a_run_that_has_no_entry_yet_is_refused(desk, first, second):
    begun, go_on = threading.Event(), threading.Event()

    def reach(point):
        if point == "before put":
            begun.set()
            go_on.wait(30)

    with desk.open(reach) as slow, desk.open() as agent, ThreadPoolExecutor() as pool:
        running = pool.submit(slow.run, TASK, run_id="r", thread_id=first)
        assert begun.wait(30)
        refusal = ending_of(agent, "run", TASK, run_id="r", thread_id=second)
        go_on.set()
        assert "'r' is running now" in str(refusal)
        assert running.result().waiting == agent.review()[0].waiting


def test_an_id_of_another_scope_is_refused_without_naming_its_thread(desk):
    with desk.open() as agent:
        paused = agent.run(TASK, run_id="r", scope="A")
        with pytest.raises(UsageError, match="taken in another scope") as refusal:
            agent.run(TASK, run_id="r", scope="B")
        assert paused.thread_id not in str(refusal.value)


def test_another_agent_cannot_take_the_id_of_a_run_that_waits(desk):
    with desk.open() as agent:
        agent.run(TASK, run_id="r", thread_id="a")
        other = Agent(executor=lambda task: "x", judge=False, name="b", ledger=agent.ledger, checkpointer=":memory:")
        with pytest.raises(UsageError, match=r"resume\('a'\)"):
            other.run("Go", run_id="r")


def test_a_run_that_lost_its_id_for_want_of_an_entry_cannot_be_approved(desk):
    with Desk(desk.folder, None, desk.checkpointer).open() as unrecorded:
        hidden = unrecorded.run(TASK, run_id="r", thread_id="a")
    with desk.open() as agent:
        shown = agent.run(TASK, run_id="r", thread_id="b")
        assert "thread 'b'" in str(ending_of(agent, "resume", "a", approve=hidden.waiting))
        agent.resume("b", approve={shown.waiting[0].id: False})
        assert "thread 'b'" in str(ending_of(agent, "resume", "a", approve=hidden.waiting))
    assert desk.refunds == []


@both
@on_any_threads
def test_an_ended_run_is_replaced_and_forgotten_with_the_new_one(desk, mode, first, second):
    with desk.open() as agent:
        for thread_id in (first, second):
            paused = mode.run(agent, f"{TASK} for Alice", run_id="r", thread_id=thread_id)
            assert agent.resume(paused.thread_id, approve=paused.waiting).ok
        assert desk.refunds == ["order-1"] * 2 and files_with("Alice", desk.folder)
        agent.forget(paused.entry.id)
        assert files_with("Alice", desk.folder) == []


def test_a_run_is_forgotten_whose_id_came_back_to_its_thread(tmp_path):
    saver = InMemorySaver()  # It keeps the checkpoints of a thread's earlier runs.
    with Desk(tmp_path, None, saver).open() as agent:
        for run_id in ("r", "other"):
            agent.resume("t", approve=agent.run(TASK, run_id=run_id, thread_id="t").waiting)
        agent.forget(agent.run(f"{TASK} for Alice", run_id="r", thread_id="t").entry.id)
        assert "Alice" not in str(list(saver.list(None)))


def test_an_async_saver_loses_the_replaced_run_too():
    async def replace():
        async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
            agent = Agent(executor=lambda task: "x", judge=False, checkpointer=saver)
            for thread_id in "ab":
                assert (await agent.arun("Go", run_id="r", thread_id=thread_id)).ok
            with pytest.raises(NotFoundError):
                await agent.aresume("a")

    asyncio.run(replace())
