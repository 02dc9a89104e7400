"""How far an agent has come with a goal. It is all in the ledger, so any process can go on from there."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from reflectory.ledger.entry import Doc, kind_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.schedule.reflecting import reflection_of
from reflectory.ledger.schedule.regoal import Regoal, in_words, suggest
from reflectory.ledger.schedule.scheduler import Scheduler
from reflectory.ledger.schedule.status import check_scope, find, refuse_finished, work_of


@dataclass(frozen=True)
class Progress:
    goal: Doc
    tasks: list[Doc]
    """Oldest first, without those that were canceled."""
    results: dict[str, str]
    """What came of each done task, by its id."""
    regoal: Regoal | None


def read_progress(scheduler: Scheduler, goal_id: str, scope: str | None) -> Progress:
    """The goal as a run of `scope` may see it."""
    with scheduler.store.read() as tx:
        check_scope(tx.require(goal_id), scope)
        goal = find(tx, goal_id, "goal")
        work = (doc for doc in work_of(tx, goal["id"]) if doc.get("scope") in (None, scope))
        tasks = [doc for doc in work if kind_of(doc["id"]) == "task" and doc.get("status") != "canceled"]
        found = {task["id"]: reflection_of(tx, task) for task in tasks if task.get("status") == "done"}
        seen = {task_id: doc for task_id, doc in found.items() if doc and doc.get("scope") in (None, scope)}
        results = {task_id: text for task_id, doc in seen.items() if (text := _result(StoredRun(doc)))}
        return Progress(goal, tasks, results, suggest(tx, [*seen.values()][-1]) if seen else None)


def add_tasks(scheduler: Scheduler, goal_id: str, titles: Sequence[str], scope: str | None) -> None:
    """All or none; and none if somebody else has given the goal tasks meanwhile."""
    with scheduler.store.transaction():
        progress = read_progress(scheduler, goal_id, scope)
        refuse_finished(progress.goal, "given tasks")
        for title in () if progress.tasks else titles:
            scheduler.add_task(title, goal_id=goal_id, notes=None, tags=(), due=None, scope=scope, now=None)


def new_thread(scheduler: Scheduler, task_id: str) -> str:
    """Name the thread of a task's next run, before it starts, so that it can be found after a crash."""
    thread_id = f"{task_id}-{uuid.uuid4().hex[:12]}"
    with scheduler.store.transaction() as tx:
        tx.put(tx.require(task_id) | {"thread_id": thread_id})
    return thread_id


def _result(run: StoredRun) -> str:
    """A person's correction stands in for the run's answer, and one that they called wrong is not passed on."""
    own = None if run.feedback.correct is False else run.as_written("output")
    return in_words(run.feedback.as_written("answer") or run.as_written("result") or own)
