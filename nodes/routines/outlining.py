"""A sketch in a standard order and with names for its blanks, so that two examples of one program look the same."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Any

from reflectory.nodes.origins.spelling import is_date
from reflectory.nodes.plans.routine import EACH, Source
from reflectory.nodes.routines import wording
from reflectory.nodes.routines.sketching import Copied, Picking, Seen, Sketch, Step, Taken, Unexplained, spelling


class Outline:
    """`steps` has each call after those that it takes values from, and `values` what was copied from the task."""

    def __init__(self, sketch: Sketch) -> None:
        self.sketch, self.example = sketch, sketch.example
        self.steps: list[Step] = []
        self.pickings: list[Picking] = []
        self.values: dict[str, Any] = {}
        self._names: dict[str, str] = {}
        for step in sketch.checks:
            self._visit(step, "")
            picking = step.picking("")
            picking.picked = picking.records if sketch.actions else []
            self.pickings.append(picking)
        for step in sketch.actions:
            self._visit(step, "")
        self.template = wording.template_of(self.example.task, self.values, sketch.today)
        self.words = wording.words_of(self.template)
        self.structure = tuple(map(self.structure_of, self.steps))

    @property
    def today(self) -> date:
        return self.sketch.today

    def name_for(self, value: Any) -> str:
        return self._names[spelling(value)]

    def structure_of(self, step: Step) -> tuple[object, ...]:
        """What another example must have too. A look-up may have more or fewer of the arguments that never vary."""
        args = [(path, self._kind(seen)) for path, seen in sorted(step.args.items()) if step.acts or not is_extra(seen)]
        named = sorted((each.path, name) for each in step.pickings.values() for name in each.named)
        return step.tool, tuple(args), tuple(named)

    def _kind(self, seen: Seen) -> object:
        if isinstance(seen, Taken):
            return self.pickings.index(seen.picking), seen.picking.path, seen.source
        if isinstance(seen, Copied):
            return self.name_for(seen.value)
        return seen.model_copy(update={"is_past": False}) if isinstance(seen, Source) else None

    def _visit(self, step: Step, purpose: str) -> None:
        """`purpose` names the argument that a look-up is for, which tells the model more than its own does."""
        if step in self.steps:
            return
        for path, seen in sorted(step.args.items()):
            if isinstance(seen, Taken):
                self._visit(seen.picking.step, _use(step, path, seen))
                if seen.picking not in self.pickings:
                    self.pickings.append(seen.picking)
                    for name, value in sorted(seen.picking.named.items()):
                        self._name(value, name)
        for path, seen in sorted(step.args.items()):
            if isinstance(seen, Copied):
                self._name(seen.value, "_".join(filter(None, [purpose, last_of(path)])))
        self.steps.append(step)

    def _name(self, value: Any, wanted: str) -> None:
        if spelling(value) not in self._names:
            self._names[spelling(value)] = name = unused(wanted, self.values)
            self.values[name] = value


def is_extra(seen: Seen) -> bool:
    """Whether a look-up's argument owes nothing to the task or to a result, as a status or today's date."""
    if isinstance(seen, Unexplained):
        return True
    return isinstance(seen, Source) and (seen.kind == "fixed" or (seen.day is None and not seen.shift))


def stray_dates(step: Step) -> Iterator[tuple[str, ...]]:
    return (path for path, seen in step.args.items() if isinstance(seen, Unexplained) and is_date(seen.value))


def _use(step: Step, path: tuple[str, ...], seen: Taken) -> str:
    """Only for a look-up that turns a name into a value, such as an address."""
    return last_of(path) if len(seen.picking.picked[0].fields) == 1 else ""


def last_of(path: tuple[str, ...]) -> str:
    return next(key for key in reversed(path) if key != EACH)


def unused(wanted: str, taken: Any) -> str:
    name = re.sub(r"\W+", "_", wanted).strip("_") or "value"
    return next(each for n in range(1, 1000) if (each := name if n == 1 else f"{name}_{n}") not in (*taken, "day"))
