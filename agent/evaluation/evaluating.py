"""`evaluate`: run the cases on a copy of the agent that records nothing, and hold each answer to the expected one."""

import dataclasses
import functools
import numbers
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any

from reflectory.checkpoints.savers import open_saver
from reflectory.checks.sources import declines
from reflectory.evaluation import calls
from reflectory.evaluation.answers import is_labelled, possible
from reflectory.evaluation.cases import Case, read_cases
from reflectory.evaluation.report import Report
from reflectory.evaluation.rows import Row, Try
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.verdicts import tally_of
from reflectory.ledger.transfer.tables import Source
from reflectory.nodes.answers.kinds import kind_of
from reflectory.nodes.checks.protocol import Check, CheckError, Verdict, accepted_names
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.options.validation import as_label
from reflectory.nodes.parameters import signature_of
from reflectory.nodes.runtime.jobs import Call, Job, Parallel, calling, is_async
from reflectory.nodes.runtime.setup import Setup
from reflectory.result import Result
from reflectory.running.batching import Batch
from reflectory.running.intake import RunOptions
from reflectory.running.launcher import Launcher

Score = Callable[..., Any]


class EvaluationOptions(RunOptions, total=False):
    """`Agent.evaluate` describes them."""

    score: Score | None
    task: str
    expected: str
    name: str | None
    concurrency: int
    dollars: float | None


def evaluate(
    launcher: Launcher,
    cases: Source,
    *,
    score: Score | None = None,
    task: str = "task",
    expected: str = "expected",
    name: str | None = None,
    concurrency: int = 4,
    progress: bool | None = None,
    dollars: float | None = None,
    **options: Any,
) -> Job[Report]:
    setup = dataclasses.replace(launcher.setup, evaluating=True, observers=(), on_give_up="best")
    name = as_label("name=", name) or setup.name
    require_callable(score)
    read, index = yield Call(functools.partial(read_cases, cases, task, expected))
    answers = [c.expected if score or c.expected is None else possible(setup, c.expected, c.where) for c in read]
    tasks = [case.as_task for case in read]
    batch = Batch(tasks, options, concurrency=concurrency, progress=progress, dollars=dollars)
    if tools := list(setup.allowed_tools):
        warnings.warn(
            f"This evaluation really runs the agent's tools ({', '.join(tools)}), with their side effects. "
            "Only a call that waits for approval is not made.",
            stacklevel=5,
        )
    # A run that pauses must not be left in the agent's own threads, where somebody could resume it.
    results = yield from batch.work(Launcher(setup, launcher.saver and open_saver(":memory:")))
    waiting, rows = deque(enumerate(zip(read, answers, results, strict=True))), {}

    def judge() -> Job[None]:
        while True:
            try:
                place, (case, answer, result) = waiting.popleft()
            except IndexError:
                return
            rows[place] = yield from row_of(setup, case, answer, result, score)

    yield Parallel([judge() for _ in range(min(concurrency, len(read)) if score else 1)])
    ordered = [rows[place] for place in range(len(read))]
    if failed := [row.error for row in ordered if row.error]:
        warnings.warn(
            f"{len(failed):,} of {len(read):,} cases could not be judged, and count as wrong. The first: {failed[0]}",
            stacklevel=5,
        )
    private = {"_redact": setup.policy.redact, "_index": index}
    return Report(name=name, rows=ordered, tools=tools, labelled=is_labelled(setup), **private)


def require_callable(score: Score | None) -> None:
    try:
        if score is not None:
            signature_of(score).bind("", "", **dict.fromkeys(accepted_names(score, ("result",))))
    except TypeError as error:
        raise UsageError(
            f"score= takes a function of the output and the expected answer, and of `result` by name ({error})."
        ) from None
    except ValueError:  # A built-in function may have no signature to look at.
        pass


def row_of(setup: Setup, case: Case, expected: Any, result: Result[Any], score: Score | None) -> Job[Row]:
    verdict, error, fields = Verdict(False), "", []
    made = calls.calls_of(result)
    on_calls = Verdict(True) if case.calls is None else calls.verdict_on(setup, made, case.calls)
    by_calls = expected is None and case.calls is not None
    expected = case.calls if by_calls else expected
    output: Any = made if by_calls and result.attempts else result.output
    if result.waiting and case.calls is not None and calls.is_right_so_far(setup, made, case.calls):
        error = (
            "The run waits for approval before its other expected calls. Evaluate it without approve= and max_error=."
        )
    elif result.waiting and not by_calls:  # No answer comes before the approval, so only calls can be right.
        verdict = Verdict(False) if case.calls is None else on_calls
    elif output is None and not result.ok:
        error = "" if result.text is not None else result.why or "The run gave no answer."
    elif not (by_calls or on_calls):
        verdict = on_calls
    elif result.abstained and not by_calls and ((is_expected := declines(expected, case.task)) or not score):
        verdict = Verdict(is_expected)
    elif score:
        try:
            verdict = yield from _scored(setup, score, output, expected, result)
        except Exception as broken:
            error = str(broken) if isinstance(broken, CheckError) else f"score= raised {describe(broken)}"
    elif by_calls:  # An outage makes no call either, so doing nothing is right only in a run that went well.
        verdict = on_calls if result.ok or result.waiting else Verdict(False)
    else:
        fields = kind_of(setup).differences(output, expected)
        verdict = Verdict(not fields)
        wrong = [name for name, (right, count) in _tally_of_fields(setup, output, expected).items() if right < count]
        fields = fields and (wrong or fields)  # Those name the field of a line, such as "lines.*.item".
    return Row(
        key=case.key,
        task=case.task,
        expected=expected,
        output=output,
        right=verdict.passed,
        score=None if error else verdict.score,
        ok=result.ok,
        abstained=result.abstained,
        stop_reason=result.stop_reason.value,
        why=(verdict.feedback or result.why) if result.waiting else (result.why or verdict.feedback),
        error=error,
        wrong_fields=list(filter(None, fields)),
        fields={} if score or by_calls else _tally_of_fields(setup, output, expected),
        attempts=[
            Try(strategy=each.strategy.value, text=each.text, feedback=each.feedback) for each in result.attempts
        ],
        usage=result.usage,
        seconds=result.seconds,
    )


def _tally_of_fields(setup: Setup, output: Any, expected: Any) -> dict[str, tuple[int, int]]:
    """Without an answer, every expected field is wrong."""
    ours, theirs = map(kind_of(setup).parts, (output, expected))
    return tally_of(ours, theirs) if setup.output and isinstance(theirs, dict | list) else {}


def _scored(setup: Setup, score: Score, output: Any, expected: Any, result: Result[Any]) -> Job[Verdict]:
    """What it returns is read as a check's would be. A failed `assert` is a wrong answer."""
    fn = functools.partial(score, output, expected, **dict.fromkeys(accepted_names(score, ("result",)), result))
    try:
        value = yield calling(fn, awaited=is_async(score), seconds=setup.limits.reflection_seconds)
    except AssertionError as error:
        return Verdict(False, feedback=str(error))
    is_bit = isinstance(value, numbers.Integral) and int(value) in (0, 1)
    return Check(score, "score=").read(bool(value) if is_bit else value, setup.threshold)
