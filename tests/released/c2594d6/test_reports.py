"""A report that the release saved still loads, and still serves as a baseline."""

import json

import pytest

from reflectory import Report
from tests.released.c2594d6.reports import BASELINE, CASES, evaluated
from tests.released.dumps import narrowed


def test_it_loads_with_the_same_rows_and_figures():
    saved, report = json.loads(BASELINE.read_text(encoding="utf-8")), Report.load(BASELINE)
    del saved["version"]  # That of the format, which may rise.
    assert report.interval == pytest.approx(saved.pop("interval"))
    assert narrowed(report.to_dict(), saved) == saved
    assert (report.accuracy, report.false_successes, report.field_errors["team"]) == (0.5, 1, 1)


def test_a_new_evaluation_is_compared_with_it_case_by_case():
    after = evaluated([{"team": team} for team in ("billing", "delivery", "returns", "account")])
    change = after.compare(Report.load(BASELINE))
    tasks = [case["task"] for case in CASES]
    assert ([each.task for each in change.lost], [each.task for each in change.gained]) == (tasks[:1], tasks[2:])
    assert (change.verdict, change.difference) == ("unclear", 0.25)
