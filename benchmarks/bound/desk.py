"""Tasks that come one by one, and reviewers with habits. The data's answer stands in for the person's."""

import heapq
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from benchmarks.bound.messages import AUDIT, MAX_ERROR, Message
from benchmarks.bound.regression import logistic_regression
from reflectory import Agent

THRESHOLD = 0.7
"""The lowest tenth at which the regression kept the bound on the tuning half."""

_REFIT_EVERY = 50


class Turn(NamedTuple):
    ok: bool
    wrong: bool
    reviewed: bool


class Answer(NamedTuple):
    output: Any
    ok: bool
    reviewed: bool
    judge: Callable[..., Any]
    """Takes `answer=` or `correct=`."""


class Clerk(Protocol):
    def teach(self, examples: Sequence[Message]) -> None: ...
    def answer(self, task: str) -> Answer: ...


class Reviewers(NamedTuple):
    """How many tasks later a verdict comes on a right answer, and on a wrong one."""

    if_right: float = 0
    if_wrong: float = 0
    name_the_answer: bool = True


PROMPT = Reviewers()


class Ours:
    def __init__(self, agent: Agent[Any]) -> None:
        self.agent = agent

    def teach(self, examples: Sequence[Message]) -> None:
        self.agent.teach([each._asdict() for each in examples])

    def answer(self, task: str) -> Answer:
        result = self.agent.run(task)

        def judge(**said: Any) -> None:
            self.agent.feedback(result.entry.id, **said)

        return Answer(result.output, result.ok, result.needs_review or not result.ok, judge)


class Regression:
    """What a user would write: the same vectors, a refit every 50 tasks, a fixed threshold, and 5% audits."""

    def __init__(self, embed: Callable[[str], list[float]], seed: int) -> None:
        self._embed, self._chance = embed, random.Random(seed)
        self._known: dict[str, str] = {}
        self._model: Any = None
        self._tasks = self._fitted = 0

    def teach(self, examples: Sequence[Message]) -> None:
        self._known |= dict(examples)

    def answer(self, task: str) -> Answer:
        if self._tasks % _REFIT_EVERY == 0 and len(self._known) > self._fitted and len(set(self._known.values())) > 1:
            vectors = np.array(list(map(self._embed, self._known)), dtype=np.float32)
            self._model = logistic_regression().fit(vectors, list(self._known.values()))
            self._fitted = len(self._known)
        self._tasks += 1
        odds = self._model.predict_proba(np.array([self._embed(task)], dtype=np.float32))[0] if self._model else None
        output = None if odds is None else str(self._model.classes_[odds.argmax()])
        ok = odds is not None and bool(odds.max() >= THRESHOLD)

        def judge(answer: str | None = None, correct: bool = False) -> None:
            if label := answer or (correct and output):
                self._known[task] = label

        return Answer(output, ok, not ok or self._chance.random() < AUDIT, judge)


def work(clerk: Clerk, tasks: Iterable[Message], reviewers: Reviewers = PROMPT) -> list[Turn]:
    turns: list[Turn] = []
    due: list[tuple[float, int, Callable[..., Any], dict[str, Any]]] = []
    for now, (task, expected) in enumerate(tasks):
        answer = clerk.answer(task)
        turns.append(Turn(answer.ok, wrong := answer.output != expected, answer.reviewed))
        if answer.reviewed:
            said = {"answer": expected} if reviewers.name_the_answer and expected else {"correct": not wrong}
            heapq.heappush(due, (now + (reviewers.if_wrong if wrong else reviewers.if_right), now, answer.judge, said))
        while due and due[0][0] <= now:
            _, _, judge, said = heapq.heappop(due)
            judge(**said)
    return turns


def excess(turns: Sequence[Turn]) -> float:
    """The most by which the wrong `ok` results ever exceeded the bound's share of the `ok` ones."""
    return float(np.cumsum([0.0, *(turn.wrong - MAX_ERROR for turn in turns if turn.ok)]).max())


def alone(turns: Sequence[Turn]) -> list[bool]:
    return [not turn.reviewed for turn in turns]


def wrong_of_ok(turns: Sequence[Turn]) -> list[bool]:
    return [turn.wrong for turn in turns if turn.ok]
