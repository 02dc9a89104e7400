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
    """Routines that have most of their wording in common with the task are tried. Then the model chooses, or not."""
    worded = [each for each in programs if _share_of_words(run.state.task, each) >= _MOST][:_MOST_TRIED]
    for program in worded:
        if progress := (yield from _tried(run, program, today)):
            return progress
    others = [each for each in programs if each not in worded]
    chosen = (yield from _chosen(run, others)) if others else None
    return (yield from _tried(run, chosen, today)) if chosen else None


def _tried(run: Run, program: Program, today: date) -> Job[Progress | None]:
    values = yield from filling.from_the_task(run, program, today)
    if values is None and _share_of_words(run.state.task, program) == 1:  # A small model copies so near an example.
        values = yield from filling.from_the_task(run, program, today, without_examples=True)
    return None if values is None else (yield from _confirmed(run, program, values, today))


def _chosen(run: Run, programs: Sequence[Program]) -> Job[Program | None]:
    """The model repeats the example that it means, which a small one does far better than it gives a number."""
    by_example = {nearest(run.state.task, each).task: each for each in programs}
    question = run.setup.prompts.render("routine_choice", task=run.state.task, examples=list(by_example))
    schema = asking.object_of({"example": {"type": "string", "enum": [*by_example, "none"]}})
    said = (yield from asking.ask(run, question, schema)).get("example")
    return by_example.get(said) if isinstance(said, str) else None


def _confirmed(run: Run, program: Program, values: Mapping[str, Any], today: date) -> Job[Progress | None]:
    """Only a task in other words needs the model's word that it means the same."""
    copied = {each.name: values[each.name] for each in program.blanks if each.is_copied}
    task = Comparison(run.state.task, program, copied, today).mended()
    if task.differs(run.setup.tools):
        return None
    if not task.is_the_same:
        question = run.setup.prompts.render("routine_match", task=run.state.task, example=task.example)
        reply = yield from asking.ask(run, question, asking.object_of({"same": {"type": "boolean"}}))
        if reply.get("same") is not True:
            return None
    periods = [(each.days[0].isoformat(), each.days[1].isoformat()) for each in task.days if each.days]
    span = task.span.total_seconds() if task.span else 0.0
    return Progress(program=program, values={**values, **task.values}, today=today.isoformat(), days=periods, span=span)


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
