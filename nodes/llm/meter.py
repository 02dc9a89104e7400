"""What every model call goes through, be it ours or one that the user's own code makes: it is counted, and read."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import ValidationError

from reflectory.ledger.text import estimate
from reflectory.nodes.attempts.records import Exchange
from reflectory.nodes.llm import prices
from reflectory.nodes.llm.replies import Reply, read_reply
from reflectory.nodes.llm.usage import Counts, counts_of, is_replayed, reply_in
from reflectory.nodes.runtime import tracing
from reflectory.nodes.runtime.errors import BudgetError, OverflowedError
from reflectory.nodes.runtime.jobs import TimeLimitError
from reflectory.nodes.runtime.model import Service
from reflectory.nodes.runtime.run import Run, role_of
from reflectory.nodes.values import as_text, well_formed

_AT_LEAST_A_TOKEN = re.compile(r"[\u2e80-\ud7ff]{1,3}|[^\W_\u2e80-\ud7ff]{1,16}")


@dataclass(frozen=True)
class Sent:
    """A request that is under way."""

    run: Run
    phase: str
    messages: Sequence[BaseMessage]
    model: str
    service: Service
    provider: str = ""
    """Whose rules tell whether the reply is whole. Empty where the user has said that the server reports no ending."""
    began: int = field(default_factory=time.time_ns, kw_only=True)

    def answered(self, message: Any) -> Reply:
        if not isinstance(message, BaseMessage):
            message = AIMessage(str(message))
        run, size, served = self.run, size_of(self.messages), message.response_metadata.get("model_name")
        if is_replayed(message):
            counts: Counts | None = Counts()
            run.charge(self.phase, self.model, 0, 0, dollars=0.0)
        else:
            counts = self._charge_for(message)
        tracing.model_call(self, message, counts)
        if role_of(self.phase) == "worker":
            run.models["served"] = str(served or self.model)
        said = [(each.type, written(each)) for each in self.messages]
        run.exchanges.append(Exchange(phase=self.phase, messages=said, reply=written(message)))
        reply = read_reply(message, run.setup.good_endings, provider=self.provider)
        read = (getattr(message, "usage_metadata", None) or {}).get("input_tokens", 0)
        if 500 <= read < size and self._was_cut_to(read, message):
            cut = OverflowedError(
                f"the server cut the prompt: it read {read:,} of about {size:,} tokens. Enlarge its context window: "
                "for Ollama, give ChatOllama a num_ctx, or start the server with OLLAMA_CONTEXT_LENGTH."
            )
            return replace(reply, error=cut)
        return reply

    def failed(self, error: BaseException) -> None:
        tracing.model_call(self, error)
        if reply := reply_in(error):
            self._charge_for(reply)
            return
        # The model had begun, as far as we know. A client that validates a structured reply drops a misfit's usage.
        paid = isinstance(error, IncompleteStreamError | TimeLimitError | ValidationError)
        self._charge(Counts(size_of(self.messages) if paid else 0), estimated=paid)

    def _charge_for(self, reply: BaseMessage) -> Counts | None:
        """Gives the server's counts. Without any, an estimate is charged."""
        counts, served = counts_of(reply), reply.response_metadata.get("model_name")
        self._charge(counts or Counts(size_of(self.messages), estimate(written(reply))), served, estimated=not counts)
        return counts

    def _charge(self, counts: Counts, served: Any = "", *, estimated: bool) -> None:
        name = prices.priced_as(table := self.run.setup.prices, self.model, self.service, served)
        dollars = prices.cost(table, name, self.service, counts)
        self.run.charge(self.phase, self.model, counts.read, counts.written, estimated=estimated, dollars=dollars)

    def _was_cut_to(self, read: int, message: Any) -> bool:
        """Ollama says nothing when it drops old turns, or cuts a prompt to its window or to half of that.

        A low count alone proves nothing: our estimate is rough, and some servers leave out what they had cached.
        """
        fingerprint = str(message.response_metadata.get("system_fingerprint"))
        ollama = self.provider == "ollama" or fingerprint.startswith("fp_ollama")
        if ollama and read in (2048, 4096, 8192, 16384, 32768):
            return True
        cached = message.usage_metadata.get("input_token_details", {}).get("cache_read")
        round_number = any((read + 8) % step <= 16 for step in ((500, 512) if ollama else (1024,)))
        if ollama:
            suspect = round_number or (read > 1000 and not cached and any(each.type == "ai" for each in self.messages))
        else:
            suspect = round_number and read > 2000 and not cached
        return suspect and read < sum(len(_AT_LEAST_A_TOKEN.findall(each.text)) for each in self.messages)


def affordable(run: Run, model: str, service: Service, read: int) -> int:
    """The longest reply that the run can pay for, after a prompt of `read` tokens. Or else `BudgetError`."""
    if run.limits.dollars is None:
        return prices.ANY_LENGTH
    if run.usage.dollars is None:
        raise BudgetError(f"{prices.LIMIT} cannot be kept, as an earlier call's price is unknown. Give prices=.")
    return prices.affordable(run.setup.prices, model, service, read, run.dollars_left)


def size_of(messages: Sequence[BaseMessage]) -> int:
    return sum(estimate(written(message)) + 4 for message in messages)


def written(message: BaseMessage) -> str:
    """A message's text, and its tool calls."""
    text = well_formed(str(message.text))
    if not (isinstance(message, AIMessage) and message.tool_calls):
        return text
    return "\n".join([text, *(f"{call['name']}({as_text(call['args'])})" for call in message.tool_calls)]).lstrip()
