"""What people are asked and what they decide. Entries and paused runs store these, so no field is ever renamed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from reflectory.ledger.digests import digest
from reflectory.ledger.errors import UsageError

ItemKind: TypeAlias = Literal["call", "question", "doubt", "audit", "failure", "answer"]
"""Why a person is asked. An "answer" is a success that did not wait, and that somebody judged all the same."""

_DEEDS = {
    "approve": "approved it",
    "edit": "approved it with other arguments",
    "reject": "declined it",
    "respond": "answered in place of the tool",
    "hint": "gave a hint",
    "answer": "gave the answer",
    "accept": "accepted it",
    "happened": "said that the call took effect",
    "not_happened": "said that the call took no effect",
    "right": "found it right",
    "wrong": "found it wrong",
    "note": "left a note",
}
VERDICT_TYPES = ("right", "wrong")


class ToolCall(BaseModel):
    """A call of `tool` that has not been made yet, with the `args` that the tool will get.

    `id` names it in `resume(approve={id: ...})`, and no other call ever has it. `call["tool"]` works too.

    Attributes:
        origins: For each argument of a call that waits, where its value came from, in words.
        doubt: Why `max_error` holds it back. None if only `approve=` does.
    """

    model_config = ConfigDict(frozen=True)

    id: str = ""
    tool: str
    args: dict[str, Any] = Field(default_factory=dict)
    origins: dict[str, str] = Field(default_factory=dict, exclude_if=lambda origins: not origins)
    doubt: str | None = Field(default=None, exclude_if=lambda doubt: doubt is None)

    @property
    def reasons(self) -> list[str]:
        """Its `doubt`, and the `origins` that the doubt does not repeat."""
        doubt = self.doubt or ""
        return [each for each in (doubt, *self.origins.values()) if each and (each is doubt or each[:-1] not in doubt)]

    def is_same(self, other: "ToolCall") -> bool:
        """Whether both call the same tool with the same arguments."""
        return (self.tool, self.args) == (other.tool, other.args)

    def __getitem__(self, name: str) -> Any:
        return dict(self)[name]

    def __str__(self) -> str:
        return f"{self.tool}({', '.join(f'{name}={value!r}' for name, value in self.args.items())})"


class Decision(BaseModel):
    """One thing that a person decided about a run. An entry's `decisions` are these, as JSON, oldest first.

    Attributes:
        stamp: The entry's `stamp` when the person decided.
        kind: What waited: a "call", a "question", a "doubt", an "audit" or a "failure". It is "answer" for a success
            that did not wait.
        call: The call that they were shown, if it was one.
        asked: Otherwise the question, or the answer that they judged.
        type: Of a call: "approve", "edit", "reject" or "respond". Of a question: "hint", "answer", "accept",
            "happened" or "not_happened". Of an answer: "right", "wrong" or "note".
        args: The arguments of an edit.
        answer: The answer that they gave, as text.
        fields: What they said of a record's fields, by key.
        message: Their hint, note or reason.
        by: Who decided, if they said.
        at: When, in ISO 8601.
    """

    model_config = ConfigDict(frozen=True)

    stamp: str = ""
    kind: ItemKind = "call"
    call: ToolCall | None = None
    asked: str | None = None
    type: str
    args: dict[str, Any] = Field(default_factory=dict)
    answer: str | None = None
    fields: dict[str, Any] = Field(default_factory=dict)
    message: str = ""
    by: str | None = None
    at: str = ""

    @property
    def approves(self) -> bool:
        """Whether it lets a call be made as it was shown."""
        return self.type == "approve" or (self.type == "edit" and self.call is not None and self.args == self.call.args)

    def __str__(self) -> str:
        deed = _DEEDS.get(self.type, self.type) + (" and gave the answer" * bool(self.answer and self.type == "wrong"))
        if self.fields and not self.answer:
            deed = f"judged {', '.join(list(self.fields)[:8])}" + ", …" * (len(self.fields) > 8)
        return f"{self.by or 'somebody'} {deed}" + (f" at {self.at}" if self.at else "")


class AlreadyDecidedError(UsageError):
    """A decision came too late, and changed nothing. `decision` is the one that stands."""

    def __init__(self, message: str, decision: Decision) -> None:
        super().__init__(message, decision)
        self.decision = decision

    def __str__(self) -> str:
        return str(self.args[0])


def too_late(decision: Decision, remedy: str) -> AlreadyDecidedError:
    if decision.call:
        what = f"The call {decision.call.id} of {decision.call.tool}"
    else:
        what = "This question" if decision.kind == "question" else "This answer"
    return AlreadyDecidedError(f"{what} was decided already: {decision}. Nothing was changed. {remedy}", decision)


def as_name(by: object) -> str | None:
    """Who decides, checked."""
    if by is not None and not (isinstance(by, str) and by.strip() and len(by) <= 200):
        raise UsageError(f"by= takes the name of who decides, in up to 200 characters, not {repr(by)[:80]}.")
    return by and by.strip()


def stamp_of(entry: Mapping[str, Any]) -> str:
    """Identifies what an entry asks of a person now. It changes with the pause, the answer and each verdict.

    It starts with a letter, so that no spreadsheet takes it for a number.
    """
    if isinstance(pause := entry.get("pause"), str):
        return pause
    shown = [entry.get("run_id"), entry.get("task"), entry.get("output")]
    said = entry.get("feedback")
    if isinstance(said, dict) and (said.get("correct") is not None or said.get("answer") or said.get("fields")):
        verdicts = sum(each.type in VERDICT_TYPES for each in readable(Decision, entry.get("decisions")))
        shown += [said.get("correct"), said.get("answer"), verdicts]
    return f"s{digest(*shown) % 2**32:08x}"


Record = TypeVar("Record", ToolCall, Decision)


def readable(kind: type[Record], stored: object) -> list[Record]:
    """The records of a stored list, without any that an edit by hand has spoilt."""
    found = []
    for each in stored if isinstance(stored, Sequence) else ():
        with suppress(ValidationError):
            found.append(kind.model_validate(each))
    return found
