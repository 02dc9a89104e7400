"""A call, described for precedent: its shape, where its arguments came from, and the words for what it may lack."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from reflectory.ledger.decisions import ToolCall
from reflectory.ledger.numerals import number_in
from reflectory.ledger.terms import FILLERS, terms
from reflectory.ledger.text import clip
from reflectory.ledger.trust.shapes import WHOLE, Gap, Part, Shape, key_for, size_of, size_of_day
from reflectory.nodes.origins import telling
from reflectory.nodes.origins.composed import composed
from reflectory.nodes.origins.finding import Finding, Known, Path, find, find_within, leaves, other_readings
from reflectory.nodes.origins.identifiers import is_identifier
from reflectory.nodes.origins.origin import Origin
from reflectory.nodes.origins.picks import Fact, Picks
from reflectory.nodes.origins.records import Record
from reflectory.nodes.origins.spelling import is_date, plain

_DEEPEST = 2
"""How many look-ups are followed back, each for the arguments of the next."""

_MOST_READINGS = 10

_FEWEST_WORDS = 2
"""A task with fewer, such as "Yes, please", is known by the message before it."""


class Description:
    """Of one call. `origins` are in the order in which they became known, with the task first.

    `clean` takes the secrets out of a value, since even a digest would give a short one away.
    """

    def __init__(self, origins: Sequence[Origin], clean: Callable[[Any], Any]) -> None:
        self._known = [Known(origin, place) for place, origin in enumerate(origins)]
        self._said = [each for each in self._known if each.origin.kind == "task"]
        self._clean, self._picks = clean, Picks("\n".join(each.origin.text for each in self._said), clean)
        self._parts: dict[int, Part] = {}
        self._sentences: dict[tuple[str, int, int], Callable[[], str]] = {}
        self._answers: dict[tuple[int, int], dict[int | None, str]] = {}
        """By part and question, a sentence for each answer. Values that share a part may differ in it."""
        self._followed: set[Known] = set()
        self._pieces: list[Finding] = []
        self.findings: list[Finding] = []

    def of_call(self, call: ToolCall, version: object, defaults: Sequence[str], earlier: Sequence[ToolCall]) -> Shape:
        """`defaults` names the arguments that the model left out. `earlier` has the run's other calls of the tool."""
        return self._shape(call, version, earlier, find(call.args, self._known, defaults))

    def other_shapes(self, call: ToolCall, version: object, earlier: Sequence[ToolCall]) -> Iterator[Shape]:
        """The same call, with the figures of an argument or two read in another way that is also true of them."""
        readings: dict[tuple[str, str], dict[Path, Finding]] = {}
        for finding in self.findings:
            for other in other_readings(finding, self._known):
                readings.setdefault((_slot(other.path), other.where), {})[other.path] = other
        pairs = (one | two for one, two in itertools.combinations(readings.values(), 2) if not one.keys() & two.keys())
        for changed in itertools.islice(itertools.chain(readings.values(), pairs), _MOST_READINGS):
            findings = [changed.get(each.path, each) for each in self.findings]
            yield copy.copy(self)._shape(call, version, earlier, findings)

    def _shape(self, call: ToolCall, version: object, earlier: Sequence[ToolCall], findings: list[Finding]) -> Shape:
        self.findings, self._parts, self._sentences, self._followed, self._pieces = findings, {}, {}, set(), []
        self._answers = {}
        facts = self._add(self.findings, "", _DEEPEST)
        for path, items in _lists_in(call.args):
            count, distinct = len(items), [_distinct(path, items)]
            said = f"{telling.named(path)} has {count:,} {'item' if count == 1 else 'items'}"
            self._note(key_for("length", _slot(path)), functools.partial(str, said), amount=count, facts=distinct)
        number, is_repeat = len(earlier) + 1, any(repeats(call.args, each.args) for each in earlier)
        facts += [
            Fact(("new",), not is_repeat or None, "The run has asked for this call before"),
            Fact(("first",), not earlier or None, f"This is call {number} of `{call.tool}` in one run"),
            *(Fact(("looked", tool), True, "") for tool in self.tools_used - {call.tool}),
        ]
        self._note(WHOLE, lambda: f"This is call {number} of `{call.tool}` in one run", amount=number, facts=facts)
        args, wording = key_for(self._clean(call.args)), self._wording(call.args)
        return Shape(version=key_for(version), args=args, wording=wording, parts=self._parts)

    def of_no_call(self, *, has_acted: bool) -> Shape:
        """For a run that only looked things up: what it looked at, and which switches were on in what it found.

        If an earlier turn `has_acted`, a short task such as "Thanks" asks for nothing that the turn did.
        """
        seen = {
            (each.origin.tool, name)
            for each in self._known
            if each.origin.tool
            for name in ["", *(on for record in each.records for on in self._picks.spoken_of(record))]
        }
        found = {(each.origin.tool, bool(each.records)) for each in self._known if each.origin.tool}
        return Shape(args=key_for(sorted(seen), sorted(found)), wording=self._wording({}, may_follow_up=not has_acted))

    @property
    def origins(self) -> dict[str, str]:
        return telling.by_argument([*self.findings, *self._pieces], self._picks)

    def about(self, gaps: Sequence[Gap]) -> Iterator[tuple[Gap, str | None]]:
        """The gaps, each with how the call is in that respect. That is None where the run lacks something.

        Of the traits that one record lacks, only the plainest is told: what it is, before where it stands.
        """
        order = {key: place for place, key in enumerate([*self._sentences, *(("trait", *at) for at in self._answers)])}
        for _, same in itertools.groupby(gaps, lambda gap: (gap.kind, gap.part)):
            told = [(gap, self._how(gap)) for gap in same]
            gap, how = min(told, key=lambda each: len(order) if each[1] is None else order[each[0][:3]])
            if how is not None:
                yield gap, how
            elif gap.part == WHOLE:
                yield gap, None
            elif all(each.kind == "trait" for each in gaps if each.part == gap.part):
                yield gap, self._sentences["part", gap.part, 0]() + ", and lacks a word, a field or a value"

    def _how(self, gap: Gap) -> str | None:
        """Of several values that share a part, it tells of the first that breaks the rule."""
        if gap.kind != "trait":
            return self._sentences[gap[:3]]() if gap[:3] in self._sentences else None
        answers = self._answers.get((gap.part, gap.detail), {})
        return next((said for answer, said in answers.items() if answer != gap.usual), None)

    @property
    def tools_used(self) -> set[str]:
        return {each.origin.tool for each in self._known} - {""}

    def _add(self, findings: Sequence[Finding], look_up: str, depth: int) -> list[Fact]:
        """Note a part for each finding, and for the arguments of the look-ups behind it. Gives each argument's way."""
        ways: dict[str, dict[str, Finding]] = {}
        for finding in findings:
            slot, way = _slot(finding.path), _way(finding)
            ways.setdefault(slot, {}).setdefault(way, finding)
            is_own = finding.where in ("nowhere", "switch", "instructions")
            facts = list(self._facts(finding))
            if _is_composed(finding) and not look_up:
                facts += self._add_pieces(finding)
            self._note(
                key_for(look_up, slot, way),
                functools.partial(self._sentence, finding, look_up),
                value=self._value_of(finding) if is_own and not is_date(finding.value) else None,
                amount=None if look_up else _amount_in(finding),
                facts=facts,
                name=telling.named(finding.path),
            )
            for known in {finding.known, *(place.known for place in finding.about)} - self._followed:
                if known and known.origin.tool and depth and not known.was_handed(finding.value):
                    self._followed.add(known)
                    before = [each for each in self._known if each.place < known.place or not each.origin.tool]
                    self._add(find(known.origin.handed, before), known.origin.tool, depth - 1)
        return [
            Fact(("way", slot), sorted(found), self._sentence(list(found.values())[-1], look_up))
            for slot, found in ways.items()
        ]

    def _add_pieces(self, text: Finding) -> list[Fact]:
        """What is true of the values within a text. An id or an address that nothing vouches for is a part too."""
        form, values, opening = composed(str(self._cleaned(text)))
        if values:
            said = f"{telling.named(text.path)} has the form {clip(form, 120)!r}"
            place = key_for("", _slot(text.path), _way(text)), self._value_of(text)
            self._sentences["value", *place] = functools.partial(str, said)
        facts = [Fact(("opening",), opening, f"{telling.named(text.path)} begins with {clip(opening, 80)!r}")]
        pieces = find_within(text, values, self._known)
        self._pieces += pieces
        for number, piece in enumerate(pieces):
            said = telling.origin_of(piece, self._picks)
            facts.append(Fact(("piece", number), _way(piece), said))
            facts += [each._replace(question=("piece", number, *each.question)) for each in self._facts(piece)]
            if piece.is_id and piece.where not in ("task", "person"):
                key, value = key_for("piece", _slot(text.path), _way(piece)), key_for(str(plain(piece.value)))
                self._note(key, functools.partial(str, said), value=None if piece.known else value)
            elif piece.where == "nowhere":
                facts.append(Fact(("piece", number, "is"), str(plain(piece.value)), said))
        return facts

    def _note(
        self,
        key: int,
        sentence: Callable[[], str],
        *,
        value: int | None = None,
        amount: Any = None,
        facts: Sequence[Fact] = (),
        name: str = "",
    ) -> None:
        """Add to a part. Where several values share one, it has the traits that they all have."""
        traits = {key_for(each.question): key_for(each.answer) for each in facts if each.answer is not None}
        known = self._parts.get(key, Part(traits=traits))
        size = None if amount is None else size_of_day(amount) if is_date(amount) else size_of(float(amount))
        self._parts[key] = Part(
            values=known.values if value is None else known.values | {value},
            sizes=known.sizes if size is None else known.sizes | {size},
            traits={question: answer for question, answer in known.traits.items() if traits.get(question) == answer},
        )
        told = (lambda: f"{name} is {amount if is_date(amount) else format(amount, ',')}") if name else sentence
        self._sentences.setdefault(("part", key, 0), sentence)
        self._sentences.setdefault(("value", key, value or 0), sentence)
        self._sentences.setdefault(("size", key, size or 0), told)
        for each in facts:
            question = key_for(each.question)
            self._answers.setdefault((key, question), {}).setdefault(traits.get(question), each.said)

    def _facts(self, finding: Finding) -> Iterator[Fact]:
        for known, picked in finding.about:
            for record in picked.lineage:
                subject = self._subject(record, known)
                was_chosen = finding.where == "field" and finding.known is known
                for question, answer, said in self._picks.facts(record, was_chosen=was_chosen):
                    yield Fact((known.origin.tool, record.path, *question), answer, f"{subject} {said}")

    def _subject(self, record: Record, known: Known) -> str:
        return f"{clip(self._picks.name_of(record) or 'The record', 80)} from {telling.source_of(known)}"

    def _sentence(self, finding: Finding, look_up: str) -> str:
        return (f"In the call of `{look_up}`, " if look_up else "") + telling.origin_of(finding, self._picks)

    def _value_of(self, finding: Finding) -> int:
        value = self._cleaned(finding)
        return key_for(str(plain(composed(str(value)).form if _is_composed(finding) else value)))

    def _cleaned(self, finding: Finding) -> Any:
        name = next((key for key in reversed(finding.path) if isinstance(key, str)), "")
        return next(iter(self._clean({name: finding.value}).values()))

    def _wording(self, args: Mapping[str, Any], *, may_follow_up: bool = True) -> frozenset[int]:
        """The task's words, less those that are values for a call. They tell what kind of task it is."""
        task, *before = self._said
        given = [args, *(each.origin.handed for each in self._known)]
        values = [str(value) for each in given for _, value in leaves(each) if isinstance(value, str)]
        words: set[str] = set()
        for each in (task, *before[-1:]) if may_follow_up else (task,):
            if len(words) < _FEWEST_WORDS:
                named = terms(" ".join(value for value in values if each.text.holds(value)), whole=True)
                words |= {word for word in terms(self._clean(each.origin.text)) - named - FILLERS if not word.isdigit()}
        return frozenset(map(key_for, words))


