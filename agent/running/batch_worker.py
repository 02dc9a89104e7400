"""One process's part in a batch that may be started again: each task has a run id, and is done only once."""

import dataclasses
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig

from reflectory.ledger import Entry
from reflectory.ledger.errors import LedgerError, NotFoundError, UsageError
from reflectory.nodes.data.attempts import Status, StopReason
from reflectory.nodes.data.kinds import as_label, listed
from reflectory.nodes.data.values import fingerprint
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.reflection.checking import as_typed
from reflectory.nodes.runtime.jobs import drive
from reflectory.result import Result, RunFailedError, failed, from_dict
from reflectory.running import intake
from reflectory.running.batching import Task, one_of_many
from reflectory.running.launcher import Launcher

PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Order:
    """A task with the options of its own. `key` stays the same when the list of tasks is sorted, cut or extended."""

    index: int
    task: dict[str, Any]
    key: str

    @property
    def text(self) -> Any:
        return self.task.get("task", "")


def orders_of(tasks: Iterable[Task], shared: Mapping[str, Any]) -> list[Order]:
    orders: list[Order] = []
    seen: Counter[str] = Counter()
    context = fingerprint(intake.as_context(shared.get("context")))
    for index, given in enumerate(tasks):
        task: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"task": given}
        task |= {name: listed(task[name]) for name in ("context", "criteria") if name in task}  # They are read twice.
        options = {**shared, **task}
        if options.get("thread_id") is not None:
            raise UsageError("On a cluster, a task's thread is named by its run id. Give run_id in place of thread_id.")
        named = [options.get(name) for name in ("task", "scope", "source_id", "criteria")]
        own = as_label("run_id=", task.get("run_id"))
        key = own or fingerprint(named, _context_key(task["context"]) if "context" in task else context)
        seen[key] += 1
        if own and seen[key] > 1:
            raise UsageError(f"Two tasks have the run_id {own!r}, so one would be skipped. Give each its own.")
        orders.append(Order(index, task, f"{key}#{seen[key]}"))
    return orders


def _context_key(context: list[Any]) -> str:
    try:
        return fingerprint(intake.as_context(context))
    except UsageError as error:  # Its own run reports it, and the other tasks go on.
        return str(error)


class BatchWorker:
    """Threads may share one. A `patient` one waits for a database that is restarting."""

    def __init__(
        self,
        factory: Callable[[], Any],
        shared: Mapping[str, Any],
        batch_id: str,
        retry_failed: bool,
        *,
        patient: bool,
    ) -> None:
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
        self._agent = agent
        self._launcher: Launcher = agent._launcher
        self._shared, self._batch_id, self._retry_failed = shared, batch_id, retry_failed

    def do(self, order: Order) -> Result[Any]:
        """The task's result. It raises only if the database stays down, when no later task could be recorded."""
        try:
            return self._do(order)
        except RunFailedError as error:
            return error.result
        except Exception as error:
            if isinstance(error, LedgerError) and not isinstance(error, NotFoundError):
                raise
            return failed(order.text, describe(error))

    def _do(self, order: Order) -> Result[Any]:
        run_id = order.task.get("run_id") or f"{self._batch_id}-{fingerprint(self._agent.name, order.key)}"
        options = {**self._shared, **order.task}
        scope = options.get("scope") or intake.scope_in(options.get("config") or RunnableConfig())
        entry = self._agent.ledger.find_run(run_id, scope=scope)
        if entry is not None and entry.get("forgotten"):
            cause = f"The task was run before, but {entry.id} has been forgotten. Give it a new run_id to run it again."
            return dataclasses.replace(failed(order.text, cause), entry=entry, run_id=run_id)
        paused = entry is not None and entry.stop_reason == StopReason.NEEDS_INPUT
        again = entry is None or (self._retry_failed and not paused and entry.outcome != Status.SUCCESS)
        if (again or paused) and drive(self._launcher.is_open(run_id)):
            return self._resume(run_id, order, scope)
        if entry is not None and not again:
            return self._recorded(entry, order)
        names = {"run_id": run_id, "thread_id": run_id if self._launcher.saver else None}
        return drive(one_of_many(self._launcher, order.index, order.task | names, self._shared))

    def as_plain(self, result: Result[Any]) -> Result[Any]:
        """The result with JSON values in place of the objects that tools and executors returned."""
        return self._typed(from_dict(result.to_dict()))

    def _resume(self, thread_id: str, order: Order, scope: str | None) -> Result[Any]:
        """Go on from the last finished step, so that a `once` call is not made twice. A paused run stays paused."""
        options = {**self._shared, **order.task}
        checks = [*listed(self._shared.get("checks")), *listed(order.task.get("checks"))]
        passed: dict[str, Any] = {name: options.get(name) for name in ("on_event", "config")}
        return drive(self._launcher.resume(thread_id, {}, {"scope": scope, "checks": checks, **passed}))

    def _recorded(self, entry: Entry, order: Order) -> Result[Any]:
        ending = {"status": entry.outcome, "stop_reason": entry.stop_reason, "score": entry.score}
        ending["summary"] = entry.notes
        kept = {name: entry[name] for name in ("verified", "usage", "seconds", "run_id", "thread_id") if name in entry}
        reflection = ending | {"issues": entry.get("issues", []), "improvements": entry.get("improvements", [])}
        fields = {"task": order.text, "output": entry.output, "text": entry.output, "reflection": reflection}
        return self._typed(dataclasses.replace(from_dict(ending | kept | fields), entry=entry))

    def _typed(self, result: Result[Any]) -> Result[Any]:
        adapter = self._launcher.setup.output
        if adapter is None or result.text is None:
            return result
        try:
            return dataclasses.replace(result, output=as_typed(result.text, adapter))
        except ValueError as error:
            if not result.ok:
                return dataclasses.replace(result, output=None)
            cause = f"The recorded answer no longer fits the output type; a new batch_id runs it again. {error}"
            return dataclasses.replace(failed(result.task, cause), entry=result.entry, run_id=result.run_id)


def _made(factory: Callable[[], Any], seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return factory()
        except LedgerError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.5)
