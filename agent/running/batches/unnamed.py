"""A batch without a name: nothing but its R-entries outlasts the call."""

import functools
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from reflectory.ledger.jobs import Cap, NoShare, Spending
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.result import Result
from reflectory.running.batches.backlog import Backlog, Skipped
from reflectory.running.batches.task import cap_for, cost_of, one_of_many
from reflectory.running.launcher import Launcher


class UnnamedBatch:
    """Threads may share one. `earlier` are the results that were taken over after Ctrl-C."""

    def __init__(
        self, launcher: Launcher, shared: Mapping[str, Any], began: float, earlier: Iterable[Result[Any]]
    ) -> None:
        self._launcher, self._shared, self._began = launcher, shared, began
        self.spending, self._lock = Spending(), threading.Lock()
        for result in earlier:
            self.spending.settle("", cost_of(result))

    def do(self, place: int, task: Mapping[str, Any], backlog: Backlog) -> Job[Result[Any] | Skipped]:
        share = None
        if backlog.cap:
            cap = cap_for(self._launcher, backlog.cap, {**self._shared, **task})
            share = yield from backlog.share_for(place, functools.partial(self._ask, place, cap))
            if share is None:
                return Skipped.UNPAID
        result = yield from one_of_many(self._launcher, place, task, self._shared, share, began=self._began)
        with self._lock:
            self.spending.settle(str(place), cost_of(result))
        return result

    def _ask(self, place: int, cap: Cap) -> Job[float | NoShare]:
        def set_aside() -> float | NoShare:
            with self._lock:
                return self.spending.set_aside(str(place), cap)

        share: float | NoShare = yield Call(set_aside, inline=True)
        return share
