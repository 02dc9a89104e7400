"""What a run asks about its claims: how sure each is, whether it may go out, and who is worth asking."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from reflectory.ledger.index import GUESSES, VERDICTS, space_of
from reflectory.ledger.records.written import WEIGHED_CALLS
from reflectory.ledger.stores.base import Store
from reflectory.ledger.trust import bookkeeping, explaining, precedent
from reflectory.ledger.trust.account import Account
from reflectory.ledger.trust.auditing import chance_of_audit
from reflectory.ledger.trust.claims import LEDGER, REPEAT, UNFAMILIAR, AnyClaim, CallClaim, Claim, Terms
from reflectory.ledger.trust.explaining import FEWEST
from reflectory.ledger.trust.shapes import NO_CALL, Gap, Shape

if TYPE_CHECKING:  # These bring NumPy and SciPy, which an agent without verdicts does not need.
    from reflectory.ledger.trust.call_history import CallHistory
    from reflectory.ledger.trust.history import History
    from reflectory.ledger.trust.standing import Standing

Telling = Callable[[Sequence[Gap]], Iterable[tuple[Gap, str | None]]]

_HISTORIES = 64
_SETTLING_IN = 25
"""After a change, every claim is audited at first, and that eases off over so many verdicts."""

_STRANGERS = 10
"""A model's claim on an unfamiliar task is in doubt, until so many verdicts say what such claims are worth."""

_RAREST_TRY = 0.03


