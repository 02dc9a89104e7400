"""Verdicts on single fields: from Python and the command line, and what they teach."""

import re
from datetime import time
from decimal import Decimal
from typing import Annotated

import pytest
from invoices import TASK, Invoice, Office, invoice, rights
from pydantic import AfterValidator, BaseModel, SecretStr, model_validator

from reflectory import Agent, AlreadyDecidedError, Ledger, Policy, UsageError
from reflectory.cli import main
from reflectory.testing import ScriptedModel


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
        ({"total": "a lot"}, "total does not take 'a lot'"),
        ({"day": None}, "day cannot be empty"),
        ({"lines.1.item": None}, "give no value for lines.1"),
        ({"total": "1.250"}, "Write 1.2500 or 1250"),
        ({"total": "1,250"}, "could be two numbers"),
        ({"lines.0.count": "1.000"}, "Write 1 or 1000"),
        ({"total": float("nan")}, "not JSON"),
        ({"lines.1": None, "lines.1.count": 5}, "lines.1 was taken out"),
        ({"lines.1": None, "lines": 2}, "named as missing or extra"),
        ({"lines": "Tea"}, "Give a list"),
        ({"lines.2": {"item": "Ale"}}, "count: Field required"),
        ({"lines.2.item": "Ale"}, "count: Field required"),
        ({"day": "03/04/2027"}, "such as 2027-02-14"),
        ({"day": 46432}, "such as 2027-02-14"),
        ({"lines": -1}, "Give a list"),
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
    office.agent.feedback(entry.id, fields={"day": True}, stamp=entry.stamp, by="bob")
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


def test_a_ledger_without_its_agent_reads_values_by_their_fields_types():
    office = Office()
    entry_id, ledger = office.read().entry.id, office.agent.ledger
    for fields in ({"total": "abc"}, {"day": "31/02/2027"}, {"totl": "9.50"}, {"paid": "maybe"}):
        with pytest.raises(UsageError):
            ledger.feedback(entry_id, fields=fields)
    entry = ledger.feedback(
        entry_id, fields={"day": "14/02/2027", "note": "true", "lines.2": '{"item": "X", "count": "1"}'}
    )
    assert (rights(entry)["day"], entry.corrected["note"]) == (True, "true")
    assert entry.corrected["lines"][2] == {"item": "X", "count": 1}


@pytest.mark.parametrize("later", [{"correct": True}, {"correct": False}, {"fields": {"lines": True}}])
def test_a_later_word_on_the_rest_keeps_a_correction(later):
    office = Office()
    entry_id = office.read().entry.id
    office.agent.feedback(entry_id, fields={"lines.0.item": "Ale"})
    entry = office.agent.feedback(entry_id, **later)
    assert (entry.corrected["lines"][0]["item"], entry.feedback["correct"]) == ("Ale", False)
    assert (entry.open_fields == []) == (later == {"correct": True})


def test_taking_back_that_a_line_is_extra_mends_the_list():
    office = Office()
    entry_id = office.read().entry.id
    office.agent.feedback(entry_id, fields={"lines.1": None})
    assert office.agent.feedback(entry_id, fields={"lines.1": True}, correct=True).feedback["correct"] is True


class Address(BaseModel):
    city: str
    zip: str


class Customer(BaseModel):
    tags: set[str]
    address: Address | None
    iban: SecretStr
    net: float
    total: float

    @model_validator(mode="after")
    def adds_up(self):
        assert self.net <= self.total, "The net is over the total."
        return self


def test_a_persons_value_is_kept_as_they_gave_it_and_a_secret_is_never_taken_for_right():
    reply = {"tags": ["b", "c"], "address": {"city": "B", "zip": "1"}, "iban": "DE1", "net": 5, "total": 6}
    agent = Agent(ScriptedModel([reply]), output=Customer, max_error={"*": 0.1})
    entry_id = agent.run("Read it.").entry.id
    entry = agent.feedback(entry_id, fields={"tags.1": "a", "address": None, "iban": "DE99"})
    assert (entry.corrected["tags"], entry.corrected["address"], rights(entry)["iban"]) == (["b", "a"], None, False)
    assert "DE99" not in str(entry.to_dict())
    with pytest.raises(UsageError, match="net is over the total"):
        agent.feedback(entry_id, fields={"total": 1}, correct=True)


