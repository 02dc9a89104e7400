"""The one reader of what a tool gave back, whoever called it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolMessage
from langgraph.types import Command

from reflectory.ledger.text import clip
from reflectory.nodes.data.attempts import Issue, IssueKind, StepResult, StepStatus
from reflectory.nodes.data.events import StepFinished, StepStarted
from reflectory.nodes.data.kinds import listed
from reflectory.nodes.data.plans import Step
from reflectory.nodes.llm import failures
from reflectory.nodes.runtime.run import Run

KIND = "reflectory_error"
"""In a tool message's `response_metadata`: its kind of error, for one that is read later from a history."""


def read_result(step: Step, outcome: Any, seconds: float = 0.0) -> StepResult:
    """`outcome` is what the call returned or raised."""
    error, where = None, f"Step {step.id} ({step.tool or 'model'})"
    if isinstance(outcome, Command) and isinstance(outcome.update, Mapping):
        told = listed(outcome.update.get("messages"))
        outcome = next((each for each in told if isinstance(each, ToolMessage) and each.status == "error"), outcome)
    if isinstance(outcome, BaseException):
        error = failures.issue_from(outcome, where)
    elif isinstance(outcome, ToolMessage) and outcome.status == "error":
        error = Issue(kind=error_kind(outcome), message=f"{where}: {clip(str(outcome.text), 2000)}")
    elif isinstance(outcome, ToolMessage):
        outcome = outcome.content
    status, output = (StepStatus.FAILED, None) if error else (StepStatus.SUCCEEDED, outcome)
    return StepResult(**_about(step), status=status, output=output, error=error, seconds=seconds)


def error_kind(message: ToolMessage) -> IssueKind:
    return IssueKind(message.response_metadata.get(KIND) or failures.kind_of_text(str(message.text)))


def skipped(step: Step) -> StepResult:
    return StepResult(**_about(step), status=StepStatus.SKIPPED)


def standing(calls: Sequence[StepResult]) -> list[StepResult]:
    """Tool calls, without the failures that the worker itself made good by calling that tool again."""
    last_success = {step.tool: index for index, step in enumerate(calls) if step.ok}
    return [step for index, step in enumerate(calls) if step.ok or last_success.get(step.tool, -1) < index]


class Begun:
    """A step under way, with its two events and its time."""

    def __init__(self, run: Run, step: Step) -> None:
        self._run, self.step, self._began = run, step, run.seconds
        run.emit(StepStarted(step))

    def ended(self, outcome: Any) -> StepResult:
        result = read_result(self.step, outcome, self._run.seconds - self._began)
        self._run.emit(StepFinished(result))
        return result


def _about(step: Step) -> dict[str, Any]:
    return {"id": step.id, "tool": step.tool, "args": step.args, "optional": step.optional}
