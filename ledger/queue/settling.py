"""Settling what waits. Every decision reaches its entry through `settle`, inside one transaction."""

from collections.abc import Sequence

from reflectory.ledger.decisions import VERDICT_TYPES, Decision, too_late
from reflectory.ledger.effects import settle_unknown
from reflectory.ledger.entry import Doc
from reflectory.ledger.erasures import require_unerased
from reflectory.ledger.errors import UsageError
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import Redact, scrub
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.trust.bookkeeping import take_verdicts, verdicts_in

WITHOUT_A_THREAD = (
    "A paused run with no thread_id is inside another agent or graph, and is settled there: resume the outer agent's "
    "item in its review(), or send your graph Command(resume=...)."
)


def require_open(run: StoredRun, stamp: object) -> None:
    """Raise unless feedback may settle the run as it is now. `stamp` is what the person saw, if that is known."""
    if run.is_paused:
        what = "decide on its calls" if run.waiting else "reply"
        remedy = f"; {what} with resume({run.thread_id!r}, ...), or drop the run with forget."
        raise UsageError(
            f"{run.id} is paused, so it has no final answer to judge. Nothing was changed"
            + (remedy if run.thread_id else f". {WITHOUT_A_THREAD}")
        )
    if stamp is None or str(stamp).strip().lower() == run.stamp:
        return
    if since := [each for each in decisions_of(run) if each.type in VERDICT_TYPES]:
        raise too_late(since[-1], f"To replace that verdict, look at {run.id} again.")
    raise UsageError(
        f"{run.id} is not the run that was shown: it is of another ledger, or has changed since. Look at it again."
    )


def settle(tx: Transaction, run: StoredRun, decisions: Sequence[Doc]) -> None:
    """Put decisions on the run's record, and take what they decide out of the queue. The caller stores the entry.

    A decision that is there already is left alone, so this may be repeated after a crash.
    """
    known = {_identity(each) for each in run.decisions}
    for fields in decisions:
        if _identity(decision := Decision.model_validate(fields)) in known:
            continue
        written = run.as_written("decisions")
        run.doc["decisions"] = [*(written if isinstance(written, list) else ()), fields]
        if decision.stamp == run.stamp and decision.type != "note":
            run.doc.pop("question", None)
            run.doc.pop("waiting", None)
        if decision.stamp == run.stamp and decision.type in ("happened", "not_happened"):
            settle_unknown(tx, run.unknown_calls, happened=decision.type == "happened")
            run.doc["unknown_calls"] = []


def record_decisions(
    store: Store, decisions: Sequence[Decision], redact: Redact, *, run_id: str, scope: str | None, began: float
) -> None:
    """`settle`, for the reply to a pause. With or without decisions, it raises if the run has been erased."""
    kept = [for_the_entry(each, redact) for each in decisions]
    with store.transaction(write=bool(kept)) as tx:
        require_unerased(tx, run_id, scope, began)
        if kept and (doc := tx.run(run_id)) and (run := StoredRun(doc)).scope == scope:
            before = verdicts_in(run)
            settle(tx, run, kept)
            take_verdicts(tx, run, before)
            tx.put(run.doc)


def abandon(store: Store, run_id: str, stamp: str) -> bool:
    """Take a pause that can get no reply out of the queue, if it still asks. False if the ledger lacks the run."""
    with store.transaction() as tx:
        if (doc := tx.run(run_id)) is None:
            return False
        if (run := StoredRun(doc)).stamp == stamp and run.question:
            kept = {name: value for name, value in doc.items() if name not in ("question", "waiting")}
            tx.put(kept | {"pause": None, "abandoned": True, "notes": "Abandoned: its graph went on without a reply"})
        return True


def decisions_of(run: StoredRun) -> list[Decision]:
    """The run's decisions, after the verdict that it had without one, as from a ledger that kept no decisions."""
    said, decisions = run.feedback_from_anywhere, run.decisions
    if run.verdict is None or any(each.type in VERDICT_TYPES for each in decisions) or not run.is_run:
        return decisions
    earlier = Decision(
        kind=run.item_kind,
        asked=run.output,
        type="right" if said.correct else "wrong",
        answer=said.answer,
        message=said.note or "",
        at=said.at or "",
    )
    return [earlier, *decisions]


def for_the_entry(decision: Decision, redact: Redact) -> Doc:
    """A decision as an entry holds it: without secrets, and without the fields that say nothing."""
    fields = decision.model_dump(mode="json", exclude_defaults=True) | {"kind": decision.kind, "by": decision.by}
    return dict(scrub(fields, secrets=redact, ours="stamp kind id tool type by at"))


def _identity(decision: Decision) -> tuple[object, ...]:
    return decision.stamp, decision.call and decision.call.id, decision.type, decision.by, decision.at
