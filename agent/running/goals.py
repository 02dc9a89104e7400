"""Working on a goal: the agent breaks it into T-entries, and does them in order, one run each."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Generic

from pydantic import Field, StringConstraints, TypeAdapter, create_model

from reflectory.ledger.entry import Doc, Entry
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.progress import Progress, add_tasks, new_thread, read_progress
from reflectory.ledger.schedule.regoal import Regoal
from reflectory.ledger.schedule.status import refuse_finished, title_of
from reflectory.nodes.runtime.jobs import Call, Job
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.workers.model import ModelWorker
from reflectory.result import Result, T
from reflectory.running.launcher import Launcher

MAX_TASKS = 50
_Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


@dataclass(frozen=True, kw_only=True)
class GoalResult(Generic[T]):
    """A `goal` and its `tasks` as they stand now, and the `runs` that this call of `work_on` made."""

    goal: Entry
    tasks: list[Entry]
    outputs: dict[str, str]
    """The result of each done task by its id, as the ledger holds it. Earlier calls' results are here too."""
    runs: list[Result[T]]
    breakdown: Result[Any] | None
    """The run that broke the goal into tasks; None if it had tasks already."""
    regoal: Regoal | None
    """What could happen to the goal. `ledger.apply_regoal` carries it out."""

    @property
    def ok(self) -> bool:
        """Whether the goal has tasks and all are done. Nothing checks that the tasks add up to the goal."""
        return bool(self.tasks) and all(task.status == "done" for task in self.tasks) and all(self.runs)

    @property
    def why(self) -> str:
        """What stopped the work; empty if nothing did."""
        if self.ok:
            return ""
        if not self.tasks:
            return f"{self.goal.id} has no tasks. {'' if self.breakdown is None else self.breakdown.why}".strip()
        left = next((f"{task.id} is {task.status}." for task in self.tasks if task.status != "done"), "")
        causes = (run.why or " ".join(run.errors[-1:]) for run in self.runs[-1:] if not _counts(run))
        return " ".join([left, *causes]).strip()

    def __bool__(self) -> bool:
        return self.ok


def work_on(launcher: Launcher, goal_id: str, max_tasks: int, options: Mapping[str, Any]) -> Job[GoalResult[Any]]:
    if type(max_tasks) is not int or not 1 <= max_tasks <= MAX_TASKS:
        raise UsageError(f"max_tasks= takes a whole number from 1 to {MAX_TASKS}, not {max_tasks!r}.")
    for name in ("source_id", "thread_id", "run_id"):
        if options.get(name) is not None:
            raise UsageError(f"{name} belongs to one run, and work_on gives each task its own. Leave it out.")
    trial, _ = launcher.prepare("A trial of the options that all tasks share.", options)
    scheduler, scope = launcher.setup.ledger.scheduler, trial.request.scope
    options = {**options, "context": trial.context}  # It may have been an iterator.
    look = Call(partial(read_progress, scheduler, goal_id, scope))

    progress: Progress = yield look
    refuse_finished(progress.goal, "worked on", ("canceled",) if progress.tasks else ("canceled", "done"))
    breakdown = None
    if not progress.tasks:
        breakdown = yield from _break_down(launcher.setup, progress.goal, max_tasks, options)
        if breakdown.ok:
            titles = list(dict.fromkeys(breakdown.unwrap().tasks))
            yield Call(partial(add_tasks, scheduler, progress.goal["id"], titles, scope))
            progress = yield look

    runs: list[Result[Any]] = []
    # Only the tasks known now: an agent with the ledger's tools could otherwise add work for ever.
    for task_id in [task["id"] for task in progress.tasks]:
        task = next((task for task in progress.tasks if task["id"] == task_id), None)
        if task is None or task.get("status") == "done":
            continue
        if task.get("status") == "deferred" or progress.goal.get("status") in ("done", "canceled"):
            break
        runs.append((yield from _do(launcher, task, progress, {**options, "scope": scope} if scope else options)))
        progress = yield look
        if not _counts(runs[-1]):
            break
    return GoalResult(
        goal=Entry.model_validate(progress.goal),
        tasks=[Entry.model_validate(task) for task in progress.tasks],
        outputs=progress.results,
        runs=runs,
        breakdown=breakdown,
        regoal=progress.regoal,
    )


def _counts(run: Result[Any]) -> bool:
    """A success that the ledger could not record has completed nothing."""
    return run.ok and run.entry is not None


def _break_down(setup: Setup, goal: Doc, most: int, options: Mapping[str, Any]) -> Job[Result[Any]]:
    """A run of its own, so that it is bounded, retried and recorded. The checks of the tasks do not apply to it."""
    if setup.model is None:
        raise UsageError(
            f"{goal['id']} has no tasks, and this agent has no model to break it down. "
            "Give it one, or add tasks with ledger.add_task(title, goal_id=...)."
        )
    adapter: TypeAdapter[Any] = TypeAdapter(
        create_model("Breakdown", tasks=(list[_Title], Field(min_length=1, max_length=most)))
    )
    planner = dataclasses.replace(
        setup,
        name=f"{setup.name}-goals",
        workers=[ModelWorker(setup.model), *(worker for worker in setup.workers[1:] if worker.model)],
        output=adapter,
        output_schema=adapter.json_schema(),
        output_type="",
        tools={},
        checks=(),
        criteria=(),
        max_error=None,
        field_bounds={},
        call_bounds={},
        audit=0.0,
        plan=False,
        judging="never",
        criticism="never",
        strategy=None,
        learn=False,
        on_give_up="raise" if setup.on_give_up == "raise" else "best",
        has_checkpointer=False,
    )
    text = setup.prompts.render("goal_breakdown", **_about(goal), most=most, tools=list(setup.allowed_tools))
    shared = {name: value for name, value in options.items() if name not in ("checks", "criteria", "threshold")}
    return (yield from Launcher(planner).run(text, shared))


def _do(launcher: Launcher, task: Doc, progress: Progress, options: Mapping[str, Any]) -> Job[Result[Any]]:
    """Go on with the task's run if one is paused or was cut short; else start one."""
    options = {**options, "source_id": task["id"]}
    if launcher.saver:
        if isinstance(thread_id := task.get("thread_id"), str) and (yield from launcher.is_open(thread_id)):
            return (yield from launcher.resume(thread_id, {}, options))
        options["thread_id"] = yield Call(partial(new_thread, launcher.setup.ledger.scheduler, task["id"]))
    titles = {each["id"]: title_of(each) for each in progress.tasks}
    earlier = [f'Result of "{titles[task_id]}":\n{text}' for task_id, text in progress.results.items()]
    options["context"] = [*options["context"], *earlier]
    text = launcher.setup.prompts.render(
        "goal_task", **_about(progress.goal), task=title_of(task), details=_notes(task)
    )
    return (yield from launcher.run(text, options))


def _about(goal: Doc) -> dict[str, str]:
    return {"goal": title_of(goal), "notes": _notes(goal)}


def _notes(doc: Doc) -> str:
    return "\n".join(str(doc[field]) for field in ("description", "notes") if doc.get(field))
