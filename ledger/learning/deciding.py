"""`feedback` as a decision: held to what the person saw, learned from, and put on record."""

from datetime import datetime

from reflectory.ledger.decisions import Decision, too_late
from reflectory.ledger.entry import Doc, stamp
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.ledger.learning.feedback import moment_of, take_feedback
from reflectory.ledger.learning.fields import Lateness, without_secrets
from reflectory.ledger.queue.settling import decisions_of, for_the_entry, require_open, settle
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Transaction
from reflectory.ledger.trust.bookkeeping import take_verdicts, verdicts_in


def decide(
    tx: Transaction, run: StoredRun, said: Doc, *, happened: object, by: str | None, seen: object, now: datetime
) -> None:
    """`said` is the feedback, redacted. `seen` is the stamp of what the person was shown, if that is known."""
    if run.is_forgotten:
        raise LedgerError(f"{run.id} was forgotten, so it has no task to learn from. Run the task again.")
    if "fields" in said and "correct" not in said:
        Lateness(run, seen).require_unjudged(said["fields"])
    elif said.keys() - {"note"} or happened is not None or not run.is_paused:  # A note alone settles nothing.
        require_open(run, seen)
    earlier = decisions_of(run)
    about = {"stamp": run.stamp, "kind": run.item_kind, "by": by, "at": moment_of(now)}
    _keep(tx, run, earlier)
    if happened is not None:
        _keep(tx, run, [_on_unknown_calls(run, happened).model_copy(update=about)])
    if said:
        before = verdicts_in(run)
        take_feedback(tx, run, said, now)
        take_verdicts(tx, run, before)
        decision = _on_the_answer(run, said).model_copy(update=about)
        if not (earlier and _content(earlier[-1]) == _content(decision)):  # As when a person clicks twice.
            _keep(tx, run, [decision])
    tx.put(run.doc | {"updated_at": stamp(now)})


def _on_the_answer(run: StoredRun, said: Doc) -> Decision:
    judged = "correct" in said or "answer" in said
    is_right = said.get("correct", run.feedback.correct)
    if fields := said.get("fields", {}):
        judged, is_right = True, all(run.feedback.is_right(key) is not False for key in run.feedback.fields)
    return Decision(
        type=("right" if is_right else "wrong") if judged else "note",
        fields=fields and without_secrets(run, fields),
        asked=run.output,
        answer=said.get("answer"),
        message=said.get("note", ""),
    )


def _on_unknown_calls(run: StoredRun, happened: object) -> Decision:
    if not isinstance(happened, bool):
        raise UsageError(f"happened is {happened!r}. Give True or False.")
    if not run.unknown_calls:
        if before := [each for each in run.decisions if each.type in ("happened", "not_happened")]:
            raise too_late(before[-1], "No call of this run is in doubt now.")
        raise UsageError(f"happened= settles a call whose outcome is unknown, and {run.id} has none.")
    tools = ", ".join(str(call.get("tool")) for call in run.unknown_calls)
    return Decision(type="happened" if happened else "not_happened", asked=f"Did the call of {tools} take effect?")


def _keep(tx: Transaction, run: StoredRun, decisions: list[Decision]) -> None:
    settle(tx, run, [for_the_entry(each, redact=False) for each in decisions])


def _content(decision: Decision) -> tuple[object, ...]:
    return decision.type, decision.asked, decision.answer, decision.fields, decision.message, decision.by
