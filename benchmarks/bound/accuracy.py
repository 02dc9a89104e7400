"""How often a taught ledger is right when it must answer."""

from collections.abc import Iterator

import numpy as np

from benchmarks.bound.figures import share
from benchmarks.bound.messages import Message, Remembered, labels_of, taught
from benchmarks.bound.regression import logistic_regression

SIZES, ANSWERED = (500, 5_000), 1_500


def report(messages: list[Message], examples: list[Message], sizes: list[int]) -> Iterator[str]:
    asked = messages[:ANSWERED]
    for size in sizes:
        agent = taught(examples[:size], labels_of(messages + examples))
        results = [agent.run(each.task) for each in asked]
        right = [result.output == each.expected for result, each in zip(results, asked, strict=True)]
        yield f"taught {size:,}: right when it must answer: {share(right)}"
        model = logistic_regression().fit(_vectors(examples[:size]), _labels(examples[:size]))
        yield f"taught {size:,}: the regression: {share(list(model.predict(_vectors(asked)) == _labels(asked)))}"


def _vectors(messages: list[Message]) -> np.ndarray:
    return np.array(Remembered().embed_documents([each.task for each in messages]), dtype=np.float32)


def _labels(messages: list[Message]) -> np.ndarray:
    return np.array([each.expected for each in messages])
