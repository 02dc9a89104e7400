"""Writing a run's R-entry: over the one that it has, and with what it drew on."""

from datetime import datetime

from reflectory.ledger.entry import Doc, blank_reflection, strings
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.index import (
    CONTEXT,
    GUESSES,
    cards_of,
    feedback_of,
    is_shared,
    is_withdrawn,
    lesson_key,
    owner_of,
)
from reflectory.ledger.learning.feedback import moment_of
from reflectory.ledger.learning.lessons import track_record
from reflectory.ledger.schedule.reflecting import link_run
from reflectory.ledger.stores.base import Transaction


def record(tx: Transaction, told: Doc, source_id: str | None, now: datetime) -> Doc:
    run_id = told["run_id"]
    old = tx.run(run_id)
    if old and owner_of(old)[1] != told["scope"]:
        raise LedgerError(f"The run id {run_id!r} is taken in another scope. Give this run its own id.")
    doc = _updated(old, told) if old else blank_reflection("Reflection", told) | told
    if told.get("answered_by_person") and not doc.get("forgotten"):
        doc["feedback"] = feedback_of(doc) | {"answer": doc.get("output"), "at": moment_of(now)}
    _note_what_it_drew_on(tx, doc)
    if old is None:
        doc = tx.add("reflection", doc)
    if source_id is not None:
        link_run(tx, source_id, doc, succeeded=told.get("outcome") == "success", now=now)
    if old or source_id is not None:
        tx.put(doc)
    return doc


def _updated(old: Doc, told: Doc) -> Doc:
    """A run's entry after a later run under its id. What a person said stays only where it still applies."""
    if old.get("forgotten"):
        return old
    doc = {key: value for key, value in old.items() if key != GUESSES} | told
    if any(old.get(key) != doc.get(key) for key in ("task", CONTEXT)):
        doc["title"] = blank_reflection("Reflection", told)["title"]
        for key in ("feedback", "suspended_by", "lessons_followed"):
            doc.pop(key, None)
    elif old.get("output") != doc.get("output") and feedback_of(doc).get("correct") is not None:
        doc["feedback"]["correct"] = None  # The verdict was on another answer than this one.
    return doc


def _note_what_it_drew_on(tx: Transaction, doc: Doc) -> None:
    """Name the lessons that the run followed, and suspend it if a source was withdrawn while it ran."""
    followed, causes = [], strings(doc.get("suspended_by"))
    # An entry can be recalled for its example alone. `recalled_lessons` names those whose lesson was shown.
    shown = strings(doc.get("recalled_lessons", doc.get("recalled")))
    for source in filter(None, map(tx.get, strings(doc.get("recalled")))):
        if owner_of(source) != owner_of(doc) and not is_shared(source):
            continue
        cards = cards_of(source)
        if not cards:
            causes += [source["id"]] if is_withdrawn(source) else strings(source.get("suspended_by"))
        for card in (card for card in cards if card.kind == "lesson" and card.id in shown):
            if not track_record(tx, *owner_of(doc), card.text).retires(by_person=bool(card.rank)):
                followed.append(lesson_key(card.text))
    if followed:
        doc["lessons_followed"] = list(dict.fromkeys(followed))
    if causes and feedback_of(doc).get("correct") is None:
        doc["suspended_by"] = list(dict.fromkeys(causes))
