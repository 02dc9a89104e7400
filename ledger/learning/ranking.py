"""Find the examples or lessons nearest to a task, in a time that barely grows with the ledger.

The task's rarest terms pick a short list from the index. Each card on it is then scored on all its terms, and
examples with the same answer back each other up.
"""

import heapq
import math
import unicodedata
from collections.abc import Callable, Mapping
from typing import NamedTuple

from reflectory.ledger.index import TOTAL, Card
from reflectory.ledger.stores.base import Transaction
from reflectory.ledger.terms import FILLERS, plain, terms

RELATED = 0.15
"""The least overlap of meaningful terms, as a cosine, at which two texts count as related."""

_POSTINGS = 4_000
_SHORTLIST = 8
"""Candidates for each result that is wanted."""
_FILLER_WEIGHT = 0.25
_LABEL_CHARACTERS = 80
"""An answer this short may be a label, whose words say what its task is about."""
_NEAR_COPY = 8
"""The higher, the closer that one example must be to outrank a group. An exact match always does, as it scores 1."""


class Match(NamedTuple):
    similarity: float
    card: Card


def nearest(tx: Transaction, space: int, task: str, wanted: int, allowed: Callable[[Card], bool]) -> list[Match]:
    """Related cards, best first. It may give more than `wanted`, since the caller still drops some."""
    total = tx.frequencies(space, (TOTAL,)).get(TOTAL)
    if not total:
        return []
    query = terms(task)
    content = query - FILLERS or query
    counts = tx.frequencies(space, content)
    cards = list(filter(allowed, tx.cards(_shortlist(tx, space, counts, total, _SHORTLIST * max(wanted, 3)))))
    held = [card.terms for card in cards]
    labels = {card.text: terms(card.text) for card in cards if len(card.text) <= _LABEL_CHARACTERS}
    everything = query.union(*held, *labels.values())
    counts.update(tx.frequencies(space, everything - content))
    weights = {
        term: _rarity(counts.get(term, 1), total) * (_FILLER_WEIGHT if term in FILLERS else 1) for term in everything
    }

    def mass(some: frozenset[str]) -> float:
        return math.fsum(map(weights.__getitem__, some))

    query_mass, has_words = mass(query), not all(map(str.isdigit, content))

    def similarity(other: frozenset[str]) -> float:
        shared = content & other
        if not shared or (has_words and all(map(str.isdigit, shared))):
            return 0.0
        # Rarity ranks well, but says little in a small ledger or where every task is on one subject.
        overlap = len(shared) / math.sqrt(len(content) * len(other - FILLERS or other))
        cosine = mass(query & other) / math.sqrt(query_mass * mass(other))
        if max(cosine, overlap) < RELATED:
            return 0.0
        return min(1.0, 0.9 * cosine + 0.1 * overlap)

    matches = []
    for card, its in zip(cards, held, strict=True):
        score = max(similarity(its), similarity(terms(card.task))) if card.kind == "lesson" else similarity(its)
        if score:
            matches.append(Match(score, card))
    alone = best_first(matches, task)
    ranked = best_first(_pooled(alone, query, labels, weights), task)
    if 1 < wanted < len(ranked) and all(match.card is not alone[0].card for match in ranked[:wanted]):
        # The nearest example may be a person's exception to the rest, so it keeps the last place.
        ranked = [match for match in ranked if match.card is not alone[0].card]
        ranked[wanted - 1] = Match(ranked[wanted - 1].similarity, alone[0].card)
    return ranked


def _pooled(
    ranked: list[Match], query: frozenset[str], labels: Mapping[str, frozenset[str]], weights: Mapping[str, float]
) -> list[Match]:
    """Score each example by the task's cosine with a sum: the example, its answer, and weaker ones with that answer.

    Each of those is a vector of length 1. An answer too long to be a label stands in the sum as an unrelated one.
    """

    def vector(some: frozenset[str]) -> dict[str, float]:
        mass = math.fsum(map(weights.__getitem__, some))
        return {term: math.sqrt(weights[term] / mass) for term in some}

    asked, rescored = vector(query), []
    sums: dict[str, dict[str, float]] = {}
    for similarity, card in reversed(ranked):
        if card.kind == "example":
            pool = sums.setdefault(card.text, vector(labels.get(card.text, frozenset())) or {TOTAL: 1.0})
            for term, value in vector(card.terms).items():
                pool[term] = pool.get(term, 0.0) + value
            shared = math.fsum(value * pool.get(term, 0.0) for term, value in asked.items())
            cosine = min(1.0, shared / math.hypot(*pool.values()))
            similarity = cosine + (1 - cosine) * similarity**_NEAR_COPY
        rescored.append(Match(similarity, card))
    return rescored


def best_first(matches: list[Match], task: str) -> list[Match]:
    """Among equals: the very same task, then what a person confirmed, then the newest."""
    return sorted(
        matches,
        key=lambda each: (round(each[0], 9), each[1].task == task, each[1].rank, len(each[1].id), each[1].id),
        reverse=True,
    )


def wording_of(task: str) -> str:
    """The same for two ways to type one task."""
    return plain(unicodedata.normalize("NFKC", task)).rstrip("? ")


def _rarity(count: int, total: int) -> float:
    return math.log((total + 1) / min(count, total)) + 0.01


def _shortlist(tx: Transaction, space: int, counts: dict[str, int], total: int, size: int) -> list[int]:
    scores: dict[int, float] = {}
    allowance = min(max(_POSTINGS, total // 10), 5 * _POSTINGS)  # In a large ledger even rare terms are common.
    for count, term in sorted((count, term) for term, count in counts.items()):
        everywhere = count > size and count > 0.9 * total  # A template's words tell no topic from another.
        if len(scores) >= size and (everywhere or count > allowance):
            break
        weight, known = _rarity(count, total), scores.get
        for topic in tx.topics(space, term, size if everywhere else max(size, allowance)):
            scores[topic] = known(topic, 0.0) + weight
        allowance -= count
    return heapq.nlargest(size, scores, key=scores.__getitem__)
