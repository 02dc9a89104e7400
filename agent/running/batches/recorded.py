"""The result that a job gives for a task that has an R-entry. It is `ok` only if the entry's answer still stands."""

import dataclasses
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reflectory.ledger import Entry
from reflectory.ledger.entry import encode, part_of
from reflectory.ledger.queue.fields import claims_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import RECORD, TYPES
from reflectory.ledger.redaction import MARK, is_mangled
from reflectory.nodes.answers.kinds import Record
from reflectory.nodes.attempts.records import Reflection, Status, StopReason
from reflectory.nodes.reflection.summarize import LABELS
from reflectory.nodes.values import explain
from reflectory.result import Result, failed, from_dict

_AS_STORED = ("verified", "usage", "seconds", "run_id", "thread_id", "source", "confidence", "needs_review", "doubt")
_SUCCESSES = (StopReason.ACCEPTED, StopReason.ACCEPTED_BY_PERSON, StopReason.UNCHECKED)
_UNCUT_CHARS = 2000  # An attempt keeps an answer of this length whole.
_CONFIRM = "Confirm or correct it with feedback(), or give the task a new run_id to run it again."
_RUN_AGAIN = "Give the right answer with feedback(), or give the task a new run_id to run it again."


def recorded(entry: Entry, task: Any, output: TypeAdapter[Any] | None) -> Result[Any]:
    run = StoredRun.of(entry)
    if run.is_forgotten:
        return _withheld(entry, task, "has been forgotten. Give it a new run_id to run it again.")
    try:
        result = _as_stored(entry, task)
    except ValidationError as error:
        return _withheld(entry, task, f"cannot be read ({explain(error)}). Mend it, or give the task a new run_id.")
    answer = _persons_answer(run)
    if run.feedback.is_partial and (corrected := _partly_judged(run, result)) is not None:
        return typed(corrected, output)
    if (result.ok or answer is not None or run.is_withdrawn) and (objection := _objection_to(run, answer)):
        return dataclasses.replace(_withheld(entry, task, objection), usage=result.usage)
    if answer is not None and not (result.ok and answer == run.output):
        result = _answered_by_person(result, answer)
    return typed(dataclasses.replace(result, needs_review=result.needs_review and answer is None), output)


def typed(result: Result[Any], output: TypeAdapter[Any] | None) -> Result[Any]:
    """The result with its text parsed as the agent's output type."""
    if output is None or result.text is None:
        return result
    try:
        return dataclasses.replace(result, output=Record(output).read(result.text))
    except ValueError as error:
        if not result.ok:
            return dataclasses.replace(result, output=None)
        cause = f"The recorded answer no longer fits the output type; a new name for the batch runs it again. {error}"
        return dataclasses.replace(failed(result.task, cause), entry=result.entry, run_id=result.run_id)


def _partly_judged(run: StoredRun, result: Result[Any]) -> Result[Any] | None:
    """The record with people's corrections. It is `ok` once none of its fields is in doubt, or wrong and unmended."""
    claims, text = claims_of(run), encode(run.feedback.as_written(RECORD))
    has_secrets = MARK in text or any(str(kind).startswith("secret") for kind in part_of(run.doc, TYPES).values())
    if has_secrets or run.is_suspended or not any(claim.max_error for claim in claims):
        return None
    result = dataclasses.replace(result, output=text, text=text, needs_review=bool(run.open_fields))
    if all(claim.ok for claim in claims):
        return result if result.ok and not run.is_withdrawn else _answered_by_person(result, text)
    unsure: dict[str, Any] = {"status": Status.PARTIAL_SUCCESS, "stop_reason": StopReason.UNSURE}
    return dataclasses.replace(result, reflection=result.reflection.model_copy(update=unsure), verified=False, **unsure)


def _persons_answer(run: StoredRun) -> str | None:
    """The answer that a person gave or confirmed."""
    if run.feedback.has_answer:
        return run.feedback.answer
    return run.output if run.verdict else None


def _objection_to(run: StoredRun, persons_answer: str | None) -> str | None:
    """Why the entry has no answer that may go out as right."""
    if persons_answer is not None:
        is_whole = not is_mangled(persons_answer, run.doc, run.feedback.doc)
        return None if is_whole else f"holds a person's answer that redaction changed. {_RUN_AGAIN}"
    if run.is_withdrawn or run.feedback.is_judged or run.feedback.has_answer:
        return f"was called wrong by a person. {_RUN_AGAIN}"
    if run.is_imported:
        return f"was imported from another ledger, and nobody has confirmed it here. {_CONFIRM}"
    if run.is_suspended:
        return f"drew on {', '.join(run.suspended_by)}, which has since been withdrawn. {_CONFIRM}"
    if run.output is not None and is_mangled(run.output, run.doc):
        return f"holds its answer without the secrets that were in it. {_RUN_AGAIN}"
    if _was_edited(run):
        return f"was edited, and is no longer what the checks passed. {_CONFIRM}"
    return None


def _was_edited(run: StoredRun) -> bool:
    """Whether a success disagrees with the rest of its own entry."""
    if run.output is None or run.stop_reason not in _SUCCESSES:
        return True
    best = [each for each in run.attempts if each.as_written("number") == run.as_written("best_attempt")]
    passed = best[0].as_written("output") if best else None
    return isinstance(passed, str) and len(passed) < _UNCUT_CHARS and passed != run.output


def _as_stored(entry: Entry, task: Any) -> Result[Any]:
    run = StoredRun.of(entry)
    ending = {"status": run.outcome, "stop_reason": run.stop_reason, "score": run.score, "summary": entry.notes or ""}
    kept = {name: value for name in _AS_STORED if (value := run.as_written(name)) is not None}
    reflection = ending | {name: run.as_written(name) or [] for name in ("issues", "improvements")}
    fields = {"task": task, "output": run.output, "text": run.output, "reflection": reflection}
    return dataclasses.replace(from_dict(ending | kept | fields), entry=entry)


def _answered_by_person(result: Result[Any], answer: str) -> Result[Any]:
    ending: dict[str, Any] = {
        "status": Status.SUCCESS,
        "stop_reason": StopReason.ACCEPTED_BY_PERSON,
        "summary": LABELS[Status.SUCCESS],
    }
    unweighed: dict[str, Any] = {"score": None, "verified": False, "confidence": None, "doubt": None}
    return dataclasses.replace(
        result, output=answer, text=answer, source="person", reflection=Reflection(**ending), **ending, **unweighed
    )


def _withheld(entry: Entry, task: Any, objection: str) -> Result[Any]:
    result = failed(task, f"The task was run before, but {entry.id} {objection}")
    return dataclasses.replace(result, entry=entry, run_id=entry.run_id)
