import pytest

from reflectory.ledger import UsageError
from reflectory.ledger.transfer import tables
from reflectory.ledger.transfer.tables import read_table

ROWS = [{"task": "Café, gone", "expected": "lost"}, {"task": "NA", "expected": "007"}]
CLEAN = 'task,expected\n"Café, gone",lost\nNA,007\n'
LINES = '{"task": "Café, gone", "expected": "lost"}\n\n{"Task": "NA", "expected": "007", "other": 1}\n'


def read(tmp_path, content, name="cases.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, ["task", "expected"])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), "cases.csv"),
        ("task\texpected\nCafé, gone\tlost\nNA\t007".encode("utf-16"), "cases.txt"),
        ("sep=;\ntask;expected;;\nCafé, gone;lost;;\n;;;\nNA;007;;\n", "cases.csv"),
        ('Our "labels, March\n\n,Task , EXPECTED\n0, "Café, gone", lost \n,Task,EXPECTED\n1,NA,007\n', "cases.CSV"),
        (LINES, "cases.jsonl"),
        (LINES, "cases"),
        ("[" + LINES.replace("\n\n", ",\n") + "]", "cases.json"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content, name, tmp_path):
    assert [row.cells for row in read(tmp_path, content, name).rows] == ROWS


def test_a_row_knows_its_line_after_a_cell_of_many_lines(tmp_path):
    long = "word\n" * 50_000
    rows = read(tmp_path, f'Title\ntask,expected\n"{long}",a\n\nb,c\n').rows
    assert [row.where.split()[-1] for row in rows] == ["3", "50005"] and rows[0].cells["task"] == long.strip()


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (CLEAN + "Gone, really,lost\n", "cases.csv", "line 4 has 3 cells.*quotes"),
        (CLEAN + '"Gone,lost\nmore,lost\n', "cases.csv", "line 4 is not CSV"),
        ("task,expected,Expected\na,b,c\n", "cases.csv", "two columns named 'expected'"),
        (CLEAN.encode("cp1252"), "cases.csv", "line 2 is not UTF-8"),
        (LINES + "{oops}\n", "cases.jsonl", "line 4 is not JSON"),
        (LINES + "[1]\n", "cases.jsonl", "line 4 is a list"),
        (CLEAN + "Gone\n", "cases.csv", "line 4 has 1 cell and the header has 2"),
        ("task,note,expected,by\na,,lost,Ann\nb,lost,Ann\n", "cases.csv", "line 3 has 3 cells.*each empty cell"),
        ('task\texpected\n"Big\tlost\nb\tc\nA screen of 27"\tlost\n', "cases.tsv", "line 2 opens a quote that line 4"),
        ('expected\ttask\nlost\t"Big\nlost\tA screen of 27"\n', "cases.tsv", "line 2 opens a quote that line 3"),
        ('task\texpected\n"Big\tlost\nScreen\t27"\n', "cases.txt", "line 2 opens a quote that line 3"),
        ('task\texpected\n"Big\t27"\n', "cases.tsv", "line 2 has 1 cell"),
        (b"PK\3\4", "cases.xlsx", "cannot be read as a workbook"),
        (b"\xd0\xcf", "cases.xls", "Save it as CSV or .xlsx"),
        (CLEAN * 50, "cases.csv", "over the limit"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_place(content, name, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 1000)
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, content, name)


def test_a_tsv_file_keeps_an_inch_mark_and_the_cells_that_a_spreadsheet_quoted(tmp_path):
    text = 'task\texpected\nA 27" screen\t27"\n"Two\n\tlines"\t"say ""no"""\nb\t"one\ntwo"\n'
    rows = [tuple(row.cells.values()) for row in read(tmp_path, text, "cases.tsv").rows]
    assert rows == [('A 27" screen', '27"'), ("Two\n\tlines", 'say "no"'), ("b", "one\ntwo")]
