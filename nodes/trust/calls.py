"""A run's calls once they are weighed: what its entry keeps of them, and the doubt about a run that made none."""

from typing import Any

from reflectory.ledger.decisions import Decision
from reflectory.ledger.trust.claims import CallClaim
from reflectory.ledger.trust.shapes import NO_CALL
from reflectory.nodes.attempts.hindsight import all_steps
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tools import weighing
from reflectory.nodes.trust.booking import as_stored

_REASON_CHARS = 300


def may_lack_a_call(run: Run) -> bool:
    """Whether its calls are under a bound, and it has asked for none. A draft's work was done elsewhere."""
    setup, state = run.setup, run.state
    has_tools = bool(setup.call_bounds) and (bool(run.live.host) if setup.hosted else weighing.bounded_tools(setup))
    return bool(has_tools) and not state.pending.given and all(each.key == NO_CALL for each in state.weighed_calls)


def no_call(run: Run) -> CallClaim:
    """That the task needs no call, as a claim. It reads the ledger, so call it through `run.on_ledger`."""
    setup, attempts = run.setup, run.state.attempts
    description = weighing.described(run, all_steps(attempts, attempts[-1].steps))
    terms = weighing.terms_on(setup, run.state.request.scope, NO_CALL, None)
    offered = weighing.bounded_tools(setup)

    def bound_on(tool: str) -> float | None:
        return weighing.bound_on(setup, tool, None) if setup.hosted or tool in offered else None

    earlier = weighing.described(run, []).tools_used
    shape = description.of_no_call(has_acted=any(map(bound_on, earlier)))
    claim = CallClaim(id="", key=NO_CALL, shape=shape)
    if tool := setup.ledger.trust.expected_tool(terms, shape, bound_on):
        return claim.but(doubt=f"Tasks like this one took a call of `{tool}`, and this run made none.")
    return claim


def for_the_entry(run: Run) -> list[dict[str, Any]]:
    """`StoredCall` reads these. They hold no user's text."""
    claims = run.state.weighed_calls
    return [
        call_as_stored(claim, weighing.terms_on(run.setup, None, claim.key, claim.max_error).key)
        for claim in [claim for claim in claims if claim.key != NO_CALL] or claims
    ]


def call_as_stored(claim: CallClaim, account_key: str | None = None) -> dict[str, Any]:
    about = {"id": claim.id, "tool": claim.key, "asked": claim.needs_review, "max_error": claim.max_error}
    if claim.max_error and account_key:  # Statistics tell of the account, also before any call is booked in it.
        about |= {"account_key": account_key, "balance": claim.balance, "verdicts_needed": claim.verdicts_needed}
    return as_stored(claim) | about | {"shape": claim.shape.model_dump(mode="json", exclude_defaults=True)}


def corrections(run: Run) -> list[Decision]:
    """The decisions that found a call of this run wrong."""
    own = {claim.id for claim in run.state.weighed_calls}
    return [each for each in run.state.decisions if each.call and each.call.id in own and not each.approves]


def lesson_from(run: Run, decisions: list[Decision]) -> str | None:
    """The reasons that people gave. One who answers in the tool's place gives a result, which is no reason."""
    reasons = {
        f"A person {'changed' if each.type == 'edit' else 'declined'} a call of {each.call.tool}, and said: "
        + run.setup.policy.excerpt(" ".join(each.message.split()), _REASON_CHARS): None
        for each in decisions
        if each.call and each.message.strip() and each.type != "respond"
    }
    return "\n".join(reasons) or None