def repeats(args: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Whether two calls of a tool have the same arguments, or are about the same ids."""
    ids = _ids_in(args)
    return args == other or bool(ids and _ids_in(other) == ids)


def _slot(path: Path) -> str:
    """The same for all items of a list, and of a mapping whose keys are ids."""
    return ".".join("*" if isinstance(key, int) or key.isdigit() or is_identifier("", key) else key for key in path)


def _is_composed(finding: Finding) -> bool:
    is_text = isinstance(finding.value, str) and number_in(finding.value) is None and not is_date(finding.value)
    return is_text and finding.where == "nowhere"


def _amount_in(finding: Finding) -> Decimal | str | None:
    """A figure, or a day that the model worked out. Either may be far outside the approved ones."""
    if finding.is_id or finding.where == "default":
        return None
    return finding.value if finding.where == "nowhere" and is_date(finding.value) else number_in(finding.value)


def _way(finding: Finding) -> str:
    if finding.known is None:
        is_number = number_in(finding.value) is not None
        kind = "id" if finding.is_id else "date" if is_date(finding.value) else "number" if is_number else "text"
        return f"nowhere {kind}" if finding.where == "nowhere" else finding.where
    path = finding.record.path if finding.record else "several"
    beside = _slot(finding.beside or ())
    return repr((finding.where, finding.known.origin.tool, path, sorted(finding.fields), beside, finding.is_scaled))


def _lists_in(value: Any, path: Path = ()) -> Iterator[tuple[Path, list[Any]]]:
    if isinstance(value, list):
        yield path, value
    if isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _lists_in(item, (*path, key))


def _distinct(path: Path, items: Sequence[Any]) -> Fact:
    """Whether no two items of a list are about the same ids. Other values, such as amounts, repeat by chance."""
    places: dict[frozenset[object], int] = {}
    for place, item in enumerate(items):
        ids = frozenset(_ids_in(item, (*path, place)))
        if ids and (first := places.setdefault(ids, place)) != place:
            return Fact(("distinct",), None, f"{telling.named((*path, place))} repeats {telling.named((*path, first))}")
    return Fact(("distinct",), True, "")


def _ids_in(args: Any, within: Path = ()) -> set[object]:
    return {plain(value) for path, value in leaves(args, within) if Finding(path, value, "nowhere").is_id}
