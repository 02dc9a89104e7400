"""Providers' list prices, from the table that `genai-prices` ships. It is slow to load, so it is imported late."""

import contextlib
import functools
from dataclasses import dataclass
from typing import Any

from reflectory.nodes.llm.usage import Counts
from reflectory.nodes.runtime.model import Service

_USUAL_TIERS = ("", "auto", "default", "on_demand", "standard", "standard_only", "unspecified")
_SOLE_SELLERS = ("openai", "anthropic", "google", "x-ai")
_OPEN_WEIGHTS = ("gpt-oss", "gemma")  # Of those makers' models, these can run on the user's own server.


@dataclass(frozen=True)
class Listing:
    """A model in one seller's list: the library's records of both."""

    seller: Any
    model: Any
    name: str


@functools.lru_cache(maxsize=256)
def find(model: str, service: Service) -> Listing | None:
    """The listing of whoever bills for this model. A model on the user's own server has none, whatever its name."""
    if service.provider == "ollama" or (model.isidentifier() and not model.islower()):  # A class's name is no model's.
        return None
    model = model.removeprefix("models/")
    if seller := _seller(service):
        return _listed(model, provider_id=seller)
    # This may be a gateway or the user's own server. Only a gateway can have a model whose weights are closed.
    found = _listed(model, provider_id="openai") or _listed(model)
    closed = found and found.seller.id in _SOLE_SELLERS and not any(name in model.lower() for name in _OPEN_WEIGHTS)
    return found if closed else None


def cost(listing: Listing, service: Service, counts: Counts) -> float | None:
    """None if the call's service tier has a price of its own, and the table lacks it."""
    import genai_prices

    tier, speed = counts.tier or service.tier, (counts.raw or {}).get("speed") or service.speed
    asked = {key: value for key, value in {"service_tier": tier, "speed": speed}.items() if value not in _USUAL_TIERS}
    priced = {each for variant in listing.model.price_variants or () for each in variant.when.items()}
    if not asked.items() <= priced:
        return None
    usage = _extracted(listing.seller, counts) or genai_prices.Usage()
    usage.input_tokens, usage.output_tokens = counts.read, counts.written
    usage.cache_read_tokens, usage.cache_write_tokens = counts.cached, counts.stored
    usage.cache_write_1h_tokens = counts.stored_for_an_hour
    try:
        price = genai_prices.calc_price(usage, listing.name, provider_id=listing.seller.id, price_context=asked)
    except ValueError:  # The counts contradict each other, or leave open how two prices apply.
        return None
    return float(price.total_price)


def _extracted(seller: Any, counts: Counts) -> Any:
    """What the library reads in the provider's own record, which has more than LangChain's: audio, web searches."""
    for flavor in ("chat", "anthropic", "default") if counts.raw else ():
        with contextlib.suppress(ValueError):  # The seller has no such API, or the record is of another.
            return seller.extract_usage({"usage": counts.raw}, api_flavor=flavor)[1]
    return None


def _seller(service: Service) -> str | None:
    """The library's id for the provider, by its address or else its client. OpenAI's client reaches any server."""
    from genai_prices.data_snapshot import get_snapshot

    if service.is_bedrock or "vertex" in service.provider:  # Their clients for Claude keep Anthropic's address, unused.
        return "aws" if service.is_bedrock else "google"
    with contextlib.suppress(LookupError):
        return get_snapshot().find_provider(None, None, service.address).id
    with contextlib.suppress(LookupError):
        return None if service.provider == "openai" else get_snapshot().find_provider(None, service.provider, None).id
    return None


def _listed(model: str, provider_id: str | None = None) -> Listing | None:
    import genai_prices

    try:
        usage = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
        found = genai_prices.calc_price(usage, model, provider_id=provider_id)
    except LookupError:
        return None
    # The table also names models whose price it lacks, and those come out as zero.
    return Listing(found.provider, found.model, model) if found.total_price else None
