"""Run an arm over problems, several at a time, and score it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from benchmarks.quality.arms import Arm
from benchmarks.quality.problem import Problem
from benchmarks.quality.relay import Line
from benchmarks.quality.results import Outcome


class OutageError(Exception):
    """The model server failed, which says nothing about the arm."""


def attempt(arm: Arm, problem: Problem, line: Line) -> Outcome:
    """An arm that raises has got the problem wrong, and has still paid for its calls."""
    try:
        answer, error = arm(problem.task, line), ""
    except Exception as raised:
        answer, error = "", f"{type(raised).__name__}: {raised}"[:500]
    if line.meter.outage:
        raise OutageError(line.meter.outage)
    return Outcome(problem.id, problem.is_right(answer), line.meter.tokens, line.meter.calls, answer, error)


def outcomes(arm: Arm, problems: Sequence[Problem], new_line: Callable[[], Line], jobs: int) -> Iterator[Outcome]:
    return as_they_end([partial(attempt, arm, problem, new_line()) for problem in problems], jobs)


def as_they_end(work: Sequence[Callable[[], Outcome]], jobs: int) -> Iterator[Outcome]:
    pool = ThreadPoolExecutor(jobs)
    try:
        for finished in as_completed([pool.submit(each) for each in work]):
            yield finished.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
