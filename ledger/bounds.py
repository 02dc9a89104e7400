"""How agents with `max_error` fare: the share that they answer alone, and the error that audits measure."""

from collections import Counter, defaultdict
from datetime import datetime

from pydantic import BaseModel, ConfigDict

from reflectory.ledger.entry import read_time
from reflectory.ledger.records.run import StoredRun

PERIODS = 10
FEWEST_VERDICTS = 10
"""A point of the curve rests on at least so many."""
_MOST_SLICES, _MOST_POINTS = 128, 50


class Figures(BaseModel):
    model_config = ConfigDict(frozen=True)


class Period(Figures):
    """The `runs` under one bound, from `start` to `end`. Those later called wrong count too. Rates are 0 to 1."""

    start: datetime | None
    end: datetime | None
    runs: int
    alone_rate: float
    """The share that was `ok`, needed no review and was not answered by a person. An audit is a person's work."""
    ledger_rate: float
    """The share that was `ok` with the ledger's answer, audited or not."""
    unsure_rate: float
    """The share that was handed over as unsure."""
    audits: int
    """`ok` runs that were drawn for an audit and have a verdict."""
    audits_waiting: int
    """Those that have none yet."""
    wrong: int
    """Of `audits`."""
    error: float | None
    """The measured error of `ok` results: `wrong` over `audits`, or None without one.

    Verdicts that people volunteer are no random sample, and are left out. Every audit weighs the same, so after a
    change of `audit=` ask for the time since then.
    """
    error_interval: tuple[float, float] | None
    """95%, by Clopper and Pearson."""


class CurvePoint(Figures):
    """Had every answer with at least this `confidence` been given: their `share` of all runs, and their `error`."""

    confidence: float
    share: float
    error: float
    verdicts: int
    """How many it rests on."""


class BoundStats(Period):
    """All the runs of one agent's `name` in one `scope` under one `max_error`."""

    name: str | None
    scope: str | None
    max_error: float
    periods: list[Period]
    """The same runs in order, in up to ten parts of about equal size."""
    curve: list[CurvePoint]
    """From the surest answers down. It is an estimate, and has no point that rests on fewer than ten verdicts.

    Each judged run weighs the inverse of the judged share of its group: the `ok` runs, or the unsure ones.
    """


class Bounds:
    """Takes entries oldest first. Its memory grows with the agents, scopes and bounds, and not with their runs."""

    def __init__(self) -> None:
        self._records: dict[tuple[str | None, str | None, float], _Record] = defaultdict(_Record)

    def add(self, run: StoredRun) -> None:
        if (bound := run.max_error) is not None and run.is_run and not run.is_forgotten:
            self._records[*run.owner, bound].add(run)

    def figures(self) -> list[BoundStats]:
        """The busiest first."""
        every = [record.figures(*key) for key, record in self._records.items()]
        return sorted(every, key=lambda each: -each.runs)


class _Slice:
    """Consecutive runs."""

    def __init__(self, counts: Counter[str], start: object, end: object) -> None:
        self.counts, self.start, self.end = counts, start, end

    @classmethod
    def joined(cls, slices: "list[_Slice]") -> "_Slice":
        return cls(sum((each.counts for each in slices), Counter[str]()), slices[0].start, slices[-1].end)

    def period(self) -> Period:
        counts, runs, audits, wrong = self.counts, self.counts["runs"], self.counts["audits"], self.counts["wrong"]
        return Period(
            start=read_time(self.start),
            end=read_time(self.end),
            runs=runs,
            alone_rate=counts["alone"] / runs,
            ledger_rate=counts["ledger"] / runs,
            unsure_rate=counts["unsure"] / runs,
            audits=audits,
            audits_waiting=counts["drawn"] - audits,
            wrong=wrong,
            error=wrong / audits if audits else None,
            error_interval=_interval(wrong, audits) if audits else None,
        )


class _Record:
    def __init__(self) -> None:
        self._slices: list[_Slice] = []
        self._slice_runs = 1
        self._by_confidence: dict[float, Counter[tuple[str, str]]] = defaultdict(Counter)

    def add(self, run: StoredRun) -> None:
        reason = run.review_reason
        ok = run.succeeded and run.source != "person"
        verdict = run.verdict if reason else None
        audited = ok and verdict is not None
        facts = {"runs": True, "alone": ok and not reason, "ledger": ok and run.source == "ledger"}
        facts |= {"unsure": reason == "unsure", "drawn": ok and reason == "audit"}
        facts |= {"audits": audited, "wrong": audited and not verdict}
        created = run.as_written("created_at")  # It is read as a time only if a period starts or ends with it.
        last = self._open_slice(created)
        last.counts.update(name for name, holds in facts.items() if holds)
        last.end = created
        if (ok or reason == "unsure") and (confidence := run.confidence) is not None:
            counted = {"runs": True, "judged": verdict is not None, "wrong": verdict is False}
            group = "ok" if ok else "unsure"
            self._by_confidence[round(confidence, 3)].update((group, name) for name, holds in counted.items() if holds)

    def _open_slice(self, time: object) -> _Slice:
        """When there are too many slices, each two become one."""
        if not self._slices or self._slices[-1].counts["runs"] == self._slice_runs:
            if len(self._slices) == _MOST_SLICES:
                self._slices = [_Slice.joined(self._slices[at : at + 2]) for at in range(0, _MOST_SLICES, 2)]
                self._slice_runs *= 2
            self._slices.append(_Slice(Counter(), time, time))
        return self._slices[-1]

    def figures(self, name: str | None, scope: str | None, max_error: float) -> BoundStats:
        whole, count = _Slice.joined(self._slices).period(), len(self._slices)
        parts = max(1, min(PERIODS, whole.runs // 10))
        periods = [self._slices[part * count // parts : (part + 1) * count // parts] for part in range(parts)]
        return BoundStats(
            **dict(whole),
            name=name,
            scope=scope,
            max_error=max_error,
            periods=[_Slice.joined(slices).period() for slices in periods],
            curve=self._curve(whole.runs),
        )

    def _curve(self, runs: int) -> list[CurvePoint]:
        total, above = sum(self._by_confidence.values(), Counter[tuple[str, str]]()), Counter[tuple[str, str]]()
        points: dict[int, CurvePoint] = {}
        for confidence in sorted(self._by_confidence, reverse=True):
            above.update(self._by_confidence[confidence])
            groups = [group for group in ("ok", "unsure") if above[group, "runs"]]
            if not all(total[group, "judged"] for group in groups):
                break  # Nobody judges that group, and the other's verdicts say nothing of it.
            weights = {group: total[group, "runs"] / total[group, "judged"] for group in groups}
            if (verdicts := sum(above[group, "judged"] for group in groups)) >= FEWEST_VERDICTS:
                wrong, judged = (sum(weights[g] * above[g, name] for g in groups) for name in ("wrong", "judged"))
                share = sum(above[group, "runs"] for group in groups) / runs
                point = CurvePoint(confidence=confidence, share=share, error=wrong / judged, verdicts=verdicts)
                points[int(share * _MOST_POINTS)] = point
        return list(points.values())


def _interval(wrong: int, count: int) -> tuple[float, float]:
    from scipy.special import betaincinv

    low = betaincinv(wrong, count - wrong + 1, 0.025) if wrong else 0.0
    return float(low), float(betaincinv(wrong + 1, count - wrong, 0.975) if wrong < count else 1.0)
