"""Streams in which each answer's true chance of being wrong is known. No model and no ledger take part."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit

from benchmarks.bound.figures import share
from benchmarks.bound.messages import AUDIT, MAX_ERROR
from reflectory.ledger.confidence.standing import Trial, standing_of

TASKS = 600
SOURCES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "5.5% wrong, whatever its signals": lambda signal: np.full_like(signal, 0.055),
    "8% wrong, whatever its signals": lambda signal: np.full_like(signal, 0.08),
    "7% wrong, with a weak signal": lambda signal: expit(-2.7 - 0.5 * signal),
    "13% wrong, with a fair signal": lambda signal: expit(-2.5 - 1.4 * signal),
    "26% wrong, with a strong signal": lambda signal: expit(-2.2 - 3 * signal),
}
"""Each is wrong too often to answer everything, so each can break the bound."""


def simulate(source: Callable[[np.ndarray], np.ndarray], seed: int, tasks: int = TASKS) -> np.ndarray:
    """The true chances of error of the answers that were ok. Two of the three signals are noise."""
    chance = np.random.default_rng(seed)
    signals = chance.normal(size=(tasks, 3))
    risks = source(signals[:, 0])
    trials: list[Trial] = []
    standing = standing_of(trials, 3, MAX_ERROR, AUDIT)
    for row, risk in zip(signals, risks, strict=True):
        passed = standing.passes(row)
        asked = not passed or chance.random() < AUDIT
        trials.append(Trial(tuple(row), bool(chance.random() < risk) if asked else None, passed, asked))
        if asked:
            standing = standing_of(trials, 3, MAX_ERROR, AUDIT)
    return risks[[trial.passed for trial in trials]]


def report(count: int, first_seed: int) -> Iterator[str]:
    every = []
    for place, (name, source) in enumerate(SOURCES.items()):
        runs = [simulate(source, first_seed + seed) for seed in range(place, count, len(SOURCES))]
        every += (broken := [bool(len(risks) and risks.mean() > MAX_ERROR) for risks in runs])
        yield f"{name}: broken in {share(broken, 0)}; {np.mean([len(risks) for risks in runs]) / TASKS:.0%} were ok"
    yield f"all: broken in {share(every)}"
