"""The entry: one goal, schedule block, task, reflection or profile, with its JSON fields as attributes."""

import json
import re
import unicodedata
from datetime import date, datetime, time, tzinfo
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict

from reflectory.ledger.decisions import ToolCall, readable, stamp_of
from reflectory.ledger.errors import UsageError

Doc: TypeAlias = dict[str, Any]
"""An entry as plain JSON, which is how the stores hand it over."""

Kind: TypeAlias = Literal["goal", "schedule", "task", "reflection", "profile"]

LETTERS: dict[Kind, str] = {"profile": "P", "goal": "G", "schedule": "S", "task": "T", "reflection": "R"}
KINDS: tuple[Kind, ...] = tuple(LETTERS)

IMPORTED = "unconfirmed_import"
"""Marks a run that came from another ledger. Files keep the mark in their metadata, so their entries stay the same."""

_KIND_OF_LETTER = {letter: kind for kind, letter in LETTERS.items()}
_ID = re.compile(r"[A-Za-z]-([0-9]{1,18})")
_STATUSES = {"open", "scheduled", "in_progress", "done", "deferred", "canceled"}
_SPELLINGS = {"cancelled": "canceled", "inprogress": "in_progress", "completed": "done", "complete": "done"}
_LISTS = ("tags", "related_entries")
OPTIONAL = {
    *("status", "created_at", "updated_at", "goal_id", "start", "due", "duration", "notes", "dispatch_to"),
    *("energy_zone", "energy_match", "outcome", "score", "run_id", "name", "scope", "task", "output"),
    *("models", "agent_version", "source", "confidence", "needs_review", "doubt", "max_error"),
    *("thread_id", "pause", "question", "evidence"),
}
_TITLE_LENGTH = 80
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


class Entry(BaseModel):
    """One ledger entry, with an `id` such as R-007. Every JSON field is an attribute, also an unknown one.

    A standard field that the entry lacks reads as None (`tags`, `related_entries` and `decisions` as empty lists).
    Times are ISO 8601 text. `entry["field"]`, `entry.get("field")` and `entry.to_dict()` work too.
    """

    model_config = ConfigDict(extra="allow", frozen=True)

    id: str

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        fields = self.__pydantic_extra__ or {}
        if name in fields:
            return fields[name]
        if name == "title":
            return fields.get("action")
        if name in (*_LISTS, "decisions", "unknown_calls"):
            return []
        if name in OPTIONAL:
            return None
        raise AttributeError(f"{self.id} has no field {name!r}. It has: id, {', '.join(fields)}.")

    @property
    def waiting(self) -> list[ToolCall]:
        """The calls that wait for approval, redacted. `resume(entry.thread_id, approve=entry.waiting)` allows them."""
        return readable(ToolCall, self.get("waiting"))

    @property
    def corrected(self) -> Any:
        """A record as JSON, with the right values that people gave. A field that nobody judged is the agent's.

        What they called wrong without giving its right value is None: a field, a list, or the whole record.
        """
        said = part_of(self.model_extra or {}, "feedback")
        if said.get("correct") is False and not said.get("partial"):
            return said.get("record") if "answer" in said else None
        return said.get("record", self.get("record"))

    @property
    def open_fields(self) -> list[str]:
        """The keys of the fields that still wait for a person, because they are in doubt or were drawn for an audit."""
        said = part_of(self.model_extra or {}, "feedback")
        if said.get("correct") is not None and not said.get("partial"):
            return []
        asked = (each for each in objects(self.get("weighed_fields")) if each.get("asked") and not each.get("replaced"))
        return [key for each in asked if (key := str(each.get("field"))) not in part_of(said, "fields")]

    @property
    def stamp(self) -> str:
        """Identifies what a person sees here. Given to `feedback` or `resume`, it binds their decision to that."""
        return stamp_of(self.model_extra or {})

    def __getitem__(self, name: str) -> Any:
        return self.id if name == "id" else (self.model_extra or {})[name]

    def __contains__(self, name: str) -> bool:
        return name == "id" or name in (self.model_extra or {})

    def get(self, name: str, default: Any = None) -> Any:
        """The field's value, or `default` where the entry lacks it."""
        return self.id if name == "id" else (self.model_extra or {}).get(name, default)

    def to_dict(self) -> Doc:
        """A copy of the entry as plain JSON."""
        return self.model_dump()

    def __repr__(self) -> str:
        return f"Entry(id={self.id!r}, title={self.title!r}, status={self.outcome or self.status!r})"

    __str__ = __repr__


