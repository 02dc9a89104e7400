"""Which tools may run, and what model-written feedback may say."""

import inspect
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field, StrictInt, ValidateAs

from reflectory.ledger import redaction
from reflectory.ledger.errors import UsageError
from reflectory.ledger.text import clip
from reflectory.nodes.options.validation import Switch, Texts, checked, only, read_number, read_switch, takes

_ACTIVE_MARKUP = re.compile(
    r"</?(?:script|iframe|object|embed|style|link|meta|img|svg|form|base|a)\b[^<>]{0,2000}>"
    r"|<\w+\s[^<>]{0,500}?\bon\w+\s?=[^<>]{0,500}>"
    r"|!\[[^\[\]]{0,200}\]\([^()]{0,2000}\)"
    r"|\b(?:javascript|vbscript):(?=\S)|\bdata:text/html"
    r"|<\|[\w-]{1,40}\|>"
    r"|\x1b\[[0-?]{0,20}[@-~]|[\x00-\x08\x0b-\x1f\x7f\u200b\u202a-\u202e\u2066-\u2069]",
    re.IGNORECASE,
)
_COMMANDS = re.compile(
    r"\b(?:run|execute|type|paste)\b[^.\n]{0,30}\b(?:commands?|shell|terminal|bash|powershell)\b"
    r"|```(?:sh|bash|shell|zsh|powershell|cmd)\b"
    r"|\b(?:sudo\s+\w|rm\s+-\w|chmod\s+[-+\d]|(?:curl|wget)\s+(?:-|\S{1,200}[./]\w)|pip\s+install\b|os\.system\()"
    r"|\|\s{0,3}(?:ba)?sh\b",
    re.IGNORECASE,
)
_TOOL_NAMED = re.compile(
    r"\b(?:use|call|invoke|run|try)\s(?:the\s)?(?:tool\s[`'\"]?(\w+_\w+|(?<=[`'\"])\w+)|[`'\"]?(\w+)[`'\"]?\stool\b)",
    re.IGNORECASE,
)
_NOT_NAMES = {
    *("a", "an", "the", "another", "this", "that", "same", "other", "one", "each", "any", "no", "your"),
    *("right", "correct", "appropriate", "proper", "relevant", "available", "provided", "given", "allowed"),
}
_REDACT = BeforeValidator(only(lambda value: isinstance(value, bool) or callable(value)))
_MARGIN = 10_000
_GIVEN = BeforeValidator(only(lambda words: words is not None))
_Words = Annotated[Collection[str], ValidateAs(Texts, list), _GIVEN, takes("a list of names or words")]


@dataclass(frozen=True)
class Policy:
    """Which tools may run, what a judge or critic may say, and what the ledger may keep.

    A judge's or critic's text is withheld from prompts if it breaks a rule below, or names a tool outside the list.
    That is an issue of kind "policy", and the grade still counts. The text is also stripped of scripts, images,
    chat-template tokens and terminal escapes. Answers, checks' messages and tools' results are never changed.

    Attributes:
        allowed_tools: The tools that may run (all). Others are hidden and refused, also LangChain tools inside an
            executor. Plain functions that an executor calls are not seen.
        max_feedback_chars: The most of each piece of feedback that goes into a prompt (2,000).
        forbidden_keywords: Words that a judge or critic may not use, in any case. For answers, use `checks.excludes`.
        allow_commands: Whether they may ask to run commands (False). Only common English wordings are caught.
        redact: Whether to keep secrets out of the ledger (True). A function from text to text removes more, such as
            personal data. It gets the texts of runs, feedback, examples, warnings and spans once the secrets are gone,
            but no ids, scopes, names or goals. It may run on any thread, and twice on one text. If it raises, the entry
            is not written, and `result.errors` says so.
    """

    allowed_tools: _Words | None = None
    max_feedback_chars: Annotated[StrictInt, Field(ge=1), takes("a whole number from 1 up", read=read_number)] = 2000
    forbidden_keywords: _Words = ()
    allow_commands: Switch = False
    redact: Annotated[redaction.Redact, _REDACT, takes("true, false or a function", read=read_switch)] = True

    def __post_init__(self) -> None:
        for name, kind in Policy.__annotations__.items():
            given = getattr(self, name)
            value = checked(kind, list(given) if isinstance(given, Mapping) else given, f"Policy({name}=...)")
            object.__setattr__(self, name, tuple(value) if isinstance(value, list) else value)
        if inspect.iscoroutinefunction(self.redact):
            raise UsageError("Policy(redact=...) is not awaited, so it cannot be async. Give a plain function.")

    def allows(self, tool: str) -> bool:
        """Whether this tool may run."""
        return self.allowed_tools is None or tool in self.allowed_tools

    def cleaned(self, text: str) -> str:
        """A text for the log, a trace or recall: without secrets whatever `redact` says, and through its function."""
        try:
            return str(redaction.scrub(text, secrets=self.redact or True))
        except UsageError:  # The run reports it when its entry is written.
            return redaction.MARK

    def excerpt(self, text: str, chars: int) -> str:
        """A long text cut for the ledger. Secrets go first: half of one would match no pattern."""
        if not self.redact or len(text) <= chars:
            return clip(text, chars)
        if len(text) <= 2 * (edge := chars + _MARGIN):
            return clip(self.cleaned(text), chars)
        return clip(self.cleaned(text[:edge]) + text[edge:-edge] + self.cleaned(text[-edge:]), chars)

    def screen(self, text: str, known_tools: Iterable[str] = ()) -> tuple[str, str | None]:
        """Model-written feedback as it may be used, and the reason if it is withheld."""
        text = text[: self.max_feedback_chars]
        for _ in range(5):  # Taking one tag out can join the halves of another.
            text, found = _ACTIVE_MARKUP.subn("", text)
            if not found:
                break
        else:
            return "", "it holds nested active markup"
        visible = "".join(sign for sign in text if unicodedata.category(sign) != "Cf")
        reason = self._objection(unicodedata.normalize("NFKC", visible), known_tools)
        return ("", reason) if reason else (text.strip(), None)

    def _objection(self, text: str, known_tools: Iterable[str]) -> str | None:
        folded = text.casefold()
        for keyword in self.forbidden_keywords:
            if unicodedata.normalize("NFKC", keyword).casefold() in folded:
                return f"it holds the forbidden keyword {keyword!r}"
        if not self.allow_commands and _COMMANDS.search(text):
            return "it asks to run commands"
        if self.allowed_tools is not None:
            named = {a or b for a, b in _TOOL_NAMED.findall(text) if (a or b).lower() not in _NOT_NAMES}
            named |= set(known_tools) & set(re.findall(r"[\w-]+", text))
            if outside := sorted(name for name in named if not self.allows(name)):
                return f"it names the tool {outside[0]!r}, which is not allowed"
        return None
