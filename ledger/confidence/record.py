"""One agent's recent guesses and people's verdicts on them, in one scope, as this process last read them."""

import bisect
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from reflectory.ledger.answers import same_label
from reflectory.ledger.confidence.signals import LEDGER, OF_THE_LEDGER, in_order
from reflectory.ledger.confidence.standing import Standing, Trial, standing_of
from reflectory.ledger.entry import Doc, number_of
from reflectory.ledger.learning.following import Follower
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store

if TYPE_CHECKING:
    from reflectory.ledger.confidence.examples import Rehearsal

RUNS = 10_000
"""Verdicts on runs before the last so many are no evidence."""

_TAUGHT_LAST = RUNS // 2
_STALE_AFTER = 25
Source = tuple[str, str]
"""Who was asked, and who answered. The second tells of a change of model behind one name."""


class Record:
    """Hold `lock` to use it."""

    def __init__(self, store: Store, space: int, label_of: Callable[[str], str | None], *, closed: bool) -> None:
        self.lock = threading.Lock()
        self.rehearsal: Rehearsal | None = None
        self.newest = 0
        self.latest: dict[str, str] = {}
        """Who last answered for each who was asked."""
        self._follower, self._label_of, self._closed = Follower(store, space, newest=RUNS), label_of, closed
        self._runs: dict[str, list[Source]] = {}
        self._trials: dict[Source, dict[str, Trial]] = {}
        self._standings: dict[Source, dict[tuple[float | None, float], tuple[Standing, int]]] = {}
        self._unsorted: set[Source] = set()
        self._judged: dict[str, tuple[str, int, str | None]] = {}
        """For each run with a verdict: its task, its number, and its label if that was wrong."""

    def catch_up(self) -> None:
        afresh, notes = self._follower.poll()
        if afresh:
            self._runs, self._trials, self._standings, self._judged = {}, {}, {}, {}
        for entry_id, note in sorted(notes.items(), key=lambda item: number_of(item[0])):
            self._take(entry_id, note)
        while len(self._runs) > RUNS:
            self._take(next(iter(self._runs)), None)

    def tried(self) -> set[str]:
        """The runs in which the ledger guessed."""
        return {entry_id for source, own in self._trials.items() if source[0] in OF_THE_LEDGER for entry_id in own}

    def rejected(self, task: str) -> str | None:
        """The label that a person called wrong in the latest verdict on this very task."""
        return max((each for each in self._judged.values() if each[0] == task), default=("", 0, None))[2]

    def rehearsed(self, source: Source, rehearsal: "Rehearsal") -> None:
        self.rehearsal = rehearsal
        self._standings.pop(source, None)

    def standing(self, source: Source, max_error: float | None, audit: float) -> Standing:
        """It is worked out again after each verdict, and as the recent answers move on."""
        known = self._standings.setdefault(source, {})
        if (key := (max_error, audit)) not in known or self.newest - known[key][1] >= _STALE_AFTER:
            trials, taught = self._ordered(source)
            known[key] = standing_of(trials, len(in_order({}, source[0])), max_error, audit, taught), self.newest
        return known[key][0]

    def _ordered(self, source: Source) -> tuple[list[Trial], set[str]]:
        own = self._trials.get(source, {})
        if source in self._unsorted:
            self._unsorted.remove(source)
            own = self._trials[source] = dict(sorted(own.items(), key=lambda item: number_of(item[0])))
        votes = self.rehearsal.votes if self.rehearsal and source[0] == LEDGER and len(own) < _TAUGHT_LAST else []
        trials, between = list(own.values()), dict[int, list[Trial]]()
        numbers = list(map(number_of, own)) if votes else []
        for number, trial in votes:
            between.setdefault(bisect.bisect(numbers, number), []).append(trial)
        for place in sorted(between, reverse=True):
            trials[place:place] = between[place]
        return trials, {str(trial.label) for _, trial in votes}

    def _take(self, entry_id: str, note: Doc | None) -> None:
        is_newest = number_of(entry_id) >= self.newest
        self.newest = max(self.newest, number_of(entry_id))
        now = self._read(note) if note else {}
        self._judged.pop(entry_id, None)
        if note and self._closed and "task" in note:
            label = StoredRun(note).reported_guess.label if note["correct"] is False else None
            self._judged[entry_id] = note["task"], number_of(entry_id), label
        for source in dict.fromkeys([*self._runs.get(entry_id, ()), *now]):
            trials = self._trials.setdefault(source, {})
            old, new = trials.get(entry_id), now.get(source)
            if any(trial and trial.wrong is not None for trial in (old, new)):
                self._standings.pop(source, None)
            if new is None:
                del trials[entry_id]
                continue
            trials[entry_id] = new
            if is_newest:
                self.latest[source[0]] = source[1]
            elif old is None:
                self._unsorted.add(source)
        if now:
            self._runs[entry_id] = list(now)
        else:
            self._runs.pop(entry_id, None)

    def _read(self, note: Doc) -> dict[Source, Trial]:
        run, correct = StoredRun(note), note["correct"]  # A note has the run's guesses, as the entry has them.
        guesses, shown = run.guesses, run.reported_guess
        right = self._right_label(note["answer"], correct, shown.label)
        paused = any(guess.wrong is not None for guess in guesses)
        asked = note["asked"] or paused or not any(guess.passed for guess in guesses)
        trials: dict[Source, Trial] = {}
        for guess in guesses:
            source, label, wrong = guess.source, guess.label, guess.wrong
            if label is not None and right is not None:
                wrong = not same_label(label, right)
            elif correct is not None and (guess.is_reported or (label is not None and label == shown.label)):
                wrong = not correct
            signals = in_order(guess.signals, source[0])
            kind = right if self._closed else None
            # A source's second guess had a person's hint, so it says nothing of how the source does alone.
            trials.setdefault(source, Trial(signals, wrong, guess.passed, asked, kind))
        return trials

    def _right_label(self, answer: object, correct: bool | None, shown: str | None) -> str | None:
        """The label that a person's verdict makes the right one, if it names any."""
        given = self._label_of(answer) if isinstance(answer, str) else None
        if shown is None:
            return given
        if given is None:
            return shown if correct else None
        # A run that was called wrong is wrong, though the answer given with that verdict is its own.
        return None if correct is False and same_label(given, shown) else given
