"""Waiting for a hold, as a job for either driver."""

from reflectory.ledger.stores.holds import Hold
from reflectory.nodes.runtime.jobs import Call, Job, Sleep

POLL_SECONDS = 0.02


def taken(hold: Hold) -> Job[None]:
    """Wait until whoever has the name has finished with it, or has died."""
    while not (yield Call(hold.take)):
        yield Sleep(POLL_SECONDS)
