"""What stands between a call and its tool: the guards, and a person's approval."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from reflectory.ledger.decisions import ToolCall
from reflectory.ledger.text import clip
from reflectory.nodes.attempts.records import StepResult
from reflectory.nodes.checks.protocol import CheckError
from reflectory.nodes.llm import briefing, sources
from reflectory.nodes.plans import arguments
from reflectory.nodes.runtime.errors import GuardError
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tools.verdicts import verdict_of
from reflectory.nodes.values import as_json, as_text


def guard(run: Run, call: ToolCall, tool: BaseTool | None, steps: Sequence[StepResult], host: str = "") -> Job[None]:
    """Raise `GuardError` unless every guard passes the call. `host` is a system prompt that is not the agent's."""
    if not run.setup.guards:
        return
    done = [step for step in steps if step.ok and not step.replayed]
    instructions = [host, briefing.instructions(run), as_text(arguments.described(tool)) if tool else ""]
    # What a model step wrote is no source: it may have made a value up.
    context = sources.for_checks(run, [step for step in done if step.tool])
    for check in run.setup.guards:
        known = sources.origins(run, steps, instructions) if check._reads_origins else context
        try:
            verdict = yield from verdict_of(run, check, _copy(call), known, done)
        except CheckError as error:
            raise GuardError(f"the guard {check.name} gave no verdict, so the call was not made. {error}") from error
        if not verdict.passed:
            why = clip(as_text(verdict.feedback), run.setup.policy.max_feedback_chars)
            raise GuardError(f"the call was refused by {check.name}, and not made. {why}".strip())


def needs_approval(run: Run, call: ToolCall, steps: Sequence[StepResult]) -> Job[bool]:
    """Whether a call waits for a person. Only a rule that returns False spares them the question."""
    if not (rule := run.setup.approve.get(call.tool)):
        return False
    if rule is True:
        return True
    try:
        context = sources.for_checks(run, steps)
        return (yield from verdict_of(run, rule, _copy(call), context, steps, as_rule=True)).passed
    except CheckError as error:
        run.error(f"The rule for approving {call.tool} gave no verdict, so a person is asked. {error}")
        return True


def looks_at_steps(run: Run) -> bool:
    """Such a guard may count calls, so calls that were asked for together must pass it one by one."""
    rules = [*run.setup.guards, *run.setup.approve.values()]
    return any(not isinstance(rule, bool) and not {"steps", "state"}.isdisjoint(rule._wants) for rule in rules)


def proposed(id: str, name: str, tool: BaseTool | None, args: Mapping[str, Any]) -> ToolCall:
    """The call with its arguments as the tool will get them, so that neither "9000" nor a default slips past a rule."""
    return ToolCall(id=id, tool=name, args=as_json(arguments.as_read(tool, args) if tool else args))


def _copy(call: ToolCall) -> ToolCall:
    return call.model_copy(deep=True)
