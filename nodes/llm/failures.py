"""What kind of failure an exception is: by its type, then its HTTP status, and only then its text."""

import email.utils
import math
import re
import time

from langchain_core import exceptions as lc

from reflectory.ledger.errors import ReflectoryError
from reflectory.nodes.data.attempts import Issue, IssueKind
from reflectory.nodes.data.errors import (
    BudgetError,
    CutStreamError,
    OverflowedError,
    RefusedCallError,
    ReplyError,
    UnknownOutcomeError,
)
from reflectory.nodes.data.values import as_text

_MESSAGE_CHARS = 2000
_NO_QUOTA = re.compile(r"insufficient_quota|exceeded your current quota|credit balance|billing_hard_limit", re.I)
_OVERFLOW = re.compile(
    r"context.length.exceeded|maximum context length|exceeds? (?:the )?(?:available )?context|exceed_context_size"
    r"|prompt is too long|longer than the maximum model length|context size has been exceeded",
    re.I,
)
_WINDOW = re.compile(r"(?:context length is|context size \(|n_ctx['\"]?:|model length of)\s*(\d{1,9})")
_LOST_TYPE = re.compile(r"Timeout|Connection|TransportError|Disconnect|IncompleteRead|BadStatusLine|EOF|ProtocolError")
_LOST_TEXT = re.compile(
    r"time[d ]*out|deadline exceeded|connection (?:\w+ ){0,2}(?:lost|closed|reset|aborted|broken)|gone away"
    r"|(?:lost|closed) (?:the )?connection",
    re.I,
)
_BY_TEXT = (
    (IssueKind.PERMANENT_ERROR, r"unauthori[sz]ed|forbidden|permission|authenticat|access denied|invalid api.key"),
    (IssueKind.TRANSIENT_ERROR, r"time[d ]*out|rate.?limit|temporar|unavailable|connection|network|try again|locked"),
    (IssueKind.PARAMETER_ERROR, r"invalid|parameter|argument|must be"),
)


_BY_TYPE: tuple[tuple[IssueKind, tuple[type[BaseException], ...]], ...] = (
    (IssueKind.BUDGET, (BudgetError,)),
    (IssueKind.UNKNOWN_OUTCOME, (UnknownOutcomeError,)),
    (IssueKind.STEP_ERROR, (ReplyError, RefusedCallError, lc.ModelRefusalError)),
    (IssueKind.PERMANENT_ERROR, (PermissionError, OverflowedError)),
    (IssueKind.TRANSIENT_ERROR, (TimeoutError, ConnectionError)),
    (IssueKind.PARAMETER_ERROR, (ValueError, TypeError, LookupError, FileNotFoundError)),
)


def kind_of(error: BaseException) -> IssueKind:
    text, status = _message(error), status_of(error)
    if (status or isinstance(error, lc.ModelError)) and _NO_QUOTA.search(_with_body(error)):
        return IssueKind.PERMANENT_ERROR
    for kind, types in _BY_TYPE:
        if isinstance(error, types):
            return kind
    if isinstance(error, lc.ModelError):
        return IssueKind.TRANSIENT_ERROR if error.is_retryable else IssueKind.PERMANENT_ERROR
    if status:
        if status in (401, 402, 403, 407):
            return IssueKind.PERMANENT_ERROR
        return IssueKind.TRANSIENT_ERROR if status in (408, 425, 429) or status >= 500 else IssueKind.PARAMETER_ERROR
    names = _type_names(error)
    if re.search(r"Authentication|Permission|Unauthori[sz]ed|Forbidden", names):
        return IssueKind.PERMANENT_ERROR
    if re.search(r"Timeout|Connect|RateLimit|TransportError|Unavailable", names):
        return IssueKind.TRANSIENT_ERROR
    return kind_of_text(text)


def kind_of_text(text: str) -> IssueKind:
    return next((kind for kind, words in _BY_TEXT if re.search(words, text, re.I)), IssueKind.STEP_ERROR)


def issue_from(error: BaseException, where: str) -> Issue:
    while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:  # As task groups wrap what a tool raised.
        error = error.exceptions[0]
    return Issue(kind=kind_of(error), message=f"{where}: {describe(error)}", retry_after=_retry_after(error))


def model_issue(error: BaseException, where: str = "The model call failed") -> Issue:
    """`issue_from`, for an error that a model call raised, whoever made the call."""
    if is_overflow(error):
        error = OverflowedError(
            "the prompt overflows the model's context window and cannot be compressed further. "
            f"Shorten the task or use a model with a larger window. ({describe(error)})"
        )
    elif isinstance(error, lc.IncompleteStreamError):
        error = CutStreamError(f"the reply was truncated. {error}")
    return issue_from(error, where)


def describe(error: BaseException) -> str:
    text = _message(error)
    return text if isinstance(error, ReflectoryError) else f"{type(error).__name__}: {text}".removesuffix(": ")


def status_of(error: BaseException) -> int | None:
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "code"):
            if isinstance(status := getattr(holder, name, None), int) and 400 <= status < 600:
                return int(status)
    return None


def is_overflow(error: BaseException) -> bool:
    return isinstance(error, lc.ContextOverflowError) or bool(_OVERFLOW.search(_with_body(error)))


def window_of(error: BaseException) -> int | None:
    """The context window that an overflow error names."""
    found = _WINDOW.search(_with_body(error))
    return int(found[1]) if found else None


def may_have_happened(error: BaseException, depth: int = 5) -> bool:
    """Whether a call that raised this may still have taken effect, as when its reply was lost on the way back."""
    if isinstance(error, ConnectionRefusedError) or type(error).__name__ in ("ConnectError", "ConnectTimeout"):
        return False
    if status := status_of(error):
        return status == 408 or (status >= 500 and status != 503)
    if _LOST_TYPE.search(_type_names(error)) or _LOST_TEXT.search(_message(error)):
        return True
    cause = error.__cause__ or error.__context__  # A client library often wraps what the socket raised.
    return cause is not None and depth > 0 and may_have_happened(cause, depth - 1)


def _type_names(error: BaseException) -> str:
    return " ".join(kind.__name__ for kind in type(error).__mro__)


def _message(error: BaseException) -> str:
    try:
        return as_text(str(error)[:_MESSAGE_CHARS])
    except Exception:
        return ""


def _with_body(error: BaseException) -> str:
    """A server's error code and details are in the body, which the message may leave out."""
    return f"{_message(error)} {as_text(getattr(error, 'body', ''))[:_MESSAGE_CHARS]}"


def _retry_after(error: BaseException) -> float | None:
    headers = getattr(getattr(error, "response", None), "headers", None) or getattr(error, "headers", None)
    value = getattr(error, "retry_after", None)
    if value is None and headers is not None and hasattr(headers, "get"):
        value = headers.get("retry-after") or headers.get("Retry-After")
    if value is None:
        return None
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        date = email.utils.parsedate_tz(as_text(value))
        seconds = email.utils.mktime_tz(date) - time.time() if date else math.nan
    return max(seconds, 0.0) if math.isfinite(seconds) else None
