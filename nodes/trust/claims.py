"""From a run's answers to claims that the ledger can weigh, and back to attempts that stand or are in doubt."""

import math
from collections.abc import Sequence

from reflectory.ledger.trust import explaining
from reflectory.ledger.trust.claims import UNFAMILIAR, Claim, Terms
from reflectory.nodes.answers.kinds import kind_of
from reflectory.nodes.attempts.records import Attempt, Issue, IssueKind, Status
from reflectory.nodes.llm.labels import label_checks, labels_of
from reflectory.nodes.reflection.improve import improvements_of
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import Outlook
from reflectory.nodes.values import as_text

UNREADABLE = "The ledger's verdicts could not be read."
_COMPARED_CHARS = 80


def terms_of(run: Run) -> Terms:
    return terms_for(run.setup, run.state.request.scope)


def terms_for(setup: Setup, scope: str | None) -> Terms:
    labels = labels_of(setup.output, *label_checks(setup.checks))
    label_of = kind_of(setup).label_of
    return Terms(setup.name, scope, setup.max_error, setup.audit, labels.version, labels.closed, label_of)


def claim_of(run: Run, attempt: Attempt) -> Claim:
    """A worker's answer that has passed the checks, with its signals."""
    state = run.state
    earlier = [each for each in state.attempts[:-1] if each.source in ("routine", "model") and each.text is not None]
    label = kind_of(run.setup).label_of(attempt.text or "")
    signals = _signals(run, attempt, label, is_retry=any(each.worker == attempt.worker for each in earlier))
    if label is None and len(as_text(attempt.output).strip()) <= _COMPARED_CHARS:
        # A number, since the text may be private. It tells only which of this run's answers are the same.
        same = (each.number for each in earlier if kind_of(run.setup).same_reply(each.text or "", attempt.text or ""))
        label = str(next(same, attempt.number))
    return Claim(
        source=attempt.source,
        origin=run.origin(None if state.pending.given else attempt.worker),
        served=attempt.models.get("served") or attempt.models.get("worker") or "",
        label=label,
        signals=signals,
    )


def weighed(run: Run, claim: Claim, outlook: Outlook | None, *, is_real: bool = True) -> Claim:
    """It reads the ledger, so call it through `run.on_ledger`."""
    if outlook and not outlook.readable:
        return claim.in_doubt(UNREADABLE)
    if outlook and not outlook.familiar:
        claim = claim.but(signals=claim.signals | {UNFAMILIAR: 1.0})
    claim = run.setup.ledger.trust.weigh(terms_of(run), claim, is_real=is_real and not run.setup.evaluating)
    if outlook and claim.label is not None and claim.label == outlook.rejected:
        return claim.but(confidence=0.0).in_doubt(explaining.CALLED_WRONG)
    return claim


def with_claims(attempt: Attempt, claims: Sequence[Claim]) -> Attempt:
    """The attempt with its claims, of which the last counts. If that is in doubt, the attempt is no success."""
    if doubt := claims[-1].doubt:
        issues = [*attempt.issues, Issue(kind=IssueKind.UNSURE, message=doubt)]
        attempt = attempt.model_copy(update={"status": Status.PARTIAL_SUCCESS, "issues": issues})
    if doubt or not attempt.improvements:
        attempt = attempt.model_copy(update={"improvements": improvements_of(attempt)})
    return attempt.model_copy(update={"claims": list(claims)})


def _signals(run: Run, attempt: Attempt, label: str | None, *, is_retry: bool) -> dict[str, float]:
    """Entries store these by name, so one may be added but not redefined."""
    state, label_of = run.state, kind_of(run.setup).label_of
    examples = [memory for memory in state.recalled if memory.kind == "example"]
    signals = {
        "retried": float(is_retry),
        "abstained": float(bool(attempt.grounding and attempt.grounding.abstained)),
        "score": attempt.score or 0.0,
        "length": math.log1p(len(attempt.text or "")),
        "nearness": max((each.similarity for each in examples), default=0.0),
        "agrees": sum(each.similarity for each in examples if label is not None and label_of(each.text) == label),
        "support": state.outlook.support.get(label or "", 0.0) if state.outlook else 0.0,
    }
    signals = {name: value for name, value in signals.items() if value}
    # A check that only passes says nothing more, and a missing signal tells that as well as a 1.
    signals |= {explaining.CHECK + each.name: each.score for each in attempt.verdicts if each.score != 1}
    signals |= state.execution.signals if state.execution else {}
    return {name: round(value, 4) for name, value in signals.items() if math.isfinite(value)}
