"""95% intervals, and the paired test. SciPy takes a second to load, so that waits until a figure is asked for."""

import math
from typing import Literal, NamedTuple

CONFIDENCE = 0.95


class Paired(NamedTuple):
    difference: float
    interval: tuple[float, float]
    p_value: float
    verdict: Literal["better", "worse", "unclear"]


def interval(right: int, count: int) -> tuple[float, float]:
    """Wilson's interval for an accuracy."""
    from scipy.stats import binomtest

    low, high = binomtest(right, count).proportion_ci(CONFIDENCE, method="wilson")
    return float(low), float(high)


def paired(gained: int, lost: int, count: int) -> Paired:
    """McNemar's exact test: between equal agents, a case that changed is as likely to be gained as lost.

    The interval is Agresti and Min's, which keeps a width when no case changed. It is a little bolder than the test,
    so it is stretched to zero where the test is unclear.
    """
    from scipy.stats import binomtest, norm

    p_value = float(binomtest(gained, gained + lost).pvalue) if gained + lost else 1.0
    padded, lead = count + 2, gained - lost
    error = math.sqrt(gained + lost + 1 - lead**2 / padded) / padded
    low, high = map(float, norm.interval(CONFIDENCE, lead / padded, error))
    low, high = max(low, -1.0), min(high, 1.0)
    if p_value > 1 - CONFIDENCE:
        return Paired(lead / count, (min(low, 0.0), max(high, 0.0)), p_value, "unclear")
    return Paired(lead / count, (low, high), p_value, "better" if lead > 0 else "worse")
