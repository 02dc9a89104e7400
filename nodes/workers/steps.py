"""Running a plan's steps: each starts when those it needs have ended, and none that finished runs again."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from reflectory.ledger.decisions import ToolCall
from reflectory.ledger.trust.claims import CallClaim
from reflectory.nodes.attempts.hindsight import all_steps
from reflectory.nodes.attempts.records import StepResult, StepStatus
from reflectory.nodes.llm import sources
from reflectory.nodes.llm.call import call_model
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.llm.meter import size_of
from reflectory.nodes.llm.watcher import Watcher
from reflectory.nodes.origins.shaping import repeats
from reflectory.nodes.plans import arguments
from reflectory.nodes.plans.plan import Step, pointing, resolve
from reflectory.nodes.runtime.errors import GuardError, MisfitError, RefusedCallError, ReplyError
from reflectory.nodes.runtime.events import StepFinished
from reflectory.nodes.runtime.jobs import Job, Parallel, wait_for
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.state import Effect
from reflectory.nodes.tools import approval, gate, weighing
from reflectory.nodes.tools.call import admit, call_tool
from reflectory.nodes.tools.invocation import applied, invocation, state_for
from reflectory.nodes.tools.journal import STEP, Journal
from reflectory.nodes.tools.once import made_before
from reflectory.nodes.tools.results import Begun, call_of, not_run, read_result
from reflectory.nodes.values import as_json, fingerprint


@dataclass
class _Work:
    run: Run
    journal: Journal
    todo: Sequence[Step]
    before: list[StepResult]
    """The run's steps that had ended when these began, in any way."""
    done: list[StepResult]
    """The run's finished steps, which grow as these end."""
    owed: list[StepResult]
    """Calls that earlier attempts finished. If this one asks for one again, it gets that result."""
    share: float
    waiting: dict[str, ToolCall] = field(default_factory=dict)
    """The calls that wait for approval, by their step."""
    resolved: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    """The steps' arguments with their references filled in, in the order in which that happened."""


def run_steps(
    run: Run, steps: Sequence[Step], kept: Mapping[str, StepResult], journal: Journal
) -> Job[tuple[list[StepResult], list[ToolCall]]]:
    """The results of `steps`, of which those in `kept` stand as they are, and the calls that wait for approval."""
    state, ids = run.state, [step.id for step in steps]
    todo = [step for step in steps if step.id not in kept]
    ended: dict[str, Future[StepResult | None]] = {name: Future() for name in ids}
    for name in kept.keys() & ended.keys():
        ended[name].set_result(kept[name])
    so_far = state.execution.steps if state.execution else []
    done = [step for step in all_steps(state.attempts, so_far) if step.ok]
    tried = {step.id: step for turn in state.turns or () for step in turn.results} | {step.id: step for step in so_far}
    setbacks = [step for step in tried.values() if not step.ok and step.status is not StepStatus.WAITING]
    work = _Work(
        run, journal, todo, [*done, *setbacks], done, _owed(run), 1 / max(sum(step.tool is None for step in todo), 1)
    )
    written = {step.id: step.args for step in todo}
    held = [step for step in so_far if step.status is StepStatus.WAITING and step.id in written]
    work.resolved = {step.id: step.args for step in held if step.args != written[step.id]}
    row = _in_a_row(run, todo, ids)
    before = dict(zip(row[1:], row, strict=False))

    def outcome(name: str) -> Job[StepResult | None]:
        return ended[name].result() if ended[name].done() else (yield wait_for(ended[name]))

    def job(step: Step) -> Job[None]:
        result = None
        try:
            needed = []
            for name in step.needs(ids):
                needed.append((yield from outcome(name)))
            paused = step.id in before and (yield from outcome(before[step.id])) is None
            if not paused and None not in needed:
                result = yield from _run_step(work, step, [each for each in needed if each])
                work.done += [result] if result.ok and not result.replayed else []
        finally:  # A step that pauses the graph must still release those that wait for it.
            ended[step.id].set_result(result)

    if todo:
        yield Parallel([job(step) for step in todo])
    results = [result for name in ids if (result := ended[name].result())]
    return results, [work.waiting[name] for name in ids if name in work.waiting]


