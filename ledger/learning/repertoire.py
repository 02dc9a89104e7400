"""All that routines are made from: an agent's procedures in a scope, and people's objections to its routines' runs."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reflectory.ledger.entry import Doc, strings
from reflectory.ledger.index import OBJECTIONS, shared_space, space_of
from reflectory.ledger.learning.recall import Procedure, procedure_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store
from reflectory.ledger.stores.following import Follower

NEWEST = 1_000
"""Older procedures make no routine."""

_OWNERS = 64


class Objection(NamedTuple):
    """A person's word against the run `id` of a routine that rested on `examples`."""

    id: str
    at: str
    examples: list[str]


@dataclass(frozen=True, eq=False)
class Holdings:
    """It is the same object for as long as nothing changes, so `worked_out` can keep what is made from it."""

    procedures: list[Procedure]
    objections: list[Objection]
    worked_out: dict[object, Any] = field(default_factory=dict)


class Repertoire:
    """Threads may share one. It follows the store, so a change in any process counts at the next run."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._owners: OrderedDict[tuple[str, str | None], _Followed] = OrderedDict()

    def clear(self) -> None:
        with self._lock:
            self._owners.clear()

    def of(self, name: str, scope: str | None) -> Holdings:
        with self._lock:
            followed = self._owners.pop((name, scope), None) or _Followed(self._store, name, scope)
            self._owners[name, scope] = followed
            if len(self._owners) > _OWNERS:
                self._owners.popitem(last=False)
        return followed.current()


class _Followed:
    def __init__(self, store: Store, name: str, scope: str | None) -> None:
        spaces = shared_space(name, "procedure"), space_of(name, scope, "procedure"), space_of(name, scope, OBJECTIONS)
        self._followers = [Follower(store, space, newest=NEWEST) for space in spaces]
        self._kept: list[dict[str, Any]] = [{} for _ in spaces]
        self._store, self._lock, self._holdings = store, threading.Lock(), Holdings([], [])

    def current(self) -> Holdings:
        with self._lock:
            readers = self._procedure, self._procedure, _objection
            changes = [_catch_up(*each) for each in zip(self._followers, self._kept, readers, strict=True)]
            if any(changes):
                shared, own, objections = ([each for each in kept.values() if each] for kept in self._kept)
                self._holdings = Holdings(_standing(shared, own), objections)
            return self._holdings

    def _procedure(self, entry_id: str, note: Doc) -> Procedure | None:
        """One that worked from sources or images may owe anything to those."""
        with self._store.read() as tx:
            run = StoredRun(tx.get(entry_id) or {})
        return procedure_of(run, str(note["text"]), str(note["rank"])) if run.doc and not run.context else None


def _catch_up(follower: Follower, kept: dict[str, Any], read: Any) -> bool:
    afresh, notes = follower.poll()
    had = bool(kept)
    if afresh:
        kept.clear()
    for entry_id, note in notes.items():
        kept.pop(entry_id, None)
        if note:
            kept[entry_id] = read(entry_id, note)
    while len(kept) > NEWEST:
        del kept[next(iter(kept))]
    return bool(notes) or (afresh and had)


def _objection(entry_id: str, note: Doc) -> Objection:
    return Objection(entry_id, str(note["at"]), strings(note["examples"]))


def _standing(shared: list[Procedure], own: list[Procedure]) -> list[Procedure]:
    """One for each task, the newest first. What a scope says of a task stands in place of what all were taught."""
    ranked = [*sorted(shared, key=lambda each: each.at), *sorted(own, key=lambda each: each.at)]
    by_task = {" ".join(each.task.split()): each for each in ranked}
    return sorted(by_task.values(), key=lambda each: each.at, reverse=True)
