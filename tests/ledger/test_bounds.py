import csv
import random

import pytest
from ledger_samples import record
from pages import MARKUP, Page
from typer.testing import CliRunner

from reflectory.cli import build_app
from reflectory.ledger import Ledger

KINDS = {
    "alone": {},
    "audit": {"needs_review": True},
    "unsure": {"needs_review": True, "outcome": "partial_success", "stop_reason": "unsure", "doubt": "It lacks 9."},
    "failed": {"outcome": "failure", "stop_reason": "attempts"},
}


def runs(ledger, count, kind, right=None, *, scope=None, **fields):
    for _ in range(count):
        given = {"max_error": 0.1, "source": "ledger", "needs_review": False} | KINDS[kind] | fields
        entry = record(ledger, scope=scope, **given)
        if right is not None:
            ledger.feedback(entry.id, correct=right, scope=scope)


def command(*words):
    result = CliRunner().invoke(build_app(), list(map(str, words)))
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


@pytest.fixture
def book(tmp_path):
    """Twenty runs: 8 answered alone, of which 2 were reported as wrong; 5 audits, of which 1 is wrong and 1 waits."""
    with Ledger(tmp_path / "runs.db") as ledger:
        runs(ledger, 4, "unsure", False, confidence=0.4)
        runs(ledger, 1, "unsure", confidence=0.5)
        runs(ledger, 1, "failed", source="model")
        runs(ledger, 1, "alone", source="person")
        runs(ledger, 3, "audit", True, confidence=0.95)
        runs(ledger, 1, "audit", False)
        runs(ledger, 1, "audit", confidence=0.97)
        runs(ledger, 2, "alone", False, source="model")
        runs(ledger, 6, "alone")
        yield ledger


def test_the_shares_count_wrong_runs_too_and_the_error_counts_only_audits(book):
    (bound,) = book.stats().bounds
    assert (bound.runs, bound.alone_rate, bound.ledger_rate, bound.unsure_rate) == (20, 0.4, 0.55, 0.25)
    assert (bound.audits, bound.wrong, bound.audits_waiting, bound.error) == (4, 1, 1, 0.25)
    assert bound.error_interval == pytest.approx((0.0063, 0.8059), abs=1e-4)
    assert [(each.alone_rate, each.error) for each in bound.periods] == [(0, 0), (0.8, 1)]


def test_without_a_judged_audit_the_error_is_unknown_whatever_people_volunteer():
    ledger = Ledger()
    runs(ledger, 12, "alone", True, confidence=0.99)
    runs(ledger, 1, "audit", confidence=0.99)
    runs(ledger, 12, "unsure", True, confidence=0.5)
    (bound,) = ledger.stats().bounds
    assert (bound.error, bound.error_interval, bound.curve) == (None, None, [])
    assert "unknown error of ok answers" in Page(ledger.stats()).text


def test_the_curve_weighs_each_verdict_by_the_runs_that_it_stands_for():
    ledger = Ledger()
    for count, kind, right in [(90, "alone", None), (9, "audit", True), (1, "audit", False)]:
        runs(ledger, count, kind, right, confidence=0.9)
    for count, right in [(10, None), (5, True), (5, False)]:
        runs(ledger, count, "unsure", right, confidence=0.5)
    runs(ledger, 5, "unsure", False)
    curve = [(each.confidence, each.share, each.error, each.verdicts) for each in ledger.stats().bounds[0].curve]
    assert curve == [pytest.approx((0.9, 0.8, 0.1, 10)), pytest.approx((0.5, 0.96, 20 / 120, 20))]


def test_a_long_stream_is_told_in_ten_periods_that_hold_every_run_in_order():
    ledger, rng = Ledger(), random.Random(0)
    for number in range(611):
        runs(ledger, 1, "alone" if number >= 300 else "unsure", confidence=rng.random())
    periods = ledger.stats().bounds[0].periods
    assert sum(each.runs for each in periods) == 611 and all(50 < each.runs < 70 for each in periods)
    assert [round(each.alone_rate) for each in periods] == [0] * 5 + [1] * 5


def test_agents_scopes_and_bounds_are_kept_apart():
    ledger = Ledger()
    for count, owner in enumerate([{}, {"name": MARKUP}, {"scope": MARKUP}, {"max_error": 0.005}], 1):
        runs(ledger, count, "audit", False, **owner)
    record(ledger)
    assert [(each.name, each.scope, each.max_error, each.runs) for each in ledger.stats().bounds] == [
        (None, None, 0.005, 4),
        (None, MARKUP, 0.1, 3),
        (MARKUP, None, 0.1, 2),
        (None, None, 0.1, 1),
    ]
    page = Page(ledger.stats())
    assert "at most 0.5% wrong · 4 runs" in page.text and "Other agents" in page.text and not page.active
    assert page.text.count("above the bound") == 3


@pytest.mark.parametrize("value", [None, "5%", -1, 7, [0.1]])
def test_a_ledger_without_a_usable_bound_shows_none_of_it(value):
    ledger = Ledger()
    record(ledger, max_error=value, confidence=0.9, source="model")
    assert ledger.stats().bounds == []
    assert not any(word in Page(ledger.stats()).text for word in ("alone", "unsure", "audit", "All runs"))


def test_a_hand_over_does_not_read_as_a_failure():
    ledger = Ledger()
    runs(ledger, 3, "unsure")
    runs(ledger, 1, "alone")
    assert (ledger.stats().unsure_rate, ledger.stats().passed_rate) == (0.75, 1)
    assert "75% handed over as unsure 0% did not succeed" in Page(ledger.stats()).text
    assert "partial" not in Page(ledger).text


def test_the_notebook_the_report_and_the_command_give_the_same_figures(book, tmp_path):
    runs(book, 20, "unsure", True, confidence=0.6)
    command("report", tmp_path / "report.html", "--ledger", book.location)
    for page in (Page(book.stats()), Page((tmp_path / "report.html").read_text("utf-8"))):
        assert "20% answered alone" in page.text and "the 95% interval is 0.6% to 80.6%" in page.text
        assert "run 1 run 40" in page.text and len(page.of_class("bound")) == 2
    assert "Unsure: It lacks 9." in page.text and "source: ledger · confidence: 0.97" in page.text
    said = command("stats", "--ledger", book.location)
    assert "10% 40 20% 28% 62% 25.0% (0.6% to 80.6%), 1 of 4 audited, 1 waiting" in said
    assert "31–40" in said and "ESTIMATED ERROR" in said


def test_a_run_says_its_source_its_confidence_and_why_it_waits(book, tmp_path):
    sheet = book.review(everything=True).to_dataframe().set_index("id")
    assert sheet.loc["R-005", ["why", "source", "confidence"]].tolist() == ["Unsure: It lacks 9.", "ledger", 0.5]
    assert sheet.loc["R-012", "why"].startswith("Audit:")
    assert "from the ledger, confidence 0.500 Unsure: It lacks 9." in Page(book.review()).text
    said = command("show", "R-005", "--ledger", book.location)
    assert all(part in said for part in ("source ledger", "confidence 0.5", "It lacks 9.", "sent_to_review unsure"))
    fields = ["source", "confidence", "needs_review", "doubt"]
    assert book.to_dataframe().set_index("entry").loc["R-005", fields].tolist() == ["ledger", 0.5, True, "It lacks 9."]
    book.export(tmp_path / "all.csv")
    row = list(csv.DictReader((tmp_path / "all.csv").read_text("utf-8-sig").splitlines()))[4]
    assert [row[field] for field in fields] == ["ledger", "0.5", "True", "It lacks 9."]
