"""A record as a notebook shows it: its fields, and the source with the values marked in it."""

from typing import Any, NamedTuple

from reflectory.ledger.fields.keys import fields_in
from reflectory.ledger.fields.quoting import Sources
from reflectory.ledger.queue.fields import shown
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.redaction import scrub
from reflectory.ledger.trust.claims import FieldClaim

MOST_FIELDS, _SOURCE_CHARS, _AROUND = 40, 6_000, 120


class Piece(NamedTuple):
    """A stretch of the source. One that a field was taken from has its claim."""

    text: str
    claim: FieldClaim | None = None


def rows_of(result: Any) -> list[tuple[FieldClaim, str]]:
    """Those that wait come first, each with its value in words."""
    fields = sorted(result.fields.values(), key=lambda each: (each.ok, not each.needs_review))
    return [(each, shown(_without_secrets(each))) for each in fields[:MOST_FIELDS]]


def _without_secrets(claim: FieldClaim) -> Any:
    """A secret may be known only by the name beside it."""
    return next(iter(scrub({claim.key: claim.value}, ours="").values()))


def marked_source(result: Any) -> list[Piece]:
    """It is the entry's, which has no secrets. Of a long one, only what is around the fields that wait is shown."""
    if not (result.fields and result.entry):
        return []
    run, claims = StoredRun.of(result.entry), result.fields
    source = Sources(run.texts)
    text = source.text.removesuffix(run.task or "").rstrip() if run.texts[1:] else source.text
    quotes = source.quotes(fields_in(run.record))
    places = sorted((quote.places[0], key) for key, quote in quotes.items() if key in claims)
    if is_long := len(text) > _SOURCE_CHARS:
        places = [each for each in places if claims[each[1]].needs_review][:MOST_FIELDS]
    pieces, reached = [], 0
    for (start, end), key in places:
        if reached <= start and end <= len(text):
            pieces += [Piece(_between(text[reached:start], is_long)), Piece(text[start:end], claims[key])]
            reached = end
    return [*pieces, Piece(_between(text[reached:], is_long))]


def _between(text: str, is_long: bool) -> str:
    return f"{text[:_AROUND]}\n[…]\n{text[-_AROUND:]}" if is_long and len(text) > 3 * _AROUND else text
