"""OpenTelemetry spans for a run, its attempts, and their model calls, tool calls and checks.

They are made once the host has set a tracer provider. Until then nothing of OpenTelemetry is imported.
"""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Concatenate, ParamSpec

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.errors import GraphBubbleUp

from reflectory.ledger.errors import UsageError
from reflectory.ledger.redaction import scrub
from reflectory.nodes.attempts.records import Status, StepResult
from reflectory.nodes.checks.protocol import Check, Verdict
from reflectory.nodes.plans.plan import Step
from reflectory.nodes.runtime.jobs import Job
from reflectory.nodes.runtime.run import Run, Update
from reflectory.nodes.state import sureness_of
from reflectory.nodes.values import as_json

P = ParamSpec("P")
_Told = dict[str, Any]

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_OF_NO_ATTEMPT = ("recall", "choose", "weigh", "summarize", "record", "ask")
_MOST_OPEN = 10_000  # A run that is dropped between two nodes is never seen again.
_ROLES = {"human": "user", "ai": "assistant"}
_PROVIDERS = {  # From LangChain's names to the convention's, where they differ.
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "mistralai": "mistral_ai",
    "xai": "x_ai",
}
_TOOL: ContextVar[Any] = ContextVar("reflectory_tool_span", default=None)


@dataclass
class _Spans:
    """A run's open spans. They outlast a node, and the state, which is stored, cannot hold them."""

    run: Any
    attempt: Any = None
    tools: set[Any] = field(default_factory=set)


_OPEN: dict[str, _Spans] = {}
_INSIDE: ContextVar[_Spans | None] = ContextVar("reflectory_spans", default=None)


def node(run: Run, name: str, job: Job[Update]) -> Job[Update]:
    """The job of the node `name`, within the spans of its run and its attempt."""
    trace = sys.modules.get("opentelemetry.trace")
    if trace is None or isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return job
    run_id = run.state.request.run_id
    # A review has no id. A paused run has ended its span, and gets a new one with the work that follows the reply.
    begins = name == "recall" or (run_id and name not in ("ask", "approve"))
    return _traced(run, name, job) if begins or run_id in _OPEN else job


def _traced(run: Run, name: str, job: Job[Update]) -> Job[Update]:
    request, agent = run.state.request, run.setup.name
    key = request.run_id or f"unnamed {id(run)}"
    if key not in _OPEN:
        about: _Told = {"gen_ai.agent.name": agent, "gen_ai.conversation.id": request.thread_id}
        about |= _content(run, "gen_ai.input.messages", lambda: [_message(HumanMessage(run.state.task))])
        _OPEN[key] = _Spans(_start("invoke_agent", agent, None, about))
        if len(_OPEN) > _MOST_OPEN:
            _close(next(iter(_OPEN)), {})
    spans = _OPEN[key]
    try:
        with _current(spans.run if name in _OF_NO_ATTEMPT else _attempt(run, spans), spans):
            update = yield from job
    except BaseException as error:
        _close(key, {}, error)
        raise
    if name == "recall" and key in _OPEN:
        _OPEN[update.get("request", request).run_id] = _OPEN.pop(key)
    if name == "decide" and spans.attempt:
        last = run.state.attempts[-1]
        told: _Told = {"reflectory.status": last.status.value, "reflectory.score": last.score}
        _end(spans.attempt, told, None if last.ok else next((issue.kind.value for issue in last.issues), None))
        spans.attempt = None
    return update


