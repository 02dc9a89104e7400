"""The plan node. One path makes the first plan and every later change of it."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.tools import BaseTool

from reflectory.ledger.text import clip
from reflectory.nodes.attempts.records import IssueKind, StepResult, Strategy
from reflectory.nodes.llm import briefing, fitting, sources
from reflectory.nodes.llm.call import call_for_json
from reflectory.nodes.llm.failures import model_issue
from reflectory.nodes.llm.messages import split_output
from reflectory.nodes.llm.meter import size_of
from reflectory.nodes.llm.replies import Reply
from reflectory.nodes.plans.plan import DIRECT, Plan, PlanError, Step, renamed, validate
from reflectory.nodes.runtime.errors import NoToolsError
from reflectory.nodes.runtime.events import Planned
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.workers import plan_format, routine, turns

_TAKES_NO_TOOLS = "tools"


def plan(run: Run) -> Job[Update]:
    state, given = run.state, run.setup.plan
    made = state.plan
    if made is None and given is not True:
        made = given if isinstance(given, Plan) else DIRECT
    elif run.worker.model and made != DIRECT and _needs_planning(run):
        pending = state.pending.model_copy(update={"rounds": state.pending.rounds + 1})
        try:
            return (yield from _planned(run)) | {"pending": pending}
        except Exception as error:
            return {"pending": pending.model_copy(update={"planner_error": model_issue(error, "The planner failed")})}
    if made is not None and state.plan is None:
        run.emit(Planned(made))
    return {"plan": made}


def _needs_planning(run: Run) -> bool:
    state = run.state
    if state.turns is not None:
        return not turns.has_calls_to_repeat(run)
    if state.plan is None or state.plan.more or state.plan.missing:
        return True
    failed = [step.error for step in _results(run) if step.error]
    if state.pending.strategy is Strategy.HINT and all(e.kind is IssueKind.UNKNOWN_OUTCOME for e in failed) and failed:
        return False
    rethink = (run.retry.rethinks or run.faults_the_steps(*state.attempts[-1:])) and run.setup.plan is True
    return bool(failed) or rethink


def _planned(run: Run) -> Job[Update]:
    """By a routine for as long as one can go on, and otherwise by the model."""
    update = yield from routine.taken_up(run)
    update |= yield from routine.next_turn(run.after(update))
    return update if "plan" in update else update | (yield from _planned_by_the_model(run.after(update)))


def _planned_by_the_model(run: Run) -> Job[Update]:
    """By its own tool calls where it can, and in JSON where it cannot, or has written a plan by itself."""
    state, model, reply = run.state, run.model, None
    able = model.calls_tools and (model.name, _TAKES_NO_TOOLS) not in model.refused
    if able and not run.setup.plans_in_json and (state.plan is None or state.turns is not None):
        try:
            reply = yield from turns.next_reply(run)
        except NoToolsError:
            model.refused.add((model.name, _TAKES_NO_TOOLS))
        else:
            written = None if reply.calls_tools else plan_format.written_in(reply.text, run.setup)
            if not written or (written.get("missing") and not written.get("steps") and not reply.flaw):
                return turns.planned(run, reply)
    run.emit(Planned(made := (yield from _ask_planner(run, reply))))
    return {"plan": made, "turns": None}


def _results(run: Run) -> list[StepResult]:
    return run.state.execution.steps if run.state.execution else []


def _ask_planner(run: Run, first: Reply | None) -> Job[Plan]:
    state, tools, results = run.state, run.setup.allowed_tools, _results(run)
    mode = state.pending.strategy.value if state.pending.rounds == 0 else "continue"
    opening = run.setup.prompts.render(
        "planner", instructions=briefing.instructions(run), tools=[plan_format.signature(t) for t in tools.values()]
    )
    known = {step.id: step for step in state.plan.steps} if state.plan else {}
    render = functools.partial(
        run.setup.prompts.render,
        "plan",
        task=state.task,
        lessons="\n".join(filter(None, [briefing.recalled(run, "lesson"), briefing.procedure_text(run)])),
        hints=state.hints,
        feedback=briefing.feedback(run, state.attempts[-1]) if state.attempts and mode != "adjust" else "",
        mode=mode,
        next_id=next(f"s{n}" for n in itertools.count(len(known) + 1) if f"s{n}" not in known),
    )

    lines = [_progress(known[result.id], result) for result in results if result.id in known]

    def prompt(room: int) -> list[BaseMessage]:
        kept = fitting.fit(lines, room * 3 // 4 - size_of([SystemMessage(opening)]), state.task)
        if kept != lines:
            run.report_cut("the planner saw only a part of what the steps returned", unseen=True)
        progress = "\n".join(filter(None, kept))
        bare = [SystemMessage(opening), HumanMessage(render(sources="", progress=progress))]
        listed = sources.as_one_text(run, [], (room - size_of(bare)) // 2)  # The answer reads them again.
        return [bare[0], sources.showing(run, render(sources=listed, progress=progress), results)]

    def read(reply: dict[str, Any]) -> Plan:
        made = merged(state.plan, results, plan_format.read(reply), mode)
        _refuse_disallowed(made, run.setup.tools, tools)
        validate(made, tools)
        return made

    options: dict[str, Any] = {
        "schema": plan_format.schema(tools),
        "variation": briefing.variation(run),
        "first": first,
    }
    return (yield from call_for_json(run, run.model, prompt, read, phase="plan", **options))


def merged(old: Plan | None, results: Sequence[StepResult], new: Plan, mode: str) -> Plan:
    """The plan after a change: finished steps stay, whatever the planner wrote.

    A retry may restate any of them. Within an attempt a repeat is meant, but for one under its old id beside new work.
    """
    if old is None:
        return new
    finished = {result.id for result in results if not result.failed}
    if mode == "adjust" and (adjusted := _adjusted(old, {result.id for result in results if result.error}, new)):
        return adjusted
    kept = [step for step in old.steps if step.id in finished]
    taken = {*old.ids, *new.ids}
    fresh_ids = (f"s{n}" for n in itertools.count(1) if f"s{n}" not in taken)
    names: dict[str, str] = {}
    added: list[Step] = []
    going_on, unmatched = mode == "continue", list(kept)
    if going_on and all(any(k.id == step.id and _same(k, step) for k in kept) for step in new.steps):
        unmatched = []
    for written in new.steps:
        step = renamed(written, names)
        if same := next((k for k in unmatched if _same(k, step) and (k.id == step.id or not going_on)), None):
            unmatched.remove(same)
        names[step.id] = same.id if same else next(fresh_ids) if step.id in finished else step.id
        if not same:
            added.append(step.model_copy(update={"id": names[step.id]}))
    if not added and not new.missing and any(r.error and not r.optional for r in results):
        # Dropping the failed work would make the run look like a success.
        raise PlanError(
            'A step failed and nothing replaces it. Plan another way, or name what is lacking in "missing".'
        )
    return Plan([*kept, *added], missing=new.missing, more=new.more and bool(added))


def _same(one: Step, other: Step) -> bool:
    return (one.tool, one.args, one.instruction) == (other.tool, other.args, other.instruction)


def _adjusted(old: Plan, failed: set[str], new: Plan) -> Plan | None:
    offers, steps = list(new.steps), []
    for step in old.steps:
        alike = [offer for offer in offers if step.id in failed and step.tool and offer.tool == step.tool]
        if offer := next((offer for offer in alike if offer.id == step.id), alike[0] if alike else None):
            offers.remove(offer)
        steps.append(step.model_copy(update={"args": offer.args}) if offer else step)
    return Plan(steps, more=old.more) if len(offers) < len(new.steps) else None


def _refuse_disallowed(made: Plan, every: Mapping[str, BaseTool], allowed: Mapping[str, BaseTool]) -> None:
    for step in made.steps:
        if step.tool in every and step.tool not in allowed:
            raise PlanError(f"The policy does not allow the tool {step.tool!r}. Tools: {', '.join(allowed) or 'none'}.")


def _progress(step: Step, result: StepResult) -> str:
    detail = result.error.message if result.error else split_output(result.output)[0] if result.ok else ""
    return f"{step.id} {clip(str(step), 400)} {result.status}: {detail} {result.note}".rstrip().removesuffix(":")
