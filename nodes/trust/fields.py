"""A record's fields as claims: their signals, weighing and booking them, and what the entry keeps of them."""

import math
from collections.abc import Sequence
from typing import Any

from reflectory.ledger.fields.keys import Field, cover_of, fields_in, name_in_words
from reflectory.ledger.fields.quoting import Quote, Sources, words_in
from reflectory.ledger.fields.teaching import traits_around, traits_of
from reflectory.ledger.stores.base import Transaction
from reflectory.ledger.trust import bookkeeping, explaining
from reflectory.ledger.trust.claims import SHORTENED, Claim, FieldClaim, Terms, account_for_field
from reflectory.nodes.answers.records import form_of
from reflectory.nodes.attempts.hindsight import all_steps
from reflectory.nodes.attempts.records import Attempt
from reflectory.nodes.llm import sources
from reflectory.nodes.runtime.run import Run
from reflectory.nodes.runtime.setup import Setup


def terms_on(setup: Setup, scope: str | None, cover: str) -> Terms:
    """Those of the fields that one key of `max_error` covers."""
    return Terms(setup.name, scope, setup.field_bounds[cover], setup.audit, key=account_for_field(cover))


def weighed(run: Run, attempt: Attempt, whole: Claim) -> list[FieldClaim]:
    """It reads the ledger, so call it through `run.on_ledger`."""
    setup, scope = run.setup, run.state.request.scope
    claims, spare = _claims(run, attempt, whole)
    claims = setup.ledger.trust.weigh_fields(Terms(setup.name, scope, None, setup.audit), claims, spare)
    # A hint may bring a value back. It is in the account already, and one verdict must not count twice.
    booked = {each.key: each for earlier in run.state.attempts[:-1] for each in earlier.fields if each.booking}
    return [
        booked[each.key] if each.key in booked and booked[each.key].value == each.value else each for each in claims
    ]


def unweighed(run: Run, attempt: Attempt, whole: Claim, doubt: str) -> list[FieldClaim]:
    return in_doubt([_claim(run.setup, each, whole) for each in fields_in(attempt.record)], doubt)


def in_doubt(fields: Sequence[FieldClaim], doubt: str) -> list[FieldClaim]:
    """For a reason against the whole record. Those that the account has heard of stay as they are."""
    return [each.in_doubt(doubt) if each.max_error and not each.booking else each for each in fields]


def as_a_whole(whole: Claim, fields: Sequence[FieldClaim]) -> Claim:
    """Under bounds on its fields, the answer stands if they all do."""
    known = [each.confidence for each in fields if each.confidence is not None]
    doubtful = [each for each in fields if not each.ok]
    return whole.but(
        ok=not doubtful,
        needs_review=any(each.needs_review for each in fields),
        doubt=explaining.of_a_record(doubtful, len(fields)) if doubtful else None,
        confidence=round(math.prod(known), 4) if len(known) == len(fields) else None,
    )


def signals_of(fields: Sequence[FieldClaim]) -> dict[str, float]:
    """For a record that is judged as a whole: its worst field by each measure, and all of them together."""
    signals = {"unquoted_fields": float(sum(each.state == "unquoted" for each in fields))}
    for name, worst in (("odds", min), ("record", max), ("known_value", min), ("left_out", max), ("checked", min)):
        if values := [each.signals[name] for each in fields if name in each.signals]:
            signals[f"field_{name}"] = worst(values)
    if fields and all(each.confidence is not None for each in fields):
        doubt = -sum(math.log(min(max(each.confidence or 0, 1e-4), 0.9999)) for each in fields)
        signals["fields_sure"] = round(-math.log(doubt), 4)
    return signals


def is_unbooked(field: FieldClaim) -> bool:
    return field.is_vouched and field.booking is None


def booked(tx: Transaction, run: Run, claims: Sequence[FieldClaim], token: str) -> list[FieldClaim]:
    request, fields = run.named_request, list(claims)
    for cover in run.setup.field_bounds:
        terms = terms_on(run.setup, request.scope, cover)
        if places := [at for at, each in enumerate(fields) if each.account == terms.key and is_unbooked(each)]:
            due = {f"{token}:{at}": fields[at] for at in places}
            made = bookkeeping.book(tx, terms, due, run_id=request.run_id, seed=run.setup.seed)
            for at, claim in zip(places, made, strict=True):
                fields[at] = claim
    return fields


