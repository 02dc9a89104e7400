"""The approve node: it pauses until a person has decided on the waiting calls.

The question and its reply have the shape of LangChain's `HumanInTheLoopMiddleware`, so its front ends work here.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.tools import BaseTool
from langgraph.types import interrupt

from reflectory.ledger.errors import UsageError
from reflectory.nodes.data import arguments
from reflectory.nodes.data.calls import Decision, ToolCall
from reflectory.nodes.data.values import as_json, as_text
from reflectory.nodes.runtime.run import Run, Update

_TYPES = ["approve", "edit", "reject", "respond"]


def approve(run: Run) -> Update:
    calls = run.state.waiting
    request = {
        "action_requests": [
            {"name": call.tool, "args": as_json(call.args), "description": f"This call needs approval: {call}"}
            for call in calls
        ],
        "review_configs": [{"action_name": call.tool, "allowed_decisions": _TYPES} for call in calls],
    }
    problem: dict[str, str] = {}
    while True:
        try:
            decided = decisions(interrupt(request | problem), calls, run.setup.tools)
        except UsageError as error:  # LangGraph keeps a reply for good, so raising would end the thread.
            problem = {"problem": str(error)}
        else:
            return {"decisions": [*run.state.decisions, *decided], "waiting": []}


def decisions(reply: Any, calls: Sequence[ToolCall], tools: Mapping[str, BaseTool]) -> list[Decision]:
    """A person's reply, read. None in a call's place leaves it waiting."""
    given = reply.get("decisions") if isinstance(reply, Mapping) else None
    if not isinstance(given, list) or len(given) != len(calls):
        raise UsageError(f'Reply with {{"decisions": [...]}}, which has one for each of the {len(calls)} calls.')
    return [_decision(one, call, tools) for one, call in zip(given, calls, strict=True) if one is not None]


def _decision(given: Any, call: ToolCall, tools: Mapping[str, BaseTool]) -> Decision:
    if not isinstance(given, Mapping) or given.get("type") not in _TYPES:
        raise UsageError(f'A decision is a dict whose "type" is one of {", ".join(_TYPES)}, not {given!r}.')
    args: Any = {}
    if given["type"] == "edit":
        action = given.get("edited_action")
        if not (isinstance(action, Mapping) and isinstance(args := action.get("args"), Mapping)):
            raise UsageError('An edit needs "edited_action": {"name": ..., "args": {...}}.')
        if action.get("name", call.tool) != call.tool:
            raise UsageError(f"An edit may change the arguments of {call.tool}, but not the tool. Reject the call.")
        if call.tool in tools and (problem := arguments.misfit(tools[call.tool], args)):
            raise UsageError(f"The new arguments take the place of all the old ones, and do not fit: {problem}")
    return Decision(call=call, type=given["type"], args=as_json(args), message=as_text(given.get("message") or ""))