def _in_a_row(run: Run, todo: Sequence[Step], ids: Sequence[str]) -> list[str]:
    """The steps that take turns. A call that comes twice in one reply, as in on, off, on, shows that order matters."""
    ordered: list[str] = []
    while len(ordered) < len(todo):  # Each after those that it needs, so that no two wait for each other.
        left = {step.id for step in todo} - set(ordered)
        ordered += [step.id for step in todo if step.id in left and not left.intersection(step.needs(ids))]
    calls = [call_of(step) for step in todo if step.call_id]
    tools = filter(None, (run.setup.tools.get(step.tool or "") for step in todo))
    share_a_state = run.live.host_state is not None and any(map(arguments.injected, tools))
    everyone = share_a_state or gate.looks_at_steps(run) or len(set(calls)) < len(calls)
    return [name for name in ordered if everyone or name in run.state.pending.in_a_row]


def _owed(run: Run) -> list[StepResult]:
    owed = [step for step in all_steps(run.state.attempts) if step.ok and step.tool]
    for repeated in run.state.pending.replayed:
        if step := next((step for step in owed if fingerprint(*call_of(step)) == repeated), None):
            owed.remove(step)
    return owed


def _run_step(work: _Work, step: Step, needed: Sequence[StepResult]) -> Job[StepResult]:
    run, lacking = work.run, {result.status for result in needed if not result.ok}
    if lacking == {StepStatus.WAITING}:
        return not_run(step, StepStatus.WAITING)
    if lacking:
        declined = lacking <= {StepStatus.DECLINED, StepStatus.WAITING}
        result = not_run(step, StepStatus.DECLINED, "It needs a call that a person declined.") if declined else None
        run.emit(StepFinished(result := result or not_run(step, StepStatus.SKIPPED)))
        return result
    begun = Begun(run, step)
    try:
        if not step.call_id:
            args = resolve(step.args, {result.id: result.output for result in needed})
            begun.step = step = step.model_copy(update={"args": args})
            work.resolved[step.id] = args
    except Exception as error:
        return begun.ended(error)
    # A finished step is known for good. A failed one only for this attempt, in which a pause may restart the node.
    key = STEP + fingerprint(step.id, step.tool or step.instruction, as_json(step.args)) + run.state.request.serial
    keys = {True: key, False: f"{key}:{len(run.state.attempts)}"}
    if effect := next((work.journal.effects[key] for key in keys.values() if key in work.journal.effects), None):
        return begun.ended(effect.step or effect.result)
    try:
        outcome = yield from (_called(work, step) if step.tool else _reason(run, step, needed, work.share))
    except GraphBubbleUp:
        raise
    except Exception as error:
        outcome = error
    result = read_result(step, outcome)
    if work.journal.durable and result.status is not StepStatus.WAITING:
        try:
            yield from work.journal.write(keys[result.ok], Effect(tool=step.tool or "", state="done", step=result))
        except Exception as error:
            run.error(f"Step {step.id} ended, but the checkpointer did not store that: {describe(error)}")
    return begun.ended(result)


def _called(work: _Work, step: Step) -> Job[Any]:
    """What the call gave, or its result where the tool was not reached."""
    run, name, note = work.run, str(step.tool), ""
    if (earlier := _replayed(work, step)) is not None:
        return earlier
    if (tool := run.setup.tools.get(name)) is None:  # A stored plan may be resumed by an agent that lacks it.
        refusal = GuardError if step.call_id else RefusedCallError
        raise refusal(f"the agent has no tool {name!r}. Tools: {', '.join(run.setup.allowed_tools) or 'none'}.")
    admit(run, name)
    if step.call_id and (problem := arguments.misfit(tool, step.args)):
        raise MisfitError(problem)
    call, decision = approval.call_and_decision(run, work.journal, step, tool)
    is_bounded = weighing.bound_on(run.setup, name, tool) is not None
    if not decision and (earlier := _settled_before(work, step, tool, call, is_bounded=is_bounded)):
        return earlier
    if decision := decision or (approval.declined_before(run, call) if is_bounded else None):
        note = approval.note_on(run, decision)
        if decision.type in ("reject", "respond"):
            return not_run(step, StepStatus.DECLINED, note)
        if decision.type == "edit":
            step = approval.edited(step, tool, decision)
    try:
        yield from gate.guard(run, call, tool, list(work.done))
        claim = None if decision else (yield from _claim_on(work, step, tool, call, is_bounded=is_bounded))
        if claim and claim.needs_review:
            work.waiting[step.id] = weighing.as_waiting(call, claim)
            return not_run(step, StepStatus.WAITING)
        made = _made(work, step, tool, approval.arguments_for(run, tool, step, call, decision))
        outcome = yield from (approval.made_once(work.journal, step, call, made) if decision or claim else made)
    except GraphBubbleUp:  # A call that was let through has paused, as an agent inside it does for its own calls.
        raise
    except Exception as error:
        outcome = error
    result = read_result(step, outcome)
    return result.model_copy(update={"note": "\n".join(filter(None, [note, result.note]))})


