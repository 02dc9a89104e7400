"""Open answers: GSM8K problems on a real model. The first get verdicts, and `confidence` is scored on the rest."""

import re
from pathlib import Path
from typing import Any

from benchmarks.quality.arms import chat_model, limits
from benchmarks.quality.problem import shuffled_rows
from benchmarks.quality.relay import Line
from reflectory import Agent, Ledger, checks

JUDGED, NEW = 150, 100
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
