"""Verdicts on single fields: from Python, the command line and a sheet, and what they teach."""

import csv

import pytest
from invoices import TASK, Invoice, Office, invoice

from reflectory import Agent, AlreadyDecidedError, Ledger, UsageError
from reflectory.cli import main
from reflectory.testing import ScriptedModel


def rights(entry):
    return {key: each["right"] for key, each in entry.feedback["fields"].items()}


def test_what_nobody_looked_at_is_not_confirmed_and_stays_in_the_queue():
    office = Office()
    result = office.read(total="100.00", note="Invented")
    entry = office.agent.feedback(result.entry.id, fields={"total": 9.5, "day": True}, by="ann")
    assert rights(entry) == {"total": False, "day": True} and "answer" not in entry.feedback
    assert entry.corrected["total"] == 9.5 and entry.decisions[-1]["fields"] == {"total": 9.5, "day": True}
    assert office.agent.review()[0].open_fields == [key for key in result.unsure if key not in ("total", "day")]
    office.read()
    assert "`total` was 9.5" in office.model.prompts[-1] and "Invented" not in office.model.prompts[-1]


@pytest.mark.parametrize("by_the_agent", [True, False])
@pytest.mark.parametrize("spelt", ["{}", "{}0", "${}", float])
def test_values_compare_by_their_type(by_the_agent, spelt):
    office = Office()
    result, total = office.read(), float(office.right["total"])
    given = total if spelt is float else spelt.format(total)
    judge = office.agent if by_the_agent else office.agent.ledger
    assert rights(judge.feedback(result.entry.id, fields={"total": given, "lines.0.count": "99"})) == {
        "total": True,
        "lines.0.count": False,
    }


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"totl": 1}, "no field 'totl'. It has, for example: total"),
        ({"lines.0.price": 1}, "no field 'lines.0.price'"),
        ({"lines.5.item": True}, "no field"),
        ({"total": "a lot"}, "total does not fit"),
        ({"day": None}, "day does not fit"),
        ({"lines": "Tea"}, "is a list"),
        ({"lines.2": {"item": "Ale"}}, "lines.2.count: Field required"),
        ({"paid": True}, '"yes" or "no"'),
        ({}, "Give a mapping"),
    ],
)
def test_bad_feedback_is_refused_and_changes_nothing(fields, said):
    office = Office()
    entry = office.read().entry
    with pytest.raises(UsageError, match=said):
        office.agent.feedback(entry.id, fields={"shop": True} | fields if fields else fields)
    assert office.agent.ledger.get(entry.id) == entry


@pytest.mark.parametrize("named", ["line", "fields of a line", "list", "answer"])
def test_a_missing_line_is_one_error_and_the_lines_after_it_are_right(named):
    office = Office()
    first, second = invoice(1)[1]["lines"]
    result = office.read(lines=[second])
    said = {
        "line": {"fields": {"lines.1": first, "lines.0": True}},
        "fields of a line": {
            "fields": {"lines.1.item": first["item"], "lines.1.count": first["count"], "lines.0": True}
        },
        "list": {"fields": {"lines": [first, second]}},
        "answer": {"answer": office.right},
    }
    entry = office.agent.feedback(result.entry.id, **said[named])
    assert [key for key in result.unsure if rights(entry).get(key) is False] == ["lines"]
    assert entry.corrected["lines"] == ([first, second] if named in ("list", "answer") else [second, first])


def test_an_extra_line_is_named_by_none_and_the_other_keys_keep_their_numbers():
    office = Office()
    first, second = invoice(1)[1]["lines"]
    result = office.read(lines=[{"item": "Cash", "count": 100}, first, second | {"count": 77}])
    office.agent.feedback(result.entry.id, fields={"lines.0": None})
    entry = office.agent.feedback(result.entry.id, fields={"lines.2.count": str(second["count"])}, correct=True)
    wrong = [key for key in result.unsure if not rights(entry)[key]]
    assert wrong == ["lines", "lines.0.item", "lines.0.count", "lines.2.count"]
    assert Invoice.model_validate_json(entry.feedback["answer"]) == Invoice(**office.right)


