"""95% intervals for an accuracy, and for the difference between two arms on the same problems."""

import math
from collections.abc import Sequence

_Z = 1.96


def wilson(right: int, count: int) -> tuple[float, float]:
    middle = (right + _Z**2 / 2) / (count + _Z**2)
    spread = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4) / (count + _Z**2)
    return middle - spread, middle + spread


def paired(pairs: Sequence[tuple[bool, bool]]) -> tuple[float, float, float]:
    """First minus second, and Agresti and Min's interval, which keeps a width when the arms never disagree."""
    wins, losses = sum(a and not b for a, b in pairs), sum(b and not a for a, b in pairs)
    count = len(pairs) + 2
    middle = (wins - losses) / count
    spread = _Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / count) / count
    return (wins - losses) / len(pairs), max(middle - spread, -1), min(middle + spread, 1)
