"""The one state that every node reads. It survives as JSON, and holds no model, tool or ledger."""

from typing import Annotated, Any, Literal

from langgraph.channels import UntrackedValue
from pydantic import BaseModel, Field, field_validator

from reflectory.ledger.entry import Entry
from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.attempts import (
    Attempt,
    Exchange,
    Execution,
    Issue,
    Reflection,
    StopReason,
    Strategy,
    Usage,
    reported,
)
from reflectory.nodes.data.channels import AnyText, AsJson
from reflectory.nodes.data.limits import MAX_PLAN_ROUNDS, Limits
from reflectory.nodes.data.plans import Plan
from reflectory.nodes.data.values import Frozen, Value

STATE_VERSION = 1


class Request(Frozen):
    """What the caller asked for besides the task. `limits` and `threshold` default to the agent's."""

    run_id: str = ""
    scope: str | None = None
    source_id: str | None = None
    thread_id: str | None = None
    criteria: list[str] = Field(default_factory=list)
    threshold: float | None = None
    limits: Limits | None = None
    check_names: list[str] = Field(default_factory=list)
    conversation: list[tuple[str, str]] = Field(default_factory=list)
    attachments: list[dict[str, Any]] = Field(default_factory=list)
    recall: bool = True
    draft: Value = None
    draft_flaw: str = ""


class Recalled(Frozen):
    id: str
    kind: str
    task: str
    text: str
    similarity: float = 0.0


class Effect(Frozen):
    """A tool call in the journal. `begun` with nothing after it is an unknown outcome."""

    tool: str
    args: Value = None
    state: Literal["begun", "done", "failed"]
    result: Value = None
    serial: int = 0


class Grant(Frozen):
    """What had been spent when a person gave the run fresh limits."""

    attempts: int
    tokens: int
    seconds: float
    dollars: float = 0.0


class Pending(Frozen):
    """What is known of the attempt under way."""

    strategy: Strategy = Strategy.FIRST
    worker: int = 0
    rounds: int = 0
    again: bool = False
    """The execute node starts anew, so that the replies to its earlier questions are dropped."""
    retry_tokens: int | None = None
    """What another answer would cost, where that is less than this attempt did."""
    models: dict[str, str] = Field(default_factory=dict)
    planner_error: Issue | None = None
    issues: list[Issue] = Field(default_factory=list)
    prompts: list[Exchange] = Field(default_factory=list, exclude=True, repr=False)


class Spent(Frozen):
    usage: Usage = Field(default_factory=Usage)
    seconds: float = 0.0
    errors: list[str] = Field(default_factory=list)


class WorkflowState(BaseModel):
    """The state of one run. To start a graph of your own, set `task` and, if you have any, `context`."""

    version: int = STATE_VERSION
    task: Annotated[str, AnyText] = ""
    context: list[str] = Field(default_factory=list)
    request: Annotated[Request, AsJson] = Field(default_factory=Request)
    stage: str = ""
    recalled: Annotated[list[Recalled], AsJson] = Field(default_factory=list)
    plan: Annotated[Plan | None, AsJson] = None
    pending: Annotated[Pending, AsJson] = Field(default_factory=Pending)
    execution: Annotated[Execution | None, AsJson] = None
    effects: Annotated[dict[str, Effect], AsJson] = Field(default_factory=dict)
    attempts: Annotated[list[Attempt], AsJson] = Field(default_factory=list)
    reflection: Annotated[Reflection | None, AsJson] = None
    spent: Annotated[Spent, AsJson] = Field(default_factory=Spent)
    hints: list[str] = Field(default_factory=list)
    grant: Annotated[Grant | None, AsJson] = None
    entry_id: str | None = None
    r_entry: Annotated[Entry | None, UntrackedValue] = Field(default=None, exclude=True, repr=False)
    """The R-entry, from `record` to the result. No checkpoint holds it, so one that is forgotten stays so."""

    @field_validator("version")
    @classmethod
    def _readable(cls, version: int) -> int:
        if version > STATE_VERSION:
            raise UsageError(f"This run has state version {version}, newer than {STATE_VERSION}. Upgrade reflectory.")
        return version

    @property
    def context_sufficient(self) -> bool:
        return not (self.plan and self.plan.missing)

    @property
    def feedback(self) -> str | None:
        """Why the last attempt fell short, while a retry is due."""
        if not (self.attempts and self.reflection and self.reflection.should_retry):
            return None
        last = self.attempts[-1]
        return last.feedback or "\n".join(issue.message for issue in last.issues)

    @property
    def retry_count(self) -> int:
        return max(len(self.attempts) - 1, 0)

    @property
    def usage(self) -> Usage:
        return self.spent.usage

    @property
    def errors(self) -> list[str]:
        return self.spent.errors


def has_stopped(state: WorkflowState) -> bool:
    return bool(state.reflection and state.reflection.stop_reason)


def is_verified(state: WorkflowState) -> bool:
    """Successful, with at least one check, all of which ran and passed."""
    best = reported(state.attempts)
    by_person = state.reflection is not None and state.reflection.stop_reason is StopReason.ACCEPTED_BY_PERSON
    return best.ok and best.checks_passed and len(best.verdicts) > bool(best.judgement) and not by_person


def plans_again(state: WorkflowState) -> bool:
    """Whether the planner asked to see these results before it goes on."""
    execution, pending = state.execution, state.pending
    going = execution is None or (execution.error is None and all(s.ok or s.optional for s in execution.steps))
    unfinished = bool(state.plan and state.plan.more) and pending.strategy is not Strategy.PERSON
    answered = execution is not None and execution.output is not None
    return unfinished and going and not answered and pending.rounds < MAX_PLAN_ROUNDS
