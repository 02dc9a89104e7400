"""LangChain's cache of replies, as one request sees it."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langchain_core.caches import RETURN_VAL_TYPE, BaseCache
from langchain_core.globals import get_llm_cache
from langchain_core.runnables import RunnableBinding

from reflectory.nodes.llm.abilities import around
from reflectory.nodes.runtime.model import Model, Options
from reflectory.nodes.runtime.run import Run


@dataclass(frozen=True)
class Use:
    """How one request may use the cache. `budget` holds its cap and time-out."""

    reads: bool
    writes: bool
    budget: Options


USE: ContextVar[Use] = ContextVar("reflectory_cache_use")


def is_retry(run: Run) -> bool:
    """Whether a worker has tried before, so that the cache may hold the very reply that failed."""
    return any(attempt.source != "ledger" for attempt in run.state.attempts)


def through_cache(model: Model) -> Any:
    """What to call: the chat model with a view of any cache, which follows the `USE` that is in effect."""
    own = getattr(model.bare, "cache", False)
    cache = get_llm_cache() if own is None or own is True else own
    return _viewing(model, model.chat, cache) if isinstance(cache, BaseCache) else model.chat


def _viewing(model: Model, chat: Any, cache: BaseCache) -> Any:
    """The user's model is copied once and not for each call, since it may keep state, as a test's fake does."""
    if isinstance(chat, RunnableBinding):
        return around(chat, [_viewing(model, chat.bound, cache)])
    if chat is not model.bare:
        return chat.model_copy(update={"cache": _View(cache)})
    if id(cache) not in model.behind_caches:
        model.behind_caches[id(cache)] = chat.model_copy(update={"cache": _View(cache)})
    return model.behind_caches[id(cache)]


@dataclass(repr=False)
class _View(BaseCache):
    cache: BaseCache

    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return self.cache.lookup(prompt, self._key(llm_string)) if USE.get().reads else None

    async def alookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return await self.cache.alookup(prompt, self._key(llm_string)) if USE.get().reads else None

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        if USE.get().writes:
            self.cache.update(prompt, self._key(llm_string), return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        if USE.get().writes:
            await self.cache.aupdate(prompt, self._key(llm_string), return_val)

    def clear(self, **options: Any) -> None:
        self.cache.clear(**options)

    def _key(self, llm_string: str) -> str:
        """The key lists the call's options as pairs. A cap or a time-out in it would make equal requests miss."""
        for pair in map(repr, USE.get().budget.items()):
            llm_string = llm_string.replace(f"{pair}, ", "").replace(f", {pair}", "")
        return llm_string
