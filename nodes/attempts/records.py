"""What a run keeps about itself. Paused runs store these records, so fields may be added but never renamed."""

from enum import StrEnum
from typing import Any

from pydantic import Field, model_validator

from reflectory.ledger.trust.claims import Claim, FieldClaim, Source
from reflectory.nodes.checks.protocol import Verdict
from reflectory.nodes.citations import Grounding
from reflectory.nodes.values import Frozen, Value


class Status(StrEnum):
    """How an attempt or a run ended.

    Attributes:
        SUCCESS: The answer was accepted, and the steps that it needed succeeded.
        PARTIAL_SUCCESS: Some of the work is good, but the answer must not be relied on.
        FAILURE: Less than that.
        NEED_MORE_INFO: The planner lacks information, or the run waits for a person.
    """

    SUCCESS = "success"
    PARTIAL_SUCCESS = "partial_success"
    FAILURE = "failure"
    NEED_MORE_INFO = "need_more_info"


class StopReason(StrEnum):
    """Why a run stopped, and what you can do about it.

    Attributes:
        ACCEPTED: The answer passed the checks, and the judge if it ran.
        ACCEPTED_BY_PERSON: A person took the best attempt as it was. The run is `ok`, but not `verified`.
        UNCHECKED: There was neither a check nor a judge. The run is `ok`, but not `verified`.
        ATTEMPTS: No attempt was accepted. Make your check's message say what to change, or give `fallbacks`.
        TOKENS: The tokens ran out. `usage.by_phase` shows where they went.
        SECONDS: The time ran out.
        DOLLARS: The money of the run, or of its batch, ran out.
        LOOP: The same answer kept coming back. More attempts will not help: reword the task or change the model.
        ERROR: No retry can help, as with a refused key or an empty quota. Read `errors`.
        REFLECTION_ERROR: A check has a bug, or the judge gave no verdict. The answer is there, but not accepted.
        NEEDS_INPUT: Information is missing, the run is paused, or a `once` call has an unknown outcome. Read `why`.
        UNSURE: No answer is sure enough for `max_error`. The best guess is there, and waits in `review()`.
        DECLINED: A person declined a call that `checks.called` demands, or changed the arguments that it demands.
            Another attempt would only ask them again, so the run neither retries nor pauses.
    """

    ACCEPTED = "accepted"
    ACCEPTED_BY_PERSON = "accepted_by_person"
    UNCHECKED = "unchecked"
    ATTEMPTS = "attempts"
    TOKENS = "tokens"
    SECONDS = "seconds"
    DOLLARS = "dollars"
    LOOP = "loop"
    ERROR = "error"
    REFLECTION_ERROR = "reflection_error"
    NEEDS_INPUT = "needs_input"
    UNSURE = "unsure"
    DECLINED = "declined"


class Strategy(StrEnum):
    """How an attempt came about.

    Attributes:
        FIRST: It is the first.
        GATHER: The planner lacked information, and plans again to fetch it.
        WAIT: After a temporary error, such as a rate limit, the failed steps run again. It respects `Retry-After`.
        ADJUST: The failed steps get new arguments.
        REPLAN: A new plan follows another error. Finished steps keep their results.
        REPAIR: The model sees its last two answers at most, with the feedback. Above a score of 0.7 it is asked to
            polish, and below that to rework.
        RESAMPLE: The model starts afresh with varied sampling. It hears the feedback, but does not see its answer.
        CRITIQUE: A repair that also has a critic's analysis.
        REASSIGN: The next of `fallbacks` takes over.
        HINT: A person gave a hint to `resume`.
        PERSON: A person gave the answer to `resume`.
        LEDGER: The ledger answered from its examples. That is no retry: it calls no model, and ends the run.
    """

    FIRST = "first"
    GATHER = "gather"
    WAIT = "wait"
    ADJUST = "adjust"
    REPLAN = "replan"
    REPAIR = "repair"
    RESAMPLE = "resample"
    CRITIQUE = "critique"
    REASSIGN = "reassign"
    HINT = "hint"
    PERSON = "person"
    LEDGER = "ledger"


_SOURCES: dict[Strategy, Source] = {Strategy.LEDGER: "ledger", Strategy.PERSON: "person"}


class IssueKind(StrEnum):
    TRANSIENT_ERROR = "transient_error"
    PARAMETER_ERROR = "parameter_error"
    PERMANENT_ERROR = "permanent_error"
    STEP_ERROR = "step_error"
    UNKNOWN_OUTCOME = "unknown_outcome"
    BUDGET = "budget"
    MISSING_CONTEXT = "missing_context"
    CONTEXT_CUT = "context_cut"
    STOPPED_SHORT = "stopped_short"
    SLOW = "slow"
    FAILED_CHECK = "failed_check"
    QUALITY = "quality"
    LOOP = "loop"
    POLICY = "policy"
    REFLECTION_ERROR = "reflection_error"
    UNSURE = "unsure"
    DECLINED = "declined"


