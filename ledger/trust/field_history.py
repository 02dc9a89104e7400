"""What people have said of one agent's fields in one scope, as this process last read it, and the signals from that."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from reflectory.ledger.entry import Doc, number_of
from reflectory.ledger.fields.teaching import AFTER, BEFORE, CUT, ENDING, FORM, VALUE, WORD, endings_of
from reflectory.ledger.records.parts import StoredField
from reflectory.ledger.stores.base import Store
from reflectory.ledger.stores.following import Follower
from reflectory.ledger.trust.claims import SHORTENED, FieldClaim
from reflectory.ledger.trust.risk import tested_fit
from reflectory.ledger.trust.standing import Trial, Trials

RUNS, FIELDS = 3_000, 30_000
"""Verdicts before the last so many runs that people saw, or so many fields, say nothing of a field's risk."""

_MOST_SPARE_WORDS, _FEWEST_CUTS = 60, 2
_PRIOR_ERROR, _PRIOR_WEIGHT = 0.15, 3.0


class Record(NamedTuple):
    """Of one field in one state. An audit weighs as much as the fields that it stands for."""

    confirmed: float
    weight: float
    wrong: float

    @property
    def error(self) -> float:
        return (self.wrong + _PRIOR_ERROR * _PRIOR_WEIGHT) / (self.weight + _PRIOR_WEIGHT)


class FieldHistory:
    """Hold `lock` to use it."""

    def __init__(self, store: Store, space: int) -> None:
        self.lock = threading.Lock()
        self._follower = Follower(store, space, newest=RUNS)
        self._start()

    def _start(self) -> None:
        self.trials = Trials(tested_fit)
        """Those of all fields, which share one way from signals to a risk."""
        self._notes: dict[str, Doc] = {}
        self._size = 0
        self._records: defaultdict[tuple[str, str], Record] = defaultdict(lambda: Record(0, 0, 0))
        self._seen = Counter[tuple[str | None, bool, str]]()
        """How often a right or a wrong value had a trait: by the field's pattern, and under None for any field."""

    def catch_up(self) -> None:
        afresh, notes = self._follower.poll()
        if afresh:
            self._start()
        for entry_id, note in notes.items():
            self._take(entry_id, note)
        while len(self._notes) > RUNS or (self._size > FIELDS and len(self._notes) > 1):
            self._take(next(iter(self._notes)), None)

    def record_of(self, claim: FieldClaim) -> Record:
        return self._records.get((claim.pattern, claim.state), Record(0, 0, 0))

    def trimmed(self, pattern: str, value: str) -> str:
        """Without an ending of a form that people have cut off this field more than once, and have never let stand.

        Each shortened value that they called wrong, beyond those that they confirmed, takes one of their cuts back.
        """
        shortened = self._records.get((pattern, SHORTENED), Record(0, 0, 0))
        against = max(shortened.wrong - shortened.confirmed, 0)
        for start, form in endings_of(value).items():
            is_cut = self._seen[pattern, False, f"{CUT} {form}"] - against >= _FEWEST_CUTS
            if is_cut and not self._seen[pattern, True, f"{ENDING} {form}"]:
                return value[:start].rstrip(",;")
        return value

    def signals(self, claims: Sequence[FieldClaim], spare: Sequence[str]) -> list[dict[str, float]]:
        """What the verdicts say of each claim. `spare` has the source's words that no field has taken."""
        familiar = [word for word in spare if self._seen[None, True, f"{WORD} {word}"]][:_MOST_SPARE_WORDS]
        left_out = {pattern: self._left_out(pattern, familiar) for pattern in {each.pattern for each in claims}}
        return [self._signals(each) | {"left_out": left_out[each.pattern]} for each in claims]

    def _signals(self, claim: FieldClaim) -> dict[str, float]:
        """Entries store these by name, so one may be added but not redefined."""
        error, traits = self.record_of(claim).error, defaultdict(list)
        signals = {"record": math.log(error / (1 - error))}
        for trait in claim.traits:
            traits[trait.partition(" ")[0]].append(trait)
        for kind, pick in ((VALUE, max), (FORM, max), (WORD, min), (BEFORE, max), (AFTER, max)):
            if traits[kind]:
                signals[f"known_{kind}"] = pick(self._odds(claim.pattern, trait) for trait in traits[kind])
        if traits[WORD]:
            signals["own_words"] = _mean(self._share(claim.pattern, trait) for trait in traits[WORD])
            signals["others_words"] = max(self._share(claim.pattern, trait, others=True) for trait in traits[WORD])
        return signals

    def _odds(self, pattern: str, trait: str) -> float:
        return math.log((self._seen[pattern, True, trait] + 0.5) / (self._seen[pattern, False, trait] + 0.5))

    def _share(self, pattern: str, trait: str, *, others: bool = False) -> float:
        """Of the right values with this trait, the share that was of this field, or of the others."""
        own, every = self._seen[pattern, True, trait], self._seen[None, True, trait]
        return (every - own if others else own) / (every + 1)

    def _left_out(self, pattern: str, words: Iterable[str]) -> float:
        return max((self._share(pattern, f"{WORD} {word}") for word in words), default=0.0)

    def _take(self, entry_id: str, note: Doc | None) -> None:
        if old := self._notes.pop(entry_id, None):
            self._count(entry_id, old, -1)
        if note:
            self._notes[entry_id] = note
            self._count(entry_id, note, 1)

    def _count(self, entry_id: str, note: Doc, sign: int) -> None:
        number = number_of(entry_id)
        self._size += sign * max(len(note["claims"]), len(note["traits"]))
        for place, claim in enumerate(map(StoredField, note["claims"])):
            trial = Trial((claim.origin, claim.served), claim.signals, claim.wrong)
            self.trials.put((number, place), trial if sign > 0 else None)
            if claim.wrong is not None:
                weight, was = sign / (claim.chance or 1), self._records[claim.pattern, claim.state]
                now = was.confirmed + sign * (not claim.wrong), was.weight + weight, was.wrong + weight * claim.wrong
                self._records[claim.pattern, claim.state] = Record(*now)
        for pattern, is_right, traits in note["traits"]:
            for key in ((each, is_right, trait) for trait in traits for each in (pattern, None)):
                self._seen[key] += sign
                if not self._seen[key]:
                    del self._seen[key]  # Or the words of a forgotten run would stay in memory.


def _mean(values: Iterable[float]) -> float:
    listed = list(values)
    return sum(listed) / len(listed)
