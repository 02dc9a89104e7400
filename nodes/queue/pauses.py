"""What a paused run asks, under a stamp that no other pause has."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from langgraph.types import Interrupt
from pydantic import Field

from reflectory.ledger.decisions import ToolCall
from reflectory.nodes.state import WorkflowState
from reflectory.nodes.values import Frozen, as_json, as_text, fingerprint


class Pause(Frozen):
    """`node` is the node of ours that waits. It is None where the user's own code, or an agent inside it, asks."""

    stamp: str
    question: str
    calls: list[ToolCall] = Field(default_factory=list)
    node: Literal["approve", "ask"] | None = None


def own_pause(state: WorkflowState) -> Pause | None:
    """The pause that a run in this state is in, or is about to enter, at a node of its own."""
    if state.waiting:
        return Pause(stamp=_own_stamp(state), question=_asking(state.waiting), calls=state.waiting, node="approve")
    question = state.reflection.question if state.reflection and state.stage in ("summarize", "record") else None
    return Pause(stamp=_own_stamp(state), question=question, node="ask") if question else None


def pause_of(state: WorkflowState, interrupts: Sequence[Interrupt]) -> Pause | None:
    """The run's own pause, or else the first of its interrupts. One in LangChain's shape for approvals has calls."""
    if (own := own_pause(state)) or not interrupts:
        return own
    value, calls, together = interrupts[0].value, [], _one_for_each_call(interrupts)
    stamp = "p" + fingerprint(state.request.key, interrupts[0].id, value, *(each.id for each in together[1:]))[:15]
    with contextlib.suppress(KeyError, TypeError, ValueError, IndexError):
        calls = [
            _call_in(each, "c" + fingerprint(stamp, place)[:15])
            for place, each in enumerate([each.value for each in together] or value["action_requests"])
        ]
    return Pause(stamp=stamp, question=_asking(calls) if calls else as_text(value), calls=calls)


def _call_in(action: Mapping[str, Any], call_id: str) -> ToolCall:
    reasons = {name: action[name] for name in ("origins", "doubt") if name in action}
    return ToolCall(id=call_id, tool=action["name"], args=as_json(action["args"]), **reasons)


def addressed(interrupts: Sequence[Interrupt], reply: Any) -> dict[str, Any]:
    """The reply to the pause of these interrupts, as what each of them gets, by its id."""
    together = _one_for_each_call(interrupts)
    if together and isinstance(reply, Mapping) and "decisions" in reply:
        return {each.id: decision for each, decision in zip(together, reply["decisions"], strict=False)}
    return {interrupts[0].id: reply}


def _one_for_each_call(interrupts: Sequence[Interrupt]) -> list[Interrupt]:
    """Those of LangChain's `interrupt_mode="per_call"`, which make one pause. None if another question comes first."""
    found = [
        each for each in interrupts if isinstance(each.value, Mapping) and each.value.get("type") == "tool_approval"
    ]
    return found if found and found[0] is interrupts[0] else []


def _own_stamp(state: WorkflowState) -> str:
    """Every reply adds a decision, so their number tells one of a run's pauses from the next."""
    return "p" + fingerprint(state.request.key, len(state.decisions), [call.id for call in state.waiting])[:15]


def _asking(calls: Sequence[ToolCall]) -> str:
    opening = "Approve these calls?" if calls[1:] else "Approve this call?"
    return "\n".join([opening, *("\n  ".join([f"{call.id}: {call}", *call.reasons]) for call in calls)])