class Trust:
    """Threads may share one. All that it knows comes from the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._histories: OrderedDict[tuple[int, str], History | CallHistory] = OrderedDict()
        self._lock = threading.Lock()

    def clear(self) -> None:
        with self._lock:
            self._histories.clear()

    def chance_of_asking(self, terms: Terms, origin: str, *, is_first: bool) -> float:
        """The share of the tasks on which to ask a worker: all, if it may spare a person, and else only a try.

        While it has too few verdicts to tell, only the first is always asked. Nobody may be giving any.
        """
        assert terms.max_error
        with self._history(terms) as history:
            standing = history.standing(origin)
        is_of_use = is_first if standing.verdicts < FEWEST else standing.is_promising(terms.max_error)
        return 1.0 if is_of_use else self.chance_of_trying(terms, origin)

    def chance_of_trying(self, terms: Terms, origin: str) -> float:
        """The share of the tasks on which to ask a source only to learn how good it is: all at first, then few."""
        with self._history(terms) as history:
            return max(min((FEWEST / (history.standing(origin).claims + 1)) ** 2, 1.0), _RAREST_TRY)

    def latest(self, terms: Terms, task: str) -> tuple[int, str | None]:
        """A number that differs from run to run, and the label that a person has called wrong for this task's key."""
        with self._history(terms) as history:
            return history.newest, history.rejected(task)

    def weigh(self, terms: Terms, claim: Claim, *, is_real: bool = True) -> Claim:
        """The claim with its confidence and, under a bound, with what becomes of it unless the account changes first.

        One that is not real, as in an evaluation, writes nothing.
        """
        if terms.max_error is None:
            with self._store.read() as tx:
                if not tx.tallies(space_of(terms.name, None, VERDICTS)):
                    return claim.but(ok=True)
        with self._history(terms) as history:
            standing = history.standing(claim.origin, claim.served)
            if claim.origin == REPEAT and standing.verdicts < FEWEST:  # It is no harder than a new task.
                standing = history.standing(LEDGER, claim.served)
        risk = standing.risk(claim.signals)
        claim = claim.but(confidence=None if risk is None else round(1 - risk, 4))
        if terms.max_error is None:
            return claim.but(ok=True)
        is_strange = UNFAMILIAR in claim.signals
        is_strange = is_strange and (claim.source == "ledger" or standing.unfamiliar_verdicts < _STRANGERS)
        account, oldest = self._account(terms, standing, risk, is_real=is_real)
        objection = explaining.UNLIKE_THE_EXAMPLES if is_strange else None
        return _under_the_bound(terms, claim, standing, risk, account, oldest, objection)

    def weigh_call(
        self, terms: Terms, claim: CallClaim, about: Telling, *, others: Iterable[Shape] = (), is_real: bool = True
    ) -> CallClaim:
        """`weigh`, by precedent. A call that lacks one is in doubt at any balance, and `about` has the words for how.

        `others` are other true readings of the call. Without a bound it only gets its signals, so that its verdict
        counts if there is one later.
        """
        with self._call_history(terms) as history:
            earlier = history.judged(claim.key)
            standing = None if terms.max_error is None else history.trials.standing((claim.origin, ""))
        shape, (gaps, likeness, log_odds) = precedent.best_reading(claim.shape, others, earlier)
        shape = shape.model_copy(update={"likeness": likeness})
        claim = claim.but(shape=shape, signals=claim.signals | {"precedent": log_odds})
        if standing is None:
            return claim
        risk = standing.risk(claim.signals)
        claim = claim.but(confidence=None if risk is None else round(1 - risk, 4))
        account, oldest = self._account(terms, standing, risk, is_real=is_real)
        objection = explaining.without_precedent(claim.key, about(gaps)) if gaps else None
        return _under_the_bound(terms, claim, standing, risk, account, oldest, objection)

    def expected_tool(self, terms: Terms, shape: Shape, bounds: Callable[[str], float | None]) -> str | None:
        """For a run that made no call: a tool that such tasks took, if that puts it in doubt."""
        with self._call_history(terms) as history:
            for tool in history.tools:
                bound = bounds(tool)
                if bound and precedent.lacks_a_call(shape, history.judged(tool), history.judged(NO_CALL), bound):
                    return tool
        return None

    def _account(
        self, terms: Terms, standing: "Standing", risk: float | None, *, is_real: bool
    ) -> tuple[Account, str | None]:
        """An account opens at its first sure claim, with what that source's judged claims have earned by then."""
        assert terms.max_error
        owner, key = (terms.name, terms.scope), terms.key
        with self._store.read() as tx:
            if account := bookkeeping.account_of(tx, owner, key):
                account.hold_to(terms.max_error)
                return account, bookkeeping.oldest_open(tx, account)
        account = bookkeeping.new_account(terms)
        if risk is not None and risk < terms.max_error:
            account.credit(standing.earned(terms.max_error))
            if is_real:
                with self._store.transaction() as tx:
                    if bookkeeping.account_of(tx, owner, key) is None:
                        bookkeeping.keep(tx, owner, key, account)
        return account, None

    def _history(self, terms: Terms) -> AbstractContextManager["History"]:
        from reflectory.ledger.trust.history import History

        space = space_of(terms.name, terms.scope, GUESSES)
        return self._current(
            (space, terms.answers), lambda: History(self._store, space, terms.label_of, closed=terms.closed)
        )

    def _call_history(self, terms: Terms) -> AbstractContextManager["CallHistory"]:
        from reflectory.ledger.trust.call_history import CallHistory

        space = space_of(terms.name, terms.scope, WEIGHED_CALLS)
        return self._current((space, ""), lambda: CallHistory(self._store, space))

    @contextmanager
    def _current(self, key: tuple[int, str], make: Callable[[], "History | CallHistory"]) -> Iterator[Any]:
        with self._lock:
            history = self._histories.pop(key, None) or make()
            self._histories[key] = history
            if len(self._histories) > _HISTORIES:
                self._histories.popitem(last=False)
        with history.lock:
            history.catch_up()
            yield history


def _under_the_bound(
    terms: Terms,
    claim: AnyClaim,
    standing: "Standing",
    risk: float | None,
    account: Account,
    oldest: str | None,
    objection: str | None,
) -> AnyClaim:
    """`objection` is a reason not to vouch for the claim, whatever its risk."""
    claim = claim.but(balance=round(account.balance, 4))
    least = terms.audit and max(terms.audit, 1 - standing.verdicts / _SETTLING_IN)
    chance = None if risk is None or objection else chance_of_audit(account, risk, least)
    if chance is not None and account.lets_out:
        return claim.but(ok=True, chance=chance, verdicts_needed=0)
    forecast = standing.forecast(account.max_error, account.balance)
    claim = claim.but(verdicts_needed=forecast.needed)
    if objection:
        return claim.but(confidence=None).in_doubt(objection)
    if risk is None or standing.estimate is None:
        return claim.in_doubt(explaining.too_few(terms.noun, forecast))
    if risk < account.max_error:
        return claim.in_doubt(explaining.held(terms.noun, account, oldest, forecast)).but(chance=chance)
    sign = standing.estimate.fit.worst(claim.signals)
    learns = claim.source == "ledger"
    return claim.in_doubt(explaining.too_risky(terms.noun, account, risk, sign, forecast, learns=learns))
