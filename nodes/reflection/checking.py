"""Holding an answer to the output type and the checks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from reflectory.nodes.attempts.hindsight import all_steps
from reflectory.nodes.attempts.records import Execution, Issue, IssueKind, StepResult
from reflectory.nodes.checks.protocol import CheckError, OwnName, Verdict
from reflectory.nodes.citations import Grounding
from reflectory.nodes.grounding.evidence import to_rest_on
from reflectory.nodes.grounding.holding import Grounded, verdict_on
from reflectory.nodes.llm import parsing, sources
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.llm.replies import EMPTY
from reflectory.nodes.options.limits import MAX_OUTPUT_CHARS
from reflectory.nodes.plans.arguments import as_read
from reflectory.nodes.plans.plan import ANSWER
from reflectory.nodes.reflection import support
from reflectory.nodes.runtime.errors import BudgetError
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tools.verdicts import verdict_of
from reflectory.nodes.values import as_text

COMPLETE: OwnName = "complete"
"""Names the verdict on a reply that cannot pass, whatever the checks would say."""
_FEEDBACK_CHARS = 20_000


@dataclass
class Checked:
    """`broken` holds an issue for each check that gave no verdict."""

    output: Any = None
    text: str | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    broken: list[Issue] = field(default_factory=list)
    grounding: Grounding | None = None

    @property
    def passed(self) -> bool:
        return self.text is not None and not self.broken and all(self.verdicts)


def check_answer(run: Run, execution: Execution) -> Job[Checked]:
    if execution.output is None:
        return Checked()
    output, text, adapter = execution.output, as_text(execution.output), run.setup.output
    if len(text) > MAX_OUTPUT_CHARS:
        too_long = f"The answer has {len(text):,} characters and the limit is {MAX_OUTPUT_CHARS:,}."
        return Checked(verdicts=[Verdict(False, feedback=too_long, name="size")])
    if flaw := execution.flaw or (EMPTY if isinstance(output, str) and not output.strip() else ""):
        return Checked(None if adapter else output, text, [Verdict(False, feedback=flaw, name=COMPLETE)])
    if adapter:
        try:
            output = as_typed(output, adapter)
        except ValueError as error:
            return Checked(None, text, [Verdict(False, feedback=as_text(str(error)), name="schema")])
        except Exception as error:
            bug = f"A validator of the output type raised {describe(error)}"
            return Checked(None, text, broken=[Issue(kind=IssueKind.REFLECTION_ERROR, message=bug)])
    checked = Checked(output, text)
    if adapter and not run.checks:  # Beside other checks, a pass here would only lift their mean score.
        checked.verdicts.append(Verdict(True, name="schema"))
    context, steps = sources.for_checks(run, execution.steps), done_by(run, execution)
    for check in run.checks:
        shown = [_with_defaults(run, step) for step in steps] if check._reads_defaults else steps
        try:
            own = [each.text for each in to_rest_on(run, execution.steps)] if check._reads_sources else context
            verdict = yield from verdict_of(run, check, output, own, shown)
        except CheckError as error:
            checked.broken.append(Issue(kind=IssueKind.REFLECTION_ERROR, message=as_text(str(error)[:2000])))
        except BudgetError as error:
            checked.broken.append(Issue(kind=IssueKind.BUDGET, message=f"Check {check.name} did not run: {error}"))
        else:
            checked.verdicts.append(
                verdict.model_copy(update={"feedback": as_text(verdict.feedback[:_FEEDBACK_CHARS])})
            )
    yield from _finish_grounding(run, checked, execution.steps)
    return checked


def _finish_grounding(run: Run, checked: Checked, steps: Sequence[StepResult]) -> Job[None]:
    """The judge is paid only for an answer that every check has passed. Citations get their sources' metadata."""
    held = [(place, each) for place, each in enumerate(checked.verdicts) if isinstance(each, Grounded)]
    known = to_rest_on(run, steps) if held else []
    for place, verdict in held:
        grounding, final = verdict.grounding, verdict
        if verdict.wants_a_judge and checked.passed and run.setup.judge and run.setup.judging != "never":
            try:
                final = verdict_on(
                    grounding := (yield from support.judged(run, grounding, [each.text for each in known]))
                )
            except Exception as error:
                checked.broken.append(no_verdict(run, error))
        checked.verdicts[place] = Verdict(final.passed, final.score, final.feedback, verdict.name)
        if grounding.statements or checked.grounding is None:
            checked.grounding = grounding.with_metadata(lambda each: known[each.source].metadata_of(each.quote))


def no_verdict(run: Run, error: Exception) -> Issue:
    """Of a judge that failed."""
    kind = IssueKind.BUDGET if isinstance(error, BudgetError) or run.seconds_left <= 0 else IssueKind.REFLECTION_ERROR
    return Issue(kind=kind, message=f"The judge gave no verdict: {describe(error)}")


def done_by(run: Run, execution: Execution) -> list[StepResult]:
    """The run's tool calls and model steps."""
    return [step for step in all_steps(run.state.attempts, execution.steps) if step.tool or step.id != ANSWER]


def _with_defaults(run: Run, step: StepResult) -> StepResult:
    tool = run.setup.tools.get(step.tool or "")
    if tool is None or not isinstance(step.args, dict):
        return step
    return step.model_copy(update={"args": as_read(tool, step.args) | step.args})


def as_typed(output: Any, adapter: TypeAdapter[Any]) -> Any:
    try:
        if not isinstance(output, str):
            return adapter.validate_python(output)
    except ValidationError:
        pass
    return parsing.typed(as_text(output), adapter)
