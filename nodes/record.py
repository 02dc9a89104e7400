"""The record node: one R-entry a run, whatever its outcome."""

from reflectory.ledger.entry import Entry
from reflectory.ledger.errors import again_if_cut
from reflectory.ledger.records.written import AttemptFields, RunFields, UnknownCall
from reflectory.nodes.answers.records import form_of
from reflectory.nodes.attempts.hindsight import all_steps, reported
from reflectory.nodes.attempts.records import Attempt, Status, StopReason
from reflectory.nodes.attempts.strategies import RETRIES
from reflectory.nodes.llm import procedures
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.options.policy import Policy
from reflectory.nodes.plans.routine import Progress
from reflectory.nodes.queue.evidence import evidence_of
from reflectory.nodes.queue.pauses import Pause, own_pause
from reflectory.nodes.reflection.lesson import lesson_of
from reflectory.nodes.reflection.summarize import summary_line
from reflectory.nodes.runtime import tracing
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.place import saver_in
from reflectory.nodes.runtime.run import Run, Update, log
from reflectory.nodes.state import WorkflowState, is_verified, sureness_of
from reflectory.nodes.trust import booking
from reflectory.nodes.trust import calls as weighed
from reflectory.nodes.values import as_json

_ATTEMPT_CHARS = 4000


def record(run: Run, pause: Pause | None = None) -> Job[Update]:
    """`pause` is one that the run is in, in the middle of an attempt."""
    setup, request, entry = run.setup, run.named_request, None
    update: Update = {}
    if not setup.evaluating:
        try:
            update, entry = yield run.on_ledger(again_if_cut(_write), run, pause)
        except Exception as error:
            run.error(f"The R-entry was not written: {describe(error)}")
            update = booking.unrecorded(run) if booking.is_due(run) else {}
    state = (run := run.after(update)).state
    assert state.reflection
    tracing.recorded(run)
    if setup.evaluating:
        return {}
    log.info("%s: %s", request.run_id, state.reflection.summary)
    for observe in setup.observers:
        try:
            observe(state)
        except Exception as error:
            run.error(f"An observer failed: {describe(error)}")
    update |= {"r_entry": entry, "entry_id": None if entry is None else entry.id}
    if entry is None:
        summary = summary_line(reported(state.attempts), errors=len(state.errors) + 1, seconds=run.seconds)
        update["reflection"] = state.reflection.model_copy(update={"summary": summary})
    return update if state.request.run_id else update | {"request": request}


def _write(run: Run, pause: Pause | None) -> tuple[Update, Entry]:
    """A claim is booked in the same transaction as its entry. The update says what became of it."""
    if not booking.is_due(run):
        return {}, _entry(run, pause)
    with run.setup.ledger.store.transaction():
        update = booking.book(run)
        return update, _entry(run.after(update), pause)


def _entry(run: Run, pause: Pause | None) -> Entry:
    state, setup, request = run.state, run.setup, run.named_request
    assert state.reflection
    return setup.ledger.record_run(
        request.run_id,
        task=state.task,
        name=setup.name,
        scope=request.scope,
        summary=state.reflection.summary,
        fields=_fields(run, (pause or own_pause(state)) if saver_in(run.config) else None).model_dump(),
        source_id=request.source_id,
        redact=setup.policy.redact,
        decisions=state.decisions,
        began=request.began,
        reply=booking.reply_on_the_fields(run),
    )


