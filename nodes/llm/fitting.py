"""How text is made to fit a number of tokens."""

import re
from collections.abc import Sequence

from reflectory.ledger.text import estimate, words

_SENTENCE = re.compile(r"[^.!?。！？\n]{1,400}[.!?。！？]?")
_SMALLEST_SUMMARY = 24


def summarized(text: str, tokens: int, task: str) -> str:
    """The sentences that share most words with the task. A model's summary would cost the tokens that are lacking."""
    wanted, sentences = words(task), [match[0].strip() for match in _SENTENCE.finditer(text)]
    ranked = sorted(range(len(sentences)), key=lambda i: -sum(len(word) for word in wanted & words(sentences[i])))
    kept, left = [], tokens - 4
    for index in ranked:
        if (cost := estimate(sentences[index]) + 1) <= left:
            kept.append(index)
            left -= cost
        if left < 4:
            break
    return "[shortened] " + (" ".join(sentences[index] for index in sorted(kept)) or text[: max(tokens - 4, 0)])


def fit(parts: Sequence[str], tokens: int, task: str) -> list[str | None]:
    """The parts, oldest first, within `tokens`: the newest stay whole, older ones are summarized or left out (None)."""
    costs = [estimate(part) + 4 for part in parts]
    if sum(costs) <= tokens:
        return list(parts)
    whole, left = len(parts), tokens
    while whole and costs[whole - 1] <= left - tokens // 5:
        whole -= 1
        left -= costs[whole]
    digests = min(whole, max(left, 0) // _SMALLEST_SUMMARY)
    fitted: list[str | None] = [None] * whole + list(parts[whole:])
    for done, index in enumerate(sorted(range(whole - digests, whole), key=costs.__getitem__)):
        share = left // (digests - done)
        fitted[index] = text = parts[index] if costs[index] <= share else summarized(parts[index], share - 4, task)
        left -= estimate(text) + 4
    return fitted
