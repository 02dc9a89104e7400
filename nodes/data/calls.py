"""Tool calls as guards and people see them, and the turns in which a model asks for them."""

from typing import Any, Literal

from pydantic import Field

from reflectory.nodes.data.attempts import StepResult
from reflectory.nodes.data.values import Frozen, Value


class ToolCall(Frozen):
    """A call of `tool` with `args` that has not been made yet. `id` names it in `resume(approve={id: ...})`."""

    id: str = ""
    tool: str
    args: dict[str, Value] = Field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.tool}({', '.join(f'{name}={value!r}' for name, value in self.args.items())})"


class Decision(Frozen):
    """What a person decided about exactly this call. `args` are theirs, for an edit."""

    call: ToolCall
    type: Literal["approve", "edit", "reject", "respond"]
    args: dict[str, Value] = Field(default_factory=dict)
    message: str = ""


class Turn(Frozen):
    """One reply of a model that calls tools itself, and what became of its calls, in their order."""

    attempt: int
    reply: dict[str, Any]
    """The message as it came, since some providers want their reasoning back."""
    results: list[StepResult] = Field(default_factory=list)

    @property
    def calls(self) -> list[dict[str, Any]]:
        return list(self.reply.get("tool_calls") or ())
