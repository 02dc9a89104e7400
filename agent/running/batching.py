"""Many tasks, a few at a time. Results keep the order of the tasks, and one that fails takes no other with it."""

import contextlib
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from reflectory.ledger.errors import UsageError
from reflectory.ledger.jobs import Cap, Spending
from reflectory.ledger.switches import require_switches
from reflectory.ledger.transfer.tables import is_frame, read_table
from reflectory.nodes.llm import prices
from reflectory.nodes.options.limits import Dollars
from reflectory.nodes.options.validation import as_label, checked, listed
from reflectory.nodes.runtime.holding import POLL_SECONDS
from reflectory.nodes.runtime.jobs import Job, Parallel, Sleep, drive
from reflectory.result import Result, Results
from reflectory.running.batches.backlog import Backlog, Skipped
from reflectory.running.batches.identity import Task, spelled_out, tasks_of_job
from reflectory.running.batches.named import JobCall, NamedBatch
from reflectory.running.batches.run_ids import on_book
from reflectory.running.batches.task import parted
from reflectory.running.batches.unnamed import Interrupted, UnnamedBatch
from reflectory.running.launcher import Launcher

__all__ = ["Batch", "Task", "listed_tasks", "progress_bar", "shared_options", "with_index"]

_LISTS = {"context", "checks", "criteria"}
_COLUMNS = ("context", "scope", "source_id", "thread_id", "run_id")
_INTERRUPTED: "weakref.WeakKeyDictionary[Launcher, Interrupted]" = weakref.WeakKeyDictionary()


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
        require_switches(progress=progress, retry_failed=retry_failed)
        self._began = time.time()
        self._shared = shared_options(options, concurrency)
        given, self._index = listed_tasks(tasks, task)
        self._tasks = list(map(spelled_out, given))
        self._concurrency, self._progress, self._job = concurrency, progress, as_label("job=", job)
        self._dollars: float | None = None if dollars is None else checked(Dollars, dollars, "dollars=")
        self._retry_failed = retry_failed
        self._results: dict[int, Result[Any]] = {}

    def run(self, launcher: Launcher) -> Results[Any]:
        """After Ctrl-C, the agent's next batch goes on from here with the tasks that it has too."""
        if (earlier := _INTERRUPTED.pop(launcher, None)) and self._job is None:
            self._results = earlier.results_for(self._tasks, self._shared)
        try:
            return drive(self.work(launcher))
        except KeyboardInterrupt as interrupt:
            results = self._results.copy()  # A thread that is still stopping adds nothing to the copy.
            if self._job is None:
                _INTERRUPTED[launcher] = Interrupted(self._tasks, self._shared, results)
            done = f"{len(results):,} of {len(self._tasks):,} tasks are finished and kept."
            interrupt.add_note(f"{done} Make the same call again to go on with the rest.")
            raise

    def work(self, launcher: Launcher) -> Job[Results[Any]]:
        launcher.prepare(
            "A trial of the options that all tasks share.", {**self._shared, "config": parted(self._shared)}
        )
        if self._dollars is not None:
            prices.require(launcher.setup, "A batch's dollars=")
        if self._job is None:
            return (yield from self._as_unnamed(launcher))
        return (yield from self._as_job(launcher, self._job))

    def _as_unnamed(self, launcher: Launcher) -> Job[Results[Any]]:
        batch = UnnamedBatch(launcher, self._shared, self._began, self._results.values())
        backlog = self._backlog(first_part=1, part=1 / self._concurrency)
        yield from self._work_through(backlog, lambda place: batch.do(place, self._tasks[place], backlog))
        return self._completed(backlog, batch.spending)

    def _as_job(self, launcher: Launcher, name: str) -> Job[Results[Any]]:
        if launcher.setup.ledger.in_memory:
            warnings.warn(
                f"The job {name!r} is kept in the ledger, and this one is in memory: it holds the newest 1,000 "
                'runs, and ends with this process. Give the agent ledger="runs.db".',
                stacklevel=1,
            )
        batch = NamedBatch(launcher, self._shared, JobCall(name, self._began, self._retry_failed, retry_cut_off=True))
        tasks = tasks_of_job(self._tasks, self._shared)
        self._results |= yield from batch.finished(tasks, capped=self._dollars is not None)
        # A share is lost if its process dies, so half of the money is kept back for the call after that.
        is_last = len(tasks) - len(self._results) == 1
        backlog = self._backlog(first_part=1 if is_last else 0.5, part=0.5 / self._concurrency)
        with batch.watching_contexts(tasks):
            yield from self._work_through(backlog, lambda place: batch.do(tasks[place], backlog))
        return self._completed(backlog, (yield from on_book(batch.book.spending)))

    def _backlog(self, *, first_part: float, part: float) -> Backlog:
        cap = None if self._dollars is None else Cap(self._dollars, first_part, part)
        return Backlog([place for place in range(len(self._tasks)) if place not in self._results], cap)

    def _work_through(self, backlog: Backlog, do: Callable[[int], Job[Result[Any] | Skipped]]) -> Job[None]:
        results, total = self._results, len(self._tasks)

        def worker(advance: Callable[[Result[Any]], None]) -> Job[None]:
            while (place := backlog.take()) is not None:
                try:
                    outcome = yield from do(place)
                except BaseException:
                    backlog.close()
                    raise
                backlog.finish(place, outcome)
                if isinstance(outcome, Result):
                    results[place] = outcome
                    advance(outcome)
                elif outcome is Skipped.BUSY:
                    yield Sleep(POLL_SECONDS)

        with progress_bar(total, self._progress, done=results.values()) as advance:
            yield Parallel([worker(advance) for _ in range(min(self._concurrency, total - len(results)))])

    def _completed(self, backlog: Backlog, spending: Spending) -> Results[Any]:
        """A result for every task, in order."""
        rest = {place: task.get("task", "") for place, task in enumerate(self._tasks) if place not in self._results}
        results = self._results | (backlog.left_out(rest, spending) if rest else {})
        return with_index((results[place] for place in range(len(self._tasks))), self._index)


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
