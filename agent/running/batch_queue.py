"""Which task of a batch goes next, and when the rest are not worth starting: at the cap, or on an error in all."""

import dataclasses
import re
import threading
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from reflectory.ledger.redaction import redact
from reflectory.nodes.data.attempts import Issue, IssueKind, StopReason
from reflectory.result import Result, failed

_SUSPECT, _SHORTEST_STREAK, _BY_CHANCE = 3, 8, 1e-6
_STRIDE = 0.382  # Steps of the golden ratio cover a list evenly, however few are taken.
OUTAGES = (IssueKind.PERMANENT_ERROR, IssueKind.TRANSIENT_ERROR)


class Turn(NamedTuple):
    """A task to do, and the dollars that are set aside for it."""

    place: int
    dollars: float | None


WAIT = Turn(-1, None)


class Breaker:
    """Notices an error that would fail every task. `cause` is set once the batch should stop."""

    def __init__(self) -> None:
        self.cause = ""
        self._answered = self._errors = self._streak = 0
        self._last = ""

    def note(self, result: Result[Any], waiting: deque[Any]) -> None:
        if not result.attempts:  # It was refused, or read from the ledger: that says nothing of the others.
            return
        issue = _error_of(result)
        kind = re.sub(r"\S*\d\S*", "", issue.message) if issue else ""  # Without its ids and times.
        self._streak = self._streak + 1 if issue and kind == self._last else int(bool(issue))
        self._answered, self._errors, self._last = self._answered + (not issue), self._errors + bool(issue), kind
        if issue is None or (self._answered and issue.kind not in OUTAGES):  # Code that worked once is not all broken.
            return
        before = self._errors - self._streak
        usual = max(0.5, before / (before + self._answered)) if self._answered else 0
        if self._streak >= _SHORTEST_STREAK and usual**self._streak < _BY_CHANCE:
            self.cause = f"{self._streak} tasks in a row failed with the same error: {redact(issue.message)}"
        elif self._streak >= _SUSPECT:  # Neighbours in a sorted list may share a fault, so try tasks from elsewhere.
            waiting.rotate(-round(len(waiting) * _STRIDE))


def _error_of(result: Result[Any]) -> Issue | None:
    if result.ok or (result.text is not None and result.stop_reason is not StopReason.REFLECTION_ERROR):
        return None
    return result.attempts[-1].issue(*OUTAGES, IssueKind.STEP_ERROR, IssueKind.REFLECTION_ERROR)


class Queue:
    """Threads may share one. Under a cap, the shares that it hands out never add up to more than is left."""

    def __init__(self, places: Iterable[int], cap: float | None, costs: Sequence[float], workers: int) -> None:
        """`costs` are those of the tasks that were run before."""
        self._waiting, self._cap, self._workers = deque(places), cap, workers
        self._shares: dict[int, float] = {}
        self._paid, self._spent, self._dearest = sum(map(bool, costs)), sum(costs), max(costs, default=0.0)
        self._breaker, self._lock = Breaker(), threading.Lock()

    def take(self) -> Turn | None:
        """The next task; `WAIT` while the running ones hold the money; None at the end."""
        with self._lock:
            if not self._waiting or self._breaker.cause:
                return None
            if self._cap is None:
                return Turn(self._waiting.popleft(), None)
            left = self._cap - self._spent
            free = left - sum(self._shares.values())
            # The first task runs alone, to show what one costs.
            share = max(2 * self._dearest, left / self._workers) if self._paid else left
            if self._shares and (not self._paid or free <= 2 * self._dearest):
                return WAIT
            if free <= 0 or (self._paid and free < self._spent / self._paid):
                return None
            place = self._waiting.popleft()
            self._shares[place] = min(share, free)
            return Turn(place, self._shares[place])

    def finish(self, turn: Turn, result: Result[Any]) -> None:
        with self._lock:
            self._breaker.note(result, self._waiting)
            share, cost = self._shares.pop(turn.place, 0.0), result.usage.dollars
            cost = share if cost is None else cost
            self._spent += cost
            if result.text is not None or cost:
                self._paid, self._dearest = self._paid + 1, max(self._dearest, cost)

    def close(self) -> None:
        with self._lock:
            self._waiting.clear()

    def completed(self, results: Mapping[int, Result[Any]], tasks: Sequence[Any]) -> Iterator[Result[Any]]:
        """A result for every task, in order."""
        texts = {
            place: task.get("task", "") if isinstance(task := tasks[place], Mapping) else task
            for place in self._waiting
        }
        rest = {}
        if texts and self._breaker.cause:
            rest = not_run(texts, self._breaker.cause)
        elif texts:
            cause = f"${self._spent:.4g} of its ${self._cap:g} is spent. Raise dollars= to go on."
            rest = not_run(texts, cause, StopReason.DOLLARS)
        return (rest[place] if place in rest else results[place] for place in range(len(tasks)))


def not_run(tasks: Mapping[int, Any], cause: str, reason: StopReason = StopReason.ERROR) -> dict[int, Result[Any]]:
    warnings.warn(f"The batch stopped with {len(tasks):,} tasks not run, because {cause}", stacklevel=1)
    results = {place: failed(text, f"Not run: the batch stopped because {cause}") for place, text in tasks.items()}
    return {
        place: dataclasses.replace(
            result, stop_reason=reason, reflection=result.reflection.model_copy(update={"stop_reason": reason})
        )
        for place, result in results.items()
    }
