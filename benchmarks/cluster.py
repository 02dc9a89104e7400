"""A batch through four Ray workers and one Postgres server, with a worker killed and the server crashed midway.

    .ci/postgres python benchmarks/cluster.py [--runs 2000]

It needs the `postgres` and `ray` extras and no model: a stand-in takes 20 ms, and its first answer to every fifth
task is wrong. One task cannot be done without a hint, so it pauses, and another worker resumes it. Then the batch is
started again. The exit status is 1 unless every promise in the table held.
"""

import argparse
import functools
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from local_ray import local_cluster

from reflectory import Agent, Ledger, Limits
from reflectory.testing import ScriptedModel

WORKERS = 4
HARD_TASK = "Double the number that I am thinking of."
HINT = "Double 21."
Control = Callable[[str], object]


class Finding(NamedTuple):
    what: str
    found: object
    expected: object = None

    @property
    def held(self) -> bool:
        return self.expected in (None, self.found)


def make_agent(url: str, calls: Path) -> Agent:
    def stand_in(messages: list[BaseMessage]) -> str:
        with calls.open("a") as file:
            file.write(f"{os.getpid()}\n")
        time.sleep(0.02)
        asked = re.search(r"Double (\d+)", " ".join(message.text for message in messages))
        slips = not asked or (int(asked[1]) % 5 == 0 and all(message.type != "ai" for message in messages))
        return f"{'unsure' if slips else 2 * int(asked[1])}, says process {os.getpid()}"

    def starts_with_a_number(output: str) -> None:
        assert output[0].isdigit(), "Start with the number."

    options = {"checks": [starts_with_a_number], "limits": Limits(attempts=2), "on_give_up": "ask", "learn": False}
    return Agent(ScriptedModel([stand_in] * 1_000_000), ledger=url, checkpointer=url, name="doubler", **options)


def resume(url: str, calls: Path, thread_id: str):
    return make_agent(url, calls).resume(thread_id, hint=HINT)


def disturb(calls: Path, runs: int, control: Control, finished: threading.Event) -> int:
    """Kill a worker a third of the way in, and crash the server soon after. Returns how many of the two it did."""

    def kill() -> None:
        os.kill(int(calls.read_text().split()[-1]), signal.SIGKILL)

    steps = [(runs // 3, kill), (runs // 2, lambda: control("crash"))]
    for done, (after, act) in enumerate(steps):
        while len(callers := calls.read_text().split()) < after or len(set(callers)) < WORKERS:
            if finished.wait(0.02):
                return done
        act()
    return len(steps)


def trial(url: str, control: Control, runs: int, home: Path) -> list[Finding]:
    """It needs a Ray cluster, and a database with no entries."""
    import ray

    from reflectory.ray import batch

    calls, finished = home / "calls", threading.Event()
    calls.touch()
    tasks = [HARD_TASK, *(f"Double {number}." for number in range(1, runs))]
    factory = functools.partial(make_agent, url, calls)
    start = functools.partial(batch, factory, tasks, batch_id=uuid.uuid4().hex, workers=WORKERS)
    with ThreadPoolExecutor(1) as pool:
        disturbances, began = pool.submit(disturb, calls, runs, control, finished), time.monotonic()
        try:
            paused, *results = start()
        finally:
            finished.set()
    seconds, callers = time.monotonic() - began, calls.read_text().split()
    resumed = ray.get(ray.remote(resume).remote(url, calls, paused.thread_id))
    calls.write_text("")
    again = start()
    with Ledger(url) as ledger:
        recorded = Counter(entry.task for entry in ledger.entries(kind="reflection"))
        sound = ledger.verify().ok
    right = [result.ok and result.output.startswith(f"{2 * n},") for n, result in enumerate(results, 1)]
    moved = paused.question and resumed.ok and paused.text.split()[-1] != resumed.text.split()[-1]
    needed = sum(len(result.attempts) or len(result.entry.attempts) for result in [paused, *results])
    return [
        Finding("Worker killed and database crashed during the batch", disturbances.result() == 2, True),
        Finding("Right answers, in the order of the tasks", sum(right), runs - 1),
        Finding("The paused run was finished by another process", bool(moved), True),
        Finding("R-entries", recorded.total(), runs),
        Finding("Tasks with exactly one R-entry", sum(recorded[task] == 1 for task in tasks), runs),
        Finding("The ledger passes `verify`", sound, True),
        Finding("Started again: model calls", len(calls.read_text().split()), 0),
        Finding("Started again: the same answers", _outputs(again) == _outputs([resumed, *results]), True),
        Finding("Processes that called the model", len(set(callers))),
        Finding("Model calls repeated after the kill", len(callers) - needed),
        Finding("Seconds for the batch", round(seconds)),
    ]


def _outputs(results: list) -> list[str]:
    return [result.output for result in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=2_000)
    runs = parser.parse_args().runs
    url, control = (os.environ.get(f"REFLECTORY_TEST_POSTGRES{suffix}") for suffix in ("", "_CONTROL"))
    if not (url and control):
        parser.error("It crashes the server, so it needs one of its own. Run it under .ci/postgres.")
    with tempfile.TemporaryDirectory() as home, local_cluster(cpus=WORKERS):
        findings = trial(url, lambda action: subprocess.run([control, action], check=True), runs, Path(home))
    print("| What | Found | Expected |\n|---|---|---|")
    for finding in findings:
        expected = "" if finding.expected is None else f"{finding.expected}, {'met' if finding.held else 'MISSED'}"
        print(f"| {finding.what} | {finding.found} | {expected} |")
    raise SystemExit(not all(finding.held for finding in findings))


if __name__ == "__main__":
    main()
