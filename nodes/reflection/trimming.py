"""A correction that people keep making is made by code: a small model cannot be told to leave something out."""

from typing import Any

from reflectory.ledger.answers import structure_in
from reflectory.ledger.fields.keys import Path, cover_of, fields_in, key_of
from reflectory.ledger.fields.teaching import endings_of
from reflectory.nodes.attempts.records import Execution
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.values import as_text


def trimmed(run: Run, execution: Execution) -> Job[tuple[Execution, list[str]]]:
    """A model's record without the endings that people have cut off, such as the time after a date, and those keys.

    A cut may be wrong, so it is made only where the field has a bound.
    """
    setup, request = run.setup, run.state.request
    if not (setup.field_bounds and setup.learn and request.recall and isinstance(execution.output, str)):
        return execution, []
    record = structure_in(execution.output)
    fields = [each for each in fields_in(record) if endings_of(each.value) and cover_of(each, setup.field_bounds)]
    if not fields:
        return execution, []
    try:
        asked = (setup.ledger.trust.trimmed, setup.name, request.scope, fields)
        shorter = yield run.on_ledger(*asked, seconds=run.time_for("recall"))
    except Exception as error:
        run.error(f"People's corrections could not be read, so the run went on without them: {describe(error)}")
        return execution, []
    for path, value in shorter.items():
        _put(record, path, value)
    made = execution.model_copy(update={"output": as_text(record)}) if shorter else execution
    return made, list(map(key_of, shorter))


def _put(record: Any, path: Path, value: str) -> None:
    for step in path[:-1]:
        record = record[step]
    record[path[-1]] = value
