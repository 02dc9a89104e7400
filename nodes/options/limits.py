"""What a run may spend, and the sizes beyond which input is refused."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from pydantic import Field, ValidationError

from reflectory.ledger.errors import UsageError
from reflectory.nodes.options.validation import REAL, Count, Seconds, checked, read_number, refuse, takes
from reflectory.nodes.values import Frozen

MAX_TASK_CHARS = 2_000_000
MAX_CONTEXT_CHARS = 20_000_000
MAX_OUTPUT_CHARS = 5_000_000
MAX_TOOL_ITEMS = 100_000
MAX_PLAN_STEPS = 200
MAX_PLAN_ROUNDS = 8
RESERVE = 0.05
ACTION_SHARE = 0.6

Dollars = Annotated[float, Field(gt=0, lt=1e18), REAL, takes("a finite number of dollars above 0", read=read_number)]
_Rate = Annotated[float, Field(ge=0, lt=1e18), REAL, takes("a number of dollars from 0 up", read=read_number)]


class Price(NamedTuple):
    """Dollars for a million tokens. `cached` is for input that the provider had cached."""

    input: float
    output: float
    cached: float


def read_prices(given: Any, *, written: bool = False) -> dict[str, Price]:
    """`prices=`, checked. A setting is `written`, and may hold its numbers as text."""
    shape = 'Write {"gpt-4.1": {"input": 2.0, "output": 8.0}}, in dollars for a million tokens; "cached" may be added.'
    if not isinstance(given, Mapping):
        raise UsageError(f"prices= takes a mapping of models' names, not a {type(given).__name__}. {shape}")
    prices = {}
    for name, rates in given.items():
        if isinstance(rates, list | tuple) and len(rates) <= len(Price._fields):
            rates = dict(zip(Price._fields, rates, strict=False))
        if not (isinstance(name, str) and isinstance(rates, Mapping) and {"input", "output"} <= rates.keys()):
            raise UsageError(f"prices= has no input and output price for {name!r}. {shape}")
        if unknown := [key for key in rates if key not in Price._fields]:
            raise UsageError(f"The price of {name!r} has {unknown[0]!r}. {shape}")
        rates = {"cached": rates["input"], **rates}
        numbers = (checked(_Rate, rates[key], f"The {key} price of {name!r}", written=written) for key in Price._fields)
        prices[name] = Price(*numbers)
    return prices


class Limits(Frozen):
    """The budget of one run. Limits given to `run` replace only the fields that they name.

    A model call that cannot fit is not made, and a reply is capped at what is left, its reasoning included. A limit
    can still be passed by part of a call: a prompt's size is estimated before it is sent, calls made side by side do
    not see each other, and replies inside your own executor, tools or checks are not capped. A sync function that
    passes its time is abandoned, since a thread cannot be killed.

    Attributes:
        attempts: How many, the first included (3).
        tokens: For all model calls together (100,000).
        seconds: For the whole run, without the time that it is paused (600).
        call_seconds: For one model or tool call (300).
        reflection_seconds: For one check, or one call of the judge or critic (180).
        dollars: For all model calls together (no limit). It needs the price of every model that the agent has.
    """

    attempts: Annotated[Count, takes("a whole number from 1 up", "It counts the first: use 1 for no retry.")] = 3
    tokens: Count = 100_000
    seconds: Seconds = 600.0
    call_seconds: Seconds = 300.0
    reflection_seconds: Seconds = 180.0
    dollars: Dollars | None = None

    def __init__(self, **given: Any) -> None:
        if unknown := [name for name in given if name not in Limits.model_fields]:
            raise UsageError(f"Limits has no {unknown[0]!r}. It takes {', '.join(Limits.model_fields)}.")
        try:
            super().__init__(**given)
        except ValidationError as error:
            refuse(error, "Limits({}=...)".format)

    def overridden_by(self, other: "Limits | None") -> "Limits":
        """These limits, with the fields that `other` names replaced."""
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
