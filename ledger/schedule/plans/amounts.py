"""How much work a plan asks for."""

import re
from typing import NamedTuple

from reflectory.ledger.schedule.plans.dates import DAYS, is_period
from reflectory.ledger.schedule.plans.words import Words
from reflectory.ledger.schedule.times.notation import DURATION, NUMBER, read_duration

_SESSIONS = r"(?:session|block|slot)s?\b"
_LIMIT = r"(?:by|(?:a|per|each|every) week|weekly)\b"
_SPLIT = r"\b(?:in|into|over|across|as)"


class Amount(NamedTuple):
    minutes: int | None
    sessions: int | None
    total: bool
    """The user called the length a total."""
    of_period: bool
    """A period follows the length, as in "3h next week"."""


def read_amount(words: Words) -> Amount:
    if vague := re.search(rf"(?<![\d:.-])(?<!at )({NUMBER})(?: ?(?:to|or) ?|-| - (?<=^\d - ))({DURATION})", words.rest):
        raise words.refuse(
            f"has {vague[0]!r}, which is not one length: it could be {vague[1]} or {vague[2]}", "Choose one"
        )
    if vague := re.search(rf"\b(?:few|several|some) (?:days|weeks|hours|hrs|min\w*|times|{_SESSIONS})", words.rest):
        raise words.refuse(f"has {vague[0]!r}, which could be 2, 3 or more", "Give a number")
    if vague := re.search(rf"({DURATION}) or ({NUMBER})\b", words.rest):
        raise words.refuse(f"has {vague[0]!r}, which could be either length", "Choose one")
    if vague := re.search(r"\b(?:half(?: a)?|all|whole|full)[ -](?:day|morning|afternoon|evening)\b", words.rest):
        raise words.refuse(f"has {vague[0]!r}, which could be a few hours or many", "Give a length, such as 4h")
    follows = re.search(rf"{DURATION},? (?:(?:in|for|over|during) )?(?:({DAYS})|{_LIMIT})", words.rest)
    of_period = bool(follows and (not follows[1] or is_period(follows[1])))
    total = bool(words.take_all(r"\b(?:total|in all|altogether|overall)\b"))

    if size := words.take(rf"{_SPLIT} (?:({DURATION}) {_SESSIONS}|{_SESSIONS} of ({DURATION}))"):
        each, whole = read_duration(size[1] or size[2]), _length(words)
        if not (each and whole) or whole % each:
            raise words.refuse(f"does not divide into {size[0].partition(' ')[2]}", "Give their number and length")
        return Amount(each, whole // each, True, of_period)
    if shared := words.take(rf"{_SPLIT} (?=\d+ {_SESSIONS}(?! of))"):
        total = total or "each" not in words.rest
    count = words.take(
        rf"(?<![\d.,:-])(\d{{1,6}})(?: ?x(?![a-z])| (?:times?\b|{_SESSIONS})| (?={DURATION} {_SESSIONS}))"
    )
    minutes = _length(words)
    count = count or words.take(r"(?<![a-z])x ?(\d{1,6})\b")
    sessions = int(count[1]) if count else None
    if total and minutes and sessions and count and "each" not in words.rest and (shared or "x" not in count[0]):
        if minutes % sessions:
            raise words.refuse(f"does not divide into {sessions} equal sessions", "Give the length of one")
        minutes //= sessions
    return Amount(minutes, sessions, total, of_period)


def _length(words: Words) -> int | None:
    found = words.take(DURATION)
    return read_duration(found[0]) if found else None
