"""The record node: one R-entry a run, whatever its outcome."""

import functools
from collections.abc import Sequence
from typing import Any

from reflectory.ledger.index import CONTEXT
from reflectory.nodes.data.attempts import Attempt, StopReason, Strategy, reported, says_what_to_change
from reflectory.nodes.data.policy import Policy
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.recall import glimpse, is_quick, run_id
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.run import Run, Update, log
from reflectory.nodes.state import WorkflowState

_LESSON_CHARS = 300
_ATTEMPT_CHARS = 4000


def is_verified(state: WorkflowState) -> bool:
    """Successful, with at least one check, all of which ran and passed."""
    best = reported(state.attempts)
    by_person = state.reflection is not None and state.reflection.stop_reason is StopReason.ACCEPTED_BY_PERSON
    return best.ok and best.checks_passed and len(best.verdicts) > bool(best.judgement) and not by_person


def lesson_of(attempts: Sequence[Attempt], best: Attempt, policy: Policy) -> str | None:
    """What a check said before it passed. A judge's opinion is no lesson, nor is a bare "wrong"."""
    passed = {verdict.name for verdict in best.verdicts if verdict.passed} - {"judge"}
    for attempt in reversed(attempts[: best.number - 1]):
        mended = [verdict for verdict in attempt.verdicts if not verdict.passed and verdict.name in passed]
        if says_what_to_change(attempt.model_copy(update={"verdicts": mended})):
            said = " ".join(verdict.feedback for verdict in mended)
            return f"An earlier answer was rejected: {policy.excerpt(' '.join(said.split()), _LESSON_CHARS)}"
    return None


def record(run: Run) -> Job[Update]:
    state, setup, request = run.state, run.setup, run.state.request
    assert state.reflection
    identifier = request.run_id or run_id(run)
    write = functools.partial(
        setup.ledger.record_run,
        identifier,
        task=state.task,
        name=setup.name,
        scope=request.scope,
        summary=state.reflection.summary,
        fields=_fields(run),
        source_id=request.source_id,
        redact=setup.policy.redact,
    )
    try:
        run.live.entry = yield Call(write, inline=is_quick(run))
    except Exception as error:
        run.live.entry = None
        run.error(f"The R-entry was not written: {describe(error)}")
    log.info("%s: %s", identifier, state.reflection.summary)
    for observe in setup.observers:
        try:
            observe(state)
        except Exception as error:
            run.error(f"An observer failed: {describe(error)}")
    update: Update = {"entry_id": run.live.entry.id if run.live.entry else None}
    return update if request.run_id else update | {"request": request.model_copy(update={"run_id": identifier})}


def _fields(run: Run) -> dict[str, Any]:
    state, reflection, best = run.state, run.state.reflection, reported(run.state.attempts)
    assert reflection and reflection.stop_reason
    verified = is_verified(state)
    teaches = verified and run.setup.learn
    pairs = list(zip(state.attempts, [None, *state.attempts], [*state.attempts[1:], None], strict=False))
    return {
        "outcome": reflection.status.value,
        "stop_reason": reflection.stop_reason.value,
        "score": best.score,
        "verified": verified,
        "proved": teaches and any(check.proves for check in run.checks),
        CONTEXT: glimpse(run) or None,
        "output": best.text,
        "issues": [issue.model_dump(mode="json", exclude={"retry_after"}) for issue in reflection.issues],
        "improvements": reflection.improvements,
        "attempts": [_attempt(*neighbours, run.setup.policy) for neighbours in pairs],
        "best_attempt": best.number,
        "usage": state.usage.model_dump() | {"total_tokens": state.usage.total_tokens},
        "seconds": round(run.seconds, 3),
        "recalled": [memory.id for memory in state.recalled],
        "recalled_lessons": [memory.id for memory in state.recalled if memory.kind == "lesson"],
        "lesson": lesson_of(state.attempts, best, run.setup.policy) if teaches else None,
        "thread_id": state.request.thread_id,
    }


def _attempt(attempt: Attempt, before: Attempt | None, after: Attempt | None, policy: Policy) -> dict[str, Any]:
    # The critic's call belongs to the strategy that asked for it, though it is made at the end of the attempt before.
    tokens = attempt.usage.total_tokens + _critique_tokens(before, attempt) - _critique_tokens(attempt, after)
    return {
        "number": attempt.number,
        "strategy": attempt.strategy.value,
        "output": attempt.text and policy.excerpt(attempt.text, _ATTEMPT_CHARS),
        "score_before": before.score if before else None,
        "score": attempt.score,
        "success": attempt.ok and attempt.accepted,
        "tokens": tokens,
        "seconds": round(attempt.seconds, 3),
        "issues": [issue.kind.value for issue in attempt.issues],
        "feedback": policy.excerpt(attempt.feedback, _ATTEMPT_CHARS),
    }


def _critique_tokens(attempt: Attempt | None, following: Attempt | None) -> int:
    asked = attempt is not None and following is not None and following.strategy is Strategy.CRITIQUE
    return attempt.usage.by_phase.get("critic", 0) if attempt and asked else 0
