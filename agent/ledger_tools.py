"""The ledger's goals, schedule and tasks as LangChain tools."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic_core import to_jsonable_python

from reflectory.ledger import Ledger
from reflectory.ledger.errors import NotFoundError, ReflectoryError, UsageError
from reflectory.ledger.queue.wording import pause_state
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import not_found
from reflectory.nodes.tools.read_only import read_only

MAX_LISTED = 50


class _Refusal(ToolException, ReflectoryError, ValueError):
    """The ledger refused the arguments. A model can mend that."""


def ledger_tools(ledger: Ledger, *, scope: str | None = None) -> list[BaseTool]:
    """Tools with which a model keeps goals, tasks and the schedule. Each returns JSON text.

    They see and change only the entries of `scope`, and take no file paths. A refusal raises a `ToolException`
    whose message says what to change.

    They are `list_entries`, `show_goal`, `show_agenda`, `add_goal`, `add_task`, `schedule_goal`, `start_entry`,
    `complete_entry`, `defer_entry`, `rebook_missed`, `cancel_entry`, `reopen_entry`, `apply_regoal`, `review_week`,
    `profile_suggestions`, `apply_profile_suggestion` and `undo_profile_suggestion`. All scopes share the profile and
    the hours in the schedule, so a named scope does not get the last three.
    """
    if not isinstance(ledger, Ledger):
        raise UsageError(f"ledger_tools takes a Ledger, not {ledger!r:.80}. Pass Ledger(location).")

    def own(entry_id: str) -> str:
        entry = ledger.get(entry_id)
        if entry.scope != scope:
            raise not_found(entry_id)
        return entry.id

    def add_goal(title: str, notes: str | None = None, due: str | None = None) -> object:
        """Open a new goal, perhaps due at a time such as "Friday". Returns it, with an id such as G-001."""
        return ledger.add_goal(title, notes=notes, due=due, scope=scope)

    def add_task(title: str, goal_id: str | None = None, notes: str | None = None, due: str | None = None) -> object:
        """Add a task, which is work without a set time, to a goal. Returns it, with an id such as T-001."""
        return ledger.add_task(title, goal_id=own(goal_id) if goal_id else None, notes=notes, due=due, scope=scope)

    def schedule_goal(
        goal_id: str,
        plan: str,
        kind: Literal["creative", "implementation", "warmup"] | None = None,
        notes: str | None = None,
    ) -> object:
        """Book time for a goal. plan is like "2 x 2h this week", "5 hours by Friday" or "tomorrow 3pm for 1h".

        The first block's read_as says how the plan was read. Tell the user that, and any warning.
        """
        return ledger.schedule(own(goal_id), plan, kind=kind, notes=notes).rows()

    def show_agenda(period: str = "next 7 days") -> object:
        """List what is overdue or at risk, each with a notice; then what is booked in a period, such as "today"."""
        agenda = ledger.agenda(period)
        notices = [notice for notice in agenda.notices if notice.entry.scope == scope][:MAX_LISTED]
        rows = {each.entry.id: {"notice": f"{each.state}: {each.reason}", **each.entry.to_dict()} for each in notices}
        return [*rows.values(), *(entry for entry in agenda if entry.scope == scope and entry.id not in rows)]

    def rebook_missed(goal_id: str | None = None) -> object:
        """Move the missed blocks, or those of one goal, to free time. Returns them, and those that no longer fit."""
        moved = ledger.rebook(own(goal_id) if goal_id else None, scope=scope)
        return {"moved": moved, "no_room": list(map(str, moved.notices))}

    def review_week(period: str = "this week") -> object:
        """Compare the planned minutes with those done, by goal and energy zone, and list what slipped."""
        review = ledger.review_week(period, scope=scope)
        return {"summary": review.summary, **dict(review), "slipped": list(map(str, review.slipped))}

    def profile_suggestions(setting: Literal["window", "block-length", "estimate"] | None = None) -> object:
        """List the changes to the user's profile that their actual working times suggest. It changes nothing."""
        return [found for found in ledger.profile_suggestions() if setting in (None, found.setting)]

    def apply_profile_suggestion(suggestion_id: str) -> object:
        """Carry out a profile suggestion that the user has agreed to. Its id is like creative-window."""
        return ledger.apply_profile_suggestion(suggestion_id)

    def undo_profile_suggestion(suggestion_id: str | None = None) -> object:
        """Take back a profile suggestion that was applied; by default, the last."""
        return ledger.undo_profile_suggestion(suggestion_id)

    def list_entries(kind: Literal["goal", "task", "schedule"], status: str | None = None) -> object:
        """List the newest goals, tasks or schedule entries, optionally of one status, such as open or done."""
        wanted: dict[str, Any] = {"status": status} if status else {}
        found = list(ledger.entries(kind, scope=scope, newest_first=True, limit=MAX_LISTED + 1, **wanted))
        rows = [{"id": e.id, "title": e.title, "status": e.status, "due": e.due} for e in found[:MAX_LISTED]]
        return {"entries": rows, "more": len(found) > MAX_LISTED}

    def show_goal(goal_id: str) -> object:
        """Show a goal with its tasks, schedule entries and reflections."""
        state = ledger.goal_state(own(goal_id))
        parts = {key: [doc for doc in state[key] if doc.get("scope") == scope] for key in ("entries", "reflections")}
        for outline in parts["reflections"]:
            if paused := pause_state(StoredRun.of(ledger.get(outline["id"]))):
                outline["outcome"] = paused
        return {"goal": state["goal"], **parts}

    def start_entry(entry_id: str) -> object:
        """Mark a schedule entry (S-) or task (T-) as begun."""
        return ledger.start(own(entry_id), scope=scope)

    def complete_entry(entry_id: str, result: str | None = None, next_goal: str | None = None) -> object:
        """Mark a schedule entry (S-) or task (T-) as done. Returns a suggestion for its goal."""
        done = ledger.complete(own(entry_id), result=result, next=next_goal)
        reply = {"reflection_id": done.entry.id, "summary": done.summary, "regoal": done.regoal}
        return reply if scope is not None else reply | {"suggestions": ledger.profile_suggestions()}

    def defer_entry(entry_id: str, to: str | None = None) -> object:
        """Put an entry off until a time such as "Friday" or "tomorrow 3pm"; by default, a later day."""
        return ledger.defer(own(entry_id), to)

    def cancel_entry(entry_id: str) -> object:
        """Cancel a schedule entry, a task, or a goal with its unfinished work."""
        return ledger.cancel(own(entry_id))

    def reopen_entry(entry_id: str) -> object:
        """Take up a canceled or deferred entry again."""
        return ledger.reopen(own(entry_id))

    def apply_regoal(reflection_id: str) -> object:
        """Do what a reflection (R-) suggests: close its goal, continue it, or open a new one."""
        return ledger.apply_regoal(own(reflection_id))

    reading: list[Callable[..., object]] = [list_entries, show_goal, show_agenda]
    adding: list[Callable[..., object]] = [add_goal, add_task, schedule_goal, apply_regoal]
    moving: list[Callable[..., object]] = [start_entry, complete_entry, defer_entry, cancel_entry, reopen_entry]
    learning: list[Callable[..., object]] = [profile_suggestions, apply_profile_suggestion, undo_profile_suggestion]
    shared = learning if scope is None else []  # All scopes have one profile, so none of them may change it.
    tools = [_tool(operation) for operation in (*reading, *adding, *moving, rebook_missed, review_week, *shared)]
    looking = {operation.__name__ for operation in (*reading, review_week, profile_suggestions)}
    return [read_only(tool) if tool.name in looking else tool for tool in tools]


def _tool(operation: Callable[..., object]) -> BaseTool:
    @wraps(operation)
    def call(**arguments: Any) -> str:
        try:
            return json.dumps(operation(**arguments), ensure_ascii=False, default=to_jsonable_python)
        except (UsageError, NotFoundError) as error:
            raise _Refusal(str(error)) from error

    return StructuredTool.from_function(call)