def test_the_account_counts_a_missing_line_and_a_later_verdict_moves_the_charge():
    office = Office(audit=1).trusted(20)
    before, result = office.balance(), office.read()
    office.confirm(result, lines=3)
    assert office.balance() == pytest.approx(before + 10 * 0.05 - 1)
    for _ in range(2):
        entry = office.agent.feedback(result.entry.id, fields={"lines": 2})
    assert office.balance() == pytest.approx(before + 10 * 0.05) and len(entry.decisions) == 2


def test_a_verdict_on_what_is_no_longer_shown_is_refused():
    office = Office()
    entry = office.read().entry
    office.agent.feedback(entry.id, fields={"shop": True}, stamp=entry.stamp, by="ann")
    with pytest.raises(AlreadyDecidedError, match="ann judged shop"):
        office.agent.feedback(entry.id, fields={"shop": "Other"}, stamp=entry.stamp)


def test_fields_can_be_judged_without_a_bound_or_an_output_type():
    agent = Agent(ScriptedModel([{"name": "Ann", "age": 3}, "Hello."]), judge=False)
    assert agent.feedback(agent.run("Ann is 30.").entry.id, fields={"age": 30}).corrected == {"name": "Ann", "age": 30}
    with pytest.raises(UsageError, match="no record"):
        agent.feedback(agent.run("Greet.").entry.id, fields={"age": 30})


def test_the_command_line_lists_the_fields_and_takes_verdicts(tmp_path, capsys, monkeypatch):
    office = Office(ledger=tmp_path / "runs.db", max_error={"total": 0.05, "shop": 0.05, "note": 0.05})
    office.read(total="100.00", note="x")

    def command(*words):
        monkeypatch.setattr("sys.argv", ["reflectory", *words, "--ledger", str(tmp_path / "runs.db")])
        with pytest.raises(SystemExit, match="0"):
            main()
        return capsys.readouterr().out

    assert "total = 100.0  (Cash: 100.00)" in command("review")
    assert "Still waiting: note" in command("feedback", "R-001", "--field", "total=9.50", "--right", "shop")
    command("feedback", "R-001", "--field", "note=")
    assert office.agent.review() == [] and "total" in command("stats")
    assert [office.agent.ledger.get("R-001").corrected[key] for key in ("total", "note")] == [9.5, None]


def filled(path, **cells):
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | cells.get(row["field"].replace(".", "_"), {}) for row in rows)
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


def test_a_correction_reaches_the_next_document_of_its_kind_and_scope_until_it_is_forgotten():
    office = Office()
    for shop in ("Corner Café", "Harbour Bakery"):
        result = office.read(shop_name=shop, shop="A")
        office.agent.feedback(result.entry.id, fields={"shop": f"{shop} Ltd"})
    assert office.read().recalled == ["R-001"] and '`shop` was "Corner Café Ltd"' in office.model.prompts[-1]
    office.model.replies.append(office.right)
    assert office.agent.run(TASK, context=office.text, scope="other").recalled == []
    office.agent.forget("R-001")
    office.read()
    assert "Corner Café Ltd" not in office.model.prompts[-1]


@pytest.mark.parametrize("padding", [400, 5_000])
def test_an_example_is_shown_whole_or_not_at_all(padding):
    text, right = invoice(1)
    text = text.replace("Total", "small print " * (padding // 12) + "\nTotal")
    model = ScriptedModel([right])
    agent = Agent(model, output=Invoice)
    agent.teach([{"task": TASK, "context": text, "expected": right}])
    agent.run(TASK, context=invoice(2)[0])
    assert (text in model.prompts[0], "Answer:" in model.prompts[0]) == (padding < 4_000,) * 2


@pytest.mark.parametrize("helps", [True, False])
def test_examples_are_shown_only_while_they_pay(helps):
    def reader(said):
        number = int(said[-1].text.rpartition("No. A-")[2].split()[0])
        return invoice(number)[1] | ({"total": "1"} if helps and "<examples>" not in said[-1].text else {})

    model = ScriptedModel([reader] * 100)
    agent = Agent(model, output=Invoice, ledger=Ledger())
    for text, right in map(invoice, range(100)):
        agent.feedback(agent.run(TASK, context=text).entry.id, answer=right)
    shown = sum("<examples>" in prompt for prompt in model.prompts[-50:])
    assert shown > 35 if helps else shown < 12
