"""What a run asks about its claims: how sure each is, whether it may go out, and who is worth asking."""

import dataclasses
import itertools
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from reflectory.ledger.fields.keys import Field, Path
from reflectory.ledger.index import GUESSES, VERDICTS, space_of
from reflectory.ledger.records.written import WEIGHED_CALLS, WEIGHED_FIELDS
from reflectory.ledger.stores.base import Store
from reflectory.ledger.trust import bookkeeping, explaining, precedent
from reflectory.ledger.trust.account import Account
from reflectory.ledger.trust.auditing import chance_of_audit
from reflectory.ledger.trust.claims import LEDGER, REPEAT, UNFAMILIAR, AnyClaim, CallClaim, Claim, FieldClaim, Terms
from reflectory.ledger.trust.explaining import FEWEST
from reflectory.ledger.trust.precedent import FEW
from reflectory.ledger.trust.shapes import NO_CALL, Gap, Shape

if TYPE_CHECKING:  # These bring NumPy and SciPy, which an agent without verdicts does not need.
    from reflectory.ledger.trust.call_history import CallHistory
    from reflectory.ledger.trust.field_history import FieldHistory
    from reflectory.ledger.trust.history import History
    from reflectory.ledger.trust.standing import Standing

Telling = Callable[[Sequence[Gap]], Iterable[tuple[Gap, str | None]]]

_HISTORIES = 64
_SETTLING_IN = 25
"""After a change, every claim is audited at first, and that eases off over so many verdicts."""

_STRANGERS = 10
"""A model's claim on an unfamiliar task is in doubt, until so many verdicts say what such claims are worth."""

_RAREST_TRY = 0.03

_OPENING = 3.0
"""What a look at a field costs in a document that is not open yet, against one in a document that is."""


class Trust:
    """Threads may share one. All that it knows comes from the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._histories: OrderedDict[tuple[int, str], History | CallHistory | FieldHistory] = OrderedDict()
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

    def trimmed(self, name: str | None, scope: str | None, fields: Sequence[Field]) -> dict[Path, str]:
        """The new values of those fields that have an ending which people always cut off."""
        with self._field_history(name, scope) as history:
            values = {each: history.trimmed(each.pattern, each.value) for each in fields}
        return {field.path: value for field, value in values.items() if value != field.value}

    def weigh_fields(self, terms: Terms, claims: Sequence[FieldClaim], spare: Sequence[str]) -> list[FieldClaim]:
        """`weigh`, for the fields of one record. Each names its own bound and account, and one without any is `ok`.

        `spare` has the source's words that no field has taken.
        """
        with self._field_history(terms.name, terms.scope) as history:
            learned, records = history.signals(claims, spare), list(map(history.record_of, claims))
            standing = history.trials.standing((claims[0].origin, claims[0].served))
        signals = [_rounded(claim.signals | more) for claim, more in zip(claims, learned, strict=True)]
        risks = standing.estimate.risks(signals).tolist() if standing.estimate else [None] * len(claims)
        weighed, objections = [], []
        for claim, own, risk, record in zip(claims, signals, risks, records, strict=True):
            is_new = record.confirmed < FEW
            risk = max(risk, 1 / (record.confirmed + 2)) if is_new and risk is not None else risk
            weighed.append(claim.but(signals=own, traits=[], confidence=None if risk is None else round(1 - risk, 4)))
            objections.append(explaining.new_field(claim, int(record.confirmed)) if is_new else None)
        bounds = {claim.account: claim.max_error for claim in claims if claim.account}
        under = {key: dataclasses.replace(terms, key=key, max_error=bound) for key, bound in bounds.items()}
        accounts = {key: self._account(each, standing, None, is_real=False) for key, each in under.items()}

        def decided(effort: float) -> Iterator[FieldClaim]:
            for claim, objection in zip(weighed, objections, strict=True):
                if key := claim.account:
                    risk = None if claim.confidence is None else 1 - claim.confidence
                    made = _under_the_bound(under[key], claim, standing, risk, *accounts[key], objection, effort)
                    claim = made.but(confidence=claim.confidence)
                yield claim

        # Where nothing else makes a person open the document, a look at one field costs them that too.
        unopened = list(itertools.takewhile(lambda claim: claim.ok, decided(_OPENING)))
        return unopened if len(unopened) == len(claims) else list(decided(1.0))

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

    def _field_history(self, name: str | None, scope: str | None) -> AbstractContextManager["FieldHistory"]:
        from reflectory.ledger.trust.field_history import FieldHistory

        space = space_of(name, scope, WEIGHED_FIELDS)
        return self._current((space, ""), lambda: FieldHistory(self._store, space))

    @contextmanager
    def _current(
        self, key: tuple[int, str], make: Callable[[], "History | CallHistory | FieldHistory"]
    ) -> Iterator[Any]:
        with self._lock:
            history = self._histories.pop(key, None) or make()
            self._histories[key] = history
            if len(self._histories) > _HISTORIES:
                self._histories.popitem(last=False)
        with history.lock:
            history.catch_up()
            yield history


def _rounded(signals: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 3) for name, value in signals.items()}


def _under_the_bound(
    terms: Terms,
    claim: AnyClaim,
    standing: "Standing",
    risk: float | None,
    account: Account,
    oldest: str | None,
    objection: str | None,
    effort: float = 1.0,
) -> AnyClaim:
    """`objection` is a reason not to vouch for the claim, whatever its risk."""
    claim = claim.but(balance=round(account.balance, 4))
    least = terms.audit and max(terms.audit, 1 - standing.verdicts / _SETTLING_IN)
    chance = None if risk is None or objection else chance_of_audit(account, risk, least, effort)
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
