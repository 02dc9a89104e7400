"""The model fills in a routine's blanks, and code refuses a value that the task does not bear out."""

import json
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import jsonschema

from reflectory.ledger.numerals import number_in
from reflectory.nodes.llm import briefing
from reflectory.nodes.origins.finding import leaves
from reflectory.nodes.origins.spelling import Text, is_date
from reflectory.nodes.plans.routine import Blank, Program
from reflectory.nodes.routines import asking, days, wording
from reflectory.nodes.routines.sketching import is_word, spelling
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run

_SHOWN = 2


def from_the_task(
    run: Run, program: Program, today: date, *, without_examples: bool = False
) -> Job[dict[str, Any] | None]:
    """The values of the blanks that need no record, or None if one is refused."""
    blanks = [each for each in program.blanks if each.pick is None]
    return (yield from _filled(run, program, blanks, None, today, 0 if without_examples else _SHOWN)) if blanks else {}


def for_a_record(
    run: Run, program: Program, blanks: Sequence[Blank], record: Mapping[str, Any], today: date
) -> Job[dict[str, Any] | None]:
    return (yield from _filled(run, program, blanks, record, today, _SHOWN))


def _filled(
    run: Run, program: Program, blanks: Sequence[Blank], record: Mapping[str, Any] | None, today: date, shown: int
) -> Job[dict[str, Any] | None]:
    task, works_out = run.state.task, any(not each.is_copied for each in blanks)
    words = wording.words_of(task)
    places = range(len(program.examples))
    nearest = sorted(places, key=lambda at: len(words ^ wording.words_of(program.examples[at].template)))
    examples = [
        {
            "task": program.examples[at].task,
            "record": "" if record is None else asking.shown(blanks[0].records[at]),
            "values": json.dumps({each.name: each.seen[at] for each in blanks}, ensure_ascii=False),
        }
        for at in reversed(nearest[:shown])
    ]
    named = [(task[each.start : each.end], each.days) for each in days.mentions(task, today) if each.days and works_out]
    question = run.setup.prompts.render(
        "routine_values",
        instructions=briefing.instructions(run) if works_out else "",
        examples=examples,
        pattern="" if shown else program.examples[nearest[0]].template,
        task=task,
        record="" if record is None else asking.shown(record),
        days=[f"{said} is {first}" + f" to {last}" * (last != first) for said, (first, last) in named],
    )
    reply = yield from asking.ask(run, question, asking.object_of({each.name: each.json_schema for each in blanks}))
    values = {each.name: _as_spelt(each, reply.get(each.name)) for each in blanks}
    is_sound = all(_is_sound(each, values[each.name], program, task, record) for each in blanks)
    copied = [spelling(values[each.name]) for each in blanks if each.is_copied]
    return values if is_sound and len(set(copied)) == len(copied) else None


def _as_spelt(blank: Blank, value: Any) -> Any:
    """A tool may take only "In Review", which a task writes in any case."""
    if not (isinstance(value, str) and blank.is_copied):
        return value
    return next((seen for seen in blank.seen if spelling(seen) == spelling(value)), value.strip())


def _is_sound(blank: Blank, value: Any, program: Program, task: str, record: Mapping[str, Any] | None) -> bool:
    if value in (None, "", []) or not jsonschema.Draft202012Validator(blank.json_schema).is_valid(value):
        return False
    if blank.is_copied:
        pairs = zip(program.examples, blank.seen, strict=True)
        is_scaled = not all(Text(each.task).holds(leaf) for each, seen in pairs for _, leaf in leaves([seen]))
        return all(_is_in(Text(task), leaf, is_scaled=is_scaled) for _, leaf in leaves([value]))
    if all(map(is_date, blank.seen)) and not is_date(value):
        return False
    for at, seen in enumerate(blank.seen):
        if spelling(seen) == spelling(value) and not is_word(value):
            has_its_figures = wording.figures_in(program.examples[at].task) == wording.figures_in(task)
            return has_its_figures and (record is None or record == blank.records[at])
    return True


def _is_in(task: Text, value: Any, *, is_scaled: bool) -> bool:
    """`is_scaled` says that the examples gave cents for a task's euros."""
    return task.holds(value) or bool(is_scaled and (number := number_in(value)) and task.holds(float(number / 100)))
