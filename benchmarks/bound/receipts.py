"""Fields on a real model: scanned receipts, read with what people's verdicts have taught and without."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel
from scipy.stats import bootstrap
from sklearn.metrics import roc_auc_score

from benchmarks.bound.figures import share
from benchmarks.bound.messages import MAX_ERROR
from benchmarks.quality.arms import chat_model, limits
from benchmarks.quality.problem import shuffled_rows
from benchmarks.quality.relay import Line
from reflectory import Agent, Ledger

RECEIPTS, TUNING = 150, 50
TASK = "Read this receipt. Copy the company, the date and the address as they are written."
_SUM = re.compile(r"\d[\d,]*(?:\.\d+)?")


class Receipt(BaseModel):
    company: str
    date: str
    address: str
    total: float


class Reading(NamedTuple):
    tokens: int
    right: dict[str, bool]
    claims: dict[str, Any]


def receipts(data: Path, *, tuning: bool) -> list[tuple[str, Receipt]]:
    """Those that have all four values."""
    rows = [row for row in shuffled_rows(data / "receipts.jsonl") if all(map(row["gold"].get, Receipt.model_fields))]
    return [
        (row["text"], Receipt(**row["gold"] | {"total": _SUM.search(row["gold"]["total"])[0].replace(",", "")}))
        for row in (rows[-TUNING:] if tuning else rows[:RECEIPTS])
    ]


def is_right(value: Any, gold: Any) -> bool:
    """Texts are held to their letters and digits, since the data's own spaces and commas are not the receipt's."""
    return value == gold if isinstance(gold, float) else _letters(str(value)) == _letters(gold)


def read(cases: Sequence[tuple[str, Receipt]], new_line: Callable[[], Line], *, learn: bool) -> list[Reading]:
    """The person looks only at the fields that wait."""
    ledger, readings = Ledger(), []
    for text, gold in cases:
        options = {"output": Receipt, "max_error": {"*": MAX_ERROR}, "learn": learn, "limits": limits(1), "seed": 0}
        agent = Agent(chat_model(line := new_line()), ledger=ledger, **options)
        result = agent.run(TASK, context=text)
        if line.meter.outage:
            raise ConnectionError(line.meter.outage)
        right = {name: name in result.fields and is_right(result.fields[name].value, value) for name, value in gold}
        if waiting := result.entry.open_fields:
            agent.feedback(result.entry.id, fields={key: right[key] or getattr(gold, key) for key in waiting})
        readings.append(Reading(line.meter.tokens, right, result.fields))
    return readings


def report(data: Path, new_line: Callable[[], Line], *, tuning: bool) -> Iterator[str]:
    cases, learning = receipts(data, tuning=tuning), {"without learning": False, "with learning": True}
    with ThreadPoolExecutor() as pool:
        arms = dict(
            zip(learning, pool.map(lambda learn: read(cases, new_line, learn=learn), learning.values()), strict=True)
        )
    for name, readings in arms.items():
        by_field = ", ".join(f"{key} {np.mean([e.right[key] for e in readings]):.0%}" for key in Receipt.model_fields)
        yield f"{name}: right {share([mark for each in readings for mark in each.right.values()], 0)}; {by_field}"
        yield f"  tokens a receipt: {np.mean([each.tokens for each in readings]):.0f}"
        yield f"  {_ranking(readings)}"
        late = [(c, each.right[key]) for each in readings[2 * len(cases) // 3 :] for key, c in each.claims.items()]
        yield f"  last third, with no person: {share([not claim.needs_review for claim, _ in late], 0)}"
        yield f"  wrong, of those: {share([not right for claim, right in late if not claim.needs_review], 0)}"
    gains = [
        np.mean([*two.right.values()]) - np.mean([*one.right.values()]) for one, two in zip(*arms.values(), strict=True)
    ]
    low, high = bootstrap((gains,), np.mean, method="percentile", rng=0).confidence_interval
    tokens = [sum(each.tokens for each in readings) for readings in arms.values()]
    gain = f"{np.mean(gains):+.1%} ({low:+.1%} to {high:+.1%})"
    yield f"learning: {gain}, for {tokens[1] / tokens[0]:.2f} times the tokens"


def _ranking(readings: Sequence[Reading]) -> str:
    """Each confidence rests only on the verdicts before its receipt."""
    pairs = [(e.right[key], c.confidence) for e in readings for key, c in e.claims.items() if c.confidence is not None]
    right, confidence = map(np.array, zip(*pairs, strict=True))
    found = bootstrap((right, confidence), roc_auc_score, paired=True, n_resamples=1000, method="percentile", rng=0)
    low, high = found.confidence_interval
    return f"AUROC {roc_auc_score(right, confidence):.2f} ({low:.2f} to {high:.2f}) on {len(pairs)} fields"


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
