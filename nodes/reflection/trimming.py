"""A correction that people keep making is made by code: a small model cannot be told to leave something out."""

from typing import Any

from reflectory.ledger.answers import structure_in
from reflectory.ledger.fields.keys import Path, fields_in
from reflectory.ledger.fields.teaching import endings_of
from reflectory.nodes.attempts.records import Execution
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.values import as_text


def trimmed(run: Run, execution: Execution) -> Job[Execution]:
    """A model's record without the endings that people have cut off its fields, such as the time after a date."""
    setup, request = run.setup, run.state.request
    if not (setup.reads_documents and setup.learn and request.recall and isinstance(execution.output, str)):
        return execution
    record = structure_in(execution.output)
    if not (fields := [each for each in fields_in(record) if endings_of(each.value)]):
        return execution
    try:
        asked = (setup.ledger.trust.trimmed, setup.name, request.scope, fields)
        shorter = yield run.on_ledger(*asked, seconds=run.time_for("recall"))
    except Exception as error:
        run.error(f"People's corrections could not be read, so the run went on without them: {describe(error)}")
        return execution
    for path, value in shorter.items():
        _put(record, path, value)
    return execution.model_copy(update={"output": as_text(record)}) if shorter else execution


def _put(record: Any, path: Path, value: str) -> None:
    for step in path[:-1]:
        record = record[step]
    record[path[-1]] = value
