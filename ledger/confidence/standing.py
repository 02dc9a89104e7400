"""What the verdicts say of one source: how likely its next answer is right, and whether that keeps a bound."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reflectory.ledger.confidence import drift
from reflectory.ledger.confidence.bound import Array, Bound, bound
from reflectory.ledger.confidence.calibration import Calibration, calibrate

FEWEST = 20
"""With fewer verdicts there is no confidence."""

_RECENT, _MOST_VERDICTS = 500, 3_000
_AUDITS_DUE, _AUDITS_NEEDED, _DUE_WITHIN = 50, 0.4, 4_000
_STREAK = 5


class Trial(NamedTuple):
    """One answer of a source."""

    signals: tuple[float, ...]
    wrong: bool | None = None
    """None until a person has said."""
    passed: bool = False
    """Its score kept the bound at the time."""
    asked: bool = True
    """A verdict on it would count. One that nobody asked for is no fair sample: people report what is wrong."""
    label: str | None = None
    """The right answer, where the answers are a closed set."""


@dataclass(frozen=True)
class Standing:
    verdicts: int
    calibration: Calibration
    bound: Bound
    changed: bool
    """Earlier verdicts were set aside, since the later ones are unlike them."""
    unaudited: bool
    improving: bool

    def score(self, signals: Sequence[float]) -> float:
        return float(self.calibration.score(np.array(signals)))

    def confidence(self, signals: Sequence[float]) -> float | None:
        return round(float(self.calibration.chance(self.score(signals))), 4) if self.verdicts >= FEWEST else None

    def passes(self, signals: Sequence[float]) -> bool:
        return self.score(signals) >= self.bound.threshold

    @property
    def worth_asking(self) -> bool:
        return self.bound.promising or self.improving


def standing_of(
    trials: Sequence[Trial], width: int, max_error: float | None, audit: float, known: Collection[str] = ()
) -> Standing:
    """`trials` are oldest first, with `width` signals each. `known` are labels that were taught."""
    signals, wrongs, passes, asks, labels = zip(*trials, strict=True) if trials else ((),) * 5
    said = np.array(wrongs, dtype=float)
    wrong, passed = said == 1, np.array(passes, dtype=bool)
    fair = np.array(asks, dtype=bool) & ~np.isnan(said)
    judged = every = np.flatnonzero(fair)[-_MOST_VERDICTS:]

    def matrix(places: Array) -> Array:
        return np.array([signals[place] for place in places.tolist()], dtype=float).reshape(-1, width)

    # The audits show a rise in the errors. So do errors that people report by themselves, out of all that passed.
    for among in map(np.flatnonzero, (passed & fair, passed) if max_error else ()):
        if (start := drift.broken_at(wrong[among], max_error or 0)) is not None:
            judged = judged[judged >= among[start]]
    while True:
        seen = matrix(judged)
        fit = calibrate(seen, wrong[judged])
        named = [place for place in judged.tolist() if labels[place] is not None]
        if start := drift.widened_at([labels[place] for place in named], known):
            judged = judged[judged >= named[start]]
        elif start := drift.changed_at(wrong[judged], 1 - fit.chance(fit.score(seen))):
            judged = judged[start:]
        else:
            break
    limit = Bound(math.inf, None, True)
    if max_error:
        recent = np.arange(judged[0] if len(judged) else 0, len(trials))[-_RECENT:]
        limit = bound(fit.held_out(seen), wrong[judged], fit.held_out(matrix(recent)), max_error)
    due = min(_AUDITS_DUE, math.ceil(audit * _DUE_WITHIN))
    audits = fair[passed & np.array(asks, dtype=bool)]
    unaudited = 0 < due <= len(audits) and audits[-due:].mean() < _AUDITS_NEEDED
    improving = not wrong[judged[-_STREAK:]].any()
    return Standing(len(judged), fit, limit, len(judged) < len(every), bool(unaudited), improving)
