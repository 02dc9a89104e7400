"""What `max_error` covers: the answer, and the calls of each tool that may act."""

from collections.abc import Mapping

from langchain_core.tools import BaseTool

from reflectory.ledger.errors import UsageError
from reflectory.ledger.trust.claims import ANSWER, POOL
from reflectory.nodes.tools.read_only import is_read_only

MaxError = float | Mapping[str, float] | None
ONLY_THE_ANSWER = f'To bound only the answer, give max_error={{"{ANSWER}": ...}}.'


def on_the_answer(max_error: MaxError) -> float | None:
    return max_error.get(ANSWER) if isinstance(max_error, Mapping) else max_error


def on_calls(max_error: MaxError) -> dict[str, float]:
    """By the tool's name, or "*" for the others."""
    if isinstance(max_error, Mapping):
        return {key: bound for key, bound in max_error.items() if key != ANSWER}
    return {POOL: max_error} if max_error else {}


def require_matches(call_bounds: Mapping[str, float], tools: Mapping[str, BaseTool], *, has_answer: bool) -> None:
    """A key that bounds nothing would leave somebody trusting a bound that is not there."""
    acting = [name for name, tool in tools.items() if not is_read_only(tool)]
    for key in call_bounds:
        if key in tools and key not in acting:
            raise UsageError(f"max_error names {key!r}, which is read-only, and so is never weighed. Leave one out.")
        if key != POOL and key not in tools:
            known = ", ".join(map(repr, [*acting, ANSWER, POOL]))
            raise UsageError(f"max_error names {key!r}, which is no tool of this agent. It takes {known}.")
    if POOL in call_bounds and not (acting or has_answer):
        raise UsageError('In max_error, "*" stands for the tools that act, and this agent has none. Give a number.')
