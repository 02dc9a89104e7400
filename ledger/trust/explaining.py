"""Why a claim is in doubt, and what it will take, in words."""

import math
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from reflectory.ledger.trust.account import Account
from reflectory.ledger.trust.claims import UNFAMILIAR, FieldClaim
from reflectory.ledger.trust.precedent import FEW
from reflectory.ledger.trust.shapes import WHOLE, Gap

FEWEST = 20
"""With fewer verdicts on a source there is no confidence, and none of its claims is vouched for."""

UNLIKE_THE_EXAMPLES = "The task is unlike the examples in the ledger."
CALLED_WRONG = "A person has called this answer to this task wrong."
AUDITED = "The call was drawn at random for an audit. Nothing speaks against it."
_MOST_GAPS, _MOST_KEYS = 3, 8

CHECK = "check:"
"""Begins the name of the signal that is a check's score."""

_SIGNS = {
    "margin": "another label fits almost as well",
    "support": "the nearest examples give it little support",
    "nearness": "no example is much like this task",
    "agrees": "the examples that it was shown do not bear it out",
    "odds": "the model itself was unsure of it",
    "mean_odds": "the model itself was unsure of it",
    "least_odds": "the model itself was unsure of a part of it",
    "figure_odds": "the model itself was unsure of its figures",
    "same_answer": "a second sample gave another answer",
    "same_figure": "a second sample ended on another figure",
    "same_words": "a second sample said something else",
    "retried": "it took more than one attempt",
    "score": "its checks gave it a low score",
    "length": "answers of its length are often wrong",
    UNFAMILIAR: "the task is unlike the examples",
    "precedent": "people have declined calls like it, or approved too few",
    "guessed": "some of its values are in neither the task nor any result",
    "setbacks": "other calls of this run have failed or were declined",
    "record": "this field is often wrong",
    "in_source": "of how its source says it, or does not",
    "known_value": "people have not confirmed this value, or have corrected it",
    "known_form": "the confirmed values have another form",
    "known_word": "it has a word that the confirmed values lack",
    "known_before": "the confirmed values stood after other words",
    "known_after": "the confirmed values stood before other words",
    "own_words": "its words are seldom this field's",
    "others_words": "it has a word that is usually another field's",
    "left_out": "the source has a word that is usually this field's, and that no field took",
    "spare": "of how much of the source no field took",
    "unquoted": "of the record's values that no source says",
    "size": "of its length",
    "places": "of how often the source says it",
    "set_apart": "of where it begins and ends in the source",
    "where": "of its place in the source",
    "checked": "a check named this field",
    "changed": "it was another in an earlier attempt",
    "fields_sure": "some of its fields are doubtful",
    "unquoted_fields": "no source says some of its values",
    "field_odds": "the model itself was unsure of a field",
    "field_record": "one of its fields is often wrong",
    "field_known_value": "people have not confirmed one of its values",
    "field_left_out": "it seems to leave a value out",
    "field_checked": "a check named one of its fields",
}


class Forecast(NamedTuple):
    verdicts: int
    needed: int | None
    """About how many more it takes before the source's claims go out. None if they never will."""
    error: float | None = None
    """The share of its latest claims that is likely to be wrong. None if that cannot be said yet."""
    is_likely: bool = True
    """False where `needed` is the best case, and the source may never get there."""


def too_few(noun: str, forecast: Forecast) -> str:
    """`noun` is "answer", "field" or "call", here and below."""
    record = "Its source has" if noun == "answer" else f"The agent's {noun}s have"
    return (
        f"{record} {_verdicts(forecast.verdicts)}. If its {noun}s are right, it takes about {forecast.needed:,} "
        "more before any goes out without a person."
    )


def held(noun: str, account: Account, oldest: str | None, forecast: Forecast | None) -> str:
    """Of a claim that is sure enough, but for which the account has no means."""
    if account.balance >= 1 or not account.has_room:
        waiting = f"{len(account.open):,} wait for one, and {account.behind:,} have gone out since the first of those"
        first = oldest or "the oldest"
        return f"The {noun} is held because verdicts are overdue: {waiting}. Review {first}, and go on from there."
    said = f"The {noun} is on trial: the account's balance is {_balance(account)}, and {noun}s go out from 1."
    if forecast and forecast.needed:
        said += f" That takes about {forecast.needed:,} more {'verdict' if forecast.needed == 1 else 'verdicts'}."
    return said + (f" Verdicts count in order, and {oldest} is the oldest that waits." if oldest else "")


