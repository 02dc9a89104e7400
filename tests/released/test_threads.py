"""A run that the release paused, finished, or was killed in, comes to the right end with no call made twice."""

import json
import os
import subprocess
import sys

import pytest

from tests.released.dumps import FIXTURES
from tests.released.resuming import CALLS_BEFORE, resumed
from tests.released.stories import WAYS

# Checkpoints hold plain JSON. Pending writes and a run's input name the classes, by the modules of the release.
SOME = ["run.input", "run.after-plan", "run.after-execute", "run.after-decide", "run.question", "run.in-ship"]
EMBEDDED = ["graph.after-execute", "parent.after-evaluate", "node.after-execute", "middleware.question"]
EMBEDDED += ["parts.after-planner", "parts.after-reflect"]
PAST_THE_HINT = ("finished", "after-ask-2", "after-record-2")
UNKNOWN_OUTCOME = "it is unknown whether it took effect"
# LangGraph's notices of those classes, which are tolerated only where the release caused them too: the first with any
# saver that the user made, and the second with a strict one that was not told of the state's classes.
UNREGISTERED, BLOCKED = "Deserializing unregistered type reflectory.", "Blocked deserialization of reflectory."


def assert_right(case, report, *, tolerated=()):
    name, stop = case.split(".")
    way, unsure = WAYS[name], stop == "in-charge"
    tolerated = [*tolerated, *[UNKNOWN_OUTCOME] * unsure]
    report["warnings"] = [text for text in report["warnings"] if not any(part in text for part in tolerated)]
    lacking = stop == "missing"
    calls = ["plan"] * lacking + list(way.whole)
    hinted = way.asks and stop not in PAST_THE_HINT
    assert {"case": case, **report} == {
        "case": case,
        "ending": "success accepted Sum(total=4)",
        "attempts": [*["None"] * (unsure or lacking), "Sum(total=5)", "Sum(total=4)"],
        "asked": ["address"] * (stop == "interrupt") + ["order"] * lacking + ["happened"] * unsure + ["hint"] * hinted,
        "calls": calls,
        "counted": calls.count("plan") + calls.count("answer"),
        "entry": "R-001",
        "entries": [["R-001", "success", True]],
        "warnings": [],
    }


def has_our_saver(case):
    return case.startswith(("run.", "retry.", "graph."))


@pytest.mark.parametrize("case", CALLS_BEFORE)
def test_a_stored_run_comes_to_its_end(case, tmp_path):
    assert_right(case, resumed(case, tmp_path), tolerated=[] if has_our_saver(case) else [UNREGISTERED])


@pytest.mark.parametrize("case", SOME)
def test_it_does_so_on_a_saver_that_the_user_made_and_under_aresume(case, tmp_path):
    assert_right(case, resumed(case, tmp_path, stock_saver=True, awaited=True), tolerated=[UNREGISTERED])


def test_it_does_so_under_strict_msgpack():
    cases = [(case, False) for case in SOME] + [(case, True) for case in [*SOME[:4], *EMBEDDED]]
    command = [sys.executable, "-m", "tests.released.resuming", json.dumps(cases)]
    environment = os.environ | {"LANGGRAPH_STRICT_MSGPACK": "true"}
    done = subprocess.run(
        command, env=environment, cwd=FIXTURES.parents[2], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    for (case, stock_saver), line in zip(cases, done.stdout.splitlines(), strict=True):
        assert_right(case, json.loads(line), tolerated=[BLOCKED] * (stock_saver or not has_our_saver(case)))
