"""Running a plan's steps: each starts when those it needs have ended, and none that finished runs again."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import BaseTool

from reflectory.nodes.data.attempts import ANSWER_STRATEGIES, StepResult, StepStatus
from reflectory.nodes.data.errors import RefusedCallError, ReplyError
from reflectory.nodes.data.events import StepFinished, StepStarted
from reflectory.nodes.data.limits import MAX_TOOL_ITEMS
from reflectory.nodes.data.plans import Plan, Step, pointing, resolve
from reflectory.nodes.data.values import as_json, fingerprint
from reflectory.nodes.llm import sources
from reflectory.nodes.llm.call import call_model, size_of
from reflectory.nodes.llm.failures import describe, issue_from
from reflectory.nodes.runtime.jobs import Call, Job, Parallel, wait_for
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.state import Effect
from reflectory.nodes.tools.journal import JOURNAL, Journal
from reflectory.nodes.tools.watcher import WATCHER, Watcher


def run_steps(run: Run, plan: Plan, journal: Journal) -> Job[list[StepResult]]:
    earlier = {result.id: result for result in run.state.execution.steps} if run.state.execution else {}
    only_the_answer = run.state.pending.strategy in ANSWER_STRATEGIES and run.state.pending.rounds == 0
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
    fields: dict[str, Any] = {"id": step.id, "tool": step.tool, "args": step.args, "optional": step.optional}
    inputs = [result for result in needed if result and result.ok]
    if len(inputs) < len(needed):
        fields["status"] = StepStatus.SKIPPED
    else:
        began, values = run.seconds, {result.id: result.output for result in inputs}
        run.emit(StepStarted(step))
        try:
            if step.tool:
                fields["args"] = args = resolve(step.args, values)
                fields["output"] = yield from _call_tool(run, step, args, finished, journal)
            else:
                fields["output"] = yield from _reason(run, step, inputs, share)
        except Exception as error:
            fields |= {
                "status": StepStatus.FAILED,
                "error": issue_from(error, f"Step {step.id} ({step.tool or 'model'})"),
            }
        fields["seconds"] = run.seconds - began
    run.emit(StepFinished(result := StepResult(**fields)))
    return result


def _call_tool(
    run: Run, step: Step, args: dict[str, Any], finished: Sequence[StepResult], journal: Journal
) -> Job[Any]:
    assert step.tool
    tool = run.setup.allowed_tools.get(step.tool)
    if tool is None:
        raise RefusedCallError(f"the policy does not allow the tool {step.tool!r}")
    plain = as_json(args)
    if run.state.pending.rounds:  # A new plan may call_model for the same call under another id.
        for result in finished:
            if result.tool == step.tool and as_json(result.args) == plain:
                return result.output
    key = "step:" + fingerprint(step.id, step.tool, plain)
    if key in journal.effects:
        return journal.effects[key].result
    scope: Any = [(JOURNAL, journal), (WATCHER, Watcher(run, "tool"))]
    output = yield _invocation(tool, args, run.time_for("tool"), scope)
    if isinstance(output, Iterator):  # A generator does its work as it is read, and can be read only once.
        output = yield Call(functools.partial(_read_out, output), seconds=run.time_for("tool"), scope=scope)
    if journal.durable:
        try:
            yield from journal.write(key, Effect(tool=step.tool, state="done", result=output))
        except Exception as error:
            run.error(f"Step {step.id} finished, but the checkpointer did not store that: {describe(error)}")
    return output


def _read_out(items: Iterator[Any]) -> list[Any]:
    read = list(itertools.islice(items, MAX_TOOL_ITEMS + 1))
    if len(read) > MAX_TOOL_ITEMS:
        raise ReplyError(f"it yielded more than the limit of {MAX_TOOL_ITEMS:,} items")
    return read


def _invocation(tool: BaseTool, args: dict[str, Any], seconds: float, scope: Any) -> Call:
    sync, coroutine = getattr(tool, "func", True), getattr(tool, "coroutine", True)
    invoke, ainvoke = functools.partial(tool.invoke, args), functools.partial(tool.ainvoke, args)
    # `ainvoke` would run a sync function in the loop's small pool, where many runs queue.
    return Call(invoke if sync else None, ainvoke if coroutine else None, seconds, scope=scope)


def _reason(run: Run, step: Step, inputs: Sequence[StepResult], share: float) -> Job[str]:
    numbers = {result.id: number for number, result in enumerate(inputs, len(run.state.context) + 1)}
    instruction = pointing(step.instruction, {result.id: result.output for result in inputs}, numbers)
    render = functools.partial(run.setup.prompts.render, "step", task=run.state.task, instruction=instruction)

    def prompt(room: int) -> list[BaseMessage]:
        listed = sources.as_one_text(run, inputs, room - size_of([HumanMessage(render(sources=""))]))
        return [HumanMessage(render(sources=listed))]

    reply = yield from call_model(run, run.speaker, prompt, phase="step", share=share)
    if reply.cut or not reply.text.strip():
        raise ReplyError("the reply was truncated" if reply.cut else "the reply was empty")
    return reply.text
