import os
import signal
import sys
import threading
import time

import pandas as pd
import pytest
from langgraph.runtime import get_runtime
from ledger_samples import postgres_url
from local_ray import local_cluster
from postgres_server import control_of_server
from pydantic import BaseModel

from reflectory import Agent, Ledger, Limits, UsageError, once

ray = pytest.importorskip("ray", reason="Ray is not installed: pip install 'reflectory[ray]'")

from reflectory.ray import WorkerError, batch  # noqa: E402


class Shout(BaseModel):
    words: str


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(cpus=4):
        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # No worker could import a test file.
        yield


@pytest.fixture
def url():
    pytest.importorskip("psycopg")
    with postgres_url() as address:
        yield address


def note(path, line):
    with path.open("a") as file:
        file.write(f"{line}\n")


def taken(path):
    """The lines that were noted since the last look, sorted."""
    lines = sorted(path.read_text().splitlines())
    path.write_text("")
    return lines


def shouting(folder, **options):
    """A factory. Its agent notes each call, and is wrong about "hard" until the file `easy` exists."""

    def shout(task):
        note(folder / "calls", task)
        if task == "poison":
            os.kill(os.getpid(), signal.SIGKILL)
        return {"words": task if task == "hard" and not (folder / "easy").exists() else task.upper()}

    def is_loud(output):
        return output.words.isupper()

    options = {"ledger": folder / "runs.db", "limits": Limits(attempts=1), **options}
    return lambda: Agent(executor=shout, checks=[is_loud], output=Shout, **options)


def words(results):
    return [result.output.words if result.ok else None for result in results]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"factory": "local"}, "a function that makes the agent"),
        ({"tasks": "one task"}, "a list of tasks"),
        ({"tasks": [{"task": "a", "run_id": "x"}, {"task": "b", "run_id": "x"}]}, "Two tasks have the run_id 'x'"),
        ({"tasks": [{"task": "a", "runtime_context": object()} for _ in range(2)]}, "its own run_id"),
        ({"batch_id": None}, "names the batch"),
        ({"batch_id": " "}, "one line of text"),
        ({"workers": 0}, "workers= takes a whole number"),
        ({"concurrency": 1.5}, "concurrency= takes a whole number"),
        ({"thread_id": "t"}, "named by its run id"),
        ({"run_id": "r"}, "belongs to one run"),
        ({"factory": lambda lock=threading.Lock(): lock}, "cannot be sent to the workers"),  # noqa: B008
        ({}, r"Call ray\.init\(\) first"),
    ],
)
def test_a_batch_that_cannot_work_is_refused_before_a_worker_starts(changes, message, monkeypatch):
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    with pytest.raises(UsageError, match=message):
        batch(**{"factory": Agent, "tasks": ["a"], "batch_id": "b", **changes})


@pytest.mark.slow
def test_a_batch_started_again_runs_only_what_is_new_wherever_it_stands(cluster, tmp_path):
    factory, calls = shouting(tmp_path), tmp_path / "calls"
    unsendable = {"task": "c", "checks": [lambda output, lock=threading.Lock(): True]}  # noqa: B008
    first = batch(factory, ["a", "hard", "", "b", "a", unsendable], batch_id="one", workers=2)
    assert words(first) == ["A", None, None, "B", "A", None] and taken(calls) == ["a", "a", "b", "hard"]
    assert "empty" in first[2].why and "cannot be sent" in first[5].why

    tasks = ["new", "b", {"task": "b", "context": iter(["other"])}, {"task": "b", "scope": "x"}, "hard", "a", "a"]
    second = batch(factory, tasks, batch_id="one", workers=1)
    assert words(second) == ["NEW", "B", "B", "B", None, "A", "A"] and taken(calls) == ["b", "b", "new"]
    for name in ("output", "status", "stop_reason", "score", "verified", "summary", "usage", "run_id", "entry"):
        assert [getattr(second[n], name) for n in (1, 4)] == [getattr(first[n], name) for n in (3, 1)]
    assert "is_loud" in second[4].why

    (tmp_path / "easy").touch()
    Ledger(tmp_path / "runs.db").forget(first[3].entry.id)
    third = batch(factory, ["a", "hard", "b"], batch_id="one", workers=1, retry_failed=True)
    assert words(third) == ["A", "HARD", None] and taken(calls) == ["hard"]
    assert third[1].entry.id == first[1].entry.id and "forgotten" in third[2].why

    assert words(batch(factory, ["a"], batch_id="two")) == ["A"] and taken(calls) == ["a"]
    assert batch(factory, [], batch_id="two") == []


