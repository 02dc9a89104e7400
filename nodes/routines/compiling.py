"""From the outlines of one kind of task to a program."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.tools import BaseTool

from reflectory.ledger.numerals import number_in
from reflectory.ledger.terms import terms
from reflectory.nodes.origins.identifiers import words_of
from reflectory.nodes.origins.reading import WORD
from reflectory.nodes.origins.spelling import is_date, plain
from reflectory.nodes.plans import arguments
from reflectory.nodes.plans.routine import EACH, Argument, Blank, Call, Condition, Example, Pick, Program, Source
from reflectory.nodes.routines import fitting, rules, wording
from reflectory.nodes.routines.outlining import Outline, is_extra, last_of, stray_dates, unused
from reflectory.nodes.routines.results import gist_of, wrapping_of
from reflectory.nodes.routines.sketching import (
    Copied,
    Step,
    Taken,
    Unexplained,
    UnfitError,
    is_word,
    likeliest,
    spelling,
)

_FEWEST_WORDS_OF_A_SENTENCE = 4
_NUMBERS = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_COUNT = rf"\b([2-9]|[1-9]\d+|{'|'.join(_NUMBERS)})\b(?! (?:minute|hour|day|week|month|year))"
_IN_WORDS = re.compile(rf"\b(?:{'|'.join(_NUMBERS)})\b", re.IGNORECASE)
_PAGE = re.compile(rf"(?:at most|up to|first|top|maximum of|limited to) {_COUNT}|{_COUNT} (?:newest|latest|most|best)")
_LIMITS = ("limit", "max_results", "page_size", "per_page", "top_k")


class Compiler:
    """`outlines` have one structure, the newest first. `idle` are examples of such tasks that found nothing to do.

    It `is_wary` if a person has objected to a run of the routine, since its rule may then lack a condition.
    """

    def __init__(
        self, outlines: Sequence[Outline], idle: Sequence[Outline], tools: Mapping[str, BaseTool], *, is_wary: bool
    ) -> None:
        self._outlines, self._idle, self._tools, self._first = outlines, idle, tools, outlines[0]
        self._blanks: dict[str, Blank] = {}
        self._is_wary = is_wary
        self._words = frozenset[str]().union(*(each.words for each in outlines))

    def program(self) -> Program:
        """It raises `UnfitError` where the examples leave too much open."""
        first, outlines = self._first, self._outlines
        if any("if" in wording.contrasts_in(each.template) for each in outlines):
            raise UnfitError("its task has a condition")
        calls = [self._call(place) for place in range(len(first.steps))]
        picks = [self._pick(place, calls) for place in range(len(first.pickings))]
        for name in first.values.keys() - self._blanks.keys():
            self._copied(name, {"type": "string"})
        for each in outlines:
            if each.template.count(wording.DAY) != first.template.count(wording.DAY):
                raise UnfitError("its examples name different numbers of days")
        if any(each.may_be_empty for each in picks):
            self._require_no_unused_limit(calls)
        examples = [Example(id=each.example.id, task=each.example.task, template=each.template) for each in outlines]
        answers = [each.example.answer for each in outlines if not each.example.by_routine]
        order = [*sorted(first.values, key=lambda name: first.template.find(f"{{{name}}}")), *self._blanks]
        return Program(
            calls=tuple(calls),
            picks=tuple(picks),
            blanks=tuple(self._blanks[name] for name in dict.fromkeys(order)),
            examples=tuple(examples),
            days=first.template.count(wording.DAY),
            has_answers=any(len(answer.split()) >= _FEWEST_WORDS_OF_A_SENTENCE for answer in answers),
            other_fields=self._other_fields(calls, picks),
        )

    def _require_no_unused_limit(self, calls: Sequence[Call]) -> None:
        """A day or a figure that no call takes is most likely what picks the records, which no rule can say."""
        sources = [each.source for call in calls for each in call.arguments]
        if any(not each.is_copied for each in self._blanks.values()):
            return
        days = set(range(self._first.template.count(wording.DAY))) - {each.day for each in sources}
        figures = [*wording.figures_in(self._first.template), *_IN_WORDS.findall(self._first.template)]
        if len(days) + len(figures) > any(each.shift for each in sources):
            raise UnfitError(f"its task has a {'day' if days else 'figure'} that no call takes")

    def _other_fields(self, calls: Sequence[Call], picks: Sequence[Pick]) -> tuple[str, ...]:
        """A field is its own if it goes by it, has an argument of that name, or gives the name as a fixed value."""
        given = [each for call in calls for each in call.arguments]
        own = {name for pick in picks for name in pick.fields} | {last_of(each.path) for each in given}
        own |= {each.source.value for each in given if isinstance(each.source.value, str)}
        names = (name for picking in self._first.pickings for name in picking.picked[0].fields)
        return tuple(dict.fromkeys(name for name in names if name not in own and not name.startswith(WORD)))

    def _call(self, place: int) -> Call:
        steps = [each.steps[place] for each in self._outlines]
        given = [Argument(path=path, source=self._source(place, path)) for path in _paths_to_give(steps)]
        needs = [each.source.pick for each in given if each.source.kind == "field"]
        needs += range(len(self._first.sketch.checks)) if steps[0].acts else ()
        gists = [gist_of(known.origin.text, known.origin.handed) for step in steps for known in step.results]
        replies = [each for each in gists if each is not None and steps[0].acts]
        return Call(
            tool=steps[0].tool,
            arguments=tuple(given),
            acts=steps[0].acts,
            needs=tuple(dict.fromkeys(needs)),
            replies=tuple(dict.fromkeys(replies)),
            has_a_set_phrase=len(replies) > 1 and len(set(replies)) == 1,
        )

    def _source(self, place: int, path: tuple[str, ...]) -> Source:
        having = [each for each in self._outlines if path in each.steps[place].args]
        seen = [each.steps[place].args[path] for each in having]
        step, first = having[0].steps[place], seen[0]
        schema = _schema_at(arguments.parameters(self._tools[step.tool]), path)
        if isinstance(first, Taken):
            pick = having[0].pickings.index(first.picking)
            return first.source.model_copy(update={"pick": pick, "rivals": self._rivals(first.source.name, pick, path)})
        if isinstance(first, Copied):
            return self._copied(having[0].name_for(first.value), schema)
        if all(isinstance(each, Source) for each in seen):
            assert isinstance(first, Source)
            return first.model_copy(update={"is_past": all(getattr(each, "is_past", False) for each in seen)})
        values = [each.value for each in seen if not isinstance(each, Taken)]
        every = values + [value for each in having for value in each.steps[place].later.get(path, ())]
        is_id = any(isinstance(each, Unexplained) and each.is_id for each in seen)
        is_constant = len(set(map(spelling, every))) == 1
        if is_constant and self._may_be_fixed(values, step, is_id=is_id):
            return Source(kind="fixed", value=values[0])
        if is_id or EACH in path or len(having) < len(self._outlines):
            raise UnfitError(f"`{last_of(path)}` is in neither the task nor any result")
        if is_constant and number_in(values[0]) is not None and not wording.has_a_measure(self._first.template):
            raise UnfitError(f"one example does not show whether `{last_of(path)}` is always {values[0]}")
        return self._worked_out(place, path, schema, values)

    def _rivals(self, name: str, pick: int, path: tuple[str, ...]) -> tuple[str, ...]:
        """The fields that had the same value in every picked record, and that are as likely to be meant."""
        picked = [record.fields for each in self._outlines for record in each.pickings[pick].picked]
        same = [other for other in picked[0] if all(plain(e.get(other)) == plain(e.get(name)) for e in picked)]
        return tuple(other for other in likeliest(same, last_of(path), self._first.example.task) if other != name)

    def _may_be_fixed(self, values: Sequence[Any], step: Step, *, is_id: bool) -> bool:
        """A word may be, from one example. An id, a sentence or a figure that could have been worked out takes two."""
        if is_date(values[0]):
            return False
        has_record = any(isinstance(each, Taken) for each in step.args.values())
        is_plain_figure = number_in(values[0]) is not None and not (has_record and step.acts)
        is_plain_figure = is_plain_figure and not wording.figures_in(self._first.template)
        return len(values) > 1 or (not is_id and (is_word(values[0]) or is_plain_figure))

    def _copied(self, name: str, schema: dict[str, Any]) -> Source:
        seen = [each.values[name] for each in self._outlines]
        self._blanks.setdefault(name, Blank(name=name, json_schema=schema, is_copied=True, seen=seen))
        return Source(kind="blank", name=name)

    def _worked_out(self, place: int, path: tuple[str, ...], schema: dict[str, Any], values: list[Any]) -> Source:
        step, name = self._first.steps[place], unused(last_of(path), [*self._first.values, *self._blanks])
        taken = [each.picking for each in step.args.values() if isinstance(each, Taken)]
        subject = next((each for each in taken if len(each.picked[0].fields) > 1), None)
        pick = None if subject is None else self._first.pickings.index(subject)
        records = [] if pick is None else [each.pickings[pick].picked[0].fields for each in self._outlines]
        self._blanks[name] = Blank(
            name=name, json_schema=schema, is_copied=False, pick=pick, seen=values, records=records
        )
        return Source(kind="blank", name=name)

    @property
    def _topics(self) -> frozenset[str]:
        """The task's words, less those of its tools: "tickets" for `list_tickets` says nothing about which of them."""
        return self._words - terms(" ".join(word for step in self._first.steps for word in words_of(step.tool)))

    def _is_for_all(self, calls: Sequence[Call]) -> bool:
        """Whether the tasks say "all" of the one kind of record that they act on, though each example had only one."""
        picks = {place for call in calls if call.acts for place in call.needs}
        subjects = [place for place in picks if len(self._first.pickings[place].picked[0].fields) > 1]
        return len(subjects) == 1 and all(re.search(r"\b(?:all|every)\b", e.template, re.I) for e in self._outlines)

    def _pick(self, place: int, calls: Sequence[Call]) -> Pick:
        first = self._first
        picking, call = first.pickings[place], first.steps.index(first.pickings[place].step)
        is_check = place < len(first.sketch.checks)
        if is_check and any(len(each.pickings[place].records) != 1 for each in self._outlines):
            raise UnfitError(f"what it goes by in the result of `{picking.step.tool}` is not known")
        choices = [
            fitting.Choice(each.pickings[place].records, each.pickings[place].picked, _setting(each))
            for each in self._outlines
        ]
        required = [
            Condition(test="has", field=name, value=first.name_for(word)) for name, word in picking.named.items()
        ]
        is_subject = len(picking.picked[0].fields) > 1 and any(each.acts and place in each.needs for each in calls)
        if is_subject and not required:
            choices += [
                fitting.Choice(
                    [each for each in step.results[0].records if each.path == picking.path], [], _setting(idle)
                )
                for idle in self._idle
                for step in idle.steps
                if _bare(idle.structure_of(step)) == _bare(first.structure[call])
            ]
        fit, usual = fitting.learn(choices, self._words, self._topics, required, is_wary=self._is_wary)
        if not fit:
            raise UnfitError(f"no rule explains which records of `{picking.step.tool}` its examples picked")
        ranks = any(wording.ranks(each.template) for each in self._outlines)
        if doubt := fitting.doubt_about(fit, choices, self._words, ranks=ranks):
            raise UnfitError(doubt)
        if is_subject and not is_check and self._is_for_all(calls):
            whole = [each.model_copy(update={"take": "all"}) for each in fit if each.take in ("only", "all")]
            fit = whole or fit
        used = {
            each.source.name
            for one in calls
            for each in one.arguments
            if each.source.kind == "field" and each.source.pick == place
        }
        used |= {rule.by for rule in fit} | {each.field for rule in fit for each in rule.conditions}
        fields = {
            name: value
            for name, value in picking.picked[0].fields.items()
            if name in used and not name.startswith(WORD)
        }
        page = _page_of(self._tools[picking.step.tool])
        found: dict[str, Any] = {"rules": fit, "usual": usual, "fields": fields, "page": page}
        results = (each.pickings[place].step.results[0].records for each in self._outlines)
        found["wrapping"] = [wrapping_of(records, picking.path) for records in results]
        return Pick(call=call, path=picking.path, may_be_empty=is_subject, **found)