def test_a_job_gives_a_record_back_with_its_fields_as_they_stand(tmp_path):
    office = Office(ledger=tmp_path / "runs.db", max_error={"total": 0.05, "shop": 0.05})
    text, right = invoice(1)
    office.model.replies.append(right)

    def again():
        return office.agent.batch([{"task": TASK, "context": text}], job="j", progress=False)[0]

    assert again().unsure == again().unsure == ["shop", "total"]
    office.agent.feedback("R-001", fields={"total": 1})
    assert (again().ok, again().unsure, again().output.total) == (False, ["shop"], 1)
    office.agent.feedback("R-001", fields={"shop": True})
    assert (again().ok, again().unsure, again().output.total) == (True, [], 1)


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        *[("0,125", 0.125), ("9,5", 9.5), ("1 234,50", 1234.5), ("1.234.567", 1234567), ("€1,234.5", 1234.5)],
        *[(Decimal("1.250"), 1.25), (Decimal("1234567890.123456789"), "1234567890.123456789")],
    ],
)
def test_a_number_is_kept_as_the_person_meant_it(typed, kept):
    office = Office()
    assert office.agent.feedback(office.read().entry.id, fields={"total": typed}).corrected["total"] == kept


def test_what_is_known_to_be_wrong_is_never_in_the_corrected_record():
    office = Office()
    entry_id = office.read().entry.id
    record = office.agent.feedback(entry_id, fields={"total": False, "lines": 1}, correct=True).corrected
    assert (record["shop"], record["total"], record["lines"]) == ("Corner Café", None, None)
    record = office.agent.feedback(entry_id, fields={"total": 7, "lines.1": None}).corrected
    assert (record["total"], record["lines"]) == (7, office.right["lines"][:1])
    assert office.agent.feedback(office.read().entry.id, correct=False).corrected is None


class Transfer(BaseModel):
    at: time
    iban: Annotated[str, AfterValidator(lambda text: text.replace(" ", "").upper())]
    card: int
    vat: dict[str, Decimal]
    options: dict[str, str]
    address: Address | None


TRANSFER = {"at": "09:30", "iban": "DE893704", "card": 4111111111111111, "vat": {"7": 1, "19": 2}, "options": {}}


def transfer(**options):
    reply = TRANSFER | {"address": {"city": "B", "zip": "1"}}
    agent = Agent(ScriptedModel([reply]), output=Transfer, max_error={"*": 0.1}, **options)
    return agent, agent.run("Read it.").entry.id


def test_a_value_is_compared_and_kept_as_its_type_spells_it():
    agent, entry_id = transfer()
    entry = agent.feedback(entry_id, fields={"at": "09:30", "iban": "de89 3705"})
    assert rights(entry) == {"at": True, "iban": False} and entry.corrected["iban"] == "DE893705"


@pytest.mark.parametrize("fields", [{"vat.7": None, "vat.19": "2,00"}, {"vat": {"19": "2.00"}}])
def test_an_invented_item_of_a_dict_can_be_taken_out(fields):
    agent, entry_id = transfer()
    entry = agent.feedback(entry_id, fields=fields)
    assert entry.corrected["vat"] == {"19": 2} and rights(entry) == {"vat.7": False, "vat.19": True}


def test_an_inner_record_that_was_emptied_can_be_taken_back():
    agent, entry_id = transfer()
    agent.feedback(entry_id, fields={"address": None})
    assert agent.feedback(entry_id, fields={"address": True}).corrected["address"] == {"city": "B", "zip": "1"}


def test_a_number_is_redacted_like_a_text_and_another_one_is_not_taken_for_the_same():
    agent, entry_id = transfer(policy=Policy(redact=lambda text: re.sub(r"\b\d{16}\b", "[CARD]", text)))
    entry = agent.feedback(entry_id, fields={"card": 5500000000000004, "options.password": "Ww1ocelotq"})
    assert not re.search("41111111|55000000|ocelot", str(entry.to_dict()))
    assert rights(entry)["card"] is False and entry.corrected["options"] == {"password": "[REDACTED]"}


@pytest.mark.filterwarnings("ignore:Redaction changed")
@pytest.mark.parametrize("password", ["Ww1ocelotq", ""])
def test_a_record_that_lost_a_secret_is_no_example(password):
    model = ScriptedModel([{"user": "bo", "password": password}] * 2)
    agent = Agent(model, output=dict, max_error={"*": 0.1})
    agent.feedback(agent.run(TASK, context="Account of Bob").entry.id, fields={"user": "bob"}, correct=True)
    agent.run(TASK, context="Account of Bob, again")
    assert ("<examples>" in model.prompts[-1]) == (not password)


def test_a_no_for_a_list_keeps_the_lines_that_were_named():
    office = Office()
    entry = office.agent.feedback(office.read().entry.id, fields={"lines.1": None, "lines": False})
    assert entry.corrected["lines"] == office.right["lines"][:1]
