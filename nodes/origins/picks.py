"""What is true of a record that a call picked. What holds for every approved call is the rule that people expect."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from reflectory.ledger.numerals import number_in
from reflectory.ledger.terms import FILLERS, terms
from reflectory.nodes.origins.identifiers import is_identifier
from reflectory.nodes.origins.reading import VALUE, WORD
from reflectory.nodes.origins.records import Record
from reflectory.nodes.origins.spelling import Text, is_date, plain

_MOST_FIELDS, _LONGEST_CATEGORY, _LONGEST_NAME = 40, 40, 300
_ENDING = re.compile(r"\S*?(@[\w.-]+|\.[A-Za-z]\w{0,4})")
"""The domain of an address, or the type of a file."""


class Fact(NamedTuple):
    """One thing to ask about a record, and its `answer`. That is None for a plain no.

    `said` goes after the record's name, and tells how it is.
    """

    question: tuple[str | int, ...]
    answer: object
    said: str


class Peers:
    """The records of one list, ready to be asked about any of them."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records
        self._counts: dict[str, Counter[object]] = {}
        self._ends: dict[tuple[str, object], tuple[Any, Any]] = {}

    def sharing(self, record: Record, name: str) -> int:
        """How many have the record's value in this field."""
        if name not in self._counts:
            self._counts[name] = Counter(each.fields.get(name) for each in self._records)
        return self._counts[name][record.fields[name]]

    def ends(self, record: Record, name: str, *, among_its_like: bool) -> tuple[bool, bool]:
        """Whether the record has the least value in this field, and the greatest. Its like have its switches."""
        own, kind = _ordered(record.fields[name]), _switches(record) if among_its_like else None
        if (key := (name, (kind, type(own)))) not in self._ends:
            rivals = (each for each in self._records if kind is None or _switches(each) == kind)
            values = [value for each in rivals if type(value := _ordered(each.fields.get(name))) is type(own)]
            self._ends[key] = min(values), max(values)  # type: ignore[type-var]
        least, greatest = self._ends[key]
        return own == least, own == greatest


