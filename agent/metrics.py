"""Prometheus metrics. No label holds a task, a scope, an error's text, or an answer that is not of a closed set."""

import functools
import math
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence

from reflectory.ledger import Ledger
from reflectory.ledger.errors import LedgerError, UsageError
from reflectory.nodes.answers.kinds import kind_of
from reflectory.nodes.attempts.hindsight import best_attempt
from reflectory.nodes.attempts.records import Attempt, IssueKind, StopReason, Strategy
from reflectory.nodes.runtime.setup import Setup
from reflectory.nodes.state import WorkflowState

try:
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram

    from reflectory.display.gauges import BoundGauges
except ImportError:
    raise UsageError("metrics= needs prometheus-client. Run: pip install 'reflectory[metrics]'") from None

MAX_AGENTS = 100
_REMEMBERED = 1000
_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


def observer(metrics: object, name: str) -> Callable[[WorkflowState], None]:
    """A function that counts a run of the agent `name`, in the given registry or, for True, the default one."""
    instruments, agent = _instruments(metrics, name)
    return lambda state: instruments.count(agent, state)


def watch_verdicts(metrics: object, setup: Setup) -> None:
    """People's verdicts are read from the ledger at each scrape, since most are given in another process."""
    name, ledger = setup.name, setup.ledger
    instruments, agent = _instruments(metrics, name)
    if agent == name:
        for place, verdict in enumerate(("right", "wrong")):
            read = functools.partial(_verdicts, weakref.ref(ledger), name, place)
            instruments.verdicts.labels(agent, verdict).set_function(read)
        if setup.max_error is not None or setup.call_bounds:
            instruments.bounds.watch(name, ledger, kind_of(setup).label_of)


def _verdicts(reference: "weakref.ref[Ledger]", name: str, place: int) -> float:
    try:
        return ledger.verdict_record(name=name)[place] if (ledger := reference()) else math.nan
    except LedgerError:  # The other metrics are needed most when the database is down.
        return math.nan


def _instruments(metrics: object, name: str) -> "tuple[_Instruments, str]":
    registry = REGISTRY if metrics is True else metrics
    if not isinstance(registry, CollectorRegistry):
        raise UsageError(f"metrics= takes True or a prometheus_client CollectorRegistry, not {metrics!r:.80}.")
    with _LOCK:
        if registry not in _BY_REGISTRY:
            _BY_REGISTRY[registry] = _Instruments(registry)
        instruments = _BY_REGISTRY[registry]
        return instruments, instruments.label_for(str(name))


def improvement(attempts: Sequence[Attempt]) -> Attempt | None:
    """The retry that beat the first attempt. An answer of the ledger's or of a person's is not reflection's doing."""

    def merit(attempt: Attempt) -> tuple[bool, float]:
        return (attempt.ok or bool(attempt.doubt)) and attempt.accepted, attempt.score or 0.0

    best = best_attempt([attempt for attempt in attempts if attempt.source in ("routine", "model")] or [attempts[0]])
    return best if merit(best) > merit(attempts[0]) else None


class _Instruments:
    """One registry's metrics, which all its agents share."""

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"reflectory_{name}", meaning, ("agent", *labels), registry=registry)

        self._runs = counter("runs", "Runs that ended.", "status", "stop_reason")
        self._passes = counter("passed_checks", "Runs that passed their checks, which is not the same as being right.")
        self.verdicts = Gauge(
            "reflectory_verdicts",
            "Runs in the ledger that are right, or wrong, by people's verdicts.",
            ("agent", "verdict"),
            registry=registry,
        )
        self.bounds = BoundGauges()
        registry.register(self.bounds)
        self._dollars = counter("dollars", "What model calls cost, where their price is known.")
        self._pauses = counter("pauses", "Times that a run paused to ask a person.")
        self._attempts = counter("attempts", "Attempts, by how they came about and ended.", "strategy", "status")
        self._tokens = counter("tokens", "Tokens read and written by model calls.", "phase")
        self._loops = counter("loops", "Attempts that showed a sign of a loop.", "sign")
        self._improvements = counter("improvements", "Runs in which a retry beat the first attempt.", "strategy")
        self._seconds = Histogram(
            "reflectory_run_duration_seconds",
            "How long the runs that ended took, without their pauses.",
            ("agent",),
            buckets=_SECONDS,
            registry=registry,
        )
        self._agents: set[str] = set()
        self._counted: OrderedDict[object, None] = OrderedDict()

    def label_for(self, name: str) -> str:
        if len(self._agents) < MAX_AGENTS:
            self._agents.add(name)
        label = name if name in self._agents else "other"
        for metric in (self._passes, self._pauses, self._seconds):  # A rate needs a zero to start from.
            metric.labels(label)
        return label

    def count(self, agent: str, state: WorkflowState) -> None:
        reflection = state.reflection
        assert reflection and reflection.stop_reason
        if self._is_replay(state):
            return
        for attempt in _since_the_pause(state):
            if attempt.source != "ledger":
                self._attempts.labels(agent, attempt.strategy.value, attempt.status.value).inc()
            for phase, tokens in attempt.usage.by_phase.items():
                self._tokens.labels(agent, phase).inc(tokens)
            if attempt.usage.dollars:
                self._dollars.labels(agent).inc(max(attempt.usage.dollars, 0))
            if loop := attempt.issue(IssueKind.LOOP):
                self._loops.labels(agent, loop.evidence).inc()
        if reflection.question:
            self._pauses.labels(agent).inc()
            return
        self._runs.labels(agent, reflection.status.value, reflection.stop_reason.value).inc()
        if reflection.stop_reason is StopReason.ACCEPTED and state.attempts[-1].strategy is not Strategy.PERSON:
            self._passes.labels(agent).inc()
        self._seconds.labels(agent).observe(state.spent.seconds)
        if better := improvement(state.attempts):
            self._improvements.labels(agent, better.strategy.value).inc()

    def _is_replay(self, state: WorkflowState) -> bool:
        """A parent that goes on from a checkpoint after `RunFailedError` hands the record node the same state again."""
        if not state.request.run_id:
            return False
        key = hash((state.request.run_id, len(state.attempts), state.spent.seconds))
        with _LOCK:
            seen = key in self._counted
            self._counted[key] = None
            if len(self._counted) > _REMEMBERED:
                self._counted.popitem(last=False)
        return seen


def _since_the_pause(state: WorkflowState) -> Sequence[Attempt]:
    """Read from the state alone, because another process may have counted the part before the pause."""
    if state.reflection and state.reflection.stop_reason is StopReason.ACCEPTED_BY_PERSON:
        return ()
    return state.attempts[state.grant.attempts if state.grant else 0 :]


_LOCK = threading.Lock()
_BY_REGISTRY: weakref.WeakKeyDictionary[CollectorRegistry, _Instruments] = weakref.WeakKeyDictionary()
