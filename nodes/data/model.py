"""The one record of what a model and its server can do. `llm.abilities.describe_model` fills it in."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    chat: Any
    """What is called: the user's chat model, without retries of its client's own."""
    name: str
    provider: str = ""
    small: bool = False
    """It copies an answer that it is shown, and heeds examples only after the task."""
    llama_cpp: bool = False
    """Its server takes a grammar, and sampling options that make a fresh try differ without a nudge."""
    openai: bool = False
    capped: bool = False
    bound: dict[str, Any] = field(default_factory=dict)
    refused: set[str] = field(default_factory=set)
    """The optional features of a request that its server has turned down. They are not sent again."""
