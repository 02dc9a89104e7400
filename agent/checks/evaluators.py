"""Evaluators in the style of openevals, as checks."""

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from reflectory.ledger.errors import UsageError
from reflectory.nodes.checks.protocol import Check, CheckError, Verdict, parameters_of
from reflectory.nodes.options.validation import Fraction, checked
from reflectory.nodes.parameters import signature_of


def is_evaluator(fn: Any) -> bool:
    """Whether `fn` has an evaluator's signature: `outputs` by keyword only, or beside `inputs` or a reference."""
    parameters = {} if isinstance(fn, Check) else parameters_of(fn)
    by_keyword = "outputs" in parameters and parameters["outputs"].kind is inspect.Parameter.KEYWORD_ONLY
    return by_keyword or ("outputs" in parameters and ("inputs" in parameters or "reference_outputs" in parameters))


def evaluator(
    fn: Callable[..., Any], *, threshold: float = 0.8, name: str | None = None, requirement: str = "", **arguments: Any
) -> Check:
    """Use a sync or async evaluator that returns `{"key", "score", "comment"}`, or a list of those, as a check.

    It gets the answer as `outputs`, the task as `inputs` and the sources as `context` if it takes them, and any further
    `arguments`, such as `reference_outputs=`. Every score must be true or reach `threshold`.
    """
    if not callable(fn):
        raise UsageError(f"evaluator takes a function with an `outputs` argument, not {fn!r}.")
    threshold = checked(Fraction, threshold, "evaluator(threshold=...)")
    label = name or str(getattr(fn, "__name__", type(fn).__name__)).strip("_")
    parameters = parameters_of(fn)
    is_open = any(parameter.kind is inspect.Parameter.VAR_KEYWORD for parameter in parameters.values())

    def keywords(output: Any, task: str, context: Sequence[str]) -> dict[str, Any]:
        offered = {"outputs": output.model_dump(mode="json") if isinstance(output, BaseModel) else output}
        # Some of openevals' comparisons take **kwargs, yet break on `inputs`. Its judges name it, and take `context`.
        if "inputs" in parameters:
            offered["inputs"] = task
        if "context" in parameters or (is_open and "inputs" in parameters and context):
            offered["context"] = "\n\n".join(context)
        return offered | arguments

    try:
        if parameters:
            signature_of(fn).bind(**keywords("", "", ()))
    except TypeError as error:
        remedy = "Give what it needs by name, as in checks.evaluator(fn, reference_outputs=...)."
        raise UsageError(f"Evaluator {label} cannot be called ({error}). {remedy}") from None

    # An evaluator reports a bad answer by its score. What it raises, even a ValueError, is its own fault.
    def evaluate(output: Any, task: str = "", context: Sequence[str] = ()) -> Verdict:
        try:
            result = fn(**keywords(output, task, context))
        except (AssertionError, ValueError) as error:
            raise CheckError(f"Evaluator {label} raised {type(error).__name__}: {error}") from error
        return _verdict(result, label, threshold)

    async def aevaluate(output: Any, task: str = "", context: Sequence[str] = ()) -> Verdict:
        try:
            result = await fn(**keywords(output, task, context))
        except (AssertionError, ValueError) as error:
            raise CheckError(f"Evaluator {label} raised {type(error).__name__}: {error}") from error
        return _verdict(result, label, threshold)

    is_async = inspect.iscoroutinefunction(fn) or inspect.iscoroutinefunction(type(fn).__call__)
    return Check(aevaluate if is_async else evaluate, label, requirement)


def _verdict(result: Any, label: str, threshold: float) -> Verdict:
    if isinstance(result, Verdict):
        return result
    if isinstance(result, Mapping) and "results" in result:
        result = result["results"]
    grades = [_grade(item, label, threshold) for item in (result if isinstance(result, list) and result else [result])]
    feedback = " ".join(grade.feedback for grade in grades if not grade.passed)
    return Verdict(all(grades), score=sum(grade.score for grade in grades) / len(grades), feedback=feedback)


def _grade(item: Any, label: str, threshold: float) -> Verdict:
    fields = item if isinstance(item, Mapping) else getattr(item, "__dict__", {"score": item})
    score: Any = fields.get("score")
    score = score.item() if hasattr(score, "item") else score
    if not isinstance(score, numbers.Real) or not 0 <= float(score) <= 1:
        raise CheckError(f'Evaluator {label} returned {repr(item)[:80]}. It needs a "score": a bool, or from 0 to 1.')
    passed = score if isinstance(score, bool) else float(score) >= threshold
    return Verdict(passed, score=float(score), feedback=fields.get("comment"))
