"""What the rows of a sheet add to the verdicts on a record's fields."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from reflectory.ledger.answers import spelling
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.verdicts import Judging
from reflectory.ledger.learning.fields import Lateness, as_kept, judging_of
from reflectory.ledger.learning.sheets.slips import require_a_value, require_untouched
from reflectory.ledger.learning.sheets.verdicts import is_on_record
from reflectory.ledger.queue.fields import EMPTY, shown
from reflectory.ledger.queue.settling import decisions_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import Redact, scrub
from reflectory.ledger.transfer.sheet import FilledRow, naming


def new_fields(run: StoredRun, rows: Sequence[FilledRow], vetted: Callable[[Doc], Doc], redact: Redact) -> Doc:
    """The arguments for `feedback`, or none if the rows of this record only repeat what stands.

    `vetted` gives the values as the agent's output type reads them.
    """
    trial, said = judging_of(run), Doc()
    for row in rows:
        with naming(row.where):
            said |= _said_in(trial, row)
    with naming(rows[0].where if len(rows) == 1 else f"{rows[0].where} or another row of {run.id}"):
        fresh = _changing(run, as_kept(vetted(said), redact)) if said else {}
    first_stamp = next((each.stamp for each in decisions_of(run)), None)
    lateness = functools.cache(functools.partial(Lateness, run))
    for row in (row for row in rows if row.field in fresh):
        with naming(row.where):  # A row with no stamp counts as made before any verdict.
            lateness(row.stamp or first_stamp).require_unjudged({str(row.field): fresh[str(row.field)]})
            if not isinstance(own := trial.value_of(str(row.field)), bool):
                require_untouched(row, shown(own))
    notes = [row.note for row in rows if row.note and not is_on_record(run, scrub(row.note, secrets=redact))]
    return {"fields": fresh or None, "note": " ".join(dict.fromkeys(notes)) or None} if fresh or notes else {}


def _said_in(judging: Judging, row: FilledRow) -> Doc:
    """What one row says, as `fields=` takes it. Yes on a list's row confirms only its length."""
    key = str(row.field)
    own = judging.value_of(key)
    if row.approve is not None:
        raise UsageError(f"{key} is a field, and has no call to approve. Judge it under `correct`.")
    if row.answer is not None:  # As text, since a spreadsheet's True is a value and no verdict.
        if judging.types.of(judging.path_of(key)) != "switch":
            require_a_value(row, own)
        said: Any = None if (text := str(row.answer).strip()).casefold() == EMPTY else text
    elif row.correct is None:
        return {}
    elif isinstance(own, bool):
        said = "yes" if own == row.correct else "no"
    elif row.correct and (own is None or isinstance(own, list)):
        said = None if own is None else len(own)
    else:
        said = row.correct
    if isinstance(row.answer, float) and judging.types.of(judging.path_of(key)) == "number":
        said = row.answer  # A spreadsheet's number has only one reading.
    if row.correct is not None and row.correct != judging.reach_of(key, said)[key]["right"]:
        raise UsageError(f"`correct` and `answer` disagree about {key}. Empty one of the two cells.")
    judging.take(key, said)
    return {key: said}


def _changing(run: StoredRun, said: Doc) -> Doc:
    """The words that would change a verdict that stands."""
    standing, judging = run.feedback.fields, judging_of(run)
    for word in said.items():
        judging.take(*word)
    changed = {key for key, each in judging.verdicts.items() if _gist(each) != _gist(standing.get(key, {}))}
    return {
        key: value
        for key, value in said.items()
        if changed and not (judging.has(key) and changed.isdisjoint(judging.reach_of(key, value)))
    }


def _gist(verdict: Doc) -> str:
    return spelling([verdict.get(name) for name in ("right", "value", "extra")])
