"""What a server turned down, when it refuses a request for something that we added to it."""

import re
from collections.abc import Collection

from reflectory.nodes.llm import failures

_NO_TOOLS = re.compile(
    r"(?:not|n't) support (?:the )?(?:tool|function)|(?:tool|function)[\w ]{0,20} (?:is|are) (?:not |un)supported"
    r"|support tool use|enable-auto-tool-choice|tools param requires|unsupported param(?:eter)?\W+tools"
    r"|unrecognized request arguments? supplied: tools",
    re.I,
)
_UNREADABLE_CALL = re.compile(r"pars(?:e|ing) tool call|tool_use_failed", re.I)  # llama.cpp, Ollama and Groq.
_REASONING = re.compile(r"thinking`? block|thought.signature|encrypted.content|item with id 'rs_", re.I)
_FEATURES = {
    "schema": r"(?<![a-z])format|schema|grammar|output_?config|structured output",
    "grammar": r"grammar",
    "odds": r"log.?prob",
    "sampling": r"temperature|top_[kp]|min_p|seed|penalty",
}


def is_of_tools(error: Exception) -> bool:
    return bool(_NO_TOOLS.search(failures.describe(error)))


def is_of_a_written_call(error: Exception) -> bool:
    """Whether the server could not read the tool call that its own model wrote."""
    return bool(_UNREADABLE_CALL.search(failures.describe(error)))


def is_of_reasoning(error: Exception) -> bool:
    """Whether it cannot take the reasoning that went back, as when the account has changed since."""
    return failures.status_in(error) in (400, 404) and bool(_REASONING.search(failures.describe(error)))


def named(error: Exception, used: Collection[str]) -> set[str]:
    """The optional features for which the server, or the client before it, says that it refused the request."""
    status, text = failures.status_in(error), failures.describe(error)
    refused = status in (400, 403, 422, 500, 501) or (not status and isinstance(error, ValueError | TypeError))
    if not refused or failures.is_overflow(error):
        return set()
    return _odds_first({name for name in used if re.search(_FEATURES[name], text, re.I)})


def suspected(error: Exception, used: Collection[str]) -> set[str]:
    """The optional features to try without, after a refusal that names none."""
    status = None if failures.is_overflow(error) else failures.status_in(error)
    if status == 403:
        return {"odds"}.intersection(used)
    return _odds_first(set(used)) if status in (400, 422) else set()


def _odds_first(features: set[str]) -> set[str]:
    """Log-probabilities are refused most often and missed least, so they take no other feature with them."""
    return {"odds"} if "odds" in features else features
