"""Whether reflection pays: figures over a ledger's runs, in one pass and constant memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pydantic import Field

from reflectory.ledger.bounds import BoundStats, CallStats, FieldStats, Figures
from reflectory.ledger.entry import Doc, amount
from reflectory.ledger.measuring.calls import Calls
from reflectory.ledger.measuring.fields import Fields
from reflectory.ledger.measuring.record import Bounds
from reflectory.ledger.queue.wording import is_under_way
from reflectory.ledger.records.parts import StoredAttempt
from reflectory.ledger.records.run import StoredRun
from reflectory.ledger.stores.base import Store


class StrategyStats(Figures):
    """The attempts of one strategy. `first` stands for first attempts. The ledger's answers are in none.

    Attributes:
        tries: How many there were.
        wins: Those that were accepted.
        tokens: What all of them cost.
        win_rate: Wins over tries.
        wins_per_1k_tokens: Wins for a thousand tokens.
        mean_gain: An attempt's score less that of the one before.
        mean_seconds: An attempt's time.
    """

    tries: int
    wins: int
    tokens: int
    win_rate: float | None
    wins_per_1k_tokens: float | None
    mean_gain: float | None
    mean_seconds: float | None


class EnergyStats(Figures):
    """Of the reflections in one energy zone, how many were on work that ran in its preferred window."""

    count: int
    match: int
    accuracy: float


class Stats(Figures):
    """Rates are shares of `tasks` unless they say otherwise, from 0 to 1. A figure with nothing to measure is None.

    Attributes:
        tasks: The runs that were not withdrawn.
        retried: Those with more than one attempt.
        success_rate: The run was `ok`, and gave an answer.
        first_try_rate: It was `ok` without a retry.
        mean_tokens: Of a run.
        mean_attempts: Of a run.
        mean_seconds: Of a run.
        total_tokens: All that was spent, also on runs that were called wrong. A forgotten run keeps no count.
        outcomes: The runs with each status.
        stop_reasons: The runs with each stop reason.
        strategies: The attempts of each strategy.
        energy: For each zone of the schedule, how much work ran in its preferred window.
    """

    tasks: int
    withdrawn: int
    """Runs that were called wrong or forgotten. The former count in the next four, `bounds`, `fields` and `calls`."""
    checked: int = 0
    """Runs that a check or a judge had to pass, apart from those handed over as unsure or paused mid-attempt."""
    passed_rate: float | None = None
    """The share of `checked` that passed its checks. That is not the same as being right."""
    verdicts: int = 0
    """Runs that a person confirmed, corrected or called wrong."""
    right_rate: float | None = None
    """The share of `verdicts` that found the run right."""
    retried: int
    success_rate: float | None
    first_try_rate: float | None
    rescued_rate: float | None
    """The first attempt failed and the run succeeded."""
    abstained_rate: float | None = None
    """It said that the sources do not tell, and was `ok`. That counts in none of the three rates above."""
    unsure_rate: float | None = None
    """Handed to a person because no answer met `max_error`. That is neither a success nor a failure."""
    paused_rate: float | None = None
    """Paused for an approval or a reply, apart from the unsure ones. These have neither succeeded nor failed yet."""
    worsened_rate: float | None
    """The last attempt scored below the first. The run still returned its best one."""
    mean_gain: float | None
    """The returned score less the first attempt's, over the runs that were retried."""
    mean_tokens: float | None
    mean_attempts: float | None
    mean_seconds: float | None
    total_tokens: int
    outcomes: dict[str, int]
    stop_reasons: dict[str, int]
    issues: dict[str, int]
    """The runs in which each kind of issue came up, commonest first."""
    strategies: dict[str, StrategyStats]
    energy: dict[str, EnergyStats]
    bounds: list[BoundStats] = Field(default_factory=list)
    """For each agent, scope and `max_error`, busiest first: the account, the share answered alone, and the errors."""
    fields: list[FieldStats] = Field(default_factory=list)
    """For each agent, scope and field of a record, the least accurate first: its accuracy, and the share alone."""
    calls: list[CallStats] = Field(default_factory=list)
    """For each agent, scope, tool and `max_error`, busiest first: the share made alone, the error, and the account."""

    def _repr_html_(self) -> str:
        from reflectory.ledger.display.markup import render

        return render("stats", stats=self)


class _Sums(defaultdict[str, float]):
    def __init__(self) -> None:
        super().__init__(float)

    def add_gain(self, before: float | None, after: float | None) -> None:
        if before is not None and after is not None:
            self["gains"] += 1
            self["gain"] += amount(after) - amount(before)

    def ratio(self, part: str, whole: str) -> float | None:
        return self[part] / self[whole] if self[whole] else None


def ending_of(run: StoredRun) -> str:
    """`StoredRun.ending`, where a pause is no failure, and the ledger's answer neither rescues nor is rescued."""
    ending = run.ending
    if ending in ("first", "rescued") and run.abstained:
        return "abstained"
    if ending == "unsuccessful" and run.is_paused:
        return "paused"
    if ending == "rescued" and (run.source == "ledger" or all(first.succeeded for first in run.tries[:1])):
        return "first"
    return ending


