"""What the entry of a waiting run keeps, so that a person can judge it from that alone."""

from collections.abc import Mapping, Sequence
from typing import Any

from reflectory.ledger.records.written import Evidence
from reflectory.nodes.data.attempts import StepResult, StepStatus
from reflectory.nodes.data.hindsight import all_steps
from reflectory.nodes.data.messages import attachments_in, split_output, text_of
from reflectory.nodes.data.values import as_json, as_text
from reflectory.nodes.runtime.run import Run, mark_of

MAX_EVIDENCE_CHARS = 2_000_000
"""For the sources, the history and the steps' results together. Beyond it the longest lose their middle."""


def evidence_of(run: Run) -> Evidence | None:
    state, request = run.state, run.state.request
    latest = state.execution.steps if state.execution else []
    steps = [step for step in all_steps(state.attempts, latest) if step.tool and step.status is not StepStatus.WAITING]
    sources = [*state.context, *([mark_of(request.attachments)] if request.attachments else [])]
    history, results = list(map(_said, request.history)), list(map(_result, steps))
    if not (lengths := [len(text) for text in (*sources, *history, *results)]):
        return None
    longest, excerpt = _longest_kept(lengths), run.setup.policy.excerpt
    return Evidence(
        sources=[excerpt(text, longest) for text in sources],
        history=[excerpt(text, longest) for text in history],
        steps=[
            {
                "tool": step.tool,
                "args": as_json(step.args),
                "status": step.status.value,
                "result": excerpt(text, longest),
            }
            for step, text in zip(steps, results, strict=True)
        ],
        cut=max(lengths) > longest,
    )


def _longest_kept(lengths: Sequence[int]) -> int:
    """The length to which texts are cut, so that all fit and the short ones stay whole."""
    room = MAX_EVIDENCE_CHARS
    for left, length in zip(range(len(lengths), 0, -1), sorted(lengths), strict=True):
        if length * left > room:
            return room // left
        room -= length
    return MAX_EVIDENCE_CHARS


def _said(message: Mapping[str, Any]) -> str:
    calls = [f"{call['name']}({as_text(call['args'])})" for call in message.get("tool_calls") or ()]
    attached = [mark_of(blocks)] if (blocks := attachments_in(message["content"])) else []
    return f"{message['type']}: " + "\n".join(filter(None, [text_of(message["content"]), *attached, *calls]))


def _result(step: StepResult) -> str:
    told = step.error.message if step.error else split_output(step.output)[0] if step.ok else ""
    return "\n".join(filter(None, [step.note, told]))
