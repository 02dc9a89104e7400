"""What a run reports while it works. Tell events apart by class, or by `type`."""

from dataclasses import dataclass
from typing import Any, ClassVar

from reflectory.nodes.data.attempts import Attempt, StepResult, Strategy
from reflectory.nodes.data.plans import Plan, Step
from reflectory.nodes.data.values import as_json


@dataclass(frozen=True)
class Event:
    type: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """Its `type` and its fields, as JSON values."""
        return {"type": self.type, **as_json(vars(self))}


@dataclass(frozen=True)
class StageStarted(Event):
    """A node began. `progress` runs from 0 to 1 within each attempt."""

    type = "stage"
    stage: str
    attempt: int
    progress: float


@dataclass(frozen=True)
class Planned(Event):
    """The plan so far. Tokens that came before it were the model's words beside its calls: clear the draft."""

    type = "plan"
    plan: Plan


@dataclass(frozen=True)
class StepStarted(Event):
    type = "step_started"
    step: Step


@dataclass(frozen=True)
class StepFinished(Event):
    type = "step_finished"
    result: StepResult


@dataclass(frozen=True)
class Token(Event):
    """A piece of an answer. It is a draft until its attempt is accepted."""

    type = "token"
    text: str
    attempt: int


@dataclass(frozen=True)
class Evaluated(Event):
    """An attempt has its verdicts."""

    type = "verdict"
    attempt: Attempt


@dataclass(frozen=True)
class Retrying(Event):
    """Attempt number `attempt` is about to begin: clear the draft."""

    type = "retry"
    attempt: int
    strategy: Strategy
    reason: str


@dataclass(frozen=True)
class Done(Event):
    """The last event of a stream. `result` is the run's `Result`."""

    type = "done"
    result: Any

    def to_dict(self) -> dict[str, Any]:
        return {"type": self.type, "result": self.result.to_dict()}
