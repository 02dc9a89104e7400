"""Two reports on the same cases, case by case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from reflectory.evaluation.rows import Row
from reflectory.evaluation.statistics import paired
from reflectory.ledger.display.frames import frame
from reflectory.ledger.errors import UsageError
from reflectory.ledger.text import clip

if TYPE_CHECKING:
    from pandas import DataFrame

_NAMED = 3


class Change(NamedTuple):
    """A case that one report has right and the other wrong, with its row `before` and `after`."""

    before: Row
    after: Row

    @property
    def task(self) -> str:
        """The case's task."""
        return self.after.task


@dataclass(frozen=True, repr=False)
class Comparison:
    """How the report `after` differs from the report `before`.

    Attributes:
        verdict: "better" or "worse" if `p_value` is at most 0.05, which takes at least six changed cases. Otherwise it
            is "unclear", which does not mean equal.
        p_value: How often chance alone would give such a difference, by McNemar's exact test.
        difference: The change in accuracy, from -1 to 1.
        interval: Agresti and Min's 95% interval for it. It includes zero whenever the verdict is "unclear".
        changed: The cases that one has right and the other wrong.
    """

    difference: float
    interval: tuple[float, float]
    p_value: float
    verdict: Literal["better", "worse", "unclear"]
    changed: list[Change]
    before: Any
    after: Any

    @property
    def gained(self) -> list[Change]:
        """The cases that were wrong and are now right."""
        return [change for change in self.changed if change.after.right]

    @property
    def lost(self) -> list[Change]:
        """The cases that were right and are now wrong."""
        return [change for change in self.changed if change.before.right]

    def to_dataframe(self) -> "DataFrame":
        """A row for each case that changed. It needs pandas."""
        rows = (
            {"task": new.task, "expected": new.expected, "before": old.output, "after": new.output, "right": new.right}
            for old, new in self.changed
        )
        return frame(rows, dict.fromkeys(("task", "expected", "before", "after"), "object") | {"right": "bool"})

    def _repr_html_(self) -> str:
        from reflectory.display.reports import comparison_html

        return comparison_html(self)

    def __repr__(self) -> str:
        low, high = (100 * end for end in self.interval)
        return (
            f"{self.verdict}: {100 * self.difference:+.1f} points (95% interval {low:+.1f} to {high:+.1f}), "
            f"{len(self.gained)} gained and {len(self.lost)} lost"
        )


def compare(after: Any, before: Any) -> Comparison:
    require_same_cases(after.name, after.rows, before.name, before.rows)
    earlier = {row.key: row for row in before.rows}
    changed = [Change(earlier[row.key], row) for row in after.rows if row.right != earlier[row.key].right]
    gained = sum(change.after.right for change in changed)
    return Comparison(*paired(gained, len(changed) - gained, len(after.rows)), changed, before, after)


def require_same_cases(name: str, rows: Sequence[Any], other_name: str, others: Sequence[Any]) -> None:
    """Anything with a `key` and a `task` will do, so cases can be held to a report before they are paid for."""
    faults = []
    for side, own, theirs in ((f"this one ({name})", rows, others), (f"the other ({other_name})", others, rows)):
        keys = {row.key for row in theirs}
        if alone := [row.task for row in own if row.key not in keys]:
            named = ", ".join(repr(clip(task, 90)) for task in alone[:_NAMED])
            faults.append(
                f"Only in {side}: {named}" + (f" and {len(alone) - _NAMED:,} more." if alone[_NAMED:] else ".")
            )
    if faults:
        raise UsageError(
            f"The reports are on different cases, so they cannot be compared. {' '.join(faults)} A case is its task, "
            "context and expected answer. Evaluate both agents on the same cases."
        )
