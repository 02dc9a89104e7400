"""Checks on what an answer says: required and forbidden words, patterns, case, and its start and end."""

import functools
import re
import string
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from reflectory.checks.making import PASS, compiled, fail, finder, preset, quoted, texts
from reflectory.checks.reading import as_text, as_wording, excerpt, rendered
from reflectory.ledger.switches import require_switches
from reflectory.nodes.checks.protocol import Ban, Check, Verdict


def contains(*required: str | Iterable[str], ignore_case: bool = True, whole_words: bool = True) -> Check:
    """The answer has every one of these words or phrases."""
    require_switches(ignore_case=ignore_case, whole_words=whole_words)
    patterns = {t: finder(t, ignore_case=ignore_case, whole_words=whole_words) for t in texts(required, "contains")}

    def has_all(output: Any) -> Verdict:
        found = _found(patterns, output)
        missing = quoted((text for text in patterns if text not in found), " and ")
        return fail(f"Add {missing}, written exactly so.", len(found) / len(patterns)) if missing else PASS

    return Check(has_all, "contains", f"Include {quoted(patterns)}.")


def excludes(*forbidden: str | Iterable[str], ignore_case: bool = True, whole_words: bool = True) -> Check:
    """The answer has none of these words, phrases or signs."""
    require_switches(ignore_case=ignore_case, whole_words=whole_words)
    patterns = {t: finder(t, ignore_case=ignore_case, whole_words=whole_words) for t in texts(forbidden, "excludes")}

    def has_none(output: Any) -> Verdict:
        if not (found := _found(patterns, output)):
            return PASS
        first = next(iter(found.values()))
        start, end = max(0, first.start() - 20), first.end() + 20
        before, after = first.string[start : first.start()], first.string[first.end() : end]
        before = before.split(" ", 1)[-1] if start else before  # No half words.
        place = excerpt(before + first[0] + (after.rsplit(" ", 1)[0] if len(first.string) > end else after), 100)
        closeness = 1 - len(found) / len(patterns)
        return fail(f'Remove or replace every {quoted(found, " and ")}, as in "{place}".', closeness)

    bans = tuple(Ban(text, ignore_case, whole_words and text[0].isalnum()) for text in patterns)
    return Check(has_none, "excludes", f"Do not use {quoted(patterns, ' or ')}.", _bans=bans)


def _found(patterns: dict[str, Callable[[str], list[re.Match[str]]]], output: Any) -> dict[str, re.Match[str]]:
    """The first place of each text, in the answer as it is written or as a page shows it."""
    written, shown = as_wording(output), functools.cache(rendered)
    return {text: hits[0] for text, find in patterns.items() if (hits := find(written) or find(shown(written)))}


def matches(pattern: str | re.Pattern[str], *, whole: bool = False, description: str | None = None) -> Check:
    """A regular expression is found in the answer, or with `whole=True` matches all of it.

    `description` says in words what it matches, such as "a date like 2031-04-09". Models follow that far better.
    """
    require_switches(whole=whole)
    regex = compiled(pattern, "matches")
    what = description or f"text matching the regular expression {regex.pattern}"
    requirement = f"Reply with only {what}." if whole else f"Include {what}."

    def is_matched(output: Any) -> Verdict:
        found = (regex.fullmatch if whole else regex.search)(as_text(output).strip())
        return PASS if found else fail(f"The answer is not in the required form. {requirement}")

    return Check(is_matched, "matches", requirement)


def one_of(*choices: str | Iterable[str], ignore_case: bool = False) -> Check:
    """The whole answer is one of these labels."""
    require_switches(ignore_case=ignore_case)
    labels = texts(choices, "one_of")
    fold: Callable[[str], str] = str.casefold if ignore_case else str
    allowed = {fold(label.strip()) for label in labels}
    requirement = f"Reply with exactly one of these and nothing else: {', '.join(labels)}"

    def is_label(output: Any) -> Verdict:
        answer = as_wording(output).strip()
        return PASS if fold(answer) in allowed else fail(f'"{excerpt(answer)}" is not allowed. {requirement}')

    return Check(is_label, "one_of", requirement, _labels=tuple(labels))


def starts_with(text: str, *, ignore_case: bool = False, whole_words: bool = False) -> Check:
    """The answer begins with this text. With `whole_words=True`, "Nothing" does not begin with "No"."""
    require_switches(ignore_case=ignore_case, whole_words=whole_words)
    return _at_edge("start", text, ignore_case=ignore_case, whole_words=whole_words)


def ends_with(text: str, *, ignore_case: bool = False, whole_words: bool = False) -> Check:
    """The answer ends with this text. With `whole_words=True`, "142" does not end with "42"."""
    require_switches(ignore_case=ignore_case, whole_words=whole_words)
    return _at_edge("end", text, ignore_case=ignore_case, whole_words=whole_words)


def _at_edge(edge: str, text: str, **options: bool) -> Check:
    wanted = texts([text], f"{edge}s_with")[0].strip()
    at, place = (r"\A{}", "first, with nothing before") if edge == "start" else (r"{}\Z", "last, with nothing after")
    find = finder(wanted, at=at, **options)

    def is_there(output: Any) -> Verdict:
        answer = as_wording(output).strip()
        shown = excerpt(answer, 30) if edge == "start" else excerpt(answer[-30:])
        return PASS if find(answer) else fail(f'The answer {edge}s with "{shown}". Put this {place} it: {wanted}')

    return Check(is_there, f"{edge}s_with", f"{edge.title()} your answer with: {wanted}")


def _cased(name: str, requirement: str, is_wrong: Callable[[str], bool], convert: Callable[[str], str]) -> Check:
    def has_case(output: Any) -> Verdict:
        wrong = (word for word in as_wording(output).split() if any(map(is_wrong, word)))
        changes = [f'"{word[:30]}" to "{convert(word[:30])}"' for word in islice(wrong, 3)]
        return fail(f"{requirement} For example, change {', '.join(changes)}.") if changes else PASS

    return Check(has_case, name, requirement, _bans=tuple(map(Ban, filter(is_wrong, string.ascii_letters))))


@preset
def lowercase() -> Check:
    """The answer has no capital letter."""
    return _cased("lowercase", "Write in lowercase letters only, with no capitals.", str.isupper, str.lower)


@preset
def uppercase() -> Check:
    """The answer has no small letter."""
    return _cased("uppercase", "Write in CAPITAL LETTERS only.", str.islower, str.upper)
