"""One reply of the model inside `create_agent`, held to the same limits and rules as an `Agent`'s own calls."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.tools import BaseTool

from reflectory.adapters.capping import Capped
from reflectory.ledger.text import estimate
from reflectory.nodes.llm import caching, outgoing, reasoning
from reflectory.nodes.llm.meter import size_of
from reflectory.nodes.llm.replies import TRUNCATED, Reply
from reflectory.nodes.llm.watcher import WATCHER, Watcher, unheard
from reflectory.nodes.plans.arguments import described
from reflectory.nodes.runtime.jobs import Job, calling
from reflectory.nodes.values import as_text


def ask(
    watcher: Watcher, request: ModelRequest[Any], handler: Callable[..., Any], *, awaited: bool
) -> Job[ModelResponse[Any]]:
    """The run's model answers. That is a fallback, or the host's without retries of the client's own."""
    run, system = watcher.run, request.system_message
    messages = outgoing.with_attachments_placed(run.model.bare, request.messages)
    shown = reasoning.shown_to(run.model, messages, request.tools, system)
    read = size_of([*filter(None, [system]), *shown.messages]) + shown.reasoning_tokens
    read += sum(map(estimate, descriptions(request.tools)))
    use = caching.Use(reads=not caching.is_retry(run), writes=True, budget={})
    scope = [(WATCHER, watcher), (caching.USE, use), *([] if run.live.show_drafts else [unheard(run.config)])]
    while True:
        capped = Capped(run, request.model_settings, read)
        changes: dict[str, Any] = {"model": capped.chat, "model_settings": capped.settings, "messages": shown.messages}
        call = functools.partial(handler, request.override(**changes))
        cap = capped.caps[0]  # A wrapper raises the error of its first model.
        try:
            seconds = run.time_for("answer")
            reply: ModelResponse[Any] = yield calling(call, awaited=awaited, seconds=seconds, scope=scope)
        except Exception as error:
            if cap.adapts_to(error):
                continue
            if cap.is_named_in(error):
                raise cap.refusal(error) from error
            raise
        is_cut = isinstance(last := watcher.last, Reply) and last.flaw == TRUNCATED
        if is_cut and all(each.spends_the_dollars for each in capped.caps):
            raise cap.stop("it was truncated there")
        return dataclasses.replace(reply, result=list(map(shown.sealed, reply.result)))


def descriptions(tools: Sequence[Any]) -> list[str]:
    """A request's tools as texts. Those that the provider runs are dicts."""
    return [as_text(described(tool) if isinstance(tool, BaseTool) else tool) for tool in tools]
