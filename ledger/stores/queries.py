"""The queries that SQLite and Postgres share."""

import json
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import filterfalse
from typing import Any, Protocol

from reflectory.ledger.digests import digest
from reflectory.ledger.entry import KINDS, Doc, Kind, encode, number_of, read_doc
from reflectory.ledger.index import Card, Facts, Tally, facts_of, renoted, reposted
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Transaction, no_kind
from reflectory.ledger.stores.feed import EMPTY, Changes, Position
from reflectory.ledger.stores.migrations import INDEX_TABLES

PAGE = 200
_KEYS_A_QUERY = 400

# Writers take turns, so a space's versions rise in the order of their commits. Its notes share one random epoch,
# which changes whenever rows are deleted. A note that has gone keeps its row, without a body, until then.
_LAST_NOTE = "FROM reflectory_notes WHERE space = ? ORDER BY version DESC LIMIT 1"
_PUT_NOTE = f"""INSERT INTO reflectory_notes VALUES
(?, ?, COALESCE((SELECT epoch {_LAST_NOTE}), ?), COALESCE((SELECT version {_LAST_NOTE}), 0) + 1, ?)
ON CONFLICT (space, id) DO UPDATE SET version = excluded.version, body = excluded.body"""

_term_key = lru_cache(maxsize=4096)(digest)


class Connection(Protocol):
    """Statements take `?` placeholders, and transactions are begun and ended by statements."""

    def execute(self, statement: str, values: Sequence[Any] = ..., /) -> Any: ...
    def executemany(self, statement: str, rows: Sequence[Sequence[Any]], /) -> Any: ...
    def close(self) -> None: ...


def _column(text: str) -> str:
    """Ordinary text as it is, and what a text column cannot hold (NUL, half a surrogate pair) escaped."""
    return encode(text)[1:-1]


def _uncolumn(text: str) -> str:
    return str(json.loads(f'"{text}"')) if "\\" in text else text


def _places(values: Collection[object]) -> str:
    return ",".join("?" * len(values))


def paged(page: Callable[[int | None], list[tuple[int, str]]]) -> Iterator[tuple[int, str]]:
    """The rows of every page. `page` takes the number of the last row so far."""
    yield from (rows := page(None))
    while len(rows) == PAGE:
        yield from (rows := page(rows[-1][0]))


