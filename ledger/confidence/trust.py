"""What a run asks about its answers: what the ledger would say, who is worth asking, and how sure an answer is."""

import functools
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from reflectory.ledger.confidence.signals import LEDGER, REPEAT, in_order
from reflectory.ledger.index import GUESSES, VERDICTS, Card, space_of, task_key
from reflectory.ledger.learning.ranking import wording_of
from reflectory.ledger.learning.search import Query
from reflectory.ledger.stores.base import Store

if TYPE_CHECKING:  # These bring NumPy, SciPy and scikit-learn, which an agent without verdicts does not need.
    from reflectory.ledger.confidence.record import Record
    from reflectory.ledger.confidence.standing import Standing
    from reflectory.ledger.learning.vectors import VectorIndex

_RECORDS = 64
_BEHIND = 3


@dataclass(frozen=True)
class Terms:
    """Whose answers are weighed, and against what."""

    name: str
    scope: str | None
    max_error: float | None
    audit: float
    answers: str
    """The same for agents that read an answer in the same way."""
    closed: bool
    label_of: Callable[[str], str | None] = field(compare=False)
    """One text for all the ways to write an answer. None for a text that is not of the closed set."""


class Advice(NamedTuple):
    """What the confirmed examples say of a task. Without any, it is familiar and there is no answer."""

    familiar: bool = True
    support: Mapping[str, float] = {}
    signals: Mapping[str, float] = {}
    behind: Sequence[tuple[Card, float]] = ()
    """The nearest examples with the answer, and their cosines."""
    source: tuple[str, str] = (LEDGER, "")
    rejected: str | None = None
    """The answer that a person has called wrong for this very task."""


class Weighed(NamedTuple):
    confidence: float | None = None
    passed: bool = False
    doubt: str | None = None
    promising: bool = False


class Trust:
    """Threads may share one. All that it knows comes from the store, so every process comes to the same view."""

    def __init__(self, store: Store, vectors: "VectorIndex | None") -> None:
        self._store, self._embedded = store, vectors
        self._records: OrderedDict[tuple[int, str], Record] = OrderedDict()
        self._lock = threading.Lock()

    @functools.cached_property
    def _vectors(self) -> "VectorIndex":
        from reflectory.ledger.confidence.classifier import Spelling
        from reflectory.ledger.learning.vectors import VectorIndex

        return self._embedded or VectorIndex(self._store, Spelling(), stored=False)

    def clear(self) -> None:
        with self._lock:
            self._records.clear()
            vars(self).pop("_vectors", None)

    def advise(self, terms: Terms, query: Query) -> Advice:
        from reflectory.ledger.confidence.classifier import NEIGHBOURS, vote
        from reflectory.ledger.confidence.examples import rehearse

        def label_of(card: Card) -> str:
            return terms.label_of(card.text) or card.text

        vector = self._vectors.embed(asked := query.asked("example"))
        source = LEDGER, self._vectors.tag
        with self._record(terms) as record, self._vectors.confirmed(terms.name, terms.scope) as examples:
            if record.rehearsal is None or record.rehearsal.is_stale(examples):
                tried = record.tried()
                record.rehearsed(source, rehearse(examples, label_of, lambda id_: terms.closed and id_ not in tried))
            assert record.rehearsal
            familiar = record.rehearsal.familiar
            rejected = None if query.held_out else record.rejected(task_key(asked))
            cards, vectors = examples.nearest(vector, NEIGHBOURS)
        same = [place for place, card in enumerate(cards[:_BEHIND]) if wording_of(card.task) == wording_of(asked)]
        repeat = bool(same) and not query.held_out
        # What a person said of this very task stands alone, or a crowd of neighbours could outvote it.
        if not (kept := same[:1] if repeat else [place for place in range(len(cards)) if place not in same]):
            return Advice(rejected=rejected)
        cards, vectors = [cards[place] for place in kept], vectors[kept]
        cosines = (vectors * vector).sum(axis=1).tolist()
        known = repeat or cosines[0] + 1e-6 >= familiar
        if not terms.closed:
            return Advice(known)
        said = vote(vector, vectors, labels := list(map(label_of, cards)))
        behind = [(card, cosines[place]) for place, card in enumerate(cards) if labels[place] == said.label]
        source = (REPEAT, source[1]) if repeat else source
        return Advice(known, said.support, said.signals, behind[:_BEHIND], source, rejected)

    def worth_asking(self, terms: Terms, sources: Sequence[str]) -> tuple[list[bool], int]:
        """Whether each may keep the bound, and a number that differs from one run to the next."""
        with self._record(terms) as record:
            named = [(source, record.latest.get(source, "")) for source in sources]
            return [record.standing(each, terms.max_error, terms.audit).worth_asking for each in named], record.newest

    def weigh(self, terms: Terms, source: tuple[str, str], signals: Mapping[str, float], *, familiar: bool) -> Weighed:
        if terms.max_error is None:
            with self._store.read() as tx:
                if not tx.tallies(space_of(terms.name, None, VERDICTS)):
                    return Weighed()
        values = in_order(signals, source[0])
        with self._record(terms) as record:
            standing = record.standing(source, terms.max_error, terms.audit)
            unrefuted = standing.bound.promising and not (standing.changed or standing.unaudited)
            if source[0] == REPEAT and unrefuted and not standing.passes(values):  # It is no harder than a new task.
                of_new = record.standing((LEDGER, source[1]), terms.max_error, terms.audit)
                standing = of_new if of_new.passes(values) else standing
        if terms.max_error is None:
            return Weighed(standing.confidence(values))
        passed = familiar and standing.passes(values)
        doubt = _doubt(standing, terms.max_error, passed=passed, familiar=familiar)
        confidence = standing.confidence(values) if familiar else None  # No verdict was on a task like it.
        return Weighed(confidence, passed, doubt, standing.bound.promising)

    @contextmanager
    def _record(self, terms: Terms) -> Iterator["Record"]:
        from reflectory.ledger.confidence.record import Record

        key = space_of(terms.name, terms.scope, GUESSES), terms.answers
        with self._lock:
            record = self._records.pop(key, None) or Record(self._store, key[0], terms.label_of, closed=terms.closed)
            self._records[key] = record
            if len(self._records) > _RECORDS:
                self._records.popitem(last=False)
        with record.lock:
            record.catch_up()
            yield record


def _doubt(standing: "Standing", max_error: float, *, passed: bool, familiar: bool) -> str | None:
    share, count = f"{100 * max_error:g}%", f"{standing.verdicts:,} verdict{'' if standing.verdicts == 1 else 's'}"
    if passed:
        waiting = f"Too few of the latest audits have a verdict to show that at most {share} of the answers are wrong."
        return f"{waiting} Review some." if standing.unaudited else None
    if standing.bound.threshold < math.inf:
        unclear = f"Answers that are no clearer than this one are wrong too often for a bound of {share}."
        return unclear if familiar else "The task is unlike the examples in the ledger."
    since = " since the tasks or the answers changed" if standing.changed else ""
    if standing.bound.lacking is None:
        return f"By {count}{since}, more than {share} of such answers are wrong."
    return (
        f"It has {count}{since}, and needs about {standing.bound.lacking:,} more to know that at most {share} "
        "of such answers are wrong."
    )
