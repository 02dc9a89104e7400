"""Cases and review sheets that were saved as .xlsx."""

import csv
import zipfile
from datetime import date, datetime

import openpyxl
import pytest

from reflectory import Agent, Limits, UsageError, checks
from reflectory.ledger.transfer import tables

HEADER = ["task", "expected"]


def saved(folder, change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    change(book)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def cases_in(path):
    report = Agent(executor=lambda task: task, judge=False).evaluate(path)
    return [(row.task, row.expected) for row in report.rows]


def test_the_table_is_found_among_titles_gaps_notes_and_other_sheets(tmp_path):
    rows = [["Cases of March"], [], [None, "Task ", "EXPECTED"], [1, "Café", "lost", "a remark"], [], [2, "b", "c"]]

    def hide(book):
        book["Old"].sheet_state = "hidden"

    path = saved(tmp_path, hide, Notes=[["Fill in the", "task"]], Old=[HEADER, ["x", "y"]], Cases=rows)
    assert cases_in(path) == [("Café", "lost"), ("b", "c")]


@pytest.mark.parametrize(
    ("value", "shown_as", "text"),
    [
        (16, "0.00", "16"),
        (0.1 + 0.2, "General", "0.3"),
        (4915112345678, "General", "4915112345678"),
        (1067, "00000", "01067"),
        (0.07, "0%", "7%"),
        ("007", "@", "007"),
        (False, "General", "false"),
        (date(2031, 4, 9), "dd.mm.yyyy", "2031-04-09"),
        (datetime(2031, 4, 9, 8, 30), "dd.mm.yyyy hh:mm", "2031-04-09T08:30:00"),
        ("two_x000D_\nlines", "General", "two\nlines"),
    ],
)
def test_a_cell_is_read_as_the_value_that_it_shows(value, shown_as, text, tmp_path):
    def style(book):
        book["Cases"]["B2"].number_format = shown_as

    assert cases_in(saved(tmp_path, style, Cases=[HEADER, ["a", value]])) == [("a", text)]


def test_a_wrong_statement_of_the_sheets_size_loses_no_row(tmp_path):
    path = saved(tmp_path, Cases=[HEADER, ["a", "b"], ["c", "d"]])
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "short.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'ref="A1:B3"', b'ref="A1:B2"'))
    assert cases_in(tmp_path / "short.xlsx") == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ({"Cases": [HEADER, ["a", "b"], [], ["c"]]}, "sheet 'Cases' row 4 has nothing under 'expected'"),
        ({"Cases": [HEADER, ["a", "#N/A"]]}, "row 2 has the error #N/A under 'expected'"),
        ({"Cases": [HEADER, ["a", "=1+1"], ["b", "c"]]}, "row 2 has a formula that was never worked out"),
        ({"Cases": [[*HEADER, "context"], ["a", "b", "=A2"]]}, "never worked out under 'context'"),
        ({"May": [HEADER, ["a", "b"]], "June": [[*HEADER, "context"], ["c", "d"]]}, "'May', 'June'"),
        ({"Cases": [["text", "label"], ["a", "b"]]}, "no column 'task'.*'text', 'label'"),
        ({}, "no cases"),
        ({"Cases": [HEADER, *([f"{n}" + "a" * 30_000, "b"] for n in range(4))]}, "over the limit .* unpacked"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_place(sheets, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(UsageError, match=cause):
        cases_in(saved(tmp_path, **sheets))


def test_a_review_sheet_that_was_saved_as_a_workbook_is_taken(tmp_path):
    agent = Agent(executor=lambda task: task, checks=[checks.one_of("lost", "16")], limits=Limits(attempts=1))
    agent.batch(["My card is gone", "Which size?", "Hello"], concurrency=1)
    agent.review().export(tmp_path / "review.csv")
    with (tmp_path / "review.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    rows[0][header.index("correct")], rows[1][header.index("answer")] = False, 16
    assert [entry.task for entry in agent.review(sheet=saved(tmp_path, review=[header, *rows]))] == ["Hello"]
    first, second = (agent.ledger.get(name).to_dict()["feedback"] for name in ("R-001", "R-002"))
    assert (first["correct"], second["answer"]) == (False, "16")
