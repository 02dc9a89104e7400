"""Taught examples as verdicts: each is answered from the others, as if it were a new task."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from reflectory.ledger.confidence.classifier import NEIGHBOURS, vote
from reflectory.ledger.confidence.signals import LEDGER, in_order
from reflectory.ledger.confidence.standing import Trial
from reflectory.ledger.entry import number_of
from reflectory.ledger.index import Card
from reflectory.ledger.learning.confirmed import Confirmed

_SAMPLE, _AT_ONCE = 1_000, 100
_STRANGEST, _FEWEST = 0.02, 10
_CHANGED = 0.05


@dataclass(frozen=True)
class Rehearsal:
    size: int = 0
    steps: tuple[object, int] = (None, 0)
    familiar: float = 1.0
    """How near 98% of the examples are to another. A task that is further from all of them is of no known kind."""
    votes: list[tuple[int, Trial]] = field(default_factory=list)
    """An entry's number, and how the others answer it. They are in no order of their file's."""

    def is_stale(self, examples: Confirmed) -> bool:
        (made, then), (now_made, now) = self.steps, examples.steps
        return made != now_made or now - then > _CHANGED * self.size


def rehearse(examples: Confirmed, label_of: Callable[[Card], str], counts: Callable[[str], bool]) -> Rehearsal:
    """`counts` says by its id if an example is a verdict. One from a run in which the ledger guessed was one there."""
    cards, vectors = examples.newest(len(examples))
    if len(cards) < 2:
        return Rehearsal(len(cards), examples.steps)
    sample = np.argsort([card.topic for card in cards])[:_SAMPLE]  # A topic is a hash, so this is a fair draw.
    count, nearness, votes = min(NEIGHBOURS, len(cards) - 1), [], []
    for rows in np.split(sample, range(_AT_ONCE, len(sample), _AT_ONCE)):
        cosines = vectors[rows] @ vectors.T
        cosines[np.arange(len(rows)), rows] = -np.inf
        nearness += cosines.max(axis=1).tolist()
        for row, its in zip(rows, cosines, strict=True):
            if counts((card := cards[row]).id):
                near = np.argpartition(-its, count - 1)[:count]
                said = vote(vectors[row], vectors[near], [label_of(cards[other]) for other in near])
                trial = Trial(in_order(said.signals, LEDGER), said.label != label_of(card), label=label_of(card))
                votes.append((number_of(card.id), trial))
    familiar = float(np.quantile(nearness, _STRANGEST)) if len(cards) >= _FEWEST else 1.0
    return Rehearsal(len(cards), examples.steps, familiar, votes)
