"""The status machine, and the links between entries."""

from reflectory.ledger.entry import Doc, Kind, kind_of
from reflectory.ledger.errors import UsageError
from reflectory.ledger.redaction import scrub
from reflectory.ledger.stores.base import Transaction, not_found

SCHEDULER = "personal.schedule.manager"
REFLECTOR = "reflection.manager"
GOAL_MANAGER = "goal.manager"

FINISHED = ("done", "canceled")
WORK: tuple[Kind, ...] = ("schedule", "task")
_FORWARD = ("open", "scheduled", "in_progress")
_NAMES = {"goal": "a goal (G-)", "schedule": "a schedule entry (S-)", "task": "a task (T-)"}


def find(tx: Transaction, entry_id: str, *kinds: str) -> Doc:
    doc = tx.require(entry_id)
    if kind_of(doc["id"]) not in kinds:
        raise UsageError(f"{doc['id']} is not {' or '.join(_NAMES[kind] for kind in kinds)}. Give the id of one.")
    return doc


def check_scope(doc: Doc, scope: str | None) -> None:
    """An entry with a scope exists only for that scope. One without is the ledger owner's, to hand to any run."""
    if doc.get("scope") not in (None, scope):
        raise not_found(doc["id"])


def refuse_finished(doc: Doc, verb: str, statuses: tuple[str, ...] = FINISHED) -> None:
    if doc.get("status") in statuses:
        remedy = "Reopen it first" if doc["status"] == "canceled" else "Add a new entry for further work"
        raise UsageError(f"{doc['id']} is {doc['status']}, so it cannot be {verb}. {remedy}.")


def title_of(doc: Doc) -> str:
    return str(doc.get("title") or doc.get("action") or doc["id"])


def goal_of(tx: Transaction, doc: Doc) -> Doc | None:
    return tx.get(doc["goal_id"]) if isinstance(doc.get("goal_id"), str) else None


def all_work(tx: Transaction) -> list[Doc]:
    return [doc for kind in WORK for doc in tx.scan(kind)]


def work_of(tx: Transaction, goal_id: str) -> list[Doc]:
    """A goal's schedule entries, tasks and sub-goals."""
    work = [doc for doc in all_work(tx) if doc.get("goal_id") == goal_id]
    return work + [doc for doc in tx.scan("goal") if doc.get("parent_goal") == goal_id != doc["id"]]


def save(tx: Transaction, doc: Doc, stamp: str, **fields: object) -> Doc:
    doc.update(fields, updated_at=stamp)
    tx.put(doc)
    return doc


def links(doc: Doc, *ids: object) -> list[object]:
    """The entry's `related_entries` with these ids added."""
    old = doc.get("related_entries") or []
    old = old if isinstance(old, list) else [old]
    return [*old, *(entry_id for entry_id in dict.fromkeys(ids) if entry_id and entry_id not in old)]


def advance(tx: Transaction, goal: Doc | None, status: str, stamp: str, *ids: str) -> None:
    """Link a goal to new entries, and move it forward (never back) to `status`."""
    if goal is None:
        return
    changes: Doc = {"related_entries": links(goal, *ids)} if ids else {}
    if goal.get("status") in _FORWARD[: _FORWARD.index(status)]:
        changes["status"] = status
    if any(goal.get(field) != value for field, value in changes.items()):
        save(tx, goal, stamp, **changes)


def create(tx: Transaction, kind: Kind, title: object, stamp: str, goal: Doc | None = None, **fields: object) -> Doc:
    """Store a new goal, or a task or schedule entry of `goal`."""
    if not isinstance(title, str) or not title.strip():
        raise UsageError(f"The title is {title!r:.80}. Give some text, such as 'Launch the site'.")
    if not isinstance(fields.get("scope"), str | None):
        raise UsageError(f"The scope is {fields['scope']!r:.80}. Give text, or None.")
    doc: Doc = {"title": title.strip(), "status": "open"}
    if goal:
        doc["parent_goal" if kind == "goal" else "goal_id"] = goal["id"]
        fields["scope"] = fields.get("scope") or goal.get("scope")
    doc |= {"related_entries": [goal["id"]] if goal else [], "dispatch_to": SCHEDULER if kind == "goal" else REFLECTOR}
    doc |= {field: value for field, value in fields.items() if value is not None}
    return tx.add(kind, scrub(doc) | {"created_at": stamp, "updated_at": stamp})
