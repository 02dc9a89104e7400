"""What a ledger keeps about a job besides its R-entries: what it has spent, and whose each run is.

All of it is in marks, because entries are replaced, pruned and forgotten, and the money stays spent.
"""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import NamedTuple

from pydantic import BaseModel

from reflectory.ledger.digests import mark_key
from reflectory.ledger.entry import Doc, Entry
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.stores.holds import Hold


class NoShare(Enum):
    """Why a task gets no money."""

    WAIT = auto()
    """The running tasks hold it, and may give some back."""
    SPENT = auto()


class Cap(NamedTuple):
    """The most that a batch may spend, and how much of what is left one task is given."""

    dollars: float
    first_part: float
    """For the first task, which runs alone to show what one costs."""
    part: float
    task_limit: float | None = None
    """The task's own limit in dollars."""


class Spending(BaseModel):
    """The money of a batch. The shares that it hands out never add up to more than is left."""

    spent: float = 0.0
    paid_tasks: int = 0
    dearest: float = 0.0
    shares: dict[str, float] = {}
    """The dollars that are set aside for each running task."""
    lost: float = 0.0
    """The shares of tasks that died or were interrupted. Nobody knows what they used, so all of it counts."""

    def set_aside(self, key: str, cap: Cap, at_least: float = 0.0) -> float | NoShare:
        """The share of the task that `key` names, which is its own until `settle`."""
        left = cap.dollars - self.spent - self.lost
        free = left - sum(self.shares.values())
        if self.shares and (not self.paid_tasks or free <= 2 * self.dearest or free < at_least):
            return NoShare.WAIT
        usual = self.spent / self.paid_tasks if self.paid_tasks else 0.0
        if free <= 0 or free < max(usual, at_least):
            return NoShare.SPENT
        part = cap.part if self.paid_tasks else cap.first_part
        wanted = max(2 * self.dearest, left * part)
        self.shares[key] = max(min(wanted, free, cap.task_limit or free), at_least)
        return self.shares[key]

    def settle(self, key: str, cost: "Cost", counted: float = 0.0) -> None:
        """Put a task's cost in the place of its share. `counted` is the part of it that is in `spent` already."""
        share = self.shares.pop(key, 0.0)
        dollars = share if cost.dollars is None else cost.dollars
        self.spent += max(dollars - counted, 0.0)
        self.paid_tasks += bool(cost.answered or dollars) and not counted
        self.dearest = max(self.dearest, dollars, share if cost.ran_short else 0.0)


class Cost(NamedTuple):
    """What a run cost. `dollars` is None if a price was unknown."""

    dollars: float | None
    answered: bool = False
    ran_short: bool = False
    """Its share was too small, so later tasks need larger ones."""


class TaskMark(BaseModel):
    """What is kept beside one run of a job."""

    identity: str | None = None
    """A digest of the task that the run belongs to. None for a run that was stored before there were such marks."""
    scope: str | None = None
    counted: float = 0.0
    """The dollars of the run's entry that are in the job's sum."""
    share: float = 0.0
    """The limit that the run began with, which still holds when it is resumed."""
    ended: float = 0.0
    """When a batch last finished with the run, by `time.time`."""


class _JobMark(Spending):
    paused: list[str] = []
    """The R-entries of paused runs, which a person may resume while no batch looks."""
    was_searched: bool = False
    """The ledger has been searched for runs of this job that have no mark."""


