"""`dollars=` caps a job over all its calls. Each model call here costs two cents."""

import signal
from datetime import datetime, timedelta

import pytest
from job_samples import in_processes, paid
from langgraph.checkpoint.memory import InMemorySaver
from ledger_samples import DURABLE, new_location

from reflectory import Ledger, Limits

pytestmark = pytest.mark.filterwarnings("ignore:The batch stopped", "ignore:The job .* is in memory")
CAP, CALLS = 0.21, 10


def tasks(word, count):
    return [f"{word} {number}" for number in range(count)]


@pytest.mark.parametrize("store", DURABLE)
def test_the_cap_holds_over_calls_with_other_tasks(store, tmp_path):
    calls = 0
    with new_location(store, tmp_path) as place:
        for word, dollars in (("a", None), ("b", CAP), ("c", CAP), ("d", CAP)):
            agent, model = paid(ledger=place)
            results = agent.batch(tasks(word, 4), job="j", dollars=dollars)
            calls += len(model.requests)
        assert (calls, {result.stop_reason for result in results}) == (CALLS, {"dollars"})
        assert all(agent.batch(tasks("d", 4), job="another", dollars=CAP))


def test_the_cap_counts_the_runs_that_retries_replaced(batch, ledger):
    agent, model = paid(checks=[lambda output: False], limits=Limits(attempts=1), ledger=ledger)
    for _ in range(6):
        batch(agent, tasks("a", 3), job="j", dollars=CAP, retry_failed=True)
    assert len(model.requests) == CALLS


@pytest.mark.parametrize(("own_limit", "ok"), [(None, True), (0.2, False)])
def test_a_task_that_needs_more_than_its_share_gets_it_within_its_own_limit(own_limit, ok, ledger):
    agent, _ = paid(ledger=ledger)
    long = {"task": "A long task. " * 100, "limits": Limits(dollars=own_limit)}
    assert [result.ok for result in agent.batch(["a", long, "b"], job="j", dollars=1)] == [True, ok, True]


@pytest.mark.parametrize("erasure", ["prune", "forget", "forget_scope"])
def test_erased_runs_stay_paid_for(erasure, tmp_path):
    agent, model = paid(ledger=(ledger := tmp_path / "runs.db"))
    entries = [result.entry for result in agent.batch(tasks("a", 6), job="j", dollars=CAP, scope="s")]
    if erasure == "prune":
        assert Ledger(ledger, clock=lambda: datetime.now().astimezone() + timedelta(days=2)).prune("1d").entries == 6
    elif erasure == "forget":
        for entry in entries:
            agent.ledger.forget(entry.id, scope="s")
    else:
        agent.forget_scope("s")
    agent.batch(tasks("b", 20), job="j", dollars=CAP)
    assert len(model.requests) == CALLS


def test_a_released_job_starts_from_what_its_entries_cost(ledger):
    agent, model = paid(ledger=ledger)
    for number in range(6):
        agent.run("Earlier", run_id=f"j-{number:032x}")
    agent.run("Named", run_id="mine")
    agent.run("Of another job", run_id=f"j-2-{0:032x}")
    for word in "ab":
        agent.batch([{"task": "Named", "run_id": "mine"}, *tasks(word, 2)], job="j", dollars=CAP)
    assert len(model.requests) == CALLS + 1


def test_what_a_person_resumed_counts_once(ledger):
    options = {"on_give_up": "ask", "limits": Limits(attempts=1), "checkpointer": InMemorySaver()}
    agent, model = paid(checks=[lambda output, task: task != "Hard"], ledger=ledger, **options)
    for _ in range(3):
        [paused] = agent.batch(["Hard"], job="j", dollars=CAP)
        agent.resume(paused.thread_id, hint="Try again")
    agent.batch(tasks("a", 20), job="j", dollars=CAP)
    assert len(model.requests) == CALLS
    assert agent.batch(["Hard"], job="j", dollars=CAP)[0].question


def test_after_ctrl_c_a_job_goes_on_and_counts_the_interrupted_share(ledger):
    def press(messages):
        raise KeyboardInterrupt

    agent, model = paid([press], ledger=ledger)
    with pytest.raises(KeyboardInterrupt):
        agent.batch(tasks("a", 20), job="j", dollars=CAP, concurrency=1)
    with pytest.warns(UserWarning, match=r"counting \$0.105 .* interrupted"):
        results = agent.batch(tasks("a", 20), job="j", dollars=CAP)
    assert (sum(result.ok for result in results), len(model.requests)) == (5, 6)


PAYING = f"""
import os, signal, sys, warnings
from langchain_core.messages import AIMessage
from reflectory import Agent
from reflectory.testing import ScriptedModel

word, _, checkpointer = sys.argv[1].partition(":")

def reply(messages):
    os.write(1, b"paid ")  # In one piece, as threads share the pipe.
    if messages[-1].text.endswith("killed 2") and not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return AIMessage("ok", usage_metadata=dict(input_tokens=10, output_tokens=10, total_tokens=20))

warnings.simplefilter("ignore")
options = dict(judge=False, prices=dict(ScriptedModel=(1000, 1000)), checkpointer=checkpointer or None)
agent = Agent(ScriptedModel([reply] * 99), ledger="runs.db", **options)
agent.batch([f"{{word}} {{n}}" for n in range(20)], job="j", dollars={CAP}, concurrency=1 if word == "killed" else 3)
"""


@pytest.mark.slow
def test_processes_share_one_cap(tmp_path):
    codes, printed = zip(*in_processes(PAYING, tmp_path, "a", "b", "b"), strict=True)
    assert (codes, sum(map(len, printed))) == ((0, 0, 0), CALLS)


@pytest.mark.slow
@pytest.mark.parametrize("checkpointer", ["", "threads.db"])
def test_after_kill_9_a_job_goes_on_within_its_cap(checkpointer, tmp_path):
    [(killed, before)], [(code, after)] = (in_processes(PAYING, tmp_path, f"killed:{checkpointer}") for _ in range(2))
    assert (killed, len(before), code) == (-signal.SIGKILL, 3, 0)
    assert 0 < len(after) <= CALLS - 3
