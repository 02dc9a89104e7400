"""What a task's words say of whether it is a case of a routine, once its values are known."""

import itertools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import date
from typing import Any

from reflectory.ledger.terms import terms
from reflectory.nodes.origins.identifiers import words_of
from reflectory.nodes.plans.routine import Example, Program
from reflectory.nodes.routines import days, wording


class Comparison:
    """`values` are those that the model copied from the task."""

    def __init__(self, task: str, program: Program, values: Mapping[str, Any], today: date) -> None:
        self._task, self._program, self._today, self.values = task, program, today, dict(values)
        self._templates = [each.template for each in program.examples]
        self._template = wording.template_of(task, values, today)
        rest = wording.template_of(task, values, today, with_days=False)  # A title such as "Friday drinks" is no day.
        self.days = days.mentions(rest, today)
        self.span = days.span_in(rest)
        self._days_as_said = [rest[each.start : each.end] for each in self.days]

    @property
    def is_the_same(self) -> bool:
        """Whether it is an example's task but for its values and its courtesy, or with the verb of its tool."""
        own, verbs = wording.spine_of(self._template), {_verb(each.tool) for each in self._program.calls if each.acts}
        for theirs in (each for each in map(wording.spine_of, self._templates) if len(each) == len(own)):
            differing = [place for place, (one, other) in enumerate(zip(own, theirs, strict=True)) if one != other]
            if not differing or (differing == [0] and own[0] in verbs):
                return not self._swallows
        return False

    def differs(self, tools: Collection[str]) -> bool:
        """Whether its words show that it asks for more than the examples, or for something else."""
        template, templates, program = self._template, self._templates, self._program
        takes_one_of_many = any(rule.take not in ("only", "all") for pick in program.picks for rule in pick.rules)
        added = wording.added(template, templates) - ({"all"} if program.picks and not takes_one_of_many else set())
        if added or wording.lacking(template, templates) or self._has_two_for_one:
            return True
        if len(self.days) != program.days or not all(each.days for each in self.days):
            return True
        if self._usual & wording.words_of(wording.unquoted(self._task)) - wording.words_of(template):
            return True  # A value has taken in words that tell the kind of task.
        figures, known = wording.figures_in(template), list(map(wording.figures_in, templates))
        shifts = any(each.source.shift for call in program.calls for each in call.arguments)
        if shifts and not self.span:
            return True
        works_out = shifts or any(not each.is_copied for each in program.blanks)
        if figures not in known and not (works_out and len(figures) in map(len, known)):
            return True
        new = wording.words_of(template).difference(*map(wording.words_of, templates))
        for field in (wording.words_of(" ".join(words_of(name))) for name in program.other_fields):
            if field & new and field <= wording.words_of(template):
                return True
        other_verbs = {_verb(name) for name in tools} - {_verb(each.tool) for each in program.calls}
        return bool(terms(" ".join(other_verbs)) & new)

    def mended(self) -> "Comparison":
        """With the slips of a small model put right, where the examples' wording shows what they are."""
        if same := next((each for each in (self, *self._trimmed(), *self._swapped()) if each.is_the_same), None):
            return same
        return max((self, *self._swapped()), key=lambda each: each._neighbours_alike)

    def _swapped(self) -> Iterator["Comparison"]:
        """With two texts in each other's place, as when a task names the new owner before the old one."""
        texts = [name for name, value in self.values.items() if isinstance(value, str)]
        for one, other in itertools.combinations(texts, 2):
            values = self.values | {one: self.values[other], other: self.values[one]}
            yield Comparison(self._task, self._program, values, self._today)

    @property
    def _neighbours_alike(self) -> int:
        """How many of the words beside its values stand beside the same blanks in an example."""
        return max(len(wording.neighbours(self._template) & wording.neighbours(each)) for each in self._templates)

    def _trimmed(self) -> Iterator["Comparison"]:
        """With a value that is a word shorter, where the model may have copied one of the routine's own words."""
        for name, value in self.values.items():
            if len(words := value.split() if isinstance(value, str) else []) > 1:
                for cut, kept in ((words[0], words[1:]), (words[-1], words[:-1])):
                    if terms(cut) <= self._usual:
                        yield Comparison(self._task, self._program, self.values | {name: " ".join(kept)}, self._today)

    @property
    def example(self) -> str:
        """The nearest example's task, as it would be with this task's values, days and figures."""
        template = nearest(self._template, self._program).template
        for old, new in zip(wording.figures_in(template), wording.figures_in(self._template), strict=False):
            template = re.sub(rf"(?<![\w:.-]){re.escape(old)}(?![\w:])", new, template, count=1)
        return wording.filled(template, self.values, self._days_as_said)

    @property
    def _usual(self) -> frozenset[str]:
        return frozenset.intersection(*map(wording.words_of, self._templates))

    @property
    def _has_two_for_one(self) -> bool:
        """As "Ann and Bob", where the examples had one word."""
        single = [each.name for each in self._program.blanks if all(str(seen).isalpha() for seen in each.seen)]
        return any(re.search(r" (?:and|or) ", str(self.values.get(name))) for name in single)

    @property
    def _swallows(self) -> bool:
        """A value that is far longer than the examples' may have taken in a further request."""
        longest = {each.name: max(len(json.dumps(seen).split()) for seen in each.seen) for each in self._program.blanks}
        return any(len(json.dumps(value).split()) > 2 * longest[name] + 1 for name, value in self.values.items())


def nearest(task: str, program: Program) -> Example:
    words = wording.words_of(task)
    return min(program.examples, key=lambda each: len(words ^ wording.words_of(each.template)))


def _verb(tool: str) -> str:
    return words_of(tool)[0]
