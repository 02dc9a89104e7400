"""The report of an evaluation: its rows, the figures that follow from them, and its file."""

import functools
import json
import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from reflectory.evaluation import statistics
from reflectory.evaluation.comparison import Comparison, compare
from reflectory.evaluation.rows import Row
from reflectory.ledger.display.frames import frame
from reflectory.ledger.errors import UsageError
from reflectory.ledger.redaction import Redact
from reflectory.ledger.text import decoded
from reflectory.ledger.transfer.files import refuse_foreign, replacing
from reflectory.nodes.attempts.records import Usage
from reflectory.nodes.values import as_json, as_text, explain

if TYPE_CHECKING:
    from pandas import DataFrame

    from reflectory.display.reports import Chart

FORMAT, VERSION = "reflectory.evaluation", 1
NO_ANSWER = "(no answer)"
_LABEL_CHARS = 60
_COLUMNS = {
    **dict.fromkeys(("task", "expected", "output"), "object"),
    **dict.fromkeys(("right", "ok", "abstained"), "bool"),
    **dict.fromkeys(("stop_reason", "why", "error"), "object"),
    **dict.fromkeys(("attempts", "tokens"), "int64"),
    **dict.fromkeys(("score", "dollars", "seconds"), "float64"),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Report:
    """How often an agent was right on some cases, and what that cost. `rows` has one for each case, in order.

    `name` is what displays call it. `tools` names those that the agent could really call. `labelled` says that its
    answers are a closed set.
    """

    name: str
    rows: list[Row]
    tools: list[str] = field(default_factory=list)
    labelled: bool = False
    _redact: Redact = field(default=True, compare=False)
    _index: Any = field(default=None, compare=False)

    @property
    def accuracy(self) -> float:
        """The share of all cases that were right, from 0 to 1. One without an answer counts as wrong."""
        return (len(self.rows) - len(self.wrong)) / len(self.rows)

    @functools.cached_property
    def interval(self) -> tuple[float, float]:
        """Where the accuracy on all cases like these lies, with 95% confidence. It is Wilson's interval."""
        return statistics.interval(len(self.rows) - len(self.wrong), len(self.rows))

    @property
    def wrong(self) -> list[Row]:
        """The rows that were not right."""
        return [row for row in self.rows if not row.right]

    @property
    def false_successes(self) -> int:
        """How many runs were `ok`, and wrong: the errors that nothing would have told you about."""
        return sum(row.ok and not row.abstained for row in self.wrong)

    @property
    def abstentions(self) -> int:
        """How many runs said that the sources do not tell. Where they do tell, that is wrong, but no false success."""
        return sum(row.abstained for row in self.rows)

    @property
    def errors(self) -> int:
        """How many cases had no answer, or one that `score=` could not judge."""
        return sum(bool(row.error) for row in self.rows)

    @functools.cached_property
    def usage(self) -> Usage:
        """Calls, tokens and dollars of all the runs together."""
        return sum((row.usage for row in self.rows), Usage())

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        """For each expected label, how often each answer was given. Empty unless the answers are labels."""
        pairs = [(_label(row.expected), row) for row in self.rows]
        labels = {label for label, _ in pairs}
        if None in labels or not (self.labelled or len(labels) <= len(pairs) / 2):
            return {}
        table: dict[str, Counter[str]] = {str(label): Counter() for label in sorted(labels, key=str)}
        for label, row in pairs:
            given = NO_ANSWER if row.output is None else _label(row.output) or as_text(row.output)
            table[str(label)][str(label) if row.right else given] += 1
        return {label: dict(counts) for label, counts in table.items()}

    @property
    def field_errors(self) -> dict[str, int]:
        """For typed outputs: in how many answers each field was wrong, the worst first."""
        return dict(Counter(name for row in self.rows for name in row.wrong_fields).most_common())

    @property
    def field_accuracy(self) -> dict[str, float]:
        """For typed outputs: the share of each field's values that were right, the worst first.

        "lines.*.item" is that field of every line, and "lines" is right where no line is missing or extra.
        """
        right, values = Counter[str](), Counter[str]()
        for name, (good, count) in (each for row in self.rows for each in row.fields.items()):
            right[name] += good
            values[name] += count
        return dict(sorted(((name, right[name] / count) for name, count in values.items()), key=lambda each: each[1]))

    def compare(self, before: "Report") -> Comparison:
        """Whether this report is better or worse than another on the same cases, by a paired test.

        The order of the cases does not matter. A case is its task, context, history and expected answer, and reports on
        different cases are refused.
        """
        return compare(self, _a_report(before, "compare"))

    def chart(self, *others: "Report") -> "Chart":
        """Accuracy against cost for this report and the others, to show in a notebook."""
        from reflectory.display.reports import Chart

        return Chart([self, *(_a_report(other, "chart") for other in others)])

    def to_dataframe(self) -> "DataFrame":
        """A row for each case, under the index of the DataFrame that held the cases. It needs pandas."""
        counts = ({"attempts": len(r.attempts), "tokens": r.usage.total_tokens} for r in self.rows)
        rows = (dict(row) | own | {"dollars": row.usage.dollars} for row, own in zip(self.rows, counts, strict=True))
        table = frame(rows, _COLUMNS)
        return table if self._index is None else table.set_axis(self._index)

    def to_dict(self) -> dict[str, Any]:
        """The figures and the rows as JSON values."""
        figures = {
            name: getattr(self, name)
            for name in ("accuracy", "interval", "false_successes", "abstentions", "errors", "usage")
        }
        stored = {name: getattr(self, name) for name in ("tools", "labelled", "rows")}
        return dict(as_json({"format": FORMAT, "version": VERSION, "name": self.name, **figures, **stored}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON for `Report.load`, or as a page with up to 1,000 wrong cases if the name ends in `.html`.

        The file holds the tasks and answers, without secrets. It replaces an earlier report, but no other file. The
        JSON has `"format": "reflectory.evaluation"` and `"version": 1`.
        """
        target = place_for(path)
        cleaned = without_secrets(self)
        if _is_page(target):
            from reflectory.display.reports import report_page

            text = report_page(cleaned, FORMAT)
        else:
            text = json.dumps(cleaned.to_dict(), ensure_ascii=False, indent=1)
        try:
            with replacing(target) as draft:
                draft.write_text(text + "\n", encoding="utf-8")
        except OSError as error:
            raise UsageError(f"{target} cannot be written: {error.strerror}. Name another place.") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Report":
        """A report that `save` wrote. Typed outputs come back as their JSON values."""
        try:
            stored = json.loads(decoded(Path(path).expanduser().read_bytes(), path))
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        except (ValueError, RecursionError):
            stored = None
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise UsageError(f"{path} is not a saved report. Give a .json file that report.save() or --save wrote.")
        if stored.get("version") != VERSION:
            raise UsageError(f"{path} has format {stored.get('version')!r}, not {VERSION}. Upgrade reflectory.")
        try:
            report = TypeAdapter(cls).validate_python({key: value for key, value in stored.items() if key[:1] != "_"})
        except ValidationError as error:
            raise UsageError(f"{path} is damaged ({explain(error)}). Evaluate again, and save that.") from None
        return report

    def __post_init__(self) -> None:
        if not self.rows:
            raise UsageError("A report needs at least one row.")

    def _repr_html_(self) -> str:
        from reflectory.display.reports import report_html

        return report_html(self)

    def __repr__(self) -> str:
        (low, high), count = self.interval, len(self.rows)
        abstained = f"{self.abstentions:,} abstentions, " if self.abstentions else ""
        return (
            f"Report({self.name!r}: {self.accuracy:.1%} right of {count:,} (95% interval {low:.1%} to {high:.1%}), "
            f"{self.false_successes:,} false successes, {abstained}{self.usage.total_tokens:,} tokens)"
        )


def without_secrets(report: Report) -> Report:
    """The report as it is saved or printed."""
    return replace(report, rows=[row.scrubbed(report._redact) for row in report.rows])


def place_for(path: str | os.PathLike[str]) -> Path:
    """Where a report may be saved. It replaces an earlier report, and no other file."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise UsageError(f"{target} is a folder. Name a file in it, such as report.json.")
    refuse_foreign(target, FORMAT.encode())
    return target


def _is_page(path: Path) -> bool:
    return path.suffix.lower() in (".html", ".htm")


def _a_report(value: object, method: str) -> Report:
    if not isinstance(value, Report):
        raise UsageError(f"{method} takes a Report, not a {type(value).__name__}. Read a saved one with Report.load.")
    return value


def _label(value: Any) -> str | None:
    """A short plain value as text, also where it is the one field of an object."""
    plain = as_json(value)
    plain = next(iter(plain.values())) if isinstance(plain, dict) and len(plain) == 1 else plain
    text = as_text(plain).strip() if isinstance(plain, str | int) else ""
    return text if 0 < len(text) <= _LABEL_CHARS else None
