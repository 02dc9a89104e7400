"""What an agent asks of its ledger: record a run, recall, and take a person's corrections."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING, Any

from reflectory.ledger.base import LedgerBase
from reflectory.ledger.decisions import Decision, as_name
from reflectory.ledger.effects import drop_results
from reflectory.ledger.entry import Doc, Entry, stamp
from reflectory.ledger.erasures import ERASED, scope_is_erased
from reflectory.ledger.errors import NotFoundError, UsageError, again_if_cut
from reflectory.ledger.index import GUESSES, VERDICTS, Tally, cards_of, examples_space, space_of
from reflectory.ledger.learning.deciding import decide
from reflectory.ledger.learning.erasure import Erased, erase_aged, erase_scope
from reflectory.ledger.learning.feedback import read_feedback, spread
from reflectory.ledger.learning.fields import as_kept
from reflectory.ledger.learning.lessons import Lesson, collect
from reflectory.ledger.learning.recall import Corrected, Memory, Procedure, corrections, procedures, recall
from reflectory.ledger.learning.recording import record
from reflectory.ledger.learning.review import Review
from reflectory.ledger.learning.search import Query
from reflectory.ledger.learning.teaching import Example, teach
from reflectory.ledger.queue.paging import page
from reflectory.ledger.queue.settling import for_the_entry
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import OF_ONE_STOP, RECORD, TAUGHT, TYPES, WEIGHED_CALLS, WEIGHED_FIELDS
from reflectory.ledger.redaction import Redact, for_storing, is_mangled
from reflectory.ledger.stores.base import Transaction, not_found
from reflectory.ledger.switches import require_switches

if TYPE_CHECKING:
    from reflectory.ledger.learning.vectors import VectorIndex


_KEPT_WHEN_FORGOTTEN = ("id", "status", "created_at", "goal_id", "related_entries", "run_id", "name", "scope", TAUGHT)


class Learning(LedgerBase):
    vectors: "VectorIndex | None" = None
    """The embedded examples and lessons, if the ledger has `embeddings`."""

    @again_if_cut
    def record_run(
        self,
        run_id: str,
        *,
        task: str,
        name: str | None,
        scope: str | None,
        summary: str,
        fields: Mapping[str, Any],
        source_id: str | None = None,
        redact: Redact = True,
        decisions: Sequence[Decision] = (),
        began: float = math.inf,
        reply: Mapping[str, Any] | None = None,
    ) -> Entry:
        """Write a run's R-entry, or update the one that it has. `fields` is JSON, and `summary` becomes the notes.

        With `source_id`, that S- or T-entry is linked in the same transaction, and completed if the run succeeded.
        `decisions` are added to those on record. A run that `began` before its scope was erased is refused.
        `reply` has what a person said of a paused run's record: the right `record`, or some `fields`.
        """
        if not isinstance(run_id, str) or not run_id:
            raise UsageError(f"A run's id is text that is not empty, not {run_id!r}.")
        _check_owner(name, scope)
        told = {"notes": summary, "task": task, **fields}
        told = {field: value for field, value in told.items() if value or field not in OF_ONE_STOP}
        told |= {RECORD: fields[RECORD]} if fields.get(RECORD) in ([], {}) else {}
        decided = [for_the_entry(each, redact) for each in decisions]
        # Claims hold no user's text, and are looked up by names that redaction must not change.
        claims = {field: told.pop(field) for field in (GUESSES, WEIGHED_CALLS, WEIGHED_FIELDS, TYPES) if field in told}
        told = for_storing(told, redact) | claims
        now = self.clock()
        told.update(run_id=run_id, name=name, scope=scope, updated_at=stamp(now))
        told.pop("id", None)
        with self.store.transaction() as tx:
            if scope_is_erased(tx, scope, began):
                raise NotFoundError(ERASED)
            return Entry.model_validate(
                record(tx, told, decided, source_id, now, for_storing(dict(reply or {}), redact))
            )

    @again_if_cut
    def find_run(self, run_id: str, *, scope: str | EllipsisType | None = ...) -> Entry | None:
        """The R-entry of a run, or None. With `scope`, a run of another scope is not found."""
        with self.store.read() as tx:
            doc = tx.run(run_id)
        return Entry.model_validate(doc) if doc and scope in (..., StoredRun(doc).scope) else None

    @again_if_cut
    def recall(
        self,
        task: str,
        *,
        name: str | None,
        scope: str | None,
        context: str = "",
        max_tokens: int = 400,
        examples: int = 3,
        lessons: int = 2,
        held_out: bool = False,
        whole: bool = False,
    ) -> list[Memory]:
        """The examples and lessons of this agent and scope that are nearest to the task, best first.

        Unrelated ones are left out. `max_tokens` caps the lessons' text plus the examples' tasks and answers.
        `context` is what the task is about, where the task's own words do not say. It counts only for examples.
        `held_out` leaves out all that was learned from this very task, as an evaluation must.
        With `whole`, an example's task is never shortened, and the examples do not count against `max_tokens`.
        """
        sizes = _counts(max_tokens=max_tokens, examples=examples, lessons=lessons)
        return recall(self.store, self.vectors, _query(task, context, name, scope, held_out), **sizes, whole=whole)

    @again_if_cut
    def procedures(
        self,
        task: str,
        *,
        name: str | None,
        scope: str | None,
        context: str = "",
        count: int = 8,
        held_out: bool = False,
    ) -> list[Procedure]:
        """The nearest taught examples, and confirmed or proved runs, that have tool calls. As `recall`, but uncut."""
        query = _query(task, context, name, scope, held_out)
        return procedures(self.store, self.vectors, query, **_counts(count=count))

    @again_if_cut
    def corrections(
        self, task: str, *, name: str | None, scope: str | None, context: str = "", held_out: bool = False
    ) -> list[Corrected]:
        """The nearest records of which a person corrected a field, best first."""
        return corrections(self.store, self.vectors, _query(task, context, name, scope, held_out))

    @again_if_cut
    def add_examples(
        self,
        examples: Sequence[Example],
        *,
        name: str | None,
        scope: str | None,
        shared: bool = False,
        redact: Redact = True,
    ) -> int:
        """Store examples as `Agent.teach` has checked them, all or none. Returns how many were new or changed."""
        _check_owner(name, scope)
        if not isinstance(shared, bool):
            raise UsageError(f"shared is {shared!r}. Give True or False.")
        if shared and scope is not None:
            raise UsageError(f"Shared examples are for every scope, so they cannot have the scope {scope!r} as well.")
        with self.store.transaction() as tx:
            count = teach(tx, examples, {"name": name, "scope": scope, "shared": shared}, self.clock(), redact=redact)
            self.store.require_room()
        if self.vectors:
            self.vectors.prepare(name, scope, shared=shared)
        return count

    @again_if_cut
    def strategy_record(self, *, name: str | None, scope: str | None) -> dict[str, Tally]:
        """For each strategy: its tries, wins and tokens in the runs of this agent and scope."""
        _check_owner(name, scope)
        with self.store.read() as tx:
            return tx.tallies(space_of(name, scope, "strategy"))

    @again_if_cut
    def examples_record(self, *, name: str | None, scope: str | None, version: str) -> dict[str, Tally]:
        """For judged records whose examples were "shown" or "withheld": their count, wrong fields, and squares."""
        with self.store.read() as tx:
            return tx.tallies(examples_space(name, scope, version))

    def lessons(self, *, name: str | EllipsisType | None = ..., scope: str | EllipsisType | None = ...) -> list[Lesson]:
        """What was learned, with each lesson's state and record: of every agent and scope unless one is given."""
        return collect(self.store, self._select("reflection", None, None, given(name=name, scope=scope)))

    @again_if_cut
    def review(
        self,
        *,
        name: str | EllipsisType | None = ...,
        scope: str | EllipsisType | None = ...,
        everything: bool = False,
        limit: int | None = None,
        after: str | None = None,
    ) -> Review:
        """The runs that wait for a person, oldest first: unsure, audited, paused and failed ones.

        It is of every agent and scope unless one is given. `everything` adds the successes that nobody has judged.
        For a page, give a `limit`, and as `after` the last id of the page before.
        """
        _check_owner(*(None if each is ... else each for each in (name, scope)))
        require_switches(everything=everything)
        docs = page(self.store, name, scope, everything=everything, after=after, limit=limit)
        return Review(map(Entry.model_validate, docs))

    @again_if_cut
    def verdict_record(self, *, name: str | None) -> tuple[int, int]:
        """How many of this agent's runs people found right, and how many wrong. It is cheap at any size."""
        with self.store.read() as tx:
            judged, right, _ = tx.tallies(space_of(name, None, VERDICTS)).get(VERDICTS, (0, 0, 0))
        return right, judged - right

    @again_if_cut
    def require_run(self, entry_id: str, *, scope: str | EllipsisType | None = ...) -> Entry:
        """The entry that `feedback` would change, or the error that it would raise for this id."""
        with self.store.read() as tx:
            return Entry.model_validate(_own_run(tx, entry_id, scope).doc)

    def feedback(
        self,
        entry_id: str,
        *,
        correct: bool | None = None,
        answer: object = None,
        fields: Mapping[str, object] | None = None,
        note: str | None = None,
        happened: bool | None = None,
        by: str | None = None,
        stamp: str | None = None,
        scope: str | None = None,
        redact: Redact = True,
        record: object = None,
    ) -> Entry:
        """Tell the ledger what a person thinks of a run. It replaces an earlier verdict, which stays on record.

        `correct=True` makes its answer an example. `correct=False` takes the run out of recall, and
        suspends the unconfirmed runs that drew on it. `answer` is the right answer, which becomes the example.
        `note` becomes a lesson. `Agent.feedback` describes `fields`, `happened`, `by` and `stamp`. An agent adds
        `record`, which is `answer` as its output type reads it.
        """
        is_alone = happened is not None and (correct, answer, note, fields) == (None, None, None, None)
        said = {} if is_alone else read_feedback(correct, answer, note, fields)
        words = {"fields": as_kept(said.pop("fields"), redact)} if "fields" in said else {}
        said = for_storing(said | ({} if record is None else {RECORD: record}), redact, "answer") | words
        with self.store.transaction() as tx:
            run = _own_run(tx, entry_id, scope)
            decide(tx, run, said, happened=happened, by=as_name(by), seen=stamp, now=self.clock())
        if self.vectors:
            self.vectors.keep(cards_of(run.doc))
        taught = said.get("answer") or (correct and run.output)
        if isinstance(taught, str) and is_mangled(taught, run.doc, run.feedback.doc):
            warnings.warn(f"Redaction changed the answer of {run.id}, so it will not be recalled.", stacklevel=2)
        return Entry.model_validate(run.doc)

    def forget(self, entry_id: str, *, scope: str | None = None) -> Entry:
        """Erase a run's task, answers and lesson for good, and suspend the unconfirmed runs that drew on it.

        A stub with its id and links stays, marked `forgotten`, so that the id is never used again.
        """
        with self.store.transaction() as tx:
            run = _own_run(tx, entry_id, scope)
            stub = {key: run.doc[key] for key in _KEPT_WHEN_FORGOTTEN if key in run.doc}
            stub.update(title="Forgotten", notes=None, forgotten=True, updated_at=stamp(self.clock()))
            tx.put(stub)
            spread(tx, run.id, suspend=True)
            drop_results(tx, lambda mark: mark.get("run_id") == run.run_id)
        if self.vectors:
            self.vectors.forget_recent()
        self._on_erasure()
        self.store.purge()
        return Entry.model_validate(stub)

    def forget_scope(self, scope: str) -> Erased:
        """Remove every entry of a scope, whichever agent wrote it. `Agent.forget_scope` removes its threads too."""
        require_scope(scope)
        return self._erase(partial(erase_scope, scope))

    def prune(self, older_than: timedelta | datetime | date | str) -> Erased:
        """Remove the runs that ended before an age such as "90d", or a date. What a person vouched for stays."""
        return self._erase(partial(erase_aged, self.prune_cutoff(older_than)))

    def prune_cutoff(self, age: timedelta | datetime | date | str) -> datetime:
        """The time before which `prune` removes runs, for an age such as "90d" or a date that has passed."""
        moment = self.clock() - age if isinstance(age, timedelta) else self._bound("older_than", age)
        if moment is None or moment > self.clock():
            raise UsageError(f'older_than is {age!r}. Give an age such as "90d", or a date that has passed.')
        return moment

    def _on_erasure(self) -> None:
        """For a subclass that holds erased text in memory."""

    def _erase(self, erase: Callable[[Transaction], Erased]) -> Erased:
        with self.store.transaction() as tx:
            erased = erase(tx)
        if self.vectors:
            self.vectors.clear()
        self._on_erasure()
        self.store.compact()
        return erased


