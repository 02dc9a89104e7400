"""What a run gives back."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, cast, get_type_hints

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic_core import CoreSchema
from typing_extensions import TypeVar

from reflectory.ledger import Entry
from reflectory.ledger.decisions import ToolCall
from reflectory.ledger.errors import ReflectoryError, UsageError
from reflectory.ledger.queue.fields import claims_of
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import WEIGHED_CALLS, WEIGHED_FIELDS
from reflectory.ledger.text import clip
from reflectory.ledger.trust.claims import CallClaim, Claim, FieldClaim, Source
from reflectory.nodes.attempts.hindsight import all_steps, reported
from reflectory.nodes.attempts.records import Attempt, IssueKind, Reflection, Status, StepResult, StopReason, Usage
from reflectory.nodes.citations import Citation, Statement
from reflectory.nodes.llm.messages import as_messages, carrying, content_of, restored, stored
from reflectory.nodes.plans.plan import Plan
from reflectory.nodes.reflection.checking import as_typed
from reflectory.nodes.reflection.summarize import LABELS
from reflectory.nodes.state import Recalled
from reflectory.nodes.values import as_json

if TYPE_CHECKING:
    from pandas import DataFrame

T = TypeVar("T", default=str)
METADATA_KEY = "reflectory"
# The output types of this process by name, so that a result which travelled as JSON gets its type back.
OUTPUT_TYPES: dict[str, TypeAdapter[Any]] = {}


class RunFailedError(ReflectoryError):
    """A run ended without an accepted answer. `result` holds all that it did."""

    def __init__(self, result: "Result[Any]") -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        result = self.result
        return f"The run ended as {result.status} ({result.stop_reason}): {result.why or 'no answer was accepted'}"


class Attempts(list[Attempt]):
    """The attempts of a run, in order."""

    def to_dataframe(self) -> "DataFrame":
        """A row for each attempt. It needs pandas."""
        from reflectory.display.frames import attempts_frame

        return attempts_frame(self)

    def _repr_html_(self) -> str:
        from reflectory.display.pages import attempts_html

        return attempts_html(self)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return handler.generate_schema(list[Attempt])


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(Generic[T]):
    """The best attempt of a run, and what led to it. Test `ok` before you use `output`, or call `unwrap()`.

    Attributes:
        task: What was asked.
        output: The answer, in the agent's `output` type. A run that failed may have one too.
        text: The same as text.
        status: How far the run succeeded.
        stop_reason: Why it stopped trying.
        score: From 0 to 1, by the checks and the judge. None if nothing scored the answer.
        verified: It is `ok`, and a check or the judge passed it. That is not the same as being right.
        summary: The outcome in one line.
        errors: What went wrong on the way, also in a run that recovered.
        plan: The steps of the last attempt.
        attempts: All of them, in order.
        reflection: What the run made of its work.
        usage: The calls, tokens and dollars of all attempts.
        seconds: The time, without pauses.
        entry: The run's R-entry. None in an evaluation, or if it could not be written.
        memories: The examples and lessons that were recalled, or that a ledger's answer rests on.
        run_id: What finds the run in the ledger.
        thread_id: What `resume` takes, if the agent has a checkpointer.
        history: The earlier turns, as stored. Use `messages` for the next turn.
        attachments: The task's images, as stored.
    """

    task: str
    output: T | None = None
    text: str | None = None
    status: Status = Status.FAILURE
    stop_reason: StopReason = StopReason.ERROR
    score: float | None = None
    verified: bool = False
    source: Source = "model"
    """Who answered: the "ledger", with no model call; a "routine"; a "model" or executor; or a "person"."""
    confidence: float | None = None
    """Its chance of being right, by people's verdicts. None until there are 20, or for an unfamiliar task."""
    needs_review: bool = False
    """It waits in `Agent.review`, because the agent is unsure or because it was drawn for an audit."""
    doubt: str | None = None
    """Why the agent is unsure, and about how many verdicts it will take."""
    summary: str = ""
    errors: list[str] = field(default_factory=list)
    plan: Plan | None = None
    attempts: Attempts = field(default_factory=Attempts)
    reflection: Reflection = field(default_factory=Reflection)
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    entry: Entry | None = None
    memories: list[Recalled] = field(default_factory=list)
    run_id: str = ""
    thread_id: str | None = None
    waiting: list[ToolCall] = field(default_factory=list)
    """The calls that wait for a person. `resume(thread_id, approve=result.waiting)` allows exactly these."""
    interrupt: Any = None
    """The value of the `interrupt` that paused the run, as your code gave it."""
    history: list[dict[str, Any]] = field(default_factory=list)
    attachments: list[dict[str, Any]] = field(default_factory=list)
    traces: list[dict[str, str]] = field(default_factory=list)
    """Digests of its `once` calls. `messages` carries them, so that a later turn does not repeat one."""

    passed_over: list[Claim] = field(default_factory=list)
    """Under `max_error`, the claims of the other sources that were heard, each with its own `doubt`."""
    weighed_calls: list[CallClaim] = field(default_factory=list)
    """The claims of the calls that were made or that wait, if `max_error` covers them. `claims` has these too."""

    def __post_init__(self) -> None:
        if isinstance(self.reflection, dict):  # A strict checkpointer gives back the parts as plain data.
            hints = get_type_hints(Result)
            for name in (each.name for each in dataclasses.fields(self) if each.name not in ("output", "interrupt")):
                object.__setattr__(self, name, TypeAdapter(hints[name]).validate_python(getattr(self, name)))
        object.__setattr__(self, "attempts", Attempts(self.attempts))

    @property
    def ok(self) -> bool:
        """Whether the status is `success`."""
        return self.status is Status.SUCCESS

    @property
    def best(self) -> Attempt | None:
        """The attempt that `output`, `status` and `score` describe."""
        return reported(self.attempts) if self.attempts else None

    @property
    def claims(self) -> list[Claim]:
        """What in the result can be right or wrong, each with how sure it is: the answer, and then the calls.

        Where `max_error` bounds a record's fields, those stand in place of the answer.
        """
        if self.text is None:
            return [*self.weighed_calls]
        if any(claim.max_error for claim in self.fields.values()):
            return [*self.fields.values(), *self.weighed_calls]
        weighed = self.best.claim if self.best and self.source != "person" else None
        told = {name: getattr(self, name) for name in ("source", "confidence", "ok", "needs_review", "doubt")}
        return [(weighed or Claim()).but(value=self.output, **told), *self.weighed_calls]

    @functools.cached_property
    def fields(self) -> dict[str, FieldClaim]:
        """Under `max_error`, the claim of each field of a record that passed the checks, by its key."""
        claims = self.best.fields if self.best else []
        if not self.attempts and self.entry and self.text is not None:  # A job gave it back from the ledger.
            claims = claims_of(StoredRun.of(self.entry))
            if any(claim.max_error for claim in claims):
                return {claim.key: claim for claim in claims}
        if self.source != "person" and any(claim.max_error for claim in claims):
            return {claim.key: claim for claim in claims}
        whole = {"ok": self.ok, "needs_review": self.needs_review, "doubt": self.doubt}
        return {claim.key: claim.but(**whole) for claim in claims}

    @property
    def unsure(self) -> list[str]:
        """The keys of the claims that are not `ok`."""
        return [claim.key for claim in self.claims if not claim.ok]

    @property
    def abstained(self) -> bool:
        """Whether the answer is that the sources do not tell. `checks.grounded` and `checks.citations` allow that."""
        if self.best is None:
            return bool(self.entry and self.entry.get("abstained") and self.source != "person")
        return bool(self.best.grounding and self.best.grounding.abstained)

    @property
    def citations(self) -> list[Citation]:
        """Under `checks.grounded`, each supported statement with its passages, in the answer's order."""
        return [citation for statement in self._statements for citation in statement.citations]

    @property
    def unsupported(self) -> list[str]:
        """The statements that `checks.grounded` found no support for."""
        return [statement.text for statement in self._statements if statement.fault]

    @property
    def _statements(self) -> list[Statement]:
        return self.best.grounding.statements if self.best and self.best.grounding else []

    @property
    def steps(self) -> list[StepResult]:
        """The tool calls of all its attempts, without the failed ones that a later call made good."""
        return [
            step for step in all_steps(self.attempts, self.attempts[-1].steps if self.attempts else ()) if step.tool
        ]

    @property
    def messages(self) -> list[BaseMessage]:
        """The conversation, for the next run's `history=`: up to this task, its tool calls and its answer."""
        asked = HumanMessage(content_of(self.task, self.attachments), response_metadata=carrying(self.traces))
        answer = [AIMessage(self.text)] if self.text else []
        return [*map(restored, self.history), asked, *as_messages(self.steps), *answer]

    @property
    def recalled(self) -> list[str]:
        """The ids of the entries that the run drew on. `memories` has their text."""
        return list(dict.fromkeys(memory.id for memory in self.memories))

    @property
    def question(self) -> str | None:
        """What a paused run asks. Reply with `Agent.resume(result.thread_id, ...)`."""
        return self.reflection.question

    @property
    def why(self) -> str:
        """In a few words, what kept the run from success."""
        if self.ok:
            return ""
        declined = [issue.message for issue in self.reflection.issues if issue.kind is IssueKind.DECLINED]
        causes = [self.question, *declined, self.doubt, self.best and self.best.feedback, *self.errors[-1:]]
        causes += [issue.message for issue in self.reflection.issues]
        return clip(next((cause for cause in causes if isinstance(cause, str) and cause), ""), 1000)

    def unwrap(self) -> T:
        """The output, or `RunFailedError` unless the run is `ok`."""
        if not self.ok or (self.output is None and self.text is None):  # `null` may fit the output type.
            raise RunFailedError(self)
        return cast(T, self.output)

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON values. Its "messages" can be given as `history=`."""
        more = {"claims": _claims_as_json(self.claims), "unsure": self.unsure}
        more |= {"abstained": self.abstained, "citations": as_json(self.citations)}
        more["messages"] = list(map(stored, self.messages))
        return self._as_json() | more

    def _as_json(self) -> dict[str, Any]:
        """Without the conversation, which would otherwise be in each of its own messages again."""
        names = [each.name for each in dataclasses.fields(self) if each.name not in ("history", "attachments")]
        fields = {name: as_json(getattr(self, name)) for name in names}
        if self.entry:  # It repeats the run's sources and history, which must not travel on in every message.
            fields["entry"].pop("evidence", None)
            fields["entry"].pop(WEIGHED_CALLS, None)
            fields["entry"].pop(WEIGHED_FIELDS, None)
        fields["weighed_calls"] = _claims_as_json(self.weighed_calls)
        fields["usage"]["total_tokens"] = self.usage.total_tokens
        return {"ok": self.ok, **fields, "recalled": self.recalled, "question": self.question}

    def to_dataframe(self) -> "DataFrame":
        """A row for each attempt. It needs pandas."""
        return self.attempts.to_dataframe()

    def _repr_html_(self) -> str:
        from reflectory.display.pages import result_html

        return result_html(self)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        try:
            output = clip(repr(self.output), 200)
        except Exception:  # Such as an int with more digits than Python will print.
            output = f"<{type(self.output).__name__}>"
        return f"Result(status='{self.status}', stop_reason='{self.stop_reason}', score={self.score}, output={output})"

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.summary, self.text, self.why]))


class Results(list[Result[T]], Generic[T]):
    """The results of a batch, in the order of its tasks."""

    _origin: Any = None  # The results as they came, and the index of the pandas object that held their tasks.

    def to_dataframe(self, rows: Literal["runs", "attempts"] = "runs") -> "DataFrame":
        """A row for each run, or for each attempt of every run. It needs pandas."""
        from reflectory.display.frames import results_frame

        return results_frame(self, rows)

    def _repr_html_(self) -> str:
        from reflectory.display.pages import results_html

        return results_html(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """A notebook saves this beside the HTML, so it is bounded too."""
        printer.text(f"Results({sum(result.ok for result in self)} of {len(self)} ok)")
        for result in self[:20]:
            printer.text(f"\n  {result!r}")


def _claims_as_json(claims: Sequence[Claim]) -> Any:
    """Without a call's shape, which is of use only to the ledger."""
    return [{name: as_json(value) for name, value in claim if name not in ("shape", "traits")} for claim in claims]


