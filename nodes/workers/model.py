"""A model as the worker: the plan's steps, and then the answer."""

from dataclasses import dataclass

from reflectory.nodes.attempts.records import Execution, IssueKind, StepResult, StepStatus
from reflectory.nodes.llm import briefing
from reflectory.nodes.llm.call import call_model
from reflectory.nodes.llm.failures import model_issue
from reflectory.nodes.llm.parsing import answer_tokens
from reflectory.nodes.options.limits import MAX_PLAN_ROUNDS
from reflectory.nodes.plans.plan import ANSWER, DIRECT, Plan
from reflectory.nodes.runtime.events import Token
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.model import Model
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import plans_again
from reflectory.nodes.tools.effects import settled
from reflectory.nodes.tools.journal import Journal
from reflectory.nodes.tools.results import report_gaps
from reflectory.nodes.workers.answers import without_our_tags
from reflectory.nodes.workers.steps import run_steps
from reflectory.nodes.workers.turns import take_turn

_FINAL = (IssueKind.PERMANENT_ERROR, IssueKind.BUDGET)


@dataclass(frozen=True)
class ModelWorker:
    model: Model

    @property
    def name(self) -> str:
        return self.model.name

    def work(self, run: Run) -> Job[Update]:
        update = yield from (self._follow_plan(run) if run.state.turns is None else take_turn(run))
        report_gaps(run, update["execution"].steps)
        return update

    def _follow_plan(self, run: Run) -> Job[Update]:
        if (plan := run.state.plan) is None or plan == DIRECT:
            execution = yield from _answer(run, [])
            status, seconds = StepStatus.FAILED if execution.error else StepStatus.SUCCEEDED, run.seconds
            step = StepResult(
                id=ANSWER, status=status, error=execution.error, seconds=seconds - run.state.spent.seconds
            )
            return {"execution": execution.model_copy(update={"steps": [step]})}
        journal = yield from Journal.of(run)
        earlier = run.state.execution.steps if run.state.execution else []
        only_the_answer = run.retry.for_answers and run.state.pending.rounds == 0
        kept = {
            each.id: each for each in earlier if _stands(each) or (only_the_answer and each.optional and each.failed)
        }
        steps, waiting = yield from run_steps(run, plan.steps, kept, journal)
        execution = Execution(steps=steps, success=False) if waiting else (yield from _ended(run, plan, steps, journal))
        return settled(execution, journal) | {"waiting": waiting}


def _stands(step: StepResult) -> bool:
    return step.status in (StepStatus.SUCCEEDED, StepStatus.DECLINED)


def _ended(run: Run, plan: Plan, steps: list[StepResult], journal: Journal) -> Job[Execution]:
    so_far = Execution(steps=steps, success=False)
    if plan.missing or journal.unknown or plans_again(run.state.model_copy(update={"execution": so_far})):
        return so_far
    broken = [step.error for step in steps if step.error and not step.optional]
    retried = run.setup.reflection and len(run.state.attempts) + 1 < run.max_attempts
    if broken and retried and not any(error.kind in _FINAL for error in broken):
        return so_far  # An answer from incomplete work would be paid for and then thrown away.
    if plan.more and not broken:
        run.report_cut(f"the planner wanted more than {MAX_PLAN_ROUNDS} rounds, and the answer uses those", unseen=True)
    return (yield from _answer(run, steps)).model_copy(update={"steps": steps})


def _answer(run: Run, steps: list[StepResult]) -> Job[Execution]:
    number = len(run.state.attempts) + 1
    try:
        reply = yield from call_model(
            run,
            run.model,
            briefing.answer_prompt(run, steps),
            phase="answer",
            schema=run.setup.output_schema,
            variation=briefing.variation(run),
            grammar=briefing.retry_grammar(run),
            on_token=answer_tokens(lambda text: run.emit(Token(text, number))) if run.live.tokens else None,
        )
    except Exception as error:
        return Execution(success=False, error=model_issue(error))
    return without_our_tags(run, reply.as_answer(), steps)
