"""A process of a cluster that does the tasks of a job."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.nodes.runtime.holding import POLL_SECONDS
from reflectory.nodes.runtime.jobs import drive
from reflectory.result import Result, from_dict
from reflectory.running.batches.backlog import Skipped
from reflectory.running.batches.identity import KnownTask
from reflectory.running.batches.named import JobCall, NamedBatch
from reflectory.running.batches.recorded import typed
from reflectory.running.launcher import Launcher

PATIENCE_SECONDS = 30


class BatchWorker:
    """Threads may share one. A `patient` one waits for a database that is restarting."""

    def __init__(self, factory: Callable[[], Any], shared: Mapping[str, Any], call: JobCall, *, patient: bool) -> None:
        agent = _made(factory, PATIENCE_SECONDS if patient else 0)
        if not isinstance(getattr(agent, "_launcher", None), Launcher):
            raise UsageError(f"The factory returned a {type(agent).__name__}. Have it return an Agent.")
        if agent.ledger.in_memory:
            raise UsageError(
                "The factory's agent has its ledger in memory, so nothing would be shared or kept. "
                'Give it ledger="postgresql://...".'
            )
        agent.batch([], **{**shared, "progress": False})  # It refuses options that no task could run with.
        self.ledger_location: str = agent.ledger.location
        self._batch, self._output = NamedBatch(agent._launcher, shared, call), agent._launcher.setup.output

    def do(self, task: KnownTask) -> Result[Any] | None:
        """The task's result, or None while another process runs it."""
        result = drive(self._batch.do(task))
        if isinstance(result, Skipped):
            time.sleep(POLL_SECONDS)
            return None
        return result

    def as_plain(self, result: Result[Any]) -> Result[Any]:
        """The result with JSON values in place of the objects that tools and executors returned."""
        return typed(from_dict(result.to_dict()), self._output)


def _made(factory: Callable[[], Any], seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return factory()
        except LedgerError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.5)
