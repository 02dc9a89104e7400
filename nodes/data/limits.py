"""What a run may spend, and the sizes beyond which input is refused."""

import numbers
from dataclasses import dataclass
from typing import Any

from reflectory.ledger.errors import UsageError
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

    attempts: int = 3
    tokens: int = 100_000
    seconds: float = 600.0
    call_seconds: float = 300.0
    reflection_seconds: float = 180.0

    def __init__(self, **given: Any) -> None:
        for name, value in given.items():
            if name not in Limits.model_fields:
                raise UsageError(f"Limits has no {name!r}. It takes {', '.join(Limits.model_fields)}.")
            whole = name in ("attempts", "tokens")
            real = isinstance(value, numbers.Real) and not isinstance(value, bool) and value < 1e18
            if not real or value <= 0 or (whole and value != int(value)):
                kind = "a whole number from 1" if whole else "a finite number above 0"
                counts = " It counts the first attempt: use 1 for no retry." if name == "attempts" else ""
                raise UsageError(f"Limits({name}=...) takes {kind}, not {value!r}.{counts}")
        super().__init__(**given)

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
