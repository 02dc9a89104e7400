"""The metered model call: it fits the budget, has a time limit, is counted, and names what is wrong with a reply."""

from __future__ import annotations  # Or those of the inner functions are worked out at every call.

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.constants import TAG_NOSTREAM

from reflectory.ledger.text import clip, estimate
from reflectory.nodes.attempts.records import IssueKind
from reflectory.nodes.llm import abilities, failures, outgoing
from reflectory.nodes.llm.meter import Sent, size_of
from reflectory.nodes.llm.parsing import json_object
from reflectory.nodes.llm.replies import MALFORMED, Reply
from reflectory.nodes.plans import arguments
from reflectory.nodes.runtime.errors import BudgetError, NoToolsError, ReplyError
from reflectory.nodes.runtime.jobs import Call, Job, Sleep, TimeLimitError, adrive, check_stop, drive
from reflectory.nodes.runtime.model import Model, Options
from reflectory.nodes.runtime.run import Run

T = TypeVar("T")
Prompt = Callable[[int], list[BaseMessage]]  # Takes the tokens that it may fill.

REFITS = 3
_SMALLEST_REPLY = 8
_REPLY_SHARE = 0.2
_NO_TOOLS = re.compile(
    r"(?:not|n't) support (?:the )?(?:tool|function)|(?:tool|function)[\w ]{0,20} (?:is|are) (?:not |un)supported"
    r"|support tool use|enable-auto-tool-choice|tools param requires|unsupported param(?:eter)?\W+tools"
    r"|unrecognized request arguments? supplied: tools",
    re.I,
)
_UNREADABLE_CALL = re.compile(r"pars(?:e|ing) tool call|tool_use_failed", re.I)  # llama.cpp, Ollama and Groq.
_BLAME = {
    "schema": r"(?<![a-z])format|schema|grammar|output_?config|structured output",
    "grammar": r"grammar",
    "odds": r"log_?probs",
    "sampling": r"temperature|top_[kp]|min_p|seed|penalty",
    "length": r"max_?(?:completion|output|new)?_?tokens|num_predict",
}


@dataclass(frozen=True)
class _Request:
    run: Run
    phase: str
    messages: list[BaseMessage]
    wanted: Options
    on_token: Callable[[str], None] | None
    tools: Sequence[BaseTool]


def call_model(
    run: Run,
    model: Model,
    prompt: Prompt,
    *,
    phase: str,
    tools: Sequence[BaseTool] = (),
    schema: dict[str, Any] | None = None,
    variation: int = 0,
    grammar: str = "",
    second_sample: bool = False,
    share: float = 1.0,
    on_token: Callable[[str], None] | None = None,
) -> Job[Reply]:
    """One reply. A refused option or an overflow costs another request; any other error is raised."""
    described = sum(estimate(str(arguments.described(tool))) for tool in tools)
    room, refits = int(run.room(phase) * share) - described, 0
    messages = prompt(int(room * (1 - _REPLY_SHARE)))
    while True:
        if (size := size_of(messages)) + _SMALLEST_REPLY > room:
            needed, left = size + described, max(room + described, 0)
            raise BudgetError(f"it needs about {needed} tokens and may use {left}. Raise Limits(tokens=...).")
        wanted = {"schema": schema, "variation": variation, "grammar": grammar, "reply_tokens": room - size}
        wanted |= {"second_sample": second_sample, "odds": phase == "answer" and run.setup.max_error is not None}
        try:
            reply = yield from _asked(_Request(run, phase, messages, wanted, on_token, tools), model, {})
        except Exception as error:
            if refits == REFITS or not (shorter := refitted(prompt, messages, error, described)):
                raise
            messages, refits = shorter, refits + 1
        else:
            if reply.error:
                raise reply.error
            return reply


def refitted(prompt: Prompt, messages: list[BaseMessage], error: Exception, fixed: int = 0) -> list[BaseMessage] | None:
    """A shorter prompt, if the error says that this one was too long and there is something to leave out."""
    if not failures.is_overflow(error):
        return None
    size, (counted, limit) = size_of(messages) + fixed, failures.sizes_in(error)
    # The server's count of this prompt says how far off our estimate is. Without one, leave a wide margin.
    room = size * limit / counted * 0.85 if 0 < limit < counted else min(size / 2, (limit or size) * 0.6)
    shorter = prompt(int(room) - fixed)
    return shorter if size_of(shorter) + fixed < size else None


def call_for_json(
    run: Run,
    model: Model,
    prompt: Prompt,
    read: Callable[[dict[str, Any]], T],
    *,
    phase: str,
    schema: dict[str, Any],
    variation: int = 0,
    first: Reply | None = None,
) -> Job[T]:
    """A structured reply in at most two calls, of which `first` may be one. `read` raises `ValueError` to refuse it."""
    correction: list[BaseMessage] = []

    def corrected(room: int) -> list[BaseMessage]:
        return [*prompt(room - size_of(correction)), *correction]

    for last in (False, True):
        try:
            asking = call_model(run, model, corrected, phase=phase, schema=schema, variation=variation)
            reply = first if first and not last else (yield from asking)
        except Exception as error:
            issue = failures.model_issue(error, phase)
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


