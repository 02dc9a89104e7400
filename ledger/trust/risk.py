"""From a claim's signals to its chance of being wrong, by logistic regression on people's verdicts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, xlogy

Array: TypeAlias = NDArray[Any]
Signals: TypeAlias = Mapping[str, float]

_MOST_SIGNALS = 24
_SHRINKAGE, _SHRINKAGES = 0.3, (0.02, 0.08, 0.3)
_CLEARLY = 3.0
"""The log-likelihood by which a bolder fit must lead."""

_CHANGE = 7.0
"""A log-likelihood ratio that a steady source reaches about once in some thousands of verdicts."""

_HOPE = 1.28
"""In standard errors. One source in ten is better than its estimate by more."""


class Fit:
    """The log-odds of an error, from named signals.

    A signal counts by its value and by its rank, since a score is seldom linear in the log-odds, and by whether it is
    there at all.
    """

    def __init__(self, signals: Sequence[Signals], wrong: Array, shrinkage: float = _SHRINKAGE) -> None:
        from sklearn.linear_model import LogisticRegression

        self._names = list(dict.fromkeys(name for each in reversed(signals) for name in each))[:_MOST_SIGNALS]
        values = np.nan_to_num(self._values(signals))
        self._ranks = [_ranks_in(column) for column in values.T]
        self._range = values.min(axis=0), values.max(axis=0)
        features = self._features(signals)
        self._centre, spread = features.mean(axis=0), features.std(axis=0)
        varies = spread > 1e-6
        self._weights = np.zeros(len(spread))
        self._intercept = math.log((wrong.sum() + 0.5) / (len(wrong) - wrong.sum() + 0.5))
        if varies.any() and 0 < wrong.sum() < len(wrong):
            scaled = (features - self._centre)[:, varies] / spread[varies]
            weights = np.full(len(wrong), shrinkage)  # The same as `C=`, which scikit-learn is retiring.
            fitted = LogisticRegression(solver="newton-cholesky").fit(scaled, wrong, sample_weight=weights)
            self._weights[varies], self._intercept = fitted.coef_[0] / spread[varies], float(fitted.intercept_[0])

    def log_odds(self, signals: Sequence[Signals]) -> Array:
        return np.asarray(np.vecdot(self._features(signals) - self._centre, self._weights) + self._intercept)

    def worst(self, signals: Signals) -> str | None:
        """The signal that speaks most against a claim, if one clearly does."""
        parts = ((self._features([signals])[0] - self._centre) * self._weights).reshape(3, -1).sum(axis=0)
        return self._names[int(parts.argmax())] if len(parts) and parts.max() > 0.3 else None

    def _values(self, signals: Sequence[Signals]) -> Array:
        rows = [[each.get(name, math.nan) for name in self._names] for each in signals]
        return np.array(rows, dtype=float).reshape(len(signals), len(self._names))

    def _features(self, signals: Sequence[Signals]) -> Array:
        """A value beyond those that have verdicts counts as the last of them."""
        given = self._values(signals)
        values = np.clip(np.nan_to_num(given), *self._range)
        ranks = np.empty_like(values)
        for place, known in enumerate(self._ranks):
            ranks[:, place] = np.interp(values[:, place], *known)
        return np.hstack([values, ranks, np.isnan(given)])


def tested_fit(signals: Sequence[Signals], wrong: Array) -> Fit:
    """For many weak signals, which a plain fit trusts too soon: it is held back as far as suits the latest verdicts."""
    cut = 2 * len(wrong) // 3

    def loss(shrinkage: float) -> float:
        log_odds = Fit(signals[:cut], wrong[:cut], shrinkage).log_odds(signals[cut:])
        return float(np.logaddexp(0, np.where(wrong[cut:], -log_odds, log_odds)).sum())

    losses = {shrinkage: loss(shrinkage) for shrinkage in _SHRINKAGES}
    return Fit(signals, wrong, min(each for each in losses if losses[each] < min(losses.values()) + _CLEARLY))


@dataclass(frozen=True)
class Estimate:
    """A `Fit`, shifted to suit the latest verdicts on the source as it is now."""

    fit: Fit
    shift: float
    variance: float
    """Of the shift. It is large while there are few such verdicts."""

    @classmethod
    def of(cls, fit: Fit, log_odds: Array, wrong: Array) -> "Estimate":
        """Verdicts from before a clear change in the errors are left out. Without any, the fit is a loose guide."""
        while start := _changed_at(wrong, expit(log_odds)):
            log_odds, wrong = log_odds[start:], wrong[start:]
        shift, precision = 0.0, 1.0
        for _ in range(30):  # Newton's method, with a standard normal prior.
            risks = expit(log_odds + shift)
            precision = float((risks * (1 - risks)).sum()) + 1
            step = (float(wrong.sum() - risks.sum()) - shift) / precision
            shift += min(max(step, -1), 1)
            if abs(step) < 1e-4:
                break
        return cls(fit, shift, 1 / precision)

    def risks(self, signals: Sequence[Signals]) -> Array:
        """They are averaged over what the shift may be, so few verdicts mean less confidence."""
        return np.asarray(expit((self.fit.log_odds(signals) + self.shift) / math.sqrt(1 + math.pi * self.variance / 8)))

    def hopes(self, signals: Sequence[Signals]) -> Array:
        """The lowest that the risks may well turn out to be."""
        return np.asarray(expit(self.fit.log_odds(signals) + self.shift - _HOPE * math.sqrt(self.variance)))


def _ranks_in(values: Array) -> tuple[Array, Array]:
    """Each value, and the share of the values that are below it."""
    unique, counts = np.unique(values, return_counts=True)
    return unique, (np.cumsum(counts) - counts / 2) / len(values)


def _changed_at(wrong: Array, expected: Array) -> int:
    """The place from which there are clearly more errors than before, or fewer, given each one's chance. Else 0."""
    if len(wrong) < 2 or not wrong.any():
        return 0
    found, due = np.cumsum(wrong), np.cumsum(expected)
    due *= found[-1] / due[-1]
    early, late = (found[:-1], due[:-1]), (found[-1] - found[:-1], np.maximum(due[-1] - due[:-1], 1e-9))
    ratio = sum(xlogy(seen, seen / predicted) for seen, predicted in (early, late))
    return int(np.argmax(ratio)) + 1 if np.max(ratio) > _CHANGE else 0
