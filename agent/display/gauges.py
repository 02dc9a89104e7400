"""The Prometheus gauges of a bound, which are read from the ledger at each scrape."""

import math
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from reflectory.ledger import Ledger
from reflectory.ledger.bounds import AccountStats, BoundStats, CallStats, LabelStats
from reflectory.ledger.errors import LedgerError
from reflectory.ledger.measuring.accounts import account_figures, balance_of
from reflectory.ledger.measuring.calls import Calls
from reflectory.ledger.measuring.record import Bounds, Key, key_of
from reflectory.ledger.records.run import StoredRun

RECENT_ENTRIES = 5000
"""The gauges cover so many of a ledger's latest R-entries: they show drift, and a scrape stays cheap."""
MAX_LABELS = 100
"""For each agent and bound. The worst ones are kept."""
MAX_TOOLS = 100
"""For each agent. The busiest are kept."""

LabelOf = Callable[[str], str | None]


class _Recent(NamedTuple):
    """One agent under one bound: the runs of all its scopes together, and the account of each."""

    runs: BoundStats
    accounts: list[AccountStats]


class _RecentCalls(NamedTuple):
    """One agent's tool under one bound: the calls of all its scopes together, and the account of each."""

    calls: CallStats
    accounts: list[AccountStats]


class BoundGauges(Collector):
    """For each agent and bound, over all its scopes. A figure that is not known is NaN, and never 0."""

    def __init__(self) -> None:
        self._ledgers: weakref.WeakValueDictionary[str, Ledger] = weakref.WeakValueDictionary()
        self._label_of: dict[str | None, LabelOf] = {}
        self._lock = threading.Lock()

    def watch(self, name: str, ledger: Ledger, label_of: LabelOf) -> None:
        with self._lock:
            self._ledgers[name], self._label_of[name] = ledger, label_of

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._lock:
            watched = dict(self._ledgers)
        recent = {ledger: _recent(ledger) for ledger in set(watched.values())}
        bounds: list[_Recent] = []
        tools: list[_RecentCalls] = []
        for name, ledger in watched.items():
            of_answers, of_calls = recent[ledger]
            bounds += [each for each in of_answers if each.runs.name == name]
            tools += [each for each in of_calls if each.calls.name == name][:MAX_TOOLS]
        yield from self._of_answers(bounds)
        yield from _of_calls(tools)

    def _of_answers(self, bounds: list[_Recent]) -> Iterator[GaugeMetricFamily]:
        for name, (meaning, read) in _OF_A_BOUND.items():
            yield _gauge(name, meaning, (), [(each.runs, (), read(each.runs)) for each in bounds])
        for name, (meaning, combine) in _OF_THE_ACCOUNTS.items():
            yield _gauge(name, meaning, (), [(each.runs, (), combine(each.accounts)) for each in bounds])
        labels = [(each.runs, label) for each in bounds for label in self._labels(each.runs)]
        for name, (meaning, of_label) in _OF_A_LABEL.items():
            samples = [(runs, (str(each.label),), of_label(each)) for runs, each in labels]
            yield _gauge(name, meaning, ("label",), samples)

    def _labels(self, runs: BoundStats) -> list[LabelStats]:
        """Only those of the agent's closed set. A person may have written anything as the right answer."""

        def is_of_the_set(label: str | None) -> bool:
            try:
                return label is not None and self._label_of[runs.name](label) == label
            except Exception:  # The validators of the user's output type may raise anything.
                return False

        return [each for each in runs.labels if is_of_the_set(each.label)][:MAX_LABELS]


def _of_calls(tools: list[_RecentCalls]) -> Iterator[GaugeMetricFamily]:
    for name, (meaning, read) in _OF_A_TOOL.items():
        yield _gauge(name, meaning, ("tool",), [(calls, (calls.tool,), read(calls)) for calls, _ in tools])
    for name, (meaning, combine) in _OF_A_TOOLS_ACCOUNTS.items():
        yield _gauge(name, meaning, ("tool",), [(calls, (calls.tool,), combine(every)) for calls, every in tools])


def _gauge(
    name: str,
    meaning: str,
    labels: tuple[str, ...],
    samples: Iterable[tuple[BoundStats | CallStats, tuple[str, ...], float | None]],
) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(f"reflectory_{name}", meaning, labels=("agent", "max_error", *labels))
    for runs, values, value in samples:
        gauge.add_metric((str(runs.name), f"{runs.max_error:g}", *values), math.nan if value is None else value)
    return gauge


def _recent(ledger: Ledger) -> tuple[list[_Recent], list[_RecentCalls]]:
    try:
        runs = list(map(StoredRun, islice(ledger.store.scan("reflection", newest_first=True), RECENT_ENTRIES)))
        return _recent_answers(ledger, runs), _recent_calls(ledger, runs)
    except LedgerError:
        return [], []


def _recent_calls(ledger: Ledger, newest_first: list[StoredRun]) -> list[_RecentCalls]:
    together, by_scope = Calls(), Calls()
    for run in reversed(newest_first):
        together.add(StoredRun(run.doc | {"scope": None}))
        by_scope.add(run)
    accounts: dict[tuple[str | None, str, float], list[AccountStats]] = defaultdict(list)
    for each in by_scope.figures(ledger.store):
        accounts[each.name, each.tool, each.max_error].append(each)
    every = together.figures(ledger.store)
    return [_RecentCalls(each, accounts[each.name, each.tool, each.max_error]) for each in every]


