"""Reading a run out of `create_agent`'s messages, and putting a retry's briefing into its request."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage, ToolMessage

from reflectory.ledger.text import clip
from reflectory.nodes.data.attempts import Issue, IssueKind, StepResult, StepStatus
from reflectory.nodes.llm import briefing
from reflectory.nodes.runtime.run import Run

_KIND = "reflectory_error"
_NO_SUCH_TOOL = "no_such_tool"


def up_to(messages: Sequence[BaseMessage], message_id: str | None) -> int:
    """How many messages there are up to and including this one; 0 if it is gone, as after a summary."""
    return next((index + 1 for index, message in enumerate(messages) if message.id == message_id), 0)


def calls_in(messages: Sequence[BaseMessage]) -> list[StepResult]:
    """The answered tool calls as steps."""
    calls = {call["id"]: call for m in messages if isinstance(m, AIMessage) for call in m.tool_calls}
    steps = []
    for message in messages:
        if isinstance(message, ToolMessage) and (call := calls.get(message.tool_call_id)):
            if message.response_metadata.get(_KIND) == _NO_SUCH_TOOL:
                continue  # No call of that name can ever make it good.
            fields: dict[str, Any] = {"output": message.content}
            if message.status == "error":
                # Without a mark the call never ran: a person or another middleware refused it, and no retry helps.
                kind = message.response_metadata.get(_KIND, IssueKind.PERMANENT_ERROR)
                issue = Issue(kind=kind, message=f"{call['name']}: {clip(str(message.text), 2000)}")
                fields = {"status": StepStatus.FAILED, "error": issue}
            steps.append(StepResult(id=message.tool_call_id, tool=call["name"], args=call["args"], **fields))
    return steps


def marked(message: ToolMessage, kind: IssueKind | None) -> ToolMessage:
    """A tool's error, with the kind that `calls_in` reads. None says that there is no such tool."""
    mark = kind.value if kind else _NO_SUCH_TOOL
    return message.model_copy(update={"response_metadata": {**message.response_metadata, _KIND: mark}})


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
