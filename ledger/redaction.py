"""Take secrets out of text before it reaches a ledger or a log.

Only secrets: names, addresses and numbers stay, since a ledger without them teaches nothing.
Every pattern starts at a fixed word and never backtracks far, so the time is linear in the text.
"""

import math
import re
from typing import Any

MARK = "[REDACTED]"

_NAMES = (
    r"password|passwd|passphrase|secret(?:[_-]?(?:access[_-]?)?key)?|(?:api|access|private|account)[_ -]?key"
    r"|(?:access|auth|api|refresh|session|bearer|bot|secret|id|hf|github|gitlab|slack|npm)[_ -]?token"
)
_NAME = re.compile(rf"(?:{_NAMES}|authorization)$", re.IGNORECASE)
_KEYS = r"""
    sk-(?=[\w-]{0,200}[0-9A-Z])[\w-]{16,} | sk-[a-z]{20,} | sk-(?:proj|ant|live|test)-[\w-]{12,}
    | [sr]k_(?:live|test)_\w{10,} | whsec_\w{16,} | gh[pousr]_\w{20,} | github_pat_\w{20,} | glpat-[\w-]{16,}
    | xox[abeprs]-[\w-]{10,} | (?:AKIA|ASIA)[0-9A-Z]{16}\b | AIza[\w-]{30,} | (?:hf|gsk|npm)_[A-Za-z0-9]{30,}
    | lsv2_\w{20,} | pypi-Ag[\w-]{30,} | eyJ[\w-]{8,2000}+\.[\w-]{8,}+\.[\w-]*
"""
# Each rule: words of which one must be in the lower-cased text, and a pattern whose group `secret` is replaced.
_RULES: tuple[tuple[tuple[str, ...], re.Pattern[str]], ...] = (
    (
        ("-----begin",),
        re.compile(r"(?P<secret>-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?:.*?-----END [A-Z ]{0,50}-----|.*))", re.DOTALL),
    ),
    (
        (
            *("sk-", "k_live_", "k_test_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-"),
            *("xox", "akia", "asia", "aiza", "hf_", "gsk_", "npm_", "lsv2_", "pypi-", "eyj"),
        ),
        re.compile(rf"(?<![A-Za-z0-9])(?<![A-Za-z0-9]-)(?P<secret>{_KEYS})", re.VERBOSE | re.ASCII),
    ),
    (("://",), re.compile(r"://[^\s:/@\"']{0,200}+:(?P<secret>[^\s/\"']{1,300})@")),
    (
        ("authorization",),
        re.compile(r"authorization[\"']?\s{0,3}[:=]\s{0,3}[\"']?(?:bearer|basic|token) (?P<secret>[^\s\"']+)", re.I),
    ),
    (("bearer",), re.compile(r"\bbearer (?P<secret>(?=[\w.~+/-]{0,200}[0-9])[\w.~+/=-]{12,})", re.I | re.ASCII)),
    (
        # A bare value counts only if it does not read as code or prose: `password = input()` and `password: str` stay.
        ("passw", "passphrase", "secret", "key", "token"),
        re.compile(
            rf"""(?:{_NAMES})\\?["']?(?:[ \t]{{0,3}}[:=][ \t]{{0,3}}|[ ]is[ ](?=\S{{0,40}}[0-9]))(?:
                \\?(?P<quote>["'])(?P<secret>(?:(?!\\?(?P=quote))[^\n]){{1,500}}+)(?=\\?(?P=quote))
                | (?P<bare>(?:(?<==)|(?=[^\s,;]{{0,60}}[0-9!@#$%*+/])|(?=[a-z]{{12}}))
                  (?!(?-i:{_NAMES}|None|self\.\w+)[\s,)])[^\s"'`,;&()\[\]{{}}<>=\\]{{4,500}}+=*+)(?![(\[]))""",
            re.IGNORECASE | re.VERBOSE,
        ),
    ),
    (("token",), re.compile(r"token[\"']? ?[:=] ?[\"']?(?P<secret>(?=[\w.-]{0,60}[0-9])[\w.-]{16,})", re.I | re.ASCII)),
)
_HINTS = tuple({word for words, _ in _RULES for word in words})


def redact(text: str) -> str:
    """The text with API keys, tokens, passwords and private keys replaced by `[REDACTED]`."""
    lowered = text.lower()
    for words, pattern in _RULES:
        if any(word in lowered for word in words):
            text = pattern.sub(_cover, text)
    return text


def _cover(match: re.Match[str]) -> str:
    start, end = match.span("secret" if match["secret"] is not None else "bare")
    return match.string[match.start() : start] + MARK + match.string[end : match.end()]


def may_hold_secrets(json_text: str) -> bool:
    """A quick look at a whole entry, which spares most runs the walk through their fields."""
    lowered = json_text.replace('tokens":', "").lower()
    return any(map(lowered.__contains__, _HINTS))


def scrub(value: Any, *, secrets: bool = True) -> Any:
    """A copy of a JSON value without secrets, and with None for the numbers that JSON lacks (NaN, infinity)."""
    if isinstance(value, str):
        return redact(value) if secrets else value
    if isinstance(value, dict):
        return {
            scrub(key, secrets=secrets): MARK if secrets and _is_login(key, item) else scrub(item, secrets=secrets)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [scrub(item, secrets=secrets) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _is_login(key: object, value: object) -> bool:
    return isinstance(value, str) and _NAME.search(str(key)) is not None
