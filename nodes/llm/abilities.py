"""What a chat model and its server can do, and the call options that make use of it."""

import contextlib
import functools
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableBinding, RunnableWithFallbacks
from langchain_core.runnables.configurable import DynamicRunnable
from langchain_core.runnables.retry import RunnableRetry
from langchain_core.tools import BaseTool

from reflectory.nodes.llm import services
from reflectory.nodes.llm.clients import client_of, response_format
from reflectory.nodes.runtime.errors import NoToolsError
from reflectory.nodes.runtime.model import Model, Options

_SECOND_SAMPLE = 0.7
"""The least temperature of a sample that is to test an answer. Providers sample by default, and llama.cpp may not."""


def is_chat_model(value: Any) -> bool:
    """A model's name, or a chat model under any of LangChain's wrappers."""
    if inner := [value.default] if isinstance(value, DynamicRunnable) else _inside(value):
        return is_chat_model(inner[0])
    return isinstance(value, str | BaseLanguageModel) or _chooser(value) is not None


def describe_model(chat: Any) -> Model:
    if choose := _chooser(chat):
        default = Model(chat=chat, name="configurable")
        with contextlib.suppress(Exception):  # There may be no model until a run's config names one.
            default = describe_model(choose())
        return replace(default, chat=chat, configurable=True)
    if parts := tuple(map(describe_model, _inside(chat))):
        first, quiet = parts[0], around(chat, [part.chat for part in parts])
        if isinstance(chat, RunnableBinding) and not (first.parts or first.configurable):
            bound = {**first.bound, **chat.kwargs}
            return replace(first, chat=quiet, bound=bound, service=services.of_chat(first.bare, bound))
        return replace(
            first, chat=quiet, parts=parts, configurable=False, calls_tools=all(p.calls_tools for p in parts)
        )
    client = client_of(chat)
    if changes := client.quiet(chat):
        chat = chat.model_copy(update=changes)
        for name in list(vars(chat)):  # A model that has been used keeps the client that it made, retries and all.
            if isinstance(getattr(type(chat), name, None), functools.cached_property):
                del vars(chat)[name]
    marks = getattr(chat, "metadata", None) or {}
    names = (getattr(chat, name, None) for name in ("model_name", "model", "model_id"))
    return Model(
        chat=chat,
        bare=chat,
        name=next((name for name in names if isinstance(name, str) and name), type(chat).__name__),
        client=client,
        service=services.of_chat(chat, {}),
        calls_tools=_calls_tools(chat) and not marks.get("reflectory_small"),
        small=bool(marks.get("reflectory_small")),
        llama_cpp=marks.get("reflectory_server") == "llama.cpp",
        is_placeholder=bool(marks.get("reflectory_placeholder")),
    )


def chosen(model: Model) -> Model:
    """The model that the config now in effect selects."""
    if not model.configurable:
        return model
    return replace(describe_model(_chooser(model.chat)()), refused=model.refused, sizes=model.sizes)


def around(wrapper: Any, inner: Sequence[Any]) -> Any:
    """A copy of a wrapper with other runnables inside."""
    if isinstance(wrapper, RunnableWithFallbacks):
        return wrapper.model_copy(update={"runnable": inner[0], "fallbacks": inner[1:]})
    return wrapper.model_copy(update={"bound": inner[0]})


def with_tools(model: Model, tools: Sequence[BaseTool]) -> Model:
    """One model, with these tools beside any that the user has bound to it."""
    bound, names = dict(model.bound), {tool.name for tool in tools}
    others = [each for each in bound.pop("tools", ()) if _tool_name(each) not in names]
    try:
        chat = model.bare.bind_tools([*others, *tools])
    except (NotImplementedError, AttributeError) as error:
        raise NoToolsError(f"{model.name} cannot bind tools") from error
    if isinstance(model.chat, RunnableBinding):
        chat = chat.with_config(model.chat.config)
    return replace(model, chat=chat, bound=bound)


