"""Accuracy against tokens."""

from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from benchmarks.quality.evaluations import report_of
from benchmarks.quality.results import Outcome, Suite

_OURS, _THEIRS = "#0b62a4", "#6b6b6b"
_TITLES = {"mbpp": "MBPP", "ifeval": "IFEval"}


def draw(suites: dict[str, Suite], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if shown := [name for name in _TITLES if name in suites]:
        figure = Figure((5.5 * len(shown), 4), layout="constrained")
        for name, axes in zip(shown, figure.subplots(1, len(shown), squeeze=False)[0], strict=True):
            _accuracy_against_tokens(axes, _TITLES[name], suites[name])
        figure.savefig(folder / "quality.png", dpi=110)


def _accuracy_against_tokens(axes: Any, title: str, suite: Suite) -> None:
    for (arm, outcomes), marker in zip(suite.items(), "osD^vP<>X*hp" * 2, strict=False):
        every, colour = list(outcomes.values()), _OURS if arm.startswith("reflectory") else _THEIRS
        _point(axes, fmean(each.tokens for each in every), every, colour, marker, f"{arm} (n={len(every)})")
    axes.legend(fontsize=8, frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2)
    axes.set(title=title, xlabel="Tokens a problem", ylabel="Right, % (95% interval)", ylim=(0, 100))
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlim(left=0)


def _point(axes: Any, x: float, outcomes: list[Outcome], colour: str, marker: str, label: str) -> None:
    report = report_of(label, outcomes)
    axes.vlines(x, *(100 * end for end in report.interval), color=colour, alpha=0.35)
    axes.plot(x, 100 * report.accuracy, marker, color=colour, label=label)
