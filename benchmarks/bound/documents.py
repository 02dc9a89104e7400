"""Simulated invoices: whether the bound holds when a document's errors go together, and the CPU of a large record."""

import random
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

from benchmarks.bound.figures import by_seed
from benchmarks.bound.messages import MAX_ERROR
from reflectory import Agent

DOCUMENTS, FIELDS = 400, 8


def invoice(chance: random.Random, lines: int) -> tuple[str, dict[str, Any]]:
    """A text, and its record of two fields a line."""
    rows = [
        {"item": f"part {chance.randrange(10**6)}", "price": chance.randrange(100, 10**5) / 100} for _ in range(lines)
    ]
    return "\n".join(f"{row['item']}  EUR {row['price']:.2f}" for row in rows), {"lines": rows}


def simulated(seed: int, spoilt: Sequence[float]) -> tuple[float, list[bool], list[bool]]:
    """The most wrong fields beyond the bound's share; and of the last third, the fields and the documents unseen.

    `spoilt` is each document's chance of having all its fields wrong, with no sign of it.
    """
    chance, readings = random.Random(seed), {}
    agent = Agent(
        executor=lambda task: readings.pop(task), output=dict, max_error={"*": MAX_ERROR}, seed=seed, learn=False
    )
    beyond, most, fields, documents = 0.0, 0.0, [], []
    for share in spoilt:
        values = [str(chance.randrange(10**8, 10**9)) for _ in range(FIELDS)]
        readings[text := " ".join(values)] = {f"field {place}": value for place, value in enumerate(values)}
        result, is_wrong = agent.run(text), chance.random() < share
        beyond += sum(is_wrong * claim.ok - MAX_ERROR * claim.is_vouched for claim in result.claims)
        most = max(most, beyond)
        fields += [not claim.needs_review for claim in result.claims]
        documents.append(not result.needs_review)
        if result.needs_review:
            agent.feedback(result.entry.id, fields=dict.fromkeys(result.entry.open_fields, not is_wrong))
    return most, fields[-len(fields) // 3 :], documents[-len(documents) // 3 :]


def report(seeds: Sequence[int]) -> Iterator[str]:
    half = DOCUMENTS // 2
    situations = {
        "none is wrong": [0.0] * DOCUMENTS,
        "1% are wholly wrong": [0.01] * DOCUMENTS,
        "from the middle, 30% are": [0.0] * half + [0.3] * half,
        "from the middle, all are": [0.0] * half + [1.0] * half,
    }
    for name, spoilt in situations.items():
        most, fields, documents = zip(*(simulated(seed, spoilt) for seed in seeds), strict=True)
        yield f"{name}: beyond the bound's share, mean {statistics.mean(most):.1f} and most {max(most):.1f}"
        yield f"  last third, fields with no person: {by_seed(fields)}"
        yield f"  last third, documents not opened: {by_seed(documents)}"


def report_of_speed(sizes: Sequence[int] = (100, 1_000), rounds: int = 9) -> Iterator[str]:
    """A run and the verdicts on its open fields, on an agent that has earned its trust. The sizes take turns."""
    chance, readings = random.Random(0), {}
    agents = {
        size: Agent(executor=lambda task: readings.pop(task), output=dict, max_error={"*": MAX_ERROR}, seed=0)
        for size in sizes
    }
    times: dict[int, list[tuple[float, float]]] = {size: [] for size in sizes}
    for lines in [10] * 40 + [0] * rounds:
        for size, agent in agents.items():
            text, record = invoice(chance, lines or size // 2)
            readings[text] = record
            start = time.process_time()
            result = agent.run(text)
            middle = time.process_time()
            if result.needs_review:
                agent.feedback(result.entry.id, fields=dict.fromkeys(result.entry.open_fields, True))
            times[size].append((1000 * (middle - start), 1000 * (time.process_time() - middle)))
    medians = {
        size: [statistics.median(each) for each in zip(*spent[-rounds:], strict=True)] for size, spent in times.items()
    }
    for size, (run, verdicts) in medians.items():
        ratios = " and ".join(f"{own / least:.1f}" for own, least in zip(medians[size], medians[sizes[0]], strict=True))
        yield f"{size:,} fields: a run {run:.0f} ms, its verdicts {verdicts:.0f} ms; {ratios} times the smallest"
