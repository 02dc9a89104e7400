"""A sheet with a row for each field, as people fill it in."""

import csv

import pytest
from invoices import Office, rights

from reflectory import Agent, AlreadyDecidedError, UsageError
from reflectory.testing import ScriptedModel


def filled(path, **cells):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | cells.get(row.get("field", "whole").replace(".", "_"), {}) for row in rows)
    return rows


def test_a_sheet_has_a_row_for_each_field_and_may_be_filled_in_bit_by_bit(tmp_path):
    office, sheet = Office(), tmp_path / "review.csv"
    result = office.read(total="100.00", note="x")
    assert office.agent.review().export(sheet) == 10
    rows = filled(sheet, total={"answer": "9,50"}, lines={"correct": "yes"}, paid={"correct": "no"})
    assert (rows[0]["context"], rows[1]["context"], rows[2]["passage"]) == (office.text, "", "Cash: 100.00")
    [entry] = office.agent.review(sheet=sheet)
    assert rights(entry) == {"total": False, "paid": False, "lines": True} and entry.corrected["paid"] is True
    assert office.agent.review(sheet=sheet) == [entry]
    filled(sheet, note={"answer": "(empty)"}, shop={"correct": "yes"})
    [entry] = office.agent.review(sheet=sheet)
    assert entry.corrected["note"] is None and entry.open_fields == ["day", *result.unsure[6:]]
    filled(sheet, total={"answer": "8"})
    with pytest.raises(AlreadyDecidedError):
        office.agent.review(sheet=sheet)


@pytest.mark.parametrize("cells", [{"correct": "no", "answer": "Corner Café"}, {"correct": "yes", "answer": "Other"}])
def test_a_row_that_contradicts_itself_is_refused(tmp_path, cells):
    office = Office()
    office.read()
    office.agent.review().export(sheet := tmp_path / "review.csv")
    filled(sheet, shop=cells)
    with pytest.raises(UsageError, match="disagree about shop"):
        office.agent.review(sheet=sheet)


@pytest.fixture
def office(tmp_path):
    office = Office()
    office.read(total="100.50")
    office.sheet = tmp_path / "review.csv"
    office.agent.review().export(office.sheet)
    return office


def taken(office, **cells):
    filled(office.sheet, **cells)
    office.agent.review(sheet=office.sheet)
    return office.agent.ledger.get("R-001")


YES, NO = {"correct": "yes"}, {"correct": "no"}


@pytest.mark.parametrize(
    "steps", [({"lines": YES}, {"lines_0_count": YES}), ({"lines_0_count": YES}, {"lines": YES})], ids=["out", "in"]
)
def test_a_list_and_its_lines_may_be_judged_on_different_days(office, steps):
    assert [rights(taken(office, **step)) for step in steps][-1] == {"lines": True, "lines.0.count": True}


def test_the_right_value_may_follow_a_no_but_a_yes_may_not(office):
    assert taken(office, total=NO, shop=NO).corrected["total"] is None
    assert taken(office, total={"answer": "8"}).corrected["total"] == 8
    with pytest.raises(AlreadyDecidedError):
        taken(office, shop=YES)


def test_a_list_can_be_emptied(office):
    assert taken(office, lines={"answer": "(empty)"}).corrected["lines"] == []


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ({"total": YES | {"field": ""}}, "nothing under `field`"),
        ({"total": YES | {"output": "19.50"}}, "`output` is no longer"),
        ({"shop": YES | {"output": "Harbour Café"}}, "`output` is no longer"),
        ({"day": YES | {"output": "15/02/2027"}}, "`output` is no longer"),
        ({"shop": {"answer": "yes"}}, "a verdict belongs under `correct`"),
    ],
)
def test_a_slip_that_would_teach_a_wrong_value_is_refused(office, cells, said):
    with pytest.raises(UsageError, match=said):
        taken(office, **cells)
    assert len(office.agent.review()[0].open_fields) == 10


@pytest.mark.parametrize("shop", ["Corner Caf?", "Corner Cafe\u0301"])
def test_what_a_spreadsheet_does_to_a_cell_is_no_slip(office, shop):
    saved = {"total": "100,50", "day": "14.02.2027", "shop": shop, "paid": "FALSCH"}
    entry = taken(office, **{key: YES | {"output": cell} for key, cell in saved.items()})
    assert rights(entry) == dict.fromkeys(saved, True)


def test_a_whole_answer_that_was_mended_in_its_own_cell_is_not_confirmed(tmp_path):
    agent = Agent(ScriptedModel(["It takes 30 days."]), checks=[lambda output: True], max_error=0.1)
    agent.run("How long?")
    agent.review().export(sheet := tmp_path / "review.csv")
    filled(sheet, whole=YES | {"output": "It takes 14 days."})
    with pytest.raises(UsageError, match="`output` is no longer"):
        agent.review(sheet=sheet)
