import pytest
from ledger_samples import record
from pages import Page

from reflectory.ledger import Ledger, UsageError


def run(ledger, *tries, **fields):
    """A run of (strategy, score) attempts, each of 100 tokens and one second. A score of 1 is a success."""
    scores = [score for _, score in tries]
    attempts = [
        {"strategy": strategy, "score": score, "score_before": before, "success": score == 1}
        | {"tokens": 100, "seconds": 1, "issues": [] if score == 1 else ["failed_check"]}
        for (strategy, score), before in zip(tries, [None, *scores], strict=False)
    ]
    costs = {"usage": {"total_tokens": 100 * len(tries)}, "seconds": len(tries), "score": max(scores)}
    record(ledger, outcome="success" if 1 in scores else "failure", attempts=attempts, **costs, **fields)


def test_the_figures_of_four_runs_are_those_worked_out_by_hand(ledger):
    run(ledger, ("first", 1))
    run(ledger, ("first", 0.5), ("repair", 1))
    run(ledger, ("first", 0), ("repair", 0), ("resample", 1))
    run(ledger, ("first", 0.5), ("repair", 0.25))
    ledger.add_goal("No run")
    stats = ledger.stats()
    assert (stats.tasks, stats.retried, stats.outcomes) == (4, 3, {"success": 3, "failure": 1})
    assert (stats.success_rate, stats.first_try_rate, stats.rescued_rate) == (0.75, 0.25, 0.5)
    assert (stats.worsened_rate, stats.mean_gain) == (0.25, 0.5)
    assert (stats.mean_tokens, stats.mean_attempts, stats.mean_seconds) == (200, 2, 2)
    assert stats.issues == {"failed_check": 3}
    repair = stats.strategies["repair"]
    assert (repair.tries, repair.wins, repair.tokens) == (3, 1, 300)
    assert (repair.mean_gain, repair.wins_per_1k_tokens) == pytest.approx((0.25 / 3, 10 / 3))


def test_the_total_of_tokens_is_all_that_was_spent_also_on_runs_that_were_marked_wrong():
    ledger = Ledger()
    run(ledger, ("first", 1))
    run(ledger, ("first", 0), ("repair", 1))
    ledger.feedback("R-002", correct=False)
    stats = ledger.stats()
    assert (stats.withdrawn, stats.total_tokens, stats.mean_tokens) == (1, 300, 100)


def test_with_nothing_to_measure_a_rate_is_none_and_not_zero():
    stats = Ledger().stats()
    assert (stats.success_rate, stats.mean_tokens, stats.mean_gain) == (None, None, None)


def test_name_scope_and_time_choose_the_runs():
    ledger = Ledger()
    for name, scope in [("a", None), ("a", "x"), ("b", "x")]:
        record(ledger, name=name, scope=scope)
    filters = [{}, {"name": "a"}, {"scope": None}, {"name": "b", "scope": "x"}, {"since": "1h"}, {"until": "1h"}]
    assert [ledger.stats(**each).tasks for each in filters] == [3, 2, 1, 1, 3, 0]
    with pytest.raises(UsageError, match="since is 'last week'"):
        ledger.stats(since="last week")


def test_energy_matches_are_counted_by_zone():
    ledger = Ledger()
    for zone, match in [("peak", True), ("peak", False), ("low", True), ("low", None)]:
        record(ledger, energy_zone=zone, energy_match=match)
    assert {zone: (each.count, each.accuracy) for zone, each in ledger.stats().energy.items()} == {
        "peak": (2, 0.5),
        "low": (1, 1),
    }


def test_the_ledgers_answer_is_no_retry():
    ledger = Ledger()
    failed, passed = {"success": False, "score": 0.0}, {"success": True, "score": 1.0}
    record(ledger, source="ledger", attempts=[passed | {"strategy": "ledger"}])
    record(ledger, source="ledger", attempts=[failed | {"strategy": "first"}, passed | {"strategy": "ledger"}])
    record(ledger, source="model", attempts=[failed | {"strategy": "ledger"}, passed | {"strategy": "first"}])
    stats = ledger.stats()
    assert (stats.retried, stats.rescued_rate, stats.mean_attempts, list(stats.strategies)) == (0, 0, 1, ["first"])
    assert ledger.to_dataframe()["attempts"].tolist() == [1, 1, 1]


def test_a_run_that_waits_for_approval_has_not_failed():
    ledger = Ledger()
    record(ledger, attempts=[{"strategy": "first", "success": True}])
    record(
        ledger, output=None, outcome="need_more_info", stop_reason="needs_input", pause="p1", attempts=[{"number": 1}]
    )
    stats = ledger.stats()
    assert (stats.paused_rate, stats.passed_rate, stats.strategies["first"].win_rate) == (0.5, 1, 1)
    assert "50% paused 0% did not succeed" in Page(stats).text
