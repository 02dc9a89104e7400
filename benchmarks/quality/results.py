"""One line of JSON for each problem that an arm has finished, so that a run can stop and carry on."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Outcome:
    id: str
    right: bool
    tokens: int
    calls: int
    answer: str = ""
    error: str = ""
    uncached: int = 0
    marks: dict[str, bool] = field(default_factory=dict)
    """What else a suite notes about the problem or the run."""


Suite = dict[str, dict[str, Outcome]]
"""Outcomes by arm and then by problem."""


def load(file: Path) -> dict[str, Outcome]:
    """The outcomes by problem. A line that an interruption cut short is left out, so its problem runs again."""
    outcomes = {}
    for line in file.read_text(encoding="utf-8").split("\n") if file.exists() else ():
        try:
            outcome = Outcome(**json.loads(line))
        except ValueError:
            continue
        outcomes[outcome.id] = outcome
    return outcomes


def save(file: Path, outcome: Outcome) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a", encoding="utf-8") as stream:
        stream.write(f"\n{json.dumps(asdict(outcome))}")
