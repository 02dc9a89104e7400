"""Agents for the tests of jobs. Each notes what it does, so that a test can tell a run from a recorded result."""

import subprocess
import sys

from langchain_core.messages import AIMessage
from langgraph.runtime import get_runtime

from reflectory import Agent, Limits
from reflectory.testing import ScriptedModel

USAGE = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
PRICES = {"ScriptedModel": (1000, 1000)}
TWO_CENTS = AIMessage("ok", usage_metadata=USAGE)


def noting(done, work=str.upper, **options):
    def executor(task):
        answer = work(task)
        done.append(task)
        return answer

    return Agent(executor=executor, **{"checks": [bool], "limits": Limits(attempts=1)} | options)


def greeting(done, name_in, **options):
    """It answers every task with the name that `name_in` finds in the run's `runtime_context`."""
    return noting(done, lambda task: name_in(get_runtime().context), **options)


def paid(replies=(), **options):
    """Each call costs two cents."""
    model = ScriptedModel([*replies, *[TWO_CENTS] * 100])
    return Agent(model, judge=False, prices=PRICES, **options), model


def outputs(results):
    """The answers that went out as right."""
    return [result.output if result.ok else None for result in results]


def in_processes(script, folder, *arguments):
    """Run a script in one process for each argument, all at once. Gives each one's exit code and printed words."""
    started = [
        subprocess.Popen([sys.executable, "-c", script, argument], cwd=folder, stdout=subprocess.PIPE, text=True)
        for argument in arguments
    ]
    try:
        printed = [process.communicate(timeout=300)[0].split() for process in started]
    finally:
        for process in started:
            process.kill()
    return [(process.returncode, words) for process, words in zip(started, printed, strict=True)]
