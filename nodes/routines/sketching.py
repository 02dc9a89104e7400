"""One example as a program with open questions: where each value came from, and which records it picked."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from langchain_core.tools import BaseTool

from reflectory.ledger.learning.recall import Procedure
from reflectory.ledger.terms import terms
from reflectory.nodes.origins.finding import Finding, Known, Path, find, leaves
from reflectory.nodes.origins.identifiers import words_of
from reflectory.nodes.origins.origin import Origin
from reflectory.nodes.origins.records import Record
from reflectory.nodes.origins.spelling import Text, is_date, plain
from reflectory.nodes.plans import arguments
from reflectory.nodes.plans.routine import EACH, Source
from reflectory.nodes.routines import days, wording
from reflectory.nodes.routines.fitting import names
from reflectory.nodes.routines.rules import words_of_address
from reflectory.nodes.tools.read_only import is_read_only
from reflectory.nodes.values import as_text

_LOOKING = {"get", "find", "search", "list", "look", "lookup", "read", "fetch", "show", "query", "check", "count"}
_LIST = re.compile(r'\s*(?:\{\s*"\w+":\s*)?\[')
_WHOLE_DAY = re.compile(r"(?:[T ](?:00:00(?::00)?|23:59(?::59)?)Z?)?")


class UnfitError(Exception):
    """The examples make no program. The message says why, in words that follow "because"."""


@dataclass(frozen=True)
class Copied:
    """A value that stands in the task."""

    value: Any


@dataclass(frozen=True)
class Unexplained:
    """A value from nowhere. It is fixed if the examples agree on it, and otherwise worked out by the model."""

    value: Any
    is_id: bool = False


@dataclass(frozen=True)
class Taken:
    """A field of a picked record."""

    picking: "Picking"
    source: Source


Seen = Copied | Unexplained | Taken | Source


@dataclass(eq=False)
class Step:
    """The calls of one tool that differ only in their record. `later` has the later ones' values from nowhere."""

    tool: str
    args: dict[tuple[str, ...], Seen]
    acts: bool
    results: list[Known] = field(default_factory=list)
    pickings: dict[str, "Picking"] = field(default_factory=dict)
    later: dict[tuple[str, ...], list[Any]] = field(default_factory=dict)

    def picking(self, path: str) -> "Picking":
        return self.pickings.setdefault(path, Picking(self, path))


@dataclass(eq=False)
class Picking:
    """`named` has, by field, a name in the task that the picked records have, and that no call was given."""

    step: Step
    path: str
    picked: list[Record] = field(default_factory=list)
    named: dict[str, str] = field(default_factory=dict)

    @property
    def records(self) -> list[Record]:
        return [record for record in self.step.results[0].records if record.path == self.path]


@dataclass(eq=False)
class Sketch:
    """`checks` are the look-ups that fed no call. An example that has no `actions` found nothing to do."""

    example: Procedure
    today: date
    actions: list[Step]
    checks: list[Step]


def sketch(example: Procedure, tools: Mapping[str, BaseTool], instructions: str) -> Sketch:
    today = days.today_by(instructions) or example.day
    known = [Known(Origin(example.task), 0), Known(Origin(instructions, "instructions"), 1)]
    steps: list[Step] = []
    made_by: dict[Known, Step] = {}
    for call in example.calls:
        if (tool := tools.get(call["tool"])) is None or arguments.misfit(tool, call["args"]):
            raise UnfitError(f"its call of `{call['tool']}` does not fit the agent's tools")
        args, result = arguments.by_name(tool, call["args"]), as_text(call.get("result", ""))
        step = Step(tool.name, _seen(args, find(args, known), made_by, example.task, today), _acts(tool, result))
        same = next((each for each in steps if each.acts and _differ_only_in_record(each, step)), None)
        steps += [] if same else [step]
        for path, seen in step.args.items():
            if same and isinstance(seen, Unexplained):
                same.later.setdefault(path, []).append(seen.value)
        known.append(Known(Origin(result, "result", tool.name, args), len(known)))
        made_by[known[-1]] = same or step
        made_by[known[-1]].results.append(known[-1])
    for step in steps:
        if step.pickings and len(step.results) > 1:
            raise UnfitError("it takes values from the results of a repeated call")
        if "" in step.pickings and len(step.pickings[""].records) > 1:  # It gave a list, though as text.
            step.acts = False
    # A look-up that was made again with other arguments was only a first try.
    feeding = {step.tool for step in steps if step.pickings}
    checks = [step for step in steps if not (step.acts or step.tool in feeding)]
    _find_names(example.task, steps, today)
    return Sketch(example, today, [step for step in steps if step.acts], checks)


