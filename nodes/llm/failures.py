"""What kind of failure an exception is: by its type, then its HTTP status, and only then its text."""

import email.utils
import math
import re
import time
import traceback
from collections.abc import Mapping
from typing import Any

from langchain_core import exceptions as lc

from reflectory.ledger.errors import ReflectoryError
from reflectory.nodes.attempts.records import Issue, IssueKind
from reflectory.nodes.runtime.errors import (
    BudgetError,
    CommandError,
    CutStreamError,
    NoEffectError,
    OverflowedError,
    RefusedCallError,
    ReplyError,
    UnknownOutcomeError,
)
from reflectory.nodes.values import as_text

_MESSAGE_CHARS = 2000
_SEARCHED_CHARS = 20_000
_NO_QUOTA = re.compile(r"insufficient_quota|exceeded your current quota|credit balance|billing_hard_limit", re.I)
# Errors that arrive inside a reply of HTTP 200 have these in place of a status.
_PASSING = re.compile(
    r"overloaded|\b(?:server|api|timeout)_error|rate_limit|status code: -1|No generation chunks|No data received"
    r"|(?:throttling|internalServer|serviceUnavailable|modelStreamError|modelTimeout)Exception|^JSONDecodeError",
    re.I,
)
_DELAY = re.compile(r"(?:retry_?delay\W+(?:seconds: )?|(?:retry|try again) in (?=[\d.]+s))(\d+(?:\.\d+)?)", re.I)
_OVERFLOW = re.compile(
    r"context.length.exceeded|maximum (?:context|prompt|model) length|exceed\w* (?:\w+ ){0,2}context|context size has"
    r"|exceed_context_size|(?:prompt|input) is too long|request.too.large|too many input tokens|\d tokens > \d"
    r"|maximum number of tokens allowed|reduce the length of the messages|`inputs` (?:tokens|must have less)",
    re.I,
)
_LIMIT = re.compile(
    r"(?:(?:context|prompt|model) length (?:is|of)(?: only)?|context size|n_ctx|tokens allowed|max input tokens"
    r"|\blimit(?: of)?(?!: \d+ \+)|must be <=|less than|\d(?: tokens)? >|model with)\W{1,4}(\d{1,9})",
    re.I,
)
_COUNT = re.compile(
    r"(?:too long|resulted in|requested(?: about)?|request(?: has)?|token count|n_prompt_tokens|\(length|contains"
    r"|given|you passed)\W{1,4}(\d{1,9})|(\d{1,9})(?: tokens| \+ \d{1,9}) >",
    re.I,
)
_NEVER_SENT = ("ConnectError", "ConnectTimeout")
_LOST_TYPE = re.compile(r"Timeout|Connection|TransportError|Disconnect|IncompleteRead|BadStatusLine|EOF|ProtocolError")
_UNREADABLE = re.compile(r"Decod(?:e|ing)Error|Parser?Error|ExpatError|ResponseValidation|ContentTypeError|BadGzip")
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
    (IssueKind.PERMANENT_ERROR, (PermissionError, OverflowedError, CommandError)),
    (IssueKind.TRANSIENT_ERROR, (TimeoutError, ConnectionError)),
    (IssueKind.PARAMETER_ERROR, (ValueError, TypeError, LookupError, FileNotFoundError)),
)


def kind_of(error: BaseException) -> IssueKind:
    text, status = _message(error), status_of(error)
    if (status or isinstance(error, lc.ModelError)) and _has_no_quota(_with_body(error)):
        return IssueKind.PERMANENT_ERROR
    for kind, types in _BY_TYPE:
        if isinstance(error, types):
            return kind
    if isinstance(error, lc.ModelError):
        return IssueKind.TRANSIENT_ERROR if error.is_retryable else IssueKind.PERMANENT_ERROR
    if status:
        if status in (401, 402, 403, 407):
            return IssueKind.PERMANENT_ERROR
        return IssueKind.TRANSIENT_ERROR if _passes(status) else IssueKind.PARAMETER_ERROR
    names = _type_names(error)
    if re.search(r"Authentication|Permission|Unauthori[sz]ed|Forbidden|NoCredentials", names):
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
    issue = issue_from(error, where)
    for link in chain(error):  # The outermost that says what the provider said.
        status, text = status_of(link), f"{type(link).__name__} {_with_body(link)}"
        if status or _PASSING.search(text) or (isinstance(link, lc.ModelError) and link is not error):
            passing = _passes(status) or status in (409, 424) if status else getattr(link, "is_retryable", True)
            kind = IssueKind.TRANSIENT_ERROR if passing and not _has_no_quota(text) else IssueKind.PERMANENT_ERROR
            waits = (seconds for each in chain(link) if (seconds := _retry_after(each)) is not None)
            return issue.model_copy(update={"kind": kind, "retry_after": next(waits, None)})
    return issue


def describe(error: BaseException) -> str:
    text = _message(error)
    return text if isinstance(error, ReflectoryError) else f"{type(error).__name__}: {text}".removesuffix(": ")


