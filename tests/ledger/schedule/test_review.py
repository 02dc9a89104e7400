import pytest
from pages import Page
from schedule_samples import contents, planner, work_days

SATURDAY = "2025-11-08T09:00"


@pytest.fixture
def ledger():
    """A week with a block done on time, one late, one without times, one missed, one moved out, and one to come."""
    ledger = planner()
    ledger.schedule("G-001", "2h daily for 6 days", kind="creative", notes="<script>x</script>")
    ledger.cancel(ledger.schedule("G-001", "1h")[0].id)
    ledger.add_task("Call", due="Wednesday")
    ledger.complete("S-001", started="2025-11-03T19:10", ended="2025-11-03T21:00")
    ledger.complete("S-002", started="2025-11-05T14:00", ended="2025-11-05T15:00")
    ledger.complete("S-003")
    ledger.defer("S-005", "Nov 11")
    return ledger


def test_the_review_sets_what_was_planned_against_what_was_done(ledger):
    before = contents(ledger)
    review = ledger.review_week(now=SATURDAY)
    assert review.summary == "3 of 6 blocks done (4h 50min of 12h), 1 on time, 1 without actual times, 1 still to come."
    assert [(each.name, each.planned, each.done) for each in review.goals] == [("G-001", 720, 290)]
    assert [(each.name, each.planned, each.done) for each in review.zones] == [("stable", 0, 60), ("peak", 720, 230)]
    slipped = [(notice.state, notice.entry.id) for notice in review.slipped]
    assert slipped == [("late", "S-002"), ("overdue", "T-001"), ("missed", "S-004"), ("moved", "S-005")]
    assert contents(ledger) == before


def test_a_moved_block_is_done_in_the_week_that_it_moved_to(ledger):
    ledger.complete("S-005", started="2025-11-11T19:00", ended="2025-11-11T21:00")
    assert ledger.review_week("last week", now="2025-11-12").done == 3
    assert ledger.review_week(now="2025-11-12").summary == "1 of 1 block done (2h of 2h), 1 on time."
    assert ledger.review_week("2025-12-01").summary == "Nothing was planned."


def test_the_drawn_review_has_both_kinds_of_bar_and_keeps_titles_as_text(ledger):
    html = ledger.review_week(now=SATURDAY)._repr_html_()
    assert (html.count('class="block warn planned"'), html.count('class="block warn worked"')) == (6, 3)
    assert "<script>" not in html
    assert "G-001 Launch 12h 4h 50min" in Page(html).text


def test_the_review_ends_with_the_suggestions_but_not_for_a_scope():
    ledger = planner()
    now = work_days(ledger, ["10"] * 7)
    assert "Move it to 10:00-12:00?" in ledger.review_week(now=now)._repr_html_()
    theirs = ledger.review_week(scope="a", now=now)
    assert (theirs.blocks, theirs.suggestions) == (0, [])
