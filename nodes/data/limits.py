"""What a run may spend, and the sizes beyond which input is refused."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ValidationError

from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.kinds import Count, Seconds, refuse, takes
from reflectory.nodes.data.values import Frozen

MAX_TASK_CHARS = 2_000_000
MAX_CONTEXT_CHARS = 20_000_000
MAX_OUTPUT_CHARS = 5_000_000
MAX_TOOL_ITEMS = 100_000
MAX_PLAN_STEPS = 200
MAX_PLAN_ROUNDS = 8
RESERVE = 0.05
ACTION_SHARE = 0.6


class Limits(Frozen):
    """The budget of one run.

    `attempts` counts the first. `tokens` and `seconds` cover every inner call. `call_seconds` bounds one model or tool
    call, and `reflection_seconds` one check, or one call of the judge or critic. Limits given to `run` replace only
    the fields that they name.
    """

    attempts: Annotated[Count, takes("a whole number from 1 up", "It counts the first: use 1 for no retry.")] = 3
    tokens: Count = 100_000
    seconds: Seconds = 600.0
    call_seconds: Seconds = 300.0
    reflection_seconds: Seconds = 180.0

    def __init__(self, **given: Any) -> None:
        if unknown := [name for name in given if name not in Limits.model_fields]:
            raise UsageError(f"Limits has no {unknown[0]!r}. It takes {', '.join(Limits.model_fields)}.")
        try:
            super().__init__(**given)
        except ValidationError as error:
            refuse(error, "Limits({}=...)".format)

    def overridden_by(self, other: "Limits | None") -> "Limits":
        if other is None:
            return self
        if not isinstance(other, Limits):
            raise UsageError(f"limits= takes a Limits, such as Limits(attempts=2), not {other!r}.")
        return self.model_copy(update={name: getattr(other, name) for name in other.model_fields_set})


@dataclass(frozen=True)
class Allowance:
    """Tokens for one attempt. Only the answer may draw on `reserve`."""

    action: int
    reflection: int
    reserve: int


def allowance(*, tokens: int, used: int, attempt: int, attempts: int, reflective: bool) -> Allowance:
    left = max(tokens - used, 0)
    reserve = min(int(tokens * RESERVE), left)
    free = left - reserve
    if not reflective:
        return Allowance(free, 0, reserve)
    total = free * (1 - 0.5 * min((attempt - 1) / max(attempts - 1, 1), 1))
    return Allowance(int(total * ACTION_SHARE), int(total * (1 - ACTION_SHARE)), reserve)
