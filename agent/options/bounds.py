"""What `max_error` covers: the answer or its fields, and the calls of each tool that may act."""

from collections.abc import Collection, Mapping

from langchain_core.tools import BaseTool

from reflectory.ledger.errors import UsageError
from reflectory.ledger.trust.claims import ANSWER, POOL
from reflectory.nodes.answers.records import Form
from reflectory.nodes.tools.read_only import is_read_only

MaxError = float | Mapping[str, float] | None
ONLY_THE_ANSWER = f'To bound only the answer, give max_error={{"{ANSWER}": ...}}.'


def on_the_answer(max_error: MaxError) -> float | None:
    return max_error.get(ANSWER) if isinstance(max_error, Mapping) else max_error


def on_fields(max_error: MaxError, form: Form | None, tools: Collection[str]) -> dict[str, float]:
    """By a field's pattern, or "*" for the others. Beside "answer", the record is judged as a whole."""
    if not (isinstance(max_error, Mapping) and form):
        return {}
    if both := [key for key in max_error if key in tools and key in form.names]:
        raise UsageError(f"max_error names {both[0]!r}, which is both a field and a tool. Give the tool another name.")
    named = [key for key in max_error if key not in (ANSWER, POOL, *tools) and form.has(key)]
    if numbered := [key for key in named if any(map(str.isdigit, key.split("."))) and key not in form.names]:
        pattern = ".".join(POOL if step.isdigit() else step for step in numbered[0].split("."))
        raise UsageError(f"max_error names {numbered[0]!r}. A bound holds for every line, so write {pattern!r}.")
    if ANSWER not in max_error:
        return {key: bound for key, bound in max_error.items() if key == POOL or key in named}
    if declared := [key for key in named if key.partition(".")[0] in form.names]:
        raise UsageError(f"max_error names {ANSWER!r}, the whole record, and also its field {declared[0]!r}. Keep one.")
    return {}


def on_calls(max_error: MaxError, fields: Collection[str] = ()) -> dict[str, float]:
    """By the tool's name, or "*" for the others."""
    if isinstance(max_error, Mapping):
        return {key: bound for key, bound in max_error.items() if key == POOL or key not in (ANSWER, *fields)}
    return {POOL: max_error} if max_error else {}


def require_matches(
    call_bounds: Mapping[str, float], tools: Mapping[str, BaseTool], form: Form | None, *, has_answer: bool
) -> None:
    """A key that bounds nothing would leave somebody trusting a bound that is not there."""
    acting = [name for name, tool in tools.items() if not is_read_only(tool)]
    for key in call_bounds:
        if key in tools and key not in acting:
            raise UsageError(f"max_error names {key!r}, which is read-only, and so is never weighed. Leave one out.")
        if key != POOL and key not in tools:
            known = ", ".join(map(repr, [*(form.names[:20] if form else ()), *acting, ANSWER, POOL]))
            what = "field or tool" if form else "tool"
            raise UsageError(f"max_error names {key!r}, which is no {what} of this agent. It takes {known}.")
    if POOL in call_bounds and not (acting or has_answer):
        raise UsageError(
            'In max_error, "*" stands for the fields of the output type and the tools that act, and this agent has '
            "none. Give a number, or output=."
        )
