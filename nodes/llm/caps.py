"""The cap on a reply's length, which keeps a run's limits while a model reasons. It may be lowered, never dropped."""

import re
from dataclasses import dataclass

from reflectory.nodes.llm import failures, prices
from reflectory.nodes.llm.abilities import setting
from reflectory.nodes.llm.clients import DEEPSEEKS_HOST
from reflectory.nodes.llm.meter import affordable
from reflectory.nodes.options.limits import Limits
from reflectory.nodes.runtime.errors import BudgetError
from reflectory.nodes.runtime.model import Model, Options
from reflectory.nodes.runtime.run import Run

SMALLEST_REPLY = 8
_PROMPT_MARGIN = 1.25  # A prompt's size is only estimated, and writing it to a provider's cache costs more.
_DEFAULT_TOKENS = Limits().tokens
_LONG_REPLY = 32_768
"""Under the default limits, a model of unknown size gets no cap above this. Many servers would refuse such a one,
or count it against a quota."""
_LONGEST_REPLY = 400_000
"""The same under a limit that the user has set. DeepSeek's reasoning models write up to 393,216 tokens."""
_SHORT_REPLY = 256
_NEW_NAME = "max_completion_tokens"

_NAMED = re.compile(r"max(?:imum)?[_ ]?(?:completion|output|new)?[_ ]?tokens|num_predict", re.I)
_TOO_LOW = re.compile(r"budget_tokens|minimum|higher", re.I)
_TOO_HIGH = re.compile(r"too large|exceed|at most|less than|maximum|range|\d > \d|<=", re.I)
_UNKNOWN = re.compile(r"unsupported|not (?:supported|permitted)|unrecognized|unknown|unexpected", re.I)
_NUMBER = re.compile(r"(?<![\w-])\d{3,7}(?![\w-])")


@dataclass(frozen=True)
class Cap:
    """The longest reply that one request can afford, and the limit that says so."""

    model: Model
    tokens: int
    prompt: int
    """A generous estimate of the prompt's tokens."""
    by_dollars: bool
    is_strict: bool
    """One long reply could pass a limit that the user has set, so a model of unknown size is capped too."""

    @property
    def sent(self) -> int | None:
        """The number in the request. None if the model cannot write that much anyway, or takes no cap."""
        model = self.model
        if model.client.cap not in getattr(type(model.bare), "model_fields", ()):
            return None
        in_body = min(self._in_body.values(), default=0)
        own = max(in_body or setting(model, _NEW_NAME) or setting(model, model.client.cap) or 0, 0)
        longest = own or (getattr(model.bare, "profile", None) or {}).get("max_output_tokens")
        if self.tokens >= (longest or (_LONGEST_REPLY if self.is_strict else _LONG_REPLY)):
            return None
        tokens = min(self.tokens, model.sizes.get((model.name, "reply"), self.tokens))
        if window := model.sizes.get((model.name, "window")):
            return min(tokens, max(window - self.prompt, _SHORT_REPLY))
        return tokens

    @property
    def options(self) -> Options:
        if (tokens := self.sent) is None:
            return {}
        if self._in_body:
            return {"extra_body": dict.fromkeys(self._in_body, tokens)}
        # OpenAI's client renames the cap. DeepSeek ignores the new name, and some compatible servers refuse it.
        old_name = (self.model.name, _NEW_NAME) in self.model.refused or DEEPSEEKS_HOST in self.model.service.address
        if old_name and self.model.client.provider == "openai":
            return {"extra_body": {"max_tokens": tokens}}
        return {self.model.client.cap: tokens}

    @property
    def _in_body(self) -> dict[str, int]:
        """The user's own cap in `extra_body`, which OpenAI's client writes over any other."""
        body = (self.model.client.provider == "openai" and setting(self.model, "extra_body")) or {}
        return {name: body[name] for name in ("max_tokens", _NEW_NAME) if isinstance(body.get(name), int)}

    def adapts_to(self, error: Exception) -> bool:
        """Learn from a refusal what cap the server takes. True if the next request will have a different one."""
        if (sent := self.sent) is None:
            return False
        model, before, text = self.model, self.options, failures.describe(error)
        if failures.is_overflow(error):
            if window := failures.sizes_in(error)[1]:
                model.sizes[model.name, "window"] = window
        elif not self.is_named_in(error) or _TOO_LOW.search(text):
            return False
        elif _TOO_HIGH.search(text):
            stated = [number for number in map(int, _NUMBER.findall(text)) if _SHORT_REPLY * 2 <= number < sent]
            most = max(stated, default=sent // 2)
            if most >= _SHORT_REPLY:
                model.sizes[model.name, "reply"] = most - most % 2  # Gemini states the first number that it refuses.
        elif _NEW_NAME in text and _UNKNOWN.search(text):
            model.refused.add((model.name, _NEW_NAME))
        return self.options != before

    def is_named_in(self, error: Exception) -> bool:
        """Whether the server refused the request for its cap, as Claude does one below its budget for thinking."""
        refused = failures.status_in(error) in (400, 422) and not failures.is_overflow(error)
        return refused and self.sent is not None and bool(_NAMED.search(failures.describe(error)))

    def refusal(self, error: Exception) -> BudgetError:
        return self.stop(f"the server refuses that cap ({failures.describe(error)})")

    @property
    def spends_the_dollars(self) -> bool:
        """Whether a reply that reaches the cap leaves no money for another."""
        return self.by_dollars and self.sent == self.tokens

    def stop(self, why: str) -> BudgetError:
        limit = prices.LIMIT if self.by_dollars else "Limits(tokens=...)"
        return BudgetError(f"a reply may have {self.tokens:,} tokens, and {why}. Raise {limit}.")


def cap_for(run: Run, model: Model, read: int, room: int) -> Cap:
    """The cap after a prompt of `read` tokens, with `room` for the reply. `BudgetError` if the run cannot afford it."""
    if room < SMALLEST_REPLY:
        raise BudgetError(f"it needs about {read} tokens and may use {max(read + room, 0)}. Raise Limits(tokens=...).")
    prompt, limits = int(read * _PROMPT_MARGIN), run.limits
    paid_for = affordable(run, model.name, model.service, prompt)
    is_strict = run.state.request.has_token_limit or paid_for < _LONGEST_REPLY or limits.tokens < _DEFAULT_TOKENS
    return Cap(model, min(room, paid_for), prompt, paid_for < min(room, prices.ANY_LENGTH), is_strict)
