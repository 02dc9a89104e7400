"""The hard facts in a text: its figures, days, names and quotations, each in one spelling."""

import calendar
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from reflectory.ledger.fields.quoting import DATE, days_in

_SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_UNITS = {word: number for number, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split())}
_TENS = {
    word: 10 * n
    for n, word in enumerate(["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"], 2)
}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
_OTHERS = {word: n for n, word in enumerate(_ORDINALS.split(), 1)} | {"dozen": 12, "fortnight": 14, "decade": 10}
_OTHERS |= dict.fromkeys(("both", "couple", "pair", "twice", "double"), 2) | {"half": 50, "century": 100}
_SCALES = {"hundred": 2, "thousand": 3, "k": 3, "million": 6, "m": 6, "mn": 6, "billion": 9, "bn": 9, "trillion": 12}
_TO_99 = rf"(?:(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(list(_UNITS)[1:10])}))?|{'|'.join(_UNITS)})\b"
_TO_999 = rf"(?:(?:{_TO_99}|a) hundred(?:(?: and)? {_TO_99})?|{_TO_99})"
_IN_WORDS = rf"(?:{_TO_999}|a) thousand(?: and)? {_TO_999}|{_TO_999}"
_FIGURE = re.compile(
    r"(?:(?P<minus>(?<![^\s(:=])[-−]|\bminus )?(?P<money>[$€£]|\b(?:USD|EUR|GBP) ?)?"
    r"(?P<digits>(?<![\w.])\.\d{1,30}|\d{1,3}(?:[ '’\xa0\u202f]\d{3})+(?:[.,]\d{1,2})?(?!\d)"
    r"|\d{1,30}(?:[.,]\d{1,30}){0,6})"
    rf"|\b(?P<words>{_IN_WORDS}|a(?= (?:hundred|thousand|million|billion)))\b)"
    rf"(?: ?(?P<scale>{'|'.join(_SCALES)})\b)?(?:[ -]?(?P<unit>[%$€£]|per cent\b|[^\W\d]+))?",
    re.IGNORECASE,
)
_UNIT_OF = {"percent": "%", "$": "dollar", "usd": "dollar", "€": "euro", "eur": "euro", "£": "pound", "gbp": "pound"}
_UNIT_OF |= {"per cent": "%", "min": "minute", "hr": "hour", "h": "hour", "wk": "week", "yr": "year"}
_MEASURE_WORDS = "% day week month year hour minute euro dollar pound cent mg g kg ml mm cm km mile"
MEASURES = set(_MEASURE_WORDS.split())
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,4}")
_CLOCK = re.compile(r"\b(\d\d?)(?:[:.](\d\d))? ?([ap])\.?m\b|(?:\b|(?<=T))(\d\d?):(\d\d)(?!\d)", re.IGNORECASE)
_VERSION = re.compile(r"(?<![\d.])\d\d?\.\d\d?\.\d(?!\.?\d)")
_MONTHS = {name[:3]: number for number, name in enumerate(calendar.month_name) if name}
_MONTH = rf"(?:{'|'.join(f'{name[:3]}(?:{name[3:]})?' for name in calendar.month_name if name)}|Sept)\b\.?"
_DAY_OF_A_MONTH = re.compile(rf"\b({_MONTH}) (\d\d?)(?:st|nd|rd|th)?\b|\b(\d\d?)(?:st|nd|rd|th)?(?: of)? ({_MONTH})")
_QUOTATION = re.compile(r'"([^"\n]{1,400})"|“([^”\n]{1,400})”|«([^»\n]{1,400})»')
_IN_A_SENTENCE = re.compile(r"""(?:[\w,;(] ?|\w ["“])\Z""")
_WORD = re.compile(r"[^\W\d_][\w'’&-]*")


class Figure(NamedTuple):
    """`readings` has each number that it may be, since "1.200" is either. `unit` is the word after it."""

    text: str
    readings: frozenset[Decimal]
    unit: str
    is_in_words: bool


class Moment(NamedTuple):
    """A day, a time of day or a version. Each of its `readings` is a tuple that a source may have too."""

    text: str
    readings: frozenset[tuple[object, ...]]


