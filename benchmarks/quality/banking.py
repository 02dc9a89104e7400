"""Banking77 as a stream: each message is classified, and then a person's feedback goes into the ledger."""

import csv
import json
import random
import re
import sqlite3
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, create_model

from benchmarks.quality.arms import chat_model, limits
from benchmarks.quality.problem import Problem, Task
from benchmarks.quality.relay import Line
from benchmarks.quality.results import Outcome
from benchmarks.quality.running import outcomes
from reflectory import Agent, Ledger

KNOWN = 500
"""Messages that have had feedback before the first scored one."""

ARMS = ("no-recall", "bm25", "nearest", "recall", "nearest-embeddings", "recall-embeddings", "right-wrong")
CURVE = (25, 100, 250)
CURVE_ARMS = tuple(f"recall-{size}" for size in CURVE)

_NAME = "intents"
_INSTRUCTIONS = "Classify the bank customer's message."
_TUNING_FROM = 5_000
_FEEDBACK_EVERY = 8  # Feedback comes after each group of messages, so that a group can run in parallel.


@dataclass(frozen=True)
class Message:
    id: str
    text: str
    intent: str


def read(data: Path, *, tuning: bool) -> tuple[list[Message], type[BaseModel]]:
    """The shuffled stream, of which tuning has the second half, and the type of an answer."""
    with (data / "banking77.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [Message(str(n), row["text"], row["category"]) for n, row in enumerate(csv.DictReader(file))]
    random.Random(0).shuffle(rows)
    intents = tuple(sorted({row.intent for row in rows}))
    return rows[_TUNING_FROM:] if tuning else rows[:_TUNING_FROM], create_model("Intent", intent=Literal[intents])


def stream(
    arm: str,
    messages: Sequence[Message],
    output: type[BaseModel],
    *,
    count: int,
    done: dict[str, Outcome],
    new_line: Callable[[], Line],
    jobs: int,
    embeddings: Any = None,
) -> Iterator[Outcome]:
    """The outcomes of the `count` messages after the known ones. `right-wrong` has to answer the known ones too."""
    ledger = Ledger(embeddings=embeddings if arm.endswith("embeddings") else None)
    answer = partial(_nearest, ledger) if arm.startswith("nearest") else partial(_classify, ledger, output)
    known = (
        int(arm.removeprefix("recall-")) if arm in CURVE_ARMS else 0 if arm in ("no-recall", "right-wrong") else KNOWN
    )
    for message in messages[:known]:
        _give_feedback(ledger, message, "", corrects=True)
    answered = messages[0 if arm == "right-wrong" else KNOWN : KNOWN + count]
    for start in range(0, len(answered), _FEEDBACK_EVERY):
        group, done = answered[start : start + _FEEDBACK_EVERY], dict(done)
        if arm == "bm25":
            answer = partial(_bm25, messages[: KNOWN + start])
        for outcome in outcomes(answer, _problems(group, done), new_line, jobs):
            done[outcome.id] = outcome
            yield outcome
        for message in group if arm not in ("no-recall", *CURVE_ARMS) else ():
            _give_feedback(ledger, message, done[message.id].answer, corrects=arm != "right-wrong")


def _problems(messages: Sequence[Message], done: Container[str]) -> list[Problem]:
    return [Problem(each.id, Task(each.text), each.intent.__eq__) for each in messages if each.id not in done]


def _classify(ledger: Ledger, output: type[BaseModel], task: Task, line: Line) -> str:
    agent = Agent(
        chat_model(line),
        instructions=_INSTRUCTIONS,
        output=output,
        judge=False,
        limits=limits(),
        ledger=ledger,
        name=_NAME,
    )
    return str(agent.run(task.text).unwrap().intent)


def _nearest(ledger: Ledger, task: Task, _: Line) -> str:
    """The answer of the example that recall ranks first, with no model."""
    found = ledger.recall(task.text, name=_NAME, scope=None, examples=1)
    return str(json.loads(found[0].text)["intent"]) if found else ""


def _bm25(known: Sequence[Message], task: Task, _: Line) -> str:
    """The plain nearest neighbour: the intent of the known message that SQLite's BM25 ranks first."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE VIRTUAL TABLE known USING fts5(text, intent UNINDEXED, tokenize=porter)")
        db.executemany("INSERT INTO known VALUES (?, ?)", [(each.text, each.intent) for each in known])
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", task.text))
        found = db.execute("SELECT intent FROM known WHERE known MATCH ? ORDER BY rank LIMIT 1", [words]).fetchone()
    return str(found[0]) if found else ""


def _give_feedback(ledger: Ledger, message: Message, said: str, *, corrects: bool) -> None:
    """A correction makes the same example whatever the model said, so the known messages need no model call."""
    if corrects or said == message.intent:
        entry = ledger.record_run(message.id, task=message.text, name=_NAME, scope=None, summary="", fields={})
        ledger.feedback(entry.id, answer={"intent": message.intent})