def _settled_before(work: _Work, step: Step, tool: BaseTool, call: ToolCall, *, is_bounded: bool) -> StepResult | None:
    """The result of a call that nobody need decide on again: a retry of an edited one, or one that `once` has made."""
    edit = approval.edited_before(work.run, call)
    if edit and (earlier := _replayed(work, approval.edited(step, tool, edit))):
        return earlier.model_copy(update={"note": approval.note_on(work.run, edit)})
    first = made_before(tool, as_json(step.args), work.done) if is_bounded else None
    return first and _repeating(step, first)


def _claim_on(work: _Work, step: Step, tool: BaseTool, call: ToolCall, *, is_bounded: bool) -> Job[CallClaim | None]:
    """None for a call that neither a bound nor `approve=` has a say in."""
    run = work.run
    if known := weighing.weighed_before(work.journal, call):
        return known
    must_wait = yield from gate.needs_approval(run, call, list(work.done))
    if not (must_wait or is_bounded):
        return None
    approval.refuse_to_insist(run, call)
    steps = [*work.done, *(each for each in work.before if not each.ok)]
    asked = weighing.Asked(call, tool, step.args, steps, _calls_before(work, step, tool, call))
    return (yield from weighing.weigh(run, work.journal, asked, must_wait=must_wait))


def _calls_before(work: _Work, step: Step, tool: BaseTool, call: ToolCall) -> list[ToolCall]:
    """The run's calls of this tool that were made, and those of the steps that are listed before this one.

    A step further down may have been weighed while this one's arguments were still references. If the two turn out
    to be the same call, it is this one that repeats the other.
    """
    known = dict(itertools.takewhile(lambda item: item[0] != step.id, work.resolved.copy().items()))
    same_tool = [each for each in work.todo if each.tool == step.tool]
    place = [each.id for each in same_tool].index(step.id)
    made = [each.args for each in work.before if each.ok and each.tool == step.tool]
    ahead = [known.get(each.id, each.args) for each in same_tool[:place]]
    earlier = [gate.proposed("", tool.name, tool, args) for args in (*made, *ahead)]
    if same_tool[place].args == step.args:  # It has no references, so the steps further down saw it as it is.
        return earlier
    behind = [gate.proposed("", tool.name, tool, known[each.id]) for each in same_tool[place:] if each.id in known]
    return [*earlier, *(each for each in behind if repeats(call.args, each.args))]


def _made(work: _Work, step: Step, tool: BaseTool, args: Mapping[str, Any]) -> Job[Any]:
    run = work.run
    call = invocation(tool, args, step.call_id or step.id, functools.partial(state_for, run, list(work.done)))
    output, update = applied((yield from call_tool(Watcher(run, "tool"), tool.name, call, work.journal)), run)
    return read_result(step, output).model_copy(update={"update": update}) if update else output


def _replayed(work: _Work, step: Step) -> StepResult | None:
    with work.journal.lock:
        if (earlier := next((each for each in work.owed if call_of(each) == call_of(step)), None)) is None:
            return None
        work.owed.remove(earlier)
    work.run.replayed.append(fingerprint(*call_of(step)))
    return _repeating(step, earlier)


def _repeating(step: Step, earlier: StepResult) -> StepResult:
    same = {"output": earlier.output, "artifact": earlier.artifact, "replayed": True}
    return read_result(step, None).model_copy(update=same)


def _reason(run: Run, step: Step, inputs: Sequence[StepResult], share: float) -> Job[str]:
    numbers = {result.id: number for number, result in enumerate(inputs, len(run.state.context) + 1)}
    instruction = pointing(step.instruction, {result.id: result.output for result in inputs}, numbers)
    render = functools.partial(run.setup.prompts.render, "step", task=run.state.task, instruction=instruction)

    def prompt(room: int) -> list[BaseMessage]:
        listed = sources.as_one_text(run, inputs, room - size_of([HumanMessage(render(sources=""))]))
        return [sources.showing(run, render(sources=listed), inputs)]

    reply = yield from call_model(run, run.model, prompt, phase="step", share=share)
    if flaw := reply.as_answer().flaw:
        raise ReplyError(flaw)
    return reply.text
