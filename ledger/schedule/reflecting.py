"""From a done schedule entry or task to its R-entry, whether a person did the work or an agent's run."""

import logging
from collections.abc import Callable
from datetime import datetime

from pydantic import BaseModel, ConfigDict

from reflectory.ledger.entry import Doc, Entry, kind_of
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.schedule.owner import count_match, stored_profile
from reflectory.ledger.schedule.profile import Profile, read_profile
from reflectory.ledger.schedule.regoal import Regoal, in_words, suggest
from reflectory.ledger.schedule.slots import energy_match, energy_zone, preferred_zone
from reflectory.ledger.schedule.status import (
    GOAL_MANAGER,
    REFLECTOR,
    WORK,
    advance,
    check_scope,
    find,
    goal_of,
    links,
    save,
    title_of,
)
from reflectory.ledger.schedule.times.notation import write_time
from reflectory.ledger.stores.base import Transaction

logger = logging.getLogger(__name__)


class Completion(BaseModel):
    """The R-`entry` of finished work, a `summary` line, and in `regoal` what could happen to its goal, or None."""

    model_config = ConfigDict(frozen=True)

    entry: Entry
    summary: str
    regoal: Regoal | None


def reflections_on(tx: Transaction, source: Doc) -> list[Doc]:
    """The R-entries about this entry, which they name before any other work."""

    def subject(doc: Doc) -> object:
        return next((other for other in links(doc) if kind_of(str(other)) in WORK or other == source["id"]), None)

    found = (doc for doc in tx.linking(source["id"]) if kind_of(doc["id"]) == "reflection")
    return [doc for doc in found if subject(doc) == source["id"]]


def reflection_of(tx: Transaction, source: Doc) -> Doc | None:
    """The R-entry about this entry's completion. A run that failed at it is not one."""
    found = [each.doc for each in map(StoredRun, reflections_on(tx, source)) if not each.is_run or each.succeeded]
    return found[-1] if found else None


def finish(source: Doc, stamp: str) -> None:
    """Mark work as done. It has actual times only if its start was recorded."""
    if source.get("status") != "done":
        source.update(status="done", dispatch_to=REFLECTOR)
        if source.get("actual_start"):
            source.setdefault("actual_end", stamp)


def source_fields(source: Doc, profile: Profile | None, reflection: Doc) -> Doc:
    """What an R-entry takes from the work that it is about."""
    goal_id = source.get("goal_id") if isinstance(source.get("goal_id"), str) else None
    return {
        "goal_id": goal_id,
        "related_entries": links({"related_entries": links({}, source["id"], goal_id)}, *links(reflection)),
        "energy_zone": energy_zone(source, profile),
        "energy_match": energy_match(source, profile),
        "dispatch_to": GOAL_MANAGER,
    }


def link_back(tx: Transaction, source: Doc, old: Doc | None, reflection: Doc, stamp: str) -> None:
    save(tx, source, stamp, related_entries=links(source, reflection["id"]))
    advance(tx, goal_of(tx, source), "in_progress", stamp, reflection["id"])
    count_match(tx, old, reflection)


def reflect(
    tx: Transaction,
    source: Doc,
    profile: Profile | None,
    stamp: str,
    said: Doc,
    left_of: Callable[[str], str] | None = None,
) -> Completion:
    """Write or update the R-entry of a done source. `said` holds `result` and `next`, where they were given."""
    old = reflection_of(tx, source)
    doc = dict(old or {"title": f"Reflection for {source['id']}", "status": "done"})
    if said.get("next", doc.get("next")) != doc.get("next"):
        doc.pop("next_goal_id", None)
    doc |= source_fields(source, profile, doc) | said
    if source.get("scope"):
        doc.setdefault("scope", source["scope"])
    zone, match = doc["energy_zone"], doc["energy_match"]
    if not StoredRun(doc).is_run:  # A run's notes are its own summary.
        earlier = str(doc.get("notes") or "").partition(" | energy_zone:")[0]
        result = in_words(said.get("result")) or earlier or "Completed"
        doc["notes"] = f"{result} | energy_zone:{zone} | energy_match:{'null' if match is None else str(match).lower()}"
    doc = save(tx, doc, stamp) if old else tx.add("reflection", doc | {"created_at": stamp, "updated_at": stamp})
    link_back(tx, source, old, doc, stamp)

    window = preferred_zone(source, profile) if profile else None
    energy = "" if match is None else f" It ran {'in' if match else 'outside'} its {window} window."
    summary = f"{source['id']} is done: {title_of(source).rstrip('.')}.{energy} Reflection: {doc['id']}."
    return Completion(entry=Entry.model_validate(doc), summary=summary, regoal=suggest(tx, doc, left_of))


def link_run(tx: Transaction, source_id: str, entry: Doc, *, succeeded: bool, now: datetime) -> None:
    """Fill in the links and energy fields of a run's R-entry, and link its source back. Only a success completes it.

    `entry` has its id and is changed in place. The caller stores it afterwards: until then the store still
    holds the run's earlier entry, if it was paused, which must not count twice in the profile.
    """
    source = find(tx, source_id, *WORK)
    check_scope(source, entry.get("scope"))
    try:
        profile = read_profile(doc) if (doc := stored_profile(tx)) else None
        source_fields(source, profile, entry)
    except LedgerError as error:
        # The run has been paid for; a slip in an editor must not cost its record.
        logger.warning("%s has no energy match. %s", entry["id"], error)
        profile = None
    time = write_time(now, profile.timezone if profile else now.tzinfo)
    if succeeded and source.get("status") not in ("done", "canceled"):
        source.setdefault("actual_start", time)
        finish(source, time)
    ran = {"actual_end": time} | source if source.get("actual_start") else source
    entry.update(source_fields(ran, profile, entry))
    link_back(tx, source, tx.get(entry["id"]), entry, time)