def _recent_answers(ledger: Ledger, newest_first: list[StoredRun]) -> list[_Recent]:
    bounds = Bounds()
    latest: dict[Key, StoredRun | None] = {}
    accounts: dict[tuple[str | None, float], list[AccountStats]] = defaultdict(list)
    for run in newest_first:
        bounds.add(StoredRun(run.doc | {"scope": None}))  # No gauge of the runs depends on their order.
        if (key := key_of(run)) and latest.get(key) is None:
            latest[key] = None if balance_of(run) is None else run
    with ledger.store.read() as tx:
        for (name, scope, max_error), last in latest.items():
            accounts[name, max_error].append(account_figures(tx, (name, scope), max_error, last))
    return [_Recent(each, accounts[each.name, each.max_error]) for each in bounds.figures(ledger.store)]


def _lowest_balance(accounts: list[AccountStats]) -> float | None:
    return min((each.balance for each in accounts if each.balance is not None), default=None)


def _open_claims(accounts: list[AccountStats]) -> float:
    return sum(each.open_claims for each in accounts)


def _most_needed(accounts: list[AccountStats]) -> float | None:
    if any(each.out_of_reach for each in accounts):
        return math.inf
    return max((each.verdicts_needed for each in accounts if each.verdicts_needed is not None), default=None)


_OF_A_BOUND: dict[str, tuple[str, Callable[[BoundStats], float | None]]] = {
    "max_error_ratio": ("The bound on the share of ok results that is wrong.", lambda each: each.max_error),
    "answered_alone_ratio": ("Recent runs that were ok and needed no person.", lambda each: each.alone_rate),
    "answered_by_ledger_ratio": ("Recent runs that were ok with the ledger's answer.", lambda each: each.ledger_rate),
    "on_trial_ratio": ("Recent runs whose answer was on trial.", lambda each: each.trial_rate),
    "audits": ("Recent audits that have a verdict.", lambda each: each.audits),
    "audits_waiting": ("Recent audits that have none.", lambda each: each.audits_waiting),
    "error_ratio": ("The share of ok answers that is wrong, by those verdicts.", lambda each: each.error),
    "error_low_ratio": ("The low end of its 95% interval.", lambda each: (each.error_interval or (None, None))[0]),
    "error_high_ratio": ("The high end of its 95% interval.", lambda each: (each.error_interval or (None, None))[1]),
}
_OF_THE_ACCOUNTS: dict[str, tuple[str, Callable[[list[AccountStats]], float | None]]] = {
    "balance": ("The lowest balance of any scope's account. Answers go out from 1.", _lowest_balance),
    "verdicts_needed": ("The most verdicts that a scope needs before answers go out. +Inf is never.", _most_needed),
    "open_claims": ("Trials and audits that wait for a verdict.", _open_claims),
}
_OF_A_LABEL: dict[str, tuple[str, Callable[[LabelStats], float | None]]] = {
    "label_error_ratio": ("The share of ok answers with this label that is wrong.", lambda each: each.error),
    "label_audits": ("The audits that this share rests on.", lambda each: each.audits),
    "label_miss_ratio": ("The share of this label's tasks that was ok with another.", lambda each: each.miss_rate),
    "label_verdicts": ("The verdicts that this share rests on.", lambda each: each.verdicts),
}
_OF_A_TOOL: dict[str, tuple[str, Callable[[CallStats], float | None]]] = {
    "call_max_error_ratio": ("The bound on the share of this tool's calls that is wrong.", lambda each: each.max_error),
    "calls": ("Recent calls of this tool that were weighed.", lambda each: each.calls),
    "calls_alone_ratio": ("The share of them that was made with no person.", lambda each: each.alone_rate),
    "calls_on_trial_ratio": ("The share that was on trial.", lambda each: each.trial_rate),
    "calls_in_doubt_ratio": ("The share that was in doubt.", lambda each: each.doubt_rate),
    "calls_approved": ("Recent calls that a person approved.", lambda each: each.approved),
    "calls_edited": ("Recent calls that a person edited.", lambda each: each.edited),
    "calls_declined": ("Recent calls that a person declined.", lambda each: each.declined),
    "call_audits": ("Recent audits of calls that have a decision.", lambda each: each.audits),
    "call_audits_waiting": ("Recent audits of calls that have none.", lambda each: each.audits_waiting),
    "call_error_ratio": ("The share of the calls let out that is wrong, by those audits.", lambda each: each.error),
    "call_error_low_ratio": ("The low end of its 95% interval.", lambda each: (each.error_interval or (None, None))[0]),
    "call_error_high_ratio": ("The high end of that interval.", lambda each: (each.error_interval or (None, None))[1]),
}
_OF_A_TOOLS_ACCOUNTS: dict[str, tuple[str, Callable[[list[AccountStats]], float | None]]] = {
    "call_balance": ("The lowest balance of any scope's account for this tool. Calls go out from 1.", _lowest_balance),
    "call_verdicts_needed": ("The most verdicts that a scope needs before calls go out. +Inf is never.", _most_needed),
    "call_open_claims": ("Trials and audits that wait in this tool's accounts.", _open_claims),
}
