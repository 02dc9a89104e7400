"""What a run keeps about itself. Paused runs store these records, so fields may be added but never renamed."""

import json
import math
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer
from pydantic_core import to_jsonable_python

from reflectory.nodes.check import Verdict

_DEEPEST = 60  # Serializers give up somewhere past a hundred levels.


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


ANSWER_STRATEGIES = (Strategy.REPAIR, Strategy.RESAMPLE, Strategy.CRITIQUE, Strategy.REASSIGN)


class IssueKind(StrEnum):
    TRANSIENT_ERROR = "transient_error"
    PARAMETER_ERROR = "parameter_error"
    PERMANENT_ERROR = "permanent_error"
    STEP_ERROR = "step_error"
    UNKNOWN_OUTCOME = "unknown_outcome"
    BUDGET = "budget"
    MISSING_CONTEXT = "missing_context"
    CONTEXT_CUT = "context_cut"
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


def as_json(value: Any) -> Any:
    """The nearest form of any value that JSON, a checkpoint and a request can all carry. It never raises."""
    try:
        return _plain(value, ())
    except Exception:
        return _printed(value)


def _plain(value: Any, around: tuple[int, ...]) -> Any:
    kind = type(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if -(2**63) <= value < 2**63 else _printed(value)
    if kind is float:
        return value if math.isfinite(value) else json.dumps(value)
    if isinstance(value, str):
        return well_formed(str.__str__(value))
    if id(value) in around or len(around) >= _DEEPEST:
        return "…"
    around = (*around, id(value))
    if isinstance(value, Mapping):
        return {as_text(key): _plain(item, around) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, around) for item in value]
    if isinstance(value, Iterator):  # Reading it would use it up, or never end.
        return _printed(value)
    if kind.__module__ == "numpy":
        return _plain(value.tolist(), around)
    try:
        converted = to_jsonable_python(
            value, by_alias=True, fallback=_printed, inf_nan_mode="strings", bytes_mode="base64"
        )
    except Exception:
        return _printed(value)
    return _plain(converted, around)


def as_text(value: Any) -> str:
    """Any value as a model or a person would read it."""
    plain = as_json(value)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def well_formed(text: str) -> str:
    """Text without lone surrogates, which no file, database or request can carry."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


def _printed(value: Any) -> str:
    try:
        return well_formed(str(value))
    except Exception:
        return f"<{type(value).__name__}>"


# The object itself while the process lives, and its JSON form in a checkpoint.
Value = Annotated[Any, PlainSerializer(as_json)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Usage(Record):
    """Model calls and tokens. `estimated` is true if a server reported none for some call."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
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
            estimated=self.estimated or other.estimated,
            by_phase={phase: tokens for phase, tokens in phases.items() if tokens},
        )


class Issue(Record):
    """Something that went wrong, and what shows it."""

    kind: IssueKind
    message: str
    evidence: str = ""
    retry_after: float | None = None


class StepResult(Record):
    """What became of one step."""

    id: str
    tool: str | None = None
    args: Value = Field(default_factory=dict)
    status: StepStatus = StepStatus.SUCCEEDED
    output: Value = None
    error: Issue | None = None
    seconds: float = 0.0
    optional: bool = False

    @property
    def ok(self) -> bool:
        return self.status is StepStatus.SUCCEEDED


class Exchange(Record):
    """One model call, word for word."""

    phase: str
    messages: list[tuple[str, str]]
    reply: str


class Execution(Record):
    """The work of one attempt, before reflection. Your own node needs to set only `output`.

    `error` is a failure outside any step. `flaw` says why the answer cannot pass whatever the checks say.
    """

    output: Value = None
    success: bool = True
    steps: list[StepResult] = Field(default_factory=list)
    error: Issue | None = None
    flaw: str = ""


class Grade(Record):
    """The judge's view of one criterion."""

    criterion: str
    score: float
    reason: str = ""


class Review(Record):
    """What a judge or a critic wrote, after the policy screened it."""

    grades: list[Grade] = Field(default_factory=list)
    analysis: str = ""
    contradictions: list[str] = Field(default_factory=list)
    suggestions: list[str] = Field(default_factory=list)
    confidence: float | None = None


class Attempt(Record):
    """One try at the task and what reflection made of it. `text` is the answer as written, `output` as parsed."""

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


class Reflection(Record):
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


def best_attempt(attempts: list[Attempt]) -> Attempt:
    """By success, then all checks passed, then having an output, then score, then the earliest."""
    return max(
        attempts,
        key=lambda a: (a.ok, a.checks_passed, a.output is not None, a.score or 0.0, a.success_rate, -a.number),
    )
