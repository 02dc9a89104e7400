"""The approve node: it pauses until a person has decided on the waiting calls.

The question and its reply have the shape of LangChain's `HumanInTheLoopMiddleware`, so its front ends work here.
"""

import functools
from collections.abc import Mapping
from typing import Any

from reflectory.ledger.decisions import Decision, ToolCall, as_name
from reflectory.ledger.errors import UsageError
from reflectory.nodes.queue.pauses import Pause
from reflectory.nodes.queue.settling import Settlement, asked, settlement
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.tools import edits
from reflectory.nodes.tools.approval import asked_for
from reflectory.nodes.values import as_json, as_text

_TYPES = ["approve", "edit", "reject", "respond"]


def approve(run: Run) -> Job[Update]:
    calls = run.state.waiting
    request = {
        "action_requests": list(map(_action, calls)),
        "review_configs": [{"action_name": call.tool, "allowed_decisions": _TYPES} for call in calls],
    }
    reply = yield from asked(run, request, functools.partial(read_approval, run))
    return {"decisions": [*run.state.decisions, *reply.decisions], "waiting": []}


def _action(call: ToolCall) -> dict[str, Any]:
    """The reasons are in the description. Those of a call in doubt are beside it too, for an agent around this one."""
    description = "\n".join([f"This call needs approval: {call}", *call.reasons])
    reasons = call.model_dump(include={"origins", "doubt"}) if call.doubt else {}
    return {"name": call.tool, "args": as_json(call.args), "description": description} | reasons


def read_approval(run: Run, pause: Pause, reply: Any) -> Settlement:
    """A person's reply, read. None in a call's place leaves it waiting."""
    given, calls = reply.get("decisions") if isinstance(reply, Mapping) else None, pause.calls
    if not isinstance(given, list) or len(given) != len(calls) or all(one is None for one in given):
        raise UsageError(f'Reply with {{"decisions": [...]}}, which has one for each of the {len(calls)} calls.')
    decided = [_decision(run, pause, one, call) for one, call in zip(given, calls, strict=True) if one is not None]
    # Whoever asks from inside the run gets the reply as its value, and must not get a redacted edit either.
    edited = {each.call.id: {"name": each.call.tool, "args": each.args} for each in decided if each.call}
    passed_on = [
        {**one, "edited_action": edited[call.id]} if one and one["type"] == "edit" else one
        for one, call in zip(given, calls, strict=True)
    ]
    return settlement(run, pause, decided, as_json({**reply, "decisions": passed_on}), as_name(reply.get("by")))


def _decision(run: Run, pause: Pause, given: Any, call: ToolCall) -> Decision:
    if not isinstance(given, Mapping) or given.get("type") not in _TYPES:
        raise UsageError(f'A decision is a dict whose "type" is one of {", ".join(_TYPES)}, not {given!r}.')
    args: Any = {}
    if given["type"] == "edit":
        action = given.get("edited_action")
        if not (isinstance(action, Mapping) and isinstance(args := action.get("args"), Mapping)):
            raise UsageError('An edit needs "edited_action": {"name": ..., "args": {...}}.')
        if action.get("name", call.tool) != call.tool:
            raise UsageError(f"An edit may change the arguments of {call.tool}, but not the tool. Reject the call.")
        args = edits.unredacted(as_json(args), call.args, run.setup.policy.redact)
        if pause.node and (tool := run.setup.tools.get(call.tool)):  # An agent inside the run has tools of its own.
            args = edits.as_taken(tool, args, call.args, asked_for(run, call))
    return Decision(call=call, type=given["type"], args=as_json(args), message=as_text(given.get("message") or ""))
