"""The error account. All that the promise rests on is in this file, and docs/reference/error-bound.md proves it.

Each claim that the agent vouches for pays in the bound, and is audited with a known chance. An error that an audit
finds is charged for itself and for those that went unseen. Claims go out only while the balance is at least 1.
"""

import bisect
import math
import uuid
from typing import NamedTuple

from pydantic import BaseModel, Field

ALLOWANCE = 25
"""The errors beyond the bound's share that the promise allows."""

DOUBT = 0.1
"""The chance that the promise fails."""

MOST_SAVED = 50.0
"""Savings are spent when the work changes, so a long good spell may not buy a long bad one."""

MOST_CREDITED = 10.0
"""Claims that were judged outside the account raise its balance this far, and no further."""

BEHIND_EACH, MOST_BEHIND = 10, 500
"""How many claims may go out behind an open audit for each unit of the balance, and in all."""

MOST_OPEN = 500
"""With so many claims waiting for a verdict, no more are put on trial."""


class Book(NamedTuple):
    """One way to charge for errors. A lower `rate`, the proof's λ, bears rarer audits but opens further in debt."""

    rate: float
    weight: float
    """Its share of `DOUBT`."""

    @property
    def opening(self) -> float:
        return ALLOWANCE - math.log(1 / (DOUBT * self.weight)) / self.rate

    def charge(self, chance: float) -> float:
        """What a found error costs: 1 if it was sure to be seen, and more than `1 / chance` if not."""
        factor = (1 - (1 - chance) * math.exp(self.rate)) / chance
        return 1 - math.log(factor) / self.rate if factor > 0 else math.inf


BOOKS = (Book(rate=math.log(1 / (DOUBT * 0.75)) / ALLOWANCE, weight=0.75), Book(rate=0.05, weight=0.25))
"""The first opens at 0. The second opens at -49, and takes over once it has saved more."""


class OpenClaim(BaseModel):
    """A claim that waits for a verdict, and holds back the deposits from its own up to the next such claim."""

    number: int
    run_id: str
    chance: float
    went_out: bool
    deposit: float
    later_deposits: float = 0.0
    later_out: int = 0
    """How many of those later claims went out."""
    entry_due: float = 0.0
    """A call is booked in the middle of its run. By this time, that run's entry has it, or the run is lost."""


class Account(BaseModel):
    """Of one agent's name, scope and key. It is stored as a mark, so it outlasts the entries."""

    scope: str | None = None
    max_error: float
    """That of the latest claim."""
    id: str = Field(default_factory=lambda: uuid.uuid4().hex[:12])
    """Its claims carry it, which tells them from those of an imported ledger, or from before a restart."""
    is_restart: bool = False
    audits_first: bool = False
    """Whether an audit comes before the claim goes out, as for a call. An error that it finds then does no harm."""
    latest: int = 0
    books: list[float | None] = [book.opening for book in BOOKS]
    """The balance in each of `BOOKS`. None once an audit was too rare for that book to charge for it."""
    known: float = 0.0
    """The deposits, less 1 for every error that anybody has reported. The proof does not need it."""
    open: list[OpenClaim] = []

    @property
    def leading(self) -> tuple[Book, float]:
        """The book with the highest balance, and that balance. Of equals, the one that charges less."""
        alive = [(book, held) for book, held in zip(BOOKS, self.books, strict=True) if held is not None]
        return max(reversed(alive), key=lambda each: each[1])

    @property
    def balance(self) -> float:
        return round(min(self.leading[1], self.known), 9)

    @property
    def behind(self) -> int:
        """The claims that have gone out since the oldest open one was drawn."""
        return sum(each.went_out + each.later_out for each in self.open)

    @property
    def lets_out(self) -> bool:
        """Whether the next claim may go out before a person has seen it."""
        return self.balance >= 1 and self.behind < min(BEHIND_EACH * self.balance, MOST_BEHIND)

    @property
    def has_room(self) -> bool:
        return len(self.open) < MOST_OPEN

    def open_claim(self, number: int) -> OpenClaim | None:
        place = self._place_of(number)
        return self.open[place] if place < len(self.open) and self.open[place].number == number else None

    def cost(self, book: Book, chance: float) -> float:
        """What an error that is found with this chance is charged. On trial that is 1, so that trust is earned."""
        return book.charge(chance) - (self.audits_first and chance < 1)

    def hold_to(self, max_error: float) -> None:
        """What was saved under a looser bound shrinks with the bound."""
        if (ratio := max_error / self.max_error) < 1:
            self.books = [held if held is None else min(held, held * ratio) for held in self.books]
            self.known = min(self.known, self.known * ratio)
            for each in self.open:
                each.deposit, each.later_deposits = each.deposit * ratio, each.later_deposits * ratio
        self.max_error = max_error

    def vouch(self, run_id: str, chance: float, *, goes_out: bool, is_audited: bool, entry_due: float = 0.0) -> int:
        """Book a claim, and give its number. `is_audited` must have been drawn with `chance`, after all else."""
        self.latest += 1
        if not chance:  # With `audit=0` nothing is proved, so nothing is earned.
            self.known = min(self.known + self.max_error, MOST_SAVED)
            return self.latest
        self.books = [
            None if book.charge(chance) == math.inf else held for book, held in zip(BOOKS, self.books, strict=True)
        ]
        if is_audited:
            claim = OpenClaim(
                number=self.latest,
                run_id=run_id,
                chance=chance,
                went_out=goes_out,
                deposit=self.max_error,
                entry_due=entry_due,
            )
            self.open.append(claim)
        else:
            self._deposit_behind(len(self.open), self.max_error, 1)
        return self.latest

    def settle(self, claim: OpenClaim, *, wrong: bool | None) -> None:
        """Close an open claim. `wrong` is None if it was erased without a verdict.

        An erased one that went out counts as wrong. One that did not is taken as never vouched for.
        """
        if wrong or (wrong is None and claim.went_out):
            self.charge(claim.chance)
        own = claim.deposit if wrong is not None or claim.went_out else 0.0
        place = self._place_of(claim.number)
        del self.open[place]
        self._deposit_behind(place, own + claim.later_deposits, claim.went_out + claim.later_out)

    def charge(self, chance: float | None, errors: int = 1) -> None:
        """Charge for an error at once, or with -1 take that back. Without a `chance`, no audit found it."""
        self.known = min(self.known - errors, MOST_SAVED)
        if chance:
            self._add_to_books([-errors * self.cost(book, chance) for book in BOOKS])

    def credit(self, earned: float) -> None:
        """Pay in for claims that were judged without going out: their deposits, less their errors."""
        self._deposit(min(earned, max(MOST_CREDITED - self.balance, 0.0)))

    def _place_of(self, number: int) -> int:
        return bisect.bisect_left(self.open, number, key=lambda each: each.number)

    def _deposit_behind(self, place: int, amount: float, went_out: int) -> None:
        """Deposits settle in order. Otherwise confirming the easy claims first would earn trust."""
        if place:
            self.open[place - 1].later_deposits += amount
            self.open[place - 1].later_out += went_out
        else:
            self._deposit(amount)

    def _deposit(self, amount: float) -> None:
        self.known = min(self.known + amount, MOST_SAVED)
        self._add_to_books([amount] * len(BOOKS))

    def _add_to_books(self, amounts: list[float]) -> None:
        self.books = [
            None if held is None else min(held + amount, MOST_SAVED)
            for held, amount in zip(self.books, amounts, strict=True)
        ]
