"""Many tasks, a few at a time. Results keep the order of the tasks, and one that fails takes no other with it."""

import contextlib
import functools
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from reflectory.ledger import Entry
from reflectory.ledger.entry import amount, objects, part_of
from reflectory.ledger.errors import UsageError
from reflectory.ledger.transfer.tables import is_frame, read_table
from reflectory.nodes.data.attempts import StopReason
from reflectory.nodes.data.kinds import as_label, checked, listed
from reflectory.nodes.data.limits import Dollars, Limits
from reflectory.nodes.llm import prices
from reflectory.nodes.runtime.jobs import Job, Parallel, Sleep, drive
from reflectory.result import Result, Results
from reflectory.running.batch_queue import OUTAGES, WAIT, Queue
from reflectory.running.batch_worker import NamedBatch, Order, Task, one_of_many, orders_of, parted
from reflectory.running.launcher import Launcher

__all__ = ["Batch", "Task", "listed_tasks", "progress_bar", "shared_options", "with_index"]

_LISTS = {"context", "checks", "criteria"}
_COLUMNS = ("context", "scope", "source_id", "thread_id", "run_id")
_INTERRUPTED: "weakref.WeakKeyDictionary[Launcher, Batch]" = weakref.WeakKeyDictionary()


class Batch:
    """One call of `Agent.batch`, which describes the arguments."""

    def __init__(
        self,
        tasks: Iterable[Task],
        options: Mapping[str, Any],
        *,
        concurrency: int,
        progress: bool | None,
        task: str = "task",
        job: str | None = None,
        retry_failed: bool = False,
        dollars: float | None = None,
    ) -> None:
        self._shared = shared_options(options, concurrency)
        self._tasks, self._index = listed_tasks(tasks, task)
        self._concurrency, self._progress, self._job = concurrency, progress, as_label("job=", job)
        self._dollars: float | None = None if dollars is None else checked(Dollars, dollars, "dollars=")
        self._retry_failed = retry_failed
        self._results: dict[int, Result[Any]] = {}

    def run(self, launcher: Launcher) -> Results[Any]:
        """After Ctrl-C, the agent's next batch goes on from here if it is this one again."""
        self._take_over(_INTERRUPTED.pop(launcher, None))
        try:
            return drive(self.work(launcher))
        except KeyboardInterrupt as interrupt:
            self._results = self._results.copy()  # A thread that is still stopping adds nothing to the copy.
            if self._job is None:
                _INTERRUPTED[launcher] = self
            done = f"{len(self._results):,} of {len(self._tasks):,} tasks are finished and kept."
            interrupt.add_note(f"{done} Make the same call again to go on with the rest.")
            raise

    def work(self, launcher: Launcher) -> Job[Results[Any]]:
        launcher.prepare(
            "A trial of the options that all tasks share.", {**self._shared, "config": parted(self._shared)}
        )
        if self._dollars is not None:
            prices.require(launcher.setup, "A batch's dollars=")
        results, total = self._results, len(self._tasks)
        do, costs = yield from self._plan(launcher)
        queue = Queue(
            [index for index in range(total) if index not in results], self._dollars, costs, self._concurrency
        )

        def worker(advance: Callable[[Result[Any]], None]) -> Job[None]:
            while (turn := queue.take()) is not None:
                if turn is WAIT:
                    yield Sleep(0.02)
                    continue
                try:
                    result = yield from do(turn.place, self._within(launcher, turn.place, turn.dollars))
                except BaseException:
                    queue.close()
                    raise
                results[turn.place] = result
                queue.finish(turn, result)
                advance(result)

        with progress_bar(total, self._progress, done=results.values()) as advance:
            yield Parallel([worker(advance) for _ in range(min(self._concurrency, total - len(results)))])
        return with_index(queue.completed(results, self._tasks), self._index)

    def _plan(self, launcher: Launcher) -> Job[tuple[Callable[[int, Task], Job[Result[Any]]], list[float]]]:
        """How to do a task, and what the earlier ones cost. It fills in the results that a job already has."""
        if self._job is None:
            costs = [result.usage.dollars or 0 for result in self._results.values()]
            return lambda index, task: one_of_many(launcher, index, task, self._shared), costs
        if launcher.setup.ledger.in_memory:
            warnings.warn(
                f"The job {self._job!r} is kept in the ledger, and this one is in memory: it holds the newest 1,000 "
                'runs, and ends with this process. Give the agent ledger="runs.db".',
                stacklevel=1,
            )
        capped = launcher.setup.limits.overridden_by(self._shared.get("limits")).dollars is not None
        again = (
            (lambda entry: True)
            if self._retry_failed
            else functools.partial(_was_cut_off, own_limit=capped, has_tools=bool(launcher.setup.tools))
        )
        named, costs = NamedBatch(launcher, self._shared, self._job, again), []
        orders = orders_of(self._tasks, self._shared)
        self._tasks = [order.task for order in orders]
        for order in orders:
            entry = yield from named.entry(order)
            costs.append(amount(part_of(entry.model_extra or {}, "usage").get("dollars")) if entry else 0)
            if (result := (yield from named.settled(order, entry))) is not None:
                self._results[order.index] = result
        return lambda index, task: named.do(Order(index, dict(task), orders[index].key)), costs

    def _within(self, launcher: Launcher, index: int, dollars: float | None) -> Task:
        """The task, limited to its share of the batch's cap."""
        if dollars is None:
            return self._tasks[index]
        task = dict(given) if isinstance(given := self._tasks[index], Mapping) else {"task": given}
        if not isinstance(own := task.get("limits", self._shared.get("limits")), Limits | None):
            return task  # Its own run refuses it.
        limits = launcher.setup.limits.overridden_by(own)
        return task | {"limits": Limits(**dict(limits) | {"dollars": min(dollars, limits.dollars or dollars)})}

    def _take_over(self, earlier: "Batch | None") -> None:
        with contextlib.suppress(ValueError, TypeError):  # An option such as an array cannot say whether it is equal.
            if earlier and self._job is None and earlier._shared == self._shared:
                self._results = {
                    index: result
                    for index, result in earlier._results.items()
                    if self._tasks[index : index + 1] == [earlier._tasks[index]] and result.text is not None
                }