class SqlTransaction(Transaction):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._unposted: dict[tuple[int, str], list[int]] = defaultdict(list)
        self._in_bulk = False

    def rows(self, statement: str, *values: object) -> list[Any]:
        return list(self._connection.execute(statement, values).fetchall())

    def _value(self, statement: str, *values: object) -> Any:
        rows = self.rows(statement, *values)
        return rows[0][0] if rows else None

    def do(self, statement: str, *values: object) -> None:
        self._connection.execute(statement, values)

    def _each(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            self._connection.executemany(statement, rows)

    def _among(self, statement: str, keys: Collection[int], *values: object) -> Iterator[Any]:
        """The rows of a query that ends in IN, for any number of keys."""
        listed = list(keys)
        for start in range(0, len(listed), _KEYS_A_QUERY):
            some = listed[start : start + _KEYS_A_QUERY]
            yield from self.rows(f"{statement} ({_places(some)})", *values, *some)

    def stored(self, entry_id: str) -> str | None:
        text: str | None = self._value("SELECT body FROM reflectory_entries WHERE id = ?", _column(entry_id))
        return text

    def page(self, kind: Kind, after: int | None, newest_first: bool = False) -> list[tuple[int, str]]:
        beyond, order, start = ("<", "DESC", 2**62) if newest_first else (">", "ASC", 0)
        return self.rows(
            f"SELECT seq, body FROM reflectory_entries WHERE kind = ? AND seq {beyond} ? "
            f"ORDER BY seq {order} LIMIT {PAGE}",
            kind,
            start if after is None else after,
        )

    def texts(self, kind: Kind, *, newest_first: bool = False) -> Iterator[str]:
        return (text for _, text in paged(partial(self.page, kind, newest_first=newest_first)))

    def write(self, kind: Kind | None, doc: Doc) -> None:
        key, text, facts = _column(doc["id"]), encode(doc), facts_of(doc)
        run = None if facts.key is None else digest(facts.key)
        if old := self.rows("SELECT seq, body FROM reflectory_entries WHERE id = ?", key):
            seq, before = old[0]
            self.do("UPDATE reflectory_entries SET run = ?, body = ? WHERE seq = ?", run, text, seq)
            self._index(seq, key, facts_of(json.loads(before)), facts)
            return
        if kind is None:
            raise no_kind(doc["id"])
        insert = "INSERT INTO reflectory_entries (id, kind, run, body) VALUES (?, ?, ?, ?) RETURNING seq"
        self._index(self._value(insert, key, kind, run, text), key, Facts(), facts)
        self.reserve(kind, number_of(doc["id"]))

    def remove(self, entry_id: str) -> None:
        [(seq, body)] = self.rows("DELETE FROM reflectory_entries WHERE id = ? RETURNING seq, body", _column(entry_id))
        self._index(seq, _column(entry_id), facts_of(json.loads(body)), Facts())

    def add_all(self, kind: Kind, entries: Iterable[Mapping[str, object]]) -> None:
        self._in_bulk = True
        try:
            super().add_all(kind, entries)
        finally:
            self._in_bulk = False
        self._post()

    def last_number(self, kind: Kind) -> int:
        return int(self._value("SELECT highest FROM reflectory_numbers WHERE kind = ?", kind) or 0)

    def reserve(self, kind: Kind, number: int) -> None:
        self.do(
            "INSERT INTO reflectory_numbers VALUES (?, ?) ON CONFLICT (kind) "
            "DO UPDATE SET highest = excluded.highest WHERE excluded.highest > reflectory_numbers.highest",
            kind,
            number,
        )

    def envelope(self, name: str) -> Doc | None:
        text = self._value("SELECT body FROM reflectory_envelopes WHERE name = ?", name)
        return None if text is None else dict(json.loads(text))

    def set_envelope(self, name: str, envelope: Doc) -> None:
        upsert = "INSERT INTO reflectory_envelopes VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET body = excluded.body"
        self.do(upsert, name, encode(envelope))

    def mark(self, key: str) -> Doc | None:
        text = self._value("SELECT body FROM reflectory_marks WHERE name = ?", _column(key))
        return None if text is None else dict(json.loads(text))

    def set_mark(self, key: str, mark: Doc | None) -> None:
        if mark is None:
            self.do("DELETE FROM reflectory_marks WHERE name = ?", _column(key))
            return
        upsert = "INSERT INTO reflectory_marks VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET body = excluded.body"
        self.do(upsert, _column(key), encode(mark))

    def marks(self) -> dict[str, Doc]:
        return {_uncolumn(key): json.loads(text) for key, text in self.rows("SELECT name, body FROM reflectory_marks")}

    def linking_ids(self, entry_id: str) -> list[str]:
        query = "SELECT id FROM reflectory_links JOIN reflectory_entries USING (seq) WHERE target = ? ORDER BY seq"
        return [_uncolumn(key) for (key,) in self.rows(query, digest(entry_id))]

    def run(self, run_id: str) -> Doc | None:
        rows = sorted(self.rows("SELECT seq, body FROM reflectory_entries WHERE run = ?", digest(run_id)))
        return next((doc for _, text in rows if StoredRun(doc := read_doc(text)).key == run_id), None)

    def in_line(self, line: int, after: int, limit: int | None) -> list[Doc]:
        rows = self.rows(
            "SELECT (SELECT body FROM reflectory_entries e WHERE e.seq = q.seq) FROM reflectory_queue q "
            "WHERE line = ? AND number > ? ORDER BY number, seq LIMIT ?",
            line,
            after,
            2**62 if limit is None else min(limit, 2**62),
        )
        return [read_doc(text) for (text,) in rows if text is not None]  # None: it was deleted by hand.

    def tallies(self, space: int) -> dict[str, Tally]:
        rows = self.rows("SELECT name, tries, wins, tokens FROM reflectory_tallies WHERE space = ?", space)
        return {_uncolumn(name): (tries, wins, tokens) for name, tries, wins, tokens in rows if tries}

    def frequencies(self, space: int, terms: Collection[str]) -> dict[str, int]:
        named = {_term_key(space, term): term for term in terms}
        rows = self._among("SELECT term, topics FROM reflectory_terms WHERE term IN", named)
        return {named[key]: count for key, count in rows}

    def topics(self, space: int, term: str, limit: int) -> list[int]:
        query = "SELECT topic FROM reflectory_postings WHERE term = ? ORDER BY topic DESC LIMIT ?"
        return [topic for (topic,) in self.rows(query, _term_key(space, term), limit)]

    def cards(self, topics: Collection[int]) -> list[Card]:
        if not topics:
            return []
        rows = self.rows(
            "SELECT (SELECT body FROM reflectory_cards c WHERE c.topic = t.topic "
            f"ORDER BY standing DESC, seq DESC LIMIT 1) FROM reflectory_topics t WHERE topic IN ({_places(topics)})",
            *topics,
        )
        return [Card(*json.loads(text)) for (text,) in rows]

    def standing(self, topic: int) -> Card | None:
        return self._topic(topic)[1]

    def changes(self, space: int, since: Position | None, newest: int | None) -> Changes:
        head = self.rows(f"SELECT epoch, version {_LAST_NOTE}", space)
        position = Position(*head[0]) if head else EMPTY
        if position == since:
            return Changes(position, False, {})
        select = "SELECT id, body FROM reflectory_notes WHERE space = ? AND"
        if since and since.epoch == position.epoch and since.version < position.version:
            afresh, rows = False, self.rows(f"{select} version > ? ORDER BY version", space, since.version)
        else:
            most = position.version if newest is None else newest
            afresh, rows = True, self.rows(f"{select} body IS NOT NULL ORDER BY version DESC LIMIT ?", space, most)
            rows.reverse()
        return Changes(position, afresh, {_uncolumn(key): body for key, body in rows})

    def sweep_notes(self) -> None:
        """Where more notes have gone than are left, drop their rows. The followers of such a space start afresh."""
        for (space,) in self.rows(
            "SELECT space FROM reflectory_notes GROUP BY space HAVING COUNT(*) > 2 * COUNT(body)"
        ):
            self.do("DELETE FROM reflectory_notes WHERE space = ? AND body IS NULL", space)
            self.do("UPDATE reflectory_notes SET epoch = ? WHERE space = ?", secrets.randbits(63), space)

    def vectors(self, model: str, keys: Collection[int]) -> dict[int, bytes]:
        return dict(self._among("SELECT card, vector FROM reflectory_vectors WHERE model = ? AND card IN", keys, model))

    def keep_vectors(self, model: str, vectors: Mapping[int, bytes]) -> None:
        self._each(
            "INSERT INTO reflectory_vectors VALUES (?, ?, ?) "
            "ON CONFLICT (card, model) DO UPDATE SET vector = excluded.vector",
            [(key, model, vector) for key, vector in vectors.items()],
        )

    def count_vectors(self) -> int:
        return int(self._value("SELECT COUNT(*) FROM reflectory_vectors"))

    def _drop_vectors(self, keys: Iterable[int]) -> None:
        self._each("DELETE FROM reflectory_vectors WHERE card = ?", [(key,) for key in keys])

    def _facts(self) -> Iterator[tuple[int, str, Facts]]:
        for kind in KINDS:
            for seq, text in paged(partial(self.page, kind)):
                doc = json.loads(text)
                yield seq, _column(str(doc.get("id"))), facts_of(doc)

    def reindex(self) -> None:
        for table in INDEX_TABLES:
            self.do(f"DELETE FROM {table}")
        unused = {key for (key,) in self.rows("SELECT card FROM reflectory_vectors")}
        for seq, key, facts in self._facts():
            self._index(seq, key, Facts(), facts)
            unused.difference_update(card.vector_key for card in facts.cards if unused)
        self._drop_vectors(unused)

    def index_is_stale(self) -> bool:
        """Whether it offers other cards, notes or lines than the entries do, as after an UPDATE or DELETE by hand."""
        derived = 0
        for seq, _, facts in self._facts():
            offered = (*map(encode, facts.cards), *dict(facts.notes).values(), *((line, seq) for line in facts.lines))
            derived += sum(map(hash, offered))
        query = "SELECT body FROM reflectory_cards UNION ALL SELECT body FROM reflectory_notes WHERE body IS NOT NULL"
        stored = sum(hash(text) for (text,) in self._connection.execute(query))
        return derived != stored + sum(map(hash, self._connection.execute("SELECT line, seq FROM reflectory_queue")))

    def _index(self, seq: int, key: str, was: Facts, now: Facts) -> None:
        gone, new = was.links - now.links, now.links - was.links
        self._each("DELETE FROM reflectory_links WHERE target = ? AND seq = ?", [(digest(to), seq) for to in gone])
        self._each("INSERT INTO reflectory_links VALUES (?, ?)", [(digest(to), seq) for to in new])
        left, joined = (
            [(line, number_of(key), seq) for line in a.lines - b.lines] for a, b in ((was, now), (now, was))
        )
        self._each("DELETE FROM reflectory_queue WHERE line = ? AND number = ? AND seq = ?", left)
        self._each("INSERT INTO reflectory_queue VALUES (?, ?, ?) ON CONFLICT DO NOTHING", joined)
        if was.tallies != now.tallies:
            self._each(
                "INSERT INTO reflectory_tallies AS t VALUES (?, ?, ?, ?, ?) ON CONFLICT (space, name) DO UPDATE SET "
                "tries = t.tries + excluded.tries, wins = t.wins + excluded.wins, tokens = t.tokens + excluded.tokens",
                [
                    (space, _column(name), *(sign * count for count in tally))
                    for sign, facts in ((-1, was), (1, now))
                    for space, name, tally in facts.tallies
                ],
            )
        for space, note in renoted(was, now).items():
            self.do(_PUT_NOTE, space, key, space, secrets.randbits(63), space, note)
        if was.cards != now.cards:
            former = [self._drop_card(seq, card) for card in was.cards]
            former += [self._add_card(seq, card) for card in now.cards]
            self._drop_vectors(card.vector_key for card in filterfalse(self.stands, filter(None, former)))

    def _topic(self, key: int) -> tuple[Any, Card | None]:
        """The number of a `Card.topic`, and the card that stands for it."""
        topic = self._value("SELECT topic FROM reflectory_topics WHERE digest = ?", key)
        return topic, None if topic is None else self._best(topic)

    def _best(self, topic: int) -> Card | None:
        query = "SELECT body FROM reflectory_cards WHERE topic = ? ORDER BY standing DESC, seq DESC LIMIT 1"
        return None if (text := self._value(query, topic)) is None else Card(*json.loads(text))

    def _add_card(self, seq: int, card: Card) -> Card | None:
        """Like `_drop_card`, it returns the card that stood for the topic before."""
        topic, was = self._topic(card.topic)
        if topic is None:
            topic = self._value("INSERT INTO reflectory_topics (digest) VALUES (?) RETURNING topic", card.topic)
        self.do("INSERT INTO reflectory_cards VALUES (?, ?, ?, ?)", topic, _column(card.rank), seq, encode(card))
        self._repost(card.space, topic, was, self._best(topic) if was else card)
        return was

    def _drop_card(self, seq: int, card: Card) -> Card | None:
        topic, was = self._topic(card.topic)
        self.do(
            "DELETE FROM reflectory_cards WHERE topic = ? AND standing = ? AND seq = ?", topic, _column(card.rank), seq
        )
        if (now := self._best(topic)) is None:
            self.do("DELETE FROM reflectory_topics WHERE topic = ?", topic)
        self._repost(card.space, topic, was, now)
        return was

    def _repost(self, space: int, topic: int, was: Card | None, now: Card | None) -> None:
        gone, new = reposted(was, now)
        for term in new:
            self._unposted[space, term].append(topic)
        if gone or not self._in_bulk:
            self._post()
        keys = [(_term_key(space, term),) for term in gone]
        self._each("DELETE FROM reflectory_postings WHERE term = ? AND topic = ?", [(*key, topic) for key in keys])
        self._each("UPDATE reflectory_terms SET topics = topics - 1 WHERE term = ?", keys)
        self._each("DELETE FROM reflectory_terms WHERE term = ? AND topics <= 0", keys)

    def _post(self) -> None:
        """In the order of the index, so that a large change writes each of its pages once."""
        terms = sorted((_term_key(*term), topics) for term, topics in self._unposted.items())
        self._unposted.clear()
        postings = [(key, topic) for key, topics in terms for topic in topics]
        self._each("INSERT INTO reflectory_postings VALUES (?, ?) ON CONFLICT DO NOTHING", postings)
        self._each(
            "INSERT INTO reflectory_terms AS t VALUES (?, ?) "
            "ON CONFLICT (term) DO UPDATE SET topics = t.topics + excluded.topics",
            [(key, len(topics)) for key, topics in terms],
        )
