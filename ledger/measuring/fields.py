"""Records field by field: how many values stood with no person, and what people said of the others."""

import functools
from collections import Counter

from reflectory.ledger.bounds import AccountStats, FieldStats
from reflectory.ledger.fields.keys import fields_in
from reflectory.ledger.measuring.accounts import account_figures
from reflectory.ledger.measuring.sampling import Group, Population, Sample, group_with
from reflectory.ledger.records.parts import StoredField
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store
from reflectory.ledger.trust.bookkeeping import Owner

_MOST_FIELDS = 2_000
"""A dict may bring new keys for ever. Those after the first so many are left out."""


class Fields:
    """Takes entries oldest first. A record counts if its fields were weighed, or if a person has judged any."""

    def __init__(self) -> None:
        self._fields: dict[tuple[Owner, str, float | None], _Field] = {}

    def add(self, run: StoredRun) -> None:
        if run.record is None or not run.is_run:
            return
        claims = {claim.field: claim for claim in run.weighed_fields if not claim.is_replaced}
        said, owner = run.feedback, run.owner
        for field in fields_in(run.record) if claims or said.fields else ():
            claim = claims.get(field.key, StoredField({}))
            key = owner, field.pattern, claim.max_error
            if key in self._fields or len(self._fields) < _MOST_FIELDS:
                self._fields.setdefault(key, _Field()).add(claim, said.is_right(field.key))

    def figures(self, store: Store) -> list[FieldStats]:
        """The least accurate first. `store` has their accounts."""
        if not self._fields:
            return []
        with store.read() as tx:

            @functools.cache
            def account(owner: Owner, key: str | None, bound: float | None) -> AccountStats:
                return account_figures(tx, owner, bound, key=key) if key and bound else AccountStats()

            every = [
                field.figures(owner, pattern, bound, account(owner, field.account_key, bound))
                for (owner, pattern, bound), field in self._fields.items()
            ]
        return sorted(every, key=lambda each: (each.accuracy is None, each.accuracy or 0, each.field))


class _Field:
    def __init__(self) -> None:
        self.account_key: str | None = None
        self._counts = Counter[str]()
        self._all, self._judged, self._audits = Population(), Sample(), Sample()

    def add(self, claim: StoredField, is_right: bool | None) -> None:
        """Under a bound, only a verdict that was asked for is a fair sample."""
        self.account_key = claim.account_key
        group: Group = group_with(claim.chance) if claim.passed else "unsure"
        is_asked = claim.was_asked or claim.max_error is None
        self._counts.update(
            values=1, alone=int(claim.passed and not claim.was_asked), drawn=int(claim.passed and claim.was_asked)
        )
        self._all.add(group, is_asked=is_asked, is_judged=is_asked and is_right is not None)
        if is_asked and is_right is not None:
            for sample in (self._judged, self._audits) if claim.passed else (self._judged,):
                sample.add(group, is_wrong=not is_right)

    def figures(self, owner: Owner, pattern: str, max_error: float | None, account: AccountStats) -> FieldStats:
        weights, values = self._all.weights(), self._counts["values"]
        error = self._judged.rate(weights)
        return FieldStats(
            **dict(account),
            name=owner[0],
            scope=owner[1],
            field=pattern,
            max_error=max_error,
            values=values,
            alone_rate=self._counts["alone"] / values if max_error else None,
            verdicts=self._judged.verdicts,
            accuracy=None if error is None else 1 - error,
            audits=self._audits.verdicts,
            audits_waiting=self._counts["drawn"] - self._audits.verdicts,
            wrong=self._audits.errors,
            error=self._audits.rate(weights),
            error_interval=self._audits.interval(weights),
        )
