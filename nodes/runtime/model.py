"""The one record of what a model and its server can do. `llm.abilities.describe_model` fills it in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Options = dict[str, Any]


class Service(NamedTuple):
    """Who serves a model, by LangChain's name for the provider, and the tier and speed that its requests ask for."""

    provider: str = ""
    address: str = ""
    tier: str = ""
    speed: str = ""

    @property
    def is_bedrock(self) -> bool:
        """LangChain has several clients for it, and a name for each."""
        return self.provider.endswith(("bedrock", "mantle"))


@dataclass(frozen=True, kw_only=True)
class Client:
    """How one provider's client is asked for things. Each function takes the chat model first."""

    provider: str = ""
    quiet: Callable[[Any], Options] = lambda chat: {}
    """The fields of a copy that does not retry."""
    shaped: Callable[[Any, Options], Options] = lambda chat, schema: {}
    """The call options for a reply that fits a JSON schema. Empty if the provider cannot take that schema."""
    odds: Callable[[Any, Options], Options] = lambda chat, bound: {}
    """The call options for the log-probabilities of a reply. Empty if the model or the client gives none."""
    timed: Callable[[Any, float], Options] = lambda chat, seconds: {}
    """The call options that make the client hang up after so many seconds of silence, unless it has a time-out."""
    api: Callable[[Any], str] = lambda chat: ""
    """Which API it speaks, where it has several that cannot read each other's replies."""
    returning: Callable[[Any, list[Any]], Options] = lambda chat, messages: {}
    """The call options that send the reasoning in these messages back, where the client itself does not."""
    cap: str = "max_tokens"
    varies: bool = True
    """It takes a temperature with a call."""
    packed: Callable[[Any, Options, Options], Options] = lambda chat, bound, options: options
    """Our options where the client wants them, given those that the user has bound."""
    blocks: bool = False
    """Its async methods only wait for a thread, which would then hold up the exit."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    """Under wrappers such as `.with_fallbacks()`, it describes the first model inside, and `parts` has them all."""

    chat: Any
    """What is called: the user's chat model, without retries of its client's own."""
    name: str
    bare: Any = None
    client: Client = field(default_factory=Client)
    service: Service = field(default_factory=Service)
    small: bool = False
    """It copies an answer that it is shown, and heeds examples only after the task."""
    calls_tools: bool = True
    """Nothing says that it cannot. A server that then refuses tools is noted in `refused`."""
    llama_cpp: bool = False
    """Its server takes a grammar, and sampling options that make a fresh try differ without a nudge."""
    is_placeholder: bool = False
    """It stands for a model that is not known yet, and is never called."""
    bound: Options = field(default_factory=dict)
    parts: tuple["Model", ...] = ()
    configurable: bool = False
    behind_caches: dict[int, Any] = field(default_factory=dict)
    """A copy of `bare` for each of LangChain's caches that it has been used with, by the cache's id."""
    refused: set[tuple[str, str]] = field(default_factory=set)
    """The optional features of a request that were turned down, each with the model's name. They are not sent again."""
    sizes: dict[tuple[str, str], int] = field(default_factory=dict)
    """The longest "reply" and the "window" that a server has stated in a refusal, each with the model's name."""
