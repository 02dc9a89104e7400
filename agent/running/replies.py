"""What a paused run asks, and a person's reply in the form that its `interrupt` takes."""

import contextlib
from collections.abc import Mapping
from typing import Any

from langgraph.types import Interrupt

from reflectory.ledger.errors import UsageError
from reflectory.nodes.approve import decisions
from reflectory.nodes.ask import KIND, objection
from reflectory.nodes.data import arguments
from reflectory.nodes.data.calls import ToolCall
from reflectory.nodes.data.values import as_json, as_text
from reflectory.nodes.runtime.run import Live
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import WorkflowState

_HOW = "approve= takes True, False, or a mapping of a waiting call's id to True, False or new arguments"


def is_ours(pause: Interrupt) -> bool:
    return isinstance(pause.value, dict) and pause.value.get("kind") == KIND


def waiting_in(pause: Interrupt, state: WorkflowState) -> list[ToolCall]:
    """The run's own waiting calls, or those of an agent or a `HumanInTheLoopMiddleware` inside it."""
    if state.waiting:
        return state.waiting
    with contextlib.suppress(KeyError, TypeError, ValueError, IndexError):
        asked = enumerate(pause.value["action_requests"], 1)
        return [ToolCall(id=f"{pause.id[:6]}-{at}", tool=each["name"], args=each["args"]) for at, each in asked]
    return []


def question_in(pause: Interrupt, state: WorkflowState) -> str:
    if calls := waiting_in(pause, state):
        return "\n".join(
            ["Approve these calls?" if calls[1:] else "Approve this call?", *(f"{c.id}: {c}" for c in calls)]
        )
    return as_text(pause.value)


def answer(setup: Setup, live: Live, pause: Interrupt, reply: Mapping[str, Any], state: WorkflowState) -> Any:
    """The value to resume with, or `UsageError`."""
    calls = waiting_in(pause, state)
    if calls and (state.waiting or "approve" in reply):
        return _decided(setup, live, calls, reply, state)
    if "approve" in reply:
        raise UsageError("approve= decides on the calls in result.waiting, and this run has none. See result.question.")
    if not is_ours(pause):  # The user's own `interrupt` gets the value itself.
        if len(reply) > 1:
            raise UsageError(f"This question is your own code's, and takes one reply, not {' and '.join(reply)}.")
        return next(iter(reply.values()))
    if problem := objection(reply, state):
        raise UsageError(problem)
    return as_json(dict(reply))


def _decided(setup: Setup, live: Live, calls: list[ToolCall], reply: Mapping[str, Any], state: WorkflowState) -> Any:
    if "approve" not in reply or reply.keys() - {"approve", "hint"}:
        raise UsageError(f"This run waits for approval, so it takes approve=, and perhaps hint= to say why. {_HOW}.")
    given, ids = reply["approve"], [call.id for call in calls]
    chosen = given if isinstance(given, Mapping) else dict.fromkeys(ids, given)
    if unknown := [name for name in chosen if name not in ids]:
        raise UsageError(f"No waiting call has the id {unknown[0]!r}. These wait: {', '.join(ids)}.")
    if not chosen or not all(isinstance(each, bool | Mapping) for each in chosen.values()):
        raise UsageError(f"{_HOW}, not {given!r}.")
    if not state.waiting and len(chosen) < len(ids):
        raise UsageError(f"These calls are decided together, so name them all: {', '.join(ids)}.")
    if "hint" in reply and (problem := objection({"hint": reply["hint"]}, state)):
        raise UsageError(problem)
    why = {"message": as_text(reply["hint"])} if "hint" in reply else {}
    value = {"decisions": [_decision(call, chosen[call.id]) | why if call.id in chosen else None for call in calls]}
    for decision in decisions(value, calls, setup.tools) if state.waiting else ():
        if decision.type != "reject":
            _require_the_means(setup, live, decision.call.tool, state)
    return as_json(value)


def _decision(call: ToolCall, said: bool | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(said, bool):
        return {"type": "approve" if said else "reject"}
    return {"type": "edit", "edited_action": {"name": call.tool, "args": dict(said)}}


def _require_the_means(setup: Setup, live: Live, name: str, state: WorkflowState) -> None:
    """An approval is not spent on a call that is bound to fail."""
    if name not in setup.tools:
        raise UsageError(f"This agent has no tool {name!r}. Resume with the agent that the run had.")
    if state.request.had_runtime_context and live.runtime_context is None and arguments.injected(setup.tools[name]):
        raise UsageError(f"The run had a runtime_context=, which is not stored. Give it again: {name} may need it.")
