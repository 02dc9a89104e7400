"""Running a plan's steps: each starts when those it needs have ended, and none that finished runs again."""

import functools
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import BaseTool

from reflectory.nodes.data.attempts import StepResult
from reflectory.nodes.data.errors import RefusedCallError, ReplyError
from reflectory.nodes.data.events import StepFinished
from reflectory.nodes.data.plans import Plan, Step, pointing, resolve
from reflectory.nodes.data.values import as_json, fingerprint
from reflectory.nodes.llm import sources
from reflectory.nodes.llm.call import call_model
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.llm.meter import size_of
from reflectory.nodes.llm.watcher import Watcher
from reflectory.nodes.runtime.jobs import Call, Job, Parallel, wait_for
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.state import Effect
from reflectory.nodes.tools.call import call_tool
from reflectory.nodes.tools.journal import STEP, Journal
from reflectory.nodes.tools.results import Begun, read_result, skipped


def run_steps(run: Run, plan: Plan, journal: Journal) -> Job[list[StepResult]]:
    earlier = {result.id: result for result in run.state.execution.steps} if run.state.execution else {}
    only_the_answer = run.retry.for_answers and run.state.pending.rounds == 0
    ended: dict[str, Future[StepResult | None]] = {step.id: Future() for step in plan.steps}
    todo = []
    for step in plan.steps:
        result = earlier.get(step.id)
        if result and (result.ok or (only_the_answer and step.optional)):
            ended[step.id].set_result(result)
        else:
            todo.append(step)
    share = 1 / max(sum(step.tool is None for step in todo), 1)
    finished = [result for result in earlier.values() if result.ok]

    def job(step: Step) -> Job[None]:
        result = None
        try:
            needed = []
            for name in step.needs(plan.ids):
                needed.append(ended[name].result() if ended[name].done() else (yield wait_for(ended[name])))
            result = yield from _run_step(run, step, needed, finished, journal, share)
        finally:  # A step that pauses the graph must still release those that wait for it.
            ended[step.id].set_result(result)

    if todo:
        yield Parallel([job(step) for step in todo])
    return [result for step in plan.steps if (result := ended[step.id].result())]


def _run_step(
    run: Run,
    step: Step,
    needed: Sequence[StepResult | None],
    finished: Sequence[StepResult],
    journal: Journal,
    share: float,
) -> Job[StepResult]:
    inputs = [result for result in needed if result and result.ok]
    if len(inputs) < len(needed):
        run.emit(StepFinished(result := skipped(step)))
        return result
    begun = Begun(run, step)
    try:
        if not step.tool:
            return begun.ended((yield from _reason(run, step, inputs, share)))
        args = resolve(step.args, {result.id: result.output for result in inputs})
        begun.step = step.model_copy(update={"args": args})
        return begun.ended((yield from _replayed_or_called(run, begun.step, finished, journal)))
    except Exception as error:
        return begun.ended(error)


def _replayed_or_called(run: Run, step: Step, finished: Sequence[StepResult], journal: Journal) -> Job[Any]:
    assert step.tool
    plain = as_json(step.args)
    if run.state.pending.rounds:  # A new plan may ask for the same call under another id.
        for result in finished:
            if result.tool == step.tool and as_json(result.args) == plain:
                return result.output
    key = STEP + fingerprint(step.id, step.tool, plain)
    if key in journal.effects:
        return journal.effects[key].result
    if (tool := run.setup.tools.get(step.tool)) is None:  # A stored plan may be resumed by an agent that lacks it.
        raise RefusedCallError(f"the agent has no tool {step.tool!r}")
    output = yield from call_tool(Watcher(run, "tool"), step.tool, _invocation(tool, step.args), journal)
    if journal.durable and (result := read_result(step, output)).ok:
        try:
            yield from journal.write(key, Effect(tool=step.tool, state="done", result=result.output))
        except Exception as error:
            run.error(f"Step {step.id} finished, but the checkpointer did not store that: {describe(error)}")
    return output


def _invocation(tool: BaseTool, args: dict[str, Any]) -> Call:
    sync, coroutine = getattr(tool, "func", True), getattr(tool, "coroutine", True)
    invoke, ainvoke = functools.partial(tool.invoke, args), functools.partial(tool.ainvoke, args)
    # `ainvoke` would run a sync function in the loop's small pool, where many runs queue.
    return Call(invoke if sync else None, ainvoke if coroutine else None)


def _reason(run: Run, step: Step, inputs: Sequence[StepResult], share: float) -> Job[str]:
    numbers = {result.id: number for number, result in enumerate(inputs, len(run.state.context) + 1)}
    instruction = pointing(step.instruction, {result.id: result.output for result in inputs}, numbers)
    render = functools.partial(run.setup.prompts.render, "step", task=run.state.task, instruction=instruction)

    def prompt(room: int) -> list[BaseMessage]:
        listed = sources.as_one_text(run, inputs, room - size_of([HumanMessage(render(sources=""))]))
        return [HumanMessage(render(sources=listed))]

    reply = yield from call_model(run, run.model, prompt, phase="step", share=share)
    if flaw := reply.as_answer().flaw:
        raise ReplyError(flaw)
    return reply.text