def require_scope(scope: object) -> None:
    if not (isinstance(scope, str) and scope.strip()):
        raise UsageError(f"The scope is {scope!r}. Name the one to erase, such as 'tenant-7'.")


def given(**filters: object) -> Doc:
    """The filters that were passed. None is a value to match, so `...` stands for any."""
    return {name: value for name, value in filters.items() if value is not ...}


def _check_owner(name: object, scope: object) -> None:
    for option, value in (("name", name), ("scope", scope)):
        if value is not None and not isinstance(value, str):
            raise UsageError(f"{option} is {value!r}. Give text, such as {str(value)!r}, or None.")


def _query(task: str, context: str, name: str | None, scope: str | None, held_out: bool) -> Query:
    _check_owner(name, scope)
    for option, text in (("task", task), ("context", context)):
        if not isinstance(text, str):
            raise UsageError(f"recall takes the {option} as text, not {type(text).__name__}.")
    return Query(task, context, name, scope, held_out)


def _counts(**counts: int) -> dict[str, int]:
    for option, value in counts.items():
        if not isinstance(value, int) or value < 0:
            raise UsageError(f"{option} is {value!r}. Give a whole number from 0 up.")
    return counts


def _own_run(tx: Transaction, entry_id: str, scope: str | EllipsisType | None) -> StoredRun:
    _check_owner(None, None if scope is ... else scope)
    run = StoredRun(tx.require(entry_id))
    if scope not in (..., run.scope):
        raise not_found(entry_id)
    if run.run_id is None and not run.is_taught:
        raise UsageError(f"{run.id} is not an agent's run, so nothing was learned from it. Give a run's R-entry.")
    return run
