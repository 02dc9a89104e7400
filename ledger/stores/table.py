"""Entries and their index in plain dictionaries. The memory store is one of these, and a folder is read into one."""

import bisect
import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import filterfalse, islice
from typing import NamedTuple

from reflectory.ledger.entry import KINDS, Doc, Kind, encode, number_of, read_doc
from reflectory.ledger.index import NO_FACTS, Card, Facts, Tally, facts_of, renoted, reposted
from reflectory.ledger.stores.base import Transaction, no_kind
from reflectory.ledger.stores.feed import Changes, Feeds, Position


class HeldEntry(NamedTuple):
    """An entry as a table holds it in memory."""

    kind: Kind
    text: str
    facts: Facts


class Table(Transaction):
    """It does no locking: its owner does."""

    def __init__(self) -> None:
        self.rows: dict[str, HeldEntry] = {}
        self.order: dict[Kind, dict[str, None]] = {kind: {} for kind in KINDS}
        self.envelopes: dict[str, str] = {}
        self.before: dict[str, HeldEntry | None] = {}
        """The rows that the open change has touched, as they were."""
        self.mark_texts: dict[str, str] = {}
        self.marks_before: dict[str, str | None] = {}
        """The marks that the open change has touched, as they were."""
        self._numbers: dict[Kind, int] = dict.fromkeys(KINDS, 0)
        self._runs: dict[str, str] = {}
        self._links: dict[str, dict[str, None]] = {}
        self._lines: dict[int, list[tuple[int, str]]] = {}
        self._tallies: dict[int, dict[str, Tally]] = {}
        self._postings: dict[int, dict[str, dict[int, None]]] = {}
        self._cards: dict[int, dict[str, Card]] = {}
        self._best: dict[int, Card] = {}
        self._feeds = Feeds()
        self._vectors: dict[int, dict[str, bytes]] = {}

    @contextmanager
    def change(self) -> Iterator[None]:
        """Undo what the block wrote if it raises."""
        numbers, envelopes, self.before = self._numbers.copy(), self.envelopes.copy(), {}
        self.marks_before = {}
        try:
            yield
        except BaseException:
            for entry_id, row in self.before.items():
                self.place(entry_id, row)
            for key, text in self.marks_before.items():
                self._place_mark(key, text)
            self._numbers, self.envelopes = numbers, envelopes
            raise

    def stored(self, entry_id: str) -> str | None:
        row = self.rows.get(entry_id)
        return row.text if row else None

    def texts(self, kind: Kind, *, newest_first: bool = False) -> Iterator[str]:
        texts = [self.rows[entry_id].text for entry_id in self.order[kind]]
        return reversed(texts) if newest_first else iter(texts)

    def write(self, kind: Kind | None, doc: Doc) -> None:
        entry_id, text = doc["id"], encode(doc)
        old = self.rows.get(entry_id)
        kind = old.kind if old else kind
        if kind is None:
            raise no_kind(entry_id)
        if old is None or old.text != text:
            self.before.setdefault(entry_id, old)
            self.place(entry_id, HeldEntry(kind, text, facts_of(doc)))
            self.reserve(kind, number_of(entry_id))

    def remove(self, entry_id: str) -> None:
        self.before.setdefault(entry_id, self.rows[entry_id])
        self.place(entry_id, None)

    def last_number(self, kind: Kind) -> int:
        return self._numbers[kind]

    def reserve(self, kind: Kind, number: int) -> None:
        self._numbers[kind] = max(self._numbers[kind], number)

    def envelope(self, name: str) -> Doc | None:
        return json.loads(self.envelopes[name]) if name in self.envelopes else None

    def set_envelope(self, name: str, envelope: Doc) -> None:
        self.envelopes[name] = encode(envelope)

    def mark(self, key: str) -> Doc | None:
        return json.loads(self.mark_texts[key]) if key in self.mark_texts else None

    def set_mark(self, key: str, mark: Doc | None) -> None:
        self.marks_before.setdefault(key, self.mark_texts.get(key))
        self._place_mark(key, None if mark is None else encode(mark))

    def marks(self) -> dict[str, Doc]:
        return {key: json.loads(text) for key, text in self.mark_texts.items()}

    def _place_mark(self, key: str, text: str | None) -> None:
        if text is None:
            self.mark_texts.pop(key, None)
        else:
            self.mark_texts[key] = text

    def linking_ids(self, entry_id: str) -> list[str]:
        return sorted(self._links.get(entry_id, ()), key=number_of)

    def run(self, run_id: str) -> Doc | None:
        return self.get(self._runs[run_id]) if run_id in self._runs else None

    def in_line(self, line: int, after: int, limit: int | None) -> list[Doc]:
        places = self._lines.get(line, [])
        start = bisect.bisect(places, after, key=lambda place: place[0])
        chosen = places[start:] if limit is None else places[start : start + limit]
        return [read_doc(self.rows[entry_id].text) for _, entry_id in chosen]

    def tallies(self, space: int) -> dict[str, Tally]:
        return dict(self._tallies.get(space, {}))

    def frequencies(self, space: int, terms: Collection[str]) -> dict[str, int]:
        postings = self._postings.get(space, {})
        return {term: len(postings[term]) for term in terms if term in postings}

    def topics(self, space: int, term: str, limit: int) -> list[int]:
        return list(islice(reversed(self._postings.get(space, {}).get(term, {})), limit))

    def cards(self, topics: Collection[int]) -> list[Card]:
        return [self._best[topic] for topic in topics if topic in self._best]

    def standing(self, topic: int) -> Card | None:
        return self._best.get(topic)

    def changes(self, space: int, since: Position | None, newest: int | None) -> Changes:
        return self._feeds.changes(space, since, newest)

    def vectors(self, model: str, keys: Collection[int]) -> dict[int, bytes]:
        return {key: self._vectors[key][model] for key in keys if model in self._vectors.get(key, ())}

    def keep_vectors(self, model: str, vectors: Mapping[int, bytes]) -> None:
        for key, vector in vectors.items():
            self._vectors.setdefault(key, {})[model] = vector

    def count_vectors(self) -> int:
        return sum(map(len, self._vectors.values()))

    def place(self, entry_id: str, row: HeldEntry | None) -> None:
        """Set or remove a row, and bring the index in line."""
        old = self.rows.get(entry_id)
        if row:
            self.rows[entry_id] = row
            self.order[row.kind][entry_id] = None
        elif old:
            del self.rows[entry_id], self.order[old.kind][entry_id]
        was, now = old.facts if old else NO_FACTS, row.facts if row else NO_FACTS
        if was.key is not None and self._runs.get(was.key) == entry_id:
            del self._runs[was.key]
        if now.key is not None:
            self._runs.setdefault(now.key, entry_id)
        for target in was.links - now.links:
            del self._links[target][entry_id]
            if not self._links[target]:
                del self._links[target]
        for target in now.links:
            self._links.setdefault(target, {})[entry_id] = None
        self._line_up((number_of(entry_id), entry_id), was.lines, now.lines)
        self._count(was, -1)
        self._count(now, 1)
        for space, note in renoted(was, now).items():
            self._feeds.put(space, entry_id, note)
        if was.cards != now.cards:
            former = self.cards({card.topic for card in was.cards + now.cards}) if self._vectors else []
            for card in was.cards:
                self._drop_card(card)
            for card in now.cards:
                self._add_card(card)
            for card in filterfalse(self.stands, former):
                self._vectors.pop(card.vector_key, None)

    def _line_up(self, place: tuple[int, str], was: frozenset[int], now: frozenset[int]) -> None:
        for line in was - now:
            places = self._lines[line]
            del places[bisect.bisect_left(places, place)]
            if not places:
                del self._lines[line]
        for line in now - was:
            bisect.insort(self._lines.setdefault(line, []), place)

    def _count(self, facts: Facts, sign: int) -> None:
        for space, key, (tries, wins, tokens) in facts.tallies:
            tallies = self._tallies.setdefault(space, {})
            old = tallies.get(key, (0, 0, 0))
            tallies[key] = (old[0] + sign * tries, old[1] + sign * wins, old[2] + sign * tokens)
            if not tallies[key][0]:
                del tallies[key]
            if not tallies:
                del self._tallies[space]

    def _add_card(self, card: Card) -> None:
        best = self._best.get(card.topic)
        self._cards.setdefault(card.topic, {})[card.id] = card
        if best is None or card.standing > best.standing:
            self._crown(card, card)

    def _drop_card(self, card: Card) -> None:
        rivals = self._cards[card.topic]
        del rivals[card.id]
        if self._best[card.topic].id == card.id:
            self._crown(card, max(rivals.values(), key=lambda rival: rival.standing, default=None))

    def _crown(self, of: Card, best: Card | None) -> None:
        """Have `best` stand for the topic of a card, which is then found by the terms of `best`."""
        gone, new = reposted(self._best.get(of.topic), best)
        postings = self._postings.setdefault(of.space, {})
        for term in new:
            postings.setdefault(term, {})[of.topic] = None
        for term in gone:
            del postings[term][of.topic]
            if not postings[term]:
                del postings[term]
        if best:
            self._best[of.topic] = best
            return
        del self._cards[of.topic], self._best[of.topic]
        if not postings:
            del self._postings[of.space]
