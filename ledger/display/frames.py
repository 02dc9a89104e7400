"""Runs and attempts as pandas data frames. The columns and their types are the same with no rows."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from reflectory.ledger.entry import Doc, objects, part_of, read_time, strings
from reflectory.ledger.errors import UsageError
from reflectory.ledger.index import is_withdrawn

if TYPE_CHECKING:
    from pandas import DataFrame

Rows: TypeAlias = Literal["runs", "attempts"]

RUN = {
    "task": "object",
    "output": "object",
    "ok": "bool",
    "status": "object",
    "stop_reason": "object",
    "score": "float64",
    "verified": "bool",
    "attempts": "int64",
    "first_score": "float64",
    "tokens": "int64",
    "dollars": "float64",
    "seconds": "float64",
    "entry": "object",
    "source": "object",
    "confidence": "float64",
    "needs_review": "bool",
    "doubt": "object",
}
ATTEMPT = {
    "number": "int64",
    "strategy": "object",
    "output": "object",
    "ok": "bool",
    "score": "float64",
    "score_before": "float64",
    "feedback": "object",
    "issues": "object",
    "tokens": "int64",
    "seconds": "float64",
}
OF_A_RUN = {"task": "object", "entry": "object"}
_OF_AN_ENTRY = {"name": "object", "scope": "object", "created_at": "datetime64[us, UTC]"}


def frame(rows: Iterable[Mapping[str, Any]], columns: Mapping[str, str]) -> "DataFrame":
    try:
        import pandas
    except ImportError:
        raise UsageError("to_dataframe() needs pandas. Run: pip install 'reflectory[notebook]'") from None
    kept = list(rows)
    return pandas.DataFrame(
        {name: pandas.Series([_as(kind, row.get(name)) for row in kept], dtype=kind) for name, kind in columns.items()}
    )


def wants_attempts(rows: object) -> bool:
    if rows not in ("runs", "attempts"):
        raise UsageError(f'A data frame has a row for each of the "runs" or the "attempts", not {rows!r:.80}.')
    return rows == "attempts"


def ledger_frame(docs: Iterable[Doc], rows: Rows) -> "DataFrame":
    """The runs that the statistics count."""
    runs = (doc for doc in docs if doc.get("run_id") is not None and not is_withdrawn(doc))
    if wants_attempts(rows):
        return frame((row for doc in runs for row in _attempts(doc)), OF_A_RUN | ATTEMPT | _OF_AN_ENTRY)
    return frame(map(run_row, runs), RUN | _OF_AN_ENTRY)


def run_row(doc: Doc) -> Doc:
    attempts = objects(doc.get("attempts"))
    return doc | {
        "entry": doc["id"],
        "ok": doc.get("outcome") == "success",
        "status": doc.get("outcome"),
        "attempts": len(attempts),
        "first_score": attempts[0].get("score") if attempts else None,
        "tokens": part_of(doc, "usage").get("total_tokens"),
        "dollars": part_of(doc, "usage").get("dollars"),
    }


def _attempts(doc: Doc) -> Iterator[Doc]:
    run = {"entry": doc["id"], **{name: doc.get(name) for name in ("task", *_OF_AN_ENTRY)}}
    for attempt in objects(doc.get("attempts")):
        yield attempt | run | {"ok": attempt.get("success"), "issues": strings(attempt.get("issues"))}


def _as(kind: str, value: Any) -> Any:
    """A value that fits its column, though a person may have edited the entry."""
    if kind in ("int64", "float64"):
        number = value if isinstance(value, int | float) and abs(value) < 1e15 else None
        return number if kind == "float64" else int(number or 0)
    return value is True if kind == "bool" else value if kind == "object" else read_time(value)
