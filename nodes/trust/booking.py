"""A run's claims as its entry keeps them, and the booking that settles whether one goes out."""

from typing import Any

from reflectory.ledger.redaction import scrub
from reflectory.ledger.trust import bookkeeping
from reflectory.ledger.trust.claims import Claim, FieldClaim
from reflectory.nodes.answers.kinds import kind_of
from reflectory.nodes.attempts.hindsight import reported
from reflectory.nodes.attempts.records import Attempt, StopReason, Strategy
from reflectory.nodes.reflection.evaluate import reflection_of
from reflectory.nodes.reflection.summarize import summarize
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import source_of
from reflectory.nodes.trust import fields
from reflectory.nodes.trust.claims import terms_of, with_claims
from reflectory.nodes.values import as_text, fingerprint

UNRECORDED = "The run could not be recorded, so nobody could audit its answer."


def is_due(run: Run) -> bool:
    """Whether the run's result rests on a claim that the agent vouches for, and that its account has yet to hear of."""
    if not run.setup.bounds_answers or source_of(run.state) == "person":
        return False
    best = reported(run.state.attempts)
    if run.setup.field_bounds:
        return any(map(fields.is_unbooked, best.fields))
    if not (claim := best.claim) or not claim.is_vouched or claim.booking:
        return False
    # A hint may bring the same answer back. It is on trial already, and one verdict must not count twice.
    booked = (each.text or "" for each in run.state.attempts if each.claim and each.claim.booking)
    is_on_trial = any(kind_of(run.setup).same_reply(text, best.text or "") for text in booked)
    return claim.ok or not is_on_trial


def book(run: Run) -> Update:
    """Call it in the transaction that writes the entry."""
    request, best = run.named_request, reported(run.state.attempts)
    assert best.claim
    token = fingerprint(request.key, request.began, best.number, run.setup.policy.cleaned(best.text or ""))[:12]
    with run.setup.ledger.store.transaction() as tx:
        if run.setup.field_bounds:
            return _with_fields(run, fields.booked(tx, run, best.fields, token))
        [claim] = bookkeeping.book(tx, terms_of(run), {token: best.claim}, run_id=request.run_id, seed=run.setup.seed)
    return _ended_on(run, claim, best.fields)


def unrecorded(run: Run) -> Update:
    """The run with nothing going out, since its entry could not be written."""
    best = reported(run.state.attempts)
    assert best.claim
    if run.setup.field_bounds:
        return _with_fields(run, fields.in_doubt(best.fields, UNRECORDED))
    return _ended_on(run, best.claim.in_doubt(UNRECORDED), best.fields) if best.claim.ok else {}


def _with_fields(run: Run, claims: list[FieldClaim]) -> Update:
    whole = reported(run.state.attempts).claim
    assert whole
    return _ended_on(run, fields.as_a_whole(whole, claims), claims)


def _ended_on(run: Run, claim: Claim, of_fields: list[FieldClaim]) -> Update:
    """The run with this in place of its reported claim. A success that it takes back ends as unsure."""
    attempts, best = run.state.attempts, reported(run.state.attempts)
    claims = [*best.claims[:-1], claim]
    is_taken_back = best.ok and not claim.ok
    changed = with_claims(best, claims) if is_taken_back else best.model_copy(update={"claims": claims})
    changed = changed.model_copy(update={"fields": of_fields})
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
            stored = as_stored(claim) | verdict(each.text, each.output, state.attempts[each.number :])
            if each is best and claim is each.claim:
                stored |= {"reported": True} | kind.for_ledger(best.output, run.setup.policy.redact)
            elif each is best:
                stored["shown"] = True
            kept.append(stored)
    return kept


def weighed_attempt(run: Run) -> Attempt:
    """The attempt whose record the entry keeps: the reported one or, if that is a person's, the one that they saw."""
    best = reported(run.state.attempts)
    seen = [each for each in run.state.attempts if each.record is not None and each.source != "person"]
    return reported(seen) if best.source == "person" and seen else best


def fields_for_the_entry(run: Run) -> list[dict[str, Any]]:
    """A booked field that a person's hint has changed stays, as a wrong one."""
    shown = weighed_attempt(run)
    kept = {each.booking for each in shown.fields}
    earlier = {each.booking: each for attempt in run.state.attempts for each in attempt.fields if each.booking}
    is_seen = bool(run.setup.max_error and shown.claim and shown.claim.needs_review)
    stored = [field_as_stored(run.setup, each, is_seen=is_seen) for each in shown.fields]
    return stored + [
        field_as_stored(run.setup, each) | {"replaced": True} for at, each in earlier.items() if at not in kept
    ]


def reply_on_the_fields(run: Run) -> dict[str, Any] | None:
    """What a person's reply to the paused run says of its record. Accepting it confirms only the fields that waited."""
    best, shown = reported(run.state.attempts), weighed_attempt(run)
    if not best.ok or source_of(run.state) != "person" or shown.record is None or best.record is None:
        return None
    if best is shown and run.setup.field_bounds:
        return {"fields": [each.key for each in shown.fields if each.needs_review]}
    return {"record": best.record}


def field_as_stored(setup: Setup, claim: FieldClaim, *, is_seen: bool = False) -> dict[str, Any]:
    """`StoredField` reads these. Only one that a person is to see keeps its signals. A dict's key may be a secret."""
    key, pattern, doubt = scrub([claim.key, claim.pattern, claim.doubt], secrets=setup.policy.redact)
    about = {"field": key, "pattern": pattern, "state": claim.state, "confidence": claim.confidence, "doubt": doubt}
    about |= {"asked": claim.needs_review, "max_error": claim.max_error, "account_key": claim.account}
    stored = as_stored(claim) | about | ({} if claim.needs_review or is_seen else {"signals": None})
    return {name: value for name, value in stored.items() if value is not None and value is not False}


def as_stored(claim: Claim) -> dict[str, Any]:
    """`StoredClaim` reads these. They hold no user's text."""
    stored: dict[str, Any] = {"source": claim.origin, "served": claim.served, "label": claim.label}
    stored |= {"signals": claim.signals, "passed": claim.ok and claim.balance is not None}  # It passed a bound.
    if claim.booking:
        stored |= claim.booking.model_dump()
    return stored if claim.chance is None else stored | {"chance": claim.chance}
