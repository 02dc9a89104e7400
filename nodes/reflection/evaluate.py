"""Phase 1, evaluate: how much of the work succeeded, and whether the answer is accepted."""

from collections.abc import Sequence
from typing import Any

from reflectory.nodes.answers.records import form_of
from reflectory.nodes.attempts.records import (
    Attempt,
    Execution,
    Issue,
    IssueKind,
    Reflection,
    Status,
    StepResult,
    Strategy,
)
from reflectory.nodes.llm import procedures
from reflectory.nodes.reflection import reviewers
from reflectory.nodes.reflection.checking import Checked, check_answer, done_by, no_verdict
from reflectory.nodes.reflection.trimming import trimmed
from reflectory.nodes.runtime.events import Evaluated
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import follows_routine

SUCCESS_RATE = 0.9
PARTIAL_RATE = 0.5
_NO_WORKER = (Strategy.PERSON, Strategy.LEDGER)


def success_rate(execution: Execution) -> float:
    if not execution.steps:
        return float(execution.success and execution.output is not None)
    return sum(not step.failed for step in execution.steps) / len(execution.steps)


def required_failed(steps: Sequence[StepResult]) -> bool:
    return any(step.failed and not step.optional for step in steps)


def classify(rate: float, *, sufficient: bool, intact: bool, accepted: bool, score: float | None) -> Status:
    """`intact` says that no required step failed."""
    if not sufficient:
        return Status.NEED_MORE_INFO
    if rate >= SUCCESS_RATE and intact and accepted:
        return Status.SUCCESS
    if rate >= PARTIAL_RATE and (accepted or (score or 0) >= PARTIAL_RATE):
        return Status.PARTIAL_SUCCESS
    return Status.FAILURE


def evaluate(run: Run) -> Job[Update]:
    state = run.state
    attempt = yield from attempt_of(run, state.execution or Execution(success=False), state.pending.strategy)
    run.emit(Evaluated(attempt))
    return {"attempts": [*state.attempts, attempt]}


def attempt_of(run: Run, execution: Execution, strategy: Strategy) -> Job[Attempt]:
    """Put work through the checks and the judge."""
    state, shortened = run.state, list[str]()
    if strategy not in _NO_WORKER and state.request.draft is None:
        execution, shortened = yield from trimmed(run, execution)
    checked = yield from check_answer(run, execution)
    verdicts, broken, judgement = list(checked.verdicts), list(checked.broken), None
    short = None if strategy in _NO_WORKER else _stopped_short(run, execution, checked)
    wanted = run.judged if checked.passed and all(verdicts) else run.setup.judging == "always" and not broken
    if wanted and checked.text is not None:
        try:
            judgement = yield from reviewers.judge(run, checked.text, execution.steps, verdicts)
            verdicts.append(reviewers.judge_verdict(judgement, run.threshold))
        except Exception as error:
            broken.append(no_verdict(run, error))
    score = round(sum(verdict.score for verdict in verdicts) / len(verdicts), 9) if verdicts else None
    unfaulted = (checked.output is not None or checked.passed) and all(verdicts)
    rate = success_rate(execution)
    unknown = execution.error is not None and execution.error.kind is IssueKind.UNKNOWN_OUTCOME
    vetoes = _vetoes(run, execution)
    status = classify(
        rate,
        sufficient=(state.context_sufficient or bool(vetoes)) and not unknown,
        intact=not broken and execution.success and not required_failed(execution.steps),
        accepted=unfaulted,
        score=score,
    )
    return Attempt(
        number=len(state.attempts) + 1,
        strategy=strategy,
        output=checked.output,
        text=checked.text,
        grounding=checked.grounding,
        record=form.record_of(checked.output, run.setup.field_bounds) if (form := form_of(run.setup.output)) else None,
        shortened=shortened,
        status=status,
        score=score if score is not None or checked.output is not None else 0.0,
        success_rate=rate,
        accepted=unfaulted and not broken,
        checks_passed=checked.passed,
        verdicts=verdicts,
        judgement=judgement,
        steps=execution.steps,
        issues=[*vetoes, *broken, *([short] if short else [])],
        usage=run.usage_since(len(state.attempts)),
        seconds=run.seconds - sum(earlier.seconds for earlier in state.attempts),
        worker=state.pending.worker,
        by_routine=follows_routine(state) and strategy not in _NO_WORKER,
    )


def _vetoes(run: Run, execution: Execution) -> list[Issue]:
    """An issue for each check that a person has kept from passing. It takes no answer, so it holds without one too."""
    steps = done_by(run, execution)
    reasons = [check._veto(steps, run.state.decisions) for check in run.checks if check._veto]
    return [Issue(kind=IssueKind.DECLINED, message=reason) for reason in reasons if reason]


def _stopped_short(run: Run, execution: Execution, checked: Checked) -> Issue | None:
    """An answer that leaves out the calls of its example stands, but unverified."""
    state, example = run.state, run.state.procedure
    if example is None or checked.text is None or execution.flaw or follows_routine(state):
        return None
    if checked.passed and any(check.proves for check in run.checks):
        return None
    if (call := procedures.next_call(example.calls or (), done_by(run, execution))) is None:
        return None
    message = f"The example {example.id} went on to call {call['tool']}, and this run did not."
    return Issue(kind=IssueKind.STOPPED_SHORT, message=message, evidence=call["tool"], casts_doubt=True)


def reflection_of(attempt: Attempt, **changes: Any) -> Reflection:
    errors = {issue.message for issue in attempt.issues if issue.kind.endswith("_error")}
    errors |= {step.error.message for step in attempt.steps if step.error}
    metrics = {
        "outputs": sum(step.ok and step.output is not None for step in attempt.steps) + (attempt.output is not None),
        "errors": len(errors),
        "seconds": attempt.seconds,
        "sufficient": attempt.status is not Status.NEED_MORE_INFO,
    }
    own = {name: getattr(attempt, name) for name in ("status", "success_rate", "score", "issues", "improvements")}
    return Reflection(metrics=metrics, **own | changes)
