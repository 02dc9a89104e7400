"""One task of a batch. In a batch that may be started again, it has a run id and is done only once."""

import dataclasses
import functools
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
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
from reflectory.nodes.runtime.jobs import Call, Job, drive
from reflectory.nodes.runtime.place import apart
from reflectory.nodes.runtime.run import mark_of
from reflectory.result import Result, RunFailedError, failed, from_dict
from reflectory.running import intake
from reflectory.running.launcher import Launcher

Task = str | Mapping[str, Any]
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
    context = _context_key(listed(shared.get("context")))
    for index, given in enumerate(tasks):
        task: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"task": given}
        task |= {name: listed(task[name]) for name in ("context", "criteria") if name in task}  # They are read twice.
        options = {**shared, **task}
        if options.get("thread_id") is not None:
            raise UsageError("In a job, a task's thread is named by its run id. Give run_id in place of thread_id.")
        named = [options.get(name) for name in ("task", "scope", "source_id", "criteria")]
        if (history := options.get("history")) is not None:
            if isinstance(history, Iterator):
                task["history"] = history = list(history)
            named += filter(None, [_readable(intake.as_history, history)])
        own = as_label("run_id=", task.get("run_id"))
        key = own or fingerprint(named, _context_key(task["context"]) if "context" in task else context)
        seen[key] += 1
        if own and seen[key] > 1:
            raise UsageError(f"Two tasks have the run_id {own!r}, so one would be skipped. Give each its own.")
        orders.append(Order(index, task, f"{key}#{seen[key]}"))
    return orders


def _context_key(context: list[Any]) -> str:
    attachments = intake.attachments_of(context)
    return fingerprint(_readable(intake.as_context, context), *([mark_of(attachments)] if attachments else []))


def _readable(read: Callable[[Any], Any], given: Any) -> Any:
    try:
        return read(given)
    except UsageError as error:  # Its own run reports it, and the other tasks go on.
        return str(error)


def one_of_many(launcher: Launcher, index: int, task: Task, shared: Mapping[str, Any]) -> Job[Result[Any]]:
    """A task's result, whatever goes wrong. A mapping holds the task and options of its own."""
    options = {**shared, "progress": False, **(task if isinstance(task, Mapping) else {"task": task})}
    text = options.pop("task", "")
    try:
        if shared.get("thread_id") and options["thread_id"] == shared["thread_id"]:
            options["thread_id"] = f"{shared['thread_id']}-{index}"
        if isinstance(task, Mapping):
            for name in {"checks", "criteria"} & task.keys() & shared.keys():
                options[name] = [*listed(shared[name]), *listed(task[name])]
        options["config"] = parted(options)
        return (yield from launcher.run(text, options))
    except RunFailedError as error:
        return error.result
    except Exception as error:
        return dataclasses.replace(failed(text, describe(error)), thread_id=options.get("thread_id"))


def parted(options: Mapping[str, Any]) -> RunnableConfig:
    """A thread of its own parts a run from a parent's checkpoints, whose places depend on the order of calls."""
    values = apart(intake.surroundings(options.get("config"))["configurable"])
    config: RunnableConfig = options.get("config") or RunnableConfig()
    return {**config, "configurable": values | {"thread_id": uuid.uuid4().hex}}


