"""Holding the tool calls of a run to those that its case expects."""

from collections import Counter
from typing import Any

from reflectory.ledger.answers import spelling
from reflectory.ledger.text import clip
from reflectory.nodes.answers.calls import Calls
from reflectory.nodes.attempts.records import StepStatus
from reflectory.nodes.checks.protocol import Verdict
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.values import as_json, as_text
from reflectory.result import Result

CallList = list[dict[str, Any]]


def calls_of(result: Result[Any]) -> CallList:
    """The calls that succeeded, and those that wait for approval, which nobody gives in an evaluation."""
    # A waiting step has the arguments as the model gave them, like a case. An executor's waiting call is no step.
    waiting = [step for step in result.steps if step.status is StepStatus.WAITING] or result.waiting
    made = [step for step in result.steps if step.ok]
    return [{"tool": each.tool, "args": as_json(each.args)} for each in (*made, *(waiting if result.waiting else ()))]


def verdict_on(setup: Setup, made: CallList, expected: CallList) -> Verdict:
    if Calls(setup.tools).same(made, expected):
        return Verdict(True)
    return Verdict(False, feedback=f"It called {_shown(made)}. The case expects {_shown(expected)}.")


def is_right_so_far(setup: Setup, made: CallList, expected: CallList) -> bool:
    """Whether some expected calls are missing, and nothing else is wrong."""
    ours, theirs = (Counter(map(spelling, Calls(setup.tools).parts(calls))) for calls in (made, expected))
    return ours < theirs


def _shown(calls: CallList) -> str:
    return clip(", ".join(f"{call['tool']} with {as_text(call['args'])}" for call in calls), 500) or "no tool"
