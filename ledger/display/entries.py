"""A ledger's latest entries as a table."""

import re
from itertools import islice

from reflectory.ledger.base import LedgerBase
from reflectory.ledger.bounds import review_reason
from reflectory.ledger.display.markup import counted, figure, render
from reflectory.ledger.entry import KINDS, Doc, kind_of, objects, read_time
from reflectory.ledger.index import TAUGHT, feedback_of, is_withdrawn
from reflectory.ledger.stores.memory import MemoryStore

LATEST = 10


def ledger_html(ledger: LedgerBase) -> str:
    docs = [doc for kind in reversed(KINDS) for doc in islice(ledger.store.scan(kind, newest_first=True), LATEST + 1)]
    docs.sort(key=lambda doc: time.timestamp() if (time := read_time(doc.get("created_at"))) else 0, reverse=True)
    rows = [
        {"id": doc["id"], "when": when(doc.get("created_at")), "about": about(doc), "state": state(doc)}
        | {"detail": _detail(doc)}
        for doc in docs[:LATEST]
    ]
    return render("entries", place=place(ledger), rows=rows, has_more=len(docs) > LATEST)


def place(ledger: LedgerBase) -> str:
    """The last part of its location. Notebooks and reports are passed on, and paths and hosts should not be."""
    if isinstance(ledger.store, MemoryStore):
        return "in memory"
    return re.split(r"[/\\]", ledger.store.location.partition("?")[0].rstrip("/\\"))[-1]


def when(value: object) -> str:
    time = read_time(value)
    return f"{time:%Y-%m-%d %H:%M}" if time else ""


def about(doc: Doc) -> object:
    return doc.get("task") or doc.get("title") or doc.get("action")


def state(doc: Doc) -> object:
    if is_withdrawn(doc):
        return "forgotten" if doc.get("forgotten") else "marked wrong"
    if review_reason(doc) == "unsure":
        return "unsure"
    return TAUGHT if doc.get(TAUGHT) else doc.get("outcome") or doc.get("status")


def why_reviewed(doc: Doc) -> str:
    """Why a bound sent this run to a person, or nothing."""
    if (reason := review_reason(doc)) == "audit":
        return "Audit: it was ok, and was drawn at random to measure the error."
    return f"Unsure: {doc.get('doubt') or 'no answer met the bound.'}" if reason else ""


def _detail(doc: Doc) -> str:
    if kind_of(doc["id"]) == "schedule":
        return " · ".join(str(part) for part in (when(doc.get("start")), doc.get("duration")) if part)
    if attempts := objects(doc.get("attempts")):
        feedback = feedback_of(doc)
        person = "corrected" if feedback.get("answer") else "confirmed" if feedback.get("correct") else ""
        score = "" if doc.get("score") is None else f"score {figure(doc['score'], '.2f')}"
        work = "from the ledger" if doc.get("source") == "ledger" else counted(len(attempts), "attempt")
        return " · ".join(filter(None, [work, score, person]))
    if isinstance(doc.get("energy_match"), bool):
        return "in its energy window" if doc["energy_match"] else "outside its energy window"
    return f"due {due}" if (due := when(doc.get("due"))) else ""
