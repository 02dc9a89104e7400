"""The check that a report has its sections."""

import re
from collections.abc import Iterable
from typing import Any

from reflectory.checks.making import PASS, fail, quoted, texts
from reflectory.checks.reading import as_wording, blocks
from reflectory.ledger.switches import require_switches
from reflectory.nodes.checks.protocol import Check, Verdict

_NUMBERING = re.compile(r"^\W*+(?:(?:\d{1,2}(?:\.\d{1,2})*+[.)、）]|[一二三四五六七八九十]++、)\s*+(?=\D))?")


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
