"""A claim, and the terms under which an agent's claims are weighed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from reflectory.ledger.trust.shapes import Shape

Source = Literal["ledger", "routine", "model", "person"]

ANSWER = "answer"
"""The key of the claim that is a run's whole answer."""

POOL = "*"
"""The key of the account that the tools without a bound of their own share."""

LEDGER, REPEAT = "ledger", "repeat"
"""The origins of the ledger's claims: on a new task, and on one that a person has settled before."""

_FIELD = "field:"

UNFAMILIAR = "unfamiliar"
"""The signal of a claim on a task that is unlike the examples."""


def account_for(tool: str) -> str:
    """The key of the account of a tool that has its own bound, or of `POOL`."""
    return tool if tool == POOL else f"tool:{tool}"


def account_for_field(pattern: str) -> str:
    """The key of the account of the fields that one key of `max_error` covers."""
    return f"{_FIELD}{pattern}"


def noun_for(account: str) -> str:
    """What a person would call a claim of the account with this key."""
    return "answer" if account == ANSWER else "field" if account.startswith(_FIELD) else "call"


class Booking(BaseModel):
    """A claim's place in an account. `token` names the attempt and the answer, and `drawn` says if it was audited."""

    model_config = ConfigDict(frozen=True)

    key: str = ANSWER
    account: str
    number: int
    token: str
    drawn: bool


class Claim(BaseModel):
    """One thing that can be right or wrong. It is a run's whole answer or, under `max_error`, a field or a tool call.

    Attributes:
        key: What it is about: "answer", a field such as "lines.2.item", or the name of the tool.
        value: What is claimed: the answer, the field's value, or the call's arguments.
        source: Who made it: the "ledger", a "routine", a "model" (which includes an executor), or a "person".
        confidence: Its chance of being right, by people's verdicts. None before 20, or for an unfamiliar task.
        ok: Whether it may be acted on.
        needs_review: Whether it waits for a person, because it is in doubt or was drawn for an audit.
        doubt: Why it is not `ok`, and what that will take.
        signals: The numbers that `confidence` was worked out from, by name.
        chance: The chance that it had of being audited: 1 on trial, and None if the agent did not vouch for it.
        balance: That of its account when it was weighed. Claims go out from 1.
        verdicts_needed: About how many more it takes before its source's claims go out. 0 if some do, and None if
            they never will.
    """

    model_config = ConfigDict(frozen=True)

    key: str = ANSWER
    value: Any = None
    source: Source = "model"
    confidence: float | None = None
    ok: bool = False
    needs_review: bool = False
    doubt: str | None = None
    signals: dict[str, float] = Field(default_factory=dict, repr=False)
    chance: float | None = Field(default=None, repr=False)
    balance: float | None = Field(default=None, repr=False)
    verdicts_needed: int | None = Field(default=None, repr=False)
    origin: str = Field(default="", repr=False)
    """Who was asked, as "WHO" or "WHO:VERSION". Verdicts on another version count, but less."""
    served: str = Field(default="", repr=False)
    """Who answered, which tells of another model behind the same name."""
    label: str | None = Field(default=None, repr=False)
    """The same for claims of one run that have the same value. For a closed set, it is that value."""
    booking: Booking | None = Field(default=None, repr=False)
    """Its place in the account, once its run is recorded."""

    @property
    def is_vouched(self) -> bool:
        """Whether it counts in the account: it goes out, or is on trial."""
        return self.chance is not None

    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed."""
        return self.model_copy(update=changes)

    def in_doubt(self, doubt: str) -> Self:
        """A copy that the agent does not vouch for."""
        return self.but(ok=False, needs_review=True, doubt=doubt, chance=None)


class CallClaim(Claim):
    """A call, as it was weighed before it was made. It waits for a person if it `needs_review`."""

    id: str
    origins: dict[str, str] = Field(default_factory=dict, repr=False)
    max_error: float | None = Field(default=None, repr=False)
    """None for a call that only `approve=` holds."""
    shape: Shape = Field(default=Shape(), repr=False)


SHORTENED = "shortened"
"""The state of a value that code has cut an ending off."""


class FieldClaim(Claim):
    """One field of a record, with its `value` as JSON. That of a list says that no line is missing or extra.

    Attributes:
        quote: The words of the source that it was taken from. None if it is empty, or if no source says it.
        pattern: Its key for any line, such as "lines.*.item".
        max_error: None if no key of a mapping covers it.
        account: The key of its account, such as "field:total". It is the library's own, as are `traits`.
        traits: What it is compared with earlier values by, until it is weighed.
    """

    quote: str | None = None
    pattern: str = Field(default="", repr=False)
    max_error: float | None = Field(default=None, repr=False)
    account: str | None = Field(default=None, repr=False)
    state: str = Field(default="", repr=False)
    """It is "quoted", "unquoted", "shortened", "empty" or a "list". A field has a record for each."""
    traits: list[str] = Field(default_factory=list, repr=False, exclude=True)


AnyClaim = TypeVar("AnyClaim", bound=Claim)


@dataclass(frozen=True)
class Terms:
    """Whose claims are weighed, and against what."""

    name: str
    scope: str | None
    max_error: float | None
    audit: float
    answers: str = ""
    """The same for agents that read an answer in the same way."""
    closed: bool = False
    label_of: Callable[[str], str | None] = field(default=lambda text: None, compare=False)
    """One text for all the ways to write an answer. None for a text that is not of the closed set."""
    key: str = ANSWER
    """That of the account."""

    @property
    def noun(self) -> str:
        return noun_for(self.key)
