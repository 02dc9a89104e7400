"""Styles for answers written from sources: a prompt, and the checks that hold the answer to it.

The checks read Markdown structure and the marks [n] and [?], never particular words, so they work in any language.
"""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from reflectory.checks.making import PASS, fail, plural
from reflectory.checks.reading import UNSPACED, Part, as_wording, count_sentences, count_words, excerpt, parts, prose
from reflectory.checks.sources import cited, cites
from reflectory.nodes.checks.protocol import Check, Verdict
from reflectory.nodes.options import validation

_LONGEST_FINDING = 40
_MOST_FINDINGS = 7
_THINNEST_SECTION = 15
_SOURCES_COVERED = 3
_UNSUPPORTED = re.compile(r"[\[【［][?？][\]】］]")
_SUPPORT = "its source's number, like [1], or with [?] if no source supports it"
_SCRIPT_FAMILIES = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK"}
_LETTERS_SAMPLED = 5000


class Style(NamedTuple):
    """A way to write an answer. `template` names its prompt, and `checks` enforce it."""

    template: str
    checks: tuple[Check, ...]


def style(name: validation.Style) -> Style:
    """The style "concise" or "comprehensive". No check states a requirement: the template says it all, once."""
    structure, covered = (_concise, 1) if name == "concise" else (_comprehensive, _SOURCES_COVERED)
    citing = Check(functools.partial(cites, covered), "citations")
    return Style(f"style_{name}", (Check(structure, name), citing, Check(_language, "language")))


def _length(text: str) -> int:
    """Words, with two Chinese or Japanese characters to the word, so that one limit suits every language."""
    return count_words(text) - len(re.findall(f"[{UNSPACED}]", text)) // 2


def _is_marked(text: str) -> bool:
    return bool(cited(text) or _UNSUPPORTED.search(text))


def _verdict(changes: list[str]) -> Verdict:
    return fail(" ".join(changes[:5]), 1 / len(changes)) if changes else PASS


def _concise(output: Any) -> Verdict:
    body = [part for part in parts(as_wording(output)) if part.kind != "heading"]
    findings = [part.text for part in body if part.kind == "bullet"]
    opening = list(takewhile(lambda part: part.kind != "bullet", body))
    summary = re.sub(r"(?m)^.*[:：][* ]*+$", "", "\n\n".join(part.text for part in opening))  # Without "Findings:".
    changes = []
    if not 2 <= (count := count_sentences(summary)) <= 3:
        changes.append(f"Start with a summary of two or three sentences; it has {count} now.")
    if not findings:
        changes.append(f'After the summary, list findings on lines that start with "- ". End each with {_SUPPORT}.')
    if len(findings) > _MOST_FINDINGS:
        changes.append(f"Keep the {_MOST_FINDINGS} findings that matter most, not {len(findings)}.")
    if sum(_length(part.text) for part in body[len(opening) :] if part.kind == "paragraph") > _LONGEST_FINDING:
        changes.append("Remove the text after the findings.")
    for finding in findings[:_MOST_FINDINGS]:
        if _length(finding) > _LONGEST_FINDING:
            changes.append(f'Shorten "{excerpt(finding, 40)}" to one short sentence.')
        if not _is_marked(finding):
            changes.append(f'End "{excerpt(finding, 40)}" with {_SUPPORT}.')
    return _verdict(changes)


def _comprehensive(output: Any, context: Sequence[str] = ()) -> Verdict:
    divided: list[tuple[str, list[Part]]] = [("", [])]
    for part in parts(as_wording(output)):
        if part.kind == "heading":
            divided.append((part.text, []))
        else:
            divided[-1][1].append(part)
    # The first text is the summary, whether or not a title or a heading stands above it.
    filled = [(title, body) for title, body in divided if body]
    sections = [(title, "\n".join(part.text for part in body)) for title, body in filled[1:]]
    changes = []
    if not filled or filled[0][1][0].kind != "paragraph":
        changes.append("Start with a summary paragraph.")
    if not divided[-1][1] and divided[-1][0]:
        changes.append(f'Write something under "{excerpt(divided[-1][0], 40)}", or remove that heading.')
    needed = 2 if len(context) > 1 else 1
    # A last section that cites nothing is taken for the limitations, which need no source.
    areas = sections[:-1] if len(sections) > needed and not cited(sections[-1][1]) else sections
    if len(areas) < needed:
        how = 'one for each area, each under a heading that starts with "## "'
        changes.append(f"After the summary, write at least {plural(needed, 'section')}, {how}.")
    for title, text in areas[:50]:
        if _length(text) < _THINNEST_SECTION and not _UNSUPPORTED.search(text):
            changes.append(f'The section "{excerpt(title, 40)}" is thin. Add details from the sources.')
        if not _is_marked(text):
            changes.append(f'In "{excerpt(title, 40)}", end each claim with {_SUPPORT}.')
    return _verdict(changes)


def _scripts(text: str) -> Counter[str]:
    """How much of the text each writing system holds. A Chinese, Japanese or Korean sign weighs as three letters."""
    weights: Counter[str] = Counter()
    for letter in filter(str.isalpha, prose(text)[:_LETTERS_SAMPLED]):
        script = unicodedata.name(letter, "").partition(" ")[0]
        weights[_SCRIPT_FAMILIES.get(script, script)] += 3 if unicodedata.east_asian_width(letter) == "W" else 1
    return weights


def _language(output: Any, task: str = "") -> Verdict:
    """The answer uses one of the task's main writing systems. Languages that share one are not told apart."""
    asked, answered = _scripts(task), _scripts(as_wording(output))
    # Latin names and terms turn up in every language, so they count only in a task that has little else.
    main = [script for script, weight in asked.items() if weight >= asked.total() / 3]
    main = [script for script in main if script != "LATIN"] if asked["LATIN"] < asked.total() / 2 else main
    if not main or any(answered[script] >= answered.total() / 5 for script in main):
        return PASS
    return fail(f'Write the whole answer in the language of the task ("{excerpt(task, 40)}").')
