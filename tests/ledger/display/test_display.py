import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from ledger_samples import record
from pages import MARKUP, Page

from reflectory.ledger import Ledger

MONDAY = datetime(2025, 11, 3, 7, tzinfo=UTC)
RETRIED = [
    {"number": 1, "strategy": "first", "score": 0.25, "success": False, "tokens": 40, "issues": ["failed_check"]},
    {"number": 2, "strategy": "repair", "score_before": 0.25, "score": 1.0, "success": True, "tokens": 60},
]


@pytest.fixture
def book():
    ledger = Ledger(clock=lambda: MONDAY)
    ledger.profile(owner={"timezone": "Europe/Berlin"})
    return ledger


def spans(page, name):
    """From and to which hour each element of this class is drawn, read against the axis."""
    first, *_, last = map(int, re.findall(r">(\d+):00</small>", page.html))
    shares = [[float(part.split(":")[1][:-1]) / 100 for part in e["style"].split(";")] for e in page.of_class(name)]
    return [tuple(round(first + (last - first) * x, 1) for x in (left, left + width)) for left, width in shares]


def test_a_ledger_shows_its_latest_entries_of_every_kind(book):
    assert "No entries yet" in Page(Ledger()).text
    for number in range(30):
        book.clock = lambda number=number: MONDAY + timedelta(hours=number)
        record(book, f"Task {number}", score=1, attempts=RETRIED)
    book.feedback("R-029", correct=False, answer="5")
    book.add_goal("Launch", now=MONDAY + timedelta(days=9))
    text = Page(book).text
    assert text.index("G-001 Launch open") < text.index("R-030 Task 29 success 2 attempts · score 1.00")
    assert "R-029 Task 28 marked wrong 2 attempts · score 1.00 · corrected" in text
    assert "R-022" in text and "R-021" not in text


def test_a_schedule_lies_over_the_energy_zones(book):
    goal = book.add_goal("Launch")
    page = Page(book.schedule(goal.id, "2 × 2h this week", kind="creative", notes="Draft"))
    assert spans(page, "band") == [(9, 11), (11, 14), (14, 19), (19, 22)]
    assert spans(page, "pause") == [(12.5, 13.5), (18, 19)]
    assert spans(page, "block") == [(19, 21), (19, 21)]
    assert "S-001 Mon 3 Nov 19:00–21:00 Draft peak scheduled" in page.text
    assert "Sun 9 Nov" in Page(book.agenda("this week")).text
    assert "Nothing booked" in Page(book.agenda("next week")).text


def test_a_block_past_midnight_is_drawn_on_both_days(book):
    with book.store.transaction() as tx:
        tx.add("schedule", {"title": "Release", "start": "2025-11-03T23:00", "duration": "3h", "status": "scheduled"})
    assert spans(Page(book.agenda("this week")), "block") == [(23, 24), (0, 2)]


def test_a_long_schedule_has_a_small_display_that_says_what_it_leaves_out(book):
    blocks = book.schedule(book.add_goal("Launch").id, "30min daily until 2026-01-31", notes="Review " * 500)
    page = Page(blocks)
    assert len(page.html) < 40_000 and len(page.of_class("block")) == 14
    assert "76 days not drawn" in page.text and "50 more" in page.text


def test_statistics_show_as_charts(book):
    assert "No agent runs" in Page(book.stats()).text
    record(book, score=1, attempts=RETRIED)
    text = Page(book.stats()).text
    assert "100% rescued by a retry" in text and "+0.75 score gained" in text and "failed check 1" in text


def test_what_people_wrote_stays_text(book):
    zone = '"><img src=x>'
    book.profile(energy_curve={"odd": {"time": "06:00-08:00", "level": zone}}, break_preferences={zone: "15:00-15:30"})
    (block,) = blocks = book.schedule(book.add_goal(MARKUP).id, "tomorrow 6am for 1h", notes=MARKUP)
    book.complete(block.id, result=MARKUP)
    record(book, MARKUP, outcome=zone, stop_reason=zone, attempts=[{"strategy": zone, "issues": [zone]}])
    for shown in (book, blocks, book.stats()):
        page = Page(shown)
        assert page.active == [] and "<img src=x" in page.text


def test_runs_and_attempts_become_data_frames_that_agree_with_the_statistics(book):
    record(book, "a", name="sums", score=1, attempts=RETRIED, usage={"total_tokens": 100})
    record(book, "b", outcome="failure", attempts=RETRIED[:1], usage={"total_tokens": 40})
    book.forget(record(book, "c").id)
    book.complete(book.add_task("No run").id)
    runs, stats = book.to_dataframe(), book.stats()
    assert runs[["entry", "task", "ok", "attempts", "first_score"]].values.tolist() == [
        ["R-001", "a", True, 2, 0.25],
        ["R-002", "b", False, 1, 0.25],
    ]
    assert (runs.ok.mean(), runs.tokens.sum(), runs.created_at[0]) == (stats.success_rate, stats.total_tokens, MONDAY)
    attempts = book.to_dataframe("attempts", name="sums")
    assert attempts[["strategy", "ok", "tokens"]].values.tolist() == [["first", False, 40], ["repair", True, 60]]
    assert book.to_dataframe(since="2030-01-01").dtypes.equals(runs.dtypes)


@pytest.mark.parametrize(
    "odd", [None, "many", -1, 10**400, [3, {"score": "x", "tokens": []}], {"a": 1}], ids=lambda odd: type(odd).__name__
)
def test_a_hand_edited_entry_is_still_shown(book, odd):
    names = ("task", "attempts", "usage", "score", "seconds", "outcome", "status", "created_at", "feedback", "due")
    with book.store.transaction() as tx:
        tx.add("reflection", {"run_id": "r", **dict.fromkeys(names, odd)})
    assert "R-001" in Page(book).text and "1 task" in Page(book.stats()).text
    assert book.to_dataframe().entry.tolist() == ["R-001"]
    assert len(book.to_dataframe("attempts")) == isinstance(odd, list)


@pytest.mark.slow
def test_the_display_loads_only_when_it_is_used_and_without_langchain():
    script = """if True:
        import sys
        from reflectory import Ledger
        ledger = Ledger()
        assert not {"jinja2", "reflectory.ledger.display"} & sys.modules.keys()
        assert "Ledger" in ledger._repr_html_()
        assert not {"pandas", "langchain_core"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_chart_stays_hidden_where_a_host_strips_the_style_sheet():
    """Or its labels would show as loose text, as in a notebook that is not trusted yet."""
    root = Path(__file__).parents[3]
    templates = [*root.glob("agent/display/*.jinja"), *root.glob("ledger/display/*.jinja")]
    charts = [chart for path in templates for chart in Page(path.read_text("utf-8")).of_class("chart")]
    assert {("hidden" in chart, chart.get("style")) for chart in charts} == {(True, "display:none")}
