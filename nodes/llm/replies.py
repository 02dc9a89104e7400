"""The one reader of a model's reply. Only an ending that is known to be good, or none at all, lets it pass."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from langchain_core.messages import BaseMessage

from reflectory.nodes.attempts.records import Execution
from reflectory.nodes.llm.odds import by_field, signals_of
from reflectory.nodes.llm.parsing import without_reasoning
from reflectory.nodes.options.limits import MAX_OUTPUT_CHARS
from reflectory.nodes.runtime.errors import CutStreamError, ReplyError
from reflectory.nodes.values import well_formed

# Only the good ones decide whether a reply may pass. The others choose the message and the retry.
_ENDINGS = {
    "good": "stop stopped stop_sequence stop_criteria_met end end_turn endoftext eos eos_token complete completed "
    "finish finished normal ok success succeeded tool_call tool_calls tool_use function_call requires_action",
    "cut": "length max_tokens max_output_tokens model_length token_limit time_limit error_limit incomplete "
    "context_exceeded model_context_window_exceeded pause_turn suspended",
    "malformed": "malformed_function_call malformed_tool_use unexpected_tool_call",
    "blocked": "refusal content_filter content_filtered safety recitation prohibited_content blocklist spii "
    "guardrail_intervened intervened error_toxic",
    "broken": "error failed abort cancelled timeout insufficient_system_resource missing",
    "interim": "finish_reason_unspecified not_finished in_progress null",
}
_KINDS = {ending: kind for kind, endings in _ENDINGS.items() for ending in endings.split()}
_KNOWN = re.compile("|".join(sorted(_KINDS, key=len, reverse=True)))
_KEYS = ("finish_reason", "finishReason", "stopReason", "completionReason", "done_reason", "status")
# These may hold a stop string, or a mapping's guess, so beside one of the above they count only when known to be bad.
_HINTS = ("stop_reason", "normalized_finish_reason", "native_finish_reason", "finish_state")
_NUMBERED = {1: "stop", 2: "max_tokens", 3: "safety", 4: "recitation"}  # Vertex AI's.
_ALWAYS_END = ("openai", "azure", "anthropic", "google_genai", "groq", "mistral", "mistralai", "openrouter")

TRUNCATED = "The reply was truncated before its end. Give a shorter, complete answer."
EMPTY = "The reply was empty. Give the answer."
MALFORMED = "The reply held a tool call that cannot be read, so nothing was done. Write the call again, or the answer."
NOT_MADE = "The reply asked for a tool call that was not made, so nothing was done. Give the answer."
UNSTRUCTURED = "The reply gave no structured response. Call the tool that takes it."


@dataclass(frozen=True)
class Reply:
    """`flaw` is feedback for a reply that cannot pass as it is. With an `error`, there is no reply to speak of."""

    text: str
    flaw: str = ""
    error: Exception | None = None
    calls_tools: bool = False
    message: BaseMessage | None = field(default=None, compare=False, repr=False)

    @property
    def is_whole(self) -> bool:
        return not (self.flaw or self.error)

    def as_answer(self) -> Execution:
        """The reply as an attempt's last word. It raises its error."""
        if self.error:
            raise self.error
        flaw = self.flaw or (NOT_MADE if self.calls_tools else "" if self.text.strip() else EMPTY)
        return Execution(
            output=self.text, flaw=flaw, signals=signals_of(self.message), field_odds=by_field(self.message)
        )


def read_reply(message: BaseMessage, good_endings: Collection[str] = (), *, provider: str = "") -> Reply:
    """`provider` is given where the call itself was seen."""
    raw, about = well_formed(str(message.text)), message.response_metadata
    endings = _endings(about, provider, {name.lower() for name in good_endings})
    found = {_KINDS.get(ending, "unknown"): ending for ending in reversed(endings)}
    blocks = [block for block in message.content if isinstance(block, dict)]
    refusal = message.additional_kwargs.get("refusal") or next((b["refusal"] for b in blocks if "refusal" in b), "")
    reason = feedback.get("block_reason") if isinstance(feedback := about.get("prompt_feedback"), Mapping) else None
    if reason and not _spelled(reason).endswith("unspecified"):
        refusal = f"the prompt was blocked ({_spelled(reason)})"
    malformed = "malformed" in found or getattr(message, "invalid_tool_calls", None)
    flaw = TRUNCATED if "cut" in found else MALFORMED if malformed else ""
    error: Exception | None = None
    if len(raw) > MAX_OUTPUT_CHARS:
        error = ReplyError(f"the reply has {len(raw):,} characters and the limit is {MAX_OUTPUT_CHARS:,}")
    elif refusal or "blocked" in found:
        error = ReplyError(f"the model refused: {refusal or found['blocked']}")
    elif ending := found.get("unknown") or found.get("interim"):
        error = ReplyError(
            f"the reply ended with {ending!r}, which is not known to mean that it is complete. "
            f"If it does, give the agent good_endings=[{ending!r}]."
        )
    elif found.get("broken") == "missing":
        remedy = "If this server never reports one, give the agent good_endings=['missing']."
        error = CutStreamError(f"the reply was truncated: it stopped without an ending. {remedy}")
    elif "broken" in found and "malformed" not in found:
        error = CutStreamError(f"the reply was truncated: it ended with {found['broken']!r}")
    return Reply(without_reasoning(raw), flaw, error, bool(getattr(message, "tool_calls", None)), message)


def _endings(about: Mapping[str, Any], provider: str, declared: set[str]) -> list[str]:
    """What the metadata says of the reply's end, but for what the user has declared good."""
    stated = [ending for key in _KEYS if key in about for ending in _split(about[key], key)]
    hints = [ending for key in _HINTS if key in about for ending in _split(about[key], key)]
    stated = stated or hints[:1]
    # A whole reply of these clients has a key for its ending, if only with None in it. Ollama's cut one has no keys.
    expected = provider == "ollama" or (provider in _ALWAYS_END and "model_provider" in about)
    if (expected and not about.keys() & {*_KEYS, *_HINTS}) or about.get("done") is False:
        stated = ["missing"]
    if not declared.intersection(stated):
        stated += [hint for hint in hints if hint in _KINDS]
    return [ending for ending in stated + _split(about.get("amazon-bedrock-guardrailAction")) if ending not in declared]


def _split(value: Any, key: str = "") -> list[str]:
    """A stream's chunks have their texts joined, so one value may hold several endings, as in "stopstop"."""
    if isinstance(value, Mapping):
        value = value.get("reason") or value.get("type") or str(value)
    if isinstance(value, int) and not isinstance(value, Enum):  # Under another key it is a token's id, or HTTP's.
        value = _NUMBERED.get(value, value) if key == "finish_reason" else None
    if not value or (text := _spelled(value)) == "none":
        return []
    if "".join(parts := _KNOWN.findall(text)) == text:
        return [part for part in parts[:-1] if _KINDS[part] != "interim"] + parts[-1:]
    return [text[: (text + text).find(text, 1)]]


def _spelled(value: Any) -> str:
    return str(value.name if isinstance(value, Enum) else value).lower().removeprefix("finishreason.")