def moments_in(text: str) -> tuple[list[Moment], str]:
    """With the text that is left without them."""
    found: list[Moment] = []

    def date(match: re.Match[str]) -> str:
        found.append(Moment(match[0], frozenset((day.year, day.month, day.day) for day in days_in(match[0]))))
        return " " if found[-1].readings else found.pop().text

    def day(match: re.Match[str]) -> str:
        month, number = (match[1] or match[4])[:3], int(match[2] or match[3])
        found.append(Moment(match[0], frozenset({(_MONTHS[month], number)})))
        return " "

    def clock(match: re.Match[str]) -> str:
        hour, minute = int(match[1] or match[4]), int(match[2] or match[5] or 0)
        hours = {hour % 12 + 12 * (match[3].lower() == "p")} if match[3] else {hour}
        if not (match[3] or match[4].startswith("0")):  # "9:00" may be in the evening, but "09:00" is not.
            hours.add(hour % 12 + 12)
        found.append(Moment(match[0], frozenset(("at", each, minute) for each in hours)))
        return " "

    def version(match: re.Match[str]) -> str:
        found.append(Moment(match[0], frozenset({(match[0],)})))
        return " "

    return found, _CLOCK.sub(clock, _DAY_OF_A_MONTH.sub(day, DATE.sub(date, _VERSION.sub(version, text))))


def figures_in(text: str) -> Iterator[Figure]:
    for match in _FIGURE.finditer(text):
        numbers = _read(match["digits"]) if match["digits"] else {Decimal(_counted(match["words"].lower()))}
        if scale := _SCALES.get((match["scale"] or "").lower()):  # "5 m" may be metres.
            numbers = {each.scaleb(scale) for each in numbers} | (numbers if len(match["scale"]) < 3 else set())
        numbers = {-each for each in numbers} if match["minus"] else numbers
        unit = _unit_of(match["money"] or match["unit"] or "")
        written = match[0].removesuffix(match["unit"] or "").rstrip(" -")
        yield Figure(written, frozenset(numbers), unit, not match["digits"])


def without_figures(text: str) -> str:
    """Its days, times and numbers have other spellings, so they are no words to look for."""
    return _FIGURE.sub(lambda each: f" {_UNIT_OF.get(unit := each['unit'] or '', unit)}", moments_in(text)[1])


def implied_in(text: str) -> set[Decimal]:
    """The numbers that a source gives in a word such as "dozen", or as a part of a date or a row of CSV."""
    words = re.findall(rf"\b(?:{'|'.join(_OTHERS)})\b", text.lower())
    parts = re.findall(r"(?<![\d.,])\d{1,9}(?![.,]?\d)", text)
    rows = re.findall(r"(?m)^(?:[^,\n]*,(?! )){2}.*", text)
    parts += re.findall(r"\b\d{1,9}\b", "\n".join(rows))
    return {Decimal(_OTHERS[word]) for word in words} | set(map(Decimal, parts))


def names_in(statement: str) -> list[str]:
    """Its capitalised words, but for those that begin a sentence or a title and have no capital inside."""
    statement = re.sub(r"[*_`]", "", statement)
    found = [each for each in _WORD.finditer(statement) if each[0][0].isupper() and len(each[0]) > 1]
    starts = [each for each in found if not _IN_A_SENTENCE.search(statement[max(each.start() - 3, 0) : each.start()])]
    return [re.sub(r"['’]s?$", "", each[0]) for each in found if each not in starts or re.search("[a-z][A-Z]", each[0])]


def addresses_in(text: str) -> list[str]:
    """Those for e-mail."""
    return _ADDRESS.findall(text) if "@" in text else []


def quotations_in(statement: str) -> list[str]:
    """Those of three words or more. Shorter ones are often only a way of naming a thing."""
    return [
        quoted for match in _QUOTATION.finditer(statement) if len((quoted := match[match.lastindex or 0]).split()) > 2
    ]


def _unit_of(word: str) -> str:
    unit = word.strip().lower().removesuffix("s")
    return _UNIT_OF.get(unit, unit)


def _read(digits: str) -> set[Decimal]:
    digits = re.sub(r"[^\d.,]", "", digits)
    readings = set()
    for point, group in (".,", ",."):
        if re.fullmatch(rf"(?:\d*|[1-9]\d{{0,2}}(?:\{group}\d{{2,3}})*\{group}\d{{3}})(?:\{point}\d+)?", digits):
            readings.add(Decimal(digits.replace(group, "").replace(point, ".")))
    if re.fullmatch(r"[1-9]\d{0,2},\d\d0", digits):  # Nobody writes one and a half as 1,500.
        return {max(readings)}
    return readings or set(map(Decimal, re.findall(r"\d+", digits)))


def _counted(words: str) -> int:
    number = 0
    for word in re.split("[ -]", words):
        if word in _SCALES:
            number += number % 1000 * (10 ** _SCALES[word] - 1)
        else:
            number += (_UNITS | _TENS | {"a": 1}).get(word, 0)
    return number
