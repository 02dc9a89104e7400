"""Fields: GPT-4's recorded readings of product titles, replayed under a bound. The data's values are the person."""

import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.bound.figures import by_seed, share
from benchmarks.bound.messages import MAX_ERROR
from benchmarks.quality.problem import shuffled_rows
from reflectory import Agent

Row = dict[str, Any]


class Value(NamedTuple):
    title: int
    category: str
    is_filled: bool
    is_right: bool
    is_ok: bool
    is_seen: bool


def tuning_categories(rows: Sequence[Row]) -> list[str]:
    return sorted({row["category"] for row in rows})[::2]


def replayed(rows: Sequence[Row], seed: int) -> list[Value]:
    """One agent reads all categories. Each has its own keys, so its output type is a dict."""
    readings = {row["title"]: {name: row["gpt4"].get(name) for name in row["gold"]} for row in rows}
    agent = Agent(executor=lambda task: readings[task], output=dict, max_error={"*": MAX_ERROR}, seed=seed, learn=False)
    values = []
    for number, row in enumerate(random.Random(seed).sample(list(rows), len(rows))):
        result, said = agent.run(row["title"]), {}
        for claim in result.claims:
            gold = row["gold"][claim.key]
            is_right = claim.value in gold if gold else claim.value is None
            values.append(
                Value(number, row["category"], claim.value is not None, is_right, claim.ok, claim.needs_review)
            )
            if claim.needs_review:
                said[claim.key] = is_right or next(iter(gold), None)
        if said:
            agent.feedback(result.entry.id, fields=said)
    return values


def report(data: Path, seeds: Sequence[int], *, tuning: bool) -> Iterator[str]:
    rows = shuffled_rows(data / "products.jsonl")
    tuned = tuning_categories(rows)
    rows = [row for row in rows if row["category"] in tuned or not tuning]
    runs = [replayed(rows, seed) for seed in seeds]
    yield f"{len(rows)} titles. Wrong with no bound: {share([not each.is_right for each in runs[0]])}"
    late = [[each for each in run if each.title >= 2 * len(rows) / 3] for run in runs]
    parts = {"fields": lambda each: True, "filled fields": lambda each: each.is_filled}
    parts |= {} if tuning else {"fields of the categories not tuned on": lambda each: each.category not in tuned}
    for name, belongs in parts.items():
        chosen = [list(filter(belongs, run)) for run in late]
        yield f"{name}, last third, with no person: {by_seed([[not e.is_seen for e in run] for run in chosen])}"
        yield f"  wrong, of those: {by_seed([[not e.is_right for e in run if not e.is_seen] for run in chosen])}"
    yield f"wrong, of all ok fields: {by_seed([[not e.is_right for e in run if e.is_ok] for run in runs])}"
    looks = [[sum(e.is_seen for e in run if e.title == title) for title in {e.title for e in run}] for run in late]
    yield f"titles of the last third that were opened: {by_seed([list(map(bool, run)) for run in looks])}"
    opened = [count for run in looks for count in run if count]
    yield f"fields looked at in an opened title: {sum(opened) / len(opened):.1f} of {len(runs[0]) / len(rows):.1f}"
