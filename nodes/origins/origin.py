"""Where the values in a tool call may come from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["task", "person", "instructions", "source", "result"]


@dataclass(frozen=True)
class Origin:
    """A text that the model did not write.

    Attributes:
        kind: What it is. An earlier turn of the user's counts as "task", and a reviewer's words as "person".
        tool: The tool whose result it is.
        handed: The arguments of that call. The result may only repeat them.
    """

    text: str
    kind: Kind = "task"
    tool: str = ""
    handed: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_data(self) -> bool:
        """Whether it is a source or a tool's result. Otherwise it is prose."""
        return self.kind in ("source", "result")
