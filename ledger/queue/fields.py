"""The fields of a record that wait for a person, as a reviewer is shown them."""

from typing import Any, NamedTuple

from reflectory.ledger.entry import encode
from reflectory.ledger.fields.keys import fields_in, is_empty
from reflectory.ledger.fields.quoting import Sources
from reflectory.ledger.queue import wording
from reflectory.ledger.records.parts import StoredField
from reflectory.ledger.records.run import StoredRun

EMPTY = "(empty)"
"""Stands for no value, where a blank would say nothing."""


class OpenField(NamedTuple):
    """`passage` is the value in its source, after the words that lead to it."""

    key: str
    value: str
    passage: str
    why: str
    confidence: float | None


def open_fields(run: StoredRun) -> list[OpenField]:
    """None while the run is paused, since it then takes one reply."""
    if run.is_paused or not (claims := run.open_fields):
        return []
    fields, sources = {each.key: each for each in fields_in(run.record)}, Sources(run.texts)
    passages = {key: sources.passage(quote) for key, quote in sources.quotes(fields.values()).items()}
    return [
        OpenField(each.field, shown(field.value), passages.get(each.field, ""), _why(each), each.confidence)
        for each in claims
        if (field := fields.get(each.field))
    ]


def shown(value: Any) -> str:
    """A list is shown by its length, which is what its claim is about."""
    if is_empty(value):
        return EMPTY
    if isinstance(value, list):
        return f"{len(value):,} line{'s' * (len(value) != 1)}"
    return value if isinstance(value, str) else encode(value)


def _why(claim: StoredField) -> str:
    standing = wording.AUDIT if claim.passed else wording.ON_TRIAL if claim.number else wording.IN_DOUBT
    asked = "Is a line missing, or one too many? " * (claim.state == "list")
    return asked + wording.explained(standing, claim.doubt)
