"""A lesson's record: how the runs that recalled it ended, and whether it is retired."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from reflectory.ledger.entry import Doc, number_of
from reflectory.ledger.index import FOLLOWED, PARDONED, cards_of, lesson_key, space_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.terms import FILLERS, terms

FAILURES_TO_RETIRE = 3
FAILURES_TO_RETIRE_A_NOTE = 5
_COMPLAINTS = """again allowed among assert bad cannot check choice choose correct else error exactly expected fail
field fit found got incorrect input instead invalid json label match missing must no none not nothing one only option
output pick permitted rejected required respond response return right schema try type unexpected unknown use valid
value wrong"""


class Lesson(BaseModel):
    """One lesson of one agent in one scope. `ids` are all the entries that taught it, and `id` is the first.

    Attributes:
        text: The advice.
        task: The task on which it was learned.
        name: The agent's.
        scope: The tenant's or user's.
        source: A person's note, or a check's message.
        state: Only an `active` one is recalled. A `retired` one was followed by too many failures, a `replaced` one
            has a newer note, a `suspended` one drew on a wrong run, and an `unconfirmed` one was imported.
        successes: The runs that recalled it and went well.
        failures: Those that did not.
    """

    model_config = ConfigDict(frozen=True)

    id: str
    ids: tuple[str, ...]
    text: str
    task: str
    name: str | None
    scope: str | None
    source: Literal["person", "check"]
    state: Literal["active", "retired", "replaced", "suspended", "unconfirmed"]
    successes: int
    failures: int


class TrackRecord(NamedTuple):
    successes: int
    failures: int
    pardoned: int

    def retires(self, *, by_person: bool) -> bool:
        """Enough failures, and more than two for each success."""
        held = self.failures - self.pardoned
        return held >= (FAILURES_TO_RETIRE_A_NOTE if by_person else FAILURES_TO_RETIRE) and held > 2 * self.successes


def adds_to(message: str, prompt: str) -> bool:
    """Whether a check's message says something that the prompt did not, beyond that the answer was rejected."""
    said = re.sub(r"\w*…", "", message)  # The last word of a quotation that was cut short is no new word.
    return not terms(said) <= terms(prompt, whole=True) | FILLERS | terms(_COMPLAINTS)


def track_record(tx: Transaction, name: str | None, scope: str | None, text: str) -> TrackRecord:
    tallies = tx.tallies(space_of(name, scope, lesson_key(text)))
    tries, wins, _ = tallies.get(FOLLOWED, (0, 0, 0))
    return TrackRecord(wins, tries - wins, tallies.get(PARDONED, (0, 0, 0))[0])


def collect(store: Store, docs: Iterable[Doc]) -> list[Lesson]:
    """The lessons of these entries, with duplicates merged, oldest first."""
    groups: dict[tuple[str | None, str | None, str], list[Doc]] = {}
    newest: dict[int, tuple[str, int, Doc]] = {}
    for run in map(StoredRun, docs):
        feedback = run.feedback_from_anywhere  # An import's note is listed, though it is not recalled.
        text = run.lesson or run.lesson_after(feedback)
        offered = next((card for card in cards_of(run.doc) if card.kind == "lesson"), None)
        if text and (offered or run.is_imported or run.is_suspended):
            state = "active" if offered else "unconfirmed" if run.is_imported else "suspended"
            teacher = {"id": run.id, "text": text, "task": str(run.as_written("task")), "state": state}
            teacher["source"] = "person" if feedback.has_note or run.corrected_at else "check"
            groups.setdefault((*run.owner, lesson_key(text)), []).append(teacher)
            if offered and offered.rank:  # Of the notes on one task, only the newest is recalled.
                this = (offered.rank, number_of(run.id), teacher)
                *older, newest[offered.topic] = sorted(
                    [this, newest[offered.topic]] if offered.topic in newest else [this], key=lambda each: each[:2]
                )
                for _, _, replaced in older:
                    replaced["state"] = "replaced"
    lessons = []
    with store.read() as tx:
        for (name, scope, _), teachers in groups.items():
            first = min(teachers, key=lambda each: (each["state"] != "active", each["source"] != "person"))
            record = track_record(tx, name, scope, first["text"])
            if first["state"] == "active" and record.retires(by_person=first["source"] == "person"):
                first["state"] = "retired"
            ids = tuple(teacher["id"] for teacher in teachers)
            counts: Doc = {"successes": record.successes, "failures": record.failures}
            lessons.append(Lesson(**first, **counts, ids=ids, name=name, scope=scope))
    return lessons