class NamedBatch:
    """A batch that the ledger remembers. `again` says which R-entries do not settle their task."""

    def __init__(
        self, launcher: Launcher, shared: Mapping[str, Any], name: str, again: Callable[[Entry], bool]
    ) -> None:
        self._launcher, self._shared, self._name, self._again = launcher, shared, name, again

    def do(self, order: Order) -> Job[Result[Any]]:
        """The task's result. It raises only if the database stays down, when no later task could be recorded."""
        try:
            if (result := (yield from self.settled(order, (yield from self.entry(order))))) is not None:
                return result
            run_id = self._run_id(order)
            if (yield from self._launcher.is_open(run_id)):
                return (yield from self._resume(order))
            names = {"run_id": run_id, "thread_id": run_id if self._launcher.saver else None}
            return (yield from one_of_many(self._launcher, order.index, order.task | names, self._shared))
        except RunFailedError as error:
            return error.result
        except Exception as error:
            if isinstance(error, LedgerError) and not isinstance(error, NotFoundError):
                raise
            return failed(order.text, describe(error))

    def entry(self, order: Order) -> Job[Entry | None]:
        find = functools.partial(self._launcher.setup.ledger.find_run, self._run_id(order), scope=self._scope(order))
        entry: Entry | None = yield Call(find)
        return entry

    def settled(self, order: Order, entry: Entry | None) -> Job[Result[Any] | None]:
        """The result that costs nothing more, if there is one. A paused run stays paused."""
        if entry is None:
            return None
        if entry.get("forgotten"):
            cause = f"The task was run before, but {entry.id} has been forgotten. Give it a new run_id to run it again."
            return dataclasses.replace(failed(order.text, cause), entry=entry, run_id=entry.run_id)
        if entry.stop_reason == StopReason.NEEDS_INPUT:
            is_open = yield from self._launcher.is_open(entry.run_id)
            return (yield from self._resume(order)) if is_open else self._recorded(entry, order)
        return None if entry.outcome != Status.SUCCESS and self._again(entry) else self._recorded(entry, order)

    def _run_id(self, order: Order) -> str:
        return order.task.get("run_id") or f"{self._name}-{fingerprint(self._launcher.setup.name, order.key)}"

    def _scope(self, order: Order) -> str | None:
        options = {**self._shared, **order.task}
        return options.get("scope") or intake.scope_in(intake.surroundings(options.get("config")))

    def _resume(self, order: Order) -> Job[Result[Any]]:
        """Go on from the last finished step, so that a `once` call is not made twice."""
        options = {**self._shared, **order.task, "scope": self._scope(order)}
        options["checks"] = [*listed(self._shared.get("checks")), *listed(order.task.get("checks"))]
        try:
            return (yield from self._launcher.resume(self._run_id(order), {}, options))
        except RunFailedError as error:
            return error.result
        except (UsageError, NotFoundError) as error:
            return failed(order.text, describe(error))

    def _recorded(self, entry: Entry, order: Order) -> Result[Any]:
        ending = {"status": entry.outcome, "stop_reason": entry.stop_reason, "score": entry.score}
        ending["summary"] = entry.notes
        names = ("verified", "usage", "seconds", "run_id", "thread_id", "source", "confidence", "needs_review", "doubt")
        kept = {name: entry[name] for name in names if name in entry}
        reflection = ending | {"issues": entry.get("issues", []), "improvements": entry.get("improvements", [])}
        fields = {"task": order.text, "output": entry.output, "text": entry.output, "reflection": reflection}
        return self.typed(dataclasses.replace(from_dict(ending | kept | fields), entry=entry))

    def typed(self, result: Result[Any]) -> Result[Any]:
        adapter = self._launcher.setup.output
        if adapter is None or result.text is None:
            return result
        try:
            return dataclasses.replace(result, output=as_typed(result.text, adapter))
        except ValueError as error:
            if not result.ok:
                return dataclasses.replace(result, output=None)
            cause = (
                f"The recorded answer no longer fits the output type; a new name for the batch runs it again. {error}"
            )
            return dataclasses.replace(failed(result.task, cause), entry=result.entry, run_id=result.run_id)


class BatchWorker:
    """A process of a cluster. Threads may share one. A `patient` one waits for a database that is restarting."""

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
        self._batch = NamedBatch(agent._launcher, shared, batch_id, lambda entry: retry_failed)

    def do(self, order: Order) -> Result[Any]:
        return drive(self._batch.do(order))

    def as_plain(self, result: Result[Any]) -> Result[Any]:
        """The result with JSON values in place of the objects that tools and executors returned."""
        return self._batch.typed(from_dict(result.to_dict()))


def _made(factory: Callable[[], Any], seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return factory()
        except LedgerError:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.5)