def _fields(run: Run, pause: Pause | None) -> RunFields:
    state, reflection, best = run.state, run.state.reflection, reported(run.state.attempts)
    assert reflection and reflection.stop_reason
    verified = is_verified(state)
    teaches = verified and run.setup.learn and best.source != "ledger"
    calls = procedures.taught_by(all_steps(state.attempts, state.attempts[-1].steps)) if run.setup.learn else None
    neighbours = zip(state.attempts, [None, *state.attempts], [*state.attempts[1:], None], strict=False)
    models = {role: name for each in (*state.attempts, best) for role, name in each.models.items() if role != "served"}
    accepted_guess = reflection.stop_reason is StopReason.ACCEPTED_BY_PERSON and best.claim is not None
    by_person = best.ok and (best.source == "person" or accepted_guess)
    sureness = sureness_of(state)
    waits = reflection.status is not Status.SUCCESS or sureness["needs_review"]
    unknown = [effect for effect in state.effects.values() if effect.state == "begun"]
    corrections = weighed.corrections(run) if run.setup.learn else []
    lesson = weighed.lesson_from(run, corrections)
    return RunFields(
        outcome=reflection.status.value,
        stop_reason=reflection.stop_reason.value,
        score=best.score,
        verified=verified,
        proved=teaches and any(check.proves for check in run.checks),
        models=models,
        agent_version=run.agent_version,
        context_excerpt=run.glimpse or None,
        output=best.text,
        abstained=bool(best.grounding and best.grounding.abstained),
        calls=calls if calls or (run.setup.tools and calls is not None) else None,
        issues=[issue.model_dump(mode="json", include={"kind", "message", "evidence"}) for issue in reflection.issues],
        improvements=reflection.improvements,
        attempts=[_attempt(*each, run.setup.policy) for each in neighbours],
        best_attempt=best.number,
        usage=state.usage.model_dump() | {"total_tokens": state.usage.total_tokens},
        seconds=round(run.seconds, 3),
        recalled=[memory.id for memory in state.recalled],
        recalled_lessons=[memory.id for memory in state.recalled if memory.kind == "lesson"],
        lesson=lesson or (lesson_of(run, best) if teaches and not corrections else None),
        corrected_at=corrections[-1].at if corrections else None,
        answered_by_person=run.setup.learn and by_person and not (accepted_guess and run.setup.field_bounds),
        thread_id=state.request.thread_id,
        max_error=run.setup.max_error,
        balance=best.claim.balance if best.claim else None,
        verdicts_needed=best.claim.verdicts_needed if best.claim else None,
        answered_from=[memory.id for memory in state.recalled] if best.source == "ledger" else _of_routine(state),
        guesses=booking.for_the_entry(run, by_person=by_person),
        record=booking.weighed_attempt(run).record,
        record_types=form.types if (form := form_of(run.setup.output)) else {},
        weighed_fields=booking.fields_for_the_entry(run),
        examples=state.examples,
        weighed_calls=weighed.for_the_entry(run),
        pause=pause.stamp if pause else None,
        question=pause.question if pause else None,
        waiting=pause.calls if pause else [],
        unknown_calls=[UnknownCall(tool=each.tool, args=as_json(each.args), claim=each.claim) for each in unknown],
        evidence=evidence_of(run) if waits else None,
        **sureness,
    )


def _of_routine(state: WorkflowState) -> list[str]:
    """The examples of the routine that made calls in this run, also if the model went on from there."""
    return [each.id for each in state.routine.program.examples] if state.routine and _acted(state.routine) else []


def _acted(progress: Progress) -> bool:
    return progress.stopped is None or any(progress.program.calls[place].acts for place in progress.turns)


def _attempt(attempt: Attempt, before: Attempt | None, after: Attempt | None, policy: Policy) -> AttemptFields:
    return AttemptFields(
        number=attempt.number,
        strategy=attempt.strategy.value,
        model=attempt.models.get("served") or attempt.models.get("worker"),
        output=attempt.text and policy.excerpt(attempt.text, _ATTEMPT_CHARS),
        score_before=before.score if before else None,
        score=attempt.score,
        success=(attempt.ok or bool(attempt.doubt)) and attempt.accepted,
        # The critic's call belongs to the strategy that asked for it, though it is made in the attempt before.
        tokens=attempt.usage.total_tokens + _critique_tokens(before, attempt) - _critique_tokens(attempt, after),
        seconds=round(attempt.seconds, 3),
        issues=[issue.kind.value for issue in attempt.issues],
        feedback=policy.excerpt(attempt.feedback, _ATTEMPT_CHARS),
    )


def _critique_tokens(attempt: Attempt | None, following: Attempt | None) -> int:
    asked = attempt is not None and following is not None and RETRIES[following.strategy].asks_critic
    return attempt.usage.by_phase.get("critic", 0) if attempt and asked else 0
