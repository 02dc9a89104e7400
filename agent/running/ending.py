"""The one ending of a run, every way in: its R-entry, its `Result`, and `RunFailedError` if asked for."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from pydantic import TypeAdapter

from reflectory.ledger.trust.claims import CallClaim, Claim
from reflectory.nodes.attempts.hindsight import reported
from reflectory.nodes.attempts.records import Attempt, Issue, Reflection, Status, StopReason
from reflectory.nodes.queue.abandoned import note_pause
from reflectory.nodes.queue.pauses import Pause
from reflectory.nodes.record import record
from reflectory.nodes.reflection.summarize import LABELS
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.node import stage
from reflectory.nodes.runtime.run import Live, Run, Update
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import WorkflowState, follows_routine, is_verified, sureness_of
from reflectory.nodes.tools.traces import traces_of
from reflectory.result import Attempts, Result, RunFailedError, retyped


def finish(setup: Setup, state: WorkflowState, config: RunnableConfig, live: Live) -> Job[tuple[Update, Result[Any]]]:
    """Record a run that has stopped, and deliver it."""
    update = yield from stage("record", record, setup, state, config, live)
    return update, delivered(setup, result_of(state.model_copy(update=update), setup.output))


def delivered(setup: Setup, result: Result[Any]) -> Result[Any]:
    if setup.on_give_up == "raise" and not result.ok and result.question is None:
        raise RunFailedError(result)
    return result


def result_of(state: WorkflowState, adapter: TypeAdapter[Any] | None = None, *, answered: bool = True) -> Result[Any]:
    """The result of a run that has stopped. Give `adapter` for a state that may have come from a checkpoint."""
    reflection = state.reflection
    assert reflection and reflection.stop_reason
    answer: dict[str, Any] = {}
    if answered:
        best = reported(state.attempts)
        answer = {"output": best.output, "text": best.text, "score": best.score, "verified": is_verified(state)}
        answer |= sureness_of(state) | {"passed_over": _passed_over(state, best)}
    elif doubts := [call.doubt for call in state.waiting if call.doubt]:
        answer = {"needs_review": True, "doubt": doubts[0]}
    if not answered and follows_routine(state):
        answer["source"] = "routine"
    result: Result[Any] = Result(
        task=state.task,
        status=reflection.status,
        stop_reason=reflection.stop_reason,
        summary=reflection.summary,
        errors=state.errors,
        plan=state.plan,
        attempts=Attempts(state.attempts),
        reflection=reflection,
        usage=state.usage,
        seconds=state.spent.seconds,
        entry=state.r_entry,
        memories=state.recalled,
        history=state.request.history,
        attachments=state.request.attachments,
        weighed_calls=list(_call_claims(state)),
        traces=traces_of(state.effects),
        run_id=state.request.run_id,
        thread_id=state.request.thread_id,
        **answer,
    )
    return retyped(result, adapter) if answered else result


def _passed_over(state: WorkflowState, best: Attempt) -> list[Claim]:
    ledgers = [state.outlook.proposal] if state.outlook and state.outlook.proposal else []
    return ledgers + [each.claim.but(value=each.text) for each in state.attempts if each.claim and each is not best]


def _call_claims(state: WorkflowState) -> Iterator[CallClaim]:
    """A call that waits is not `ok`, one that a person has let through is, and one that they declined is no claim."""
    decided = {each.call.id: each for each in state.decisions if each.call}
    waiting, settled = {call.id for call in state.waiting}, {"ok": True, "needs_review": False, "doubt": None}
    for claim in (each for each in state.weighed_calls if each.max_error):
        if claim.id in waiting or not claim.needs_review:
            yield claim.but(ok=not claim.needs_review)
        elif (decision := decided.get(claim.id)) and decision.approves:
            yield claim.but(**settled)
        elif decision and decision.type == "edit":
            yield claim.but(source="person", value=decision.args, confidence=None, origins={}, **settled)


def unfinished(state: WorkflowState, *, pause: Pause | None = None, error: Issue | None = None) -> WorkflowState:
    """A run that stopped in the middle of an attempt: for approval, at the user's own `interrupt`, or by an error."""
    status, reason = (Status.FAILURE, StopReason.ERROR) if error else (Status.NEED_MORE_INFO, StopReason.NEEDS_INPUT)
    issues = [error] if error else []
    summary, question = LABELS[status], pause.question if pause else None
    if pause and pause.calls:
        summary = f"⏸️ Waiting for approval | {', '.join(dict.fromkeys(call.tool for call in pause.calls))}"
    reflection = Reflection(status=status, stop_reason=reason, summary=summary, issues=issues, question=question)
    return state.model_copy(update={"reflection": reflection})


def record_unfinished(run: Run, *, pause: Pause | None = None, error: Issue | None = None) -> Job[None]:
    """Write the R-entry of a run that is paused, or that an error has stopped. If it goes on, that is replaced."""
    state = run.state
    if pause:
        yield from note_pause(run, pause)
    if not (pause and pause.node == "ask"):  # It is in the middle of an attempt.
        state = unfinished(state, pause=pause, error=error)
        assert state.reflection
        ending: dict[str, Any] = {"status": state.reflection.status, "issues": state.reflection.issues}
        under_way = Attempt(
            number=len(state.attempts) + 1, strategy=state.pending.strategy, by_routine=follows_routine(state), **ending
        )
        state = state.model_copy(update={"attempts": [*state.attempts, under_way]})
    yield from record(Run(dataclasses.replace(run.setup, observers=()), state, run.config, run.live), pause)
