"""People's verdicts, held to the agent's type, labels and checks before the ledger learns from them."""

import functools
import warnings
from typing import Any

from reflectory.evaluation.answers import possible
from reflectory.evaluation.fields import fitting
from reflectory.ledger import Entry
from reflectory.ledger.answers import is_typed_output
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import scrub
from reflectory.ledger.text import clip
from reflectory.nodes.answers.kinds import kind_of
from reflectory.nodes.answers.records import form_of
from reflectory.nodes.checks.protocol import Check, CheckError, Verdict, accepted_names
from reflectory.nodes.llm.labels import label_checks
from reflectory.nodes.runtime.jobs import calling, drive, is_async
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.values import as_text


def feedback(
    setup: Setup, entry_id: str, *, correct: Any, answer: Any, fields: Any, scope: str | None, **said: Any
) -> Entry:
    run = StoredRun.of(setup.ledger.require_run(entry_id, scope=scope))
    said |= vetted(setup, run, correct, answer, fields)
    return setup.ledger.feedback(entry_id, **said, scope=scope, redact=setup.policy.redact)


def vetted(setup: Setup, run: StoredRun, correct: bool | None, answer: Any, fields: Any) -> Doc:
    """The arguments for the ledger's `feedback`."""
    if fields is not None:
        fields = fitting(setup, run, fields, confirms_the_rest=correct is True)
        return {"correct": correct, "answer": answer, "fields": fields}
    correct, answer = _judged(setup, run, correct, answer)
    form = form_of(setup.output) if answer is not None and run.record is not None and run.name == setup.name else None
    record = form.record_of(kind_of(setup).read(answer)) if form and as_text(answer).strip() else None
    return {"correct": correct, "answer": answer, "record": run.record if form and correct else record}


def _judged(setup: Setup, run: StoredRun, correct: bool | None, answer: Any) -> tuple[bool | None, Any]:
    """The verdict and the answer to store. What the feedback would teach is refused if the agent could never give it.

    A person's own verdict stands. Without one, the run was right if their answer is the same as its own.
    """
    taught = run.output if answer is None and correct is True else answer
    corrected_before = answer is None and run.is_imported and run.feedback_from_anywhere.doc
    if run.name != setup.name or taught is None or corrected_before or not as_text(taught).strip():
        return correct, answer
    value = possible(setup, taught, f"The answer for {run.id} was not stored")
    if answer is None:
        return correct, None
    _warn_of_failed_checks(setup, run, value)
    kind, same = kind_of(setup), _is_own(setup, run, value)
    verdict = same if correct is None else correct
    if (label := kind.label_of(as_text(value))) is not None:
        if same:
            return verdict, run.output  # However it was spelt, the ledger learns one spelling.
        if correct and run.output and run.max_error:
            raise UsageError(f"{run.id} answered {run.output}, so it cannot be correct if the answer is {label}.")
        if not isinstance(answer, str) or kind.label_of(answer) != label:
            return verdict, as_text(value)
    return verdict, as_text(value) if setup.output and not isinstance(answer, str) else answer


def _is_own(setup: Setup, run: StoredRun, value: Any) -> bool:
    """Whether a value is the run's own answer."""
    if run.output is None:
        return False
    kind, text = kind_of(setup), as_text(value)
    stored = scrub(text, secrets=setup.policy.redact)
    if stored != text:  # The entry has lost its secrets, so the value is compared without its own.
        value = kind.read_reply(stored)
    own = kind.read_reply(run.output)
    if kind.same(own, value):
        return True
    # A default such as a new id is another each time that the reply is read. Only the entry knows the first.
    return is_typed_output(run, stored) and kind.survives_json(own) and kind.survives_json(value)


def _warn_of_failed_checks(setup: Setup, run: StoredRun, value: Any) -> None:
    for check in setup.checks:
        if check not in label_checks(setup.checks) and not (verdict := _verdict(setup, check, value, run.task or "")):
            said = clip(verdict.feedback, 300)
            warnings.warn(
                f"The answer for {run.id} is kept, though it fails the check {check.name}. {said}", stacklevel=5
            )


def _verdict(setup: Setup, check: Check, value: Any, task: str) -> Verdict:
    if accepted_names(
        check.fn, ("context", "steps", "runtime_context", "state")
    ):  # The ledger has at most a glimpse of those.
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