def summarize(docs: Iterable[Doc], store: Store) -> Stats:
    """`store` has the error accounts."""
    runs, bounds, fields, calls = _Sums(), Bounds(), Fields(), Calls()
    strategies: dict[str, _Sums] = defaultdict(_Sums)
    zones: dict[str, _Sums] = defaultdict(_Sums)
    outcomes, stop_reasons, issues = Counter[str](), Counter[str](), Counter[str]()
    for run in map(StoredRun, docs):
        if run.is_taught:
            continue
        attempts = run.tries
        _add_judgements(runs, run, attempts)
        bounds.add(run)
        fields.add(run)
        calls.add(run)
        runs["spent"] += run.usage.total_tokens
        if run.is_withdrawn:
            runs["withdrawn"] += 1
            continue
        if (match := run.energy_match) is not None:
            in_zone = zones[run.energy_zone or "unknown"]
            in_zone["count"] += 1
            in_zone["match"] += match
        if not run.is_listed_as_run:
            continue
        _add_run(runs, run, attempts)
        outcomes[str(run.as_written("outcome"))] += 1
        stop_reasons[str(run.as_written("stop_reason"))] += 1
        kinds = {str(issue.kind) for issue in run.issues}
        for attempt in attempts:
            kinds.update(attempt.issue_kinds)
            if not is_under_way(run, attempt):
                _add_attempt(strategies[str(attempt.as_written("strategy") or "first")], attempt)
        issues.update(sorted(kinds))
    return Stats(
        tasks=int(runs["tasks"]),
        withdrawn=int(runs["withdrawn"]),
        checked=int(runs["checked"]),
        passed_rate=runs.ratio("passed", "checked"),
        verdicts=int(runs["verdicts"]),
        right_rate=runs.ratio("right", "verdicts"),
        retried=int(runs["retried"]),
        success_rate=runs.ratio("succeeded", "tasks"),
        first_try_rate=runs.ratio("first", "tasks"),
        rescued_rate=runs.ratio("rescued", "tasks"),
        abstained_rate=runs.ratio("abstained", "tasks"),
        unsure_rate=runs.ratio("unsure", "tasks"),
        paused_rate=runs.ratio("paused", "tasks"),
        worsened_rate=runs.ratio("worsened", "tasks"),
        mean_gain=runs.ratio("gain", "gains"),
        mean_tokens=runs.ratio("tokens", "tasks"),
        mean_attempts=runs.ratio("attempts", "tasks"),
        mean_seconds=runs.ratio("seconds", "tasks"),
        total_tokens=int(runs["spent"]),
        outcomes=dict(outcomes.most_common()),
        stop_reasons=dict(stop_reasons.most_common()),
        issues=dict(issues.most_common()),
        strategies={name: _strategy(sums) for name, sums in strategies.items()},
        energy={
            zone: EnergyStats(
                count=int(sums["count"]), match=int(sums["match"]), accuracy=sums["match"] / sums["count"]
            )
            for zone, sums in zones.items()
        },
        bounds=bounds.figures(store),
        fields=fields.figures(store),
        calls=calls.figures(store),
    )


def _add_judgements(runs: _Sums, run: StoredRun, attempts: list[StoredAttempt]) -> None:
    stop_reason = run.stop_reason
    is_undecided = run.is_paused and (run.doubt or any(is_under_way(run, attempt) for attempt in attempts[-1:]))
    if run.is_run and run.as_written("outcome") and stop_reason not in ("unchecked", "unsure") and not is_undecided:
        by_person = stop_reason == "accepted_by_person" or (attempts and attempts[-1].strategy == "person")
        runs["checked"] += 1
        runs["passed"] += run.succeeded and not by_person
    if (verdict := run.verdict) is not None and not run.feedback.is_partial:  # Such a one can only say wrong.
        runs["verdicts"] += 1
        runs["right"] += verdict


def _add_run(runs: _Sums, run: StoredRun, attempts: list[StoredAttempt]) -> None:
    runs["tasks"] += 1
    runs["attempts"] += run.attempt_count
    runs["tokens"] += run.usage.total_tokens
    runs["seconds"] += run.seconds
    runs["succeeded"] += run.succeeded and not run.abstained
    runs[ending_of(run)] += 1
    if len(attempts) > 1:
        first, last = attempts[0].score, attempts[-1].as_written("score")
        runs["retried"] += 1
        runs["worsened"] += last is not None and amount(last) < amount(first)
        returned = max(each.score or 0.0 for each in attempts) if run.source == "ledger" else run.score
        runs.add_gain(first, returned)


def _add_attempt(sums: _Sums, attempt: StoredAttempt) -> None:
    sums["tries"] += 1
    sums["wins"] += attempt.succeeded
    sums["tokens"] += attempt.tokens
    sums["seconds"] += attempt.seconds
    sums.add_gain(attempt.score_before, attempt.score)


def _strategy(sums: _Sums) -> StrategyStats:
    return StrategyStats(
        tries=int(sums["tries"]),
        wins=int(sums["wins"]),
        tokens=int(sums["tokens"]),
        win_rate=sums.ratio("wins", "tries"),
        wins_per_1k_tokens=1000 * sums["wins"] / sums["tokens"] if sums["tokens"] else None,
        mean_gain=sums.ratio("gain", "gains"),
        mean_seconds=sums.ratio("seconds", "tries"),
    )
