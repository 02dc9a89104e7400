"""From verdicts to the lowest score at which a source's answers keep within an error bound.

People see every doubtful answer and few of the others, so the verdicts are no fair sample. They are one among answers
of like score, though. So they are grouped by score, and each group counts for its share of the recent answers.
"""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

Array: TypeAlias = NDArray[Any]

RISK = 0.015
"""Of one test of all the answers. A test of a part gets its share of this, since a small part is easily lucky.

The promise is 10% over all the tests: many scores are tried, and again after each verdict.
"""

_GROUPS, _SMALLEST_GROUP = 40, 10
_WORTH_ASKING = 0.2
_GROWTH = 1.1 ** np.arange(1, 40)


@dataclass(frozen=True)
class Bound:
    threshold: float
    """Infinite if no score is high enough."""
    lacking: int | None
    """About how many more verdicts would show that some score is. None if the answers are wrong too often."""
    promising: bool
    """Whether the source keeps the bound, or may turn out to, for enough of its answers to be worth asking."""


def fewest_verdicts(max_error: float) -> int:
    """How many it takes if none finds an answer wrong."""
    return math.ceil(math.log(RISK) / math.log1p(-max_error))


def bound(scores: Array, wrong: Array, recent: Array, max_error: float) -> Bound:
    """`scores` and `wrong` are of the judged answers, and `recent` are the scores of the latest, judged or not."""
    if not len(scores):
        return Bound(math.inf, fewest_verdicts(max_error), True)
    ranked = np.sort(scores)
    size = max(_SMALLEST_GROUP, len(scores) // _GROUPS)
    lowest = np.unique(np.r_[-np.inf, ranked[size::size][:-1]])

    def counted(values: Array) -> Array:  # The highest group comes first.
        return np.bincount(np.searchsorted(lowest, values, side="right") - 1, minlength=len(lowest))[::-1]

    judged, errors = counted(scores), counted(scores[wrong])
    held = judged > 0
    seen = counted(recent)[held] + judged[held] / len(scores)  # No group counts for nothing.
    judged, errors, lowest = judged[held], errors[held], lowest[::-1][held]
    lowest[-1] = -np.inf
    weight, total = seen / judged, np.cumsum(seen)
    found = np.cumsum(weight * errors)

    # As Clopper and Pearson's bound does, add one error that was not seen. With equal weights this is theirs.
    unseen = np.cumsum(weight * seen) / total
    mean = (found + unseen) / (total + unseen)
    squares = (np.cumsum(weight**2 * errors) + unseen**2) * (1 - mean) ** 2
    squares += np.cumsum(weight**2 * (judged - errors)) * mean**2
    worth = mean * (1 - mean) * (total + unseen) ** 2 / np.maximum(squares, 1e-12)
    risk = RISK * total / total[-1]
    keeps = _at_most(mean * worth, (1 - mean) * worth, risk) <= max_error

    rate, count, large = found / total, total / unseen, total >= _WORTH_ASKING * total[-1]
    at_least = np.nan_to_num(betaincinv(rate * count, (1 - rate) * count + 1, 0.1))
    promising = bool((at_least[large] <= max_error).any() or (keeps & (2 * total >= _WORTH_ASKING * total[-1])).any())
    if keeps.any():
        return Bound(float(lowest[keeps][-1]), 0, promising)
    more = np.outer(_GROWTH, count)
    enough = (_at_most(rate * more + 1, (1 - rate) * more, risk) <= max_error)[:, large].any(axis=1)
    lacking = math.ceil(len(scores) * (_GROWTH[enough][0] - 1)) if enough.any() else None
    if not wrong.any() or (lacking is None and (promising or len(scores) < 2 * _SMALLEST_GROUP)):
        lacking = max(fewest_verdicts(max_error) - len(scores), 1) if not wrong.any() else fewest_verdicts(max_error)
    return Bound(math.inf, lacking, promising)


def _at_most(wrong: Array, right: Array, risk: Array) -> Array:
    return np.asarray(np.nan_to_num(betaincinv(wrong, right, 1 - risk), nan=1.0))
