"""LangChain's cache of replies, as one request sees it."""

from dataclasses import dataclass
from typing import Any

from langchain_core.caches import RETURN_VAL_TYPE, BaseCache
from langchain_core.globals import get_llm_cache

from reflectory.nodes.llm.abilities import with_fields
from reflectory.nodes.runtime.model import Model, Options


def through_cache(model: Model, *, reads: bool, writes: bool, budget: Options) -> Any:
    """What to call: the chat model with this view of any cache. `budget` holds the call's cap and time-out."""
    own = getattr(model.bare, "cache", False)
    cache = get_llm_cache() if own is None or own is True else own
    if not isinstance(cache, BaseCache):
        return model.chat
    return with_fields(model.chat, {"cache": _View(cache, reads, writes, budget)})


@dataclass(repr=False)
class _View(BaseCache):
    cache: BaseCache
    reads: bool
    writes: bool
    budget: Options

    def lookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return self.cache.lookup(prompt, self._key(llm_string)) if self.reads else None

    async def alookup(self, prompt: str, llm_string: str) -> RETURN_VAL_TYPE | None:
        return await self.cache.alookup(prompt, self._key(llm_string)) if self.reads else None

    def update(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        if self.writes:
            self.cache.update(prompt, self._key(llm_string), return_val)

    async def aupdate(self, prompt: str, llm_string: str, return_val: RETURN_VAL_TYPE) -> None:
        if self.writes:
            await self.cache.aupdate(prompt, self._key(llm_string), return_val)

    def clear(self, **options: Any) -> None:
        self.cache.clear(**options)

    def _key(self, llm_string: str) -> str:
        """The key lists the call's options as pairs. A cap or a time-out in it would make equal requests miss."""
        for pair in map(repr, self.budget.items()):
            llm_string = llm_string.replace(f"{pair}, ", "").replace(f", {pair}", "")
        return llm_string
