"""The metered model call: it fits the budget, has a time limit, is counted, and names what is wrong with a reply."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from reflectory.ledger.text import clip, estimate
from reflectory.nodes.data.attempts import Exchange, IssueKind
from reflectory.nodes.data.errors import BudgetError, CutStreamError, OverflowedError, ReplyError
from reflectory.nodes.data.limits import MAX_OUTPUT_CHARS
from reflectory.nodes.data.values import well_formed
from reflectory.nodes.llm import failures
from reflectory.nodes.llm.parsing import json_object, without_reasoning
from reflectory.nodes.llm.speaker import Speaker
from reflectory.nodes.runtime.jobs import Call, Job, Sleep, check_stop
from reflectory.nodes.runtime.run import Run

T = TypeVar("T")
Prompt = Callable[[int], list[BaseMessage]]  # Takes the tokens that it may fill.

_SMALLEST_REPLY = 8
_REPLY_SHARE = 0.2
_CUT = {"length", "max_tokens", "max_output_tokens", "incomplete", "model_context_window_exceeded"}
_REFUSED = {"content_filter", "refusal", "safety"}
_BLAME = {
    "schema": r"response_format|schema|grammar",
    "grammar": r"grammar",
    "sampling": r"temperature|top_[kp]|min_p|seed|penalty",
    "length": r"max_(?:completion_)?tokens",
}


@dataclass(frozen=True)
class Reply:
    text: str
    cut: bool = False


def call_model(
    run: Run,
    speaker: Speaker,
    prompt: Prompt,
    *,
    phase: str,
    schema: dict[str, Any] | None = None,
    variation: int = 0,
    grammar: str = "",
    share: float = 1.0,
    on_token: Callable[[str], None] | None = None,
) -> Job[Reply]:
    """One reply. A refused option or an overflow costs one more request; any other error is raised."""
    room = int(run.room(phase) * share)
    messages = prompt(int(room * (1 - _REPLY_SHARE)))
    dropped: set[str] = set()
    compressed = False
    while True:
        size = size_of(messages)
        if size + _SMALLEST_REPLY > room:
            raise BudgetError(f"it needs about {size} tokens and may use {max(room, 0)}. Raise Limits(tokens=...).")
        features = speaker.features(schema=schema, variation=variation, reply_tokens=room - size, grammar=grammar)
        features = {name: options for name, options in features.items() if name not in dropped}
        seconds = run.time_for(phase)
        options = speaker.options(features.values(), seconds=seconds, streaming=bool(on_token or _shown(run, phase)))
        try:
            message = yield _request(speaker.model, messages, _config(run, phase), options, seconds, on_token)
        except Exception as error:
            if failures.is_overflow(error):
                window = failures.window_of(error) or size
                shorter = messages if compressed else prompt(min(size // 2, int(window * 0.6)))
                if size_of(shorter) >= size:
                    raise OverflowedError(
                        "the prompt overflows the model's context window and cannot be compressed further. "
                        f"Shorten the task or use a model with a larger window. ({failures.describe(error)})"
                    ) from error
                messages, compressed = shorter, True
            elif blamed := _blamed(error, set(features)):
                dropped |= blamed
            elif isinstance(error, IncompleteStreamError):
                run.charge(phase, size, 0, estimated=True)
                raise CutStreamError(f"the reply was truncated. {error}") from error
            else:
                run.charge(phase, 0, 0)
                if speaker.openai and isinstance(error, IndexError):
                    raise ReplyError("the server's reply was empty: it had no choices") from error
                raise
        else:
            speaker.refused |= dropped
            return _read(run, phase, messages, message)


def call_for_json(
    run: Run,
    speaker: Speaker,
    prompt: Prompt,
    read: Callable[[dict[str, Any]], T],
    *,
    phase: str,
    schema: dict[str, Any],
    variation: int = 0,
) -> Job[T]:
    """A structured reply in at most two calls. `read` raises `ValueError` for one that will not do."""
    correction: list[BaseMessage] = []

    def corrected(room: int) -> list[BaseMessage]:
        return [*prompt(room - size_of(correction)), *correction]

    for last in (False, True):
        try:
            reply = yield from call_model(run, speaker, corrected, phase=phase, schema=schema, variation=variation)
        except Exception as error:
            issue = failures.issue_from(error, phase)
            pause = issue.retry_after or 0.2
            passing = issue.kind is IssueKind.TRANSIENT_ERROR and not isinstance(error, TimeoutError)
            if last or phase == "plan" or not passing or pause >= run.seconds_left:  # A plan waits in `decide`.
                raise
            yield Sleep(pause)
            continue
        try:
            if reply.cut:
                raise ValueError("The reply was truncated before its end. Keep it short.")
            return read(json_object(reply.text))
        except ValueError as error:
            problem = str(error)
        again = run.setup.prompts.render("unreadable", problem=problem)
        correction = [AIMessage(clip(reply.text, 1000) or "…"), HumanMessage(again)]
    raise ReplyError(f"no usable reply in two calls. {problem}")


def size_of(messages: list[BaseMessage]) -> int:
    return sum(estimate(message.text) + 4 for message in messages)


def _shown(run: Run, phase: str) -> bool:
    return phase == "answer" and run.live.show_drafts


def _config(run: Run, phase: str) -> RunnableConfig:
    """Callbacks and metadata come from the node's own config, which is in effect during the call."""
    hidden = [] if _shown(run, phase) else [TAG_NOSTREAM]
    return {"tags": [*run.config.get("tags", ()), f"reflectory:{phase}", *hidden]}