class StepStatus(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    REFUSED = "refused"
    """By a guard. The call was not made."""
    DECLINED = "declined"
    """By a person. The call was not made, and that is no failure."""
    WAITING = "waiting"


class Usage(Frozen):
    """What model calls cost.

    Attributes:
        calls: How many were made.
        input_tokens: What they read.
        output_tokens: What they wrote.
        estimated: Whether a server reported no tokens for some call, so that they were estimated.
        by_phase: Tokens by purpose, such as "answer" or "judge".
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = Field(default_factory=lambda known: None if known.get("calls") else 0.0)
    """The cost, or None if the price of some call is unknown, as for a local model.

    It is an estimate of your bill, from the list prices that the `genai-prices` package ships. Nothing is fetched, so
    upgrade that package for newer prices, or give your own as `Agent(prices=...)`.
    """
    estimated: bool = False
    by_phase: dict[str, int] = Field(default_factory=dict)

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return self._plus(other, 1)

    def __sub__(self, other: "Usage") -> "Usage":
        return self._plus(other, -1)

    def _plus(self, other: "Usage", sign: int) -> "Usage":
        phases = dict(self.by_phase)
        for phase, tokens in other.by_phase.items():
            phases[phase] = phases.get(phase, 0) + sign * tokens
        return Usage(
            calls=self.calls + sign * other.calls,
            input_tokens=self.input_tokens + sign * other.input_tokens,
            output_tokens=self.output_tokens + sign * other.output_tokens,
            dollars=None if self.dollars is None or other.dollars is None else self.dollars + sign * other.dollars,
            estimated=self.estimated or other.estimated,
            by_phase={phase: tokens for phase, tokens in phases.items() if tokens},
        )


class Issue(Frozen):
    """Something that went wrong: its `kind`, a `message`, and the `evidence` for it.

    `retry_after` is the wait in seconds that a server asked for. An issue that `casts_doubt` keeps a run from being
    verified.
    """

    kind: IssueKind
    message: str
    evidence: str = ""
    retry_after: float | None = None
    casts_doubt: bool = False


class StepResult(Frozen):
    """What became of one step.

    Attributes:
        id: The step's id in the plan.
        tool: The tool's name, or None for a step in which the model reasons.
        args: The tool's arguments.
        status: "succeeded", "failed", "skipped", "refused" by a guard, "declined" by a person, or "waiting".
        output: What it returned.
        error: Why it failed.
        seconds: How long it took.
        optional: Whether the run can succeed without it.
        call_id: The model's own id for the call.
        turn: Which of the model's replies asked for it.
    """

    id: str
    tool: str | None = None
    args: Value = Field(default_factory=dict)
    status: StepStatus = StepStatus.SUCCEEDED
    output: Value = None
    error: Issue | None = None
    seconds: float = 0.0
    optional: bool = False
    artifact: Value = None
    """What the tool returned for the app alone. No model sees it."""
    note: str = ""
    """What a person decided about the call, or that a model gets its result only in part."""
    replayed: bool = False
    """An earlier attempt made this call, and this is its result."""
    update: str = Field(default="", repr=False)
    """What its tool's `Command` writes to the state of the graph around `as_node`, packed as in a checkpoint."""
    call_id: str = ""
    turn: int = 0

    @property
    def ok(self) -> bool:
        """Whether it succeeded."""
        return self.status is StepStatus.SUCCEEDED

    @property
    def failed(self) -> bool:
        """Whether it counts against the run. A call that a person declined does not."""
        return self.status not in (StepStatus.SUCCEEDED, StepStatus.DECLINED, StepStatus.WAITING)


class Exchange(Frozen):
    """One model call, word for word."""

    phase: str
    messages: list[tuple[str, str]]
    reply: str


class Execution(Frozen):
    """The work of one attempt, before reflection. Your own node needs to set only `output`.

    `success` is whether the worker thinks that it succeeded, and `steps` are its tool calls. `error` is a failure
    outside any step. `flaw` says why the answer cannot pass whatever the checks say. `signals` are numbers that hint
    whether it is right, for `confidence`.
    """

    output: Value = None
    success: bool = True
    steps: list[StepResult] = Field(default_factory=list)
    error: Issue | None = None
    flaw: str = ""
    signals: dict[str, float] = Field(default_factory=dict)
    field_odds: dict[str, float] = Field(default_factory=dict)
    """How sure the model was of each value of a reply in JSON, by its key."""


class Grade(Frozen):
    """The judge's view of one criterion."""

    criterion: str
    score: float
    reason: str = ""


class Review(Frozen):
    """What a judge or a critic wrote, after the policy screened it."""

    grades: list[Grade] = Field(default_factory=list)
    analysis: str = ""
    contradictions: list[str] = Field(default_factory=list)
    suggestions: list[str] = Field(default_factory=list)
    confidence: float | None = None


class Attempt(Frozen):
    """One try at the task, and what reflection made of it.

    Attributes:
        number: It counts from 1.
        strategy: How it came about.
        output: The answer as parsed.
        text: The answer as written.
        status: How it ended.
        score: The mean of the verdicts' scores.
        success_rate: The share of its steps that succeeded.
        accepted: Whether the checks passed, and the judge too if it ran.
        checks_passed: Whether the checks passed.
        verdicts: What each check and the judge found.
        judgement: The judge's `grades`, `contradictions`, `suggestions` and `confidence`. Only the grades decide.
        critique: The critic's `analysis` and `suggestions`.
        steps: Its tool calls and model steps.
        issues: What went wrong.
        improvements: Suggestions for the next attempt.
        usage: What it cost.
        seconds: How long it took.
        worker: 0 for the agent's model or executor, 1 for the first fallback, and so on.
        by_routine: Whether a routine did all its work, with the model filling in the blanks.
        models: The models that it called, by role. "served" is the worker's model as its server named it.
        prompts: Each model call, word for word. They are not stored, so a result that was read back has none.
    """

    number: int
    strategy: Strategy = Strategy.FIRST
    output: Value = None
    text: str | None = None
    status: Status = Status.FAILURE
    score: float | None = None
    success_rate: float = 0.0
    accepted: bool = False
    checks_passed: bool = False
    verdicts: list[Verdict] = Field(default_factory=list)
    judgement: Review | None = None
    critique: Review | None = None
    steps: list[StepResult] = Field(default_factory=list)
    issues: list[Issue] = Field(default_factory=list)
    improvements: list[str] = Field(default_factory=list)
    usage: Usage = Usage()
    seconds: float = 0.0
    worker: int = 0
    by_routine: bool = False
    models: dict[str, str] = Field(default_factory=dict)
    claims: list[Claim] = Field(default_factory=list)
    """Its answer as it was weighed, if that passed the checks. With a second sample there are two; the last counts."""
    grounding: Grounding | None = Field(default=None, repr=False)
    """What `checks.grounded` found of its statements."""
    record: Value = Field(default=None, repr=False)
    """An output that has fields, as JSON under their own names."""
    shortened: list[str] = Field(default_factory=list, repr=False)
    """The keys of the values that code has cut an ending off, as people did before."""
    fields: list[FieldClaim] = Field(default_factory=list, repr=False)
    """The record's fields as they were weighed, under `max_error`."""
    prompts: list[Exchange] = Field(default_factory=list, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _with_claims(cls, fields: Any) -> Any:
        """Version 0.1.0 stored a claim as a `guess`."""
        if not (isinstance(fields, dict) and isinstance(guess := fields.get("guess"), dict)):
            return fields
        source, doubt = _SOURCES.get(fields.get("strategy", ""), "model"), guess.get("doubt")
        renamed = {"origin": guess.get("source"), "ok": not doubt, "needs_review": bool(doubt or guess.get("audited"))}
        return fields | {"claims": [guess | renamed | {"source": source}]}

    @property
    def claim(self) -> Claim | None:
        """The one of its `claims` that counts."""
        return self.claims[-1] if self.claims else None

    @property
    def ok(self) -> bool:
        """Whether its status is `success`."""
        return self.status is Status.SUCCESS

    @property
    def source(self) -> Source:
        """Who answered. An executor or a fallback counts as "model"."""
        return _SOURCES.get(self.strategy, "routine" if self.by_routine else "model")

    @property
    def doubt(self) -> str | None:
        """Why an answer that passed the checks cannot stand under `max_error`."""
        return None if self.ok or self.claim is None else self.claim.doubt

    @property
    def feedback(self) -> str:
        """What the failed checks and the judge said."""
        return "\n".join(v.feedback or f"The check {v.name} failed." for v in self.verdicts if not v.passed)

    def issue(self, *kinds: IssueKind) -> Issue | None:
        """The first issue of one of these kinds."""
        return next((issue for issue in self.issues if issue.kind in kinds), None)


class Reflection(Frozen):
    """The outcome of the five phases. Once the run has stopped, it describes the best attempt.

    `status`, `success_rate`, `score`, `issues` and `improvements` are that attempt's, and `metrics` holds its figures
    by name. `should_retry` and `retry_strategy` say what comes next. A run that has stopped has a `stop_reason` and a
    `summary`, and a paused one has a `question`.
    """

    status: Status = Status.FAILURE
    success_rate: float = 0.0
    score: float | None = None
    metrics: dict[str, float] = Field(default_factory=dict)
    issues: list[Issue] = Field(default_factory=list)
    improvements: list[str] = Field(default_factory=list)
    should_retry: bool = False
    retry_strategy: Strategy | None = None
    stop_reason: StopReason | None = None
    question: str | None = None
    summary: str = ""
