"""Tool calls as guards and people see them, and the turns in which a model asks for them."""

from typing import Any

from pydantic import Field

from reflectory.ledger.decisions import ToolCall as ToolCall
from reflectory.nodes.data.attempts import StepResult
from reflectory.nodes.data.values import Frozen


class Turn(Frozen):
    """One reply of a model that calls tools itself, and what became of its calls, in their order."""

    attempt: int
    reply: dict[str, Any]
    """The message as it came, since some providers want their reasoning back."""
    results: list[StepResult] = Field(default_factory=list)

    @property
    def calls(self) -> list[dict[str, Any]]:
        return list(self.reply.get("tool_calls") or ())
