"""The typed result of each level."""

import dataclasses
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, Generic

from reflectory.nodes.data.attempts import Issue, Usage
from reflectory.nodes.data.checks import Verdict
from reflectory.nodes.data.values import as_json
from reflectory.result import Result, T


class ActionDecision(StrEnum):
    CONTINUE = "continue"
    RETRY_WITH_CHANGES = "retry_with_changes"
    TRY_DIFFERENT_APPROACH = "try_different_approach"
    UNDECIDED = "undecided"


class ResultDecision(StrEnum):
    ACCEPT = "accept"
    REVISE = "revise"
    REASSIGN = "reassign"
    UNDECIDED = "undecided"


class WorkflowStatus(StrEnum):
    ON_TRACK = "on_track"
    BLOCKED = "blocked"
    ISSUES = "issues"
    UNKNOWN = "unknown"


@dataclass(frozen=True, kw_only=True, repr=False)
class Refinement(Result[T], Generic[T]):
    """The `Result` of a run whose first attempt was your answer. `output` is the best version."""

    level: ClassVar[str] = "prompt"

    @property
    def cycles(self) -> int:
        """How many versions were evaluated: 1 if yours was accepted as it stood."""
        return len(self.attempts)


@dataclass(frozen=True, kw_only=True)
class _Review:
    level: ClassVar[str]

    feedback: str = ""
    errors: list[str] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list, repr=False)
    issues: list[Issue] = field(default_factory=list, repr=False)
    recommendations: list[str] = field(default_factory=list)
    confidence: float | None = field(default=None, repr=False)
    usage: Usage = field(default_factory=Usage, repr=False)
    seconds: float = field(default=0.0, repr=False)

    @property
    def ok(self) -> bool:
        """Whether the work can go on as it is: `continue`, `accept` or `on_track`."""
        raise NotImplementedError

    def __bool__(self) -> bool:
        return self.ok

    def to_dict(self) -> dict[str, Any]:
        """The review as JSON values."""
        fields = {each.name: as_json(getattr(self, each.name)) for each in dataclasses.fields(self)}
        return {"level": self.level, "ok": self.ok, **fields}


@dataclass(frozen=True, kw_only=True)
class ActionReview(_Review):
    """A lesson from a sequence of actions, and what to do next. The lesson is unproved, so it is not stored."""

    level: ClassVar[str] = "agent"

    decision: ActionDecision
    lesson: str = ""

    @property
    def ok(self) -> bool:
        return self.decision is ActionDecision.CONTINUE


@dataclass(frozen=True, kw_only=True)
class ResultReview(_Review):
    """What a parent should do with a worker's result. `feedback` is for the worker."""

    level: ClassVar[str] = "orchestration"

    decision: ResultDecision
    score: float | None = None

    @property
    def ok(self) -> bool:
        return self.decision is ResultDecision.ACCEPT


@dataclass(frozen=True, kw_only=True)
class WorkflowReview(_Review):
    """How a workflow or a goal stands. `done` and `blocked` name its stages."""

    level: ClassVar[str] = "workflow"

    status: WorkflowStatus
    done: list[str] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)

    @property
    def decision(self) -> WorkflowStatus:
        """`status`, under the name that the other reviews use."""
        return self.status

    @property
    def ok(self) -> bool:
        return self.status is WorkflowStatus.ON_TRACK
