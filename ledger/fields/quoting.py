"""Where the sources say a value, in its own spelling or in another."""

import bisect
import contextlib
import functools
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from reflectory.ledger.fields.keys import Field, name_in_words
from reflectory.ledger.numerals import UNSPACED, number_in, numbers_in

Span = tuple[int, int]

_WORD = re.compile(rf"[{UNSPACED}]|\d+|(?:[^\W\d_{UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+")
_BEFORE_A_SUM = re.compile(r"\b[A-Za-z]{1,3}\.?(?=\d[\d,]{0,20}[.,]\d\d\b)|\.{2,}")
"""A currency or a row of dots, as in "RM9.00" or "Total....9.00"."""
_MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTHS = {name: number for number, name in enumerate(_MONTH_NAMES.split(), 1)}
_MONTH, _DAY = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}", r"\d\d?(?:st|nd|rd|th)?"
DATE = re.compile(
    rf"(?<![\d.])(?:\d{{1,4}}[-/.年]\d\d?[-/.月]\d{{1,4}}日?|{_DAY}(?: of |\.? ?|[-/]){_MONTH}[.,]? ?[-/]?\d{{2,4}}"
    rf"|\b{_MONTH}\.? {_DAY},? \d{{4}})(?!\d)",
    re.IGNORECASE,
)
_MOST_PLACES, _MOST_TRIES, _LEAD_CHARS = 6, 60, 40
_BETWEEN = "\n\n"


class Quote(NamedTuple):
    """`places` has up to a few spans at which the sources say a value, with the likeliest first."""

    places: list[Span]
    text: str


def words_in(text: str) -> list[str]:
    """Its words and figures, without case or accents."""
    return [_folded(word) for word in _WORD.findall(text)]