def recorded(run: Run) -> None:
    """End the run's span. A run is recorded when it ends, and when it pauses."""
    if (run_id := run.state.request.run_id) in _OPEN and (reflection := run.state.reflection):
        reason = reflection.stop_reason and reflection.stop_reason.value
        told: _Told = {"reflectory.status": reflection.status.value, "reflectory.stop_reason": reason}
        best = next((each.text for each in reversed(run.state.attempts) if each.ok), None)
        told |= _content(run, "gen_ai.output.messages", lambda: best and [_message(AIMessage(best), "stop")])
        told |= {"reflectory.attempts": len(run.state.attempts), "reflectory.tokens": run.usage.total_tokens}
        if run.state.attempts:
            sureness = sureness_of(run.state)
            told |= {f"reflectory.{name}": sureness[name] for name in ("source", "confidence", "needs_review")}
        waits = reason in ("needs_input", "unsure")
        _close(run_id, told, None if reflection.status is Status.SUCCESS or waits else reason)


def model_call(sent: Any, outcome: BaseMessage | BaseException, counts: Any = None) -> None:
    """The span of a `Sent` request that has just ended, with the `Counts` that its reply reported."""
    if (spans := _OPEN.get(sent.run.state.request.run_id)) is None:
        return
    about: _Told = {"gen_ai.request.model": sent.model, "reflectory.phase": sent.phase}
    provider = "aws.bedrock" if sent.service.is_bedrock else sent.service.provider or "unknown"
    about["gen_ai.provider.name"] = _PROVIDERS.get(provider, provider)
    about |= _content(sent.run, "gen_ai.input.messages", lambda: [_message(each) for each in sent.messages])
    span = _start("chat", sent.model, _parent(sent.run, spans), about, kind="CLIENT", began=sent.began)
    if isinstance(outcome, BaseException):
        return _end(span, {}, outcome)
    said = outcome.response_metadata
    ending = next((str(said[key]) for key in ("finish_reason", "stop_reason", "done_reason") if said.get(key)), None)
    told: _Told = {"gen_ai.usage.input_tokens": counts and counts.read}
    told |= {"gen_ai.usage.output_tokens": counts and counts.written}
    told |= {"gen_ai.response.model": said.get("model_name"), "gen_ai.response.finish_reasons": ending and [ending]}
    _end(span, told | _content(sent.run, "gen_ai.output.messages", lambda: [_message(outcome, ending or "stop")]))


def tool_begun(run: Run, step: Step) -> Any:
    """The span to give to `tool_ended`, or None."""
    if not (step.tool and (spans := _OPEN.get(run.state.request.run_id))):
        return None
    about: _Told = {"gen_ai.tool.name": step.tool, "gen_ai.tool.call.id": getattr(step, "call_id", None) or step.id}
    spans.tools.add(span := _start("execute_tool", step.tool, _parent(run, spans), about))
    _TOOL.set(span)
    return span


def tool_ended(run: Run, span: Any, result: StepResult) -> None:
    if span and (spans := _OPEN.get(run.state.request.run_id)):
        spans.tools.discard(span)
        told = _content(run, "gen_ai.tool.call.arguments", lambda: result.args)
        told |= _content(run, "gen_ai.tool.call.result", lambda: result.output)
        _end(span, told, result.error.kind.value if result.error else None)


def in_tool(call: Callable[P, Job[Any]]) -> Callable[P, Job[Any]]:
    """Decorates the job that calls a tool, so that the spans which the tool makes fall under its own."""

    def within(span: Any, job: Job[Any]) -> Job[Any]:
        with _current(span, _INSIDE.get()):
            return (yield from job)

    @functools.wraps(call)
    def calling(*args: P.args, **options: P.kwargs) -> Job[Any]:
        span, job = _TOOL.get(), call(*args, **options)
        return within(span, job) if span and span.is_recording() else job

    return calling


