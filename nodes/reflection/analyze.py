"""Phase 2, analyze: the typed issues of an attempt."""

from collections.abc import Sequence
from typing import Any

from reflectory.nodes.attempts.records import Attempt, Execution, Issue, IssueKind
from reflectory.nodes.options.policy import Policy
from reflectory.nodes.runtime.run import Run, Update

SLOW_SECONDS = 30
REPORTED_FAILURE = "The worker reported that it did not succeed."
_EVIDENCE_CHARS = 300


def find_issues(
    attempt: Attempt, execution: Execution | None, missing: Sequence[str], threshold: float, policy: Policy
) -> list[Issue]:
    issues = [step.error for step in attempt.steps if step.error]
    if execution is None or (execution.output is None and execution.success):
        issues.append(Issue(kind=IssueKind.STEP_ERROR, message="There is no execution result."))
    elif execution.error and execution.error not in issues:
        issues.append(execution.error)
    elif not execution.success and not issues and not missing:
        issues.append(Issue(kind=IssueKind.STEP_ERROR, message=REPORTED_FAILURE))
    issues += [Issue(kind=IssueKind.MISSING_CONTEXT, message=f"Missing: {item}", evidence=item) for item in missing]
    answer = "" if attempt.checks_passed else policy.excerpt(attempt.text or "", _EVIDENCE_CHARS)
    for verdict in attempt.verdicts[: -1 if attempt.judgement else None]:
        if not verdict.passed:
            message = f"Check {verdict.name} failed: {verdict.feedback}".removesuffix(": ")
            issues.append(Issue(kind=IssueKind.FAILED_CHECK, message=message, evidence=answer))
    if review := attempt.judgement:
        for grade in review.grades:
            if grade.score < threshold:
                evidence = grade.reason or f"score {grade.score:g}"
                issues.append(Issue(kind=IssueKind.QUALITY, message=f"Not met: {grade.criterion}", evidence=evidence))
        issues += [
            Issue(kind=IssueKind.QUALITY, message=f"Contradicts the evidence: {c}") for c in review.contradictions
        ]
    if attempt.seconds > SLOW_SECONDS:
        issues.append(Issue(kind=IssueKind.SLOW, message=f"The attempt took {attempt.seconds:.0f} s."))
    return issues


def analyze(run: Run) -> Update:
    state, last = run.state, run.state.attempts[-1]
    found = find_issues(
        last, state.execution, state.plan.missing if state.plan else (), run.threshold, run.setup.policy
    )
    issues = [*found, *last.issues, *state.pending.issues]
    for issue in issues:
        if issue.kind.endswith("_error") or issue.kind in (IssueKind.BUDGET, IssueKind.UNKNOWN_OUTCOME):
            run.error(issue.message)
    return amended(run, issues=issues) if issues else {}


def amended(run: Run, **changes: Any) -> Update:
    """The update that changes the latest attempt."""
    last = run.state.attempts[-1].model_copy(update=changes)
    return {"attempts": [*run.state.attempts[:-1], last]}
