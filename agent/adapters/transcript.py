"""Reading a run out of `create_agent`'s messages, and putting a retry's briefing into its request."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolCall, ToolMessage

from reflectory.nodes.data.attempts import IssueKind, StepResult
from reflectory.nodes.data.plans import Step
from reflectory.nodes.data.values import as_json
from reflectory.nodes.llm import briefing
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tools.results import KIND, read_result, standing

NO_STEP = "no_such_tool"
"""Marks the answer to a call that is no tool's. No later call of that name could make it good."""


def up_to(messages: Sequence[BaseMessage], message_id: str | None) -> int:
    """How many messages there are up to and including this one; 0 if it is gone, as after a summary."""
    return next((index + 1 for index, message in enumerate(messages) if message.id == message_id), 0)


def steps_in(messages: Sequence[BaseMessage], known: Sequence[StepResult]) -> list[StepResult]:
    """The answered tool calls as steps, after the `known` ones that a summary has taken out of the messages.

    Some servers give every call the same id, so a result belongs to the first unanswered call of its own turn.
    """
    steps: list[StepResult] = []
    asked: list[ToolCall] = []
    for message in messages:
        if isinstance(message, AIMessage):
            asked = list(message.tool_calls)
        if not isinstance(message, ToolMessage):
            continue
        if calls := [call for call in asked if call["id"] == message.tool_call_id]:
            asked.remove(call := next((call for call in calls if call["name"] == message.name), calls[0]))
            # Without a mark the call never ran: a person or another middleware refused it, and no retry helps.
            kind = message.response_metadata.get(KIND, IssueKind.PERMANENT_ERROR)
            if kind != NO_STEP:
                step = Step(id=message.tool_call_id, tool=call["name"], args=call["args"])
                steps.append(read_result(step, marked(message, kind)))
    shown = [(step.id, step.tool, as_json(step.args)) for step in steps]
    return standing([*(step for step in known if (step.id, step.tool, as_json(step.args)) not in shown), *steps])


def marked(message: ToolMessage, kind: str) -> ToolMessage:
    return message.model_copy(update={"response_metadata": {**message.response_metadata, KIND: str(kind)}})


def briefed(
    run: Run,
    system: SystemMessage | None,
    messages: Sequence[BaseMessage],
    task_id: str | None,
    rejected_at: str | None,
) -> dict[str, Any]:
    """A request's system message and messages, with the requirements, what was recalled, and the last rejection.

    The host's own messages are never cut or reordered. `rejected_at` is the message that the rejected answer followed.
    """
    request = run.state.request.model_copy(update={"conversation": []})
    alone = Run(run.setup, run.state.model_copy(update={"request": request, "context": []}), run.config, run.live)
    failed = [step for attempt in run.state.attempts[-1:] for step in attempt.steps if not step.ok]
    ours = briefing.answer_prompt(alone, failed)(max(run.room("answer"), 0))
    if ours[0].type == "system":
        said, content = ours.pop(0).text, system.content if system else ""
        joined: Any = (
            [*content, {"type": "text", "text": said}] if isinstance(content, list) else f"{content}\n\n{said}"
        )
        system = system.model_copy(update={"content": joined}) if system else SystemMessage(said)
    (task, *retry), told = ours, list(messages)
    at = up_to(told, rejected_at) or len(told)
    told[at:at] = retry
    if task.text.strip() != run.state.task.strip():
        if place := up_to(told, task_id):
            told[place - 1] = told[place - 1].model_copy(update={"content": task.content})
        else:
            told.insert(at, task)
    return {"system_message": system, "messages": told}