def check(
    call: Callable[Concatenate[Run, Check, P], Job[Verdict]],
) -> Callable[Concatenate[Run, Check, P], Job[Verdict]]:
    """Decorates the job that calls a check."""

    def within(run: Run, spans: _Spans, name: str, job: Job[Verdict]) -> Job[Verdict]:
        span = _start(None, f"check {name}", _parent(run, spans), {"gen_ai.evaluation.name": name})
        try:
            with _current(span, spans):
                verdict = yield from job
        except BaseException as error:
            _end(span, {}, error)
            raise
        told: _Told = {"gen_ai.evaluation.score.value": verdict.score}
        told |= {"gen_ai.evaluation.score.label": "pass" if verdict.passed else "fail"}
        _end(span, told | _content(run, "gen_ai.evaluation.explanation", lambda: verdict.feedback or None))
        return verdict

    def calling(run: Run, made: Check, /, *args: P.args, **options: P.kwargs) -> Job[Verdict]:
        spans, job = _OPEN.get(run.state.request.run_id), call(run, made, *args, **options)
        return within(run, spans, made.name, job) if spans else job

    return calling


def _attempt(run: Run, spans: _Spans) -> Any:
    if spans.attempt is None:
        about: _Told = {
            "reflectory.attempt": len(run.state.attempts) + 1,
            "reflectory.strategy": run.state.pending.strategy.value,
        }
        spans.attempt = _start(None, "attempt", spans.run, about)
    return spans.attempt


def _parent(run: Run, spans: _Spans) -> Any:
    """Within a node, the current span, which may be a tool's or a check's. The middleware works between nodes."""
    return None if _INSIDE.get() is spans else _attempt(run, spans)


@contextlib.contextmanager
def _current(span: Any, spans: _Spans | None) -> Iterator[None]:
    from opentelemetry import trace

    token = _INSIDE.set(spans)
    try:  # An exception's message may hold anything, so only its type is told.
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            yield
    finally:
        _INSIDE.reset(token)


def _start(
    operation: str | None, name: str, parent: Any, about: _Told, kind: str = "INTERNAL", began: int | None = None
) -> Any:
    from opentelemetry import trace

    return trace.get_tracer("reflectory").start_span(
        f"{operation} {name}" if operation else name,
        context=parent and trace.set_span_in_context(parent),
        kind=trace.SpanKind[kind],
        attributes=_known({"gen_ai.operation.name": operation, **about}),
        start_time=began,
    )


def _end(span: Any, told: _Told, fault: BaseException | str | None = None) -> None:
    from opentelemetry import trace

    if isinstance(fault, BaseException):  # A pause or a cancellation is no fault.
        fault = type(fault).__name__ if isinstance(fault, Exception) and not isinstance(fault, GraphBubbleUp) else None
    span.set_attributes(_known({**told, "error.type": fault}))
    if fault:
        span.set_status(trace.StatusCode.ERROR)
    span.end()


def _close(key: str, told: _Told, fault: BaseException | str | None = None) -> None:
    if spans := _OPEN.pop(key, None):
        for span in filter(None, [*spans.tools, spans.attempt]):
            _end(span, {})
        _end(spans.run, {"reflectory.run_id": key, **told}, fault)


def _known(told: _Told) -> _Told:
    return {name: value for name, value in told.items() if value is not None}


def _content(run: Run, name: str, value: Callable[[], Any]) -> _Told:
    if os.environ.get(_CAPTURE, "").lower() not in ("true", "span_only", "span_and_event"):
        return {}
    try:
        told = scrub(as_json(value()), secrets=run.setup.policy.redact or True, ours="role type finish_reason")
    except UsageError:  # The user's own redaction failed, which the run reports.
        return {}
    return {name: told if isinstance(told, str | None) else json.dumps(told, ensure_ascii=False)}


def _message(message: BaseMessage, ending: str | None = None) -> _Told:
    parts: list[_Told] = [{"type": "text", "content": str(message.text)}] if message.text else []
    for call in getattr(message, "tool_calls", ()):
        parts.append({"type": "tool_call", "id": call["id"], "name": call["name"], "arguments": call["args"]})
    if isinstance(message, ToolMessage):
        parts = [{"type": "tool_call_response", "id": message.tool_call_id, "response": str(message.text)}]
    return _known({"role": _ROLES.get(message.type, message.type), "parts": parts, "finish_reason": ending})
