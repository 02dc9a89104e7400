"""Turn what the user names as a model into a LangChain chat model."""

import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatResult

from reflectory.ledger.errors import ReflectoryError, UsageError

_FORMS = 'Use "PROVIDER:NAME" as in "openai:NAME", "local", "local:REPO_OR_GGUF", or pass a LangChain chat model.'
_OPENAI_HOST = "api.openai.com"
_WITHOUT_MAX_RETRIES = ("cohere", "huggingface", "ibm", "nvidia", "ollama")
_SPELLINGS = {
    "azure_openai": {"base_url": "azure_endpoint"},
    "bedrock": {"base_url": "endpoint_url"},
    "cohere": {"api_key": "cohere_api_key"},
    "ibm": {"base_url": "url"},
}


def resolve_model(
    spec: BaseChatModel | str, *, base_url: str | None = None, api_key: str | None = None
) -> BaseChatModel:
    """The chat model for `spec`: a LangChain chat model, "PROVIDER:NAME", "local" or "local:REPO_OR_GGUF".

    The providers are those of LangChain's `init_chat_model`. Without `base_url` and `api_key`, each reads its own
    variables, and "openai:NAME" reads REFLECTORY_BASE_URL and REFLECTORY_API_KEY first. A local model is downloaded
    and started on first use.
    """
    if isinstance(spec, BaseChatModel):
        return spec
    if not isinstance(spec, str):
        raise UsageError(f"A model cannot be a {type(spec).__name__}. {_FORMS}")
    provider, name = provider_of(spec), spec.partition(":")[2].strip()
    if spec.strip() == "local" or (provider == "local" and name):
        return _local(name or None)
    if not (provider and name):
        raise UsageError(f"The model {spec[:200]!r} needs a provider, a colon and a name. {_FORMS}")
    if provider != "openai":
        return _hosted(provider, name, _first(base_url), _first(api_key))
    base_url = _first(base_url, "REFLECTORY_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE")
    api_key = _first(api_key, "REFLECTORY_API_KEY", "OPENAI_API_KEY")
    if (_host(base_url) if base_url else _OPENAI_HOST) == _OPENAI_HOST and not api_key:
        raise UsageError(
            f"The model 'openai:{name}' needs a key. Set OPENAI_API_KEY, or set REFLECTORY_BASE_URL to a compatible "
            'server, or use "local", which needs neither.'
        )
    base_url, api_key = base_url or f"https://{_OPENAI_HOST}/v1", api_key or "no-key"
    return _hosted(provider, name, base_url, api_key, stream_usage=True, require_finish_signal=True)


def provider_of(spec: object) -> str:
    """What stands before the colon, as `init_chat_model` spells it. Empty for anything else."""
    named = isinstance(spec, str) and ":" in spec
    return str(spec).partition(":")[0].strip().lower().replace("-", "_") if named else ""


def addresses(roles: Sequence[object], given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Each provider's `base_url` and `api_key`, so that no provider gets another's. `roles` begins with the model.

    Those that were `given` as arguments are the model's. The `stored` settings are an OpenAI-compatible server's,
    unless they name the model too and no role is OpenAI's.
    """
    ours, settings = ({key: at[key] for key in ("base_url", "api_key") if at.get(key)} for at in (given, stored))
    named = {provider_of(role) for role in roles} - {"", "local"}
    owners = named & {provider_of(roles[0])} or named & {"openai"} or named
    if "model" in stored and "model" not in given and provider_of(roles[0]) in named and "openai" not in named:
        ours = settings | ours
    if ours and len(owners) > 1:
        raise UsageError(f"{min(ours)}= could be meant for {' or '.join(sorted(owners))}. Pass that chat model itself.")
    return {"openai": settings} | {owner: (settings if owner == "openai" else {}) | ours for owner in owners}


def _hosted(provider: str, name: str, base_url: str | None, api_key: str | None, **options: Any) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    if base_url:
        _host(base_url)
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise UsageError("The API key holds a character that no key has, such as a line break. Copy it again.")
    given = {"base_url": base_url, "api_key": api_key}
    address: dict[str, Any] = {_SPELLINGS.get(provider, {}).get(key, key): given[key] for key in given if given[key]}
    if provider == "ollama" and address.pop("api_key", None):
        address["client_kwargs"] = {"headers": {"Authorization": f"Bearer {api_key}"}}
    if provider not in _WITHOUT_MAX_RETRIES:
        options["max_retries"] = 0  # The agent owns retries: the client's own would multiply them.
    spec = f"{provider}:{name}"[:200]
    try:
        chat: BaseChatModel = init_chat_model(name, model_provider=provider, **address, **options)
    except Exception as error:  # LangChain's messages name the package to install, or the providers that there are.
        said = " ".join(str(error).split("[type=")[0].split())  # After that, pydantic shows its input, keys and all.
        raise UsageError(f"The model {spec!r} cannot be used. {said}") from None
    fields = type(chat).model_fields
    if unknown := address.keys() - fields.keys() - {field.alias for field in fields.values()}:
        raise UsageError(f"The model {spec!r} takes no {min(unknown)}=. Pass a {type(chat).__name__} instead.")
    key = getattr(getattr(chat, "root_client", None), "api_key", None)
    if (
        not api_key
        and key
        and [variable for variable, value in os.environ.items() if value == key] == ["OPENAI_API_KEY"]
    ):
        raise UsageError(f"The model {spec!r} would be sent OPENAI_API_KEY. Set its own variable, or give api_key=.")
    return chat


def _local(source: str | None) -> BaseChatModel:
    from reflectory.local import local_model

    return local_model(source)


def _first(given: str | None, *variables: str) -> str | None:
    values = (given, *(os.environ.get(variable) for variable in variables))
    return next((value.strip() for value in values if value and value.strip()), None)


def _host(base_url: str) -> str:
    try:
        parts = urlsplit(base_url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.hostname
    except ValueError:
        pass
    shown = base_url.rpartition("@")[2][:200]  # What stands before an @ may be a password.
    raise UsageError(f"The base URL {shown!r} is not an http(s) address. Write it like http://localhost:11434/v1.")


class HostModel(BaseChatModel):
    """Holds the place of `create_agent`'s model, which a middleware first sees in a request."""

    metadata: dict[str, Any] | None = {"reflectory_placeholder": True}  # noqa: RUF012

    @property
    def _llm_type(self) -> str:
        return "host"

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        raise ReflectoryError("the agent ended before its model was called. Give ReflectionMiddleware a judge=.")
