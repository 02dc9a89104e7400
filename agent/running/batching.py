"""Many tasks, a few at a time. Results keep the order of the tasks, and one that fails takes no other with it."""

import contextlib
import dataclasses
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig

from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.kinds import listed
from reflectory.nodes.llm.failures import describe
from reflectory.nodes.runtime.jobs import Job, Parallel
from reflectory.nodes.runtime.place import apart
from reflectory.result import Result, Results, RunFailedError, failed
from reflectory.running import intake
from reflectory.running.launcher import Launcher

Task = str | Mapping[str, Any]
_LISTS = {"context", "checks", "criteria"}


def batch(
    launcher: Launcher, tasks: Iterable[Task], options: Mapping[str, Any], concurrency: int, progress: bool | None
) -> Job[Results[Any]]:
    options = shared_options(tasks, options, concurrency)
    launcher.prepare("A trial of the options that all tasks share.", {**options, "config": _apart(options)})
    waiting = deque(enumerate(tasks))
    results: dict[int, Result[Any]] = {}

    def work(advance: Callable[[Result[Any]], None]) -> Job[None]:
        while True:
            try:
                index, task = waiting.popleft()
            except IndexError:
                return
            results[index] = yield from one_of_many(launcher, index, task, options)
            advance(results[index])

    with progress_bar(len(waiting), progress) as advance:
        yield Parallel([work(advance) for _ in range(min(concurrency, len(waiting)))])
    return Results(results[index] for index in range(len(results)))


def shared_options(tasks: Iterable[Task], options: Mapping[str, Any], concurrency: int) -> dict[str, Any]:
    """The options for every task, or `UsageError` for a batch that cannot work."""
    if isinstance(tasks, str | bytes | Mapping) or not isinstance(tasks, Iterable):
        raise UsageError(f"batch takes a list of tasks, not a {type(tasks).__name__}. For one task, use run.")
    if hasattr(tasks, "columns"):  # Iterating over a table gives the names of its columns.
        raise UsageError('batch takes a list of tasks, not a table. Give one column, or table.to_dict("records").')
    if type(concurrency) is not int or concurrency < 1:
        raise UsageError(f"concurrency= takes a whole number from 1, not {concurrency!r}.")
    for name in ("source_id", "run_id"):
        if options.get(name) is not None:
            raise UsageError(f'{name} belongs to one run. Give each task its own: {{"task": ..., "{name}": ...}}.')
    return {**options, **{name: listed(options[name]) for name in _LISTS & options.keys()}}  # Generators run out.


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
        options["config"] = _apart(options)
        return (yield from launcher.run(text, options))
    except RunFailedError as error:
        return error.result
    except Exception as error:
        return dataclasses.replace(failed(text, describe(error)), thread_id=options.get("thread_id"))


def _apart(options: Mapping[str, Any]) -> RunnableConfig:
    """A thread of its own parts a run from a parent's checkpoints, whose places depend on the order of calls."""
    values = apart(intake.surroundings(options.get("config"))["configurable"])
    config: RunnableConfig = options.get("config") or RunnableConfig()
    return {**config, "configurable": values | {"thread_id": uuid.uuid4().hex}}


@contextlib.contextmanager
def progress_bar(total: int, wanted: bool | None) -> Iterator[Callable[[Result[Any]], None]]:
    """Shown where somebody can see it, in a terminal or a notebook, unless `wanted` says otherwise."""
    if not ((sys.stderr.isatty() or "ipykernel" in sys.modules) if wanted is None else wanted):
        yield lambda result: None
        return
    from tqdm import tqdm

    oks, lock = 0, threading.Lock()
    with tqdm(total=total, unit="task", file=sys.stdout if "ipykernel" in sys.modules else sys.stderr) as bar:

        def advance(result: Result[Any]) -> None:
            nonlocal oks
            with lock:
                oks += result.ok
                bar.set_postfix_str(f"{oks} ok", refresh=False)
                bar.update()

        yield advance
