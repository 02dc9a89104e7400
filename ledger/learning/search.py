"""Where to look for a task's neighbours: the scope's own cards and the shared ones, by words and by meaning."""

import functools
import unicodedata
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

from reflectory.ledger.index import CONTEXT, TOTAL, Card, CardKind, shared_space, space_of, with_context
from reflectory.ledger.learning.ranking import Match, nearest
from reflectory.ledger.learning.vectors import NEWEST, Embedder
from reflectory.ledger.redaction import redact
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.terms import plain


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
        return {_wording(self.asked("lesson")), _wording(self.asked("example"))}

    def asked(self, kind: CardKind) -> str:
        task, context = self._redacted
        return task if kind == "lesson" else with_context(task, context)

    def allows(self, tx: Transaction, card: Card) -> bool:
        if not self.held_out or _wording(redact(card.task)) not in self._wordings:
            return True
        # A lesson's card has the task alone. One that was learned on other data is no part of this case.
        context = (tx.get(card.id) or {}).get(CONTEXT) if card.kind == "lesson" else None
        return _wording(redact(with_context(card.task, context))) not in self._wordings


def search(store: Store, embedder: Embedder | None, query: Query, wanted: Mapping[CardKind, int]) -> list[Match]:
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
        newest = (tx.topics(space, TOTAL, NEWEST) for space in filled if embedder)
        others = [card for topics in newest for card in tx.cards(topics) if allowed(card)]
    if embedder and filled:
        matches = _blend(embedder, query.asked("example"), matches, others)
    if filled.keys() & shared.keys():  # What a scope says of a task stands in place of what all were taught.
        own = {(card.kind, _wording(card.task)) for _, card in matches if card.space in spaces}
        matches = [m for m in matches if m.card.space in spaces or (m.card.kind, _wording(m.card.task)) not in own]
        matches.sort(key=lambda match: -match.similarity)
    return matches


def _blend(embedder: Embedder, task: str, matches: list[Match], others: list[Card]) -> list[Match]:
    try:
        return embedder.blend(task, matches, others)
    except Exception as error:  # The user's own model or service: its outage should not cost the run its memory.
        warnings.warn(f"The embeddings failed, so recall matched words only: {redact(repr(error))}", stacklevel=2)
        return matches


def _wording(task: str) -> str:
    return plain(unicodedata.normalize("NFKC", task)).rstrip("? ")
