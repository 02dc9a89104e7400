"""A person's values for some of a record's fields, held to the rules of the agent's output type."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from reflectory.ledger.entry import encode
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.keys import pattern_of
from reflectory.ledger.learning.fields import judging_of, read_fields
from reflectory.ledger.records.run import StoredRun
from reflectory.nodes.runtime.setup import Setup


def require_fitting(setup: Setup, run: StoredRun, fields: object, *, confirms_the_rest: bool) -> None:
    """The ledger reads each value by its plain type. Only the agent knows the limits, the choices and the validators.

    A rule over several fields counts only once all of them have a verdict, since another may still be wrong.
    """
    said = read_fields(fields)
    if said is None or setup.output is None or run.name != setup.name:
        return
    judging = judging_of(run)
    for key, value in said.items():
        judging.take(key, value)
    known = _misfits(setup.output, judging.record)
    for (pattern, _), problem in _misfits(setup.output, judging.corrected()).items() - known.items():
        if pattern or judging.is_complete or confirms_the_rest:
            raise UsageError(f"The feedback on {run.id} was not stored: it does not fit the output type. {problem}")


def _misfits(output: TypeAdapter[Any], record: Any) -> dict[tuple[str, str], str]:
    """By pattern and kind, since lines may have moved. A stored record has some of its own, as a masked secret does."""
    try:
        output.validate_json(encode(record), by_name=True, by_alias=False)
    except ValidationError as error:
        found = [(pattern_of(each["loc"]) if each["loc"] else "", each) for each in error.errors(include_url=False)]
        return {(at, each["type"]): f"{at}: {each['msg']}.".removeprefix(": ") for at, each in found}
    return {}
