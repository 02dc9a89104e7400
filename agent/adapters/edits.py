"""Calls that a person edits through LangChain's `HumanInTheLoopMiddleware`.

It leaves the model's message as it was, and swaps the call on its way to the tool. So the call that was made is noted
on its result, where later turns find it too.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from reflectory.ledger.decisions import Decision, ToolCall
from reflectory.nodes.attempts.records import StepResult
from reflectory.nodes.tools.results import results_in
from reflectory.nodes.values import as_json, fingerprint

_EDITS = "hitl_edited_tool_calls"
"""LangChain's key in the host's state: the edits of the model's latest calls, by their ids. Nothing else shows them."""
_MADE = "reflectory_call"
"""In a tool message's `response_metadata`: the call that was made, if that is not the one that the model asked for."""


def decisions_in(host: Mapping[str, Any], messages: Sequence[BaseMessage]) -> list[Decision]:
    """The edits of the latest calls in `messages`. LangChain does not say who made them, or when."""
    if (asking := _last_asking(messages)) is None:
        return []
    decisions = []
    for call in asking.tool_calls:
        if edit := (host.get(_EDITS) or {}).get(call["id"]):
            name = "c" + fingerprint(asking.id, call["id"])[:15]
            shown = ToolCall(id=name, tool=call["name"], args=as_json(call["args"]))
            message = "" if edit["name"] == call["name"] else f"Call {edit['name']} instead."
            decisions.append(Decision(call=shown, type="edit", args=as_json(edit["args"]), message=message))
    return decisions


def edited_ids(host: Mapping[str, Any]) -> set[str]:
    """The model's ids of its latest calls that were edited."""
    return set(host.get(_EDITS) or ())


def edited(request: ToolCallRequest) -> ToolCallRequest:
    """The request as the tool will get it, whether LangChain's middleware comes before ours or after it."""
    edit = (request.state.get(_EDITS) or {}).get(request.tool_call["id"])
    tool = edit and next((tool for tool in request.runtime.tools if tool.name == edit["name"]), None)
    if not (edit and tool):
        return request
    return request.override(tool_call={**request.tool_call, "name": edit["name"], "args": edit["args"]}, tool=tool)


def note_call(reply: Any, request: ToolCallRequest, steps: Sequence[StepResult]) -> None:
    """Note on a call's result what was called, if the model asked for something else. `steps` were seen to run."""
    call, asking = request.tool_call, _last_asking(request.state["messages"])
    failed = any(result.status == "error" for result in results_in(reply))
    if steps and not (failed and steps[-1].ok):
        name, args = steps[-1].tool, steps[-1].args
    else:  # The result is not the tool's but another middleware's, about the call that it was handed.
        name, args = call["name"], call["args"]
    if asking and not any((each["name"], each["args"]) == (name, args) for each in _with_id(asking, call["id"])):
        for result in results_in(reply):
            result.response_metadata[_MADE] = {"name": name, "args": as_json(args)}


def as_made(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The messages, with each call as it was made."""
    made: dict[str | None, Any] = {}
    newest_first: list[BaseMessage] = []
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and _MADE in message.response_metadata:
            made[message.tool_call_id] = message.response_metadata[_MADE]
        if isinstance(message, AIMessage) and made:
            calls = [call | made.get(call["id"], {}) for call in message.tool_calls]
            newest_first.append(message.model_copy(update={"tool_calls": calls}))
            made = {}
        else:
            newest_first.append(message)
    return newest_first[::-1]


def _last_asking(messages: Sequence[BaseMessage]) -> AIMessage | None:
    return next((each for each in reversed(messages) if isinstance(each, AIMessage) and each.tool_calls), None)


def _with_id(asking: AIMessage, call_id: str | None) -> list[Any]:
    return [call for call in asking.tool_calls if call["id"] == call_id]
