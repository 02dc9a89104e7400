"""A batch over the workers of a Ray cluster, which share one ledger. It needs the `ray` extra."""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

from reflectory.agent import Agent
from reflectory.ledger.errors import ReflectoryError, UsageError
from reflectory.ledger.switches import require_switches
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.options.validation import as_label
from reflectory.nodes.runtime.run import log
from reflectory.result import Result, Results, T, failed
from reflectory.running.batches.backlog import Breaker, not_run
from reflectory.running.batches.identity import KnownTask, tasks_of_job
from reflectory.running.batches.named import JobCall
from reflectory.running.batches.worker import BatchWorker
from reflectory.running.batching import Task, listed_tasks, progress_bar, shared_options, with_index
from reflectory.running.intake import TaskOptions

try:
    import ray
    from ray import cloudpickle
except ImportError:
    raise UsageError("A batch on a cluster needs Ray. Run: pip install 'reflectory[ray]'") from None

__all__ = ["WorkerError", "batch"]

MAX_DEATHS = 3


class WorkerError(ReflectoryError):
    """The workers of a batch cannot be started."""


def batch(
    factory: Callable[[], Agent[T]],
    tasks: Iterable[Task],
    *,
    batch_id: str,
    workers: int | None = None,
    concurrency: int = 4,
    retry_failed: bool = False,
    worker_options: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    **options: Unpack[TaskOptions],
) -> Results[T]:
    """`Agent.batch` on the cluster that `ray.init` has joined. Results keep the order of the tasks.

    A worker that dies is replaced, and its tasks go to the others. A task that has an R-entry from this batch is not
    run again: its result is read from that entry, and has no `attempts`. Tasks are told apart as in a job, and two
    batches of one name share the work.

    A task that kills its worker is run alone, and fails after the third death. Checks and `on_event` run in the
    workers. There is no cap in dollars. A ledger in memory is refused, and so is a file if the cluster has several
    nodes. When Ray starts a cluster it asks the cloud's metadata service where it runs, even with usage reporting off.

    Args:
        factory: Makes the agent, once in each worker. Give it a ledger that all of them can reach.
        batch_id: Names the batch. Give the same one to go on with it, and a new one to run the same tasks afresh.
        workers: How many processes to start (one for each of the cluster's CPUs).
        concurrency: How many tasks each worker runs at a time.
        retry_failed: Whether to run again the tasks whose R-entry is neither a success nor a pause.
        worker_options: Ray's options for each worker, such as `num_gpus` or `runtime_env`.
    """
    require_switches(retry_failed=retry_failed, progress=progress)
    if not callable(factory):
        raise UsageError(f"The factory is a function that makes the agent, not a {type(factory).__name__}.")
    if as_label("batch_id=", batch_id) is None:
        raise UsageError('batch_id= names the batch so that it can be started again, as in batch_id="march-invoices".')
    if workers is not None and (type(workers) is not int or workers < 1):
        raise UsageError(f"workers= takes a whole number from 1, not {workers!r}.")
    call = JobCall(batch_id, time.time(), retry_failed, retry_cut_off=False)
    shared = shared_options(options, concurrency)
    tasks, index = listed_tasks(tasks)
    known = tasks_of_job(tasks, shared)
    try:
        recipe = cloudpickle.dumps((factory, shared))
    except Exception as error:
        raise UsageError(
            f"The factory or an option cannot be sent to the workers ({describe(error)}). "
            "Make the agent, its model and its connections inside the factory."
        ) from None
    if not ray.is_initialized():
        raise UsageError("This process has joined no Ray cluster. Call ray.init() first.")
    size = min(workers or max(int(ray.cluster_resources().get("CPU", 1)), 1), len(known))
    # Ray restarts nothing: only the crew knows which tasks were on a worker when it died.
    own = {"max_concurrency": concurrency, "max_restarts": 0, "max_task_retries": 0}
    actor = ray.remote(_Worker).options(**{**(worker_options or {}), **own})
    with progress_bar(len(known), progress) as advance:
        crew = _Crew(lambda: actor.remote(recipe, call), concurrency, advance)
        with contextlib.closing(crew):
            return with_index(crew.work_through(known, size), index)


