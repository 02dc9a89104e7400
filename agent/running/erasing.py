"""`forget_scope` and `prune`, over the ledger and the checkpointer. Each step is safe to repeat."""

import dataclasses
from datetime import date, datetime, timedelta
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from reflectory.checkpoints.erasure import delete_threads
from reflectory.ledger import Ledger
from reflectory.ledger.learning.erasure import Erased
from reflectory.ledger.learning.learner import require_scope

Age = timedelta | datetime | date | str


def forget_scope(ledger: Ledger, saver: "BaseCheckpointSaver[Any] | None", scope: str) -> Erased:
    """The threads go first: a paused run that outlived its entry could be resumed, and would write a new one."""
    require_scope(scope)
    threads = delete_threads(saver, lambda thread: thread.is_of(scope)) if saver else 0
    return dataclasses.replace(ledger.forget_scope(scope), threads=threads)


def prune(ledger: Ledger, saver: "BaseCheckpointSaver[Any] | None", older_than: Age) -> Erased:
    before = ledger.prune_cutoff(older_than)
    threads = delete_threads(saver, lambda thread: thread.ended_before(before)) if saver else 0
    return dataclasses.replace(ledger.prune(before), threads=threads)
