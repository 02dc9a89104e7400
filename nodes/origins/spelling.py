"""When two spellings are the same value, and whether a text holds one."""

import calendar
import functools
import re
from decimal import Decimal
from typing import Any

from reflectory.ledger.numerals import number_in, numbers_in
from reflectory.nodes.origins.identifiers import places

DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?"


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
        return {number for number, _ in numbers_in(self._text)}

    @functools.cached_property
    def _codes(self) -> set[str]:
        return set(re.findall(r"#\d+", self._text))
