"""Several callers run one job at once."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from job_samples import in_processes, noting, outputs
from ledger_samples import DURABLE, new_location

TASKS = list("abcdef")


@pytest.mark.parametrize("passes", [True, False])
def test_the_second_caller_does_the_rest_while_the_first_is_busy(passes, batch, tmp_path):
    first, second, busy, rest_done = [], [], threading.Event(), threading.Event()

    def slowly(task):
        busy.set()
        assert rest_done.wait(60)
        return task.upper()

    def quickly(task):
        if task == TASKS[-1]:
            rest_done.set()
        return task.upper()

    def call(done, work):
        agent = noting(done, work, checks=[lambda output: passes], ledger=tmp_path / "runs.db")
        return batch(agent, TASKS, job="j", concurrency=1, retry_failed=True)

    with ThreadPoolExecutor() as pool:
        early = pool.submit(call, first, slowly)
        assert busy.wait(60)
        both = [call(second, quickly), early.result()]
    assert (first, second) == (TASKS[:1], TASKS[1:])
    assert [[result.text for result in results] for results in both] == [list("ABCDEF")] * 2
    assert [all(outputs(results)) for results in both] == [passes] * 2


SHARING = """
import os, pathlib, sys, time
from reflectory import Agent

def work(task):
    print(task, flush=True)
    pathlib.Path(f"{os.getpid()}.working").touch()
    while len(list(pathlib.Path().glob("*.working"))) < 2:  # Neither goes on until the other has a task too.
        time.sleep(0.01)
    return task

tasks = [str(number) for number in range(20)]
results = Agent(executor=work, checks=[bool], ledger=sys.argv[1]).batch(tasks, job="j", concurrency=1)
assert [result.unwrap() for result in results] == tasks
"""


@pytest.mark.slow
@pytest.mark.parametrize("store", DURABLE)
def test_two_processes_share_the_tasks_and_both_get_every_result(store, tmp_path):
    with new_location(store, tmp_path) as place:
        (code, ones), (other_code, others) = in_processes(SHARING, tmp_path, str(place), str(place))
    assert (code, other_code, sorted(map(int, ones + others))) == (0, 0, list(range(20)))
