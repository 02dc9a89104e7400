"""The cap on a reply, for a request that `create_agent` makes.

It goes in a copy of the model. Among the request's settings it would also reach a model of another provider that a
later middleware puts in this one's place, and that client would refuse it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from langchain_core.runnables import RunnableBinding

from reflectory.nodes.llm import abilities, caching, services
from reflectory.nodes.llm.caps import Cap, cap_for
from reflectory.nodes.runtime.model import Model, Options
from reflectory.nodes.runtime.run import Run

_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxTokens", "num_predict")


class Capped:
    """The run's model and the request's settings, with no reply longer than the run can afford.

    `read` is the prompt's tokens. Making it raises `BudgetError` if the run cannot afford the request.
    """

    def __init__(self, run: Run, settings: Options, read: int) -> None:
        self._run, self._read = run, read
        self.caps: list[Cap] = []
        """One for each model inside a wrapper such as `.with_fallbacks()`."""
        self.chat = self._capped(run.model, settings)
        self.settings = self._lowered(settings)

    def _capped(self, model: Model, bound: Options) -> Any:
        model = abilities.chosen(model)
        if model.parts:
            bound = {**model.chat.kwargs, **bound} if isinstance(model.chat, RunnableBinding) else bound
            return self._around(model.chat, [self._capped(part, bound) for part in model.parts])
        bound = model.bound | bound
        model = replace(model, bound=bound, service=services.of_chat(model.bare, bound))
        self.caps.append(cap := cap_for(self._run, model, self._read, self._run.tokens_left - self._read))
        chat = caching.through_cache(model)
        if not (fields := cap.options):
            return chat
        for name in ("extra_body", "model_kwargs"):
            if own := getattr(model.bare, name, None):
                fields[name] = self._lowered(own) | fields.get(name, {})
        return self._with_fields(chat, fields)

    def _with_fields(self, chat: Any, fields: Options) -> Any:
        if isinstance(chat, RunnableBinding):
            return self._around(chat, [self._with_fields(chat.bound, fields)])
        return chat.model_copy(update=fields)

    def _around(self, wrapper: Any, inner: list[Any]) -> Any:
        copy = abilities.around(wrapper, inner)
        if isinstance(copy, RunnableBinding):
            return copy.model_copy(update={"kwargs": self._lowered(copy.kwargs)})
        return copy

    def _lowered(self, options: Mapping[str, Any]) -> Options:
        """A call's options count before the model's fields, so a longer cap among them has to come down too."""
        lowered = dict(options)
        if not (sent := [cap.sent for cap in self.caps if cap.sent]):
            return lowered
        most = min(sent)
        for name in lowered.keys() & _NAMES:
            own = lowered[name] or 0
            lowered[name] = own if 0 < own < most else most
        if isinstance(lowered.get("extra_body"), Mapping):
            lowered["extra_body"] = self._lowered(lowered["extra_body"])
        if isinstance(lowered.get("options"), Mapping):  # Ollama's, which take the place of all its fields.
            lowered["options"] = self._lowered({"num_predict": most, **lowered["options"]})
        return lowered
