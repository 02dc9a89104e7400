"""Choose what a run is reminded of, under a cap of tokens."""

import json
from dataclasses import dataclass, field, replace
from datetime import date
from typing import TYPE_CHECKING, Any

from reflectory.ledger.fields.teaching import Correction
from reflectory.ledger.index import BY_A_PERSON, MemoryKind, cards_of, lesson_key
from reflectory.ledger.learning.lessons import track_record
from reflectory.ledger.learning.ranking import Match
from reflectory.ledger.learning.search import Query, search
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.text import estimate, is_clipped

if TYPE_CHECKING:
    from reflectory.ledger.learning.vectors import VectorIndex

_SHORTEST_LESSON = 20
_CONTEXT = 40
_CORRECTED = 8


@dataclass(frozen=True, slots=True)
class Memory:
    """What the entry `id` taught. Its `kind` is an example (`text` is the answer to `task`) or a lesson.

    `similarity` runs from 0 to 1. `is_taught` and `context`, a glimpse of its sources, are told where a run needs them.
    """

    id: str
    kind: MemoryKind
    task: str
    text: str
    similarity: float
    is_taught: bool = False
    context: str = field(default="", repr=False)


@dataclass(frozen=True, slots=True)
class Procedure:
    """How a task was done: its `calls`, each with `tool`, `args` and perhaps `result`. `answer` may be empty.

    It was done on `day`, and a person last spoke of it `at` a time. Unless it `is_confirmed`, they only edited a call.
    It is `by_routine` if a routine did it all, unedited.
    """

    id: str
    task: str
    answer: str
    calls: list[dict[str, Any]]
    similarity: float = 0.0
    day: date = date.min
    at: str = ""
    is_confirmed: bool = True
    by_routine: bool = False
    worked_out: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)
    """What has been made from it, which thus goes when it does."""


@dataclass(frozen=True, slots=True)
class Corrected:
    """What people corrected in the record that the entry `id` read from `task`."""

    id: str
    task: str
    similarity: float
    corrections: list[Correction]


def procedure_of(run: StoredRun, answer: str, rank: str, similarity: float = 0.0) -> Procedure:
    """`answer` and `rank` are its card's."""
    calls = [
        call for call in run.calls or () if isinstance(call.get("tool"), str) and isinstance(call.get("args"), dict)
    ]
    day, at = run.created_at.date() if run.created_at else date.min, rank.removeprefix(BY_A_PERSON)
    is_confirmed = run.feedback.correct is True or run.is_proved
    by_routine = run.source == "routine" and not (run.corrected_at or run.feedback.has_answer)
    return Procedure(run.id, run.task or "", answer, calls, round(similarity, 4), day, at, is_confirmed, by_routine)


def recall(
    store: Store,
    vectors: "VectorIndex | None",
    query: Query,
    *,
    examples: int,
    lessons: int,
    max_tokens: int,
    whole: bool,
) -> list[Memory]:
    if not (matches := search(store, vectors, query, {"example": examples, "lesson": lessons})):
        return []
    with store.read() as tx:
        advice = _live_lessons(tx, matches, (query.name, query.scope), lessons)
    answers = [match for match in matches if match.card.kind == "example"]
    chosen, spent = _fit_lessons(advice, max_tokens // 2 if answers else max_tokens)
    if whole:
        uncut = [(similarity, card) for similarity, card in answers if not is_clipped(card.task)][:examples]
        shown = [Memory(card.id, "example", card.task, card.text, round(similarity, 4)) for similarity, card in uncut]
    else:
        shown = _fit_examples(answers, query.asked("example"), examples, max_tokens - spent)
    if shown and (whole or query.context):
        with store.read() as tx:
            runs = [StoredRun(tx.get(each.id) or {}) for each in shown]
        shown = [
            replace(each, is_taught=run.is_taught, context=run.context or "")
            for each, run in zip(shown, runs, strict=True)
        ]
    chosen += shown
    return sorted(chosen, key=lambda memory: -memory.similarity)


def procedures(store: Store, vectors: "VectorIndex | None", query: Query, count: int) -> list[Procedure]:
    if not (matches := search(store, vectors, query, {"procedure": count})[:count]):
        return []
    found = []
    with store.read() as tx:
        for similarity, card in matches:
            run = StoredRun(tx.get(card.id) or {})
            if card in cards_of(run.doc):  # It may have been forgotten since the search.
                found.append(procedure_of(run, card.text, card.rank, similarity))
    return found


def corrections(store: Store, vectors: "VectorIndex | None", query: Query) -> list[Corrected]:
    return [
        Corrected(card.id, card.task, round(similarity, 4), [Correction(*each) for each in json.loads(card.text)])
        for similarity, card in search(store, vectors, query, {"correction": _CORRECTED})[:_CORRECTED]
    ]


def _live_lessons(
    tx: Transaction, matches: list[Match], owner: tuple[str | None, str | None], count: int
) -> list[Match]:
    """The best lessons, each once, without the retired ones."""
    live: dict[str, Match] = {}
    for match in matches:
        card = match.card
        if len(live) == count:
            break
        if card.kind != "lesson" or (key := lesson_key(card.text)) in live:
            continue
        if not track_record(tx, *owner, card.text).retires(by_person=bool(card.rank)):
            live[key] = match
    return list(live.values())


def _fit_lessons(matches: list[Match], allowance: int) -> tuple[list[Memory], int]:
    chosen, left = [], allowance
    for similarity, card in matches:
        text = card.text
        if estimate(text) > left:
            if left < _SHORTEST_LESSON:
                continue
            text = _clip(text, left)
        left -= estimate(text)
        chosen.append(Memory(card.id, "lesson", card.task, text, round(similarity, 4)))
    return chosen, allowance - left


def _clip(text: str, tokens: int) -> str:
    text = text[: 4 * tokens]
    while (excess := estimate(text) + 1 - tokens) > 0:
        text = text[: -excess // 2]  # No character costs more than two tokens.
    return text + "…"


def _fit_examples(matches: list[Match], task: str, count: int, left: int) -> list[Memory]:
    """An answer is never cut, since half of one is a wrong one. A long task loses what the new task repeats."""
    chosen: list[Memory] = []
    for similarity, card in matches:
        if len(chosen) == count:
            break
        shown, answer_cost = card.task, estimate(card.text)
        if estimate(shown) + answer_cost > left // (count - len(chosen)):
            shown = _difference(shown, task)
        if estimate(shown) + answer_cost <= left:
            left -= estimate(shown) + answer_cost
            chosen.append(Memory(card.id, "example", shown, card.text, round(similarity, 4)))
    return chosen


def _shared(one: str, other: str) -> int:
    """The length of the start that two texts share."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((position for position, (a, b) in pairs if a != b), min(len(one), len(other)))


def _difference(old: str, new: str) -> str:
    """The old task with `…` for the start and the end that it shares with the new one, such as a template."""
    start = max(0, _shared(old, new) - _CONTEXT)
    end = len(old) - max(0, _shared(old[start + _CONTEXT :][::-1], new[::-1]) - _CONTEXT)
    return ("…" if start else "") + old[start:end] + ("…" if end < len(old) else "")