def features(
    model: Model,
    *,
    schema: Options | None,
    variation: int,
    grammar: str = "",
    odds: bool = False,
    second_sample: bool = False,
) -> dict[str, Options]:
    """The call options of each optional feature that this request would use."""
    client, found = model.client, {}
    if schema:
        found["schema"] = client.shaped(model.bare, schema)
        if not found["schema"] and _on_llama_cpp(model):  # It takes any schema, where OpenAI takes only an object's.
            found["schema"] = {"extra_body": response_format(schema)}
    if grammar and _on_llama_cpp(model) and not _has_own_grammar(model):
        found["grammar"] = {"extra_body": {"grammar": grammar}}
    if variation and _on_llama_cpp(model):  # With the usual top-k and top-p, a small model mostly repeats itself.
        found["sampling"] = {"temperature": 1.2, "top_p": 1.0, "extra_body": {"top_k": 0, "min_p": 0.02}}
    elif variation and client.varies:
        found["sampling"] = {"temperature": max(setting(model, "temperature") or 0, 1.0)}
    elif second_sample and client.varies and (setting(model, "temperature") is not None or _on_llama_cpp(model)):
        found["sampling"] = {"temperature": max(setting(model, "temperature") or 0, _SECOND_SAMPLE)}
    if odds and (asked := client.odds(model.bare, model.bound)):
        # Unless told otherwise, llama.cpp sends twenty rivals for each token.
        found["odds"] = asked | ({"top_logprobs": 1} if _on_llama_cpp(model) else {})
    return {name: options for name, options in found.items() if options and (model.name, name) not in model.refused}


def options(model: Model, features: Collection[Options], *, streaming: bool) -> Options:
    merged: Options = {}
    for options in features:
        body = {**merged.get("extra_body", {}), **options.get("extra_body", {})}
        merged |= options | ({"extra_body": body} if body else {})
    if model.client.provider == "openai" and not streaming and not model.bare.streaming:
        merged["stream"] = False  # Or a parent that streams messages turns this call into a stream.
    return model.bound | model.client.packed(model.bare, model.bound, merged)


def setting(model: Model, name: str) -> Any:
    """What the user has set: by binding it, as a field, or among the options that the client passes on unread."""
    bound, passed_on = {**(model.bound.get("options") or {}), **model.bound}, getattr(model.bare, "model_kwargs", None)
    own = bound.get(name, getattr(model.bare, name, None))
    return (passed_on or {}).get(name) if own is None else own


def _tool_name(spec: Any) -> Any:
    return spec.get("function", spec).get("name") if isinstance(spec, dict) else getattr(spec, "name", None)


def _calls_tools(chat: Any) -> bool:
    binds = getattr(type(chat), "bind_tools", None) not in (None, BaseChatModel.bind_tools)
    return binds and (getattr(chat, "profile", None) or {}).get("tool_calling") is not False


def _inside(chat: Any) -> list[Any]:
    if isinstance(chat, RunnableWithFallbacks):
        return list(chat.runnables)
    return [chat.bound] if isinstance(chat, RunnableBinding | RunnableRetry) else []


def _chooser(chat: Any) -> Any:
    """For a configurable model, a function that gives the one it stands for. Otherwise None."""
    if isinstance(chat, DynamicRunnable):
        return lambda: chat.prepare()[0].with_config(chat.config) if chat.config else chat.prepare()[0]
    # What `init_chat_model` returns for configurable fields has no public class, and no public way to its model.
    return chat._model if isinstance(chat, Runnable) and type(chat).__name__ == "_ConfigurableModel" else None  # type: ignore[attr-defined]


def _on_llama_cpp(model: Model) -> bool:
    return model.llama_cpp and model.client.provider == "openai"


def _has_own_grammar(model: Model) -> bool:
    given = {**model.bare.model_kwargs, **model.bound, **(setting(model, "extra_body") or {})}
    return any(name in given for name in ("grammar", "json_schema", "response_format", "tools"))
