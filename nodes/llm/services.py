"""Who serves a model, where, and in which tier. Prices and traces go by that, and not by the client's class."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

from reflectory.nodes.runtime.model import Options, Service

_ADDRESSES = ("azure_endpoint", "api_base", "openai_api_base", "anthropic_api_url", "endpoint_url", "base_url")
_PACKAGES = {"aws": "amazon_bedrock", "core": "", "community": ""}


def of_chat(chat: Any, bound: Options) -> Service:
    """For a chat model that we hold. The provider is named after the package of its class, as LangChain mostly does."""
    kinds = (kind for kind in type(chat).__mro__ if kind.__module__.startswith("langchain_"))
    kind = next(kinds, type(None))
    package = kind.__module__.partition(".")[0].partition("_")[2]
    provider = "azure" if kind.__name__ == "AzureChatOpenAI" else _PACKAGES.get(package, package)
    settings = {**getattr(chat, "__dict__", {}), **bound}
    if sdk := settings.get("root_client"):  # It may have taken its address from a variable.
        settings["api_base"] = getattr(sdk, "base_url", None)
    return of_settings("google_vertexai" if settings.get("vertexai") else provider, settings)


def of_settings(provider: str, settings: Mapping[str, Any]) -> Service:
    """`settings` are a model's fields and a call's options, as far as they are known."""
    passed_on = settings.get("model_kwargs")
    given = [settings, passed_on if isinstance(passed_on, Mapping) else {}]

    def first(*names: str) -> str:
        value = next((each[name] for name in names for each in given if each.get(name) is not None), "")
        return str(value.value if isinstance(value, Enum) else value)

    return Service(provider, first(*_ADDRESSES), first("service_tier"), first("speed"))
