"""From an answer's signals to a score and a chance of being right, by logistic regression on the verdicts."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from reflectory.ledger.confidence.bound import Array

_FIRST_FIT, _REFIT = 20, 1.1
_FOLDS = 5


@dataclass(frozen=True)
class Calibration:
    centre: Array
    weights: Array
    intercept: float
    folds: Array
    """Weights that were fitted without every fifth verdict, so that none is scored by a fit that has seen it."""

    def score(self, signals: Array) -> Array:
        return np.asarray((signals - self.centre) @ self.weights).round(9)

    def held_out(self, signals: Array) -> Array:
        weighted = (signals - self.centre) * self.folds[np.arange(len(signals)) % _FOLDS]
        return np.asarray(weighted.sum(axis=1)).round(9)

    def chance(self, score: Array | float) -> Array:
        return np.asarray(expit(score + self.intercept))


def calibrate(signals: Array, wrong: Array) -> Calibration:
    """The weights are fitted anew each time the verdicts have grown by a tenth, and the intercept always."""
    count, width = signals.shape
    used = 0 if count < _FIRST_FIT else int(_FIRST_FIT * _REFIT ** int(np.log(count / _FIRST_FIT) / np.log(_REFIT)))
    centre, weights, folds = _fitted(signals[:used].tobytes(), wrong[:used].tobytes(), width)
    scores, intercept = np.r_[(signals - centre) @ weights, 0.0], 0.0
    for _ in range(20):  # Half a verdict each way keeps a spotless record from meaning certainty.
        chance = expit(scores + intercept)
        step = (count - wrong.sum() + 0.5 - chance.sum()) / (chance * (1 - chance)).sum()
        intercept += float(np.clip(step, -2, 2))
        if abs(step) < 1e-6:
            break
    return Calibration(centre, weights, intercept, folds)


@functools.lru_cache(maxsize=64)
def _fitted(signal_bytes: bytes, wrong_bytes: bytes, width: int) -> tuple[Array, Array, Array]:
    signals, wrong = np.frombuffer(signal_bytes).reshape(-1, width), np.frombuffer(wrong_bytes, dtype=bool)
    if not len(wrong):
        return np.zeros(width), np.zeros(width), np.zeros((_FOLDS, width))
    centre, spread = signals.mean(axis=0), signals.std(axis=0)
    spread = np.where(spread > 1e-6, spread, np.inf)
    scaled, fold = (signals - centre) / spread, np.arange(len(wrong)) % _FOLDS
    folds = [_weights(scaled[fold != each], wrong[fold != each]) for each in range(_FOLDS)]
    return centre, np.mean(folds, axis=0) / spread, np.array(folds) / spread


def _weights(signals: Array, wrong: Array) -> Array:
    if wrong.all() or not wrong.any() or not signals.any():
        return np.zeros(signals.shape[1])
    from sklearn.linear_model import LogisticRegression

    return np.asarray(LogisticRegression(C=0.3, solver="newton-cholesky").fit(signals, ~wrong).coef_[0])
