"""Choose what a run is reminded of, under a cap of tokens."""

import warnings
from dataclasses import dataclass

from reflectory.ledger.index import TOTAL, Card, MemoryKind, lesson_key, space_of, with_context
from reflectory.ledger.learning.lessons import track_record
from reflectory.ledger.learning.ranking import Match, nearest
from reflectory.ledger.learning.vectors import NEWEST, Embedder
from reflectory.ledger.redaction import redact
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.text import estimate

_SHORTEST_LESSON = 20
_CONTEXT = 40


@dataclass(frozen=True, slots=True)
class Memory:
    """An example (`text` is the answer to `task`) or a lesson. `similarity` runs from 0 to 1."""

    id: str
    kind: MemoryKind
    task: str
    text: str
    similarity: float


def recall(
    store: Store,
    embedder: Embedder | None,
    task: str,
    context: str,
    owner: tuple[str | None, str | None],
    wanted: dict[MemoryKind, int],
    max_tokens: int,
) -> list[Memory]:
    spaces = {kind: space_of(*owner, kind) for kind, count in wanted.items() if count}
    with store.read() as tx:
        if not any(tx.frequencies(space, (TOTAL,)) for space in spaces.values()):
            return []
        task = redact(task)  # As the stored tasks are; and it may be sent to an embedding service.
        asked = {"lesson": task, "example": with_context(task, redact(context))}
        matches = [match for kind, space in spaces.items() for match in nearest(tx, space, asked[kind], wanted[kind])]
        newest = (tx.topics(space, TOTAL, NEWEST) for space in spaces.values() if embedder)
        others = [card for topics in newest for card in tx.cards(topics)]
        if embedder is None:
            lessons = _live_lessons(tx, matches, owner, wanted["lesson"])
    if embedder:
        matches = _blend(embedder, asked["example"], matches, others)
        with store.read() as tx:
            lessons = _live_lessons(tx, matches, owner, wanted["lesson"])
    examples = [match for match in matches if match.card.kind == "example"]
    chosen, spent = _fit_lessons(lessons, max_tokens // 2 if examples else max_tokens)
    chosen += _fit_examples(examples, asked["example"], wanted["example"], max_tokens - spent)
    return sorted(chosen, key=lambda memory: -memory.similarity)


def _blend(embedder: Embedder, task: str, matches: list[Match], others: list[Card]) -> list[Match]:
    try:
        return embedder.blend(task, matches, others)
    except Exception as error:  # The user's own model or service: its outage should not cost the run its memory.
        warnings.warn(f"The embeddings failed, so recall matched words only: {redact(repr(error))}", stacklevel=2)
        return matches


def _live_lessons(
    tx: Transaction, matches: list[Match], owner: tuple[str | None, str | None], count: int
) -> list[Match]:
    """The best lessons, each once, without the retired ones."""
    live: dict[str, Match] = {}
    for match in matches:
        card = match.card
        if len(live) == count:
            break
        if card.kind != "lesson" or (key := lesson_key(card.text)) in live:
            continue
        if not track_record(tx, *owner, card.text).retires(by_person=bool(card.rank)):
            live[key] = match
    return list(live.values())


def _fit_lessons(matches: list[Match], allowance: int) -> tuple[list[Memory], int]:
    chosen, left = [], allowance
    for similarity, card in matches:
        text = card.text
        if estimate(text) > left:
            if left < _SHORTEST_LESSON:
                continue
            text = _clip(text, left)
        left -= estimate(text)
        chosen.append(Memory(card.id, "lesson", card.task, text, round(similarity, 4)))
    return chosen, allowance - left


def _clip(text: str, tokens: int) -> str:
    text = text[: 4 * tokens]
    while (excess := estimate(text) + 1 - tokens) > 0:
        text = text[: -excess // 2]  # No character costs more than two tokens.
    return text + "…"


def _fit_examples(matches: list[Match], task: str, count: int, left: int) -> list[Memory]:
    """An answer is never cut, since half of one is a wrong one. A long task loses what the new task repeats."""
    chosen: list[Memory] = []
    for similarity, card in matches:
        if len(chosen) == count:
            break
        shown, answer_cost = card.task, estimate(card.text)
        if estimate(shown) + answer_cost > left // (count - len(chosen)):
            shown = _difference(shown, task)
        if estimate(shown) + answer_cost <= left:
            left -= estimate(shown) + answer_cost
            chosen.append(Memory(card.id, "example", shown, card.text, round(similarity, 4)))
    return chosen


def _shared(one: str, other: str) -> int:
    """The length of the start that two texts share."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((position for position, (a, b) in pairs if a != b), min(len(one), len(other)))


def _difference(old: str, new: str) -> str:
    """The old task with `…` for the start and the end that it shares with the new one, such as a template."""
    start = max(0, _shared(old, new) - _CONTEXT)
    end = len(old) - max(0, _shared(old[start + _CONTEXT :][::-1], new[::-1]) - _CONTEXT)
    return ("…" if start else "") + old[start:end] + ("…" if end < len(old) else "")
