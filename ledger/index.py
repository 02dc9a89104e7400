"""What an entry teaches and counts for, as a pure function of the entry.

The stores keep these facts beside the entries, so that recall and the strategy record are cheap at any size.
A change to an entry replaces its facts, which is how feedback and forgetting take effect at once.
"""

import hashlib
from functools import lru_cache
from itertools import product
from types import EllipsisType
from typing import Literal, NamedTuple, TypeAlias

from reflectory.ledger.digests import digest
from reflectory.ledger.entry import Doc, encode, number_of
from reflectory.ledger.fields.teaching import corrections_in, known_traits
from reflectory.ledger.records.parts import StoredFeedback
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import CALIBRATION, WEIGHED_CALLS, WEIGHED_FIELDS
from reflectory.ledger.redaction import MARK, is_mangled
from reflectory.ledger.terms import plain, terms

MemoryKind: TypeAlias = Literal["example", "lesson"]
CardKind: TypeAlias = Literal["example", "lesson", "procedure", "correction"]
Tally: TypeAlias = tuple[int, int, int]
"""Tries, wins and tokens."""

TOTAL = ""
"""The term that every card has: its frequency is the size of the space."""

VERDICTS = "verdicts"
"""An agent's tally, over all scopes, of the runs that people judged and of those that they found right."""

FOLLOWED, PARDONED = "followed", "pardoned"
"""A lesson's tallies: the runs that recalled it, and the failures that a person chose not to hold against it."""

GUESSES = "guesses"
"""The field with what each source would have answered, and the space in which an agent's runs leave a note of it."""

OBJECTIONS = "objections"
"""The space in which a run leaves a note, if a routine made its calls and a person has objected."""

BY_A_PERSON = "by a person "
"""Begins the rank of a card that a person stands behind. The time follows."""

_HEAD_AND_TAIL = 2_000


class Card(NamedTuple):
    """One thing that can be recalled. Cards on one topic are rivals, and the highest rank stands for them."""

    id: str
    kind: CardKind
    task: str
    text: str
    space: int
    topic: int
    rank: str

    @property
    def terms(self) -> frozenset[str]:
        return terms(self.task) | terms(self.text) if self.kind == "lesson" else terms(self.task)

    @property
    def standing(self) -> tuple[str, int]:
        return self.rank, number_of(self.id)

    @property
    def gist(self) -> str:
        """The text that is embedded."""
        return gist_of(f"{self.text}\n{self.task}" if self.kind == "lesson" else self.task)

    @property
    def vector_key(self) -> int:
        """What its vector is stored under. A rival with the same text shares it, and no other scope does."""
        return digest(self.topic, self.gist)


class Facts(NamedTuple):
    key: str | None = None
    links: frozenset[str] = frozenset()
    cards: tuple[Card, ...] = ()
    tallies: tuple[tuple[int, str, Tally], ...] = ()
    notes: tuple[tuple[int, str], ...] = ()
    """The JSON that the entry shows to the followers of each space. Each of its cards is a note too."""
    judged: bool = False
    awaited: bool = False
    """It is paused, is on trial, was drawn for an audit or is a precedent: to drop it would make somebody wait."""
    lines: frozenset[int] = frozenset()
    """The lines of the queue that it stands in."""


NO_FACTS = Facts()


def reposted(was: Card | None, now: Card | None) -> tuple[frozenset[str], frozenset[str]]:
    """The terms that a topic loses, and those that it gains, when another card comes to stand for it."""
    old, new = (card.terms | {TOTAL} if card else frozenset[str]() for card in (was, now))
    return old - new, new - old


def renoted(was: Facts, now: Facts) -> dict[int, str | None]:
    """The note in each space where it differs. None is for one that has gone."""
    old, new = dict(was.notes), dict(now.notes)
    return {space: new.get(space) for space in old | new if old.get(space) != new.get(space)}


def gist_of(text: str) -> str:
    """A long text's start and end, since a template may fill either."""
    return text if len(text) <= 2 * _HEAD_AND_TAIL else f"{text[: _HEAD_AND_TAIL - 1]}\n{text[-_HEAD_AND_TAIL:]}"


@lru_cache(maxsize=1024)
def space_of(name: str | None, scope: str | None, what: str) -> int:
    """The key of one agent's examples, lessons or strategies in one scope."""
    return digest(name, scope, what)


def shared_space(name: str | None, kind: CardKind) -> int:
    """The key of what one agent was taught for every scope."""
    return space_of(name, None, f"shared {kind}")


