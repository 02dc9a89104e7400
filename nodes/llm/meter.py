"""What every model call goes through, be it ours or one that the user's own code makes: it is counted, and read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.exceptions import IncompleteStreamError
from langchain_core.messages import AIMessage, BaseMessage

from reflectory.ledger.text import estimate
from reflectory.nodes.data.attempts import Exchange
from reflectory.nodes.data.values import well_formed
from reflectory.nodes.llm.replies import Reply, read_reply
from reflectory.nodes.runtime.run import Run, role_of


@dataclass(frozen=True)
class Sent:
    """A request that is under way."""

    run: Run
    phase: str
    messages: Sequence[BaseMessage]
    model: str
    provider: str = ""

    def answered(self, message: Any) -> Reply:
        if not isinstance(message, BaseMessage):
            message = AIMessage(str(message))
        run, size, raw = self.run, size_of(self.messages), well_formed(str(message.text))
        usage = getattr(message, "usage_metadata", None) or {}
        if usage.get("input_tokens") or usage.get("output_tokens"):
            run.charge(self.phase, self.model, usage["input_tokens"], usage["output_tokens"])
        else:
            run.charge(self.phase, self.model, size, estimate(raw), estimated=True)
        if role_of(self.phase) == "worker":
            run.models["served"] = str(message.response_metadata.get("model_name") or self.model)
        said = [(each.type, str(each.text)) for each in self.messages]
        run.exchanges.append(Exchange(phase=self.phase, messages=said, reply=raw))
        return read_reply(message, run.setup.good_endings, provider=self.provider, sent=size)

    def failed(self, error: BaseException) -> None:
        paid = isinstance(error, IncompleteStreamError)
        self.run.charge(self.phase, self.model, size_of(self.messages) * paid, 0, estimated=paid)


def size_of(messages: Sequence[BaseMessage]) -> int:
    return sum(estimate(message.text) + 4 for message in messages)
