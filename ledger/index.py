"""What an entry teaches and counts for, as a pure function of the entry.

The stores keep these facts beside the entries, so that recall and the strategy record are cheap at any size.
A change to an entry replaces its facts, which is how feedback and forgetting take effect at once.
"""

import hashlib
import json
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from reflectory.ledger.entry import IMPORTED, Doc, amount, encode, number_of, objects, part_of, strings
from reflectory.ledger.redaction import MARK, is_mangled
from reflectory.ledger.terms import plain, terms

MemoryKind: TypeAlias = Literal["example", "lesson"]
CardKind: TypeAlias = Literal["example", "lesson", "procedure"]
Tally: TypeAlias = tuple[int, int, int]
"""Tries, wins and tokens."""

TOTAL = ""
"""The term that every card has: its frequency is the size of the space."""

CONTEXT = "context_excerpt"
"""The field with a glimpse of what a run worked from. An answer is right only for its task and that together."""

TAUGHT, EXAMPLE_ID = "taught", "example_id"
"""An example that was taught is marked so. It is no run, and has an id of its own where a run has `run_id`."""

VERDICTS = "verdicts"
"""An agent's tally, over all scopes, of the runs that people judged and of those that they found right."""

FOLLOWED, PARDONED = "followed", "pardoned"
"""A lesson's tallies: the runs that recalled it, and the failures that a person chose not to hold against it."""

GUESSES = "guesses"
"""The field with what each source would have answered, and the space in which an agent's runs leave a note of it."""

_HEAD_AND_TAIL = 2_000


class Card(NamedTuple):
    """One example, lesson or procedure. Cards on one topic are rivals, and the highest rank stands for them."""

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
    audited: bool = False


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


def digest(*parts: object) -> int:
    """A 64-bit key. Any text can be part of one, which is not so for a text column."""
    return int.from_bytes(hashlib.blake2b(json.dumps(parts).encode(), digest_size=8).digest(), "big", signed=True)


@lru_cache(maxsize=1024)
def space_of(name: str | None, scope: str | None, what: str) -> int:
    """The key of one agent's examples, lessons or strategies in one scope."""
    return digest(name, scope, what)


def shared_space(name: str | None, kind: CardKind) -> int:
    """The key of what one agent was taught for every scope."""
    return space_of(name, None, f"shared {kind}")


def key_of(doc: Doc) -> str | None:
    """What finds a run or a taught example again. Other entries have none."""
    key = doc.get("run_id") or doc.get(EXAMPLE_ID)
    return key if isinstance(key, str) else None


def is_shared(doc: Doc) -> bool:
    return doc.get(TAUGHT) is True and doc.get("shared") is True


def lesson_key(text: str) -> str:
    """The same for two lessons that differ only in case, spacing or the closing full stop."""
    return hashlib.blake2b(encode(plain(text)).encode(), digest_size=8).hexdigest()


def lesson_of(doc: Doc) -> str | None:
    """The entry's lesson, whether or not it may be recalled. A person's note replaces what a check taught."""
    lesson = feedback_of(doc).get("note") or doc.get("lesson")
    return lesson if isinstance(lesson, str) and lesson.strip() else None


def owner_of(doc: Doc) -> tuple[str | None, str | None]:
    """The agent's name and the scope. One that was typed as a number must not become None, a scope of its own."""
    name, scope = doc.get("name"), doc.get("scope")
    return None if name is None else str(name), None if scope is None else str(scope)


def feedback_of(doc: Doc) -> Doc:
    """What a person said about this run in this ledger."""
    return {} if doc.get(IMPORTED) else part_of(doc, "feedback")


def verdict_of(doc: Doc) -> bool | None:
    """Whether a person found the run's own answer right. A taught example is no run, and has no verdict."""
    correct = feedback_of(doc).get("correct")
    return correct if isinstance(correct, bool) and doc.get("run_id") else None


def is_withdrawn(doc: Doc) -> bool:
    """Whether the run was forgotten or called wrong."""
    return bool(doc.get("forgotten")) or part_of(doc, "feedback").get("correct") is False


def with_context(task: str, context: object) -> str:
    return f"{task}\n{context}" if isinstance(context, str) and context else task


def task_key(asked: str) -> str:
    return f"{digest(plain(asked).rstrip('? ')):x}"


