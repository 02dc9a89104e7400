import functools
import random

import pytest
from pages import Page

from reflectory import Agent, UsageError
from reflectory.evaluation.statistics import interval, paired

CASES = [{"task": str(number), "expected": "yes"} for number in range(30)]


def report(right, cases=CASES, **options):
    agent = Agent(executor=lambda task: "yes" if int(task) in right else "no", judge=False)
    return agent.evaluate(cases, **options)


def test_the_verdict_is_paired_and_names_the_cases_that_changed():
    before, after = report(range(10)), report(range(1, 22), CASES[::-1])
    change = after.compare(before)
    assert (change.verdict, change.difference) == ("better", pytest.approx(11 / 30))
    assert 0 < change.interval[0] < change.difference < change.interval[1]
    assert ([each.task for each in change.lost], len(change.gained), len(change.to_dataframe())) == (["0"], 12, 13)
    assert before.compare(after).verdict == "worse"
    assert "12 cases gained and 1 lost" in Page(change).text


def test_a_few_changes_or_none_are_unclear():
    assert report(range(15)).compare(report(range(10))).verdict == "unclear"
    same = report(range(10)).compare(report(range(10)))
    assert (same.verdict, same.difference) == ("unclear", 0) and same.interval[0] < 0 < same.interval[1]


@pytest.mark.parametrize(
    ("cases", "named"),
    [
        (CASES[:-1], r"Only in the other \(all\): '29'"),
        ([*CASES, CASES[4]], r"Only in this one \(some\): '4'"),
        ([*CASES[1:], {"task": "0", "expected": "no"}], "'0'.*expected answer"),
        ([*CASES[1:], CASES[0] | {"context": "more"}], "'0'"),
    ],
)
def test_reports_on_different_cases_are_refused_by_name(cases, named):
    with pytest.raises(UsageError, match=named):
        report((), cases, name="some").compare(report((), name="all"))


def test_intervals_have_their_worked_values():
    assert interval(50, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    assert paired(15, 5, 100).interval == pytest.approx((0.0121, 0.1840), abs=1e-4)
    assert paired(15, 5, 100).p_value == pytest.approx(0.0414, abs=1e-4)


judged = functools.cache(paired)


def share_called_different(count, lead):
    """Of 2,000 seeded pairs of agents, on cases that differ in how hard they are."""
    chance, called = random.Random(count), 0
    for _ in range(2000):
        ease = [chance.uniform(0.2, 0.8) for _ in range(count)]
        changes = [(chance.random() < each + lead) - (chance.random() < each) for each in ease]
        found = judged(changes.count(1), changes.count(-1), count)
        assert (found.verdict == "unclear") == (found.interval[0] <= 0 <= found.interval[1])
        called += found.verdict != "unclear"
    return called / 2000


@pytest.mark.parametrize(("count", "found"), [(10, 0), (30, 0.2), (100, 0.75), (300, 0.99)])
def test_two_equal_agents_are_called_different_at_most_5_percent_of_the_time(count, found):
    equal, unequal = share_called_different(count, 0), share_called_different(count, 0.2)
    print(f"\n| {count} | {equal:.1%} | {unequal:.0%} |")
    assert equal <= 0.05 and unequal > found