def _request(
    model: Any,
    messages: list[BaseMessage],
    config: RunnableConfig,
    options: dict[str, Any],
    seconds: float,
    on_token: Callable[[str], None] | None,
) -> Call:
    if on_token is None:
        invoke, ainvoke = (functools.partial(fn, messages, config, **options) for fn in (model.invoke, model.ainvoke))
        return Call(invoke, ainvoke, seconds)
    chunks: list[Any] = []

    def take(chunk: Any) -> None:
        check_stop()
        chunks.append(chunk)
        if chunk.text:
            on_token(str(chunk.text))

    def joined() -> Any:
        return chunks[0] + chunks[1:] if len(chunks) > 1 else next(iter(chunks), AIMessage(""))

    def stream() -> Any:
        for chunk in model.stream(messages, config, **options):
            take(chunk)
        return joined()

    async def astream() -> Any:
        async for chunk in model.astream(messages, config, **options):
            take(chunk)
        return joined()

    return Call(stream, astream, seconds)


def _blamed(error: Exception, used: set[str]) -> set[str]:
    """The optional features that may have made the server refuse the request."""
    status, text = failures.status_of(error), failures.describe(error)
    named = {name for name in used if re.search(_BLAME[name], text, re.I)}
    if status in (400, 422):
        return named or used
    return named if status in (500, 501) else set()


def _read(run: Run, phase: str, messages: list[BaseMessage], message: Any) -> Reply:
    if not isinstance(message, BaseMessage):
        message = AIMessage(str(message))
    raw = well_formed(str(message.text))
    usage = getattr(message, "usage_metadata", None) or {}
    if usage.get("input_tokens") or usage.get("output_tokens"):
        run.charge(phase, usage["input_tokens"], usage["output_tokens"])
    else:
        run.charge(phase, size_of(messages), estimate(raw), estimated=True)
    if len(raw) > MAX_OUTPUT_CHARS:
        raise ReplyError(f"the reply has {len(raw):,} characters and the limit is {MAX_OUTPUT_CHARS:,}")
    run.exchanges.append(Exchange(phase=phase, messages=[(m.type, str(m.text)) for m in messages], reply=raw))
    names = ("finish_reason", "stop_reason", "done_reason", "status")
    endings = {str(message.response_metadata.get(name)).lower() for name in names}
    blocks = [block for block in message.content if isinstance(block, dict)] if not raw else []
    refusal = message.additional_kwargs.get("refusal") or next((b["refusal"] for b in blocks if "refusal" in b), "")
    if refusal or endings & _REFUSED:
        raise ReplyError(f"the model refused: {refusal or ', '.join(endings & _REFUSED)}")
    return Reply(without_reasoning(raw), cut=bool(endings & _CUT))
