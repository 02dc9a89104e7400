"""The turns in which a model asks for tool calls."""

from typing import Any

from pydantic import Field

from reflectory.nodes.attempts.records import StepResult
from reflectory.nodes.values import Frozen


class Turn(Frozen):
    """One reply of a model that calls tools itself, and what became of its calls, in their order."""

    attempt: int
    reply: dict[str, Any]
    """The message as it came, since some providers want their reasoning back."""
    told: list[str] = Field(default_factory=list)
    """What the model was newly told just before it: a person's hint, or to make a fresh try."""
    results: list[StepResult] = Field(default_factory=list)

    @property
    def calls(self) -> list[dict[str, Any]]:
        return list(self.reply.get("tool_calls") or ())
