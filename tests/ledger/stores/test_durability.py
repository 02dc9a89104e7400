"""Real processes that race, die and run out of space."""

import itertools
import multiprocessing
import os
import resource
import signal

import pytest
from ledger_samples import DURABLE, ids, read_json, record

from reflectory.ledger import Ledger, LedgerError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")]
FORK = multiprocessing.get_context("fork")


def started(function, *arguments):
    process = FORK.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(120)
    return process.exitcode


def write_pair(ledger, label):
    """One change to two files."""
    with ledger.store.transaction():
        ledger.add_goal(label)
        record(ledger, label, run_id=label, proved=True)


def labels(location):
    """What a new process finds, having checked that no change is there by half."""
    with Ledger(location) as ledger:
        goals, runs = list(ledger.entries("goal")), list(ledger.entries("reflection"))
        assert [goal.title for goal in goals] == [run.run_id for run in runs]
        assert ids(runs) == [f"R-{number:03d}" for number in range(1, len(runs) + 1)]
        found = ledger.verify()
        assert (found.errors, found.warnings) == ((), ())
        return [run.run_id for run in runs]


@pytest.mark.parametrize("location", DURABLE, indirect=True)
def test_eight_processes_create_and_fill_one_ledger(location):
    together = FORK.Barrier(8)

    def fill(writer):
        together.wait()
        ledger = Ledger(location)
        for number in range(10):
            write_pair(ledger, f"{writer}-{number}")

    assert [exit_code(process) for process in [started(fill, writer) for writer in range(8)]] == [0] * 8
    assert sorted(labels(location)) == [f"{writer}-{number}" for writer in range(8) for number in range(10)]


@pytest.mark.parametrize("location", DURABLE, indirect=True)
def test_no_acknowledged_write_is_lost_when_eight_writers_are_killed(location):
    def fill(writer, pipe):
        ledger = Ledger(location)
        for number in itertools.count():
            write_pair(ledger, f"{writer}-{number}")
            os.write(pipe, f"{writer}-{number}\n".encode())

    reading, writing = os.pipe()
    writers = [started(fill, writer, writing) for writer in range(8)]
    os.close(writing)
    acknowledged = []
    with open(reading) as pipe:
        for writer in writers:
            acknowledged += [pipe.readline().strip() for _ in range(4)]
            writer.kill()
        acknowledged += pipe.read().split()
    assert [exit_code(writer) for writer in writers] == [-signal.SIGKILL] * 8
    found = labels(location)
    assert set(acknowledged) <= set(found) and len(set(found)) == len(found)


@pytest.mark.parametrize("location", DURABLE, indirect=True)
def test_a_forked_child_keeps_writing_after_its_parent_closes_the_ledger(ledger, location):
    step = FORK.Barrier(2, timeout=60)

    def child():
        write_pair(ledger, "early")
        step.wait()
        step.wait()
        write_pair(ledger, "late")

    write_pair(ledger, "before")
    process = started(child)
    step.wait()
    write_pair(ledger, "parent")
    ledger.close()
    step.wait()
    assert exit_code(process) == 0
    assert labels(location) == ["before", "early", "parent", "late"]


def die_at(step, folder):
    """Be killed just before the `step`th sync or rename."""
    steps = itertools.count()

    def mortal(call):
        return lambda *arguments: os.kill(os.getpid(), signal.SIGKILL) if next(steps) == step else call(*arguments)

    os.fsync, os.replace = mortal(os.fsync), mortal(os.replace)
    write_pair(Ledger(folder), "cut")


def test_a_folder_change_killed_at_any_step_is_completed_or_undone(tmp_path):
    outcomes = []
    for step in itertools.count():
        folder = tmp_path / str(step)
        write_pair(Ledger(folder), "first")
        if exit_code(started(die_at, step, folder)) == 0:
            break
        outcomes.append(labels(folder))
        write_pair(Ledger(folder), "next")
        assert labels(folder) == [*outcomes[-1], "next"]
        assert [path.name for path in folder.glob(".*")] in ([], [".reflectory.lock"])
    assert [key for key, _ in itertools.groupby(outcomes)] == [["first"], ["first", "cut"]]


def test_an_edit_made_after_a_crash_is_kept_and_so_is_the_cut_change(tmp_path):
    write_pair(Ledger(tmp_path), "first")
    for step in itertools.count():
        assert exit_code(started(die_at, step, tmp_path)) == -signal.SIGKILL
        if (tmp_path / ".reflectory.journal").exists():
            break
    goals = tmp_path / "goal.json"
    goals.write_bytes(goals.read_bytes().replace(b"first", b"edited"))
    ledger = Ledger(tmp_path)
    assert [goal.title for goal in ledger.entries("goal")] == ["edited"]
    assert read_json(tmp_path / "goal.json.unapplied")["data"][-1]["title"] == "cut"
    assert "goal.json.unapplied" in ledger.verify().errors[0]


@pytest.mark.parametrize("location", ["sqlite", "folder"], indirect=True)
def test_a_full_disk_is_an_error_with_the_ledger_intact(location):
    def overfill():
        ledger = Ledger(location)
        write_pair(ledger, "before")
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, most))
        with pytest.raises(LedgerError, match="free space"), ledger.store.transaction():
            ledger.add_goal("lost")
            record(ledger, output="x" * 1_000_000)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        write_pair(ledger, "after")

    assert exit_code(started(overfill)) == 0
    assert labels(location) == ["before", "after"]