def _was_cut_off(entry: Entry, *, own_limit: bool, has_tools: bool) -> bool:
    """Whether an outage or the batch's cap ended the run, before it made a tool call that must not be made twice."""
    down = entry.output is None and any(issue.get("kind") in OUTAGES for issue in objects(entry.get("issues")))
    capped = entry.stop_reason == StopReason.DOLLARS and (entry.output is None or not own_limit)
    acted = entry.get("calls") or (has_tools and entry.get("calls") is None)  # None: the entry does not tell.
    return (down or capped) and not acted


def listed_tasks(tasks: Iterable[Task], column: str = "task") -> tuple[list[Task], Any]:
    """The tasks, and the index of the pandas Series or DataFrame that held them."""
    if is_frame(tasks):
        names = list(tasks.columns)  # type: ignore[attr-defined]
        column = names[0] if len(names) == 1 and column == "task" else column
        table = read_table(tasks, [column, *(name for name in _COLUMNS if name != column)])
        if table.rows:
            table.require(column, "Name the column of tasks with task=.")
        options = [{name: cell for name, cell in row.cells.items() if cell is not None} for row in table.rows]
        return [{"task": own.pop(column, "")} | own for own in options], table.index
    if isinstance(tasks, str | bytes | Mapping) or not isinstance(tasks, Iterable):
        raise UsageError(f"batch takes a list of tasks, not a {type(tasks).__name__}. For one task, use run.")
    if hasattr(tasks, "columns"):  # Iterating over another library's table may give its columns.
        raise UsageError("batch takes a list of tasks or a pandas DataFrame. Of another table, give one column.")
    is_series = "pandas" in sys.modules and isinstance(tasks, sys.modules["pandas"].Series)
    return list(tasks), tasks.index if is_series else None  # type: ignore[attr-defined]


def with_index(results: Iterable[Result[Any]], index: Any) -> Results[Any]:
    made = Results(results)
    if index is not None:
        made._origin = (list(made), index)
    return made


def shared_options(options: Mapping[str, Any], concurrency: int) -> dict[str, Any]:
    """The options for every task, or `UsageError` for a batch that cannot work."""
    if type(concurrency) is not int or concurrency < 1:
        raise UsageError(f"concurrency= takes a whole number from 1, not {concurrency!r}.")
    for name in ("source_id", "run_id"):
        if options.get(name) is not None:
            raise UsageError(f'{name} belongs to one run. Give each task its own: {{"task": ..., "{name}": ...}}.')
    lists = _LISTS & options.keys() | ({"history"} if isinstance(options.get("history"), Iterator) else set())
    return {**options, **{name: listed(options[name]) for name in lists}}  # Generators run out.


@contextlib.contextmanager
def progress_bar(
    total: int, wanted: bool | None, done: Iterable[Result[Any]] = ()
) -> Iterator[Callable[[Result[Any]], None]]:
    """Shown where somebody can see it, in a terminal or a notebook, unless `wanted` says otherwise."""
    if not ((sys.stderr.isatty() or "ipykernel" in sys.modules) if wanted is None else wanted):
        yield lambda result: None
        return
    from tqdm import tqdm

    before, lock = [result.ok for result in done], threading.Lock()
    oks, stream = sum(before), sys.stdout if "ipykernel" in sys.modules else sys.stderr
    with tqdm(total=total, initial=len(before), unit="task", file=stream) as bar:

        def advance(result: Result[Any]) -> None:
            nonlocal oks
            with lock:
                oks += result.ok
                bar.set_postfix_str(f"{oks} ok", refresh=False)
                bar.update()

        yield advance
