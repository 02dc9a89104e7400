"""People's verdicts, held to the agent's type, labels and checks before the ledger learns from them."""

import functools
import warnings
from typing import Any

from reflectory.evaluation.answers import possible
from reflectory.ledger import Entry
from reflectory.ledger.entry import part_of
from reflectory.ledger.errors import UsageError
from reflectory.ledger.learning.review import Review
from reflectory.ledger.text import clip
from reflectory.ledger.transfer.sheet import read_sheet
from reflectory.ledger.transfer.tables import Source
from reflectory.nodes.data.checks import Check, CheckError, Verdict, accepted_names
from reflectory.nodes.data.values import as_text
from reflectory.nodes.llm.labels import label_checks, labels_of
from reflectory.nodes.runtime.jobs import calling, drive, is_async
from reflectory.nodes.runtime.setup import Setup


def feedback(
    setup: Setup, entry_id: str, *, correct: bool | None, answer: Any, note: str | None, scope: str | None
) -> Entry:
    answer = vetted(setup, setup.ledger.require_run(entry_id, scope=scope), correct, answer)
    said = {"correct": correct, "answer": answer, "note": note}
    return setup.ledger.feedback(entry_id, **said, scope=scope, redact=setup.policy.redact)


def review(setup: Setup, *, scope: str | None, everything: bool, sheet: Source | None) -> Review:
    if sheet is not None:
        read_sheet(setup.ledger, sheet, scope=scope, vet=functools.partial(vetted, setup), redact=setup.policy.redact)
    return setup.ledger.review(name=setup.name, scope=scope, everything=everything)


def vetted(setup: Setup, entry: Entry, correct: bool | None, answer: Any) -> Any:
    """The answer to store. What the feedback would teach is refused if the agent could never give it."""
    taught = entry.output if answer is None and correct is True else answer
    corrected_before = answer is None and entry.get("unconfirmed_import") and part_of(entry.to_dict(), "feedback")
    if entry.name != setup.name or taught is None or corrected_before or not as_text(taught).strip():
        return answer
    value = possible(setup, taught, f"The answer for {entry.id} was not stored")
    for check in setup.checks if answer is not None else ():
        if check not in label_checks(setup.checks) and not (verdict := _verdict(setup, check, value, entry.task or "")):
            said = clip(verdict.feedback, 300)
            warnings.warn(
                f"The answer for {entry.id} is kept, though it fails the check {check.name}. {said}", stacklevel=4
            )
    labels = labels_of(setup.output, *label_checks(setup.checks))
    if answer is not None and entry.output and (label := labels.read(as_text(value))) is not None:
        if label == labels.read(entry.output):
            return entry.output  # However it was spelt, it confirms the run.
        if correct and entry.get("max_error"):
            raise UsageError(f"{entry.id} answered {entry.output}, so it cannot be correct if the answer is {label}.")
    return answer if answer is None or isinstance(answer, str) or not setup.output else as_text(value)


def _verdict(setup: Setup, check: Check, value: Any, task: str) -> Verdict:
    if accepted_names(check.fn, ("context", "steps")):  # The ledger keeps only a glimpse of those.
        return Verdict(True)

    def job() -> Any:
        fn = functools.partial(check, value if setup.output else as_text(value), task=task)
        try:
            given = yield calling(fn, awaited=is_async(check.fn), seconds=setup.limits.reflection_seconds)
        except Exception as error:
            return check.read_error(error)
        return check.read(given, setup.threshold)

    try:
        verdict: Verdict = drive(job())
    except CheckError as error:
        return Verdict(False, feedback=str(error))
    return verdict