def _acts(tool: BaseTool, result: str) -> bool:
    """Without a mark, a look-up is known by the first word of its name or its description, or by giving a list."""
    verbs = {words_of(tool.name)[0], *(word.removesuffix("s") for word in tool.description.casefold().split()[:1])}
    return not (is_read_only(tool) or verbs & _LOOKING or _LIST.match(result))


def _seen(
    args: Mapping[str, Any], findings: Sequence[Finding], made_by: Mapping[Known, Step], task: str, today: date
) -> dict[tuple[str, ...], Seen]:
    """By path. A list is one value, unless its items are made from records."""
    seen: dict[tuple[str, ...], Seen] = {}
    lists: dict[Path, list[Finding]] = {}
    picked_from = {each.known for each in findings if each.is_id and each.where == "field"}
    for finding in findings:
        if finding.known in picked_from and not (finding.is_id or finding.beside):
            finding = Finding(finding.path, finding.value, "nowhere")  # Another record has the value by chance.
        end = next((place for place, key in enumerate(finding.path) if isinstance(key, int)), len(finding.path))
        lists.setdefault(finding.path[:end], []).append(finding)
    for path, found in lists.items():
        if found[0].path != path and not any(each.where == "field" for each in found):
            whole, is_copied = _at(args, path), all(each.where == "task" for each in found)
            seen[tuple(map(str, path))] = (
                Copied(whole) if is_copied else Unexplained(whole, any(e.is_id for e in found))
            )
            continue
        for finding in found:
            slot = tuple(EACH if isinstance(key, int) else key for key in finding.path)
            value = _traced(finding, made_by, task, today)
            if isinstance(value, Unexplained):
                value = _as_shifted(finding.value, findings, made_by, task, today) or value
            if seen.setdefault(slot, value) != value or slot.count(EACH) > 1:
                raise UnfitError(f"the items of `{slot[0]}` are not all made in one way")
    return seen


def _traced(finding: Finding, made_by: Mapping[Known, Step], task: str, today: date) -> Seen:
    value = finding.value
    if is_date(value) and finding.beside is None and (day := _as_day(value, task, today)):
        return day
    if finding.where == "task" and not (is_date(value) and value not in task):
        names_a_field = any(value in each.fields for known in made_by for each in known.records[:2])
        return Unexplained(value) if names_a_field else Copied(value)
    if finding.where == "field" and finding.known and finding.known in made_by and (finding.record or finding.is_id):
        if finding.record is None:
            raise UnfitError(f"several records have its `{finding.path[-1]}`")
        if finding.is_id or finding.beside or len(str(value)) > 1:
            picking = made_by[finding.known].picking(finding.record.path)
            picking.picked += [] if finding.record in picking.picked else [finding.record]
            is_number, times = not isinstance(value, str), 100 if finding.is_scaled else 1
            argument = next(key for key in reversed(finding.path) if isinstance(key, str))
            name = likeliest(finding.fields, argument, task)[0]
            return Taken(picking, Source(kind="field", name=name, is_number=is_number, times=times))
    if finding.where in ("switch", "instructions") and not is_date(value):
        return Source(kind="fixed", value=value) if finding.is_id else Unexplained(value)
    return Unexplained(value, finding.is_id)


def likeliest(fields: Sequence[str], argument: str, task: str) -> list[str]:
    """Of fields with the same value, those that the task names or that have the argument's name, or else all."""
    named = [each for each in fields if names(terms(task), each)]
    return named + [each for each in fields if each == argument and each not in named] or list(fields)


