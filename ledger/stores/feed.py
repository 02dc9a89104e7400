"""What changed in a space since a follower last looked: the answer of every store, and how a `Table` finds it."""

from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import count, islice, takewhile
from typing import NamedTuple

_GONE_KEPT = 64


class Position(NamedTuple):
    """Versions can be compared only within one epoch."""

    epoch: int
    version: int


EMPTY = Position(0, 0)


class Changes(NamedTuple):
    position: Position
    afresh: bool
    """Whether `notes` replace all that the follower knew."""
    notes: dict[str, str | None]
    """The JSON by entry id, in the order of change. None is for a note that has gone."""


@dataclass
class _Feed:
    head: Position
    floor: int = 0
    """A follower that is behind this version has missed a removal which is no longer known."""
    live: dict[str, tuple[int, str]] = field(default_factory=dict)
    gone: OrderedDict[str, tuple[int, None]] = field(default_factory=OrderedDict)


class Feeds:
    """The notes of every space. It remembers about as many ids that have gone as there are notes."""

    def __init__(self) -> None:
        self._feeds: dict[int, _Feed] = {}
        self._versions = count(1)

    def put(self, space: int, entry_id: str, note: str | None) -> None:
        version = next(self._versions)
        feed = self._feeds.get(space) or self._feeds.setdefault(space, _Feed(Position(version, version)))
        feed.head = Position(feed.head.epoch, version)
        feed.live.pop(entry_id, None)
        feed.gone.pop(entry_id, None)
        if note is None:
            feed.gone[entry_id] = version, None
        else:
            feed.live[entry_id] = version, note
        while len(feed.gone) > len(feed.live) + _GONE_KEPT:
            _, (feed.floor, _) = feed.gone.popitem(last=False)
        if not feed.live:
            del self._feeds[space]

    def changes(self, space: int, since: Position | None, newest: int | None) -> Changes:
        feed = self._feeds.get(space) or _Feed(EMPTY)
        if since is None or since.epoch != feed.head.epoch or since.version < feed.floor:
            kept = list(islice(reversed(feed.live.items()), newest))
            return Changes(feed.head, True, {entry_id: note for entry_id, (_, note) in reversed(kept)})
        changed: list[tuple[str, tuple[int, str | None]]] = []
        for notes in (feed.live, feed.gone):
            changed += takewhile(lambda item: item[1][0] > since.version, reversed(notes.items()))
        changed.sort(key=lambda item: item[1][0])
        return Changes(feed.head, False, {entry_id: note for entry_id, (_, note) in changed})
