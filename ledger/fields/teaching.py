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

_MOST_WORDS, _LONGEST = 12, 300


class Correction(NamedTuple):
    """A person put `value` where the agent had `was`. `lead` has the words before it in its source."""

    pattern: str
    value: Any
    was: Any
    lead: str


def traits_of(value: Any) -> list[str]:
    """Those of a value by itself. Its form is the same for "12/03/2027" and "25/12/2018"."""
    if is_empty(value) or isinstance(value, dict | list):
        return []
    text = " ".join(str(value)[:_LONGEST].split())
    form = re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text))[:24]
    return [f"{VALUE} {text}", f"{FORM} {form}", *(f"{WORD} {word}" for word in words_in(text)[:_MOST_WORDS])]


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
        lead = " ".join(sources.lead_of(quote.places[0]).split())
        verdicts[key] = verdicts[key] | {"around_value": traits_around(sources, quote), "lead": lead}
    return verdicts


def known_traits(record: Any, verdicts: Verdicts) -> Iterator[tuple[str, bool, list[str]]]:
    """A field's pattern, whether a value of it was right, and that value's traits."""
    for field, verdict in _judged(record, verdicts):
        yield field.pattern, bool(verdict.get("right")), traits_of(field.value) + strings(verdict.get("around"))
        if "value" in verdict:
            yield field.pattern, True, traits_of(verdict["value"]) + strings(verdict.get("around_value"))


def corrections_in(record: Any, verdicts: Verdicts) -> list[Correction]:
    """One for each pattern. A value that was redacted would teach the model to write the mark."""
    found: dict[str, Correction] = {}
    for field, verdict in _judged(record, verdicts):
        if "value" in verdict:
            correction = Correction(field.pattern, verdict["value"], field.value, str(verdict.get("lead", "")))
            found.setdefault(field.pattern, correction)
    for verdict in verdicts.values():
        if isinstance(path := verdict.get("path"), list):
            pattern = Field(tuple(path), None).pattern
            found.setdefault(pattern, Correction(pattern, verdict.get("value"), None, ""))
    for line in (each for each in parts_in(record) if "extra" in verdicts.get(each.key, ())):
        found.setdefault(line.pattern, Correction(line.pattern, None, line.value, ""))
    return [each for each in found.values() if MARK not in encode(each) and len(encode(each)) < 4 * _LONGEST]


def _judged(record: Any, verdicts: Verdicts) -> Iterator[tuple[Field, Doc]]:
    values = (each for each in fields_in(record) if not isinstance(each.value, list))
    return ((each, verdict) for each in values if (verdict := verdicts.get(each.key)))
