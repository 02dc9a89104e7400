"""How each error account stands now, and what its agent's latest run foresaw."""

from reflectory.ledger.bounds import AccountStats
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.records.parts import StoredCall
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Transaction
from reflectory.ledger.trust import bookkeeping
from reflectory.ledger.trust.account import Account
from reflectory.ledger.trust.claims import ANSWER, noun_for


def balance_of(weighed: StoredRun | StoredCall) -> float | None:
    """The balance at which a run's answer or a call was weighed, unless there is none or it was spoilt by hand."""
    return weighed.balance if weighed.balance is not None and abs(weighed.balance) < 1e9 else None


def account_figures(
    tx: Transaction,
    owner: bookkeeping.Owner,
    max_error: float,
    latest: StoredRun | StoredCall | None = None,
    *,
    key: str = ANSWER,
) -> AccountStats:
    """The account `key`, as an agent with this bound would find it. `latest` was the last to be weighed against it."""
    noun = noun_for(key)
    doubt = latest.doubt if isinstance(latest, StoredRun) else None
    needed = latest.verdicts_needed if latest else None
    is_out_of_reach = latest is not None and needed is None
    told = AccountStats(verdicts_needed=needed, out_of_reach=is_out_of_reach, doubt=doubt)
    try:
        account = bookkeeping.account_of(tx, owner, key)
    except LedgerError as error:  # The other figures still hold, and may help to mend it.
        return told.model_copy(update={"state": str(error)})
    if account is None:
        return told.model_copy(update={"state": _state(noun, None, None, told)})
    account.hold_to(max_error)
    oldest = bookkeeping.oldest_open(tx, account)
    held = {"balance": account.balance, "open_claims": len(account.open), "oldest_open": oldest}
    return told.model_copy(update=held | {"state": _state(noun, account, oldest, told)})


def _state(noun: str, account: Account | None, oldest: str | None, told: AccountStats) -> str:
    if told.out_of_reach:
        return f"As it is, the source of the latest {noun} will never keep the bound."
    if account is None and told.verdicts_needed is None:
        return f"No account is open yet. The first {noun} that is sure enough opens it."
    if account and account.lets_out:
        return f"{noun.capitalize()}s that are sure enough go out without a person."
    if account and (account.balance >= 1 or not account.has_room):
        return f"{noun.capitalize()}s are held because verdicts are overdue, beginning with {oldest}."
    cause = "until the balance reaches 1" if account else "as none has been sure enough to open the account"
    if needed := told.verdicts_needed:
        cause += f": about {needed:,} more verdict{'s' * (needed != 1)} to go, at the latest run"
    return f"Every {noun} waits for a person {cause}."
