"""How the providers' clients differ: one row for each. A client with no row gets a plain call and a length cap."""

import copy
import dataclasses
import re
import sys
from collections.abc import Collection
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_openai_messages

from reflectory.nodes.runtime.model import Client, Options

DEEPSEEKS_HOST = "api.deepseek.com"

_SIZES = ("maxLength", "minLength", "maxItems", "minItems")
_RANGES = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_LARGE_SIZE = 64
_ONLY_FOR_RESPONSES = ("reasoning", "include", "truncation", "context_management", "use_previous_response_id")
_REASONS = re.compile(r"o\d|gpt-[5-9](?!.*chat)")  # For OpenAI's models that LangChain has no profile of.
_GEMINIS_SHORTEST_DEADLINE = 10


def client_of(chat: Any) -> Client:
    for kind in type(chat).__mro__:
        if row := _ROWS.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}"):
            return row
    package = type(chat).__module__.partition(".")[0]
    if package.startswith("langchain_") and "max_retries" in getattr(type(chat), "model_fields", ()):
        return Client(provider=package.removeprefix("langchain_"), quiet=_without_retries, varies=False)
    return _PLAIN


def _without_retries(chat: Any, clients: Collection[str] = ()) -> Options:
    sdks = {name: getattr(chat, name) for name in clients}
    made = {name: sdk.with_options(max_retries=0) for name, sdk in sdks.items() if getattr(sdk, "max_retries", 0)}
    return made | ({"max_retries": 0} if chat.max_retries else {})


def _quiet_openai(chat: Any) -> Options:
    changes = _without_retries(chat, ("root_client", "root_async_client"))
    for name in {"root_client", "root_async_client"} & changes.keys():
        changes[name.removeprefix("root_")] = changes[name].chat.completions
    if "stream_usage" not in chat.model_fields_set or chat.stream_usage is None:
        changes["stream_usage"] = True
    return changes | ({"require_finish_signal": True} if chat.require_finish_signal is None else {})


def _quiet_boto(chat: Any) -> Options:
    """boto3 has no public way to copy a client, and a new one would lack the user's credentials and hooks."""
    if not hasattr(type(chat.client), "_make_api_call"):
        return {}
    client = object.__new__(type(chat.client))
    vars(client).update(vars(chat.client), _endpoint=copy.copy(chat.client._endpoint))
    events = client._endpoint._event_emitter = copy.copy(client.meta.events)
    events.unregister("needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime")
    return {"client": client}


def _shaped_openai(chat: Any, schema: Options) -> Options:
    if schema.get("type") != "object":
        return {}
    if _api_of_openai(chat) == "responses":
        shape = {"type": "json_schema", "name": "reply", "schema": _loosened(schema), "strict": False}
        return {"text": {**chat.model_kwargs.get("text", {}), "format": shape}}
    # In extra_body, as the `response_format` argument makes the client parse, and raise on a fenced reply.
    return {"extra_body": response_format(schema)}


def _api_of_openai(chat: Any) -> str:
    """Unless it is told which, the client takes the Responses API as soon as one of its settings needs that."""
    needed = chat.output_version == "responses/v1" or any(getattr(chat, name) for name in _ONLY_FOR_RESPONSES)
    return "responses" if (needed if chat.use_responses_api is None else chat.use_responses_api) else "chat"


def _odds_openai(chat: Any, bound: Options) -> Options:
    """The Responses API's are dropped by the client, and a model that reasons refuses to give any."""
    effort = bound.get("reasoning_effort", chat.reasoning_effort)
    by_default = (chat.profile or {}).get("reasoning_output") or _REASONS.match(chat.model_name or "")
    reasons = by_default if effort is None else effort != "none"
    return {} if reasons or bound.get("reasoning") or _api_of_openai(chat) == "responses" else {"logprobs": True}


def _returning_deepseek(chat: Any, messages: list[BaseMessage]) -> Options:
    """DeepSeek wants the field on each of the model's turns, if only empty. The client leaves it out."""
    if _api_of_openai(chat) != "chat" or not any(message.type == "ai" for message in messages):
        return {}
    turns = [convert_to_openai_messages(message) for message in messages]
    for turn, message in zip(turns, messages, strict=True):
        if message.type == "ai":
            turn["reasoning_content"] = message.additional_kwargs.get("reasoning_content") or ""
    return {"extra_body": {"messages": turns}}


def _returning_openai(chat: Any, messages: list[BaseMessage]) -> Options:
    return _returning_deepseek(chat, messages) if DEEPSEEKS_HOST in (chat.openai_api_base or "") else {}


