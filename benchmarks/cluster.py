"""A batch through four Ray workers and one Postgres server, with a worker killed and the server crashed midway.

    .ci/postgres python benchmarks/cluster.py [--runs 2000] [--checkpointed]

It needs the `postgres` and `ray` extras and no model: a stand-in takes 20 ms, and its first answer to every fifth
task is wrong. The batch is then started again. Last, a run that needs a hint pauses in one worker and is resumed in
another. The exit status is 1 unless every promise in the table held.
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
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from langchain_core.messages import BaseMessage
from local_ray import local_cluster

from reflectory import Agent, Ledger, Limits, Result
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


def make_agent(url: str, calls: Path, checkpointed: bool) -> Agent:
    def stand_in(messages: list[BaseMessage]) -> str:
        with calls.open("a") as file:
            file.write(f"{os.getpid()}\n")
        time.sleep(0.02)
        asked = re.search(r"Double (\d+)", " ".join(message.text for message in messages))
        slips = not asked or (int(asked[1]) % 5 == 0 and all(message.type != "ai" for message in messages))
        return f"{'unsure' if slips else 2 * int(asked[1])}, says process {os.getpid()}"

    def starts_with_a_number(output: str) -> None:
        assert output[0].isdigit(), "Start with the number."

    options = {"checks": [starts_with_a_number], "limits": Limits(attempts=2), "name": "doubler"}
    options |= {"checkpointer": url, "on_give_up": "ask"} if checkpointed else {}
    return Agent(ScriptedModel([stand_in] * 1_000_000), ledger=url, **options)


def resume(url: str, calls: Path, thread_id: str) -> Result:
    return make_agent(url, calls, True).resume(thread_id, hint=HINT)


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


def trial(url: str, control: Control, runs: int, home: Path, *, checkpointed: bool) -> list[Finding]:
    """It needs a Ray cluster, and a database with no entries."""
    import ray

    from reflectory.ray import batch

    calls, finished = home / "calls", threading.Event()
    calls.touch()
    tasks = [f"Double {number}." for number in range(runs)]
    factory = functools.partial(make_agent, url, calls, checkpointed)
    with ThreadPoolExecutor(1) as pool:
        disturbances, began = pool.submit(disturb, calls, runs, control, finished), time.monotonic()
        try:
            results = batch(factory, tasks, batch_id="trial", workers=WORKERS)
        finally:
            finished.set()
    seconds, callers = time.monotonic() - began, calls.read_text().split()
    calls.write_text("")
    again = batch(factory, tasks, batch_id="trial", workers=1)
    calls_again = len(calls.read_text().split())
    [paused] = batch(functools.partial(make_agent, url, calls, True), [HARD_TASK], batch_id="trial")
    resumed = ray.get(ray.remote(resume).remote(url, calls, paused.thread_id))
    with Ledger(url) as ledger:
        recorded = Counter(entry.task for entry in ledger.entries(kind="reflection"))
        sound = ledger.verify().ok
    right = [result.ok and result.output.startswith(f"{2 * n},") for n, result in enumerate(results)]
    moved = paused.question and resumed.ok and paused.text.split()[-1] != resumed.text.split()[-1]
    needed = sum(len(result.entry.attempts) for result in results if result.entry)
    return [
        Finding("Worker killed and database crashed during the batch", disturbances.result() == 2, True),
        Finding("Right answers, in the order of the tasks", sum(right), runs),
        Finding("Tasks with exactly one R-entry", sum(recorded[task] == 1 for task in tasks), runs),
        Finding("Started again: model calls", calls_again, 0),
        Finding("Started again: the same answers", _outputs(again) == _outputs(results), True),
        Finding("A run paused by one worker was finished by another", bool(moved), True),
        Finding("R-entries, with that run's", recorded.total(), runs + 1),
        Finding("The ledger passes `verify`", sound, True),
        Finding("Processes that called the model", len(set(callers))),
        Finding("Model calls repeated after the kill", len(callers) - needed),
        Finding("Seconds for the batch", round(seconds)),
    ]


def _outputs(results: list[Result]) -> list[str]:
    return [result.output for result in results]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=2_000)
    parser.add_argument("--checkpointed", action="store_true", help="keep every step of the batch in Postgres too")
    options = parser.parse_args()
    url, control = (os.environ.get(f"REFLECTORY_TEST_POSTGRES{suffix}") for suffix in ("", "_CONTROL"))
    if not (url and control):
        parser.error("It crashes the server, so it needs one of its own. Run it under .ci/postgres.")

    def act(action: str) -> None:
        subprocess.run([control, action], check=True)

    with tempfile.TemporaryDirectory() as home, local_cluster(cpus=WORKERS):
        findings = trial(url, act, options.runs, Path(home), checkpointed=options.checkpointed)
    print("| What | Found | Expected |\n|---|---|---|")
    for finding in findings:
        expected = "" if finding.expected is None else f"{finding.expected}, {'met' if finding.held else 'MISSED'}"
        print(f"| {finding.what} | {finding.found} | {expected} |")
    raise SystemExit(not all(finding.held for finding in findings))


if __name__ == "__main__":
    main()
