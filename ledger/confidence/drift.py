"""Where a series of verdicts stopped being like the ones before. What came before that is no evidence."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import xlogy

from reflectory.ledger.confidence.bound import Array

_CHANGE, _ALARM = 7.0, 4.5
"""Log-likelihood ratios. A steady source sets off either about once in some thousands of verdicts."""


def changed_at(wrong: Array, expected: Array) -> int:
    """The place from which there are clearly more errors than before, or fewer, given each one's chance. Else 0."""
    if len(wrong) < 2 or not wrong.any():
        return 0
    found, due = np.cumsum(wrong), np.cumsum(expected)
    due *= found[-1] / due[-1]
    early, late = (found[:-1], due[:-1]), (found[-1] - found[:-1], np.maximum(due[-1] - due[:-1], 1e-9))
    ratio = sum(xlogy(seen, seen / predicted) for seen, predicted in (early, late))
    return int(np.argmax(ratio)) + 1 if np.max(ratio) > _CHANGE else 0


def broken_at(wrong: Array, max_error: float) -> int | None:
    """The start of the last stretch that is wrong far more often than the bound allows, by a CUSUM test."""
    worse = min(3 * max_error, (1 + max_error) / 2)
    up, down = math.log(worse / max_error), math.log((1 - worse) / (1 - max_error))
    level, start, last, found = 0.0, 0, -1, None
    for place in np.flatnonzero(wrong).tolist():
        level, last = max(0.0, level + (place - last - 1) * down), place
        start = start if level else place
        if (level := level + up) > _ALARM:
            level, found = 0.0, start
    return found


def widened_at(labels: Sequence[str], known: Collection[str]) -> int:
    """The place from which far more answers are of new kinds than the rare kinds before it foretold. Else 0."""
    _, first, kind, counts = np.unique(labels, return_index=True, return_inverse=True, return_counts=True)
    places = np.array([place for place in first if place and labels[place] not in known], dtype=int)
    if not len(places):
        return 0
    second = np.full(len(first), len(labels))
    again = np.setdiff1d(np.arange(len(labels)), first)
    np.minimum.at(second, kind[again], again)
    seen_once = ((first < places[:, None]) & (second >= places[:, None])).sum(axis=1)
    due = (len(labels) - places) * (seen_once + 1) / places  # Good and Turing's estimate.
    found = (places >= places[:, None]) @ counts[kind[places]]
    ratio = np.where(found > due, xlogy(found, found / due) - found + due, 0)
    return int(places[np.argmax(ratio)]) if ratio.max() > _CHANGE else 0
