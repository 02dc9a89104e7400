"""What a reflection proposes for its goal, and carrying that out."""

import json
from collections.abc import Callable, Mapping
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict

from reflectory.ledger.entry import Doc
from reflectory.ledger.errors import UsageError
from reflectory.ledger.schedule.status import FINISHED, advance, create, goal_of, links, refuse_finished, save, work_of
from reflectory.ledger.stores.base import Transaction

Action = Literal["close", "continue", "new"]


class Regoal(BaseModel):
    """What the reflection `reflection_id` suggests for the goal `goal_id`. `ledger.apply_regoal` carries it out.

    The `action` comes with its `reason`. It is "new" if you said what is next: that becomes a linked goal, and the old
    one stays as it is. Otherwise it is "continue" while the goal has unfinished work, and then "close".
    """

    model_config = ConfigDict(frozen=True)

    action: Action
    reason: str
    reflection_id: str
    goal_id: str | None = None
    title: str | None = None
    """The title of the new goal."""


def in_words(value: object) -> str:
    """A result or next step, which may be an object, as text."""
    if isinstance(value, Mapping):
        for key in ("title", "action", "summary", "goal", "text"):
            if isinstance(value.get(key), str) and value[key].strip():
                return str(value[key]).strip()
    if isinstance(value, str):
        return value.strip()
    return json.dumps(value, ensure_ascii=False) if value or value == 0 else ""


def suggest(tx: Transaction, reflection: Doc, left_of: Callable[[str], str] | None = None) -> Regoal | None:
    """`left_of` stands in for `unfinished`, for a caller that asks about one goal many times."""
    goal = goal_of(tx, reflection)
    ids: Doc = {"reflection_id": reflection["id"], "goal_id": goal["id"] if goal else None}
    if (title := in_words(reflection.get("next"))) and not _opened(tx, reflection):
        return Regoal(action="new", title=title, reason=f"Open a new goal: {title}", **ids)
    if goal is None or goal.get("status") in FINISHED:
        return None
    if left := left_of(goal["id"]) if left_of else unfinished(tx, goal["id"]):
        return Regoal(action="continue", reason=f"Continue {goal['id']}: {left} still to do", **ids)
    return Regoal(action="close", reason=f"Close {goal['id']}: nothing is left to do", **ids)


def apply(tx: Transaction, reflection: Doc, action: str | None, stamp: str) -> Doc:
    """Carry out `action`, or what the reflection suggests now. Doing it twice changes nothing more."""
    if action not in (None, *get_args(Action)):
        raise UsageError(f"There is no re-goal action {action!r:.80}. Use close, continue or new.")
    goal = goal_of(tx, reflection)
    if action in (None, "new") and (opened := _opened(tx, reflection)):
        return opened
    if action is None:
        suggestion = suggest(tx, reflection)
        if suggestion is None and goal:
            return goal
        action = suggestion.action if suggestion else None
    if action == "new":
        return _open_next(tx, reflection, goal, stamp)
    if goal is None:
        raise UsageError(f"{reflection['id']} has no goal. Complete its source with a next step to open one.")
    if action == "close":
        return close(tx, goal, stamp, reflection["id"])
    refuse_finished(goal, "continued")
    return save(tx, goal, stamp, status="in_progress", related_entries=links(goal, reflection["id"]))


def close(tx: Transaction, goal: Doc, stamp: str, *ids: str) -> Doc:
    if goal.get("status") == "done":
        return goal
    refuse_finished(goal, "closed")
    if left := unfinished(tx, goal["id"]):
        raise UsageError(f"{goal['id']} still has {left} to do. Complete or cancel that first.")
    return save(tx, goal, stamp, status="done", related_entries=links(goal, *ids))


def unfinished(tx: Transaction, goal_id: str) -> str:
    """The ids of the work that a goal has left, in words."""
    ids = [doc["id"] for doc in work_of(tx, goal_id) if doc.get("status") not in FINISHED]
    return ", ".join(ids[:5]) + (f" and {len(ids) - 5} more" if len(ids) > 5 else "")


def _opened(tx: Transaction, reflection: Doc) -> Doc | None:
    return tx.get(str(reflection["next_goal_id"])) if reflection.get("next_goal_id") else None


def _open_next(tx: Transaction, reflection: Doc, goal: Doc | None, stamp: str) -> Doc:
    step = reflection.get("next")
    if not in_words(step):
        raise UsageError(f"{reflection['id']} names no next step. Complete its source again with one.")
    details = {key: step[key] for key in ("notes", "tags") if key in step} if isinstance(step, dict) else {}
    related = links({}, reflection["id"], goal and goal["id"])
    opened = create(
        tx, "goal", in_words(step), stamp, related_entries=related, scope=reflection.get("scope"), **details
    )
    save(tx, reflection, stamp, next_goal_id=opened["id"], related_entries=links(reflection, opened["id"]))
    advance(tx, goal, "open", stamp, opened["id"])
    return opened
