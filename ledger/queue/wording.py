"""A run in the words that a reviewer reads: why it waits, what it worked from, and what people have decided.

The sheet, the command line and the pages all show these texts. None of them is cut or escaped here.
"""

import re

from reflectory.ledger.decisions import Decision, ToolCall
from reflectory.ledger.entry import Doc, encode, part_of
from reflectory.ledger.queue.settling import decisions_of
from reflectory.ledger.records.parts import StoredAttempt
from reflectory.ledger.records.run import StoredRun

STOPPED = {
    "accepted": "Accepted by the judge",
    "accepted_by_person": "Accepted by a person, unverified",
    "unchecked": "Nothing checked this answer",
    "attempts": "Stopped with no attempts left",
    "tokens": "Stopped at the token limit",
    "seconds": "Stopped at the time limit",
    "dollars": "Stopped at the limit in dollars",
    "loop": "Stopped because the answers repeated",
    "error": "Stopped by an error",
    "reflection_error": "Stopped because a check or the judge broke",
    "needs_input": "Needs a person's reply",
    "unsure": "Handed to a person",
    "declined": "Stopped because a person declined a call",
}
"""Each stop reason in words."""

AUDIT, ON_TRIAL, IN_DOUBT = "audit", "on trial", "in doubt"


def state(entry: StoredRun) -> object:
    if entry.is_withdrawn:
        return "forgotten" if entry.is_forgotten else "marked wrong"
    if paused := pause_state(entry):
        return paused
    if entry.review_reason == "unsure":
        return "unsure"
    return "taught" if entry.is_taught else entry.as_written("outcome") or entry.as_written("status")


def tag(entry: StoredRun) -> object:
    """`state` for a reader, who is told which kind of unsure it is."""
    return standing(entry) if (told := state(entry)) == "unsure" else told


def pause_state(run: StoredRun) -> str | None:
    """What stands in place of the outcome of a run that is paused, and so has none yet."""
    if run.waiting:
        return "waits for approval"
    return "paused" if run.is_paused else None


def is_under_way(run: StoredRun, attempt: StoredAttempt) -> bool:
    """Whether the run is paused in the middle of this attempt, which has then neither passed nor failed."""
    is_blank = not (attempt.as_written("output") or attempt.issue_kinds or attempt.succeeded)
    return run.is_paused and is_blank and attempt.doc is run.attempts[-1].doc


def why(run: StoredRun) -> str:
    """Why a run waits for a person. A success that does not wait has no reason."""
    if run.waiting:
        return "It waits for approval."
    if run.unknown_calls:
        return f"Nobody knows whether this call took effect: {'; '.join(map(_call, run.unknown_calls))}."
    if run.question:
        return f"It is paused with a question. {why_reviewed(run) if run.doubt else ''}".strip()
    if run.is_paused:
        return "It is paused. Resume it without a reply to see how it stands."
    if run.review_reason or run.succeeded:
        return why_reviewed(run)
    stopped = STOPPED.get(run.stop_reason or "", "It did not succeed")
    return " ".join([f"{stopped}.", *(issue.message or "" for issue in run.issues[-1:])])


def standing(run: StoredRun) -> str | None:
    """In what way a bound sent this run to a person: "audit", "on trial" or "in doubt"."""
    if (reason := run.review_reason) != "unsure":
        return reason
    return ON_TRIAL if run.is_on_trial else IN_DOUBT


def explained(standing: str | None, doubt: str | None) -> str:
    """A run's `standing` with its reason, in the same words wherever it is shown."""
    if standing == AUDIT:
        return "Audit: it was ok, and was drawn at random to measure the error."
    reason = re.sub(r"^The (?:answer|field) is on trial: ", "", doubt or "no answer met the bound.")
    return f"{standing.capitalize()}: {reason}" if standing else ""


def why_reviewed(run: StoredRun) -> str:
    """Why a bound sent this run to a person, or nothing."""
    told, drawn = explained(standing(run), run.doubt), [each.field for each in run.open_fields if each.passed]
    return f"{told} To be audited: {', '.join(drawn[:8])}{', …' * (len(drawn) > 8)}." if told and drawn else told


def sources(run: StoredRun) -> str:
    """The sources, numbered as the model saw them if there are several. A run that did not wait has only a glimpse."""
    texts = run.evidence.sources
    if len(texts) > 1:
        return "\n\n".join(f"[{number}] {text}" for number, text in enumerate(texts, 1))
    return texts[0] if texts else run.context or ""


def history(run: StoredRun) -> str:
    return "\n".join(run.evidence.history)


def steps(run: StoredRun) -> str:
    """The tool calls that have been made, each with what came of it."""
    return "\n".join(map(_step, run.evidence.steps or run.calls or ()))


def calls(run: StoredRun) -> str:
    """The calls that wait for approval, each after its id."""
    return "\n".join(f"{call.id}: {call}" for call in run.waiting)


def calls_with_reasons(run: StoredRun) -> str:
    """`calls`, with each one's doubt and where its arguments came from on indented lines below it."""
    return "\n".join("\n  ".join([f"{call.id}: {call}", *_reasons(call)]) for call in run.waiting)


def why_with_reasons(run: StoredRun) -> str:
    """`why`, and then the reasons of the calls that wait. Of several calls, each is named by its id."""
    lines, waiting = [why(run)], run.waiting
    for call in waiting:
        lines += [f"{call.id}: {reason}" if waiting[1:] else reason for reason in _reasons(call)]
    return "\n".join(lines)


def _reasons(call: ToolCall) -> list[str]:
    """One line each, so that a value which a reason quotes cannot pass for another call."""
    return [" ".join(reason.split()) for reason in call.reasons]


def question(run: StoredRun) -> str:
    """What a paused run asks, unless that is only whether its calls are approved."""
    return "" if run.waiting else run.question or ""


def decisions(run: StoredRun) -> list[str]:
    """Each decision with who made it, when, and on what, oldest first."""
    return list(map(_decision, decisions_of(run)))


def _decision(decision: Decision) -> str:
    details = {
        "call": decision.call and f"{decision.call.id}: {decision.call}",
        "shown": decision.asked,
        "new arguments": decision.args and encode(decision.args),
        "answer": decision.answer,
        "fields": decision.fields and encode(decision.fields),
        "said": decision.message,
    }
    return "\n".join([str(decision), *(f"{label}: {text}" for label, text in details.items() if text)])


def _step(step: Doc) -> str:
    status = "" if step.get("status") in (None, "succeeded") else f" [{step['status']}]"
    result = f" → {step['result']}" if step.get("result") else ""
    return _call(step) + status + result


def _call(stored: Doc) -> str:
    return str(ToolCall(tool=str(stored.get("tool")), args=part_of(stored, "args")))
