"""Calling a user's check, of an answer or of a tool call, and what it is given."""

import functools
import sqlite3
from collections.abc import Sequence
from typing import Any

from langgraph.runtime import get_runtime

from reflectory.nodes.attempts.records import StepResult
from reflectory.nodes.checks.protocol import Check, CheckError, Verdict
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.llm.watcher import WATCHER, Watcher, unheard
from reflectory.nodes.runtime import tracing
from reflectory.nodes.runtime.errors import BudgetError
from reflectory.nodes.runtime.jobs import Call, Job, TimeLimitError, calling, is_async
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.tools.invocation import state_for


@tracing.check
def verdict_of(
    run: Run, check: Check, value: Any, context: Sequence[Any], steps: Sequence[StepResult], *, as_rule: bool = False
) -> Job[Verdict]:
    """Call a check, a guard or, with `as_rule`, an approval rule, and read what it says.

    It raises `CheckError` for one that is broken, and `BudgetError` if the run has nothing left for it.
    """
    fn = functools.partial(check, value, task=run.state.task, context=context, steps=steps)
    if "runtime_context" in check._wants:
        fn = functools.partial(fn, runtime_context=_runtime_context(run))
    if "state" in check._wants:
        fn = functools.partial(fn, state=state_for(run, steps))
    seconds, scope = run.time_for("check"), [(WATCHER, Watcher(run, "check")), unheard(run.config)]
    try:
        try:
            returned = yield calling(fn, awaited=is_async(check.fn), seconds=seconds, scope=scope)
        except (sqlite3.ProgrammingError, ValueError) as error:
            if not any(words in describe(error) for words in ("same thread", "only works in main thread")):
                raise
            returned = yield Call(fn, inline=True, scope=scope)  # It is tied to the caller's thread, so goes untimed.
    except TimeLimitError as error:
        if run.seconds_left <= 0:
            raise BudgetError(f"the run's {run.limits.seconds:g} s ran out during it.") from error
        raise CheckError(f"Check {check.name} gave {error}. Raise Limits(reflection_seconds=...).") from error
    except BudgetError:
        raise
    except Exception as error:
        if as_rule:
            raise CheckError(f"It raised {describe(error)}.") from error
        return check.read_error(error)
    return check.read_as_rule(returned) if as_rule else check.read(returned, run.threshold)


def _runtime_context(run: Run) -> Any:
    """The run's own, or else that of the graph around it."""
    if run.live.runtime_context is not None:
        return run.live.runtime_context
    try:
        return getattr(get_runtime(), "context", None)
    except RuntimeError:  # One of the parts was called outside any graph.
        return None
