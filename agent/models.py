"""Turn what the user names as a model into a LangChain chat model."""

import os
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from reflectory.ledger.errors import UsageError

_FORMS = 'Use "local", "local:REPO_OR_GGUF", "openai:NAME", or pass a LangChain chat model.'
_OPENAI_HOST = "api.openai.com"


def resolve_model(
    spec: BaseChatModel | str, *, base_url: str | None = None, api_key: str | None = None
) -> BaseChatModel:
    """The chat model for `spec`: a LangChain chat model, "openai:NAME", "local" or "local:REPO_OR_GGUF".

    `base_url` and `api_key` apply to "openai:NAME". They default to REFLECTORY_BASE_URL or OPENAI_BASE_URL, and to
    REFLECTORY_API_KEY or OPENAI_API_KEY. A local model is downloaded and started on first use.
    """
    if isinstance(spec, BaseChatModel):
        return spec
    if not isinstance(spec, str):
        raise UsageError(f"A model cannot be a {type(spec).__name__}. {_FORMS}")
    provider, colon, name = (part.strip() for part in spec.partition(":"))
    if provider not in ("local", "openai"):
        raise UsageError(f"Unknown model {spec[:200]!r}. {_FORMS}")
    if not name and (colon or provider == "openai"):
        raise UsageError(f"The model {spec!r} has no name after the colon. {_FORMS}")
    return _local(name or None) if provider == "local" else _openai(name, base_url, api_key)


def _openai(name: str, base_url: str | None, api_key: str | None) -> BaseChatModel:
    base_url = _first(base_url, "REFLECTORY_BASE_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE")
    api_key = _first(api_key, "REFLECTORY_API_KEY", "OPENAI_API_KEY")
    if (_host(base_url) if base_url else _OPENAI_HOST) == _OPENAI_HOST and not api_key:
        raise UsageError(
            f"The model 'openai:{name}' needs a key. Set OPENAI_API_KEY, or set REFLECTORY_BASE_URL to a compatible "
            'server, or use "local", which needs neither.'
        )
    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise UsageError("The API key holds a character that no key has, such as a line break. Copy it again.")
    from langchain_openai import ChatOpenAI

    # The agent owns retries and time limits: the client's own retries would multiply them.
    return ChatOpenAI(
        model=name,
        base_url=base_url or f"https://{_OPENAI_HOST}/v1",
        api_key=SecretStr(api_key or "no-key"),
        max_retries=0,
        stream_usage=True,
        require_finish_signal=True,
    )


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
