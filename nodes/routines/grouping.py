"""Sorting the examples into kinds of task, each of which is compiled into a routine."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from langchain_core.tools import BaseTool

from reflectory.ledger.learning.recall import Procedure
from reflectory.ledger.learning.repertoire import Objection
from reflectory.ledger.terms import terms
from reflectory.nodes.origins.reading import WORD
from reflectory.nodes.plans.routine import Program
from reflectory.nodes.routines import wording
from reflectory.nodes.routines.compiling import Compiler, extras_of
from reflectory.nodes.routines.fitting import TIMES
from reflectory.nodes.routines.outlining import Outline
from reflectory.nodes.routines.sketching import UnfitError, sketch

MOST_EXAMPLES = 12
"""A routine is compiled from the newest so many of its kind."""


@dataclass
class Kind:
    """The examples of one kind of task, and their program. `problem` says why there is none, or why it is not used."""

    outlines: list[Outline]
    """The newest first."""
    program: Program | None = None
    problem: str | None = None


class Workshop:
    """Compiles for one agent's tools and instructions. It keeps its work on the examples, under `key`."""

    def __init__(self, tools: Mapping[str, BaseTool], instructions: str, key: object) -> None:
        self._tools, self._instructions, self.key = tools, instructions, key

    def kinds(self, examples: Sequence[Procedure], objections: Sequence[Objection]) -> list[Kind]:
        """`examples` are the newest first."""
        outlines = [each for each in map(self._outline, examples) if isinstance(each, Outline)]
        idle = [each for each in outlines if not each.sketch.actions]
        acting = sorted((each for each in outlines if each.sketch.actions), key=lambda each: len(each.words))
        kinds = []
        for kind in _sorted_by(_is_a_rewording, acting):
            self._compile(kind, idle, objections)
            # If no program fits them all, the words in which they differ must matter after all.
            kinds += [kind] if kind.program else _sorted_by(lambda one, other: one.words == other.words, kind.outlines)
        # An edit mends a routine, but shows too little to begin one.
        kinds = [kind for kind in kinds if any(each.example.is_confirmed for each in kind.outlines)]
        for kind in kinds:
            self._compile(kind, idle, objections)
            kind.problem = kind.problem or _contradiction(kind, outlines) or _objection(kind, objections)
        return kinds

    def unused(self, examples: Sequence[Procedure], kinds: Sequence[Kind]) -> dict[str, list[Procedure]]:
        """The confirmed examples that are of no kind, by the reason."""
        newest, found = [kind.outlines[0] for kind in kinds], defaultdict(list)
        for example in (each for each in examples if each.is_confirmed):
            if isinstance(outline := self._outline(example), str):
                found[outline].append(example)
            elif not outline.sketch.actions and not any(_is_worded_like(outline, each) for each in newest):
                found["it only looks things up, going by its tools' names and results"].append(example)
        return found

    def _outline(self, example: Procedure) -> Outline | str:
        """Or why it has none."""
        if self.key not in example.worked_out:
            try:
                example.worked_out[self.key] = Outline(sketch(example, self._tools, self._instructions))
            except UnfitError as error:
                example.worked_out[self.key] = str(error)
        outline: Outline | str = example.worked_out[self.key]
        return outline

    def _compile(self, kind: Kind, idle: Sequence[Outline], objections: Sequence[Objection]) -> None:
        idle = [each for each in idle if any(_is_worded_like(each, one) for one in kind.outlines[:MOST_EXAMPLES])]
        is_wary = bool(_objections_to(kind, objections))
        used = (*kind.outlines[:MOST_EXAMPLES], *idle[:MOST_EXAMPLES], is_wary)
        kept = kind.outlines[0].example.worked_out
        if kept.get((self.key, "program"), ((), None))[0] != used:
            try:
                made: Program | str = Compiler(
                    kind.outlines[:MOST_EXAMPLES], idle[:MOST_EXAMPLES], self._tools, is_wary=is_wary
                ).program()
            except UnfitError as error:
                made = str(error)
            kept[self.key, "program"] = used, made
        made = kept[self.key, "program"][1]
        kind.program, kind.problem = (made, None) if isinstance(made, Program) else (None, made)


def _sorted_by(is_alike: Callable[[Outline, Outline], bool], outlines: Sequence[Outline]) -> list[Kind]:
    """Each joins the first kind that has its structure, and whose first example it is like."""
    groups: defaultdict[object, list[list[Outline]]] = defaultdict(list)
    for outline in outlines:
        if group := next((each for each in groups[outline.structure] if is_alike(outline, each[0])), None):
            group.append(outline)
        else:
            groups[outline.structure].append([outline])
    every = (group for same in groups.values() for group in same)
    return [Kind(sorted(group, key=lambda each: each.example.at, reverse=True)) for group in every]


def _is_a_rewording(one: Outline, other: Outline) -> bool:
    """Where the words differ at all, the fixed values must not, since those may follow from the words."""
    has_same_values = list(map(extras_of, one.steps)) == list(map(extras_of, other.steps))
    return _is_worded_like(one, other) and (one.words == other.words or has_same_values)


def _is_worded_like(one: Outline, other: Outline) -> bool:
    """They share half their words, and none of the others can be what picks the records."""
    contrasts = wording.contrasts_in(one.template) ^ wording.contrasts_in(other.template)
    if contrasts - {"and", "not"} or 2 * len(one.words & other.words) < min(len(one.words), len(other.words)):
        return False
    telling = frozenset[str]().union(*TIMES.values(), *_words_of_records(one), *_words_of_records(other))
    return not (one.words ^ other.words) & telling


def _words_of_records(outline: Outline) -> Iterator[frozenset[str]]:
    """A task's word that names a switch or a short value of its records may be what picks among them."""
    for record in (record for picking in outline.pickings for record in picking.picked):
        for name, value in record.fields.items():
            if isinstance(value, bool) or (isinstance(value, str) and len(value.split()) == 1 and "@" not in value):
                yield terms(name.removeprefix(WORD) if isinstance(value, bool) else value)


def _contradiction(kind: Kind, outlines: Sequence[Outline]) -> str | None:
    """Another way to look things up is no contradiction. Another deed for the same words is."""
    deeds, own = _deeds(kind.outlines[0]), {each.words: each for each in kind.outlines}
    for other in (each for each in outlines if each.words in own and each.sketch.actions):
        if _deeds(other) != deeds and _blank_spine(other) == _blank_spine(own[other.words]):
            return f"{other.example.id} does something else on such a task"
    return None


def _deeds(outline: Outline) -> list[object]:
    return [
        (step.tool, {path: getattr(seen, "source", type(seen)) for path, seen in step.args.items()})
        for step in outline.sketch.actions
    ]


def _blank_spine(outline: Outline) -> list[str]:
    return ["{}" if word.startswith("{") else word for word in wording.spine_of(outline.template)]


def _objection(kind: Kind, objections: Sequence[Objection]) -> str | None:
    """It stands until a person has given another example of the kind. The routine's own work shows nothing new."""
    newest = max((each.example.at for each in kind.outlines if not each.example.by_routine), default="")
    found = next((each for each in _objections_to(kind, objections) if each.at > newest), None)
    return found and f"a person has objected to its run {found.id}"


def _objections_to(kind: Kind, objections: Sequence[Objection]) -> list[Objection]:
    ids = {each.example.id for each in kind.outlines}
    return [each for each in objections if ids.intersection(each.examples)]