def _asked(request: _Request, model: Model, bound: Options) -> Job[Reply]:
    """The user's wrappers retry and fall back as ever, while each model inside gets options that are its own."""
    model, run = abilities.chosen(model), request.run
    if not model.parts:
        return (yield from _negotiated(request, replace(model, bound=model.bound | bound) if bound else model))

    def stand_in(part: Model) -> Any:
        async def awaited(_: Any, **more: Any) -> Reply:
            return await adrive(_asked(request, part, more))

        return RunnableLambda(lambda _, **more: drive(_asked(request, part, more)), awaited, name=part.name)

    wrapper = abilities.around(model.chat, [stand_in(part) for part in model.parts])
    invoke, ainvoke = (functools.partial(fn, request.messages, **bound) for fn in (wrapper.invoke, wrapper.ainvoke))
    reply: Reply = yield Call(invoke, ainvoke, max(run.seconds_left, 0) + 0.1)  # Each request has its own limit.
    return reply


def _negotiated(request: _Request, model: Model) -> Job[Reply]:
    """The run's own limits come back as a reply's `error`, so that no wrapper tries again."""
    provider = "" if getattr(model.bare, "require_finish_signal", None) is False else model.client.provider
    sent = Sent(request.run, request.phase, request.messages, model.name, provider)
    try:
        paid_for = {"reply_tokens": min(request.wanted["reply_tokens"], sent.affordable())}
    except BudgetError as error:
        return Reply("", error=error)
    offered = abilities.features(model, **request.wanted | paid_for)
    used = dict(offered)
    if request.tools:
        known = request.run.setup.tools
        request = replace(request, messages=outgoing.messages_for(model.bare, request.messages, known))
        model = abilities.with_tools(model, outgoing.tools_for(request.tools, known))
    while True:
        try:
            message = yield _call(request, model, used)
        except BudgetError as error:
            return Reply("", error=error)
        except Exception as error:
            if request.tools and _NO_TOOLS.search(failures.describe(error)):
                raise NoToolsError(failures.describe(error)) from error
            if request.tools and _UNREADABLE_CALL.search(failures.describe(error)):
                sent.failed(error)
                return Reply("", flaw=MALFORMED)
            if blamed := _blamed(error, set(used)):
                used = {name: options for name, options in used.items() if name not in blamed}
                continue
            sent.failed(error)
            if isinstance(error, TimeLimitError):
                return Reply("", error=error)
            if model.client.provider and isinstance(error, IndexError):
                raise ReplyError("the server's reply was empty: it had no choices") from error
            raise
        model.refused.update((model.name, name) for name in offered.keys() - used.keys())
        return sent.answered(message)


def _call(request: _Request, model: Model, features: dict[str, Options]) -> Call:
    run, chat, on_token = request.run, model.chat, request.on_token
    shown = request.phase == "answer" and run.live.show_drafts
    options = abilities.options(model, features.values(), streaming=bool(on_token or shown))
    # Callbacks and metadata come from the node's own config, which is in effect during the call.
    tags = [*run.config.get("tags", ()), f"reflectory:{request.phase}", *([] if shown else [TAG_NOSTREAM])]
    given = request.messages, RunnableConfig(tags=tags)
    chunks: list[Any] = []

    def take(chunk: Any) -> None:
        check_stop()
        chunks.append(AIMessageChunk(content=chunk) if isinstance(chunk, str) else chunk)
        if on_token and chunks[-1].text:
            on_token(str(chunks[-1].text))

    def joined() -> Any:
        return chunks[0] + chunks[1:] if len(chunks) > 1 else next(iter(chunks), AIMessage(""))

    def invoke() -> Any:
        if on_token is None:
            return chat.invoke(*given, **options)
        for chunk in chat.stream(*given, **options):
            take(chunk)
        return joined()

    async def ainvoke() -> Any:
        if on_token is None:
            return await chat.ainvoke(*given, **options)
        async for chunk in chat.astream(*given, **options):
            take(chunk)
        return joined()

    return Call(invoke, None if model.client.blocks else ainvoke, run.time_for(request.phase))


def _blamed(error: Exception, used: set[str]) -> set[str]:
    """The optional features that may have made the server, or the client before it, refuse the request."""
    status, text = next(filter(None, map(failures.status_of, failures.chain(error))), None), failures.describe(error)
    named = {name for name in used if re.search(_BLAME[name], text, re.I)}
    if failures.is_overflow(error):
        return set()
    if status in (400, 422):
        return named or used
    return named if status in (403, 500, 501) or (not status and isinstance(error, ValueError | TypeError)) else set()
