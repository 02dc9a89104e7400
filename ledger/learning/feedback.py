"""What a person says about a run, and how far that reaches."""

import json
from datetime import UTC, datetime

from pydantic_core import to_jsonable_python

from reflectory.ledger.answers import is_own_answer
from reflectory.ledger.entry import IMPORTED, Doc, stamp
from reflectory.ledger.errors import UsageError
from reflectory.ledger.index import PARDONED, cards_of
from reflectory.ledger.learning.fields import (
    OF_FIELDS,
    adds_to_the_fields,
    on_some_fields,
    read_fields,
    spread_over_the_fields,
)
from reflectory.ledger.learning.lessons import track_record
from reflectory.ledger.records.parts import StoredFeedback
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Transaction


def take_feedback(tx: Transaction, run: StoredRun, said: Doc, now: datetime) -> None:
    """Put feedback on a run, and suspend or release the runs that drew on it. The caller stores the entry."""
    doc, was_withdrawn = run.doc, run.is_withdrawn
    before = {card.kind: card.text for card in cards_of(doc)}
    if adds_to_the_fields(run, said):
        said = on_some_fields(run, said)
        note = {} if run.is_imported or not run.feedback.has_note else {"note": run.feedback.note}
        doc["feedback"] = note | said | {"at": moment_of(now)}
    else:
        if "answer" in said and "correct" not in said:  # A person who gives the run's own answer finds it right.
            said = said | {"correct": is_own_answer(run, said["answer"])}
        doc["feedback"] = _merge(run, said) | {"at": moment_of(now)}
        if "correct" in said:
            spread_over_the_fields(run)
    doc["updated_at"] = stamp(now)
    doc.pop(IMPORTED, None)
    if said.get("correct"):
        doc.pop("suspended_by", None)
    if (said.get("correct") or "note" in said) and (lesson := run.lesson):
        _pardon(tx, run, lesson, same=before.get("lesson") == lesson)
    after = {card.kind: card.text for card in cards_of(doc)}
    if run.is_withdrawn and (not was_withdrawn or not before.items() <= after.items()):
        spread(tx, run.id, suspend=True)
    elif was_withdrawn and not run.is_withdrawn:
        spread(tx, run.id, suspend=False)


def moment_of(now: datetime) -> str:
    """When a person spoke, as text that sorts by time."""
    return now.astimezone(UTC).isoformat(timespec="microseconds")


def read_feedback(correct: object, answer: object, note: object, fields: object = None) -> Doc:
    """A person's feedback, checked."""
    if correct not in (True, False, None):
        raise UsageError(f"correct is {correct!r}. Give True or False.")
    if answer is not None and not isinstance(answer, str):
        try:
            answer = json.dumps(to_jsonable_python(answer), ensure_ascii=False)
        except ValueError:
            raise UsageError(f"answer is a {type(answer).__name__}. Give text, JSON or a pydantic object.") from None
    for option, value in (("answer", answer), ("note", note)):
        if value is not None and not (isinstance(value, str) and value.strip()):
            raise UsageError(f"{option} is {value!r}. Give some text, or leave it out.")
    verdict = None if correct is None else bool(correct)
    if fields is not None and answer is not None:
        raise UsageError("Give the whole right answer or some of its fields, not both.")
    said = {"correct": verdict, "answer": answer, "note": note, "fields": read_fields(fields)}
    if not (said := {key: value for key, value in said.items() if value is not None}):
        raise UsageError("This feedback says nothing. Say whether the answer was correct, or give an answer or a note.")
    return said


def _merge(run: StoredRun, said: Doc) -> Doc:
    """Calling a run wrong starts afresh. Confirming or correcting it keeps the note, and a note keeps the rest."""
    earlier = run.feedback_from_anywhere
    if "correct" in said:
        earlier = StoredFeedback({key: value for key, value in earlier.doc.items() if key not in OF_FIELDS})
    else:
        if run.is_imported:
            raise UsageError(f"{run.id} was imported. Say whether it is correct, together with the note.")
        return earlier.doc | said
    if not said["correct"] and ("answer" not in said or run.is_imported):
        return said
    if run.is_imported and earlier.has_answer and "answer" not in said:
        return earlier.doc | said | {"correct": earlier.correct}  # What is confirmed is its correction.
    if "answer" not in said and not str(run.as_written("output") or "").strip() and not run.is_taught:
        raise UsageError(f"{run.id} has no answer to confirm. Give the right one as the answer.")
    return {key: value for key, value in earlier.doc.items() if key != "answer"} | said


def _pardon(tx: Transaction, run: StoredRun, lesson: str, *, same: bool) -> None:
    """A person who repeats or confirms a retired lesson brings it back."""
    record, feedback = track_record(tx, *run.owner, lesson), run.feedback
    own = feedback.pardoned if same else 0
    feedback.doc.pop(PARDONED, None)
    if record.retires(by_person=False):
        own += record.failures - record.pardoned
    if own:
        feedback.doc[PARDONED] = own


def spread(tx: Transaction, cause: str, *, suspend: bool) -> None:
    """Suspend, or release, the runs that drew on `cause` at any remove. A person's verdict on one ends the chain."""
    waiting, seen = [cause], {cause}
    while waiting:
        source = waiting.pop()
        unseen = [other for other in tx.linking_ids(source) if other not in seen]
        for run in map(StoredRun, filter(None, map(tx.get, unseen))):
            if source not in run.recalled or run.feedback.is_judged:
                continue
            seen.add(run.id)
            waiting.append(run.id)
            causes = [other for other in run.suspended_by if other != cause]
            run.doc.pop("suspended_by", None)
            if suspend or causes:
                run.doc["suspended_by"] = [*causes, cause] if suspend else causes
            tx.put(run.doc)
