"""A chat model, and what its server has been found to refuse."""

import sys
from collections.abc import Collection
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.runnables import Runnable, RunnableBinding

from reflectory.nodes.llm import sampling

_LARGE_BOUND = 64
_USUAL_REPLY_TOKENS = 4096


class Speaker:
    """Optional request features are `schema`, `grammar`, `sampling` and `length`. A refused one is not sent again."""

    def __init__(self, model: Runnable[Any, Any]) -> None:
        module = sys.modules.get("langchain_openai.chat_models.base")
        bare: Any = model.bound if isinstance(model, RunnableBinding) else model
        self.openai = module is not None and isinstance(bare, module.BaseChatOpenAI)
        self._bound = dict(model.kwargs) if isinstance(model, RunnableBinding) else {}
        self._capped = "max_tokens" in getattr(type(bare), "model_fields", ())
        self.model: Any = model
        if self.openai:
            client = _without_own_retries(bare)
            self.model = model.model_copy(update={"bound": client}) if isinstance(model, RunnableBinding) else client
        self.refused: set[str] = set()

    def features(
        self, *, schema: dict[str, Any] | None, variation: int, reply_tokens: int, grammar: str = ""
    ) -> dict[str, dict[str, Any]]:
        """The call options of each feature that this request would use."""
        found: dict[str, dict[str, Any]] = {}
        if schema and self.openai and schema.get("type") == "object":
            # In extra_body, as the `response_format` argument makes the client parse, and raise on a fenced reply.
            shape = {"type": "json_schema", "json_schema": {"name": "reply", "schema": _unbounded(schema)}}
            found["schema"] = {"extra_body": {"response_format": shape}}
        if grammar and self.openai and sampling.is_llama_cpp(self.model) and not self._has_own_grammar():
            found["grammar"] = {"extra_body": {"grammar": grammar}}
        if variation and (options := sampling.varied(self.model, variation, openai=self.openai)):
            found["sampling"] = options
        if self._capped and reply_tokens < (self._setting("max_tokens") or _USUAL_REPLY_TOKENS):
            found["length"] = {"max_tokens": reply_tokens}
        return {name: options for name, options in found.items() if name not in self.refused}

    def options(self, features: Collection[dict[str, Any]], *, seconds: float, streaming: bool) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for options in features:
            body = {**merged.get("extra_body", {}), **options.get("extra_body", {})}
            merged |= options | ({"extra_body": body} if body else {})
        if self.openai:
            if "extra_body" in merged:
                merged["extra_body"] = {**(self._setting("extra_body") or {}), **merged["extra_body"]}
            if not streaming and not self.model.streaming:
                merged["stream"] = False  # Or a parent that streams messages turns this call into a stream.
            if not self.model.request_timeout and not self.model.cache and get_llm_cache() is None:
                merged["timeout"] = seconds + 1  # Ends an abandoned request. It would spoil a cache key.
        return merged

    def _has_own_grammar(self) -> bool:
        given = {**self.model.model_kwargs, **self._bound, **(self._setting("extra_body") or {})}
        return any(name in given for name in ("grammar", "json_schema", "response_format", "tools"))

    def _setting(self, name: str) -> Any:
        return self._bound.get(name, getattr(self.model, name))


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
