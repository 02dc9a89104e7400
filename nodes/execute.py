"""The execute node: the plan's steps and then the answer, or the user's own worker."""

from reflectory.nodes.data.attempts import Execution, IssueKind, StepResult, StepStatus
from reflectory.nodes.data.events import Token
from reflectory.nodes.data.limits import MAX_PLAN_ROUNDS
from reflectory.nodes.data.plans import ANSWER, DIRECT
from reflectory.nodes.llm import briefing, sources
from reflectory.nodes.llm.call import call_model
from reflectory.nodes.llm.failures import issue_from
from reflectory.nodes.llm.parsing import answer_tokens, without_echoes
from reflectory.nodes.llm.speaker import Speaker
from reflectory.nodes.routing import plans_again
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.tools.journal import Journal
from reflectory.nodes.tools.once import with_unknown_outcomes
from reflectory.nodes.workers.executor import TRUNCATED, delegate
from reflectory.nodes.workers.steps import run_steps

_FENCES = ("feedback", "advice", "sources", "failures", "examples", "lessons")
_ECHOED = "The reply had nothing outside the tags of the prompt. Give the answer without them."
_FINAL = (IssueKind.PERMANENT_ERROR, IssueKind.BUDGET)


def execute(run: Run) -> Job[Update]:
    state, worker = run.state, run.worker
    earlier = state.execution.steps if state.execution else []
    if state.request.draft is not None:  # A person's answer, or work done elsewhere.
        request = state.request.model_copy(update={"draft": None})
        plan = state.plan and state.plan.model_copy(update={"missing": [], "more": False})
        given = Execution(output=state.request.draft, steps=[step for step in earlier if step.ok])
        return {"execution": given, "request": request, "plan": plan}
    if state.pending.planner_error:
        return {"execution": Execution(success=False, steps=earlier, error=state.pending.planner_error)}
    if isinstance(worker, Speaker) and state.plan in (None, DIRECT):
        return {"execution": _as_one_step((yield from _answer(run, [])), run.seconds - state.spent.seconds)}
    journal = Journal(state.effects, state.request.run_id, run.config)
    yield from journal.open()
    execution = yield from (_carry_out(run, journal) if isinstance(worker, Speaker) else delegate(run, worker, journal))
    if not isinstance(worker, Speaker) and state.plan:
        # An executor that took over keeps the plan's finished steps, or a model after it would run them again.
        planned = {step.id: step.tool for step in state.plan.steps if state.plan != DIRECT}
        kept = [step for step in earlier if step.ok and (step.id, step.tool) in planned.items()]
        execution = execution.model_copy(update={"steps": [*execution.steps, *kept]})
    return {"execution": with_unknown_outcomes(execution, journal), "effects": journal.once_calls}


def _carry_out(run: Run, journal: Journal) -> Job[Execution]:
    plan = run.state.plan
    assert plan is not None
    steps = yield from run_steps(run, plan, journal)
    so_far = Execution(steps=steps, success=False)
    if plan.missing or journal.unknown or plans_again(run.state.model_copy(update={"execution": so_far})):
        return so_far
    broken = [step.error for step in steps if step.error and not step.optional]
    retried = run.setup.reflection and len(run.state.attempts) + 1 < run.max_attempts
    if broken and retried and not any(error.kind in _FINAL for error in broken):
        return so_far  # An answer from incomplete work would be paid for and then thrown away.
    if plan.more and not broken:
        run.error(f"The planner wanted more than {MAX_PLAN_ROUNDS} rounds; the answer uses what was found by then.")
    return (yield from _answer(run, steps))


def _answer(run: Run, steps: list[StepResult]) -> Job[Execution]:
    number = len(run.state.attempts) + 1
    try:
        reply = yield from call_model(
            run,
            run.speaker,
            briefing.answer_prompt(run, steps),
            phase="answer",
            schema=run.setup.output_schema,
            variation=briefing.variation(run),
            grammar=briefing.retry_grammar(run),
            on_token=answer_tokens(lambda text: run.emit(Token(text, number))) if run.live.tokens else None,
        )
    except Exception as error:
        return Execution(success=False, steps=steps, error=issue_from(error, "The model call failed"))
    text = without_echoes(reply.text, _echoed_tags(run, reply.text, steps))
    flaw = TRUNCATED if reply.cut else "" if text.strip() else "The reply was empty. Give the answer."
    if reply.text.strip() and not text and not reply.cut:  # No check sees it, so their last word stands.
        said = next((attempt.feedback for attempt in reversed(run.state.attempts)), "").removesuffix(_ECHOED)
        flaw = f"{said.strip()}\n{_ECHOED}".strip()
    return Execution(output=text or reply.text, steps=steps, flaw=flaw)


def _echoed_tags(run: Run, text: str, steps: list[StepResult]) -> list[str]:
    """The fences of this call's prompt that the reply has too, unless the user's own words ask for such a tag."""
    if not (used := [tag for tag in _FENCES if f"<{tag}>" in text or f"</{tag}>" in text]):
        return []
    prompt = "\n".join(content for _, content in run.exchanges[-1].messages)
    own = [run.state.task, briefing.system_text(run), *run.state.hints, *sources.for_checks(run, steps)]
    own += [memory.text for memory in run.state.recalled if memory.kind == "example"]
    asked = "\n".join([*own, *(attempt.feedback for attempt in run.state.attempts)])
    return [tag for tag in used if f"\n</{tag}>" in prompt and f"<{tag}" not in asked]


def _as_one_step(execution: Execution, seconds: float) -> Execution:
    status = StepStatus.FAILED if execution.error else StepStatus.SUCCEEDED
    step = StepResult(id=ANSWER, status=status, error=execution.error, seconds=seconds)
    return execution.model_copy(update={"steps": [step]})
