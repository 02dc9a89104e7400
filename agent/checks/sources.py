"""Checks of an answer against its sources: that it cites them, and that they support it."""

import re
from collections.abc import Sequence
from typing import Any

from reflectory.checks.making import PASS, fail, plural, preset, whole_number
from reflectory.checks.reading import UNSPACED, as_wording, excerpt, parts, prose, statements
from reflectory.ledger.switches import require_switches
from reflectory.nodes.checks.protocol import Check, Verdict
from reflectory.nodes.citations import Grounding
from reflectory.nodes.grounding import holding
from reflectory.nodes.grounding.declining import DECLINED

_CITATION = re.compile(r"[\[【［]\^?(?i:source ?)?(\d[\d,;，、 –-]{0,80}+)[\]】］]")
_NUMBERS = re.compile(r"(\d++)(?: ?[–-] ?(\d++))?")
_INLINE_CODE = re.compile(r"`[^`\n]*+`")
_LINK = re.compile(f"https?://[^\\s<>\"'()\\[\\]，。、；：！？（）【】「」{UNSPACED}]++")
_TABLE_HEAD = re.compile(r"(?m)^(\|.*\|) *\n\| *:?-")
_SWITCHES = {"True": "Yes.", "False": "No."}
_A_PLACEHOLDER = re.compile(r"[\W0]*|-1(?:\.0)?")
_LONGEST_RANGE = 100
_HOW_TO_DECLINE = "Where the sources lack the answer, say so in one short sentence, and nothing else."
"""It quotes no sentence. A small model that is shown one before it has tried replies with that to most questions."""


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
def grounded(*, judge: bool = True) -> Check:
    """The sources and the tools' results support each statement. One that cites "[2]" is held to that source.

    Words are compared first: a figure, date, name or quotation must be there, in any usual spelling, and so must most
    of the other words. Then the agent's judge reads for meaning, and must quote the passage. `judge=False` calls no
    model, and nor does the check on its own. The model may say that the sources do not tell, which passes as
    `result.abstained`. `result.citations` has the passages.
    """
    require_switches(judge=judge)

    def is_grounded(output: Any, task: str = "", context: Sequence[str] = ()) -> Verdict:
        texts, said = list(map(as_wording, context)), _statements_of(output)
        if not said:
            return fail(f"The answer says nothing. {_HOW_TO_DECLINE}")
        grounding = holding.by_words(said, texts, task)
        return holding.verdict_on(grounding, wants_a_judge=judge and not grounding.abstained)

    # It asks for no numbers: a small model gets those wrong, and code finds the passages.
    requirement = f"Base it on the sources alone. {_HOW_TO_DECLINE}"
    return Check(is_grounded, "grounded", requirement, _reads_sources=True, _needs_a_judge=judge)


@preset
def citations(*, at_least: int = 1) -> Check:
    """Every [n] is the number of a supplied source or tool result, and every link comes from one or from the task.

    The answer cites `at_least` different sources, or all there are, or else says that they do not tell. With no sources
    only that passes. Whether a source supports a claim is not checked: `grounded` does that.
    """
    wanted = whole_number(at_least, "citations(at_least=...)")

    def cites_or_declines(output: Any, task: str = "", context: Sequence[str] = ()) -> Verdict:
        if declines(output, task):
            return holding.verdict_on(Grounding(abstained=True))
        if wanted and not context:
            return fail(f'There are no sources, so reply only "{DECLINED}"')
        return cites(wanted, output, task, context)

    how_many = f"at least {wanted} of " if wanted > 1 else "only "
    requirement = f"Cite {how_many}the given sources, by number, like [1]. {_HOW_TO_DECLINE}"
    return Check(cites_or_declines, "citations", requirement, _reads_sources=True)


def declines(output: Any, task: str) -> bool:
    """Whether an answer says only that the sources do not tell."""
    return holding.abstains([bare for _, bare, _ in _statements_of(output)], task)


def cites(wanted: int, output: Any, task: str = "", context: Sequence[str] = ()) -> Verdict:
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


def _statements_of(output: Any) -> list[tuple[str, str, list[int]]]:
    """As `holding.by_words` takes them. A heading gets a colon there, and a switch becomes yes or no."""
    text = as_wording(output)
    titles = {part.text for part in parts(text) if part.kind == "heading"} | set(_TABLE_HEAD.findall(text))
    found = []
    for each in statements(text):
        bare = _SWITCHES.get(each) or " ".join(_CITATION.sub(" ", each).split())
        found.append((each, f"{bare}:" if each in titles else bare, [number - 1 for number in sorted(cited(each))]))
    worded = [each for each in found if each[0] not in _SWITCHES and not _A_PLACEHOLDER.fullmatch(each[1])]
    only_declines = not isinstance(output, str) and {bare for _, bare, _ in worded} == {DECLINED}
    return worded if only_declines else found  # Such a record has zeros only because its type needs numbers.