def examples_space(name: str | None, scope: str | None, version: object) -> int:
    """The key of two tallies, for records with examples and without: how many, their wrong fields, and the squares."""
    return space_of(name, scope, f"examples {version}")


def lesson_key(text: str) -> str:
    """The same for two lessons that differ only in case, spacing or the closing full stop."""
    return hashlib.blake2b(encode(plain(text)).encode(), digest_size=8).hexdigest()


def with_context(task: str, context: str | None) -> str:
    return f"{task}\n{context}" if context else task


def task_key(asked: str) -> str:
    return f"{digest(plain(asked).rstrip('? ')):x}"


def cards_of(doc: Doc) -> tuple[Card, ...]:
    """The example, the procedure, the corrections and the lesson that an entry offers to recall."""
    run = StoredRun(doc)
    task, feedback = run.task, run.feedback
    if task is None or run.is_forgotten or run.is_imported:
        return ()
    asked = with_context(task, run.context)
    sound = not run.is_withdrawn and not run.is_suspended
    proved = sound and run.is_proved
    confirmed, when = feedback.correct is True, f"{BY_A_PERSON}{feedback.at}"
    cards = []
    answer = _right_answer(run, feedback, vouched_for=confirmed or proved)
    rank = when if confirmed or feedback.has_answer else ""
    if answer.strip():
        cards.append(_shown(run, "example", asked, answer, rank))
    acted_right = confirmed or (proved and not feedback.has_answer)
    corrected = run.corrected_at and f"{BY_A_PERSON}{run.corrected_at}"
    was_edited = corrected and run.calls and not run.is_withdrawn and (run.succeeded or run.doubt)
    if (acted_right or was_edited) and run.calls is not None and not has_redacted_calls(run):
        cards.append(_shown(run, "procedure", asked, answer, rank or corrected or ""))
    if "fields" in feedback.doc and (corrections := corrections_in(run.record, feedback.fields)):
        cards.append(_shown(run, "correction", asked, encode(corrections), when))
    if (lesson := run.lesson) and (sound or feedback.has_note or corrected):
        space = space_of(*run.owner, "lesson")
        if by_person := (when if feedback.has_note else corrected):  # A task has one note at a time: the newest.
            topic, rank = digest(space, plain(asked)), by_person
        else:
            topic, rank = digest(space, plain(task), lesson_key(lesson)), ""
        cards.append(Card(run.id, "lesson", task, lesson, space, topic, rank))
    return tuple(cards)


def _right_answer(run: StoredRun, feedback: StoredFeedback, *, vouched_for: bool) -> str:
    """A person's answer, or else the run's own if it is vouched for. Empty if there is none, or it was redacted."""
    if not feedback.has_answer and not vouched_for:
        return ""
    answer = feedback.answer if feedback.has_answer else run.output
    return "" if answer is None or is_mangled(answer, run.doc, feedback.doc) else answer


def has_redacted_calls(run: StoredRun) -> bool:
    """A call whose arguments were redacted would teach the model to pass the mark."""
    return any(MARK in encode(call.get("args")) for call in run.calls or ())


def _shown(run: StoredRun, kind: CardKind, asked: str, answer: str, rank: str) -> Card:
    space = shared_space(run.name, kind) if run.is_shared else space_of(*run.owner, kind)
    return Card(run.id, kind, asked, answer, space, digest(space, " ".join(asked.split())), rank)


def facts_of(doc: Doc | None) -> Facts:
    if doc is None:
        return NO_FACTS
    run = StoredRun(doc)
    links = frozenset(run.related_entries + run.recalled)
    if (key := run.key) is None:
        return Facts(links=links)
    cards = cards_of(doc)
    notes = [(card.space, encode(card._asdict())) for card in cards]
    if note := note_of(run):
        notes.append((space_of(*run.owner, GUESSES), encode(note)))
    if calls := _seen_calls(run):
        notes.append((space_of(*run.owner, WEIGHED_CALLS), encode({"calls": calls})))
    if fields := _seen_fields(run):
        notes.append((space_of(*run.owner, WEIGHED_FIELDS), encode(fields)))
    if run.source != "ledger" and run.answered_from and (at := _objected_at(run)):
        notes.append((space_of(*run.owner, OBJECTIONS), encode({"at": at, "examples": run.answered_from})))
    awaited = run.is_paused or bool(calls or fields) or (run.needs_review and (run.succeeded or bool(run.booked)))
    lines = _lines(*run.owner, waits=run.waits) if run.is_unsettled else frozenset()
    return Facts(key, links, cards, _tallies(run), tuple(notes), run.verdict is not None, awaited, lines)


