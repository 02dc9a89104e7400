"""What a person says about a run, and how far that reaches."""

import json
from datetime import UTC, datetime

from pydantic_core import to_jsonable_python

from reflectory.ledger.answers import is_own_answer
from reflectory.ledger.entry import IMPORTED, Doc, amount, part_of, stamp, strings
from reflectory.ledger.errors import UsageError
from reflectory.ledger.index import PARDONED, TAUGHT, cards_of, feedback_of, is_withdrawn, lesson_of, owner_of
from reflectory.ledger.learning.lessons import track_record
from reflectory.ledger.stores.base import Transaction


def take_feedback(tx: Transaction, doc: Doc, said: Doc, now: datetime) -> None:
    """Store the feedback on a run, and suspend or release the runs that drew on it."""
    was_withdrawn = is_withdrawn(doc)
    if "answer" in said and "correct" not in said:  # A person who gives the run's own answer finds it right.
        said = said | {"correct": is_own_answer(doc, said["answer"])}
    before = {card.kind: card.text for card in cards_of(doc)}
    doc["feedback"] = _merge(doc, said) | {"at": moment_of(now)}
    doc["updated_at"] = stamp(now)
    doc.pop(IMPORTED, None)
    if said.get("correct"):
        doc.pop("suspended_by", None)
    if (said.get("correct") or "note" in said) and (lesson := lesson_of(doc)):
        _pardon(tx, doc, lesson, same=before.get("lesson") == lesson)
    tx.put(doc)
    after = {card.kind: card.text for card in cards_of(doc)}
    if is_withdrawn(doc) and (not was_withdrawn or not before.items() <= after.items()):
        spread(tx, doc["id"], suspend=True)
    elif was_withdrawn and not is_withdrawn(doc):
        spread(tx, doc["id"], suspend=False)


def moment_of(now: datetime) -> str:
    """When a person spoke, as text that sorts by time."""
    return now.astimezone(UTC).isoformat(timespec="microseconds")


def read_feedback(correct: object, answer: object, note: object) -> Doc:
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
    said = {"correct": verdict, "answer": answer, "note": note}
    if not (said := {key: value for key, value in said.items() if value is not None}):
        raise UsageError("This feedback says nothing. Say whether the answer was correct, or give an answer or a note.")
    return said


def _merge(doc: Doc, said: Doc) -> Doc:
    """Calling a run wrong starts afresh. Confirming or correcting it keeps the note, and a note keeps the rest."""
    earlier = part_of(doc, "feedback")
    if "correct" not in said:
        if doc.get(IMPORTED):
            raise UsageError(f"{doc['id']} was imported. Say whether it is correct, together with the note.")
        return earlier | said
    if not said["correct"] and ("answer" not in said or doc.get(IMPORTED)):
        return said
    if doc.get(IMPORTED) and earlier.get("answer") and "answer" not in said:
        return earlier | said | {"correct": earlier.get("correct")}  # What is confirmed is its correction.
    if "answer" not in said and not str(doc.get("output") or "").strip() and not doc.get(TAUGHT):
        raise UsageError(f"{doc['id']} has no answer to confirm. Give the right one as the answer.")
    return {key: value for key, value in earlier.items() if key != "answer"} | said


def _pardon(tx: Transaction, doc: Doc, lesson: str, *, same: bool) -> None:
    """A person who repeats or confirms a retired lesson brings it back."""
    record, feedback = track_record(tx, *owner_of(doc), lesson), doc["feedback"]
    own = int(amount(feedback.pop(PARDONED, 0))) if same else 0
    feedback.pop(PARDONED, None)
    if record.retires(by_person=False):
        own += record.failures - record.pardoned
    if own:
        feedback[PARDONED] = own


def spread(tx: Transaction, cause: str, *, suspend: bool) -> None:
    """Suspend, or release, the runs that drew on `cause` at any remove. A person's verdict on one ends the chain."""
    waiting, seen = [cause], {cause}
    while waiting:
        source = waiting.pop()
        for doc in filter(None, map(tx.get, [other for other in tx.linking_ids(source) if other not in seen])):
            if source not in strings(doc.get("recalled")) or feedback_of(doc).get("correct") is not None:
                continue
            seen.add(doc["id"])
            waiting.append(doc["id"])
            causes = [other for other in strings(doc.pop("suspended_by", None)) if other != cause]
            if suspend or causes:
                doc["suspended_by"] = [*causes, cause] if suspend else causes
            tx.put(doc)