def _shaped_closed(chat: Any, schema: Options) -> Options:
    """These clients forbid every key that a schema does not name, which would leave a `dict` field always empty."""
    usable = schema.get("type") == "object" and not _is_open(schema)
    return response_format(_loosened(schema, _RANGES + _SIZES)) if usable else {}


def response_format(schema: Options) -> Options:
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": _loosened(schema)}}}


def _packed_openai(chat: Any, bound: Options, options: Options) -> Options:
    own = bound.get("extra_body", chat.extra_body) or {}
    return options | ({"extra_body": {**own, **options["extra_body"]}} if "extra_body" in options else {})


def _packed_ollama(chat: Any, bound: Options, options: Options) -> Options:
    """Sampling goes in `options`, which takes the place of all of the model's own, such as `num_ctx`."""
    names = sys.modules["ollama"].Options.model_fields
    if not (ours := {name: options.pop(name) for name in list(options) if name in names}):
        return options
    own = bound.get("options") or {name: value for name in names if (value := getattr(chat, name, None)) is not None}
    return options | {"options": dict(own) | ours}


def _loosened(schema: Any, dropped: Collection[str] = ()) -> Any:
    """Grammar-based servers fail on a large bound, and some on any. Validation still holds the reply to it."""
    if isinstance(schema, list):
        return [_loosened(item, dropped) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _loosened(value, dropped)
        for key, value in schema.items()
        if not (isinstance(value, int | float) and (key in dropped or (key in _SIZES and value > _LARGE_SIZE)))
    }


def _is_open(shape: Any) -> bool:
    """Whether some part of it takes any value, or keys of any name."""
    if not isinstance(shape, dict) or not shape.keys() & {"type", "$ref", "enum", "const", "anyOf", "oneOf", "allOf"}:
        return True
    inner = [each for key in ("properties", "$defs") for each in shape.get(key, {}).values()]
    inner += [each for key in ("anyOf", "oneOf", "allOf", "prefixItems") for each in shape.get(key, ())]
    free = shape.get("type") == "object" and shape.get("additionalProperties", "properties" not in shape) is not False
    return free or any(map(_is_open, inner)) or ("items" in shape and _is_open(shape["items"]))


_PLAIN = Client(varies=False)
_CONVERSE = Client(quiet=_quiet_boto, shaped=_shaped_closed, blocks=True)
_OPENAI = Client(
    provider="openai",
    quiet=_quiet_openai,
    shaped=_shaped_openai,
    odds=_odds_openai,
    timed=lambda chat, seconds: {} if chat.request_timeout else {"timeout": seconds},
    api=_api_of_openai,
    returning=_returning_openai,
    packed=_packed_openai,
)
_ROWS = {
    "langchain_openai.BaseChatOpenAI": _OPENAI,
    "langchain_deepseek.ChatDeepSeek": dataclasses.replace(_OPENAI, returning=_returning_deepseek),
    "langchain_anthropic.ChatAnthropic": Client(
        provider="anthropic",
        quiet=lambda chat: _without_retries(chat, ("client", "async_client")),
        shaped=_shaped_closed,
        timed=lambda chat, seconds: {} if chat.default_request_timeout else {"timeout": seconds},
    ),
    "langchain_google_genai.ChatGoogleGenerativeAI": Client(
        provider="google_genai",
        quiet=lambda chat: {"max_retries": 1},  # It counts the first try too.
        shaped=lambda chat, schema: response_format(schema),
        timed=lambda chat, seconds: {} if chat.timeout else {"timeout": max(seconds, _GEMINIS_SHORTEST_DEADLINE)},
        cap="max_output_tokens",
    ),
    "langchain_aws.ChatBedrockConverse": _CONVERSE,
    "langchain_aws.ChatBedrock": dataclasses.replace(
        _CONVERSE, shaped=lambda chat, schema: _shaped_closed(chat, schema) if chat.beta_use_converse_api else {}
    ),
    "langchain_ollama.ChatOllama": Client(
        provider="ollama",
        shaped=lambda chat, schema: {"format": _loosened(schema)},
        odds=lambda chat, bound: {} if bound.get("reasoning", chat.reasoning) else {"logprobs": True},
        cap="num_predict",
        packed=_packed_ollama,
    ),
    # The SDKs of these two retry by default, whatever `max_retries` says.
    "langchain_openrouter.ChatOpenRouter": Client(
        provider="openrouter", quiet=lambda chat: {"model_kwargs": {**chat.model_kwargs, "retries": False}}
    ),
    "langchain_cohere.ChatCohere": Client(
        packed=lambda chat, bound, options: (
            options | {"request_options": {**bound.get("request_options", {}), "max_retries": 0}}
        )
    ),
}