class Picks:
    """The facts about records, for one task. `clean` takes the secrets out of a record's fields."""

    def __init__(self, task: str, clean: Callable[[Any], Any]) -> None:
        self._task, self._words, self._clean = Text(task), terms(task) - FILLERS, clean
        self._peers = functools.cache(lambda first: Peers(first.peers))
        self._most_words_named = functools.cache(lambda first: max(map(self._words_named, first.peers)))
        self._fits = functools.cache(lambda first, name: Counter(self._fit(each, name) for each in first.peers))

    def facts(self, record: Record, *, was_chosen: bool) -> Iterator[Fact]:
        """Its place among the others counts only where the model had to choose."""
        fields = self._fields(record)
        for name, value in fields.items():
            yield from self._of_a_field(name, value)
        if not was_chosen:
            return
        peers = self._peers(record.peers[0])
        is_best = self._words_named(record) == self._most_words_named(record.peers[0])
        yield _whether(("best named",), is_best, "has fewer of the task's words than another record")
        yield _whether(("first",), record.place == 0, "is not the first")
        yield _whether(("last",), record.place == len(record.peers) - 1, "is not the last")
        for name, value in fields.items():
            if isinstance(value, bool):
                said = f"is not the only one that {_has(name, value)}"
                yield _whether(("only", name), peers.sharing(record, name) == 1, said)
            elif _is_short_text(value):
                is_best = self._fit(record, name) == max(self._fits(record.peers[0], name))
                said = f"has `{name}` {value!r}, though another's fits the task better"
                yield _whether(("best named", name), is_best, said)
            elif _ordered(value) is not None:
                for among in ("all", "its like"):
                    ends = peers.ends(record, name, among_its_like=among != "all")
                    for word, is_so in zip(_end_words(value), ends, strict=True):
                        yield _whether((word, name, among), is_so, f"does not have the {word} `{name}`")

    def how_picked(self, record: Record, source: str) -> str:
        """What sets a record apart from the others, as in "the only late one of 3 from `orders`"."""
        fields, peers, count = self._fields(record), self._peers(record.peers[0]), len(record.peers)
        if count == 1:
            return f"the only record from {source}"
        among = f"of {count:,} from {source}"
        for name in (name for name in self._reasons(fields) if name != VALUE):
            sharing = peers.sharing(record, name)
            if sharing == 1 and fields[name] is True and not name.startswith(WORD):
                return f"the only {name} one {among}"
            if sharing == 1:
                return f"the only one {among} that {_has(name, fields[name])}"
            if sharing < count:
                return f"one {among}, and like {sharing - 1:,} more it {_has(name, fields[name])}"
        for name in fields:
            if self._fit(record, name) and self._fits(record.peers[0], name)[0] == count - 1:
                return f"the only one {among} {'that' if name == VALUE else f'whose `{name}`'} the task names"
        for name, value in sorted(fields.items(), key=lambda item: not is_date(item[1])):
            if _ordered(value) is not None and not is_identifier(name, str(value)):
                least, greatest = peers.ends(record, name, among_its_like=False)
                if least != greatest:
                    return f"the one {among} with the {_end_words(value)[greatest]} `{name}`"
        return f"number {record.place + 1:,} {among}"

    def _reasons(self, fields: Mapping[str, Any]) -> list[str]:
        """The fields that may be why a record was picked: those that the task speaks of, and then the switches."""
        spoken = [
            name for name, value in fields.items() if _is_category(name, value) and self._is_spoken_of(name, value)
        ]
        switches = [name for name, value in fields.items() if isinstance(value, bool) and not name.startswith(WORD)]
        return [*spoken, *sorted(switches, key=lambda name: not fields[name])]

    def spoken_of(self, record: Record) -> list[str]:
        """The switches that are on and the categories that the task names, such as "late"."""
        fields = record.fields.items()
        return [
            name for name, value in fields if value and _is_category(name, value) and self._is_spoken_of(name, value)
        ]

    def name_of(self, record: Record) -> str | None:
        """The record's name, from the fields that hold no secret. In a sentence, redaction might not know one."""
        return replace(record, fields=self._without_secrets(record.fields)).name

    def _fields(self, record: Record) -> Mapping[str, Any]:
        return self._without_secrets(dict(islice(record.fields.items(), _MOST_FIELDS)))

    def _without_secrets(self, fields: dict[str, Any]) -> dict[str, Any]:
        cleaned = self._clean(fields)
        return {name: value for name, value in fields.items() if cleaned.get(name) == value}

    def _of_a_field(self, name: str, value: Any) -> Iterator[Fact]:
        if _is_category(name, value):
            yield Fact(("is", name), str(plain(value)), _has(name, value))
        elif (number := number_in(value)) is not None:
            yield Fact(("sign", name), (number > 0) - (number < 0), _has(name, value))
        if isinstance(value, str) and len(value) <= _LONGEST_NAME and (ending := _ENDING.fullmatch(value)):
            yield Fact(("ends", name), ending[1].casefold(), f"has a `{name}` that ends in {ending[1]!r}")
        if isinstance(value, str):
            yield _whether(("named", name), self._names(value), f"has a `{name}` that the task does not name")

    def _names(self, value: str) -> bool:
        if is_date(value) or number_in(value) is not None or len(value) > 2 * _LONGEST_CATEGORY:
            return self._task.holds(value[:10] if is_date(value) else value)
        return bool(terms(value.partition("@")[0]) & self._words)

    def _fit(self, record: Record, name: str) -> int:
        """How many words of a short text are in the task. Of two called Ann, that tells which one is meant."""
        value = record.fields.get(name)
        return len(terms(str(value).partition("@")[0]) & self._words) if _is_short_text(value) else 0

    def _words_named(self, record: Record) -> int:
        """The same for a record that was read from text, whose words have no fields."""
        return sum(self._is_spoken_of(name, True) for name in record.fields if name.startswith(WORD))

    def _is_spoken_of(self, name: str, value: Any) -> bool:
        said = name.removeprefix(WORD) if isinstance(value, bool) else str(value)
        return bool(terms(said) & self._words)


def _whether(question: tuple[str, ...], is_so: bool, otherwise: str) -> Fact:
    return Fact(question, is_so or None, otherwise)


def _is_category(name: str, value: Any) -> bool:
    if not isinstance(value, str):
        return isinstance(value, bool | None)
    return len(value) <= _LONGEST_CATEGORY and _ordered(value) is None and not is_identifier(name, value)


def _is_short_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= 2 * _LONGEST_CATEGORY and _ordered(value) is None


def _ordered(value: Any) -> Decimal | str | None:
    return value if is_date(value) else number_in(value)


def _end_words(value: Any) -> tuple[str, str]:
    return ("earliest", "latest") if is_date(value) else ("least", "greatest")


def _switches(record: Record) -> frozenset[str]:
    return frozenset(name for name, value in record.fields.items() if value is True and not name.startswith(WORD))


def _has(name: str, value: Any) -> str:
    return f"says {name.removeprefix(WORD)!r}" if name.startswith(WORD) else f"has `{name}` {value!r}"
