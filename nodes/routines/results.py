"""Whether a tool's reply is like those that the examples got. Many tools report a failure in an ordinary sentence."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from reflectory.ledger.numerals import number_in
from reflectory.ledger.terms import FILLERS, terms
from reflectory.nodes.origins.finding import leaves
from reflectory.nodes.origins.identifiers import words_of
from reflectory.nodes.origins.records import Record
from reflectory.nodes.plans.routine import Call

_SETBACKS = terms(
    "not no unknown invalid error failed failure cannot unable denied refused rejected already missing forbidden "
    "unauthorized unavailable timeout timed locked conflict exception skipped"
)
_OFF = "=off"
"""Ends the word of a field that is false, zero, or one of HTTP's codes for an error."""

_OFF_IN_A_TEXT = re.compile(r"(?<![\w.,:/-])0(?![\w:/-]|[.,]\d)|(?:^|\b(?:HTTP\S*|status|code):? )[45]\d\d\b", re.I)
_TELLING = {"statu", "state", "code", "result", "outcome", "page"}
"""Beside a list, the value of a field with such a name says how the look-up went."""

_MORE = {"next", "more", "cursor", "truncated", "incomplete"}
_MORE_IN_A_TEXT = re.compile(r"\b(?:showing|first|page) (?:\d+ ?(?:-|to) ?)?(\d+) of (?!\1\b)\d|\band \d+ more\b", re.I)


def gist_of(result: str, args: Mapping[str, Any]) -> tuple[str, ...] | None:
    """Its words and switches, less figures and the call's own values. None for one that was not recorded."""
    if not result.strip():
        return None
    data = _read(result)
    fields = [(".".join(map(str, path[-1:])), value) for path, value in leaves(data) if value is not None]
    said = re.sub(r"n['’]t\b", " not", " ".join(f"{name} {value}" for name, value in fields))
    given = terms(" ".join(str(value) for _, value in leaves(args)), whole=True) - _SETBACKS
    words = terms(said) - given - (FILLERS - _SETBACKS)
    off = [name + _OFF for name, value in fields if _is_off(name, value)]
    off += [_OFF] if not isinstance(data, dict | list) and _OFF_IN_A_TEXT.search(str(data)) else []
    return tuple(sorted([*(word for word in words if not word.isdigit()), *off]))


def is_as_usual(gist: Sequence[str] | None, call: Call) -> bool:
    """A set phrase must be the same. Any other has no setback that the examples' lack, and most of what they share."""
    known = {word for reply in call.replies for word in reply}
    if call.has_a_set_phrase:
        return set(gist or ()) == known
    if any(word in _SETBACKS or word.endswith(_OFF) for word in set(gist or ()) - known):
        return False
    shared = set.intersection(*map(set, call.replies)) if call.replies else set()
    if shared & terms(words_of(call.tool)[0]) - set(gist or ()):  # As "closed" from `close_ticket`.
        return False
    return not shared or 2 * len(shared.intersection(gist or ())) > len(shared)


def wrapping_of(records: Sequence[Record], path: str) -> dict[str, str]:
    """How each field stands beside a wrapped list, such as `has_more`, `error` or `total`. An empty one is left out."""
    outermost = [each for each in records if not each.path] if path else []
    count, states = sum(each.path == path for each in records), {}
    if len(outermost) != 1:
        return {}
    for name, value in outermost[0].fields.items():
        is_telling = isinstance(value, bool) or words_of(name)[-1] in _TELLING
        is_the_count = number_in(value) == count and words_of(name)[-1] not in _TELLING - {"result"}
        if value not in (None, "", False) and not is_the_count:
            states[name] = str(value).lower() if is_telling else "filled"
            states[name] += " with a setback" if not is_telling and terms(str(value)) & _SETBACKS else ""
    others = [name for name, items in outermost[0].lists.items() if items and not path.startswith(f"{name}.")]
    return states | dict.fromkeys(others, "filled")


def tells_of_more(result: str, wrapping: Mapping[str, str]) -> bool:
    """Whether it is only the first page, by a field such as `next`, or by a line such as "showing 3 of 40"."""
    has_a_line = isinstance(_read(result), str) and _MORE_IN_A_TEXT.search(result)
    return bool(has_a_line) or any(_MORE.intersection(words_of(name)) for name in wrapping)


def is_an_empty_list(result: str, path: str) -> bool:
    """Whether the result has the place where the examples had their records, and nothing in it."""
    if not path:
        return _read(result) in ([], {})
    name = json.dumps(path.rstrip(".").rpartition(".")[2], ensure_ascii=False)
    return bool(re.search(rf"{re.escape(name)}\s*:\s*(?:\[\s*\]|\{{\s*\}})", result))


def _is_off(name: str, value: Any) -> bool:
    is_a_code = not {"statu", "code"}.isdisjoint(words_of(name)) and 400 <= (number_in(value) or 0) < 600
    return value is False or (bool(name) and value == 0) or is_a_code


def _read(result: str) -> Any:
    try:
        return json.loads(result)
    except (ValueError, RecursionError):
        return result
