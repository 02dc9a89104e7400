"""The weigh node: how sure an answer that passed the checks is and, under `max_error`, whether it may stand."""

from reflectory.ledger.trust.claims import CallClaim, Claim
from reflectory.ledger.trust.shapes import NO_CALL
from reflectory.nodes.attempts.records import Attempt, StopReason
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.reflection.evaluate import reflection_of
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.trust import calls, second_sample
from reflectory.nodes.trust.claims import UNREADABLE, claim_of, weighed, with_claims
from reflectory.nodes.workers.routine import left_undone


def weigh(run: Run) -> Job[Update]:
    state, last = run.state, run.state.attempts[-1]
    if not last.ok or last.source == "person":
        return {}
    claims, update = [(yield from _weighed(run, claim_of(run, last)))], Update()
    if calls.may_lack_a_call(run):
        update["weighed_calls"] = [idle := (yield from _no_call(run))]
        claims = [claims[0].in_doubt(idle.doubt)] if idle.doubt else claims
    if not state.hints and (undone := left_undone(state, last.steps)):
        claims = [claims[0].in_doubt(undone)]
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
    if not run.setup.audit or run.setup.call_bounds or run.setup.evaluating:
        return claim
    return claim.but(chance=run.setup.audit, needs_review=run.random().random() < run.setup.audit)
