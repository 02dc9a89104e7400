"""A person's values for some of a record's fields, held to the agent's output type."""

from typing import Any

from pydantic import ValidationError

from reflectory.ledger.entry import Doc, encode
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.keys import Path, key_of, parts_in
from reflectory.ledger.fields.verdicts import Judging, ambiguous
from reflectory.ledger.learning.fields import read_fields, record_of
from reflectory.ledger.records.run import StoredRun
from reflectory.nodes.answers.records import form_of
from reflectory.nodes.runtime.setup import Setup


def typed_fields(setup: Setup, run: StoredRun, fields: object) -> Doc | None:
    """Each value as the output type reads it, so that it compares as the agent's own. One that misfits is refused."""
    said, form = read_fields(fields), form_of(setup.output)
    if said is None or form is None or setup.output is None or run.name != setup.name:
        return said
    judging = Judging(record_of(run), run.feedback.fields)
    own = {each.key: each.value for each in parts_in(judging.record)}
    for key, value in said.items():
        if not (judging.has(key) or form.has(key)):
            raise judging.unknown(key)
        if value is True and form.is_a_switch(key) and own.get(key) is None:
            raise ambiguous(key)
        judging.take(key, value)
    corrected = judging.corrected()
    places = judging.places_of(key for key, value in said.items() if not isinstance(value, bool))
    try:
        typed = form.record_of(setup.output.validate_json(encode(corrected), by_name=True, by_alias=False))
    except ValidationError as error:
        _refuse_misfits(run, error, places)
        return said  # The fault is in a field that nobody has mended yet.
    values = {each.path: each.value for each in parts_in(typed)}
    return said | {key: _as_said(said[key], values[at]) for key, at in places.items() if at in values}


def _as_said(said: Any, typed: Any) -> Any:
    """True and False would read as verdicts, and a number for a list is its count of lines."""
    if isinstance(typed, bool):
        return str(typed).lower()
    return said if isinstance(typed, list) and not isinstance(said, list) else typed


def _refuse_misfits(run: StoredRun, error: ValidationError, places: dict[str, Path]) -> None:
    for problem in error.errors(include_url=False):
        at = key_of(tuple(problem["loc"])) + "."
        for key, place in places.items():
            if at.startswith(f"{key_of(place)}."):
                raise UsageError(
                    f"The feedback on {run.id} was not stored: {key} does not fit the agent's output type. "
                    f"{at[:-1]}: {problem['msg']}."
                )
