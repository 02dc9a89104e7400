"""A task's wording, without its values. Words alone can rule a routine out, but only the same words can rule it in."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

from reflectory.ledger.numerals import FIGURE, number_in
from reflectory.ledger.terms import FILLERS, terms
from reflectory.nodes.origins.finding import leaves
from reflectory.nodes.origins.identifiers import places
from reflectory.nodes.routines import days

DAY = "{day}"
_SLOT = re.compile(r"\{\w+\}")
_UNIT = r"%|percent|[ap]m|(?:second|minute|min|hour|day|week|month)s?"
_QUANTITY = re.compile(rf"\d+(?:[.,:]\d+)*(?:[ -]?(?:{_UNIT})(?!\w))?")
_FILLERS = FILLERS - {"reply", "answer", "write", "show", "give"} | {"get", "thank", "kindly", "hi", "hello"}
_COURTESY = re.compile(
    r"\b(?:(?:can|could|would|will) you(?: please)?(?: do (?:that|this|it|so))?|i (?:need|want|would like)(?: you)? to"
    r"|for me|please|thanks?(?: you)?|kindly|hi|hello|the|an?|my|s)\b"
)
_CONTRASTS = {
    "first": "first|earliest|oldest",
    "last": "last|latest|newest|recent|final",
    "next": "next",
    "another place": "second|third|other|previous|penultimate",
    "most": "largest|biggest|highest|longest|priciest|expensive",
    "least": "smallest|lowest|shortest|cheapest|least",
    "all": "all|every|each|both|any",
    "before": "before|until|earlier|older",
    "after": "after|since|later|newer",
    "not": r"not|never|no|without|\w+n['’]t",
    "except": "except|but|only|apart|excluding|besides|instead",
    "if": "if|unless|whether|otherwise|provided",
    "and": r"and|also|then|plus|or|too|as well|afterwards",
    "part": "half|part|partly|partial|double|twice",
    "a question": r"^(?:did|was|were|has|is|are|why|when|who|what|which|how|should)",
}
"""Small words that change what is asked for, though two tasks share all the others."""

_REASON = re.compile(
    r"\b(?:(?:is|are) no longer an?|(?:i|we) (?:do not|don['’]t|no longer) need(?! you| to))\b(?=[^.!?]*[.!] +\w)"
)
"""In a sentence before the request, these give a reason and forbid nothing."""

_MAY_BE_LEFT_OUT = {"and", "not", "all"}
"""These are often said by the way, or implied by a plural."""


def template_of(task: str, values: Mapping[str, Any], today: date, *, with_days: bool = True) -> str:
    """The task with each value as `{NAME}` and each day that it names as `{day}`. Longer values go first."""
    template = " ".join(task.replace("{", "(").replace("}", ")").split())
    named = [(name, leaf) for name, value in values.items() for _, leaf in leaves([value])]
    for name, value in sorted(named, key=lambda each: -len(str(each[1]))):
        for start, end in reversed(_spans(value, template)):
            template = f"{template[:start]}{{{name}}}{template[end:]}"
    for mention in reversed(days.mentions(template, today) if with_days else []):
        template = f"{template[: mention.start]}{DAY}{template[mention.end :]}"
    return re.sub(r"(\{\w+\})(?:(?:,? and |, )\1)+", lambda found: found[0] if found[1] == DAY else found[1], template)


def _spans(value: Any, text: str) -> list[tuple[int, int]]:
    """Outside the slots that are there already."""
    text = _SLOT.sub(lambda slot: "\0" * len(slot[0]), text)
    if (number := number_in(value)) is not None:
        figures = re.finditer(rf"(?<![\w.:-])(?:{FIGURE})(?![\d:])", text)
        return [each.span() for each in figures if (own := number_in(each[0])) and number in (own, 100 * own)]
    spelt = str(value).replace("{", "(").replace("}", ")")
    return [each.span() for each in places(spelt, text)] if spelt.strip() else []


def words_of(template: str) -> frozenset[str]:
    """What tells the kind of task."""
    return frozenset(terms(_QUANTITY.sub(" ", _SLOT.sub(" ", template))) - _FILLERS)


def figures_in(template: str) -> list[str]:
    """Each with its unit, if that is one of time or a percentage."""
    return _QUANTITY.findall(_SLOT.sub(" ", template))


def spine_of(template: str) -> list[str]:
    """Its words and slots in order, without courtesy. Any figure stands as 0."""
    said = _QUANTITY.sub("0", _SLOT.sub(lambda slot: slot[0].replace("_", ""), template.casefold()))
    return re.findall(r"\{\w+\}|\w+", _COURTESY.sub(" ", said))


def neighbours(template: str) -> set[tuple[str, str]]:
    """Each slot with the word before it, and with the word after it. An apostrophe counts as a word."""
    words = re.findall(r"\{\w+\}|\w+|'(?=s\b)", template.casefold().replace("’", "'"))
    return {pair for pair in itertools.pairwise(words) if sum(word.startswith("{") for word in pair) == 1}


def contrasts_in(template: str) -> frozenset[str]:
    said = _REASON.sub(" ", _SLOT.sub("slot", template.casefold())).replace("any more", "")
    return frozenset(name for name, words in _CONTRASTS.items() if re.search(rf"\b(?:{words})\b", said))


def ranks(template: str) -> bool:
    """Whether it asks for a record by its place in some order, as the oldest or the most urgent."""
    in_order = {"first", "last", "next", "another place", "most", "least"}
    return bool(contrasts_in(template) & in_order) or "most" in spine_of(template)


def has_a_measure(template: str) -> bool:
    """Whether it gives something from which a figure could be worked out, such as "10%" or "half"."""
    return bool(figures_in(template) or _SLOT.findall(template).count(DAY)) or "part" in contrasts_in(template)


def lacking(template: str, examples: Sequence[str]) -> frozenset[str]:
    """The contrasts that every example has, and this task has not."""
    return frozenset.intersection(*map(contrasts_in, examples)) - _MAY_BE_LEFT_OUT - contrasts_in(template)


def added(template: str, examples: Iterable[str]) -> frozenset[str]:
    """The contrasts that this task has, and no example."""
    return contrasts_in(template).difference(*map(contrasts_in, examples))


def filled(template: str, values: Mapping[str, Any], named_days: Sequence[str]) -> str:
    """An example's task as it would be with these values."""
    left = iter(named_days)

    def value_for(slot: re.Match[str]) -> str:
        if slot[0] == DAY:
            return next(left, "that day")
        return " and ".join(str(leaf) for _, leaf in leaves([values.get(slot[0][1:-1], "")]))

    return _SLOT.sub(value_for, template)


def unquoted(task: str) -> str:
    return re.sub(r"""(?<!\w)(['"‘“]).+?['"’”](?!\w)""", " ", task, flags=re.DOTALL)