def _claims(run: Run, attempt: Attempt, whole: Claim) -> tuple[list[FieldClaim], list[str]]:
    """With the source's words that no field has taken."""
    state, form, fields = run.state, form_of(run.setup.output), list(fields_in(attempt.record))
    assert form
    texts = sources.for_checks(run, all_steps(state.attempts, attempt.steps))
    source = Sources([*texts, state.task])
    quotes = source.quotes(fields)
    taken = {at for quote in quotes.values() for place in quote.places[:1] for at in source.covered(place)}
    spare = list(dict.fromkeys(word for at, word in enumerate(source.words) if at not in taken))
    odds, written = state.execution.field_odds if state.execution else {}, form.keys_as_written(attempt.record)
    scores, changed = _scores_of_checks(state.attempts, fields), _changed(state.attempts, fields)
    filled = [each for each in fields if each.filling == "filled"]
    shared = {"spare": 1 - len(taken) / max(len(source.words), 1), "unquoted": 1 - len(quotes) / max(len(filled), 1)}
    claims = []
    for field in fields:
        quote = quotes.get(field.key)
        signals = shared | _in_the_source(source, field, quote)
        measured = {"odds": odds.get(written.get(field.key, "")), "checked": scores.get(field.pattern)}
        signals |= {name: value for name, value in measured.items() if value is not None}
        signals |= {"changed": 1.0} if field.key in changed else {}
        found = {"state": "quoted", "quote": quote.text} if quote else {}
        found |= {"state": SHORTENED} if field.key in attempt.shortened else {}
        traits = traits_of(field.value) + traits_around(source, quote)
        claims.append(_claim(run.setup, field, whole, signals=signals, traits=traits, **found))
    return claims, spare


def _claim(setup: Setup, field: Field, whole: Claim, **found: Any) -> FieldClaim:
    cover = cover_of(field, setup.field_bounds)
    bound: dict[str, Any] = (
        {"max_error": setup.field_bounds[cover], "account": account_for_field(cover)} if cover else {}
    )
    about: dict[str, Any] = {"key": field.key, "pattern": field.pattern, "value": field.value, "ok": True}
    about["state"] = "unquoted" if field.filling == "filled" else field.filling
    return FieldClaim(source=whole.source, origin=whole.origin, served=whole.served, **about | bound | found)


def _in_the_source(source: Sources, field: Field, quote: Quote | None) -> dict[str, float]:
    """Entries store these by name, so one may be added but not redefined."""
    if field.filling != "filled":
        return {}
    words = words_in(str(field.value)[:2000])
    signals = {"size": math.log1p(len(words))}
    if quote is None:
        return signals | {"in_source": sum(word in source.vocabulary for word in words) / max(len(words), 1) / 2}
    start, end = quote.places[0]
    edges = source.text[max(start - 3, 0) : start].rstrip(" ")[-1:], source.text[end : end + 3].lstrip(" ")[:1]
    is_verbatim = quote.text.split() == str(field.value).split() or not isinstance(field.value, str)
    signals |= {"in_source": 1.0 if is_verbatim else 0.75, "places": float(len(quote.places))}
    return signals | {"set_apart": float(sum(not edge.isalnum() for edge in edges)), "where": start / len(source.text)}


def _scores_of_checks(attempts: Sequence[Attempt], fields: Sequence[Field]) -> dict[str, float]:
    """By pattern: the lowest score of a check whose name or feedback names the field, in any attempt."""
    verdicts = [each for attempt in attempts for each in attempt.verdicts]
    said = [(_phrase(f"{each.name} {each.feedback[:2000]}"), each.score) for each in verdicts]
    scores = {}
    for pattern in {each.pattern for each in fields} if said else ():
        name = _phrase(pattern.removesuffix(".*").rpartition(".")[2])
        if named := [score for text, score in said if name in text]:
            scores[pattern] = min(named)
    return scores


def _phrase(text: str) -> str:
    return f" {' '.join(words_in(name_in_words(text)))} "


def _changed(attempts: Sequence[Attempt], fields: Sequence[Field]) -> set[str]:
    """The keys whose value was another in an earlier attempt."""
    earlier = [{each.key: each.value for each in fields_in(one.record)} for one in attempts[:-1] if one.record]
    return {each.key for each in fields for values in earlier if values.get(each.key) != each.value}
