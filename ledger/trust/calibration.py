"""Calibration in the ledger: a fair sample of its judged runs, and the claims that cases with known answers gave."""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from reflectory.ledger.digests import digest
from reflectory.ledger.entry import Doc
from reflectory.ledger.records.parts import StoredCall, StoredClaim
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.records.written import CALIBRATION, WEIGHED_CALLS
from reflectory.ledger.stores.base import Store, Transaction
from reflectory.ledger.trust import bookkeeping
from reflectory.ledger.trust.claims import ANSWER, Terms

_RUNS, _MOST_CASES = 10_000, 500


class Tried(NamedTuple):
    """What came of one case. `key` finds its entry, and `claims` are as entries keep them, each with its verdict."""

    key: str
    claims: list[Doc]
    was_sure: bool
    """Whether the agent would have put the last of them on trial."""


def fair_sample(store: Store, name: str, scope: str | None) -> list[StoredRun]:
    """Runs that a person was asked about, thinned so that every run had the same chance of being among them.

    People see every doubtful run and few of the others, and what they volunteer is no sample at all. It ends with the
    latest run that has a verdict. Some before that may lack one.
    """
    every = map(StoredRun, store.scan("reflection", newest_first=True))
    own = (run for run in every if run.is_run and run.owner == (name, scope))
    runs = list(islice((run for run in own if not (run.is_forgotten or run.is_imported)), _RUNS))
    # Version 0.1.0 did not note an audit's chance, which was the same for all.
    unnoted = [run.needs_review for run in runs if _went_out(run) and run.reported_claim.chance is None]
    usual = sum(unnoted) / len(unnoted) if unnoted else 0.0

    def chance_of_asking(run: StoredRun) -> float:
        """Where no audits were drawn, it was up to people to judge every run."""
        chance = run.reported_claim.chance
        return ((usual if chance is None else chance) or 1.0) if _went_out(run) else 1.0

    chances = [chance_of_asking(run) for run in runs]
    least = min(chances, default=1.0)
    kept = [
        run
        for run, chance in zip(runs, chances, strict=True)
        if (chance == 1 or run.needs_review) and digest(run.id) % 10**6 < 10**6 * least / chance
    ]
    first = next((place for place, run in enumerate(kept) if right_answer(run) is not None), len(kept))
    return kept[first : first + _MOST_CASES][::-1]


def right_answer(run: StoredRun) -> str | None:
    """What a person gave or confirmed."""
    if run.feedback.has_answer:
        return run.feedback.answer
    return run.output if run.verdict else None


def take(tx: Transaction, terms: Terms, tried: Sequence[Tried], *, owed: float) -> float:
    """Keep the claims as evidence, and pay in for those on trial.

    `owed` is taken from the deposits first, and what is left of it is returned.
    """
    assert terms.max_error
    owner = terms.name, terms.scope
    account = bookkeeping.account_of(tx, owner, ANSWER) or bookkeeping.new_account(terms)
    token = account.id if account.is_restart else ""  # After a restart, every case counts again.
    changes = [_keep(tx, each, token, terms.max_error) for each in tried]
    if not any(changes):
        return owed
    gains = sum(change for change in changes if change > 0)
    account.hold_to(terms.max_error)
    account.credit(sum(changes) - min(owed, gains))
    bookkeeping.keep(tx, owner, ANSWER, account)
    return max(owed - gains, 0.0)


def take_calls(tx: Transaction, key: str, calls: Sequence[tuple[Terms, Doc, bool]]) -> None:
    """Keep the calls of a case on its entry, as precedent, and pay in for those that the agent was sure of.

    Each comes as an entry keeps it, with its verdict, between its terms and whether it was sure. They take the place
    of the case's earlier ones, so a case is one precedent. It pays in once for each version of the agent.
    """
    run = StoredRun(tx.run(key) or {})
    if not run.is_taught or run.is_forgotten or not calls:
        return
    kept, counted = [], {(each.origin, each.token) for each in run.weighed_calls}
    for terms, doc, was_sure in calls:
        assert terms.max_error
        owner = terms.name, terms.scope
        account = bookkeeping.account_of(tx, owner, terms.key) or bookkeeping.new_account(terms)
        kept.append(call := StoredCall(doc | {"token": account.id if account.is_restart else ""}))
        if was_sure and (call.origin, call.token) not in counted:
            account.hold_to(terms.max_error)
            account.credit(terms.max_error - bool(call.wrong))
            bookkeeping.keep(tx, owner, terms.key, account)
    tx.put(run.doc | {WEIGHED_CALLS: [each.doc for each in kept]})


def take_fields(tx: Transaction, key: str, tried: Doc, terms: Sequence[Terms]) -> None:
    """Keep a case's record on its entry, with the claims and their verdicts, and pay in for those that were sure.

    `tried` has those fields of the entry. It pays in once for each version of the agent.
    """
    old = StoredRun(tx.run(key) or {})
    if not old.is_taught or old.is_forgotten:
        return
    run, counted = StoredRun(old.doc | tried), {(each.origin, each.token) for each in old.weighed_fields}
    for own in terms:
        assert own.max_error
        account = bookkeeping.account_of(tx, run.owner, own.key) or bookkeeping.new_account(own)
        claims = [each for each in run.weighed_fields if each.account_key == own.key]
        for claim in claims:
            claim.doc["token"] = account.id if account.is_restart else ""
        sure = [each for each in claims if each.chance is not None and (each.confidence or 0) > 1 - own.max_error]
        if sure := [each for each in sure if (each.origin, each.token) not in counted]:
            account.hold_to(own.max_error)
            account.credit(sum(own.max_error - (run.is_wrong_field(each) is not False) for each in sure))
            bookkeeping.keep(tx, run.owner, own.key, account)
    tx.put(run.doc)


def _keep(tx: Transaction, tried: Tried, token: str, max_error: float) -> float:
    """Put a case's claims on its entry, and give the change in what it has earned.

    A case counts once for each version of a source. Given again with another outcome, as when its answer was
    corrected, it replaces what it said before.
    """
    run, change = StoredRun(tx.run(tried.key) or {}), 0.0
    if not run.key or run.is_forgotten:
        return change
    kept = {_version_of(each): each for each in run.calibration}
    before, own = dict(kept), set(map(_version_of, run.claims))
    for claim in map(StoredClaim, tried.claims):
        earlier = kept.get(version := _version_of(claim))
        paid = earlier.earned if earlier and earlier.token == token else 0.0
        if version in own or (earlier and (earlier.token, earlier.wrong) == (token, claim.wrong)):
            continue
        earned = max_error - bool(claim.wrong) if tried.was_sure and claim.doc is tried.claims[-1] else 0.0
        kept[version] = StoredClaim(claim.doc | {"token": token, "earned": earned})
        change += earned - paid
    if kept != before:
        tx.put(run.doc | {CALIBRATION: [each.doc for each in kept.values()]})
    return change


def _went_out(run: StoredRun) -> bool:
    return run.succeeded and run.source != "person"


def _version_of(claim: StoredClaim) -> tuple[str, str]:
    return claim.origin, claim.served
