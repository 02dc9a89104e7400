"""People's verdicts, held to the agent's type, labels and checks before the ledger learns from them."""

import functools
import warnings
from typing import Any

from reflectory.evaluation.answers import possible
from reflectory.ledger import Entry
from reflectory.ledger.answers import is_typed_output
from reflectory.ledger.entry import part_of
from reflectory.ledger.errors import UsageError
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import scrub
from reflectory.ledger.text import clip
from reflectory.ledger.transfer.sheet import read_sheet
from reflectory.ledger.transfer.tables import Source
from reflectory.nodes.answers.kinds import kind_of
from reflectory.nodes.data.checks import Check, CheckError, Verdict, accepted_names
from reflectory.nodes.data.values import as_text
from reflectory.nodes.llm.labels import label_checks
from reflectory.nodes.runtime.jobs import calling, drive, is_async
from reflectory.nodes.runtime.setup import Setup


def feedback(setup: Setup, entry_id: str, *, correct: Any, answer: Any, scope: str | None, **said: Any) -> Entry:
    correct, answer = judged(setup, setup.ledger.require_run(entry_id, scope=scope), correct, answer)
    said |= {"correct": correct, "answer": answer}
    return setup.ledger.feedback(entry_id, **said, scope=scope, redact=setup.policy.redact)


def take_sheet(launcher: Any, sheet: Source, *, scope: str | None, by: str | None) -> None:
    setup = launcher.setup
    read_sheet(setup.ledger, sheet, scope=scope, vet=functools.partial(vetted, setup), redact=setup.policy.redact)


def vetted(setup: Setup, entry: Entry, correct: bool | None, answer: Any) -> Any:
    """The answer to store for a row of a sheet. One that confirms the run is stored in the run's own words."""
    verdict, answer = judged(setup, entry, correct, answer)
    return entry.output if verdict and correct is None else answer


def judged(setup: Setup, entry: Entry, correct: bool | None, answer: Any) -> tuple[bool | None, Any]:
    """The verdict and the answer to store. What the feedback would teach is refused if the agent could never give it.

    A person's own verdict stands. Without one, the run was right if their answer is the same as its own.
    """
    taught = entry.output if answer is None and correct is True else answer
    corrected_before = answer is None and entry.get("unconfirmed_import") and part_of(entry.to_dict(), "feedback")
    if entry.name != setup.name or taught is None or corrected_before or not as_text(taught).strip():
        return correct, answer
    value = possible(setup, taught, f"The answer for {entry.id} was not stored")
    if answer is None:
        return correct, None
    _warn_of_failed_checks(setup, entry, value)
    kind, same = kind_of(setup), _is_own(setup, entry, value)
    verdict = same if correct is None else correct
    if (label := kind.label_of(as_text(value))) is not None:
        if same:
            return verdict, entry.output  # However it was spelt, the ledger learns one spelling.
        if correct and entry.output and entry.get("max_error"):
            raise UsageError(f"{entry.id} answered {entry.output}, so it cannot be correct if the answer is {label}.")
        if not isinstance(answer, str) or kind.label_of(answer) != label:
            return verdict, as_text(value)
    return verdict, as_text(value) if setup.output and not isinstance(answer, str) else answer


def _is_own(setup: Setup, entry: Entry, value: Any) -> bool:
    """Whether a value is the run's own answer."""
    if entry.output is None:
        return False
    kind, text = kind_of(setup), as_text(value)
    stored = scrub(text, secrets=setup.policy.redact)
    if stored != text:  # The entry has lost its secrets, so the value is compared without its own.
        value = kind.read_reply(stored)
    own = kind.read_reply(entry.output)
    if kind.same(own, value):
        return True
    # A default such as a new id is another each time that the reply is read. Only the entry knows the first.
    return is_typed_output(StoredRun.of(entry), stored) and kind.survives_json(own) and kind.survives_json(value)


def _warn_of_failed_checks(setup: Setup, entry: Entry, value: Any) -> None:
    for check in setup.checks:
        if check not in label_checks(setup.checks) and not (verdict := _verdict(setup, check, value, entry.task or "")):
            said = clip(verdict.feedback, 300)
            warnings.warn(
                f"The answer for {entry.id} is kept, though it fails the check {check.name}. {said}", stacklevel=5
            )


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
