"""The one reader of what a tool gave back, whoever called it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langgraph.types import Command

from reflectory.ledger.text import clip
from reflectory.nodes.data.attempts import Issue, IssueKind, StepResult, StepStatus
from reflectory.nodes.data.events import StepFinished, StepStarted
from reflectory.nodes.data.kinds import listed
from reflectory.nodes.data.plans import Step
from reflectory.nodes.data.values import as_text
from reflectory.nodes.llm import failures
from reflectory.nodes.runtime.run import Run

KIND = "reflectory_error"
"""In a tool message's `response_metadata`: its kind of error, for one that is read later from a history."""
NO_STEP = "no_such_tool"
"""Marks the answer to a call that is no tool's. No later call of that name could make it good."""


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


def marked(message: ToolMessage, kind: str) -> ToolMessage:
    return message.model_copy(update={"response_metadata": {**message.response_metadata, KIND: str(kind)}})


def steps_in(
    messages: Sequence[BaseMessage],
    read: Callable[[Step, ToolMessage], StepResult | None],
    known: Sequence[StepResult] = (),
) -> list[StepResult]:
    """A chat's answered tool calls as steps, after the `known` ones that a summary has taken out of the messages.

    Some servers give every call the same id, so a result belongs to the first unanswered call of its own turn.
    `read` gives None for an answer that is no step.
    """
    turns: list[list[StepResult]] = []
    asked: list[ToolCall] = []
    for message in messages:
        if isinstance(message, AIMessage):
            asked = list(message.tool_calls)
            turns.append([])
        if not isinstance(message, ToolMessage):
            continue
        if calls := [call for call in asked if call["id"] == message.tool_call_id]:
            asked.remove(call := next((call for call in calls if call["name"] == message.name), calls[0]))
            step = Step(id=message.tool_call_id, tool=call["name"], args=call["args"])
            if message.response_metadata.get(KIND) != NO_STEP and (result := read(step, message)):
                turns[-1].append(result)
    shown = {(step.id, call_of(step)) for turn in turns for step in turn}
    return standing([[step for step in known if (step.id, call_of(step)) not in shown], *turns])


def standing(turns: Sequence[Sequence[StepResult]]) -> list[StepResult]:
    """Tool calls, without the failures that the worker made good by calling that tool again in a later turn."""
    last_success = {step.tool: index for index, turn in enumerate(turns) for step in turn if step.ok}
    return [
        step for index, turn in enumerate(turns) for step in turn if step.ok or last_success.get(step.tool, -1) <= index
    ]


def call_of(step: Step | StepResult) -> tuple[str | None, str]:
    return step.tool, as_text(step.args)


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
