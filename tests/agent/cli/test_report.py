import base64
import hashlib
import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from ledger_samples import record
from pages import MARKUP, Page, in_chromium
from typer.testing import CliRunner

from reflectory import Ledger
from reflectory.cli import build_app

START = datetime(2025, 11, 3, 12, tzinfo=UTC)


def tries(*scores, feedback="Too long."):
    return [
        {"number": number, "strategy": "repair" if number > 1 else "first", "output": f"draft {number}"}
        | {"score": score, "success": score == 1, "tokens": 100, "feedback": feedback * (score < 1)}
        for number, score in enumerate(scores, 1)
    ]


@pytest.fixture
def book(tmp_path, monkeypatch):
    """Four runs on 3, 3, 5 and 5 November: right at once, rescued, failed, and right at once."""
    monkeypatch.chdir(tmp_path)
    with Ledger(".reflectory", clock=lambda: START) as ledger:
        record(ledger, "Sum the invoice", name="sums", attempts=tries(1))
        record(ledger, "Übersetze den Brief", attempts=tries(0.2, 1, feedback="Wrong language."))
        ledger.clock = lambda: START + timedelta(days=2)
        record(ledger, MARKUP, outcome="failure", stop_reason=MARKUP, attempts=tries(0.4, 0.1, feedback=MARKUP))
        record(ledger, "Check the invoice", name=MARKUP, scope=MARKUP, lesson=MARKUP, attempts=tries(1))
        yield ledger


@pytest.fixture
def report(tmp_path):
    def write(*arguments, code=0):
        result = CliRunner().invoke(build_app(), ["report", *arguments])
        assert result.exit_code == code, result.output
        return result.output if code else Page((tmp_path / "report.html").read_text("utf-8"))

    return write


def test_the_report_has_the_figures_and_the_runs(book, report):
    page = report()
    assert "75% passed its checks, of 4 runs" in page.text
    assert "4 tasks 50% done at the first try 25% rescued by a retry 25% worse after retrying" in page.text
    assert "50% at the first try 25% rescued 25% did not succeed" in page.text
    assert [run["data-ending"] for run in page.of_class("run")] == ["first", "unsuccessful", "rescued", "first"]
    assert [named["title"] for _, named in page.elements if named.get("title", "").startswith("2025")] == [
        "2025-11-03: 1 at the first try, 1 rescued, 0 did not succeed",
        "2025-11-04: 0 at the first try, 0 rescued, 0 did not succeed",
        "2025-11-05: 1 at the first try, 0 rescued, 1 did not succeed",
    ]


def test_the_page_has_one_script_fetches_nothing_and_names_no_path(book, report, tmp_path):
    page = report("--ledger", str(tmp_path / ".reflectory"))
    assert page.active == ["script"] and MARKUP in page.text and str(tmp_path) not in page.html


def test_filters_hold_for_the_figures_and_the_list_but_the_limit_only_for_the_list(book, report):
    page = report("--name", "sums")
    assert "name: sums" in page.text and "1 task 100% done" in page.text and len(page.of_class("run")) == 1
    assert len(report("--since", "2025-11-04", "--scope", "").of_class("run")) == 1
    page = report("--runs", "1")
    assert "4 tasks" in page.text and "The latest 1 of 4 runs" in page.text and "Sum the invoice" not in page.text
    assert report("--runs", "0").of_class("run") == []


def test_a_forgotten_run_is_in_no_figure_and_its_text_is_gone(book, report):
    book.forget("R-002")
    text = report().text
    assert "3 tasks" in text and "Not counted below: 1 run" in text and "Übersetze" not in text


@pytest.mark.parametrize(("days", "period"), [(200, "week"), (1000, "month"), (700_000, "year")])
def test_a_long_history_has_few_columns(book, report, days, period):
    book.clock = lambda: START - timedelta(days=days)
    record(book)
    page = report()
    assert f"Runs by {period}" in page.text and page.html.count("at the first try,") <= 60


def test_an_empty_or_hand_edited_ledger_gives_a_report(report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "No agent runs to count." in report().text
    with Ledger(".reflectory") as ledger:
        for odd in (None, "many", -1, 10**400, [3, {"score": "x", "number": [], "output": {}}], {"a": 1}):
            names = ("attempts", "usage", "score", "seconds", "issues", "outcome", "created_at", "lesson", "feedback")
            with ledger.store.transaction() as tx:
                tx.add("reflection", {"run_id": str(odd), "task": odd, **dict.fromkeys(names, odd)})
    assert len(report().of_class("run")) == 6


def test_no_other_file_is_lost(book, report, tmp_path):
    (tmp_path / "report.html").write_text("my page")
    assert "--overwrite" in report(code=2)
    assert "A ledger goes after --ledger" in report("runs.db", code=2)
    assert "cannot be written" in report("report.html/new.html", code=1)
    assert "no time" in report("--overwrite", "--since", "soon", code=2)
    assert (tmp_path / "report.html").read_text() == "my page"
    assert "4 tasks" in report("--overwrite").text
    assert sorted(path.name for path in tmp_path.iterdir()) == [".reflectory", "report.html"]


PROBE = """
const seen = [];
for (const [text, kind] of [["", ""], ["INVOICE the", ""], ["übersetze", ""], ["wrong language", ""], ["<img", ""],
                            ["(.*", ""], ["", "rescued"], ["invoice", "unsuccessful"]]) {
  const [box, menu] = [document.querySelector("input"), document.querySelector("select")];
  box.value = text; box.dispatchEvent(new Event("input"));
  menu.value = kind; menu.dispatchEvent(new Event("change"));
  const visible = [...document.querySelectorAll(".run")].filter((run) => run.offsetHeight);
  seen.push([document.querySelector("output").value, ...visible.map((run) => run.querySelector("span").innerText)]);
}
const bar = document.querySelector(".whole");
const shares = [...bar.children].map((part) => Math.round(100 * part.offsetWidth / bar.offsetWidth));
const root = document.documentElement;
root.dataset.seen = JSON.stringify({seen, shares, fits: root.scrollWidth <= root.clientWidth});
"""


@pytest.mark.slow
def test_a_browser_draws_the_charts_and_searches_the_runs(book, report, tmp_path):
    record(book, "x" * 5000, outcome="failure")
    # The page's own policy stays in force: it is widened by the one script that types and looks.
    allowed = base64.b64encode(hashlib.sha256(PROBE.encode()).digest()).decode()
    html = re.sub("script-src", f"script-src 'sha256-{allowed}'", report().html, count=1)
    (tmp_path / "probed.html").write_text(html.replace("</body>", f"<script>{PROBE}</script></body>"), "utf-8")
    page = in_chromium(tmp_path / "probed.html")
    assert page.active == ["script", "script"]
    assert json.loads(page.elements[0][1]["data-seen"]) == {
        "seen": [
            ["5 of 5", "R-005", "R-004", "R-003", "R-002", "R-001"],
            ["2 of 5", "R-004", "R-001"],
            ["1 of 5", "R-002"],
            ["1 of 5", "R-002"],
            ["2 of 5", "R-004", "R-003"],
            ["0 of 5"],
            ["1 of 5", "R-002"],
            ["0 of 5"],
        ],
        "shares": [40, 20, 40],
        "fits": True,
    }