class _Worker:
    """Runs in a process of the cluster."""

    def __init__(self, recipe: bytes, call: JobCall) -> None:
        self._recipe, self._call = recipe, call

    def start(self, replacement: bool) -> str:
        factory, shared = cloudpickle.loads(self._recipe)
        self._worker = BatchWorker(factory, shared, self._call, patient=replacement)
        return self._worker.ledger_location

    def do(self, task: bytes) -> bytes | None:
        if (result := self._worker.do(cloudpickle.loads(task))) is None:
            return None
        try:
            cloudpickle.loads(sent := cloudpickle.dumps(result))
        except Exception:  # It holds a live object, such as a cursor that a tool returned.
            sent = cloudpickle.dumps(self._worker.as_plain(result))
        return bytes(sent)


@dataclass(eq=False)
class _Member:
    actor: Any
    starting: Any
    running: dict[Any, KnownTask] = field(default_factory=dict)


class _Crew:
    """Keeps the workers busy. A task that was on a dying worker runs alone next, so the one at fault is found."""

    def __init__(self, hire: Callable[[], Any], concurrency: int, advance: Callable[[Result[Any]], None]) -> None:
        self._hire, self._concurrency, self._advance = hire, concurrency, advance
        self._members: list[_Member] = []
        self._waiting: deque[KnownTask] = deque()
        self._results: dict[int, Result[Any]] = {}
        self._deaths: Counter[int] = Counter()
        self._failed_starts = 0
        self._breaker = Breaker()

    def work_through(self, tasks: list[KnownTask], size: int) -> Iterator[Result[Any]]:
        self._waiting.extend(tasks)
        for _ in range(size):
            self._add(replacement=False)
        while True:
            if self._breaker.cause and self._waiting:
                self._results |= not_run({task.index: task.text for task in self._waiting}, self._breaker.cause)
                self._waiting.clear()
            for member in self._members:
                self._fill(member)
            if len(self._results) == len(tasks):
                return (self._results[task.index] for task in tasks)
            owners = {ref: each for each in self._members for ref in each.running or [each.starting] if ref}
            (ready,), _ = ray.wait(list(owners))
            self._collect(owners[ready], ready)

    def close(self) -> None:
        for member in self._members:
            ray.kill(member.actor)

    def _add(self, *, replacement: bool) -> None:
        actor = self._hire()
        self._members.append(_Member(actor, actor.start.remote(replacement)))

    def _fill(self, member: _Member) -> None:
        while self._waiting and not member.starting and len(member.running) < self._concurrency:
            together = [*member.running.values(), self._waiting[0]]
            if member.running and any(self._deaths[task.index] for task in together):
                return
            task = self._waiting.popleft()
            try:
                packed = cloudpickle.dumps(task)
            except Exception as error:
                self._finish(task, failed(task.text, f"The task cannot be sent to a worker: {describe(error)}"))
            else:
                member.running[member.actor.do.remote(packed)] = task

    def _collect(self, member: _Member, ready: Any) -> None:
        try:
            value = ray.get(ready)
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, ReflectoryError):
                raise error.cause from None
            raise
        except ray.exceptions.RayError as error:
            self._replace(member, error)
            return
        if member.starting:
            _require_shared(value)
            member.starting, self._failed_starts = None, 0
        elif value is None:  # Another batch of the same name is running it.
            self._waiting.append(member.running.pop(ready))
        else:
            self._finish(member.running.pop(ready), cloudpickle.loads(value))

    def _replace(self, member: _Member, error: Exception) -> None:
        ray.kill(member.actor)  # It may only be out of reach.
        self._failed_starts += bool(member.starting)
        if self._failed_starts >= MAX_DEATHS * len(self._members):
            raise WorkerError(
                f"{self._failed_starts} workers in a row died while they made their agent. Check that each node has "
                f"the memory and the packages that the factory needs, and start the batch again. Ray says: {error}"
            )
        log.warning("A worker died and is replaced. Its %d tasks run again.", len(member.running))
        for task in member.running.values():
            self._deaths[task.index] += 1
            if self._deaths[task.index] < MAX_DEATHS:
                self._waiting.appendleft(task)
            else:
                cause = f"The worker died each of the {MAX_DEATHS} times that it ran this task. Ray says: {error}"
                self._finish(task, failed(task.text, cause))
        self._members.remove(member)
        self._add(replacement=True)

    def _finish(self, task: KnownTask, result: Result[Any]) -> None:
        self._results[task.index] = result
        self._breaker.note(result, self._waiting)
        self._advance(result)


def _require_shared(location: str) -> None:
    if not location.startswith("postgresql://") and sum(node["Alive"] for node in ray.nodes()) > 1:
        raise UsageError(
            f"The ledger {location} is a file, and each node of this cluster would have its own. "
            'Have the factory give ledger="postgresql://...".'
        )
