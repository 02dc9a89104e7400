"""What a run that was put right has to teach the next one."""

from collections.abc import Sequence

from reflectory.ledger.learning.lessons import adds_to
from reflectory.nodes.attempts.hindsight import says_what_to_change
from reflectory.nodes.attempts.records import Attempt
from reflectory.nodes.checks.protocol import Check, is_own
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.values import as_text

_LESSON_CHARS = 300
# These hold an answer to a rule that the prompt states in full. The others run it, and so find out something new.
_OF_FORM = tuple(f"reflectory.checks.{name}" for name in ("counts", "reports", "schemas", "styles", "wording"))


def lesson_of(run: Run, best: Attempt) -> str | None:
    """What a check said before it passed. A judge's opinion is no lesson, nor a bare "wrong", nor the prompt again."""
    passed = {v.name for v in best.verdicts if v.passed and not is_own(v, "judge")} - set(_teaching_nothing(run.checks))
    for attempt in reversed(run.state.attempts[: best.number - 1]):
        stated = [run.setup.instructions, run.state.task, *(check.requirement for check in run.checks)]
        known = "\n".join([*stated, as_text(run.setup.output_schema or ""), attempt.text or ""])
        mended = [v for v in attempt.verdicts if not v.passed and v.name in passed and adds_to(v.feedback, known)]
        if says_what_to_change(attempt.model_copy(update={"verdicts": mended})):
            said = " ".join(" ".join(verdict.feedback for verdict in mended).split())
            return f"An earlier answer was rejected: {run.setup.policy.excerpt(said, _LESSON_CHARS)}"
    return None


def _teaching_nothing(checks: Sequence[Check]) -> list[str]:
    """What one run's sources lack, the next one's may have. And the message quotes an answer from those sources."""
    return [each.name for each in checks if each._reads_sources or getattr(each.fn, "__module__", "") in _OF_FORM]
