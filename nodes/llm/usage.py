"""What a reply says that it used. LangChain passes that on in a form that differs a little for each provider."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage


@dataclass(frozen=True)
class Counts:
    """One call's tokens. `read` includes what was cached or stored, and `written` includes reasoning."""

    read: int = 0
    written: int = 0
    cached: int = 0
    """Read from the provider's prompt cache."""
    stored: int = 0
    """Written to that cache."""
    stored_for_an_hour: int = 0
    """The part of `stored` that has the dearer lifetime."""
    tier: str = ""
    """The service tier that served the call, if the reply says."""
    raw: Mapping[str, Any] | None = None
    """The provider's own record, if the client kept it."""


def counts_of(message: BaseMessage) -> Counts | None:
    """None if the server reported no tokens."""
    usage, about = getattr(message, "usage_metadata", None) or {}, message.response_metadata
    read, written = usage.get("input_tokens") or 0, usage.get("output_tokens") or 0
    if not (read or written):
        return None
    # xAI, and Gemini behind OpenAI's API, leave reasoning out of the output.
    if (reasoning := _detail(usage.get("output_token_details"), "reasoning")) > written:
        written += reasoning
    written = max(written, (usage.get("total_tokens") or 0) - read)
    details = usage.get("input_token_details")
    cached = min(_detail(details, "cache_read"), read)
    for_an_hour = _detail(details, "ephemeral_1h_input_tokens")
    stored = max(_detail(details, "cache_creation"), _detail(details, "ephemeral_5m_input_tokens") + for_an_hour)
    stored = min(stored, read - cached)
    raw = about.get("token_usage") or about.get("usage")
    raw = raw if isinstance(raw, Mapping) else None
    return Counts(read, written, cached, stored, min(for_an_hour, stored), _tier(about, raw or {}), raw)


def reply_in(error: BaseException) -> AIMessage | None:
    """What is known of a reply that OpenAI's client raised on, as it does when a structured one is cut or blocked."""
    completion = getattr(error, "completion", None)
    if completion is None or not hasattr(completion, "usage"):
        return None
    raw = completion.usage.model_dump(exclude_none=True) if completion.usage else {}
    usage: Any = {
        "input_tokens": raw.get("prompt_tokens", 0),
        "output_tokens": raw.get("completion_tokens", 0),
        "total_tokens": raw.get("total_tokens", 0),
        "input_token_details": {"cache_read": raw.get("prompt_tokens_details", {}).get("cached_tokens", 0)},
    }
    about = {"token_usage": raw, "model_name": completion.model, "service_tier": completion.service_tier}
    text = "".join(choice.message.content or "" for choice in completion.choices)
    return AIMessage(text, usage_metadata=usage, response_metadata=about)


def is_replayed(message: BaseMessage) -> bool:
    """Whether LangChain's cache gave the reply. That keeps the first call's counts, and adds a cost of zero."""
    return (getattr(message, "usage_metadata", None) or {}).get("total_cost") == 0


def _detail(details: Mapping[str, Any] | None, name: str) -> int:
    """OpenAI's client puts the tier before a detail's name, as in "flex_cache_read"."""
    return sum(count or 0 for key, count in details.items() if key.endswith(name)) if details else 0


def _tier(about: Mapping[str, Any], raw: Mapping[str, Any]) -> str:
    tier = about.get("service_tier") or about.get("serviceTier") or raw.get("service_tier") or ""
    return str(tier.get("type", "") if isinstance(tier, Mapping) else tier)
