"""The one reader of what a tool gave back, whoever called it."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langgraph.types import Command

from reflectory.ledger.text import clip
from reflectory.nodes.attempts.hindsight import all_steps
from reflectory.nodes.attempts.records import Issue, IssueKind, StepResult, StepStatus
from reflectory.nodes.llm import failures
from reflectory.nodes.llm.messages import KIND
from reflectory.nodes.options.validation import listed
from reflectory.nodes.plans.plan import Step
from reflectory.nodes.runtime import tracing
from reflectory.nodes.runtime.errors import GuardError
from reflectory.nodes.runtime.events import StepFinished, StepStarted
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tables import is_cut_print
from reflectory.nodes.tools.contents import value_of
from reflectory.nodes.values import as_json, printed_in_part

NO_STEP = "no_such_tool"
"""Marks the answer to a call that is no tool's. No later call of that name could make it good."""
_IN_PART = "[This result is shown only in part.]"
_DECLINED = re.compile("User rejected the tool call")  # The words of LangChain's HumanInTheLoopMiddleware.


def read_result(step: Step, outcome: Any) -> StepResult:
    """`outcome` is what the call returned or raised, or its result if that has been read before."""
    if isinstance(outcome, StepResult):
        return outcome
    error, artifact, where = None, None, f"Step {step.id} ({step.tool or 'model'})"
    outcome = max(results_in(outcome), key=lambda each: each.status == "error", default=outcome)
    refused = isinstance(outcome, GuardError)
    if isinstance(outcome, BaseException):
        error = failures.issue_from(outcome, where)
    elif isinstance(outcome, ToolMessage) and _is_from_a_person(outcome):
        return not_run(step, StepStatus.DECLINED, str(outcome.text))
    elif isinstance(outcome, ToolMessage) and outcome.status == "error":
        refused = outcome.response_metadata.get(KIND) == StepStatus.REFUSED
        kind = IssueKind.STEP_ERROR if refused else error_kind(outcome)
        error = Issue(kind=kind, message=f"{where}: {clip(str(outcome.text), 2000)}")
    elif isinstance(outcome, ToolMessage):
        outcome, artifact = value_of(outcome), outcome.artifact
    if error:
        return StepResult(**_about(step), status=StepStatus.REFUSED if refused else StepStatus.FAILED, error=error)
    return StepResult(
        **_about(step), output=outcome, artifact=artifact, note=_IN_PART if printed_in_part(outcome) else ""
    )


def results_in(outcome: Any) -> list[ToolMessage]:
    """The tool messages that a call gave: it is one, or a `Command` that holds some."""
    is_update = isinstance(outcome, Command) and isinstance(outcome.update, Mapping)
    told = listed(outcome.update.get("messages")) if is_update else [outcome]
    return [each for each in told if isinstance(each, ToolMessage)]


def _is_from_a_person(message: ToolMessage) -> bool:
    """Whether a person rejected the call, or answered in the tool's place. A stored message keeps only the words."""
    marked_so = message.additional_kwargs.get("lc_source") == "hitl_interrupt_decision"
    marked_so = marked_so or message.response_metadata.get(KIND) == StepStatus.DECLINED
    return marked_so or (message.status == "error" and bool(_DECLINED.match(message.text)))


def report_gaps(run: Run, steps: Sequence[StepResult]) -> None:
    """Report each result of which a model gets only a print with a gap. A retry works from the same results."""
    for step in all_steps(run.state.attempts, steps):
        # Where LangChain makes the call, it prints a table that the tool returns, and hands on only that text.
        if step.tool and (_IN_PART in step.note or (isinstance(step.output, str) and is_cut_print(step.output))):
            what = f"what {step.tool} returned prints only in part. Return its data as a list or a dict"
            run.report_cut(what, unseen=True)


def error_kind(message: ToolMessage) -> IssueKind:
    return IssueKind(message.response_metadata.get(KIND) or failures.kind_of_text(str(message.text)))


def not_run(step: Step, status: StepStatus, note: str = "") -> StepResult:
    return StepResult(**_about(step), status=status, note=note)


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
            step = Step(id=message.tool_call_id, tool=call["name"], args=call["args"], call_id=message.tool_call_id)
            if message.response_metadata.get(KIND) != NO_STEP and (result := read(step, message)):
                turns[-1].append(result)
    shown = {(step.id, call_of(step)) for turn in turns for step in turn}
    return standing([[step for step in known if (step.id, call_of(step)) not in shown], *turns])


def standing(turns: Sequence[Sequence[StepResult]]) -> list[StepResult]:
    """Tool calls, without the failures that the worker made good by calling that tool again in a later turn.

    A refused call did nothing, so any later turn that gets through makes it good.
    """
    last = {step.tool: index for index, turn in enumerate(turns) for step in turn if not step.failed}
    latest = max(last.values(), default=-1)
    return [
        step
        for index, turn in enumerate(turns)
        for step in turn
        if not step.failed or (latest if step.status is StepStatus.REFUSED else last.get(step.tool, -1)) <= index
    ]


def call_of(step: Step | StepResult) -> tuple[str | None, str]:
    return step.tool, json.dumps(as_json(step.args), sort_keys=True)


class Begun:
    """A step under way, with its two events and its time."""

    def __init__(self, run: Run, step: Step) -> None:
        self._run, self.step, self._began = run, step, run.seconds
        self._span = tracing.tool_begun(run, step)
        run.emit(StepStarted(step))

    def ended(self, outcome: Any) -> StepResult:
        result = read_result(self.step, outcome).model_copy(update={"seconds": self._run.seconds - self._began})
        tracing.tool_ended(self._run, self._span, result)
        self._run.emit(StepFinished(result))
        return result


def _about(step: Step) -> dict[str, Any]:
    return {"id": step.id, "tool": step.tool, "args": step.args, "optional": step.optional, "call_id": step.call_id}
