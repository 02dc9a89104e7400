"""The fields of a record that wait for a person, as a reviewer is shown them."""

from typing import Any, NamedTuple

from reflectory.ledger.entry import encode
from reflectory.ledger.fields.keys import fields_in, is_empty
from reflectory.ledger.fields.quoting import Sources
from reflectory.ledger.queue import wording
from reflectory.ledger.records.parts import StoredField
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.trust.claims import SHORTENED, FieldClaim

EMPTY = "(empty)"
"""Stands for no value, where a blank would say nothing."""

_ASKED = {"list": "Is a line missing, or one too many? ", SHORTENED: "Its ending was cut off, as people did before. "}


class OpenField(NamedTuple):
    """`passage` is the value in its source, with the words around it."""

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


def claims_of(run: StoredRun) -> list[FieldClaim]:
    """The claims as they stand now: one that a person has confirmed or corrected is `ok`, and has their value."""
    fields, said = {each.key: each for each in fields_in(run.record)}, run.feedback.fields
    quotes, claims = Sources(run.texts).quotes(fields.values()), []
    for each in (each for each in run.weighed_fields if each.field in fields and not each.is_replaced):
        field, wrong, verdict = fields[each.field], run.is_wrong_field(each), said.get(each.field, {})
        told: dict[str, Any] = {"key": field.key, "pattern": field.pattern, "max_error": each.max_error}
        if wrong and "value" in verdict and field.filling != "list":
            told |= {"value": verdict["value"], "source": "person", "ok": True}
        else:
            is_ok = (each.passed or each.max_error is None) if wrong is None else not wrong or "named" in verdict
            told |= {"value": field.value, "confidence": each.confidence, "ok": is_ok}
            told |= {"quote": quotes[field.key].text if field.key in quotes else None}
            told |= {"needs_review": each.was_asked and wrong is None, "doubt": None if is_ok else each.doubt}
        claims.append(FieldClaim(**told))
    struck = tuple(f"{key}." for key, verdict in said.items() if "extra" in verdict)
    return [each for each in claims if not f"{each.key}.".startswith(struck)]


def shown(value: Any) -> str:
    """A list is shown by its length, which is what its claim is about."""
    if is_empty(value):
        return EMPTY
    if isinstance(value, list):
        return "1 line" if len(value) == 1 else f"{len(value):,} lines"
    return value if isinstance(value, str) else encode(value)


def _why(claim: StoredField) -> str:
    standing = wording.AUDIT if claim.passed else wording.ON_TRIAL if claim.number else wording.IN_DOUBT
    return _ASKED.get(claim.state, "") + wording.explained(standing, claim.doubt)
