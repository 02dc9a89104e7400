"""A person's values for some of a record's fields, held to the rules of the agent's output type."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from reflectory.ledger.entry import Doc, encode
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.keys import fields_in, pattern_of
from reflectory.ledger.fields.verdicts import Judging
from reflectory.ledger.learning.fields import judging_of, read_fields
from reflectory.ledger.records.run import StoredRun
from reflectory.nodes.answers.records import form_of
from reflectory.nodes.runtime.setup import Setup


def fitting(setup: Setup, run: StoredRun, fields: object, *, confirms_the_rest: bool) -> Doc | None:
    """The ledger reads each value by its plain type. Only the agent knows the limits, the choices and the validators.

    A rule over several fields counts only once all of them have a verdict, since another may still be wrong.
    """
    said = read_fields(fields)
    if said is None or setup.output is None or run.name != setup.name:
        return said
    judging = judging_of(run)
    for key, value in said.items():
        judging.take(key, value)
    known = _misfits(setup.output, judging.record)
    for (pattern, _), problem in _misfits(setup.output, judging.corrected()).items() - known.items():
        if pattern or judging.is_complete or confirms_the_rest:
            raise UsageError(f"The feedback on {run.id} was not stored: it does not fit the output type. {problem}")
    return said | _in_the_types_spelling(setup.output, judging, said)


def _in_the_types_spelling(output: TypeAdapter[Any], judging: Judging, said: Doc) -> Doc:
    """The corrected texts as the type would have them, such as "09:30:00" for "09:30".

    There are none if the type changes more than those, as by sorting a set, or would change them a second time.
    """
    given = {key: judging.verdicts.get(key, {}).get("value") for key in said if judging.has(key)}
    given = {key: value for key, value in given.items() if isinstance(value, str)}
    if not given or (form := form_of(output)) is None:
        return {}
    only_those = Judging(judging.record, {key: judging.verdicts[key] for key in given}).corrected()
    try:
        once = form.record_of(_read(output, only_those))
        twice = form.record_of(_read(output, once))
    except ValidationError:
        return {}
    before, after = ({each.key: each.value for each in fields_in(record)} for record in (only_those, once))
    moved = {key for key, value in before.items() if after.get(key) != value and not isinstance(value, list)}
    is_plain = once == twice and all(key in given and isinstance(after.get(key), str) for key in moved)
    return {key: after[key] for key in moved} if is_plain else {}


def _read(output: TypeAdapter[Any], record: Any) -> Any:
    return output.validate_json(encode(record), by_name=True, by_alias=False)


def _misfits(output: TypeAdapter[Any], record: Any) -> dict[tuple[str, str], str]:
    """By pattern and kind, since lines may have moved. A stored record has some of its own, as a masked secret does."""
    try:
        _read(output, record)
    except ValidationError as error:
        found = [(pattern_of(each["loc"]) if each["loc"] else "", each) for each in error.errors(include_url=False)]
        return {(at, each["type"]): f"{at}: {each['msg']}.".removeprefix(": ") for at, each in found}
    return {}
