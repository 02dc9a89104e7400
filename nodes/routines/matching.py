"""Whether a task is a case of a routine, and with which values."""

import difflib
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from reflectory.nodes.plans.routine import Program, Progress
from reflectory.nodes.routines import asking, filling, wording
from reflectory.nodes.routines.comparing import Comparison, nearest
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run

LONGEST_TASK = 2_000
_MOST_SHOWN, _MOST_TRIED, _MOST = 6, 2, 0.5


def candidates(task: str, programs: Sequence[Program], similarity: Mapping[str, float], today: date) -> list[Program]:
    """Those that words alone do not rule out, the likeliest first. `similarity` is that of some of their examples."""
    bare = wording.template_of(wording.unquoted(task), {}, today)

    def merit(program: Program) -> tuple[float, ...]:
        by_meaning = max(similarity.get(each.id, 0.0) for each in program.examples)
        fit = max(_fit(task, each.template, today) for each in program.examples)
        return _share_of_words(task, program), fit + by_meaning / 2, len(program.examples)

    possible = [
        each
        for each in programs
        if not wording.lacking(task, _templates(each)) and bare.count(wording.DAY) >= min(each.days, 1)
    ]
    return sorted(possible, key=merit, reverse=True)[:_MOST_SHOWN]


def match(run: Run, programs: Sequence[Program], today: date) -> Job[Progress | None]:
    """A routine that has most of its wording in common with the task is tried. Otherwise the model chooses, or not."""
    task = run.state.task
    worded = [each for each in programs if _share_of_words(task, each) >= _MOST][:_MOST_TRIED]
    for program in worded or (yield from _chosen(run, programs)):
        values = yield from filling.from_the_task(run, program, today)
        if values is None and _share_of_words(task, program) == 1:  # A small model copies an example that is so near.
            values = yield from filling.from_the_task(run, program, today, without_examples=True)
        if values is not None and (progress := (yield from _confirmed(run, program, values, today))):
            return progress
    return None


def _chosen(run: Run, programs: Sequence[Program]) -> Job[list[Program]]:
    examples = [nearest(run.state.task, each).task for each in programs]
    schema = asking.object_of({"number": {"type": "integer", "enum": list(range(len(programs) + 1))}})
    reply = yield from asking.ask(run, "routine_choice", schema, task=run.state.task, examples=examples)
    number = reply.get("number")
    return [programs[number - 1]] if type(number) is int and 0 < number <= len(programs) else []


def _confirmed(run: Run, program: Program, values: Mapping[str, Any], today: date) -> Job[Progress | None]:
    """Only a task in other words needs the model's word that it means the same."""
    copied = {each.name: values[each.name] for each in program.blanks if each.is_copied}
    as_given = Comparison(run.state.task, program, copied, today)
    task = next((each for each in (as_given, *as_given.trimmed()) if each.is_the_same), as_given)
    if task.differs(run.setup.tools):
        return None
    if not task.is_the_same:
        schema = asking.object_of({"same": {"type": "boolean"}})
        reply = yield from asking.ask(run, "routine_match", schema, task=run.state.task, example=task.example)
        if reply.get("same") is not True:
            return None
    periods = [(each.days[0].isoformat(), each.days[1].isoformat()) for each in task.days if each.days]
    return Progress(program=program, values={**values, **task.values}, today=today.isoformat(), days=periods)


def _share_of_words(task: str, program: Program) -> float:
    """Of the example whose words the task has most of."""
    said = wording.words_of(task)
    return max(len(words & said) / len(words) if words else 0.0 for words in map(wording.words_of, _templates(program)))


def _fit(task: str, template: str, today: date) -> float:
    """How much of a template the task has, in its order, and how little else. Each slot may stand for a few words."""
    own, theirs = wording.spine_of(wording.template_of(task, {}, today)), wording.spine_of(template)
    fixed = [word for word in theirs if not word.startswith("{") or word == wording.DAY]
    shared = sum(block.size for block in difflib.SequenceMatcher(None, own, fixed, False).get_matching_blocks())
    return (2 * shared - len(fixed)) / max(len(own), 1)


def _templates(program: Program) -> list[str]:
    return [each.template for each in program.examples]