def _page_of(tool: BaseTool) -> int | None:
    """The most records that a look-up gives, if its description says so, or the default of an argument does."""
    if found := _PAGE.search(tool.description.casefold()):
        return int(said) if (said := found[1] or found[2]).isdigit() else _NUMBERS.index(said) + 2
    offered = arguments.parameters(tool).get("properties", {})
    defaults = (offered[name].get("default") for name in _LIMITS if name in offered)
    return next((each for each in defaults if type(each) is int and each > 1), None)


def _paths_to_give(steps: Sequence[Step]) -> list[tuple[str, ...]]:
    """Those of the example whose look-up was narrowest, less a date from nowhere that another went without."""
    shared = set.intersection(*(set(step.args) for step in steps))
    sound = [[path for path in step.args if path in shared or path not in set(stray_dates(step))] for step in steps]
    return max(sound, key=len)


def extras_of(step: Step) -> dict[tuple[str, ...], str]:
    """A step's words from nowhere. Two examples that differ in one ask for different things, or leave it open."""
    seen = ((path, each) for path, each in step.args.items() if is_extra(each) and isinstance(each, Unexplained))
    return {path: spelling(each.value) for path, each in seen if is_word(each.value)}


def _bare(structure: tuple[Any, ...]) -> object:
    """A look-up's tool and arguments, without the names that depend on the rest of its program."""
    return structure[0], [path for path, _ in structure[1]]


def _setting(outline: Outline) -> rules.Setting:
    return rules.Setting(outline.today.isoformat(), outline.values)


def _schema_at(schema: Mapping[str, Any], path: Sequence[str]) -> dict[str, Any]:
    """The tool's own schema of one value. Of a value that may be null, it is that of the other kinds."""
    kinds = [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]
    if len(kinds) == 1:
        schema = {name: value for name, value in schema.items() if name != "anyOf"} | kinds[0]
    if not path:
        return {name: value for name, value in schema.items() if name not in ("default", "title")}
    inner = schema.get("items") if path[0] == EACH else schema.get("properties", {}).get(path[0])
    return _schema_at(inner if isinstance(inner, Mapping) else {}, path[1:])
