"""`max_error` for the calls that `create_agent` makes. They are weighed as the model asks for them, the run pauses for
those that wait, and a tool is then reached only by a call that has been let through.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any
from uuid import UUID

from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool

from reflectory.adapters import edits
from reflectory.ledger.decisions import ToolCall
from reflectory.nodes.attempts.records import StepStatus
from reflectory.nodes.plans import arguments
from reflectory.nodes.plans.plan import Step
from reflectory.nodes.runtime.errors import GuardError
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tools import approval, gate, weighing
from reflectory.nodes.tools.call import StepWatcher
from reflectory.nodes.tools.journal import Journal
from reflectory.nodes.tools.once import made_before
from reflectory.nodes.tools.results import NO_STEP, marked
from reflectory.nodes.values import as_json, as_text, fingerprint


def made_up(reply: Sequence[BaseMessage], tools: Mapping[str, BaseTool], offered: Sequence[Any]) -> set[str]:
    """The tools that the reply calls, and that the model was never `offered`.

    A later middleware may add tools, so only the request as it was sent can tell. Each provider has its own form for
    it, so a name anywhere in it counts. If the model does not show what it sends, any tool may exist.
    """
    names = {call["name"] for message in reply if isinstance(message, AIMessage) for call in message.tool_calls}
    return {name for name in names - tools.keys() if offered and name not in str(offered)}


def weigh_turn(
    run: Run,
    journal: Journal,
    reply: Sequence[BaseMessage],
    tools: Mapping[str, BaseTool],
    host: str,
    turn: int,
    *,
    missing: Collection[str],
) -> Job[tuple[dict[str, Any], list[ToolCall]]]:
    """The reply's calls under a bound, by `_name_of`, and those of them that wait. `turn` tells it from other replies.

    One that a guard or the policy will refuse, or whose tool is `missing`, is not weighed, so nobody is asked in vain.
    """
    steps = run.state.execution.steps if run.state.execution else []
    answered = {message.tool_call_id for message in reply if isinstance(message, ToolMessage)}
    asked = [call for message in reply if isinstance(message, AIMessage) for call in message.tool_calls]
    before = [ToolCall(tool=str(step.tool), args=as_json(step.args)) for step in steps if step.ok]
    weighed, waiting = {}, []
    for place, made in enumerate(asked):
        name, tool = made["name"], tools.get(made["name"])
        if made["id"] in answered or not (weighing.bound_on(run.setup, name, tool) and run.setup.policy.allows(name)):
            continue
        if name in missing:
            weighed[_name_of(made)] = {"missing": f"There is no tool {name!r}. Tools: {', '.join(tools) or 'none'}."}
            continue
        call_id = "c" + fingerprint(run.state.request.key, turn, place, name, made["args"])[:15]
        call = gate.proposed(call_id, name, tool, made["args"])
        if tool and (problem := arguments.misfit(tool, made["args"])):
            weighed[_name_of(made)] = {"refused": f"the call was not made: {problem}"}
            continue
        try:
            yield from gate.guard(run, call, tool, steps, host)
        except GuardError as refusal:
            weighed[_name_of(made)] = {"refused": str(refusal)}
            continue
        if (declined := approval.declined_before(run, call)) and declined.call:
            weighed[_name_of(made)] = {"call": declined.call.id}
            continue
        if first := made_before(tool, as_json(made["args"]), steps):
            weighed[_name_of(made)] = {"result": as_text(first.output)}
            continue
        earlier = [each for each in before if each.tool == name]
        claim = weighing.weighed_before(journal, call) or (
            yield from weighing.weigh(
                run, journal, weighing.Asked(call, tool, made["args"], steps, earlier, host), must_wait=False
            )
        )
        before.append(ToolCall(tool=name, args=as_json(made["args"])))
        weighed[_name_of(made)] = {"call": call.id}
        waiting += [weighing.as_waiting(call, claim)] if claim.needs_review else []
    return weighed, waiting


def undecided(waiting: Sequence[ToolCall], weighed: Mapping[str, Any], host: Mapping[str, Any]) -> list[ToolCall]:
    """The waiting calls, without those that a person has rejected or edited through LangChain's own middleware."""
    messages = host["messages"]
    at = max((place for place, each in enumerate(messages) if isinstance(each, AIMessage)), default=0)
    settled = {each.tool_call_id for each in messages[at:] if isinstance(each, ToolMessage)} | edits.edited_ids(host)
    still = [call for call in getattr(messages[at], "tool_calls", ()) if call["id"] not in settled]
    open_ids = {weighed.get(_name_of(call), {}).get("call") for call in still}
    return [call for call in waiting if call.id in open_ids]


def let_through(run: Run, request: ToolCallRequest, weighed: Mapping[str, Any]) -> ToolCallRequest | ToolMessage:
    """The call to make, or what the model hears in its place. It raises `GuardError` for one never weighed."""
    made = request.tool_call
    if not weighing.bound_on(run.setup, made["name"], request.tool) or made["id"] in edits.edited_ids(request.state):
        return request
    noted = weighed.get(_name_of(made), {})
    if "result" in noted:
        return ToolMessage(noted["result"], tool_call_id=made["id"], name=made["name"])
    if "missing" in noted:
        return marked(
            ToolMessage(noted["missing"], tool_call_id=made["id"], name=made["name"], status="error"), NO_STEP
        )
    claim = next((each for each in run.state.weighed_calls if each.id == noted.get("call")), None)
    decision = next((each for each in run.state.decisions if claim and each.call and each.call.id == claim.id), None)
    if claim and not claim.needs_review:
        return request
    if claim is None or decision is None:
        raise GuardError(noted.get("refused", "the call was not weighed as it is now, so it was not made. Ask again."))
    if decision.type in ("reject", "respond"):
        told = ToolMessage(approval.note_on(run, decision), tool_call_id=made["id"], name=made["name"], status="error")
        return marked(told, StepStatus.DECLINED)
    if decision.type == "edit":
        return request.override(tool_call={**made, "args": decision.args})
    shown = request.tool and arguments.giving(request.tool, made["args"], claim.value)
    return request.override(tool_call={**made, "args": dict(shown)}) if shown else request


class HeldWatcher(StepWatcher):
    """Sees a call as it reaches its tool, after the middleware inside ours, and stops one that has been changed."""

    allowed: ToolCallRequest | None = None

    def admit(self, step: Step, run_id: UUID) -> None:
        super().admit(step, run_id)
        if self.allowed is None:
            return
        name, made = str(step.tool), self.allowed.tool_call
        tool = self.allowed.tool if name == made["name"] else None
        if not weighing.bound_on(self.run.setup, name, tool):
            return
        hidden = arguments.injected(tool) if tool else ()
        given, allowed = ({key: args[key] for key in args if key not in hidden} for args in (step.args, made["args"]))
        if name != made["name"] or as_json(given) != as_json(allowed):
            raise GuardError("another middleware changed the call after it was weighed, so it was not made.")


def _name_of(call: Mapping[str, Any]) -> str:
    """Some servers give every call the same id, and another middleware may change a call after it was weighed."""
    return fingerprint(call["id"], call["name"], call["args"])
