"""What a statement says that its sources lack, as far as words can tell. It calls no model."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from reflectory.ledger.terms import terms
from reflectory.nodes.grounding import facts
from reflectory.nodes.grounding.passages import Source, content_of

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
_MEASURE_WORDS = "% day week month year hour minute euro dollar pound cent mg g kg ml mm cm km mile"
_MEASURES = set(_MEASURE_WORDS.split())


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
    text = _POINTER.sub(" ", html.unescape(statement))
    said = [stem for stem in content_of(facts.without_figures(text)) if stem not in PLAIN]
    asked = terms(task)
    new = [
        stem for stem in dict.fromkeys(said) if stem not in asked and not any(stem in each.stems for each in sources)
    ]
    missing = list(dict.fromkeys(_missing_facts(text, sources, task)))
    own = set(said) - asked
    if len(own) == 1 and new:  # It is all that the statement tells, so it is a name wherever it stands.
        missing += [word for word in re.findall(r"\w+", text) if word[0].isupper() and content_of(word) == new]
    if missing and own - set(new):
        rivals = [
            each.text
            for each in facts.figures_in(text)
            if any(each.unit in one.units for one in sources if each.unit in _MEASURES)
        ]
        beyond = {*_missing_facts(text, [*sources, Source(task)], task), *rivals}
        missing = [each for each in missing if each in beyond]
    return Lack(list(dict.fromkeys(missing)), new, len(set(said)), len(own))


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
        is_a_pronoun = figure.is_in_words and max(figure.readings) < 3 and figure.unit not in _MEASURES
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
    return not (figure.unit in _MEASURES and units and units <= _MEASURES - {figure.unit})
