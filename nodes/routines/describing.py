"""A routine in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict

from reflectory.nodes.origins.reading import VALUE, WORD
from reflectory.nodes.origins.spelling import is_date
from reflectory.nodes.plans.routine import EACH, Call, Condition, Pick, Program, Progress, Rule, Source
from reflectory.nodes.routines.grouping import MOST_EXAMPLES, Kind

_SHIFTS = {0: "", 1: " plus the time that the task gives", -1: " less the time that the task gives"}


class Routine(BaseModel):
    """What the agent has made of its examples of one kind of task. `print` it for the whole description.

    Attributes:
        task: Such a task, with each value that changes in braces.
        steps: What it does, in order. There are none if the examples make no program.
        examples: The ids of the entries that it was compiled from.
        problem: Why it is not used, or None if it is.
    """

    model_config = ConfigDict(frozen=True)

    task: str
    steps: list[str]
    examples: list[str]
    problem: str | None = None

    def __str__(self) -> str:
        steps = [f"  {number}. {step}" for number, step in enumerate(self.steps, 1)]
        unused = f" It is not used, because {self.problem}." if self.problem else ""
        return "\n".join(
            [f'For a task like "{self.task}":', *steps, f"  Learned from {_listed(self.examples)}.{unused}"]
        )


class Routines(list[Routine]):
    """An agent's routines. Printed or shown in a notebook, it describes them all."""

    def __str__(self) -> str:
        return "\n\n".join(map(str, self)) or "No routines yet. Teach examples with their calls, or confirm runs."

    __repr__ = __str__


def routine_of(kind: Kind) -> Routine:
    template = min((each.template for each in kind.outlines), key=len)
    steps = _steps(kind.program) if kind.program else []
    ids = sorted(each.example.id for each in kind.outlines[:MOST_EXAMPLES])
    return Routine(task=template, steps=steps, examples=ids, problem=kind.problem)


def _steps(program: Program) -> list[str]:
    """A look-up that only turns a name into a value needs no step for picking it."""
    steps: list[str] = []
    found_in: dict[int, int] = {}
    for place, call in enumerate(program.calls):
        steps.append(_call(program, call, found_in))
        for number, pick in enumerate(program.picks):
            if pick.call == place:
                steps += [] if list(pick.fields) == [VALUE] else [_pick(pick)]
                found_in[number] = len(steps)
    return steps


def _call(program: Program, call: Call, found_in: Mapping[int, int]) -> str:
    subjects = [place for place in call.needs if program.picks[place].may_be_empty]
    is_looped = any(program.picks[place].rules[0].take == "all" for place in subjects)
    is_looped = is_looped and not any(EACH in each.path for each in call.arguments)

    def told(source: Source) -> str:
        if source.kind != "field":
            return _source(program, source)
        step = found_in[source.pick]
        field = f"its `{source.name}`" if subjects == [source.pick] else f"the `{source.name}` from step {step}"
        value = f"what step {step} found" if source.name == VALUE else field
        return "100 times " * (source.times > 1) + value + _SHIFTS[source.shift]

    given = [f"{'.'.join(key for key in each.path if key != EACH)} = {told(each.source)}" for each in call.arguments]
    opening = "For each of them, call" if is_looped else "Call"
    return f"{opening} `{call.tool}`" + (f" with {_listed(given)}." if given else ".")


def _source(program: Program, source: Source) -> str:
    if source.kind == "fixed":
        return repr(source.value)
    if source.kind == "day":
        day = "today" if source.day is None else f"the {'end' if source.is_end else 'start'} of {{day}}"
        return "a day after " * source.offset + day + _SHIFTS[source.shift]
    blank = next(each for each in program.blanks if each.name == source.name)
    if blank.is_copied:
        return f"{{{blank.name}}}"
    return "what the model works out from the task" + " and that record" * (blank.pick is not None)


def _pick(pick: Pick) -> str:
    first, *others = dict.fromkeys(_rule(rule, pick) for rule in pick.rules)
    said = f"Take {first}." + " If there is none, there is nothing to do." * pick.may_be_empty
    needed = {each for rule in pick.rules for each in rule.conditions}
    checks = [f"that is also {_listed(others[:2])}"] if others else []
    # That a record has what was searched for goes without saying.
    checks += [condition(each, {}) for each in pick.usual if each not in needed and each.test not in ("has", "is just")]
    return said + (f" Hand over unless {_listed(checks)}." if checks else "")


def _rule(rule: Rule, pick: Pick) -> str:
    where = f" where {_listed([condition(each, {}) for each in rule.conditions])}" if rule.conditions else ""
    if rule.take in ("least", "greatest"):
        word = (
            {"least": "earliest", "greatest": "latest"}[rule.take] if is_date(pick.fields.get(rule.by)) else rule.take
        )
        return f"the record with the {word} `{rule.by}`" + where.replace(" where", " among those where")
    return {"only": "the one record", "all": "every record"}.get(rule.take, f"the {rule.take} record") + where


def condition(each: Condition, values: Mapping[str, Any]) -> str:
    if each.field.startswith(WORD):
        return f"it {'says' if each.test == 'is' else 'does not say'} {each.field.removeprefix(WORD)!r}"
    if each.test in ("has", "is just"):
        return f"`{each.field}` {each.test} " + (repr(values[str(each.value)]) if values else f"{{{each.value}}}")
    if isinstance(each.value, tuple):
        return f"`{each.field}` is {_listed(list(map(repr, each.value)), 'or')}"
    if each.test in ("is", "is not", "mentions"):
        value = str(each.value).lower() if isinstance(each.value, bool) else repr(each.value)
        return f"`{each.field}` {each.test} {value}"
    return f"`{each.field}` is " + {"before": "before today", "after": "today or later"}.get(each.test, each.test)


def nothing_for(pick: Pick, progress: Progress) -> str:
    conditions = [condition(each, progress.values) for each in pick.rules[0].conditions]
    return f"no record where {_listed(conditions)}" if conditions else "nothing"


def _listed(items: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if items[1:] else "".join(items)
