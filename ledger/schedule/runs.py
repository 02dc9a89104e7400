"""Joining an agent's run to the schedule entry or task that it worked on."""

import logging
from datetime import datetime

from reflectory.ledger.entry import Doc, stamp
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.schedule.notation import write_time
from reflectory.ledger.schedule.owner import stored_profile
from reflectory.ledger.schedule.profile import read_profile
from reflectory.ledger.schedule.reflecting import finish, link_back, source_fields
from reflectory.ledger.schedule.status import WORK, check_scope, find
from reflectory.ledger.stores.base import Transaction

logger = logging.getLogger(__name__)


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
    time = write_time(now, profile.timezone) if profile else stamp(now)
    if succeeded and source.get("status") not in ("done", "canceled"):
        source.setdefault("actual_start", time)
        finish(source, time)
    ran = {"actual_end": time} | source if source.get("actual_start") else source
    entry.update(source_fields(ran, profile, entry))
    link_back(tx, source, tx.get(entry["id"]), entry, time)