@pytest.mark.slow
def test_each_user_gets_their_own_answer_and_none_that_was_called_wrong(cluster, tmp_path):
    def factory():
        def greet(task):
            note(tmp_path / "calls", name := get_runtime().context["user"])
            return name

        return Agent(executor=greet, checks=[bool], ledger=tmp_path / "runs.db")

    def greeted(*names):
        tasks = [{"task": "Greet", "runtime_context": {"user": name}} for name in names]
        return batch(factory, tasks, batch_id="one", workers=1)

    Ledger(tmp_path / "runs.db").feedback(greeted("ann", "bob")[1].entry.id, correct=False)
    assert [result.ok and result.output for result in greeted("cy", "ann", "bob")] == ["cy", "ann", False]
    assert taken(tmp_path / "calls") == ["ann", "bob", "cy"]


@pytest.mark.slow
def test_a_task_that_another_process_is_running_is_left_to_it(cluster, tmp_path):
    calls, busy = tmp_path / "calls", threading.Event()

    def after_the_other_task(task):
        busy.set()
        while not calls.exists():
            time.sleep(0.01)
        return {"words": "MINE"}

    local = Agent(executor=after_the_other_task, output=Shout, ledger=tmp_path / "runs.db")
    threading.Thread(target=lambda: local.batch(["a"], job="one"), daemon=True).start()
    assert busy.wait(60)
    results = batch(shouting(tmp_path), ["a", "b"], batch_id="one", workers=1, concurrency=1)
    assert (words(results), taken(calls)) == (["MINE", "B"], ["b"])


@pytest.mark.slow
def test_an_error_in_every_task_stops_the_batch_and_a_series_keeps_its_index(cluster, tmp_path):
    tasks = pd.Series([f"Task {number}" for number in range(50)], index=range(100, 150))
    with pytest.warns(UserWarning, match="not run.*division by zero"):
        results = batch(
            lambda: Agent(executor=lambda task: 1 / 0, checks=[bool], ledger=tmp_path / "runs.db"),
            tasks,
            batch_id="one",
            workers=1,
        )
    assert results.to_dataframe()["task"].to_dict() == tasks.to_dict()
    assert Ledger(tmp_path / "runs.db").stats().tasks <= 12


@pytest.mark.slow
def test_a_task_that_kills_its_worker_takes_no_other_with_it(cluster, tmp_path):
    results = batch(shouting(tmp_path), ["a", "poison", "b", "c"], batch_id="one", workers=1)
    assert words(results) == ["A", None, "B", "C"] and "The worker died each of the 3 times" in results[1].why
    assert sorted(entry.task for entry in Ledger(tmp_path / "runs.db").entries()) == ["a", "b", "c"]


@pytest.mark.slow
def test_a_payment_made_before_the_worker_died_is_not_made_again(url, cluster, tmp_path):
    def factory():
        @once
        def pay() -> str:
            """Pay the invoice."""
            note(tmp_path / "payments", "paid")
            return "PAID"

        def work(task):
            receipt = pay()
            if not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return {"receipt": receipt, "connection": threading.Lock()}

        return Agent(executor=work, ledger=url, checkpointer=url, judge=False)

    [result] = batch(factory, ["Pay"], batch_id="one", checks=[lambda output: "receipt" in output])
    assert result.verified and result.output["receipt"] == "PAID" and taken(tmp_path / "payments") == ["paid"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factory", "error", "message"),
    [
        (lambda: Agent(executor=str.upper, judge=False), UsageError, "ledger in memory"),
        (lambda: 1 / 0, ZeroDivisionError, "division by zero"),
        (lambda: os._exit(1), WorkerError, "died while they made their agent"),
    ],
)
def test_a_factory_that_cannot_work_ends_the_batch_with_the_cause(cluster, factory, error, message):
    with pytest.raises(error, match=message):
        batch(factory, ["a"], batch_id="one")


@pytest.mark.slow
def test_four_workers_outlast_a_kill_and_a_crash_with_one_entry_a_task(url, cluster, tmp_path):
    from cluster import trial

    findings = trial(url, control_of_server(), 120, tmp_path, checkpointed=True)
    assert [finding for finding in findings if not finding.held] == []
