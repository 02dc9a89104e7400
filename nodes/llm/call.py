"""The metered model call: it fits the budget, has a time limit, is counted, and names what is wrong with a reply."""

from __future__ import annotations  # Or those of the inner functions are worked out at every call.

import contextvars
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook
from langgraph.constants import TAG_NOSTREAM

from reflectory.ledger.text import clip, estimate
from reflectory.nodes.attempts.records import IssueKind
from reflectory.nodes.llm import abilities, caching, failures, outgoing, reasoning, refusals, services
from reflectory.nodes.llm.caps import SMALLEST_REPLY, Cap, cap_for
from reflectory.nodes.llm.meter import Sent, size_of
from reflectory.nodes.llm.parsing import json_object
from reflectory.nodes.llm.replies import MALFORMED, TRUNCATED, Reply
from reflectory.nodes.plans import arguments
from reflectory.nodes.runtime.errors import BudgetError, NoToolsError, ReplyError
from reflectory.nodes.runtime.jobs import Call, Job, Sleep, TimeLimitError, adrive, check_stop, drive
from reflectory.nodes.runtime.model import Model, Options
from reflectory.nodes.runtime.run import Run

T = TypeVar("T")
Prompt = Callable[[int], list[BaseMessage]]  # Takes the tokens that it may fill.

REFITS = 3
_REPLY_SHARE = 0.2
_HANG_UP_SECONDS = 0.25  # A client's own time-out follows ours, so that a late call always ends in the same error.


class _Halter(BaseCallbackHandler):
    """Ends a streamed reply at its next token once nobody waits for it. Ollama streams every reply."""

    run_inline = True
    ignore_chat_model = True  # That skips only the call's start, for which LangChain would print the whole prompt.

    def on_llm_new_token(self, *args: Any, **more: Any) -> None:
        check_stop()


# A handler in the call's config would take the place of the parent's. One in this variable joins them.
_HALTER: contextvars.ContextVar[_Halter | None] = contextvars.ContextVar("reflectory_halter", default=None)
register_configure_hook(_HALTER, inheritable=False)


@dataclass(frozen=True)
class _Request:
    run: Run
    phase: str
    messages: list[BaseMessage]
    wanted: Options
    on_token: Callable[[str], None] | None
    tools: Sequence[BaseTool]
    read: int
    """The tokens of the messages and of the tools' descriptions."""
    room: int
    """The tokens that are left for the reply."""
    afresh: bool
    """LangChain's cache may not answer it."""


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
    again: bool = False,
    share: float = 1.0,
    on_token: Callable[[str], None] | None = None,
) -> Job[Reply]:
    """One reply. A refused option or an overflow costs another request; any other error is raised.

    LangChain's cache answers only a first try: not a later attempt, a second sample, or a request that is made `again`.
    """
    afresh = again or second_sample or caching.is_retry(run)
    wanted = {"schema": schema, "variation": variation, "grammar": grammar, "second_sample": second_sample}
    wanted["odds"] = phase == "answer" and run.setup.bounds_answers
    described = sum(estimate(str(arguments.described(tool))) for tool in tools)
    room, refits = int(run.room(phase) * share) - described, 0
    messages = prompt(int(room * (1 - _REPLY_SHARE)))
    while True:
        if (size := size_of(messages)) + SMALLEST_REPLY > room:
            needed, left = size + described, max(room + described, 0)
            raise BudgetError(f"it needs about {needed} tokens and may use {left}. Raise Limits(tokens=...).")
        request = _Request(run, phase, messages, wanted, on_token, tools, size + described, room - size, afresh)
        try:
            reply = yield from _asked(request, model, {})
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
            asking = call_model(run, model, corrected, phase=phase, schema=schema, variation=variation, again=last)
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
        if bound:
            bound = model.bound | bound
            model = replace(model, bound=bound, service=services.of_chat(model.bare, bound))
        return (yield from _negotiated(request, model))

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
    sent = Sent(request.run, request.phase, request.messages, model.name, model.service, provider)
    used, shown = abilities.features(model, **request.wanted), reasoning.Shown(request.messages)
    if request.tools:
        known = request.run.setup.tools
        tools = outgoing.tools_for(request.tools, known)
        shown = reasoning.shown_to(model, outgoing.messages_for(model.bare, request.messages, known), request.tools)
        model = abilities.with_tools(model, tools)
    refused: set[str] = set()
    suspects: set[str] = set()
    while True:
        try:
            unseen = shown.reasoning_tokens
            cap = cap_for(request.run, model, request.read + unseen, request.room - unseen)
            message = yield _call(request, model, shown.messages, used, cap)
        except BudgetError as error:
            return Reply("", error=error)
        except Exception as error:
            if request.tools and refusals.is_of_tools(error):
                raise NoToolsError(failures.describe(error)) from error
            if refusals.is_of_reasoning(error):
                plain = reasoning.shown_to(model, shown.messages, request.tools, keep=False)
                if plain.messages != shown.messages:
                    shown = plain
                    continue
            if request.tools and refusals.is_of_a_written_call(error):
                sent.failed(error)
                return Reply("", flaw=MALFORMED)
            if named := refusals.named(error, used):
                refused |= named
            elif cap.adapts_to(error):
                continue
            elif cap.is_named_in(error):
                return Reply("", error=cap.refusal(error))
            elif not (suspects := refusals.suspected(error, used)):
                return _failed(sent, model, error)
            used = {name: options for name, options in used.items() if name not in refused | suspects}
        else:
            # A suspect is taken for refused only if leaving it out was what helped.
            model.refused.update((model.name, name) for name in refused | suspects)
            reply = sent.answered(shown.sealed(message))
            if reply.flaw == TRUNCATED and cap.spends_the_dollars:
                return replace(reply, error=cap.stop("it was truncated there"))
            return reply


def _failed(sent: Sent, model: Model, error: Exception) -> Reply:
    sent.failed(error)
    if isinstance(error, TimeLimitError):
        return Reply("", error=error)
    if model.client.provider and isinstance(error, IndexError):
        raise ReplyError("the server's reply was empty: it had no choices") from error
    raise error


def _call(request: _Request, model: Model, messages: list[BaseMessage], features: dict[str, Options], cap: Cap) -> Call:
    run, on_token, client = request.run, request.on_token, model.client
    shown, seconds = request.phase == "answer" and run.live.show_drafts, run.time_for(request.phase)
    timed = {} if "timeout" in model.bound else client.timed(model.bare, seconds + _HANG_UP_SECONDS)
    budget, returned = cap.options | timed, client.returning(model.bare, messages) if request.tools else {}
    options = abilities.options(model, [*features.values(), budget, returned], streaming=bool(on_token or shown))
    # A retry's reply takes the place of the one that failed. A second sample leaves the first one there.
    writes = not request.wanted["second_sample"]
    chat, use = caching.through_cache(model), caching.Use(reads=not request.afresh, writes=writes, budget=budget)
    # Callbacks and metadata come from the node's own config, which is in effect during the call.
    tags = [*run.config.get("tags", ()), f"reflectory:{request.phase}", *([] if shown else [TAG_NOSTREAM])]
    given = messages, RunnableConfig(tags=tags)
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

    scope: list[Any] = [(caching.USE, use)]
    if client.provider or client.blocks:
        scope.append((_HALTER, _Halter()))
    return Call(invoke, None if client.blocks else ainvoke, seconds, scope=scope)