def outcome(message: Any) -> Result[Any]:
    """The result of the run that wrote this message, as `agent.graph` and `ReflectionMiddleware` add one."""
    metadata = message.get("response_metadata") if isinstance(message, Mapping) else None
    kept = (metadata or getattr(message, "response_metadata", None) or {}).get(METADATA_KEY)
    if not isinstance(kept, Mapping):
        raise UsageError(
            f"This {type(message).__name__} holds no result. Give the message that the agent added, "
            'usually state["messages"][-1].'
        )
    result = from_dict(kept)
    return retyped(result, OUTPUT_TYPES.get(kept.get("output_type", "")))


def as_metadata(result: Result[Any], output_type: str) -> dict[str, Any]:
    """What `outcome` reads from a message's `response_metadata`."""
    return {METADATA_KEY: result._as_json() | {"output_type": output_type}} | carrying(result.traces)


def from_dict(fields: Mapping[str, Any]) -> Result[Any]:
    return _STORED.validate_python(dict(fields))


def failed(task: object, cause: str) -> Result[Any]:
    """The result of a task that could not be run at all."""
    summary = LABELS[Status.FAILURE]
    reflection = Reflection(stop_reason=StopReason.ERROR, summary=summary)
    return Result(task=str(task), summary=summary, errors=[cause], reflection=reflection)


def retyped(result: Result[Any], adapter: TypeAdapter[Any] | None) -> Result[Any]:
    """Outputs that were stored as JSON, parsed again from the text that passed the type."""
    if adapter is None or not result.attempts:
        return result
    attempts = Attempts(result.attempts)
    for index, attempt in enumerate(attempts):
        if attempt.output is not None and attempt.text is not None:
            with contextlib.suppress(ValueError):  # The type has changed since. The JSON is still of use.
                attempts[index] = attempt.model_copy(update={"output": as_typed(attempt.text, adapter)})
    return dataclasses.replace(result, attempts=attempts, output=reported(attempts).output)


_STORED: TypeAdapter[Result[Any]] = TypeAdapter(Result[Any])
