"""A stream of messages from an empty ledger. The data's label stands in for the person."""

import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.bound.figures import share
from benchmarks.bound.messages import AUDIT, Message, Remembered, labels_of, ledger_alone
from reflectory import Ledger

HELD_BACK, APPEAR_AT, SOON = 15, 3_000, 300
THRESHOLD = 0.7
"""The lowest tenth at which the regression kept the bound on the tuning half."""

_REFIT_EVERY = 50


class Turn(NamedTuple):
    ok: bool
    wrong: bool
    reviewed: bool


Arm = Callable[[list[Message], int], Iterator[Turn]]


def reflectory(messages: list[Message], seed: int) -> Iterator[Turn]:
    with tempfile.TemporaryDirectory() as folder, Ledger(f"{folder}/runs.db", embeddings=Remembered()) as ledger:
        agent = ledger_alone(ledger, labels_of(messages), seed)
        for task, expected in messages:
            result = agent.run(task)
            if reviewed := result.needs_review or not result.ok:
                agent.feedback(result.entry.id, answer=expected)
            yield Turn(result.ok, result.output != expected, reviewed)


def regression(messages: list[Message], seed: int, threshold: float = THRESHOLD) -> Iterator[Turn]:
    """What a user would write: the same vectors and audits, a refit every 50 messages, and a fixed threshold."""
    vectors = np.array(Remembered().embed_documents([each.task for each in messages]), dtype=np.float32)
    labels, chance, known = np.array([each.expected for each in messages]), random.Random(seed), []
    for start in range(0, len(messages), _REFIT_EVERY):
        rows = range(start, min(start + _REFIT_EVERY, len(messages)))
        model = LogisticRegression(C=100, max_iter=200).fit(vectors[known], labels[known]) if known else None
        for row in rows:
            odds = model.predict_proba(vectors[[row]])[0] if model else None
            ok = odds is not None and bool(odds.max() >= threshold)
            if reviewed := not ok or chance.random() < AUDIT:
                known.append(row)
            yield Turn(ok, ok and model.classes_[odds.argmax()] != labels[row], reviewed)


def shuffled(messages: list[Message], seed: int, *, drifting: bool) -> list[Message]:
    """With drift, no message of 15 intents comes before the 3,000th."""
    chance = random.Random(seed)
    order = chance.sample(messages, len(messages))
    if not drifting:
        return order
    new = chance.sample(sorted({each.expected for each in messages}), HELD_BACK)
    first = [row for row, each in enumerate(order) if each.expected not in new][:APPEAR_AT]
    # What is left would hold far more than its share of the new intents, so they keep the share that they have in all.
    old = [each for each in order[first[-1] + 1 :] if each.expected not in new]
    held = [each for each in order if each.expected in new]
    later = old + held[: round(len(old) * len(held) / (len(order) - len(held)))]
    return [order[row] for row in first] + chance.sample(later, len(later))


def report(messages: list[Message], seeds: list[int], thresholds: list[float], *, drifting: bool) -> Iterator[str]:
    arms: dict[str, Arm] = {f"regression at {each}": partial(regression, threshold=each) for each in thresholds}
    for name, arm in ({"reflectory": reflectory} | arms).items():
        runs = [list(arm(shuffled(messages, seed, drifting=drifting), seed)) for seed in seeds]
        parts = {"all": slice(None), "last 1,000": slice(-1000, None)}
        if drifting:
            parts = {"next 300": slice(APPEAR_AT, APPEAR_AT + SOON), "after that": slice(APPEAR_AT + SOON, None)}
        for part, rows in parts.items():
            for told, marks in (
                ("answered with no person", [[not turn.reviewed for turn in run[rows]] for run in runs]),
                ("wrong, of the ok results", [[turn.wrong for turn in run[rows] if turn.ok] for run in runs]),
            ):
                each = ", ".join(f"{np.mean(run):.1%}" if run else "none" for run in marks)
                yield f"{name}, {part}: {told}: {share([mark for run in marks for mark in run])}; by seed {each}"
