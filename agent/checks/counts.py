"""Checks on how many words, sentences, paragraphs, bullets or occurrences an answer has."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from reflectory.checks import reading
from reflectory.checks.making import PASS, compiled, fail, finder, plural, texts, whole_number
from reflectory.ledger.errors import UsageError
from reflectory.nodes.data.checks import Check, Verdict


class _Range:
    def __init__(self, name: str, exactly: int | None, at_least: int | None, at_most: int | None) -> None:
        if (exactly is None) == (at_least is None and at_most is None):
            raise UsageError(f"{name} takes either an exact number, or at_least= and at_most= (one or both).")
        low, high = (at_least, at_most) if exactly is None else (exactly, exactly)
        self.name, self.low = name, 0 if low is None else whole_number(low, name)
        self.high = None if high is None else whole_number(high, name)
        if self.high is not None and self.low > self.high:
            raise UsageError(f"No answer can pass {name}(at_least={low}, at_most={high}). Swap the two.")

    def phrase(self, unit: str) -> str:
        if self.high is None:
            return f"at least {plural(self.low, unit)}"
        lead = "exactly" if self.low == self.high else f"{self.low} to" if self.low else "at most"
        return f"{lead} {plural(self.high, unit)}"

    def judge(self, count: int, fact: str) -> Verdict:
        loose = "" if self.low == self.high else "at least "
        if count < self.low:
            return fail(f"{fact} Add {loose}{self.low - count} more.", count / self.low)
        if self.high is not None and count > self.high:
            return fail(f"{fact} Remove {loose}{count - self.high}.", self.high / count)
        return PASS

    def of(self, unit: str, count: Callable[[str], int], how: str = "") -> Check:
        def counted(output: Any) -> Verdict:
            found = count(reading.as_wording(output))
            return self.judge(found, f"The answer has {plural(found, unit)} but must have {self.phrase(unit)}{how}.")

        return Check(counted, self.name, f"Write {self.phrase(unit)}{how}.")


def words(exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None) -> Check:
    """The answer has this many words. Each Chinese or Japanese character counts as one."""
    return _Range("words", exactly, at_least, at_most).of("word", reading.count_words)


def max_words(limit: int) -> Check:
    """The answer has at most `limit` words."""
    return replace(words(at_most=whole_number(limit, "max_words")), name="max_words")


def min_words(limit: int) -> Check:
    """The answer has at least `limit` words."""
    return replace(words(at_least=whole_number(limit, "min_words")), name="min_words")


def characters(exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None) -> Check:
    """The answer has this many characters, spaces included."""
    return _Range("characters", exactly, at_least, at_most).of("character", len)


def sentences(exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None) -> Check:
    """The answer has this many sentences. Headings and fenced code are not counted."""
    return _Range("sentences", exactly, at_least, at_most).of("sentence", reading.count_sentences)


def paragraphs(
    exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None, separator: str | None = None
) -> Check:
    """The answer has this many paragraphs, divided by blank lines or by `separator`."""
    wanted = _Range("paragraphs", exactly, at_least, at_most)
    if separator is None:
        return wanted.of("paragraph", reading.count_paragraphs, ", separated by blank lines" * (wanted.high != 1))
    (mark,) = texts([separator], "paragraphs(separator=...)")
    how = f", separated by {mark}"
    return wanted.of("paragraph", lambda text: sum(1 for piece in text.split(mark) if piece.strip()), how)


def bullets(exactly: int | None = None, *, at_least: int | None = None, at_most: int | None = None) -> Check:
    """The answer has this many bulleted or numbered items. Nested items are not counted."""
    wanted = _Range("bullets", exactly, at_least, at_most)
    how = "" if wanted.high == 0 else ', each on its own line starting with "- "'
    return wanted.of("bullet point", reading.count_bullets, how)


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
    wanted = _Range("occurrences", exactly, at_least, at_most)
    if isinstance(what, str):
        find = finder(texts([what], "occurrences")[0], ignore_case=ignore_case, whole_words=whole_words)
        label = description or f'"{what}"'
    else:
        find = compiled(what, "occurrences").findall
        label = description or f"text matching {what.pattern}"

    def counted(output: Any) -> Verdict:
        text = reading.as_wording(output)
        found = max(len(find(view)) for view in (text, reading.rendered(text) if isinstance(what, str) else text))
        return wanted.judge(found, f"The answer uses {label} {plural(found, 'time')}, not {wanted.phrase('time')}.")

    return Check(counted, "occurrences", f"Use {label} {wanted.phrase('time')}.")
