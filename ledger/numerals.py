"""Numbers as people write them: "$1,200.50", "1.200,50" or "1 200,50"."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

_WITH_A_COMMA = r"-?(?:(?:\d{1,3}(?:\.\d{3})+|\d+),\d\d|0,\d{3})(?![.,]?\d)"
FIGURE = r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?|-?\d+(?:\.\d+)?"
WRITTEN_FIGURE = f"{_WITH_A_COMMA}|{FIGURE}"
"""A figure in a sentence, where a comma before two digits is a decimal point."""
_DECIMAL_COMMA = re.compile(rf"[$€£¥]?\s?({_WITH_A_COMMA})\s?[$€£¥%]?")
_NUMBER = re.compile(rf"[$€£¥]?\s?(?!0\d)({FIGURE})\s?[$€£¥%]?")
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""Scripts in which no space parts a word from a figure: Thai, Lao, kana, Han and Hangul."""
_STANDING_ALONE = re.compile(rf"(?<![^\W{UNSPACED}])(?<![.#/-])(?<!\d:)({FIGURE})(?![\d/]|[:-]\d)")
_GAPS = " '’\xa0\u202f"
_CONTINENTAL = re.compile(
    rf"(?<![^\W{UNSPACED}])(?<![.,#/-])([1-9]\d{{0,2}}(?:[.{_GAPS}]\d{{3}})+|\d+)"
    r"(?:[,.](\d\d?|(?<=\b0,)\d{3}))?(?![.,]?\d)"
)
"""As in "1.234,50", "1 234,50" or "1'234.50"."""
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


def readings_of(text: str) -> list[Decimal]:
    """Each number that a person may mean by a text. "9,5" is one, and "1.250" is two: with a decimal point first."""
    bare = re.sub(rf"(?<=\d)[{_GAPS}](?=\d{{3}}(?!\d))", "", text.strip().strip("$€£¥%").strip())
    numbers = []
    for point, gap in (".,", ",.") if len(bare) < _LONGEST_NUMBER else ():
        if re.fullmatch(rf"-?(?:[1-9]\d{{0,2}}(?:[{gap}]\d{{3}})+|[1-9]\d*|0)(?:[{point}]\d+)?", bare):
            numbers.append(Decimal(bare.replace(gap, "").replace(point, ".")))
    return list(dict.fromkeys(numbers))


def in_json(number: Decimal) -> float | str:
    """As a number, so that 9.5 is 9.50, unless that would round it."""
    return float(number) if number.is_finite() and Decimal(repr(float(number))) == number else str(number)


def numbers_in(text: str) -> Iterator[tuple[Decimal, tuple[int, int]]]:
    """Each figure that stands by itself, with its start and end. One that can be read in two ways comes twice."""
    figures = [(each[1].replace(",", ""), each.span()) for each in _STANDING_ALONE.finditer(text)]
    for each in _CONTINENTAL.finditer(text):
        if each[2] or not each[1].isdigit():
            figures.append((re.sub(r"\D", "", each[1]) + f".{each[2] or 0}", each.span()))
    return ((Decimal(figure), span) for figure, span in figures if len(figure) < _LONGEST_NUMBER)
