"""A call as precedent sees it. It holds digests and rough sizes, and none of the user's text.

Entries store these, so what goes into a digest is never changed. A new kind of part or trait may be added.
"""

import functools
import math
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from reflectory.ledger.digests import digest

WHOLE = 0
"""The key of the part that is the call as a whole."""

NO_CALL = ""
"""Stands for the tool in the shape of a run that made no call."""


class Part(BaseModel):
    """An argument with the way that it was come by, such as "`cents`, the `total` of the record of `order_id`".

    Attributes:
        values: Those that came from nowhere.
        sizes: Of its amounts, as `size_of` gives them.
        traits: What was true of the records that it picked, by question.
    """

    model_config = ConfigDict(frozen=True)

    values: frozenset[int] = frozenset()
    sizes: frozenset[int] = frozenset()
    traits: dict[int, int] = Field(default_factory=dict)


class Shape(BaseModel):
    """`version` is that of the tool, `args` stands for the arguments, and `wording` for the task's other words."""

    model_config = ConfigDict(frozen=True)

    version: int = 0
    args: int = 0
    wording: frozenset[int] = frozenset()
    parts: dict[int, Part] = Field(default_factory=dict)
    likeness: float = 0.0
    """How far its task was like those of the approved calls, when it was weighed."""

    @functools.cached_property
    def outline(self) -> frozenset[int]:
        """Its parts, and their values from nowhere."""
        return frozenset([*self.parts, *(key ^ value for key, part in self.parts.items() for value in part.values)])


class Gap(NamedTuple):
    """Something about a call that approved calls do not bear out. `detail` is the value, the size or the question."""

    kind: Literal["declined", "tool", "changed", "task", "part", "value", "size", "trait"]
    part: int = WHOLE
    detail: int = 0
    approved: int = 0
    """How many did bear it out."""
    usual: int | None = None
    """For a trait, the answer that approved calls had."""


def key_for(*parts: object) -> int:
    return digest(*parts) % 2**36 or 1


def size_of(amount: float) -> int:
    """Two more for each doubling. Zero and negative amounts are far from all others."""
    if amount == 0:
        return 10_000
    return round(2 * math.log2(min(abs(amount), 1e300))) + (20_000 if amount < 0 else 0)


def size_of_day(date: str) -> int:
    """One more for each quarter of a year, of a date that begins as "2027-03" does."""
    return 30_000 + 4 * int(date[:4]) + (int(date[5:7]) - 1) // 3
