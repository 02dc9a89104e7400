"""The one reader of a model's reply. Only an ending that is known to be good, or none at all, lets it pass."""

from collections.abc import Collection
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from reflectory.nodes.data.attempts import Execution
from reflectory.nodes.data.errors import ReplyError
from reflectory.nodes.data.limits import MAX_OUTPUT_CHARS
from reflectory.nodes.data.values import well_formed
from reflectory.nodes.llm.parsing import without_reasoning

GOOD = {"stop", "end_turn", "stop_sequence", "tool_calls", "tool_use", "function_call", "completed", "complete"}
GOOD |= {"eos", "eos_token", "tool_call"}
CUT = {"length", "max_tokens", "max_output_tokens", "incomplete", "model_context_window_exceeded"}
BLOCKED = {"content_filter", "refusal", "safety", "recitation", "prohibited_content", "guardrail_intervened"}
_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")

TRUNCATED = "The reply was truncated before its end. Give a shorter, complete answer."
EMPTY = "The reply was empty. Give the answer."
MALFORMED = "The reply held a tool call that cannot be read, so nothing was done. Write the call again, or the answer."
NOT_MADE = "The reply asked for a tool call that was not made, so nothing was done. Give the answer."


@dataclass(frozen=True)
class Reply:
    """`flaw` is feedback for a reply that cannot pass as it is. With an `error`, there is no reply to speak of."""

    text: str
    flaw: str = ""
    error: Exception | None = None
    calls_tools: bool = False

    def as_answer(self) -> Execution:
        """The reply as an attempt's last word. It raises its error."""
        if self.error:
            raise self.error
        flaw = self.flaw or (NOT_MADE if self.calls_tools else "" if self.text.strip() else EMPTY)
        return Execution(output=self.text, flaw=flaw)


def read_reply(message: BaseMessage, good_endings: Collection[str] = (), *, provider: str = "", sent: int = 0) -> Reply:
    """`provider` and `sent`, the prompt's estimated tokens, are given where the call itself was seen."""
    raw = well_formed(str(message.text))
    about = message.response_metadata
    endings = {str(about[key]).lower() for key in _KEYS if about.get(key)} - {name.lower() for name in good_endings}
    blocks = [block for block in message.content if isinstance(block, dict)] if not raw else []
    refusal = message.additional_kwargs.get("refusal") or next((b["refusal"] for b in blocks if "refusal" in b), "")
    error = None
    if len(raw) > MAX_OUTPUT_CHARS:
        error = ReplyError(f"the reply has {len(raw):,} characters and the limit is {MAX_OUTPUT_CHARS:,}")
    elif refusal or endings & BLOCKED:
        error = ReplyError(f"the model refused: {refusal or ', '.join(endings & BLOCKED)}")
    elif unknown := sorted(endings - GOOD - CUT):
        error = ReplyError(
            f"the reply ended with {unknown[0]!r}, which is not known to mean that it is complete. "
            f"If it does, give the agent good_endings=[{unknown[0]!r}]."
        )
    flaw = TRUNCATED if endings & CUT else MALFORMED if getattr(message, "invalid_tool_calls", None) else ""
    return Reply(without_reasoning(raw), flaw, error, bool(getattr(message, "tool_calls", None)))
