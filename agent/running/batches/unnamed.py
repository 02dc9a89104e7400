"""A batch without a name. Only its R-entries outlast the call, and after Ctrl-C the results that it has so far."""

import functools
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from reflectory.ledger.errors import UsageError
from reflectory.ledger.jobs import Cap, NoShare, Spending
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.result import Result
from reflectory.running.batches.backlog import Backlog, Skipped
from reflectory.running.batches.contexts import Reading
from reflectory.running.batches.identity import identify, inside_checks, users_of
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


class Interrupted:
    """The tasks that were finished at Ctrl-C, for the agent's next batch to go on from."""

    def __init__(
        self, tasks: Sequence[dict[str, Any]], shared: Mapping[str, Any], results: Mapping[int, Result[Any]]
    ) -> None:
        # A task that neither answered nor acted is worth another try.
        kept = {place: result for place, result in results.items() if result.text is not None or result.steps}
        self._finished = {key: (user, kept[place]) for place, key, user in _keyed(tasks, shared) if place in kept}

    def results_for(self, tasks: Sequence[dict[str, Any]], shared: Mapping[str, Any]) -> dict[int, Result[Any]]:
        """The results of those tasks that are finished, by their place in the new list."""
        results = {}
        for place, key, user in _keyed(tasks, shared):
            if key in self._finished:
                earlier, results[place] = self._finished[key]
                if not (user.holds_the_same_as(earlier) or tasks[place].get("run_id")):
                    raise UsageError(
                        f"Task {place + 1} looks like one that was finished before Ctrl-C, but its runtime_context or "
                        "config holds another connection, client or function, so it may be somebody else's. Nothing "
                        "was run, and the finished results are dropped: the next call runs every task. To go on "
                        "after an interrupt, pass the same objects, or give each task its own run_id."
                    )
        return results


def _keyed(tasks: Sequence[dict[str, Any]], shared: Mapping[str, Any]) -> Iterator[tuple[int, object, Reading]]:
    seen, users = Counter[object](), users_of(tasks, shared)
    for task in identify(tasks, users, shared):
        key = task.identity, str(task.run_id), str({**shared, **task.options}.get("thread_id")), inside_checks(task)
        seen[key] += 1
        yield task.index, (key, seen[key]), users[task.index]
