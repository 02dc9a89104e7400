"""Turn text in any script into the terms that recall matches on.

SQL ledgers store these terms, so a change here needs a migration that rebuilds their index.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import groupby

MAX_TERMS = 200
_HEAD_AND_TAIL = 2_000
_STEM_LENGTH = 6
_ASCII_WORD = re.compile(r"[a-z]+|[0-9]+")
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: a space does not mark where a word ends.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f]+)"
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_SUFFIX = re.compile(r"(?<=...)(?:ing|ed|(?<!s)s)$")
_FILLER_WORDS = """a about am an and any are as at be been but by can could d did do does for from had has have how i if
in is it its just ll m me my of on or our please re s should so some t that the their them then there these they this
to us ve was we were what when where which who why will with would you your
answer describe explain give know like many much need reply say show tell want write"""
FILLERS = frozenset(_FILLER_WORDS.split())
"""Words that two tasks can share without being related."""


def plain(text: str) -> str:
    """The text without differences of case, spacing or closing full stop. Equal plain texts have equal terms."""
    return " ".join(text.casefold().split()).rstrip(".!。")


@lru_cache(maxsize=512)
def _terms(text: str) -> frozenset[str]:
    found = list(dict.fromkeys(map(_stem, _words(text))))
    if len(found) > MAX_TERMS:
        found = found[: MAX_TERMS // 2] + found[-MAX_TERMS // 2 :]
    return frozenset(found)


def terms(text: str, *, whole: bool = False) -> frozenset[str]:
    """The distinct terms of a text. Of a long one, those of its start and its end, unless the `whole` is asked for."""
    text = plain(text)
    if whole:
        return frozenset(stems(text))
    if len(text) > 2 * _HEAD_AND_TAIL:
        text = f"{text[:_HEAD_AND_TAIL]} {text[-_HEAD_AND_TAIL:]}"
    return _terms(text)


def stems(text: str) -> list[str]:
    """All the terms of a text, in order."""
    return list(map(_stem, _words(text.casefold())))


def _words(text: str) -> list[str]:
    if text.isascii():
        return _ASCII_WORD.findall(text)
    folded = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).casefold()
    words: list[str] = []
    # Not \w, which cuts Hindi and Thai words at every vowel sign.
    for category, characters in groupby(folded, _category):
        if not category:
            continue
        for position, part in enumerate(_UNSPACED.split("".join(characters))):
            if position % 2:
                words += [part[start : start + 2] for start in range(max(1, len(part) - 1))]
            elif part:
                words.append(part)
    return words


def _category(character: str) -> str:
    return {"L": "letter", "M": "letter", "N": "number"}.get(unicodedata.category(character)[0], "")


@lru_cache(maxsize=16_384)
def _stem(word: str) -> str:
    """Cutting a word short joins most of its forms, in any language that inflects at the end."""
    if word in FILLERS or word.isdigit():
        return word[:20]
    stem = _SUFFIX.sub("", word)
    if len(stem) > 3:
        stem = stem.removesuffix("e")
    if len(stem) > 3 and stem[-1] == stem[-2]:
        stem = stem[:-1]
    return word if stem in FILLERS else stem[:_STEM_LENGTH]
