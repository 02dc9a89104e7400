"""What a chat model and its server can do, and the call options that make use of it."""

import sys
from collections.abc import Collection
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableBinding

from reflectory.nodes.data.model import Model

_LARGE_BOUND = 64
_USUAL_REPLY_TOKENS = 4096


def is_chat_model(value: Any) -> bool:
    """A model's name, or a chat model under any of LangChain's wrappers."""
    while isinstance(value, Runnable) and not isinstance(value, BaseLanguageModel):
        if type(value).__name__ == "_ConfigurableModel":
            return True
        value = next((vars(value)[name] for name in ("bound", "runnable", "default") if name in vars(value)), None)
    return isinstance(value, str | BaseLanguageModel)


def describe_model(chat: Runnable[Any, Any]) -> Model:
    module = sys.modules.get("langchain_openai.chat_models.base")
    bare: Any = chat.bound if isinstance(chat, RunnableBinding) else chat
    openai = module is not None and isinstance(bare, module.BaseChatOpenAI)
    if openai:
        client = _without_own_retries(bare)
        chat = chat.model_copy(update={"bound": client}) if isinstance(chat, RunnableBinding) else client
    marks = getattr(chat, "metadata", None) or {}
    names = (getattr(bare, name, None) for name in ("model_name", "model"))
    return Model(
        chat=chat,
        name=next((name for name in names if isinstance(name, str) and name), type(bare).__name__),
        small=bool(marks.get("reflectory_small")),
        llama_cpp=marks.get("reflectory_server") == "llama.cpp",
        openai=openai,
        capped="max_tokens" in getattr(type(bare), "model_fields", ()),
        bound=dict(chat.kwargs) if isinstance(chat, RunnableBinding) else {},
    )


def features(
    model: Model, *, schema: dict[str, Any] | None, variation: int, reply_tokens: int, grammar: str = ""
) -> dict[str, dict[str, Any]]:
    """The call options of each optional feature that this request would use."""
    found: dict[str, dict[str, Any]] = {}
    if schema and model.openai and schema.get("type") == "object":
        # In extra_body, as the `response_format` argument makes the client parse, and raise on a fenced reply.
        shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": _unbounded(schema)}}
        found["schema"] = {"extra_body": {"response_format": shape}}
    if grammar and model.openai and model.llama_cpp and not _has_own_grammar(model):
        found["grammar"] = {"extra_body": {"grammar": grammar}}
    if variation and model.openai:
        found["sampling"] = _varied(model)
    if model.capped and reply_tokens < (_setting(model, "max_tokens") or _USUAL_REPLY_TOKENS):
        found["length"] = {"max_tokens": reply_tokens}
    return {name: options for name, options in found.items() if name not in model.refused}


def options(model: Model, features: Collection[dict[str, Any]], *, seconds: float, streaming: bool) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for options in features:
        body = {**merged.get("extra_body", {}), **options.get("extra_body", {})}
        merged |= options | ({"extra_body": body} if body else {})
    if model.openai:
        if "extra_body" in merged:
            merged["extra_body"] = {**(_setting(model, "extra_body") or {}), **merged["extra_body"]}
        if not streaming and not model.chat.streaming:
            merged["stream"] = False  # Or a parent that streams messages turns this call into a stream.
        if not model.chat.request_timeout and not model.chat.cache and get_llm_cache() is None:
            merged["timeout"] = seconds + 1  # Ends an abandoned request. It would spoil a cache key.
    return merged


def _varied(model: Model) -> dict[str, Any]:
    if model.llama_cpp:  # With the usual top-k and top-p, a small model mostly repeats itself.
        return {"temperature": 1.2, "top_p": 1.0, "extra_body": {"top_k": 0, "min_p": 0.02}}
    return {"temperature": max(model.chat.temperature or 0, 1.0)}


def _has_own_grammar(model: Model) -> bool:
    given = {**model.chat.model_kwargs, **model.bound, **(_setting(model, "extra_body") or {})}
    return any(name in given for name in ("grammar", "json_schema", "response_format", "tools"))


def _setting(model: Model, name: str) -> Any:
    return model.bound.get(name, getattr(model.chat, name))


def _without_own_retries(model: Any) -> Any:
    """A copy whose client does not retry, so that its retries and the run's do not multiply."""
    changes: dict[str, Any] = (
        {} if "require_finish_signal" in model.model_fields_set else {"require_finish_signal": True}
    )
    if "stream_usage" not in model.model_fields_set or model.stream_usage is None:
        changes["stream_usage"] = True
    for root, client in (("root_client", "client"), ("root_async_client", "async_client")):
        if getattr(getattr(model, root, None), "max_retries", 0):
            changes[root] = getattr(model, root).with_options(max_retries=0)
            changes[client] = changes[root].chat.completions
    return model.model_copy(update=changes)


def _unbounded(schema: Any) -> Any:
    """Grammar-based servers fail on a large bound. Validation still holds the reply to it."""
    if isinstance(schema, list):
        return [_unbounded(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    bounds = ("maxLength", "minLength", "maxItems", "minItems")
    return {
        key: _unbounded(value)
        for key, value in schema.items()
        if not (key in bounds and isinstance(value, int) and value > _LARGE_BOUND)
    }