def _as_day(value: str, task: str, today: date) -> Source | None:
    """A whole day that the task names, the day after a period's end, or today."""
    if not _WHOLE_DAY.fullmatch(time := value[10:]):
        return None
    named = [(place, each.days) for place, each in enumerate(days.mentions(task, today)) if each.days]
    for offset in (0, 1):
        for place, (first, last) in named:
            for is_end, day in ((False, first), (True, last)):
                if (day + timedelta(days=offset)).isoformat() == value[:10]:
                    # Of a single day, nothing tells which end was meant but the time that goes with it.
                    is_end = is_end or (first == last and (offset == 1 or "23:59" in time))
                    return Source(kind="day", day=place, is_end=is_end, offset=offset, time=time, is_past=last < today)
        if value[:10] == today.isoformat():
            return Source(kind="day", time=time)
    return None


def _as_shifted(
    value: Any, findings: Sequence[Finding], made_by: Mapping[Known, Step], task: str, today: date
) -> Taken | Source | None:
    """A date of the call's own record, or else today, moved by the length of time that the task gives."""
    if not (is_date(value) and (span := days.span_in(task))):
        return None
    for each in findings:
        if each.is_id and each.record and each.known and each.known in made_by:
            for (name, start), shift in itertools.product(each.record.fields.items(), (1, -1)):
                if days.shifted(start, shift * span) == value:
                    picking = made_by[each.known].picking(each.record.path)
                    return Taken(picking, Source(kind="field", name=name, shift=shift))
    for shift in (1, -1) if _WHOLE_DAY.fullmatch(value[10:]) else ():
        if days.shifted(today.isoformat(), shift * span) == value[:10]:
            return Source(kind="day", shift=shift, time=value[10:])
    return None


def _differ_only_in_record(one: Step, other: Step) -> bool:
    """Values from nowhere may differ too, since the model works those out for each record."""

    def fixed(step: Step) -> dict[tuple[str, ...], object]:
        return {path: Unexplained if _varies(each) else each for path, each in step.args.items()}

    def _varies(seen: Seen) -> bool:
        return isinstance(seen, Unexplained) and not isinstance(seen.value, bool) and not is_word(seen.value)

    has_record = any(isinstance(each, Taken) for each in one.args.values())
    return has_record and one.tool == other.tool and fixed(one) == fixed(other)


def is_word(value: Any) -> bool:
    """Whether it is a choice among few, such as "In Review", and no figure, date or sentence."""
    if not isinstance(value, str):
        return isinstance(value, bool | None) or value in ([], {})
    return len(value.split()) <= 3 and not re.search(r"\d", value)


def _find_names(task: str, steps: Sequence[Step], today: date) -> None:
    """As "Ann" in "Ann's last email about the trip", where only "the trip" was searched for."""
    copied = {f"v{place}": each.value for place, each in enumerate(_copied_in(steps))}
    rest = re.sub(r"\{\w+\}", " ", wording.template_of(task, copied, today))
    proper = {name.casefold() for name in re.findall(r"(?<=\w )[A-Z][a-z]+(?: [A-Z][a-z]+)*", rest)}
    for picking in (each for step in steps for each in step.pickings.values()):
        for name, value in picking.picked[0].fields.items():
            if not isinstance(value, str) or any(each.fields.get(name) != value for each in picking.picked):
                continue
            names = [each for each in words_of_address(value) if len(each) > 1 and Text(rest).holds(each)]
            if names := names or ([value] if plain(value) in proper else []):
                picking.named[name] = names[0]


def _copied_in(steps: Sequence[Step]) -> Iterator[Copied]:
    return (each for step in steps for each in step.args.values() if isinstance(each, Copied))


def _at(args: Any, path: Path) -> Any:
    return _at(args[path[0]], path[1:]) if path else args


def spelling(value: Any) -> str:
    """The same for all spellings of a value, which may be a list."""
    return json.dumps([str(plain(leaf)) for _, leaf in leaves([value])])
