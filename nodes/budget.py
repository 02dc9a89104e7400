"""How the tokens of a run are shared out, and how text is made to fit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

RESERVE = 0.05
ACTION_SHARE = 0.6
_WORD = re.compile(r"[^\W\u2e80-\ud7ff]+|[\u2e80-\ud7ff]")
_SENTENCE = re.compile(r"[^.!?。！？\n]{1,400}[.!?。！？]?")
_SMALLEST_SUMMARY = 24


@dataclass(frozen=True)
class Allowance:
    """Tokens for one attempt. Only the answer may draw on `reserve`."""

    action: int
    reflection: int
    reserve: int


def allowance(*, tokens: int, used: int, attempt: int, attempts: int, reflective: bool) -> Allowance:
    left = max(tokens - used, 0)
    reserve = min(int(tokens * RESERVE), left)
    free = left - reserve
    if not reflective:
        return Allowance(free, 0, reserve)
    total = free * (1 - 0.5 * min((attempt - 1) / max(attempts - 1, 1), 1))
    return Allowance(int(total * ACTION_SHARE), int(total * (1 - ACTION_SHARE)), reserve)


def estimate(text: str) -> int:
    """About four characters a token, and about one a token in scripts such as Chinese."""
    wide = 0 if text.isascii() else (len(text.encode("utf-8", "replace")) - len(text)) // 2
    return (len(text) - wide + 3) // 4 + wide


def words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def clip(text: str, chars: int) -> str:
    """The start and the end of a long text, with the cut marked."""
    if len(text) <= chars:
        return text
    head = chars * 2 // 3
    return f"{text[:head]} [… {len(text) - chars} characters cut …] {text[len(text) - (chars - head) :]}"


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