def too_risky(noun: str, account: Account, risk: float, sign: str | None, forecast: Forecast, *, learns: bool) -> str:
    """`learns` says that the source is the ledger, which more examples can mend."""
    because = f", above all because {reason}" if (reason := _reason(sign)) else ""
    said = f"{noun.capitalize()}s like this one are wrong about {_percent(risk)} of the time{because}."
    if noun == "field":  # People see mostly the doubtful ones, so the forecast would be too dark.
        return said
    bound = f"a bound of {100 * account.max_error:g}%"
    share = _percent(forecast.error or 0)
    claims = "its source's answers" if noun == "answer" else "the calls that people saw"
    record = f"By {_verdicts(forecast.verdicts)}, about {share} of {claims} are wrong"
    if forecast.needed is None:
        remedy = "As it is, it never will: change the model or the instructions, add a check, or raise max_error."
        remedy = "It needs more examples, which each right answer from a person gives." if learns else remedy
        return f"{record}, and its signals pick out too few that keep {bound}. {remedy}"
    if not forecast.is_likely:
        return f"{record}, which does not show {bound}. At best that takes about {forecast.needed:,} more, if ever."
    said += f" That is too often for {bound} at a balance of {_balance(account)}."
    return said + (f" Surer ones go out after about {forecast.needed:,} more verdicts." if forecast.needed else "")


def new_field(claim: FieldClaim, confirmed: int) -> str:
    """Of a field that has too few right values like this one, whatever its other signals say."""
    how = {"unquoted": "No source says this value. ", "empty": "It is empty. "}.get(claim.state, "")
    values = "value" if confirmed == 1 else "values"
    return f"{how}People have confirmed {confirmed} such {values} of this field, and {FEW} make a precedent."


def of_a_record(doubtful: Sequence[FieldClaim], count: int) -> str:
    keys = ", ".join(each.key for each in doubtful[:_MOST_KEYS]) + (", …" if len(doubtful) > _MOST_KEYS else "")
    wait = "waits" if len(doubtful) == 1 else "wait"
    first = f"{doubtful[0].key}: " if len({each.doubt for each in doubtful}) > 1 else ""
    return f"{len(doubtful):,} of {count:,} fields {wait} for a person: {keys}. {first}{doubtful[0].doubt}"


def without_precedent(tool: str, gaps: Iterable[tuple[Gap, str | None]]) -> str:
    """Each gap comes with how the call is in that respect. The call as a whole is told of only if no part says more."""
    first = list(islice(gaps, _MOST_GAPS))
    has_parts = any(gap.part != WHOLE for gap, _ in first)
    told = [(gap, how) for gap, how in first if not (has_parts and gap.kind == "trait" and gap.part == WHOLE)]
    return " ".join(dict.fromkeys(_lack(tool, gap, how) for gap, how in told))


def _lack(tool: str, gap: Gap, how: str | None) -> str:
    count = ("No approved call", "Only 1 approved call", f"Only {gap.approved} approved calls")[min(gap.approved, 2)]
    return {
        "declined": "A person has declined or changed this very call on such a task.",
        "tool": f"People have approved {gap.approved} of the {FEW} calls of `{tool}` that make a precedent.",
        "changed": f"The tool `{tool}` has changed, and people have approved {gap.approved} of its calls since.",
        "task": f"The task is unlike those on which calls of `{tool}` were approved.",
        "part": f"{how}. {count} came by it in that way.",
        "value": f"{how}. {count} had that value.",
        "size": f"{how}, which is far outside what people have approved.",
        "trait": f"{how or 'A look-up or an argument is left out'}, unlike in the approved calls on such tasks.",
    }[gap.kind]


def _reason(sign: str | None) -> str | None:
    if sign is None:
        return None
    if sign.startswith(CHECK):
        return f"of its score from the check {sign.removeprefix(CHECK)}"
    return _SIGNS.get(sign, f"of its signal {sign!r}")


def _balance(account: Account) -> str:
    return f"{math.floor(round(100 * account.balance, 6)) / 100:g}"  # Down, or 0.996 would read as enough.


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 else f"{share:.1%}"


def _verdicts(count: int) -> str:
    return f"{count:,} verdict{'' if count == 1 else 's'}"
