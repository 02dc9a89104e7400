"""One approval, one call: the id that ties a person's decision to a step, and making the call as it was shown."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.tools import BaseTool

from reflectory.ledger.decisions import Decision, ToolCall
from reflectory.nodes.attempts.records import StepResult, StepStatus
from reflectory.nodes.llm.failures import had_no_effect, lost_its_reply
from reflectory.nodes.plans import arguments
from reflectory.nodes.plans.plan import Step
from reflectory.nodes.runtime.errors import GuardError
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.state import Effect
from reflectory.nodes.tools import edits
from reflectory.nodes.tools.effects import at_most_once
from reflectory.nodes.tools.gate import proposed
from reflectory.nodes.tools.journal import ONCE, Journal
from reflectory.nodes.tools.results import read_result
from reflectory.nodes.values import as_json, as_text, fingerprint


def call_and_decision(run: Run, journal: Journal, step: Step, tool: BaseTool) -> tuple[ToolCall, Decision | None]:
    """The call that this step makes, and what a person decided about it. After an edit, it is the edited call.

    Its id follows from the run, the step and the arguments, so a node that is run again comes to the same one. Once
    an approved call has been made and has failed, the step has a new id, and needs a new approval.
    """
    decided = {each.call.id: each for each in run.state.decisions if each.call}
    ids = _ids(run, step)
    call = proposed(next(each for each in ids if not _is_spent(journal, each)), tool.name, tool, step.args)
    decision, by_step = decided.get(call.id), decided.get(step.id)
    if decision and decision.call:
        call = decision.call
    elif by_step and _is_about(by_step, call, tool) and not _is_spent(journal, step.id):
        call, decision = call.model_copy(update={"id": step.id}), by_step
    if decision and decision.type == "edit":
        call = proposed(call.id, tool.name, tool, edited(step, tool, decision).args)
    return call, decision


def _ids(run: Run, step: Step | StepResult) -> Iterator[str]:
    return (f"c{fingerprint(run.state.request.key, step.id, step.tool, step.args, n)[:15]}" for n in itertools.count())


def asked_for(run: Run, call: ToolCall) -> Mapping[str, Any]:
    """The arguments of a waiting call as the model gave them."""
    state = run.state
    most = len(state.decisions) + 1  # Each of a step's earlier ids has had a decision.
    steps = state.execution.steps if state.execution else []
    return next((step.args for step in steps if call.id in itertools.islice(_ids(run, step), most)), call.args)


def edited(step: Step, tool: BaseTool, edit: Decision) -> Step:
    """The step with the arguments that carry out a person's edit."""
    shown = edit.call.args if edit.call else {}
    return step.model_copy(update={"args": edits.to_pass(tool, edit.args, shown, step.args)})


def _is_about(decision: Decision, call: ToolCall, tool: BaseTool) -> bool:
    """A run that version 0.1.0 stored names a call by its step, and has the arguments as the model gave them."""
    return decision.call is not None and proposed(call.id, decision.call.tool, tool, decision.call.args) == call


def declined_before(run: Run, call: ToolCall) -> Decision | None:
    """The decision by which a person has declined this very call in this run."""
    declined = (each for each in run.state.decisions if each.call and each.type in ("reject", "respond"))
    return next((each for each in declined if each.call and each.call.is_same(call)), None)


def edited_before(run: Run, call: ToolCall) -> Decision | None:
    """The latest decision by which a person has edited this very call in this run."""
    changed = (each for each in reversed(run.state.decisions) if each.type == "edit")
    return next((each for each in changed if each.call and each.call.is_same(call)), None)


def note_on(run: Run, decision: Decision) -> str:
    """What the model hears of a decision."""
    return run.setup.prompts.render("decision", type=decision.type, args=as_text(decision.args), why=decision.message)


def refuse_to_insist(run: Run, call: ToolCall) -> None:
    """A check that demands a call pushes the model to ask again. A person who declined that call is not asked twice."""
    if not declined_before(run, call):
        return
    step = StepResult(id=call.id, tool=call.tool, args=call.args, status=StepStatus.DECLINED)
    if any(check._veto and check._veto([step], ()) for check in run.checks):
        raise GuardError("a person has declined this very call, so it was not made. Say so, and do not ask again.")


def arguments_for(run: Run, tool: BaseTool, step: Step, call: ToolCall, decision: Decision | None) -> Mapping[str, Any]:
    """What to pass, so that the tool gets what the guards, and the person, were shown."""
    if not (decision or run.setup.guards or run.setup.approve.get(tool.name) or run.setup.call_bounds):
        return step.args
    args = arguments.giving(tool, step.args, call.args)
    if decision and decision.type == "edit":
        call = call.model_copy(update={"args": decision.args})
        args = args if args is not None and edits.is_read_as(tool, args, decision.args) else None
    if args is None and decision:
        now = as_json(arguments.as_read(tool, step.args))
        raise GuardError(f"the call was not made: {call} was approved, and the tool would now get {now}.")
    return step.args if args is None else args


def made_once(journal: Journal, step: Step, call: ToolCall, work: Job[Any]) -> Job[Any]:
    """An approved call's result. An ordinary error uses the approval up, and the model hears it."""

    def made() -> Job[Any]:
        try:
            return read_result(step, (yield from work))
        except Exception as error:
            if had_no_effect(error) or lost_its_reply(error):
                raise
            return read_result(step, error)

    return at_most_once(journal, slot_of(call.id), Effect(tool=call.tool, args=call.args, state="begun"), made())


def slot_of(call_id: str) -> str:
    return f"{ONCE}approved:{call_id}"


def _is_spent(journal: Journal, call_id: str) -> bool:
    effect = journal.effects.get(slot_of(call_id))
    return bool(effect and effect.step and not effect.step.ok)
