"""What a statement says that its sources lack, as far as words can tell. It calls no model."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reflectory.ledger.terms import terms
from reflectory.nodes.grounding import facts
from reflectory.nodes.grounding.passages import Source, content_of, nearest

_PLAIN_WORDS = """
according additionally also article based brief context document following given here however information mention note
overall passage provided question result source specific state step summary sure text therefore yes no not include such
other those both each more most may might must very than into over through while after before during he she his her him
whose being thus finally first second third next several various use using used well make word within concise hope help
let anything else further due despite because since although though still currently previously particularly especially
approximately around about nearly either another same similar different certain main way example one having without
against along toward towards across among between until then now only even already again too typically usually
generally often suggest highlight emphasize argue express claim report describe discuss indicate reveal announce
believe consider expect remain continue become involve lead cause ensure allow attempt aim seek focus appear refer
called known take taking taken come get go see seen find found set put important significant potential possible
necessary individual person people thing issue situation incident event effort factor detail type process author
ja nein oui non sí
"""
PLAIN = terms(_PLAIN_WORDS, whole=True)
"""Words with which an answer speaks of itself, reports or joins its facts. They claim next to nothing."""

_POINTER = re.compile(
    r"\b(?:passage|source|document|step|option|method)s? \d\d?(?:(?:,| and|, and| &) \d\d?)*"
    r"|(?:\b(?:in|within|under) |\()\d+ words\b",
    re.I,
)

_COUNT_OF_A_LIST = re.compile(
    r"(?<=\bare )(?:three|four|five|six|seven|eight|nine|ten) "
    r"(?=(?:\w+ )?(?:ways|steps|options|methods|kinds|types|reasons)\b)"
)


class Lack(NamedTuple):
    """`facts` has the figures, days, names and quotations that the sources lack, and `words` the other stems."""

    facts: list[str]
    words: list[str]
    size: int
    """How many stems the statement has that claim anything."""
    own: int
    """How many of those the task lacks."""


def lack_of(statement: str, sources: Sequence[Source], task: str) -> Lack:
    """The task lends an answer its words. It lends a fact only to one that adds to it, since it may presume wrongly."""
    text = _COUNT_OF_A_LIST.sub("", _POINTER.sub(" ", html.unescape(statement)))
    said = [stem for stem in content_of(facts.without_figures(text)) if stem not in PLAIN]
    asked, figures = terms(task), list(facts.figures_in(text))
    found = [figure for figure in figures if any(_has(each, figure) for each in sources)]
    units = {figure.unit for figure in found if any(figure.unit in each.units for each in sources)}
    known = asked | terms(" ".join(units))  # A source may have "min" for "minutes".
    new = [
        stem for stem in dict.fromkeys(said) if stem not in known and not any(stem in each.stems for each in sources)
    ]
    missing = list(dict.fromkeys(_missing_facts(text, sources, task)))
    own = set(said) - asked
    if len(own) == 1 and new:  # It is all that the statement tells, so it is a name wherever it stands.
        missing += [word for word in re.findall(r"\w+", text) if word[0].isupper() and content_of(word) == new]
    if missing and (own - set(new) or _has_another(found, Source(task))):
        rivalled = [*_rivalled_figures(figures, sources, units), *_rivalled_names(text, sources, task)]
        beyond = {*_missing_facts(text, [*sources, Source(task)], task), *rivalled}
        missing = [each for each in missing if each in beyond]
    return Lack(list(dict.fromkeys(missing)), new, len(set(said)), len(own))


def _has_another(figures: Sequence[facts.Figure], task: Source) -> bool:
    return not all(_has(task, figure) for figure in figures)


def _rivalled_figures(figures: Sequence[facts.Figure], sources: Sequence[Source], said_too: set[str]) -> list[str]:
    """Those in a measure for which the sources have a figure of their own, unless the statement gives that too."""
    contested = (facts.MEASURES - said_too) & {unit for each in sources for unit in each.units}
    return [figure.text for figure in figures if figure.unit in contested]


def _rivalled_names(text: str, sources: Sequence[Source], task: str) -> list[str]:
    """Those that a question asks about, if the statement's passage names another: it tells of France, not of Spain."""
    passages = nearest(sources, range(len(sources)), content_of(text), 1)
    own = Source(f"{task}\n{text}")
    if all(own.has_name(name) for each in passages for name in facts.names_in(each.text)):
        return []
    questions = [each for each in re.split(r"(?<=[.!?])\s|\n", task) if each.rstrip().endswith("?")]
    return [name for each in questions for name in facts.names_in(each)]


def _missing_facts(text: str, sources: Sequence[Source], task: str) -> Iterator[str]:
    for quotation in facts.quotations_in(text):
        pieces = re.split(r"[.!?…]+(?:\s|$)|…", quotation)
        if not all(any(each.says(piece) for each in (*sources, Source(task))) for piece in pieces if piece.strip()):
            yield quotation
    for address in facts.addresses_in(text):
        if not any(each.says(address) for each in sources):
            yield address
    moments, rest = facts.moments_in(text)
    yield from (moment.text for moment in moments if not any(_has_moment(each, moment) for each in sources))
    for figure in facts.figures_in(rest):
        is_a_pronoun = figure.is_in_words and max(figure.readings) < 3 and figure.unit not in facts.MEASURES
        if not is_a_pronoun and not any(_has(each, figure) for each in sources):
            yield figure.text
    for name in facts.names_in(rest):
        if not any(each.has_name(name) for each in sources) and not PLAIN.issuperset(content_of(name)):
            yield name


def _has_moment(source: Source, moment: facts.Moment) -> bool:
    """A source may give a day's year elsewhere."""
    if not moment.readings.isdisjoint(source.moments):
        return True
    days = [each for each in moment.readings if len(each) == 3 and each[0] != "at"]
    dated = {each[1:] for each in source.moments if len(each) == 3}
    return any(day[1:] in source.moments and day[1:] not in dated and day[0] in source.numbers for day in days)


def _has(source: Source, figure: facts.Figure) -> bool:
    """30 days is not 30 euros, unless the source gives that figure without a measure, as in "20 to 30 days"."""
    if figure.readings.isdisjoint(source.numbers):
        return False
    units = {unit for unit, numbers in source.units.items() if not figure.readings.isdisjoint(numbers)}
    if figure.unit == "%" and not units:  # It is only a part of another figure, or a word such as "half".
        return 50 in figure.readings
    return not (figure.unit in facts.MEASURES and units and units <= facts.MEASURES - {figure.unit})
