"""Writing a run's R-entry: over the one that it has, and with what it drew on."""

from collections.abc import Sequence
from datetime import datetime

from reflectory.ledger.entry import Doc, blank_reflection
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.index import cards_of, lesson_key
from reflectory.ledger.learning.feedback import moment_of
from reflectory.ledger.learning.fields import OF_FIELDS, of_a_reply
from reflectory.ledger.learning.lessons import track_record
from reflectory.ledger.queue.settling import settle
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import CALIBRATION, CONTEXT, OF_ONE_STOP
from reflectory.ledger.schedule.reflecting import link_run
from reflectory.ledger.stores.base import Transaction
from reflectory.ledger.trust.bookkeeping import take_verdicts, verdicts_in


def record(
    tx: Transaction, told: Doc, decisions: Sequence[Doc], source_id: str | None, now: datetime, reply: Doc
) -> Doc:
    run_id = told["run_id"]
    old = tx.run(run_id)
    if old and StoredRun(old).scope != told["scope"]:
        raise LedgerError(f"The run id {run_id!r} is taken in another scope. Give this run its own id.")
    before = verdicts_in(StoredRun(old or {}))
    doc = _updated(old, told) if old else blank_reflection("Reflection", told) | told
    run, latest = StoredRun(doc), StoredRun(told)  # They differ where the entry has fields from an earlier run.
    if latest.answered_by_person and not run.is_forgotten:
        doc["feedback"] = run.feedback.doc | {"answer": run.as_written("output"), "at": moment_of(now)}
    if reply and not run.is_forgotten:
        doc["feedback"] = run.feedback.doc | {"at": moment_of(now)} | of_a_reply(run, reply)
    if not run.is_forgotten:
        settle(tx, run, decisions)
        take_verdicts(tx, run, before)
    _note_what_it_drew_on(tx, run)
    if old is None:
        doc = tx.add("reflection", doc)
    if source_id is not None:
        link_run(tx, source_id, doc, succeeded=latest.succeeded, now=now)
    if old or source_id is not None:
        tx.put(doc)
    return doc


def _updated(old: Doc, told: Doc) -> Doc:
    """A run's entry after a later run under its id. What a person said stays only where it still applies."""
    if StoredRun(old).is_forgotten:
        return old
    doc = {key: value for key, value in old.items() if key not in OF_ONE_STOP} | told
    if any(old.get(key) != doc.get(key) for key in ("task", CONTEXT)):
        doc["title"] = blank_reflection("Reflection", told)["title"]
        for key in ("feedback", "suspended_by", "lessons_followed", CALIBRATION):
            doc.pop(key, None)
    elif old.get("output") != doc.get("output"):  # The verdicts were on another answer than this one.
        said = StoredRun(doc).feedback
        said.doc.update({"correct": None} if said.is_judged else {})
        for key in OF_FIELDS:
            said.doc.pop(key, None)
    return doc


def _note_what_it_drew_on(tx: Transaction, run: StoredRun) -> None:
    """Name the lessons that the run followed, and suspend it if a source was withdrawn while it ran."""
    followed, causes, shown = [], run.suspended_by, run.recalled_lessons
    for source in map(StoredRun, filter(None, map(tx.get, run.recalled))):
        if source.owner != run.owner and not source.is_shared:
            continue
        cards = cards_of(source.doc)
        if not cards:
            causes += [source.id] if source.is_withdrawn else source.suspended_by
        for card in (card for card in cards if card.kind == "lesson" and card.id in shown):
            if not track_record(tx, *run.owner, card.text).retires(by_person=bool(card.rank)):
                followed.append(lesson_key(card.text))
    if followed:
        run.doc["lessons_followed"] = list(dict.fromkeys(followed))
    if causes and not run.feedback.is_judged:
        run.doc["suspended_by"] = list(dict.fromkeys(causes))
