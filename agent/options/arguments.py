"""Checking the values that both an agent and a single run take."""

import itertools
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

from reflectory.checks import evaluator, is_evaluator
from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.checks import Check, check
from reflectory.nodes.data.values import well_formed

_MOST_ITEMS = 1_000_000


def listed(value: Any) -> list[Any]:
    """One item given alone counts as a list of one."""
    if value is None:
        return []
    alone = isinstance(value, str | bytes | Mapping) or hasattr(value, "model_dump") or not isinstance(value, Iterable)
    items = [value] if alone else list(itertools.islice(value, _MOST_ITEMS + 1))
    if len(items) > _MOST_ITEMS:
        raise UsageError(f"This {type(value).__name__} has more than the limit of {_MOST_ITEMS:,} items. Pass fewer.")
    return items


def as_checks(given: Any) -> list[Check]:
    return [evaluator(fn) if is_evaluator(fn) else check(fn) for fn in listed(given)]


def as_criteria(given: Any) -> list[str]:
    criteria = listed(given)
    for criterion in criteria:
        if not isinstance(criterion, str) or not criterion.strip():
            raise UsageError(f"A criterion is a sentence for the judge, not {criterion!r}. Functions go in checks=.")
    return [well_formed(" ".join(criterion.split())) for criterion in criteria]


def as_threshold(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise UsageError(f"threshold= takes a number from 0 to 1, not {value!r}.")
    return float(value)


def as_label(option: str, value: Any) -> str | None:
    if value is not None and not (isinstance(value, str) and value.strip() and value.isprintable()):
        raise UsageError(f"{option}= takes one line of text that is not empty, not {value!r}.")
    return value


def one_of(option: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise UsageError(f"{option}= takes one of {', '.join(map(repr, choices))}; not {value!r}.")
    return value
