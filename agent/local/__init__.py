"""The embedded model: llama.cpp in this process, on loopback, reached like any OpenAI-compatible server."""

from importlib.util import find_spec
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from reflectory.ledger.errors import UsageError

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM3-3B"
_SMALL_BYTES = 1_500_000_000
_EXTRA = ("xllamacpp", "gguf", "huggingface_hub", "numpy", "platformdirs")


def local_model(source: str | None = None) -> BaseChatModel:
    """A chat model for a hub repository, a folder of weights or a GGUF file. Its server starts once a process."""
    if missing := [module for module in _EXTRA if find_spec(module) is None]:
        raise UsageError(
            f"The local model needs {', '.join(missing)}. Install the extra: pip install 'reflectory[local]'."
        )
    from openai import DefaultAsyncHttpxClient, DefaultHttpxClient

    from reflectory.local.chat import LocalChat
    from reflectory.local.server import REPLY_TOKENS, serve
    from reflectory.local.weights import prepare

    weights = prepare(source or DEFAULT_REPOSITORY)
    endpoint = serve(weights)
    return LocalChat(
        model=weights.stem,
        base_url=endpoint.base_url,
        api_key=SecretStr(endpoint.api_key),
        max_retries=0,
        default_headers={"Connection": "close"},  # Nothing closes a model, so it must keep no socket open.
        stream_usage=True,
        require_finish_signal=True,
        profile={"max_output_tokens": REPLY_TOKENS},  # A cap above it would take its place.
        metadata={"reflectory_server": "llama.cpp", "reflectory_small": _is_small(weights)},
        # A proxy named in the environment must not see these prompts, and could not reach this loopback anyway.
        openai_proxy=None,
        http_client=DefaultHttpxClient(trust_env=False),
        http_async_client=DefaultAsyncHttpxClient(trust_env=False),
    )


def _is_small(weights: Path) -> bool:
    """The first of several shards may be small, but its model is not."""
    return "-00001-of-" not in weights.name and weights.stat().st_size < _SMALL_BYTES
