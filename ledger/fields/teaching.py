"""What the verdicts on a record's fields teach: traits that tell right values from wrong, and corrections."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from reflectory.ledger.entry import Doc, encode, strings
from reflectory.ledger.fields.keys import Field, fields_in, is_empty, parts_in
from reflectory.ledger.fields.quoting import Quote, Sources, words_in
from reflectory.ledger.fields.verdicts import Judging, Verdicts
from reflectory.ledger.redaction import MARK

VALUE, WORD, FORM, BEFORE, AFTER = "value", "word", "form", "before", "after"
"""The kinds of trait. A trait is its kind, a space and a text, such as "before total"."""

ENDING, CUT = "ending", "cut"
"""Two more, for the form of an ending: one that a value has, and one that a person took off it."""

_ENDING = re.compile(r"\s*[(\[]|\s+(?=[^\W_]*[^\w\s]\w)")

_MOST_WORDS, _LONGEST = 12, 300


class Correction(NamedTuple):
    """A person put `value` where the agent had `was`."""

    pattern: str
    value: Any
    was: Any


def traits_of(value: Any) -> list[str]:
    """Those of a value by itself. Its form is the same for "12/03/2027" and "25/12/2018"."""
    if is_empty(value) or isinstance(value, dict | list):
        return []
    text = " ".join(str(value)[:_LONGEST].split())
    words = (f"{WORD} {word}" for word in words_in(text)[:_MOST_WORDS])
    return [f"{VALUE} {text}", f"{FORM} {_form_of(text)[:24]}", *words]


def endings_of(value: Any) -> dict[int, str]:
    """The form of each ending of a text, by where it starts. A plain word or number is too common to begin one."""
    found = _ENDING.finditer(value) if isinstance(value, str) and len(value) <= _LONGEST else ()
    return {each.start(): _form_of(value[each.start() :].strip()) for each in found if each.start()}


def cut_between(was: Any, right: Any) -> str | None:
    """The form of the ending that a correction took off, if it did nothing else."""
    kept = words_in(right) if isinstance(right, str) else None
    return next((form for at, form in endings_of(was).items() if kept and words_in(was[:at]) == kept), None)


def _form_of(text: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text))


def traits_around(sources: Sources, quote: Quote | None) -> list[str]:
    """The words that lead to a value in its source, such as "total", and the one that follows it."""
    traits = []
    for place in quote.places if quote else ():
        leading = [word for word in words_in(sources.lead_of(place)) if not word.isdigit()][-2:]
        following = sources.words[(end := sources.covered(place).stop) : end + 1]
        traits += [f"{BEFORE} {word}" for word in leading or ["^"]]
        traits += [f"{AFTER} {'0' if word.isdigit() else word}" for word in following or ["$"]]
    return list(dict.fromkeys(traits))


def with_surroundings(judging: Judging, texts: Sequence[str]) -> Verdicts:
    """The verdicts, each with what the sources have around its values. They may be pruned, and this stays."""
    sources, verdicts = Sources(texts), dict(judging.verdicts)
    judged = [each for each in fields_in(judging.record) if each.key in verdicts]
    fixed = [Field(each.path, verdicts[each.key].get("value")) for each in judged if each.filling != "list"]
    own, right = sources.quotes(judged), sources.quotes(fixed)
    for key, quote in own.items():
        verdicts[key] = verdicts[key] | {"around": traits_around(sources, quote)}
    for key, quote in right.items():
        verdicts[key] = verdicts[key] | {"around_value": traits_around(sources, quote)}
    return verdicts


def known_traits(record: Any, verdicts: Verdicts) -> Iterator[tuple[str, bool, list[str]]]:
    """A field's pattern, whether a value of it was right, and that value's traits. A cut counts once in a record."""
    cuts = set()
    for field, verdict in _judged(record, verdicts):
        form = cut_between(field.value, verdict.get("value"))
        cut = [f"{CUT} {form}"] if form and (field.pattern, form) not in cuts else []
        cuts.add((field.pattern, form))
        yield field.pattern, bool(verdict.get("right")), _known(field.value, verdict.get("around")) + cut
        if "value" in verdict:
            yield field.pattern, True, _known(verdict["value"], verdict.get("around_value"))


def _known(value: Any, around: object) -> list[str]:
    return traits_of(value) + strings(around) + [f"{ENDING} {form}" for form in sorted({*endings_of(value).values()})]


def corrections_in(record: Any, verdicts: Verdicts) -> list[Correction]:
    """One for each pattern. A value that was redacted would teach the model to write the mark."""
    found: dict[str, Correction] = {}
    for field, verdict in _judged(record, verdicts):
        if "value" in verdict:
            correction = Correction(field.pattern, verdict["value"], field.value)
            found.setdefault(field.pattern, correction)
    for verdict in verdicts.values():
        if isinstance(path := verdict.get("path"), list):
            pattern = Field(tuple(path), None).pattern
            found.setdefault(pattern, Correction(pattern, verdict.get("value"), None))
    for line in (each for each in parts_in(record) if "extra" in verdicts.get(each.key, ())):
        found.setdefault(line.pattern, Correction(line.pattern, None, line.value))
    return [each for each in found.values() if MARK not in encode(each) and len(encode(each)) < 4 * _LONGEST]


def _judged(record: Any, verdicts: Verdicts) -> Iterator[tuple[Field, Doc]]:
    values = (each for each in fields_in(record) if not isinstance(each.value, list))
    return ((each, verdict) for each in values if (verdict := verdicts.get(each.key)))
