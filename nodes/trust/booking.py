"""A run's claims as its entry keeps them, and the booking that settles whether one goes out."""

from typing import Any

from reflectory.ledger.trust import bookkeeping
from reflectory.ledger.trust.claims import Claim
from reflectory.nodes.answers.kinds import kind_of
from reflectory.nodes.attempts.hindsight import reported
from reflectory.nodes.attempts.records import Attempt, StopReason, Strategy
from reflectory.nodes.reflection.evaluate import reflection_of
from reflectory.nodes.reflection.summarize import summarize
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import source_of
from reflectory.nodes.trust.claims import terms_of, with_claims
from reflectory.nodes.values import as_text, fingerprint

UNRECORDED = "The run could not be recorded, so nobody could audit its answer."


def unbooked(run: Run) -> Claim | None:
    """The claim that the run's result rests on, if the agent vouches for it and the account has yet to hear of it."""
    if run.setup.max_error is None or source_of(run.state) == "person":
        return None
    best = reported(run.state.attempts)
    if not (claim := best.claim) or not claim.is_vouched or claim.booking:
        return None
    # A hint may bring the same answer back. It is on trial already, and one verdict must not count twice.
    booked = (each.text or "" for each in run.state.attempts if each.claim and each.claim.booking)
    is_on_trial = any(kind_of(run.setup).same_reply(text, best.text or "") for text in booked)
    return claim if claim.ok or not is_on_trial else None


def book(run: Run, claim: Claim) -> Update:
    """Call it in the transaction that writes the entry."""
    request, best = run.named_request, reported(run.state.attempts)
    token = fingerprint(request.key, request.began, best.number, run.setup.policy.cleaned(best.text or ""))[:12]
    with run.setup.ledger.store.transaction() as tx:
        booked = bookkeeping.book(tx, terms_of(run), claim, run_id=request.run_id, token=token, seed=run.setup.seed)
    return ended_on(run, booked)


def ended_on(run: Run, claim: Claim) -> Update:
    """The run with this in place of its reported claim. A success that it takes back ends as unsure."""
    attempts, best = run.state.attempts, reported(run.state.attempts)
    claims = [*best.claims[:-1], claim]
    is_taken_back = best.ok and not claim.ok
    changed = with_claims(best, claims) if is_taken_back else best.model_copy(update={"claims": claims})
    update: Update = {"attempts": [changed if each is best else each for each in attempts]}
    if is_taken_back:
        update |= summarize(run.after(update | {"reflection": reflection_of(changed, stop_reason=StopReason.UNSURE)}))
    return update


def for_the_entry(run: Run, *, by_person: bool) -> list[dict[str, Any]]:
    """A person who answers a paused run, accepts its guess, or has it changed by a hint, judges the claims so far."""
    state, kind, best = run.state, kind_of(run.setup), reported(run.state.attempts)

    def differs(text: str | None, output: Any) -> bool:
        if kind.same_reply(text or "", best.text or ""):
            return False
        # A default such as a new id is another each time that a reply is read. Only the outputs know the first.
        whole = all(kind.survives_json(kind.read_reply(each or "")) for each in (text, best.text))
        return not (whole and as_text(output) == as_text(best.output))

    def verdict(text: str | None, output: Any, later: list[Attempt]) -> dict[str, bool]:
        if by_person:
            return {"wrong": differs(text, output)}
        is_hinted = any(each.strategy is Strategy.HINT for each in later)
        return {"wrong": True} if is_hinted and differs(text, output) else {}

    kept = []
    if proposal := state.outlook and state.outlook.proposal:
        kept.append(as_stored(proposal) | verdict(proposal.value, proposal.value, []))
    for each in state.attempts:
        for claim in each.claims:
            fields = as_stored(claim) | verdict(each.text, each.output, state.attempts[each.number :])
            if each is best and claim is each.claim:
                fields |= {"reported": True} | kind.for_ledger(best.output, run.setup.policy.redact)
            elif each is best:
                fields["shown"] = True
            kept.append(fields)
    return kept


def as_stored(claim: Claim) -> dict[str, Any]:
    """`StoredClaim` reads these. They hold no user's text."""
    fields: dict[str, Any] = {"source": claim.origin, "served": claim.served, "label": claim.label}
    fields |= {"signals": claim.signals, "passed": claim.ok and claim.balance is not None}  # It passed a bound.
    if claim.booking:
        fields |= claim.booking.model_dump()
    return fields if claim.chance is None else fields | {"chance": claim.chance}
