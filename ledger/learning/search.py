"""Where to look for a task's neighbours: the scope's own cards and the shared ones, by words and by meaning."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reflectory.ledger.index import TOTAL, Card, CardKind, shared_space, space_of, with_context
from reflectory.ledger.learning.embeddings import tolerated
from reflectory.ledger.learning.ranking import Match, best_first, nearest, wording_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import redact
from reflectory.ledger.stores.base import Store, Transaction

if TYPE_CHECKING:
    from reflectory.ledger.learning.vectors import VectorIndex

CLOSE = 0.5
"""The least cosine at which a text that shares no word with the task counts as related."""

_CANDIDATES = 64


@dataclass(frozen=True)
class Query:
    task: str
    context: str
    name: str | None
    scope: str | None
    held_out: bool

    @functools.cached_property
    def _redacted(self) -> tuple[str, str]:
        """As the stored tasks are; and they may be sent to an embedding service."""
        return redact(self.task), redact(self.context)

    @functools.cached_property
    def _wordings(self) -> set[str]:
        return {wording_of(self.asked("lesson")), wording_of(self.asked("example"))}

    def asked(self, kind: CardKind) -> str:
        task, context = self._redacted
        return task if kind == "lesson" else with_context(task, context)

    def allows(self, tx: Transaction, card: Card) -> bool:
        if not self.held_out or wording_of(redact(card.task)) not in self._wordings:
            return True
        # A lesson's card has the task alone. One that was learned on other data is no part of this case.
        context = StoredRun(tx.get(card.id) or {}).context if card.kind == "lesson" else None
        return wording_of(redact(with_context(card.task, context))) not in self._wordings


def search(store: Store, vectors: "VectorIndex | None", query: Query, wanted: Mapping[CardKind, int]) -> list[Match]:
    """Related cards of these kinds, best first. There may be more than are wanted."""
    spaces = {space_of(query.name, query.scope, kind): kind for kind in wanted if wanted[kind]}
    shared = {shared_space(query.name, kind): kind for kind in spaces.values() if kind != "lesson"}
    with store.read() as tx:
        filled = {space: kind for space, kind in (spaces | shared).items() if tx.frequencies(space, (TOTAL,))}
        allowed = functools.partial(query.allows, tx)
        matches = [
            match
            for space, kind in filled.items()
            for match in nearest(tx, space, query.asked(kind), wanted[kind], allowed)
        ]
    if vectors and filled:
        matches = _blend(store, vectors, query, {space: wanted[kind] for space, kind in filled.items()}, matches)
    if filled.keys() & shared.keys():  # What a scope says of a task stands in place of what all were taught.
        own = {(card.kind, wording_of(card.task)) for _, card in matches if card.space in spaces}
        matches = [m for m in matches if m.card.space in spaces or (m.card.kind, wording_of(m.card.task)) not in own]
        matches.sort(key=lambda match: -match.similarity)
    return matches


def _blend(
    store: Store, vectors: "VectorIndex", query: Query, spaces: Mapping[int, int], lexical: list[Match]
) -> list[Match]:
    """Rank by the mean of the lexical similarity and the cosine. `spaces` has how many cards each is to give."""
    task, scores = query.asked("example"), {card.topic: similarity for similarity, card in lexical}
    cosines: dict[Card, float] = {}
    with tolerated("recall matched words only"):
        vector = vectors.embed(task)
        for space, wanted in spaces.items():
            with vectors.mirror(space) as mirror:
                cosines |= mirror.related(vector, max(_CANDIDATES, 8 * wanted), also=scores)
        related = [card for card, cosine in cosines.items() if card.topic in scores or cosine >= CLOSE]
        if query.held_out:
            with store.read() as tx:
                related = [card for card in related if query.allows(tx, card)]
        return best_first([Match((scores.get(card.topic, 0.0) + cosines[card]) / 2, card) for card in related], task)
    return lexical
