"""The one state that every node reads. It survives as JSON, and holds no model, tool or ledger."""

import time
from typing import Annotated, Any, Literal

from langgraph.channels import UntrackedValue
from pydantic import BaseModel, Field, field_validator, model_validator

from reflectory.ledger.decisions import Decision, ToolCall
from reflectory.ledger.entry import Entry
from reflectory.ledger.errors import UsageError
from reflectory.ledger.records.written import Reservation
from reflectory.ledger.trust.claims import CallClaim, Claim, Source
from reflectory.nodes.attempts.hindsight import reported
from reflectory.nodes.attempts.records import (
    Attempt,
    Exchange,
    Execution,
    Issue,
    Reflection,
    StepResult,
    StopReason,
    Strategy,
    Usage,
)
from reflectory.nodes.attempts.turns import Turn
from reflectory.nodes.channels import AnyText, AsJson
from reflectory.nodes.options.limits import MAX_PLAN_ROUNDS, Limits
from reflectory.nodes.plans.plan import Plan
from reflectory.nodes.plans.routine import Program, Progress
from reflectory.nodes.values import Frozen, Value

STATE_VERSION = 1


class Request(Frozen):
    """What the caller asked for besides the task. `limits` and `threshold` default to the agent's."""

    run_id: str = ""
    serial: str = ""
    """Tells this run from the earlier ones that a caller gave the same `run_id`."""
    job: str = ""
    """Names the job that the run is a task of, and on whose behalf. Its tasks share the keys of `once`."""
    began: float = Field(default_factory=time.time)
    """When the task was handed over. What was erased since then is not written back."""
    scope: str | None = None
    source_id: str | None = None
    thread_id: str | None = None
    criteria: list[str] = Field(default_factory=list)
    threshold: float | None = None
    limits: Limits | None = None
    has_token_limit: bool = False
    """The user set `limits.tokens`. Stored limits cannot tell that from the default."""
    check_names: list[str] = Field(default_factory=list)
    check_versions: dict[str, str] = Field(default_factory=dict)
    """The name of each check and guard, by its version."""
    history: list[dict[str, Any]] = Field(default_factory=list)
    after_task: list[dict[str, Any]] = Field(default_factory=list)
    """In a chat, the messages that follow the task. The run's context is their text."""
    dropped_calls: list[dict[str, Any]] = Field(default_factory=list)
    """As messages, the `once` calls of the conversation's runs that never ended, or were forgotten."""
    attachments: list[dict[str, Any]] = Field(default_factory=list)
    metadata: list[dict[str, Any] | None] = Field(default_factory=list)
    """That of each source which came as a `Document`, and None for one that a model wrote. No model sees it."""
    recall: bool = True
    draft: Value = None
    draft_flaw: str = ""
    had_runtime_context: bool = False

    @property
    def key(self) -> str:
        """Names this run and no other."""
        return self.run_id + self.serial

    @model_validator(mode="before")
    @classmethod
    def _with_history(cls, fields: Any) -> Any:
        """Version 0.1.0 stored the conversation as pairs of a role and a text."""
        if isinstance(fields, dict) and fields.get("conversation"):
            return fields | {"history": [{"type": role, "content": text} for role, text in fields["conversation"]]}
        return fields


class Recalled(Frozen):
    id: str
    kind: str
    task: str
    text: str
    similarity: float = 0.0
    calls: list[dict[str, Any]] | None = None
    """How the example was done, if it is a procedure."""


class Offer(Frozen):
    """The routines that a task may be a case of. `examples` are of theirs, and are shown only if one is taken up."""

    programs: list[Program]
    examples: list[Recalled]


class Outlook(Frozen):
    workers: list[int]
    """Those that are worth asking, by their place."""
    draw: float = 1.0
    """A random number from 0 to 1, which decides whether a source that is seldom of use gets a try."""
    familiar: bool = True
    support: dict[str, float] = Field(default_factory=dict)
    """How far the nearest examples bear out each label."""
    rejected: str | None = None
    """The label that a person has called wrong for this very task."""
    readable: bool = True
    """False if the ledger or its embeddings failed, so that nothing is known."""
    proposal: Claim | None = None
    """The ledger's own answer, weighed but not yet checked. It leaves here when it is."""
    behind: list[Recalled] = Field(default_factory=list)
    """The examples that the proposal rests on."""


