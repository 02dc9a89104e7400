"""Batches that survive: jobs, Ctrl-C, an error in every task, the cap in dollars, and pandas."""

import random
import signal
import subprocess
import sys

import pandas as pd
import pytest
from job_samples import noting, paid
from langchain_core.messages import AIMessage
from mock_server import MockServer, error

from reflectory import Agent, Limits, UsageError, checks
from reflectory.testing import ScriptedModel

TASKS = [f"Task {number}" for number in range(6)]


def test_a_job_pays_once_however_its_list_is_sorted_or_grows(batch, tmp_path):
    done = []
    batch(noting(done, ledger=tmp_path / "runs.db"), TASKS[:3], job="march")
    tasks = [*TASKS[::-1], TASKS[0]]
    results = batch(noting(done, ledger=tmp_path / "runs.db"), tasks, job="march")
    assert ([result.output for result in results], sorted(done)) == ([t.upper() for t in tasks], sorted(tasks))
    batch(noting(done, ledger=tmp_path / "runs.db"), TASKS[:1], job="april")
    assert len(done) == 8


def test_a_task_that_failed_on_its_own_runs_again_only_when_asked(tmp_path):
    done = []
    agent = noting(done, checks=[checks.one_of("A")], ledger=tmp_path / "runs.db")
    for retry_failed in (False, False, True):
        agent.batch(["a", "b"], job="march", retry_failed=retry_failed, concurrency=1)
    assert done == ["a", "b", "b"]


def test_a_job_tells_tasks_apart_by_their_images_and_history(tmp_path):
    images = [{"context": {"type": "image", "base64": data, "mime_type": "image/png"}} for data in ("AAAA", "BBBB")]
    tasks = [{"task": "Name it", **own} for own in (*images, *({"history": [("user", said)]} for said in "ab"))]
    agent = Agent(ScriptedModel(list("1234")), judge=False, ledger=tmp_path / "runs.db")
    agent.batch(tasks, job="march", concurrency=1)
    assert [result.output for result in agent.batch(tasks[::-1], job="march")] == list("4321")


@pytest.mark.parametrize("learn", [True, False])
def test_a_task_that_acted_before_an_outage_is_not_run_again(learn, tmp_path):
    def refund() -> str:
        """Refund the order."""
        return "done"

    model = ScriptedModel([AIMessage("", tool_calls=[{"name": "refund", "args": {}, "id": "c"}]), TimeoutError("down")])
    agent = Agent(model, tools=[refund], learn=learn, limits=Limits(attempts=1), ledger=tmp_path / "runs.db")
    assert [agent.batch(["Refund"], job="march")[0].ok for _ in range(2)] == [False, False]
    assert len(model.requests) == 2


def test_a_job_in_memory_says_that_it_will_not_last():
    with pytest.warns(UserWarning, match="in memory"):
        noting([]).batch(TASKS, job="march")


@pytest.mark.parametrize("job", [None, "march"])
def test_after_ctrl_c_the_same_call_goes_on(job, tmp_path):
    done, presses = [], [KeyboardInterrupt]

    def work(task):
        if task == TASKS[3] and presses:
            raise presses.pop()
        return task

    agent = noting(done, work, ledger=tmp_path / "runs.db")
    with pytest.raises(KeyboardInterrupt, match="3 of 6 tasks are finished"):
        agent.batch(TASKS, job=job, concurrency=1)
    assert ([result.output for result in agent.batch(TASKS, job=job)], sorted(done)) == (TASKS, TASKS)
    agent.batch(TASKS)
    assert len(done) == 12


KILLED = """
import os, signal, sys
from reflectory import Agent

def work(task):
    if task == sys.argv[1]:
        os.kill(os.getpid(), signal.SIGKILL)
    print(task, flush=True)
    return task

agent = Agent(executor=work, checks=[bool], ledger="runs.db", checkpointer="threads.db")
assert all(agent.batch(list("abcde"), job="letters", concurrency=1))
"""


