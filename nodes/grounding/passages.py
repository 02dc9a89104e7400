"""One source, ready to be asked about many statements. Making it takes time in proportion to its length."""

import calendar
import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from reflectory.ledger.answers import structure_in
from reflectory.ledger.fields.keys import Path, fields_in, name_in_words
from reflectory.ledger.fields.quoting import words_in
from reflectory.ledger.terms import FILLERS, stems
from reflectory.nodes.grounding import facts

_PASSAGE = re.compile(r"\S.{0,600}?(?:(?<![A-Z.])[.!?][\"'”)]*(?=\s|[A-Z]|$)|[。！？]|$)|\S.{0,600}", re.MULTILINE)
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)T")
_COMMON = 200
"""A word in more passages than this does not help to find one."""

_WEEKDAYS, _ENDINGS = set(calendar.day_name), ("", "en", "er")


class Passage(NamedTuple):
    source: int
    place: int
    text: str


class Source:
    def __init__(self, text: str) -> None:
        self.text = text = _in_words(text)
        self.passages = _PASSAGE.findall(text)
        self._stems_of_each = [set(content_of(passage)) for passage in self.passages]
        self.stems: set[str] = set().union(*self._stems_of_each)
        self._having: dict[str, list[int]] = {}

    def having(self, stem: str) -> Sequence[int]:
        """The places of the passages that have a stem."""
        if stem in self.stems and stem not in self._having:
            self._having[stem] = [place for place, own in enumerate(self._stems_of_each) if stem in own]
        return self._having.get(stem, ())

    @functools.cached_property
    def numbers(self) -> set[Decimal]:
        """A negative one is there without its sign too, as in "owes 50"."""
        written = {each for numbers in self.units.values() for number in numbers for each in (number, abs(number))}
        return facts.implied_in(self.text) | written

    @functools.cached_property
    def units(self) -> dict[str, set[Decimal]]:
        """The numbers that it has before each word."""
        units: defaultdict[str, set[Decimal]] = defaultdict(set)
        for figure in facts.figures_in(self.text):
            units[figure.unit] |= figure.readings
        return dict(units)

    @functools.cached_property
    def moments(self) -> set[tuple[object, ...]]:
        """A whole date is there as its day and month too."""
        readings = {reading for moment in facts.moments_in(self.text)[0] for reading in moment.readings}
        return readings | {each[1:] for each in readings if len(each) == 3 and each[0] != "at"}

    @functools.cached_property
    def _letters(self) -> str:
        return f" {' '.join(words_in(self.text))} "

    def has_name(self, name: str) -> bool:
        """Also as initials, or in another form, as "Mexican" is of "Mexico"."""
        if name.removesuffix("s").isupper() and name.removesuffix("s") in self._initials:
            return True
        if name in _WEEKDAYS and name[:3].lower() in self.stems:
            return True
        return all(
            any(stem + ending in self.stems for ending in _ENDINGS) or (len(stem) > 4 and stem[:-1] in self._starts)
            for stem in content_of(name)[:1]
        )

    @functools.cached_property
    def _starts(self) -> set[str]:
        return {stem[:cut] for stem in self.stems for cut in (4, 5)}

    @functools.cached_property
    def _initials(self) -> str:
        """Those of each run of capitalised words."""
        runs = re.findall(r"\b[A-Z][a-z]*\.?(?: ?(?:(?:of|and|for|the|-) )?[A-Z][a-z]*\.?){1,7}", self.text)
        return " ".join({"".join(filter(str.isupper, run)) for run in runs})

    def says(self, quotation: str) -> bool:
        """Whether it has these very words, whatever their case and punctuation."""
        return bool(words := words_in(quotation)) and f" {' '.join(words)} " in self._letters


def _in_words(text: str) -> str:
    """JSON, as a tool gives it, becomes a line for each record, with its names in words and no escapes."""
    if not text.startswith(("{", "[")) or (value := structure_in(text)) is None:
        return text
    lines: defaultdict[Path, list[str]] = defaultdict(list)
    for field in (each for each in fields_in(value) if each.filling == "filled"):
        name = [name_in_words(step).replace("_", " ") for step in field.path if isinstance(step, str)]
        said = _MOMENT.sub(r"\1 ", str(field.value))
        lines[field.path[:-1]].append(f"{' '.join(name)}: {said}" if name else said)
    return "\n".join("; ".join(each) for each in lines.values()) or text


def content_of(text: str) -> list[str]:
    """The stems that carry its meaning, in order."""
    return [stem for stem in stems(text) if stem not in FILLERS]


def around(sources: Sequence[Source], passages: Iterable[Passage], reach: int) -> dict[int, str]:
    """For each source, those of the passages that are its own, with the `reach` before them and the one after."""
    kept: defaultdict[int, set[int]] = defaultdict(set)
    for each in passages:
        kept[each.source].update(range(max(each.place - reach, 0), each.place + 2))
    texts = {
        at: [text for place in sorted(kept[at]) for text in sources[at].passages[place : place + 1]] for at in kept
    }
    return {at: "\n".join(texts[at]) for at in sorted(texts)}


def nearest(sources: Sequence[Source], among: Iterable[int], said: Iterable[str], count: int) -> list[Passage]:
    """The passages that have most of some stems, the rarest counting most. Each adds what those before it lack."""
    places = list(among)
    holders = {stem: [(at, place) for at in places for place in sources[at].having(stem)[:_COMMON]] for stem in said}
    found: list[Passage] = []
    weights = {stem: 1 / math.sqrt(len(having)) for stem, having in holders.items() if having}
    while len(found) < count:
        scores: defaultdict[tuple[int, int], float] = defaultdict(float)
        for stem, weight in weights.items():
            for holder in holders[stem]:
                scores[holder] += weight
        if not (
            left := {holder: score for holder, score in scores.items() if holder not in {each[:2] for each in found}}
        ):
            break
        at, place = max(left, key=lambda holder: left[holder])
        found.append(Passage(at, place, sources[at].passages[place]))
        weights = {stem: weight / 4 if (at, place) in holders[stem] else weight for stem, weight in weights.items()}
    return found
