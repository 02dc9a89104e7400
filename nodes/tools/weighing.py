"""A call as a claim: before it is made it is traced, weighed by precedent, and booked in its account."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool

from reflectory.ledger.decisions import ToolCall
from reflectory.ledger.erasures import require_unerased
from reflectory.ledger.redaction import scrub
from reflectory.ledger.trust import bookkeeping, explaining
from reflectory.ledger.trust.claims import POOL, CallClaim, Source, Terms, account_for
from reflectory.nodes.attempts.records import StepResult, StepStatus
from reflectory.nodes.llm import briefing, sources
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.origins.origin import Origin
from reflectory.nodes.origins.shaping import Description
from reflectory.nodes.plans import arguments
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import Effect, follows_routine
from reflectory.nodes.tools.journal import CLAIM, Journal
from reflectory.nodes.tools.read_only import is_read_only
from reflectory.nodes.values import as_text

UNWEIGHED = "The call could not be weighed, so it waits."


class Asked(NamedTuple):
    """A call, with what is known around it."""

    call: ToolCall
    tool: BaseTool | None
    given: Mapping[str, Any]
    """The arguments as the model gave them."""
    steps: Sequence[StepResult]
    """The run's steps that have ended, the failed ones too."""
    earlier: Sequence[ToolCall]
    """The run's calls of this tool that were made, and those that were asked for with this one, before it."""
    host: str = ""
    """A system prompt that is not the agent's."""


def bound_on(setup: Setup, name: str, tool: BaseTool | None) -> float | None:
    """The `max_error` of a tool's calls. One that is unknown may act."""
    return None if is_read_only(tool) else setup.call_bounds.get(name, setup.call_bounds.get(POOL))


def bounded_tools(setup: Setup) -> list[str]:
    """Those of the agent's own tools whose calls are weighed. Without a plan it calls none."""
    return [name for name, tool in setup.allowed_tools.items() if setup.plan and bound_on(setup, name, tool)]


def terms_on(setup: Setup, scope: str | None, tool: str, max_error: float | None) -> Terms:
    return Terms(
        setup.name, scope, max_error, setup.audit, key=account_for(tool if tool in setup.call_bounds else POOL)
    )


def weighed_before(journal: Journal, call: ToolCall) -> CallClaim | None:
    """A call is weighed once. So it stays in the queue while others are decided, and its audit is not drawn again."""
    return next((claim for claim in journal.weighed_calls if claim.id == call.id), None)


def weigh(run: Run, journal: Journal, asked: Asked, *, must_wait: bool) -> Job[CallClaim]:
    """The call's claim, which says whether it waits. With `must_wait`, a person sees it whatever its risk."""
    call = asked.call
    bound = bound_on(run.setup, call.tool, asked.tool)
    origin = run.origin(run.state.pending.worker)
    source: Source = "routine" if follows_routine(run.state) else "model"
    claim = CallClaim(id=call.id, key=call.tool, value=call.args, source=source, origin=origin, max_error=bound)
    try:
        claim = yield run.on_ledger(_weighed, run, asked, claim, must_wait, seconds=max(run.seconds_left, 1))
    except Exception as error:
        claim = claim.in_doubt(UNWEIGHED) if bound else claim.but(needs_review=True)
        if bound:
            run.error(f"A call of {call.tool} could not be weighed: {describe(error)}")
    kept = Effect(tool=call.tool, state="done", result=claim.model_dump(mode="json"))
    yield from journal.write(f"{CLAIM}{run.state.request.serial}:{call.id}", kept)
    return claim


def as_waiting(call: ToolCall, claim: CallClaim) -> ToolCall:
    """The call as a person is shown it."""
    return call.model_copy(update={"origins": claim.origins, "doubt": claim.doubt})


def described(run: Run, steps: Sequence[StepResult], instructions: Sequence[str] = ()) -> Description:
    origins = [Origin(run.state.task), *sources.origins(run, steps, instructions)]
    return Description(origins, functools.partial(scrub, secrets=run.setup.policy.redact, ours=""))


def _weighed(run: Run, asked: Asked, claim: CallClaim, must_wait: bool) -> CallClaim:
    setup, request, call, tool = run.setup, run.named_request, asked.call, asked.tool
    schema = arguments.described(tool) if tool else {}
    description = described(run, asked.steps, [asked.host, briefing.instructions(run), as_text(schema)])
    given = arguments.by_name(tool, asked.given) if tool else asked.given
    shape = description.of_call(call, schema, [name for name in call.args if name not in given], asked.earlier)
    claim = claim.but(shape=shape, origins=description.origins, signals=_signals(description, asked.steps))
    terms = terms_on(setup, request.scope, call.tool, claim.max_error)
    others = description.other_shapes(call, schema, asked.earlier)
    claim = setup.ledger.trust.weigh_call(terms, claim, description.about, others=others, is_real=not setup.evaluating)
    if must_wait:  # It is sure to be seen, like a call on trial.
        is_sure = claim.is_vouched and (claim.confidence or 0) > 1 - (claim.max_error or 0)
        claim = claim.but(ok=False, needs_review=True, chance=1.0 if is_sure else None)
    if not claim.is_vouched or setup.evaluating:
        return claim
    with setup.ledger.store.transaction() as tx:
        require_unerased(tx, request.run_id, request.scope, request.began)
        [claim] = bookkeeping.book(tx, terms, {call.id: claim}, run_id=request.run_id, seed=setup.seed)
    return claim.but(doubt=explaining.AUDITED) if claim.ok and claim.needs_review else claim


def _signals(description: Description, steps: Sequence[StepResult]) -> dict[str, float]:
    """Entries store these by name, so one may be added but not redefined."""
    guessed = any(each.where == "nowhere" for each in description.findings)
    setbacks = any(step.failed or step.status is StepStatus.DECLINED for step in steps)
    return {"guessed": float(guessed), "setbacks": float(setbacks)}
