"""How often a taught ledger is right when it must answer, and whether a model that picks among its first five helps."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from benchmarks.bound.figures import share
from benchmarks.bound.messages import Message, Remembered, labels_of, taught
from benchmarks.quality.arms import chat_model, limits
from benchmarks.quality.relay import Line
from reflectory import Agent
from reflectory.ledger.confidence.classifier import NEIGHBOURS, vote

SIZES, ANSWERED, CHOSEN = (500, 5_000), 1_500, 150
_INSTRUCTIONS = "Which intent does the bank customer's message have? Each is shown with an example."


def report(messages: list[Message], examples: list[Message], sizes: list[int]) -> Iterator[str]:
    asked = messages[:ANSWERED]
    for size in sizes:
        agent = taught(examples[:size], labels_of(messages + examples))
        results = [agent.run(each.task) for each in asked]
        right = [result.output == each.expected for result, each in zip(results, asked, strict=True)]
        yield f"taught {size:,}: right when it must answer: {share(right)}"
        model = LogisticRegression(C=100, max_iter=200).fit(_vectors(examples[:size]), _labels(examples[:size]))
        yield f"taught {size:,}: the regression: {share(list(model.predict(_vectors(asked)) == _labels(asked)))}"
        results, right = results[:700], right[:700]  # Later it stops, as nobody reviews the audits.
        yield f"taught {size:,}: ok, with no verdict on any run: {share([result.ok for result in results])}"
        wrong = [not mark for result, mark in zip(results, right, strict=True) if result.ok]
        yield f"taught {size:,}: wrong, of those: {share(wrong)}"


def with_a_model(
    messages: list[Message], examples: list[Message], sizes: list[int], new_line: Callable[[], Line], jobs: int
) -> Iterator[str]:
    asked = messages[:CHOSEN]
    for size in sizes:
        known = _vectors(examples[:size])
        offers = [_first_five(vector, known, examples) for vector in _vectors(asked)]
        with ThreadPoolExecutor(jobs) as pool:
            chosen = list(pool.map(_choose, asked, offers, [new_line() for _ in asked]))
        ledger = np.array([next(iter(offer)) for offer in offers]) == _labels(asked)
        model = np.array(chosen) == _labels(asked)
        among = [each.expected in offer for each, offer in zip(asked, offers, strict=True)]
        gained, lost = int((model & ~ledger).sum()), int((ledger & ~model).sum())
        yield f"taught {size:,}: the ledger: {share(list(ledger))}; among its first five: {share(among)}"
        yield f"taught {size:,}: the model's choice: {share(list(model))}"
        chance = binomtest(gained, gained + lost).pvalue if gained + lost else 1
        yield f"taught {size:,}: the model mends {gained} and spoils {lost} (sign test, p = {chance:.2g})"


def _first_five(vector: np.ndarray, known: np.ndarray, examples: list[Message]) -> dict[str, str]:
    """The ledger's labels, best first, each with its nearest example."""
    near = np.argsort(-known @ vector)[:NEIGHBOURS]
    support = vote(vector, known[near], [examples[row].expected for row in near]).support
    nearest = {examples[row].expected: examples[row].task for row in reversed(near)}
    return {label: nearest[label] for label in list(support)[:5]}


def _choose(message: Message, offer: dict[str, str], line: Line) -> str | None:
    if len(offer) == 1:
        return next(iter(offer))
    listed = "\n".join(f"{label}: {example}" for label, example in offer.items())
    agent = Agent(chat_model(line), instructions=_INSTRUCTIONS, output=Literal[tuple(offer)], limits=limits(1))
    result = agent.run(f"{listed}\n\nMessage: {message.task}")
    if line.meter.outage:
        raise ConnectionError(line.meter.outage)
    return result.output


def _vectors(messages: list[Message]) -> np.ndarray:
    return np.array(Remembered().embed_documents([each.task for each in messages]), dtype=np.float32)


def _labels(messages: list[Message]) -> np.ndarray:
    return np.array([each.expected for each in messages])