class JobBook:
    """The marks of one agent's job. Any number of processes may share them."""

    def __init__(self, store: Store, agent: str, job: str) -> None:
        self._store, self._agent = store, agent
        self._key = mark_key("job", agent, job)
        self._made_ids = re.compile(re.escape(job) + "-[0-9a-f]{32}")

    def hold(self, run_id: str) -> Hold:
        """Have this from before `begin` until after `end`: the share of a task that nobody holds is lost."""
        return Hold(self._store.holds, _key_of(run_id))

    def look_up(self, run_id: str) -> tuple[Entry | None, TaskMark]:
        """A run's entry, in whichever scope, and its mark."""
        with self._store.read() as tx:
            doc, mark = tx.run(run_id), _task_mark(tx, run_id)
        return Entry.model_validate(doc) if doc else None, mark

    def spending(self) -> Spending:
        with self._store.read() as tx:
            return self._job_mark(tx)

    def count(self, run_ids: Iterable[str], *, search: bool) -> None:
        """Add what these runs and the paused ones have cost, as far as it is not in the sum yet.

        `search` also looks, once in a job's life, through the whole ledger for runs that an earlier version stored.
        """
        with self._store.read() as tx:
            search = search and not self._job_mark(tx).was_searched
        run_ids = [*run_ids, *(self._stored_run_ids() if search else ())]
        with self._changing() as (tx, job):
            job.was_searched |= search
            paused, job.paused = job.paused, []
            for doc in filter(None, [*map(tx.get, paused), *map(tx.run, run_ids)]):
                _count(tx, job, StoredRun(doc))

    def claim(self, run_id: str, identity: str, scope: str | None) -> None:
        """Say which task a stored run belongs to."""
        with self._store.transaction() as tx:
            _update(tx, run_id, identity=identity, scope=scope)

    def take_up(self, run_id: str, identity: str) -> None:
        """Claim a run that is about to begin. Its hold was free, so a share that it has is from a run that died."""
        with self._changing() as (tx, job):
            _update(tx, run_id, identity=identity)
            job.lost += job.shares.pop(_key_of(run_id), 0.0)

    def begin(self, run_id: str, cap: Cap, at_least: float) -> float | NoShare:
        """Set a share of the cap aside for a run."""
        with self._changing() as (tx, job):
            for key in list(job.shares):
                with Hold(self._store.holds, key) as hold:
                    if hold.take():
                        job.lost += job.shares.pop(key)
            share = job.set_aside(_key_of(run_id), cap, at_least)
            if not isinstance(share, NoShare):
                _update(tx, run_id, share=share)
            return share

    def end(self, run_id: str, cost: Cost, *, replaced: float, is_open: bool) -> None:
        """Add a run's cost. `replaced` is what had been counted for an earlier run under the same id."""
        with self._changing() as (tx, job):
            job.settle(_key_of(run_id), cost, max(_task_mark(tx, run_id).counted - replaced, 0.0))
            if doc := tx.run(run_id):
                run = StoredRun(doc)
                _update(tx, run_id, scope=run.scope, counted=run.usage.dollars, ended=time.time())
                _count(tx, job, run)
            elif not is_open:  # Nothing is left of the run, as when its scope was erased meanwhile.
                tx.set_mark(_key_of(run_id), None)

    def note_changed(self, contexts: Iterable[str]) -> None:
        """Keep the digests of contexts as this job's own runs have left them."""
        with self._store.transaction() as tx:
            for context in contexts:
                tx.set_mark(mark_key("changed", self._key, context), {"changed": True})

    def any_changed(self, contexts: Iterable[str]) -> bool:
        with self._store.read() as tx:
            return any(tx.mark(mark_key("changed", self._key, context)) for context in contexts)

    def _stored_run_ids(self) -> Iterator[str]:
        for run in map(StoredRun, self._store.scan("reflection")):
            if run.run_id and run.name == self._agent and self._made_ids.fullmatch(run.run_id):
                yield run.run_id

    def _job_mark(self, tx: Transaction) -> _JobMark:
        return _JobMark.model_validate(tx.mark(self._key) or {})

    @contextmanager
    def _changing(self) -> Iterator[tuple[Transaction, _JobMark]]:
        with self._store.transaction() as tx:
            job = self._job_mark(tx)
            before = job.model_dump()
            yield tx, job
            if (after := job.model_dump()) != before:
                tx.set_mark(self._key, after)


def _key_of(run_id: str) -> str:
    """Names a task's mark, hold and share. A run id may be a user's own words, so only its digest is used."""
    return mark_key("task", run_id)


def _task_mark(tx: Transaction, run_id: str) -> TaskMark:
    return TaskMark.model_validate(tx.mark(_key_of(run_id)) or {})


def _update(tx: Transaction, run_id: str, **fields: object) -> None:
    before: Doc = tx.mark(_key_of(run_id)) or {}
    if (after := before | fields) != before:
        tx.set_mark(_key_of(run_id), after)


def _count(tx: Transaction, job: _JobMark, run: StoredRun) -> None:
    if run.run_id is None:
        return
    counted = _task_mark(tx, run.run_id).counted
    if run.usage.dollars > counted:
        job.settle("", Cost(run.usage.dollars), counted)
        _update(tx, run.run_id, scope=run.scope, counted=run.usage.dollars)
    if run.stop_reason == "needs_input" and run.id not in job.paused:
        job.paused.append(run.id)
