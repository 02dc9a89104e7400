"""What the nodes work with. It is fixed when an agent is made, and shared by all its runs."""

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from langchain_core.tools import BaseTool
from pydantic import TypeAdapter

from reflectory.ledger import Ledger
from reflectory.nodes.checks.protocol import Check
from reflectory.nodes.options.limits import Limits, Price
from reflectory.nodes.options.policy import Policy
from reflectory.nodes.plans.arguments import described
from reflectory.nodes.plans.plan import Plan
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.model import Model
from reflectory.nodes.values import fingerprint
from reflectory.prompts import Prompts


class Worker(Protocol):
    """Who does an attempt's work."""

    @property
    def name(self) -> str: ...

    @property
    def model(self) -> Model | None:
        """The model that it plans and answers with. An executor has none: it does its own planning."""

    def work(self, run: Any) -> Job[dict[str, Any]]:
        """Takes the execute node's `Run`, and gives its update, with the `execution`."""


@dataclass(frozen=True, kw_only=True)
class Setup:
    """`workers` holds the model or executor that goes first, then the fallbacks."""

    name: str
    model: Model | None
    workers: Sequence[Worker]
    ledger: Ledger
    prompts: Prompts
    tools: Mapping[str, BaseTool] = field(default_factory=dict)
    guards: Sequence[Check] = ()
    approve: Mapping[str, Check | bool] = field(default_factory=dict)
    checks: Sequence[Check] = ()
    criteria: Sequence[str] = ()
    instructions: str = ""
    output: TypeAdapter[Any] | None = None
    output_schema: dict[str, Any] | None = None
    output_type: str = ""
    reads_documents: bool = False
    """Its output has fields and is no closed set, so that the values come from what it is given."""
    plan: Plan | bool = False
    plans_in_json: bool = True
    """The model writes its plan, though it may be able to call tools."""
    hosted: bool = False
    """The tools are those of `create_agent`, which the middleware stands in."""
    judge: Model | None = None
    judging: Literal["never", "auto", "on_pass", "always"] = "auto"
    critic: Model | None = None
    criticism: Literal["never", "auto", "on_failure", "always"] = "auto"
    threshold: float = 0.8
    max_error: float | None = None
    """The bound on answers."""
    field_bounds: Mapping[str, float] = field(default_factory=dict)
    """The bounds on a record's fields, by pattern. "*" has that of the others. With these, `max_error` is None."""
    call_bounds: Mapping[str, float] = field(default_factory=dict)
    """The bounds on calls, by tool. "*" has that of the other tools that may act."""
    audit: float = 0.0
    strategy: str | None = None
    limits: Limits = field(default_factory=Limits)
    prices: Mapping[str, Price | None] = field(default_factory=dict)
    policy: Policy = field(default_factory=Policy)
    learn: bool = True
    evaluating: bool = False
    """Its runs are cases of an evaluation: they recall nothing of their own task, and are not recorded."""
    reflection: bool = True
    on_give_up: Literal["best", "raise", "ask"] = "best"
    has_checkpointer: bool = False
    good_endings: Sequence[str] = ()
    seed: int | None = None
    observers: Sequence[Callable[[Any], None]] = ()
    clock: Callable[[], float] = time.monotonic

    @property
    def bounds_answers(self) -> bool:
        """Whether its answers are under a bound, as a whole or field by field."""
        return bool(self.max_error or self.field_bounds)

    @property
    def allowed_tools(self) -> dict[str, BaseTool]:
        return {name: tool for name, tool in self.tools.items() if self.policy.allows(name)}

    @functools.cached_property
    def version(self) -> str:
        """A hash of what the agent tells its models."""
        return fingerprint(self.instructions, self.prompts.version, self.output_schema)

    @functools.cached_property
    def work_version(self) -> str:
        """With a worker's name, all that a verdict on its answer depends on. A single run's own checks are left out."""
        tools = (described(tool) for tool in self.tools.values())
        return fingerprint(self.version, *tools, *self.criteria, *(check.version for check in self.checks))[:12]