class Effect(Frozen):
    """A tool call in the journal. `begun` with nothing after it is an unknown outcome."""

    tool: str
    args: Value = None
    state: Literal["begun", "done", "failed"]
    result: Value = None
    step: StepResult | None = None
    serial: int = 0
    claim: Reservation | None = None
    """Its mark in the ledger, if later runs must not repeat it either."""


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
    given: bool = False
    """The answer came from no worker."""
    again: bool = False
    """The execute node starts anew, so that the replies to its earlier questions are dropped."""
    in_a_row: list[str] = Field(default_factory=list)
    """Steps that asked a person at the same time, and now take turns."""
    replayed: list[str] = Field(default_factory=list)
    """The calls of earlier attempts that this one has asked for again."""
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
    """The state of one run. To start a graph of your own, set `task` and, if you have any, `context`.

    Attributes:
        stage: The node that ran last.
        recalled: The examples and lessons in the prompt.
        routine: The routine that the run took up, and how far it got.
        plan: The steps of this attempt.
        execution: The work of this attempt. A worker node of your own sets it.
        attempts: Those that have been evaluated.
        reflection: What was made of the last one.
        waiting: The calls that wait for approval.
        weighed_calls: The claim of each call that was weighed or has waited.
        decisions: What people decided about the calls, and about the run's questions.
        hints: What people told `resume`.
        entry_id: The run's R-entry, once it is written.
        version: That of the stored format. It is the library's own bookkeeping, as are `request`, `pending`, `effects`,
            `outlook`, `spent` and `grant`.
    """

    version: int = STATE_VERSION
    task: Annotated[str, AnyText] = ""
    context: list[str] = Field(default_factory=list)
    request: Annotated[Request, AsJson] = Field(default_factory=Request)
    stage: str = ""
    recalled: Annotated[list[Recalled], AsJson] = Field(default_factory=list)
    examples: str | None = None
    """For a record that has examples: whether they are "shown", or "withheld" to see if they pay."""
    outlook: Annotated[Outlook | None, AsJson] = None
    offer: Annotated[Offer | None, UntrackedValue] = Field(default=None, exclude=True, repr=False)
    """From `recall` to `plan`. No checkpoint holds it, since `forget` could not tell which threads have an example."""
    routine: Annotated[Progress | None, AsJson] = None
    plan: Annotated[Plan | None, AsJson] = None
    turns: Annotated[list[Turn] | None, AsJson] = None
    """The replies of a model that calls tools itself. None if the plan comes another way."""
    waiting: Annotated[list[ToolCall], AsJson] = Field(default_factory=list)
    weighed_calls: Annotated[list[CallClaim], AsJson] = Field(default_factory=list)
    decisions: Annotated[list[Decision], AsJson] = Field(default_factory=list)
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
        """Whether the planner has all the information that it needs."""
        return not (self.plan and self.plan.missing)

    @property
    def procedure(self) -> Recalled | None:
        """The recalled example that has tool calls, if there is one."""
        return next((memory for memory in self.recalled if memory.calls is not None), None)

    @property
    def feedback(self) -> str | None:
        """Why the last attempt fell short, while a retry is due."""
        if not (self.attempts and self.reflection and self.reflection.should_retry):
            return None
        last = self.attempts[-1]
        return last.feedback or "\n".join(issue.message for issue in last.issues)

    @property
    def retry_count(self) -> int:
        """How many retries there have been."""
        return max(len(self.attempts) - 1, 0)

    @property
    def usage(self) -> Usage:
        """What the run has spent so far."""
        return self.spent.usage

    @property
    def errors(self) -> list[str]:
        """Every error that the run has met."""
        return self.spent.errors


def has_stopped(state: WorkflowState) -> bool:
    return bool(state.reflection and state.reflection.stop_reason)


def follows_routine(state: WorkflowState) -> bool:
    """Whether a routine has done the run's work so far, and no model has taken over."""
    return state.routine is not None and state.routine.stopped is None


def is_verified(state: WorkflowState) -> bool:
    """Successful, with at least one check, all of which ran and passed, and with no doubt about the work."""
    best = reported(state.attempts)
    by_person = state.reflection is not None and state.reflection.stop_reason is StopReason.ACCEPTED_BY_PERSON
    checked = best.checks_passed and len(best.verdicts) > bool(best.judgement)
    return best.ok and checked and not by_person and not any(issue.casts_doubt for issue in best.issues)


def source_of(state: WorkflowState) -> Source:
    accepted = state.reflection is not None and state.reflection.stop_reason is StopReason.ACCEPTED_BY_PERSON
    return "person" if accepted else reported(state.attempts).source


def sureness_of(state: WorkflowState) -> dict[str, Any]:
    """Who answered and how surely, as the result and the R-entry both say it."""
    best, source = reported(state.attempts), source_of(state)
    claim = None if source == "person" else best.claim
    return {
        "source": source,
        "confidence": claim and claim.confidence,
        "needs_review": bool(claim and claim.needs_review),
        "doubt": best.doubt,
    }


def plans_again(state: WorkflowState) -> bool:
    """Whether the planner asked to see these results before it goes on."""
    execution, pending = state.execution, state.pending
    unfinished = bool(state.plan and state.plan.more) and pending.strategy is not Strategy.PERSON
    if execution is not None and (execution.error is not None or execution.output is not None):
        return False
    if state.turns is not None:
        return unfinished
    going = execution is None or not any(step.failed and not step.optional for step in execution.steps)
    return unfinished and going and pending.rounds < MAX_PLAN_ROUNDS
