"""When two spellings are the same value, and whether a text holds one."""

import calendar
import functools
import re
from decimal import Decimal
from typing import Any

from reflectory.nodes.origins.identifiers import places

_WITH_A_COMMA = r"-?(?:\d{1,3}(?:\.\d{3})+|\d+),\d\d(?![.,]?\d)"
FIGURE = r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?|-?\d+(?:\.\d+)?"
DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?"
WRITTEN_FIGURE = f"{_WITH_A_COMMA}|{FIGURE}"
"""A figure in a sentence, where a comma before two digits is a decimal point."""
_DECIMAL_COMMA = re.compile(rf"[$€£¥]?\s?({_WITH_A_COMMA})\s?[$€£¥%]?")
_NUMBER = re.compile(rf"[$€£¥]?\s?(?!0\d)({FIGURE})\s?[$€£¥%]?")
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts in which no space parts a word from a figure: Thai, Lao, kana, Han and Hangul."""
_STANDING_ALONE = re.compile(rf"(?<![^\W{UNSPACED}])(?<![.#/-])(?<!\d:)({FIGURE})(?![\d/]|[:-]\d)")
_CONTINENTAL = re.compile(
    rf"(?<![^\W{UNSPACED}])(?<![.,#/-])(\d{{1,3}}(?:[. '’\xa0\u202f]\d{{3}})+|\d+)(?:[,.](\d\d?))?(?![.,]?\d)"
)
"""As in "1.234,50", "1 234,50" or "1'234.50". Where a figure can be read in two ways, a text holds both."""
_LONGEST_NUMBER = 40


def number_in(value: Any) -> Decimal | None:
    """The number that a value is, also if it is written as "$1,200.50". One with a leading zero is a code."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    if not isinstance(value, str):
        return Decimal(str(value))
    if len(value) >= _LONGEST_NUMBER:
        return None
    if match := _DECIMAL_COMMA.fullmatch(value.strip()):
        return Decimal(match[1].replace(".", "").replace(",", "."))
    match = _NUMBER.fullmatch(value.strip())
    return Decimal(match[1].replace(",", "")) if match else None


def is_date(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(DATE, value))


def plain(value: Any) -> Decimal | str:
    """The same for all spellings of a value."""
    number = number_in(value.removeprefix("#") if isinstance(value, str) else value)
    return " ".join(str(value).casefold().removeprefix("#").split()) if number is None else number


class Text:
    """A text, ready to be asked about many values."""

    def __init__(self, text: str) -> None:
        self._text = re.sub(r"\\[nrt]", "\n", text)  # In JSON, the letter would join the word after it.

    def holds(self, value: Any) -> bool:
        """Whether the value stands in it as a whole: 42 is not in 1042."""
        if isinstance(spelt := plain(value), Decimal):
            return spelt in self._numbers or (spelt > 0 and -spelt in self._numbers) or f"#{spelt}" in self._codes
        if spelt and spelt in self._plain and any(places(spelt, self._plain)):
            return True
        return is_date(value) and self._names_the_day(value)

    def _names_the_day(self, date: str) -> bool:
        """As in "13 March" or "March 13th". It says nothing of a time of day."""
        month, day = int(date[5:7]), int(date[8:10])
        if not 1 <= month <= 12 or date[10:].strip(" T0:") not in ("", "23:59", "23:59:59"):
            return False
        name, number = rf"{calendar.month_abbr[month].lower()}[a-z]*\.?", rf"0?{day}(?:st|nd|rd|th)?"
        return date[:10] in self._plain or bool(
            re.search(rf"\b(?:{name} {number}|{number}(?: of)? {name})\b", self._plain)
        )

    @functools.cached_property
    def _plain(self) -> str:
        return " ".join(self._text.casefold().split())

    @functools.cached_property
    def _numbers(self) -> set[Decimal]:
        figures = _STANDING_ALONE.findall(self._text)
        for whole, cents in _CONTINENTAL.findall(self._text):
            if cents or not whole.isdigit():
                figures.append(re.sub(r"\D", "", whole) + f".{cents or 0}")
        return {Decimal(each.replace(",", "")) for each in figures if len(each) < _LONGEST_NUMBER}

    @functools.cached_property
    def _codes(self) -> set[str]:
        return set(re.findall(r"#\d+", self._text))
