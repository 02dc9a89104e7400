"""Checks on a report: its sections, and citations of the sources it was written from."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from reflectory.checks.making import PASS, fail, plural, preset, quoted, texts, whole_number
from reflectory.checks.reading import UNSPACED, as_wording, blocks, excerpt, prose
from reflectory.ledger.switches import require_switches
from reflectory.nodes.checks.protocol import Check, Verdict

_CITATION = re.compile(r"[\[【［]\^?(?i:source ?)?(\d[\d,;，、 –-]{0,80}+)[\]】］]")
_NUMBERS = re.compile(r"(\d++)(?: ?[–-] ?(\d++))?")
_INLINE_CODE = re.compile(r"`[^`\n]*+`")
_LINK = re.compile(f"https?://[^\\s<>\"'()\\[\\]，。、；：！？（）【】「」{UNSPACED}]++")
_NUMBERING = re.compile(r"^\W*+(?:(?:\d{1,2}(?:\.\d{1,2})*+[.)、）]|[一二三四五六七八九十]++、)\s*+(?=\D))?")
_LONGEST_RANGE = 100


def cited(text: str) -> set[int]:
    """The numbers in citations such as [1], [2, 3], [4-6] and 【7】, outside code."""
    numbers: set[int] = set()
    for citation in set(_CITATION.findall(_INLINE_CODE.sub("", prose(text)))):
        for first, last in _NUMBERS.findall(citation):
            low, high = int(first), int(last or first)
            numbers.update((low, high), range(low, high) if high - low <= _LONGEST_RANGE else ())
    return numbers


def _links(text: str) -> list[str]:
    return [link.rstrip(".,;:!?*_`/\\") for link in _LINK.findall(text)]


@preset
def citations(*, at_least: int = 1) -> Check:
    """Every [n] is the number of a supplied source or tool result, and every link comes from one or from the task.

    The answer cites `at_least` different sources, or all there are. Whether a source supports a claim is not checked.
    """
    wanted = whole_number(at_least, "citations(at_least=...)")

    def cites_sources(output: Any, task: str = "", context: Sequence[str] = ()) -> Verdict:
        answer, count = as_wording(output), len(context)
        numbers = cited(answer)
        available = "[1]" if count == 1 else f"[1] to [{count}]"
        if invented := sorted(number for number in numbers if not 1 <= number <= count):
            remedy = f"Cite only {available}, or drop the claim." if count else "There are none: remove all citations."
            return fail(f"There is no source {', '.join(f'[{number}]' for number in invented[:5])}. {remedy}")
        known = {link for source in (task, *context) for link in _links(str(source))}
        if unknown := [link for link in _links(prose(answer)) if link not in known]:
            return fail(f"The link {excerpt(unknown[0], 200)} is in none of the sources. Remove it.")
        if len(numbers) < (needed := min(wanted, count)):
            fact = f"The answer cites {plural(len(numbers), 'source')} but must cite at least {needed} of {available}."
            return fail(f"{fact} After each claim put the number of its source, like [1].", len(numbers) / needed)
        return PASS

    how_many = f"at least {wanted} of " if wanted > 1 else "only "
    return Check(cites_sources, "citations", f"Cite {how_many}the given sources, by number, like [1].")


def _title(text: str) -> str:
    return " ".join(_NUMBERING.sub("", text.replace("*", "")).strip("#_:： \t").casefold().split())


def _filled_sections(text: str, wanted: set[str]) -> dict[str, bool]:
    """Each wanted title that heads a line, in order, and whether anything stands under it."""
    filled: dict[str, bool] = {}
    current, level = None, 0
    for block in blocks(text):
        for line in block.text.split("\n") if block.language in (None, "markdown", "md") else ["```code"]:
            label, rest = (*re.split("[:：]", line, maxsplit=1), "")[:2]
            depth = len(marks[1]) if (marks := re.match(r"\s*+(#++)\s", line)) else 0
            if (whole := _title(line)) in wanted or _title(label) in wanted:
                current, level = whole if whole in wanted else _title(label), depth or 6
                has_text = whole not in wanted and not depth and bool(rest.strip("*_ "))
                filled[current] = filled.get(current, False) or has_text
            elif depth:
                current = current if depth > level else None
            elif current and line.strip("-=*_ \t"):
                filled[current] = True
    return filled


def sections(*titles: str | Iterable[str], ordered: bool = False) -> Check:
    """The answer has these sections, none of them empty. `## Title`, `**Title**` and `Title:` all start one."""
    require_switches(ordered=ordered)
    wanted = {_title(title): title for title in texts(titles, "sections")}
    headings = {key: title if title.startswith("#") else f"## {title}" for key, title in wanted.items()}
    requirement = f"Use these headings{' in this order' if ordered else ''}: {quoted(headings.values())}."

    def has_sections(output: Any) -> Verdict:
        filled = _filled_sections(as_wording(output), set(wanted))
        missing = quoted((headings[key] for key in wanted if key not in filled), " and ")
        changes = [f"Add {missing} on a line of its own, with text under it."] if missing else []
        if empty := [headings[key] for key, has_text in filled.items() if not has_text]:
            changes.append(f"Write something under {quoted(empty, ' and ')}.")
        if ordered and list(filled) != [key for key in wanted if key in filled]:
            changes.append(f"Put the sections in this order: {quoted(headings.values())}.")
        return fail(" ".join(changes), sum(filled.values()) / len(wanted)) if changes else PASS

    return Check(has_sections, "sections", requirement)
