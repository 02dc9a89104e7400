"""What is known of an answer before its verdict. Entries store these by name, so one may be added but not redefined."""

from collections.abc import Mapping

LEDGER, REPEAT = OF_THE_LEDGER = "ledger", "repeat"
"""Its answers to new tasks, and to those that it has an example of. Verdicts on the second do not vouch for both."""

_OF_A_VOTE = ("margin", "support", "nearness")
_OF_A_WORKER = ("retried", "score", "length", "nearness", "agrees", "support")


def in_order(signals: Mapping[str, object], source: str) -> tuple[float, ...]:
    """A signal that is missing, or was spoilt by hand, counts as 0."""
    values = map(signals.get, _OF_A_VOTE if source in OF_THE_LEDGER else _OF_A_WORKER)
    return tuple(float(value) if isinstance(value, int | float) and abs(value) < 1e6 else 0.0 for value in values)
