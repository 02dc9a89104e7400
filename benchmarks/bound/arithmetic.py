"""Open answers: GSM8K problems on a real model. The first get verdicts, and `confidence` is scored on the rest."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import bootstrap
from sklearn.metrics import brier_score_loss, roc_auc_score

from benchmarks.bound.figures import share
from benchmarks.quality.arms import chat_model, limits
from benchmarks.quality.problem import shuffled_rows
from benchmarks.quality.relay import Line
from reflectory import Agent, Ledger, checks

JUDGED, NEW = 150, 100
_SAMPLED_AT = 0.7
_INSTRUCTIONS = "Solve the problem. Be brief: one short line with an equation for each step, and no other words."
_ANSWER = re.compile(r"Answer:[\s*$\\]*(-?\d[\d,]*(?:\.\d+)?)")
_FORM = checks.matches(_ANSWER, description='a last line like "Answer: 42"')


def solver(line: Line, ledger: Ledger, temperature: float = 0.0) -> Agent[Any]:
    """It recalls no examples, which would make each prompt five times as long."""
    model = chat_model(line).model_copy(update={"temperature": temperature})
    return Agent(model, instructions=_INSTRUCTIONS, checks=[_FORM], limits=limits(2), ledger=ledger, learn=False)


def number_in(text: str | None) -> float | None:
    found = _ANSWER.findall(text or "")
    return float(found[-1].replace(",", "")) if found else None


def problems(data: Path) -> list[tuple[str, float]]:
    rows = shuffled_rows(data / "gsm8k.jsonl")[: JUDGED + NEW]
    return [(row["question"], float(row["answer"].rpartition("####")[2].replace(",", ""))) for row in rows]


def report(data: Path, new_line: Callable[[], Line], jobs: int) -> Iterator[str]:
    ledger, rows = Ledger(), problems(data)

    def solve(task: str, temperature: float = 0.0) -> Any:
        result = solver(line := new_line(), Ledger() if temperature else ledger, temperature).run(task)
        if line.meter.outage:
            raise ConnectionError(line.meter.outage)
        return result

    with ThreadPoolExecutor(jobs) as pool:
        judged = list(pool.map(solve, [task for task, _ in rows[:JUDGED]]))
        for result, (_, answer) in zip(judged, rows, strict=False):
            ledger.feedback(result.entry.id, correct=number_in(result.text) == answer)
        new = list(pool.map(lambda row: [solve(row[0], each) for each in (0.0, _SAMPLED_AT)], rows[JUDGED:]))
    kept = [(runs, answer) for runs, (_, answer) in zip(new, rows[JUDGED:], strict=True) if runs[0].ok]
    right = np.array([number_in(runs[0].text) == answer for runs, answer in kept])
    confidence = np.array([runs[0].confidence for runs, _ in kept])
    agreeing = np.array([number_in(first.text) == number_in(second.text) for (first, second), _ in kept])
    yield f"{len(kept)} of {NEW} new answers passed the check. Right: {share(list(right), 0)}"
    for name, signal in (("confidence", confidence), ("agreement with a second sample", agreeing)):
        found = bootstrap((right, signal), roc_auc_score, paired=True, n_resamples=1000, method="percentile", rng=0)
        low, high = found.confidence_interval
        yield f"{name} ranks right above wrong in {roc_auc_score(right, signal):.2f} of pairs ({low:.2f} to {high:.2f})"
    yield f"Brier score {brier_score_loss(right, confidence):.3f}; of the share itself, {right.var():.3f}"
    for third in np.array_split(np.argsort(confidence), 3):
        yield f"confidence {confidence[third].mean():.2f}: right {share(list(right[third]), 0)}"
    for told, its in (("agrees", agreeing), ("differs", ~agreeing)):
        yield f"the second sample {told}: right {share(list(right[its]), 0)}"
