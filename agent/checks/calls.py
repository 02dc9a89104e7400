"""`called`, the check of what an agent did."""

from collections.abc import Mapping, Sequence
from typing import Any

from reflectory.checks.making import PASS, fail, tool_name, whole_number
from reflectory.ledger.answers import spelling
from reflectory.ledger.decisions import Decision
from reflectory.ledger.errors import UsageError
from reflectory.nodes.attempts.records import StepResult, StepStatus
from reflectory.nodes.checks.protocol import Check, Verdict
from reflectory.nodes.values import as_json, as_text


def called(tool: Any, *, times: int | None = None, args: Mapping[str, Any] | None = None) -> Check:
    """The run made a successful call of this tool: exactly `times` if given, and with these `args` among its own.

    An argument that the model left out has the tool's default.

    A call that failed, that a guard refused or that a person declined does not count. If a person declined the
    call, or changed these `args`, and the attempt ends without it, the run stops as `declined` and is not retried.
    """
    name = tool_name(tool)
    times = None if times is None else whole_number(times, "called(times=...)")
    if not isinstance(args, Mapping | None):
        raise UsageError(f'called(args=...) takes a mapping, such as {{"order": "A-1"}}, not {args!r}.')
    wanted = as_json(args or {})
    call = name + (f" with {as_text(wanted)}" if wanted else "")
    how_often = "" if times is None else " once" if times == 1 else f" {times} times"

    def was_called(output: Any, steps: Sequence[StepResult]) -> Verdict:
        ours = [step for step in steps if step.tool == name and _has(step.args, wanted)]
        made = sum(step.ok for step in ours)
        if made == times or (made and times is None):
            return PASS
        if any(step.status is StepStatus.DECLINED for step in ours):
            return fail(f"A person declined the call of {call}.")
        advice = f"Call it{how_often}." if times is None or made < times else f"The limit is {times}."
        return fail(f"The tool {call} was called {made} times. {advice}")

    def veto(steps: Sequence[StepResult], decisions: Sequence[Decision]) -> str | None:
        ours = [step for step in steps if step.tool == name and _has(step.args, wanted)]
        if sum(step.ok for step in ours) >= (1 if times is None else times):
            return None
        if any(step.status is StepStatus.DECLINED for step in ours):
            return f"A person declined the call of {call}."
        for edit in (each for each in decisions if each.type == "edit"):
            if edit.call and edit.call.tool == name and _has(edit.call.args, wanted) and not _has(edit.args, wanted):
                return f"A person declined the call of {call}, and changed its arguments to {as_text(edit.args)}."
        return None

    requirement = f"Do not call {call}." if times == 0 else f"Call the tool {call}{how_often}."
    return Check(was_called, "called", requirement, _veto=veto, _reads_defaults=bool(wanted))


def _has(args: Any, wanted: Mapping[str, Any]) -> bool:
    given = as_json(args) if isinstance(args, Mapping) else {}
    return all(name in given and _is_same(given[name], value) for name, value in wanted.items())


def _is_same(given: Any, wanted: Any) -> bool:
    """A model may write 16 as "16" or as 16.0."""
    return as_text(given) == as_text(wanted) or spelling(given) == spelling(wanted)
