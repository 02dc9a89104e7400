"""The agent's part in taking a review sheet: it vets the answers, and goes on with the paused runs."""

import contextlib
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

from reflectory.evaluation.answers import possible
from reflectory.evaluation.review import vetted
from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.learning.sheets import taking
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import Redact
from reflectory.ledger.transfer.tables import Source
from reflectory.nodes.runtime.jobs import drive
from reflectory.result import RunFailedError
from reflectory.running.launcher import Launcher


def take_sheet(
    launcher: Launcher, sheet: Source, *, scope: str | EllipsisType | None, by: str | None
) -> tuple[int, int]:
    """Returns how many verdicts and how many replies were new."""
    return taking.take_sheet(launcher.setup.ledger, sheet, scope=scope, by=by, agent=_SheetAgent(launcher))


@dataclass(frozen=True)
class _SheetAgent:
    launcher: Launcher

    @property
    def redact(self) -> Redact:
        return self.launcher.setup.policy.redact

    def vet(self, run: StoredRun, correct: bool | None, answer: Any, fields: Doc | None) -> Doc:
        return vetted(self.launcher.setup, run, correct, answer, fields)

    def check_reply(self, run: StoredRun, reply: Doc) -> None:
        setup = self.launcher.setup
        if run.name != setup.name:
            raise UsageError(f"{run.id} is a run of the agent {run.name!r}, not of {setup.name!r}. Use that agent.")
        pause = drive(self.launcher.check_reply(str(run.thread_id), reply, run.scope))
        if pause.node == "ask" and "answer" in reply:  # The user's own `interrupt` may ask for anything.
            possible(setup, reply["answer"], f"The answer for {run.id} was not taken")

    def resume(self, run: StoredRun, reply: Doc) -> None:
        with contextlib.suppress(RunFailedError):  # The reply was taken, and the run that failed waits in the queue.
            drive(self.launcher.resume(str(run.thread_id), reply, {"scope": run.scope}))