@pytest.mark.slow
def test_after_kill_9_a_job_goes_on(tmp_path):
    runs = [subprocess.run([sys.executable, "-c", KILLED, at], cwd=tmp_path, capture_output=True) for at in "c-"]
    assert [(run.returncode, run.stdout.split()) for run in runs] == [
        (-signal.SIGKILL, [b"a", b"b"]),
        (0, [b"c", b"d", b"e"]),
    ]


@pytest.mark.parametrize("status", [401, 404, 503])
def test_an_error_in_every_task_stops_the_batch_and_a_job_does_them_later(status, batch, tmp_path):
    def results_from(server):
        options = {"base_url": server.url, "api_key": "k", "ledger": tmp_path / "runs.db", "limits": Limits(attempts=1)}
        return batch(Agent("openai:m", judge=False, **options), [f"Task {n}" for n in range(30)], job="j")

    with MockServer(then=error(status, "no such model")) as server, pytest.warns(UserWarning, match="not run.*no such"):
        results = results_from(server)
    assert len(server.requests) <= 12 and len(results) == 30
    assert all(not result.ok and "no such model" in result.why for result in results)
    with MockServer(then="fine") as server:
        assert all(results_from(server))


@pytest.mark.filterwarnings("error:The batch stopped")
@pytest.mark.parametrize("bad", [range(40), range(60, 140), random.Random(1).sample(range(200), 100)])
def test_errors_in_only_some_tasks_stop_nothing(bad):
    results = noting([], lambda task: task if int(task) not in bad else 1 / 0).batch(map(str, range(200)))
    assert [result.ok for result in results] == [number not in bad for number in range(200)]


def test_answers_that_fail_their_checks_stop_nothing():
    done = []
    noting(done, checks=[checks.one_of("no")]).batch(TASKS * 5)
    assert len(done) == 30


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_batch_keeps_under_its_cap_and_a_job_goes_on_under_a_higher_one(concurrency, batch, tmp_path):
    (agent, model), tasks = paid(ledger=tmp_path / "runs.db"), [f"Task {number}" for number in range(20)]
    for _ in range(2):
        with pytest.warns(UserWarning, match=r"10 tasks not run.*\$0.21"):
            results = batch(agent, tasks, job="j", dollars=0.21, concurrency=concurrency)
        assert [result.stop_reason for result in results] == ["unchecked"] * 10 + ["dollars"] * 10
        assert (len(model.requests), sum(result.usage.dollars for result in results)) == (10, pytest.approx(0.2))
    assert all(batch(agent, tasks, job="j", dollars=1)) and len(model.requests) == 20


@pytest.mark.parametrize(("dollars", "cause"), [(1, "price of 'ScriptedModel' is unknown"), (0, "above 0")])
def test_a_cap_that_cannot_be_kept_is_refused(dollars, cause):
    with pytest.raises(UsageError, match=cause):
        Agent(ScriptedModel()).batch(TASKS, dollars=dollars)


def test_results_go_back_on_the_lines_of_a_filtered_frame(batch):
    frame = pd.DataFrame({"text": TASKS, "n": range(6)}).query("n % 2 == 1").iloc[::-1]
    for tasks, options in [(frame["text"], {}), (frame, {"task": "text"}), (frame[["text"]], {})]:
        results = batch(noting([]), tasks, **options)
        assert frame.assign(answer=results.to_dataframe()["output"])["answer"].tolist() == [
            "TASK 5",
            "TASK 3",
            "TASK 1",
        ]
    results.reverse()
    assert results.to_dataframe()["output"].to_dict() == {1: "TASK 1", 3: "TASK 3", 5: "TASK 5"}


def test_a_frames_columns_give_each_task_its_context_and_scope():
    frame = pd.DataFrame({"task": ["a", "b", None], "context": ["notes", None, None], "scope": "t", "other": 1})
    results = Agent(executor=lambda task, context: f"{task} {context}", checks=[bool]).batch(frame)
    assert [result.output for result in results] == ["a ['notes']", "b []", None]
    assert results[0].entry.scope == "t"
