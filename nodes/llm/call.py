"""The metered model call: it fits the budget, has a time limit, is counted, and names what is wrong with a reply."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.constants import TAG_NOSTREAM

from reflectory.ledger.text import clip
from reflectory.nodes.data.attempts import IssueKind
from reflectory.nodes.data.errors import BudgetError, ReplyError
from reflectory.nodes.data.model import Model
from reflectory.nodes.llm import abilities, failures
from reflectory.nodes.llm.meter import Sent, size_of
from reflectory.nodes.llm.parsing import json_object
from reflectory.nodes.llm.replies import Reply
from reflectory.nodes.runtime.jobs import Call, Job, Sleep, check_stop
from reflectory.nodes.runtime.run import Run

T = TypeVar("T")
Prompt = Callable[[int], list[BaseMessage]]  # Takes the tokens that it may fill.

_SMALLEST_REPLY = 8
_REPLY_SHARE = 0.2
_BLAME = {
    "schema": r"response_format|schema|grammar",
    "grammar": r"grammar",
    "sampling": r"temperature|top_[kp]|min_p|seed|penalty",
    "length": r"max_(?:completion_)?tokens",
}


def call_model(
    run: Run,
    model: Model,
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
        features = abilities.features(
            model, schema=schema, variation=variation, reply_tokens=room - size, grammar=grammar
        )
        features = {name: options for name, options in features.items() if name not in dropped}
        seconds = run.time_for(phase)
        streaming = bool(on_token or _shown(run, phase))
        options = abilities.options(model, features.values(), seconds=seconds, streaming=streaming)
        sent = Sent(run, phase, messages, model.name, model.provider)
        try:
            message = yield _request(model.chat, messages, _config(run, phase), options, seconds, on_token)
        except Exception as error:
            if not compressed and (shorter := refitted(prompt, messages, error)):
                messages, compressed = shorter, True
            elif not failures.is_overflow(error) and (blamed := _blamed(error, set(features))):
                dropped |= blamed
            else:
                sent.failed(error)
                if model.openai and isinstance(error, IndexError):
                    raise ReplyError("the server's reply was empty: it had no choices") from error
                raise
        else:
            model.refused.update(dropped)
            if (reply := sent.answered(message)).error:
                raise reply.error
            return reply


def refitted(prompt: Prompt, messages: list[BaseMessage], error: Exception) -> list[BaseMessage] | None:
    """A shorter prompt, if the error says that this one was too long and there is something to leave out."""
    if not failures.is_overflow(error):
        return None
    size = size_of(messages)
    shorter = prompt(min(size // 2, int((failures.window_of(error) or size) * 0.6)))
    return shorter if size_of(shorter) < size else None


def call_for_json(
    run: Run,
    model: Model,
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
            reply = yield from call_model(run, model, corrected, phase=phase, schema=schema, variation=variation)
        except Exception as error:
            issue = failures.issue_from(error, phase)
            pause = issue.retry_after or 0.2
            passing = issue.kind is IssueKind.TRANSIENT_ERROR and not isinstance(error, TimeoutError)
            if last or phase == "plan" or not passing or pause >= run.seconds_left:  # A plan waits in `decide`.
                raise
            yield Sleep(pause)
            continue
        try:
            if reply.flaw:
                raise ValueError(reply.flaw)
            return read(json_object(reply.text))
        except ValueError as error:
            problem = str(error)
        again = run.setup.prompts.render("unreadable", problem=problem)
        correction = [AIMessage(clip(reply.text, 1000) or "…"), HumanMessage(again)]
    raise ReplyError(f"no usable reply in two calls. {problem}")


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
