"""A run's events as lines of plain text, for a terminal."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from reflectory.display.terminal import one_line, say
from reflectory.ledger.errors import UsageError
from reflectory.ledger.queue import wording
from reflectory.ledger.redaction import scrub
from reflectory.ledger.trust.claims import CallClaim
from reflectory.nodes.attempts.records import Attempt, StepResult, Strategy
from reflectory.nodes.attempts.strategies import ANSWER_STRATEGIES
from reflectory.nodes.llm.sources import label
from reflectory.nodes.options.policy import Policy
from reflectory.nodes.plans.plan import DIRECT, Step
from reflectory.nodes.runtime.events import Evaluated, Event, Planned, Retrying, StepFinished
from reflectory.nodes.values import as_json, as_text

AnyStep = TypeVar("AnyStep", Step, StepResult)
_WIDTH = 160
_SEARCHED = 20_000  # Of a long text, enough to hold the whole of any secret that begins within a line.


def narrate(policy: Policy, event: Event) -> None:
    """Such lines end up in logs, so they are redacted as the log is."""
    for line in _lines(policy, event):
        say(line, err=True)


def _lines(policy: Policy, event: Event) -> Iterator[str]:
    if isinstance(event, Planned):
        if event.plan == DIRECT or not (event.plan.steps or event.plan.missing):
            yield "Plan: answer directly"
            return
        if event.plan.steps and event.plan.steps[-1].call_id and not event.plan.missing:
            return  # Each such call is told as it ends.
        yield "Plan:"
        yield from (f"  {one_line(step.id)}  {_line(policy, _redacted(policy, step))}" for step in event.plan.steps)
        yield from (f"  missing: {_line(policy, item)}" for item in event.plan.missing)
    elif isinstance(event, StepFinished):
        step = event.result
        detail = step.error.message if step.error else as_text(step.output) if step.ok else step.note
        if step.call_id:
            yield f"Call: {_line(policy, label(_redacted(policy, step)))}"
            detail = detail.removeprefix(f"Step {step.id} ({step.tool}): ")
        yield f"  {one_line(step.id)} {step.status}: {_line(policy, detail)}".removesuffix(": ")
    elif isinstance(event, Evaluated):
        yield from _verdicts(policy, event.attempt)
    elif isinstance(event, Retrying):
        # The verdicts above have said why, unless the next worker is asked because of a doubt.
        told = event.strategy in ANSWER_STRATEGIES and event.strategy is not Strategy.REASSIGN
        yield f"Retrying: {event.strategy}" + ("" if told else f" ({_line(policy, event.reason)})")


def _line(policy: Policy, text: object, width: int = _WIDTH) -> str:
    """Secrets go before the text is cut, since half of one would match no pattern."""
    return one_line(policy.cleaned(str(text)[:_SEARCHED]), width)


def _redacted(policy: Policy, step: AnyStep) -> AnyStep:
    """The step with its arguments as the ledger keeps them, where a name such as `password` marks a secret."""
    try:
        args = scrub(as_json(step.args), secrets=policy.redact or True, ours="")
    except UsageError:  # The user's own redaction failed, which the run reports.
        args = {}
    return step.model_copy(update={"args": args})


def sureness(result: Any) -> list[str]:
    """How a run's narration ends: who answered, why a person must see it, and what the other sources said."""
    others = [
        f"Passed over: {one_line(as_text(claim.value), 60)}, from the {claim.source}. {claim.doubt or ''}".strip()
        for claim in result.passed_over
    ]
    return list(filter(None, [origin_of(result), why_reviewed(result), *others]))


def standing_of(result: Any) -> str | None:
    """What `wording.standing` says of the result's entry. A result may have none, as in an evaluation."""
    if result.ok:
        return wording.AUDIT if result.needs_review else None
    if not result.doubt:
        return None
    # A call that was made on the way says nothing of the answer.
    is_vouched = all(claim.is_vouched for claim in result.claims if not (claim.ok or isinstance(claim, CallClaim)))
    return wording.ON_TRIAL if is_vouched else wording.IN_DOUBT


def why_reviewed(result: Any) -> str:
    """Why a bound sent the answer to a person. Calls that wait are each shown with their own reasons."""
    return "" if result.waiting else wording.explained(standing_of(result), result.doubt)


def attempt_count(attempts: Sequence[Attempt]) -> int:
    """The ledger's answer counts as an attempt only where it is the only one, so that it never reads as a retry."""
    return sum(attempt.source != "ledger" for attempt in attempts) or len(attempts)


def origin_of(result: Any) -> str:
    """Who gave the answer, and how sure it is. Of a model's answer with no confidence there is nothing to say."""
    if result.text is None or (result.source == "model" and result.confidence is None and not result.needs_review):
        return ""
    source = {"ledger": "the ledger", "routine": "a routine", "person": "a person"}.get(result.source, "the model")
    return f"From {source}" + ("." if result.confidence is None else f", with confidence {result.confidence:.3f}.")


def _verdicts(policy: Policy, attempt: Attempt) -> Iterator[str]:
    answer = "(no answer)" if attempt.text is None else _line(policy, attempt.text, 2 * _WIDTH)
    heading = "The ledger's answer" if attempt.source == "ledger" else f"Attempt {attempt.number}"
    yield f"{heading}: {answer}"
    for verdict in attempt.verdicts:
        said = "" if verdict.passed else _line(policy, verdict.feedback, 2 * _WIDTH)
        yield f"  {'✓' if verdict.passed else '✗'} {one_line(verdict.name)}: {said}".removesuffix(": ")