class Sources:
    """The texts that a record was read from, as one. It takes time in proportion to them, and little for each value."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.text = _BETWEEN.join(texts)
        found = list(_WORD.finditer(self.text))
        self.words, self.spans = [_folded(each[0]) for each in found], [each.span() for each in found]
        self._starts = [start for start, _ in self.spans]
        self._offsets = list(itertools.accumulate(map(len, self.words), initial=0))
        self._letters = "".join(self.words)

    def quotes(self, fields: Iterable[Field]) -> dict[str, Quote]:
        """By key. A value in a line is looked for from where the one before it stood."""
        quotes, reached = {}, 0
        for field in fields:
            is_in_a_line = any(isinstance(step, int) for step in field.path)
            name = [step for step in field.path if isinstance(step, str)][-1:]
            cues = () if is_in_a_line or not name else words_in(name_in_words(name[0]))
            if quote := self.quote(field.value, cues=cues, start=reached if is_in_a_line else 0):
                quotes[field.key] = quote
                reached = quote.places[0][0] + 1 if is_in_a_line else reached
        return quotes

    def quote(self, value: Any, *, cues: Collection[str] = (), start: int = 0) -> Quote | None:
        """Of several places, one that follows a word of `cues` comes first, and then the next from `start`."""
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            return None
        places = list(itertools.islice(self._places(value, start), _MOST_PLACES))
        places.sort(key=lambda place: not set(cues).intersection(words_in(self.lead_of(place))))
        return Quote(places, self.text[slice(*places[0])]) if places else None

    def lead_of(self, place: Span) -> str:
        """What stands before a place: on its line or, if that has no word, on the line above too."""
        lead = self.text[max(place[0] - _LEAD_CHARS, 0) : place[0]]
        lines = (re.sub(r"^\S*", "", lead) if place[0] > _LEAD_CHARS else lead).split("\n")
        return "\n".join(lines[-1:] if any(map(str.isalpha, lines[-1])) else lines[-2:])

    def passage(self, quote: Quote) -> str:
        """A quote between the words that lead to it and those that follow on its line."""
        place = quote.places[0]
        rest = self.text[place[1] : place[1] + _LEAD_CHARS].partition("\n")[0]
        return " ".join((self.lead_of(place) + quote.text + rest).split())

    def covered(self, place: Span) -> range:
        """The places in `words` of those that a span holds."""
        return range(bisect.bisect_left(self._starts, place[0]), bisect.bisect_left(self._starts, place[1]))

    @functools.cached_property
    def vocabulary(self) -> frozenset[str]:
        return frozenset(self.words)

    def _places(self, value: str | float, start: int) -> Iterator[Span]:
        """A number is never matched by its digits alone, since 900 is not 9.00."""
        if (number := number_in(value)) is not None:
            return _from(self._numbers.get(abs(number), []), start)
        text = str(value).strip()
        if (first := next(spelt := self._spelt(text, start), None)) is not None:
            return itertools.chain([first], spelt)
        days = _days_of(written[0]) if (written := DATE.match(text)) else []
        return _from(self._days.get(days[0], []), start) if days else iter(())

    def _spelt(self, text: str, start: int) -> Iterator[Span]:
        """Whole words with the same letters and digits, whatever stands between them."""
        if not (letters := "".join(words_in(text))):
            return
        middle = self._offsets[bisect.bisect_left(self._starts, start)]
        for at, end in ((middle, len(self._letters)), (0, middle + len(letters) - 1)):
            for _ in range(_MOST_TRIES):
                if (at := self._letters.find(letters, at, end)) < 0:
                    break
                first, after = (bisect.bisect_left(self._offsets, edge) for edge in (at, at + len(letters)))
                if (self._offsets[first], self._offsets[after]) == (at, at + len(letters)):
                    yield self._with_marks(self.spans[first][0], self.spans[after - 1][1], text)
                at += 1

    def _with_marks(self, start: int, end: int, value: str) -> Span:
        """With the signs at its ends that the value has too, as in "(M)" or "Ltd."."""
        found = list(_WORD.finditer(value))
        head, tail = value[: found[0].start()], value[found[-1].end() :]
        has_head, has_tail = self.text.endswith(head, 0, start), self.text.startswith(tail, end)
        return start - len(head) if has_head else start, end + len(tail) if has_tail else end

    @functools.cached_property
    def _numbers(self) -> dict[Decimal, list[Span]]:
        text = _BEFORE_A_SUM.sub(lambda found: " " * len(found[0]), self.text)
        places: defaultdict[Decimal, set[Span]] = defaultdict(set)
        for number, span in numbers_in(text):
            places[abs(number)].add(span)
        return {number: sorted(spans) for number, spans in places.items()}

    @functools.cached_property
    def _days(self) -> dict[date, list[Span]]:
        places: defaultdict[date, list[Span]] = defaultdict(list)
        for found in DATE.finditer(self.text):
            for day in _days_of(found[0]):
                places[day].append(found.span())
        return places


def _from(places: Sequence[Span], start: int) -> Iterator[Span]:
    first = bisect.bisect_left(places, (start, 0))
    return (places[(first + step) % len(places)] for step in range(len(places)))


def days_in(text: str) -> list[date]:
    """Each day that a text may mean, if all of it is a date."""
    return _days_of(text) if DATE.fullmatch(text) else []


def _days_of(written: str) -> list[date]:
    """Each day that a date may mean. 3/4/2027 is in April or in March."""
    figures, name = re.findall(r"\d+", written), re.search(_MONTH, written, re.IGNORECASE)
    if name:
        readings = [(figures[1], str(_MONTHS.get(name[0][:3].casefold(), 0)), figures[0])]
    else:
        one, two, three = figures
        readings = [(one, two, three)] if len(one) == 4 else [(three, two, one), (three, one, two), (one, two, three)]
    days = []
    for year, month, day in readings:
        with contextlib.suppress(ValueError):
            days.append(date(int(year) + 2000 if len(year) <= 2 else int(year), int(month), int(day)))
    return list(dict.fromkeys(days))


def _folded(word: str) -> str:
    if word.isascii():
        return word.lower()
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word)).casefold() or word
