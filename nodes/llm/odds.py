"""How likely a model found its own reply, from the log-probabilities that some clients pass on."""

import bisect
import contextlib
import itertools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from langchain_core.messages import BaseMessage

from reflectory.ledger.fields.keys import key_of

_CERTAIN, _IMPOSSIBLE = 1e-9, -50.0
_OPENING = re.compile(r"(?m)^[\[{]|\{")
_STRING = r'"(?:[^"\\]|\\.)*+"'
_PIECE = re.compile(rf"(?P<name>{_STRING})\s*+:|{_STRING}|[\[\]{{}},]|[\w.+-]++")


def signals_of(message: BaseMessage | None) -> dict[str, float]:
    """Signals for the whole reply, its average token, its least likely one, and its figures. Empty without any."""
    if not (tokens := _log_probabilities(message)):
        return {}
    logs = [log for _, log in tokens]
    found = {"odds": sum(logs), "mean_odds": sum(logs) / len(logs), "least_odds": min(logs)}
    # There are many ways to word a right answer, and one to write its figures.
    if figures := [log for text, log in tokens if any(map(str.isdigit, text))]:
        found["figure_odds"] = sum(figures)
    return {name: _sureness(log) for name, log in found.items()}


def by_field(message: BaseMessage | None) -> dict[str, float]:
    """For a reply in JSON: the signal of each value's tokens, by its key. A list has that of its commas and its end."""
    tokens = _log_probabilities(message)
    ends = list(itertools.accumulate(len(text) for text, _ in tokens))
    found: defaultdict[str, set[int]] = defaultdict(set)
    for key, (start, end) in _values_in("".join(text for text, _ in tokens)):
        found[key].update(range(bisect.bisect_right(ends, start), bisect.bisect_left(ends, end) + 1))
    return {key: _sureness(sum(tokens[place][1] for place in places)) for key, places in found.items()}


def _values_in(text: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """The key and the span of each single value in JSON, and of the signs that go on with a list or end it."""
    if not (opening := _OPENING.search(text, text.rfind("</think>") + 1)):
        return
    path: list[str | int] = []
    for piece in _PIECE.finditer(text, opening.start()):
        if piece[0] in "[{":
            path.append(0 if piece[0] == "[" else "")
        elif piece["name"]:
            with contextlib.suppress(ValueError):
                path[-1] = json.loads(piece["name"], strict=False)
        elif piece[0] not in ",]}":
            yield key_of(tuple(path)), piece.span()
        elif isinstance(path[-1], int):
            yield key_of(tuple(path[:-1])), piece.span()
            path[-1] += 1
        if piece[0] in "]}":
            path.pop()
        if not path:
            return


def _sureness(log_probability: float) -> float:
    """A scale on which 0.99 is as far from 0.999 as from 0.9. Strong models differ only in such digits."""
    return round(-math.log(_CERTAIN - log_probability), 4)


def _log_probabilities(message: BaseMessage | None) -> list[tuple[str, float]]:
    """OpenAI's chat API has the tokens under "content", and Ollama has a list of its client's objects."""
    tokens = message.response_metadata.get("logprobs") if message else None
    if isinstance(tokens, Mapping):
        tokens = tokens.get("content")
    if not isinstance(tokens, list):
        return []
    fields = (each if isinstance(each, Mapping) else getattr(each, "__dict__", {}) for each in tokens)
    pairs = ((str(each.get("token")), each.get("logprob")) for each in fields)
    numbers = [(text, log) for text, log in pairs if isinstance(log, int | float) and not math.isnan(log)]
    return [(text, min(max(log, _IMPOSSIBLE), 0.0)) for text, log in numbers]