def kind_of(entry_id: str) -> Kind | None:
    """The kind that an id's letter stands for."""
    return _KIND_OF_LETTER.get(entry_id[:1].upper()) if entry_id[1:2] == "-" else None


def as_kind(name: str) -> Kind:
    """Read a kind as people write it: `reflection`, `Goals`, `S`."""
    word = str(name).strip().lower()
    for kind, letter in LETTERS.items():
        if word in (kind, kind + "s", letter.lower()):
            return kind
    raise UsageError(f"{name!r} is not a kind of entry. Use one of: {', '.join(KINDS)}.")


def number_of(entry_id: object) -> int:
    """The number in an id, or 0 for an id of another form."""
    match = _ID.fullmatch(entry_id.strip()) if isinstance(entry_id, str) else None
    return int(match[1]) if match else 0


def format_id(kind: Kind, number: int) -> str:
    return f"{LETTERS[kind]}-{number:03d}"


def standard_id(entry_id: str) -> str:
    """`r-7` as `R-007`. An id of another form comes back unchanged."""
    kind, number = kind_of(entry_id.strip()), number_of(entry_id)
    return format_id(kind, number) if kind and number else entry_id


def standard_status(status: str) -> str:
    """`Done`, `cancelled` and `In Progress` in the format's own spelling. An unknown word comes back unchanged."""
    word = re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", status).strip().rstrip(".").lower())
    word = _SPELLINGS.get(word, word)
    return word if word in _STATUSES else status


def blank_reflection(heading: str, told: Doc) -> Doc:
    """The standard fields of an R-entry about `told["task"]`."""
    title = " ".join(told["task"][: 4 * _TITLE_LENGTH].split())
    return {
        "title": f"{heading}: " + (title if len(title) <= _TITLE_LENGTH else title[: _TITLE_LENGTH - 1] + "…"),
        "status": "done",
        "created_at": told["updated_at"],
        "updated_at": told["updated_at"],
        "related_entries": [],
        "dispatch_to": "goal.manager",
    }


def has_known_status(doc: Doc) -> bool:
    return isinstance(doc.get("status"), str) and standard_status(doc["status"]) in _STATUSES


def read_doc(text: str) -> Doc:
    """A stored entry. One that was edited by hand reads like a clean one."""
    doc: Doc = json.loads(text)
    status = doc.get("status")
    if isinstance(status, str) and status not in _STATUSES:
        doc["status"] = standard_status(status)
    for name in _LISTS:
        value = doc.get(name, ())
        if value is None or isinstance(value, str):
            doc[name] = [part.strip() for part in (value or "").split(",") if part.strip()]
    return doc


def encode(value: object) -> str:
    """Compact JSON that any store can hold: half a surrogate pair, which UTF-8 cannot carry, is escaped."""
    try:
        text = _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"An entry holds only JSON values: {error}. Nothing was changed.") from None
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def system_clock() -> datetime:
    return datetime.now().astimezone()


def stamp(moment: datetime) -> str:
    """A time as entries hold it: ISO 8601, to the second, with its offset."""
    return (moment if moment.tzinfo else moment.astimezone()).isoformat(timespec="seconds")


def read_time(value: object, zone: tzinfo | None = None) -> datetime | None:
    """An aware time, or None for what is no time. One without an offset is in `zone`, or else in the machine's."""
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip().upper())
        if not isinstance(value, date):
            return None
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return moment if moment.tzinfo else moment.replace(tzinfo=zone) if zone else moment.astimezone()
    except (ValueError, OverflowError):
        return None


def part_of(doc: Doc, name: str) -> Doc:
    """A field that should be an object, such as `usage`; empty if it is anything else."""
    return part if isinstance(part := doc.get(name), dict) else {}


def objects(value: Any) -> list[Doc]:
    """The objects in a field that should be a list of them. People edit these files, so nothing is assumed."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def strings(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def amount(value: Any) -> float:
    """A count, score or duration; 0 for anything else."""
    return value if isinstance(value, (int, float)) and 0 <= value < 1e12 else 0
