"""People see only some runs, each with its own chance. This says how many runs one verdict stands for."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal

from reflectory.ledger.records.run import StoredRun

Group = float | Literal["unnoted", "unsure"]
"""Runs that were as likely to be seen: `ok` with this chance of an audit, `ok` in version 0.1.0, or handed over."""

Weights = Mapping[Group, float]


def group_of(run: StoredRun) -> Group | None:
    """None for a run that failed, of which the bound says nothing."""
    if run.review_reason == "unsure":
        return "unsure"
    if not run.succeeded or run.source == "person":
        return None
    return group_with(run.reported_claim.chance)


def group_with(chance: float | None) -> Group:
    """The group of an answer or a call that was let out with this chance of an audit."""
    return "unnoted" if chance is None else float(f"{chance:.4g}")


class Population:
    """How many runs each group has, how many of those people were asked about, and how many they judged."""

    def __init__(self) -> None:
        self.runs, self._asked, self._judged = Counter[Group](), Counter[Group](), Counter[Group]()

    def add(self, group: Group, *, is_asked: bool, is_judged: bool) -> None:
        self.runs[group] += 1
        self._asked[group] += is_asked
        self._judged[group] += is_judged

    def is_blind_to(self, group: Group) -> bool:
        """Whether no run like these has a verdict. Those on handed-over runs say nothing of the `ok` ones."""
        return not any(count for each, count in self._judged.items() if (each == "unsure") == (group == "unsure"))

    def weights(self) -> Weights:
        """An audit stands for 1 / chance runs. The verdicts that have come also stand for those that still wait."""
        audited = [group for group in self.runs if group != "unsure"]
        asked, judged = (sum(counts[group] for group in audited) for counts in (self._asked, self._judged))
        weights: dict[Group, float] = {}
        for group in +self._judged:
            if group == "unsure":
                weights[group] = self.runs[group] / self._judged[group]
            else:
                # Version 0.1.0 did not note the chance, which was the same for all.
                chance = group if isinstance(group, float) and group else self._asked[group] / self.runs[group]
                weights[group] = asked / judged / chance
        return weights


class Sample:
    """Verdicts that people were asked for, by group, and those of them that found an error."""

    def __init__(self) -> None:
        self._verdicts, self._errors = Counter[Group](), Counter[Group]()

    def add(self, group: Group, *, is_wrong: bool) -> None:
        self._verdicts[group] += 1
        self._errors[group] += is_wrong

    def take_in(self, other: "Sample") -> None:
        self._verdicts.update(other._verdicts)
        self._errors.update(other._errors)

    @property
    def verdicts(self) -> int:
        return self._verdicts.total()

    @property
    def errors(self) -> int:
        return self._errors.total()

    def rate(self, weights: Weights) -> float | None:
        return _weighed(self._errors, weights) / _weighed(self._verdicts, weights) if self._verdicts else None

    def interval(self, weights: Weights) -> tuple[float, float] | None:
        """Clopper and Pearson's 95% interval, for the number of equal verdicts that these are worth."""
        if (rate := self.rate(weights)) is None:
            return None
        from scipy.special import betaincinv

        count = self._worth(weights, rate)
        wrong, right = rate * count, (1 - rate) * count
        low = betaincinv(wrong, right + 1, 0.025) if self.errors else 0.0
        return float(low), float(betaincinv(wrong + 1, right, 0.975) if self.errors < self.verdicts else 1.0)

    def _worth(self, weights: Weights, rate: float) -> float:
        """Kish's effective size, or less if the errors are among the heavy verdicts, which makes the rate vary more."""
        squares = {group: weight**2 for group, weight in weights.items()}
        spread = _weighed(self._verdicts, squares)
        if 0 < rate < 1:
            of_errors = _weighed(self._errors, squares)
            deviations = of_errors * (1 - rate) ** 2 + (spread - of_errors) * rate**2
            spread = max(spread, deviations / (rate * (1 - rate)))
        return _weighed(self._verdicts, weights) ** 2 / spread


def _weighed(counts: Counter[Group], weights: Weights) -> float:
    return sum(weights[group] * count for group, count in counts.items())
