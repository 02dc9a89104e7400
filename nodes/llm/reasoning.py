"""A model's reasoning in a tool loop: it goes back intact to the model that wrote it, and to no other.

Claude also refuses its reasoning once anything before it has changed. So a reply is stored with a seal, which says who
wrote it and, for Claude, after what. A reply whose seal no longer fits is sent as its text and its tool calls alone.
"""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, message_chunk_to_message
from langchain_core.tools import BaseTool

from reflectory.ledger.text import estimate
from reflectory.nodes.llm.meter import written
from reflectory.nodes.llm.usage import counts_of
from reflectory.nodes.plans import arguments
from reflectory.nodes.runtime.model import Model
from reflectory.nodes.values import as_json, fingerprint

_SEAL, _TOKENS, _BYTES = "reflectory_seal", "reflectory_reasoning_tokens", "reflectory_bytes"
_STORED = ("model_provider", "model_name", "output_version", _SEAL, _TOKENS)  # A client reads content by the first 3.
_BINDS_TO_PROMPT = re.compile(r"anthropic|claude|bedrock", re.I)


@dataclass(frozen=True)
class Shown:
    """A prompt as one model may be sent it, and the seal for that model's reply."""

    messages: list[BaseMessage]
    seal: str = ""

    @property
    def reasoning_tokens(self) -> int:
        """About how much reasoning goes back. It is paid for as input, though its text may be hidden."""
        return sum(message.response_metadata.get(_TOKENS, 0) for message in self.messages)

    def sealed(self, reply: Any) -> Any:
        if not (self.seal and _has_own_parts(reply)):
            return reply
        counts = counts_of(reply)
        unseen = max(counts.written - estimate(written(reply)), 0) if counts else 0
        about = reply.response_metadata | {_SEAL: self.seal, _TOKENS: unseen}
        return reply.model_copy(update={"response_metadata": about})


def shown_to(
    model: Model,
    messages: Sequence[BaseMessage],
    tools: Sequence[Any],
    system: BaseMessage | None = None,
    *,
    keep: bool = True,
) -> Shown:
    """The messages without the reasoning that this model cannot take. Unless `keep`, without any."""
    service = model.service
    binds = _BINDS_TO_PROMPT.search(f"{service.provider} {model.name}")
    seal = fingerprint(model.name, service.provider, service.address, model.client.api(model.bare))
    if binds:
        described = [arguments.described(tool) if isinstance(tool, BaseTool) else tool for tool in tools]
        seal = fingerprint(seal, described, system and system.content)
    shown = []
    for message in messages:
        fits = keep and message.response_metadata.get(_SEAL, seal) == seal
        shown.append(sent := message if fits or not _has_own_parts(message) else _plain(message))
        if binds:
            calls = getattr(sent, "tool_calls", None) or getattr(sent, "tool_call_id", None)
            seal = fingerprint(seal, sent.type, sent.content, calls)
    return Shown(shown, seal)


def stored(reply: BaseMessage) -> dict[str, Any]:
    """A reply as JSON, from which `restored` makes it again."""
    message = message_chunk_to_message(reply)
    kept = as_json(_packed(message.model_dump(include={"content", "tool_calls", "additional_kwargs"})))
    kept["additional_kwargs"].pop("tool_calls", None)
    about = {name: value for name in _STORED if (value := message.response_metadata.get(name))}
    return dict(kept, response_metadata=as_json(about))


def restored(fields: Mapping[str, Any]) -> AIMessage:
    return AIMessage(**{**fields, "content": _unpacked(fields["content"])})


def _has_own_parts(message: Any) -> bool:
    """Whether it is a reply with more than text and tool calls, in a form that is its provider's own."""
    if not isinstance(message, AIMessage):
        return False
    extras = (value for name, value in message.additional_kwargs.items() if name != "tool_calls")
    return not isinstance(message.content, str) or any(extras)


def _plain(reply: Any) -> AIMessage:
    return AIMessage(str(reply.text) or ("" if reply.tool_calls else "…"), tool_calls=reply.tool_calls, id=reply.id)


def _packed(value: Any) -> Any:
    """Bedrock's redacted reasoning is bytes. Stored as plain base64, it would be encoded a second time when sent."""
    if isinstance(value, bytes):
        return {_BYTES: base64.b64encode(value).decode()}
    if isinstance(value, dict):
        return {key: _packed(item) for key, item in value.items()}
    return [_packed(item) for item in value] if isinstance(value, list) else value


def _unpacked(value: Any) -> Any:
    if isinstance(value, dict):
        return base64.b64decode(value[_BYTES]) if _BYTES in value else {k: _unpacked(v) for k, v in value.items()}
    return [_unpacked(item) for item in value] if isinstance(value, list) else value
