"""The weigh node: how sure an answer that passed the checks is and, under `max_error`, whether it may stand."""

from reflectory.ledger.trust.claims import CallClaim, Claim, FieldClaim
from reflectory.ledger.trust.shapes import NO_CALL
from reflectory.nodes.attempts.records import Attempt, StopReason
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.reflection.evaluate import reflection_of
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.trust import calls, fields, second_sample
from reflectory.nodes.trust.claims import UNREADABLE, claim_of, weighed, with_claims
from reflectory.nodes.workers.routine import left_undone


def weigh(run: Run) -> Job[Update]:
    state, last = run.state, run.state.attempts[-1]
    if not last.ok or last.source == "person":
        return {}
    whole, update = claim_of(run, last), Update()
    weighed_fields = yield from _fields(run, last, whole)
    if not run.setup.field_bounds:
        signals = whole.signals | (fields.signals_of(weighed_fields) if weighed_fields else {})
        whole = yield from _weighed(run, whole.but(signals=signals))
    objection = None if state.hints else left_undone(state, last.steps)
    if calls.may_lack_a_call(run):
        update["weighed_calls"] = [idle := (yield from _no_call(run))]
        objection = objection or idle.doubt
    if run.setup.field_bounds:
        weighed_fields = fields.in_doubt(weighed_fields, objection) if objection else weighed_fields
        whole = fields.as_a_whole(whole, weighed_fields)
    claims, last = (
        [whole.in_doubt(objection) if objection else whole],
        last.model_copy(update={"fields": weighed_fields}),
    )
    if run.setup.max_error is None:
        claims = [_sampled(run, claims[0])]
    elif second_sample.may_test(run, last, claims[0]) and (yield from _is_worth_testing(run, last, claims[0])):
        if second := (yield from second_sample.tested(run, last, claims[0])):
            second = yield from _weighed(run, second)
            claims = [second, *claims] if second.confidence is None else [*claims, second]
        spent = {"usage": run.usage_since(last.number - 1), "prompts": [*last.prompts, *run.exchanges]}
        last, run.exchanges, run.models = last.model_copy(update=spent), [], {}
    last = with_claims(last, claims)
    update["attempts"] = [*state.attempts[:-1], last]
    return update if last.ok else update | {"reflection": reflection_of(last, stop_reason=StopReason.UNSURE)}


def _weighed(run: Run, claim: Claim) -> Job[Claim]:
    try:
        found: Claim = yield run.on_ledger(weighed, run, claim, run.state.outlook, seconds=max(run.seconds_left, 1))
    except Exception as error:
        if run.setup.max_error is None:
            return claim.but(ok=True)
        run.error(f"The ledger cannot say how sure an answer is: {describe(error)}")
        return claim.in_doubt(UNREADABLE)
    return found


def _fields(run: Run, attempt: Attempt, whole: Claim) -> Job[list[FieldClaim]]:
    """Under bounds on them, or as signals for a record that is judged as a whole."""
    setup = run.setup
    if not (setup.field_bounds or (setup.max_error and setup.reads_documents)):
        return []
    try:
        found: list[FieldClaim] = yield run.on_ledger(
            fields.weighed, run, attempt, whole, seconds=max(run.seconds_left, 1)
        )
    except Exception as error:
        run.error(f"The ledger cannot say how sure the fields are: {describe(error)}")
        return fields.unweighed(run, attempt, whole, UNREADABLE)
    return found


def _no_call(run: Run) -> Job[CallClaim]:
    try:
        found: CallClaim = yield run.on_ledger(calls.no_call, run, seconds=max(run.seconds_left, 1))
    except Exception as error:
        run.error(f"The ledger cannot say whether this task needs a call: {describe(error)}")
        return CallClaim(id="", key=NO_CALL, doubt=UNREADABLE)
    return found


def _is_worth_testing(run: Run, attempt: Attempt, claim: Claim) -> Job[bool]:
    try:
        seconds = run.time_for("answer")
        return bool((yield run.on_ledger(second_sample.is_worth_testing, run, attempt, claim, seconds=seconds)))
    except Exception:  # The claim is in doubt already, and stays so.
        return False


def _sampled(run: Run, claim: Claim) -> Claim:
    """Without any bound, `audit=` is a plain share."""
    if not run.setup.audit or run.setup.call_bounds or run.setup.field_bounds or run.setup.evaluating:
        return claim
    return claim.but(chance=run.setup.audit, needs_review=run.random().random() < run.setup.audit)
