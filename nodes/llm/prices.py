"""What a model call costs in dollars: by `prices=`, or else by its list price. None is unknown."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from reflectory.ledger.errors import UsageError
from reflectory.nodes.llm import list_prices
from reflectory.nodes.llm.usage import Counts
from reflectory.nodes.options.limits import Price, read_prices
from reflectory.nodes.runtime.errors import BudgetError
from reflectory.nodes.runtime.model import Model, Service
from reflectory.nodes.runtime.setup import Setup

Prices = Mapping[str, Price | None]

LIMIT = "Limits(dollars=...)"
ANY_LENGTH = _MILLION = 1_000_000
_SMALLEST_REPLY = 8


def table(given: Any, models: Iterable[Model | None]) -> dict[str, Price | None]:
    """The agent's own prices. The library's are loaded here if they will be needed, so that no run waits for them."""
    prices: dict[str, Price | None] = dict(read_prices({} if given is None else given))
    for model in _inside(models):
        if model.llama_cpp and _own(prices, model.name, model.service) is None:
            prices[model.name] = None  # The user's own server has no list price, whatever the model is called.
        cost(prices, model.name, model.service, Counts())
    return prices


def cost(prices: Prices, model: str, service: Service, counts: Counts) -> float | None:
    if (key := _own(prices, model, service)) is None:
        listing = list_prices.find(model, service)
        return list_prices.cost(listing, service, counts) if listing else None
    if (price := prices[key]) is None:
        return None
    read = (counts.read - counts.cached) * price.input + counts.cached * price.cached
    return (read + counts.written * price.output) / _MILLION


def priced_as(prices: Prices, model: str, service: Service, served: Any) -> str:
    """The name to price a call by. A deployment or an alias has no price, but its server names the real model."""
    known = _own(prices, model, service) is not None or list_prices.find(model, service)
    return served if not known and served and isinstance(served, str) else model


def affordable(prices: Prices, model: str, service: Service, read: int, dollars: float) -> int:
    """How many tokens a reply may have within `dollars`. `BudgetError` if the call cannot be paid for."""
    prompt, more = (cost(prices, model, service, Counts(read, written)) for written in (0, 1000))
    if prompt is None or more is None:
        raise BudgetError(_unknown(LIMIT, model, service))
    each = (more - prompt) / 1000
    if (least := prompt + _SMALLEST_REPLY * each) > dollars:
        raise BudgetError(f"it costs at least ${least:.3g} and ${max(dollars, 0):.3g} is left. Raise {LIMIT}.")
    return int(min((dollars - prompt) / each, ANY_LENGTH)) if each else ANY_LENGTH


def require(setup: Setup, limit: str = LIMIT) -> None:
    """A limit in dollars is refused unless it can be kept. An executor's models are known only when it calls them."""
    for model in _inside([*(worker.model for worker in setup.workers), setup.judge, setup.critic]):
        if not model.is_placeholder and cost(setup.prices, model.name, model.service, Counts()) is None:
            raise UsageError(_unknown(limit, model.name, model.service))


def _unknown(limit: str, model: str, service: Service) -> str:
    tier = f" in the tier {service.tier!r}" if service.tier else ""
    return (
        f"{limit} cannot be kept, because the price of {model!r}{tier} is unknown. Give it in dollars for a million "
        f'tokens, as in prices={{"{model}": {{"input": 2.0, "output": 8.0}}}}.'
    )


def _inside(models: Iterable[Model | None]) -> Iterator[Model]:
    for model in filter(None, models):
        yield from _inside(model.parts) if model.parts else [model]


def _own(prices: Prices, model: str, service: Service) -> str | None:
    """The key that names this model, as `NAME` or as the `PROVIDER:NAME` that an agent takes."""
    if not prices:
        return None
    exact = [key for key in (f"{service.provider}:{model}", model, model.removeprefix("models/")) if key in prices]
    return next(iter(exact or [key for key in prices if key.partition(":")[2] == model]), None)
