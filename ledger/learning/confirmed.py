"""The examples that a person stands behind in one scope: its own, and the shared ones that those do not replace."""

import itertools
from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from reflectory.ledger.index import Card
from reflectory.ledger.learning.mirror import Mirror, Vectors, add, highest

_REVISIONS = itertools.count(1)


class Overlay:
    """What it takes to see two mirrors as one. It keeps neither alive, and follows them by their logs."""

    def __init__(self) -> None:
        self.revision = 0
        self.answers: Counter[str] = Counter()
        self.hidden: dict[int, tuple[Card, ...]] = {}
        """The shared cards that the scope's own replace, by wording."""
        self.hidden_count = 0
        self._seen: dict[int, int] = {}

    def follow(self, own: Mirror, shared: Mirror) -> None:
        now = {mirror.serial: mirror.steps for mirror in (own, shared)}
        if now == self._seen:
            return
        missed = {
            mirror: mirror.steps - self._seen[mirror.serial] for mirror in (own, shared) if mirror.serial in self._seen
        }
        if len(missed) == 2 and all(count <= len(mirror.log) for mirror, count in missed.items()):
            steps = [step for mirror, count in missed.items() for step in itertools.islice(reversed(mirror.log), count)]
            for step in steps:
                add(self.answers, step.answer, step.sign)
            wordings = {step.wording for step in steps}
        else:
            self.answers, self.hidden, self.hidden_count = own.answers + shared.answers, {}, 0
            wordings = own.confirmed.keys() & shared.confirmed.keys()
        for wording in wordings:
            self._hide(self.hidden.pop(wording, ()), -1)
            if wording in own.confirmed and wording in shared.confirmed:
                self._hide(self.hidden.setdefault(wording, shared.confirmed[wording]), 1)
        self._seen, self.revision = now, next(_REVISIONS)

    def _hide(self, cards: tuple[Card, ...], sign: int) -> None:
        self.hidden_count += sign * len(cards)
        for card in cards:
            add(self.answers, card.text, -sign)


class Confirmed:
    """What `VectorIndex.confirmed` gives. Use it inside that block only; the cards and vectors it returns are yours."""

    def __init__(self, own: Mirror, shared: Mirror, overlay: Overlay) -> None:
        overlay.follow(own, shared)
        self._own, self._shared, self._overlay = own, shared, overlay
        self.revision = overlay.revision
        """It changes whenever the examples do, and no other set of this process ever has the same."""
        self.answers = overlay.answers
        """How many examples have each answer. Do not change it."""

    def __len__(self) -> int:
        return self._own.confirmed_count + self._shared.confirmed_count - self._overlay.hidden_count

    def nearest(self, vector: Vectors, k: int) -> tuple[list[Card], Vectors]:
        """Up to `k` examples by their cosine, best first, and their vectors."""
        return self._highest(lambda mirror: mirror.cosines(vector), k)

    def newest(self, n: int) -> tuple[list[Card], Vectors]:
        """Up to `n` examples by their entry's number, newest first, and their vectors."""
        return self._highest(lambda mirror: mirror.numbers, n)

    def _highest(self, score: Callable[[Mirror], NDArray[np.number]], count: int) -> tuple[list[Card], Vectors]:
        own, shared = self._own, self._shared
        visible = shared.ranked.copy()
        visible[[shared.rows[card.topic] for cards in self._overlay.hidden.values() for card in cards]] = False
        rows = np.flatnonzero(np.concatenate([own.ranked, visible]))
        scores, numbers = np.concatenate([score(own), score(shared)]), np.concatenate([own.numbers, shared.numbers])
        rows, split = rows[highest(scores[rows], numbers[rows], count)], len(own.cards)
        vectors = np.empty((len(rows), (own if split else shared).matrix.shape[1]), np.float32)
        for mirror, its, first in ((own, rows < split, 0), (shared, rows >= split, split)):
            if its.any():
                vectors[its] = mirror.matrix[rows[its] - first]
        return [own.cards[row] if row < split else shared.cards[row - split] for row in rows.tolist()], vectors
