"""What the nodes work with. It is fixed when an agent is made, and shared by all its runs."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool
from pydantic import TypeAdapter

from reflectory.ledger import Ledger
from reflectory.nodes.data.checks import Check
from reflectory.nodes.data.limits import Limits
from reflectory.nodes.data.plans import Plan
from reflectory.nodes.data.policy import Policy
from reflectory.nodes.llm.speaker import Speaker
from reflectory.prompts import Prompts

Worker = Speaker | Runnable[Any, Any] | Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Setup:
    """`workers` holds the model or executor that goes first, then the fallbacks."""

    name: str
    model: Speaker | None
    workers: Sequence[Worker]
    ledger: Ledger
    prompts: Prompts
    tools: Mapping[str, BaseTool] = field(default_factory=dict)
    checks: Sequence[Check] = ()
    criteria: Sequence[str] = ()
    instructions: str = ""
    output: TypeAdapter[Any] | None = None
    output_schema: dict[str, Any] | None = None
    output_type: str = ""
    plan: Plan | bool = False
    judge: Speaker | None = None
    judging: Literal["never", "auto", "on_pass", "always"] = "auto"
    critic: Speaker | None = None
    criticism: Literal["never", "auto", "on_failure", "always"] = "auto"
    threshold: float = 0.8
    strategy: str | None = None
    limits: Limits = field(default_factory=Limits)
    policy: Policy = field(default_factory=Policy)
    learn: bool = True
    reflection: bool = True
    on_give_up: Literal["best", "raise", "ask"] = "best"
    has_checkpointer: bool = False
    seed: int | None = None
    observers: Sequence[Callable[[Any], None]] = ()
    clock: Callable[[], float] = time.monotonic

    @property
    def allowed_tools(self) -> dict[str, BaseTool]:
        return {name: tool for name, tool in self.tools.items() if self.policy.allows(name)}
