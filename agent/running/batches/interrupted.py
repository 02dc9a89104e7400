"""What Ctrl-C leaves of a batch that has no name, for the agent's next batch to go on from."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from reflectory.ledger.errors import UsageError
from reflectory.result import Result
from reflectory.running.batches.identity import Identified, checks_inside, identify


class Interrupted:
    """The finished tasks, by their identity at the moment of the interrupt."""

    def __init__(
        self, tasks: Sequence[Mapping[str, Any]], shared: Mapping[str, Any], results: Mapping[int, Result[Any]]
    ) -> None:
        # A task that neither answered nor acted is worth another try.
        kept = {place: result for place, result in results.items() if result.text is not None or result.steps}
        self._finished = {
            key: (found, kept[place]) for place, (key, found) in enumerate(_keyed(tasks, shared)) if place in kept
        }

    def results_for(self, tasks: Sequence[Mapping[str, Any]], shared: Mapping[str, Any]) -> dict[int, Result[Any]]:
        """The results of those tasks that are finished, by their place in the new list."""
        results = {}
        for place, (key, found) in enumerate(_keyed(tasks, shared)):
            if key in self._finished:
                earlier, results[place] = self._finished[key]
                if not (found.holds_the_same_as(earlier) or tasks[place].get("run_id")):
                    raise UsageError(
                        f"Task {place + 1} looks like one that was finished before Ctrl-C, but its runtime_context or "
                        "config holds another connection, client or function, so it may be somebody else's. Nothing "
                        "was run, and the finished results are dropped: the next call runs every task. To go on "
                        "after an interrupt, pass the same objects, or give each task its own run_id."
                    )
        return results


def _keyed(tasks: Sequence[Mapping[str, Any]], shared: Mapping[str, Any]) -> Iterator[tuple[object, Identified]]:
    seen = Counter[object]()
    for task, found in zip(tasks, identify(tasks, shared), strict=True):
        options = {**shared, **task}
        key = found.identity, str(options.get("run_id")), str(options.get("thread_id")), checks_inside(task)
        seen[key] += 1
        yield (key, seen[key]), found
