"""Which claims to vouch for, and how often to audit them. That decides people's work, and never the promise."""

import math

from reflectory.ledger.trust.account import Account

_CHANCES = [round(0.055 ** (step / 23), 4) for step in range(24)]
"""From 1 down to just above the rarest audit that any book can charge for."""

_WORTH, _LOW = 4.0, 3.0
_MOST_TIMES_THE_BOUND, _RISKIEST = 4, 0.2
"""However much is saved, a riskier answer does not deserve `ok`."""


def chance_of_audit(account: Account, risk: float, least: float, effort: float = 1.0) -> float | None:
    """The chance with which to audit a claim, or None not to vouch for it. A claim on trial has a chance of 1.

    Letting a claim go unseen spares a person now, and a charge costs people later. The best chance weighs the two.
    `least` is the lowest that is allowed, and 0 turns the audits off. `effort` is what this look would cost a person,
    against the usual one.
    """
    bound, (book, _), balance = account.max_error, account.leading, account.balance
    if not account.lets_out:
        return 1.0 if risk < bound and account.has_room else None
    if not least:
        return 0.0 if risk < bound else None
    if risk > max(bound, min(_MOST_TIMES_THE_BOUND * bound, _RISKIEST)):
        return None
    now, if_unseen = _worth(balance, bound), _worth(balance + bound, bound)

    def gain(chance: float) -> float:
        loss = if_unseen - _worth(balance + bound - account.cost(book, chance), bound)
        return effort * (1 - chance) + if_unseen - now - risk * chance * loss

    allowed = {max(chance, least) for chance in _CHANCES}
    best = max(sorted(chance for chance in allowed if book.charge(chance) < math.inf), key=gain)
    return best if risk < bound or gain(best) > 0 else None


def _worth(balance: float, bound: float) -> float:
    """A balance, in the verdicts that it will spare. Each further unit is worth less, and a debt is paid by trials.

    The curve was fitted to the best policy that dynamic programming found for simulated sources.
    """
    return _WORTH / bound * (math.log1p(balance / _LOW) if balance > 0 else balance / _LOW)
