"""What every suite gives the arms."""

import json
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reflectory.checks import Check

ATTEMPTS = 3


@dataclass(frozen=True)
class Task:
    """All that an arm sees.

    `opening` is a system message for the one attempt and the hand-written loop. `field` names the output for a peer.
    """

    text: str
    checks: Sequence[Check] = ()
    opening: str = ""
    field: str = "answer"

    def messages(self) -> list[tuple[str, str]]:
        return [*([("system", self.opening)] if self.opening else []), ("user", self.text)]

    def complaints(self, answer: str) -> list[str]:
        """The feedback of every check that the answer fails."""
        verdicts = [check(answer) for check in self.checks]
        return [verdict.feedback for verdict in verdicts if not verdict.passed]


@dataclass(frozen=True)
class Problem:
    """A task and its scorer, which no arm is given."""

    id: str
    task: Task
    is_right: Callable[[str], bool]


def shuffled_rows(file: Path) -> list[dict[str, Any]]:
    """The rows of a JSON Lines file in a fixed random order."""
    rows = [json.loads(line) for line in file.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    random.Random(0).shuffle(rows)
    return rows
