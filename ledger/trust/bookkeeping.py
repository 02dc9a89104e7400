"""The account in the ledger. An answer is booked in the transaction that writes its entry, and so is any verdict.

So a crash leaves both or neither, and processes that share a ledger share one order of claims. A call is booked before
it is made, and its entry follows. If none does, it counts as erased.
"""

import contextlib
import random
import time
from collections.abc import Mapping

from pydantic import ValidationError

from reflectory.ledger.answers import is_own_answer
from reflectory.ledger.digests import mark_key
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.records.parts import StoredCall, StoredClaim, StoredField
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Transaction
from reflectory.ledger.trust import explaining
from reflectory.ledger.trust.account import Account
from reflectory.ledger.trust.claims import AnyClaim, Booking, Terms

Owner = tuple[str | None, str | None]
"""An agent's name, and a scope."""

_ENTRY_SECONDS = 3600


def account_of(tx: Transaction, owner: Owner, key: str) -> Account | None:
    """The account as it stands, or None if it has not been opened."""
    if (account := _stored(tx, owner, key)) is None:
        return None
    while account.open:  # The oldest may have been erased, replaced, or judged by an edit of the ledger's files.
        oldest = account.open[0]
        run = StoredRun(tx.run(oldest.run_id) or {})
        found = run.booked.get((key, oldest.number))
        wrong = None if found is None else _is_wrong(run, found)
        is_awaited = run.waits if found else time.time() < oldest.entry_due and not run.is_forgotten
        if wrong is None and is_awaited:
            break
        account.settle(oldest, wrong=wrong)
    return account


def new_account(terms: Terms) -> Account:
    assert terms.max_error
    return Account(scope=terms.scope, max_error=terms.max_error, audits_first=terms.noun == "call")


def keep(tx: Transaction, owner: Owner, key: str, account: Account) -> None:
    tx.set_mark(_mark(owner, key), account.model_dump(mode="json"))


def oldest_open(tx: Transaction, account: Account) -> str | None:
    """The id of the entry that holds the account back."""
    doc = tx.run(account.open[0].run_id) if account.open else None
    return StoredRun(doc).id if doc else None


def book(
    tx: Transaction, terms: Terms, claims: Mapping[str, AnyClaim], *, run_id: str, seed: int | None
) -> list[AnyClaim]:
    """Put claims that were vouched for in the account, and draw their audits. Only now is it settled that they go out.

    Each has a draw of its own, so the proof holds though the errors of one record go together. They come by their
    tokens. With the same one, as when a run is recorded again after a crash, a claim is not booked or drawn again.
    """
    assert terms.max_error
    owner, key = (terms.name, terms.scope), terms.key
    account = account_of(tx, owner, key) or new_account(terms)
    account.hold_to(terms.max_error)
    earlier = StoredRun(tx.run(run_id) or {})
    made, booked, held = {each.token: each for each in earlier.booked.values()}, [], None
    entry_due = time.time() + _ENTRY_SECONDS if terms.noun == "call" else 0.0
    for token, claim in claims.items():
        if token in made:
            booked.append(_as_before(claim, made[token], earlier.doubt))
            continue
        if claim.ok and (held or not account.lets_out):  # Others got there first.
            held = held or explaining.held(terms.noun, account, oldest_open(tx, account), None)
            claim = claim.but(ok=False, chance=1.0, doubt=held)
        chance = claim.chance or 0.0
        draws = random.Random(None if seed is None else f"{seed}:{_mark(owner, key)}:{account.latest}")
        drawn = draws.random() < chance
        number = account.vouch(run_id, chance, goes_out=claim.ok, is_audited=drawn, entry_due=entry_due)
        booking = Booking(key=key, account=account.id, number=number, token=token, drawn=drawn)
        booked.append(claim.but(booking=booking, needs_review=drawn))
    keep(tx, owner, key, account)
    return booked


def _as_before(claim: AnyClaim, made: StoredClaim, doubt: str | None) -> AnyClaim:
    place = {"key": made.key, "account": str(made.account), "number": made.number, "token": str(made.token)}
    booking = Booking.model_validate(place | {"drawn": made.was_drawn})
    doubt = None if made.passed else doubt
    return claim.but(ok=made.passed, doubt=doubt, chance=made.chance, booking=booking, needs_review=made.was_drawn)


def verdicts_in(run: StoredRun) -> dict[tuple[str, int], bool | None]:
    """Whether each of a run's booked claims is wrong."""
    return {place: _is_wrong(run, claim) for place, claim in run.booked.items()}


def take_verdicts(tx: Transaction, run: StoredRun, before: dict[tuple[str, int], bool | None]) -> None:
    """Settle the claims of a run whose verdicts are new. `before` is what `verdicts_in` gave before the change."""
    accounts: dict[str, Account | None] = {}
    for (key, number), claim in run.booked.items():
        was, wrong = before.get((key, number)), _is_wrong(run, claim)
        if wrong is None or wrong == was:
            continue
        if key not in accounts:
            accounts[key] = _stored(tx, run.owner, key)
        if not (account := accounts[key]) or account.id != claim.account:
            continue
        if waiting := account.open_claim(number):
            account.settle(waiting, wrong=wrong)
        elif wrong or was:  # Nobody asked for this verdict, or it replaces an earlier one.
            account.charge(claim.chance if claim.was_drawn else None, 1 if wrong else -1)
    for key, account in accounts.items():
        if account:
            keep(tx, run.owner, key, account)


def restart(tx: Transaction, terms: Terms) -> None:
    """Close an account and open an empty one. The promise then counts from here."""
    owner, account = (terms.name, terms.scope), new_account(terms)
    account.is_restart = True
    with contextlib.suppress(LedgerError):  # A damaged one is replaced too.
        if old := _stored(tx, owner, terms.key):
            account.latest = old.latest  # Or a seeded agent would repeat its draws.
    keep(tx, owner, terms.key, account)


def _is_wrong(run: StoredRun, claim: StoredClaim) -> bool | None:
    """Whether a person has found one of a run's claims wrong, or None if nobody has said."""
    if isinstance(claim, StoredCall):
        return run.is_wrong(claim)
    if isinstance(claim, StoredField):
        return run.is_wrong_field(claim)
    if claim.is_like(run.reported_claim):
        if run.verdict is not None:
            return not run.verdict
        if claim.wrong is None and (answer := run.feedback.answer):  # It was given for an earlier run of this id.
            return not is_own_answer(run, answer)
    return claim.wrong


def _stored(tx: Transaction, owner: Owner, key: str) -> Account | None:
    mark: Doc | None = tx.mark(_mark(owner, key))
    try:
        return None if mark is None else Account.model_validate(mark)
    except ValidationError:
        raise LedgerError(
            f"The error account of the agent {owner[0]!r} is damaged. Restore the ledger, or open a new account with "
            "calibrate(restart=True)."
        ) from None


def _mark(owner: Owner, key: str) -> str:
    return mark_key("account", *owner, key)
