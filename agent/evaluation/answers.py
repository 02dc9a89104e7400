"""A person's answer, held to what the agent itself could have answered."""

from typing import Any

from reflectory.ledger.errors import UsageError
from reflectory.ledger.text import clip
from reflectory.nodes.data.checks import Check
from reflectory.nodes.data.values import as_text
from reflectory.nodes.reflection.checking import as_typed
from reflectory.nodes.runtime.setup import Setup


def label_checks(setup: Setup) -> list[Check]:
    return [check for check in setup.checks if check.name == "one_of"]


def possible(setup: Setup, answer: Any, where: str) -> Any:
    """The answer as the agent's output would be. One outside its type or its labels is refused."""
    if isinstance(answer, float) and answer.is_integer():  # A column of whole numbers with a gap in it.
        answer = int(answer)
    try:
        value = as_typed(answer, setup.output) if setup.output else answer
    except ValueError as error:
        shown = clip(as_text(answer), 200)
        raise UsageError(f"{where}: {shown!r} does not fit the agent's output type. {error}") from None
    for check in label_checks(setup):
        if not (verdict := check.read(check(value if setup.output else as_text(value)), setup.threshold)):
            raise UsageError(f"{where}: {clip(verdict.feedback, 600)}")
    return value
