"""Add meaning to lexical recall with any LangChain `Embeddings`, or any object with the same two methods."""

import math
import threading
from array import array
from collections import OrderedDict
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from reflectory.ledger.index import Card
from reflectory.ledger.learning.ranking import Match, best_first

NEWEST = 2_000
"""How many of the newest examples, and of the newest lessons, are compared by meaning."""

CLOSE = 0.5
"""The least cosine at which a text that shares no word with the task counts as related."""

_CACHED = 5 * NEWEST
_MAX_CHARACTERS = 4_000


@runtime_checkable
class Embeddings(Protocol):
    def embed_query(self, text: str, /) -> list[float]: ...
    def embed_documents(self, texts: list[str], /) -> list[list[float]]: ...


class Embedder:
    """Vectors live in this process only, so a ledger is tied to no embedding model."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        self._vectors: OrderedDict[int, array[float]] = OrderedDict()
        self._lock = threading.Lock()

    def clear(self) -> None:
        with self._lock:
            self._vectors.clear()

    def blend(self, task: str, lexical: list[Match], others: list[Card]) -> list[Match]:
        """Rank by the mean of the lexical similarity and the cosine of the embeddings."""
        scores = {match.card.topic: match.similarity for match in lexical}
        cards = list({card.topic: card for card in (*others, *(match.card for match in lexical))}.values())
        query = tuple(_unit(self._embeddings.embed_query(task[:_MAX_CHARACTERS])))
        matches = []
        for card, vector in zip(cards, self._vectors_of(cards), strict=True):
            cosine = max(0.0, 1 - math.dist(query, vector) ** 2 / 2) if any(query) and any(vector) else 0.0
            if card.topic in scores or cosine >= CLOSE:
                matches.append(Match((scores.get(card.topic, 0.0) + cosine) / 2, card))
        return best_first(matches, task)

    def _vectors_of(self, cards: list[Card]) -> "list[array[float]]":
        texts = [
            (f"{card.text}\n{card.task}" if card.kind == "lesson" else card.task)[:_MAX_CHARACTERS] for card in cards
        ]
        keys = list(map(hash, texts))
        with self._lock:
            found = {key: self._vectors[key] for key in keys if key in self._vectors}
        if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in found}:
            vectors = self._embeddings.embed_documents(list(missing.values()))
            found.update(zip(missing, map(_unit, vectors), strict=True))
        with self._lock:
            for key, vector in found.items():
                self._vectors[key] = vector
                self._vectors.move_to_end(key)
            while len(self._vectors) > _CACHED:
                self._vectors.popitem(last=False)
        return [found[key] for key in keys]


def _unit(vector: Sequence[float]) -> "array[float]":
    length = math.hypot(*vector) or 1.0
    return array("f", (value / length for value in vector))
