"""The calls under each bound, tool by tool: how many were made alone, and what people said of the others."""

import functools
from collections import Counter, defaultdict

from reflectory.ledger.bounds import AccountStats, CallStats
from reflectory.ledger.decisions import Decision
from reflectory.ledger.measuring.accounts import account_figures, balance_of
from reflectory.ledger.measuring.sampling import Population, Sample, group_with
from reflectory.ledger.records.parts import StoredCall
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store
from reflectory.ledger.trust.bookkeeping import Owner
from reflectory.ledger.trust.claims import POOL


class Calls:
    """Takes entries oldest first. A call that only `approve=` held is under no bound, and is left out."""

    def __init__(self) -> None:
        self._tools: dict[tuple[Owner, str, float], _Tool] = defaultdict(_Tool)
        self._latest: dict[tuple[Owner, str, float], StoredCall] = {}
        """By account and not by tool, so that the tools which share an account tell the same of it."""

    def add(self, run: StoredRun) -> None:
        if not run.is_run or run.is_forgotten:
            return
        for call in run.weighed_calls:
            if call.tool and (bound := call.max_error):
                tool = self._tools[run.owner, call.tool, bound]
                tool.add(run, call)
                if balance_of(call) is not None:
                    self._latest[run.owner, tool.account_key, bound] = call

    def figures(self, store: Store) -> list[CallStats]:
        """The busiest first. `store` has their accounts."""
        if not self._tools:
            return []
        with store.read() as tx:

            @functools.cache
            def account(owner: Owner, key: str, bound: float) -> AccountStats:
                return account_figures(tx, owner, bound, self._latest.get((owner, key, bound)), key=key)

            every = [
                tool.figures(owner, name, bound, account(owner, tool.account_key, bound))
                for (owner, name, bound), tool in self._tools.items()
            ]
        return sorted(every, key=lambda each: -each.calls)


class _Tool:
    """One tool's calls, for one agent and scope under one bound."""

    def __init__(self) -> None:
        self.account_key = POOL
        self._counts, self._let_out, self._audits = Counter[str](), Population(), Sample()

    def add(self, run: StoredRun, call: StoredCall) -> None:
        self.account_key = call.account_key or self.account_key
        self._counts.update(("calls", _standing(call)))
        # A verdict that a person volunteers on a call that was made alone is no sample.
        decision = _decision_on(run, call) if call.was_asked else None
        if decision:
            self._counts[_deed(decision)] += 1
        if call.passed:
            group = group_with(call.chance)
            self._let_out.add(group, is_asked=call.was_asked, is_judged=decision is not None)
            if decision:
                self._audits.add(group, is_wrong=not decision.approves)

    def figures(self, owner: Owner, tool: str, max_error: float, account: AccountStats) -> CallStats:
        counts, audits, weights = self._counts, self._audits, self._let_out.weights()
        return CallStats(
            **dict(account),
            name=owner[0],
            scope=owner[1],
            tool=tool,
            max_error=max_error,
            account_key=self.account_key,
            calls=counts["calls"],
            alone_rate=counts["alone"] / counts["calls"],
            trial_rate=counts["trial"] / counts["calls"],
            doubt_rate=counts["doubt"] / counts["calls"],
            audits=audits.verdicts,
            audits_waiting=counts["audit"] - audits.verdicts,
            wrong=audits.errors,
            error=audits.rate(weights),
            error_interval=audits.interval(weights),
            approved=counts["approved"],
            edited=counts["edited"],
            declined=counts["declined"],
        )


def _standing(call: StoredCall) -> str:
    if call.passed:
        return "audit" if call.was_asked else "alone"
    return "doubt" if call.chance is None else "trial"


def _decision_on(run: StoredRun, call: StoredCall) -> Decision | None:
    return next((each for each in run.decisions if each.call and each.call.id == call.id), None)


def _deed(decision: Decision) -> str:
    if decision.approves:
        return "approved"
    return "edited" if decision.type == "edit" else "declined"