def status_of(error: BaseException) -> int | None:
    response = getattr(error, "response", None)
    for holder in (error, response, _part(response, "ResponseMetadata"), *error.args[:1]):
        for name in ("status_code", "status", "code", "HTTPStatusCode"):
            status = _part(holder, name)
            status = int(status) if holder is error and isinstance(status, str) and status.isdecimal() else status
            if isinstance(status, int) and 400 <= status < 600:
                return int(status)
    return None


def status_in(error: BaseException) -> int | None:
    """The status of the error, or of one that it wraps."""
    return next(filter(None, map(status_of, chain(error))), None)


def is_overflow(error: BaseException) -> bool:
    return any(isinstance(each, lc.ContextOverflowError) or _OVERFLOW.search(_with_body(each)) for each in chain(error))


def sizes_in(error: BaseException) -> tuple[int, int]:
    """The prompt's tokens and the most that are allowed, as an overflow states them. 0 where it does not."""
    text = re.sub(r"(?<=\d),(?=\d{3})", "", " ".join(map(_with_body, chain(error))))
    counted, limit = _COUNT.search(text), _LIMIT.search(text)
    return int(counted[1] or counted[2]) if counted else 0, int(limit[1]) if limit else 0


def had_no_effect(error: BaseException, depth: int = 8) -> bool:
    """Whether a call that raised this plainly did nothing: the tool says so, or the other side turned it away."""
    if isinstance(error, BaseExceptionGroup):
        return all(had_no_effect(each, depth - 1) for each in error.exceptions)
    if isinstance(error, NoEffectError | ConnectionRefusedError) or type(error).__name__ in _NEVER_SENT:
        return True
    if isinstance(error, NotImplementedError):  # As from the `_run` of a LangChain tool that has only `_arun`.
        return [frame.name for frame in traceback.extract_tb(error.__traceback__)][-1:] == ["_run"]
    if status := status_of(error):
        return status == 503 or (status < 500 and status != 408)
    # What merely was being handled says nothing: the tool may have gone on to act in another way.
    cause = error.__cause__ or getattr(error, "reason", None)
    return isinstance(cause, BaseException) and depth > 0 and had_no_effect(cause, depth - 1)


def lost_its_reply(error: BaseException, depth: int = 8) -> bool:
    """Whether a call that raised this was sent, and its reply was lost or cannot be read."""
    if isinstance(error, BaseExceptionGroup):
        return any(lost_its_reply(each, depth - 1) for each in error.exceptions)
    if had_no_effect(error):
        return False
    if status_of(error) or isinstance(error, UnknownOutcomeError):
        return True
    if _LOST_TYPE.search(_type_names(error)) or _LOST_TEXT.search(_message(error)):
        return True
    if _UNREADABLE.search(_type_names(error)) or "type=json_invalid" in _message(error):
        return True
    cause = error.__cause__ or error.__context__  # A client library often wraps what the socket raised.
    return cause is not None and depth > 0 and lost_its_reply(cause, depth - 1)


def chain(error: BaseException) -> list[BaseException]:
    """The error and those that it wraps, down to one of our own, which has been read already."""
    links: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and len(links) < 8 and not isinstance(link, ReflectoryError):
        links.append(link)
        link = link.exceptions[0] if isinstance(link, BaseExceptionGroup) else link.__cause__
    return links


def _passes(status: int) -> bool:
    return status in (408, 425, 429) or status >= 500


def _has_no_quota(text: str) -> bool:
    """Gemini has the same words for a minute's quota as for a day's, and gives a delay with both."""
    return bool(_NO_QUOTA.search(text)) and ("PerDay" in text or not ("PerMinute" in text or _DELAY.search(text)))


def _part(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _type_names(error: BaseException) -> str:
    return " ".join(kind.__name__ for kind in type(error).__mro__)


def _message(error: BaseException, chars: int = _MESSAGE_CHARS) -> str:
    try:
        return as_text(str(error)[:chars])
    except Exception:
        return ""


def _with_body(error: BaseException) -> str:
    """A server's error code and details are in the body, which the message may leave out."""
    return f"{_message(error, _SEARCHED_CHARS)} {as_text(getattr(error, 'body', ''))[:_MESSAGE_CHARS]}"


def _retry_after(error: BaseException) -> float | None:
    response = getattr(error, "response", None)
    holders = ((response, "headers"), (error, "headers"), (_part(response, "ResponseMetadata"), "HTTPHeaders"))
    headers = next(filter(None, (_part(*holder) for holder in holders)), None)
    value = getattr(error, "retry_after", None)
    if value is None and headers is not None and hasattr(headers, "get"):
        value = headers.get("retry-after") or headers.get("Retry-After")
    if value is None:
        return float(stated[1]) if (stated := _DELAY.search(_with_body(error))) else None
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        date = email.utils.parsedate_tz(as_text(value))
        seconds = email.utils.mktime_tz(date) - time.time() if date else math.nan
    return max(seconds, 0.0) if math.isfinite(seconds) else None
