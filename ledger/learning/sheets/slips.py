"""Slips in filling in a sheet that would teach a wrong value: a word in the wrong column."""

import math
import re
from typing import Any

from reflectory.ledger.answers import visible
from reflectory.ledger.errors import UsageError
from reflectory.ledger.fields.quoting import days_in
from reflectory.ledger.numerals import readings_of
from reflectory.ledger.transfer.sheet import FilledRow
from reflectory.ledger.transfer.spreadsheet import fitted

_VERDICTS = ("yes", "no", "ok", "right", "wrong", "correct")
_A_WORD = re.compile(r"\b(?!jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|true|false|[ap]m\b)[a-z]{2}|^[a-z]\W?\d")
"""No spreadsheet takes a text that has one for a date, a time or a number."""


def require_untouched(row: FilledRow, shown: str | None) -> None:
    """A person who mends the `output` cell and writes yes means their own value, and would confirm the agent's."""
    if row.correct and row.answer is None and row.output and shown and _differs(fitted(shown), row.output):
        raise UsageError(
            f"`output` is no longer what {row.id} gave. Write the right value under `answer`, and empty `correct`. "
            "If the agent's own is right, empty the `output` cell."
        )


def require_a_value(row: FilledRow, own: Any) -> None:
    """Of the `answer` for a field that is not itself a yes or a no."""
    is_a_verdict = str(row.answer).strip().casefold() in _VERDICTS and row.correct is None
    if is_a_verdict and not isinstance(own, bool) and str(own).casefold() not in _VERDICTS:
        raise UsageError(
            f"`answer` is {row.answer!r}, and a verdict belongs under `correct`. If that is the right value of "
            f"{row.field}, write no under `correct` beside it."
        )


def _differs(shown: str, cell: str) -> bool:
    """By more than a spreadsheet's doing: it rounds numbers, turns dates around and loses accents."""
    if (ours := readings_of(shown)) and (theirs := readings_of(cell)):
        return not any(math.isclose(one, other, rel_tol=1e-8) for one in ours for other in theirs)
    if (days := days_in(shown)) and (others := days_in(cell.removesuffix(" 00:00:00"))):
        return set(days).isdisjoint(others)
    return bool(_A_WORD.search(shown.lower())) and _plain(shown) != _plain(cell)


def _plain(text: str) -> str:
    """Its plain letters and digits, without the escapes that a file has for a line's end or a null."""
    return re.sub(r"[^A-Za-z0-9]|_?x000D_?|x00", "", visible(text))
