import math

import numpy as np
import pytest
from scipy.stats import beta

from reflectory.ledger.confidence import drift
from reflectory.ledger.confidence.bound import RISK, bound, fewest_verdicts
from reflectory.ledger.confidence.signals import in_order
from reflectory.ledger.confidence.standing import Trial, standing_of


@pytest.mark.parametrize(("count", "errors"), [(82, 0), (200, 3), (1000, 40)])
def test_with_equal_scores_the_bound_is_clopper_and_pearsons(count, errors):
    scores, wrong = np.zeros(count), np.arange(count) < errors
    limit = beta.ppf(1 - RISK, errors + 1, count - errors)
    assert bound(scores, wrong, scores, limit * 1.01).threshold == -math.inf
    assert bound(scores, wrong, scores, limit * 0.99).threshold == math.inf


def test_the_verdicts_that_it_says_are_lacking_are_enough():
    def of(count):
        return bound(np.zeros(count), np.arange(count) % 50 == 1, np.zeros(count), 0.05)

    assert (fewest_verdicts(0.05), of(100).threshold) == (82, math.inf)
    assert of(100 + of(100).lacking + 49).threshold == -math.inf


def test_a_source_that_is_often_wrong_lacks_no_number_of_verdicts():
    found = bound(np.zeros(100), np.arange(100) % 2 == 0, np.zeros(100), 0.05)
    assert (found.lacking, found.promising) == (None, False)


@pytest.mark.parametrize("seed", range(5))
def test_reviewing_mostly_the_doubtful_neither_breaks_the_bound_nor_wastes_it(seed):
    chance = np.random.default_rng(seed)
    scores = chance.random(8000)
    truth = 0.4 * (1 - scores) ** 3
    wrong, judged = chance.random(8000) < truth, (scores < 0.4) | (chance.random(8000) < 0.2)
    threshold = bound(scores[judged], wrong[judged], scores[-500:], 0.05).threshold
    assert 0.025 < truth[scores >= threshold].mean() <= 0.055


def test_confidence_is_calibrated():
    chance = np.random.default_rng(0)
    signals = chance.normal(size=2000)
    wrong = chance.random(2000) > 1 / (1 + np.exp(-1 - 2 * signals))
    standing = standing_of([Trial((x,), bool(y)) for x, y in zip(signals, wrong, strict=True)], 1, None, 0)
    for signal in (-1, 0, 1):
        assert standing.confidence([signal]) == pytest.approx(1 / (1 + math.exp(-1 - 2 * signal)), abs=0.05)


def test_a_change_is_placed_and_a_steady_series_has_none():
    steady = np.arange(600) % 30 == 0
    changed = np.r_[steady, np.arange(40) % 2 == 0]
    assert (drift.changed_at(steady, np.ones(600)), drift.broken_at(steady, 0.05)) == (0, None)
    assert drift.changed_at(changed, np.ones(640)) == 600
    assert drift.broken_at(changed, 0.05) >= 600


def test_new_labels_are_a_change_only_after_the_old_ones_have_settled():
    old = [str(number % 10) for number in range(400)]
    assert drift.widened_at(old, ()) == 0
    assert drift.widened_at([*old, "a", "1", "b", "a", "c"], ()) == 400
    assert drift.widened_at([*old, "a", "1", "b", "a", "c"], "abc") == 0


def test_a_signal_that_was_spoilt_by_hand_counts_as_zero():
    assert in_order({"margin": "high", "support": math.nan, "nearness": 0.5}, "ledger") == (0, 0, 0.5)