def line_of(name: str | EllipsisType | None, scope: str | EllipsisType | None, *, everything: bool) -> int:
    """The key of the runs that one call of `review` lists. `...` stands for any name, or any scope."""
    return digest("line", everything, *([] if each is ... else [each] for each in (name, scope)))


@lru_cache(maxsize=1024)
def _lines(name: str | None, scope: str | None, *, waits: bool) -> frozenset[int]:
    """A run stands in the line of every filter that it passes, so that no page has to skip over other runs."""
    names: list[str | EllipsisType | None] = [name, ...]
    scopes: list[str | EllipsisType | None] = [scope, ...]
    kinds = (True, False) if waits else (True,)
    return frozenset(line_of(*owner, everything=kind) for owner in product(names, scopes) for kind in kinds)


def note_of(run: StoredRun) -> Doc | None:
    """What the sources claimed in a run or in a calibration, and what a person has said of it."""
    calibrated = {CALIBRATION: run.as_written(CALIBRATION)} if CALIBRATION in run.doc else {}
    if not (calibrated or (run.is_weighed and run.is_run)) or run.is_forgotten or run.is_imported:
        return None
    judged = {} if run.verdict is None else {"task": task_key(with_context(str(run.as_written("task")), run.context))}
    said = {"asked": run.needs_review, "correct": run.verdict, "answer": run.feedback.as_written("answer")}
    return judged | {GUESSES: run.as_written(GUESSES)} | said | calibrated


def _objected_at(run: StoredRun) -> str | None:
    """A note counts too, since it asks for something that the routine did not do.

    Confirming the run takes an objection back.
    """
    said = run.feedback
    if run.is_imported or said.correct is True:
        return None
    return said.at if said.correct is False or said.has_note else run.corrected_at


def _seen_calls(run: StoredRun) -> list[Doc]:
    """The calls that a person was asked about or has judged, with the verdicts. The others are no precedent."""
    if WEIGHED_CALLS not in run.doc or run.is_imported:
        return []
    verdicts = ((call, run.is_wrong(call)) for call in run.weighed_calls)
    return [call.doc | {"wrong": wrong} for call, wrong in verdicts if call.was_asked or wrong is not None]


def _seen_fields(run: StoredRun) -> Doc | None:
    """The claims that a person was asked about, with the verdicts, and the traits of all values that they judged."""
    said = run.feedback
    if run.is_imported or not (WEIGHED_FIELDS in run.doc or "fields" in said.doc):
        return None
    claims = [
        claim.doc
        | {"wrong": run.is_wrong_field(claim)}
        | ({"chance": None} if run.is_taught else {})  # A case of `calibrate` was sure to be judged.
        for claim in run.weighed_fields
        if claim.signals and not claim.is_replaced
    ]
    traits = [each for each in known_traits(run.record, said.fields) if each[2]]
    return {"claims": claims, "traits": traits} if claims or traits else None


def _tallies(run: StoredRun) -> tuple[tuple[int, str, Tally], ...]:
    if run.is_forgotten or run.is_imported:
        return ()
    name, scope = run.owner
    tallies: list[tuple[int, str, Tally]] = []
    if not run.is_withdrawn:
        for attempt in run.attempts:
            if (strategy := attempt.strategy) is not None:
                tally = (1, int(attempt.succeeded), int(attempt.tokens))
                tallies.append((space_of(name, scope, "strategy"), strategy, tally))
    if (verdict := run.verdict) is not None and not run.feedback.is_partial:
        tallies.append((space_of(name, None, VERDICTS), VERDICTS, (1, int(verdict), 0)))
    if (use := run.as_written("examples")) and (fields := run.feedback.fields):
        wrong = sum(not each.get("right") for each in fields.values())
        tallies.append((examples_space(name, scope, run.as_written("agent_version")), str(use), (1, wrong, wrong**2)))
    went_well = _went_well(run)
    if went_well is not None:
        for key in run.lessons_followed:
            tallies.append((space_of(name, scope, key), FOLLOWED, (1, int(went_well), 0)))
    if (pardoned := run.feedback.pardoned) and (lesson := run.lesson):
        tallies.append((space_of(name, scope, lesson_key(lesson)), PARDONED, (pardoned, 0, 0)))
    return tuple(tallies)


def _went_well(run: StoredRun) -> bool | None:
    """None where the run says nothing about its lessons: it is paused or unchecked, or a server was down."""
    if (correct := run.feedback.correct) is not None:
        return correct
    if run.outcome == "need_more_info":
        return None
    if run.stop_reason in ("unchecked", "needs_input", "declined", "error", "reflection_error"):
        return None
    return run.succeeded
