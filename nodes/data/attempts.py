"""What a run keeps about itself. Paused runs store these records, so fields may be added but never renamed."""

import re
from collections.abc import Sequence
from enum import StrEnum

from pydantic import Field

from reflectory.nodes.data.checks import Verdict
from reflectory.nodes.data.values import Frozen, Value, as_text

_SAYS_NOTHING = re.compile(
    r"(?:(?:that|this|it|the|answer|output|result|is|was|check|test|assertion|try|again|still|please|not|no|wrong"
    r"|incorrect|correct|right|bad|invalid|false|fail|failed|rejected|nope|error)\b\W*)*",
    re.IGNORECASE,
)


class Status(StrEnum):
    SUCCESS = "success"
    PARTIAL_SUCCESS = "partial_success"
    FAILURE = "failure"
    NEED_MORE_INFO = "need_more_info"


class StopReason(StrEnum):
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


class Strategy(StrEnum):
    """How an attempt came about."""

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
    """Model calls and tokens. `estimated` is true if a server reported none for some call."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = Field(default_factory=lambda known: None if known.get("calls") else 0.0)
    """None if the price of some call is unknown."""
    estimated: bool = False
    by_phase: dict[str, int] = Field(default_factory=dict)

    @property
    def total_tokens(self) -> int:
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
    """Something that went wrong, and what shows it. One that `casts_doubt` keeps a run from being verified."""

    kind: IssueKind
    message: str
    evidence: str = ""
    retry_after: float | None = None
    casts_doubt: bool = False


class StepResult(Frozen):
    """What became of one step."""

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
    """What a person decided about the call."""
    replayed: bool = False
    """An earlier attempt made this call, and this is its result."""
    call_id: str = ""
    turn: int = 0

    @property
    def ok(self) -> bool:
        return self.status is StepStatus.SUCCEEDED

    @property
    def failed(self) -> bool:
        return self.status not in (StepStatus.SUCCEEDED, StepStatus.DECLINED, StepStatus.WAITING)


class Exchange(Frozen):
    """One model call, word for word."""

    phase: str
    messages: list[tuple[str, str]]
    reply: str


class Execution(Frozen):
    """The work of one attempt, before reflection. Your own node needs to set only `output`.

    `error` is a failure outside any step. `flaw` says why the answer cannot pass whatever the checks say.
    """

    output: Value = None
    success: bool = True
    steps: list[StepResult] = Field(default_factory=list)
    error: Issue | None = None
    flaw: str = ""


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
    """One try at the task and what reflection made of it. `text` is the answer as written, `output` as parsed.

    `models` names the models that it called, by role. "served" is the worker's model as its server named it.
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
    models: dict[str, str] = Field(default_factory=dict)
    prompts: list[Exchange] = Field(default_factory=list, exclude=True, repr=False)

    @property
    def ok(self) -> bool:
        return self.status is Status.SUCCESS

    @property
    def feedback(self) -> str:
        """What the failed checks and the judge said."""
        return "\n".join(v.feedback or f"The check {v.name} failed." for v in self.verdicts if not v.passed)

    def issue(self, *kinds: IssueKind) -> Issue | None:
        """The first issue of one of these kinds."""
        return next((issue for issue in self.issues if issue.kind in kinds), None)


class Reflection(Frozen):
    """The outcome of the five phases. Once the run has stopped, it describes the best attempt."""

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


def all_steps(attempts: Sequence[Attempt], latest: Sequence[StepResult] = ()) -> list[StepResult]:
    """`latest`, after the calls that only earlier attempts list as made, as those of an executor do."""

    def mark(step: StepResult) -> object:
        return step.id, step.tool, step.seconds, step.seconds or as_text(step.args)

    seen, earlier = set(map(mark, latest)), []
    for step in (step for attempt in attempts for step in attempt.steps if step.tool and not step.failed):
        if mark(step) not in seen:
            seen.add(mark(step))
            earlier.append(step)
    return [step for step in (*earlier, *latest) if not step.replayed]


def best_attempt(attempts: list[Attempt]) -> Attempt:
    """By success, then all checks passed, then having an output, then score, then the earliest."""
    return max(
        attempts,
        key=lambda a: (a.ok, a.checks_passed, a.output is not None, a.score or 0.0, a.success_rate, -a.number),
    )


def says_what_to_change(attempt: Attempt) -> bool:
    """False where all the feedback amounts to "wrong"."""
    return any(not v.passed and not _SAYS_NOTHING.fullmatch(v.feedback.strip()[:200]) for v in attempt.verdicts)


def reported(attempts: list[Attempt]) -> Attempt:
    """The best attempt. A run that ends on an open question reports that, unless an earlier attempt has an answer."""
    best, last = best_attempt(attempts), attempts[-1]
    open_question = last.status is Status.NEED_MORE_INFO and best.output is None
    stale = best.status is Status.NEED_MORE_INFO and last.status is not Status.NEED_MORE_INFO
    return last if not best.ok and (open_question or stale) else best