def cards_of(doc: Doc) -> tuple[Card, ...]:
    """The example, the procedure and the lesson that an entry offers to recall."""
    task, feedback = doc.get("task"), feedback_of(doc)
    if not isinstance(task, str) or doc.get("forgotten") or doc.get(IMPORTED):
        return ()
    sound = not is_withdrawn(doc) and not doc.get("suspended_by")
    proved = sound and doc.get("proved") is True and doc.get("outcome") == "success"
    confirmed, when = feedback.get("correct") is True, f"by a person {feedback.get('at')}"
    cards = []
    answer = feedback.get("answer") or (doc.get("output") if confirmed or proved else None)
    if isinstance(answer, str) and is_mangled(answer, doc, feedback):
        answer = None
    rank = when if confirmed or feedback.get("answer") else ""
    if isinstance(answer, str) and answer.strip():
        cards.append(_shown(doc, "example", answer, rank))
    acted_right = confirmed or (proved and not feedback.get("answer"))
    if acted_right and isinstance(doc.get("calls"), list) and not has_redacted_calls(doc):
        cards.append(_shown(doc, "procedure", answer if isinstance(answer, str) else "", rank))
    if (lesson := lesson_of(doc)) and (sound or feedback.get("note")):
        space = space_of(*owner_of(doc), "lesson")
        if feedback.get("note"):  # A task has one note at a time: the newest.
            topic, rank = digest(space, plain(with_context(task, doc.get(CONTEXT)))), when
        else:
            topic, rank = digest(space, plain(task), lesson_key(lesson)), ""
        cards.append(Card(doc["id"], "lesson", task, lesson, space, topic, rank))
    return tuple(cards)


def has_redacted_calls(doc: Doc) -> bool:
    """A call whose arguments were redacted would teach the model to pass the mark."""
    return any(MARK in encode(call.get("args")) for call in objects(doc.get("calls")))


def _shown(doc: Doc, kind: CardKind, answer: str, rank: str) -> Card:
    name, scope = owner_of(doc)
    space = shared_space(name, kind) if is_shared(doc) else space_of(name, scope, kind)
    asked = with_context(doc["task"], doc.get(CONTEXT))
    return Card(doc["id"], kind, asked, answer, space, digest(space, " ".join(asked.split())), rank)


def facts_of(doc: Doc | None) -> Facts:
    if doc is None:
        return NO_FACTS
    related = doc.get("related_entries")
    related = [part.strip() for part in related.split(",")] if isinstance(related, str) else strings(related)
    links = frozenset(related + strings(doc.get("recalled")))
    if (key := key_of(doc)) is None:
        return Facts(links=links)
    cards = cards_of(doc)
    notes = [(card.space, encode(card._asdict())) for card in cards]
    if note := note_of(doc):
        notes.append((space_of(*owner_of(doc), GUESSES), encode(note)))
    audited = doc.get("needs_review") is True and doc.get("outcome") == "success"
    return Facts(key, links, cards, _tallies(doc), tuple(notes), verdict_of(doc) is not None, audited)


def note_of(doc: Doc) -> Doc | None:
    """What a run's sources guessed, and what a person has said of it."""
    if not doc.get("run_id") or doc.get("forgotten") or doc.get(IMPORTED) or not isinstance(doc.get(GUESSES), list):
        return None
    judged = {} if verdict_of(doc) is None else {"task": task_key(with_context(str(doc.get("task")), doc.get(CONTEXT)))}
    return judged | {
        "guesses": doc[GUESSES],
        "asked": doc.get("needs_review") is True,
        "correct": verdict_of(doc),
        "answer": feedback_of(doc).get("answer"),
    }


def _tallies(doc: Doc) -> tuple[tuple[int, str, Tally], ...]:
    if doc.get("forgotten") or doc.get(IMPORTED):
        return ()
    name, scope = owner_of(doc)
    tallies: list[tuple[int, str, Tally]] = []
    if not is_withdrawn(doc):
        for attempt in objects(doc.get("attempts")):
            strategy = attempt.get("strategy")
            if isinstance(strategy, str):
                tally = (1, int(attempt.get("success") is True), int(amount(attempt.get("tokens"))))
                tallies.append((space_of(name, scope, "strategy"), strategy, tally))
    if (verdict := verdict_of(doc)) is not None:
        tallies.append((space_of(name, None, VERDICTS), VERDICTS, (1, int(verdict), 0)))
    went_well = _went_well(doc)
    if went_well is not None:
        for key in strings(doc.get("lessons_followed")):
            tallies.append((space_of(name, scope, key), FOLLOWED, (1, int(went_well), 0)))
    if (pardoned := int(amount(feedback_of(doc).get(PARDONED)))) and (lesson := lesson_of(doc)):
        tallies.append((space_of(name, scope, lesson_key(lesson)), PARDONED, (pardoned, 0, 0)))
    return tuple(tallies)


def _went_well(doc: Doc) -> bool | None:
    """None where the run says nothing about its lessons: it is paused or unchecked, or a server was down."""
    correct = feedback_of(doc).get("correct")
    if isinstance(correct, bool):
        return correct
    if doc.get("outcome") == "need_more_info":
        return None
    if doc.get("stop_reason") in ("unchecked", "needs_input", "error", "reflection_error"):
        return None
    return doc.get("outcome") == "success"
