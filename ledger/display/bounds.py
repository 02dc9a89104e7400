"""Where the marks of a bound's charts go, and how its account is written."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, TypeVar

from reflectory.ledger.bounds import BoundStats, CallStats

T = TypeVar("T")
_TOPS = (0.002, 0.01, 0.02, 0.04, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8)


def layout(bound: BoundStats) -> dict[str, Any]:
    """Time is counted in runs, so that a minute's runs read as well as a year's. The ends say their dates."""
    ends = accumulate(period.runs for period in bound.periods)
    periods = [
        ((end - period.runs / 2) / bound.runs, f"{end - period.runs + 1:,}–{end:,}", period)
        for end, period in zip(ends, bound.periods, strict=True)
    ]
    first, last = "run 1", f"run {bound.runs:,}"
    if bound.start and bound.end and bound.start.date() != bound.end.date():
        first, last = f"{bound.start:%Y-%m-%d}", f"{bound.end:%Y-%m-%d}"
    return {
        "periods": periods,
        "first": first,
        "last": last,
        "alone_rate": [(x, period.alone_rate) for x, _, period in periods],
        "ledger_rate": [(x, period.ledger_rate) for x, _, period in periods],
        "trial_rate": [(x, period.trial_rate) for x, _, period in periods],
        **_balances(bound),
        "curve": [(point.share, point.error) for point in bound.curve],
        "audit_top": _top(
            2 * bound.max_error, (each.error_interval[1] for each in bound.periods if each.error_interval)
        ),
        "curve_top": _top(2 * bound.max_error, (point.error for point in bound.curve)),
    }


def in_account(balance: float | None) -> str:
    """A balance, rounded down, or 0.996 would read as enough."""
    return "–" if balance is None else f"{math.floor(round(100 * balance, 6)) / 100:,.2f}"


def by_account(calls: Iterable[CallStats]) -> list[tuple[str, CallStats]]:
    """Each account once: the names of the tools that share it, and the figures of one of them."""
    sharing: dict[object, list[CallStats]] = {}
    for each in calls:
        sharing.setdefault((each.name, each.scope, each.account_key, each.max_error), []).append(each)
    return [(", ".join(each.tool for each in tools), tools[0]) for tools in sharing.values()]


def spaced(items: Sequence[T], most: int) -> list[T]:
    """Up to `most` of them, evenly, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[place * (len(items) - 1) // (most - 1)] for place in range(most)]


def _balances(bound: BoundStats) -> dict[str, Any]:
    """The plot starts at the lowest balance, which may be a debt, so its heights are counted from there."""
    values = [balance for _, balance in bound.balances]
    floor, ceiling = math.floor(min([0, *values])), math.ceil(max([2, *values]))
    return {
        "balances": [(runs / bound.runs, balance - floor) for runs, balance in bound.balances],
        "balance_floor": floor,
        "balance_span": ceiling - floor,
    }


def _top(least: float, errors: Iterable[float]) -> float:
    highest = max([least, *errors])
    return next((top for top in _TOPS if top >= highest), 1.0)
