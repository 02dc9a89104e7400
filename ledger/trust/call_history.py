"""The calls that people were asked about, of one agent in one scope, as this process last read them."""

import threading
from collections import defaultdict

from pydantic import ValidationError

from reflectory.ledger.entry import Doc, number_of, objects
from reflectory.ledger.records.parts import StoredCall
from reflectory.ledger.stores.base import Store
from reflectory.ledger.stores.following import Follower
from reflectory.ledger.trust.precedent import Judged
from reflectory.ledger.trust.shapes import NO_CALL, Shape
from reflectory.ledger.trust.standing import Trial, Trials

RUNS = 3_000
"""Calls in runs before the last so many that people saw are no precedent."""

CALLS = 400
"""Nor are those before a tool's last so many verdicts. So weighing a call costs the same in a ledger of any size."""

_Place = tuple[int, int]
"""A run's number, and a call's place in that run."""


class CallHistory:
    """Hold `lock` to use it."""

    def __init__(self, store: Store, space: int) -> None:
        self.lock = threading.Lock()
        self._follower = Follower(store, space, newest=RUNS)
        self._start()

    def _start(self) -> None:
        self.trials = Trials()
        """Those of all tools, which share one way from signals to a risk."""
        self._judged: defaultdict[str, dict[_Place, StoredCall]] = defaultdict(dict)
        self._read: dict[_Place, Judged | None] = {}
        self._latest: dict[str, list[Judged]] = {}
        self._runs: dict[str, list[str]] = {}
        """The tool of each of a run's calls."""

    def catch_up(self) -> None:
        afresh, notes = self._follower.poll()
        if afresh:
            self._start()
        for entry_id, note in notes.items():
            self._take(entry_id, note)
        while len(self._runs) > RUNS:
            self._take(next(iter(self._runs)), None)

    @property
    def tools(self) -> list[str]:
        return [tool for tool in self._judged if tool != NO_CALL]

    def judged(self, tool: str) -> list[Judged]:
        """The tool's latest calls that have a verdict, oldest first."""
        if tool not in self._latest:
            calls = self._judged.get(tool, {})
            places = sorted(calls)[-CALLS:]
            self._read.update({place: _judged(calls[place]) for place in places if place not in self._read})
            self._latest[tool] = [each for place in places if (each := self._read[place])]
        return self._latest[tool]

    def _take(self, entry_id: str, note: Doc | None) -> None:
        number, calls = number_of(entry_id), list(map(StoredCall, objects((note or {}).get("calls"))))
        for place, tool in enumerate(self._runs.pop(entry_id, ())):
            if self._judged[tool].pop((number, place), None):
                self._read.pop((number, place), None)
                self._latest.pop(tool, None)
            if place >= len(calls) or calls[place].tool == NO_CALL:
                self.trials.put((number, place), None)
        for place, call in enumerate(calls):
            if call.tool != NO_CALL:
                self.trials.put((number, place), Trial((call.origin, ""), call.signals, call.wrong, call.was_asked))
            if call.wrong is not None:
                self._judged[call.tool][number, place] = call
                self._latest.pop(call.tool, None)
        if calls:
            self._runs[entry_id] = [call.tool for call in calls]


def _judged(call: StoredCall) -> Judged | None:
    try:
        return Judged(Shape.model_validate(call.as_written("shape")), bool(call.wrong))
    except ValidationError:  # It was spoilt by hand.
        return None
