"""Whether two values of a field are the same, and which lines of two lists belong together."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any

from reflectory.ledger.answers import spelling
from reflectory.ledger.entry import read_time
from reflectory.ledger.fields.keys import fields_in, is_empty
from reflectory.ledger.numerals import number_in

_TELLING = 20
"""A value that more lines than this have does not tell which of them is meant."""


def is_same(own: Any, given: Any) -> bool:
    """9.5 is "9.50", and one moment is the same in any zone. Two texts are held to their letters."""
    if spelling(own) == spelling(given) or (is_empty(own) and is_empty(given)):
        return True
    if isinstance(own, str) != isinstance(given, str):
        return number_in(own) is not None and number_in(own) == number_in(given)
    are_moments = all(isinstance(each, str) and each[10:11] == "T" for each in (own, given))
    return are_moments and read_time(own) is not None and read_time(own) == read_time(given)


def paired(own: Sequence[Any], right: Sequence[Any]) -> dict[int, int]:
    """The place of the right line for each of one's own. So one missing line does not make all after it wrong.

    Equal lines are paired first, then those that share most values, and then the rest in their order.
    """
    equal: defaultdict[str, deque[int]] = defaultdict(deque)
    for place, line in enumerate(right):
        equal[spelling(line)].append(place)
    pairs = {place: found.popleft() for place, line in enumerate(own) if (found := equal[spelling(line)])}
    free = {place for places in equal.values() for place in places}
    having: defaultdict[object, list[int]] = defaultdict(list)
    for place in sorted(free):
        for value in _values(right[place]):
            having[value].append(place)
    shared = Counter(
        (place, other)
        for place in range(len(own))
        if place not in pairs
        for value in _values(own[place])
        if len(having[value]) <= _TELLING
        for other in having[value]
    )
    for place, other in sorted(shared, key=lambda pair: (-shared[pair], abs(pair[0] - pair[1]))):
        if place not in pairs and other in free:
            pairs[place] = other
            free.remove(other)
    return pairs | dict(zip((place for place in range(len(own)) if place not in pairs), sorted(free), strict=False))


def _values(line: Any) -> list[object]:
    return [(each.path, number_in(each.value) or spelling(each.value)) for each in fields_in(line) if each.value]
