"""Where a series of verdicts stopped being like the ones before. What came before that is no evidence."""

import math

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
    for place in np.flatnonzero(wrong):
        level, last = max(0.0, level + (place - last - 1) * down), place
        start = start if level else int(place)
        if (level := level + up) > _ALARM:
            level, found = 0.0, start
    return found
