"""Answers from sources, with no model: RAGTruth's recorded answers, and the spans that people marked in them."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sklearn.metrics import roc_auc_score

from benchmarks.bound.figures import by_seed, share
from benchmarks.quality.problem import shuffled_rows
from reflectory import Agent, Limits, checks

Row = dict[str, Any]
MAX_ERROR = 0.1
_WORDS = checks.grounded(judge=False)


def rows_of(data: Path, *, tuning: bool) -> list[Row]:
    """The sources with an even id were tuned on."""
    rows = (row for row in shuffled_rows(data / "ragtruth.jsonl") if row["source_id"] % 2 != tuning)
    return [row | {"task": row["question"] or "Summarize this."} for row in rows]


def report(data: Path, seeds: Sequence[int], *, tuning: bool) -> Iterator[str]:
    rows = rows_of(data, tuning=tuning)
    for row in rows:
        row["verdict"] = _WORDS(row["answer"], task=row["task"], context=[row["source"]])
    for kind in ("qa", "summary"):
        own = [row for row in rows if row["kind"] == kind]
        ranks = roc_auc_score([not row["unsupported"] for row in own], [row["verdict"].score for row in own])
        yield f"{kind}: AUROC {ranks:.3f} on {len(own)} answers; {_rates(own)}"
    for model in sorted({row["model"] for row in rows}):
        yield f"{model}: {_rates([row for row in rows if row['model'] == model])}"
    questions = [row for row in rows + ([] if tuning else rows_of(data, tuning=True)) if row["kind"] == "qa"]
    runs = [_replayed(questions, seed) for seed in seeds]
    late = [run[2 * len(run) // 3 :] for run in runs]
    yield f"questions, unsupported with no check: {share([bool(row['unsupported']) for row in questions])}"
    yield f"a threshold chosen with hindsight passes: {_hindsight(questions):.0%}"
    yield f"last third, with no person: {by_seed([[alone for alone, _ in run] for run in late])}"
    yield f"  wrong, of those: {by_seed([[wrong for alone, wrong in run if alone] for run in late])}"


def _rates(rows: Sequence[Row]) -> str:
    caught, rejected = (
        [not row["verdict"] for row in rows if bool(row["unsupported"]) == bad] for bad in (True, False)
    )
    return f"unsupported answers caught {share(caught, 0)}; sound ones rejected {share(rejected, 0)}"


def _hindsight(rows: Sequence[Row]) -> float:
    """The largest share that any threshold on the score lets out within the bound, with no audits."""
    verdicts = [(_WORDS(row["answer"], task=row["task"], context=[row["source"]]), row) for row in rows]
    passed = [(each.score, bool(row["unsupported"])) for each, row in verdicts if each and not each.grounding.abstained]
    above = ([wrong for score, wrong in passed if score >= least] for least, _ in passed)
    return max((len(each) for each in above if statistics.mean(each) <= MAX_ERROR), default=0) / len(rows)


def _replayed(rows: Sequence[Row], seed: int) -> list[tuple[bool, bool]]:
    """Whether each was answered with no person, and whether it was wrong. An abstention is no answer."""
    answers: list[str] = []
    options = {"checks": [_WORDS], "limits": Limits(attempts=1), "learn": False, "seed": seed}
    agent, marks = Agent(executor=lambda task: answers.pop(), max_error=MAX_ERROR, **options), []
    for row in random.Random(seed).sample(list(rows), len(rows)):
        answers.append(row["answer"])
        result = agent.run(row["task"], context=row["source"])
        marks.append((result.ok and not (result.needs_review or result.abstained), bool(row["unsupported"])))
        if result.needs_review:
            agent.feedback(result.entry.id, correct=not row["unsupported"])
    return marks


def report_of_speed(data: Path, sizes: Sequence[int] = (100_000, 1_000_000)) -> Iterator[str]:
    rows = rows_of(data, tuning=False)
    texts, times = list(dict.fromkeys(row["source"] for row in rows)), {size: [] for size in sizes}
    for row in rows[:7]:
        for size in sizes:
            sources = [row["source"]]
            while sum(map(len, sources)) < size:
                sources.append(texts[len(sources) % len(texts)])
            start = time.process_time()
            _WORDS(row["answer"], task=row["task"], context=sources)
            times[size].append(1000 * (time.process_time() - start))
    for size in sizes:
        middle = statistics.median(times[size])
        ratio = middle / statistics.median(times[sizes[0]])
        yield f"{size:,} characters: {middle:.0f} ms, {ratio:.1f} times the smallest"
