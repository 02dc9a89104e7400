"""WorkBench's office: a calendar, a mailbox and a project board in memory, and the tools that work on them."""

import csv
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Row = dict[str, str]
NOW = "2023-11-30 00:00:00"
_SHOWN = 5
_FILES = {"event": "calendar_events.csv", "email": "emails.csv", "task": "project_tasks.csv"}
_CHOICES = {
    "list_name": ("Backlog", "In Progress", "In Review", "Completed"),
    "board": ("Back end", "Front end", "Design"),
}
_TOOLS = {
    "calendar": "search_events get_event_information_by_id create_event update_event delete_event",
    "email": "search_emails get_email_information_by_id send_email forward_email reply_email delete_email",
    "project_management": "search_tasks get_task_information_by_id create_task update_task delete_task",
}


class Office:
    def __init__(self, folder: Path) -> None:
        self.tables = {kind: _rows(folder / name) for kind, name in _FILES.items()}
        self.addresses = (folder / "email_addresses.csv").read_text(encoding="utf-8-sig").split()

    def tools(self, domain: str) -> list[Callable[..., str]]:
        return [getattr(self, name) for name in ("find_email_address", *_TOOLS[domain].split())]

    def do(self, calls: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
        """Make the calls, and give them back with their results."""
        return [call | {"result": getattr(self, call["tool"])(**call["args"])} for call in calls]

    def contents(self) -> dict[str, list[Row]]:
        """The tables as they are compared: case counts only in a list's or a board's name."""
        return {
            kind: [{name: text if name in _CHOICES else text.lower() for name, text in row.items()} for row in rows]
            for kind, rows in self.tables.items()
        }

    def find_email_address(self, name: str) -> str:
        """Find a colleague's email address by their name."""
        return json.dumps([each for each in self.addresses if ".".join(name.lower().split()) in each])

    def search_events(self, query: str = "", time_min: str = "", time_max: str = "") -> str:
        """The first five events with the query in their name or participant. Times are YYYY-MM-DD HH:MM:SS."""
        rows = [row for row in self.tables["event"] if _has(query, row["event_name"], row["participant_email"])]
        return json.dumps([row for row in rows if _within(row["event_start"], time_min, time_max)][:_SHOWN])

    def get_event_information_by_id(self, event_id: str, field: str) -> str:
        """One field of an event."""
        return self._get("event", event_id, field)

    def create_event(self, event_name: str, participant_email: str, event_start: str, duration: str) -> str:
        """Create an event. The start is YYYY-MM-DD HH:MM:SS, and the duration is in minutes."""
        return self._add("event", event_name, participant_email, event_start, duration)

    def update_event(self, event_id: str, field: str, new_value: str) -> str:
        """Change one field of an event."""
        return self._update("event", event_id, field, new_value)

    def delete_event(self, event_id: str) -> str:
        """Delete an event."""
        return self._delete("event", event_id)

    def search_emails(self, query: str = "", date_min: str = "", date_max: str = "") -> str:
        """The five newest emails with each word of the query in their subject, body or address. Dates: YYYY-MM-DD."""
        rows = [
            row
            for row in self.tables["email"]
            if all(_has(word, row["subject"], row["body"], row["sender/recipient"]) for word in query.split())
            and _within(row["sent_datetime"][:10], date_min[:10], date_max)
        ]
        return json.dumps(sorted(rows, key=lambda row: row["sent_datetime"], reverse=True)[:_SHOWN])

    def get_email_information_by_id(self, email_id: str, field: str) -> str:
        """One field of an email."""
        return self._get("email", email_id, field)

    def send_email(self, recipient: str, subject: str, body: str) -> str:
        """Send an email to an address."""
        return self._add("email", "outbox", recipient, subject, NOW, body.replace("\n", "\\n"))

    def forward_email(self, email_id: str, recipient: str) -> str:
        """Forward an email to an address."""
        row = self._find("email", email_id)
        return self.send_email(recipient, f"FW: {row['subject']}", row["body"]) if row else "Email not found."

    def reply_email(self, email_id: str, body: str) -> str:
        """Reply to an email."""
        row = self._find("email", email_id)
        return self.send_email(row["sender/recipient"], row["subject"], body) if row else "Email not found."

    def delete_email(self, email_id: str) -> str:
        """Delete an email."""
        return self._delete("email", email_id)

    def search_tasks(
        self, task_name: str = "", assigned_to_email: str = "", list_name: str = "", due_date: str = "", board: str = ""
    ) -> str:
        """The tasks whose fields contain these values. Lists: Backlog, In Progress, In Review, Completed."""
        wanted = {name: value for name, value in locals().items() if name != "self"}
        return json.dumps([row for row in self.tables["task"] if all(_has(wanted[name], row[name]) for name in wanted)])

    def get_task_information_by_id(self, task_id: str, field: str) -> str:
        """One field of a task."""
        return self._get("task", task_id, field)

    def create_task(self, task_name: str, assigned_to_email: str, list_name: str, due_date: str, board: str) -> str:
        """Create a task. The date is YYYY-MM-DD. Boards: Back end, Front end, Design."""
        refusal = _unknown("list_name", list_name) or _unknown("board", board)
        return refusal or self._add("task", task_name, assigned_to_email, list_name, due_date, board)

    def update_task(self, task_id: str, field: str, new_value: str) -> str:
        """Change one field of a task."""
        return _unknown(field, new_value) or self._update("task", task_id, field, new_value)

    def delete_task(self, task_id: str) -> str:
        """Delete a task."""
        return self._delete("task", task_id)

    def _find(self, kind: str, id: str) -> Row | None:
        return next((row for row in self.tables[kind] if row[f"{kind}_id"] == id), None)

    def _get(self, kind: str, id: str, field: str) -> str:
        row = self._find(kind, id)
        return row.get(field, "Field not found.") if row else f"{kind.title()} not found."

    def _add(self, kind: str, *values: str) -> str:
        rows = self.tables[kind]
        id = f"{max(int(row[f'{kind}_id']) for row in rows) + 1:08}"
        rows.append(dict(zip(rows[0], (id, *values), strict=True)))
        return "Email sent." if kind == "email" else f"Created {kind} {id}."

    def _update(self, kind: str, id: str, field: str, value: str) -> str:
        if not (row := self._find(kind, id)):
            return f"{kind.title()} not found."
        if field not in list(row)[1:]:
            return "Field not found."
        row[field] = value
        return f"{kind.title()} updated."

    def _delete(self, kind: str, id: str) -> str:
        if not (row := self._find(kind, id)):
            return f"{kind.title()} not found."
        self.tables[kind].remove(row)
        return f"{kind.title()} deleted."


def _rows(file: Path) -> list[Row]:
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def _has(wanted: str, *texts: str) -> bool:
    return any(wanted.lower() in text.lower() for text in texts)


def _within(moment: str, earliest: str, latest: str) -> bool:
    """A bound counts to the precision that it is written in, so a date alone covers its whole day."""
    earliest, latest = earliest.replace("T", " "), latest.replace("T", " ")
    return earliest[:19] <= moment and moment[: len(latest)] <= latest


def _unknown(field: str, value: str) -> str:
    known = _CHOICES.get(field, (value,))
    return "" if value in known else f"Unknown {field}. Choose one of: {', '.join(known)}."
