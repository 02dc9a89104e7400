"""MBPP: the first assert is shown and is the check; all the asserts decide."""

from pathlib import Path
from typing import Any

from benchmarks.quality.problem import Problem, Task, shuffled_rows
from reflectory import checks
from reflectory.prompts import Prompts

_REPORTED = range(11, 511)


def problems(data: Path, *, tuning: bool) -> list[Problem]:
    """Ids 11 to 510, or the others for tuning."""
    return [_problem(row) for row in shuffled_rows(data / "mbpp.jsonl") if (row["task_id"] in _REPORTED) != tuning]


def _problem(row: dict[str, Any]) -> Problem:
    shown = row["test_list"][0]
    text = f"{row['prompt']}\nYour code should pass this test:\n{shown}\nReply with only the code."
    every_test = checks.python_tests(row["test_list"], setup=row["test_imports"])
    check = checks.python_tests(shown, setup=row["test_imports"])
    # The baselines open as Reflectory does, so they share its first reply and only the retries differ.
    opening = Prompts().render("system", instructions="", requirements=[check.requirement], schema="")
    task = Task(text, [check], opening, "python_code")
    return Problem(str(row["task_id"]), task, lambda answer: bool(every_test(answer)))
