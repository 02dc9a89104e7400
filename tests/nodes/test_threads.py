import contextvars
import os
import threading

import pytest

from reflectory import Agent, Limits

TENANT = contextvars.ContextVar("tenant", default=None)


def test_calls_never_wait_for_a_free_thread():
    together = threading.Barrier(12, timeout=30)
    agent = Agent(executor=str.upper, checks=[lambda output: together.wait() >= 0])
    for _ in range(2):  # The second time, there are idle threads to take.
        assert all(agent.batch(["a"] * 12, concurrency=12))


def test_a_thread_carries_nothing_from_one_call_to_the_next():
    def work(task):
        before = TENANT.get()
        TENANT.set(task)
        return str(before)

    agent = Agent(executor=work, judge=False)
    assert [agent.run(task).output for task in "abc"] == ["None"] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_its_parents_threads():
    agent = Agent(executor=str.upper, checks=[str.isupper], limits=Limits(seconds=30))
    assert agent.run("before").ok
    if not (child := os.fork()):
        try:
            os._exit(not agent.run("after").ok)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
