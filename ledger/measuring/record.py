"""The runs under each bound: as a whole, and over time."""

from collections import Counter, defaultdict
from itertools import accumulate

from reflectory.ledger.bounds import BoundStats, Period
from reflectory.ledger.entry import read_time
from reflectory.ledger.measuring.accounts import account_figures, balance_of
from reflectory.ledger.measuring.curve import Curve
from reflectory.ledger.measuring.labels import Labels
from reflectory.ledger.measuring.sampling import Population, Sample, Weights, group_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store, Transaction

PERIODS = 10
_MOST_SLICES = 128

Key = tuple[str | None, str | None, float]
"""An agent's name, a scope and a bound."""


def key_of(run: StoredRun) -> Key | None:
    """None for an entry that does not count under a bound."""
    return (*run.owner, bound) if (bound := run.max_error) and run.is_run and not run.is_forgotten else None


class Bounds:
    """Takes entries oldest first."""

    def __init__(self) -> None:
        self._records: dict[Key, _Record] = defaultdict(_Record)

    def add(self, run: StoredRun) -> None:
        if key := key_of(run):
            self._records[key].add(run)

    def figures(self, store: Store) -> list[BoundStats]:
        """The busiest first. `store` has their accounts."""
        with store.read() as tx:
            every = [record.figures(tx, *key) for key, record in self._records.items()]
        return sorted(every, key=lambda each: -each.runs)


class _Slice:
    """Consecutive runs."""

    def __init__(self, start: object) -> None:
        self.start = self.end = start
        self.counts, self.audits = Counter[str](), Sample()
        self.lowest_balance: float | None = None

    @classmethod
    def joined(cls, slices: "list[_Slice]") -> "_Slice":
        whole = cls(slices[0].start)
        for each in slices:
            whole.end = each.end
            whole.counts.update(each.counts)
            whole.audits.take_in(each.audits)
            whole.note_balance(each.lowest_balance)
        return whole

    def note_balance(self, balance: float | None) -> None:
        if balance is not None and (self.lowest_balance is None or balance < self.lowest_balance):
            self.lowest_balance = balance

    def period(self, weights: Weights) -> Period:
        counts, runs, audits = self.counts, self.counts["runs"], self.audits
        return Period(
            start=read_time(self.start),
            end=read_time(self.end),
            runs=runs,
            alone_rate=counts["alone"] / runs,
            ledger_rate=counts["ledger"] / runs,
            unsure_rate=counts["unsure"] / runs,
            abstained_rate=counts["abstained"] / runs,
            trial_rate=counts["trial"] / runs,
            lowest_balance=self.lowest_balance,
            audits=audits.verdicts,
            audits_waiting=counts["drawn"] - audits.verdicts,
            wrong=audits.errors,
            error=audits.rate(weights),
            error_interval=audits.interval(weights),
        )


class _Record:
    def __init__(self) -> None:
        self._slices: list[_Slice] = []
        self._slice_runs = 1
        self._went_out, self._curve, self._labels = Population(), Curve(), Labels()
        self._latest: StoredRun | None = None

    def add(self, run: StoredRun) -> None:
        group, is_asked = group_of(run), run.review_reason is not None
        verdict = run.verdict if is_asked else None  # What people volunteer is no sample.
        is_unsure, ok = group == "unsure", group not in (None, "unsure")
        facts = {
            "runs": True,
            "alone": ok and not is_asked and not run.abstained,
            "ledger": ok and run.source == "ledger",
        }
        facts |= {"unsure": is_unsure, "trial": is_unsure and run.is_on_trial, "drawn": ok and is_asked}
        facts["abstained"] = run.abstained
        created = run.as_written("created_at")  # It is read as a time only if a period starts or ends with it.
        last = self._open_slice(created)
        last.counts.update(name for name, holds in facts.items() if holds)
        last.end = created
        if (balance := balance_of(run)) is not None:
            last.note_balance(balance)
            self._latest = run
        if group is None:
            return
        if ok:
            self._went_out.add(group, is_asked=is_asked, is_judged=verdict is not None)
            if verdict is not None:
                last.audits.add(group, is_wrong=not verdict)
        if (confidence := run.confidence) is not None:
            self._curve.add(confidence, group, is_asked=is_asked, verdict=verdict)
        self._labels.add(run, group, is_asked=is_asked, verdict=verdict)

    def _open_slice(self, time: object) -> _Slice:
        """When there are too many slices, each two become one."""
        if not self._slices or self._slices[-1].counts["runs"] == self._slice_runs:
            if len(self._slices) == _MOST_SLICES:
                self._slices = [_Slice.joined(self._slices[at : at + 2]) for at in range(0, _MOST_SLICES, 2)]
                self._slice_runs *= 2
            self._slices.append(_Slice(time))
        return self._slices[-1]

    def figures(self, tx: Transaction, name: str | None, scope: str | None, max_error: float) -> BoundStats:
        weights, count = self._went_out.weights(), len(self._slices)
        whole = _Slice.joined(self._slices).period(weights)
        parts = max(1, min(PERIODS, whole.runs // 10))
        periods = [self._slices[part * count // parts : (part + 1) * count // parts] for part in range(parts)]
        ends = zip(accumulate(each.counts["runs"] for each in self._slices), self._slices, strict=True)
        return BoundStats(
            **dict(whole),
            **dict(account_figures(tx, (name, scope), max_error, self._latest)),
            name=name,
            scope=scope,
            max_error=max_error,
            periods=[_Slice.joined(slices).period(weights) for slices in periods],
            balances=[(end, each.lowest_balance) for end, each in ends if each.lowest_balance is not None],
            curve=self._curve.points(whole.runs),
            labels=self._labels.figures(),
        )
