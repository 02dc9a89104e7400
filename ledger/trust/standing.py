"""What the verdicts say of one source: the risk of its next claim, and whether its claims can keep a bound."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from reflectory.ledger.trust.claims import UNFAMILIAR
from reflectory.ledger.trust.explaining import FEWEST, Forecast
from reflectory.ledger.trust.risk import Array, Estimate, Fit, Signals

Version = tuple[str, str]
"""A claim's `origin` and `served`."""

_MOST_VERDICTS, _RECENT = 2_000, 200
_ENOUGH_ALONE = 200
"""With so many verdicts of its own, a version no longer leans on the earlier ones."""

_REFIT, _STALE_AFTER, _VERSIONS_KEPT = 0.1, 25, 8
_OF_USE = 0.1
"""The least share of a source's claims that must be able to keep the bound."""


class Trial(NamedTuple):
    """One claim of a source, as evidence."""

    version: Version
    signals: Signals
    wrong: bool | None = None
    """None until a person has said."""
    is_fair: bool = True
    """A verdict on it would count. One that nobody asked for is no fair sample: people report what is wrong."""


class Standing:
    """Of one version of a source. `judged` has the verdicts on every version, and `own` this one's latest claims."""

    def __init__(self, version: Version, judged: Sequence[Trial], own: Sequence[Trial], fit: Fit | None) -> None:
        self._own = own
        self._judged = [trial for trial in judged if trial.version == version]
        self.verdicts, self.all_verdicts, self.claims = len(self._judged), len(judged), len(own)
        self.unfamiliar_verdicts = sum(UNFAMILIAR in trial.signals for trial in judged)
        self.estimate: Estimate | None = None
        if fit:
            self.estimate = Estimate.of(fit, fit.log_odds(_signals(self._judged)), _wrong(self._judged))

    def risk(self, signals: Signals) -> float | None:
        return float(self.estimate.risks([signals])[0]) if self.estimate else None

    def is_promising(self, max_error: float) -> bool:
        """Whether enough of its claims keep the bound, or may turn out to."""
        return float(np.mean(self._recent[1] < max_error)) >= _OF_USE

    def forecast(self, max_error: float, balance: float) -> Forecast:
        lacking = max(1 - balance, 0.0)
        # Even a spotless record shows a risk under the bound only after so many verdicts.
        before_trial = max(FEWEST, math.ceil(0.6 / max_error)) - self.all_verdicts
        if not self.estimate or not self._own:
            on_trial = math.ceil(round(lacking / max_error, 6)) - FEWEST // 2  # The account opens with the later half.
            return Forecast(self.all_verdicts, max(before_trial, 0) + max(on_trial, 0))
        risks, hopes = self._recent
        error = float(risks.mean())
        for chances, is_likely in ((risks, True), (hopes, False)):
            if np.mean(chances < max_error) >= _OF_USE / 2:
                likely = (chances + hopes) / 2  # `risks` lean to caution while the verdicts are few.
                deposit = float(np.maximum(max_error - likely, 0).mean())
                needed = math.ceil(lacking / deposit) + (0 if is_likely else max(before_trial, 1))
                return Forecast(self.all_verdicts, needed, error, is_likely)
        return Forecast(self.all_verdicts, None, error)

    def earned(self, max_error: float) -> float:
        """What its later claims would have earned on trial, had the earlier ones' verdicts chosen among them.

        One that still lacks a verdict counts as wrong, since people put off the hard ones.
        """
        asked = [trial for trial in self._own if trial.is_fair]
        judged = [place for place, trial in enumerate(asked) if trial.wrong is not None]
        if len(judged) < FEWEST:
            return 0.0
        middle = judged[len(judged) // 2]
        earlier, later = [asked[place] for place in judged if place < middle], asked[middle : judged[-1] + 1]
        risks = Estimate(Fit(_signals(earlier), _wrong(earlier)), 0.0, 0.0).risks(_signals(later))
        vouched = [trial for trial, risk in zip(later, risks, strict=True) if risk < max_error]
        return max(sum(max_error - (trial.wrong is not False) for trial in vouched), 0.0)

    @functools.cached_property
    def _recent(self) -> tuple[Array, Array]:
        """The risks of its latest claims, judged or not, and the lowest that those may well be."""
        assert self.estimate
        signals = _signals(self._own[-_RECENT:])
        return self.estimate.risks(signals), self.estimate.hopes(signals)


class Trials:
    """The claims of one source in all its versions, each under its run's number and its place in that run."""

    def __init__(self, fit_to: Callable[[Sequence[Signals], Array], Fit] = Fit) -> None:
        self._fit_to = fit_to
        self._all: dict[tuple[int, int], Trial] = {}
        self._judged: dict[tuple[int, int], Trial] = {}
        self._claims = self._verdicts = 0
        """How many of each have come or gone."""
        self._standings: dict[Version, tuple[Standing, int]] = {}
        self._fits: dict[Version | None, tuple[Fit, int, int]] = {}

    def put(self, key: tuple[int, int], trial: Trial | None) -> None:
        if trial == self._all.get(key):
            return
        self._claims += 1
        counts = trial is not None and trial.is_fair and trial.wrong is not None
        if counts or key in self._judged:
            self._verdicts += 1
            self._standings.clear()
        for kept, holds in ((self._all, True), (self._judged, counts)):
            if trial and holds:
                kept[key] = trial
            else:
                kept.pop(key, None)

    def standing(self, version: Version) -> Standing:
        """It is worked out again after each verdict, and as the latest claims move on."""
        known, claims = self._standings.get(version, (None, 0))
        if known is None or self._claims - claims >= min(_STALE_AFTER, known.claims / 4 + 1):
            if len(self._standings) > _VERSIONS_KEPT:
                self._standings.clear()
            judged = [self._judged[key] for key in sorted(self._judged)[-_MOST_VERDICTS:]]
            latest = (self._all[key] for key in sorted(self._all)[-_MOST_VERDICTS:])
            own = [trial for trial in latest if trial.version == version]
            known = Standing(version, judged, own, self._fit(version, judged))
            self._standings[version] = known, self._claims
        return known

    def _fit(self, version: Version, judged: list[Trial]) -> Fit | None:
        """It is made anew each time that a tenth of the verdicts have changed."""
        if len(judged) < FEWEST:
            return None
        own = [trial for trial in judged if trial.version == version]
        key, used = (version, own) if len(own) >= _ENOUGH_ALONE else (None, judged)
        fit, verdicts, size = self._fits.get(key, (None, 0, 0))
        if fit is None or self._verdicts - verdicts > _REFIT * size:
            fit = self._fit_to(_signals(used), _wrong(used))
            self._fits[key] = fit, self._verdicts, len(used)
        return fit


def _signals(trials: Sequence[Trial]) -> list[Signals]:
    return [trial.signals for trial in trials]


def _wrong(trials: Sequence[Trial]) -> Array:
    return np.array([trial.wrong for trial in trials], dtype=bool)
