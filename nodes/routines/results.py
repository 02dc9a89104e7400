"""Whether a tool's reply is like those that the examples got. Many tools report a failure in an ordinary sentence."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from reflectory.ledger.terms import FILLERS, terms
from reflectory.nodes.origins.finding import leaves

_SETBACKS = terms("not no unknown invalid error failed cannot unable denied refused rejected already missing t")


def gist_of(result: str, args: Mapping[str, Any]) -> tuple[str, ...] | None:
    """Its words and switches, less figures and the call's own values. None for one that was not recorded."""
    if not result.strip():
        return None
    try:
        data = json.loads(result)
    except (ValueError, RecursionError):
        data = result
    said = [f"{'.'.join(map(str, path[-1:]))} {value}" for path, value in leaves(data) if value is not None]
    off = [f"{path[-1] if path else ''}=false" for path, value in leaves(data) if value is False]
    given = terms(" ".join(str(value) for _, value in leaves(args)), whole=True) - _SETBACKS
    words = terms(" ".join(said)) - given - (FILLERS - _SETBACKS)
    return tuple(sorted([*(word for word in words if not word.isdigit()), *off]))


def is_as_usual(gist: Sequence[str] | None, replies: Sequence[Sequence[str]]) -> bool:
    """It has no word of a setback that they lack, and half of what they all have."""
    known = {word for reply in replies for word in reply}
    if any(word in _SETBACKS or word.endswith("=false") for word in set(gist or ()) - known):
        return False
    shared = set.intersection(*map(set, replies)) if replies else set()
    return 2 * len(shared.intersection(gist or ())) >= len(shared)
