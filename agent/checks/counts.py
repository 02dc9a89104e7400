"""Checks on how many words, sentences, paragraphs, bullets or occurrences an answer has."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from reflectory.checks import reading
from reflectory.checks.making import PASS, compiled, fail, finder, plural, texts, whole_number
from reflectory.ledger.errors import UsageError
from reflectory.ledger.switches import require_switches
from reflectory.nodes.checks.protocol import Check, Verdict


def _counting(
    name: str, unit: str, count: Callable[[str], int], bounds: tuple[int | None, ...], how: str = "", of: str = ""
) -> Check:
    """`bounds` are `exactly`, `at_least` and `at_most`. `of` names a text whose uses are counted."""
    exactly, at_least, at_most = bounds
    if (exactly is None) == (at_least is None and at_most is None):
        raise UsageError(f"{name} takes either an exact number, or at_least= and at_most= (one or both).")
    least, most = (at_least, at_most) if exactly is None else (exactly, exactly)
    low = 0 if least is None else whole_number(least, name)
    high = math.inf if most is None else whole_number(most, name)
    if low > high:
        raise UsageError(f"No answer can pass {name}(at_least={least}, at_most={most}). Swap the two.")
    lead = "at least" if most is None else "exactly" if low == high else f"{low} to" if low else "at most"
    wanted = f"{lead} {plural(low if most is None else int(high), unit)}{how}"
    loose = "" if low == high else "at least "

    def counted(output: Any) -> Verdict:
        if low <= (found := count(reading.as_wording(output))) <= high:
            return PASS
        fact = f"uses {of} {plural(found, unit)}, not" if of else f"has {plural(found, unit)} but must have"
        if found < low:
            return fail(f"The answer {fact} {wanted}. Add {loose}{low - found} more.", found / low)
        return fail(f"The answer {fact} {wanted}. Remove {loose}{found - high}.", high / found)

    return Check(counted, name, f"Use {of} {wanted}." if of else f"Write {wanted}.")


def words(exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None) -> Check:
    """The answer has this many words. Each Chinese or Japanese character counts as one."""
    return _counting("words", "word", reading.count_words, (exactly, at_least, at_most))


def max_words(limit: int) -> Check:
    """The answer has at most `limit` words."""
    return replace(words(at_most=whole_number(limit, "max_words")), name="max_words")


def min_words(limit: int) -> Check:
    """The answer has at least `limit` words."""
    return replace(words(at_least=whole_number(limit, "min_words")), name="min_words")


def characters(exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None) -> Check:
    """The answer has this many characters, spaces included."""
    return _counting("characters", "character", len, (exactly, at_least, at_most))


def sentences(exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None) -> Check:
    """The answer has this many sentences. Headings and fenced code are not counted."""
    return _counting("sentences", "sentence", reading.count_sentences, (exactly, at_least, at_most))


def paragraphs(
    exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None, separator: str | None = None
) -> Check:
    """The answer has this many paragraphs, divided by blank lines or by `separator`."""
    bounds = exactly, at_least, at_most
    if separator is None:
        how = "" if 1 in (exactly, at_most) else ", separated by blank lines"
        return _counting("paragraphs", "paragraph", reading.count_paragraphs, bounds, how)
    (mark,) = texts([separator], "paragraphs(separator=...)")
    how = f", separated by {mark}"
    return _counting("paragraphs", "paragraph", lambda text: sum(1 for p in text.split(mark) if p.strip()), bounds, how)


def bullets(exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None) -> Check:
    """The answer has this many bulleted or numbered items. Nested items are not counted."""
    how = "" if 0 in (exactly, at_most) else ', each on its own line starting with "- "'
    return _counting("bullets", "bullet point", reading.count_bullets, (exactly, at_least, at_most), how)


def occurrences(
    what: str | re.Pattern[str],
    exactly: int | None = None,
    *,
    at_least: int | None = None,
    at_most: int | None = None,
    ignore_case: bool = True,
    whole_words: bool = True,
    description: str | None = None,
) -> Check:
    """A text, or a compiled pattern, occurs this many times. `description` names it for the model."""
    require_switches(ignore_case=ignore_case, whole_words=whole_words)
    if isinstance(what, str):
        find = finder(texts([what], "occurrences")[0], ignore_case=ignore_case, whole_words=whole_words)
        label = description or f'"{what}"'
    else:
        find = compiled(what, "occurrences").findall
        label = description or f"text matching {what.pattern}"

    def count(text: str) -> int:
        return max(len(find(text)), len(find(reading.rendered(text))) if isinstance(what, str) else 0)

    return _counting("occurrences", "time", count, (exactly, at_least, at_most), of=label)
