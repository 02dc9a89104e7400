"""Event loops, threads, cancelling and batches."""

import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from embedding_samples import THREAD, both, entries, in_a_row, is_four, parent_of, said
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_config

from reflectory import Agent, Limits, UsageError
from reflectory.testing import ScriptedModel


def echoes(output, task):
    return output == task


def echo_model(calls):
    return ScriptedModel([lambda messages: messages[-1].text] * calls)


def test_run_works_inside_a_running_loop_with_async_tools_and_checks():
    loops = []

    async def fetch() -> None:
        loops.append(asyncio.get_running_loop())

    async def check(output):
        await fetch()
        return output == "4"

    agent = Agent(ScriptedModel(["4", "4"]), tools=[fetch], plan=in_a_row("fetch"), checks=[check])

    async def cell():
        return agent.run("Add").ok, list(agent.stream("Add"))[-1].result.ok

    assert asyncio.run(cell()) == (True, True)
    assert (len(loops), len(set(loops))) == (4, 1)  # One loop, so that a client can be reused.


@pytest.mark.slow
def test_500_aruns_are_in_their_model_call_at_the_same_moment():
    everyone = asyncio.Barrier(500)

    class Waiting(ScriptedModel):
        async def _agenerate(self, messages, *args, **options):
            await everyone.wait()
            return self._generate(messages)

    agent = Agent(Waiting(echo_model(500).replies), checks=[echoes], limits=Limits(attempts=1, seconds=200))

    async def main():
        return await asyncio.gather(*(agent.arun(f"Task {n}") for n in range(500)))

    results = asyncio.run(main())
    assert all(result.ok and result.usage.calls == 1 for result in results)
    assert len({result.entry.id for result in results}) == 500


def test_sync_work_under_arun_does_not_queue_behind_a_pool():
    everyone = threading.Barrier(40, timeout=60)
    agent = Agent(executor=lambda task: (everyone.wait(), task)[1], checks=[echoes], limits=Limits(attempts=1))
    assert all(asyncio.run(agent.abatch([f"Task {n}" for n in range(40)], concurrency=40)))


def test_threads_share_one_agent(tmp_path):
    everyone = threading.Barrier(6, timeout=60)
    checks = [echoes, lambda output: everyone.wait() >= 0]
    agent = Agent(echo_model(6), checks=checks, ledger=tmp_path / "runs.db", checkpointer=tmp_path / "threads.db")
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(agent.run, [f"Task {n}" for n in range(6)]))
    assert [(result.ok, result.entry.task) for result in results] == [(True, f"Task {n}") for n in range(6)]
    assert len(entries(agent)) == 6


def test_a_thread_id_serves_one_run_at_a_time():
    def again(task):
        with pytest.raises(UsageError, match="running now"):
            agent.resume("t")
        return "4"

    agent = Agent(executor=again, checks=[is_four], checkpointer=":memory:")
    assert agent.run("Add", thread_id="t").ok


def test_cancelling_reaches_the_call_in_flight_and_leaves_the_ledger_whole(tmp_path):
    began, seen, model = asyncio.Event(), [], ScriptedModel(["4"])

    async def hang() -> None:
        if not began.is_set():
            began.set()
            try:
                await asyncio.Future()
            finally:
                seen.append("stopped")

    agent = Agent(model, tools=[hang], plan=in_a_row("hang"), checks=[is_four], ledger=tmp_path / "runs.db")

    async def main():
        running = asyncio.ensure_future(agent.arun("Add"))
        await began.wait()
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert (seen, model.requests) == (["stopped"], [])
        return await agent.arun("Add")

    assert (asyncio.run(main()).entry.id, entries(agent)) == ("R-001", ["success"])


@pytest.mark.parametrize("way", ["run", "stream", "batch"])
def test_ctrl_c_stops_the_work_and_the_run_can_be_resumed(way):
    release, workers, model = threading.Event(), [], ScriptedModel(["4"])

    def work(task):
        if not release.is_set():
            workers.append(threading.current_thread())
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            release.wait(30)
        return model.invoke(task)

    agent = Agent(executor=work, checks=[is_four], checkpointer=":memory:")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
    try:
        with pytest.raises(KeyboardInterrupt):
            list(
                agent.batch([{"task": "Add", "thread_id": "t"}])
                if way == "batch"
                else getattr(agent, way)("Add", thread_id="t")
            )
    finally:
        signal.signal(signal.SIGINT, before)
    release.set()
    workers[0].join(30)
    assert (model.requests, entries(agent)) == ([], [])
    assert (agent.resume("t").ok, entries(agent)) == (True, ["success"])


@both
def test_a_batch_keeps_order_and_its_concurrency(mode):
    together, lock, running, most = threading.Barrier(3, timeout=60), threading.Lock(), set(), []

    def work(task):
        with lock:
            running.add(task)
            most.append(len(running))
        together.wait()
        running.discard(task)
        return task

    tasks = [f"Task {n}" for n in range(6)]
    results = mode.batch(Agent(executor=work, checks=[echoes]), iter(tasks), concurrency=3)
    assert ([result.output for result in results], max(most)) == (tasks, 3)


@both
def test_one_bad_task_takes_no_other_with_it(mode, capsys):
    agent = Agent(
        executor=lambda task: str(8 // int(task)), checks=[is_four], limits=Limits(attempts=1), on_give_up="raise"
    )
    results = mode.batch(
        agent, ["2", "0", "", None, {"task": "2", "scop": "a"}, {"task": "2", "scope": "a"}], progress=True
    )
    assert [result.ok for result in results] == [True, False, False, False, False, True]
    assert all(result.errors for result in results[1:5])
    assert "6/6" in capsys.readouterr().err


def test_shared_options_reach_every_task_of_a_batch():
    def work(task, context):
        return f"{context} {get_config()['configurable']['user']}"

    agent, options = Agent(executor=work, checks=[bool], checkpointer=":memory:"), {"configurable": {"user": "ada"}}
    results = agent.batch(["a", "b"], context=iter(["notes"]), config=options, thread_id="job")
    assert [(result.output, result.thread_id) for result in results] == [("['notes'] ada", f"job-{n}") for n in (0, 1)]


def test_a_batch_in_a_parent_cannot_borrow_its_checkpointer_to_ask():
    agent = Agent(ScriptedModel(), checks=[is_four], on_give_up="ask")
    with pytest.raises(UsageError, match="needs a checkpointer"):
        parent_of(lambda state: agent.batch(["Add"]), checkpointer=InMemorySaver()).invoke(said("Go"), THREAD)


@pytest.mark.parametrize(
    ("tasks", "options", "named"),
    [
        ("Add", {}, "use run"),
        (pd.DataFrame({"text": ["Add"], "n": [1]}), {}, "'text', 'n'"),
        (["Add"], {"concurrency": 0}, "from 1"),
        (["Add"], {"run_id": "r"}, "its own"),
        (["Add"], {"threshold": 5}, "0 to 1"),
    ],
)
def test_a_batch_that_cannot_work_is_refused_whole(tasks, options, named):
    with pytest.raises(UsageError, match=named):
        Agent(ScriptedModel()).batch(tasks, **options)


@both
def test_an_empty_batch_has_no_results(mode):
    assert mode.batch(Agent(ScriptedModel()), []) == []
