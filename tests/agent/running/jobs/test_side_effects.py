"""What a job's runs do is done once, is done again when asked, and stays erased."""

import signal
from datetime import datetime, timedelta

import pytest
from job_samples import in_processes, noting
from langgraph.runtime import get_runtime
from shop import anything, asks

from reflectory import Agent, Ledger, Limits, once
from reflectory.testing import ScriptedModel

ORDERS = [f"A-{number}" for number in range(8)]

REFUNDING = """
import os, signal, sys
from reflectory import Agent, once

@once(key="order_id")
def refund(order_id: str) -> str:
    "Refund an order."
    os.write(1, f"{order_id} ".encode())
    return "refunded"

def work(task):
    receipt = refund(task)
    if task == sys.argv[1]:
        os.kill(os.getpid(), signal.SIGKILL)
    return receipt

agent = Agent(executor=work, checks=[bool], ledger="runs.db")
assert all(agent.batch([f"A-{number}" for number in range(8)], job="refunds", concurrency=1))
"""


@pytest.mark.slow
def test_after_kill_9_each_order_is_refunded_once_without_a_checkpointer(tmp_path):
    [(killed, before)], [(code, after)] = (in_processes(REFUNDING, tmp_path, at) for at in ("A-3", "never"))
    assert (killed, code, before + after) == (-signal.SIGKILL, 0, ORDERS)


@pytest.mark.slow
def test_two_processes_refund_each_order_once(tmp_path):
    (code, ones), (other_code, others) = in_processes(REFUNDING, tmp_path, "never", "never")
    assert (code, other_code, sorted(ones + others)) == (0, 0, sorted(ORDERS))


def refunding(made, ledger):
    @once(key="order_id")
    def refund(order_id: str) -> str:
        """Refund an order."""
        made.append((get_runtime().context, order_id))
        return "refunded"

    return noting([], lambda task: refund(task.split()[-1]), ledger=ledger)


def test_after_prune_each_order_is_still_refunded_once(tmp_path):
    made = []
    agent = refunding(made, tmp_path / "runs.db")
    agent.batch(ORDERS, job="refunds")
    later = Ledger(tmp_path / "runs.db", clock=lambda: datetime.now().astimezone() + timedelta(days=2))
    assert later.prune("1d").entries == len(ORDERS)
    assert all(agent.batch(ORDERS, job="refunds")) and len(made) == len(ORDERS)


def test_a_jobs_tasks_share_the_keys_of_once_only_for_the_same_user(tmp_path):
    made = []
    asked = [("ann", "Refund A-1"), ("ann", "Please refund A-1"), ("bob", "Refund A-1")]
    tasks = [{"task": task, "runtime_context": user} for user, task in asked]
    assert all(refunding(made, tmp_path / "runs.db").batch(tasks, job="refunds", concurrency=1))
    assert made == [("ann", "A-1"), ("bob", "A-1")]


@pytest.mark.parametrize("happened", [True, False])
def test_a_call_of_unknown_outcome_stops_its_task_until_a_person_says_whether_it_happened(happened, tmp_path):
    made, crashes = [], [KeyboardInterrupt]

    @once(key="order_id")
    def refund(order_id: str) -> str:
        """Refund an order."""
        if happened or not crashes:
            made.append(order_id)
        if crashes:
            raise crashes.pop()
        return "refunded"

    def run_job(**options):
        return agent.batch(["A-1"], job="refunds", **options)[0]

    agent = noting([], lambda task: refund(task), ledger=tmp_path / "runs.db")
    with pytest.raises(KeyboardInterrupt):
        run_job()
    stopped, still = run_job(), run_job(retry_failed=True)
    assert (stopped.stop_reason, still.stop_reason, len(made)) == ("needs_input", "needs_input", happened)
    agent.feedback(stopped.entry.id, happened=happened)
    assert agent.ledger.get(stopped.entry.id).unknown_calls == []
    assert (run_job().ok, run_job().ok, made, list(agent.review())) == (True, True, ["A-1"], [])


def test_retry_failed_calls_a_mended_tool_again(tmp_path):
    stock = ["unknown", "7"]

    def count() -> str:
        """Count the stock."""
        return stock.pop(0)

    model = ScriptedModel([asks("count"), lambda messages: messages[-1].text] * 2)
    options = {"ledger": tmp_path / "runs.db", "checkpointer": tmp_path / "threads.db", "limits": Limits(attempts=1)}
    agent = Agent(model, tools=[count], checks=[lambda output: "7" in output], **options)
    first, again = (agent.batch(["How many?"], job="stock", retry_failed=True)[0] for _ in range(2))
    assert (first.ok, again.ok, again.run_id, stock) == (False, True, first.run_id, [])


@pytest.mark.parametrize("job", [None, "letters"])
def test_a_scope_that_is_erased_during_a_batch_stays_erased(job, tmp_path):
    def work(task):
        if task.endswith("1"):
            agent.forget_scope("zanzibar")
        return task

    agent = noting([], work, checks=[anything], ledger=tmp_path / "runs.db")
    agent.batch([f"Write to zanzibar {number}" for number in range(4)], job=job, scope="zanzibar", concurrency=1)
    agent.ledger.export(tmp_path / "copy")
    assert not any("zanzibar" in file.read_text() for file in (tmp_path / "copy").glob("*.json"))
