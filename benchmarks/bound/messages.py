"""Banking77, and an agent whose only source of answers is its ledger."""

import csv
import functools
import random
from pathlib import Path
from typing import Any, Literal, NamedTuple

from reflectory import Agent, Ledger, Limits
from reflectory.ledger.learning.local_embeddings import LocalEmbeddings

MAX_ERROR, AUDIT, HALF = 0.05, 0.05, 5_000


class Message(NamedTuple):
    task: str
    expected: str


class Remembered(LocalEmbeddings):
    """The local embeddings, made once for all the seeds and both arms."""

    def embed_query(self, text: str) -> list[float]:
        return _vector(text)


@functools.cache
def _vector(text: str) -> list[float]:
    return LocalEmbeddings().embed_query(text)


def halves(data: Path) -> tuple[list[Message], list[Message]]:
    """The half that is reported on, and the half that the method was tuned on."""
    with (data / "banking77.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [Message(row["text"], row["category"]) for row in csv.DictReader(file)]
    random.Random(0).shuffle(rows)
    return rows[:HALF], rows[HALF : 2 * HALF]


def labels_of(messages: list[Message]) -> Any:
    return Literal[tuple(sorted({each.expected for each in messages}))]


def ledger_alone(ledger: Ledger, labels: Any, seed: int = 0) -> Agent[Any]:
    """Its executor gives no answer, so what the ledger is unsure of goes to a person."""
    return Agent(
        executor=lambda task: None,
        output=labels,
        max_error=MAX_ERROR,
        audit=AUDIT,
        ledger=ledger,
        limits=Limits(attempts=1),
        seed=seed,
    )


def taught(messages: list[Message], labels: Any, ledger: Ledger | None = None) -> Agent[Any]:
    agent = ledger_alone(ledger or Ledger(embeddings=Remembered()), labels)
    agent.teach([each._asdict() for each in messages])
    return agent
